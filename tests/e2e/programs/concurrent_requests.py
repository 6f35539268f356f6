"""concurrent_requests.py MODE: 1,000 requests at once under the OpenTelemetry SDK, with no word of
oldflame. Request N works in a function named work_N. Prints each request's span id."""

import sys

if sys.argv[1] == "gevent":
    from gevent import joinall, monkey, spawn
    monkey.patch_all()

import asyncio
import json
import threading
import time

from opentelemetry.sdk.trace import TracerProvider

COUNT = 1000
tracer, span_ids, works = TracerProvider().get_tracer("shop"), {}, {}
for number in [*range(COUNT), "untraced"]:
    exec(f"def work_{number}():\n    for _ in range(40000): pass", works)


def note(number, span):
    span_ids[f"work_{number}"] = f"{span.get_span_context().span_id:016x}"
    return works[f"work_{number}"]


def request(number):
    with tracer.start_as_current_span("request") as span:
        work = note(number, span)
        for _ in range(2):
            time.sleep(0.01)
            work()
    works["work_untraced"]()


async def async_request(number):
    with tracer.start_as_current_span("request") as span:
        work = note(number, span)
        await asyncio.sleep(0.01)
        work()
        await asyncio.to_thread(work)
    works["work_untraced"]()


async def serve():
    await asyncio.gather(*map(async_request, range(COUNT)))

if sys.argv[1] == "gevent":
    joinall([spawn(request, number) for number in range(COUNT)], raise_error=True)
elif sys.argv[1] == "threads":
    threads = [threading.Thread(target=request, args=[number]) for number in range(COUNT)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
else:
    __import__(sys.argv[1]).run(serve())
print(json.dumps(span_ids))
