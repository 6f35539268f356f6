"""The share of samples with the known stack, in oldflame and in perf, for each test case."""

import re
import tempfile
from pathlib import Path

from harness import Oldflame, run
from measuring import print_header, print_row
from peers import perf_stacks
from stack_cases import CASES


def with_oldflame(case, command, folder, state):
    oldflame = Oldflame(folder)
    return oldflame.record("--state-dir", state, "--", *command).share(
        lambda s: s.whole and case.matches([f.name for f in s.frames if not f.inlined]))


def with_perf(case, command, folder):
    run("perf", "record", "--no-buildid-cache", "-e", "cpu-clock", "-F", 999, "--call-graph",
        "dwarf", "-o", folder / "data", "--", *command)
    (folder / "text").write_text(run("perf", "script", "--no-inline", "-F", "comm,ip,sym", "-i",
                                     folder / "data"))
    stacks = [[re.sub(r"\.(isra|constprop|part|abi0).*", "", row.split(None, 1)[-1])
               for row in stack] for stack in perf_stacks(folder / "text")]
    return sum(map(case.matches, stacks)) / len(stacks)


def main():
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


main()
