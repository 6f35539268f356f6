"""What a sample of each language costs, beside its own outside sampler where that is on PATH."""

import argparse
import contextlib
import os
import shutil
import statistics
import tempfile
from pathlib import Path

import dotnet
import pprof
from harness import OLDFLAME, Oldflame
from hosts import USER, as_user
from languages import (DOTNET, LANGUAGES, PYTHON, RUBY, Judge, interpreters, script_of,
                       taking_paths)
from measuring import Cost, measure, print_header, print_row, spread

PEERS = {PYTHON: "py-spy", RUBY: "rbspy"}


def ours(oldflame, pid, options):
    cost = Cost()
    measure([*options.under, OLDFLAME, "record", "-F", options.rate, "-d", options.seconds, "-p",
             pid, "-o", oldflame.output], "oldflame", cost, env=oldflame.env)
    profile = pprof.read(oldflame.output)
    return 1e6 * cost.cpu / profile.count, profile


def theirs(peer, oldflame, pid, options):
    cost, out = Cost(), oldflame.folder / "peer"
    files = (["-o", out, "-f", "raw"] if peer == "py-spy" else
             ["--file", out, "--raw-file", f"{out}.raw", "--format", "collapsed", "--silent"])
    measure([peer, "record", "--nonblocking", "--rate", options.rate, "--duration", options.seconds,
             "--pid", pid, *files], peer, cost)
    return 1e6 * cost.cpu / (options.rate * options.seconds)


def show(oldflame, language, options):
    command, script = interpreters(language)[:1], None
    if language is DOTNET:
        command = [*dotnet.QUIET, "DOTNET_TieredCompilation=0", dotnet.hosts()[0]]
        script = dotnet.compile_for(command[-1], script_of(DOTNET), oldflame.folder)
    peer = PEERS[language] if shutil.which(PEERS.get(language, "")) else None
    with contextlib.ExitStack() as stack:
        for _ in range(2 * os.cpu_count() if options.crowded else 1):
            process, traces = stack.enter_context(
                taking_paths(language, *options.under, *command, script=script))
        for _ in range(2):  # fills the cache of names
            oldflame.record("-d", "300ms", "-p", process.pid, under=options.under)
        rounds = [(*ours(oldflame, process.pid, options),
                   peer and theirs(peer, oldflame, process.pid, options))
                  for _ in range(options.rounds)]
    costs, profiles, peers = zip(*rounds)
    judge = Judge(language, traces)
    right = [100 * profile.share(judge.is_right) for profile in profiles]
    print_row(language.name, spread(costs, 0), spread(right),
              f"{sum(profile.where(judge.is_wrong).count for profile in profiles)} of "
              f"{sum(profile.count for profile in profiles)}",
              f"{peer}: {spread(peers, 0)}" if peer else "",
              f"{statistics.median(peers) / statistics.median(costs):.1f}" if peer else "")


def main():
    languages = {language.name: language for language in [*LANGUAGES, DOTNET]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=languages, default=list(languages))
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rate", type=int, default=499)
    parser.add_argument("--crowded", action="store_true", help="twice as many programs as CPUs")
    parser.add_argument("--ordinary-user", dest="under", action="store_const", const=as_user(),
                        default=[])
    options = parser.parse_args()
    print_header(f"{options.seconds} s at {options.rate} Hz", "Language", "CPU a sample, us",
                 "Right, %", "Wrong", "Peer, us", "Times ours")
    with tempfile.TemporaryDirectory() as folder:
        if options.under:
            os.chown(folder, USER, USER)
        for name in options.only:
            show(Oldflame(Path(folder)), languages[name], options)


main()
