"""Prints the line tables of two large modules, with the lines that this CPython reads from them."""

import dis
import inspect
import json
import optparse
import sys

# Gaps that one entry of a table cannot span, forwards and backwards.
GAPS = "def f(x):\n while x:" + "\n" * 5000 + "  x = [" + "x + 1, " * 300 + "]\n return x\n"


def codes(code):
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        for inner in codes(constant):
            yield inner


def describe(code):
    if hasattr(code, "co_lines"):
        table = code.co_linetable
        lines = [(at, line or 0) for start, end, line in code.co_lines() for at in (start, end - 1)
                 if start < end]
    else:
        table = code.co_lnotab
        lines = [pair for pair in dis.findlinestarts(code) if pair[0] < len(code.co_code)]
    return code.co_firstlineno, list(bytearray(table)), lines


sources = [GAPS, inspect.getsource(optparse), inspect.getsource(inspect)]
json.dump([describe(code) for source in sources for code in codes(compile(source, "", "exec"))],
          sys.stdout)
