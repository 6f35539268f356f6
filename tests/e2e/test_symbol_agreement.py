"""Names, lines and inline chains on real programs, against llvm-symbolizer."""

import shutil
from pathlib import Path

import pytest

from harness import PROGRAMS, run
from symbols import address_of, by_build_id, disagreements_with_llvm, name_addresses


def library(name):
    return Path(run("gcc", f"-print-file-name={name}").strip()).resolve()


@pytest.fixture
def libc():
    program = library("libc.so.6")
    debug = by_build_id(Path("/usr/lib/debug"), program)
    if not debug.exists():
        pytest.skip("needs libc's debug package")
    return program, debug


def assert_agreement(oldflame, program, debug):
    different = disagreements_with_llvm(oldflame, program, debug)
    assert len(different) <= 10, f"{len(different)} of 10,000 differ: {different[:3]}"


def test_libc_with_its_debug_package(oldflame, libc):
    assert_agreement(oldflame, *libc)


def test_large_cxx_program(oldflame):
    program = library("libtsan.so")
    if ".debug_info" not in run("readelf", "-SW", program):
        pytest.skip("this distribution strips gcc's ThreadSanitizer library")
    assert_agreement(oldflame, program, program)


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
@pytest.mark.long
def test_rust_program(oldflame, tmp_path):
    program = tmp_path / "named"
    run("rustc", "-O", "-g", "-Clink-arg=-Wl,--build-id", "-o", program, PROGRAMS / "named.rs")
    assert_agreement(oldflame, program, program)
    total = oldflame.record("--", program).where(lambda s: "named::shop::total" in s.names)
    assert total.count > 20 and total.share(lambda sample: "named::main" in sample.names) == 1


def test_aliases_give_the_name_that_people_know(oldflame, libc):
    known = ["malloc", "free", "calloc", "read", "write", "open", "puts", "raise", "fopen",
             "pthread_mutex_lock", "clock_gettime", "__libc_start_main"]
    addresses = [address_of(libc[0], name) for name in known]
    frames = name_addresses(oldflame, libc[0], addresses)
    assert [frames[address][-1].name for address in addresses] == known
