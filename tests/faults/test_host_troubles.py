"""What a host does to an agent that nobody watches. It must recover, with every sample counted."""

import os
import random
import signal
import subprocess
import time

import pytest

import pprof
from attach import children_of
from faults import leftovers, own_mounts, running, stepper, stopped
from harness import build, needs_root, run, started, wait_until
from stack_cases import CHAIN

pytestmark = needs_root


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def test_a_history_that_turns_read_only(oldflame, program):
    """Only this folder, since the lock beside it is open for writing and would bar a remount."""
    (history := oldflame.state / "history").mkdir()
    with own_mounts() as enter:
        run(*enter, "mount", "--bind", history, history)
        with running(oldflame, under=enter) as agent, agent.start(program("dozes")):
            agent.await_chain(*CHAIN)
            wait_until(lambda: succeeds(*enter, "mount", "-o", "remount,bind,ro", history),
                       "no file to be open for writing")
            agent.await_windows(30)
            assert "Read-only file system" in agent.log.read_text()
            run(*enter, "mount", "-o", "remount,bind,rw", history)
            agent.await_chain(*CHAIN)
            assert agent.stop()["not_stored"] > 0
    assert not leftovers(oldflame.state)


def test_a_state_directory_that_is_read_only_from_the_start(oldflame, program):
    with own_mounts() as enter:
        run(*enter, "mount", "--bind", "-o", "ro", oldflame.state, oldflame.state)
        done = oldflame("run", "-p", os.getpid(), under=enter)
        assert done.returncode == 1 and "Read-only file system" in done.stderr, done.stderr
        assert "--state-dir" in done.stderr
        profile = oldflame.record("--", program("chain"), under=enter)
    assert profile.share(lambda sample: sample.has_chain(*CHAIN)) > 0.9


@pytest.mark.parametrize("seconds", [86400, -86400])
def test_a_step_of_the_clock(seconds, oldflame, program, tmp_path):
    step = stepper(oldflame)
    newcomer = build(tmp_path / "newcomer", "dozes.c", "-Dspin=new_spin")
    with running(oldflame) as agent, agent.start(program("dozes")):
        for offset in (0, seconds, 0):
            step(offset)
            agent.await_windows(2)
            agent.await_chain(*CHAIN, seconds=10)
            with agent.start(newcomer):
                agent.await_chain("new_spin", *CHAIN[1:], seconds=10)
        assert not any(agent.stop().values())
    lengths = [int(path.name.split("-")[1].removesuffix("ms")) for path in agent.history()]
    assert max(lengths) < 2000


def test_a_minute_of_standing_still(oldflame, program):
    with running(oldflame) as agent, agent.start(program("dozes")):
        agent.await_chain(*CHAIN)
        sampler, before = agent.worker("oldflame-sample"), agent.accounts["windows_total"]
        # The witness of the rings stands still too, but nothing is overwritten meanwhile.
        with stopped(-agent.process.pid):
            time.sleep(60)
        agent.await_chain(*CHAIN)
        assert agent.accounts["windows_total"] - before < 20, "it made up for lost windows"
        assert agent.worker("oldflame-sample") == sampler
        losses = agent.stop()
    assert sum(losses.values()) == losses["ring_full"] > 500


@pytest.mark.kills_workers
def test_workers_that_are_killed_at_random(oldflame, program):
    chance, killed = random.Random(1), []
    with running(oldflame) as agent, agent.start(program("dozes")):
        agent.await_chain(*CHAIN)
        while len(killed) < 40:
            time.sleep(chance.uniform(0, 0.3))
            name = chance.choice(["oldflame-sample", "oldflame-open"])
            if pid := children_of(agent.process.pid).get(name):
                os.kill(pid, signal.SIGKILL)
                killed.append(name)
        agent.await_chain(*CHAIN)
        losses = agent.stop()
    print(losses)
    assert losses["worker_died"] > 0


@pytest.mark.parametrize("ending", ["exits", "is killed in its sleep"])
def test_a_file_system_can_be_unmounted_after_its_last_user(ending, oldflame, program, tmp_path):
    (mount := tmp_path / "mount").mkdir()
    with own_mounts() as enter, running(oldflame, "-d", "1s", under=enter) as agent:
        run(*enter, "sh", "-c", f"mount -t tmpfs none {mount}; cp {program('dozes')} {mount}")
        with started(*enter, mount / "dozes") as user:
            agent.adopt(user)
            agent.await_chain(*CHAIN)
            if ending != "exits":
                user.send_signal(signal.SIGSTOP)
                agent.await_windows(2)
            user.kill()
            user.wait()
        windows = agent.accounts["windows_total"]
        wait_until(lambda: succeeds(*enter, "umount", mount), "the file system to be free")
        # One more may have been cut before the exit, and counted after it.
        assert agent.accounts["windows_total"] - windows <= 2
        agent.stop()
    assert pprof.read(*agent.history()).count > 0
