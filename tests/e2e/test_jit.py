"""Generated code, named by a perf map or a jitdump."""

import contextlib
import os
import re
import shutil
import signal
import struct
import time
from pathlib import Path

import pytest

import pprof
from attach import await_sampling, children_of, recording, release, steered
from harness import OLDFLAME, OWN_PID_NAMESPACE, needs_root, wait_until

NOBODY = 65534
SCRIPT = """
function leaf(rounds) {
  let total = 0;
  for (let i = 0; i < rounds; i++) total = (total * 31 + i) | 0;
  return total;
}
function middle(rounds) { return leaf(rounds) + 1; }
function outer() {
  while (process.cpuUsage().user < 4e6) for (let i = 0; i < 1000; i++) middle(2000);
}
outer();
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(warm_oldflame, tmp_path, flag):
    script = tmp_path / "chain.js"
    script.write_text(SCRIPT)
    profile = warm_oldflame.record(
        "--symbolize", "remote", "--", "node", flag, "--interpreted-frames-native-stack",
        "--no-turbo-inlining", script)
    Path(f"/tmp/perf-{profile.samples[0].labels['pid']}.map").unlink(missing_ok=True)
    chain = profile.where(lambda s: s.has_chain("leaf", "middle", "outer") and s.whole)
    assert chain.count >= 0.9 * profile.count, profile.describe()
    assert {(frame.mapping, frame.file) for sample in chain.samples for frame in sample.frames
            if frame.name == "leaf"} == {("[jit]", str(script))}
    assert chain.where(lambda s: s.names[0] == "leaf").share(lambda s: "stack" in s.labels) == 0


class Toy:
    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        self.address = int(process.stdout.readline(), 16)
        self.map = Path(f"/tmp/perf-{self.pid}.map")

    def entry(self, name):
        return f"{self.address:x} 10 {name}\n"

    def append(self, text):
        with self.map.open("a", newline="") as file:
            file.write(text)

    def work(self):
        release(self.process)
        assert self.process.stdout.readline() == b"done\n"


@pytest.fixture
def start_toy(program):
    with contextlib.ExitStack() as stack:
        def start(*arguments, under=()):
            binary = program("toy_jit")
            toy = Toy(stack.enter_context(
                steered(*under, f"./{binary.name}", *arguments, cwd=binary.parent)))
            stack.callback(toy.map.unlink, missing_ok=True)
            return toy
        yield start


@pytest.fixture
def watch(warm_oldflame):
    def watch(toy, **options):
        return recording(warm_oldflame, "-p", toy.pid, "--symbolize", "remote", **options)
    return watch


@pytest.fixture
def names(warm_oldflame):
    """The share of each name, among the samples in generated code."""
    def names():
        profile = pprof.read(warm_oldflame.output).where(
            lambda s: s.frames[0].mapping in ("[jit]", "[anon]"))
        assert profile.count >= 50 and profile.share(lambda s: s.whole) >= 0.98
        return {name: profile.share(lambda s: s.names[0] == name) for name in
                {s.names[0] for s in profile.samples if s.frames[0].mapping == "[jit]"}}
    return names


def test_the_newest_entry_wins_among_odd_lines(start_toy, watch, names):
    toy = start_toy()
    toy.append(f"{toy.address - 64:x} 1000 oldest\n" + toy.entry("older") +
               f"\nnot an entry\n{toy.address:x}\n10 no size\nffffffffffffffff ffff wraps\n" +
               f"1 1 {'long' * 50000} {toy.entry('inside a long line')}" +
               f"0x{toy.address:X} 0x20 the newest <name>\r\n{toy.address + 16:x} 8 beside it\n" +
               toy.entry("unfinished").strip())
    with watch(toy):
        toy.work()
    assert names() == {"the newest <name>": 1}


def bytes_read(pid):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])


@pytest.mark.parametrize("change", ["append", "truncate", "replace"])
def test_a_map_is_followed(start_toy, watch, names, change):
    toy = start_toy()
    toy.append("\n" * 200000 + toy.entry("first"))
    with watch(toy) as agent:
        sampler = await_sampling(agent)
        toy.work()
        wait_until(lambda: bytes_read(sampler) > 200000, "the map to be read")
        if change == "replace":
            toy.map.unlink()
        elif change == "truncate":
            os.truncate(toy.map, 0)
        toy.append(toy.entry("second"))
        for _ in range(4):
            toy.work()
    shares = names()
    assert set(shares) == {"first", "second"} and shares["second"] >= 0.5


@needs_root
@pytest.mark.parametrize("fault", ["another's", "symbolic link", "hard link", "stale", "fifo"])
def test_a_map_that_is_not_the_processs_own_is_refused(start_toy, watch, names, tmp_path, fault):
    toy = start_toy()
    secret = tmp_path / "secret"
    secret.write_text(toy.entry("secret"))
    if fault.endswith("link"):
        (os.symlink if fault == "symbolic link" else os.link)(secret, toy.map)
    elif fault == "fifo":
        os.mkfifo(toy.map)
    else:
        shutil.copy(secret, toy.map)
        if fault == "stale":
            os.utime(toy.map, (time.time() - 60,) * 2)
        else:
            os.chown(toy.map, NOBODY, NOBODY)
    with watch(toy):
        toy.work()
    assert names() == {}


@needs_root
@pytest.mark.parametrize("kernel_tells_pid", [True, False])
def test_a_map_in_a_container(start_toy, watch, names, tmp_path, kernel_tells_pid):
    toy = start_toy(under=[*OWN_PID_NAMESPACE, "sh", "-c", 'mount -t tmpfs none /tmp && exec "$0"'])
    toy.pid = children_of(toy.pid)["toy_jit"]
    Path(f"/proc/{toy.pid}/root/tmp/perf-1.map").write_text(toy.entry("inside"))
    Path(f"/proc/{toy.pid}/root/tmp/perf-{toy.pid}.map").write_text(toy.entry("another process's"))
    # As RHEL 7 has it, in a mount namespace of oldflame's own.
    status = Path(f"/proc/{toy.pid}/status")
    (tmp_path / "status").write_text(re.sub(r"NS\w+:.*\n", "", status.read_text()))
    old_kernel = ["unshare", "--mount", "sh", "-c",
                  f'mount --bind {tmp_path}/status {status} && exec "$@"', "-"]
    with watch(toy, under=() if kernel_tells_pid else old_kernel):
        toy.work()
    assert names() == {"inside": 1}


def test_a_jitdump_that_is_written_late_and_moves_code(start_toy, watch, names, tmp_path):
    def record(kind, body):
        return struct.pack("IIQ", kind, 16 + len(body), 0) + body

    def load(address, name, code):
        return record(0, struct.pack("IIQQQQ", 1, 1, address, address, 16, 0) + name + b"\0" + code)
    dump = tmp_path / "jit-1.dump"
    dump.write_bytes(struct.pack("IIIIIIQQ", 0x4a695444, 1, 40, 62, 0, 1, 0, 0))
    toy = start_toy(dump)
    with watch(toy):
        toy.work()
        time.sleep(0.2)  # so that the samples are mostly taken in before their name exists
        with dump.open("ab") as file:
            file.write(record(2, bytes(100)) + load(0x5000, b"moved", bytes(200000)) +
                       record(1, struct.pack("IIQQQQQ", 1, 1, 0, 0x5000, toy.address, 16, 0)) +
                       load(toy.address, b"half written", bytes(16))[:-1])
    assert names() == {"moved": 1}


def test_a_loss_does_not_make_us_read_the_map_again(start_toy, watch, names, warm_oldflame):
    toy = start_toy()
    toy.append("1 1 far away\n" * 40000 + toy.entry("kept"))
    with watch(toy) as agent:
        sampler = await_sampling(agent)
        size = toy.map.stat().st_size
        wait_until(lambda: toy.work() or bytes_read(sampler) > size, "the map to be read")
        os.kill(sampler, signal.SIGSTOP)
        for _ in range(10):
            toy.work()
        before = bytes_read(sampler)
        os.kill(sampler, signal.SIGCONT)
        for _ in range(5):
            toy.work()
        assert bytes_read(sampler) - before < size
    assert re.search(r"lost_\w+=[1-9]", pprof.read(warm_oldflame.output).header)
    assert names() == {"kept": 1}


@pytest.mark.parametrize("addresses, most_growth", [(1000, 2), (10**9, 30)])
def test_memory_is_bounded_under_a_jit_that_never_stops(start_toy, watch, names, addresses,
                                                        most_growth):
    def megabytes(pid):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024
    toy = start_toy()
    toy.append(toy.entry("first"))
    with watch(toy) as agent:
        sampler = await_sampling(agent)
        toy.work()
        before = megabytes(sampler)
        toy.append("".join(f"{(n % addresses + 1) * 64:x} {n % 100 + 1:x} function_{n}\n"
                           for n in range(600000)) + toy.entry("last"))
        size = toy.map.stat().st_size
        wait_until(lambda: toy.work() or bytes_read(sampler) > size, "the map to be read")
        toy.work()
        growth = megabytes(sampler) - before
    assert names()["last"] > 0.3
    if b"__asan_init" not in OLDFLAME.read_bytes():
        assert growth < most_growth
