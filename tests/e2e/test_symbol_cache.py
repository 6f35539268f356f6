"""What naming costs is bounded: the cache, the caps, and files that are damaged."""

import contextlib
import os
import random
import shutil
import signal
import struct
import time

import pytest

import pprof
from attach import await_sampling, children_of, recording
from faults import preload
from hangs import hanging, hanging_fs, needs_fuse
from harness import IS_SANITIZED, build, needs_root, run, started, wait_until
from symbols import (FULL_CHAIN, SYMBOL_CHAIN, address_of, assert_chain, build_id, build_named,
                     by_build_id, name_addresses, naming_tally, split_off, write_addresses)


def record(oldflame, *arguments):
    done = oldflame("record", "-F", 999, "--verbose", "-o", oldflame.output, *arguments)
    assert done.returncode == 0, done.stderr
    return pprof.read(oldflame.output), naming_tally(done.stderr), done.stderr


class Lookup:
    """Names the first instruction of a program's `middle`, with nothing else in the profile."""

    def __init__(self, oldflame, program):
        self.oldflame = oldflame
        self.input = write_addresses(oldflame.folder / "in.pb", program,
                                     [address_of(program, "middle")])

    def __call__(self, *options):
        done = self.oldflame("symbolize", "--verbose", *options, "-o", self.oldflame.output,
                             self.input)
        assert done.returncode == 0, done.stderr
        self.tally, self.said = naming_tally(done.stderr), done.stderr
        frame = pprof.read(self.oldflame.output).samples[0].frames[-1]
        return frame.name, frame.line > 0


def cached_files(oldflame):
    return sorted((oldflame.state / "symbols").iterdir())


def test_cache_names_new_addresses_after_the_program_is_gone(oldflame, tmp_path):
    program = build_named(tmp_path)
    digits, main = build_id(program), address_of(program, "main")
    lookup = Lookup(oldflame, program)
    assert lookup() == ("middle", True) and lookup.tally["read"] == 1
    assert lookup() == ("middle", True) and lookup.tally["read"] == 0
    program.unlink()
    frame = name_addresses(oldflame, program, [main], digits=digits)[main][-1]
    assert frame.name == "main" and frame.line


def build_large(folder, *flags, name="named"):
    """Its DWARF is small, but its size makes it count as slow to name."""
    program = build_named(folder, *flags, name=name)
    (folder / "padding").write_bytes(bytes(32 << 20))
    run("objcopy", "--add-section", f".debug_padding={folder}/padding", program)
    return program


def write_large_table(folder):
    """Source that keeps a program large enough for early naming when it is stripped."""
    source = folder / "table.c"
    source.write_text("const char table[2 << 20] = {1};")
    return source


@pytest.mark.parametrize("is_split", [False, True])
def test_a_large_program_is_read_while_the_capture_runs(is_split, oldflame, tmp_path):
    program = build_large(tmp_path, write_large_table(tmp_path))
    digits = build_id(program)
    (tmp_path / "debug").mkdir()
    if is_split:
        split_off(program, by_build_id(tmp_path / "debug", program))
    with started(program, 100000) as target, \
            recording(oldflame, "--debug-dir", tmp_path / "debug", "-p", target.pid):
        wait_until(lambda: any(digits in path.name and path.suffix[1:].isdigit()
                               for path in cached_files(oldflame)), "a table of lines")
    assert_chain(pprof.read(oldflame.output), FULL_CHAIN)


@needs_root
@needs_fuse
def test_a_slow_search_for_a_debug_file_costs_no_samples(oldflame, tmp_path):
    """The search comes after 2 s. The rings hold half a second at most."""
    program = build_named(tmp_path, write_large_table(tmp_path))
    run("objcopy", "--strip-debug", program)
    with hanging_fs(tmp_path, program) as (enter, mount, switches), \
            started(*enter, program, 100000) as target, \
            recording(oldflame, "-F", 499, "--debug-dir", mount, "-p", target.pid, under=enter), \
            hanging(switches, ["stat"]):
        wait_until((switches / "has_hung").exists, "the search")
        time.sleep(2.5)
    profile = pprof.read(oldflame.output)
    assert "lost" not in profile.header and profile.count > 500, profile.header


@contextlib.contextmanager
def early_namer_held(oldflame, time_limit):
    """Yields the sampler of a capture whose early namer is stuck. Later namers are not."""
    shared = preload(oldflame, "troubled_reader", 40)
    shared.write_bytes(struct.pack("16s3Q", b"oldflame-names", 0, 1, 0))
    with started(build_large(oldflame.folder, name="victim"), 100000) as target, \
            recording(oldflame, "--symbolize-time", time_limit, "-p", target.pid) as agent:
        wait_until(lambda: any(shared.read_bytes()[32:]), "a namer")
        yield await_sampling(agent)
        with shared.open("r+b") as file:
            file.write(struct.pack("16s2Q", b"", 0, 0))


def test_early_naming_that_is_stuck_does_not_hold_up_the_end(oldflame):
    with early_namer_held(oldflame, "10min") as sampler:
        namer = children_of(children_of(sampler)["oldflame-close"])["oldflame-names"]
        os.kill(namer, signal.SIGSTOP)
    assert_chain(pprof.read(oldflame.output), FULL_CHAIN)


def test_early_naming_that_runs_out_of_time_is_not_held_against_the_file(oldflame):
    with early_namer_held(oldflame, "2s") as sampler:
        wait_until(lambda: not children_of(sampler), "the namer's time to run out")
    assert_chain(pprof.read(oldflame.output), FULL_CHAIN)


def test_copy_of_a_program_shares_its_tables(oldflame, tmp_path):
    program = build_named(tmp_path)
    record(oldflame, "--", program)
    before = [path for path in cached_files(oldflame) if build_id(program) in path.name]
    profile, _, _ = record(oldflame, "--", shutil.copy(program, tmp_path / "copy"))
    assert_chain(profile, FULL_CHAIN)
    assert before == [path for path in cached_files(oldflame) if build_id(program) in path.name]


def test_program_without_a_build_id_is_read_again_once_it_changes(oldflame, tmp_path):
    program = build_named(tmp_path, "-Wl,--build-id=none")
    assert_chain(oldflame.record("--", program), FULL_CHAIN)
    program.write_bytes(program.read_bytes().replace(b"spin\0", b"spun\0"))
    assert_chain(oldflame.record("--", program), FULL_CHAIN, leaf="spun")


def test_debug_file_is_used_as_soon_as_it_is_installed(oldflame, tmp_path):
    program = build_named(tmp_path)
    lookup = Lookup(oldflame, program)
    placeholder = f"named+{address_of(program, 'middle'):#x}"
    split_off(program, tmp_path / "later/named.debug", link=True)
    assert lookup() == (placeholder, False)
    assert lookup() == (placeholder, False) and lookup.tally["read"] == 0
    (tmp_path / "later").rename(tmp_path / ".debug")
    assert lookup() == ("middle", True)


@pytest.mark.parametrize("damage", [
    lambda data: b"",
    lambda data: data[:len(data) // 2],
    lambda data: data[:8] + b"\x7f" + data[9:],
    lambda data: data[:256] + bytes(len(data) - 256),
    lambda data: data.replace(b"middle", b"muddle"),
], ids=["empty", "cut", "version", "zeroed", "name"])
def test_damaged_cache_is_rebuilt(oldflame, tmp_path, damage):
    lookup = Lookup(oldflame, build_named(tmp_path))
    lookup()
    for path in cached_files(oldflame):
        path.write_bytes(damage(path.read_bytes()))
    assert lookup() == ("middle", True) and lookup.tally["damaged"] > 0
    assert lookup() == ("middle", True) and lookup.tally["read"] == 0


def test_cache_stays_within_its_size(oldflame, tmp_path):
    for _ in range(4):
        program = build_named(tmp_path, "-Wl,--build-id=uuid")
        assert Lookup(oldflame, program)("--symbol-cache-size", "24K") == ("middle", True)
    assert len(cached_files(oldflame)) == 6  # small files count as 4 KiB
    assert sum(build_id(program) in path.name for path in cached_files(oldflame)) == 3


def test_a_full_cache_keeps_what_is_in_use(cold_oldflame, tmp_path):
    steady, passing, following = (
        build_named(tmp_path, "-Wl,--build-id=uuid").rename(tmp_path / name) for name in "abc")
    for program, age in (steady, 120), (passing, 60):
        Lookup(cold_oldflame, program)()
        for path in cached_files(cold_oldflame):
            if build_id(program) in path.name:
                os.utime(path, (time.time() - age + 1, time.time() - age))
    for program in steady, following:
        Lookup(cold_oldflame, program)("--symbol-cache-size", "24K")
    assert [sum(build_id(program) in path.name for path in cached_files(cold_oldflame))
            for program in (steady, passing, following)] == [3, 0, 3]


def test_names_need_no_state_directory(oldflame, tmp_path):
    oldflame.env["OLDFLAME_STATE_DIR"] = "/dev/null/state"
    assert_chain(oldflame.record("--", build_named(tmp_path)), FULL_CHAIN)


def build_with_bloated_dwarf(folder):
    """Its .debug_str inflates to 64 MB."""
    program = build_named(folder)
    strings = folder / "strings"
    run("objcopy", f"--dump-section=.debug_str={strings}", program)
    strings.write_bytes(strings.read_bytes() + bytes(64 << 20))
    run("objcopy", f"--update-section=.debug_str={strings}", program)
    run("objcopy", "--compress-debug-sections", program)
    return program


def test_past_the_memory_cap_a_file_steps_down_to_its_symbols(oldflame, tmp_path):
    if IS_SANITIZED:
        pytest.skip("the sanitizers need unlimited address space")
    program = build_with_bloated_dwarf(tmp_path)
    profile, tally, said = record(oldflame, "--symbolize-memory", "96M", "--", program)
    assert_chain(profile, SYMBOL_CHAIN)
    assert tally["without their lines"] == 1 and "raise --symbolize-memory" in said

    lookup = Lookup(oldflame, program)
    assert lookup("--symbolize-memory", "96M") == ("middle", False)
    assert (lookup.tally["read"], lookup.tally["without their lines"]) == (0, 1)
    assert lookup() == ("middle", True)


def test_past_the_time_cap_a_file_steps_down_to_addresses(oldflame, tmp_path):
    symbols = tmp_path / "many.s"
    symbols.write_text('.section .note.GNU-stack, "", %progbits\n.text\n' + "".join(
        f".type f{i}, %function\nf{i}: nop\n.size f{i}, 1\n" for i in range(100000)))
    program = build_named(tmp_path, symbols)
    profile, tally, said = record(oldflame, "--symbolize-time", "1ms", "--", program)
    assert profile.share(lambda sample: "[named]" in sample.names) > 0.5, profile.describe()
    assert tally["without their symbols"] >= 1 and "raise --symbolize-time" in said
    assert_chain(oldflame.record("--", program), FULL_CHAIN)


def test_large_dwarf_is_read_only_where_it_is_sampled(oldflame, tmp_path):
    filler = tmp_path / "filler.c"
    filler.write_text("struct wide {" + "".join(f"int m{i};" for i in range(20000)) + "};\n"
                      "static __attribute__((used)) int get(struct wide *w) { return w->m1; }\n")
    unit = build(tmp_path / "filler.o", "-c", filler)
    program = build(tmp_path / "named", *[unit] * 40, "named.c", *[unit] * 40, "-Wl,--build-id")
    assert program.stat().st_size > 17 << 20
    assert_chain(oldflame.record("--", program), FULL_CHAIN)
    parts = [path.suffix for path in cached_files(oldflame) if build_id(program) in path.name]
    assert len(parts) == 3 and ".0" not in parts


def test_small_dwarf_is_read_whole_the_second_time(oldflame, tmp_path):
    units = []
    for number in range(4):
        units.append(tmp_path / f"unit{number}.c")
        units[-1].write_text("struct wide {" + "".join(f"int m{i};" for i in range(4000)) +
                             f"}};\nint get{number}(struct wide *w) {{ return w->m1; }}\n")
    program = build(tmp_path / "named", *units, "named.c", "-Wl,--build-id")

    def parts():
        """The other two tables are the symbols and the list of parts."""
        return sum(build_id(program) in path.name for path in cached_files(oldflame)) - 2

    address = address_of(program, "get0")
    assert name_addresses(oldflame, program, [address])[address][0].line == 2
    assert parts() == 1
    assert_chain(oldflame.record("--", program), FULL_CHAIN)
    assert parts() == 5


def test_corrupt_debug_files_cost_only_their_own_names(oldflame, tmp_path):
    program = build_named(tmp_path, "-rdynamic")
    source = write_addresses(tmp_path / "in.pb", program, range(0x1000, 0x1400, 3))
    debug = split_off(program, by_build_id(tmp_path / "debug", program))
    chance, sound = random.Random(1), debug.read_bytes()
    for _ in range(60):
        image = bytearray(sound)
        for _ in range(chance.choice([1, 10, 100])):
            image[chance.randrange(len(image))] = chance.choice([0, 0xff, chance.randrange(256)])
        debug.write_bytes(image)
        shutil.rmtree(oldflame.state, ignore_errors=True)
        done = oldflame("symbolize", "--debug-dir", "debug", "-o", oldflame.output, source)
        assert done.returncode == 0 and "runtime error" not in done.stderr, done.stderr
    assert pprof.read(oldflame.output).count == len(range(0x1000, 0x1400, 3))
