"""Targets with a great many threads, mappings or children."""

import subprocess

import pytest

import pprof
from faults import running
from harness import OLDFLAME, OWN_PID_NAMESPACE, needs_root, run, wait_until

pytestmark = needs_root


@pytest.mark.parametrize("crowd", ["threads", "mappings", "forks"])
def test_a_crowd_that_gathers_while_we_watch(crowd, oldflame, program):
    with running(oldflame) as agent:
        sampler = agent.worker("oldflame-sample")
        agent.await_windows(3)
        memory = 'resident_memory_bytes{process="sampler"}'
        before = agent.accounts[memory]
        with agent.start(program("crowds"), crowd, 10**6, stdout=subprocess.PIPE) as target:
            assert target.stdout.readline() == b"ready\n"
            agent.await_chain("spin", crowd, "outer", "main")
            grown = agent.accounts[memory] - before
        assert grown < 24 << 20
        wait_until(lambda: agent.accounts[memory] - before < 10 << 20, "the memory to return")
        assert agent.worker("oldflame-sample") == sampler
        losses = agent.stop()
        print(losses, f"grew by {grown / 2**20:.1f} MiB;",
              agent.accounts['cpu_seconds_total{process="sampler"}'], "s of CPU")
    assert sum(losses.values()) == losses["ring_full"]


@pytest.mark.parametrize("crowd", ["threads", "mappings"])
def test_a_crowd_that_was_there_before(crowd, oldflame, program):
    """So many threads are sampled by way of all CPUs, hence the namespace."""
    script = f"""mkfifo ready; {program("crowds")} {crowd} 1000000 >ready & read line <ready
        exec {OLDFLAME} record -F 499 -d 1s -p $! -o {oldflame.output}"""
    run(*OWN_PID_NAMESPACE, "sh", "-c", script, env=oldflame.env, cwd=oldflame.folder)
    profile = pprof.read(oldflame.output)
    assert profile.count > 50
    assert profile.share(lambda sample: sample.has_chain("spin", crowd, "outer", "main")) > 0.95
