"""Other users than root, and small limits. The guest's cases cover the sysctls."""

import os
import shlex
import shutil

import pytest

import pprof
from harness import OWN_PID_NAMESPACE, needs_root, started
from hosts import (CAPABILITIES, OTHER_USER, PARANOID, USER, as_user, chain_share, home_in,
                   needs_user_events, notes, record_verbosely as record)

pytest_plugins = ["host_fixtures"]
pytestmark = needs_root
SMALL_LIMITS = ["sh", "-c", 'ulimit -l 64 && ulimit -n 48 && exec "$@"', "-"]


def spinner(public, uid, name="chain"):
    """A program that only its owner can read."""
    path = home_in(public, uid, 0o700) / name
    os.chown(shutil.copy(public / "chain", path), uid, uid)
    return shlex.join(["nice", "-n", "-10", *as_user(uid), str(path), "100000"])


def host_with(*spinners, setup=":"):
    """A PID namespace in which these commands run in the background."""
    background = "".join(f"{command} & until grep -q '^Name:.\\(chain\\|other\\)' /proc/$!/status; "
                         "do sleep 0.01; done; " for command in spinners)
    return [*OWN_PID_NAMESPACE, "sh", "-c", f'{setup}; {background} "$@"; exit $?', "-"]


@needs_user_events
@pytest.mark.parametrize("limits", [[], SMALL_LIMITS], ids=["plain", "small limits"])
def test_an_ordinary_user_profiles_a_command(limits, users_oldflame, public):
    profile, stderr = record(users_oldflame, "--", public / "chain", 150,
                             under=[*limits, *as_user()])
    assert chain_share(profile) > 0.98
    assert len(notes(stderr, "time in the kernel is left out")) == (PARANOID == 2)
    if limits:
        assert len(notes(stderr, "KiB of each stack is copied")) == 1


@needs_user_events
@pytest.mark.skipif(PARANOID < 1, reason="ordinary users may sample the whole host")
@pytest.mark.parametrize("setup", [":", "mount -o remount,hidepid=2 /proc"])
def test_an_ordinary_users_host_is_their_own_processes(setup, users_oldflame, public):
    host = host_with(spinner(public, USER), spinner(public, OTHER_USER, "other"),
                     setup=setup)
    profile, stderr = record(users_oldflame, "-d", "600ms", under=[*host, *as_user()])
    assert {sample.comm for sample in profile.samples if sample.count} == {"chain"}
    assert chain_share(profile) > 0.98
    assert len(notes(stderr, "only this user's processes")) == 1


@needs_user_events
def test_another_users_process_is_refused_with_the_remedy(users_oldflame, public):
    with started(public / "chain", 100000) as target:
        done = users_oldflame("record", "-p", target.pid, under=as_user())
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1 and "; run as root" in done.stderr


def test_a_hidden_process_is_not_called_absent(users_oldflame):
    host = host_with(setup="mount -o remount,hidepid=2 /proc")
    done = users_oldflame("record", "-p", 1, under=[*host, *as_user()])
    assert done.returncode == 1 and "/proc hides it; run as root" in done.stderr


def test_the_listed_capabilities_do_for_another_user(users_oldflame, public):
    host = host_with(spinner(public, OTHER_USER), setup="mount -o remount,hidepid=2 /proc")
    profile, stderr = record(users_oldflame, "-d", "600ms", "--include", "chain",
                             under=[*host, *as_user(capabilities=CAPABILITIES)])
    assert chain_share(profile) > 0.98
    assert notes(stderr, "run as root") == []


def test_the_listed_capabilities_do_for_root(warm_oldflame, public, tmp_path):
    kept = ",+".join(["-all", *CAPABILITIES.split(","), "setuid", "setgid", "chown", "kill",
                      "dac_override"])
    host = host_with(spinner(public, OTHER_USER))
    profile, stderr = record(warm_oldflame, "-d", "600ms", "--include", "chain", "--backend",
                             f"dir={tmp_path}/sent",
                             under=[*host, "setpriv", f"--bounding-set={kept}"])
    assert chain_share(profile) > 0.98
    assert notes(stderr, "run as root") == []
    assert pprof.read(*tmp_path.glob("sent/*.gz")).count == profile.count


def test_root_that_cannot_leave_root_does_not_start(oldflame):
    done = oldflame("record", "--", "true", under=["setpriv", "--bounding-set=-setuid"])
    assert done.returncode == 1 and "grant CAP_SETUID and CAP_SETGID" in done.stderr


def test_many_programs_under_few_descriptors(warm_oldflame, program, tmp_path):
    copies = [shutil.copy(program("chain"), tmp_path / f"copy{number}") for number in range(60)]
    profile, _ = record(warm_oldflame, "--backend", f"dir={tmp_path}/sent", "--", "sh", "-c",
                        "; ".join(f"{copy} 6" for copy in copies), under=SMALL_LIMITS)
    assert chain_share(profile) > 0.98
    named = profile.where(lambda sample: "spin" in sample.names)
    assert len({sample.labels["comm"] for sample in named.samples}) >= 58
