"""The socket protocol, spoken by another protobuf implementation than the daemon's."""

import functools
import importlib
import socket
import struct
import subprocess
import sys

from support import harness


@functools.cache
def messages():
    directory = harness.new_directory()
    subprocess.run(
        [
            "protoc",
            f"--proto_path={harness.ROOT / 'proto'}",
            f"--python_out={directory}",
            "pmcd.proto",
        ],
        check=True,
    )
    sys.path.append(str(directory))
    return importlib.import_module("pmcd_pb2")


def frame(body):
    return struct.pack(">I", len(body)) + body


class Wire:
    def __init__(self, daemon, greet=True):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(daemon.socket))
        self.socket.settimeout(harness.TIMEOUT)
        self.stream = self.socket.makefile("rb")
        if greet:
            assert self.call(hello={"protocol": 1})[0].hello.protocol == 1

    def send(self, **request):
        self.socket.sendall(frame(messages().Request(**request).SerializeToString()))

    def receive(self):
        """The next reply, or None once the daemon has closed."""
        try:
            header = self.stream.read(4)
        except ConnectionResetError:
            return None
        if not header:
            return None
        return messages().Reply.FromString(self.stream.read(struct.unpack(">I", header)[0]))

    def replies(self):
        found = [self.receive()]
        while found[-1].WhichOneof("kind") not in ("done", "error"):
            found.append(self.receive())
        return found

    def call(self, **request):
        self.send(**request)
        return self.replies()

    def close(self):
        self.stream.close()
        self.socket.close()
