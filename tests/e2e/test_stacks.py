"""Whole, right stacks, however a program was linked and wherever it is interrupted."""

import re

import pytest

from harness import OWN_PID_NAMESPACE, build, needs_root
from stack_cases import CASES, CHAIN, FRAME_POINTERS, NO_CFI, Case, swapped_libraries


def right_share(profile, case):
    own = profile.where(lambda s: not (case.helper and s.whole and case.helper in s.names))
    return own.share(lambda sample: sample.whole and case.matches(
        [frame.name for frame in sample.frames if not frame.inlined]))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_known_chain(case, warm_oldflame, tmp_path):
    profile = warm_oldflame.record("--", *case.prepare(tmp_path))
    assert right_share(profile, case) >= 0.95, profile.describe()


@pytest.mark.parametrize("mode, leaf", [("stays_in_stub", "getppid@plt"),
                                        ("prologues", "saves_registers")])
def test_hard_places_are_really_sampled(mode, leaf, warm_oldflame, program):
    profile = warm_oldflame.record("--", program("places"), mode, 300)
    there = profile.where(lambda sample: sample.names[0] == leaf)
    assert there.count >= 5, profile.describe()
    assert there.share(lambda sample: sample.has_chain(mode, "outer", "main")) == 1


def test_lazy_binding_in_the_loader(warm_oldflame, program):
    """Its trampoline keeps the CFA in RBX, which deeper frames must restore."""
    profile = warm_oldflame.record("--", "env", "LD_BIND_NOT=1", program("places"), "stubs", 300)
    assert profile.share(lambda s: any("ld-linux" in f.mapping for f in s.frames)) > 0.5
    assert right_share(profile, Case("", None, ("stubs", "outer", "main"))) >= 0.95


@needs_root
@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_the_way_back_from_a_signal_handler(compiler, warm_oldflame, tmp_path):
    """The trampoline ends with its system call, so the pc lies beyond it."""
    places = build(tmp_path / "places", "places.c", "-D_GNU_SOURCE", "-pthread", compiler=compiler)
    profile = warm_oldflame.record("--", places, "signals_often", 1500)
    there = profile.where(lambda sample: any("rt_sigreturn" in name for name in sample.names))
    assert there.count >= 50, profile.describe()
    case = Case("", None, ("signals_often", "outer", "main"))
    assert right_share(there, case) >= 0.95, there.describe()
    assert right_share(there.where(lambda sample: sample.whole), case) == 1, there.describe()


@needs_root
def test_kernel_frames_lie_above_user_frames(warm_oldflame, program):
    profile = warm_oldflame.record("--", program("places"), "system_calls", 200)

    def is_ordered(sample):
        in_kernel = [frame.in_kernel for frame in sample.frames]
        return in_kernel == sorted(in_kernel, reverse=True)
    assert profile.share(is_ordered) == 1
    assert profile.share(lambda s: "vfs_read" in s.names and "system_calls" in s.names) >= 0.9


def test_a_handler_on_its_own_stack(warm_oldflame, program):
    profile = warm_oldflame.record("--", program("places"), "signals_elsewhere", 2500)
    case = Case("", None, ("spin", "handler", ..., "waits", "interrupted", "signals_elsewhere",
                           "outer", "main"))
    assert right_share(profile, case) >= 0.9, profile.describe()


def test_cfi_that_goes_round_in_a_circle_ends_the_walk(warm_oldflame, tmp_path):
    looping = build(tmp_path / "odd", "odd_cfi.c", "odd_cfi.s")
    done = warm_oldflame("record", "-v", "-F", 999, "-o", "odd.pb.gz", "--", looping, "loops", 200)
    assert re.search(rf"\d+ +unusable unwind rule +{looping}\n", done.stderr), done.stderr
    profile = warm_oldflame.record("--", looping, "loops", 200)
    assert profile.share(lambda s: s.has_chain("spin", "returns_to_itself", "[truncated]")) >= 0.95


def test_libraries_at_one_address_keep_their_own_names(warm_oldflame, tmp_path):
    profile = warm_oldflame.record("--", *swapped_libraries(tmp_path))
    for name in ("left_spin", "rite_spin"):
        inside = profile.where(lambda s: any(f.mapping.endswith(f"{name}.so") and not f.inlined
                                             and f.name.endswith("_spin") for f in s.frames))
        assert inside.count / profile.count == pytest.approx(0.5, abs=0.08)
        assert inside.share(lambda sample: name in sample.names) == 1


def test_a_child_has_its_own_names_before_and_after_exec(warm_oldflame, tmp_path):
    # Not PIE, so that both programs lie at the same addresses.
    before = build(tmp_path / "before", "lives.c", "-D_GNU_SOURCE", "-no-pie")
    after = build(tmp_path / "after", "chain.c", "-no-pie")
    profile = warm_oldflame.record("--", before, "forks_then_execs", 200, after)
    for comm, chain in (("before", ("spin", "forks_then_execs")), ("after", CHAIN)):
        assert profile.where(comm=comm).share(lambda sample: sample.has_chain(*chain)) > 0.95


def short_lives(profile):
    """The samples of `short` in its own code. The rest of a life is exec, loading and exit."""
    short = profile.where(comm="short")
    assert short.share(lambda sample: sample.whole) >= 0.95, short.describe()
    return short.where(lambda sample: sample.frames[0].mapping.endswith("/short"))


@pytest.mark.long
def test_thousands_of_short_processes(warm_oldflame, tmp_path):
    short = build(tmp_path / "short", "chain.c")
    profile = warm_oldflame.record(
        "--", "sh", "-c", f"i=0; while [ $((i+=1)) -le 2000 ]; do {short} 2; done")
    busy = short_lives(profile)
    assert len({sample.labels["pid"] for sample in busy.samples}) > 1500
    assert right_share(busy, Case("", None, CHAIN)) >= 0.95, busy.describe()


@pytest.mark.alone
def test_short_programs_that_are_deleted_after_each_run(warm_oldflame, program, tmp_path):
    profile = warm_oldflame.record("--", "sh", "-c", f"""i=0; while [ $((i+=1)) -le 300 ]; do
        cp {program("chain")} {tmp_path}/short; {tmp_path}/short 8; rm {tmp_path}/short; done""")
    busy = profile.where(lambda sample: sample.frames[0].mapping.endswith("/short"))
    assert right_share(busy, Case("", None, CHAIN)) >= 0.95, busy.describe()


@needs_root
def test_a_reused_pid_gets_nothing_of_its_last_holder(warm_oldflame, tmp_path):
    names = ("left_spin", "rite_spin")
    left, rite = (build(tmp_path / name, "chain.c", "-no-pie", f"-Dspin={name}") for name in names)
    # Only this namespace's counter is set.
    again = "echo 499 >/proc/sys/kernel/ns_last_pid"
    profile = warm_oldflame.record(
        "--", "sh", "-c", f"for i in 1 2 3 4 5; do {again}; {left} 30; {again}; {rite} 30; done",
        under=OWN_PID_NAMESPACE)
    # A worker of oldflame's that starts at the wrong moment takes that number for good.
    reused = max(map(str, range(500, 510)), key=lambda pid: profile.where(pid=pid).count)
    for name in names:
        own = profile.where(comm=name, pid=reused)
        assert own.count > 100
        assert own.share(lambda sample: sample.has_chain(name, *CHAIN[1:])) >= 0.9
        assert own.share(lambda sample: len(set(names) & set(sample.names) - {name})) == 0


def test_frame_pointers_alone(warm_oldflame, tmp_path):
    chain = build(tmp_path / "chain", "chain.c", *FRAME_POINTERS)
    profile = warm_oldflame.record("--unwind", "fp", "--", chain, 200)
    assert profile.share(lambda s: s.whole and s.has_chain(*CHAIN)) >= 0.95, profile.describe()


def test_frame_pointers_alone_invent_no_callers(warm_oldflame, program):
    profile = warm_oldflame.record("--unwind", "fp", "--", program("chain"), 200)
    assert profile.share(lambda s: s.has_chain("spin", "[truncated]")) >= 0.9, profile.describe()


def test_dwarf_alone_follows_no_frame_pointer(warm_oldflame, tmp_path):
    places = build(tmp_path / "places", "places.c", "-D_GNU_SOURCE", *NO_CFI, *FRAME_POINTERS)
    for unwind, inferred in (("dwarf", 1), ("auto", 0)):
        profile = warm_oldflame.record("--unwind", unwind, "--", places, "never_returns", 200)
        inside = profile.where(lambda sample: sample.has_chain("spin", "exits"))
        assert inside.share(lambda s: s.has_chain("exits", "never_returns", "outer")) == 1
        assert inside.share(lambda sample: "stack" in sample.labels) == inferred
