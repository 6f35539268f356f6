"""Building from the tarball of `make dist`, which TEST_TARBALL names."""

import os
from pathlib import Path

import pytest

from harness import run
from installed import assert_does_its_job

TARBALL = os.environ.get("TEST_TARBALL")
pytestmark = pytest.mark.skipif(not TARBALL, reason="make check-source runs this")


def test_the_tarball_builds_an_rpm_that_runs(tmp_path):
    run("rpmbuild", "-tb", "--nodeps", "--define", f"_topdir {tmp_path}/rpm",
        Path(TARBALL).resolve(), timeout=3600)
    package, = tmp_path.glob("rpm/RPMS/*/oldflame-[0-9]*.rpm")
    assert "libdw.so.1" in run("rpm", "-qp", "--requires", package)
    run("sh", "-c", 'rpm2archive - <"$0" | tar xz', package, cwd=tmp_path)
    assert_does_its_job(tmp_path / "usr/bin/oldflame", tmp_path)
