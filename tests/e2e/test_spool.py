"""Nothing is lost, and nothing is sent twice, whatever the server or the disk does."""

import email.utils
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

import pprof
from harness import OLDFLAME, USES_HOST_LIBCURL, build, needs_root, run, started, wait_until
from shipping import Server, flush, in_turn, read_metrics, spool, stored

KILL_ROUNDS = int(os.environ.get("TEST_KILL_ROUNDS", 20))


@pytest.fixture
def busy(tmp_path):
    """The options that profile a busy process in short windows, with no time spent on names."""
    with started(build(tmp_path / "spin", "spin_forever.c")) as process:
        yield ["-p", process.pid, "-F", 199, "-d", "300ms", "--symbolize=remote",
               "--symbolize-time=1ms"]


def name_of(request):
    return request.headers["Idempotency-Key"].strip('"')


def test_the_spool_goes_out_oldest_first(oldflame):
    profiles = [spool(oldflame, age=age) for age in (10, 30, 20)]
    with Server() as server:
        flush(oldflame, f"http={server.url}")
        flush(oldflame, f"http={server.url}")
    assert server.bodies == [profiles[1], profiles[2], profiles[0]]
    assert stored(oldflame, "spool") == []


@pytest.mark.parametrize("answer", [None, 301, 401, 403, 404, 408, 429, 500, 502, 503, 504])
def test_a_setback_keeps_the_profile(oldflame, answer):
    profile = spool(oldflame)
    with Server(in_turn(answer, 200)) as server:
        messages = flush(oldflame, f"http={server.url}", status=75)
        assert "stay in the spool" in messages and messages.count("\n") == 1
        flush(oldflame, f"http={server.url}")
    assert server.bodies == [profile, profile]


def test_a_refused_profile_stays_readable(oldflame, tmp_path):
    spool(oldflame, age=20)
    spool(oldflame, age=10)
    with Server(in_turn((413, {}, b"too big\r\n"), 200)) as server:
        messages = flush(oldflame, f"http={server.url}", "--metrics-file", "m.prom", status=1)
    [kept] = stored(oldflame, "refused")
    assert "HTTP 413 (too big); raise the server's limit" in messages and str(kept) in messages
    assert pprof.read(kept).count == 3
    metrics = read_metrics(tmp_path / "m.prom")
    assert metrics['deliveries_total{backend="b",result="refused"}'] == 1
    assert metrics['deliveries_total{backend="b",result="delivered"}'] == 1


@pytest.mark.skipif(not USES_HOST_LIBCURL, reason="the portable binary has its own libcurl")
def test_libcurl_is_loaded_only_for_a_server(oldflame):
    if "[libcurl." in run("readelf", "--dynamic", OLDFLAME):
        pytest.skip("this build was told to link libcurl")
    profile = spool(oldflame)
    # The shipper has no privilege, and would pass over a folder that it may not read.
    with tempfile.TemporaryDirectory() as folder, Server() as server:
        os.chmod(folder, 0o755)
        Path(folder, "libcurl.so.4").touch()
        broken = {**oldflame.env, "LD_LIBRARY_PATH": folder}
        done = oldflame("record", "-o", "out", "--", "true", env=broken)
        assert (done.returncode, done.stderr) == (0, "")
        assert "install libcurl" in flush(oldflame, f"http={server.url}", status=75, env=broken)
        flush(oldflame, f"http={server.url}")
    assert server.bodies == [profile]


def test_a_profile_that_breaks_the_server_blocks_no_others(oldflame):
    poison = spool(oldflame, age=100)
    with Server(lambda request: 500 if request.body == poison else 200) as server:
        for age, status in [(30, 75), (20, 75), (10, 1)]:
            good = spool(oldflame, age=age)
            flush(oldflame, f"http={server.url}", status=status)
            assert server.bodies.count(good) == 1
    assert [path.read_bytes() for path in stored(oldflame, "refused")] == [poison]


def test_a_server_that_fails_everything_costs_nothing(oldflame):
    for age in (10, 20, 30):
        spool(oldflame, age=age)
    with Server(lambda request: 500) as server:
        for _ in range(5):
            flush(oldflame, f"http={server.url}", status=75)
    assert len(stored(oldflame, "spool")) == 3


def test_a_backlog_keeps_pace_with_a_rate_limit(oldflame):
    profiles = [spool(oldflame, age=age) for age in (20, 10)]
    with Server(in_turn(200, 429, 200)) as server:
        flush(oldflame, f"http={server.url}")
    assert server.bodies == [profiles[0], profiles[1], profiles[1]]


@pytest.mark.parametrize("kind", ["http", "pyroscope", "dir"])
def test_damaged_entries_stop_nothing(oldflame, tmp_path, kind):
    for age in (50, 40, 30, 20, 10):
        spool(oldflame, age=age)
    cut, flipped, link, pipe, _ = stored(oldflame, "spool")
    cut.write_bytes(b"")
    flipped.write_bytes(flipped.read_bytes()[::-1])
    link.rename(tmp_path / "elsewhere")
    link.symlink_to(tmp_path / "elsewhere")
    pipe.unlink()
    os.mkfifo(pipe)
    later_format = cut.with_name(cut.name.replace(".v1.", ".v2."))
    later_format.write_text("left alone")
    with Server() as server:
        messages = flush(oldflame, f"{kind}={'out' if kind == 'dir' else server.url}", status=1)
    assert messages.count("it is damaged") == 4
    assert len(server.requests) + len(list(tmp_path.glob("out/*"))) == 1
    assert stored(oldflame, "spool") == [later_format]
    assert [path.name for path in stored(oldflame, "damaged")] == [
        path.name for path in (cut, flipped, link, pipe)]


def test_damaged_entries_are_kept_within_the_historys_bounds(oldflame):
    """Their age counts from when they were set aside."""
    for days in (12, 11, 10):
        spool(oldflame, age=days * 86400, content=bytes([days]) * 1000)
    for path in stored(oldflame, "spool"):
        path.write_bytes(path.read_bytes()[1:])
    messages = flush(oldflame, "dir=out", "--history-size=2K", status=1)
    kept = stored(oldflame, "damaged")
    assert [path.read_bytes() for path in kept] == [b"\x0b" * 999, b"\x0a" * 999]
    assert str(kept[0]) in messages


def test_an_old_profile_is_still_there_after_it_is_refused(oldflame):
    profile = spool(oldflame, age=10 * 86400)
    with Server(lambda request: 400) as server:
        flush(oldflame, f"http={server.url}", status=1)
    assert [path.read_bytes() for path in stored(oldflame, "refused")] == [profile]


def test_a_profile_that_cannot_be_set_aside_stays_in_the_spool(oldflame):
    profile = spool(oldflame)
    with Server(lambda request: (oldflame.state / "refused").rmdir() or 400) as server:
        assert "cannot set a profile aside" in flush(oldflame, f"http={server.url}", status=1)
    assert [path.read_bytes() for path in stored(oldflame, "spool")] == [profile]


def test_flushes_at_once_send_each_profile_once(oldflame):
    # Ages a second apart would give one profile twice if the clock ticked between them.
    profiles = [spool(oldflame, age=60 * minutes) for minutes in range(30)]
    with Server(lambda request: time.sleep(0.005) or 200) as server:
        command = [OLDFLAME, "flush", "--backend", f"http={server.url} name=b"]
        flushes = [subprocess.Popen(command, env=oldflame.env) for _ in range(4)]
        assert [process.wait() for process in flushes] == [0] * 4
    assert Counter(server.bodies) == Counter(profiles)


def test_another_destination_does_not_take_the_queue(oldflame):
    with Server(listening=False) as down, Server() as other:
        assert oldflame("record", "--backend", f"http={down.url}", "--", "true").returncode == 75
        done = oldflame("flush", "--backend", f"http={other.url}")
        assert done.returncode == 75 and other.requests == []
        name = done.stderr.split("add ")[1].split()[0]
        assert oldflame("flush", "--backend", f"http={other.url} {name}").returncode == 0
    assert len(other.requests) == 1


def test_a_stalled_server_times_out(oldflame):
    spool(oldflame)
    with Server() as server:
        server.answer = server.stall
        assert "timeout=" in flush(oldflame, f"http={server.url} timeout=200ms", status=75)
    assert len(stored(oldflame, "spool")) == 1


@pytest.mark.parametrize("option", ["--deadline=3s", "--deadline=1h"])
def test_a_deadline_or_a_signal_ends_the_wait_for_a_server(oldflame, option):
    with Server() as server:
        server.answer = server.stall
        with oldflame.start("record", option, f"--backend=http={server.url} timeout=60m", "--",
                            "true") as process:
            if option.endswith("h"):
                wait_until(lambda: server.requests, "a request")
                process.terminate()
            assert process.wait(60) == 75
    assert len(stored(oldflame, "spool")) == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(oldflame, busy, as_date):
    def answer(request):
        wait = email.utils.formatdate(time.time() + 3, usegmt=True) if as_date else 2
        return (503, {"Retry-After": wait}, b"") if len(server.requests) == 1 else 200
    with Server(answer) as server, oldflame.start("run", *busy, "--backend", f"http={server.url}"):
        wait_until(lambda: len(server.requests) >= 2, "a retry")
    assert server.requests[1].time - server.requests[0].time >= 1.5


def test_every_window_arrives_through_an_outage(oldflame, busy, tmp_path):
    """The folder shows which windows finished, and that no other backend holds it up."""
    def finished():
        return {path.name for path in tmp_path.glob("out/*.pb.gz")}
    answers = in_turn(429, 503, 200)
    with Server(answers, listening=False) as flaky, Server() as stalled:
        stalled.answer = stalled.stall
        backends = [f"--backend=http={flaky.url}", f"--backend=http={stalled.url} timeout=10m",
                    "--backend=dir=out"]
        with oldflame.start("run", *busy, *backends):
            wait_until(lambda: len(finished()) >= 3 and stalled.requests, "windows")
            flaky.listen()
            wait_until(lambda: len(flaky.requests) > 5, "the backlog")
            windows = finished()
            wait_until(lambda: windows <= set(map(name_of, flaky.requests[2:])), "all windows")
        assert len(stalled.requests) == 1
        stalled.answer = lambda request: 200
        assert oldflame("flush", *backends).returncode == 0
    assert max(Counter(map(name_of, flaky.requests[2:-2])).values()) == 1
    assert windows <= set(map(name_of, stalled.requests[1:]))


def test_every_window_arrives_through_kills(oldflame, busy, tmp_path):
    chance = random.Random(4)
    seen_in_spool, repeats_allowed = set(), set()

    def answer(request):
        time.sleep(chance.random() * 0.04)
        return 200
    with Server(answer) as server:
        backend = f"--backend=http={server.url} name=b"
        for _ in range(KILL_ROUNDS):
            sent_before = len(server.requests)
            with oldflame.start("run", *busy, "-d", "200ms", backend) as process:
                wait_until(lambda: len(server.requests) > sent_before, "a delivery")
                time.sleep(chance.random() * 0.2)
                chance.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
            time.sleep(0.03)
            left = {path.name.replace("@b", "") for path in stored(oldflame, "spool")}
            seen_in_spool |= left
            repeats_allowed |= {name_of(server.requests[-1])} & left
        assert oldflame("flush", backend).returncode == 0
    arrivals = Counter(map(name_of, server.requests))
    assert seen_in_spool <= set(arrivals) and stored(oldflame, "refused") == []
    assert {name for name, count in arrivals.items() if count > 1} <= repeats_allowed
    for request in server.requests:
        (tmp_path / name_of(request)).write_bytes(request.body)
    assert pprof.read(*(tmp_path / name for name in arrivals)).count > 0
    print(f"{KILL_ROUNDS} kills, {len(arrivals)} windows, {len(seen_in_spool)} left in the spool "
          f"by a kill, {len(server.requests) - len(arrivals)} repeats", file=sys.stderr)


@pytest.mark.parametrize("bound, result", [("--spool-size=5K", "size"), ("--spool-age=35s", "age")])
def test_the_spool_drops_its_oldest_and_says_so(oldflame, tmp_path, bound, result):
    for age in (50, 40, 20):
        spool(oldflame, age=age, content=bytes([age]) * (5000 if age > 30 else 10))
    newest = stored(oldflame, "spool")[-1]
    with Server(listening=False) as down:
        done = oldflame("record", bound, f"--backend=http={down.url} name=b",
                        "--metrics-file=m.prom", "--symbolize=remote", "--", "true")
    assert done.returncode == 75 and f"raise --spool-{result}" in done.stderr
    assert stored(oldflame, "spool")[0] == newest
    metrics = read_metrics(tmp_path / "m.prom")
    assert metrics[f'deliveries_total{{backend="b",result="dropped_for_{result}"}}'] == 2
    assert metrics['spool_profiles{backend="b"}'] == 2
    assert metrics['spool_oldest_age_seconds{backend="b"}'] >= 19


def test_the_history_is_bounded(oldflame, busy):
    seen = set()
    with oldflame.start("run", *busy, "--history-size=3K") as process:
        wait_until(lambda: seen.update(stored(oldflame, "history")) or not all(
            path.exists() for path in seen), "a removal")
        process.terminate()
        assert process.wait() == 0
    kept = stored(oldflame, "history")
    assert 0 < sum(path.stat().st_size for path in kept) <= 3072
    assert min(seen) < kept[0] and pprof.read(*kept).count > 0


@needs_root
def test_a_full_disk_stops_nothing(oldflame, busy, tmp_path):
    mount = f'mount -t tmpfs -o size=1m,mode=700 none {oldflame.state} && exec "$@"'
    messages = tmp_path / "messages"
    with Server() as server, messages.open("w") as log, oldflame.start(
            "run", *busy, f"--backend=http={server.url}", stderr=log,
            under=["unshare", "--mount", "sh", "-c", mount, "sh"]) as process:
        wait_until(lambda: server.requests, "a delivery")
        filler = f"/proc/{process.pid}/root{oldflame.state}/filler"

        def is_full():
            subprocess.run(f"cat /dev/zero >> {filler}", shell=True, stderr=subprocess.DEVNULL)
            return "No space left" in messages.read_text()
        wait_until(is_full, "a full disk")
        os.remove(filler)
        delivered = len(server.requests)
        wait_until(lambda: len(server.requests) > delivered + 1, "more deliveries")


@needs_root
def test_a_full_disk_is_named_as_the_cause_of_a_drop(oldflame, busy, tmp_path):
    mount = f'mount -t tmpfs -o size=16k,mode=700 none {oldflame.state} && exec "$@"'
    messages = tmp_path / "messages"
    with Server(lambda request: 503) as server, messages.open("w") as log, oldflame.start(
            "run", *busy, "--symbolize", "remote", f"--backend=http={server.url}", stderr=log,
            under=["unshare", "--mount", "sh", "-c", mount, "sh"]):
        wait_until(lambda: "dropped" in messages.read_text(), "a drop")
    assert f"{oldflame.state} is full" in messages.read_text()
    assert "--spool-size" not in messages.read_text()
