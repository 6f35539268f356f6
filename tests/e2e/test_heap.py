"""--event heap: allocations as the preloaded library samples them."""

import ctypes.util
import os
import shutil
import signal

import pytest

import pprof
from attach import await_sampling, finish, recording, release, steered
from faults import preload
from harness import OLDFLAME, build, needs_root, run, wait_until
from hosts import as_user, needs_user_events
from languages import garble_reads

pytest_plugins = ["host_fixtures"]

MB = 1e6
LIBRARY = OLDFLAME.parent / "liboldflame-heap.so"
PRELOADED = {**os.environ, "LD_PRELOAD": str(LIBRARY)}

each_allocator = pytest.mark.parametrize("allocator", [None, "jemalloc", "tcmalloc_minimal"])


def near(amount):
    return pytest.approx(amount, rel=0.2)


def heap_of(oldflame, *command, allocator=None):
    library = allocator and ctypes.util.find_library(allocator)
    assert bool(library) == bool(allocator)
    with_allocator = ["sh", "-c", f'LD_PRELOAD=$LD_PRELOAD:{library} exec "$@"', "-"]
    return oldflame.record("--event", "heap", "--", *(with_allocator if library else []), *command)


@each_allocator
def test_what_is_allocated_and_what_is_kept(allocator, warm_oldflame, program):
    profile = heap_of(warm_oldflame, program("memory"), "mixes", 190, allocator=allocator)
    assert profile.types[1:] == ["alloc_objects/count", "alloc_space/bytes", "inuse_objects/count",
                                 "inuse_space/bytes"]
    whole = profile.where(lambda sample: sample.whole and sample.has_chain("mixes", "outer"))
    leaked, churned = (whole.where(lambda sample: sample.names[0] == name)
                       for name in ("leaks", "churns"))
    assert churned.total("alloc_space") == near(760 * MB)
    assert churned.total("alloc_objects") == near(760 * MB / 500)
    assert churned.total("inuse_space") == 0
    assert leaked.total("inuse_space") == leaked.total("alloc_space") > 0
    assert whole.total("alloc_space") == pytest.approx(855 * MB, rel=0.03)


@needs_root
@needs_user_events
def test_an_ordinary_user_sees_what_a_command_kept_to_its_end(users_oldflame, public, program):
    """Only root may use map_files, so the log is found among the descriptors."""
    shutil.copy(LIBRARY, public)
    profile = users_oldflame.record("--event", "heap", "--", shutil.copy(program("memory"), public),
                                    "mixes", 190, under=as_user())
    assert profile.total("inuse_space", "leaks") == pytest.approx(95 * MB, rel=0.3)


def test_a_garbled_log_is_survived(warm_oldflame, program):
    garble_reads(warm_oldflame)
    script = f"for i in $(seq 6); do {program('memory')} mixes 60; done"
    profile = heap_of(warm_oldflame, "sh", "-c", script)
    assert profile.where(lambda sample: sample.has_chain("churns", "mixes")).count > 100


def test_the_other_calls(warm_oldflame, program):
    profile = heap_of(warm_oldflame, program("memory"), "calls_each", 40)
    assert profile.total("inuse_space", "aligns") == near(40 * MB)
    assert profile.total("inuse_objects", "aligns") == near(30000)
    assert profile.total("alloc_space", "grows_a_buffer") == near(820 * MB)
    assert profile.total("inuse_space", "grows_a_buffer") == 40 * MB


def assert_news_count_once(profile):
    assert profile.total("inuse_space", "keeps") == near(40 * MB)
    assert profile.total("alloc_space", "deletes") == near(80 * MB)
    assert profile.total("inuse_space", "deletes") == 0


@each_allocator
def test_new_and_delete(allocator, warm_oldflame, tmp_path):
    news = build(tmp_path / "news", "-std=c++17", "news.cc", compiler="g++")
    assert_news_count_once(heap_of(warm_oldflame, news, allocator=allocator))


def test_a_log_that_is_found_before_its_header_is_read_to_the_end(warm_oldflame, tmp_path):
    news = build(tmp_path / "news", "-std=c++17", "news.cc", compiler="g++")
    logs_seen = preload(warm_oldflame, "late_header", 4)
    assert_news_count_once(heap_of(warm_oldflame, news))
    assert any(logs_seen.read_bytes())


def test_a_cxx_library_that_a_c_program_opens(warm_oldflame, tmp_path):
    news = build(tmp_path / "news.so", "-std=c++17", "-shared", "-fPIC", "news.cc", compiler="g++")
    script = f"import ctypes, os; os._exit(ctypes.CDLL('{news}').run_all())"
    assert_news_count_once(heap_of(warm_oldflame, "/usr/bin/python3", "-c", script))


def test_threads_fork_and_exec(warm_oldflame, program):
    profile = heap_of(warm_oldflame, program("memory"), "spreads", 60)
    assert profile.total("inuse_space", "leaks_in_a_thread") == near(60 * MB)
    assert profile.total("alloc_space", "leaks_in_a_child") == near(60 * MB)
    assert profile.total("inuse_space", "leaks_in_a_child") == 0, "exec has freed it"
    assert profile.total("alloc_space", "mixes") == near(270 * MB)


def test_python_frames(warm_oldflame):
    script = "import time\nkept = []\ndef hoards():\n for _ in range(500):\n" \
             "  kept.append(bytes(100000)); time.sleep(0.002)\nhoards()"
    profile = heap_of(warm_oldflame, "/usr/bin/python3", "-c", script)
    assert profile.total("alloc_space", "hoards") == near(50 * MB), profile.describe()


def test_java_frames(warm_oldflame, tmp_path):
    (tmp_path / "Hoard.java").write_text("""public class Hoard {
        static java.util.List<Object> kept = new java.util.ArrayList<>();
        static void hoards() { kept.add(java.nio.ByteBuffer.allocateDirect(100000)); }
        public static void main(String[] arguments) throws Exception {
            for (int i = 0; i < 500; i++) { hoards(); Thread.sleep(2); }
        }
    }""")
    run("javac", "Hoard.java", cwd=tmp_path)
    profile = heap_of(warm_oldflame, "java", "Hoard")
    there = profile.where(lambda sample: any("Hoard.hoards" in name for name in sample.names))
    assert there.total("alloc_space") == near(50 * MB), profile.describe()


@needs_root
def test_run_finds_a_service_that_has_the_library(oldflame, program):
    with steered(program("memory"), "serves", 30, env=PRELOADED) as target:
        with oldflame.start("run", "--event", "cpu,heap", "-d", "700ms", "-p", target.pid) as agent:
            wait_until(oldflame.history, "a window")
            release(target)
            target.stdout.readline()
            windows = len(oldflame.history())
            wait_until(lambda: len(oldflame.history()) > windows + 2, "more windows")
            agent.send_signal(signal.SIGTERM)
            agent.wait()
    assert pprof.read(*oldflame.history()).total("alloc_space") == near(60 * MB)
    last = pprof.read(oldflame.history()[-1])
    assert last.total("alloc_space") == 0
    assert last.total("inuse_space", "leaks", "serves") == near(60 * MB)
    assert last.total("inuse_space", "[unsampled]") == near(30 * MB)
    folded = oldflame("report", "--value", "inuse_space", "--format", "folded").stdout
    assert sum(int(row.split()[-1]) for row in folded.splitlines()) == last.total("inuse_space")


def test_a_program_runs_on_without_an_agent_or_with_a_dead_one(oldflame, program):
    run(program("memory"), "spreads", 20, env=PRELOADED)
    run("prlimit", "--fsize=0", "--nofile=4", program("memory"), "mixes", 5, env=PRELOADED)
    with steered(program("memory"), "serves", 30, env=PRELOADED) as target:
        with oldflame.start("record", "--event", "heap", "-p", target.pid) as agent:
            await_sampling(agent)
        release(target)
        finish(target)


def test_samples_that_the_agent_was_too_slow_for_still_count(warm_oldflame):
    script = "import sys, time\nprint('ready', flush=True); input()\nend = time.time() + 4\n" \
             "count = 0\nwhile time.time() < end: bytearray(50000); count += 1\n" \
             "print(count, flush=True); input()"
    with steered("/usr/bin/python3", "-c", script, env=PRELOADED) as target:
        with recording(warm_oldflame, "--event", "heap", "-p", target.pid) as agent:
            wait_until(lambda: "oldflame-heap" in run(
                "sh", "-c", f"ls -l /proc/{await_sampling(agent)}/fd; true"), "the log to be found")
            os.killpg(agent.pid, signal.SIGSTOP)
            release(target)
            count = int(target.stdout.readline())
            os.killpg(agent.pid, signal.SIGCONT)
    profile = pprof.read(warm_oldflame.output)
    assert profile.total("alloc_space", "[unsampled]") > 0
    assert profile.total("alloc_space") == pytest.approx(count * 50000, rel=0.05)
