"""The source builds with tools as near to RHEL 7's as are still packaged."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from harness import ROOT, run
from installed import assert_does_its_job

PRODUCT = ["agent", "compat", "export", "symbolize", "unwind"]
# The oldest packaged gcc is 7.3, which has all of these. RHEL 7's 4.8 has none.
AFTER_GCC_4_8 = (r"\b(_Generic|__auto_type|_Atomic|_Thread_local|stdatomic\.h|__has_\w+|"
                 r"__builtin_\w+_overflow\w*|no_sanitize|returns_nonnull|nonstring|"
                 r"__attribute__\(\(fallthrough)\b")


def toolchain(name):
    return Path(run(ROOT / "packaging/toolchain.sh", name, timeout=3600).strip())


def product_code(pattern="*.[ch]"):
    paths = [path for folder in PRODUCT for path in (ROOT / folder).rglob(pattern)
             if ".pb-c." not in path.name]
    assert paths
    return {path: re.sub(r"/\*.*?\*/|^ *//.*?$", "", path.read_text(), flags=re.S | re.M)
            for path in paths}


def test_a_checkout_builds_installs_and_runs(tmp_path):
    tools = toolchain("rhel7")
    source = tmp_path / "source"
    for name in run("git", "ls-files", cwd=ROOT).splitlines():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    env = {"PATH": f"{tools}/conda/bin:{os.environ['PATH']}"}
    run("./autogen.sh", cwd=source, env=env)
    assert "automake 1.14" in (source / "Makefile.in").read_text()
    run("./configure", "--enable-werror", f"--prefix={tmp_path}/usr", f"CC={tools}/bin/cc",
        "CFLAGS=-O0", "--disable-dependency-tracking", cwd=source, env=env)
    run("make", "-k", "-s", f"-j{os.cpu_count()}", "install", cwd=source, env=env, timeout=3600)
    shutil.rmtree(source)
    assert "libdw-0.176" in os.path.realpath(
        re.search(r"libdw\S+ => (\S+)", run("ldd", tmp_path / "usr/bin/oldflame"))[1])
    # This libdw loads a module for each CPU when it needs it, by which time we are no longer root.
    with tempfile.TemporaryDirectory() as public:
        os.chmod(public, 0o755)
        shutil.copy(tools / "conda/lib/elfutils/libebl_x86_64.so", public)
        assert_does_its_job(tmp_path / "usr/bin/oldflame", tmp_path, LD_LIBRARY_PATH=public)


def test_no_c_is_too_new_for_gcc_4_8():
    assert not [(path, found[0]) for path, code in product_code().items()
                if "__GNUC__" not in code and (found := re.search(AFTER_GCC_4_8, code))]


def test_no_name_is_too_new_for_libcurl_7_29():
    table = (toolchain("curl") / "source/docs/libcurl/symbols-in-versions").read_text()
    since = {name: (int(major), int(minor))
             for name, major, minor in re.findall(r"^(\w+) +(\d+)\.(\d+)", table, re.M)}
    used = set(re.findall(r"\w+", "\n".join(product_code().values()))) & set(since)
    assert "CURLOPT_URL" in used
    assert not [name for name in used if since[name] > (7, 29)]


def test_no_schema_is_too_new_for_protobuf_c_1_0():
    assert not [path for path, code in product_code("*.proto").items()
                if re.search(r"proto3|\boneof\b|\bmap *<|^ *reserved\b", code, re.M)]
