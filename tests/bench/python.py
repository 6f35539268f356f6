"""Python frames beside py-spy's: agreement and cost on a web application, and bias by call length.

It must run in a Python that has Django, gunicorn and py-spy. `make bench-python` sees to that."""

import argparse
import contextlib
import os
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pprof
from harness import OLDFLAME, Oldflame, free_port, run, started, wait_for_port
from measuring import Cost, measure, print_header, print_row, spread
from test_cpython import WORK, python_frames, python_names

PY_SPY = Path(sys.executable).with_name("py-spy")
EVALUATOR = "_PyEval_EvalFrameDefault"
CPUS = len(os.sched_getaffinity(0))
CLIENT = "while :; do curl -sf --noproxy '*' -o /dev/null 'http://127.0.0.1:%d/?[1-1000]'; done"


@contextlib.contextmanager
def shop(workers):
    """Yields the pids of gunicorn's workers, while clients keep them busy."""
    port = free_port()
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(started(
            sys.executable, "-B", "-m", "gunicorn", "-w", workers, "-b", f"127.0.0.1:{port}",
            "--no-control-socket", "--log-level", "error", "shop", cwd=Path(__file__).parent))
        wait_for_port(port)
        run("curl", "-sf", "--noproxy", "*", f"http://127.0.0.1:{port}/?[1-100]")
        for _ in range(2 * workers):
            stack.enter_context(started("sh", "-c", CLIENT % port))
        yield Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()


def function_of(name, file):
    return f"{name} ({Path(file).name})"


def ours(oldflame, pids, rate, seconds):
    cost = Cost()
    measure([OLDFLAME, "record", "-F", rate, "-d", seconds, "-o", oldflame.output, "-p",
             ",".join(pids)], "oldflame", cost, env=oldflame.env)
    return pprof.read(oldflame.output), cost


def py_spy(folder, pid, rate, seconds, *options):
    """Counts its samples by their innermost function."""
    cost = Cost()
    measure([PY_SPY, "record", "-r", rate, "-d", seconds, "-f", "raw", "-o", folder / "spied",
             "--nolineno", "-p", pid, *options], "py-spy", cost)
    counts = Counter()
    for name, file, count in re.findall(r"([^;\n]*) \(([^;\n]*)\) (\d+)$",
                                        (folder / "spied").read_text(), re.M):
        counts[function_of(name, file)] += int(count)
    return counts, cost


def is_fully_read(sample):
    return python_frames(sample) and EVALUATOR not in sample.names


def has_innermost(sample):
    return python_frames(sample) and EVALUATOR not in sample.names[
        :sample.frames.index(python_frames(sample)[0])]


def compare_hottest(oldflame, workers, seconds):
    with shop(workers) as pids:
        profile, _ = ours(oldflame, pids, 499, seconds)
        # By default py-spy also counts a thread that waits for a CPU, as after each system call.
        theirs, _ = py_spy(oldflame.folder, pids[0], 499, seconds, "--gil")
    counts = Counter()
    for sample in profile.where(has_innermost).samples:
        leaf = python_frames(sample)[0]
        counts[function_of(leaf.name, leaf.file)] += sample.count
    whole = profile.share(lambda s: s.whole)
    tops = [[name for name, _ in each.most_common(10)] for each in (counts, theirs)]
    print_header(f"{workers} workers: {profile.count} samples, {whole:.1%} whole, "
                 f"{profile.share(has_innermost):.1%} with the innermost Python frame, "
                 f"{profile.share(is_fully_read):.1%} with all of them; py-spy took "
                 f"{theirs.total()}; {len(set(tops[0]) & set(tops[1]))} of the ten hottest shared",
                 "Function", "oldflame, %", "py-spy --gil, %")
    gaps = []
    for name in dict.fromkeys(tops[0] + tops[1]):
        shares = [100 * each[name] / each.total() for each in (counts, theirs)]
        gaps.append(abs(shares[0] - shares[1]))
        print_row(name, *(f"{share:.1f}" for share in shares))
    assert whole >= 0.95 and max(gaps) < 4


def compare_cost(oldflame, seconds):
    costs = {}
    with shop(1) as pids:
        ours(oldflame, pids, 99, seconds)  # fills the cache of names
        for _ in range(3):
            profile, cost = ours(oldflame, pids, 99, seconds)
            costs.setdefault("oldflame", []).append(cost.cpu / profile.count)
            for options in [(), ("--nonblocking",), ("--native",)]:
                counts, cost = py_spy(oldflame.folder, pids[0], 99, seconds, *options)
                costs.setdefault(" ".join(("py-spy", *options)), []).append(
                    cost.cpu / (99 * seconds))
    print_header(f"One worker, at 99 Hz for {seconds} s", "Profiler", "CPU a sample, us")
    for name, values in costs.items():
        print_row(name, spread([value * 1e6 for value in values], 0))


def measure_bias(oldflame, seconds):
    print_header("A split of 50/30/20, in % of the samples that show one of the three",
                 "Three calls last", "Busy processes", "Split", "Samples without them, %")
    for cycle in (0.01, 0.001, 0.0001, 0.00001):
        for processes in sorted({1, CPUS}):
            oldflame.env["CYCLE"] = str(cycle)
            work = f"{sys.executable} {WORK} split {seconds} & " * processes
            profile = oldflame.record("--symbolize", "remote", "--", "sh", "-c", work + "wait")
            shares = [profile.share(lambda s: name in python_names(s))
                      for name in ("half", "third", "fifth")]
            print_row(f"{cycle * 1000:g} ms", processes,
                      "/".join(f"{100 * share / sum(shares):.1f}" for share in shares),
                      f"{100 - 100 * sum(shares):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--only", choices=["agreement", "cost", "bias"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        oldflame = Oldflame(Path(folder))
        if options.only in (None, "agreement"):
            for workers in sorted({1, CPUS}):
                compare_hottest(oldflame, workers, options.seconds)
        if options.only in (None, "cost"):
            compare_cost(oldflame, options.seconds)
        if options.only in (None, "bias"):
            measure_bias(oldflame, options.seconds / 2)


main()
