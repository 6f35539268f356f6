"""`oldflame run` window after window, and `record` as cron runs it."""

import os
import re
import signal
import subprocess
import time

import pytest

import pprof
from attach import await_sampling, finish, release, steered, task_clock
from harness import OLDFLAME, build, free_port, started, wait_until
from stack_cases import CHAIN, DEBUG_FRAME, LIBRARY


def profiles_in(folder):
    return sorted(path for path in folder.rglob("*.pb.gz") if not path.name.startswith("."))


def span_of(path):
    """A profile's start and length in nanoseconds, as protoc reads them."""
    fields = subprocess.run(f"gzip -dc '{path}' | protoc-c --decode_raw", shell=True, check=True,
                            capture_output=True, text=True, errors="replace").stdout
    return tuple(int(re.search(rf"^{field}: (\d+)$", fields, re.M)[1]) for field in (9, 10))


def stop(agent):
    agent.send_signal(signal.SIGTERM)
    assert agent.wait(timeout=60) == 0


def assert_back_to_back(paths):
    spans = sorted(map(span_of, paths))
    assert [start + length for start, length in spans[:-1]] == [start for start, _ in spans[1:]]


@pytest.mark.alone
def test_windows_have_no_gap_and_no_double_count(oldflame, program):
    # Each time that the target makes way for another process adds chance to its count.
    with steered("nice", "-n", -20, program("lives"), "waits_then_spins", 2000) as target:
        with oldflame.start("run", "-d", "300ms", "-F", 499, "-p", target.pid,
                            "--symbolize", "remote") as agent:
            await_sampling(agent)
            with task_clock(target.pid) as seconds:
                finish(target)
                spent = seconds()
            assert agent.wait(timeout=60) == 0, "it ends when its target does"
    history = profiles_in(oldflame.state / "history")
    assert len(history) >= 3
    assert_back_to_back(history)
    # The thread's own clock, by which it spins, omits what a hypervisor takes. Samples cover that
    # only where it is less than a period, since the timer then fires once.
    assert 2.000 * 0.98 <= pprof.read(*history).cpu_seconds <= spent * 1.02


@pytest.mark.parametrize("compression", ["zlib", "zlib-gnu"])
def test_compressed_cfi_serves_after_the_first_window(oldflame, tmp_path, compression):
    places = build(tmp_path / "places", "places.c", "-D_GNU_SOURCE", *DEBUG_FRAME,
                   f"-gz={compression}")
    script = f"echo ready; read go; {places} never_returns 500; {places} endless 300"
    with steered("sh", "-c", script) as target:
        with oldflame.start("run", "-d", "200ms", "-F", 499, "-p", target.pid) as agent:
            await_sampling(agent)
            finish(target)
            assert agent.wait(timeout=60) == 0
    profile = pprof.read(*profiles_in(oldflame.state / "history"))
    later = profile.where(lambda sample: sample.names[0] == "waits")
    assert later.share(lambda sample: sample.has_chain("endless", "outer", "main")) > 0.95


def test_a_window_with_very_many_stacks_ends_early(warm_oldflame, program):
    folder = warm_oldflame.state / "history"
    with started(program("branches")) as target:
        with warm_oldflame.start("run", "-d", "1h", "-F", 1999, "--max-cpu", "50%", "-p",
                                 target.pid) as agent:
            wait_until(lambda: profiles_in(folder), "a window")
            stop(agent)
    history = profiles_in(folder)
    assert_back_to_back(history)
    assert len(history) == 2 and 2500 < pprof.read(history[0]).count < 5000


def test_sigterm_writes_the_partial_window(warm_oldflame, program):
    with started(program("chain"), 100000) as target:
        with warm_oldflame.start("run", "-p", target.pid, "-o", warm_oldflame.output) as agent:
            await_sampling(agent)
            time.sleep(1)
            stop(agent)
    profile = pprof.read(warm_oldflame.output)
    assert "Period: 52631578\n" in profile.header
    assert span_of(warm_oldflame.output)[1] < 30e9
    assert profile.where(lambda sample: sample.has_chain(*CHAIN)).count > 0


@pytest.mark.alone
def test_sighup_takes_a_good_config_and_refuses_a_bad_one(warm_oldflame, program, tmp_path):
    config, log, out = tmp_path / "conf", tmp_path / "log", tmp_path / "out"
    out.mkdir()

    def reload(text, reply):
        config.write_text(f"backend = dir={out}\nfrequency = 499\n{text}\n")
        seen = log.read_text().count(reply)
        agent.send_signal(signal.SIGHUP)
        wait_until(lambda: log.read_text().count(reply) > seen, reply)

    config.write_text(f"backend = dir={out}\nfrequency = 499\nlabel = step=0\n")
    library = build(tmp_path / "plugin.so", "plugin.c", *LIBRARY)
    with steered(program("lives"), "waits_then_loads", 1000, library) as target, \
            warm_oldflame.start("run", "-c", config, "-p", target.pid,
                                stderr=log.open("w")) as agent:
        await_sampling(agent)
        release(target)
        reload("label = step=1", "reloaded")
        reload("lable = step=bad",
               f"keeping the old configuration: {config}:3: unknown key 'lable'")
        reload("label = step=bad\noutput = /no/such", "keeping the old configuration: cannot write")
        assert target.stdout.readline() == b"ready\n"
        reload("label = step=2\nfrequency = 999", "reloaded")
        finish(target)
        stop(agent)
    before, between, after = profiles_in(out)
    assert_back_to_back([before, between])
    assert pprof.read(before, between).cpu_seconds == pytest.approx(1.0, rel=0.03)
    assert {sample.labels["step"] for sample in pprof.read(between).samples} == {"1"}
    assert pprof.read(after).where(step="2").count == pytest.approx(999, rel=0.03)


def test_a_duty_cycle_rests_between_windows(oldflame, program):
    with started(program("chain"), 100000) as target:
        with oldflame.start("run", "-d", "100ms", "--every", "500ms", "-p", target.pid,
                            "--symbolize", "remote") as agent:
            wait_until(lambda: len(profiles_in(oldflame.state)) >= 7, "seven windows")
            stop(agent)
    spans = sorted(map(span_of, profiles_in(oldflame.state)))
    starts = [start / 1e9 for start, _ in spans]
    assert starts[6] - starts[0] > 5 * 0.5, "one window in each interval"
    steps = [later - earlier for earlier, later in zip(starts[1:], starts[2:])]
    assert max(steps) - min(steps) > 0.02, "each at a moment of its own"


def test_a_deleted_file_is_let_go_with_the_window(warm_oldflame, tmp_path):
    chain = build(tmp_path / "doomed", "chain.c")
    with steered("sh", "-c", f"echo ready; read go; {chain} 500; rm {chain}; read go") as target:
        with warm_oldflame.start("run", "-d", "1s", "-F", 99, "-p", target.pid,
                                 "-o", "out") as agent:
            maps = f"/proc/{await_sampling(agent)}/maps"
            release(target)
            try:
                wait_until(lambda: str(chain) in open(maps).read(), "the file to be opened")
            except PermissionError:
                pytest.skip("only root can look into a worker")
            wait_until(lambda: str(chain) not in open(maps).read(), "the file to be let go")


def test_cron_needs_no_environment_and_hears_nothing(oldflame, program, tmp_path):
    with started(program("chain"), 100000) as target:
        done = subprocess.run(
            ["/bin/sh", "-c", f"""exec {OLDFLAME} record -c /dev/null -d 500ms -p {target.pid} \
                --random-delay 200ms --state-dir {oldflame.state} --backend dir={tmp_path} <&-"""],
            env={}, cwd="/", capture_output=True, timeout=100)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    [path] = tmp_path.glob("*.pb.gz")
    assert pprof.read(path).share(lambda sample: sample.has_chain(*CHAIN)) > 0.8


@pytest.mark.parametrize("command", ["record", "run"])
def test_runs_never_overlap(command, oldflame):
    arguments = [command, "-d", "1h", "-p", os.getpid(), "--symbolize", "remote"]
    with oldflame.start(*arguments) as first:
        await_sampling(first)
        second = oldflame(*arguments)
        assert second.returncode == 1
        assert "another oldflame is already capturing this target" in second.stderr
        first.kill()
        first.wait()
        with oldflame.start(*arguments) as third:
            await_sampling(third)


def test_random_delays_differ(oldflame):
    delays = []
    for _ in range(5):
        began = time.time_ns()
        oldflame.record("--random-delay", "400ms", "--symbolize", "remote", "true")
        delays.append(span_of(oldflame.output)[0] - began)
    assert max(delays) > 60e6


def test_the_deadline_holds_against_a_stalled_output(oldflame, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    done = oldflame("record", "--deadline", "1s", "-o", "fifo", "true")
    assert done.returncode == 1
    assert "gave up at the deadline" in done.stderr


def test_the_deadline_leaves_time_to_keep_the_profile(oldflame, program):
    done = oldflame("record", "--deadline", "5s", "--symbolize", "remote", "-o", oldflame.output,
                    "--backend", f"http=http://127.0.0.1:{free_port()}/", program("chain"), 100000)
    assert done.returncode == 75, done.stderr
    assert pprof.read(oldflame.output).count > 0
