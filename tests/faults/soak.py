"""soak.py MINUTES: one agent, one-second windows, a stream of short processes of ever new programs,
and a backend that comes and goes. Nothing may grow, and every sample must be accounted for."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pprof
from attach import await_sampling, children_of
from faults import Accounts, inside, leftovers, stopped, with_own_build_ids
from harness import Oldflame, new_cgroup, run, started
from shipping import Server, stored

PROCESSES_A_SECOND = 56
RUNS_OF_A_PROGRAM = 25
# Each minute the backend is away from this second on, in the next of these ways.
AWAY_FROM = 45
OUTAGES = [503, None, 429, 500]
# A peak in the last third may pass that of the middle third by this share, plus this much.
SLACK = {"memory, KiB": (0.02, 128), "mappings": (0.1, 0), "descriptors": (0.1, 0),
         "disk, KiB": (0.05, 0)}


def make_load(folder, seconds):
    """Each program has a build id of its own, and is deleted after its last run."""
    began = time.monotonic()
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


def print_peaks(readings):
    third = len(readings) // 3
    print("| Peak | First third | Middle third | Last third |\n|---|---|---|---|")
    grown = []
    for name, (share, more) in SLACK.items():
        first, middle, last = (max(reading[name] for reading in readings[at:at + third])
                               for at in (0, third, len(readings) - third))
        print(f"| {name} | {first} | {middle} | {last} |")
        grown += [name] * (last > middle * (1 + share) + more)
    return grown


def soak(folder, minutes):
    oldflame, backend, log = Oldflame(folder), {"answer": 200}, folder / "log"
    accounts = Accounts(oldflame)
    (arrived := folder / "arrived").mkdir()

    def answer(request):
        if (status := backend["answer"]) == 200:
            with (arrived / request.headers["Idempotency-Key"].strip('"')).open("ab") as file:
                file.write(request.body)
        return status

    with new_cgroup("cgroup2") as cgroup, Server(answer) as server, log.open("w") as stderr:
        option = f"--backend=http={server.url}"
        with oldflame.start("run", "-d", "1s", "-F", 199, "--cgroup", cgroup, option,
                            "--symbol-cache-size=16M", stderr=stderr) as agent:
            await_sampling(agent)
            with started(*inside(cgroup), sys.executable, "-B", __file__, minutes, folder) as load:
                readings = watch(oldflame, agent, load, backend)
            backend["answer"] = 200
            agent.terminate()
            assert agent.wait(timeout=60) == 0
        assert oldflame("flush", option).returncode == 0

    windows = sorted(arrived.iterdir())
    profiles = (pprof.read(*windows[at:at + 100]) for at in range(0, len(windows), 100))
    delivered, programs = 0, set()
    for profile in profiles:
        delivered += profile.count
        programs |= {sample.comm for sample in profile.samples
                     if sample.whole and sample.has_chain("spin", "inner", "outer", "main")}
    print(f"{len(windows)} windows, with whole and named stacks of {len(programs)} programs; "
          f"{len(log.read_text().splitlines())} lines of log")
    grown = print_peaks(readings)
    losses = accounts.check(delivered)
    print(f"{delivered} samples delivered; lost: {losses}")
    assert not grown, f"{grown} grew"
    assert losses["ring_full"] and losses["not_stored"], "the trouble had no effect"
    assert not stored(oldflame, "spool") + leftovers(oldflame.state)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        make_load(Path(sys.argv[2]), float(sys.argv[1]) * 60)
    else:
        with tempfile.TemporaryDirectory(prefix="oldflame-soak-") as name:
            soak(Path(name), float(sys.argv[1]))
