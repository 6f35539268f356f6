"""Whole stacks and named frames in real programs, beside perf; how often inference is wrong in
them; and names from each layout of debug information. Fails if a goal is missed."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))

import peers  # noqa: E402
from harness import OLDFLAME, Oldflame, run  # noqa: E402
from layouts import LAYOUTS, known_chain  # noqa: E402
from loads import LOADS, Place  # noqa: E402
from measuring import print_header, print_row  # noqa: E402
from symbols import assert_chain  # noqa: E402

WHOLE_IN_EACH, WHOLE_IN_ALL, MOST_WRONG = 0.995, 0.999, 0.001
# As oldflame and perf show a frame that has no name.
UNNAMED = re.compile(r"^\[.*\]$|\+0x[0-9a-f]+$")


def shell(command):
    return ["bash", "-c", f"({command}) >/dev/null"]


def with_oldflame(command, place):
    profile = Oldflame(place.folder).record("--state-dir", place.shared / "state", "--",
                                            *shell(command))
    frames = [(not UNNAMED.search(frame.name), sample.count) for sample in profile.samples
              for frame in sample.frames if not frame.inlined and frame.name != "[truncated]"]
    named = sum(count for is_named, count in frames if is_named) / sum(n for _, n in frames)
    return profile, named


def with_perf(command, place):
    data, text = place.folder / "perf.data", place.folder / "perf.txt"
    run("perf", "record", "--no-buildid-cache", "-e", "cpu-clock", "-F", 299, "--call-graph",
        "dwarf", "-o", data, "--", *shell(command))
    text.write_text(run("perf", "script", "--no-inline", "-F", "comm,ip,sym", "-i", data))
    stacks = peers.perf_stacks(text)
    roots = re.compile(peers.PERF_ROOTS.pattern + r"|runtime\.(goexit|mstart)")
    whole = sum(bool(roots.search(" ".join(stack[-2:]))) for stack in stacks) / len(stacks)
    frames = [frame for stack in stacks for frame in stack]
    return whole, sum("[unknown]" not in frame for frame in frames) / max(len(frames), 1)


def with_handicaps(command, _):
    report = subprocess.run([OLDFLAME.parent / "tests/differential/handicaps", *shell(command)],
                            capture_output=True, text=True, errors="replace", check=True)
    rows = (row.split(None, 3) for row in report.stdout.splitlines())
    return {row[3]: list(map(int, row[:3])) for row in rows}, report.stderr


def under(profiler, name, options):
    with tempfile.TemporaryDirectory() as folder:
        place = Place(Path(folder), options.seconds, options.conda, options.shared)
        with LOADS[name](place) as command:
            return profiler(command, place)


def programs(options):
    print_header("Of all the processes that the work starts, in %", "Work", "Samples", "Whole",
                 "Inferred", "Named", "perf: whole", "perf: named")
    total = whole = 0
    misses = []
    for name in options.only:
        profile, named = under(with_oldflame, name, options)
        share = profile.share(lambda sample: sample.whole)
        inferred = profile.where(stack="inferred").count / profile.count
        perf = [] if options.without_perf else under(with_perf, name, options)
        shares = (share, inferred, named, *perf)
        print_row(name, profile.count, *(f"{100 * it:.1f}" for it in shares))
        total += profile.count
        whole += share * profile.count
        if share < WHOLE_IN_EACH:
            misses.append(f"{name}:\n{profile.where(lambda sample: not sample.whole).describe(3)}")
    print_row("All", total, f"{100 * whole / total:.2f}")
    return misses + ["the share of whole stacks in all"] * (whole < WHOLE_IN_ALL * total)


def inference(options):
    sums = defaultdict(lambda: [0, 0, 0])
    for name in options.only:
        counts, errors = under(with_handicaps, name, options)
        for handicap, found in counts.items():
            sums[handicap] = [a + b for a, b in zip(sums[handicap], found)]
        if options.verbose:
            print(name, counts, *sorted(set(errors.splitlines()))[:4], sep="\n    ")
    print_header("Samples with a known stack, walked again with less", "Handicap", "Samples",
                 "Whole, %", "Wrong, %")
    for handicap, (whole, _, wrong) in sums.items():
        total = max(sum(sums[handicap]), 1)
        print_row(handicap, total, f"{100 * whole / total:.1f}", f"{100 * wrong / total:.3f}")
    return [f"wrong stacks with {handicap}" for handicap, counts in sums.items()
            if counts[2] > MOST_WRONG * sum(counts)]


def layouts(options):
    misses = []
    for name, make in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            profile = Oldflame(Path(folder)).record("--state-dir", options.shared / "state", "--",
                                                    make(Path(folder)))
        try:
            assert_chain(profile, known_chain(name))
        except AssertionError as difference:
            misses.append(f"{name}: {difference}")
    print(f"\n{len(LAYOUTS) - len(misses)} of {len(LAYOUTS)} layouts of debug information give the "
          "known functions, files, lines and inlined calls")
    return misses


def main():
    tables = {table.__name__: table for table in (programs, inference, layouts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conda", type=Path, help="where conda-forge's programs are installed")
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--only", nargs="+", choices=LOADS, default=list(LOADS), metavar="WORK")
    parser.add_argument("--seconds", type=int, default=4)
    parser.add_argument("--without-perf", action="store_true")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as shared:
        options.shared = Path(shared)
        misses = [miss for name in options.tables for miss in tables[name](options)]
    for miss in misses:
        print(f"\nShort of the goal: {miss}")
    return bool(misses)


sys.exit(main())
