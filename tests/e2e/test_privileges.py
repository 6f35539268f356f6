"""Who keeps privilege, as /proc shows it; workers that die; and paths that other users control."""

import contextlib
import fcntl
import os
import re
import shutil
import signal
import stat
import sys
import time
from pathlib import Path

import pytest

import pprof
from attach import await_sampling, children_of, finish, release, steered
from harness import RATE, build, needs_root, run, started, wait_until
from hosts import CAPABILITIES, OTHER_USER, USER, as_user, chain_share, home_in
from shipping import Server, spool, stored
from symbols import split_off

pytest_plugins = ["host_fixtures"]
pytestmark = needs_root


def status_of(pid):
    return dict(re.findall(r"(\w+):[ \t]*(.*)", Path(f"/proc/{pid}/status").read_text()))


def assert_confined(pid):
    status = status_of(pid)
    assert "0" not in status["Uid"].split() + status["Gid"].split() + status["Groups"].split()
    assert {int(status.get(f"Cap{kind}", "0"), 16) for kind in ("Inh", "Prm", "Eff", "Amb")} == {0}
    assert (status.get("NoNewPrivs", "1"), status["Seccomp"]) == ("1", "2")
    limits = Path(f"/proc/{pid}/limits").read_text()
    assert re.search(r"Max core file size +0 +0 ", limits)
    assert re.search(r"Max file size +\d+ +\d+ ", limits)


def descriptors_of(pid):
    return [os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()]


def frozen_child(parent, name):
    """Stops a short-lived child at the first chance, once it has named itself."""
    def await_child():
        """It may live for less than the pause of wait_until, so this makes none."""
        children, until = Path(f"/proc/{parent}/task/{parent}/children"), time.monotonic() + 1
        while time.monotonic() < until:
            for pid in map(int, children.read_text().split()):
                if status_of(pid)["Name"] == name:
                    return pid
        raise ProcessLookupError

    def catch():
        with contextlib.suppress(OSError):
            pid = await_child()
            os.kill(pid, signal.SIGSTOP)
            if wait_until(lambda: status_of(pid)["State"][0] in "TZ", "a stop") and \
                    status_of(pid)["State"][0] == "T":
                return pid
    return wait_until(catch, name)


@pytest.mark.parametrize("under", [[], as_user(capabilities=CAPABILITIES)],
                         ids=["root", "capabilities"])
def test_workers_keep_nothing(under, users_oldflame, public):
    state = users_oldflame.state if under else public / "roots-state"
    with started(public / "chain", 100000) as target, Server() as server:
        server.answer = server.stall
        with users_oldflame.start("run", "-p", target.pid, "-d", "300ms", "-F", 499, "--state-dir",
                                  state, "--backend", f"http={server.url}", under=under) as agent:
            sampler = await_sampling(agent)
            wait_until(lambda: server.requests, "a request")
            assert_confined(sampler)
            assert_confined(children_of(agent.pid)["oldflame-ship"])
            assert str(state) not in descriptors_of(sampler)


def test_a_closer_inherits_no_way_to_the_stacks(warm_oldflame, tmp_path):
    """It is held up by an output that is never read."""
    os.mkfifo(fifo := tmp_path / "fifo")
    with open(os.open(fifo, os.O_RDWR | os.O_NONBLOCK), "wb", buffering=0) as pipe:
        while pipe.write(bytes(4096)):
            pass
        # The sampler reads an interpreter's memory for as long as it runs.
        with steered(sys.executable, "-uc", "print('ready')\nwhile True: pass") as target:
            with warm_oldflame.start("run", "-p", target.pid, "-d", "1s", "-F", 199, "-o", fifo,
                                     "--symbolize", "remote") as agent:
                sampler = await_sampling(agent)
                closer = wait_until(lambda: children_of(sampler).get("oldflame-close"), "a closer")
                wait_until(lambda: "pipe_w" in Path(f"/proc/{closer}/wchan").read_text(), "a write")
                assert_confined(closer)
                assert "perf_event" in Path(f"/proc/{sampler}/maps").read_text()
                assert "perf_event" not in Path(f"/proc/{closer}/maps").read_text()
                assert f"/proc/{target.pid}/mem" in descriptors_of(sampler)
                held = descriptors_of(closer)
                assert not [link for link in held if "perf_event" in link or link.endswith("/mem")]
                sockets = {link for link in held if link.startswith("socket:")}
                assert sockets and not sockets & set(descriptors_of(sampler))


@pytest.mark.kills_workers
@pytest.mark.parametrize("worker", ["oldflame-sample", "oldflame-open"])
def test_a_lasting_worker_that_dies_is_replaced(worker, warm_oldflame, program):
    script = f"echo ready; read line; {program('chain')} 600; true"
    with steered("sh", "-c", script) as target:
        with warm_oldflame.start("record", "-F", RATE, "-d", "100s", "-p", target.pid, "-o",
                                 warm_oldflame.output) as agent:
            await_sampling(agent)
            victim = wait_until(lambda: children_of(agent.pid).get(worker), worker)
            os.kill(victim, signal.SIGKILL)
            wait_until(lambda: children_of(agent.pid).get(worker) != victim, "its end")
            waits_in = Path(f"/proc/{await_sampling(agent)}/wchan")
            wait_until(lambda: "poll" in waits_in.read_text(), "the full rings to be drained")
            finish(target)
            assert agent.wait(timeout=60) == 0
    profile = pprof.read(warm_oldflame.output)
    assert chain_share(profile) > 0.98
    assert profile.cpu_seconds == pytest.approx(0.6, rel=0.2)


@pytest.mark.kills_workers
def test_a_closer_that_dies_costs_one_window(oldflame, program):
    with started(program("chain"), 100000) as target:
        with oldflame.start("run", "-p", target.pid, "-d", "500ms", "-F", 499) as agent:
            os.kill(frozen_child(await_sampling(agent), "oldflame-close"), signal.SIGKILL)
            before = len(stored(oldflame, "history"))
            wait_until(lambda: len(stored(oldflame, "history")) > before, "the next window")
    assert pprof.read(stored(oldflame, "history")[-1]).count > 0


def test_a_shipper_that_dies_loses_nothing(warm_oldflame, program):
    with steered(program("lives"), "waits_then_spins", 100000) as target, Server() as server:
        release(target)
        server.answer = server.stall
        with warm_oldflame.start("run", "-p", target.pid, "-d", "300ms", "--backend",
                                 f"http={server.url}") as agent:
            wait_until(lambda: server.requests, "a request")
            server.answer = lambda request: 200
            os.kill(children_of(agent.pid)["oldflame-ship"], signal.SIGKILL)
            wait_until(lambda: len(server.requests) > 1, "another try")
    assert server.bodies[1] == server.bodies[0]


@pytest.mark.parametrize("under", [[], as_user(capabilities=CAPABILITIES)],
                         ids=["root", "capabilities"])
@pytest.mark.parametrize("planted", ["own file", "link to a secret", "FIFO", "link to a device"])
def test_a_debuglink_leads_only_to_what_its_owner_can_read(planted, under, users_oldflame, public):
    """The secret is the right debug file, so nothing but the check of rights keeps it out."""
    home, vault = home_in(public, OTHER_USER), home_in(public, 0, 0o700)
    program = build(home / "chain", "chain.c", f"-Wl,--build-id=0x{os.urandom(20).hex()}")
    secret = split_off(program, vault / "chain.debug", link=True)
    secret.chmod(0o600)
    os.chown(program, OTHER_USER, OTHER_USER)
    beside = home / "chain.debug"
    if planted == "own file":
        shutil.copy(secret, beside)
    elif planted == "FIFO":
        os.mkfifo(beside)
    else:
        beside.symlink_to(secret if planted == "link to a secret" else "/dev/zero")
    os.chown(beside, OTHER_USER, OTHER_USER, follow_symlinks=False)
    state = [] if under else ["--state-dir", public / "roots-state"]
    with started(*as_user(OTHER_USER), program, 100000) as target:
        profile = users_oldflame.record("-d", "300ms", "-p", target.pid, *state, under=under)
    # Without CAP_SETUID the agent cannot act as the owner, and reads only what it could anyway.
    is_named = planted == "own file" and not under
    assert (profile.share(lambda sample: "spin" in sample.names) > 0) == is_named
    assert profile.share(lambda sample: sample.whole) > 0.9


@pytest.fixture
def shared(tmp_path):
    """Another user's folder, beside one of root's that holds a file."""
    (tmp_path / "roots").mkdir()
    (tmp_path / "roots/precious").write_text("precious")
    (tmp_path / "theirs").mkdir()
    os.chown(tmp_path / "theirs", USER, USER)
    yield tmp_path / "theirs"
    assert [path.name for path in (tmp_path / "roots").iterdir()] == ["precious"]
    assert (tmp_path / "roots/precious").read_text() == "precious"


def plant_link(path, target):
    path.symlink_to(target)
    os.chown(path, USER, USER, follow_symlinks=False)


@pytest.mark.parametrize("planted", ["link", "FIFO"])
def test_what_another_user_put_at_the_output_is_replaced(planted, warm_oldflame, shared):
    if planted == "link":
        plant_link(shared / "out", "../roots/precious")
    else:
        os.mkfifo(shared / "out")
        os.chown(shared / "out", USER, USER)
    assert warm_oldflame("record", "-o", shared / "out", "--", "true").returncode == 0
    assert stat.S_ISREG((shared / "out").lstat().st_mode)


PLACES = {"output": "--output={}/precious", "metrics": "--metrics-file={}/precious",
          "dir": "--backend=dir={}", "new dir": "--backend=dir={}/new/er",
          "state": "--state-dir={}/state"}


def record_in(oldflame, place, folder):
    backend = [f"--backend=dir={oldflame.folder}/sent"] if place == "state" else []
    return oldflame("record", "--symbolize=remote", "--symbolize-time=1ms", *backend,
                    PLACES[place].format(folder), "--", "true")


@pytest.mark.parametrize("way", ["to root's folder", "to their own", "behind root's link",
                                 "a second name of root's link"])
@pytest.mark.parametrize("place", PLACES)
def test_root_follows_no_link_that_another_user_could_have_put(place, way, oldflame, shared):
    (shared / "own").mkdir()
    os.chown(shared / "own", USER, USER)
    start, roots_link = shared / "link", shared.parent / "link"
    if way == "a second name of root's link":
        roots_link.symlink_to(shared.parent / "roots")
        os.link(roots_link, start, follow_symlinks=False)
    else:
        plant_link(start, "own" if way == "to their own" else "../roots")
    if way == "behind root's link":
        roots_link.symlink_to(start)
        start = roots_link
    done = record_in(oldflame, place, start)
    assert done.returncode in (1, 75) and "another user's link" in done.stderr
    assert not list((shared / "own").iterdir())


@pytest.mark.parametrize("place", PLACES)
def test_roots_own_links_are_followed(place, oldflame, shared, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "second").symlink_to("real")
    (shared / "first").symlink_to(f"/proc/self/root{tmp_path}/second")
    done = record_in(oldflame, place, shared / "first")
    assert (done.returncode, done.stderr) == (0, "") and list((tmp_path / "real").iterdir())


def test_the_metrics_file_is_written_through_roots_link_only(oldflame, shared, tmp_path):
    plant_link(shared / "theirs.prom", "../roots/precious")
    (shared / "roots.prom").symlink_to("../real.prom")
    for name in ("theirs.prom", "roots.prom"):
        oldflame.record("--metrics-file", shared / name, "--", "true")
    assert not (shared / "theirs.prom").is_symlink()
    assert "oldflame_windows_total 2" in (tmp_path / "real.prom").read_text()


@pytest.mark.parametrize("kind", ["dir", "http"])
def test_no_shipper_is_root(kind, oldflame, tmp_path):
    """It is held up by the lock of its queue. Only root can use the folder and the token."""
    profile = spool(oldflame)
    (tmp_path / "out").mkdir(0o700)
    (tmp_path / "token").write_text("a-token")
    (tmp_path / "token").chmod(0o600)
    with Server() as server, (oldflame.state / "b.spool.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        backend = "dir=out" if kind == "dir" else f"http={server.url} bearer-token-file=token"
        with oldflame.start("flush", f"--backend={backend} name=b") as agent:
            def waiting_shipper():
                writer = children_of(agent.pid).get("oldflame-write", agent.pid)
                pid = children_of(writer).get("oldflame-ship")
                return pid and re.search(rf"-> FLOCK .* {pid} ", Path("/proc/locks").read_text()) \
                    and pid
            assert_confined(wait_until(waiting_shipper, "a shipper"))
            fcntl.flock(lock, fcntl.LOCK_UN)
            assert agent.wait(timeout=60) == 0
    assert server.bodies + [path.read_bytes() for path in tmp_path.glob("out/*")] == [profile]
    assert all(request.headers["Authorization"] == "Bearer a-token" for request in server.requests)


@pytest.mark.parametrize("state, complaint", [
    ("astray", "Permission denied"), ("astray/state", "Permission denied"),
    (".", "is another user's"), ("open", "others can write")])
def test_the_state_directory_is_ours_alone(state, complaint, oldflame, shared):
    plant_link(shared / "astray", "../roots")
    run("mkdir", "-m", "777", shared / "open")
    done = oldflame("record", "--state-dir", shared / state, "--backend",
                    f"dir={oldflame.folder}/sent", "--", "true")
    assert done.returncode == 1 and complaint in done.stderr
    assert list(shared.rglob("spool")) == []
