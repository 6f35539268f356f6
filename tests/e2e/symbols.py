"""Packaging a program's symbols, and asking oldflame for the names of chosen addresses."""

import json
import os
import random
import re
from collections import defaultdict
from pathlib import Path

import pprof
from harness import PROGRAMS, build, run
from shipping import message


def marked_chain(source):
    """(function, file, line) of each "at:" comment, innermost first."""
    lines = enumerate((PROGRAMS / source).read_text().splitlines(), 1)
    return [(mark[1], source, number) for number, text in lines
            if (mark := re.search(r" at: ([\w.]+)", text))]


def callers(sample, leaf, count):
    """(function, file, line) of the frames above `leaf`."""
    frames = sample.frames[sample.names.index(leaf) + 1:]
    return [(frame.name, Path(frame.file).name, frame.line) for frame in frames[:count]]


def running_function(sample):
    return next((f.name for f in sample.frames if not f.in_kernel and not f.inlined), None)


def assert_chain(profile, chain, leaf="spin"):
    found = profile.where(lambda sample: running_function(sample) == leaf)
    assert found.count >= 20, profile.describe()
    chains = {tuple(callers(sample, leaf, len(chain))) for sample in found.samples}
    assert chains == {tuple(chain)}, f"{chains} is not {chain}"


FULL_CHAIN = marked_chain("named.c")
SYMBOL_CHAIN = [("middle", "", 0), ("main", "", 0)]
GO_CHAIN = marked_chain("named.go")
# TEST_GO lists the `go` programs of other releases to try, separated by colons.
GO_RELEASES = ["go", *filter(None, os.environ.get("TEST_GO", "").split(":"))]


def build_named(folder, *flags, compiler="gcc", name="named"):
    return build(folder / name, "named.c", "-Wl,--build-id", *flags, compiler=compiler)


def build_go(folder, go, *flags):
    """Without the user's flags, which an older release may not know."""
    run(go, "build", *flags, "-o", folder / "named", PROGRAMS / "named.go",
        env={**os.environ, "GOFLAGS": "", "GOENV": "off"})
    return folder / "named"


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("eu-readelf", "-n", path))[1]


def by_build_id(folder, program):
    digits = build_id(program)
    return folder / ".build-id" / digits[:2] / f"{digits[2:]}.debug"


def split_off(program, debug, link=False):
    """Moves symbols and DWARF from the program to a debug file."""
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug}"] if link else []), program)
    return debug


def functions(path):
    """The names of each sized function, by (start, size)."""
    found = defaultdict(set)
    for row in run("readelf", "-sW", path).splitlines():
        words = row.split()
        if len(words) >= 8 and words[3] in ("FUNC", "IFUNC") and words[6] != "UND":
            found[int(words[1], 16), int(words[2], 0)].add(words[7].split("@")[0])
    return {place: names for place, names in found.items() if place[1]}


def address_of(path, name):
    return next(start for (start, _), names in functions(path).items() if name in names)


def _message(*values):
    return message(*enumerate(values, 1))


def write_addresses(output, program, addresses, digits=None, start=0):
    """An address-only profile with one sample for each address."""
    strings = ["", "samples", "count", str(program), digits or build_id(program)]
    parts = [(1, _message(1, 2)), (3, _message(1, start, 2**64 - 1, 0, 3, 4))]
    for number, address in enumerate(addresses, 1):
        parts += [(2, _message(number, 1)), (4, _message(number, 1, address))]
    output.write_bytes(message(*parts, *((6, text) for text in strings)))
    return output


def name_addresses(oldflame, program, addresses, *options, **where):
    """The frames of each address, innermost first."""
    source = write_addresses(oldflame.folder / "addresses.pb", program, addresses, **where)
    done = oldflame("symbolize", *options, "-o", oldflame.output, source)
    assert done.returncode == 0, done.stderr
    samples = pprof.read(oldflame.output).samples
    return {sample.frames[0].address: sample.frames for sample in samples}


def naming_tally(verbose_output):
    """What --verbose says of the last naming: {"ms": 2.5, "cached": 3, "read": 0, ...}."""
    cpu, counts = re.findall(r"naming took ([\d.]+) ms of CPU(.*)", verbose_output)[-1]
    pairs = re.findall(r"(\d+) ([a-z ]+)", counts)
    return {"ms": float(cpu), **{what: int(number) for number, what in pairs}}


def _agrees(ours, theirs, aliases):
    def place(file, line):
        return (Path(file).name, line) if line else None
    names = [frame["FunctionName"] for frame in theirs]
    # Each reader picks its own among the symbols at one address.
    if ours[-1].system_name in aliases and names[-1].split("@")[0] in aliases:
        names[-1] = ours[-1].system_name
    return ([(frame.system_name, place(frame.file, frame.line)) for frame in ours] ==
            [(name, place(f["FileName"], f["Line"])) for name, f in zip(names, theirs)])


def disagreements_with_llvm(oldflame, program, debug, count=10000):
    """Compares names, files, lines and inline chains at random addresses inside functions."""
    chance = random.Random(1)
    places = functions(debug)
    addresses = {}
    while len(addresses) < count:
        for start, size in chance.choices(sorted(places), [size for _, size in sorted(places)],
                                          k=count - len(addresses)):
            addresses[start + chance.randrange(size)] = places[start, size]
    ours = name_addresses(oldflame, program, addresses)
    answers = run("llvm-symbolizer", "--no-demangle", "--output-style=JSON", f"--obj={debug}",
                  input="".join(f"{address:#x}\n" for address in addresses), env=oldflame.env)
    theirs = [json.loads(answer)["Symbol"] for answer in answers.splitlines()]
    assert len(theirs) == count and sum(len(frames) > 1 for frames in theirs) > count / 10
    return [(hex(address), [(f.system_name, f.file, f.line) for f in ours[address]],
             [(f["FunctionName"], f["FileName"], f["Line"]) for f in frames])
            for (address, aliases), frames in zip(addresses.items(), theirs)
            if not _agrees(ours[address], frames, aliases)]
