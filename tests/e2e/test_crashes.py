"""A fault of our own is told, and fails the test in which it happens."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

import pprof
from attach import await_sampling, children_of
from faults import preload
from harness import OLDFLAME, ROOT, started, wait_until
from stack_cases import CHAIN

pytestmark = pytest.mark.kills_workers

SUITE = """
import subprocess
from faults import preload
from harness import Oldflame

def sound(folder):
    oldflame = Oldflame(folder)
    oldflame.env["OLDFLAME_STATE_DIR"] = STATE
    return oldflame

def faulty(folder):
    oldflame = sound(folder)
    preload(oldflame, "fault_in_walk", 8)
    return oldflame

def test_sound(tmp_path):
    sound(tmp_path).record("--", *COMMAND)

def test_piped(tmp_path):
    faulty(tmp_path).record("--", *COMMAND)

def test_inherited(tmp_path):
    with faulty(tmp_path).start("record", "--", *COMMAND) as agent:
        agent.wait()

def test_unread(tmp_path):
    with faulty(tmp_path).start("record", "--", *COMMAND, stderr=subprocess.PIPE) as agent:
        agent.wait()

def test_logged(tmp_path):
    with (tmp_path / "log").open("w") as log:
        with faulty(tmp_path).start("record", "--", *COMMAND, stderr=log) as agent:
            agent.wait()
"""


def is_told(said, worker):
    return f"{worker} crashed with SIGSEGV" in said or "AddressSanitizer: SEGV" in said


def test_a_fault_in_a_walk_is_not_blamed_on_a_file(warm_oldflame, program):
    faults = preload(warm_oldflame, "fault_in_walk", 8)
    done = warm_oldflame("record", "-v", "-F", 999, "-o", "out", "--", program("chain"), 700)
    assert faults.read_bytes()[0] == 1
    assert is_told(done.stderr, "oldflame-sample") and "is damaged" not in done.stderr, done.stderr
    assert pprof.read(warm_oldflame.folder / "out").share(lambda s: s.has_chain(*CHAIN)) > 0.95


@pytest.mark.parametrize("worker", ["oldflame-sample", "oldflame-open"])
def test_each_worker_tells_of_its_crash(worker, warm_oldflame, program, tmp_path):
    log = tmp_path / "log"
    with started(program("chain"), 100000) as target, log.open("w") as stderr:
        with warm_oldflame.start("record", "-d", "100s", "-p", target.pid, stderr=stderr) as agent:
            await_sampling(agent)
            os.kill(wait_until(lambda: children_of(agent.pid).get(worker), worker), signal.SIGSEGV)
            wait_until(lambda: is_told(log.read_text(), worker), "word of the crash", 20)


def test_a_crash_fails_its_test_wherever_stderr_goes(warm_oldflame, program, tmp_path):
    suite = tmp_path / "suite"
    suite.mkdir()
    for name in ("conftest.py", "pytest.ini"):
        shutil.copy(ROOT / "tests" / name, suite)
    command = [str(program("chain")), "50"]
    (suite / "test_it.py").write_text(
        f"COMMAND = {command}\nSTATE = '{warm_oldflame.state}'{SUITE}")
    env = {**os.environ, "PYTHONPATH": str(ROOT / "tests/e2e"), "TEST_OLDFLAME": str(OLDFLAME)}
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", "-rA",
                           "--basetemp", suite / "tmp"],
                          cwd=suite, env=env, capture_output=True, text=True)
    assert "4 failed, 1 passed" in done.stdout, done.stdout
    assert "PASSED test_it.py::test_sound" in done.stdout
    assert done.stdout.count("oldflame crashed:\n") == 4
