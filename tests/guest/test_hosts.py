"""What only a guest may try: CPU hot-plug, sysctls, hidepid and lockdown. See hosts.sh."""

import json

import pytest

import guest
import pprof
from hosts import chain_share, notes


@pytest.fixture(scope="module")
def out():
    chain = guest.guest_program("chain.c")
    waits = guest.guest_program("waits.c")
    return guest.boot((guest.HERE / "hosts.sh").read_text(), {
        "/bin/shapes": guest.guest_program("shapes.c"),
        "/bin/first-waits": waits, "/bin/second-waits": waits,
        **{f"/bin/{name}": chain for name in ("chain", "first", "second")}})


def result_of(out, case):
    """The profile and the messages."""
    log = (out / f"{case}.log").read_text()
    assert (out / f"{case}.status").read_text() == "0\n", log
    return pprof.read(*out.glob(f"{case}.pb.gz"), *out.glob(f"{case}/*.gz")), log


def test_a_stale_sp_is_noticed_while_another_agent_hides_it(out):
    is_old = (out / "release").read_text().startswith(("2.6.", "3.10."))
    assert ("SP is stale" in result_of(out, "plug-run")[1]) == is_old


def in_kernel(profile):
    return profile.where(lambda sample: sample.frames[0].in_kernel)


@pytest.mark.parametrize("case", ["plug-host", "plug-cgroup", "plug-pid", "plug-run"])
def test_a_cpu_is_sampled_when_it_comes_online_and_when_it_comes_back(case, out):
    profile, log = result_of(out, case)
    print(log)
    for name in ("first", "second"):
        # Emulated timers drop ticks when the host is busy, but nothing may count twice.
        assert 0.15 < profile.where(comm=name).cpu_seconds < 0.8, log
        assert chain_share(profile.where(comm=name)) > 0.95


def test_waits_have_stacks_on_a_cpu_that_came_online_or_came_back(out):
    if (out / "release").read_text().startswith("2.6."):
        pytest.skip("RHEL 6 records no context switches")
    profile, log = result_of(out, "plug-waits")
    for name in ("first-waits", "second-waits"):
        asleep = profile.where(
            lambda s: s.has_chain("sleeps", "blocks") and "stack" not in s.labels, comm=name)
        assert asleep.cpu_seconds > 0.15, profile.describe()


def test_the_strictest_level_is_explained(out):
    if (out / "paranoid3.status").read_text() == "0\n":
        pytest.skip("this kernel takes 3 for 2")
    assert "perf_event_paranoid is 3; run as root" in (out / "paranoid3.log").read_text()


@pytest.mark.parametrize("case, sees_all, sees_kernel", [
    ("paranoid2", False, False), ("paranoid1", False, True), ("paranoid0", True, True),
    ("hidepid", False, False)])
def test_an_ordinary_user_gets_what_the_level_allows(case, sees_all, sees_kernel, out):
    profile, log = result_of(out, case)
    assert chain_share(profile.where(comm="chain")) > 0.95
    assert (profile.where(comm="first").count > 0) == sees_all
    assert bool(notes(log, "only this user's processes")) != sees_all
    assert bool(notes(log, "other users' processes may lack stacks")) == sees_all
    assert bool(notes(log, "time in the kernel is left out")) != sees_kernel


def test_hidden_kernel_addresses_cost_only_the_kernels_names(out):
    def names(profile):
        return {sample.names[0] for sample in in_kernel(profile).samples}
    print(result_of(out, "kernel")[1])
    hidden, log = result_of(out, "kptr")
    assert len(names(result_of(out, "kernel")[0])) > 1
    assert len(names(hidden)) == 1 and names(hidden).pop().startswith("[")
    assert notes(log, "sysctl kernel.kptr_restrict=1")


def test_a_lowered_rate_is_kept_to(out):
    profile, log = result_of(out, "rate")
    assert "Period: 10000000\n" in profile.header and notes(log, "allows only 100 Hz")
    assert profile.count > 10


def test_lockdown(out):
    if not (out / "lockdown.mode").exists():
        pytest.skip("this kernel has no lockdown")
    assert "[confidentiality]" in (out / "lockdown.mode").read_text()
    assert chain_share(result_of(out, "lockdown")[0]) > 0.95


def test_the_doctor_samples(out):
    assert (out / "doctor.status").read_text() == "0\n", (out / "doctor.json").read_text()
    checks = json.loads((out / "doctor.json").read_text())["checks"]
    assert [check["status"] for check in checks if check["check"] == "sampling"] == ["ok"]
