"""--max-cpu and --max-memory on a real agent."""

import contextlib
import os
import re
import signal
from pathlib import Path

import pytest

import pprof
from attach import await_sampling, children_of, release, steered
from harness import IS_SANITIZED, needs_root, wait_until
from shipping import read_metrics, stored

pytestmark = needs_root
needs_plain_build = pytest.mark.skipif(IS_SANITIZED,
                                       reason="the sanitizers alone would use up the budget")
STEP = re.compile(r"oldflame: (.*), at .*: going on at (\d+) Hz with at most (\d+) KiB")


@contextlib.contextmanager
def running(oldflame, target, *arguments):
    with open(oldflame.folder / "log", "w") as log:
        with oldflame.start("run", "-p", target.pid, "--symbolize", "remote", "--metrics-file",
                            oldflame.folder / "metrics", *arguments, stderr=log) as agent:
            await_sampling(agent)
            yield agent
            agent.send_signal(signal.SIGTERM)
            assert agent.wait(timeout=60) == 0


def steps(oldflame, why):
    """The rate and the rings' KiB after each step."""
    return [(int(rate), int(rings)) for text, rate, rings
            in STEP.findall((oldflame.folder / "log").read_text()) if why in text]


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def ring_kib(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    spans = re.findall(r"^(\w+)-(\w+) .*\[perf_event\]", maps, re.M)
    return sum(int(end, 16) - int(start, 16) - os.sysconf("SC_PAGESIZE")
               for start, end in spans) // 1024


@needs_plain_build
@pytest.mark.long
def test_the_rate_falls_under_load_and_recovers(oldflame, program):
    """The work is in a child that the target starts after the first events were opened."""
    script = f"echo ready; read line; {program('chain')} 100000 & read line"
    with steered("sh", "-c", script) as target:
        with running(oldflame, target, "-d", "500ms", "-F", 20000, "--max-cpu", "2%"):
            release(target)
            worker = wait_until(lambda: children_of(target.pid).get("chain"), "the child")
            wait_until(lambda: steps(oldflame, "over --max-cpu"), "a lower rate")
            spent = cpu_seconds(worker)
            wait_until(lambda: cpu_seconds(worker) > spent + 0.5, "work at the lower rate")
            os.kill(worker, signal.SIGSTOP)
            spent = cpu_seconds(worker)
            known = len(steps(oldflame, "within budget"))
            wait_until(lambda: len(steps(oldflame, "within budget")) > known, "recovery")
    assert steps(oldflame, "over --max-cpu")[0][0] < 20000
    assert steps(oldflame, "within budget")[-1][0] > steps(oldflame, "over --max-cpu")[-1][0]
    windows = [pprof.read(path) for path in stored(oldflame, "history")]
    assert len({window.header.split("Period: ")[1].split()[0]
                for window in windows if window.count}) > 1
    assert sum(window.cpu_seconds for window in windows) == pytest.approx(spent, rel=0.15)
    metrics = read_metrics(oldflame.folder / "metrics")
    assert metrics['budget_steps_total{step="rate_for_cpu"}'] >= 1
    assert metrics['budget_steps_total{step="recovered"}'] >= 1


@needs_plain_build
def test_rings_shrink_to_fit_the_memory(oldflame, program):
    with steered(program("lives"), "waits_then_spins", 100000) as target:
        release(target)
        with running(oldflame, target, "-d", "200ms", "-F", 999, "--max-memory", "8M") as agent:
            first = ring_kib(agent.pid)
            assert first <= 4096
            _, most = wait_until(lambda: steps(oldflame, "over --max-memory"), "a step")[0]
            assert most < first
            wait_until(lambda: 0 < ring_kib(agent.pid) <= most, "smaller rings")
    assert "KiB of each stack is copied" in (oldflame.folder / "log").read_text()


def test_a_budget_out_of_reach_is_said_and_sampling_goes_on(oldflame, program):
    with steered(program("lives"), "waits_then_spins", 1) as target:
        with running(oldflame, target, "-d", "100ms", "--max-cpu", "0.01"):
            wait_until(lambda: "even at 1 Hz" in (oldflame.folder / "log").read_text(), "a warning")
    assert "Period: 1000000000\n" in pprof.read(stored(oldflame, "history")[-1]).header


@pytest.mark.parametrize("option, value", [("--max-cpu", "0"), ("--max-cpu", "1%x"),
                                           ("--max-cpu", "nan"), ("--max-memory", "1K")])
def test_a_senseless_budget_is_refused(option, value, oldflame):
    done = oldflame("run", "-p", os.getpid(), option, value)
    assert done.returncode == 2 and f"{option}: '{value}' will not do" in done.stderr
