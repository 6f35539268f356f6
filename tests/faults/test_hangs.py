"""A program on a file system that stops answering, beside a healthy one."""

import subprocess

import pytest

from faults import running
from hangs import hanging, hanging_fs, needs_fuse
from harness import build, needs_root, started, wait_until
from stack_cases import CHAIN

pytestmark = [needs_root, needs_fuse]

EVERYTHING = ["open", "stat", "read", "close"]


def count_processes(agent):
    return int(subprocess.check_output(["pgrep", "-c", "-s", str(agent.process.pid)]))


@pytest.mark.parametrize("operations, when", [
    pytest.param(["open"], "unmet", id="the opener"),
    pytest.param(["read"], "unmet", id="the sampler"),
    pytest.param(["read"], "unnamed", id="the namer"),
    pytest.param(EVERYTHING, "in use", id="all of them")])
@pytest.mark.kills_workers
def test_the_rest_is_profiled_and_it_recovers(operations, when, oldflame, program, tmp_path):
    """The ids say who gets stuck. Of an unnamed file, all is cached but its debug sections."""
    served = build(tmp_path / "served", "dozes.c", "-Dspin=remote_spin", "-g3")
    with running(oldflame, "-d", "1s") as agent, \
            hanging_fs(tmp_path, served) as (enter, mount, switches), \
            agent.start(program("dozes")), \
            started(*enter, mount / "program", *["touch"] * (when == "unnamed"),
                    stdout=subprocess.PIPE) as remote:
        remote.stdout.readline()
        if when == "in use":
            agent.adopt(remote)
            agent.await_chain("remote_spin", *CHAIN[1:])
        with hanging(switches, operations):
            agent.adopt(remote)
            wait_until(lambda: "hangs" in agent.log.read_text(), "a warning")
            for _ in range(10):
                agent.await_chain(*CHAIN, seconds=15)
            assert count_processes(agent) <= 12
        agent.await_chain("remote_spin", *CHAIN[1:])
        print(agent.stop(), agent.log.read_text())
