"""Stacks that no rule describes: assembly, coroutines, moved text and untouched pages."""

import subprocess

import pytest

import pprof
import workloads
from attach import finish, recording, steered
from harness import OLDFLAME, build, needs_root, run
from hosts import needs_x86
from stack_cases import FRAME_POINTERS, NO_CFI

pytestmark = needs_x86


@pytest.mark.parametrize("flags", [[], FRAME_POINTERS], ids=["", "frame pointers"])
@pytest.mark.parametrize("function", ["in_register", "with_bare_cfi", "in_frame", "with_helper",
                                      "leaves_by_pointer", "below_sp"])
def test_assembly_gets_its_true_caller(function, flags, warm_oldflame, tmp_path):
    program = build(tmp_path / "assembly", "assembly.c", "assembly.s", *flags)
    profile = warm_oldflame.record("-F", 4999, "--", program, f"calls_{function}", 400)
    inside = profile.where(lambda sample: function in sample.names)
    right = inside.where(lambda s: s.whole and s.has_chain(function, f"calls_{function}", "outer",
                                                           "main"), stack="inferred")
    assert right.count >= 0.995 * inside.count, inside.describe()
    assert inside.count > 1000


NUMPY = """
import time, numpy
def multiply(a): return a @ a.copy()
a = numpy.ones((500, 500))
while time.process_time() < 1.5: multiply(a)
"""


@pytest.mark.parametrize("core, needs", [("Haswell", "avx2"), ("Sandybridge", "avx")])
def test_openblas(core, needs, warm_oldflame):
    if needs not in run("cat", "/proc/cpuinfo").split():
        pytest.skip(f"this CPU lacks {needs}")
    profile = warm_oldflame.record("--", "env", f"OPENBLAS_CORETYPE={core}",
                                   "OPENBLAS_NUM_THREADS=1", "/usr/bin/python3", "-c", NUMPY)
    kernel = profile.where(lambda sample: f"dgemm_kernel_{core.upper()}" in sample.names)
    assert kernel.count > 300, profile.describe()
    assert kernel.share(lambda s: s.whole and "cblas_dgemm" in s.names) >= 0.995, kernel.describe()


def test_openssl_sha512(warm_oldflame):
    profile = warm_oldflame.record("--", *"openssl speed -seconds 1 -bytes 4096 sha512".split())
    assert profile.share(lambda sample: sample.whole) >= 0.99, profile.describe()


def coroutines(folder, *flags):
    return build(folder / "coroutines", "coroutines.c", "assembly.s", "-D_GNU_SOURCE", *flags)


@pytest.mark.parametrize("mode, beyond, flags", [
    ("by_makecontext", 0, []), ("by_makecontext", 0, ["-static"]), ("by_makecontext", 0, NO_CFI),
    ("over_zero", 0, []), ("over_function", 0, []), ("over_anything", 1, []),
    ("from_bare_entry", 1, [])])
def test_a_coroutine_is_whole_at_its_entry(mode, beyond, flags, warm_oldflame, tmp_path):
    profile = warm_oldflame.record("--", coroutines(tmp_path, *flags), mode, 200)
    inside = profile.where(lambda sample: "spin" in sample.names)
    assert inside.share(lambda s: s.whole and s.names[-2 - beyond:][:2] == ["spin", "coroutine"]) \
        >= 0.99, inside.describe()


def test_a_smashed_stack_is_not_whole(warm_oldflame, tmp_path):
    profile = warm_oldflame.record("--", coroutines(tmp_path), "smashed", 200)
    assert profile.where(lambda sample: "spin" in sample.names).share(lambda s: s.whole) == 0


def record_moved(oldflame, folder, kind, attaches, *flags):
    command = [build(folder / "moved", "moved_text.c", "-D_GNU_SOURCE", *flags), kind, 600]
    if not attaches:
        return oldflame.record("--", *command, stdin=subprocess.DEVNULL)
    with steered(*command) as process, recording(oldflame, "-p", process.pid):
        finish(process)
    return pprof.read(oldflame.output)


@needs_root
@pytest.mark.parametrize("attaches", [False, True], ids=["command", "-p"])
@pytest.mark.parametrize("kind, flags", [("anonymous", []), ("file", ["-no-pie"]),
                                         ("anonymous", ["-Wl,-z,noseparate-code"]),
                                         ("anonymous", ["-fuse-ld=lld"])])
def test_text_that_was_moved(kind, flags, attaches, warm_oldflame, tmp_path):
    profile = record_moved(warm_oldflame, tmp_path, kind, attaches, *flags)
    assert profile.share(lambda s: s.whole and s.has_chain("spin", "outer", "main")) >= 0.98, \
        profile.describe()


@needs_root
@pytest.mark.parametrize("attaches", [False, True], ids=["command", "-p"])
def test_other_code_in_the_place_of_text_gets_none_of_its_names(attaches, warm_oldflame, tmp_path):
    profile = record_moved(warm_oldflame, tmp_path, "other", attaches)
    assert profile.count > 300 and profile.share(lambda sample: "spin" in sample.names) == 0


@needs_root
@pytest.mark.parametrize("processes, ms", [(1, 2000), (40, 60)])
@pytest.mark.alone
def test_untouched_pages_in_a_stack(processes, ms, warm_oldflame, program):
    script = f"for i in $(seq {processes}); do {program('large_buffer')} {ms}; done"
    profile = warm_oldflame.record("--", "sh", "-c", script)
    for caller in ("first", "second"):
        inside = profile.where(lambda sample: f"under_{caller}" in sample.names)
        assert inside.count > 500
        assert inside.share(lambda s: s.whole and s.has_chain(caller, "main")) >= 0.95


def test_inference_is_seldom_wrong(tmp_path):
    tester = OLDFLAME.parent / "tests/differential/handicaps"
    if not tester.exists():
        pytest.skip("make check builds the program that walks with handicaps")
    with workloads.perl(tmp_path, 2) as perl, workloads.redis(tmp_path, 2) as redis:
        report = run(tester, "sh", "-c", f"({perl}; {redis}) >/dev/null")
    for row in report.splitlines():
        whole, cut, wrong = map(int, row.split()[:3])
        assert wrong <= 0.001 * (whole + cut), report
        assert whole > (10 if "stale" in row else max(3000, 50 * cut)), report
