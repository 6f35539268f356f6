"""oldflame status, and reports on the history of an agent that is running."""

import json
import random
import select
import shutil
import signal
import socket
import subprocess
import time

import pytest

from attach import await_sampling
from faults import stepper
from harness import OLDFLAME, needs_root, run, started, wait_until
from reports import THREE_AM, remember, report, table
from shipping import Server, spool


def status(oldflame):
    done = oldflame("status", "--json")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.fixture
def busy(program):
    with started(program("chain"), 600_000) as process:
        yield process


def test_version():
    assert run(OLDFLAME, "version") == run(OLDFLAME, "--version")


def test_without_an_agent(cold_oldflame):
    oldflame = cold_oldflame
    oldflame.env["TZ"] = "UTC0"
    assert oldflame("status").stdout.splitlines()[::2] == ["Agent:    not running",
                                                           "History:  none"]
    assert not oldflame.state.exists()
    files = [remember(oldflame, minute, [("main", 1)]) for minute in range(3)]
    spool(oldflame)
    assert "3 profiles, 0.0 MiB, 2026-03-01 03:00:00 to 03:03:00 UTC" in oldflame("status").stdout
    shown = status(oldflame)
    assert shown["history"] == {"profiles": 3, "bytes": sum(file.stat().st_size for file in files),
                                "start": THREE_AM, "end": THREE_AM + 180}
    assert [(each["name"], each["condition"], each["spool"]["profiles"])
            for each in shown["backends"]] == [
        ("b", "not configured", 1)]


@needs_root
def test_a_report_has_the_window_in_progress(oldflame, busy):
    with oldflame.start("run", "-F", 499, "-p", busy.pid) as agent:
        await_sampling(agent)
        began = time.time()
        shown = []
        for arguments in ([], [oldflame.state], ["--last", "1 hour"]):
            time.sleep(0.3)
            asked = time.time()
            shown.append(json.loads(report(oldflame, "--format", "json", *arguments)))
            assert shown[-1]["start"] < began and shown[-1]["end"] > asked
        assert [each["profiles"] for each in shown] == [1, 2, 3]
        assert shown[-1]["seconds"] == pytest.approx(shown[-1]["end"] - shown[-1]["start"],
                                                     abs=0.01)
        running, = status(oldflame)["agents"]
        assert (running["pid"], running["frequency"], running["samples"]) == (
            agent.pid, 499, shown[-1]["samples"])
        assert running["memory_bytes"] > 1e6 and 0 < running["cpu_seconds"] < 30
        assert "spin" in table(oldflame, "--until", f"@{shown[0]['end']}")
        assert len(oldflame.history()) == 3, "a report on the past cuts nothing"
        agent.kill()
        agent.wait()
        assert status(oldflame)["agents"] == []
        assert table(oldflame)


@needs_root
def test_an_agent_is_found_again_after_its_folder_was_removed(oldflame, busy):
    with oldflame.start("run", "-d", "300ms", "-p", busy.pid) as agent:
        wait_until(lambda: status(oldflame)["agents"], "the agent")
        oldflame.state.rename(oldflame.folder / "old")
        wait_until(lambda: status(oldflame)["agents"], "the agent, again")
        agent.send_signal(signal.SIGTERM)
        assert agent.wait() == 0 and not [*oldflame.state.glob("*.socket")]


@needs_root
def test_backends_that_work_and_fail(oldflame, busy):
    with Server() as good, Server(lambda request: 503) as bad, oldflame.start(
            "run", "-d", "300ms", "-p", busy.pid, "--backend", f"http={good.url} name=good",
            "--backend", f"http={bad.url}/?key=hush name=bad"):
        wait_until(lambda: [each["condition"] for each in status(oldflame)["backends"]] == [
            "delivering", "failing"], "both to be tried")
        assert status(oldflame)["backends"][1]["spool"]["profiles"] > 0
        text = oldflame("status").stdout
        assert "Backend:  bad, failing" in text and "503" in text and "hush" not in text


@pytest.fixture
def long_history(oldflame):
    """From 03:00 until 05:00 on the next day, with a window of another kind in between."""
    oldflame.env["TZ"] = "UTC0"
    draw = random.Random(1)
    files = [remember(oldflame, minute, [
        (f"main:1 f{draw.randrange(9)}:2 g{draw.randrange(minute // 100 + 1)}:3",
         draw.randrange(1, 50),
         {"service_name": f"s{draw.randrange(3)}", "host": "web1",
          **({"trigger": "cpu"} if minute == 700 else {})}) for _ in range(4)],
        period=draw.choice([10**7, 52631578])) for minute in range(26 * 60)]
    assert oldflame("run", "-p", 2**22 + 1).returncode == 1  # which gives the folder to the workers
    return files


def test_summaries_give_the_same_totals(oldflame, long_history):
    folder = oldflame.state / "history"
    for flags in ([], ["--by", "service", "--focus", "g1"], ["--service", "s1", "--by", "line"],
                  ["--since", "2026-03-01 04:00:20", "--until", "2026-03-02 04:30"],
                  ["--base", "2026-03-01 03:00..12:00"], ["--value", "samples"]):
        assert table(oldflame, *flags) == table(oldflame, folder, *flags), flags
    summaries = sorted(folder.glob("*.summary"))
    assert [path.name for path in summaries] == ["20260301.v1.summary", "20260302.v1.summary"]
    # They are in use, and yet only the windows count.
    expected = table(oldflame, folder)
    whole = long_history[5].read_bytes()
    long_history[5].write_bytes(b"")
    assert table(oldflame) == expected
    long_history[5].write_bytes(whole)
    long_history[9].unlink()
    summaries[1].write_bytes(summaries[1].read_bytes()[:-30] + bytes(30))
    assert table(oldflame) == table(oldflame, folder) != expected


@needs_root
def test_run_summarizes_a_day_once_it_is_over(oldflame, long_history, busy):
    folder = oldflame.state / "history"
    step = stepper(oldflame)
    step(THREE_AM + 44 * 3600 - int(time.time()))
    with oldflame.start("run", "-d", "200ms", "-p", busy.pid):
        wait_until(lambda: len([*folder.glob("*.pb.gz")]) > len(long_history) + 1, "windows")
        assert not [*folder.glob("*.summary")]
        step(THREE_AM + 46 * 3600 - int(time.time()))
        wait_until((folder / "20260302.v1.summary").exists, "the summary")
    flags = ["--since", "2026-03-01 10:00", "--until", "2026-03-02 12:00"]
    expected = table(oldflame, folder, *flags)
    long_history[-5].write_bytes(b"")
    assert table(oldflame, *flags) == expected


@needs_root
def test_a_summary_goes_with_its_windows(oldflame, long_history, busy):
    table(oldflame)
    age = int(time.time()) - THREE_AM - 3600
    done = oldflame("record", "--keep-history", "-d", "100ms", "-p", busy.pid, "--history-age",
                    f"{age}s")
    assert done.returncode == 0 and not long_history[0].exists() and long_history[70].exists()
    assert [path.name
            for path in oldflame.state.glob("history/*.summary")] == ["20260302.v1.summary"]


@needs_root
def test_record_finds_processes_by_name_and_command_line(warm_oldflame, program, tmp_path):
    named = shutil.copy(program("chain"), tmp_path / f"a-long-name-for-a-program-{id(tmp_path)}")
    with started(named, 60_000, "--role", "billing") as first, started(named, 60_000) as second:
        profile = warm_oldflame.record("-d", "500ms", "-p", named.name, "--service",
                                       'pay=cmdline:"--role bill"')
    assert {(int(s.labels["pid"]), s.labels["service_name"] == "pay") for s in profile.samples} == {
        (first.pid, True), (second.pid, False)}
    done = warm_oldflame("record", "-p", named.name)
    assert done.returncode == 1 and f"no process named '{named.name}'" in done.stderr


@pytest.mark.parametrize("command, words", [(["report"], "main"), (["status"], "not running")])
def test_an_agent_that_ends_as_it_is_asked_is_passed_over(command, words, oldflame, monkeypatch):
    remember(oldflame, 0, [("main", 1)])
    monkeypatch.chdir(oldflame.state)  # its path is too long for an address
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as dying:
        dying.bind("run-cpu-0.socket")
        dying.listen()
        with oldflame.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                            text=True) as asker:
            assert select.select([dying], [], [], 60)[0]
            dying.close()
            shown, complaints = asker.communicate(timeout=60)
    assert words in shown and not complaints
