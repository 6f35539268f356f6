"""oldflame as a Unix tool: signals, and the statuses of commands that do not run."""

import os
import signal
import subprocess
import time

import pytest

import pprof
from attach import await_sampling
from harness import started

COUNTING = """
import os, signal, sys
wanted = {int(sys.argv[1])}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
sys.argv[2:] and os.setsid()
print(flush=True)
signal.sigwait(wanted)
count = 1
while signal.sigtimedwait(wanted, 0.4):
    count += 1
sys.exit(40 + count)
"""


def by_timeout(pid, number):
    os.kill(pid, number)
    os.killpg(pid, number)


@pytest.mark.parametrize("name, send, leaves_group", [
    *((name, send, False) for name in "TERM INT HUP QUIT USR1 USR2".split()
      for send in (os.kill, os.killpg)),
    ("TERM", by_timeout, False), ("TERM", os.killpg, True)])
def test_a_command_gets_each_signal_once(warm_oldflame, name, send, leaves_group):
    number = signal.Signals["SIG" + name]
    with warm_oldflame.start("record", "--no-runtimes", "-o", warm_oldflame.output, "--",
                             "/usr/bin/python3", "-c",
                             COUNTING, int(number), *["alone"] * leaves_group,
                             stdout=subprocess.PIPE,
                             preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as agent:
        agent.stdout.readline()
        send(agent.pid, number)
        assert agent.wait(timeout=60) == 41
    assert pprof.seconds_of(warm_oldflame.output) > 0


@pytest.mark.parametrize("number", [signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2])
def test_without_a_command_they_end_the_capture(warm_oldflame, program, number):
    with started(program("spin_forever")) as target, warm_oldflame.start(
            "record", "-d", "1h", "-p", target.pid, "-o", warm_oldflame.output) as agent:
        await_sampling(agent)
        agent.send_signal(number)
        assert agent.wait(timeout=60) == 0 and warm_oldflame.output.exists()


def test_commands_that_do_not_run(oldflame, tmp_path):
    (tmp_path / "plain").touch()
    assert [oldflame("record", "--", command).returncode
            for command in ("no-such-command", "./plain")] == [127, 126]


@pytest.mark.parametrize("window", ["100ms", "1h"])
def test_a_fifo_without_a_reader_does_not_hold_off_term(warm_oldflame, program, tmp_path, window):
    os.mkfifo(tmp_path / "fifo")
    with started(program("spin_forever")) as target, warm_oldflame.start(
            "run", "-d", window, "-p", target.pid, "-o", "fifo", stderr=subprocess.PIPE,
            text=True) as agent:
        time.sleep(1)
        agent.terminate()
        assert "fifo: nothing reads from it" in agent.communicate(timeout=30)[1]
