"""The probe, against stand-ins for other kernels: real events, less what those would refuse."""

import re
import signal

import pytest

import pprof
from attach import await_sampling, finish, recording, release, steered
from harness import OWN_PID_NAMESPACE, build, needs_root, needs_two_cpus, started, wait_until
from hosts import CHAIN, chain_share, needs_x86, notes, record_verbosely as record

pytest_plugins = ["host_fixtures"]
pytestmark = needs_root


@pytest.mark.parametrize("kernel", ["rhel6", "rhel7", "rhel8", "no-pmu"])
def test_a_kernel_that_copies_stacks_loses_nothing(kernel, warm_oldflame, pretend, program):
    pretend(warm_oldflame, kernel)
    profile, stderr = record(warm_oldflame, "--", program("chain"), 100)
    assert chain_share(profile) > 0.98
    assert notes(stderr, "this kernel") == []


def test_without_stack_copies_frame_pointers_serve(warm_oldflame, pretend, tmp_path):
    pretend(warm_oldflame, "2.6.32")
    framed = build(tmp_path / "framed", "chain.c", "-O0", "-fno-omit-frame-pointer")
    profile, stderr = record(warm_oldflame, "--", framed, 100)
    assert profile.share(lambda sample: sample.has_chain(*CHAIN)) > 0.8, profile.describe()
    assert len(notes(stderr, "only code with frame pointers has callers")) == 1
    refused = warm_oldflame("record", "--unwind", "dwarf", "--", framed)
    assert refused.returncode == 1 and "cannot copy stacks; use --unwind" in refused.stderr


def test_without_callchains_the_running_function_remains(warm_oldflame, pretend, program):
    pretend(warm_oldflame, "chainless")
    profile, stderr = record(warm_oldflame, "--", program("chain"), 400)
    assert profile.share(lambda sample: sample.names[-2:] == ["spin", "[truncated]"]) > 0.8
    assert len(notes(stderr, "only the running function")) == 1


@needs_x86
@pytest.mark.parametrize("kernel, lost", [("", None), ("junk-registers", "0xf000")])
def test_wrong_registers_are_found_and_not_used(kernel, lost, warm_oldflame, pretend, program):
    pretend(warm_oldflame, kernel)
    profile, stderr = record(warm_oldflame, "--", program("based_on_r12"), 100)
    assert re.findall("registers lost: (.*) in user mode, (.*) in the kernel", stderr) == \
        [(lost, lost)] * bool(lost)
    assert ("SP is stale" in stderr) == bool(kernel)
    assert profile.share(lambda s: s.has_chain("spin_on_r12", "main") and
                         ("stack" in s.labels) == bool(kernel)) > 0.8
    assert profile.where(lambda sample: "decoy" in sample.names).count == 0


@needs_x86
@pytest.mark.parametrize("mode, remedy", [("auto", "mount -t debugfs"),
                                          ("off", "--syscall-stacks on"), ("auto", None)])
def test_with_a_stale_sp_the_caller_is_searched_for(mode, remedy, oldflame, pretend, tmp_path):
    pretend(oldflame, "junk-registers")
    places = build(tmp_path / "places", "places.c", "-D_GNU_SOURCE")
    without_priority = ["prlimit", "--rtprio=0", "setpriv", "--bounding-set=-sys_nice"]
    profile, stderr = record(oldflame, "--syscall-stacks", mode, "--", places, "system_calls", 100,
                             under=without_priority if remedy else [])
    # An interrupt of read's own code is in the kernel too, but has a true SP.
    calls = profile.where(lambda sample: {"read", "do_syscall_64"} <= set(sample.names))
    assert calls.count > 50
    assert calls.share(lambda s: s.whole and s.has_chain("system_calls", "outer", "main") and
                       s.labels.get("stack") == "inferred") == 1
    told = notes(stderr, "most time in system calls")
    assert [remedy in note for note in told] == ([True] if remedy else [])


def test_lockdown_leaves_user_mode_and_cron_hears_nothing(warm_oldflame, pretend, program):
    pretend(warm_oldflame, "lockdown")
    profile, stderr = record(warm_oldflame, "--", program("chain"), 100)
    assert chain_share(profile) > 0.98
    assert profile.share(lambda sample: sample.frames[0].in_kernel) == 0
    assert len(notes(stderr, "a security policy forbids")) == 1
    assert warm_oldflame("record", "--", "true").stderr == ""


def test_run_says_once_what_it_gave_up(warm_oldflame, pretend, program, tmp_path):
    pretend(warm_oldflame, "2.6.32 lockdown")
    with started(program("chain"), 100000) as target, open(tmp_path / "log", "w") as log:
        with warm_oldflame.start("run", "-p", target.pid, "-d", "50ms", "--every", "100ms",
                                 "--backend", f"dir={tmp_path}/sent", stderr=log):
            wait_until(lambda: len(list(tmp_path.glob("sent/*.gz"))) >= 3, "three windows")
    said = (tmp_path / "log").read_text()
    assert len(notes(said, "cannot copy stacks")) == len(notes(said, "in the kernel")) == 1


def test_hidden_kernel_addresses_get_no_wrong_names(oldflame, pretend):
    pretend(oldflame, kallsyms="0000000000000000 T _stext\n0000000000000000 T wrong_name\n",
            kptr_restrict="2\n")
    profile, stderr = record(oldflame, "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M",
                             "count=3000")
    assert profile.share(lambda sample: sample.frames[0].in_kernel) > 0.5
    assert profile.where(lambda sample: {"wrong_name", "_stext"} & set(sample.names)).count == 0
    assert len(notes(stderr, "sysctl kernel.kptr_restrict=1")) == 1


def test_a_lowered_rate_keeps_the_weights_right(warm_oldflame, pretend, program):
    pretend(warm_oldflame, perf_event_max_sample_rate="250\n")
    profile, stderr = record(warm_oldflame, "--", program("chain"), 2000)
    assert "Period: 4000000\n" in profile.header
    assert profile.cpu_seconds == pytest.approx(2, rel=0.15)
    assert len(notes(stderr, "allows only 250 Hz")) == 1


def test_run_follows_a_rate_that_is_lowered_later(warm_oldflame, pretend, program, tmp_path):
    pretend(warm_oldflame)
    output = warm_oldflame.output
    with started(program("chain"), 100000) as target:
        with warm_oldflame.start("run", "-p", target.pid, "-d", "300ms", "-F", 500, "-o",
                                 output) as agent:
            await_sampling(agent)
            pretend(warm_oldflame, perf_event_max_sample_rate="100\n")
            wait_until(lambda: output.exists() and "Period: 10000000\n" in
                       pprof.read(output).header, "a window at the lower rate")


def test_cpus_that_are_offline_are_passed_over(warm_oldflame, pretend, program):
    pretend(warm_oldflame, "sparse", online="0,2-3,7\n")
    script = f'nice -n -10 taskset -c 0 {program("chain")} 100000 & exec "$@"'
    profile, _ = record(warm_oldflame, "-d", "1s", "--include", "chain",
                        under=[*OWN_PID_NAMESPACE, "sh", "-c", script, "-"])
    assert chain_share(profile) > 0.98


@needs_two_cpus
def test_a_cpu_keeps_its_timer_where_a_restart_would_move_it(warm_oldflame, pretend, program):
    pretend(warm_oldflame, "rhel6")
    profile, _ = record(warm_oldflame, "--", "taskset", "-c", 1, program("chain"), 2000,
                        under=["taskset", "-c", "0"])
    assert profile.where(lambda sample: sample.has_chain(*CHAIN)).cpu_seconds == \
        pytest.approx(2, rel=0.15)


@needs_two_cpus
def test_a_new_cpu_is_sampled(warm_oldflame, pretend, program, tmp_path):
    pretend(warm_oldflame, online="0\n")
    with steered("taskset", "-c", 1, program("lives"), "waits_then_spins", 800) as target:
        with open(tmp_path / "log", "w") as log:
            with recording(warm_oldflame, "-v", "-p", target.pid, stderr=log) as agent:
                pretend(warm_oldflame, online="0-1\n")
                wait_until(lambda: re.search("CPU 1 came online, and is sampled",
                                             (tmp_path / "log").read_text()), "the new CPU")
                finish(target)
                agent.send_signal(signal.SIGTERM)
    assert pprof.read(warm_oldflame.output).cpu_seconds == pytest.approx(0.8, rel=0.15)


@needs_two_cpus
def test_python_on_a_new_cpu(warm_oldflame, pretend, tmp_path):
    """It gets a reader too."""
    pretend(warm_oldflame, online="0\n")
    script = "import time\nprint('ready', flush=True)\ninput()\ndef busy():\n" \
             "    while time.process_time() < 0.5: sum(range(10000))\nbusy()"
    with steered("taskset", "-c", 1, "/usr/bin/python3", "-c", script) as target:
        with open(tmp_path / "log", "w") as log:
            with recording(warm_oldflame, "-v", "-p", target.pid, stderr=log) as agent:
                await_sampling(agent)
                pretend(warm_oldflame, online="0-1\n")
                wait_until(lambda: "CPU 1 came" in (tmp_path / "log").read_text(), "the new CPU")
                release(target)
                target.wait()
    assert pprof.read(warm_oldflame.output).share(
        lambda sample: "busy" in sample.names and "stack" not in sample.labels) > 0.8


@pytest.mark.parametrize("fault, said", [("no-pmu", "needs a PMU"), ("busy-pmu", "holds the PMU")])
def test_a_missing_pmu_is_told_from_a_busy_one(fault, said, oldflame, pretend):
    pretend(oldflame, fault)
    done = oldflame("record", "--event", "cycles", "--", "true")
    assert done.returncode == 1 and said in done.stderr
