"""Stacks deeper than the kernel's copy, which need the live process's memory."""

import guest
import pprof
from shapes import after_start_up, is_right


def test_a_stack_deeper_than_the_copy_is_completed():
    # Reading the outer stack takes a fixed share of the time, and is slow under emulation.
    out = guest.boot("oldflame record -v -F 99 -o deep.pb.gz -- shapes deep 20000",
                     {"/bin/shapes": guest.guest_program("shapes.c")})
    working = after_start_up(pprof.read(out / "deep.pb.gz"))
    callers = ["descend"] * 100 + ["deep", "main"]
    assert all(is_right(sample, callers) for sample in working.samples if sample.whole)
    share = working.share(lambda sample: sample.whole)
    print(f"deep: {share:.0%} of {working.count} whole")
    assert share > 0.8, (out / "script.log").read_text()
