"""Python frames. languages.py says how to try other interpreters."""

import contextlib
import ctypes
import functools
import json
import os
import re
import shutil
import signal
import struct
import time
from pathlib import Path

import pytest

import pprof
from attach import await_sampling, children_of, read_of_threads, recording
from faults import preload
from harness import (OWN_PID_NAMESPACE, PROGRAMS, RATE, ROOT, build, needs_root, needs_two_cpus,
                     run, started, wait_until)
from languages import PYTHON, interpreters, label_of
from shipping import Server, fields

SYSTEM_PYTHON = "/usr/bin/python3"
WORK = PROGRAMS / "work.py"
CHAIN = ("leaf", "middle", "outer")

each_python = pytest.mark.parametrize("python", interpreters(PYTHON), ids=label_of)


@functools.cache
def version_of(python):
    return tuple(json.loads(run(python, "-c", "import sys; print(list(sys.version_info[:2]))")))


def python_frames(sample):
    return [frame for frame in sample.frames if frame.mapping == "[cpython]"]


def python_names(sample):
    return tuple(frame.name for frame in python_frames(sample))


def in_chain(sample):
    return python_names(sample)[:3] == CHAIN


def line_of(comment):
    [number] = [number for number, text in enumerate(WORK.read_text().splitlines(), 1)
                if text.endswith(f"# {comment}")]
    return number


@pytest.fixture
def record(warm_oldflame):
    """Native names are left out unless asked for: an interpreter's DWARF takes seconds."""
    def record(python, kind, seconds, *options, names="remote", flags=(), **more):
        return warm_oldflame.record("--symbolize", names, *options, "--", python, *flags, WORK,
                                    kind, seconds, **more)
    return record


@each_python
def test_a_chain_has_its_files_and_lines(record, python):
    profile = record(python, "outer", 1.2)
    assert profile.share(lambda s: in_chain(s) and s.whole) >= 0.9, profile.describe()
    chain = profile.where(in_chain)
    assert chain.share(lambda s: s.labels.get("stack") == "inferred") < 0.1
    assert {frame.file for s in chain.samples for frame in python_frames(s)} == {str(WORK)}
    assert {python_names(s) for s in chain.samples} == {(*CHAIN, "<module>")}
    callers = [line_of("middle's call"), line_of("outer's call")]
    assert chain.share(lambda s: [f.line for f in python_frames(s)[1:3]] == callers) >= 0.99
    loop, body = (chain.share(lambda s: python_frames(s)[0].line == line_of(comment))
                  for comment in ("the loop", "its body"))
    assert loop + body >= 0.97 and body >= 0.3 and loop > 0


@each_python
@pytest.mark.parametrize("rivals", [0, pytest.param(2 * os.cpu_count(), marks=pytest.mark.long)])
def test_a_split_of_short_calls(record, python, rivals):
    with contextlib.ExitStack() as stack:
        for _ in range(rivals):
            stack.enter_context(started("sh", "-c", "while :; do :; done"))
        profile = record(python, "split", 2, "-F", 2499)
    shares = {name: profile.share(lambda s: name in python_names(s))
              for name in ("half", "third", "fifth")}
    total = sum(shares.values())
    assert total >= 0.85, profile.describe()
    assert [share / total for share in shares.values()] == pytest.approx([.5, .3, .2], abs=0.03)


@each_python
def test_frames_stand_in_place_in_every_thread(record, python):
    profile = record(python, "threads", 1.2, names="local")
    assert profile.share(in_chain) >= 0.1, profile.describe()
    # This one has let go of the GIL.
    compressing = profile.where(lambda s: "deflate" in s.names)
    assert compressing.count >= 50

    def is_in_order(sample):
        names = [name.split(".")[-1] for name in sample.names]
        wanted = ["deflate", "key", "__init__", "generate", "mixed", "run"]
        at = [names.index(name) for name in wanted if name in names]
        # sorted() is native, and lies between its key and its caller.
        return len(at) == len(wanted) and at == sorted(at) and at[2] - at[1] > 1
    assert compressing.share(is_in_order) >= 0.8, compressing.describe()
    assert compressing.share(lambda s: python_names(s).count("__init__") > 1) == 0
    assert compressing.share(lambda s: "leaf" in s.names) == 0


def count_pairings(profile, callers):
    """How many samples show a checksum under its true caller, and under the other one."""
    right = wrong = 0
    for sample in profile.samples:
        native = {name.split("_")[0] for name in sample.names} & set(callers)
        shown = {callee for callee, name in callers.items() if name in python_names(sample)}
        if native and shown:
            right += sample.count * (native == shown)
            wrong += sample.count * (native != shown)
    return right, wrong


def record_late(oldflame, python, kind):
    """The sampler is stopped most of the time, so nearly every read finds some other call."""
    with started(python, WORK, kind, 100) as process, \
            recording(oldflame, "-p", process.pid, "--symbolize", "local") as agent:
        sampler = await_sampling(agent)
        run("sh", "-c", "used() { cut -d' ' -f14 /proc/%d/stat; }; end=$(($(used) + 150)); "
            "until [ $(used) -gt $end ]; do kill -STOP $0; sleep 0.02; kill -CONT $0; sleep 0.001; "
            "done" % process.pid, sampler)
    return pprof.read(oldflame.output)


@each_python
def test_frames_that_were_read_late_are_not_pinned_on_a_sample(warm_oldflame, python):
    profile = record_late(warm_oldflame, python, "pairs")
    right, wrong = count_pairings(profile, {"adler32": "summing", "crc32": "checking"})
    assert right >= 50 and wrong <= right / 100, profile.describe()
    if version_of(python) < (3, 12):
        assert right >= 0.7 * profile.count, "the sample alone tells its function"
    assert profile.share(lambda s: s.whole) >= 0.99


@each_python
@pytest.mark.parametrize("is_late", [False, True])
def test_no_function_is_shown_under_the_wrong_caller(record, warm_oldflame, python, is_late):
    profile = (record_late(warm_oldflame, python, "callers") if is_late else
               record(python, "callers", 1, names="local"))
    right, wrong = count_pairings(profile, {"adler32": "sum_caller", "crc32": "check_caller"})
    assert wrong == 0 and profile.where(lambda s: "shared_callee" in s.names).count >= 50
    assert is_late or right >= 0.9 * profile.count, profile.describe()


@each_python
def test_freed_code_lends_its_name_to_no_other(record, python):
    profile = record(python, "fleeting", 0.8, names="local")
    right, wrong = count_pairings(profile, {"adler32": "made_sum", "crc32": "made_check"})
    assert right >= 300 and wrong <= right / 50, profile.describe()


@each_python
def test_a_stack_deeper_than_the_copy(record, python):
    profile = record(python, "deep", 0.8, "-F", 199, "--stack-size", "8K")
    assert profile.share(lambda s: in_chain(s) and s.whole and
                         python_names(s).count("descend") == 251) >= 0.8, profile.describe()


@each_python
def test_names_beyond_ascii(record, python):
    if version_of(python) < (3,):
        pytest.skip("Python 2 has no such names")
    profile = record(python, "foreign", 0.3).where(in_chain)
    assert {(python_frames(s)[3].name, python_frames(s)[3].file) for s in profile.samples} == {
        ("größe_漢", "/srv/🔥/???.py")}


@each_python
def test_trampolines_are_walked_through(record, python):
    if version_of(python) < (3, 12):
        pytest.skip("-X perf came with 3.12")
    profile = record(python, "outer", 1.2, flags=("-X", "perf"))
    Path(f"/tmp/perf-{profile.samples[0].labels['pid']}.map").unlink()
    assert profile.share(lambda s: in_chain(s) and s.whole) >= 0.9, profile.describe()
    assert profile.where(in_chain).share(lambda s: "[jit]" in {f.mapping for f in s.frames}) == 0


@each_python
def test_offsets_are_those_of_the_headers(tmp_path, python):
    headers = run(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))"
                  if version_of(python) > (2, 6) else
                  "from distutils import sysconfig; print(sysconfig.get_python_inc())").strip()
    program = build(tmp_path / "layout", "cpython_layout.c", f"-I{ROOT}", f"-I{headers}",
                    ROOT / "runtimes/cpython/layout.c")
    table = run(python, "-c",
                "import ctypes; print(ctypes.string_at(ctypes.addressof(ctypes.c_char."
                "in_dll(ctypes.pythonapi, '_PyRuntime')), 4096).hex())") if version_of(python) >= \
        (3, 13) else ""
    ours, theirs = run(program, input=bytes.fromhex(table).decode("latin-1"),
                       encoding="latin-1").splitlines()
    assert ours == theirs


@each_python
def test_line_tables_read_as_python_reads_them(tmp_path, python):
    class Cursor(ctypes.Structure):
        _fields_ = [("at", ctypes.c_char_p), ("left", ctypes.c_size_t), ("failed", ctypes.c_bool)]
    folder = ROOT / "runtimes/cpython"
    library = ctypes.CDLL(build(tmp_path / "lines.so", "-shared", "-fPIC", f"-I{ROOT}",
                                folder / "lines.c", folder / "layout.c"))
    library.cpython_layout_of.restype = ctypes.POINTER(ctypes.c_uint8)
    form = library.cpython_layout_of(*min(version_of(python), (3, 12)))[4]
    codes = json.loads(run(python, PROGRAMS / "line_tables.py"))
    assert len(codes) > 200
    for first_line, table, lines in codes:
        cursor = Cursor(bytes(table), len(table))
        assert [[offset, library.cpython_line_at(form, cursor, first_line, ctypes.c_uint64(offset))]
                for offset, _ in lines] == lines


@needs_root
def test_children_and_new_programs_in_another_namespace(warm_oldflame, tmp_path):
    """One process is a shell, then a Python that forks, under a name that gives no version."""
    python = shutil.copy(SYSTEM_PYTHON, tmp_path / "python")
    script = f"i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done; exec {python} {WORK} forks 0.6"
    profile = warm_oldflame.record("--", *OWN_PID_NAMESPACE, "sh", "-c", script)
    chain = profile.where(in_chain)
    pids = {sample.labels["pid"] for sample in chain.samples}
    assert len(pids) == 2 and all(chain.where(pid=pid).count >= 300 for pid in pids)


def test_names_stay_right_when_their_table_is_emptied_between_windows(warm_oldflame, tmp_path):
    @functools.cache
    def made_in(window):
        return {(frame.name, frame.file) for sample in pprof.read(window).samples
                for frame in python_frames(sample) if frame.name.startswith("f0")}

    def windows():
        return sorted(tmp_path.glob("[!.]*.pb.gz"))

    def has_outlasted_the_table():
        """It is emptied once it holds 1 MiB, and each of these functions takes 400 bytes."""
        *earlier, last = [set(), *map(made_in, windows())]
        return last and len(set().union(*earlier)) * 400 > 1 << 20
    with started(SYSTEM_PYTHON, WORK, "crowd", 100) as process, \
            warm_oldflame.start("run", "-d", "700ms", "-F", RATE, "-p", process.pid, "--symbolize",
                                "remote", "--backend", f"dir={tmp_path}") as agent:
        wait_until(has_outlasted_the_table, "a window after the table was emptied")
        agent.terminate()
        assert agent.wait(timeout=60) == 0
    assert all(file == f"/{name}" for window in windows() for name, file in made_in(window))
    # A number from the table before would give some other function, or none.
    stacks = {python_names(sample) for sample in pprof.read(*windows()).samples}
    assert {names[-2:] for names in stacks if len(names) == 13 and names[0] == "spin"} == {
        ("crowd", "<module>")}
    assert not any("[unknown]" in names for names in stacks)


@pytest.mark.alone
def test_more_interpreters_than_descriptors(warm_oldflame):
    # Nice, or they would crowd the sampler out and end before it had read them.
    script = f"for n in $(seq 24); do nice -n 19 {SYSTEM_PYTHON} {WORK} outer 0.1 & done; wait"
    profile = warm_oldflame.record("-F", 199, "--symbolize", "remote", "--", "sh", "-c", script,
                                   under=["prlimit", f"--nofile={48 + 4 * os.cpu_count()}"])
    assert len({sample.labels["pid"] for sample in profile.where(in_chain).samples}) == 24


@needs_root
@pytest.mark.parametrize("scope", ["command", "host"])
def test_waits_have_python_frames(warm_oldflame, scope):
    work = [SYSTEM_PYTHON, WORK, "naps"]
    options = ["--event", "off-cpu", "--symbolize", "remote"]
    if scope == "command":
        profile = warm_oldflame.record(*options, "--", *work, 1)
    else:
        script = f'{" ".join(map(str, work))} 100 & sleep 0.2; exec "$@"'
        profile = warm_oldflame.record(*options, "-d", "1s",
                                       under=[*OWN_PID_NAMESPACE, "sh", "-c", script, "-"])
    long, short = (profile.where(lambda s: python_names(s)[:2] == (name, "naps")).cpu_seconds
                   for name in ("long_nap", "short_nap"))
    assert long > 2 * short > 0.1, profile.describe()


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, rights = line.split()[:2]
            start, end = (int(address, 16) for address in span.split("-"))
            if rights.startswith("rw") and end - start < 1 << 26:  # not a sanitizer's shadow
                with contextlib.suppress(OSError):
                    yield os.pread(memory.fileno(), end - start, start)


@needs_root
@each_python
def test_a_closer_gets_no_word_of_the_evaluators_stack(cold_oldflame, tmp_path, python):
    def waiting_closer():
        """One that sleeps has begun its work."""
        pid = children_of(sampler).get("oldflame-close")
        with contextlib.suppress(OSError):
            return pid and ") S " in Path(f"/proc/{pid}/stat").read_text() and pid

    def has_secret(pid):
        return any(b"!s3cr3t!" in region for region in memory_of(pid))
    with started(python, WORK, "secretive", 100) as process, \
            cold_oldflame.start("run", "-d", "300ms", "-F", 499, "-p", process.pid, "--backend",
                                f"dir={tmp_path}/windows") as agent:
        sampler = await_sampling(agent)
        wait_until(lambda: has_secret(sampler), "the sampler to have seen the word")
        wait_until(lambda: len(list(tmp_path.glob("windows/*.pb.gz"))) >= 2, "two windows")
        # The sampler gets its order to cut a window. The closer then waits for the supervisor.
        os.kill(sampler, signal.SIGSTOP)
        time.sleep(1)
        agent.send_signal(signal.SIGSTOP)
        os.kill(sampler, signal.SIGCONT)
        closer = wait_until(waiting_closer, "a closer")
        assert any(memory_of(closer)) and not has_secret(closer)


def test_no_runtimes(record):
    profile = record(SYSTEM_PYTHON, "outer", 0.3, "--no-runtimes")
    assert profile.share(lambda s: bool(python_frames(s)) or "stack" in s.labels) == 0


def test_an_unknown_version_is_native_with_one_message(warm_oldflame, tmp_path):
    source = tmp_path / "future.c"
    source.write_text("""#include "burn.h"
        const unsigned long Py_Version = 0x036300f0;
        OWN_FRAME void _PyEval_EvalFrameDefault(void) { burn_ms(200); }
        int main(void) { _PyEval_EvalFrameDefault(); return 0; }""")
    python = build(tmp_path / "python3.99", source, "-I.")
    done = warm_oldflame("record", "-v", "-o", warm_oldflame.output, "--", "sh", "-c",
                         f"{python}; {python}")
    assert done.stderr.count("CPython 3.99, which is not supported") == 1, done.stderr
    profile = pprof.read(warm_oldflame.output)
    assert profile.share(lambda s: s.has_chain("_PyEval_EvalFrameDefault", "main")) >= 0.9


@needs_root
def test_doctor_says_what_it_would_do(warm_oldflame):
    node = "node -e 'require(`fs`).writeFileSync(process.argv[1], ``); setInterval(Date, 1e6)'"
    python = f"{SYSTEM_PYTHON} -c 'import sys, time; open(sys.argv[1], \"w\"); time.sleep(99)'"
    script = (f"{python} 1 & {python} 2 & {node} 3 & {node} 4 & "
              "for n in 1 2 3 4; do until [ -e $n ]; do sleep 0.05; done; done; "
              'echo "1 1 name" >/tmp/perf-$!.map; "$@"; rm /tmp/perf-$!.map')
    done = warm_oldflame("doctor", under=[*OWN_PID_NAMESPACE, "sh", "-c", script, "-"])
    said = " ".join(done.stdout.split())
    assert "(python3) and 1 more: CPython %d.%d: Python frames" % version_of(SYSTEM_PYTHON) in said
    assert "(node) and 1 more: V8 " in said
    assert "(node): generated code: names from its perf map" in said


def test_ruined_frames_harm_nothing(warm_oldflame):
    done = warm_oldflame("record", "-F", 1999, "--symbolize", "remote", "-o", warm_oldflame.output,
                         "--", SYSTEM_PYTHON, PROGRAMS / "ruin.py", 1)
    assert (done.returncode, done.stderr) == (0, "")
    profile = pprof.read(warm_oldflame.output)
    assert profile.count >= 1500 and profile.share(lambda s: s.whole) >= 0.99
    assert 0.05 < profile.share(lambda s: "victim" in s.names) < 0.95


def readers_of(sampler):
    return [int(task.name) for task in Path(f"/proc/{sampler}/task").iterdir()
            if int(task.name) != sampler]


def test_only_a_runtime_has_each_sample_wake_a_reader(warm_oldflame):
    def wakes_per_sample(*command):
        with started(*command) as process, \
                recording(warm_oldflame, "-p", process.pid, "--symbolize", "remote") as agent:
            sampler = await_sampling(agent)
            stat = Path(f"/proc/{process.pid}/stat")
            wait_until(lambda: int(stat.read_text().split()[13]) > 60, "the work to be done")
            wakes = sum(int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", status)[1])
                        for status in read_of_threads(sampler, "status"))
        return wakes / pprof.read(warm_oldflame.output).count
    assert wakes_per_sample("sh", "-c", "while :; do :; done") < 0.6
    assert wakes_per_sample(SYSTEM_PYTHON, WORK, "outer", 100) > 0.6


@needs_root
@pytest.mark.alone
def test_readers_take_a_bounded_share_of_their_cpus(warm_oldflame):
    """Each sample of this stack takes longer to read than the next takes to come."""
    with started(SYSTEM_PYTHON, WORK, "deep", 100) as process, \
            recording(warm_oldflame, "-p", process.pid, "-F", 9999, "--symbolize",
                      "remote") as agent:
        sampler = await_sampling(agent)
        wait_until(lambda: len(readers_of(sampler)) == len(os.sched_getaffinity(0)), "the readers")
        readers = readers_of(sampler)
        wait_until(lambda: os.SCHED_FIFO in map(os.sched_getscheduler, readers), "their priority")
        wait_until(lambda: all(len(os.sched_getaffinity(reader)) == 1 for reader in readers),
                   "each to have pinned itself")

        def seconds_used():
            files = (Path(f"/proc/{sampler}/task/{reader}/schedstat") for reader in readers)
            return [int(file.read_text().split()[0]) / 1e9 for file in files]
        before, began = seconds_used(), time.monotonic()
        time.sleep(1.5)
        shares = [(now - then) / (time.monotonic() - began)
                  for now, then in zip(seconds_used(), before)]
    assert 0.02 < max(shares) < 0.33


@needs_root
def test_a_reader_pauses_in_a_long_turn_and_keeps_its_class(warm_oldflame):
    """RHEL 6 starves a thread that returns to the ordinary class."""
    turn = preload(warm_oldflame, "long_turn", 24)
    with started(SYSTEM_PYTHON, WORK, "outer", 100) as process, \
            recording(warm_oldflame, "-p", process.pid, "-F", 99, "--symbolize", "remote"):
        wait_until(lambda: turn.read_bytes()[0], "the long turn to end")
    _, sleeps, policy = struct.unpack("3q", turn.read_bytes())
    assert policy == os.SCHED_FIFO
    # The kernel counts the 10 ms in ticks, and so makes them 20 at 100 Hz.
    assert sleeps >= 8


@needs_root
@pytest.mark.alone
@needs_two_cpus
def test_one_reader_waits_for_the_answer_of_another(warm_oldflame):
    """Where timers fire together, the first reader to wake reads both CPUs' samples."""
    preload(warm_oldflame, "slow_answers", 8)
    with started("taskset", "-c", 0, SYSTEM_PYTHON, WORK, "outer", 100) as first, \
            started("taskset", "-c", 1, SYSTEM_PYTHON, WORK, "outer", 100) as second:
        profile = warm_oldflame.record("-p", f"{first.pid},{second.pid}", "-F", 499, "-d", "4s",
                                       "--symbolize", "remote")
    working = profile.where(lambda sample: "outer" in sample.names)
    in_time = working.share(lambda sample: "stack" not in sample.labels)
    print(f"{in_time:.1%} of {working.count} were read in time")
    assert working.count > 1500 and in_time > 0.95, profile.describe()


@pytest.mark.parametrize("is_stripped", [False, True])
def test_an_application_that_links_it_statically(warm_oldflame, tmp_path, is_stripped):
    folder, headers, version = run(
        SYSTEM_PYTHON, "-c", "import sysconfig; "
        "print(*sysconfig.get_config_vars('LIBPL', 'INCLUDEPY', 'VERSION'))").split()
    source = tmp_path / "shop.c"
    source.write_text("#include <Python.h>\n"
                      "int main(int count, char **words) { return Py_BytesMain(count, words); }")
    program = build(tmp_path / "shop", source, f"-I{headers}", "-no-pie",
                    f"{folder}/libpython{version}.a",
                    "-lm", "-lz", "-lexpat", *["-s"] * is_stripped)
    profile = warm_oldflame.record("--symbolize", "remote", "--", program, WORK, "outer", 0.8)
    assert profile.share(lambda s: in_chain(s) and s.whole) >= 0.85, profile.describe()


def test_otlp_gives_frames_their_type(record, warm_oldflame):
    warm_oldflame.env["OTEL_EXPORTER_OTLP_COMPRESSION"] = "none"
    with Server() as server:
        record(SYSTEM_PYTHON, "outer", 0.3, "--backend", f"otlp={server.url}")
    tables = fields(fields(server.requests[0].body)[2][0])
    locations, functions, strings, attributes = (tables[number] for number in (2, 3, 5, 6))
    types = {}
    for location in map(fields, locations[1:]):
        for line in map(fields, location.get(3, [])):
            name = strings[fields(functions[line[1][0]])[1][0]]
            for attribute in (fields(attributes[at]) for at in location.get(4, [b""])[0]):
                assert strings[attribute[1][0]] == b"profile.frame.type"
                types[name] = fields(attribute[2][0])[1][0]
    assert types[b"leaf"] == types[b"outer"] == b"cpython"
