"""`run` with no option, on a load that is heavy in system calls."""

import guest
import pprof
from shapes import after_start_up, is_right

SCRIPT = """
# Naming is slow under emulation, and a stopping agent has little time for it.
oldflame record --state-dir /tmp/state -F 499 -- shapes reading 500
for shape in kernel reading; do shapes $shape 600000 & done
oldflame run -v --state-dir /tmp/state 2>run.log &
sleep 45
kill $!
wait $!
cp -r /tmp/state/history .
"""


def test_stacks_are_whole():
    out = guest.boot(SCRIPT, {"/bin/shapes": guest.guest_program("shapes.c")})
    working = after_start_up(pprof.read(*out.glob("history/*.pb.gz")))
    whole = working.where(lambda sample: sample.whole)
    print(f"{whole.count} of {working.count} whole, "
          f"{working.share(lambda sample: sample.frames[0].in_kernel):.0%} in the kernel")
    assert working.count > 1000
    assert all(is_right(sample, ["kernel", "main"]) or is_right(sample, ["reading", "main"])
               for sample in whole.samples)
    cut_short = working.where(lambda sample: not sample.whole)
    assert whole.count >= 0.99 * working.count, cut_short.describe()
