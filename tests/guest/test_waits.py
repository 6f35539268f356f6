"""Time off the CPU, on kernels that record switches but may not say why a thread left."""

import pytest

import guest
import pprof

SCRIPT = """
for mode in blocks shares_a_cpu; do
    oldflame record --event off-cpu -o $mode.pb.gz -- waits $mode 1000 >>reported 2>>errors
done
uname -r >release
"""


def test_waiting_and_preemption_are_measured_and_told_apart():
    out = guest.boot(SCRIPT, {"/bin/waits": guest.guest_program("waits.c")})
    errors = (out / "errors").read_text()
    if (out / "release").read_text().startswith("2.6."):
        assert "needs records of context switches, which this kernel does not write" in errors
        return
    assert errors == ""
    profile = pprof.read(out / "blocks.pb.gz", out / "shares_a_cpu.pb.gz")
    reported = dict(map(str.split, (out / "reported").read_text().splitlines()))
    for name, state in (("sleeps", "waiting"), ("locks", "waiting"), ("reads", "waiting"),
                        ("spin", "preempted")):
        there = profile.where(lambda sample: sample.whole and name in sample.names, state=state)
        assert there.cpu_seconds == pytest.approx(int(reported[name]) / 1e9, rel=0.05), name
