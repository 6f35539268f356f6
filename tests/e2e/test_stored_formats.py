"""What each released version of the spool and the history left on disk must still open whole.

A folder of formats/ is never changed. A new version gets one of its own, and a row here."""

import shutil
from pathlib import Path

import pytest

import pprof
from shipping import Server, flush, stacks, stored

FORMATS = Path(__file__).with_name("formats")
SPIN = "_start;__libc_start_main;__libc_start_call_main;main;outer;inner;spin;burn_ms;count_down"
EXPECTED = {
    "v1": {"history": {SPIN: 28, f"{SPIN};asm_sysvec_reschedule_ipi;irqentry_exit": 1},
           "last window": ("2026-12-26T09:25:34.600Z", 10), "spooled": 37},
}


@pytest.fixture(params=sorted(path.name for path in FORMATS.iterdir()))
def expected(request, cold_oldflame):
    cold_oldflame.state.mkdir(0o700)
    for folder in (FORMATS / request.param).iterdir():
        for path in shutil.copytree(folder, cold_oldflame.state / folder.name).iterdir():
            path.chmod(0o644)
    return EXPECTED[request.param]


def folded(oldflame, *arguments):
    done = oldflame("report", "--format=folded", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    rows = (row.rsplit(" ", 1) for row in done.stdout.splitlines())
    return {stack: int(count) for stack, count in rows}


def test_the_history_is_read_and_selected_from(expected, cold_oldflame):
    assert folded(cold_oldflame, "--where=env=prod", "--where=host=db1") == expected["history"]
    since, count = expected["last window"]
    assert sum(folded(cold_oldflame, "--since", since).values()) == count


def test_the_spool_is_delivered_whole(expected, cold_oldflame, tmp_path):
    before = pprof.read(*stored(cold_oldflame, "spool"))
    with Server() as server:
        flush(cold_oldflame, f"http={server.url}")
    for number, body in enumerate(server.bodies):
        (tmp_path / f"{number}.arrived").write_bytes(body)
    arrived = pprof.read(*tmp_path.glob("*.arrived"))
    assert arrived.count == expected["spooled"] and stacks(arrived) == stacks(before)
    assert not stored(cold_oldflame, "spool")
