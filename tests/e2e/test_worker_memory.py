"""Workers that parse other users' files hold no credentials, and namers no stack bytes."""

import os
import re
import signal
import struct
import sys
from pathlib import Path

import pytest

from faults import preload
from harness import OLDFLAME, RATE, build, needs_root, run, started, wait_until
from shipping import Server

pytestmark = needs_root


def secret(name):
    """Long and periodic, so that any 32 bytes that a copy leaves behind tell which it was."""
    return f"s3cr-{name}-".ljust(16, "x") * 6


def workers(agent):
    """The names of all processes of an agent's session, by pid."""
    rows = map(str.split, run("ps", "-o", "pid=,comm=", "--sid", agent.pid).splitlines())
    return {int(row[0]): row[1] for row in rows if row[1].startswith("oldflame-")}


def memory_of(pid):
    """All that the process can write to, which includes its arguments and environment. The rings
    of perf events cannot be read from outside."""
    parts = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and "perf_event" not in line:
                parts.append(os.pread(memory.fileno(), end - start, start))
    content = b"".join(parts)
    assert b"oldflame" in content
    return content


def secrets_in(pid):
    return {name.decode() for name in re.findall(rb"s3cr-([a-z]+)-", memory_of(pid))}


@pytest.fixture
def hold(oldflame):
    """Holds each namer that maps a file named "victim", and with it the closer, while it is set."""
    if "__asan_init" in run("readelf", "--wide", "--syms", OLDFLAME):
        pytest.skip("ASan's shadow memory is too large to read, and it copies the environment")
    shared = preload(oldflame, "troubled_reader", 40)

    class Hold:
        def set(self, is_held):
            with shared.open("r+b") as file:
                file.write(struct.pack("16s2Q", b"oldflame-names", 0, is_held))

        def wait(self):
            wait_until(lambda: any(shared.read_bytes()[32:]), "a namer")
    Hold().set(True)
    return Hold()


PARSERS = ("oldflame-sample", "oldflame-close", "oldflame-names", "oldflame-open")


def held_parsers(agent):
    def find():
        found = {pid: name for pid, name in workers(agent).items() if name in PARSERS}
        return set(found.values()) == set(PARSERS) and found
    return wait_until(find, "a worker of each kind")


@pytest.mark.parametrize("source", ["file", "environment", "flags", "reloaded file"])
def test_only_a_backends_shipper_has_its_credentials(source, oldflame, hold, tmp_path):
    victim = build(tmp_path / "victim", "spin_forever.c", "-g0", "-s")
    with Server() as server, started(victim) as target:
        server.answer = server.stall

        def url(name):
            return server.url.replace("//", f"//me:{secret(name)}@")
        settings = {
            "backend": [f"http={url('web')}/{{name}}?key={secret('web')} method=PUT "
                        f"header=X-Key: {secret('web')}", "otlp"],
            "debuginfod": [url("debug")]}
        oldflame.env.update(
            OTEL_EXPORTER_OTLP_HEADERS=f"key=%20{secret('otlp')}", AWS_SECRET_KEY=secret("other"),
            OTEL_EXPORTER_OTLP_ENDPOINT=url("otlp"), https_proxy=url("proxy"))
        lines = [f"{name}={value}" for name, values in settings.items() for value in values]
        text = "\n".join([f"# the old password: {secret('comment')}", *lines * ("file" in source)])
        (tmp_path / "conf").write_text(text)
        if source == "environment":
            oldflame.env.update({f"OLDFLAME_{name.upper()}": "\n".join(values)
                                 for name, values in settings.items()})
        flags = [f"--{line}" for line in lines if source == "flags"]
        log = tmp_path / "log"
        with log.open("w") as stderr, oldflame.start(
                "run", "-c", "conf", "-d", "1s", "-F", 99, "-p", target.pid, *flags,
                stderr=stderr) as agent:
            if source == "reloaded file":
                wait_until(lambda: workers(agent), "the sampler")
                agent.send_signal(signal.SIGHUP)
                wait_until(lambda: "reloaded" in log.read_text(), "the reload")
            hold.wait()
            assert {"web", "otlp", "debug"} <= secrets_in(agent.pid)
            assert not [(name, found) for pid, name in held_parsers(agent).items()
                        if (found := secrets_in(pid))]
            hold.set(False)
            wait_until(lambda: {"PUT", "POST", "GET"} <= {r.method for r in server.requests},
                       "both shippers and the fetcher")
            clients = {(name, *sorted(secrets_in(pid))) for pid, name in workers(agent).items()
                       if name in ("oldflame-ship", "oldflame-fetch")}
    assert clients == {("oldflame-ship", "proxy", "web"), ("oldflame-ship", "otlp", "proxy"),
                       ("oldflame-fetch", "debug", "proxy")}


def test_a_commands_arguments_and_environment_stay_with_it(oldflame, hold, tmp_path):
    victim = build(tmp_path / "victim", "chain.c")
    oldflame.env["TOKEN"] = secret("variable")
    with oldflame.start("record", "-F", RATE, "--", "sh", "-c",
                        f'echo "$TOKEN $0" >seen; {victim} 100',
                        secret("argument")) as agent:
        hold.wait()
        assert [secrets_in(pid) for pid in workers(agent)] == [set()] * len(workers(agent))
    assert (tmp_path / "seen").read_text().split() == [secret("variable"), secret("argument")]


MARKER = "s3cr3t-0n-5tack!"
# The marker lies in the unused slots of the interpreter's own frames.
PYTHON = """
import ctypes, sys
def work():
    sum(range(100000))
ctypes.CDLL(sys.argv[1]).call_over_secrets(sys.argv[2].encode(), ctypes.CFUNCTYPE(None)(work))
"""


@pytest.mark.parametrize("language", ["c", "python"])
@pytest.mark.parametrize("command", ["run", "record"])
def test_stack_bytes_do_not_reach_the_namers(command, language, oldflame, hold, tmp_path):
    if language == "c":
        program = [build(tmp_path / "victim", "secretive.c"), MARKER[::-1], 200]
    else:
        library = build(tmp_path / "victim", "secretive_caller.c", "-shared", "-fPIC")
        program = [sys.executable, "-c", PYTHON, library, MARKER[::-1]]
    with started(*program) as target, \
            oldflame.start(command, "-d", "1s", "-F", RATE, "-p", target.pid) as agent:
        hold.wait()
        forks = {pid: name for pid, name in workers(agent).items()
                 if name in ("oldflame-close", "oldflame-names")}
        assert "oldflame-names" in forks.values()
        words = re.compile(f"{MARKER[:8]}|{MARKER[8:]}".encode())
        assert not [name for pid, name in forks.items() if words.search(memory_of(pid))]
