"""Elastic's two components in a real Collector. TEST_COLLECTOR names one that has them, the OTLP
receiver and the OTLP/HTTP exporter. A server of ours stands in for Elasticsearch."""

import json
import os
import shlex
from collections import Counter

import pytest

from harness import PERIOD, Oldflame, build, free_port, started, wait_for_port, wait_until
from jdk import build_programs, jdk_under_test
from languages import LANGUAGES, LUAJIT, interpreters, script_of
from shipping import Server

COLLECTOR = os.environ.get("TEST_COLLECTOR")
pytestmark = pytest.mark.skipif(not COLLECTOR, reason="needs a program in TEST_COLLECTOR")
FRAME_ID_LENGTH = 32


def configuration(port, url):
    return {
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": f"127.0.0.1:{port}"}}}},
        "connectors": {"profilingmetrics": {"flush_interval": "0s"}},
        "exporters": {
            "elasticsearch": {"endpoint": url, "compression": "none", "mapping": {"mode": "otel"}},
            "otlphttp": {"endpoint": url, "compression": "none", "encoding": "json"}},
        "service": {"telemetry": {"metrics": {"level": "none"}}, "pipelines": {
            "profiles": {"receivers": ["otlp"], "exporters": ["elasticsearch", "profilingmetrics"]},
            "metrics": {"receivers": ["profilingmetrics"], "exporters": ["otlphttp"]}}}}


def bulk_documents(request):
    lines = [json.loads(line) for line in request.body.splitlines()]
    return [(*action.values(), document) for action, document in zip(lines[::2], lines[1::2])]


def answer(request):
    items = bulk_documents(request) if "_bulk" in request.path else []
    return (200, {"X-Elastic-Product": "Elasticsearch", "Content-Type": "application/json"},
            json.dumps({"items": [{"create": {"status": 201}} for _ in items]}).encode())


def every_runtime(folder):
    jdk = jdk_under_test()
    commands = [[build(folder / "chain", "chain.c"), 1000],
                [jdk.java, "-cp", build_programs(jdk, folder), "Chain", 1],
                *([interpreters(language)[0], script_of(language)] for language in LANGUAGES)]
    return "".join(f"timeout 1 {shlex.join(map(str, command))}; " for command in commands) + "true"


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """The profile, and the requests that the Collector made of it."""
    folder, port = tmp_path_factory.mktemp("elastic"), free_port()
    with Server(answer) as server:
        (folder / "config.json").write_text(json.dumps(configuration(port, server.url)))
        with started(COLLECTOR, "--feature-gates=service.profilesSupport", "--config",
                     folder / "config.json") as collector:
            wait_for_port(port)
            profile = Oldflame(folder).record("--backend", f"otlp=http://127.0.0.1:{port}", "--",
                                              "sh", "-c", every_runtime(folder))
            collector.terminate()
            wait_until(lambda: collector.poll() is not None, "the Collector to send what it holds")
    assert {"[jvm]", *(language.mapping for language in LANGUAGES)} <= {
        frame.mapping for sample in profile.samples for frame in sample.frames}
    return profile, server.requests


def test_the_exporter_stores_each_sample_with_its_stack(shipped):
    profile, requests = shipped
    documents = [each for request in requests if "_bulk" in request.path
                 for each in bulk_documents(request)]

    def index(name):
        return [(action.get("_id"), it) for action, it in documents if action["_index"] == name]

    traces, frames = dict(index("profiling-stacktraces")), dict(index("profiling-stackframes"))
    stored, expected = Counter(), Counter()
    for _, event in index("profiling-events-all"):
        assert event["host.id"] and event["Stacktrace.sampling_frequency"] == 999
        ids = traces[event["Stacktrace.id"]]["Stacktrace.frame.ids"]
        found = [frames.get(ids[at - FRAME_ID_LENGTH:at], {})
                 for at in range(len(ids), 0, -FRAME_ID_LENGTH)]
        stack = tuple(line for frame in found for line in zip(
            frame.get("Stackframe.function.name", [""]), frame.get("Stackframe.line.number", [0])))
        stored[event["process.executable.name"], stack] += event["Stacktrace.count"]
    for sample in profile.samples:
        stack = tuple((frame.name, frame.line) for frame in sample.frames)
        expected[sample.comm, stack] += sample.values[1] / PERIOD
    # Only what is [unsampled] is no multiple of the period.
    assert not [key for key in {*stored, *expected} if abs(stored[key] - expected[key]) >= 1]


def test_the_connector_counts_samples_by_their_innermost_frame(shipped):
    profile, requests = shipped
    counted = Counter()
    for request in requests:
        if request.path == "/v1/metrics":
            for resource in json.loads(request.body)["resourceMetrics"]:
                for metric in resource["scopeMetrics"][0]["metrics"]:
                    counted[metric["name"]] += sum(int(point["asInt"])
                                                   for point in metric["sum"]["dataPoints"])
    # It does not know LuaJIT's type.
    for mapping in {"[jvm]", *(language.mapping for language in LANGUAGES)} - {LUAJIT.mapping}:
        assert counted[f"samples.{mapping.strip('[]')}.count"] == profile.where(
            lambda sample: sample.frames[0].mapping == mapping).count, mapping
    assert counted["samples.kernel.count"] == profile.where(lambda s: s.frames[0].in_kernel).count
    assert counted["samples.native.count"] > 500 and counted["samples.jvm.count"] > 500
