"""What a profiler costs, counting all its processes and nothing of the work that it profiles."""

import contextlib
import ctypes
import os
import re
import resource
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
# Reading smaps disturbs a process, but the first look may come before all its rings are mapped.
LOOKS_AT_RINGS = 10
PAGE = os.sysconf("SC_PAGE_SIZE")


@dataclass
class Cost:
    cpu: float = 0  # seconds
    peak: int = 0  # bytes
    work_cpu: float = 0


def family_of(pid, name):
    """The process and those of its descendants whose names start like this."""
    with contextlib.suppress(OSError):
        if Path(f"/proc/{pid}/comm").read_text().startswith(name):
            yield pid
        elif name and Path(f"/proc/{pid}/comm").read_text() != "unshare\n":
            return
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from family_of(int(child), name)


def resident(pids):
    """The sum of their resident sets, so pages that they share count for each."""
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            total += int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * PAGE
    return total


def rings_beyond_resident(pids):
    """Some kernels leave ring memory out of a resident set, though it is locked all the same."""
    size = counted = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            rings = re.findall(r"\[perf_event\]\nSize: +(\d+).*?\nRss: +(\d+)",
                               Path(f"/proc/{pid}/smaps").read_text(), re.S)
            size = max(size, sum(int(ring) for ring, _ in rings))
            counted += sum(int(rss) for _, rss in rings)
    return max(size - counted, 0) * 1024


def has_rings(pid):
    with contextlib.suppress(OSError):
        return any("perf_event" in os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir())


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command, name, cost, **options):
    """Adds a command's CPU time to `cost`, and raises its peak. `name` starts its processes'."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    before = children_cpu()
    rings = looks_at_rings = 0
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    with subprocess.Popen([str(word) for word in command], start_new_session=True,
                          **options) as process:
        while process.poll() is None:
            family = list(family_of(process.pid, name))
            if not has_rings(process.pid):
                rings = 0
            elif not rings or looks_at_rings < LOOKS_AT_RINGS:
                rings = rings_beyond_resident(family)
                looks_at_rings += bool(rings)
            cost.peak = max(cost.peak, resident(family) + rings)
            time.sleep(0.02 if rings else 0.004)
    assert process.returncode == 0, f"{command} gave {process.returncode}"
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-process.pid, 0):
            pass
    cost.cpu += children_cpu() - before


def measure_profiler(profiler, name, work, folder, **options):
    """Runs a shell command under a profiler, and takes the command's own CPU time off."""
    cost = Cost()
    times = folder / "times"
    measure([*profiler, "bash", "-c", f"({work}) >/dev/null; times >{times}"],
            name, cost, **options)
    cost.work_cpu = sum(60 * int(minutes) + float(seconds)
                        for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", times.read_text()))
    cost.cpu -= cost.work_cpu
    return cost


def spread(values, digits=1):
    """The median, and the range if there is one."""
    text = f"{statistics.median(values):.{digits}f}"
    if len(values) > 1:
        text += f" ({min(values):.{digits}f}-{max(values):.{digits}f})"
    return text


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title, *columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")
