"""A program on a file system that stops answering, beside a healthy one."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from faults import own_mounts, running
from harness import build, needs_root, started, wait_until
from stack_cases import CHAIN

pytestmark = [needs_root, pytest.mark.skipif(not Path("/dev/fuse").exists(), reason="needs FUSE")]

EVERYTHING = ["open", "stat", "read", "close"]


@contextlib.contextmanager
def hanging_fs(folder, served):
    """Yields the words that run the served program, and the folder of switches."""
    server = build(folder / "hanging_fs", "hanging_fs.c", "-D_FILE_OFFSET_BITS=64", "-lfuse3")
    switches, mount = folder / "switches", folder / "mount"
    switches.mkdir()
    mount.mkdir()
    with own_mounts() as enter, started(*enter, server, served, switches, mount) as process:
        wait_until(lambda: str(mount) in Path(f"/proc/{process.pid}/mounts").read_text(), "FUSE")
        yield [*enter, mount / "program"], switches


@contextlib.contextmanager
def hanging(switches, operations):
    for operation in operations:
        (switches / operation).touch()
    try:
        yield
    finally:
        for operation in operations:
            (switches / operation).unlink()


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
            hanging_fs(tmp_path, served) as (words, switches), \
            agent.start(program("dozes")), \
            started(*words, *["touch"] * (when == "unnamed"), stdout=subprocess.PIPE) as remote:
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
