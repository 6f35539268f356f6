"""The folders that profiles are kept in: removed under a running agent, and closed to others."""

import re
import signal
import stat
import subprocess

import pytest

import pprof
from attach import await_sampling
from faults import stepper
from harness import ROOT, needs_root, started, wait_until
from hosts import USER, as_user, home_in, needs_user_events
from shipping import Server, flush, queue_symbols, read_metrics, spool, stored

pytest_plugins = ["host_fixtures"]
NO_NAMES = ["--symbolize=remote", "--symbolize-time=1ms"]


@pytest.fixture
def busy(program):
    """The options that profile a busy process in short windows."""
    with started(program("spin_forever")) as process:
        yield ["-p", process.pid, "-F", 199, "-d", "100ms", *NO_NAMES]


def stop(agent):
    agent.terminate()
    assert agent.wait(timeout=60) == 0


def profiles_in(folder):
    return sorted(folder.glob("*.pb.gz"))


def await_profiles(folder, count):
    wait_until(lambda: len(profiles_in(folder)) >= count, f"{count} profiles in {folder}")


def remove(folder):
    """As `rm -r` does, again if something new was put in it meanwhile."""
    wait_until(lambda: subprocess.run(["rm", "-r", folder], capture_output=True).returncode == 0,
               "the removal")


def rename(folder):
    folder.rename(folder.with_name("renamed"))


def replace(folder):
    rename(folder)
    folder.mkdir(0o755, exist_ok=True)


def losses(metrics):
    return {name: value for name, value in metrics.items() if value and re.search(
        "lost_windows|not_stored|worker_died|damaged|dropped", name)}


@pytest.mark.parametrize("accident", [remove, rename, replace])
@pytest.mark.parametrize("folder", ["state/history", "state"])
def test_the_history_is_made_again(folder, accident, oldflame, busy, tmp_path):
    history = oldflame.state / "history"
    with oldflame.start("run", *busy, "--metrics-file=m.prom") as agent:
        await_profiles(history, 2)
        accident(tmp_path / folder)
        await_profiles(history, 3)
        stop(agent)
    metrics, kept = read_metrics(tmp_path / "m.prom"), list(tmp_path.rglob("*.pb.gz"))
    assert not losses(metrics) and metrics["windows_total"] >= len(profiles_in(history)) + 2
    if accident != remove:
        assert metrics["samples_total"] == pprof.read(*kept).count
    assert oldflame("report").returncode == 0


@pytest.mark.parametrize("folder", ["state/spool", "state", "above"])
def test_a_backend_gets_the_windows_after_a_removal(folder, oldflame, busy, tmp_path):
    out, metrics = tmp_path / "above/out", tmp_path / "above/metrics/m.prom"
    metrics.parent.mkdir(parents=True)
    with oldflame.start("run", *busy, f"--backend=dir={out}", f"--metrics-file={metrics}",
                        "-o", tmp_path / "above/last.pb.gz", umask=0o77) as agent:
        await_profiles(out, 1)
        remove(tmp_path / folder)
        await_profiles(out, len(profiles_in(out)) + 3)
        stop(agent)
    assert read_metrics(metrics)["windows_total"] >= 3 and (tmp_path / "above/last.pb.gz").exists()
    assert metrics.parent.stat().st_mode & stat.S_IXOTH, "node_exporter must get in"
    assert not stored(oldflame, "spool")


@pytest.mark.parametrize("folder", ["history", "spool"])
def test_a_clock_that_jumps_a_year_ages_nothing(folder, oldflame, busy):
    step, place = stepper(oldflame), oldflame.state / folder
    with Server(lambda request: 503) as server, oldflame.start(
            "run", *busy, f"--{folder}-age=100s", stderr=subprocess.DEVNULL,
            *[f"--backend=http={server.url}"] * (folder == "spool")):
        await_profiles(place, 2)
        before = {path.name[:20] for path in profiles_in(place)}
        step(365 * 86400)
        # Ages are looked at a hundred times in each, or more often.
        await_profiles(place, len(before) + 25)
    assert before <= {path.name[:20] for path in profiles_in(place)}


def test_the_cache_of_names_is_made_again(oldflame, program):
    cache = oldflame.state / "symbols"
    with started(program("spin_forever")) as target, \
            oldflame.start("run", "-p", target.pid, "-F", 199, "-d", "200ms"):
        await_profiles(oldflame.state / "history", 1)
        remove(cache)
        wait_until(lambda: list(cache.glob("[!.]*")), "a cached table")


def test_a_command_may_remove_the_folders_of_its_profile(oldflame, tmp_path):
    (tmp_path / "build").mkdir()
    done = oldflame("record", *NO_NAMES, "-o", "build/out.pb.gz", "--backend=dir=sent", "--",
                    "rm", "-r", "build", oldflame.state)
    assert (done.returncode, done.stderr) == (0, "")
    [sent] = profiles_in(tmp_path / "sent")
    assert sent.read_bytes() == (tmp_path / "build/out.pb.gz").read_bytes()


def test_the_lock_is_taken_again(oldflame, busy):
    with oldflame.start("run", *busy):
        await_profiles(oldflame.state / "history", 1)
        remove(oldflame.state)
        await_profiles(oldflame.state / "history", 2)
        done = oldflame("run", *busy, timeout=30)
    assert done.returncode == 1 and "another oldflame" in done.stderr


def test_an_agent_rests_while_another_has_its_lock(oldflame, busy, tmp_path):
    history, log = oldflame.state / "history", tmp_path / "log"
    with log.open("w") as stderr, oldflame.start("run", *busy, stderr=stderr) as first:
        await_profiles(history, 1)
        first.send_signal(signal.SIGSTOP)
        remove(oldflame.state)
        with oldflame.start("run", *busy) as second:
            await_sampling(second)
            first.send_signal(signal.SIGCONT)
            wait_until(lambda: "resting for now" in log.read_text(), "the first to give way")
            stop(second)
        await_profiles(history, len(profiles_in(history)) + 3)


@pytest.mark.parametrize("folder", ["history", "spool"])
def test_the_metrics_count_only_what_was_stored(folder, oldflame, busy, tmp_path):
    """A file in the folder's place is nothing that oldflame may remove."""
    path, place = tmp_path / "m.prom", oldflame.state / folder
    backend = ["--backend=dir=out name=b"] if folder == "spool" else []

    def await_more(name, count):
        goal = read_metrics(path).get(name, 0) + count
        return wait_until(lambda: (now := read_metrics(path)).get(name, 0) >= goal and now, name)
    with oldflame.start("run", *busy, *backend, f"--metrics-file={path}",
                        stderr=subprocess.DEVNULL):
        wait_until(path.exists, "metrics")
        wait_until(lambda: subprocess.run(["sh", "-c", 'rm -r "$0" && : >"$0"', place],
                                          capture_output=True).returncode == 0, "the accident")
        before, after = await_more("lost_windows_total", 2), await_more("lost_windows_total", 2)
        for name in ("windows_total", "samples_total", "last_window_timestamp_seconds"):
            assert after[name] == before[name]
        assert after['lost_samples_total{reason="not_stored"}'] > 0
        assert not backend or after['deliveries_total{backend="b",result="not_stored"}'] >= 4
        place.unlink()
        await_more("windows_total", 2)


def test_the_history_may_be_moved_and_linked_to(oldflame, busy, tmp_path):
    history = oldflame.state / "history"
    record = ["record", "--keep-history", *busy]
    assert oldflame(*record).returncode == 0
    history.rename(tmp_path / "larger-disk")
    history.symlink_to(tmp_path / "larger-disk")
    assert oldflame(*record).returncode == 0
    assert len(profiles_in(tmp_path / "larger-disk")) == 2


@pytest.mark.parametrize("file", ["oldflame-record.service", "oldflame.cron"])
def test_the_timer_and_the_cron_job_add_to_the_history(file, oldflame, busy):
    text = (ROOT / "packaging/service" / file).read_text()
    arguments = re.search(r"^[^#\n]*/usr/bin/oldflame (.*)", text, re.M)[1].split()
    too_old = oldflame.state / "history/20200101T000000.000Z-1000ms-00000000.v1.pb.gz"
    too_old.parent.mkdir()
    too_old.touch()
    for _ in range(2):
        done = oldflame(*arguments, "--random-delay=0", *busy)
        assert (done.returncode, done.stderr) == (0, "")
    kept = stored(oldflame, "history")
    assert len(kept) == 2 and too_old not in kept and not profiles_in(oldflame.folder)
    folded = oldflame("report", "--format=folded").stdout
    sampled = [row for row in folded.splitlines() if "[unsampled]" not in row]
    assert sum(int(row.split()[-1]) for row in sampled) == pprof.read(*kept).count


def test_the_timer_adds_nothing_to_the_history_of_a_running_service(oldflame, busy):
    with oldflame.start("run", *busy) as agent:
        await_sampling(agent)
        done = oldflame("record", "--keep-history", *busy)
    assert done.returncode == 1 and "another oldflame" in done.stderr


def modes_under(*folders):
    return {stat.filemode(path.stat().st_mode)
            for folder in folders for path in [folder, *folder.rglob("*")]}


@pytest.mark.parametrize("umask", [0, 0o777])
@pytest.mark.parametrize("user", [pytest.param("root", marks=needs_root),
                                  pytest.param("ordinary", marks=[needs_root, needs_user_events])])
def test_profiles_are_private_under_any_umask(user, umask, users_oldflame, public):
    oldflame, home = users_oldflame, home_in(public, USER if user == "ordinary" else 0)
    state = home / "state"
    options = {"umask": umask, "under": as_user() if user == "ordinary" else []}
    record = ["record", *NO_NAMES, f"--state-dir={state}"]
    with Server(listening=False) as down:
        done = oldflame(*record, f"--backend=dir={home}/new/out", f"--backend=http={down.url}",
                        "-o", home / "out.pb.gz", "--", "true", **options)
    assert done.returncode == 75 and done.stderr.count("\n") == 1, done.stderr
    assert oldflame(*record, "--keep-history", "--", "true", **options).returncode == 0
    assert len(list(home.rglob("*.pb.gz"))) == 4
    assert modes_under(home / "new", home / "out.pb.gz", state / "spool", state / "history") == {
        "drwx------", "-rw-------"}


@pytest.mark.parametrize("mode, expected", [(0o755, {"drwx------", "-rw-------"}),
                                            (0o2750, {"drwxr-s---", "-rw-r-----"})])
def test_only_a_set_group_id_folder_shares_its_files(mode, expected, oldflame, tmp_path):
    spool(oldflame)
    queue_symbols(oldflame, "ab12", b"symbols")
    (out := tmp_path / "out").mkdir()
    out.chmod(mode)
    flush(oldflame, "dir=out")
    assert len(list(out.iterdir())) == 2 and modes_under(*out.iterdir()) == expected


@needs_root
@pytest.mark.parametrize("is_shared", [False, True])
def test_an_open_state_directory_keeps_the_worker_user_out(is_shared, cold_oldflame, public):
    """One that other programs use as well must keep its mode."""
    oldflame = cold_oldflame
    oldflame.state = home_in(public, 0)
    oldflame.env["OLDFLAME_STATE_DIR"] = str(oldflame.state)
    earlier = spool(oldflame)
    if is_shared:
        (oldflame.state / "notes").touch()
    with Server(listening=False) as server:
        backend = f"http={server.url}"
        assert oldflame("record", *NO_NAMES, f"--backend={backend} name=b", "--",
                        "true").returncode == 75
        worker = as_user((oldflame.state / "spool").stat().st_uid)
        for path in stored(oldflame, "spool"):
            assert subprocess.run([*worker, "cat", path], capture_output=True).returncode == 1
        assert stat.S_IMODE(oldflame.state.stat().st_mode) == (0o755 if is_shared else 0o700)
        server.listen()
        flush(oldflame, backend)
    assert len(server.bodies) == 2 and server.bodies[0] == earlier


@needs_root
def test_a_new_worker_user_takes_over_the_spool(oldflame):
    """With no more capabilities than the service has."""
    allowed = re.findall(r"\bCAP_(\w+)", (ROOT / "packaging/service/hardening").read_text())
    under = ["setpriv", "--bounding-set=-all" + "".join(f",+{name.lower()}" for name in allowed)]
    with Server(listening=False) as server:
        assert oldflame("record", *NO_NAMES, f"--backend=http={server.url} name=b", "--",
                        "true").returncode == 75
        (oldflame.state / "spool").chmod(0o755)
        server.listen()
        flush(oldflame, f"http={server.url}", "--user=daemon", under=under)
    assert len(server.bodies) == 1 and modes_under(oldflame.state / "spool") == {"drwx------"}


@needs_root
def test_a_reload_with_another_worker_user_loses_no_window(oldflame, busy, tmp_path):
    history, config = oldflame.state / "history", tmp_path / "config"
    config.write_text("user = nobody\n")
    with oldflame.start("run", *busy, "-c", config, "--metrics-file=m.prom") as agent:
        await_profiles(history, 1)
        config.write_text("user = daemon\n")
        agent.send_signal(signal.SIGHUP)
        await_profiles(history, len(profiles_in(history)) + 3)
        stop(agent)
    assert {path.owner() for path in history.iterdir()} == {"daemon"}
    assert not losses(read_metrics(tmp_path / "m.prom"))


def test_run_tells_of_a_queue_that_no_backend_takes(oldflame, busy, tmp_path):
    spool(oldflame, backend="former")
    with oldflame.start("run", *busy, "--backend=dir=out", stderr=subprocess.PIPE) as agent:
        await_profiles(tmp_path / "out", 1)
        stop(agent)
        assert b"add name=former to a backend" in agent.stderr.read()
