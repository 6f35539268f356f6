"""Tells oldflame which OpenTelemetry span each thread is in, whenever that may have changed.

Python runs install() as it starts. Nothing more is loaded until the program imports OpenTelemetry.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextvars import Context
    from typing import Any, Callable

_TRACING = "opentelemetry.trace"
_CONTEXT = "opentelemetry.context"


class _Publisher:
    def __init__(self, library: Any, variable: Any, span_key: str) -> None:
        import threading
        self._enter, self._exit = library.oldflame_span_enter, library.oldflame_span_exit
        self._variable, self._span_key = variable, span_key
        self._thread = threading.local()

    def publish(self, otel_context: Any) -> None:
        span = otel_context.get(self._span_key) if otel_context else None
        self._exit()
        ids = span.get_span_context() if hasattr(span, "get_span_context") else None
        if ids and ids.is_valid:
            self._enter(ids.trace_id.to_bytes(16, "big"), ids.span_id.to_bytes(8, "big"))

    def publish_current(self) -> None:
        self.publish(self._variable.get() if _switches_are_seen() else None)

    def on_attach(self) -> None:
        self.publish_current()
        span = (self._variable.get() or {}).get(self._span_key)
        # Grafana offers a span's profile only if it has this.
        if span is not None and hasattr(span, "is_recording") and span.is_recording():
            span.set_attribute("pyroscope.profile.id", f"{span.get_span_context().span_id:016x}")
        if "greenlet" in sys.modules and not hasattr(self._thread, "traces_greenlets"):
            self._thread.traces_greenlets = True
            self._trace_greenlets(sys.modules["greenlet"])

    def _trace_greenlets(self, greenlet: Any) -> None:
        def on_switch(event: str, greenlets: Any) -> None:
            self.publish_current()  # it is called in the greenlet that goes on
            if earlier:
                earlier(event, greenlets)
        earlier = greenlet.settrace(on_switch)

    def run_in(self, context: Context | None, work: Callable[..., Any], *arguments: Any) -> Any:
        """For work that enters its context by itself, in C."""
        if context is not None:
            self.publish(context.get(self._variable))
        try:
            return work(*arguments)
        finally:
            self.publish_current()


def _switches_are_seen() -> bool:
    """Loops such as uvloop's and Trio's move between requests without a word."""
    hook = sys.get_asyncgen_hooks().firstiter
    return hook is None or getattr(hook, "__module__", "") == "asyncio.base_events"


def _hook_contexts(runtime: Any, publisher: _Publisher) -> None:
    attach, detach = runtime.attach, runtime.detach

    def attach_and_publish(context: Any) -> Any:
        token = attach(context)
        publisher.on_attach()
        return token

    def detach_and_publish(token: Any) -> None:
        try:
            detach(token)
        finally:
            publisher.publish_current()
    runtime.attach, runtime.detach = attach_and_publish, detach_and_publish


def _hook_schedulers(publisher: _Publisher) -> None:
    import asyncio
    import contextvars
    from concurrent.futures import thread
    handle: Any = asyncio.Handle
    item: Any = thread._WorkItem
    run_handle, run_item = handle._run, item.run

    def context_of_item(work: Any) -> Context | None:
        """asyncio.to_thread hands a pool partial(context.run, ...)."""
        function = work.task[0] if hasattr(work, "task") else work.fn
        owner = getattr(getattr(function, "func", function), "__self__", None)
        return owner if isinstance(owner, contextvars.Context) else None

    handle._run = lambda self: publisher.run_in(self._context, run_handle, self)
    item.run = lambda self, *more: publisher.run_in(context_of_item(self), run_item, self, *more)


def _hook_opentelemetry() -> None:
    import ctypes
    try:
        # PyDLL keeps the GIL, which costs far more to give up than these calls take.
        library = ctypes.PyDLL("liboldflame-span.so.1")
        runtime = sys.modules[_CONTEXT]._RUNTIME_CONTEXT
        publisher = _Publisher(library, runtime._current_context,
                               sys.modules[_TRACING + ".propagation"]._SPAN_KEY)
    except (OSError, AttributeError, KeyError):
        return  # no oldflame on this host, or a context that is not kept in contextvars
    _hook_contexts(runtime, publisher)
    _hook_schedulers(publisher)


class _Finder:
    """Lets the others find OpenTelemetry's tracing module, and steps in once that has run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != _TRACING:
            return None
        import importlib.util
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        spec: Any = importlib.util.find_spec(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_hook(module: Any) -> None:
                execute(module)
                if module.__name__ == _TRACING:
                    _hook_opentelemetry()
            spec.loader.exec_module = execute_and_hook
        return spec


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
