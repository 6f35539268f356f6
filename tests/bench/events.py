"""What each event costs us and the target, and what keeping seconds costs the history."""

import argparse
import gzip
import resource
import statistics
import tempfile
from pathlib import Path

import workloads
from harness import OLDFLAME, ROOT, Oldflame, build, run
from measuring import measure_profiler, print_header, print_row, spread
from shipping import fields, message

SECONDS_FIELD = 1001
# The least that the kernel takes for any event on page faults.
COUNTING = "perf stat -e page-faults"


def rate_of(load, folder, seconds, profiler=("env",)):
    """What the load gets through each second, and the profiler's share of a core in percent."""
    cost = measure_profiler([*profiler], "oldflame", f"{load} >{folder}/done", folder,
                            env=Oldflame(folder).env)
    return int((folder / "done").read_text()) / seconds, 100 * cost.cpu / seconds


def turns_for(rate, program):
    few, many = (1 / int(run(program, 1, turns)) for turns in (0, 20000))
    return max(int(20000 * (1 / rate - few) / (many - few)), 0)


def events(folder, options):
    program = build(folder / "switches", ROOT / "tests/bench/switches.c", f"-I{ROOT}",
                    "-D_GNU_SOURCE", "-pthread")
    loads = {"switches": (turns_for(100000, program), ["cpu", "off-cpu", "memory", "heap",
                                                       "cpu,off-cpu,memory"]),
             "page faults": ("faults", ["cpu", "memory", COUNTING])}
    print_header("At the rates of `run`", "Load", "Each second", "Event", "Ours, % of a core",
                 "The target's loss, %")
    for name, (argument, chosen) in loads.items():
        load = f"{program} {options.seconds} {argument}"
        for event in chosen:
            profiler = [OLDFLAME, "record", "--event", event, "-o", "/dev/null", "-F",
                        199 if event in ("off-cpu", "memory") else 19, "--"]
            profiler = COUNTING.split() if event == COUNTING else profiler
            run(*profiler, program, 1, argument, env=Oldflame(folder).env)
            rounds = [(rate_of(load, folder, options.seconds)[0],
                       *rate_of(load, folder, options.seconds, profiler))
                      for _ in range(options.rounds)]
            print_row(name, f"{statistics.median(alone for alone, *_ in rounds):,.0f}", event,
                      spread([ours for *_, ours in rounds]),
                      spread([100 * (1 - under / alone) for alone, under, _ in rounds]))


def cpu_of(*command, **options):
    def so_far():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    before = so_far()
    run(*command, **options)
    return so_far() - before


def heap(folder, options):
    script = workloads.script
    works = {
        "perl, hashes of strings": [
            "perl", "-e", 'for (1..12) { my %h; $h{$_} = ["x$_"] for 1..1e5 }'],
        "python3, with PYTHONMALLOC=malloc": [
            "env", "PYTHONMALLOC=malloc", "/usr/bin/python3", "-c",
            "import json\nfor i in range(150000): "
            "json.dumps(json.loads('{\"a\": [1, 2.5, \"b\"]}'))"],
        "sqlite3": ["sqlite3", ":memory:", workloads.SQL.format(rows=400000)],
        "clang++": ["clang++", "-c", "-o", "/dev/null", script(folder, "work.cc", workloads.CXX)],
    }
    preload = ["env", f"LD_PRELOAD={OLDFLAME.parent}/liboldflame-heap.so"]
    print_header("More CPU time than alone, in %, by the best of the rounds", "Work",
                 "With the library", "Alone again", "Under heaptrack")
    for name, work in works.items():
        rounds = [[cpu_of(*wrapper, *work) for wrapper in (["env"], preload, ["env"])]
                  for _ in range(3 * options.rounds)]
        alone, ours, again = map(min, zip(*rounds))
        settings, work = (work[:2], work[2:]) if work[0] == "env" else ([], work)
        peer = cpu_of(*settings, "heaptrack", "-o", folder / "heaptrack", *work)
        print_row(name, *(f"{100 * (time / alone - 1):.1f}" for time in (ours, again, peer)))


def seconds(folder, options):
    print_header("A window at 19 Hz", "Work", "Bytes without seconds", "More with them, %")
    oldflame = Oldflame(folder)
    for work in (workloads.python_then_compiler, workloads.redis):
        with work(folder, options.window) as command:
            oldflame.record("-F", 19, "--", "bash", "-c", command, timeout=None)
        plain = gzip.decompress(oldflame.output.read_bytes())
        added = len(message((SECONDS_FIELD, fields(plain)[SECONDS_FIELD][0])))
        without, whole = (len(gzip.compress(it, 6)) for it in (plain[:-added], plain))
        print_row(work.__name__, without, f"{100 * (whole / without - 1):.1f}")


def main():
    tables = {table.__name__: table for table in (events, heap, seconds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--window", type=int, default=60)
    options = parser.parse_args()
    for name in options.tables:
        with tempfile.TemporaryDirectory() as folder:
            tables[name](Path(folder), options)


main()
