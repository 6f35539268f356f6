"""Serves requests under the OpenTelemetry SDK, and prints the spans that it exported."""

import asyncio
import json
import sys
import threading
import time

from oldflame_otel import OldflameSpanProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(OldflameSpanProcessor(every_span="every" in sys.argv))
provider.add_span_processor(SimpleSpanProcessor(exporter))
tracer = provider.get_tracer("shop")


def burn():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        sum(range(2000))


def query():
    with tracer.start_as_current_span("query"):
        burn()


def search():
    with tracer.start_as_current_span("search"):
        query()
        burn()


def check_out():
    with tracer.start_as_current_span("check_out"):
        burn()


async def stream():
    with tracer.start_as_current_span("stream"):
        burn()


other = threading.Thread(target=check_out)
other.start()
search()
other.join()
asyncio.run(stream())
print(json.dumps({span.name: {"trace_id": f"{span.context.trace_id:032x}",
                              "span_id": f"{span.context.span_id:016x}",
                              "profile": span.attributes.get("pyroscope.profile.id")}
                  for span in exporter.get_finished_spans()}))
