"""Scribbles on the code object of a function while it runs, in the parts that only a profiler
reads, and on what they lead to: ruin.py CPU_SECONDS."""

import ctypes
import random
import sys
import time


def victim(words, value):
    saved = [word.value for word in words]
    for word in words:
        word.value = value
    for _ in range(20000):
        pass
    for word, value in zip(words, saved):
        word.value = value


def fresh_targets():
    """A new code object has to be read afresh."""
    code = victim.__code__ = victim.__code__.replace(co_firstlineno=random.randrange(1, 10**6))
    parts = [code.co_name, code.co_filename, getattr(code, "co_linetable", None) or code.co_lnotab]
    header = [ctypes.c_uint64.from_address(id(code) + offset) for offset in range(16, 144, 8)]
    return [word for word in header if word.value in map(id, parts)] + [
        ctypes.c_uint64.from_address(id(part) + offset) for part in parts for offset in (16, 32)]


random.seed(1)
while time.process_time() < float(sys.argv[1]):
    values = [0, 1, 2**63, 2**64 - 1, id(victim), id(victim.__code__), random.getrandbits(64)]
    victim(random.sample(fresh_targets(), 2), random.choice(values))
