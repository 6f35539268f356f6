"""Running oldflame, and building and starting what it profiles."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

import pprof

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(__file__).resolve().parent / "programs"
OLDFLAME = Path(os.environ.get("TEST_OLDFLAME", ROOT / "oldflame")).resolve()
IS_SANITIZED = OLDFLAME.exists() and b"__asan_init" in OLDFLAME.read_bytes()
USES_HOST_LIBCURL = OLDFLAME.exists() and b"libcurl.so.4" in OLDFLAME.read_bytes()

NO_FRAME_POINTERS = ["-O2", "-g", "-fomit-frame-pointer", "-fno-optimize-sibling-calls"]
# Two profilers at one rate drift so slowly that the readers of one can hide a target from the
# other's samples for long. So each of the tests that run at once has a rate of its own.
WORKER = re.fullmatch(r"gw(\d+)", os.environ.get("PYTEST_XDIST_WORKER", ""))
RATE = (1031, 1061, 1093)[int(WORKER[1]) % 3] if WORKER else 999
PERIOD = 10**9 // RATE
# Whole-host captures run in here, so that they read no process but the test's own.
OWN_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
needs_two_cpus = pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs 2 CPUs")


def run(*command, **options):
    """Runs a command that must succeed, and returns its output."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          errors="replace", **{"timeout": 300, **options})
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def build(output, *arguments, compiler="gcc"):
    """Compiles without frame pointers. Sources are looked for in programs/."""
    run(compiler, *NO_FRAME_POINTERS, "-o", output, *arguments, cwd=PROGRAMS)
    return output


@contextlib.contextmanager
def started(*command, **options):
    """Runs a command in the background, and kills all its processes afterwards."""
    with subprocess.Popen([str(word) for word in command], start_new_session=True,
                          **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            if process.stderr and not process.stderr.closed:  # it may tell of a crash
                os.set_blocking(process.stderr.fileno(), False)
                with contextlib.suppress(BlockingIOError):
                    os.write(2, os.read(process.stderr.fileno(), 1 << 20))


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


@contextlib.contextmanager
def new_cgroup(kind):
    mounts = [row.split() for row in Path("/proc/self/mounts").read_text().splitlines()]
    roots = [row[1] for row in mounts if row[2] == kind and "cpuset" not in row[3]]
    if not roots:
        pytest.skip(f"no {kind} file system is mounted")
    folder = Path(roots[0]) / f"oldflame-test-{os.getpid()}"
    (folder / "below").mkdir(parents=True)
    try:
        yield folder
    finally:
        wait_until(lambda: not (folder / "below/cgroup.procs").read_text(), "an empty cgroup")
        (folder / "below").rmdir()
        folder.rmdir()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_port(port):
    def accepts():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0
    wait_until(accepts, f"a server on port {port}")


class Oldflame:
    """oldflame with a working and a state directory of its own, and no config but the test's."""

    def __init__(self, folder):
        self.folder = folder
        self.state = folder / "state"
        self.output = folder / "out.pb.gz"
        self.env = {name: value for name, value in os.environ.items()
                    if not name.upper().startswith(("OLDFLAME_", "OTEL_", "DEBUGINFOD_"))
                    and not name.lower().endswith("_proxy")}
        self.env.update(OLDFLAME_STATE_DIR=str(self.state), OLDFLAME_CONFIG="/dev/null")

    def __call__(self, *arguments, under=(), **options):
        """Runs it to its end, whatever its status. `under` is a command to wrap it in."""
        options = {"env": self.env, "cwd": self.folder, "timeout": 120, "text": True, **options}
        return subprocess.run([str(word) for word in (*under, OLDFLAME, *arguments)],
                              capture_output=True, **options)

    def start(self, *arguments, under=(), **options):
        return started(*under, OLDFLAME, *arguments,
                       **{"env": self.env, "cwd": self.folder, **options})

    def history(self):
        """The files that `run` has kept, oldest first."""
        return sorted((self.state / "history").rglob("[!.]*.pb.gz"))

    def record(self, *arguments, **options):
        """Records at about 1,000 Hz unless told otherwise, and returns the profile."""
        done = self("record", "-F", RATE, "-o", self.output, *arguments, **options)
        assert done.returncode == 0, done.stderr
        return pprof.read(self.output)
