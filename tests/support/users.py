"""Second users as clients. Their ids are in no file of the machine."""

import os
import socket
import subprocess

from support.harness import TIMEOUT, Client, as_user
from support.wire import Wire, messages

ALICE, BOB, GROUP = 61001, 61002, 61100
CLOSED = f"group = {GROUP}\n"
OPEN = CLOSED + "allow_users = yes\n"


def own_uid(number=0):
    """One that no other test's processes have."""
    return 1_000_000 + 2 * os.getpid() + number


def client(daemon, who):
    prefix = as_user(who) if isinstance(who, int) else who
    return Client("--socket", daemon.socket, db=daemon.db, prefix=prefix, cwd="/")


class UserWire(Wire):
    def __init__(self, daemon, uid):
        self.socket = socket.socket(socket.AF_UNIX)
        # The kernel notes the credentials of whoever connects.
        subprocess.run(
            ["true"],
            user=uid,
            group=uid,
            extra_groups=[],
            preexec_fn=lambda: self.socket.connect(str(daemon.socket)),
        )
        self.socket.settimeout(TIMEOUT)
        self.stream = self.socket.makefile("rb")
        try:
            self.send(hello={"protocol": 1})
        except BrokenPipeError:  # it was turned away, and can still read why
            pass
        self.greeting = self.replies()[0]

    def error(self, **request):
        [reply] = self.call(**request)
        return messages().Error.Code.Name(reply.error.code), reply.error.message
