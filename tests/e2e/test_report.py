"""oldflame report: selection, text formats and bad input."""

import fcntl
import gzip
import os
import pty
import random
import re
import struct
import termios
import time
import unicodedata
from pathlib import Path

import pytest

from harness import needs_root, wait_until
from reports import MS, SECOND, THREE_AM, folded, go_table, make, remember, report, save, table

SHOP = {"service_name": "shop", "comm": "java", "pid": 7, "host": "web1"}
CRON = {"service_name": "cron", "comm": "gzip", "pid": 80, "host": "web1"}
MIXED = [("main:1 serve:2 parse:30", 50, SHOP), ("main:1 serve:2 parse:31", 10, SHOP),
         ("main:1 serve:3 sys_write", 15, SHOP), ("main:5 deflate:9", 25, CRON)]


@pytest.fixture
def mixed(tmp_path):
    return save(tmp_path / "mixed.pb.gz", MIXED,
                comment="oldflame 0.1: kept=100 whole=100 inferred=0 throttles=0")


@pytest.fixture
def history(oldflame):
    """From 03:00 to 03:20 UTC. Each minute has a function of its own."""
    oldflame.env["TZ"] = "UTC0"
    return [remember(oldflame, minute, [(f"m{minute}", 600 if minute == 12 else 60, SHOP)])
            for minute in range(20)]


def on_terminal(oldflame, *arguments, columns=80, lines=24, status=0, **env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))
    env = {**oldflame.env, "TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": "", **env}
    with oldflame.start("report", *arguments, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError), open(ours, "rb", 0) as screen:
            while True:
                shown += screen.read(4096)
        assert process.wait() == status, shown
    return shown.decode().replace("\r\n", "\n")


def test_the_table(oldflame, mixed):
    oldflame.env["TZ"] = "CET-1"
    assert report(oldflame, mixed) == """\
web1, 2026-03-01 04:00:00 to 04:01:00 CET
CPU: 1000.0 ms in 60.0 s (0.02 cores), 100 samples
100.0% whole stacks, no samples lost
Busiest: shop 75.0%, cron 25.0%

    SELF      %      TOTAL       %  FUNCTION   HOTTEST LINE
600.0 ms  60.0%   600.0 ms   60.0%  parse      /src/parse.c:30
250.0 ms  25.0%   250.0 ms   25.0%  deflate    /src/deflate.c:9
150.0 ms  15.0%   150.0 ms   15.0%  sys_write  [kernel]
  0.0 ms   0.0%  1000.0 ms  100.0%  main       /src/main.c:1
  0.0 ms   0.0%   750.0 ms   75.0%  serve      /src/serve.c:2
"""
    assert list(table(oldflame, mixed, "--sort", "total", "-n", 2)) == ["main", "serve"]


@pytest.mark.parametrize("by, first, amounts", [
    ("line", "parse /src/parse.c:30", (500, 500)), ("file", "/src/parse.c", (600, 600)),
    ("module", "shop", (850, 1000)), ("process", "java (7)", (750,)), ("service", "shop", (750,)),
    ("pid", "7", (750,))])
def test_other_rows(oldflame, mixed, by, first, amounts):
    assert next(iter(table(oldflame, mixed, "--by", by).items())) == (
        first, tuple(amount * MS for amount in amounts))


@pytest.mark.parametrize("selection, count", [
    ("--where service=shop", 75), ("--where service_name!=shop", 25), ("--where pid=80", 25),
    ("--where service!='shop'", 25), ('--where comm="java",host=web1', 75),
    ("--where comm=g*", 25), ("--where comm=gzip --where comm=java", 100),
    ("--where comm=java --where host=web1", 75), ("--where unit=", 100),
    ("--focus serve", 75), ("--focus ^(parse|deflate)$", 85), ("--focus serve --ignore sys_", 60)])
def test_selection_by_label_and_function(oldflame, mixed, selection, count):
    assert sum(folded(oldflame, mixed, *selection.split()).values()) == count


def test_a_report_says_what_was_selected(oldflame, mixed):
    assert "60 samples where pid=7 in stacks without 'sys_': 60.0% of all\n" in report(
        oldflame, mixed, "--where", "pid=7", "--ignore", "sys_")


def test_a_pasted_name_is_a_pattern(oldflame, tmp_path):
    names = ["main.(*T).Run", "operator[]", "a+b"]
    file = save(tmp_path / "p.pb.gz", [(name, 1) for name in names])
    for name in names:
        assert folded(oldflame, file, "--focus", name) == {name: 1}


@pytest.mark.parametrize("zone, times, minutes", [
    ("UTC0", ["2026-03-01 03:10", "03:13"], [10, 11, 12]),
    ("EST5", ["2026-02-28 22:10", "2026-02-28 22:12"], [10, 11]),
    ("EST5", ["2026-03-01T04:18:00+01:00", "now"], [18, 19]),
    ("UTC0", ["2026-03-01 03:12:10", "03:12:20"], [12]),
    ("UTC0", ["2026-03-01 03:11:59", "03:13:01"], [12]),
    ("UTC0", ["2026-03-01 03:12:30", "03:12:30"], [12])])
def test_selection_by_time(oldflame, history, zone, times, minutes):
    oldflame.env["TZ"] = zone
    assert set(folded(oldflame, "--since", times[0], "--until", times[1])) == {
        f"m{minute}" for minute in minutes}


def test_ages_and_files_that_are_not_named_by_time(oldflame, tmp_path):
    for age in (5, 30):
        save(tmp_path / f"{age}.PPROF", [(f"m{age}", 1)], start=time.time() - age * 60)
    save(tmp_path / "timeless.pprof", [("timeless", 1)], start=0)
    (tmp_path / "notes.txt").write_text("not a profile")
    os.mkfifo(tmp_path / "fifo.pb.gz")
    assert set(folded(oldflame, tmp_path)) == {"m5", "m30", "timeless"}
    assert set(folded(oldflame, tmp_path, "--since", "15m")) == {"m5"}
    assert set(folded(oldflame, tmp_path, "--until", "15m")) == {"m30"}


def test_files_outside_the_time_are_not_read(oldflame, history):
    history[0].write_bytes(b"damaged")
    assert len(folded(oldflame, "--since", "2026-03-01 03:01")) == 19


def test_a_spool_counts_each_profile_once(oldflame, history, tmp_path):
    for backend in "ab":
        os.link(history[0], tmp_path / history[0].name.replace(".v1", f"@{backend}.v1"))
    assert folded(oldflame, tmp_path) == {"m0": 60}


def test_the_peak_is_named(oldflame, history):
    assert "Peak: 0.10 cores at 2026-03-01 03:12:00\n" in report(oldflame)
    assert "03:12:00  " + "▂" * 12 + "█" + "▂" * 7 + "\n" in on_terminal(oldflame)
    assert on_terminal(oldflame, columns=120, LC_ALL="C").isascii()


@pytest.mark.parametrize("selection, told", [
    (["--since", "2026-03-02"], "no samples from 2026-03-02 00:00:00;"),
    (["--where", "service=shpo"], "no samples where service=shpo;"),
    (["--focus", "absent"], "in stacks with 'absent'"), (["--value", "cycles"], "of type cycles"),
    (["--by", "tenant"], "no sample has the label 'tenant'"),
    (["--base", "2026-01-01..2026-01-02"], "no samples in the base from 2026-01-01")])
def test_an_empty_selection_says_what_there_is(oldflame, history, selection, told):
    text = report(oldflame, *selection, "-o", "out.txt", status=1)
    assert told in text
    assert "times: 2026-03-01 03:00:00 to 03:20:00 UTC (20 profiles)\n" in text
    assert "types: samples, cpu\n" in text and "label service_name: shop\n" in text
    assert not (oldflame.folder / "out.txt").exists()


def test_rates_combine_by_cpu_time(oldflame, tmp_path):
    slow = save(tmp_path / "slow.pb.gz", [(f"slow f{n}", 1) for n in range(190)],
                period=SECOND // 19)
    fast = save(tmp_path / "fast.pb.gz", [("fast", 990)], period=SECOND // 99)
    totals = table(oldflame, slow, fast)
    assert totals["slow"][1] == pytest.approx(totals["fast"][1], rel=1e-6)
    counts = folded(oldflame, slow, fast)
    assert counts.pop("fast") == sum(counts.values()) == 990


def test_folded_by_label_and_by_line(oldflame, mixed):
    assert folded(oldflame, mixed, "--by", "comm")["gzip;main;deflate"] == 25
    assert folded(oldflame, mixed, "--by", "line")["main /src/main.c:5;deflate /src/deflate.c:9"]


def test_before_and_after(oldflame):
    oldflame.env["TZ"] = "UTC0"
    for minute in range(3):
        remember(oldflame, minute, [("main same", 100), ("main gone", 50)] if minute < 2
                 else [("main same", 100), ("main new", 80)])
    base = ["--base", "2026-03-01 03:00..03:02"]
    assert table(oldflame, *base) == {"new": (800 * MS, 800 * MS), "gone": (-500 * MS, -500 * MS),
                                      "main": (0, 300 * MS)}
    text = report(oldflame, *base)
    assert "scaled by 0.5 to the same length\nChange: +300.0 ms (+20.0%)\n" in text
    assert report(oldflame, *base, "--format", "folded") == (
        "main;gone 50 0\nmain;new 0 80\nmain;same 100 100\n")
    assert table(oldflame, *base, "--normalize", "total")["same"] == (-200 * MS, -200 * MS)
    assert table(oldflame, *base, "--focus", "new")["new"] == (800 * MS, 800 * MS)
    assert table(oldflame, "--base", "2026-03-01 03:02..")["new"] == (-1600 * MS, -1600 * MS)
    report(oldflame, *base, "-o", "diff.pb.gz")
    assert go_table(oldflame.folder / "diff.pb.gz") == table(oldflame, *base)


def test_losses_and_wholeness_add_up_and_survive_a_merge(oldflame):
    for minute in range(2):
        remember(oldflame, minute, [("main", 3), ("[truncated] f", 1), ("[outside]", 9)],
                 comment="oldflame 0.1: kept=13 whole=3 inferred=0 throttles=1 lost_ring_full=4")
    report(oldflame, "-o", "sum.pb.gz")
    for files in ([], ["sum.pb.gz"]):
        assert ("75.0% whole stacks, 8 samples lost (ring_full 8), throttled 2 times\n"
                in report(oldflame, *files))


def test_other_types_have_their_own_units(oldflame, mixed, tmp_path):
    waits = save(tmp_path / "waits.pb.gz", [("wait", 3000)],
                 types=[("samples", "count"), ("off_cpu", "nanoseconds")])
    faults = save(tmp_path / "faults.pb.gz", [("touch", 6)], period=100,
                  types=[("faults", "count")])
    assert "off_cpu: 30.000 s in 60.0 s (0.50 s/s)" in report(oldflame, waits)
    assert "faults: 600 in 60.0 s (10.00/s)" in report(oldflame, faults)
    done = oldflame("report", mixed, waits)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.search("waits.pb.gz: .*off_cpu/nanoseconds, but .* cpu/nanoseconds;.* --value",
                     done.stderr)
    assert "faults/count" in report(oldflame, mixed, "--base", faults, status=1)
    assert list(table(oldflame, mixed, waits, faults, "--value", "off_cpu")) == ["wait"]


@pytest.mark.parametrize("columns", [50, 80, 140])
@pytest.mark.parametrize("more", [[], ["--by", "line"], ["--base", "mixed.pb.gz"]])
def test_the_table_fits_the_terminal(oldflame, mixed, tmp_path, columns, more):
    file = save(tmp_path / "long.pb.gz", [([f"{n}{'関数_' * n}end:{n}"], n, SHOP) for n in range(90)])
    lines = on_terminal(oldflame, file, *more, columns=columns, lines=30, NO_COLOR="1").splitlines()
    widths = [sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in lines]
    assert len(lines) == 29 and "more;" in lines[-1]
    assert columns - 2 <= max(widths) <= columns


def test_colour_is_for_terminals_that_want_it(oldflame, mixed):
    assert "\033[31m600.0 ms\033[0m" in on_terminal(oldflame, mixed)
    assert "\033" not in on_terminal(oldflame, mixed, NO_COLOR="1")
    assert "\033" not in on_terminal(oldflame, mixed, TERM="dumb")
    assert "-o" in on_terminal(oldflame, mixed, "--format", "html", status=2)


def test_names_stay_text(oldflame, tmp_path):
    name = "a;b\nc\033[2J\r\x9b1m 5"
    file = save(tmp_path / "p.pb.gz", [(["main", f"{name}:1"], 2, {"host": name, name: name})])
    assert folded(oldflame, file) == {"main;a:b?c?[2J???1m_5": 2}
    for text in (report(oldflame, file), report(oldflame, file, "--by", name),
                 report(oldflame, file, "--where", "x=y", status=1),
                 on_terminal(oldflame, file, columns=140, NO_COLOR="1")):
        assert "a;b?c?[2J???1m 5" in text
        assert not re.search("[\033\r\x9b]|^c", text, re.M)


@pytest.mark.parametrize("content, reason", [
    (b"", "empty"), (b"\x01main;f 1\n", "not a usable pprof"),
    (gzip.compress(make(MIXED))[:-20], "cut short"), (None, "No such file"),
    (make([("f", 2**62)], period=1), "past the limit")], ids=range(5))
def test_a_damaged_file_is_named_and_skipped(oldflame, mixed, tmp_path, content, reason):
    if content is not None:
        (tmp_path / "bad.pb.gz").write_bytes(content)
    done = oldflame("report", "bad.pb.gz", mixed)
    assert (done.returncode, done.stdout) == (1, report(oldflame, mixed))
    assert re.fullmatch(f"oldflame: skipped bad.pb.gz: .*{reason}.*\n", done.stderr)


def test_a_file_that_inflates_without_end_is_refused(oldflame, tmp_path):
    (tmp_path / "bomb.pb.gz").write_bytes(gzip.compress(bytes(2**24)) * 1000)
    before = os.times()
    assert "more than the limit of 256 MiB" in report(oldflame, "bomb.pb.gz", status=1)
    assert os.times().children_user - before.children_user < 5  # all 16 GiB take many times that


def test_mutated_files_never_crash_a_report(oldflame, tmp_path):
    draw = random.Random(4)
    for n in range(800):
        content = bytearray(make(MIXED, start=THREE_AM + n, comment="oldflame 1: kept=1 lost_a=2"))
        # Past the types and short of their names, or the merge would be refused.
        at = draw.randrange(12, content.index(b"samples") - 4)
        content[at] = draw.choice([0, 1, 2, 5, 127, 255])
        (tmp_path / f"{n}.pb").write_bytes(content)
    for format in ("top", "folded", "html", "pprof"):
        for more in ([], ["--base", tmp_path]):
            done = oldflame("report", tmp_path, "--value", "samples", "--format", format, *more,
                            text=False)
            skipped = int(re.search(rb"lacks (\d+) files", done.stderr)[1])
            assert done.returncode == 1 and done.stdout and 0 < skipped < 700 * (1 + bool(more))


def test_plain_files_and_stdin(oldflame, mixed, tmp_path):
    (tmp_path / "plain").write_bytes(make(MIXED))
    with mixed.open("rb") as stream:
        assert table(oldflame, "-", stdin=stream) == table(oldflame, "plain")


@pytest.mark.parametrize("arguments, told", [
    (["--since", "yesterday-ish"], "is not a time; write 15m"), (["--since", "15"], "not a time"),
    (["--since", "1M"], "minutes or months"),
    (["--since", "1h", "--until", "2h"], "earlier time first"), (["--where", "shop"], "KEY=VALUE"),
    (["--base", "1h..x"], "--base: 'x' is not a time"), (["--format", "svg"], "not a choice"),
    (["--base", "2h..1h", "--base", "4h..3h"], "second range")])
def test_usage_errors(oldflame, arguments, told):
    assert told in report(oldflame, *arguments, status=2)


def test_without_a_history(cold_oldflame):
    assert "there is no history in" in report(cold_oldflame, status=1)
    assert not cold_oldflame.state.exists()


def test_the_agents_config_gives_only_the_state_directory(oldflame, history, tmp_path):
    config = tmp_path / "conf"
    config.write_text(f"state-dir = {oldflame.env.pop('OLDFLAME_STATE_DIR')}\n"
                      "output = stolen.pb.gz\nbackend = mistyped\n")
    oldflame.env.update(OLDFLAME_FORMAT="folded", OLDFLAME_OUTPUT="stolen.pb.gz")
    assert len(table(oldflame, "-c", config)) == 20
    config.write_text("since = 5m\n")
    assert "only a flag" in report(oldflame, "-c", config, status=2)


@needs_root
def test_root_parses_as_another_user(oldflame, tmp_path):
    os.mkfifo(tmp_path / "slow", 0o600)
    with oldflame.start("report", "slow", "-o", "out.folded") as process:
        with open(tmp_path / "slow", "wb") as fifo:
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
            status = Path(f"/proc/{wait_until(children.read_text, 'a worker').strip()}/status")
            assert not re.search(r"^Uid:.*\t0\b", status.read_text(), re.M)
            assert re.search(r"^CapEff:\t0+$", status.read_text(), re.M)
            fifo.write(make([("main", 1)]))
        assert process.wait() == 0
    assert (tmp_path / "out.folded").read_text() == "main 1\n"


def test_links_in_the_history_are_not_followed(oldflame, history, mixed):
    (history[0].parent / "link.pb.gz").symlink_to(mixed)
    done = oldflame("report")
    assert "skipped" in done.stderr and "m12" in done.stdout and "parse" not in done.stdout
