"""Python frames on the guest's kernel, with the 2.7 that `make check-languages` installs."""

import os
from pathlib import Path

import pytest

import guest
import pprof

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
HOME = CACHE / "oldflame/runtimes/python-2.7"

# The guest has no standard library, so this uses only what is built in.
WORK = """
import posix, sys
def spin(rounds):
    while rounds: rounds -= 1
def first(): spin(20000)
def second(): spin(20000)
while sys.argv[1:] or posix.times()[0] < 6:
    first()
    second()
"""


@pytest.mark.skipif(guest.ARCH != "amd64" or not HOME.exists(), reason="needs make check-languages")
def test_python_frames_of_a_command_and_of_the_host():
    libutil = guest.toolchain(f"glibc-{guest.GLIBC}") / "sysroot/lib64/libutil.so.1"
    files = {"/bin/python": HOME / "bin/python2.7", "/work.py": WORK,
             "/lib64/libutil.so.1": libutil,
             "/lib64/libpython2.7.so.1.0": HOME / "lib/libpython2.7.so.1.0"}
    out = guest.boot("""
        oldflame record -v -F 49 --symbolize remote -o command.pb.gz -- python -S /work.py
        python -S /work.py forever &
        oldflame record -v -F 49 --symbolize remote -o host.pb.gz -d 5s""", files)
    print((out / "script.log").read_text())
    for name in ("command", "host"):
        profile = pprof.read(out / f"{name}.pb.gz").where(lambda s: "run_mod" in s.names)
        shares = [profile.share(lambda s: {"spin", caller, "<module>"} <= set(s.names))
                  for caller in ("first", "second")]
        print(f"{name}: {shares} of {profile.count}")
        assert min(shares) > 0.25 and sum(shares) > 0.75, profile.where(
            lambda s: "spin" not in s.names).describe()
