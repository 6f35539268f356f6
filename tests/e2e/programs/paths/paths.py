"""Takes each of several paths in turn, for ever. The first time, each prints its own backtrace."""

import json
import os
import signal
import sys

ROUNDS = 600
FIRST = [True]


def trace():
    frame, shown = sys._getframe(1), []
    while frame:
        shown.append([getattr(frame.f_code, "co_qualname", frame.f_code.co_name), frame.f_lineno])
        frame = frame.f_back
    os.write(1, (json.dumps(shown) + "\n").encode())


def make_leaf(name, head="def %s(*unused):\n", tail=""):
    """Each path ends in a function of its own, which shows whose callee it is."""
    text = head % name + "  if FIRST: trace()\n  i = ROUNDS\n  while i: i -= 1\n" + tail
    exec(compile(text, __file__, "exec"), globals())
    return globals()[name]


plain, other, callback, handler, in_greenlet = map(
    make_leaf, ["plain", "other", "callback", "handler", "in_greenlet"])
generator = make_leaf("generate", "def %s():\n while True:\n", "  yield\n")()
coroutine = greenlet = None
if sys.version_info >= (3, 5):
    class Pause:
        def __await__(self):
            yield
    make_leaf("awaited", "async def %s():\n while True:\n", "  await Pause()\n")
    exec(compile("async def awaits(): await awaited()", __file__, "exec"))
    coroutine = globals()["awaits"]()


def calls_plain():
    plain()


def calls_other():
    other()


def through_c():
    sorted((1,), key=callback)


class Shop(object):
    __init__ = make_leaf("construct")


def resumes():
    for _ in generator:
        break
    if coroutine:
        coroutine.send(None)


def signals():
    os.kill(os.getpid(), signal.SIGUSR1)


def deep(depth):
    return deep(depth - 1) if depth else bottom()


def loops_in_greenlet():
    while True:
        in_greenlet()
        greenlet.parent.switch()


bottom = make_leaf("bottom")
signal.signal(signal.SIGUSR1, handler)
try:
    greenlet = __import__("greenlet").greenlet(loops_in_greenlet)
except ImportError:
    pass
while True:
    calls_plain()
    calls_other()
    through_c()
    Shop()
    resumes()
    signals()
    deep(30)
    if greenlet is not None:
        greenlet.switch()
    if FIRST:
        os.write(1, b"\n")
        FIRST.pop()
