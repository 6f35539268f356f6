"""Spans and resource attributes on real servers."""

import json
import time
import urllib.request
from collections import Counter

import pytest

from harness import build, wait_until
from spans import build_spans, publish


def flame_graph(server, span_id):
    """What Grafana asks for a span: CPU time by function, callees included."""
    now = int(time.time())
    query = {"profileTypeID": "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
             "labelSelector": f'{{run="{server.run}"}}', "spanSelector": [span_id],
             "start": (now - 3600) * 1000, "end": (now + 60) * 1000}
    graph = json.load(urllib.request.urlopen(urllib.request.Request(
        f"{server.url}/querier.v1.QuerierService/SelectMergeSpanProfile",
        json.dumps(query).encode(),
        {"Content-Type": "application/json", "X-Scope-OrgID": "ops"})))["flamegraph"]
    totals = Counter()
    for level in graph["levels"]:
        for total, name in zip(level["values"][1::4], level["values"][3::4]):
            totals[graph["names"][int(name)]] += int(total)
    return totals


@pytest.mark.parametrize("options", [[], ["--timestamps"]])
def test_pyroscope_gives_one_spans_stacks(options, pyroscope, tmp_path):
    sent = pyroscope.oldflame.record("--backend", pyroscope.backend, f"--label=run={pyroscope.run}",
                                     *options, "--", build_spans(tmp_path), "threads")
    pyroscope.query(sent.cpu_seconds)
    for kind, own, other in [(0xa, "in_a", "in_b"), (0xb, "in_b", "in_a")]:
        span_id = f"{kind:016x}"
        totals = wait_until(lambda: flame_graph(pyroscope, span_id), "the span's profile")
        assert other not in totals and totals[own] > 0.9 * totals["total"]
        assert totals["total"] == round(sent.where(span_id=span_id).cpu_seconds * 1e9)


def test_a_resource_with_many_attributes_is_taken(server, tmp_path):
    context = publish(tmp_path / "context", service_name="cart", service_version="1.4",
                      **{f"extra_{number}": "x" for number in range(40)})
    publisher = build(tmp_path / "publisher", "publisher.c", "-D_GNU_SOURCE")
    sent = server.oldflame.record("--backend", server.backend, f"--label=run={server.run}", "--",
                                  publisher, context).where(service_name="cart")
    assert sent.count > 50
    server.query(sent.cpu_seconds, service_name="cart", **{'"service.version"': "1.4"})
