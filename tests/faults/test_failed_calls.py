"""Each allocation, write, fsync and rename fails in turn, once for each place that makes it."""

import gzip
import re
import shutil
import struct
from collections import Counter

import pytest

import pprof
from faults import Accounts, leftovers, preload, preloaded_under, with_own_build_ids
from harness import needs_root
from shipping import Server, spool, stored

pytestmark = needs_root

MAX_PLACES = 2048
KINDS = ["allocations", "file calls"]
CLEAR_MESSAGE = re.compile(r"(oldflame: .+\n)+")


def sweep(oldflame, kind, prepare, arguments, namers_crashed=lambda: 0):
    """Yields each run in which a call failed, once it is known not to have crashed."""
    shared = preload(oldflame, "failing_calls", 8 * (4 + MAX_PLACES))
    outcomes = Counter()
    for _ in range(MAX_PLACES):
        prepare()
        with shared.open("r+b") as file:
            file.write(struct.pack("3Q", KINDS.index(kind), 0, 0))
        done = oldflame(*arguments, **preloaded_under(oldflame, "setarch", "--addr-no-randomize"))
        has_failed, crashes = struct.unpack_from("2Q", shared.read_bytes(), 8)
        if not has_failed:
            break
        assert done.returncode in (0, 1, 2, 75) and crashes == namers_crashed(), done
        assert CLEAR_MESSAGE.fullmatch(done.stderr) or (done.returncode, done.stderr) == (0, "")
        for path in oldflame.folder.rglob("*.pb.gz"):
            gzip.decompress(path.read_bytes())
        # A process that has no memory left cannot tidy up. The next run does.
        assert kind == "allocations" or not leftovers(oldflame.folder)
        outcomes["crashed a namer"] += crashes
        outcomes["with a message" if done.stderr else "without harm"] += 1
        yield done
    assert not has_failed and done.returncode == 0 and outcomes["with a message"], done
    print(f"{kind}: {dict(outcomes)}")


@pytest.mark.parametrize("kind",
                         [pytest.param(KINDS[0], marks=pytest.mark.kills_workers), KINDS[1]])
def test_record(kind, oldflame, tmp_path):
    programs = with_own_build_ids(tmp_path, "chain.c")
    arguments = ["record", "-F", 999, f"--backend=dir={tmp_path}/out", "--", "./chain", 15]

    def prepare():
        for folder in (tmp_path / "out", oldflame.state / "spool"):
            shutil.rmtree(folder, ignore_errors=True)
        (tmp_path / "out").mkdir()
        (tmp_path / "out").chmod(0o777)
        for path in (accounts.path, oldflame.state / "metrics.v1"):
            path.unlink(missing_ok=True)
        accounts.witness.write_bytes(bytes(24))
        next(programs).replace(tmp_path / "chain")

    accounts = Accounts(oldflame)
    # On whole CPUs, the witness would count other processes' samples too.
    preload(oldflame, "other_kernel", 0)
    oldflame.env["OTHER_KERNEL"] = "no-whole-cpus"
    prepare()
    assert oldflame(*arguments).returncode == 0  # so that libc's names are cached
    # libdw does not check all its allocations, which is one reason why namers are processes.
    for done in sweep(oldflame, kind, prepare, arguments, lambda: accounts["naming_crashes_total"]):
        kept = [*(tmp_path / "out").rglob("*.pb.gz"), *stored(oldflame, "spool")][:1]
        assert kept or done.returncode == 1, done
        if accounts["windows_total"] or accounts["lost_windows_total"]:
            accounts.check(pprof.read(*kept).count if kept else 0)
        else:
            assert done.stderr


@pytest.mark.parametrize("backend", ["pyroscope", "otlp"])
def test_flush(backend, oldflame):
    def prepare():
        shutil.rmtree(oldflame.state, ignore_errors=True)
        server.requests.clear()
        spool(oldflame)

    with Server() as server:
        for done in sweep(oldflame, "allocations", prepare,
                          ["flush", f"--backend={backend}={server.url} name=b"]):
            assert server.requests or stored(oldflame, "spool"), done
            assert server.requests or done.returncode != 0


@pytest.mark.parametrize("kind", KINDS)
def test_report(kind, oldflame, program, tmp_path):
    oldflame.record("--", program("chain"), 20)
    page = tmp_path / "page.html"
    arguments = ["report", "-o", page, oldflame.output]
    assert oldflame(*arguments).returncode == 0
    whole = page.read_bytes()
    for done in sweep(oldflame, kind, lambda: page.unlink(missing_ok=True), arguments):
        assert page.read_bytes() == whole if page.exists() else done.returncode != 0, done
