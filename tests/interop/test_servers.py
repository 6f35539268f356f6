"""What goes into a real server comes back from its query API. See docs/backends.md."""

import os
import re

import pprof
from harness import build, run
from shipping import PERIOD, flush, queue_symbols, spool, stacks, stored


def named_stacks(profile, value=0):
    """Servers show frames that have no name each in their own way."""
    return stacks(profile.where(lambda sample: all(sample.names)), value)


def test_a_capture_comes_back_whole(server, tmp_path):
    build(tmp_path / "chain", "chain.c")
    sent = server.oldflame.record(
        "--backend", server.backend, f"--label=run={server.run}", "--label=host=web 1", "--",
        "sh", "-c", "OTEL_SERVICE_NAME=one ./chain 300; OTEL_SERVICE_NAME=two ./chain 200")
    for labels in [{}, {"service_name": "two"}, {"host": "web 1", "comm": "chain"}]:
        expected = sent.where(**labels)
        found = server.query(expected.cpu_seconds, **labels)
        assert sum(stacks(found).values()) == sum(stacks(expected, 1).values()) > 0
        assert named_stacks(expected, 1).items() <= stacks(found).items()


def test_a_profile_past_the_default_limits_comes_back_whole(server, tmp_path):
    labels = {"run": server.run, "pid": 7}
    samples = [([f"f{i % 200}", f"g{i // 200}"], 1, labels) for i in range(40_000)]
    samples += [([f"{i}" + "x" * 5000], 2, labels) for i in range(2000)]
    (tmp_path / "sent").write_bytes(spool(server.oldflame, samples))
    sent = pprof.read(tmp_path / "sent")
    flush(server.oldflame, server.backend)
    assert stacks(server.query(sent.cpu_seconds)) == stacks(sent, 1)


def test_uploaded_symbols_name_addresses(server, tmp_path):
    build_id = os.urandom(20).hex()
    program = build(tmp_path / "chain", "chain.c", f"-Wl,--build-id=0x{build_id}")
    address = int(re.search(r"(\w+) t outer", run("nm", program))[1], 16)
    # Large enough to go in several chunks.
    content = program.read_bytes() + bytes(1_000_000)
    spool(server.oldflame, [([address + 1], 5, {"run": server.run, "build_id": build_id})])
    for _ in range(2):
        queued = queue_symbols(server.oldflame, build_id, content)
        flush(server.oldflame, server.backend)
        assert not queued.exists()
        for mark in queued.parent.glob("*.done"):
            mark.unlink()
        content = b"the server has the symbols, so it must not be sent this"
    assert stacks(server.query(0.05, service_name="shop")) == {("outer",): 5 * PERIOD}


def test_pyroscope_refuses_what_is_too_old(pyroscope):
    spool(pyroscope.oldflame, age=7200)
    assert "reject-older-than" in flush(pyroscope.oldflame, pyroscope.backend, status=1)
    assert pprof.read(*stored(pyroscope.oldflame, "refused")).count == 3


def by_both_routes(pyroscope):
    for backend in (pyroscope.backend, f"otlp={pyroscope.url} tenant=ops"):
        pyroscope.run += "x"
        yield backend


def test_pyroscope_shows_all_of_many_processes_and_stacks(pyroscope):
    for backend in by_both_routes(pyroscope):
        labels = {"run": pyroscope.run, **{f"k8s.key{n}": "v" for n in range(32)}}
        samples = [([f"f{i % 200}", f"g{i // 200}"], 1 + i % 3,
                    {"run": pyroscope.run, "pid": i % 999})
                   for i in range(20_000)] + [(["labelled"], 5, labels)]
        spool(pyroscope.oldflame, samples)
        pyroscope.deliver(backend)
        expected = {tuple(stack): count * PERIOD for stack, count, _ in samples}
        assert stacks(pyroscope.query(sum(expected.values()) / 1e9)) == expected


def test_pyroscope_keeps_both_ends_of_a_deep_stack(pyroscope):
    for backend in by_both_routes(pyroscope):
        spool(pyroscope.oldflame, [([f"f{n}" for n in range(3000)], 3, {"run": pyroscope.run})])
        pyroscope.deliver(backend)
        [stack] = stacks(pyroscope.query(0.03))
        assert (stack[0], stack[500], stack[-1]) == ("f0", "[frames left out]", "f2999")
