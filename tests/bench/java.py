"""What Java frames cost beside native ones, and their cost and accuracy beside async-profiler."""

import argparse
import itertools
import re
import shlex
import statistics
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

from harness import OLDFLAME, Oldflame, build, free_port
from jdk import build_programs, from_maven, is_java, jdk_under_test
from measuring import measure_profiler, print_header, print_row, spread
from workloads import compiler

PEER = "tools.profiler:async-profiler:4.1"
SIGNAL_HANDLING = {"arch_do_signal_or_restart", "__do_sys_rt_sigreturn", "__x64_sys_rt_sigreturn"}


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


def async_profiler(folder, interval_us):
    """The JVM's option that loads it. Its makers' jar on Maven Central holds the agent."""
    with zipfile.ZipFile(from_maven(PEER, folder)) as jar:
        library = jar.extract("linux-x64/libasyncProfiler.so", folder)
    return (f"-agentpath:{library}=start,event=cpu,interval={interval_us}us,ann,collapsed,"
            f"file={folder}/collapsed")


def is_their_work(sample):
    return any("libasyncProfiler" in frame.mapping or frame.name in SIGNAL_HANDLING
               for frame in sample.frames)


def their_cost_of(work, folder, agent):
    """Microseconds a sample. It runs inside the JVM, whose CPU time varies by more than it adds.
    So its time is read from a profile of that JVM."""
    profile = Oldflame(folder).record("--", "env", f"JAVA_TOOL_OPTIONS={agent}", "bash", "-c", work,
                                      timeout=900)
    lines = (folder / "collapsed").read_bytes().splitlines()
    samples = sum(int(line.rpartition(b" ")[2]) for line in lines)
    return 1e6 * profile.where(is_their_work).cpu_seconds / samples


def show_costs(jdk, javac, folder, options):
    agent = async_profiler(folder, 1_000_000 // options.rate)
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
                     "Times native", "Peak MB", "async-profiler, us", "Times ours")
        for group in groups:
            for _, work in group:  # fills the cache of names
                cost_of(f"timeout 5 bash -c {shlex.quote(work)}; true", folder, options.rate)
            rounds = [[cost_of(work, folder, options.rate) for _, work in group]
                      for _ in range(options.rounds)]
            native = [statistics.median(column) for column in zip(*(each[0] for each in rounds))]
            for position, ((name, work), results) in enumerate(zip(group, zip(*rounds))):
                *times, peaks = zip(*results)
                peer = ["", ""]
                if position > 0:  # the first is native
                    theirs = [their_cost_of(work, folder, agent) for _ in range(options.rounds)]
                    peer = [spread(theirs),
                            f"{statistics.median(theirs) / statistics.median(times[0]):.1f}"]
                print_row(name, *(cell for column, base in zip(times, native) for cell in (
                    spread(column), f"{statistics.median(column) / base:.1f}")), spread(peaks, 0),
                    *peer)


def their_methods(collapsed):
    """Counts samples by their innermost Java method, which has a letter for how it was run."""
    counts = Counter()
    for line in collapsed.read_text(errors="replace").splitlines():
        methods = re.findall(r"([^;]+)_\[[01ij]\]", line)
        if methods:
            counts[methods[-1].replace("/", ".")] += int(line.rpartition(" ")[2])
    return counts


def our_methods(profile):
    counts = Counter()
    for sample in profile.samples:
        if method := next(filter(is_java, sample.frames), None):
            counts[method.name] += sample.count
    return counts


def web_server(jdk, folder, seconds, flags):
    """The JDK's own, while wrk asks it for the list of a folder."""
    (pages := folder / "pages").mkdir(exist_ok=True)
    for number in range(200):
        (pages / f"page <{number}> & more.html").touch()
    port = free_port()
    server = shlex.join(map(str, [jdk.java, *flags, "-Dsun.net.httpserver.nodelay=true", "-m",
                                  "jdk.httpserver", "-b", "127.0.0.1", "-p", port, "-d", pages,
                                  "-o", "none"]))
    return ["bash", "-c", f"{server} & until : </dev/tcp/127.0.0.1/{port}; do sleep 0.1; done; "
            f"wrk -t 1 -c 16 -d {seconds} http://127.0.0.1:{port}/ && kill $!; wait"]


def show_agreement(jdk, javac, folder, options):
    agent = async_profiler(folder, 1100)
    works = {"javac": lambda flags: [*javac, *(f"-J{flag}" for flag in flags)],
             "web server": lambda flags: web_server(jdk, folder, options.seconds, flags)}
    print_header("Under both at once", "Work", "Collector", "Our samples", "Whole, %", "Theirs",
                 "Of their top 20 methods, in ours", "Largest difference, points")
    for (work, command), collector in itertools.product(works.items(), ("G1", "Parallel", "Z")):
        profile = Oldflame(folder).record("--", *command([f"-XX:+Use{collector}GC", agent]),
                                          timeout=900).where(lambda sample: sample.comm != "wrk")
        ours, theirs = our_methods(profile), their_methods(folder / "collapsed")
        tops = [{name for name, _ in counts.most_common(20)} for counts in (ours, theirs)]
        gap, name = max((100 * abs(ours[name] / ours.total() - theirs[name] / theirs.total()), name)
                        for name in tops[0] | tops[1])
        print_row(work, collector, ours.total(), f"{100 * profile.share(lambda s: s.whole):.1f}",
                  theirs.total(), len(tops[0] & tops[1]), f"{gap:.1f}, `{name}`")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rate", type=int, default=999)
    parser.add_argument("--only", choices=["cost", "agreement"])
    options = parser.parse_args()
    jdk = jdk_under_test()
    if not jdk.source_zip or jdk.version < 18:
        parser.error("TEST_JDK must name a JDK of 18 or later that has a src.zip")
    with tempfile.TemporaryDirectory() as top:
        folder = Path(top)
        javac = jdk.compile_xml_library(folder)
        if options.only != "agreement":
            show_costs(jdk, javac, folder, options)
        if options.only != "cost":
            show_agreement(jdk, javac, folder, options)


if __name__ == "__main__":
    main()
