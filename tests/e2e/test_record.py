"""`oldflame record`: its targets, its file, and how it ends."""

import contextlib
import os
import pty
import re
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

import pprof
from attach import await_sampling, finish, recording, release, steered
from harness import (OLDFLAME, OWN_PID_NAMESPACE, PROGRAMS, RATE, build, needs_root, new_cgroup,
                     run, started, wait_until)
from stack_cases import CHAIN, LIBRARY


@pytest.mark.alone
def test_shares_and_total_are_true(warm_oldflame, program, tmp_path):
    # The shell's `times` gives its children's CPU time as the kernel counted it.
    profile = warm_oldflame.record("--", "sh", "-c", f"{program('split')} 20; times >times")
    for caller, share in (("half", 0.5), ("three_tenths", 0.3), ("fifth", 0.2)):
        found = profile.share(lambda sample: sample.has_chain("leaf", caller, "main"))
        assert found == pytest.approx(share, abs=0.02)
    times = re.findall(r"(\d+)m([\d.]+)s", (tmp_path / "times").read_text())
    reported = sum(60 * int(minutes) + float(seconds) for minutes, seconds in times)
    assert profile.cpu_seconds == pytest.approx(reported, rel=0.05)


def test_what_the_file_holds(warm_oldflame, program):
    done = warm_oldflame("record", "--", program("chain"), 500, umask=0)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    path = warm_oldflame.folder / "oldflame.pb.gz"
    assert list(warm_oldflame.folder.iterdir()) == [path]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert path.read_bytes()[:2] == b"\x1f\x8b"
    profile = pprof.read(path)
    assert profile.types == ["samples/count", "cpu/nanoseconds"]
    assert "Period: 10101010\n" in profile.header
    assert profile.mappings[0].file == str(program("chain"))
    assert profile.mappings[0].build_id in run("readelf", "-n", program("chain"))
    sample = max(profile.samples, key=lambda sample: sample.count)
    assert sample.values[1] == sample.count * 10101010
    assert {sample.labels[key] for key in ("comm", "thread_name", "service_name")} == {"chain"}
    source = (PROGRAMS / "chain.c").read_text().splitlines()
    inner = next(frame for frame in sample.frames if frame.name == "inner")
    assert (Path(inner.file).name, source[inner.line - 1].strip()) == ("chain.c", "spin(ms);")
    assert run("addr2line", "-fe", program("chain"), hex(inner.address)).startswith("inner\n")
    assert [frame.name for frame in sample.frames if frame.inlined][:2] == ["count_down", "burn_ms"]


def test_stdout_gets_the_profile_and_nothing_else(warm_oldflame, program):
    done = warm_oldflame("record", "-o", "-", "--", "sh", "-c", f"echo hello; {program('chain')}",
                         text=False)
    assert (done.returncode, done.stderr) == (0, b"hello\n")
    warm_oldflame.output.write_bytes(done.stdout)
    assert pprof.read(warm_oldflame.output).share(lambda s: s.has_chain(*CHAIN)) > 0.8


def test_a_device_or_a_link_is_written_through(warm_oldflame, tmp_path):
    assert warm_oldflame("record", "-o", "/dev/null", "true").returncode == 0
    assert stat.S_ISCHR(os.stat("/dev/null").st_mode)
    (tmp_path / "old").write_text("old")
    warm_oldflame.output.symlink_to("old")
    warm_oldflame.record("true")
    assert warm_oldflame.output.is_symlink()


def test_a_full_disk_is_an_error(warm_oldflame):
    done = warm_oldflame("record", "-o", "/dev/full", "true")
    assert done.returncode == 1
    assert "cannot write /dev/full: No space left on device" in done.stderr


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -USR1 $$", 128 + signal.SIGUSR1)])
def test_the_status_is_the_commands(script, status, warm_oldflame):
    assert warm_oldflame("record", "-o", "out", "--", "sh", "-c", script).returncode == status
    assert (warm_oldflame.folder / "out").exists()


def test_the_command_inherits_nothing_of_ours(warm_oldflame):
    probe = "ls /proc/$$/fd; ulimit -Sn; id -u; exec grep -E 'Sig(Blk|Ign)' /proc/self/status"
    limited = ["sh", "-c", 'ulimit -Sn 100; exec "$@"', "sh"]
    done = warm_oldflame("record", "--", "sh", "-c", probe, under=limited)
    assert done.stdout == run(*limited, "sh", "-c", probe)


def test_a_duration_ends_the_command(warm_oldflame, program):
    profile = warm_oldflame.record("-d", "300ms", "--", program("chain"), 100000)
    assert 0 < profile.cpu_seconds < 5


@pytest.mark.parametrize("source", ["file", "environment"])
@pytest.mark.parametrize("name, value", [("duration", "100ms"), ("deadline", "1s"),
                                         ("random-delay", "300d"), ("pid", "1")])
def test_the_agents_settings_leave_a_command_alone(name, value, source, warm_oldflame, program,
                                                   tmp_path):
    if source == "file":
        (tmp_path / "conf").write_text(f"{name} = {value}\n")
        warm_oldflame.env["OLDFLAME_CONFIG"] = "conf"
    else:
        warm_oldflame.env["OLDFLAME_" + name.upper().replace("-", "_")] = value
    pause = 1 if name == "deadline" else 0.2
    profile = warm_oldflame.record("--", "sh", "-c",
                                   f"sleep {pause}; {program('chain')} 50; touch finished",
                                   timeout=30)
    assert (tmp_path / "finished").exists() and profile.where(comm="chain").count > 25


def test_a_process_with_old_and_new_threads(warm_oldflame, program):
    with started(program("chain"), 100000), \
            steered(program("lives"), "adds_a_thread", 2000) as target:
        with warm_oldflame.start("record", "-F", RATE, "-d", "100s", "-p", target.pid) as agent:
            await_sampling(agent)
            finish(target)
            assert agent.wait(timeout=60) == 0, "it ends when its target does"
    profile = pprof.read(warm_oldflame.folder / "oldflame.pb.gz")
    assert profile.where(comm="lives", pid=str(target.pid)).count == profile.count
    for thread in ("lives", "started later ?"):
        working = profile.where(lambda s: s.has_chain("spin", "worker"), thread_name=thread)
        assert working.cpu_seconds == pytest.approx(2, rel=0.1)


def test_a_process_whose_main_thread_has_exited(warm_oldflame, program):
    with steered(program("lives"), "main_exits_first", 300, "waits") as target:
        wait_until(lambda: ") Z" in Path(f"/proc/{target.pid}/stat").read_text(), "a zombie")
        with recording(warm_oldflame, "-p", target.pid):
            finish(target)
    profile = pprof.read(warm_oldflame.output)
    assert profile.share(lambda s: s.whole and s.has_chain("spin", "worker")) >= 0.95


def test_a_rename_takes_effect_at_its_time(warm_oldflame, program):
    profile = warm_oldflame.record("--", program("lives"), "renames", 2000)
    for comm in ("lives", "renamed"):
        assert profile.where(comm=comm).cpu_seconds == pytest.approx(2, rel=0.1)


@needs_root
def test_the_whole_host(warm_oldflame, program):
    script = f"""{program("chain")} 100000 & sleep 0.1
        (sleep 0.3; {program("split")} 100) &
        exec {OLDFLAME} record -F {RATE} -d 1500ms -o {warm_oldflame.output}"""
    with started(program("places"), "vdso", 100000):
        run(*OWN_PID_NAMESPACE, "sh", "-c", script, env=warm_oldflame.env)
    profile = pprof.read(warm_oldflame.output)
    assert profile.where(comm="chain").share(lambda s: s.has_chain(*CHAIN)) >= 0.95
    assert profile.where(comm="split").share(lambda s: s.whole and "leaf" in s.names) >= 0.9
    outside = profile.where(lambda sample: "[outside]" in sample.names)
    assert outside.share(lambda s: s.names == ["[outside]"] and "comm" not in s.labels) == 1
    assert profile.where(comm="places").count == 0


@needs_root
@pytest.mark.parametrize("kind, by_name",
                         [("cgroup", False), ("cgroup2", False), ("cgroup2", True)])
def test_a_cgroup(kind, by_name, warm_oldflame, program):
    with new_cgroup(kind) as folder:
        script = f"""{program("split")} 1000 &
            sh -c 'echo $$ >{folder}/below/cgroup.procs; exec {program("chain")} 100000' &
            sleep 0.2; exec {OLDFLAME} record -F {RATE} -d 1s -o {warm_oldflame.output} \
                --cgroup {folder.name if by_name else folder}"""
        run(*OWN_PID_NAMESPACE, "sh", "-c", script, env=warm_oldflame.env)
    profile = pprof.read(warm_oldflame.output)
    assert profile.count > 50
    assert profile.where(comm="chain").count == profile.count
    assert profile.share(lambda sample: sample.has_chain(*CHAIN)) >= 0.95


def losses(profile):
    return sum(map(int, re.findall(r"lost_\w+=(\d+)", profile.header)))


@pytest.mark.parametrize("goes_on", [True, False])
@pytest.mark.alone
def test_losses_are_counted_and_mappings_repaired(goes_on, warm_oldflame, program, tmp_path):
    library = build(tmp_path / "plugin.so", "plugin.c", *LIBRARY)
    with steered(program("lives"), "waits_then_loads", 500, library) as target:
        with recording(warm_oldflame, "-p", target.pid) as agent:
            sampler = await_sampling(agent)
            os.kill(sampler, signal.SIGSTOP)
            release(target)
            assert target.stdout.readline() == b"ready\n"
            os.kill(sampler, signal.SIGCONT)
            time.sleep(0.3)
            if goes_on:
                finish(target)
    profile = pprof.read(warm_oldflame.output)
    if not goes_on and losses(profile) == 0:
        pytest.skip("before Linux 6.0 a loss is told only along with a later record")
    assert losses(profile) > 100
    # The kernel's count of losses includes other processes' samples, where all CPUs are sampled.
    assert profile.count + losses(profile) > 0.95 * (1000 if goes_on else 500)
    assert profile.total_seconds == pytest.approx(1 if goes_on else 0.5, rel=0.05)
    if goes_on:
        assert profile.where(lambda s: s.has_chain("plugin_spin", "plugin_entry")).count > 400


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_capture_and_keeps_it(stop, warm_oldflame, program):
    with steered(program("lives"), "waits_then_loads", 800, "libm.so.6") as target:
        with warm_oldflame.start("record", "-d", "1h", "-p", f"{target.pid},{os.getpid()}",
                                 "-F", RATE, "-o", warm_oldflame.output) as agent:
            await_sampling(agent)
            release(target)
            target.wait()
            os.killpg(agent.pid, stop)  # as a terminal or systemd does: to the workers too
            assert agent.wait(timeout=60) == 0
    assert pprof.read(warm_oldflame.output).where(lambda s: "spin" in s.names).count >= 600


def test_a_terminal_gets_progress_and_a_summary(warm_oldflame, program):
    terminal, its_other_end = pty.openpty()
    with started(program("chain"), 100000) as target:
        with warm_oldflame.start("record", "-d", "1s", "-p", target.pid, stderr=its_other_end):
            os.close(its_other_end)
            shown = b""
            with contextlib.suppress(OSError):
                while more := os.read(terminal, 4096):
                    shown += more
    for expected in (r"Recording: 0\.\d of 1 s, \d+ samples",
                     r"\d+ samples in 1\.\d s: [\d.]+% whole stacks, ",
                     r"[\d.]+% of frames named, 0 lost",
                     r"Hottest functions:\s+\d+\.\d%  count_down",
                     r"Wrote oldflame\.pb\.gz\. For a flame graph: "):
        assert re.search(expected, shown.decode()), shown


def test_bpf_is_never_called(warm_oldflame, program, tmp_path):
    tracer = ["strace", "-f", "-o", tmp_path / "calls", "-e", "trace=bpf,perf_event_open"]
    warm_oldflame.env["ASAN_OPTIONS"] = "detect_leaks=0"  # it cannot trace what strace does
    profile = warm_oldflame.record("--", program("chain"), under=tracer)
    assert profile.share(lambda sample: sample.has_chain(*CHAIN)) > 0.8
    calls = (tmp_path / "calls").read_text()
    assert "perf_event_open(" in calls and "bpf(" not in calls


BAD_INPUT = [
    ([], 2, "no command was given; oldflame --help"),
    (["recrod"], 2, "did you mean 'record'?"),
    (["record", "--durasion=1s", "true"], 2, "unknown option --durasion; did you mean --duration?"),
    (["record", "-Z"], 2, "unknown option -Z; see oldflame record --help"),
    (["record", "--every", "1m", "true"], 2, "--every does not apply to record"),
    (["record", "-d"], 2, "--duration lacks its value; write --duration TIME"),
    *((["record", "-d", bad, "true"], 2, f"--duration: '{bad}' will not do; give a duration")
      for bad in ("0", "-5s", "soon", "10parsecs", "1e400", "")),
    *((["record", "-F", bad, "true"], 2, "give a whole number from 1 to 20000")
      for bad in ("0", "-1", "99.5", "1000000", "99999999999999999999")),
    (["record", "--unwind", "magic", "true"], 2, "use auto, dwarf or fp"),
    (["record", "--stack-size", "1M", "true"], 2, "from 256 to 64K"),
    (["record", "-p", "12,-3"], 2, "write it as 1234,5678"),
    (["record", "-p", ""], 2, "write it as 1234,5678"),
    (["record", "-p", "1", "true"], 2, "a command and --pid exclude each other"),
    (["record", "--"], 2, "no command follows --"),
    (["record", "-d", "1m", "--deadline", "30s", "true"], 2, "make it longer than --duration"),
    (["run", "true"], 2, "run has no use for 'true'"),
    (["record", "-p", "2147483647"], 1, "no process 2147483647 is running; find its id"),
    (["record", "--cgroup", "/no/such"], 1, "there is no cgroup '/no/such'; give its folder"),
    (["record", "--", "no-such-\033[2J"], 127, "cannot run 'no-such-?[2J': No such file"),
    (["record", "-o", "no/such", "touch", "ran"], 1, "cannot write no/such: No such file"),
    (["record", "-o", ".", "touch", "ran"], 1, "cannot write .: Is a directory; choose another"),
    (["record", "-o", "/proc/x", "touch", "ran"], 1, "cannot write /proc/x"),
]


@pytest.mark.parametrize("arguments, status, message", BAD_INPUT,
                         ids=[" ".join(case[0]) for case in BAD_INPUT])
def test_bad_input_gets_one_line(arguments, status, message, warm_oldflame):
    done = warm_oldflame(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done.stderr
    assert message in done.stderr
    assert list(warm_oldflame.folder.iterdir()) == []


@pytest.mark.parametrize("errno, remedy", [("EACCES", "perf_event_paranoid|seccomp|run as root"),
                                           ("ENOSYS", "CONFIG_PERF_EVENTS")])
def test_a_refused_event_gets_one_line(errno, remedy, warm_oldflame):
    refuser = ["strace", "-o", "/dev/null", "-e", f"inject=perf_event_open:error={errno}"]
    warm_oldflame.env["ASAN_OPTIONS"] = "detect_leaks=0"
    done = warm_oldflame("record", "touch", "ran", under=refuser)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert re.search(f"perf_event_open was refused: .*({remedy})", done.stderr)
    assert list(warm_oldflame.folder.iterdir()) == []


def test_the_manual_has_every_option(oldflame):
    manual = OLDFLAME.parent / "oldflame.1"
    if not manual.exists():
        pytest.skip("no manual was built beside this program")
    shown = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", manual], text=True,
                           capture_output=True, check=True)
    assert shown.stderr == ""
    options = re.findall(r"^  (?:-\w, )?(--[\w-]+)", oldflame("--help").stdout, re.M)
    assert len(options) > 20
    assert [option for option in options if option not in shown.stdout] == []
