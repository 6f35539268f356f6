"""The interpreters under test, and the check of their frames against their own backtraces.

TEST_RUNTIMES names a folder of prefixes such as php-8.1 or ruby-3.3, to try in place of the
system's own.
"""

import contextlib
import json
import os
import signal
import subprocess
import urllib.request
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pprof
from attach import await_sampling
from harness import PROGRAMS, build, started, wait_for_port, wait_until
from shortfall import require

WARMING_NS = 100_000_000


@dataclass(frozen=True)
class Language:
    name: str  # of its program
    suffix: str
    mapping: str


PYTHON = Language("python", "py", "[cpython]")
PHP = Language("php", "php", "[php]")
RUBY = Language("ruby", "rb", "[ruby]")
PERL = Language("perl", "pl", "[perl]")
NODE = Language("node", "js", "[v8js]")
LUAJIT = Language("luajit", "lua", "[luajit]")
DOTNET = Language("dotnet", "cs", "[dotnet]")
LANGUAGES = [PYTHON, PHP, RUBY, PERL, NODE, LUAJIT]


def interpreters(language):
    if folder := os.environ.get("TEST_RUNTIMES"):
        return sorted(Path(folder).glob(f"{language.name}*/bin/{language.name}"))
    return [Path("/usr/bin") / ("python3" if language is PYTHON else language.name)]


def label_of(program):
    return program.parents[1].name if "TEST_RUNTIMES" in os.environ else program.name


def script_of(language):
    return PROGRAMS / f"paths/paths.{language.suffix}"


@contextlib.contextmanager
def taking_paths(language, *command, script=None):
    """Gives the running program, and the backtrace of each of its paths."""
    with started(*command, script or script_of(language),
                 stdout=subprocess.PIPE, text=True) as process:
        traces = [[tuple(frame) for frame in json.loads(line)]
                  for line in iter(process.stdout.readline, "\n")]
        yield process, traces


def own_frames(sample, language):
    """Node's backtraces are cut to the script's own functions, so its stacks are too."""
    return [frame for frame in sample.frames if frame.mapping == language.mapping
            and (language is not NODE or frame.file.endswith("paths.js") or
                 frame.name == "[unknown]")]


class Judge:
    """A right stack is the outer part of a backtrace, at any line of its innermost function."""

    # These switch fibers and coroutines, and so are on no path's stack.
    UNTRACED = {"resume", "yield", "Pause.__await__", "__await__"}

    def __init__(self, language, traces):
        self.language = language
        self.known = {(trace[at][0], *trace[at + 1:]) for trace in traces
                      for at in range(len(trace))}

    def traced_frames(self, sample):
        """.NET's own stubs and brief helpers may be called from anywhere."""
        frames = own_frames(sample, self.language)
        while self.language is DOTNET and frames and frames[0].name.startswith(("(stub",
                                                                                "System.")):
            frames.pop(0)
        return frames

    def is_right(self, sample):
        frames = self.traced_frames(sample)
        frames = frames[1:] if frames and frames[0].name in self.UNTRACED else frames
        return bool(frames) and sample.whole and (
            frames[0].name, *((frame.name, frame.line) for frame in frames[1:])) in self.known

    def is_wrong(self, sample):
        """Unlike one that lacks frames or names, it shows a call that is never made."""
        names = [frame.name for frame in self.traced_frames(sample)
                 if frame.name not in self.UNTRACED | {"[unknown]"}]

        def is_part_of(known):
            rest = iter([known[0], *(name for name, _ in known[1:])])
            return all(name in rest for name in names)
        return not any(map(is_part_of, self.known))


def stacks_of(profile, language, most=6):
    """For the message of a failed assertion."""
    stacks = Counter()
    for s in profile.samples:
        frames = " < ".join(f"{f.name}:{f.line}" for f in own_frames(s, language))
        stacks[f"{s.labels.get('stack')}, ends in {s.names[-1]}: {frames[:400]}"] += s.count
    return "\n".join(f"{count} of {profile.count}, {stack}"
                     for stack, count in stacks.most_common(most))


def time_of(sample):
    return int(sample.labels["timestamp"].split()[0])


def profile_warm(oldflame, process, least_ticks=80):
    """Its first thread, for so many hundredths of a second on a CPU."""
    stat = Path(f"/proc/{process.pid}/stat")

    def ticks():
        return sum(map(int, stat.read_text().split()[13:15]))
    with oldflame.start("record", "-F", 1499, "-d", "100s", "-p", process.pid, "--symbolize",
                        "remote", "--timestamps", "-o", oldflame.output) as agent:
        await_sampling(agent)
        end = ticks() + int(os.environ.get("TEST_TICKS", least_ticks))
        wait_until(lambda: ticks() >= end, "enough CPU time", seconds=600)
        agent.send_signal(signal.SIGINT)
        assert agent.wait(timeout=60) == 0
    # Node compiles and collects on other threads.
    profile = pprof.read(oldflame.output).where(tid=str(process.pid))
    # Samples wait while the interpreter's files are first read, which at this rate is many.
    warm = min(map(time_of, profile.samples)) + WARMING_NS
    return profile.where(lambda sample: time_of(sample) > warm)


def profile_paths(oldflame, language, *command, script=None):
    with taking_paths(language, *command, script=script) as (process, traces):
        # A bound of 1% needs more samples than one of 5%.
        return profile_warm(oldflame, process, 240 if language is PYTHON else 80), traces


def assert_right(profile, traces, language):
    judge = Judge(language, traces)
    right, wrong = profile.share(judge.is_right), profile.where(judge.is_wrong)
    print(f"{right:.2%} of {profile.count} right, {wrong.count} wrong")
    assert wrong.count <= (0 if language is PYTHON else profile.count / 1000), \
        stacks_of(wrong, language)
    require(right >= (0.99 if language is PYTHON else 0.95),
            stacks_of(profile.where(lambda s: not judge.is_right(s)), language))
    leaves = {frames[0].name for s in profile.samples if (frames := own_frames(s, language))}
    assert len(traces) >= 6 and {trace[0][0] for trace in traces} <= leaves


@contextlib.contextmanager
def requests_to(port, *paths):
    wait_for_port(port)
    urls = [f"http://127.0.0.1:{port}{path}" for path in paths]
    wait_until(lambda: urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        urls[0]).read(), "a page")
    with started("sh", "-c", 'while :; do curl -s --noproxy "*" "$@"; done >/dev/null', "-",
                 *urls * 100):
        yield


def garble_reads(oldflame):
    """From now on, some of what it reads of other processes is changed at random."""
    library = build(oldflame.folder / "garble.so", "-shared", "-fPIC", "-D_GNU_SOURCE",
                    "garbled_reads.c")
    oldflame.env.update(LD_PRELOAD=str(library), ASAN_OPTIONS="verify_asan_link_order=0",
                        GARBLE_SOON="1")
