"""backup.py: Python, a C library and the kernel in one stack, for the README."""

import os
import zlib


def compress(block):
    return zlib.compress(block)


def make_key():
    return os.urandom(2 << 20)


def back_up():
    block = bytes(i * i % 251 for i in range(1 << 16)) * 64
    for _ in range(40):
        compress(block)
        make_key()


back_up()
