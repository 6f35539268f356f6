"""--event memory: who first touched what is still resident."""

from pathlib import Path

import pytest

import pprof
from attach import recording, release, steered
from faults import inside
from harness import needs_root, new_cgroup, started

MB = 1e6


def growth_of(oldflame, *command):
    return oldflame.record("--event", "memory", "--", *command)


def test_a_leak_is_weighed_and_what_is_freed_is_not(warm_oldflame, program):
    profile = growth_of(warm_oldflame, program("memory"), "mixes", 190)
    assert profile.types == ["samples/count", "memory_growth/bytes"]
    for name in ("leaks", "maps_and_keeps"):
        assert profile.total("memory_growth", name, "main") == pytest.approx(95 * MB, rel=0.3)
    for name in ("maps_and_frees", "churns"):
        assert profile.total("memory_growth", name) < 4 * MB


def test_a_leak_is_found_in_a_storm_of_faults(warm_oldflame, program):
    done = warm_oldflame("record", "-v", "--event", "memory", "-o", warm_oldflame.output, "--",
                         program("memory"), "storms", 190)
    assert "is estimated while that lasts" in done.stderr
    profile = pprof.read(warm_oldflame.output)
    print(profile.total("memory_growth", "leaks"), profile.total("memory_growth"))
    assert profile.total("memory_growth", "leaks", "main") == pytest.approx(190 * MB, rel=0.3)
    assert profile.total("memory_growth", "maps_and_frees") < 20 * MB


def test_faults_of_other_processes_leave_the_result_exact(warm_oldflame, program):
    with started(program("memory"), "faults_forever", 1):
        done = warm_oldflame("record", "-v", "--event", "memory", "-o", warm_oldflame.output, "--",
                             program("memory"), "mixes", 100)
    assert "is estimated" not in done.stderr
    profile = pprof.read(warm_oldflame.output)
    assert profile.total("memory_growth", "leaks", "main") == pytest.approx(50 * MB, rel=0.3)


def test_huge_pages_count_at_their_size(warm_oldflame, program):
    if "[never]" in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text():
        pytest.skip("this host has transparent huge pages switched off")
    profile = growth_of(warm_oldflame, program("memory"), "leaks_huge_pages", 95)
    assert profile.total("memory_growth", "leaks_huge_pages") == pytest.approx(95 * MB, rel=0.05)


def test_pages_that_are_only_read_take_no_memory(warm_oldflame, program):
    assert growth_of(warm_oldflame, program("memory"), "only_reads", 95).total(
        "memory_growth") < 2 * MB


def growth_on_release(oldflame, target, *scope):
    with recording(oldflame, "--event", "memory", *scope):
        release(target)
        assert target.stdout.readline() == b"ready\n"
    return pprof.read(oldflame.output)


@needs_root
@pytest.mark.parametrize("scope", ["pid", "cgroup"])
def test_only_growth_within_the_capture_counts(scope, warm_oldflame, program):
    with new_cgroup("cgroup2") as cgroup, \
            steered(*inside(cgroup), program("memory"), "serves", 30) as target:
        chosen = ["-p", target.pid] if scope == "pid" else ["--cgroup", cgroup]
        profile = growth_on_release(warm_oldflame, target, *chosen)
    assert profile.total("memory_growth", "leaks", "serves") == pytest.approx(60 * MB, rel=0.05)
    assert profile.total("memory_growth") < 63 * MB


def test_old_pages_that_fault_after_a_fork_are_no_growth(warm_oldflame, program):
    if "written after a fork" in warm_oldflame("doctor").stdout:
        pytest.skip("kernels before 5.11 cannot tell")
    with steered(program("memory"), "rewrites_after_a_fork", 50) as target:
        profile = growth_on_release(warm_oldflame, target, "-p", target.pid)
    assert profile.total("memory_growth") < 2 * MB


def test_a_process_that_has_long_ended_holds_nothing(warm_oldflame, program):
    profile = growth_of(warm_oldflame, "sh", "-c", f"{program('memory')} mixes 50; sleep 1.5")
    assert profile.total("memory_growth") < 4 * MB
