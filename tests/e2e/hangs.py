"""A file system that stops answering when it is told to."""

import contextlib
from pathlib import Path

import pytest

from faults import own_mounts
from harness import build, started, wait_until

needs_fuse = pytest.mark.skipif(not Path("/dev/fuse").exists(), reason="needs FUSE")


@contextlib.contextmanager
def hanging_fs(folder, served):
    """Yields the words that run a command where it is mounted, its folder, and that of switches."""
    server = build(folder / "hanging_fs", "hanging_fs.c", "-D_FILE_OFFSET_BITS=64", "-lfuse3")
    switches, mount = folder / "switches", folder / "mount"
    switches.mkdir()
    mount.mkdir()
    with own_mounts() as enter, started(*enter, server, served, switches, mount) as process:
        wait_until(lambda: str(mount) in Path(f"/proc/{process.pid}/mounts").read_text(), "FUSE")
        yield enter, mount, switches


@contextlib.contextmanager
def hanging(switches, operations):
    for operation in operations:
        (switches / operation).touch()
    try:
        yield
    finally:
        for operation in operations:
            (switches / operation).unlink()
