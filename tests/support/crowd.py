"""Many clients at once, few of which behave."""

import contextlib
import random
import socket
import threading

from support.wire import frame, messages


class Crowd(threading.Thread):
    """Keeps its connections up: one that the daemon drops is made again within a round."""

    KINDS = ("silent", "half a request", "garbage", "framed garbage", "never reads")

    def __init__(self, daemon, size, pause=0.05):
        super().__init__()
        self.path, self.pause = str(daemon.socket), pause
        self.random, self.over, self.rounds = random.Random(1), threading.Event(), 0
        self.hello, self.list = (
            frame(messages().Request(**request).SerializeToString())
            for request in ({"hello": {"protocol": 1}}, {"list": {}})
        )
        self.kinds = [self.KINDS[number % len(self.KINDS)] for number in range(size)]
        self.sockets = [self.connect(kind) for kind in self.kinds]

    def connect(self, kind):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(self.path)
        if kind == "half a request":
            connection.sendall(self.hello + frame(bytes(100000))[:50000])
        elif kind == "never reads":
            connection.sendall(self.hello + self.list * 5)
        elif kind == "framed garbage":
            connection.sendall(self.hello)
        connection.setblocking(False)
        return connection

    def act(self, number):
        kind, junk = self.kinds[number], self.random.randbytes(self.random.randrange(1, 200))
        try:
            with contextlib.suppress(BlockingIOError):
                self.sockets[number].send(
                    {"garbage": junk, "framed garbage": frame(junk)}.get(kind, b"")
                )
        except ConnectionError:
            self.sockets[number].close()
            self.sockets[number] = self.connect(kind)

    def run(self):
        while not self.over.wait(self.pause):
            for number in range(len(self.kinds)):
                self.act(number)
            self.rounds += 1

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.over.set()
        self.join()
        for connection in self.sockets:
            connection.close()
