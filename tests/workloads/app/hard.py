"""hard.py CASE: what is hard for a profiler that reads an interpreter's memory."""

import ctypes
import gc
import os
import random
import sys
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def lines():
    end = time.thread_time() + 0.5
    while time.thread_time() < end:
        part = random.randrange(5000, 15000)  # or the rounds could fall in with the samples
        sum(range(3 * part))  # three parts
        sum(range(part))  # one part


def garbage():
    kept = [[] for _ in range(200_000)]
    end = time.thread_time() + 0.4
    while kept and time.thread_time() < end:
        gc.collect()


def descend(levels):
    if levels:
        return descend(levels - 1)
    spin(0.3)


def deep():
    sys.setrecursionlimit(100_000)
    descend(int(sys.argv[2]))


def fresh():
    """Functions that differ in name alone, each freed before the next is made in its place."""
    for number in range(1000, 3000):
        scope = {"spin": spin}
        exec(compile(f"def made_{number}(): spin(0.0002)", "<made>", "exec"), scope)
        since = time.time_ns()
        scope[f"made_{number}"]()
        print(f"made_{number}", since, time.time_ns())
        scope.clear()


def sleep():
    spin(0.1)
    time.sleep(0.3)


def overwrite(address, content, seconds=0.1):
    saved = ctypes.string_at(address, len(content))
    ctypes.memmove(address, content, len(content))
    spin(seconds)
    ctypes.memmove(address, saved, len(saved))


def word(value):
    return value.to_bytes(8, "little")


def field_of(holder, value):
    """The address at which an object points to another."""
    return id(holder) + ctypes.string_at(id(holder), 256).index(word(id(value)))


def forged():
    """Its own code object points to a secret in place of a name, and then to nothing at all."""
    code, secret = sys._getframe().f_code, b"not a name, but a secret"
    posing = (ctypes.c_char * 128)()
    ctypes.memmove(posing, id(code.co_filename), 64)
    posing[8:16] = word(id(bytes))
    posing[40:] = (secret * 4)[:88]
    for lie in (id(secret), ctypes.addressof(posing), 8, 2**63):
        overwrite(field_of(code, code.co_filename), word(lie))
    overwrite(id(code.co_filename) + object.__basicsize__, word(2**62))


def circular():
    """Its frame is its own caller."""
    frame = sys._getframe()
    if sys.version_info < (3, 11):
        own, caller = id(frame), id(frame.f_back)
    else:
        own, caller = (
            ctypes.c_uint64.from_address(id(each) + object.__basicsize__ + 8).value
            for each in (frame, frame.f_back)
        )
    overwrite(own + ctypes.string_at(own, 80).index(word(caller)), word(own), 0.3)


spin(0.1)
globals()[sys.argv[1]]()
sys.stdout.flush()
os._exit(0)
