"""Each event is stored under a type of its own."""

import pytest

from harness import build


@pytest.mark.parametrize("event, mode, profile_type", [
    ("off-cpu", "blocks", "off_cpu:off_cpu:nanoseconds:off_cpu:nanoseconds"),
    ("cpu,off-cpu", "blocks", "off_cpu:off_cpu:nanoseconds:off_cpu:nanoseconds"),
    ("wall", "blocks", "wall:wall:nanoseconds:wall:nanoseconds"),
    ("memory", "leaks", "memory_growth:memory_growth:bytes:memory_growth:bytes"),
    ("page-faults", "faults", "page_faults:page_faults:count:page_faults:count")])
def test_the_total_comes_back(event, mode, profile_type, server, tmp_path):
    source, *arguments = ("memory.c", "mixes", 100) if event == "memory" else ("waits.c", mode, 200)
    program = build(tmp_path / "program", source, "-D_GNU_SOURCE", "-pthread")
    sent = server.oldflame.record("--event", event, "--backend", server.backend,
                                  "--label", f"run={server.run}", "--", program, *arguments)
    total = sent.total(profile_type.split(":")[1])
    server.profile_type = profile_type
    stored = server.query(total / 1e9)
    assert sum(sample.values[0] for sample in stored.samples) == total
    assert any(mode in sample.names for sample in stored.samples)


@pytest.mark.parametrize("event, mode, profile_type, by_otlp", [
    ("cpu,off-cpu", "blocks", "off_cpu:off_cpu:nanoseconds:off_cpu:nanoseconds", True),
    ("heap", "leaks", "memory:alloc_space:bytes:space:bytes", False),
    ("heap", "leaks", "space:alloc_space:bytes:space:bytes", True)])
def test_pyroscope_has_the_total(event, mode, profile_type, by_otlp, pyroscope, tmp_path):
    command = [build(tmp_path / "waits", "waits.c", "-D_GNU_SOURCE", "-pthread"), mode, 200]
    if event == "heap":
        command = ["perl", "-e", "push @all, 'x' x (1000 + $_ % 9) for 1 .. 300000"]
    sent = pyroscope.oldflame.record(
        "--event", event, "--backend", f"otlp={pyroscope.url} tenant=ops" if by_otlp
        else pyroscope.backend,
        "--label", f"run={pyroscope.run}", "--", *command)
    total = sent.total(profile_type.split(":")[1])
    pyroscope.profile_type = profile_type
    assert sum(sample.values[0] for sample in pyroscope.query(total / 1e9).samples) == total > 0
