"""`run` with no option, on a load that is heavy in system calls."""

import guest
import pprof
from shapes import after_start_up, is_right
from shortfall import falls_short, require

SCRIPT = """
uname -r >release
# Naming is slow under emulation, and a stopping agent has little time for it.
oldflame record --state-dir /tmp/state -F 499 -- shapes reading 500
for shape in kernel reading; do shapes $shape 600000 & done
oldflame run -v --state-dir /tmp/state 2>run.log &
sleep 45
kill $!
wait $!
cp -r /tmp/state/history .
"""


def test_stacks_are_whole(request):
    out = guest.boot(SCRIPT, {"/bin/shapes": guest.guest_program("shapes.c")})
    working = after_start_up(pprof.read(*out.glob("history/*.pb.gz")))
    whole = working.where(lambda sample: sample.whole)
    print(f"{whole.count} of {working.count} whole, "
          f"{working.share(lambda sample: sample.frames[0].in_kernel):.0%} in the kernel")
    assert working.count > 1000
    assert all(is_right(sample, ["kernel", "main"]) or is_right(sample, ["reading", "main"])
               for sample in whole.samples)
    if (out / "release").read_text().startswith(("2.6.", "3.10.")):
        request.applymarker(falls_short("under emulation, readers come late for some system calls"))
    require(whole.count >= 0.99 * working.count,
            working.where(lambda sample: not sample.whole).describe())
