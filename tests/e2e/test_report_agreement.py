"""Reports on real profiles, ours and Go's, beside `go tool pprof`."""

import gzip
import random
import re
from collections import Counter

import pytest

import pprof
from harness import OWN_PID_NAMESPACE, PROGRAMS, Oldflame, build, needs_root, run, wait_until
from reports import folded, go_table, report, save, table
from shipping import fields

PERL = "my %h; $h{join ',', sort map { $_ * 7 % 13 } 1 .. 9, $_}++ for 1 .. 40000"


@pytest.fixture(scope="module")
def profiles(tmp_path_factory):
    """For each kind: its unit, and three profiles."""
    folder = tmp_path_factory.mktemp("real")
    oldflame = Oldflame(folder)
    chain = build(folder / "chain", "chain.c")
    for name, rate, naming in (("a", 999, "local"), ("b", 499, "remote"), ("c", 1999, "local")):
        done = oldflame("record", "-F", rate, "--symbolize", naming, "-o", f"{name}.pb.gz", "--",
                        "sh", "-c", '"$0" 60; perl -e "$1"', chain, PERL)
        assert done.returncode == 0, done.stderr
    run("go", "build", "-o", folder / "go", PROGRAMS / "self_profile.go")
    for name, depth in zip("abc", (20, 24, 27)):
        run(folder / "go", folder / name, depth)
    return {kind: (unit, [folder / f"{name}.{ending}" for name in "abc"])
            for kind, unit, ending in (("ours", "ns", "pb.gz"), ("go", "ns", "cpu"),
                                       ("heap", "B", "heap"))}


def plain(name):
    """Without what tells it from another function of its name."""
    return re.sub(r" \([^;()]+\)", "", name)


def assert_same_rows(ours, pprofs):
    """pprof adds up functions of one name. Their self amounts add; totals may overlap."""
    shared = {plain(name) for name in ours if name != plain(name)}
    assert len(shared) < len(pprofs) / 4
    assert ({name: row for name, row in ours.items() if plain(name) not in shared}
            == {name: row for name, row in pprofs.items() if name not in shared})
    for name in shared:
        own = sum(row[0] for each, row in ours.items() if plain(each) == name)
        assert own == pprofs.get(name, (0, 0))[0], name


@pytest.mark.parametrize("kind", ["ours", "go", "heap"])
def test_merges_and_diffs_equal_pprofs(oldflame, profiles, kind):
    unit, files = profiles[kind]
    merged = table(oldflame, *files)
    assert len(merged) > 5
    assert_same_rows(merged, go_table(*files, unit=unit))
    changes = table(oldflame, "--base", files[0], "--normalize", "none", *files[1:])
    assert_same_rows(changes, go_table("-diff_base", files[0], *files[1:], unit=unit))

    report(oldflame, "-o", "sum.pb.gz", *files)
    assert go_table(oldflame.folder / "sum.pb.gz", unit=unit) == go_table(*files, unit=unit)
    assert table(oldflame, "sum.pb.gz") == merged
    report(oldflame, "-o", "diff.pb.gz", "--base", files[0], "--normalize", "none", *files[1:])
    assert_same_rows(changes, go_table(oldflame.folder / "diff.pb.gz", unit=unit))
    assert table(oldflame, "diff.pb.gz") == changes


def test_a_base_is_scaled_to_the_same_length(oldflame, profiles):
    _, (before, _, after) = profiles["ours"]
    lengths = [fields(gzip.decompress(file.read_bytes()))[10][0] for file in (before, after)]
    old, new, changes = go_table(before), go_table(after), table(oldflame, "--base", before, after)
    assert set(map(plain, changes)) == old.keys() | new.keys()
    for name, amounts in changes.items():
        if name != plain(name):
            continue
        for i in (0, 1):
            expected = new.get(name, (0, 0))[i] - old.get(name, (0, 0))[i] * lengths[1] / lengths[0]
            assert amounts[i] == pytest.approx(expected, abs=1), name


def test_selections_equal_pprofs(oldflame, profiles):
    _, files = profiles["ours"]
    for ours, pprofs in ((["--focus", "^inn.r$"], "-focus=^inn.r$"),
                         (["--ignore", "^spin"], "-ignore=^spin"),
                         (["--where", "comm=perl"], "-tagfocus=comm=^perl$")):
        assert_same_rows(table(oldflame, *ours, *files), go_table(pprofs, *files))
    _, files = profiles["heap"]
    assert (table(oldflame, "--value", "alloc_space", *files)
            == go_table("-sample_index=alloc_space", *files, unit="B"))


def test_lines_equal_pprofs(oldflame, profiles):
    _, files = profiles["go"]
    assert table(oldflame, "--by", "line", *files) == go_table("-lines", *files)


def test_folded_stacks_count_samples(oldflame, profiles):
    _, (file, _, _) = profiles["ours"]
    expected = Counter()
    for sample in pprof.read(file).samples:
        expected[";".join(sample.names[::-1])] += sample.count
    found = Counter()
    for stack, count in folded(oldflame, file).items():
        found[plain(stack)] += count * (stack != "[unsampled]")  # which is time without samples
    assert found == expected


def test_a_merged_file_keeps_labels_and_addresses(oldflame, profiles):
    _, files = profiles["ours"]

    def contents(profile):
        sums = Counter()
        for sample in profile.samples:
            frames = tuple((f.name, f.line, f.address, f.mapping) for f in sample.frames)
            sums[frames, frozenset(sample.labels.items())] += sample.values[1]
        return sums
    report(oldflame, "-o", "sum.pb.gz", files[0], files[2])
    assert contents(pprof.read(oldflame.folder / "sum.pb.gz")) == (
        contents(pprof.read(files[0])) + contents(pprof.read(files[2])))


def test_random_recursive_stacks_equal_pprofs(oldflame):
    draw = random.Random(9)
    files = [save(oldflame.folder / f"{n}.pb.gz", [
        ([f"f{draw.randrange(12)}:{draw.randrange(1, 4)}" for _ in range(draw.randrange(9))],
         draw.randrange(-3, 50), {"pid": draw.randrange(1, 4)}) for _ in range(300)],
        period=draw.randrange(1, 10**8)) for n in range(6)]
    assert table(oldflame, *files) == go_table(*files)
    assert table(oldflame, "--base", *files[:2]) == go_table("-diff_base", *files[:2])


@needs_root
def test_the_agents_history_leads_to_a_line(oldflame, program):
    script = f'{program("chain")} 60000 & exec "$@"'
    with oldflame.start("run", "-d", "1s", "-F", 499,
                        under=[*OWN_PID_NAMESPACE, "sh", "-c", script, "sh"]):
        wait_until(lambda: len(list(oldflame.state.glob("history/*.pb.gz"))) >= 2, "two windows")
    text = report(oldflame, "--since", "5m", "--where", "comm=chain", "--by", "line", "-n", 1)
    assert re.search(r"% whole stacks, no samples lost\n", text)
    assert re.search(r"count_down +\S*burn\.h:\d+\n$", text)
