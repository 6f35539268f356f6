"""What `make checksums ARCH=arm64` leaves. The guest tests run the binary."""

import re

from harness import OLDFLAME, run


def built(pattern):
    found, = OLDFLAME.parent.glob(f"oldflame-*.{pattern}")
    return found


def test_the_binary_needs_only_glibc_2_17():
    headers = run("readelf", "--file-header", "--dynamic", "--version-info", OLDFLAME)
    assert "AArch64" in headers and set(re.findall(r"GLIBC_[\d.]+", headers)) == {"GLIBC_2.17"}
    assert not re.search("RPATH|RUNPATH|lib(curl|dw|ssl)", headers)


def test_it_loads_on_rhel_8_whose_pages_are_64_kib():
    alignments = re.findall(r"LOAD .* (0x\w+)$", run("readelf", "-lW", OLDFLAME), re.M)
    assert set(alignments) == {"0x10000"}


def test_the_packages_hold_it_with_a_whole_manual_and_config(tmp_path):
    deb, rpm = built("arm64.deb"), built("aarch64.rpm")
    assert run("dpkg-deb", "--field", deb, "Architecture") == "arm64\n"
    run("dpkg-deb", "--extract", deb, tmp_path)
    assert (tmp_path / "usr/bin/oldflame").read_bytes() == OLDFLAME.read_bytes()
    assert "#frequency" in (tmp_path / "etc/oldflame.conf").read_text()
    assert "frequency" in run("zcat", tmp_path / "usr/share/man/man1/oldflame.1.gz")
    assert "AArch64" in run("readelf", "--file-header", tmp_path / "usr/lib/liboldflame-heap.so")
    assert run("rpm", "-qp", "--queryformat", "%{ARCH}", rpm) == "aarch64"
    assert run("sha256sum", OLDFLAME).split()[0] in run("rpm", "-qp", "--dump", rpm)
    assert set(run("sha256sum", "-c", built("arm64.sha256"), cwd=deb.parent).splitlines()) == {
        f"{path.name}: OK" for path in (OLDFLAME, deb, rpm)}
