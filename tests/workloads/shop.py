"""Spends the given milliseconds in a method and as many in zlib, and then sleeps."""

import sys
import time
import zlib


class Cart:
    def price(self):
        total = 0
        for item in range(20000):
            total += item * item
        return total


def pack():
    zlib.compress(bytes(range(256)) * 1000)


def rest():
    time.sleep(0.05)


for work in Cart().price, pack:
    end = time.process_time() + int(sys.argv[1]) / 1000
    while time.process_time() < end:
        work()
rest()
