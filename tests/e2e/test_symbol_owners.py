"""One user's file never names another's frames, though it has their build id."""

import os
import struct

import pytest

from harness import build, needs_root, run
from hosts import OTHER_USER, USER
from symbols import (FULL_CHAIN, address_of, assert_chain, build_id, build_named, name_addresses,
                     split_off)

pytest_plugins = ["host_fixtures"]
pytestmark = needs_root

# Runs a function of a file without the loader, which would mind the edited headers below.
CALL = """import ctypes, mmap, sys
file = open(sys.argv[1], "rb")
code = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, 7)
start = ctypes.addressof(ctypes.c_char.from_buffer(code))
ctypes.CFUNCTYPE(None, ctypes.c_long)(start + int(sys.argv[2]))(200000000)
"""


def names_in(profile):
    return {name for sample in profile.samples for name in sample.names}


def lookalike(program, path, owner=USER, mode=0o755):
    """The same size, segments and build id, but `spin` is called `fake`."""
    path.write_bytes(program.read_bytes().replace(b"spin\0", b"fake\0"))
    os.chown(path, owner, owner)
    path.chmod(mode)
    return path


@pytest.fixture
def open_folder(public, tmp_path):
    """Other users can enter it."""
    folder = public / tmp_path.name
    folder.mkdir(0o755)
    return folder


@pytest.mark.parametrize("owner, mode", [(USER, 0o755), (0, 0o777)], ids=["other", "writable"])
def test_cache_keeps_a_lookalike_apart(oldflame, tmp_path, owner, mode):
    program = build_named(tmp_path)
    fake = lookalike(program, tmp_path / "f", owner, mode)
    assert "fake" in names_in(oldflame.record("--", fake))
    assert_chain(oldflame.record("--", program), FULL_CHAIN)


def test_no_choice_of_segments_makes_up_for_the_owner(oldflame, tmp_path):
    def mix(state, value):
        product = (state ^ value ^ 0x2545f4914f6cdd1d) * 0x9e3779b97f4a7c15
        return (product ^ product >> 64) % 2**64

    (tmp_path / "spin.c").write_text('void spin(long n) { while (n--) __asm__ volatile(""); }')
    library = build(tmp_path / "lib.so", tmp_path / "spin.c", "-shared", "-nostdlib",
                    "-Wl,--build-id,-z,separate-code")
    other = lookalike(library, tmp_path / "other.so")
    image = bytearray(other.read_bytes())
    # The first segment's address cancels the owner in a hash of size, owner and segments.
    sized = mix(0, len(image))
    struct.pack_into("<Q", image, 64 + 16, mix(sized, USER) ^ mix(sized, 0))
    other.write_bytes(image)
    call = ["/usr/bin/python3", "-S", "-c", CALL]
    offset = address_of(library, "spin")
    assert "fake" in names_in(oldflame.record("--no-runtimes", "--", *call, other, offset))
    names = names_in(oldflame.record("--no-runtimes", "--", *call, library, offset))
    assert "spin" in names and "fake" not in names


def test_vanished_file_is_not_named_from_anothers_tables(oldflame, tmp_path):
    program = build_named(tmp_path)
    digits, address = build_id(program), address_of(program, "spin")
    oldflame.record("--", lookalike(program, tmp_path / "f"))
    program.unlink()
    assert name_addresses(oldflame, program, [address], digits=digits)[address][-1].name == ""


@pytest.mark.parametrize("cached_owner, name", [(USER, None), (OTHER_USER, "fake")])
def test_overwritten_file_is_named_only_from_its_owners_tables(oldflame, tmp_path, cached_owner,
                                                               name):
    program = build_named(tmp_path)
    os.chown(program, OTHER_USER, OTHER_USER)
    oldflame.record("--", lookalike(program, tmp_path / "f", cached_owner))
    profile = oldflame.record("--", "sh", "-c", '"$0" 600; : > "$0"', program)
    assert any(frame.mapping == str(program) for s in profile.samples for frame in s.frames)
    assert names_in(profile) & {"fake", "spin"} == ({name} if name else set())


def test_file_planted_at_a_recorded_path_is_not_believed(oldflame, tmp_path):
    program = build_named(tmp_path)
    address = address_of(program, "spin")
    tmp_path.chmod(0o1777)
    lookalike(program, tmp_path / "f").rename(program)
    assert name_addresses(oldflame, program, [address])[address][-1].name == ""
    assert name_addresses(oldflame, program, [address],
                          "--debug-dir", tmp_path)[address][-1].name == "fake"


@pytest.mark.parametrize("program_owner, debug_owner, mode, is_used", [
    (0, USER, 0o644, False), (OTHER_USER, USER, 0o644, False), (0, 0, 0o666, False),
    (USER, USER, 0o664, True), (USER, 0, 0o644, True)])
def test_whose_debug_file_is_used(oldflame, open_folder, program_owner, debug_owner, mode, is_used):
    program = build_named(open_folder)
    debug = split_off(program, open_folder / "named.debug", link=True)
    os.chown(program, program_owner, program_owner)
    os.chown(debug, debug_owner, debug_owner)
    debug.chmod(mode)
    assert ("spin" in names_in(oldflame.record("--", program))) == is_used


def test_a_link_does_not_rename_the_file_for_others(oldflame, tmp_path):
    program = build_named(tmp_path, "-s")
    os.link(program, tmp_path / "alias")
    profile = oldflame.record("--", "sh", "-c", f"{tmp_path}/alias; {program}")
    names = names_in(profile.where(comm="named"))
    assert any(name.startswith("named+") for name in names)
    assert not any("alias" in name for name in names)


def test_one_path_in_two_roots_on_a_kernel_that_reports_no_inodes(oldflame, pretend, tmp_path):
    program = build_named(tmp_path, "-fno-omit-frame-pointer")
    other = lookalike(program, tmp_path / "f")
    pretend(oldflame, "2.6.32")
    inside = f"mount --bind {other} {program} && exec {program} 500"
    profile = oldflame.record("--", "sh", "-c", f"unshare --mount sh -c '{inside}'; {program} 500")
    assert {"fake", "spin"} <= names_in(profile), profile.describe()


def test_anothers_file_is_named_here_and_not_uploaded(oldflame, tmp_path):
    program = build_named(tmp_path)
    store = tmp_path / "store"
    store.mkdir()
    store.chmod(0o777)
    options = ["--symbolize", "remote", "--upload-symbols", "--backend", f"dir={store}", "--"]
    sent = store / "buildid" / build_id(program) / "debuginfo"
    assert "fake" in names_in(oldflame.record(*options, lookalike(program, tmp_path / "f")))
    assert not sent.exists()
    oldflame.record(*options, program)
    assert " spin" in run("readelf", "-sW", sent)


def test_cached_names_are_private(oldflame, tmp_path):
    oldflame.record("--", build_named(tmp_path))
    modes = {path.stat().st_mode & 0o777 for path in (oldflame.state / "symbols").iterdir()}
    assert modes == {0o600}
