"""Captures of processes that a test steers while the capture runs."""

import contextlib
import ctypes
import os
import signal
import struct
import subprocess
from pathlib import Path

from harness import RATE, started, wait_until


def children_of(pid):
    """By name. A process that has just gone has none."""
    found = {}
    # A pattern that named the file would raise an error for a process that ends meanwhile.
    for stat in (folder / "stat" for folder in Path("/proc").glob("[0-9]*")):
        with contextlib.suppress(OSError):
            head, tail = stat.read_text(errors="replace").rsplit(") ", 1)
            if int(tail.split()[1]) == pid and tail[0] != "Z":
                found[head.split("(", 1)[1]] = int(stat.parent.name)
    return found


def read_of_threads(pid, name):
    """That file of /proc, for each thread that is still there."""
    texts = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            texts.append((thread / name).read_text())
    return texts


def await_sampling(agent):
    """Returns the sampler's pid, once the supervisor has switched the events on and gone idle."""
    def sampler():
        assert agent.poll() is None, "oldflame has ended"
        pid = children_of(agent.pid).get("oldflame-sample")
        return pid and "poll" in Path(f"/proc/{agent.pid}/wchan").read_text() and pid
    return wait_until(sampler, "sampling to begin")


@contextlib.contextmanager
def recording(oldflame, *arguments, **options):
    """Records to oldflame.output while the block runs."""
    with oldflame.start("record", "-F", RATE, "-d", "100s", "-o", oldflame.output, *arguments,
                        **options) as agent:
        await_sampling(agent)
        yield agent
        agent.send_signal(signal.SIGTERM)
        assert agent.wait(timeout=60) == 0


@contextlib.contextmanager
def steered(*command, **options):
    """Starts a program that prints a line and then waits for one."""
    with started(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process


def release(process):
    process.stdin.write(b"\n")
    process.stdin.flush()


def finish(process):
    release(process)
    assert process.wait(timeout=100) == 0


@contextlib.contextmanager
def task_clock(pid):
    """Yields a function that gives the seconds that the thread has had a CPU since. Unlike its own
    clock, that includes interrupts and what a hypervisor took."""
    software, task_clock, attr_size = 1, 1, 64
    perf_event_open = {"x86_64": 298, "aarch64": 241}[os.uname().machine]
    attr = struct.pack("IIQ48x", software, attr_size, task_clock)
    fd = ctypes.CDLL(None).syscall(perf_event_open, attr, pid, -1, -1, ctypes.c_long(0))
    assert fd >= 0
    with open(fd, "rb", buffering=0) as counter:
        yield lambda: struct.unpack("Q", counter.read(8))[0] / 1e9
