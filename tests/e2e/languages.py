"""The interpreters under test, and the check of their frames against their own backtraces.

TEST_RUNTIMES names a folder of prefixes such as php-8.1 or ruby-3.3, to try in place of the
system's own.
"""

import contextlib
import json
import os
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness import PROGRAMS, started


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
LANGUAGES = [PYTHON, PHP, RUBY, PERL, NODE]


def interpreters(language):
    if folder := os.environ.get("TEST_RUNTIMES"):
        return sorted(Path(folder).glob(f"{language.name}*/bin/{language.name}"))
    return [Path("/usr/bin") / ("python3" if language is PYTHON else language.name)]


def label_of(program):
    return program.parents[1].name if "TEST_RUNTIMES" in os.environ else program.name


def script_of(language):
    return PROGRAMS / f"paths/paths.{language.suffix}"


@contextlib.contextmanager
def taking_paths(language, *command):
    """Gives the running program, and the backtrace of each of its paths."""
    with started(*command, script_of(language), stdout=subprocess.PIPE, text=True) as process:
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

    def is_right(self, sample):
        frames = own_frames(sample, self.language)
        frames = frames[1:] if frames and frames[0].name in self.UNTRACED else frames
        return bool(frames) and sample.whole and (
            frames[0].name, *((frame.name, frame.line) for frame in frames[1:])) in self.known

    def is_wrong(self, sample):
        """Unlike one that lacks frames or names, it shows a call that is never made."""
        names = [frame.name for frame in own_frames(sample, self.language)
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
