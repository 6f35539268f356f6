"""One known chain with an inlined call, with its symbols packaged in every way."""

import os
import re
import shutil
import struct
from pathlib import Path

import pytest

from harness import PROGRAMS, build, needs_root, run, started, wait_until
from hosts import needs_x86
from symbols import (FULL_CHAIN, GO_CHAIN, GO_RELEASES, SYMBOL_CHAIN, address_of, assert_chain,
                     build_go, build_id, build_named, by_build_id, name_addresses, split_off)

NO_BUILD_ID = "-Wl,--build-id=none"


@pytest.fixture(scope="module")
def shared_state(tmp_path_factory):
    return tmp_path_factory.mktemp("shared") / "state"


@pytest.fixture(autouse=True)
def name_libc_once(oldflame, shared_state):
    oldflame.env["OLDFLAME_STATE_DIR"] = str(shared_state)


def build_unique(folder, *flags, **options):
    """With a build id that the shared cache has not seen."""
    return build_named(folder, "-Wl,--build-id=uuid", *flags, **options)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gdwarf-2"),
    ("gcc", "-gdwarf-3"),
    ("gcc", "-gdwarf-4 -no-pie"),
    ("gcc", "-gdwarf-5"),
    ("gcc", "-gdwarf64"),
    ("gcc", "-flto"),
    ("gcc", "-static -ffunction-sections -Wl,--gc-sections"),
    ("gcc", "-gz=zlib"),
    ("gcc", "-gz=zlib-gnu"),
    ("gcc", NO_BUILD_ID),
    ("gcc", "-gsplit-dwarf -gdwarf-4"),
    ("gcc", "-gsplit-dwarf -gdwarf-5"),
    pytest.param("gcc", "-m32", marks=needs_x86),
    ("clang", "-gdwarf-5"),
    ("clang", "-fbasic-block-sections=all"),
])
def test_dwarf_from_the_compiler(oldflame, tmp_path, compiler, flags):
    program = build_unique(tmp_path, *flags.split(), compiler=compiler)
    if compiler == "clang":
        assert ".debug_aranges" not in run("readelf", "-SW", program)
    assert_chain(oldflame.record("--", program), FULL_CHAIN)


def build_split(folder, compiler, *flags):
    build(folder / "named.o", "-c", "-gsplit-dwarf", *flags, "named.c", compiler=compiler)
    return build(folder / "named", folder / "named.o", "-Wl,--build-id=uuid")


def test_split_dwarf_from_clang_in_a_debug_folder(oldflame, tmp_path):
    program = build_split(tmp_path, "clang")
    (tmp_path / "debug").mkdir()
    (tmp_path / "named.dwo").rename(tmp_path / "debug/named.dwo")
    assert_chain(oldflame.record("--debug-dir", "debug", "--", program), FULL_CHAIN)


def test_split_dwarf_in_the_object_file(oldflame, tmp_path):
    program = build_split(tmp_path, "clang", "-gsplit-dwarf=single")
    assert not list(tmp_path.glob("*.dwo"))
    assert_chain(oldflame.record("--", program), FULL_CHAIN)


@pytest.mark.parametrize("compiler, version, packer", [("gcc", 4, "dwp"), ("clang", 5, "llvm-dwp")])
def test_split_dwarf_in_a_package(oldflame, tmp_path, compiler, version, packer):
    halves = []
    for source, flags in (("chain.c", ["-Dmain=unused"]), ("named.c", [])):
        halves.append(build(tmp_path / f"{source}.o", "-c", "-gsplit-dwarf", f"-gdwarf-{version}",
                            *flags, source, compiler=compiler))
    program = build(tmp_path / "named", *halves, "-Wl,--build-id=uuid")
    run(packer, "-o", tmp_path / "named.dwp", *(half.with_suffix(".dwo") for half in halves))
    for half in halves:
        half.with_suffix(".dwo").unlink()
    assert_chain(oldflame.record("--", program), FULL_CHAIN)


def test_split_dwarf_of_another_build_is_not_used(oldflame, tmp_path):
    program = build_split(tmp_path, "gcc")
    build(tmp_path / "named.o", "-c", "-gsplit-dwarf", "-Drelay=other", "named.c")
    assert_chain(oldflame.record("--", program), SYMBOL_CHAIN)


def test_symbol_table(oldflame, tmp_path):
    assert_chain(oldflame.record("--", build_unique(tmp_path, "-g0")), SYMBOL_CHAIN)


def drop_section_headers(program):
    image = bytearray(program.read_bytes())
    image[0x28:0x30], image[0x3c:0x40] = bytes(8), bytes(4)
    program.write_bytes(image)


@pytest.mark.parametrize("has_sections", [True, False])
def test_dynamic_symbols_and_a_placeholder_for_the_rest(oldflame, tmp_path, has_sections):
    program = build_unique(tmp_path, "-rdynamic")
    spin = f"named+{address_of(program, 'spin'):#x}"
    run("strip", program)
    if not has_sections:
        drop_section_headers(program)
    profile = oldflame.record("--", program)
    assert_chain(profile, SYMBOL_CHAIN, leaf=spin)
    assert "[FN]" in next(m.flags for m in profile.mappings if m.file == str(program))


def test_a_damaged_cfi_entry_costs_later_functions_no_placeholder(oldflame, tmp_path):
    program = build_unique(tmp_path)
    spin = address_of(program, "spin")
    run("strip", program)
    frames = int(re.search(r"\.eh_frame +\w+ +\w+ (\w+)", run("readelf", "-SW", program))[1], 16)
    with program.open("r+b") as file:
        file.seek(frames + 8)  # the version of the first CIE, which is the start-up code's
        file.write(b"\x7f")
    assert name_addresses(oldflame, program, [spin + 1])[spin + 1][0].name == f"named+{spin:#x}"


def test_mini_debug_info_joins_dynamic_symbols(oldflame, tmp_path):
    program = build_unique(tmp_path, "-rdynamic")
    mini = split_off(program, tmp_path / "mini")
    run("objcopy", "--strip-all", "--keep-symbol=spin", mini)
    run("xz", mini)
    run("objcopy", f"--add-section=.gnu_debugdata={mini}.xz", program)
    assert_chain(oldflame.record("--", program), SYMBOL_CHAIN)


@pytest.mark.parametrize("place", ["named.dbg", ".debug/named.dbg"])
@pytest.mark.parametrize("flags", [[], [NO_BUILD_ID]], ids=["build-id", "crc"])
def test_debug_link(oldflame, tmp_path, place, flags):
    program = build_unique(tmp_path, *flags)
    split_off(program, tmp_path / place, link=True)
    assert_chain(oldflame.record("--", program), FULL_CHAIN)


@pytest.mark.parametrize("flags", [[], [NO_BUILD_ID]], ids=["build-id", "crc"])
def test_debug_file_of_another_build_is_not_used(oldflame, tmp_path, flags):
    program = build_unique(tmp_path, *flags)
    spin = f"named+{address_of(program, 'spin'):#x}"
    debug = split_off(program, tmp_path / "named.debug", link=True)
    split_off(build_unique(tmp_path, "-Dspin=wrong", *flags, name="other"), debug)
    profile = oldflame.record("--", program)
    assert profile.where(lambda sample: spin in sample.names).count > 20, profile.describe()
    assert profile.where(lambda sample: "wrong" in sample.names).count == 0


@pytest.mark.parametrize("place", [
    by_build_id,
    lambda folder, program: folder / "buildid" / build_id(program) / "debuginfo",
    lambda folder, program: folder / "named.debug",
], ids=["build-id", "debuginfod-layout", "name"])
def test_debug_folder(oldflame, tmp_path, place):
    program = build_unique(tmp_path)
    split_off(program, place(tmp_path / "debug", program))
    assert_chain(oldflame.record("--debug-dir", "debug", "--", program), FULL_CHAIN)


@needs_root
@pytest.mark.parametrize("whose", ["host", "container"])
@pytest.mark.parametrize("place", [by_build_id, lambda root, path: root / f".{path}.debug"],
                         ids=["build-id", "path"])
def test_system_debug_folder(oldflame, tmp_path, place, whose):
    program = build_unique(tmp_path)
    split_off(program, place(tmp_path / "debug", program))
    mounted = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr/lib/debug && exec "$@"',
               tmp_path / "debug"]
    if whose == "host":
        oldflame.env["OLDFLAME_STATE_DIR"] = str(oldflame.state)
        profile = oldflame.record("--", program, under=mounted)
    else:
        with started(*mounted, program, 60000) as process:
            wait_until(lambda: Path(f"/proc/{process.pid}/exe").resolve() == program, "the program")
            profile = oldflame.record("-d", "500ms", "-p", process.pid)
    assert_chain(profile, FULL_CHAIN)


@needs_root
@pytest.mark.parametrize("layout", ["build-id", "link", "dwz"])
def test_a_container_that_ends_before_the_window(oldflame, tmp_path, layout):
    """Its files are in memory, and go with it."""
    for folder in ("inside", "debug"):
        (tmp_path / folder).mkdir()
    inside = tmp_path / "inside"
    program = build_with_dwz(inside) if layout == "dwz" else build_unique(inside)
    split_off(program, by_build_id(tmp_path / "debug", program) if layout == "build-id"
              else inside / "named.debug", link=True)
    inside.rename(tmp_path / "image")
    inside.mkdir()
    script = f"""mount -t tmpfs none {inside}; mount -t tmpfs none /usr/lib/debug
        cp -r image/. {inside}; cp -r debug/. /usr/lib/debug; rm -r image debug
        exec {program} 600"""
    assert_chain(oldflame.record("--", "unshare", "--mount", "sh", "-ec", script), FULL_CHAIN)


def build_with_dwz(folder):
    program, twin = (build_unique(folder, name=name) for name in ("named", "twin"))
    run("dwz", "-m", folder / "shared.dwz", program, twin)
    assert "relay" in run("strings", folder / "shared.dwz")
    return program


def test_dwz_alternate_file(oldflame, tmp_path):
    program = build_with_dwz(tmp_path)
    split_off(program, tmp_path / "named.debug", link=True)
    assert_chain(oldflame.record("--", program), FULL_CHAIN)


def test_dwz_file_of_another_build_is_not_used(oldflame, tmp_path):
    program = build_with_dwz(tmp_path)
    others = [build_unique(tmp_path, "-Drelay=wrong", name=name) for name in "ab"]
    run("dwz", "-m", tmp_path / "shared.dwz", *others)
    assert_chain(oldflame.record("--", program), SYMBOL_CHAIN)


def test_prelinked_library_with_its_unprelinked_debug_file(oldflame, tmp_path):
    flags = ["-shared", "-fPIC", f"-Wl,--build-id=0x{os.urandom(20).hex()}"]
    library = build_named(tmp_path, *flags, name="libnamed.so")
    split_off(library, by_build_id(tmp_path / "debug", library))
    program = build(tmp_path / "program", library)
    for base in ("0", "0x3000000000", "0x3000001000"):
        build_named(tmp_path, *flags, "-s", f"-Wl,-Ttext-segment={base}", name=library.name)
        assert_chain(oldflame.record("--debug-dir", "debug", "--", program), FULL_CHAIN)


@pytest.mark.parametrize("go", GO_RELEASES)
@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"], ["-ldflags=-s -w", "-buildmode=pie"]],
                         ids=["whole", "stripped", "pie"])
def test_go(oldflame, tmp_path, go, flags):
    assert_chain(oldflame.record("--", build_go(tmp_path, go, *flags)), GO_CHAIN, "main.spin")


def test_stripped_go_linked_with_c(oldflame, tmp_path):
    shutil.copy(PROGRAMS / "named.go", tmp_path)
    (tmp_path / "c.go").write_text('package main\nimport "C"\n')
    run("go", "build", "-ldflags=-s -w -linkmode=external", "-o", "named", "named.go", "c.go",
        cwd=tmp_path)
    assert_chain(oldflame.record("--", tmp_path / "named"), GO_CHAIN, "main.spin")


def test_cxx_is_demangled_and_keeps_the_linkers_name(oldflame, tmp_path):
    profile = oldflame.record("--", build(tmp_path / "named", "named.cc", compiler="g++"))
    chain = ["shop::Cart<long>::total", "shop::Cart<long>::check_out", "main"]
    found = profile.where(lambda sample: sample.has_chain(*chain))
    assert found.count > 20, profile.describe()
    sample = found.samples[0]
    assert sample.frames[sample.names.index(chain[0])].system_name == "_ZN4shop4CartIlE5totalEl"


@needs_x86
def test_code_without_a_symbol_does_not_get_its_neighbours(oldflame, tmp_path):
    profile = oldflame.record("--", build(tmp_path / "gap", "-g0", "gap.c"))
    assert profile.where(lambda sample: sample.names[0] == "[gap]").count > 20, profile.describe()
    assert profile.where(lambda sample: "before" in sample.names).count == 0


def test_entry_stub_without_a_size_has_its_name(oldflame, tmp_path):
    (tmp_path / "start.s").write_text(".globl _start\n_start: .fill 200\n")
    program = build(tmp_path / "start", "-g0", "-nostdlib", "-Wl,--build-id", tmp_path / "start.s")
    entry = int(re.search(r"Entry point address: *(\w+)", run("readelf", "-h", program))[1], 16)
    frames = name_addresses(oldflame, program, [entry + 95, entry + 96])
    assert (frames[entry + 95][0].name, frames[entry + 96][0].name) == ("_start", "")


@pytest.mark.parametrize("flags", [
    "-Wl,-z,lazy", "-no-pie -Wl,-z,now", "-fuse-ld=gold",
    *(pytest.param(flags, marks=needs_x86)
      for flags in ("-fcf-protection -Wl,-z,ibtplt", "-m32", "-m32 -fno-pie -no-pie"))])
def test_plt_stubs_match_objdump(oldflame, tmp_path, flags):
    program = build_unique(tmp_path, "-s", *flags.split())
    listed = re.findall(r"^(\w+) <(\w+@plt)>:", run("objdump", "-d", program), re.M)
    stubs = {int(start, 16) + offset: name for start, name in listed for offset in (0, 7)}
    assert "clock_gettime@plt" in stubs.values()
    frames = name_addresses(oldflame, program, stubs)
    assert {address: frames[address][0].name for address in stubs} == stubs


@needs_root
def test_kernel_frames(oldflame):
    profile = oldflame.record("--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=5000")
    assert profile.share(lambda sample: "vfs_read" in sample.names) > 0.5, profile.describe()


def build_vmlinux(output, digits):
    """Has the lines of one function, at its distance from _stext, as linked before KASLR."""
    symbols = {row.split()[2]: int(row.split()[0], 16)
               for row in Path("/proc/kallsyms").read_text().splitlines()}
    source = output.with_suffix(".c")
    source.write_text(f"""
        __asm__(".globl _stext; _stext: .skip {symbols["vfs_read"] - symbols["_stext"]}");
        static inline __attribute__((always_inline)) void inlined() {{ asm("nop; .skip 4000"); }}
        void vfs_read(void) {{ inlined(); }}""")
    build(output, source, "-O0", "-nostdlib", "-static", f"-Wl,--build-id=0x{digits}",
          "-Wl,-e,vfs_read,-Ttext=0xffffffff80200000")


@needs_root
@needs_x86
def test_kernel_lines_come_with_its_debug_file(oldflame, tmp_path):
    notes = Path("/sys/kernel/notes").read_bytes()
    digits = notes.split(struct.pack("3I4s", 4, 20, 3, b"GNU"))[1][:20].hex()
    vmlinux = tmp_path / f"debug/lib/modules/{os.uname().release}/vmlinux"
    vmlinux.parent.mkdir(parents=True)
    mounted = ["unshare", "--mount", "sh", "-c", 'mount --bind debug /usr/lib/debug && "$@"', "-"]

    def frames_in_vfs_read():
        profile = oldflame.record("--state-dir", tmp_path / "names", "--", "dd", "if=/dev/zero",
                                  "of=/dev/null", "bs=1M", "count=5000", under=mounted)
        return {(frame.name, Path(frame.file).name, frame.line) for sample in profile.samples
                if "vfs_read" in sample.names[1:] for frame in sample.frames
                if frame.name in ("vfs_read", "inlined")}
    build_vmlinux(vmlinux, "12" * 20)
    assert frames_in_vfs_read() == {("vfs_read", "", 0)}
    build_vmlinux(vmlinux, digits)
    assert frames_in_vfs_read() == {("inlined", "vmlinux.c", 3), ("vfs_read", "vmlinux.c", 4)}


@needs_root
def test_hidden_kernel_addresses_give_one_generic_name(oldflame, tmp_path):
    (tmp_path / "zeroed").write_text("0000000000000000 T vfs_read\n0000000000000000 t other\n")
    hidden = ["unshare", "--mount", "sh", "-c", 'mount --bind zeroed /proc/kallsyms && "$@"', "-"]
    profile = oldflame.record("--state-dir", tmp_path / "no-names-yet", "--", "dd", "if=/dev/zero",
                              "of=/dev/null", "bs=1M", "count=5000", under=hidden)
    assert {f.name for s in profile.samples for f in s.frames if f.in_kernel} == {"[kernel]"}
