"""Profiles whose every number is known, and reading oldflame's tables and pprof's."""

import gzip
import re
import time
import zlib
from datetime import datetime, timezone

from pprof import go_pprof
from shipping import message, varint

CPU = (("samples", "count"), ("cpu", "nanoseconds"))
MS = 10**6
SECOND = 10**9
THREE_AM = int(datetime(2026, 3, 1, 3, tzinfo=timezone.utc).timestamp())


def make(samples, start=THREE_AM, seconds=60, period=10 * MS, types=CPU, comment=None):
    """A plain pprof of (stack, count) or (stack, count, labels). A stack is root first, as a
    list or with spaces. "f:7" is line 7 of /src/f.c, and names with sys_ are the kernel's."""
    strings, frames = {"": 0}, {}

    def text(string):
        return strings.setdefault(string, len(strings))

    def value_type(name, unit):
        return message((1, text(name)), (2, text(unit)))

    parts = [*((1, value_type(*each)) for each in types), (11, value_type(*types[-1])),
             (12, period), (9, int(start * SECOND)), (10, int(seconds * SECOND)),
             (3, message((1, 1), (5, text("/bin/shop")), (7, 1))),
             (3, message((1, 2), (5, text("[kernel.kallsyms]")), (7, 1)))]
    for stack, count, *labels in samples:
        ids = [frames.setdefault(frame, len(frames) + 1)
               for frame in (stack.split() if isinstance(stack, str) else stack)]
        parts.append((2, message(
            (1, b"".join(map(varint, ids[::-1]))),
            *((2, value % 2**64) for value in (count, count * period)[-len(types):]),
            *((3, message((1, text(key)), (3, value) if type(value) is int else (2, text(value))))
              for key, value in dict(*labels).items()))))
    for frame, id in frames.items():
        name, line = re.fullmatch(r"(.*?)(?::(\d+))?", frame, re.S).groups()
        mapping, file = 1 + name.startswith("sys_"), f"/src/{name}.c" if line else ""
        parts += [(4, message((1, id), (2, mapping), (3, zlib.crc32(frame.encode())),
                              (4, message((1, id), (2, int(line or 0)))))),
                  (5, message((1, id), (2, text(name)), (4, text(file))))]
    parts += [(13, text(comment))] if comment else []
    return message(*parts, *((6, string) for string in strings))


def save(path, samples, **options):
    path.write_bytes(gzip.compress(make(samples, **options), 1))
    return path


def store(folder, plain, start, seconds=60):
    """Files a profile under the name that the agent would give it."""
    content = gzip.compress(plain, 1)
    when = time.strftime("%Y%m%dT%H%M%S", time.gmtime(start))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{when}.000Z-{seconds * 1000}ms-{zlib.crc32(content):08x}.v1.pb.gz"
    path.write_bytes(content)
    return path


def remember(oldflame, minute, samples, **options):
    """Adds a minute to the history."""
    start = THREE_AM + 60 * minute
    return store(oldflame.state / "history", make(samples, start, **options), start)


def report(oldflame, *arguments, status=0, **options):
    done = oldflame("report", *arguments, **options)
    assert done.returncode == status, done.stderr
    assert status or not done.stderr
    return done.stderr if status else done.stdout


def table(oldflame, *arguments, **options):
    """{name: (self, total)} in the profile's unit; of a diff, the changes. By line, the name is
    "function file:line". By a label there is one amount."""
    rows = report(oldflame, "--exact", *arguments, **options).split("\n\n")[1].splitlines()
    titles = rows[0].split()
    first, end = titles.index("SELF"), len(titles) - titles[::-1].index("%")
    found = {}
    for row in rows[1:]:
        cells = re.split(r" {2,}", row.strip())
        name = " ".join(cells[end:]) if titles[end + 1:] == ["LINE"] else cells[end]
        assert name not in found
        found[name] = tuple(map(int, cells[first:end:2]))
    return found


def go_table(*arguments, unit="ns"):
    """The same from `go tool pprof -top`."""
    text = go_pprof("-top", "-symbolize=none", "-nodefraction=0", "-edgefraction=0",
                    f"-unit={unit}", *arguments)
    rows = re.findall(r"^ *(-?\d+)[a-zA-Z]* +\S+% +\S+% +(-?\d+)[a-zA-Z]* +\S+% +(.*?)"
                      r"(?: \((?:partial-)?inline\))?$", text, re.M)
    # Frames without a name, and those that are named after their file, are two rows of one name.
    sums = {}
    for own, total, name in rows:
        if (own, total) != ("0", "0"):
            before = sums.get(name, (0, 0))
            sums[name] = (before[0] + int(own), before[1] + int(total))
    return sums


def folded(oldflame, *arguments, **options):
    lines = report(oldflame, "--format", "folded", *arguments, **options).splitlines()
    return {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}
