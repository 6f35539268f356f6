"""oldflame top, in a pipe and in tmux."""

import contextlib
import re
import shlex
import time

import pytest

from harness import OLDFLAME, needs_root, run, started, wait_until

pytestmark = needs_root


@pytest.fixture
def pids(program, tmp_path):
    (tmp_path / "loop.py").write_text("def turn():\n    while True: pass\nturn()")
    with started(program("chain"), 600_000) as native, \
            started("/usr/bin/python3", tmp_path / "loop.py") as python:
        yield native.pid, python.pid


def test_a_pipe_gets_plain_tables(warm_oldflame, pids, tmp_path):
    (tmp_path / "config").write_text(f"backend = dir={tmp_path}/sent\nfrequency = 1\n"
                                     "duration = 1h\nservice = looping=cmdline:loop.py")
    target = ["-p", "%d,%d" % pids, "-c", tmp_path / "config"]
    done = warm_oldflame("top", "-d", "1s", *target)
    assert (done.returncode, done.stderr) == (0, "") and "\x1b" not in done.stdout
    assert re.search(r"% +turn +.*loop\.py:2\n", done.stdout) and "count_down" in done.stdout
    assert "looping" in done.stdout and not (tmp_path / "sent").exists()
    done = warm_oldflame("top", "-d", "1500ms", "--interval", "500ms", "--by", "process", *target)
    assert done.stdout.count(f"chain ({pids[0]})") == done.stdout.count("PROCESS") == 3


def test_a_missing_process(oldflame):
    done = oldflame("top", "-p", 2**22 + 1)
    assert (done.returncode, done.stdout) == (1, "") and "no process" in done.stderr


@contextlib.contextmanager
def in_tmux(oldflame, *arguments):
    def tmux(*words):
        return run("tmux", "-f", "/dev/null", "-S", "tmux.socket", *words, cwd=oldflame.folder,
                   env=oldflame.env)
    command = shlex.join(map(str, (OLDFLAME, *arguments)))
    tmux("new-session", "-d", "-x", 80, "-y", 24, "sh", "-c",
         f'trap : INT; echo before; a=$(stty -g); {command}; s=$?; '
         '[ $a = $(stty -g) ] && echo restored $s; cat')
    try:
        yield tmux
    finally:
        tmux("kill-server")


def await_screen(tmux, pattern, absent="\0"):
    with contextlib.suppress(AssertionError):
        return wait_until(lambda: re.search(pattern, text := tmux("capture-pane", "-p"), re.S)
                          and absent not in text and text, pattern, 30)
    pytest.fail(f"no {pattern} in\n{tmux('capture-pane', '-p')}")


@pytest.mark.parametrize("end", ["q", "C-c"])
def test_from_a_service_down_to_callers(warm_oldflame, pids, end):
    with in_tmux(warm_oldflame, "top", "-p", "%d,%d" % pids, "--interval", "200ms", "--service",
                 "[native]=name:chain") as tmux:
        def after(keys, pattern, **options):
            tmux("send-keys", *keys)
            return await_screen(tmux, pattern, **options)
        await_screen(tmux, "(?=.*count_down)(?=.* turn ).*q quit")
        after(["s", "/", "nativ", "Enter"], r"SERVICE.*> \[native\]")
        after(["Enter"], rf"PROCESS.*> chain \({pids[0]}\)", absent="python")
        after(["Enter", "/", "inner", "Enter"], "FUNCTION.*> inner", absent="count_down")
        after(["Enter"], "CALLERS OF inner.* outer .*CALLEES OF inner.* spin ")
        after(["Left", "Left"], "> inner.* turn |count_down.*> inner", absent="CALLERS")
        paused = after(["Space"], "PAUSED")
        time.sleep(0.6)
        assert tmux("capture-pane", "-p") == paused
        tmux("resize-window", "-x", 60, "-y", 12)
        after(["Space"], "q quit", absent="PAUSED")
        after([end], "^before\nrestored 0\n")
