"""Different functions of one name stay apart in a report, and one function stays one row."""

import re
import shutil

import pytest

import pprof
from harness import PROGRAMS, run
from hosts import needs_x86
from reports import folded, report, table
from shipping import message, varint

STATIC = """#include "burn.h"
static __attribute__((noinline)) void init(long ms) {{ burn_ms(ms); }}
void {caller}(void) {{ init({ms}); init({ms}); }}
"""
MAIN = "void first(void), second(void);\nint main(void) { first(); second(); return 0; }\n"


def compile_sources(folder, sources, *flags, output="prog", compiler="gcc"):
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    run(compiler, "-O2", "-g", "-fno-optimize-sibling-calls", "-Wl,--build-id", f"-I{PROGRAMS}",
        *flags, "-o", output, *(name for name in sources if not name.endswith(".h")), cwd=folder)
    return folder / output


def two_statics(first, second, above=""):
    return {first: above + STATIC.format(caller="first", ms=60),
            second: above + STATIC.format(caller="second", ms=20), "main.c": MAIN}


def capture(oldflame, name, *command):
    oldflame.record("--", *command)
    return oldflame.output.rename(oldflame.folder / f"{name}.pb.gz")


def totals(oldflame, prefix, *arguments):
    return {name: total for name, (_, total) in table(oldflame, *arguments).items()
            if name == prefix or name.startswith((prefix + " (", prefix + "("))}


@pytest.mark.parametrize("files, flags, names", [
    (("a.c", "b.c"), [], ("a.c", "b.c")),
    (("a.c", "b.c"), ["-g0"], ("a.c", "b.c")),
    (("a.c", "b.c"), ["-flto", "-fno-ipa-icf"], ("a.c", "b.c")),
    (("a.c", "b.c"), ["-gsplit-dwarf"], ("a.c", "b.c")),
    (("a.c", "b.c"), ["-Wl,--build-id=none"], ("a.c", "b.c")),
    (("net/util.c", "disk/util.c"), [], ("net/util.c", "disk/util.c")),
    (("net/util.c", "disk/util.c"), ["-g0"], ("util.c#1", "util.c#2")),
], ids=["dwarf", "symbols", "lto", "split", "no-build-id", "base-name", "base-name-symbols"])
def test_statics_in_two_files(oldflame, tmp_path, files, flags, names):
    file = capture(oldflame, "one", compile_sources(tmp_path, two_statics(*files), *flags))
    first, second = (f"init ({name})" for name in names)
    stacks = folded(oldflame, file)
    assert any(f";first;{first}" in stack for stack in stacks), stacks
    assert not any(f"first;{second}" in stack or f"second;{first}" in stack for stack in stacks)
    rows = totals(oldflame, "init", file)
    assert rows.keys() == {first, second} and rows[first] > rows[second]
    assert totals(oldflame, "main", file).keys() == {"main"}
    assert totals(oldflame, "init", "--focus", second, file) == {"init": rows[second]}
    report(oldflame, "-o", "sum.pb.gz", file)
    assert totals(oldflame, "init", "sum.pb.gz") == rows
    assert len({frame.file for sample in pprof.read(tmp_path / "sum.pb.gz").samples
                for frame in sample.frames if frame.name == "init"}) >= 2
    page = report(oldflame, "--format", "html", file)
    assert f'"{first}"' in page and f'"{second}"' in page


@pytest.mark.parametrize("flags", [[], ["-g0"]], ids=["dwarf", "symbols"])
def test_rebuild_in_another_folder_keeps_the_rows(oldflame, tmp_path, flags):
    before, after = (
        capture(oldflame, name, compile_sources(tmp_path / name, two_statics("a.c", "b.c", above),
                                                "-Wl,--build-id=uuid", *flags))
        for name, above in (("old", ""), ("new", "\n" * 9)))
    old, new = totals(oldflame, "init", before), totals(oldflame, "init", after)
    assert old.keys() == {"init (a.c)", "init (b.c)"}
    assert totals(oldflame, "init", before, after) == {name: old[name] + new[name] for name in old}
    changes = totals(oldflame, "init", "--base", before, "--normalize", "none", after)
    assert {name: changes.get(name, 0) for name in old} == {n: new[n] - old[n] for n in old}
    assert totals(oldflame, "main", before, after).keys() == {"main"}


@pytest.mark.parametrize("flags, names", [([], ("x.c", "y.c")), (["-g0"], ("prog1", "prog2"))],
                         ids=["dwarf", "symbols"])
def test_two_programs_share_only_what_they_inline(oldflame, tmp_path, flags, names):
    text = '#include "burn.h"\nint main(void) {{ burn_ms({}); return 0; }}\n'
    one = compile_sources(tmp_path, {"x.c": text.format(40)}, *flags, output="prog1")
    two = compile_sources(tmp_path, {"y.c": text.format(50)}, *flags, output="prog2")
    file = capture(oldflame, "both", "sh", "-c", f"{one}; {two}")
    assert totals(oldflame, "main", file).keys() == {f"main ({name})" for name in names}
    assert totals(oldflame, "count_down", file).keys() == (set() if flags else {"count_down"})


OVERLOADS = """#include "burn.h"
OWN_FRAME void scale(int ms) { burn_ms(ms); }
OWN_FRAME void scale(double ms) { burn_ms((long)ms + 1); }
namespace { OWN_FRAME void work() { burn_ms(30); } }
void other();
int main() { scale(30); scale(30.0); work(); other(); }
"""
OTHER = """#include "burn.h"
namespace { OWN_FRAME void work() { burn_ms(31); } }
namespace { inline __attribute__((always_inline)) void both() { burn_ms(32); } }
void (*volatile pointer)() = both;
void other() { work(); both(); pointer(); }
"""


@pytest.mark.parametrize("flags", [[], ["-g0"]], ids=["dwarf", "symbols"])
def test_overloads_and_anonymous_namespaces(oldflame, tmp_path, flags):
    program = compile_sources(tmp_path, {"a.cc": OVERLOADS, "b.cc": OTHER}, *flags, compiler="g++")
    rows = table(oldflame, capture(oldflame, "one", program))
    assert {name for name in rows if re.search(r"\b(scale|work|both)\b", name)} == {
        "scale(int)", "scale(double)", "(anonymous namespace)::both",
        "(anonymous namespace)::work (a.cc)", "(anonymous namespace)::work (b.cc)"}


def test_function_with_lines_from_another_file_is_one_row(oldflame, tmp_path):
    loop = 'for (volatile long i = 0; i < 30000000; i++) {}\n'
    program = compile_sources(tmp_path, {"cases.h": loop, "a.c": (
        f'int main(void) {{\n{loop}#include "cases.h"\n#line 7 "grammar.c"\n{loop}}}\n')})
    file = capture(oldflame, "one", program)
    assert len({frame.file for sample in pprof.read(file).samples for frame in sample.frames
                if frame.name == "main"}) == 3
    assert totals(oldflame, "main", file).keys() == {"main"}


def test_python_functions(oldflame, tmp_path):
    body = ("import time\ndef work():\n    end = time.process_time() + 0.2\n"
            "    while time.process_time() < end: sum(range(999))\n")
    for name in ("shop", "cron"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "jobs.py").write_text(body)
    (tmp_path / "app.py").write_text("import shop.jobs, cron.jobs\n"
                                     "one = lambda: shop.jobs.work()\n"
                                     "two = lambda: cron.jobs.work()\none(); two()\n")
    file = capture(oldflame, "one", "/usr/bin/python3", "-S", tmp_path / "app.py")
    assert totals(oldflame, "work", file).keys() == {"work (shop/jobs.py)", "work (cron/jobs.py)"}
    assert {"<lambda> (app.py:2)", "<lambda> (app.py:3)"} <= table(oldflame, file).keys()


OVERLOADED = """public class Cart {
    static volatile long sink;
    static void add(int ms) {
        for (long end = cpu() + ms * 1000000L; cpu() < end;) for (int i = 0; i < 9999; i++) sink++;
    }
    static void add(long ms) {
        for (long end = cpu() + ms * 1000000L; cpu() < end;) for (int i = 0; i < 9999; i++) sink--;
    }
    static long cpu() {
        return java.lang.management.ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }
    public static void main(String[] words) {
        for (int i = 0; i < 8; i++) { add(50); add(50L); }
    }
}
"""


@needs_x86
@pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK")
def test_java_overloads(oldflame, tmp_path):
    (tmp_path / "Cart.java").write_text(OVERLOADED)
    run("javac", tmp_path / "Cart.java")
    file = capture(oldflame, "one", "java", "-cp", tmp_path, "Cart")
    assert totals(oldflame, "Cart.add", file).keys() == {"Cart.add (Cart.java:4)",
                                                         "Cart.add (Cart.java:7)"}


def window(path, frames):
    """One sample for each (binary, file, start line[, build id[, pid]]) of a function `f`. The
    first is worth 1, the next 10, and so on."""
    strings, mappings = {"": 0}, {}

    def text(string):
        return strings.setdefault(string, len(strings))

    parts = [(1, message((1, text("samples")), (2, text("count"))))]
    for id, frame in enumerate(frames, 1):
        binary, file, line, build_id, pid = frame + ("", 1)[len(frame) - 3:]
        mapping = mappings.setdefault((binary, build_id), len(mappings) + 1)
        parts += [(2, message((1, varint(id)), (2, 10**(id - 1)),
                              (3, message((1, text("pid")), (3, pid))))),
                  (4, message((1, id), (2, mapping), (4, message((1, id), (2, line))))),
                  (5, message((1, id), (2, text("f")), (4, text(file)), (5, line)))]
    parts += [(3, message((1, id), (5, text(binary)), (6, text(build_id))))
              for (binary, build_id), id in mappings.items()]
    path.write_bytes(message(*parts, *((6, string) for string in strings)))
    return path


PY, JVM = "[cpython]", "[jvm]"
CASES = {
    "one build, a file in each window": (
        [[("/app", "/s/a/u.c", 3, "aa")], [("/app", "/s/b/u.c", 3, "aa")]],
        {"f (a/u.c)": 1, "f (b/u.c)": 1}),
    "library upgraded under running programs": (
        [[("/lib/libz.so.1.2.7", "", 0, "aa"), ("/lib/libz.so.1.3", "", 0, "bb")]], {"f": 11}),
    "release folders": (
        [[("/r/20260301/app", "/b/app-1.4/a.c", 3, "aa"),
          ("/r/20260302/app", "/b/app-1.5/a.c", 8, "bb")]], {"f": 11}),
    "two programs of one name": (
        [[("/shop/server", "", 0, "aa"), ("/cron/server", "", 0, "bb")]],
        {"f (shop/server)": 1, "f (cron/server)": 10}),
    "kernel and program": (
        [[("[kernel.kallsyms]", "", 0), ("/app", "", 0)]], {"f (kernel)": 1, "f (app)": 10}),
    "debug file installed": ([[("/app", "", 0, "aa")], [("/app", "/s/a.c", 3, "aa")]], {"f": 2}),
    "moved to another file": (
        [[("/app", "/s/a.c", 3, "aa")], [("/app", "/s/b.c", 9, "bb")]], {"f": 2}),
    "only one of two sampled before the rebuild": (
        [[("/app", "/s/b/u.c", 3, "aa")],
         [("/app", "/s/a/u.c", 3, "bb"), ("/app", "/s/b/u.c", 5, "bb")]],
        {"f (a/u.c)": 1, "f (b/u.c)": 11}),
    "lines from a header, as other profilers write them": (
        [[("/app", "/s/a.c", 3, "aa"), ("/app", "/s/a.h", 3, "aa")]], {"f": 11}),
    "script edited and restarted": ([[(PY, "/s/a.py", 3, "", 1), (PY, "/s/a.py", 8, "", 2)]],
                                    {"f": 11}),
    "script moved": ([[(PY, "/s/old/a.py", 3)], [(PY, "/s/new/a.py", 8)]], {"f": 2}),
    "two services": ([[(PY, "/s/shop/a.py", 3, "", 1), (PY, "/s/cron/a.py", 3, "", 2)]],
                     {"f (shop/a.py)": 1, "f (cron/a.py)": 10}),
    "overloads that an edit moved": (
        [[(JVM, "A.java", 10), (JVM, "A.java", 50)], [(JVM, "A.java", 45), (JVM, "A.java", 85)]],
        {"f (A.java:45)": 2, "f (A.java:85)": 20}),
}


@pytest.mark.parametrize("case", CASES)
def test_which_functions_are_one(oldflame, tmp_path, case):
    windows, expected = CASES[case]
    files = [window(tmp_path / f"{n}.pb", frames) for n, frames in enumerate(windows)]
    assert folded(oldflame, *files) == expected


def test_modules_of_one_name(oldflame, tmp_path):
    file = window(tmp_path / "one.pb", CASES["two programs of one name"][0][0])
    assert folded(oldflame, "--by", "module", file) == {"server (shop/server)": 1,
                                                        "server (cron/server)": 10}
