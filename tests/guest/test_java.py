"""Java frames on aarch64, with the JDK or JRE that TEST_GUEST_JDK names."""

import os
from pathlib import Path

import pytest

import guest
import pprof
from jdk import build_programs, check_calls, has_java, jdk_under_test, program_sources

HOME = Path(os.environ.get("TEST_GUEST_JDK") or "/nonexistent")
pytestmark = pytest.mark.skipif(not HOME.exists(), reason="needs TEST_GUEST_JDK")
CASES = "dispatch adapters intrinsics runtime handles jni deoptimized replaced"
RUNS = {"compiled": "Chain 8", "interpreted": "-Xint Chain 8", "cases": f"demo.Cases 4 {CASES}",
        "virtual": "demo.Virtual 30 2000000"}


@pytest.fixture(scope="module")
def out():
    classes = build_programs(jdk_under_test(), guest.new_folder())
    files = {f"/classes/{path.relative_to(classes)}": path for path in classes.rglob("*.class")}
    files.update({f"/jdk/{path.relative_to(HOME)}": path for path in HOME.rglob("*")
                  if path.is_file() and path.suffix not in (".jmod", ".zip", ".jsa", ".sym")})
    files["/lib/libcases.so"] = guest.guest_program("jni_cases.c", "-shared", "-fPIC")
    debian = guest.toolchain("arm64") / "root/lib/aarch64-linux-gnu"
    files.update({f"/lib/{path.name}": path for path in debian.glob("*.so.?")})
    return guest.boot("\n".join(
        f"oldflame record -F 49 -o {name}.pb.gz -- /jdk/bin/java -Xmx128m "
        f"-XX:+UseSerialGC -cp /classes {arguments}" for name, arguments in RUNS.items()), files)


@pytest.mark.parametrize("name", ["compiled", "interpreted"])
def test_chain(out, name):
    busy = pprof.read(out / f"{name}.pb.gz").where(lambda sample: "Chain.inner" in sample.names)
    assert busy.count > 200, (out / "script.log").read_text()
    assert busy.share(lambda s: s.whole and s.has_chain(
        "Chain.inner", "Chain.middle", "Chain.outer", "Chain.main", "call_stub")) > 0.99


def test_every_kind_of_frame(out):
    profile = pprof.read(out / "cases.pb.gz").where(has_java)
    checked, wrong = check_calls(profile, program_sources)
    assert checked > 500 and not wrong
    print(f"{profile.share(lambda sample: sample.whole):.2%} of {profile.count} whole")
    assert profile.share(lambda s: s.whole) > 0.98, profile.where(lambda s: not s.whole).describe()


def test_virtual_threads(out):
    if "NoSuchMethod" in (out / "script.log").read_text():
        pytest.skip("virtual threads came with JDK 21")
    spinning = pprof.read(out / "virtual.pb.gz").where(lambda s: "demo.Cases.spin" in s.names)
    assert spinning.count > 300
    assert spinning.share(lambda s: s.whole and s.names.count("demo.Virtual.descend") in (
        21, 301)) > 0.95, spinning.describe()
