"""Programs whose ELF structures, CFI and DWARF are damaged, beside a healthy one."""

import os
import random
import re
import shutil
import struct
import subprocess

import pytest

import pprof
from faults import inside, preload, running
from harness import build, needs_root, run, wait_until
from stack_cases import CHAIN
from symbols import build_id, by_build_id, split_off

pytestmark = needs_root

MUTANTS = 1000
BATCH = 25
# What a program does not need in order to run.
DISPENSABLE = re.compile(r"\.(eh_frame|debug_|symtab|strtab|shstrtab|note\.|gnu_debuglink)")


def make_originals(folder):
    """Each with the arguments that keep it busy for some 15 ms."""
    flavours = [("gcc", "chain.c"), ("clang", "chain.c", "-gdwarf-4"), ("g++", "named.cc"),
                ("gcc", "named.c", "-gz"), ("gcc", "chain.c", "-m32"),
                ("gcc", "chain.c", "-fno-asynchronous-unwind-tables", "-no-pie"),
                ("clang++", "named.cc", "-flto", "-fuse-ld=lld")]
    originals = [(build(folder / f"original-{number}", *arguments, "-Wl,--build-id=md5",
                        compiler=compiler), [15])
                 for number, (compiler, *arguments) in enumerate(flavours)]
    (folder / "numbers").write_text(run("seq", 200000))
    originals += [(shutil.which(name), [*flags, folder / "numbers"]) for name, *flags in
                  [("gzip", "-c", "-1"), ("sed", "-n", "/9.9.9/p")]]
    return originals


def dispensable_ranges(path):
    sections = re.findall(r"\] (\S+) +\S+ +\w{8,} (\w+) (\w+)", run("readelf", "-SW", path))
    ranges = [(int(offset, 16), int(size, 16)) for name, offset, size in sections
              if DISPENSABLE.match(name) and int(size, 16)]
    header = run("readelf", "-h", path)
    table = int(re.search(r"Start of section headers: +(\d+)", header)[1])
    is_wide = "ELF64" in header
    return [*ranges, *[(table, os.path.getsize(path) - table)] * 3, (58 if is_wide else 46, 6)]


def mutate(image, ranges, chance):
    for _ in range(chance.choice([1, 1, 2, 4])):
        start, size = chance.choice(ranges)
        for _ in range(chance.choice([1, 4, 30])):
            image[start + chance.randrange(size)] = chance.choice(
                [0, 1, 0x7f, 0x80, 0xff, chance.randrange(256)])


def make_mutants(folder):
    """Each has a build id of its own, or the names of the first would serve for all."""
    originals = [(open(path, "rb").read(), bytes.fromhex(build_id(path)), dispensable_ranges(path),
                  arguments) for path, arguments in make_originals(folder)]
    for number in range(MUTANTS):
        chance = random.Random(number)
        content, identity, ranges, arguments = originals[number % len(originals)]
        image = bytearray(content.replace(identity, chance.randbytes(len(identity))))
        mutate(image, ranges, chance)
        path = folder / f"mutant-{number}"
        path.write_bytes(image)
        path.chmod(0o755)
        yield " ".join(map(str, [path, *arguments]))


def assert_healthy_throughout(agent):
    """Stops the agent, and returns all that it recorded."""
    losses = agent.stop()
    assert not any(losses.values()), losses
    profile = pprof.read(*agent.history())
    healthy = profile.where(lambda sample: not sample.frames[0].in_kernel, comm="dozes")
    assert healthy.share(lambda sample: sample.whole) == 1
    assert healthy.share(lambda sample: sample.has_chain(*CHAIN)) > 0.97, healthy.describe()
    return profile


def test_a_thousand_mutants(oldflame, program, tmp_path):
    commands = list(make_mutants(tmp_path))
    with running(oldflame, "-F", 999, "-d", "1s") as agent, agent.start(program("dozes")):
        agent.await_chain(*CHAIN)
        for first in range(0, MUTANTS, BATCH):
            subprocess.run([*inside(agent.cgroup), "sh", "-c", ";".join(commands[first:][:BATCH])],
                           stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=60)
            agent.await_windows()
        mutants = assert_healthy_throughout(agent).where(
            lambda sample: sample.comm.startswith("mutant-"))
    sampled = {sample.comm for sample in mutants.samples}
    print(f"{len(sampled)} mutants were sampled; {mutants.share(lambda sample: sample.whole):.1%} "
          f"of their stacks were whole; {agent.accounts['naming_crashes_total']:.0f} crashed a "
          f"namer\n{agent.log.read_text()}")
    assert len(sampled) > 0.95 * MUTANTS


class Trouble:
    """Steers programs/troubled_reader.c."""

    def __init__(self, oldflame, worker, crashes):
        self.shared = preload(oldflame, "troubled_reader", 40)
        self.shared.write_bytes(struct.pack("16s3Q", worker.encode(), crashes, not crashes, 0))

    def times(self):
        return struct.unpack_from("Q", self.shared.read_bytes(), 32)[0]

    def release(self):
        with self.shared.open("r+b") as file:
            file.seek(24)
            file.write(bytes(8))


@pytest.mark.parametrize("worker, crashes", [
    ("oldflame-sample", True), ("oldflame-names", True), ("oldflame-names", False)],
    ids=["crashes the sampler", "crashes the namer", "hangs the namer"])
@pytest.mark.kills_workers
def test_a_file_that_troubles_a_worker_is_set_aside(worker, crashes, oldflame, program, tmp_path):
    victim = build(tmp_path / "victim", "dozes.c", "-Dspin=other_spin")
    trouble = Trouble(oldflame, worker, crashes)
    with running(oldflame, "-d", "2s", "--symbolize-time=1s") as agent, \
            agent.start(program("dozes")), agent.start(victim):
        wait_until(trouble.times, "the trouble")
        agent.await_windows(2)
        tries = trouble.times()
        agent.await_windows(3)
        assert trouble.times() == tries <= 2
        assert assert_healthy_throughout(agent).where(comm="victim").count > 50


@pytest.mark.kills_workers
def test_a_debug_file_that_is_cut_short_under_the_namer(oldflame, program, tmp_path):
    stripped = build(tmp_path / "stripped", "dozes.c", "-Dspin=other_spin", "-Wl,--build-id")
    place = by_build_id(tmp_path / "victims", stripped)
    debug = split_off(stripped, place)
    trouble = Trouble(oldflame, "oldflame-names", crashes=False)
    with running(oldflame, "-d", "1s", "--debug-dir", tmp_path / "victims") as agent, \
            agent.start(program("dozes")), agent.start(stripped):
        wait_until(trouble.times, "the namer to map the file")
        os.truncate(debug, 0)
        trouble.release()
        agent.await_windows(3)
        assert assert_healthy_throughout(agent).where(comm="stripped").count > 20
    assert agent.accounts["naming_crashes_total"] == 1
