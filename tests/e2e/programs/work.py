"""Known work for every CPython from 2.7 on: work.py KIND CPU_SECONDS."""

import os
import random
import sys
import threading
import time
import zlib

SECONDS = float(sys.argv[2])
DATA = os.urandom(1 << 16)


def is_done():
    return sum(os.times()[:2]) > SECONDS


def leaf():
    total = 0
    for i in range(100000):  # the loop
        total += i * i  # its body


def middle():
    leaf()  # middle's call


def outer():
    while not is_done():
        middle()  # outer's call


def spin(rounds):
    while rounds:
        rounds -= 1


def half(rounds):
    spin(5 * rounds)


def third(rounds):
    spin(3 * rounds)


def fifth(rounds):
    spin(2 * rounds)


def split():
    """50/30/20, by calls that last CYCLE seconds together, in no order that samples could share."""
    took = []
    for _ in range(20):
        began = time.time()
        spin(10000)
        took.append(time.time() - began)
    rounds = max(int(10000 * float(os.environ.get("CYCLE", 0.001)) / 10 / min(took)), 1)
    calls = [half, third, fifth] * 20
    while not is_done():
        random.shuffle(calls)
        for call in calls:
            call(rounds)


def summing(data):
    zlib.adler32(data)


def checking(data):
    zlib.crc32(data)


def pairs():
    """Calls of some microseconds, each of which shows by its native callee."""
    data = DATA[:4000]
    while not is_done():
        for _ in range(1000):
            summing(data)
            checking(data)


def shared_callee(checksum):
    checksum(DATA)


def sum_caller():
    shared_callee(zlib.adler32)


def check_caller():
    shared_callee(zlib.crc32)


def callers():
    """One function under two callers, each of which shows by the native callee."""
    while not is_done():
        for _ in range(100):
            sum_caller()
            check_caller()


def key(item):
    return zlib.compress(DATA)


class Sorter(object):
    def __init__(self):
        sorted(range(10), key=key)


def generate():
    while not is_done():
        yield Sorter()


def mixed():
    for _ in generate():
        pass


def threads():
    """One thread holds the GIL, and the other works without it."""
    others = [threading.Thread(target=work) for work in (outer, mixed)]
    for thread in others:
        thread.start()
    for thread in others:
        thread.join()


def descend(depth):
    """Through C at every level."""
    return list(map(descend, [depth - 1])) if depth else outer()


def deep():
    descend(250)


def fleeting():
    """Each function is freed at once, and the next takes its memory."""
    number = 0
    while not is_done():
        number += 1
        name, callee = [("made_sum", "summing"), ("made_check", "checking")][number % 2]
        scope = dict(globals())
        exec("def %s():\n for _ in range(100): %s(DATA)\n%s()" % (name, callee, name), scope)
        scope.clear()


def crowd():
    """Ever new functions, nested ten deep, each with its long name for its file too."""
    number = 0
    while not is_done():
        callee = "spin"
        scope = {"spin": spin}
        for number in range(number + 1, number + 11):
            name = "f%0200d" % number
            exec(compile("def %s(n): %s(n)" % (name, callee), "/" + name, "exec"), scope)
            callee = name
        scope[callee](30000)


def foreign():
    text = u"def gr\u00f6\u00dfe_\u6f22():\n outer()\ngr\u00f6\u00dfe_\u6f22()"
    exec(compile(text, u"/srv/\U0001f525/\udcff.py", "exec"))


def long_nap():
    time.sleep(0.03)


def short_nap():
    time.sleep(0.01)


def naps():
    for _ in range(int(SECONDS / 0.04)):
        long_nap()
        short_nap()


def secretive():
    """Fills the native stack with a word, which then shows in the unused slots of later frames."""
    import ctypes

    class Words(ctypes.Structure):
        _fields_ = [("words", ctypes.c_uint64 * 2048)]
    ctypes.CDLL(None).getpid(Words((0x2174337263337321,) * 2048))
    descend(10)


def forks():
    child = os.fork()
    outer()
    if child:
        os.wait()


globals()[sys.argv[1]]()
