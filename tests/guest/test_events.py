"""Memory, the heap, blocked threads, wall time and triggers on the guest's kernel and glibc."""

import json

import pytest

import guest
import pprof
from harness import ROOT
from test_blocked import assert_stuck_throughout

MB = 1e6
SCRIPT = """
uname -r >release
oldflame doctor --json >doctor.json
oldflame record -v --event memory -o memory.pb.gz -- memory mixes 190
oldflame record -v --event cpu,heap -o heap.pb.gz -- memory mixes 190

sleep 1000 | stuck blocks 20 >ready &
until [ -s ready ]; do sleep 0.3; done
for event in off-cpu wall; do
    oldflame record -v --event $event -d 5s -p "$(pidof stuck)" -o $event.pb.gz
done
kill "$(pidof stuck)"

oldflame run --trigger 'cpu > 40% for 2s' --trigger-duration 2s --state-dir /tmp/state 2>run.log &
agent=$!
chain 1000000 &
until grep -q 'fast capture' run.log; do sleep 0.5; done
sleep 5
kill $agent
wait $agent
cp -r /tmp/state/history .
"""


@pytest.fixture(scope="module")
def out():
    library = guest.guest_program(ROOT / "libheap/interpose.c", ROOT / "libheap/log.c",
                                  "-std=gnu11", "-fPIC", "-shared", "-fvisibility=hidden",
                                  "-fno-builtin")
    return guest.boot(SCRIPT, {
        "/bin/liboldflame-heap.so": library,
        **{f"/bin/{name}": guest.guest_program(f"{name}.c", "-DMADV_HUGEPAGE=14")
           for name in ("memory", "stuck", "chain")}})


def profile_of(out, name):
    assert (out / f"{name}.pb.gz").exists(), (out / "script.log").read_text()
    return pprof.read(out / f"{name}.pb.gz")


def test_a_leak_is_weighed_and_what_is_freed_is_not(out):
    profile = profile_of(out, "memory")
    for name in ("leaks", "maps_and_keeps"):
        assert profile.total("memory_growth", name, "main") == pytest.approx(95 * MB, rel=0.3)
    assert profile.total("memory_growth", "maps_and_frees") < 10 * MB


def test_the_heap(out):
    profile = profile_of(out, "heap")
    assert profile.total("alloc_space", "churns", "main") == pytest.approx(760 * MB, rel=0.2), (
        (out / "script.log").read_text())
    assert profile.total("inuse_space", "leaks", "main") == pytest.approx(95 * MB, rel=0.3)
    assert profile.total("inuse_space", "churns") == 0


def test_threads_that_never_wake_or_the_doctor_says_why_not(out):
    if (out / "release").read_text().startswith("2.6."):
        checks = json.loads((out / "doctor.json").read_text())["checks"]
        assert "context switches" in str([each for each in checks if each["check"] == "off_cpu"])
        return
    assert_stuck_throughout(out / "off-cpu.pb.gz")
    assert profile_of(out, "wall").total("wall", "in_poll") / 1e9 == pytest.approx(
        pprof.seconds_of(out / "wall.pb.gz"), rel=0.05)


def test_a_busy_host_triggers_a_capture(out):
    profiles = [pprof.read(path) for path in out.glob("history/*.pb.gz")]
    fast = sum(profile.where(lambda s: s.whole and s.has_chain("spin", "inner", "outer"),
                             trigger="cpu > 40% for 2s").count for profile in profiles)
    assert fast > 100, (out / "run.log").read_text()
