"""oldflame beside perf and samply on the same work, in alternating runs."""

import argparse
import os
import re
import shutil
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import workloads
from harness import Oldflame, OLDFLAME
from measuring import Cost, measure, measure_profiler, print_header, print_row, spread

RATE = 999
PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")
WORK = {"g++": workloads.compiler, "python": workloads.python, "postgres": workloads.postgres,
        "redis": workloads.redis, "storm": workloads.storm}
# perf often stops a frame or two short of the root, which is not held against it.
PERF_ROOTS = re.compile(r"\b(__libc_start\w*|_start|start_thread|(__)?clone3?|_dl_start\w*)\b")


@dataclass
class Result:
    cost: Cost
    samples: float
    whole: float = None
    lost: float = None


def oldflame(work, folder, state=None):
    log = folder / "log"
    cost = measure_profiler(
        [OLDFLAME, "record", "-v", "-F", RATE, "-o", folder / "out.pb.gz",
         "--state-dir", state or folder.parent / "warm", "--"],
        "oldflame", work, folder, env=Oldflame(folder).env, stderr=log.open("w"))
    kept, whole, lost = re.search(r"(\d+) samples in .*: ([\d.]+)% whole .* (\d+) lost",
                                  log.read_text()).groups()
    return Result(cost, int(kept), float(whole), 100 * int(lost) / (int(kept) + int(lost)))


def cold_oldflame(work, folder):
    return oldflame(work, folder, folder / "cold")


def perf_stacks(path):
    """Each sample's lines, from the output of perf script."""
    return [stack.splitlines()[1:] for stack in path.read_text(errors="replace").split("\n\n")
            if stack.strip()]


def perf(work, folder):
    data, text = folder / "perf.data", folder / "perf.txt"
    cost = measure_profiler(["perf", "record", "--no-buildid-cache", "-e", "cpu-clock", "-F", RATE,
                             "--call-graph", "dwarf", "-o", data, "--"], "perf", work, folder)
    measure(["perf", "script", "--no-inline", "-i", data], "perf", cost, stdout=text.open("w"))
    stacks = perf_stacks(text)
    whole = sum(bool(PERF_ROOTS.search(" ".join(stack[-2:]))) for stack in stacks)
    return Result(cost, len(stacks), 100 * whole / len(stacks))


def samply(work, folder):
    """It will not run while the kernel's setting is above 1, even as root, so it is shown a 1."""
    (folder / "paranoid").write_text("1\n")
    shown = ["unshare", "--mount", "sh", "-c",
             f'mount --bind {folder}/paranoid {PARANOID} && exec "$@"', "sh"]
    cost = measure_profiler([*shown, "samply", "record", "--rate", RATE, "--save-only",
                             "--unstable-presymbolicate", "-o", folder / "out.json.gz", "--"],
                            "samply", work, folder, env={**os.environ, "HOME": folder})
    # Its file mixes in samples of sleeping threads, so count those that the rate implies.
    return Result(cost, cost.work_cpu * RATE)


def microseconds(results):
    return [1e6 * result.cost.cpu / result.samples for result in results]


def compare(workload, seconds, rounds, tools, top):
    results = {name: [] for name in tools}

    def run_once(tool, length):
        with tempfile.TemporaryDirectory(dir=top) as folder, workload(Path(folder), length) as work:
            return tool(work, Path(folder))

    for _ in range(2):  # fills the cache of names
        run_once(oldflame, 2)
    for _ in range(rounds):
        for name, tool in tools.items():
            if results[name] is not None:
                try:
                    results[name].append(run_once(tool, seconds))
                except AssertionError:
                    if name.startswith("oldflame"):
                        raise
                    results[name] = None
    return results


def show(work, results):
    ours = statistics.median(microseconds(results["oldflame"]))
    for name, runs in results.items():
        if runs is None:
            print_row(work, name, "would not run", "", "", "", "")
            continue
        each = microseconds(runs)
        shares = [spread(values, 2 if field == "lost" else 1) if values[0] is not None else "-"
                  for field in ("whole", "lost")
                  for values in [[getattr(run, field) for run in runs]]]
        print_row(work, name, spread(each), f"{statistics.median(each) / ours:.1f}",
                  spread([run.cost.peak / 1e6 for run in runs], 0), *shares)


def main():
    tools = {"oldflame": oldflame, "oldflame, cold cache": cold_oldflame, "perf": perf,
             "samply": samply}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, nargs="+", default=[12, 60])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--without", nargs="+", choices=list(tools)[1:], default=[])
    options = parser.parse_args()
    for peer in ("perf", "samply"):
        if not shutil.which(peer):
            print(f"{peer} is not on PATH, and is left out")
            options.without.append(peer)
    tools = {name: tool for name, tool in tools.items() if name not in options.without}
    with tempfile.TemporaryDirectory() as top:
        for seconds in options.seconds:
            print_header(f"{seconds} s at {RATE} Hz; median (range) of {options.rounds}", "Work",
                         "Profiler", "CPU a sample, us", "Times ours", "Peak MB", "Whole, %",
                         "Lost, %")
            for work in options.work:
                show(work, compare(WORK[work], seconds, options.rounds, tools, top))


if __name__ == "__main__":
    main()
