"""Threads that were blocked before the capture began, several events at once, and wall time."""

import time
from collections import Counter

import pytest

import pprof
from attach import await_sampling, recording, release, steered
from faults import inside, preload, stopped
from harness import OLDFLAME, OWN_PID_NAMESPACE, needs_root, new_cgroup, run, wait_until

pytestmark = needs_root

POOL = 20
STUCK = {"on_a_pipe": "pipe", "on_a_lock": "lock", "in_poll": "poll", "in_a_pool": "condition",
         "under_a_large_frame": "sleep"}


def assert_stuck_throughout(path):
    profile, seconds = pprof.read(path), pprof.seconds_of(path)
    for name, cause in STUCK.items():
        there = profile.where(lambda sample: sample.whole and sample.frames[0].in_kernel,
                              state="waiting", waits_for=cause)
        threads = POOL if name == "in_a_pool" else 1
        assert there.total("off_cpu", name) / 1e9 == pytest.approx(threads * seconds, rel=0.05), \
            f"{name}:\n{profile.describe(20)}"


@pytest.mark.parametrize("scope", ["pid", "cgroup", "host"])
def test_a_thread_that_never_wakes_shows_all_of_the_capture(scope, warm_oldflame, program):
    command = [program("stuck"), "blocks", POOL]
    options = ["record", "--event", "off-cpu", "-d", "1500ms", "-o", warm_oldflame.output]
    if scope == "host":
        script = 'sleep 100 | "$1" "$2" "$3" | { read ready; shift 3; "$@"; kill -9 -1; }; true'
        run(*OWN_PID_NAMESPACE, "sh", "-c", script, "-", *command, OLDFLAME, *options,
            env=warm_oldflame.env)
    else:
        with new_cgroup("cgroup2") as cgroup, steered(*inside(cgroup), *command) as target:
            chosen = ["-p", target.pid] if scope == "pid" else ["--cgroup", cgroup]
            assert warm_oldflame(*options, *chosen).returncode == 0
        assert {sample.comm for sample in pprof.read(warm_oldflame.output).samples} == {"stuck"}
    assert_stuck_throughout(warm_oldflame.output)


def test_it_is_in_every_window_and_is_never_woken(oldflame, program):
    def switches():
        rows = run("sh", "-c", f"grep ctxt /proc/{target.pid}/task/*/status").splitlines()
        return Counter(rows)
    with steered(program("stuck"), "blocks", POOL) as target:
        before = switches()
        with oldflame.start("run", "--event", "off-cpu", "-d", "1s", "-p", target.pid):
            wait_until(lambda: len(oldflame.history()) >= 3, "three windows")
        assert len(switches() - before) <= 2, "only the napping thread has run"
    for path in oldflame.history()[:3]:
        assert_stuck_throughout(path)


def test_waits_fit_the_window_that_a_late_sampler_cuts(oldflame, program):
    with steered(program("stuck"), "blocks", POOL) as target:
        with oldflame.start("run", "--event", "off-cpu", "-d", "1s", "-p", target.pid) as agent:
            sampler = await_sampling(agent)
            wait_until(oldflame.history, "a window")
            with stopped(sampler):
                time.sleep(2)
            wait_until(lambda: len(oldflame.history()) >= 4, "four windows")
    for path in oldflame.history()[:4]:
        assert_stuck_throughout(path)


def test_waits_end_with_the_capture_though_the_sampler_is_late(warm_oldflame, program):
    with steered(program("stuck"), "blocks", POOL) as target:
        with recording(warm_oldflame, "--event", "off-cpu", "-p", target.pid) as agent:
            time.sleep(1)
            with stopped(await_sampling(agent)):
                agent.terminate()
                time.sleep(1)
            agent.wait(timeout=60)
    assert_stuck_throughout(warm_oldflame.output)


def test_waits_begin_with_the_capture_though_the_supervisor_is_late(warm_oldflame, program):
    forks = preload(warm_oldflame, "slow_fork", 1)
    with steered(program("stuck"), "blocks", POOL) as target:
        warm_oldflame.record("--event", "off-cpu", "-d", "1500ms", "-p", target.pid)
    assert forks.read_bytes() != b"\0"
    assert_stuck_throughout(warm_oldflame.output)


def test_a_wait_that_ends_in_the_capture_counts_from_its_start(warm_oldflame, program):
    with steered(program("stuck"), "blocks", 0) as target:
        with recording(warm_oldflame, "--event", "off-cpu", "-p", target.pid):
            time.sleep(1)
            release(target)
            time.sleep(0.5)
    main = pprof.read(warm_oldflame.output).where(lambda sample: "main" in sample.names)
    assert 1 <= main.total("off_cpu", "awaits_a_line") / 1e9 <= main.total("off_cpu") / 1e9 - 0.4
    assert main.total("off_cpu") / 1e9 == pytest.approx(pprof.seconds_of(warm_oldflame.output),
                                                        rel=0.05)


def test_a_blocked_python_thread_has_its_python_frames(warm_oldflame):
    script = "import sys\ndef stuck_here():\n print('ready', flush=True); sys.stdin.read()\n" \
             "stuck_here()"
    with steered("/usr/bin/python3", "-c", script) as target:
        profile = warm_oldflame.record("--event", "off-cpu", "-d", "1s", "-p", target.pid)
    assert profile.total("off_cpu", "stuck_here") > 0.9e9, profile.describe()


def test_waiting_for_a_disk_is_told_from_other_waiting(warm_oldflame):
    if run("stat", "-f", "-c", "%T", warm_oldflame.folder).strip() == "tmpfs":
        pytest.skip("the temporary folder is on no disk")
    profile = warm_oldflame.record("--event", "off-cpu", "--", "dd", "if=/dev/zero", "of=written",
                                   "bs=4K", "count=100", "oflag=sync")
    waiting = profile.where(state="waiting")
    assert waiting.where(waits_for="disk").total("off_cpu") > 0.5 * waiting.total("off_cpu") > 0


def test_wall_time_is_the_whole_capture_for_each_thread(warm_oldflame, program):
    with steered(program("stuck"), "blocks", 2) as target:
        profile = warm_oldflame.record("--event", "wall", "-d", "2s", "-p", target.pid)
    assert profile.types == ["samples/count", "wall/nanoseconds"]
    threads = {sample.labels["tid"] for sample in profile.samples if "tid" in sample.labels}
    assert len(threads) == 8
    for tid in threads:
        assert profile.where(tid=tid).total("wall") / 1e9 == pytest.approx(
            pprof.seconds_of(warm_oldflame.output), rel=0.1)
    assert profile.where(state="running").total("wall", "naps_and_spins") > 0.1e9


def test_several_events_share_one_profile(warm_oldflame, program):
    with steered(program("stuck"), "blocks", POOL) as target:
        profile = warm_oldflame.record("--event", "cpu, OFF_CPU", "--event", "memory,wall,cpu",
                                       "-d", "1500ms", "-p", target.pid)
    assert profile.types == ["samples/count", "cpu/nanoseconds[dflt]", "off_cpu/nanoseconds",
                             "memory_growth/bytes", "wall/nanoseconds"]
    assert_stuck_throughout(warm_oldflame.output)
    assert profile.total("cpu", "naps_and_spins") > 0.1e9
    assert profile.total("cpu", "on_a_pipe") == 0
    assert profile.total("wall") == profile.total("cpu") + profile.total("off_cpu")
    shown = warm_oldflame("report", warm_oldflame.output).stdout
    assert "CPU: " in shown and "on_a_pipe" not in shown
    assert "on_a_pipe" in warm_oldflame("report", "--value", "off_cpu", warm_oldflame.output).stdout


@pytest.mark.parametrize("events", ["cpu,waiting", ",", "cpu;heap"])
def test_an_unknown_event_is_refused_with_the_choices(events, oldflame):
    done = oldflame("record", "--event", events, "--", "true")
    assert done.returncode == 2
    assert all(name in done.stderr for name in ("cpu", "off-cpu", "wall", "memory", "heap"))
