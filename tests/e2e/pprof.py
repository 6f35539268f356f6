"""Profiles as `go tool pprof` reads them, so that no test trusts a reader of ours."""

import functools
import re
import subprocess
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Frame:
    name: str  # empty where the location has no lines
    file: str
    line: int
    system_name: str
    address: int
    mapping: str
    inlined: bool = False

    @property
    def in_kernel(self):
        return self.mapping.startswith("[kernel")


@dataclass
class Sample:
    values: list
    labels: dict = field(default_factory=dict)
    frames: list = field(default_factory=list)  # leaf first

    @property
    def comm(self):
        """Empty for the last instructions of a task that has been reaped."""
        return self.labels.get("comm", "")

    @property
    def count(self):
        return self.values[0]

    @property
    def names(self):
        return [frame.name for frame in self.frames]

    @property
    def whole(self):
        return self.names[-1] not in ("[truncated]", "[outside]")

    def has_chain(self, *chain):
        """Whether these functions, innermost first, follow one another in the stack."""
        names = self.names
        return any(tuple(names[i:i + len(chain)]) == chain for i in range(len(names)))


@dataclass
class Mapping:
    file: str
    build_id: str
    flags: str


@dataclass
class Profile:
    header: str
    types: list
    samples: list
    mappings: list

    def where(self, test=lambda sample: True, **labels):
        kept = [s for s in self.samples if labels.items() <= s.labels.items() and test(s)]
        return Profile(self.header, self.types, kept, self.mappings)

    @property
    def count(self):
        return sum(sample.count for sample in self.samples)

    @property
    def cpu_seconds(self):
        """Of the samples alone, so that [unsampled] cannot make up for any that are missing."""
        return self.where(lambda sample: sample.count).total_seconds

    @property
    def total_seconds(self):
        return sum(sample.values[1] for sample in self.samples) / 1e9

    def total(self, kind, *names):
        """The sum of one type of value, over the stacks that have all these functions."""
        column = [each.split("/")[0] for each in self.types].index(kind)
        return sum(s.values[column] for s in self.samples if set(names) <= set(s.names))

    def share(self, test):
        assert self.count > 0, "the profile has no such samples"
        return self.where(test).count / self.count

    def describe(self, most=8):
        """The commonest stacks, for the message of a failed assertion."""
        stacks = Counter()
        for sample in self.samples:
            stack = " < ".join(frame.name or hex(frame.address) for frame in sample.frames)
            stacks[stack[:700]] += sample.count
        return "\n".join(f"{count:6} {stack}" for stack, count in stacks.most_common(most))


@functools.cache
def _program():
    """`go tool` takes far longer to find pprof than pprof takes to read a profile."""
    return subprocess.check_output(["go", "tool", "-n", "pprof"], text=True).strip()


def go_pprof(*arguments, **options):
    command = [_program(), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, **options)
    # Of several files it leaves out those that it cannot read, and still succeeds.
    assert done.returncode == 0 and b"source profiles out of" not in done.stderr, done.stderr
    return done.stdout.decode()  # strict: every string must be UTF-8


MAPPING = re.compile(r"(\d+): 0x\w+/0x\w+/0x\w+ (.*) (\S*) ((?:\[[A-Z]{2}\])*)$", re.S)
LOCATION = re.compile(r" *(\d+): 0x(\w+) (?:M=(\d+) )?(?:\[F\] )?(.*)")
OLD_LINE = re.compile(r"(.*) (<frozen \S*>|(?<!<frozen )\S*):(\d+) s=\d+(?:\((.*)\))?$")
NEW_LINE = re.compile(r"(.*) (<frozen \S*>|(?<!<frozen )\S*):(\d+):\d+ s=\d+(?:\((.*)\))?$")


def _mappings(text):
    entries = re.split(r"\n(?=\d+: 0x)", text.rstrip("\n")) if text else []
    return {m[1]: Mapping(m[2], m[3], m[4]) for m in map(MAPPING.match, entries)}


def _locations(text, mappings):
    locations = {}
    for row in text.splitlines():
        if start := LOCATION.match(row):
            frames = locations[start[1]] = []
            address = int(start[2], 16)
            mapping = mappings[start[3]].file if start[3] else ""
            row = start[4]
        for frame in frames:
            frame.inlined = True
        # Go 1.22 added a column after the line.
        line = NEW_LINE.match(row.strip()) or OLD_LINE.match(row.strip())
        name, file, number, system_name = line.groups() if line else ("", "", 0, "")
        frames.append(Frame(name, file, int(number), name if system_name is None else system_name,
                            address, mapping))
    return locations


def _samples(text, locations):
    samples = []
    for row in re.split(r"\n(?= )", text):
        if start := re.fullmatch(r"([ \d-]+): ([ \d]*)\n?", row):
            frames = [frame for id in start[2].split() for frame in locations[id]]
            samples.append(Sample([int(value) for value in start[1].split()], frames=frames))
        elif samples:
            labels = re.findall(r"([\w.:]+):\[(.*?)\](?= [\w.:]+:\[|\s*\Z)", row, re.S)
            samples[-1].labels.update(labels)
    return samples


def seconds_of(path):
    """The length of the capture."""
    number, unit = re.search(r"Duration: ([\d.]+)(m?s)", go_pprof("-top", path)).groups()
    return float(number) / (1000 if unit == "ms" else 1)


def read(*paths, symbolize="none", **options):
    """Reads one file, or merges several."""
    raw = go_pprof("-raw", f"-symbolize={symbolize}", *paths, **options)
    header, types, samples, locations, mappings = re.match(
        r"(.*?)Samples:\n([^\n]*)\n(.*?)Locations\n(.*?)Mappings\n(.*)", raw, re.S).groups()
    mappings = _mappings(mappings)
    return Profile(header, types.split(), _samples(samples, _locations(locations, mappings)),
                   list(mappings.values()))
