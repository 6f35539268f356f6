"""Time goes where it was spent: periodic work, short processes, and what cannot be sampled."""

import re
import shutil

import pytest

import pprof
from attach import await_sampling, recording, release, steered
from harness import OLDFLAME, OWN_PID_NAMESPACE, needs_root, new_cgroup, run
from hosts import as_user, needs_user_events

pytest_plugins = ["host_fixtures"]

STORM = "for i in $(seq 700); do /bin/true; echo x | md5sum >/dev/null; done"
# The CPU time of a script and its children, as wait4 gives it.
TIMED = ["/usr/bin/time", "-f", "%U %S", "-o", "times", "sh", "-c"]


def assert_jobs_are_weighed_rightly(profile, printed):
    spent = {job: int(ns) / 1e9 for job, ns in re.findall(r"(job_\d) (\d+)", printed)}
    found = {job: profile.where(lambda s: job in s.names).cpu_seconds for job in spent}
    assert len(spent) == 4 and found == pytest.approx(spent, rel=0.3)
    assert sum(found.values()) == pytest.approx(sum(spent.values()), rel=0.1)


# So that the jobs get their share of a busy machine.
IN_TIME = ["nice", "-n", -15]


@needs_root
@pytest.mark.parametrize("hz, period_us, rounds, percent", [
    pytest.param(999, 1e6 / 999, 2500, 100, id="the period of -F", marks=pytest.mark.alone),
    pytest.param(400, 10000, 1500, 40, id="10 ms"),
    pytest.param(19, 1e6, 100, 8, id="1 s", marks=pytest.mark.long),
    pytest.param(99, 1e5, 200, 8, id="100 ms", marks=pytest.mark.long)])
# Other tests' cgroup events stretch the timers of whole CPUs, and so widen the scatter.
@pytest.mark.parametrize("mode", [pytest.param("command", marks=pytest.mark.alone), "cgroup",
                                  pytest.param("host", marks=pytest.mark.alone)])
def test_periodic_work_is_weighed_rightly(mode, hz, period_us, rounds, percent, warm_oldflame,
                                          program):
    jobs = " ".join(map(str, [*IN_TIME, program("periodic"), period_us, rounds, percent]))
    record = f"{OLDFLAME} record -F {hz} -o {warm_oldflame.output}"
    beside = f"-d 1h & sleep 0.3; (ENTER; exec {jobs}); kill $!; wait $!"
    with new_cgroup("cgroup2") as cgroup:
        script = {"command": f"{record} -- {jobs}",
                  "host": f"{record} {beside}".replace("ENTER", ":"),
                  "cgroup": f"{record} --cgroup {cgroup} {beside}".replace(
                      "ENTER", f"echo 0 >{cgroup}/below/cgroup.procs")}[mode]
        printed = run(*OWN_PID_NAMESPACE, "sh", "-c", script, env=warm_oldflame.env)
    assert_jobs_are_weighed_rightly(pprof.read(warm_oldflame.output), printed)


@needs_root
@needs_user_events
@pytest.mark.alone
def test_periodic_work_of_an_ordinary_user(users_oldflame, program):
    jobs = shutil.copy(program("periodic"), users_oldflame.folder)
    # Each pre-emption shifts a thread's own timer, so many periods must pass between two.
    done = users_oldflame("record", "-F", 2000, "-o", "out", "--", jobs, 500, 8000,
                          under=[*IN_TIME, *as_user()])
    assert_jobs_are_weighed_rightly(pprof.read(users_oldflame.folder / "out"), done.stdout)


def assert_storm_is_seen(profile, folder, least_sampled):
    used = sum(map(float, (folder / "times").read_text().split()))
    assert profile.total_seconds == pytest.approx(used, rel=0.1)
    unsampled = profile.where(lambda sample: "[unsampled]" in sample.names)
    assert all((sample.names, sample.count) == (["[unsampled]"], 0) for sample in unsampled.samples)
    assert profile.cpu_seconds / profile.total_seconds > least_sampled
    assert profile.where(comm="md5sum").count > 20 and profile.where(comm="true").count > 10
    assert profile.share(lambda sample: sample.whole) > 0.9, profile.describe()


def record_storm(oldflame, attaches, under=()):
    if not attaches:
        return oldflame.record("--", *TIMED, STORM, under=under)
    script = 'echo ready; read go; "$@"; echo done; read go'
    with steered(*under, "sh", "-c", script, "sh", *TIMED, STORM, cwd=oldflame.folder) as target:
        with recording(oldflame, "-p", target.pid, under=under):
            release(target)
            assert target.stdout.readline() == b"done\n"
    return pprof.read(oldflame.output)


@needs_root
@pytest.mark.parametrize("attaches", [False, True], ids=["command", "-p"])
def test_short_processes(attaches, warm_oldflame):
    assert_storm_is_seen(record_storm(warm_oldflame, attaches), warm_oldflame.folder, 0.85)


@needs_root
@needs_user_events
@pytest.mark.parametrize("attaches", [False, True], ids=["command", "-p"])
def test_short_processes_of_an_ordinary_user(attaches, users_oldflame):
    """Most of their time is the kernel's, which such a user may not sample."""
    profile = record_storm(users_oldflame, attaches, as_user())
    assert_storm_is_seen(profile, users_oldflame.folder, 0.1)


@needs_root
@needs_user_events
def test_an_ordinary_user_sees_all_parts_of_short_processes(users_oldflame, program):
    """Each lives for a period and a half, so its own timer would always fire in the same job."""
    jobs = shutil.copy(program("periodic"), users_oldflame.folder)
    done = users_oldflame("record", "-F", 199, "-o", "out", "--", "sh", "-c",
                          f"for i in $(seq 400); do {jobs} 7500 1; done", under=as_user())
    profile = pprof.read(users_oldflame.folder / "out")
    for job in ("job_0", "job_1", "job_2", "job_3"):
        spent = sum(map(int, re.findall(job + r" (\d+)", done.stdout))) / 1e9
        assert profile.where(lambda s: job in s.names).cpu_seconds == pytest.approx(spent, rel=0.4)


def test_an_older_child_is_not_the_targets(warm_oldflame, program):
    older = f"({program('chain')} 500; echo ready; read go) <&3"
    script = f"exec 3<&0; {older} & wait; {program('chain')} 600; echo done; read go"
    with steered("sh", "-c", script) as target:
        with recording(warm_oldflame, "-p", target.pid):
            release(target)
            assert target.stdout.readline() == b"done\n"
    assert pprof.read(warm_oldflame.output).total_seconds == pytest.approx(0.6, rel=0.2)


@needs_root
@needs_user_events
def test_windows_add_up_to_the_time_used(users_oldflame):
    script = 'echo ready; read go; "$@"; echo done; read go'
    with steered(*as_user(), "sh", "-c", script, "sh", *TIMED, STORM,
                 cwd=users_oldflame.folder) as target:
        with users_oldflame.start("run", "-d", "300ms", "-p", target.pid, "--backend", "dir=out",
                                  under=as_user()) as agent:
            await_sampling(agent)
            release(target)
            assert target.stdout.readline() == b"done\n"
            agent.terminate()
            assert agent.wait(timeout=60) == 0
    profile = pprof.read(*(users_oldflame.folder / "out").rglob("*.pb.gz"))
    used = sum(map(float, (users_oldflame.folder / "times").read_text().split()))
    assert profile.total_seconds == pytest.approx(used, rel=0.1)
