"""The portable binary as a file. The end-to-end and guest tests run it."""

import re

from harness import OLDFLAME, run


def test_it_is_at_most_10_mb():
    assert OLDFLAME.stat().st_size <= 10_000_000


def test_it_needs_only_glibc_2_12():
    headers = run("objdump", "-p", OLDFLAME)
    assert set(re.findall(r"NEEDED +(\S+)", headers)) <= {
        "libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"}
    versions = re.findall(r"0x\w+ 0x\w+ \d+ (\S+)", headers)
    assert versions and all(re.fullmatch(r"GLIBC_[\d.]+", version) for version in versions)
    assert max(int(version.split(".")[1]) for version in versions) <= 12, versions
    assert not re.search("RPATH|RUNPATH", headers)


def test_it_is_hardened():
    headers = run("readelf", "--wide", "--program-headers", "--dynamic", OLDFLAME)
    assert "GNU_RELRO" in headers and re.search("Flags: NOW PIE", headers)
    assert re.search(r"GNU_STACK .* RW ", headers)
