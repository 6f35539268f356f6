"""A day of history beside `go tool pprof`, and a page of 100,000 stacks in Chromium.

report.py [FOLDER]: the folder keeps the recorded windows for the next run.
"""

import gzip
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import workloads
from browser import chromium
from harness import OLDFLAME, OWN_PID_NAMESPACE, Oldflame, wait_until
from reports import SECOND, THREE_AM, go_table, report, save, store, table
from shipping import fields, message

DAY = 1440
# A second at 999 Hz holds about as many samples as a minute at 19 Hz.
RECORDED = int(os.environ.get("BENCH_WINDOWS", 120))
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 3))
STACKS = 100_000

# Milliseconds from a click on a frame, or on the root, until the browser has drawn the result.
ZOOM = """
const [across, depth, done] = arguments;
const flame = document.getElementById("flame"), bounds = flame.getBoundingClientRect();
const start = performance.now();
flame.dispatchEvent(new MouseEvent("click", {
    clientX: bounds.left + across * bounds.width, clientY: bounds.top + depth * 19 + 9 }));
requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
"""
DRAWN = "requestAnimationFrame(() => setTimeout(() => arguments[0](performance.now())))"


def record_windows(folder):
    """PostgreSQL, Redis, Python and a compiler, all at once."""
    oldflame = Oldflame(folder)

    def windows():
        return sorted(oldflame.state.glob("history/*.pb.gz"))
    if len(windows()) <= RECORDED:
        seconds = 2 * RECORDED
        with (workloads.postgres(folder, seconds) as postgres,
              workloads.redis(folder, seconds) as redis,
              workloads.python(folder, seconds) as python,
              workloads.compiler(folder, seconds) as compiler):
            work = "".join(f"({command}) >/dev/null 2>&1 & "
                           for command in (postgres, redis, python, compiler))
            with oldflame.start("run", "-d", "1s", "-F", 999, under=[
                    *OWN_PID_NAMESPACE, "sh", "-c", f'{work} sleep 5; exec "$@"', "sh"]):
                wait_until(lambda: len(windows()) > RECORDED, "the windows", 2 * seconds + 60)
    return windows()[1:RECORDED + 1]


def spread_over_days(windows, folder, days=1):
    """Each window in turn, with only its time and length changed."""
    bodies = [message(*((number, value) for number, values in parsed.items() for value in values
                        if number not in (9, 10)))
              for parsed in (fields(gzip.decompress(window.read_bytes())) for window in windows)]
    starts = range(THREE_AM, THREE_AM + 60 * DAY * days, 60)
    return [store(folder, bodies[n % len(bodies)] + message((9, start * SECOND), (10, 60 * SECOND)),
                  start) for n, start in enumerate(starts)]


def self_by_name(rows):
    """Without what tells functions of one name apart, which pprof does not do."""
    sums = Counter()
    for name, (own, _) in rows.items():
        sums[name.split("(")[0].strip()] += own
    return +sums


def measure(*command):
    """Seconds, CPU seconds and peak MB."""
    done = subprocess.run(["/usr/bin/time", "-f", "%e %U %S %M", *map(str, command)], check=True,
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    wall, user, system, kilobytes = map(float, done.stderr.split()[-4:])
    return wall, user + system, kilobytes / 1024


def compare_merges(files, folder):
    ours = [OLDFLAME, "report", "-c", "/dev/null"]
    theirs = ["go", "tool", "pprof", "-symbolize=none"]
    commands = {
        "top": [*ours, *files],
        "go tool pprof -top": [*theirs, "-top", *files],
        "pprof": [*ours, "--format", "pprof", *files],
        "go tool pprof -proto": [*theirs, "-proto", *files],
        "html": [*ours, "-o", folder / "day.html", *files],
        "top of each window once": [*ours, *files[:RECORDED]],
    }
    rounds = [{title: measure(*command) for title, command in commands.items()}
              for _ in range(ROUNDS)]
    results = {title: [statistics.median(each[title][i] for each in rounds) for i in range(3)]
               for title in commands}
    for title, (wall, cpu, peak) in results.items():
        print(f"{title:>24}: {wall:6.2f} s, {cpu:6.2f} s of CPU, {peak:5.0f} MB")
    return results


def time_history(windows, folder, days):
    """Seconds for the first report, which makes the summaries, and for a later one."""
    folder.mkdir()
    oldflame = Oldflame(folder)
    spread_over_days(windows, oldflame.state / "history", days)
    oldflame("run", "-p", 2**22 + 1)  # which fails, having given the folder to the workers
    command = [OLDFLAME, "report", "-c", "/dev/null", oldflame.state]
    first, *later = (measure(*command) for _ in range(ROUNDS + 1))
    seconds = statistics.median(each[0] for each in later)
    sizes = [sum(file.stat().st_size for file in oldflame.state.glob(f"history/*.{ending}")) / 1e6
             for ending in ("gz", "summary")]
    print(f"{f'{days} days of history':>24}: {first[0]:.2f} s at first, then {seconds:.2f} s and "
          f"{later[0][2]:.0f} MB; {sizes[0]:.0f} MB of windows, {sizes[1]:.0f} MB of summaries")
    assert table(oldflame) == table(oldflame, oldflame.state / "history")
    return seconds


def wide_profile(path):
    """Distinct stacks, 20 to 60 deep, that branch as a call tree does."""
    draw = random.Random(1)
    stacks = [("main",)]
    while len(stacks) <= STACKS:
        stem = draw.choice(stacks)[:draw.randrange(1, 50)]
        more = range(max(draw.randrange(20, 61) - len(stem), 3))
        stacks.append(stem + tuple(f"function_{draw.randrange(20000)}:{draw.randrange(1, 4)}"
                                   for _ in more))
    return save(path, [(stack, draw.randrange(1, 9)) for stack in stacks[1:]])


def time_page(page, path):
    """The median milliseconds to open it and to zoom. CPU time is that of the page's thread, and
    includes the table, which is filled after the graph is on the screen."""
    def cpu_ms():
        page.settle()
        metrics = page.driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    page.driver.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})
    openings, zooms = [], []
    for _ in range(ROUNDS):
        page.open(path)
        openings.append((page.driver.execute_async_script(DRAWN), cpu_ms()))
        for across, depth in ((0.02, 2), (0.02, 4), (0.5, 0), (0.1, 6), (0.5, 1), (0.3, 3)):
            before = cpu_ms()
            zooms.append((page.driver.execute_async_script(ZOOM, across, depth), cpu_ms() - before))
    assert page.table() and page.complaints() == []
    (opening, opening_cpu), (zoom, zoom_cpu) = (
        map(statistics.median, zip(*times)) for times in (openings, zooms))
    print(f"{path.name:>24}: {path.stat().st_size / 1e6:.1f} MB, opens in {opening:.0f} ms "
          f"({opening_cpu:.0f} of CPU), zooms in {zoom:.0f} ms ({zoom_cpu:.0f} of CPU, "
          f"at worst {max(cpu for _, cpu in zooms):.0f})")
    return opening, zoom


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        oldflame = Oldflame(folder)
        windows = record_windows(Path(sys.argv[1]) if sys.argv[1:] else folder)
        files = spread_over_days(windows, folder / "day")
        stacks = report(oldflame, "--format", "folded", "--by", "line", *windows).count("\n")
        print(f"{DAY} files from {RECORDED} windows: {stacks} distinct stacks, "
              f"{sum(file.stat().st_size for file in files) / 1e6:.0f} MB")
        agrees = self_by_name(table(oldflame, *files)) == self_by_name(go_table(*files))
        merges = compare_merges(files, folder)
        day, month = (time_history(windows, folder / f"days{days}", days) for days in (1, 30))
        report(oldflame, "-o", "wide.html", wide_profile(folder / "wide.pb.gz"))
        with chromium() as page:
            pages = [time_page(page, folder / page_name) for page_name in ("wide.html", "day.html")]
    speedups = [merges[theirs][0] / merges[ours][0] for ours, theirs in (
        ("top", "go tool pprof -top"), ("pprof", "go tool pprof -proto"))]
    targets = {
        "the same totals as pprof": agrees,
        f"3 times as fast ({speedups[0]:.1f} and {speedups[1]:.1f})": min(speedups) >= 3,
        "a day in 1 s, and a month in 3 s": day <= 1 and month <= 3,
        "memory follows stacks": merges["top"][2] < 1.2 * merges["top of each window once"][2],
        "pages open in 2 s": max(each[0] for each in pages) < 2000,
        "and zoom in 100 ms": max(each[1] for each in pages) < 100,
    }
    for target, is_met in targets.items():
        print("met:   " if is_met else "MISSED:", target)
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
