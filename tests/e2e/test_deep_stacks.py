"""Stacks deeper than the kernel's copy. The leaf's name says which caller is the true one."""

import signal

import pytest

import pprof
from attach import steered
from faults import preload
from harness import RATE, build, needs_root, wait_until
from stack_cases import FRAME_POINTERS


def is_inferred(sample):
    return sample.labels.get("stack") == "inferred"


def is_wrong(sample):
    names = sample.names
    return sample.whole and any(f"under_{caller}" in names and caller not in names
                                for caller in ("first", "second"))


def record(oldflame, program, *arguments, frequency=RATE):
    profile = oldflame.record("-F", frequency, "--", program, *arguments)
    return profile.where(lambda s: "under_first" in s.names or "under_second" in s.names)


@pytest.fixture
def always_late(warm_oldflame):
    """No reader is woken, so that only inference is left."""
    preload(warm_oldflame, "unsignalled", 1)
    return warm_oldflame


def test_48_kib_are_whole_by_default(warm_oldflame, program):
    done = record(warm_oldflame, program("deep"), "descend", 48, 3, 400, frequency=99)
    assert done.share(lambda s: s.whole and not is_inferred(s) and not is_wrong(s)
                      and s.names.count("descend") == 48) == 1


def test_frame_pointers_lead_past_the_copy_at_any_pace(warm_oldflame, tmp_path):
    deep = build(tmp_path / "deep", "deep.c", *FRAME_POINTERS)
    profile = record(warm_oldflame, deep, "descend", 100, 3, 600)
    assert profile.share(lambda s: s.whole and not is_inferred(s)
                         and s.names.count("descend") == 100) >= 0.95, profile.describe()
    assert profile.share(is_wrong) == 0


def test_the_copy_follows_the_depths_and_costs_no_stack(warm_oldflame, tmp_path):
    log = tmp_path / "log"

    def windows():
        return list(tmp_path.glob("out/**/[!.]*.pb.gz"))

    def await_two_windows():
        known = len(windows())
        wait_until(lambda: len(windows()) > known + 2, "two whole windows")

    with steered(build(tmp_path / "deepens", "deepens.c", *FRAME_POINTERS)) as target, \
            warm_oldflame.start("run", "-v", "-d", "500ms", "-F", 2499, "-p", target.pid,
                                "--backend", "dir=out", stderr=log.open("w")) as agent:
        wait_until(lambda: "shortened to 16384 bytes" in log.read_text(), "a shorter copy")
        await_two_windows()
        assert "outgrown" not in log.read_text()
        target.send_signal(signal.SIGUSR1)
        wait_until(lambda: "outgrown the copy of 16384 bytes" in log.read_text(), "a full copy")
        await_two_windows()
        agent.terminate()
        assert agent.wait(timeout=60) == 0
    assert log.read_text().count("shortened") == 1
    working = pprof.read(*windows()).where(lambda sample: sample.names[0] == "count_down")
    assert working.share(lambda s: s.whole and not is_inferred(s)) == 1, working.describe()
    assert {s.names.count("descend") for s in working.samples} == {1, 40}


@needs_root
@pytest.mark.parametrize("shape, kib, turn_ms, second_turn_ms", [
    ("descend", 400, 3, 3), ("descend", 1500, 60, 3), ("lopsided", 400, 3, 200),
    ("every_level", 100, 3, 3), ("one_frame", 128, 3, 3), ("one_frame", 1, 3, 3)])
def test_a_reader_completes_any_shape_at_any_pace(shape, kib, turn_ms, second_turn_ms,
                                                  warm_oldflame, program):
    total_ms = 90 if shape == "every_level" else 3000  # whose every turn takes 100 ms
    # Reading 1,500 KiB at 499 Hz takes just the quarter of a CPU at which a reader must rest.
    slowed = 2 if kib == 1500 else 1
    profile = record(warm_oldflame, program("deep"), shape, kib, turn_ms, slowed * total_ms,
                     second_turn_ms, frequency=499 // slowed)
    read = profile.where(lambda sample: sample.whole and not is_inferred(sample))
    assert read.share(is_wrong) == 0
    assert read.count >= 0.95 * profile.count, (read.count, profile.count)


# At the highest rate, a cost for each sample would starve the looks of their time.
@pytest.mark.parametrize("frequency, turn_ms", [
    (1999, 1000), pytest.param(999, 1000, marks=pytest.mark.long), (99, 2000)])
def test_slow_turns_are_inferred(frequency, turn_ms, always_late, program):
    profile = record(always_late, program("deep"), "descend", 400, turn_ms, 4000,
                     frequency=frequency)
    assert profile.share(lambda s: s.whole and s.names.count("descend") == 400) >= 0.9
    assert profile.share(lambda sample: sample.whole == is_inferred(sample)) == 1
    assert profile.share(is_wrong) <= 0.01


@pytest.mark.parametrize("shape, turn_ms, second_turn_ms", [
    ("descend", 3, 3), ("descend", 20, 20), ("descend", 150, 150), ("descend", 60, 3),
    ("lopsided", 3, 200)])
def test_fast_turns_get_no_wrong_caller(shape, turn_ms, second_turn_ms, always_late, program):
    # A caller that has a twentieth of the time escapes the reads of 2 s once in some tens of runs.
    total_ms = 6000 if turn_ms > 10 * second_turn_ms else 2000
    profile = record(always_late, program("deep"), shape, 400, turn_ms, total_ms, second_turn_ms)
    deep = profile.where(lambda sample: sample.names.count("descend") > 1)
    assert deep.share(is_wrong) <= 0.01


@pytest.mark.parametrize("shape, kib", [("every_level", 100), ("one_frame", 128), ("one_frame", 1)])
@pytest.mark.alone
def test_other_shapes_are_inferred(shape, kib, always_late, program):
    profile = record(always_late, program("deep"), shape, kib, 2500, 1, 0)
    assert profile.share(lambda sample: sample.whole and "first" in sample.names) >= 0.9
    assert profile.share(is_inferred) >= 0.25
