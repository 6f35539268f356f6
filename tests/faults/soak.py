"""soak.py MINUTES: one-second windows, a stream of short processes of ever new programs and of each
runtime, and a backend that comes and goes. Nothing may grow, and no sample may go unaccounted for.

Two agents watch the same load. One takes all events. The other takes CPU time alone, whose samples
all come through the rings, and so can be counted by a witness there."""

import gzip
import itertools
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median_high

import dotnet
import pprof
from attach import await_sampling, children_of
from faults import Accounts, inside, leftovers, stopped, with_own_build_ids
from harness import OLDFLAME, Oldflame, new_cgroup, run, started, wait_until
from jdk import build_programs, jdk_under_test
from languages import DOTNET, LANGUAGES, interpreters, script_of
from shipping import Server, stored

ALL_EVENTS = "cpu,off-cpu,memory,heap"
RUNTIME_MAPPINGS = {"[jvm]", *(language.mapping for language in [*LANGUAGES, DOTNET])}
PROCESSES_A_SECOND = 56
RUNS_OF_A_PROGRAM = 25
# Each minute the backend is away from this second on, in the next of these ways.
AWAY_FROM = 45
OUTAGES = [503, None, 429, 500]
# The last third's median may pass the middle third's by this share, plus this much. Peaks tell
# nothing of growth: they come when a busy host makes windows overlap.
SLACK = {"memory, KiB": (0.02, 128), "mappings": (0.1, 0), "descriptors": (0.1, 0)}
# The disk rises and falls as the cache of names drops tables, so it has a bound and no slack.
CACHE_KIB = 16 * 1024
MOST_DISK_KIB = CACHE_KIB + 1024


def run_each_runtime(commands, until):
    preload = {**os.environ, "LD_PRELOAD": str(OLDFLAME.parent / "liboldflame-heap.so")}
    for command in itertools.cycle(commands):
        if time.monotonic() > until:
            return
        with started(*command, stdout=subprocess.DEVNULL, env=preload):
            time.sleep(1.5)
        time.sleep(6)


def runtime_commands(folder):
    jdk = jdk_under_test()
    return [*([interpreters(language)[0], script_of(language)] for language in LANGUAGES),
            [jdk.java, "-cp", build_programs(jdk, folder), "Chain", 10],
            [*dotnet.QUIET, dotnet.SDK / "dotnet",
             dotnet.compile_for(dotnet.SDK / "dotnet", script_of(DOTNET), folder)]]


def make_load(folder, seconds):
    """Each program has a build id of its own, and is deleted after its last run."""
    commands = runtime_commands(folder)
    began = time.monotonic()
    threading.Thread(target=run_each_runtime, args=(commands, began + seconds)).start()
    programs = int(seconds * PROCESSES_A_SECOND / RUNS_OF_A_PROGRAM)
    for number, program in zip(range(programs), with_own_build_ids(folder, "chain.c")):
        for turn in range(RUNS_OF_A_PROGRAM):
            due = began + (number * RUNS_OF_A_PROGRAM + turn) / PROCESSES_A_SECOND
            time.sleep(max(due - time.monotonic(), 0))
            assert os.waitpid(os.posix_spawn(program, [program, "1"], {}), 0)[1] == 0
        # Late enough that the sampler has met it.
        program.with_name(f"program-{number - 5}").unlink(missing_ok=True)
    print(f"{programs * RUNS_OF_A_PROGRAM} processes of {programs} programs")


def measure(oldflame, pids):
    processes = [Path(f"/proc/{pid}") for pid in pids]
    usage = subprocess.run(["du", "-sk", oldflame.state], capture_output=True, text=True).stdout
    return {
        "memory, KiB": sum(int(re.search(r"RssAnon:\s*(\d+)", (path / "status").read_text())[1])
                           for path in processes),
        "mappings": sum((path / "maps").read_text().count("\n") for path in processes),
        "descriptors": sum(len(os.listdir(path / "fd")) for path in processes),
        "disk, KiB": int(usage.split()[0]),
    }


def watch(oldflame, agent, load, backend):
    """Makes trouble once a minute, and returns a reading for each second."""
    sampler = await_sampling(agent)
    outages, readings = itertools.cycle(OUTAGES), []
    spool = oldflame.state / "spool"
    while load.poll() is None:
        time.sleep(1)
        second = len(readings) % 60
        if second == 0:
            backend["answer"] = 200
        elif second == 20:
            with stopped(sampler):
                time.sleep(9)
        elif second == AWAY_FROM:
            backend["answer"] = next(outages)
        elif second == AWAY_FROM + 5:
            run("chattr", "+i", spool)  # oldflame would undo a chmod
            try:
                time.sleep(1.5)
            finally:
                run("chattr", "-i", spool)
        workers = children_of(agent.pid)
        assert workers["oldflame-sample"] == sampler, "the sampler was replaced"
        readings.append(measure(oldflame, [agent.pid, sampler]))
    assert load.returncode == 0
    return readings


def print_thirds(readings):
    """Returns the measures that grew."""
    third = len(readings) // 3
    print("| Median (peak) | First third | Middle third | Last third |\n|---|---|---|---|")
    grown = []
    for name in readings[0]:
        thirds = [[reading[name] for reading in readings[at:at + third]]
                  for at in (0, third, len(readings) - third)]
        _, middle, last = medians = [median_high(values) for values in thirds]
        print(f"| {name} |", *(f"{usual} ({max(values)}) |"
                               for usual, values in zip(medians, thirds)))
        most = middle * (1 + SLACK[name][0]) + SLACK[name][1] if name in SLACK else MOST_DISK_KIB
        grown += [name] * (last > most)
    return grown


def read_delivered(windows):
    """How many samples they hold, by type of value too, and the programs and runtimes in them."""
    count, totals, programs, mappings = 0, Counter(), set(), set()
    for at in range(0, len(windows), 100):
        profile = pprof.read(*windows[at:at + 100])
        count += profile.count
        for sample in profile.samples:
            totals.update(dict(zip(profile.types, sample.values)))
            mappings |= {frame.mapping for frame in sample.frames}
            if sample.whole and sample.has_chain("spin", "inner", "outer", "main"):
                programs.add(sample.comm)
    return count, totals, programs, mappings


def soak(folder, events, cgroup, load, turn):
    folder.mkdir()
    oldflame, backend, log = Oldflame(folder), {"answer": 200}, folder / "log"
    accounts = Accounts(oldflame)
    (arrived := folder / "arrived").mkdir()

    def answer(request):
        if (status := backend["answer"]) == 200:
            with (arrived / request.headers["Idempotency-Key"].strip('"')).open("ab") as file:
                file.write(request.body)
        return status

    with Server(answer) as server, log.open("w") as stderr:
        option = f"--backend=http={server.url}"
        with oldflame.start("run", "-d", "1s", "-F", 199, "--event", events, "--cgroup", cgroup,
                            option, f"--symbol-cache-size={CACHE_KIB}K", stderr=stderr) as agent:
            wait_until(lambda: any(accounts.witness.read_bytes()), "the witness to see a sample")
            readings = watch(oldflame, agent, load, backend)
            backend["answer"] = 200
            agent.terminate()
            assert agent.wait(timeout=60) == 0
        assert oldflame("flush", option).returncode == 0

    windows = sorted(arrived.iterdir())
    delivered, totals, programs, mappings = read_delivered(windows)
    with turn:
        print(f"\n--event {events}: {len(windows)} windows, with whole and named stacks of "
              f"{len(programs)} programs; {len(log.read_text().splitlines())} lines of log")
        print(dict(totals))
        grown = print_thirds(readings)
        assert len(windows) == accounts["windows_total"]
        if events == "cpu":
            losses = accounts.check(delivered)
            assert losses["ring_full"], "the trouble had no effect"
        else:
            delivered = sum(int(re.search(rb"kept=(\d+)", gzip.decompress(window.read_bytes()))[1])
                            for window in windows)
            losses = accounts.losses()
            assert delivered == accounts["samples_total"]
        print(f"{delivered} samples delivered; lost: {losses}")
    assert not grown, f"{grown} grew"
    assert losses["not_stored"] and not losses["worker_died"]
    assert all(totals.values()) and RUNTIME_MAPPINGS <= mappings, RUNTIME_MAPPINGS - mappings
    assert not stored(oldflame, "spool") + leftovers(oldflame.state)


def soak_both(folder, minutes):
    turn = threading.Lock()
    with new_cgroup("cgroup2") as cgroup, ThreadPoolExecutor() as pool, \
            started(*inside(cgroup), sys.executable, "-B", __file__, minutes, folder) as load:
        for each in [pool.submit(soak, folder / name, events, cgroup, load, turn)
                     for name, events in (("cpu", "cpu"), ("all", ALL_EVENTS))]:
            each.result()


if __name__ == "__main__":
    if len(sys.argv) > 2:
        make_load(Path(sys.argv[2]), float(sys.argv[1]) * 60)
    else:
        with tempfile.TemporaryDirectory(prefix="oldflame-soak-") as name:
            soak_both(Path(name), float(sys.argv[1]))
