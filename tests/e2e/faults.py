"""An agent whose accounts are checked against a witness of the rings, and ways to trouble it."""

import contextlib
import functools
import itertools
import os
import re
import signal
import struct
import tempfile
import threading
from collections import Counter
from pathlib import Path

import pprof
from attach import await_sampling, children_of, steered
from harness import build, new_cgroup, started, wait_until
from shipping import read_metrics, stored

_libraries = tempfile.TemporaryDirectory(prefix="oldflame-preload-")
# Two threads would each build a library, and one remove it as the other starts oldflame.
_building = threading.Lock()


@functools.cache
def _library(name):
    return build(Path(_libraries.name) / f"{name}.so", f"{name}.c", "-D_GNU_SOURCE", "-shared",
                 "-fPIC", "-U_FORTIFY_SOURCE", "-pthread", "-ldl")


def preload(oldflame, name, size):
    """Preloads programs/NAME.c, and returns the file that the library shares with the test."""
    shared = oldflame.folder / name
    shared.write_bytes(bytes(size))
    others = [path for path in oldflame.env.get("LD_PRELOAD", "").split() if name not in path]
    with _building:
        library = _library(name)
    oldflame.env.update({"LD_PRELOAD": " ".join([*others, str(library)]),
                         name.upper(): str(shared), "ASAN_OPTIONS": "verify_asan_link_order=0"})
    return shared


def preloaded_under(oldflame, *command):
    """Options that run oldflame under a command, which goes without the libraries."""
    env = dict(oldflame.env)
    return {"under": [*command, "env", f"LD_PRELOAD={env.pop('LD_PRELOAD')}"], "env": env}


class Accounts:
    """What the kernel wrote, and what oldflame says became of it."""

    def __init__(self, oldflame, metrics=None):
        self.witness = preload(oldflame, "ring_witness", 24)
        self.path = metrics or oldflame.folder / "metrics.prom"
        oldflame.env["OLDFLAME_METRICS_FILE"] = str(self.path)

    def __getitem__(self, name):
        return read_metrics(self.path).get(name, 0) if self.path.exists() else 0

    def lost(self, reason):
        return int(self[f'lost_samples_total{{reason="{reason}"}}'])

    def losses(self):
        return {reason: self.lost(reason) for reason in re.findall(
            r'^oldflame_lost_samples_total{reason="(\w+)"', self.path.read_text(), re.M)}

    def check(self, delivered):
        """Taken = delivered + lost, exactly. Returns the losses."""
        taken, overflowed, overruns = struct.unpack("3Q", self.witness.read_bytes())
        assert overruns == 0, "the witness fell behind"
        losses = self.losses()
        in_rings = sum(losses.values()) - losses["ring_full"]
        taken -= self["surplus_samples_total"]
        assert (delivered + in_rings, self["samples_total"]) == (taken, delivered), (
            f"{taken} taken, {delivered} delivered, {self['samples_total']} counted; {losses}")
        # The kernel also counts losses that no later record had the chance to tell of.
        assert losses["ring_full"] >= overflowed
        return losses


def assert_log_is_limited(text):
    """Ten lines of a kind in ten minutes; a test may straddle two such periods."""
    kinds = Counter(re.sub(r"\S*[\d/]\S*", "", line)[:40] for line in text.splitlines())
    assert max(kinds.values(), default=0) <= 20, kinds


def inside(cgroup):
    return ["sh", "-c", f'echo $$ >{cgroup}/below/cgroup.procs; exec "$@"', "sh"]


class Agent:
    """`oldflame run` in short windows, of a cgroup and into its history."""

    def __init__(self, oldflame, process, cgroup, accounts, log):
        self.oldflame, self.process, self.cgroup = oldflame, process, cgroup
        self.accounts, self.log = accounts, log

    def start(self, *command, **options):
        return started(*inside(self.cgroup), *command, **options)

    def adopt(self, process):
        (self.cgroup / "below/cgroup.procs").write_text(str(process.pid))

    def worker(self, name):
        return wait_until(lambda: children_of(self.process.pid).get(name), name)

    def history(self):
        return stored(self.oldflame, "history")

    def await_windows(self, count=1):
        def ended():
            return self.accounts["windows_total"] + self.accounts["lost_windows_total"]
        goal = ended() + count
        wait_until(lambda: ended() >= goal, "windows")

    def await_chain(self, *chain, seconds=60, **labels):
        """Waits for a new window that has these frames in a whole stack."""
        seen = set(self.history())

        def has_it():
            assert self.process.poll() is None, self.log.read_text()
            new = set(self.history()) - seen
            seen.update(new)
            return new and pprof.read(*new).where(
                lambda sample: sample.whole and sample.has_chain(*chain), **labels).count
        wait_until(has_it, f"a window with {chain}", seconds)

    def stop(self):
        """Ends it, checks its accounts and its log, and returns the losses."""
        self.process.terminate()
        assert self.process.wait(timeout=60) == 0, self.log.read_text()
        assert_log_is_limited(self.log.read_text())
        return self.accounts.check(pprof.read(*self.history()).count)


@contextlib.contextmanager
def running(oldflame, *arguments, under=()):
    accounts, log = Accounts(oldflame), oldflame.folder / "log"
    with new_cgroup("cgroup2") as cgroup, log.open("w") as stderr, oldflame.start(
            "run", "-d", "300ms", "-F", 199, "--cgroup", cgroup, *arguments, stderr=stderr,
            **preloaded_under(oldflame, *under)) as process:
        await_sampling(process)
        yield Agent(oldflame, process, cgroup, accounts, log)


@contextlib.contextmanager
def stopped(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def with_own_build_ids(folder, source):
    """Yields copies of a program without end, no two of which the name cache takes for one."""
    marker = b"a build id here."
    content = build(folder / "template", source, f"-Wl,--build-id=0x{marker.hex()}").read_bytes()
    for number in itertools.count():
        path = folder / f"program-{number}"
        path.write_bytes(content.replace(marker, number.to_bytes(len(marker), "big")))
        path.chmod(0o755)
        yield path


def leftovers(folder):
    return list(folder.rglob(".oldflame-tmp-*"))


def stepper(oldflame):
    """Returns a function that sets how many seconds oldflame's wall clock is ahead."""
    shared = preload(oldflame, "stepped_clock", 8)

    def step(seconds):
        with shared.open("r+b") as file:
            file.write(struct.pack("q", seconds))
    return step


@contextlib.contextmanager
def own_mounts():
    """Yields the words that run a command in a mount namespace of the test's."""
    with steered("unshare", "--mount", "sh", "-c", "echo ready; read line") as holder:
        yield ["nsenter", "--mount", f"--target={holder.pid}"]
