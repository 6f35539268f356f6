"""Time to the second, and captures that trigger themselves."""

import json
import re
import signal
import subprocess
import time

import pytest

import pprof
from attach import recording, steered
from harness import OLDFLAME, OWN_PID_NAMESPACE, needs_root, run, wait_until


def stamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def page_data(oldflame, *arguments):
    assert oldflame("report", "-o", "page.html", *arguments).returncode == 0
    blocks = re.findall(r'"application/json"[^>]*>(.*?)</script>',
                        (oldflame.folder / "page.html").read_text(), re.S)
    return [json.loads(block) for block in blocks]


def test_a_range_within_a_profile_shows_only_that_time(warm_oldflame, program):
    oldflame = warm_oldflame
    with steered(program("spike")) as target:
        with recording(oldflame, "-p", target.pid):
            start = int(time.time()) + 2
            target.stdin.write(b"%d\n" % start)
            target.stdin.flush()
            target.stdout.readline()
    whole = pprof.read(oldflame.output)
    done = oldflame("report", "--since", stamp(start), "--until", stamp(start + 1), "-o",
                    "part.pb.gz", oldflame.output)
    assert done.returncode == 0, done.stderr
    part = pprof.read(oldflame.folder / "part.pb.gz")
    assert pprof.seconds_of(oldflame.folder / "part.pb.gz") == 1
    assert part.total("cpu", "spike") == pytest.approx(whole.total("cpu", "spike"), rel=0.03)
    assert part.total("cpu", "spike") > 0.95 * part.total("cpu") > 0
    [data] = page_data(oldflame, oldflame.output)
    assert [start, start + 1] in [[each["start"], each["end"]] for each in data["slices"]]
    assert sum(sum(each["cells"][1::2]) for each in data["slices"]) * data["quantum"] == \
        whole.total("cpu")


def triggered(oldflame):
    return [path for path in oldflame.history()
            if any("trigger" in sample.labels for sample in pprof.read(path).samples)]


@needs_root
def test_a_signal_takes_one_fast_capture_in_place_of_the_usual_windows(oldflame, program):
    with steered(program("stuck"), "blocks", 0) as target, \
            oldflame.start("run", "-p", target.pid, "-d", "1s", "--trigger", "signal USR1",
                           "--trigger-duration", "2s", stderr=subprocess.PIPE, text=True) as agent:
        wait_until(oldflame.history, "a window")
        run("pkill", "-USR1", "-s", agent.pid)
        # A report cuts the window in progress, but not this one.
        [fast] = wait_until(lambda: oldflame("report") and triggered(oldflame), "the fast capture")
        agent.send_signal(signal.SIGUSR1)
        wait_until(lambda: oldflame.history()[-1] != fast, "a usual window after it")
        agent.send_signal(signal.SIGTERM)
        said = agent.communicate()[1]
    assert "--trigger-cooldown" in said and "sampler" not in said
    assert triggered(oldflame) == [fast]
    profile = pprof.read(fast)
    assert {sample.labels["trigger"] for sample in profile.samples} == {"signal USR1"}
    assert f"Period: {10**9 // 99}" in profile.header
    assert profile.total("off_cpu", "on_a_pipe") > 1.8e9
    assert pprof.read(oldflame.history()[-1]).types == ["samples/count", "cpu/nanoseconds"]
    assert re.search(r"Triggered: .* by signal USR1", oldflame("report").stdout)
    cpu, off_cpu = page_data(oldflame)
    assert (cpu["type"], off_cpu["type"]) == ("cpu", "off_cpu")
    assert [mark["reason"] for mark in cpu["triggers"]] == ["signal USR1"]
    assert oldflame("report", "-o", "all.pb.gz").returncode == 0
    merged = pprof.read(oldflame.folder / "all.pb.gz")
    assert merged.total("off_cpu") == profile.total("off_cpu")
    assert merged.total("cpu") == sum(pprof.read(path).total("cpu") for path in oldflame.history())


# Whole-host mode. The work begins once the agent has shown that it is quiet without.
SCENARIO = """
agent=$1 rule=$2; shift 2
"$agent" run -d 500ms --trigger "$rule" --trigger 'service nothing cpu > 1%' \\
    --trigger 'load > 9999' --trigger-duration 2s &
sleep 2.5; "$agent" report 2>&1 | grep -q Triggered || touch was-quiet
"$@" >/dev/null &
for _ in $(seq 200); do "$agent" report 2>&1 | grep -q Triggered && break; sleep 0.2; done
"""
SPINS = ["sh", "-c", "while :; do /bin/true; done"]
GROWS = ["perl", "-e",
         "while (1) { push @kept, 'x' x 2e6 if @kept < 100; select $a, $a, $a, 0.05 }"]


@needs_root
@pytest.mark.parametrize("rule, work, kind", [
    ("Service:busy CPU >= 10% for 2 seconds", SPINS, "cpu"),
    ("service busy memory growth > 40M in 10s", GROWS, "memory_growth"),
])
def test_a_service_triggers_a_capture(rule, work, kind, oldflame):
    run(*OWN_PID_NAMESPACE, "sh", "-c", SCENARIO, "-", OLDFLAME, rule, "env",
        "OTEL_SERVICE_NAME=busy", *work, env=oldflame.env, cwd=oldflame.folder)
    assert (oldflame.folder / "was-quiet").exists()
    [fast] = triggered(oldflame)
    assert pprof.read(fast).where(trigger=rule, service_name="busy").total(kind) > 0


@pytest.mark.parametrize("rule", ["cpu > 1% for 1s", "memory > 1M", "load > 0"])
def test_the_host_triggers_a_capture(rule, oldflame):
    with steered("sh", "-c", "echo ready; while :; do :; done") as target, \
            oldflame.start("run", "-p", target.pid, "--trigger", rule,
                           "--trigger-duration", "500ms"):
        [fast] = wait_until(lambda: triggered(oldflame), "the fast capture")
    assert pprof.read(fast).where(trigger=rule).total("cpu") > 0


@pytest.mark.parametrize("rule", [
    "cpu", "cpuu > 9%", "cpu > 100%", "cpu > much", "cpu < 5%", "cpu > 90% for ever", "load > 8%",
    "memory > 100", "service x load > 1", "signal TERM", "iowait > nan", "cpu > 90% 10s"])
def test_a_malformed_trigger_is_refused_with_the_choices(rule, oldflame):
    done = oldflame("run", "--trigger", rule)
    assert done.returncode == 2
    assert all(word in done.stderr for word in (rule, "cpu > 90% for 10s", "iowait", "signal USR1"))
