"""points.py SEED COUNT [threads|fork]: stops at random points, and prints its backtrace at each."""

import ctypes
import hashlib
import json
import os
import random
import sys
import threading
import time

import elsewhere

DATA = bytes(200_000)
COMPARISON = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
libc = ctypes.CDLL(None)


def point(chance):
    since, frames, frame = time.time_ns(), [], sys._getframe(1)
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.insert(0, [name, code.co_filename, frame.f_lineno])
        frame = frame.f_back
    # Hashing lets go of the lock, so that others run meanwhile.
    work = chance.choice([lambda: hashlib.sha1(DATA), lambda: sum(range(2000))])
    end = time.thread_time() + 0.002
    while time.thread_time() < end:
        work()
    found = dict(tid=threading.get_native_id(), since=since, until=time.time_ns(), frames=frames)
    os.write(1, json.dumps(found).encode() + b"\n")


def go_on(chance, depth):
    if depth:
        return chance.choice(WAYS)(chance, depth - 1)
    return point(chance)


class Cart:
    def __init__(self, chance, depth):
        self.then = chance, depth
        if chance.random() < 0.5:
            go_on(chance, depth)

    @property
    def price(self):
        return go_on(*self.then)


def by_method(chance, depth):
    return Cart(chance, depth).price


def by_qsort(chance, depth):
    compare = COMPARISON(lambda first, second: go_on(chance, depth) is None)
    libc.qsort((ctypes.c_int * 2)(), 2, 4, compare)


def by_generators(chance, depth):
    def inner():
        yield 1
        yield go_on(chance, depth)

    def outer():
        yield from inner()

    if chance.random() < 0.5:
        return list(outer())
    for _ in outer():
        pass


def by_coroutines(chance, depth):
    async def inner():
        go_on(chance, depth)

    async def outer():
        await inner()

    try:
        outer().send(None)
    except StopIteration:
        return [go_on(chance, 0) for _ in range(chance.randrange(2))]


def größe_一(chance, depth):
    try:
        raise KeyError
    except KeyError:
        go_on(
            chance,
            depth,
        )


def by_long_function(chance, depth):
    return LONG[chance.randrange(len(LONG))](chance, depth)


def by_other_file(chance, depth):
    return elsewhere.go_on(go_on, chance, depth)


def make_long(lines):
    scope = {"go_on": go_on}
    filler = "".join(f"    x = depth + {n}\n" + "\n" * (n % 7 * 40) for n in range(lines))
    source = f"def long_{lines}(chance, depth):\n{filler}    go_on(chance, depth)\n{filler}"
    exec(compile(source, "<made>", "exec"), scope)
    return scope[f"long_{lines}"]


LONG = [make_long(lines) for lines in (1, 30, 400)]
WAYS = [go_on, by_method, by_qsort, by_generators, by_coroutines, größe_一]
WAYS += [by_long_function, by_other_file]


def run(seed, count):
    chance = random.Random(seed)
    for _ in range(count):
        go_on(chance, chance.randrange(9))


def main(seed, count, how=None):
    while os.write(1, b"ready\n") and sys.stdin.readline().strip():
        hashlib.sha1(DATA * 20)
    if how == "threads":
        threads = [threading.Thread(target=run, args=(seed + n, count // 4)) for n in range(3)]
        for thread in threads:
            thread.start()
        run(seed + 3, count // 4)
        for thread in threads:
            thread.join()
    elif how == "fork" and (child := os.fork()):
        os.waitpid(child, 0)
    else:
        run(seed, count)


main(int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
