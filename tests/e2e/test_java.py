"""Java frames from real JVMs. TEST_JDK names another JDK than the system's."""

import json
import platform
import re
import signal

import pytest

import pprof
from attach import await_sampling
from harness import RATE, Oldflame, build, started, wait_until
from jdk import build_programs, check_calls, has_java, is_java, jdk_under_test, program_sources
from languages import garble_reads

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="Java needs x86-64")

CHAIN = ("Chain.inner", "Chain.middle", "Chain.outer", "Chain.main", "call_stub")
CASES = ("dispatch", "adapters", "intrinsics", "runtime", "handles", "jni", "deoptimized",
         "replaced", "unicode")
# These make sure that each case has the frames that it is about.
STEERING = ("-Xbatch", "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=exclude,demo.Cases::interpreted",
            *(f"-XX:CompileCommand=dontinline,demo.Cases::{name}"
              for name in ("spinAndMeet", "spin", "intrinsics", "dispatch", "runtime")))


@pytest.fixture(scope="module")
def jdk():
    return jdk_under_test()


@pytest.fixture(scope="module")
def java(jdk, tmp_path_factory):
    """The command that runs our programs."""
    folder = build_programs(jdk, tmp_path_factory.mktemp("classes"))
    build(folder / "libcases.so", "-shared", "-fPIC", "jni_cases.c")
    return [jdk.java, "-cp", folder, f"-Djava.library.path={folder}"]


def is_jvm_thread(sample):
    return bool({"thread_native_entry", "java_start"} & set(sample.names))


def under(profile, method):
    return profile.where(lambda sample: f"demo.Cases.{method}" in sample.names)


def assert_calls_are_in_source(profile):
    checked, wrong = check_calls(profile, program_sources)
    assert checked > 0 and not wrong


def assert_has(profile, *chain):
    """`chain` has a pattern for each frame, innermost first."""
    pattern = re.compile("\n".join(chain) + "$", re.M)
    assert profile.where(lambda s: s.whole and pattern.search("\n".join(s.names))).count, (
        f"no {chain} in\n{profile.describe(12)}")


@pytest.mark.parametrize("flags", [[], ["-Xint"]], ids=["compiled", "interpreted"])
def test_chain(warm_oldflame, java, flags):
    profile = warm_oldflame.record("--", *java, *flags, "Chain", 3)
    busy = profile.where(lambda sample: not is_jvm_thread(sample))
    in_chain = busy.where(lambda sample: sample.whole and sample.has_chain(*CHAIN))
    assert in_chain.count >= 0.9 * busy.count, busy.describe()
    places = {(f.name, f.file, f.line) for s in in_chain.samples for f in s.frames if is_java(f)}
    assert {place for place in places if place[0] != "Chain.inner"} == {
        ("Chain.middle", "Chain.java", 10), ("Chain.outer", "Chain.java", 14),
        ("Chain.main", "Chain.java", 20)}
    assert in_chain.share(lambda s: s.frames[s.names.index("Chain.inner")].line in (4, 5)) > 0.95
    assert_has(in_chain, "call_stub", "JavaCalls::call_helper")


@pytest.mark.parametrize("microseconds", [1000, 100_000])
def test_split(warm_oldflame, java, tmp_path, microseconds):
    profile = warm_oldflame.record("-F", 2999, "--", *java, "Split", 2, microseconds, "took")
    took = json.loads((tmp_path / "took").read_text())
    counts = [profile.where(lambda sample: f"Split.{name}" in sample.names).count
              for name in ("fifty", "thirty", "twenty")]
    assert [count / sum(counts) for count in counts] == pytest.approx(
        [time / sum(took) for time in took], abs=0.03)
    assert sum(counts) > 0.8 * profile.where(has_java).count


def test_every_kind_of_frame(warm_oldflame, java, jdk):
    profile = warm_oldflame.record("-F", 2999, "--", *java, *STEERING, "demo.Cases", 0.3, *CASES)
    with_java = profile.where(has_java)
    assert with_java.share(lambda sample: sample.whole) > 0.98, (
        with_java.where(lambda sample: not sample.whole).describe())
    assert with_java.share(lambda sample: "[unknown]" in sample.names) < 0.01
    assert_calls_are_in_source(profile)

    assert_has(profile, "vtable chunks", "demo.Cases.dispatch")
    for method in (r"A.turn", r"B.turn", r"C.apply"):
        assert_has(profile, rf"demo.Cases\${method}", "demo.Cases.dispatch")
    assert_has(profile, "I2C/C2I adapters", "demo.Cases.adapters")
    assert_has(profile, "I2C/C2I adapters", "demo.Cases.interpreted", "demo.Cases.adapters")
    # It calls the interpreted method through a stub that lies in its own code.
    assert not profile.where(lambda sample: sample.names.count("demo.Cases.adapters") > 1).count
    # Later JDKs export the addresses of few intrinsics.
    assert_has(under(profile, "intrinsics"), "updateBytesCRC32" if jdk.version < 22
               else "StubRoutines.*")
    if 8 < jdk.version < 22:
        assert_has(under(profile, "intrinsics"), "jbyte_disjoint_arraycopy")
    assert_has(profile, ".*multi_allocate", "(.*\n)*.*(multianewarray(2_Java)?|Runtime1 stub)",
               "demo.Cases.runtime")
    assert_has(under(profile, "fail"), "JVM_FillInStackTrace", ".*_fillInStackTrace",
               "java.lang.Throwable.fillInStackTrace")
    assert_has(under(profile, "handles"), r"demo.Cases.lambda\$static\$0",
               r"demo.Cases\$\$Lambda(\$\d+)?.applyAsLong", "demo.Cases.viaHandle")
    assert_has(profile, "spin_in_c.*", "Java_demo_Cases_inC", "demo.Cases.inC", "demo.Cases.jni")
    assert_has(profile, "demo.Cases.callBack", "call_stub", "(.*\n)+Java_demo_Cases_inC",
               "demo.Cases.inC")
    assert_has(profile, "demo.Cases.replaced", "demo.Cases.run")
    assert_has(profile, "demo.Cases.größe𝒳", "demo.Cases.run")
    deoptimized = under(profile, "spinAndMeet")
    assert deoptimized.share(lambda sample: sample.whole and sample.has_chain(
        "demo.Cases.believer", "demo.Cases.deoptimized")) > 0.95, deoptimized.describe()
    assert profile.where(lambda sample: sample.frames[0].in_kernel and has_java(sample)).count
    assert_has(profile.where(is_jvm_thread), "CompileBroker::compiler_thread_loop")


@pytest.mark.parametrize("kind, callee", [("interpreted", "Calls::interpreted"),
                                          ("native", "java.lang.Runtime::maxMemory")])
def test_the_interpreters_entries_and_returns(warm_oldflame, java, kind, callee):
    """Most samples fall where the interpreter is building or removing its frame."""
    profile = warm_oldflame.record("-F", 2999, "--", *java, "-Xbatch", "-XX:CompileCommand=quiet",
                                   f"-XX:CompileCommand=exclude,{callee}", "Calls", kind)
    with_java = profile.where(has_java)
    assert with_java.share(lambda sample: sample.whole) > 0.99, with_java.describe()
    assert_has(profile, callee.replace("::", "."), "Calls.loop", "Calls.main")


def test_stack_deeper_than_the_copy(warm_oldflame, java):
    profile = warm_oldflame.record("-F", 499, "--stack-size", "16K", "--", *java, "demo.Cases", 2,
                                   "deep")
    whole = under(profile, "spin").where(lambda sample: sample.whole)
    assert {sample.names.count("demo.Cases.descend") for sample in whole.samples} == {1001}
    assert whole.count >= 0.9 * under(profile, "spin").count


@pytest.mark.parametrize("classes_per_collection", [1, 10])
def test_reused_memory_is_never_misnamed(warm_oldflame, java, classes_per_collection):
    profile = warm_oldflame.record("--", *java, "-XX:+UseSerialGC", "-Xmx32m", "demo.Churn", 1.2,
                                   classes_per_collection)
    calls = [call for sample in profile.samples for call in re.findall(
        r"Copy(\d+)\.applyAsLong demo\.Churn\.from(\d)", " ".join(sample.names))]
    assert [call for call in calls if int(call[0]) % 5 != int(call[1])] == []
    assert len(set(calls)) > 10


@pytest.mark.parametrize("flags, options", [
    (["-XX:-UsePerfData"], []),
    (["-XX:TieredStopAtLevel=1", "-XX:+UseParallelGC"], []),
    (["-XX:+PreserveFramePointer", "-XX:-Inline", "-Xbatch"], ["--unwind", "fp"]),
], ids=["no counters", "C1", "frame pointers"])
def test_other_settings(warm_oldflame, java, flags, options):
    profile = warm_oldflame.record(*options, "--", *java, *flags, "Chain", 2)
    assert profile.where(has_java).share(lambda sample: sample.has_chain(*CHAIN[:2])) > 0.5, (
        profile.describe())


def test_run_names_a_jvm_that_was_there_before(warm_oldflame, java, tmp_path):
    def written():
        return sorted((tmp_path / "windows").rglob("[!.]*.pb.gz"))
    with started(*java, "Chain", 100) as jvm:
        wait_until(lambda: "libmanagement" in open(f"/proc/{jvm.pid}/maps").read(), "main")
        with warm_oldflame.start("run", "-d", "400ms", "-F", 499, "-p", jvm.pid, "--backend",
                                 f"dir={tmp_path}/windows") as agent:
            await_sampling(agent)
            wait_until(lambda: len(written()) >= 3, "three windows")
            agent.send_signal(signal.SIGTERM)
            assert agent.wait(timeout=60) == 0
    profile = pprof.read(*written()).where(has_java)
    assert profile.share(lambda sample: sample.whole and sample.has_chain(*CHAIN)) > 0.8


@pytest.mark.parametrize("flags", [
    "", "-Xint", "-XX:TieredStopAtLevel=1", "-XX:-UseCompressedOops", "-XX:+UseParallelGC",
    "-XX:+UseZGC", "-XX:+UseCompactObjectHeaders"])
def test_virtual_threads(warm_oldflame, java, flags, jdk):
    if jdk.version < (25 if "Compact" in flags else 21):
        pytest.skip("this JDK lacks virtual threads or that option")
    # Inlined, it would also be charged with some of the time of descend at other depths.
    own_frame = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,demo.Cases::spin"]
    profile = warm_oldflame.record("--", *java, *own_frame, *flags.split(), "demo.Virtual", 3)
    assert_calls_are_in_source(profile)
    spinning = under(profile, "spin")
    assert spinning.count > 300
    whole = spinning.where(lambda sample: sample.whole)
    assert whole.count > 0.95 * spinning.count, spinning.where(lambda s: not s.whole).describe()
    # Each of the threads has its own depth, and a name for it.
    assert {(sample.names.count("demo.Virtual.descend"), "demo.Virtual.deep" in sample.names,
             "demo.Virtual.shallow" in sample.names, "java.lang.VirtualThread.runContinuation"
             in sample.names) for sample in whole.samples} == {(301, True, False, True),
                                                               (21, False, True, True)}


def test_the_last_samples_of_a_jvm_keep_their_names(warm_oldflame, java):
    profile = warm_oldflame.record("--", *java, "demo.Abrupt").where(has_java)
    assert profile.where(lambda sample: "demo.Abrupt.last" in sample.names).count > 15
    assert profile.share(lambda sample: "[unknown]" in sample.names) < 0.02


def test_no_runtimes(warm_oldflame, java):
    profile = warm_oldflame.record("--no-runtimes", "--", *java, "Chain", 0.2)
    assert profile.count > 100 and not profile.where(has_java).count


def test_unknown_version_gets_one_message(warm_oldflame, tmp_path):
    library = build(tmp_path / "libjvm.so", "-shared", "-fPIC", "future_jvm.c")
    program = build(tmp_path / "chain", "chain.c", "-Wl,--no-as-needed", library)
    done = warm_oldflame("record", "-v", "-o", warm_oldflame.output, "--", "sh", "-c",
                         f"{program} 400; {program} 400")
    assert done.stderr.count("HotSpot of JDK 99 is not one of 8, 11, 17 and 21 to 25") == 1, \
        done.stderr
    assert pprof.read(warm_oldflame.output).share(lambda s: s.has_chain("inner", "outer")) > 0.8


@pytest.mark.long
def test_garbled_memory_is_survived(jdk, tmp_path):
    library = build(tmp_path / "garble.so", "-shared", "-fPIC", "-D_GNU_SOURCE", "garbled_reads.c")
    oldflame = Oldflame(tmp_path)
    oldflame.env.update(LD_PRELOAD=str(library), ASAN_OPTIONS="verify_asan_link_order=0")
    done = oldflame("record", "-v", "-F", RATE, "--symbolize", "remote", "-o", oldflame.output,
                    "--", "env", "-u", "LD_PRELOAD", *jdk.compile_programs(tmp_path))
    assert done.returncode == 0 and not re.search("crash|Sanitizer|runtime error", done.stderr)
    profile = pprof.read(oldflame.output).where(has_java)
    assert profile.count > 500 and profile.share(lambda s: "[unknown]" in s.names) > 0.2


def test_garbled_chunks_are_survived(warm_oldflame, java, jdk):
    if jdk.version < 21:
        pytest.skip("virtual threads came with JDK 21")
    garble_reads(warm_oldflame)
    del warm_oldflame.env["GARBLE_SOON"]  # or the JVM would not be recognized
    profile = warm_oldflame.record("--", "env", "-u", "LD_PRELOAD", *java, "demo.Virtual", 4)
    assert profile.where(has_java).count > 500


@pytest.mark.long
def test_javac_on_a_few_files(warm_oldflame, jdk, tmp_path):
    profile = warm_oldflame.record("--", *jdk.compile_programs(tmp_path))
    assert profile.share(lambda sample: sample.whole) > 0.85
    assert_has(profile, r"com.sun.tools.javac.comp.Attr.attribClass",
               r"(.*\n)*com.sun.tools.javac.Main.main", "call_stub")


@pytest.mark.parametrize("flags", [[], ["-J-XX:ReservedCodeCacheSize=6m"]],
                         ids=["as it comes", "in a crowded code cache"])
def test_javac_on_a_large_tree(warm_oldflame, jdk, tmp_path, flags):
    if not jdk.source_zip:
        pytest.skip("this JDK has no src.zip; `make check-java` has those that do")
    profile = warm_oldflame.record("--", *jdk.compile_xml_library(tmp_path), *flags, timeout=900)
    with_java = profile.where(has_java)
    checked, wrong = check_calls(with_java, jdk.own_sources())
    print(f"JDK {jdk.version}: {profile.share(lambda s: s.whole):.2%} of {profile.count} whole, "
          f"{with_java.share(lambda s: s.whole):.2%} of {with_java.count} with Java; "
          f"{sum(wrong.values())} of {checked} calls are not in the source {wrong.most_common(8)}")
    assert sum(wrong.values()) <= checked / 200_000
    assert with_java.share(lambda sample: sample.whole) >= 0.95, with_java.describe()
