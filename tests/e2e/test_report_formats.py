"""oldflame report: one function up close, and the formats beside pprof."""

import gzip
import json

import pytest

from harness import PROGRAMS, needs_root, run
from jdk import jdk_under_test
from reports import MS, THREE_AM, folded, go_table, make, report, save, table
from shipping import fields, message

SHOP = {"service_name": "shop", "comm": "java", "pid": 7, "thread_name": "worker", "host": "web1"}
CRON = {"service_name": "cron", "comm": "gzip", "pid": 80, "thread_name": "gzip", "host": "web1"}
MIXED = [("main:1 serve:2 parse:3", 50, SHOP), ("main:1 serve:2 parse:9 parse:3", 10, SHOP),
         ("main:1 serve:3 sys_write", 15, SHOP), ("main:5 parse:3", 25, CRON)]


@pytest.fixture
def mixed(tmp_path):
    return save(tmp_path / "mixed.pb.gz", MIXED)


def as_json(oldflame, *arguments):
    return json.loads(report(oldflame, "--format", "json", *arguments))


def totals(rows):
    return {row["name"]: row["total"] / (10 * MS) for row in rows}


def test_json_has_the_tables_numbers(oldflame, mixed):
    shown = as_json(oldflame, mixed)
    assert {row["name"]: (row["self"], row["total"]) for row in shown["rows"]} == go_table(mixed)
    assert (shown["type"], shown["total"], shown["start"], shown["hosts"]) == (
        "cpu", 1000 * MS, THREE_AM, ["web1"])


@pytest.mark.parametrize("flags, total", [
    (["--service", "cron"], 25), (["--service", "cron,shop"], 100), (["-p", 7], 75),
    (["-p", "gzip"], 25), (["-p", "7 80"], 100), (["--service", "shop", "-p", "java"], 75)])
def test_short_forms_of_where(oldflame, mixed, flags, total):
    assert as_json(oldflame, mixed, *flags)["total"] == total * 10 * MS


def test_callers_and_callees(oldflame, mixed):
    shown = as_json(oldflame, mixed, "--callers", "parse", "--callees", "serve")
    assert totals(shown["callers"][0]["rows"]) == {"serve": 60, "main": 25, "parse": 10}
    assert totals(shown["callees"][0]["rows"]) == {"parse": 60, "sys_write": 15}
    assert "CALLERS OF parse" in report(oldflame, mixed, "--callers", "pars")
    assert "no function in these samples matches 'nope'" in report(
        oldflame, mixed, "--callers", "nope", status=1)
    assert "use --focus" in report(oldflame, mixed, "--lines", "parse", "-o", "p.html", status=2)


def test_lines_beside_their_source(oldflame, mixed, tmp_path):
    assert "/src/parse.c (no source here)" in report(oldflame, mixed, "--lines", "parse")
    text = "\ufeff" + "".join(f"\tline {n}\x1b[2J\r\n" for n in range(1, 20))
    (tmp_path / "parse.c").write_bytes(text.encode())
    rows = report(oldflame, mixed, "--lines", "parse", "--source-dir", tmp_path).splitlines()
    assert [row.split()[:3] for row in rows
            if row.endswith("line 3?[2J")] == [["850.0", "ms", "85.0%"]]
    assert [row.split()[-1] for row in rows if " line " in row] == [
        f"{n}?[2J" for n in (1, 2, 3, 4, 5, 7, 8, 9, 10, 11)]


@needs_root
def test_a_profile_cannot_have_root_show_a_private_file(oldflame, mixed, tmp_path):
    (tmp_path / "key").write_text("secret\n" * 9)
    (tmp_path / "key").chmod(0o600)
    (tmp_path / "parse.c").symlink_to("key")
    assert "secret" not in report(oldflame, mixed, "--lines", "parse", "--source-dir", tmp_path)


def test_lines_of_a_real_program(warm_oldflame, program):
    warm_oldflame.record("--", program("chain"))
    shown = report(warm_oldflame, warm_oldflame.output, "--lines", "outer")
    assert [row for row in shown.splitlines() if "inner(ms);" in row and "%" in row], shown


def test_folded_text_reads_back(oldflame, mixed, tmp_path):
    report(oldflame, mixed, "-o", "ours.folded")
    stacks = folded(oldflame, mixed)
    saved = "\ufeff" + (tmp_path / "ours.folded").read_text().replace("\n", "\r\n\r\n")
    (tmp_path / "saved.txt.gz").write_bytes(gzip.compress(saved.encode()))
    assert folded(oldflame, "ours.folded") == folded(oldflame, "saved.txt.gz") == stacks
    (tmp_path / "prose").write_text("a;b 3\nnot a stack\n")
    assert "line 2 is not a folded stack" in report(oldflame, "prose", status=1)


def jfr_events(path, kind="jdk.ExecutionSample"):
    jfr = jdk_under_test().home / "bin/jfr"
    return [event["values"] for event in json.loads(run(
        jfr, "print", "--json", "--stack-depth", 999, "--events", kind,
        path))["recording"]["events"]]


def test_the_jdk_reads_our_jfr(oldflame, mixed, tmp_path):
    report(oldflame, mixed, "-o", "ours.jfr")
    events = jfr_events(tmp_path / "ours.jfr")
    seen = [(event["sampledThread"]["osName"], [(frame["method"]["name"], frame["lineNumber"])
                                                for frame in event["stackTrace"]["frames"]])
            for event in events]
    assert len(seen) == 100 and seen.count(("gzip", [("parse", 3), ("main", 5)])) == 25
    assert all(event["startTime"].startswith("2026-03-01T03:0") for event in events)
    assert table(oldflame, "ours.jfr") == table(oldflame, mixed)


def test_we_read_the_jdks_jfr(oldflame, tmp_path):
    jdk = jdk_under_test()
    run(jdk.javac, "-d", tmp_path, PROGRAMS / "java/Chain.java", PROGRAMS / "java/demo/Budget.java")
    run(jdk.java, f"-XX:StartFlightRecording=filename={tmp_path}/real.jfr,settings=profile", "-cp",
        tmp_path, "Chain", 1)
    counts = {}
    for event in jfr_events(tmp_path / "real.jfr"):
        stack = ";".join(f"{f['method']['type']['name'].replace('/', '.')}.{f['method']['name']}"
                         for f in event["stackTrace"]["frames"][::-1])
        if stack.startswith("Chain.main"):
            counts[stack] = counts.get(stack, 0) + 1
    ours = folded(oldflame, "real.jfr", "--value", "samples", "--focus", "Chain.main")
    assert sum(counts.values()) > 10 and ours == counts


def test_a_timeline_for_speedscope(oldflame, tmp_path):
    files = [save(tmp_path / f"{n}.pb.gz", [(f"main {name}", 10, SHOP)], start=THREE_AM + 60 * n)
             for n, name in enumerate(("early", "middle", "early"))]
    report(oldflame, *files, "-o", "out.speedscope.json")
    shown = json.loads((tmp_path / "out.speedscope.json").read_text())
    lane, = shown["profiles"]
    assert [[shown["shared"]["frames"][frame]["name"] for frame in stack]
            for stack in lane["samples"]] == [
        ["main", "early"], ["main", "middle"], ["main", "early"]]
    assert (lane["name"], lane["weights"], lane["endValue"]) == ("shop", [100 * MS] * 3, 300 * MS)


@pytest.mark.parametrize("drop, keep",
                         [("parse", None), ("parse|serve", "serve"), ("main|sys_.*", None)])
def test_frames_are_dropped_as_pprof_drops_them(oldflame, tmp_path, drop, keep):
    plain = make(MIXED)
    strings = len(fields(plain)[6])
    path = tmp_path / "dropping.pb"
    path.write_bytes(plain + message((6, drop), (7, strings),
                                     *([(6, keep), (8, strings + 1)] if keep else [])))
    assert table(oldflame, path) == go_table(path) != go_table(save(tmp_path / "all.pb.gz", MIXED))


@pytest.mark.parametrize("content, name", [
    (bytes(8) + b"\3" + bytes(15) + b"\x10\x27" + bytes(14), "a gperftools CPU profile"),
    (b"heap profile: 1: 16 [1: 16] @ heap/1048576\n1: 16 [1: 16] @ 0x1 0x2\n",
     "a text heap profile"),
    (b"PERFILE2" + bytes(96), "perf.data")])
def test_other_formats_are_named(oldflame, tmp_path, content, name):
    (tmp_path / "other").write_bytes(content)
    assert f"it is {name}" in report(oldflame, "other", status=1)


def test_hosts_add_up(oldflame, mixed, tmp_path):
    other = save(tmp_path / "web2.pb.gz", [("main", 2900, {"host": "web2"})])
    assert "CPU: 30.000 s in 60.0 s (0.50 cores), 3000 samples" in report(oldflame, mixed, other)
