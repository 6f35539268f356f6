"""OTLP's requests, and what the Collector's receiver makes of them."""

import functools
import hashlib
import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import PERIOD, free_port, run, started, wait_for_port
from shipping import Server, flush, in_turn, message, recipe, spool


@pytest.mark.parametrize("answer, status, words", [
    (503, 75, "HTTP 503"), ((500, {}, message((2, "not now"))), 75, "(not now)"),
    ((400, {}, message((2, "no good"))), 1, "(no good)"),
    ((200, {}, message((1, message((1, 1), (2, "too old"))))), 1, "(too old)")])
def test_otlp_replies(oldflame, answer, status, words):
    spool(oldflame)
    with Server(lambda request: answer) as server:
        assert words in flush(oldflame, f"otlp={server.url}", status=status)


def test_otlp_follows_its_variables(oldflame):
    with Server() as server:
        oldflame.env.update(OTEL_EXPORTER_OTLP_ENDPOINT=f"{server.url}/base/",
                            OTEL_EXPORTER_OTLP_HEADERS="api-key=a%20b, x=1",
                            OTEL_EXPORTER_OTLP_COMPRESSION="none")
        for exact in ["", f"{server.url}/exact"]:
            spool(oldflame)
            flush(oldflame, "otlp",
                  env={**oldflame.env, "OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT": exact})
        oldflame.env.update(OTEL_EXPORTER_OTLP_PROTOCOL="grpc")
        assert "http/protobuf" in flush(oldflame, "otlp", status=2)
    assert [request.path for request in server.requests] == ["/base/v1development/profiles",
                                                             "/exact"]
    headers = server.requests[0].headers
    assert (headers["api-key"], headers["x"], headers["Content-Encoding"]) == ("a b", "1", None)


@pytest.fixture
def collector(tmp_path):
    """The Collector's receiver. Yields the backend setting, and a way to see what it decoded."""
    if not shutil.which("go"):
        pytest.skip("needs Go, to build the OpenTelemetry Collector's receiver")
    run(Path(__file__).parent / "otlp_receiver/build.sh", tmp_path / "receiver", timeout=900)
    port, log = free_port(), tmp_path / "received"
    [config] = recipe("OTLP", **{"collector.example.com:4318": f"127.0.0.1:{port}"})
    with log.open("w") as out, started(tmp_path / "receiver", f"127.0.0.1:{port}", stdout=out):
        wait_for_port(port)
        yield config.split(" = ")[1].strip(), lambda: [
            sample for line in log.read_text().splitlines() for sample in json.loads(line)]


@functools.cache
def htlhash_of(path):
    content = Path(path).read_bytes()
    return hashlib.sha256(content[:4096] + content[-4096:] +
                          len(content).to_bytes(8, "big")).hexdigest()[:32]


def test_the_collector_decodes_what_the_pprof_holds(oldflame, collector, program):
    backend, received = collector
    oldflame.env["OTEL_RESOURCE_ATTRIBUTES"] = "region=eu%2C1,host.name=ignored"
    profile = oldflame.record("--backend", backend, "--label", "env=prod", "--", program("chain"),
                              300)
    attributes = {"host": "host.name", "service_name": "service.name",
                  "container_id": "container.id",
                  "comm": "process.executable.name", "thread_name": "thread.name"}
    build_ids = {mapping.file: mapping.build_id for mapping in profile.mappings}
    expected, decoded = Counter(), Counter()
    for sample in profile.samples:
        labels = {attributes.get(key, key): value for key, value in sample.labels.items()
                  if key != "pid"}
        stack = tuple((f.address, f.mapping, f.name, f.file, f.line) for f in sample.frames)
        expected[stack,
                 frozenset({**labels, "region": "eu,1"}.items())] += sample.values[1] / PERIOD
    for sample in received():
        assert sample["resource"].pop("host.id") and sample["type"] == "samples/count"
        labels = {k: str(v) for k, v in {**sample["resource"], **sample["attributes"]}.items()}
        stack = tuple((at["address"], at["file"], *line)
                      for at in sample["stack"] for line in at["lines"] or [("", "", 0)])
        decoded[stack, frozenset(labels.items())] += len(sample["timestamps"])
        assert not sample["values"] and sample["period"] == f"{PERIOD} cpu/nanoseconds"
        assert all(0 <= time - sample["time"] < sample["duration"] for time in sample["timestamps"])
        for at in sample["stack"]:
            kind = "kernel" if at["file"].startswith("[kernel") else "native"
            assert at["attributes"] == {"profile.frame.type": kind}
            assert at["mapping"].get("process.executable.build_id.gnu",
                                     "") == build_ids.get(at["file"], "")
            if at["file"].startswith("/"):
                assert at["mapping"]["process.executable.build_id.htlhash"] == \
                    htlhash_of(at["file"])
    # Only what is [unsampled] is no multiple of the period.
    assert all(abs(decoded[key] - expected[key]) < 1
               for key in {*decoded, *expected}) and profile.count > 100

    ids = {"trace_id": "ab" * 16, "span_id": "01" * 8}
    spool(oldflame, [(["traced"], 1, {**ids, "state": "waiting"})])
    flush(oldflame, backend)
    assert received()[-1]["link"] == list(ids.values())
    assert received()[-1]["attributes"] == {"state": "waiting"}

    before = len(received())
    spool(oldflame, [([f"f{n}" for n in range(1500)], 300_000,
                      {f"k8s.key{n}": "v" for n in range(32)} | {"service.version": "2"})])
    flush(oldflame, backend)
    [large] = received()[before:]
    assert [at["lines"][0][0] for at in large["stack"]] == [
        *(f"f{n}" for n in range(500)), "[frames left out]", *(f"f{n}" for n in range(1001, 1500))]
    assert (large["values"], len(large["timestamps"])) == ([300_000], 1)
    assert len(large["resource"]) == 21 and "service.version" in large["resource"]


def test_otlp_sends_no_service_twice(oldflame):
    """Pyroscope keeps the part of a request that came before its rate limit."""
    spool(oldflame,
          [(["f"], 1, {"service_name": f"service-{pid % 3}", "pid": pid}) for pid in range(30)])
    with Server(in_turn(200, (429, {"Retry-After": "600"}, b""), 200)) as server:
        flush(oldflame, f"otlp={server.url} compression=none", status=75)
        flush(oldflame, f"otlp={server.url} compression=none")
    assert [re.findall(rb"service-(\d)", body)
            for body in server.bodies] == [[b"0"], [b"1"], [b"1"], [b"2"]]
