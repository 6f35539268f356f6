"""How many stacks are whole and right, in oldflame and in perf."""

import argparse
import re
import tempfile
from pathlib import Path

import peers
import workloads
from harness import Oldflame, build, run
from measuring import print_header, print_row
from stack_cases import CASES
from test_deep_stacks import is_wrong, record as record_deep


def with_oldflame(case, command, folder, state):
    oldflame = Oldflame(folder)
    return oldflame.record("--state-dir", state, "--", *command).share(
        lambda s: s.whole and case.matches([f.name for f in s.frames if not f.inlined]))


def with_perf(case, command, folder):
    run("perf", "record", "--no-buildid-cache", "-e", "cpu-clock", "-F", 999, "--call-graph",
        "dwarf", "-o", folder / "data", "--", *command)
    # Some cases have wrong CFI, on which an unwinder may run away.
    (folder / "text").write_text(run("prlimit", f"--as={4 << 30}", "perf", "script", "--no-inline",
                                     "-F", "comm,ip,sym", "-i", folder / "data", timeout=60))
    stacks = [[re.sub(r"\.(isra|constprop|part|abi0).*", "", row.split(None, 1)[-1])
               for row in stack] for stack in peers.perf_stacks(folder / "text")]
    return sum(map(case.matches, stacks)) / len(stacks)


def known_stacks():
    print_header("Samples with the known stack", "Case", "oldflame", "perf")
    passed = [0, 0]
    with tempfile.TemporaryDirectory() as state:
        for case in CASES:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                command = case.prepare(folder)
                shares = (with_oldflame(case, command, folder, state),
                          with_perf(case, command, folder))
            print_row(case.name, *(f"{share:.0%}" for share in shares))
            passed = [count + (share >= 0.95) for count, share in zip(passed, shares)]
    print_row(f"Cases at 95% or more, of {len(CASES)}", *passed)


def real_programs():
    print_header("Whole stacks, of all the processes that the work starts", "Work", "oldflame",
                 "perf")
    for workload in (workloads.python, workloads.perl, workloads.sqlite, workloads.compiler,
                     workloads.redis, workloads.postgres):
        with tempfile.TemporaryDirectory() as top:
            results = peers.compare(workload, 4, 1,
                                    {"oldflame": peers.oldflame, "perf": peers.perf}, top)
        print_row(workload.__name__, *(f"{runs[0].whole:.1f}%" for runs in results.values()))


def deep_stacks():
    print_header("A thread 400 KiB deep, for 6 s", "The callers' turns last", "Whole",
                 "Under the wrong caller")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        deep = build(folder / "deep", "deep.c")
        for turn_ms in (2000, 1000, 150, 20, 3):
            profile = record_deep(Oldflame(folder), deep, "descend", 400, turn_ms, 6000)
            print_row(f"{turn_ms} ms", f"{profile.share(lambda sample: sample.whole):.1%}",
                      f"{profile.share(is_wrong):.2%}")


def main():
    tables = {table.__name__: table for table in (real_programs, deep_stacks, known_stacks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    for name in parser.parse_args().only:
        tables[name]()


main()
