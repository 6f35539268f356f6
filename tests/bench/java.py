"""What Java frames cost beside native ones, and how they compare with Flight Recorder's."""

import argparse
import json
import re
import shlex
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from harness import OLDFLAME, Oldflame, build, run
from jdk import build_programs, has_java, is_java, jdk_under_test
from measuring import measure_profiler, print_header, print_row, spread
from workloads import compiler


def cost_of(work, folder, rate, *options):
    """Microseconds a sample, the same without naming native frames, and peak megabytes."""
    log = folder / "log"
    with log.open("w") as errors:
        cost = measure_profiler(
            [OLDFLAME, "record", "-v", "-F", rate, "-o", folder / "out.pb.gz", *options, "--"],
            "oldflame", work, folder, env=Oldflame(folder).env, stderr=errors)
    samples = int(re.search(r"(\d+) samples in ", log.read_text())[1])
    naming = float(re.search(r"naming took ([\d.]+) ms", log.read_text())[1]) / 1e3
    return 1e6 * cost.cpu / samples, 1e6 * (cost.cpu - naming) / samples, cost.peak / 1e6


def show_costs(jdk, javac, folder, options):
    java = f"{jdk.java} -cp {build_programs(jdk, folder)}"
    chain = build(folder / "chain", "chain.c")
    with compiler(folder, options.seconds) as gxx:
        groups = [
            [("a chain in C", f"{chain} {options.seconds * 1000}"),
             ("`java Chain`", f"{java} Chain {options.seconds}"),
             ("`java -Xint Chain`", f"{java} -Xint Chain {options.seconds}")],
            [("g++", gxx), ("javac", shlex.join(map(str, javac)))],
        ]
        print_header(f"JDK {jdk.version} at {options.rate} Hz; median (range) of {options.rounds}",
                     "Work", "CPU a sample, us", "Times native", "Without native names, us",
                     "Times native", "Peak MB")
        for group in groups:
            for _, work in group:  # fills the cache of names
                cost_of(f"timeout 5 bash -c {shlex.quote(work)}; true", folder, options.rate)
            rounds = [[cost_of(work, folder, options.rate) for _, work in group]
                      for _ in range(options.rounds)]
            native = [statistics.median(column) for column in zip(*(each[0] for each in rounds))]
            for (name, _), results in zip(group, zip(*rounds)):
                *times, peaks = zip(*results)
                print_row(name, *(cell for column, base in zip(times, native) for cell in (
                    spread(column), f"{statistics.median(column) / base:.1f}")), spread(peaks, 0))


def flight_recorder_leaves(jdk, recording):
    events = json.loads(run(jdk.home / "bin/jfr", "print", "--json", "--stack-depth", 1, "--events",
                            "jdk.ExecutionSample", recording))["recording"]["events"]
    methods = (event["values"]["stackTrace"]["frames"][0]["method"] for event in events)
    return Counter(f"{method['type']['name'].replace('/', '.')}.{method['name']}"
                   for method in methods)


def our_leaves(profile):
    """Flight Recorder sees neither the JVM's own code, nor native code, nor most stubs."""
    leaves = Counter()
    for sample in profile.samples:
        if is_java(sample.frames[0]):
            leaves[sample.names[0]] += sample.count
    return leaves


def show_agreement(jdk, javac, folder, flags):
    recording = folder / "javac.jfr"
    flags = [*flags,
             f"-XX:StartFlightRecording=filename={recording},jdk.ExecutionSample#period=1ms"]
    profile = Oldflame(folder).record("--", *javac, *(f"-J{flag}" for flag in flags), timeout=900)
    with_java = profile.where(has_java)
    ours, theirs = our_leaves(with_java), flight_recorder_leaves(jdk, recording)
    print_header(f"javac with flags {flags[:-1]}: {ours.total()} of our {with_java.count} samples "
                 f"with Java end in it, and JFR has {theirs.total()}",
                 "Method", "Our rank", "Our %", "JFR's rank", "JFR's %")
    for name in dict(ours.most_common(10) + theirs.most_common(10)):
        print_row(name, *(cell for counts in (ours, theirs) for cell in (
            1 + sum(count > counts[name] for count in counts.values()),
            f"{100 * counts[name] / counts.total():.1f}")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rate", type=int, default=999)
    parser.add_argument("--only", choices=["cost", "agreement"])
    options = parser.parse_args()
    jdk = jdk_under_test()
    if not jdk.source_zip or jdk.version < 17:
        parser.error("TEST_JDK must name a JDK of 17 or later that has a src.zip")
    with tempfile.TemporaryDirectory() as top:
        folder = Path(top)
        javac = jdk.compile_xml_library(folder)
        if options.only != "agreement":
            show_costs(jdk, javac, folder, options)
        if options.only != "cost":
            for flags in [], ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]:
                show_agreement(jdk, javac, folder, flags)


if __name__ == "__main__":
    main()
