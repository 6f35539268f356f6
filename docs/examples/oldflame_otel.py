"""A span processor for the OpenTelemetry SDK that links oldflame's samples to spans.

    provider.add_span_processor(OldflameSpanProcessor())
"""

import asyncio
import ctypes
import threading
from typing import List, Optional

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor


class _Entered(threading.local):
    """The spans that this thread has entered, outermost first."""

    def __init__(self) -> None:
        self.spans: List[Span] = []


def _is_in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class OldflameSpanProcessor(SpanProcessor):
    """Gives a thread's samples the ids of the request that it serves.

    That is its outermost span, which is the one that Grafana looks up. With `every_span`, samples
    carry the innermost instead.
    """

    def __init__(self, every_span: bool = False) -> None:
        # PyDLL keeps the GIL, which costs far more to give up than these calls take.
        self._library = ctypes.PyDLL("liboldflame-span.so.1")
        self._every_span = every_span
        self._entered = _Entered()

    def on_start(self, span: Span, parent_context: Optional[Context] = None) -> None:
        self._exit_ended()
        # An event loop moves between requests without telling any processor.
        if _is_in_event_loop() or (self._entered.spans and not self._every_span):
            return
        ids = span.get_span_context()
        span.set_attribute("pyroscope.profile.id", f"{ids.span_id:016x}")
        self._entered.spans.append(span)
        self._library.oldflame_span_enter(ids.trace_id.to_bytes(16, "big"),
                                          ids.span_id.to_bytes(8, "big"))

    def on_end(self, span: ReadableSpan) -> None:
        self._exit_ended()

    def _exit_ended(self) -> None:
        """Spans may end out of order or on another thread, but exits must match enters."""
        spans = self._entered.spans
        while spans and spans[-1].end_time is not None:
            spans.pop()
            self._library.oldflame_span_exit()
