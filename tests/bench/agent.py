"""What an installed agent costs its host. Whole-host captures run in a PID namespace."""

import argparse
import contextlib
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import workloads
from attach import read_of_threads
from harness import OLDFLAME, OWN_PID_NAMESPACE, Oldflame, build, run, started, wait_until
from jdk import build_programs, jdk_under_test
from languages import PHP, script_of
from measuring import (family_of, print_header, print_row, resident, rings_beyond_resident, spread)

CPUS = os.cpu_count()


def idlers(count):
    """Shell lines that start processes which are sampled now and then."""
    return (f"for i in $(seq {count}); do perl -e 'while (1) {{ select undef, undef, undef, "
            f"rand 8; $x++ for 1 .. 30000 }}' & done")


def busy(folder):
    with workloads.python(folder, 100000) as python, workloads.compiler(folder, 100000) as compiler:
        return " ".join(f"({(python, compiler)[cpu % 2]}) &" for cpu in range(CPUS))


def services(folder):
    """Beside the busy work, which has python3 and g++, a Java and a PHP program."""
    jdk = jdk_under_test()
    return (f"{busy(folder)} {jdk.java} -cp {build_programs(jdk, folder)} Chain 100000 & "
            f"php {script_of(PHP)} >/dev/null &")


@contextlib.contextmanager
def agent(folder, others, *arguments):
    """Yields a function that lists the processes of a whole-host `run`."""
    script = f"{others}\nexec {OLDFLAME} run {' '.join(arguments)}"
    with started(*OWN_PID_NAMESPACE, "sh", "-c", script, env=Oldflame(folder).env,
                 stdout=subprocess.DEVNULL) as shell:
        def family():
            return list(family_of(shell.pid, "oldflame"))
        wait_until(lambda: len(family()) >= 2, "the agent to start")
        yield family


def await_windows(folder, family, more):
    def count():
        return len(list((folder / "state/history").rglob("*.pb.gz")))
    wanted = count() + more
    wait_until(lambda: count() >= wanted or time.sleep(0.5), "a window", seconds=70 * more)
    wait_until(lambda: len(family()) <= 3, "the window's workers to end")


def cpu_seconds(pids):
    """To the nanosecond for those alive, and to the tick for their children that have ended."""
    total = 0
    for pid in pids:
        ended = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[13:15]
        total += sum(map(int, ended)) / os.sysconf("SC_CLK_TCK") + sum(
            int(text.split()[0]) / 1e9 for text in read_of_threads(pid, "schedstat"))
    return total


def cost_of_windows(folder, others, windows):
    """The agent's share of the host's CPU in percent, and then its memory in MB."""
    # Fills the cache of names with the rare frames too, as 17 minutes at the default rate would.
    filling = f"{OLDFLAME} record -F 999 -d 10s -o /dev/null"
    run(*OWN_PID_NAMESPACE, "sh", "-c", f"{others}\n{filling}; exec {filling}",
        env=Oldflame(folder).env)
    with agent(folder, others) as family:
        await_windows(folder, family, 1)  # the first bears the start-up
        before, began = cpu_seconds(family()), time.monotonic()
        await_windows(folder, family, windows)
        share = (cpu_seconds(family()) - before) / (time.monotonic() - began) / CPUS
        time.sleep(3)
        return 100 * share, (resident(family()) + rings_beyond_resident(family())) / 1e6


def at_its_defaults(folder, windows):
    share, memory = cost_of_windows(folder, services(folder), windows)
    print_row("`run`, with native, Java, Python and PHP programs: share of the host's CPU",
              f"{share:.3f}%, in {memory:.1f} MB")


def in_a_crowd(folder, windows):
    share, memory = cost_of_windows(folder, f"{idlers(200)}; {busy(folder)}", windows)
    print_row("The same with 200 more processes", f"{share:.3f}%")
    print_row("`run` between windows, 200 processes: memory", f"{memory:.1f} MB")


def when_idle(folder, _):
    def switches():
        return sum(int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.M)[1])
                   for pid in family() for status in read_of_threads(pid, "status"))
    with agent(folder, "") as family:
        time.sleep(3)
        before = switches()
        time.sleep(20)
        print_row("`run`, idle: wake-ups a second", f"{(switches() - before) / 20:.1f}")


def from_cron(folder, rounds):
    capture = f"{OLDFLAME} record -o {folder}/out.pb.gz"
    timed = f"bash -c '{capture}; times' | tail -n 1"
    script = f"{idlers(500)}; {busy(folder)} sleep 1; {capture}; " + f"{timed}; " * (rounds + 1)
    rows = run(*OWN_PID_NAMESPACE, "sh", "-c", script, env=Oldflame(folder).env).splitlines()
    costs = [sum(map(float, re.findall(r"0m([\d.]+)s", row))) for row in rows]
    print_row("10 s at 99 Hz, 500 processes, every core busy: CPU", f"{spread(costs, 3)} s")


def when_saturated(folder, _):
    capture = f"{OLDFLAME} record -v -F 999 -d 20s -o /dev/null"
    script = f"{busy(folder)} exec {capture} 2>&1"
    said = run(*OWN_PID_NAMESPACE, "sh", "-c", script, env=Oldflame(folder).env)
    kept, lost = map(int, re.search(r"(\d+) samples in .* (\d+) lost", said).groups())
    print_row("999 Hz, every core busy: lost", f"{lost} of {kept + lost}")


def on_throughput(folder, rounds):
    """The work fills every core, so it pays for the sampler's time as well as the kernel's."""
    meter = build(folder / "meter", Path(__file__).with_name("meter.c"))
    work = "".join(f"{meter} 2000 & " for _ in range(CPUS)) + "wait"
    profiler = f"{OLDFLAME} record -d 1h -o /dev/null &"

    def throughput(beside):
        script = f"{beside} sleep 0.1; ({work})"
        return sum(map(int, run(*OWN_PID_NAMESPACE, "sh", "-c", script,
                                env=Oldflame(folder).env).split()))

    losses, noise = [], []
    for _ in range(5 * rounds):
        before, profiled, after = throughput(""), throughput(profiler), throughput("")
        losses.append(100 * (1 - 2 * profiled / (before + after)))
        noise.append(100 * abs(1 - after / before))
    print_row("99 Hz: throughput lost", f"{spread(losses, 2)}%; two runs without it differ by "
              f"{statistics.median(noise):.2f}%")


def for_each_sample(folder, rounds):
    """The work has one core and the profiler another, so this is the kernel's part alone."""
    pauses, rate = build(folder / "pauses", Path(__file__).with_name("pauses.c")), 4999
    ours = f"{OLDFLAME} record -F {rate} -o /dev/null"
    profilers = {"oldflame": ours, "oldflame with a copy of 16 KiB": f"{ours} --stack-size 16K",
                 "perf": f"perf record -e cpu-clock -F {rate} --call-graph dwarf -o {folder}/data"}
    for stack, arguments in (("a thread's stack", []), ("a stack in the heap", ["heap"])):
        costs = {name: [] for name in profilers}
        for _ in range(3 * rounds):
            for name, profiler in profilers.items():
                costs[name].append(int(run("taskset", "-c", 0, *profiler.split(), "--", "taskset",
                                           "-c", 1, pauses, *arguments, env=Oldflame(folder).env)))
        for name, each in costs.items():
            print_row(f"What {stack} pays for a sample of {name}",
                      f"{spread([ns / 1000 for ns in each])} us")


def main():
    measures = {measure.__name__: measure for measure in
                (from_cron, when_saturated, on_throughput, for_each_sample, when_idle,
                 at_its_defaults, in_a_crowd)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    options = parser.parse_args()
    print_header(f"The agent on {CPUS} CPUs", "Measure", "Result")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            measures[name](Path(folder), options.rounds)


main()
