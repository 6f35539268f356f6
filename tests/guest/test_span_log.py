"""Spans on the guest's kernel, which may lack use_clockid, memfd, map_files and NSpid."""

import guest
import pprof
from harness import ROOT
from spans import assert_joined

SCRIPT = """
export LD_LIBRARY_PATH=/lib64:/lib
record="oldflame record -v -F 199 --stack-size 4K"
$record -o plain.pb.gz -- spans threads 1500
$record -o apart.pb.gz -- apart spans threads 1500
$record -o forked.pb.gz -- spans fork 1500
"""


def test_samples_get_their_spans():
    library = guest.guest_program(ROOT / "libspan/span.c", "-std=gnu11", "-fPIC",
                                  "-shared", "-Wl,-soname,liboldflame-span.so.1")
    program = guest.guest_program("spans.c", library)
    out = guest.boot(SCRIPT, {"/bin/spans": program, "/lib/liboldflame-span.so.1": library,
                              "/bin/apart": guest.guest_program("apart.c")})
    print((out / "script.log").read_text())
    for name in ["plain", "apart", "forked"]:
        # Emulation slows the calibration, which widens its doubt.
        assert_joined(pprof.read(out / f"{name}.pb.gz"), least_right=0.8, most_wrong=0.001)
