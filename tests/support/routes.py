"""What the tests of pmcd-web's routes and limits share: one finished database."""

import functools
import shlex

from support.harness import Client, Daemon, build

# As given, and as stored.
NAMES = {
    b"<b>&amp;</b>": "<b>&amp;</b>",
    b'"q"\\ %s%n+=&': '"q"\\ %s%n+=&',
    b"two\r\nlines\xe2": r"two\x0d\x0alines\xe2",
    b"": "",
}
ODD_RECORDING = 'a "b" \\ {c},d'


@functools.cache
def recorded():
    """`faults` counts. `nightly` samples `ratio`, and then threads with hostile names."""
    with Daemon() as daemon:
        ratio, names = build("ratio.c"), build("hard/names.c")
        daemon.record("--name", ODD_RECORDING, "--", ratio, 1)
        daemon.run(
            "stat", "-e", "page-faults,task-clock", "-I", "20ms", "--name", "faults", "--", ratio, 1
        )
        script = f'{shlex.quote(ratio)} 200; {shlex.quote(names)} "$@" </dev/null; true'
        events = ("-e", "cpu-clock", "-e", "page-faults")
        daemon.record(*events, "--name", "nightly", "--", "sh", "-c", script, "sh", *NAMES)
    return Client("--db", daemon.db, db=daemon.db)
