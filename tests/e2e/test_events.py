"""Events other than CPU time: waiting, page faults and the PMU's counters."""

import os
import re
import signal
from collections import Counter

import pytest

import pprof
from attach import await_sampling, finish, recording, release, steered
from faults import inside
from harness import needs_root, new_cgroup, run, wait_until


def weight(profile):
    return sum(sample.values[1] for sample in profile.samples)


def waits_of(oldflame, *command, rate=999):
    """The profile, and the program's own account of its waiting."""
    done = oldflame("record", "--event", "off-cpu", "-F", rate, "-o", oldflame.output, "--",
                    *command)
    assert done.returncode == 0, done.stderr
    reported = Counter()
    for name, nanoseconds in map(str.split, done.stdout.splitlines()):
        reported[name] += int(nanoseconds)
    return pprof.read(oldflame.output), reported


@needs_root
def test_waits_of_known_length_show_under_their_stacks(warm_oldflame, program):
    profile, reported = waits_of(warm_oldflame, program("waits"), "blocks", 200)
    assert profile.types == ["samples/count", "off_cpu/nanoseconds"]
    for name, least in (("sleeps", 0.2e9), ("locks", 0.3e9), ("reads", 0.5e9)):
        there = profile.where(lambda s: s.whole and s.has_chain(name, "blocks", "outer", "main"))
        assert weight(there) == pytest.approx(reported[name], rel=0.05)
        assert weight(there.where(state="waiting")) > least
        assert there.share(lambda sample: "stack" in sample.labels) == 0


@needs_root
def test_being_preempted_is_not_waiting(warm_oldflame, program):
    profile, reported = waits_of(warm_oldflame, program("waits"), "shares_a_cpu", 300)
    spinning = profile.where(lambda sample: sample.has_chain("spin", "shares_a_cpu"))
    assert weight(spinning.where(state="preempted")) == pytest.approx(reported["spin"], rel=0.05)
    assert reported["spin"] > 0.1e9


@needs_root
@pytest.mark.alone
def test_a_storm_of_switches_costs_few_stacks_and_keeps_its_weights(warm_oldflame, program):
    profile, reported = waits_of(warm_oldflame, program("waits"), "storms", 5, rate=499)
    assert "lost_" not in profile.header
    asker = profile.where(lambda sample: "answers" not in sample.names and sample.whole)
    assert weight(asker) == pytest.approx(sum(reported.values()), rel=0.05)
    assert profile.count > 50000
    assert profile.share(lambda sample: "stack" not in sample.labels and sample.whole) < 0.25
    sleeping = profile.where(lambda sample: sample.has_chain("sleeps", "storms"))
    assert weight(sleeping) == pytest.approx(reported["sleeps"], rel=0.15)


@needs_root
def test_a_wait_that_outlasts_windows_shows_in_each(oldflame, program):
    script = f"echo ready; read go; exec {program('waits')} blocks 1000000"
    with steered("sh", "-c", script) as target:
        with oldflame.start("run", "--event", "off-cpu", "-d", "500ms", "-p", target.pid) as agent:
            await_sampling(agent)
            release(target)
            wait_until(lambda: len(oldflame.history()) >= 5, "five windows")
            agent.send_signal(signal.SIGTERM)
            agent.wait()
    later = pprof.read(*oldflame.history()[2:5])
    assert later.share(lambda s: s.whole and s.has_chain("sleeps", "blocks", "outer", "main")) == 1
    seconds = float(re.search(r"Duration: ([\d.]+)", later.header)[1])
    assert weight(later) == pytest.approx(seconds * 1e9, rel=0.1)


def faults_of(oldflame, hz, *command):
    """In a cgroup, where every Nth fault is one of the command's, whatever else is running."""
    with new_cgroup("cgroup2") as cgroup:
        enter = f'echo 0 >{cgroup}/below/cgroup.procs; echo ready; read go; exec "$@"'
        with steered("sh", "-c", enter, "-", *command) as process, \
                recording(oldflame, "--event", "page-faults", "-F", hz, "--cgroup", cgroup):
            finish(process)
    return pprof.read(oldflame.output)


@needs_root
def test_page_faults_are_weighed(warm_oldflame, program):
    profile = faults_of(warm_oldflame, 999, program("waits"), "faults", 100000)
    assert profile.types == ["samples/count", "page_faults/count"]
    assert profile.count < 40000
    for caller, faults in (("faults_often", 300000), ("faults", 100000)):
        there = profile.where(lambda sample: sample.whole and sample.has_chain("touches", caller))
        assert weight(there) == pytest.approx(faults, rel=0.05)


@needs_root
@pytest.mark.parametrize("hz", [19, 99])
def test_page_faults_in_bursts_keep_their_shares(hz, warm_oldflame, program):
    """The bounds are those of one counter. Each move to another CPU's would add chance to them."""
    profile = faults_of(warm_oldflame, hz, "taskset", "-c", max(os.sched_getaffinity(0)),
                        program("waits"), "faults_in_bursts", 50)
    large, small = (weight(profile.where(lambda sample: burst in sample.names))
                    for burst in ("large_burst", "small_burst"))
    period = 200000 / hz
    assert large + small == pytest.approx(500000, abs=10000 + 4 * period)
    assert small == pytest.approx(50000, abs=4 * period)


def test_few_page_faults_are_counted_one_by_one(warm_oldflame, program):
    profile = warm_oldflame.record("--event", "page-faults", "--stack-size", "4K", "--",
                                   program("waits"), "faults", 100)
    assert weight(profile.where(lambda sample: sample.has_chain("touches", "faults"))) == 100


@needs_root
@pytest.mark.parametrize("scope", ["command", "cgroup"])
def test_a_thread_that_has_exited_does_not_wait(scope, warm_oldflame, program):
    with new_cgroup("cgroup2") as cgroup:
        command = [program("waits"), "outlives_others", 1000]
        if scope == "command":
            waits_of(warm_oldflame, *command)
        else:
            with recording(warm_oldflame, "--event", "off-cpu", "--cgroup", cgroup):
                run(*inside(cgroup), *command)
    profile = pprof.read(warm_oldflame.output).where(comm="waits")
    assert weight(profile.where(lambda s: "outlives_others" in s.names)) > 1e9
    assert weight(profile.where(lambda s: "do_task_dead" in s.names)) == 0
    assert weight(profile.where(state="waiting")) < 2e9, "forty would add a second each"


@pytest.mark.parametrize("event", ["cycles", "instructions", "cache-misses"])
def test_the_pmu_is_used_or_missed_by_name(event, warm_oldflame, program):
    done = warm_oldflame("record", "--event", event, "-o", "out", "--", program("chain"))
    if done.returncode == 0:
        profile = pprof.read(warm_oldflame.folder / "out")
        assert profile.types[1] == f"{event.replace('-', '_')}/count"
    else:
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert f"--event {event} needs a PMU" in done.stderr and "use --event cpu" in done.stderr


def test_report_shows_each_event_in_its_unit(warm_oldflame, program):
    warm_oldflame.record("--event", "page-faults", "--", program("waits"), "faults", 10000)
    shown = warm_oldflame("report", warm_oldflame.output).stdout
    assert "page_faults" in shown and "touches" in shown
