"""How pmcctl writes: as rows arrive, and with a true message when it cannot."""

import json
import os
import select
import signal
import socket
import subprocess
import threading

import pytest

from support.harness import TIMEOUT, Client, Daemon, build, environment, new_directory, wait_for
from support.wire import Wire, frame

ENDLESS = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
TABLES = [
    "report wide --tree --json",
    "report wide --callers north --json",
    "report wide --by line --json",
    "ps wide --json",
    "report counted --by thread --json",
]
COMMANDS = [
    *TABLES[2:],
    "report wide",
    "report wide --tree --min 0",
    "report counted",
    "ps wide",
    "list",
    "list --json",
    "status",
    "status --json",
    "diff wide wide",
    "diff wide wide --json",
    "annotate north wide",
    "annotate north wide --json",
    "events cpu-clock",
    "query VALUES(1)",
    "query VALUES(1) --csv",
    "query VALUES(1) --json",
    "export wide --format folded",
    "export wide --format pprof",
    "export wide --format gmon",
    "stat -e task-clock -- true",
    "--help",
    "--version",
]


@pytest.fixture(scope="module")
def recorded():
    with Daemon() as daemon:
        script = 'for i in $(seq 100); do "$0" once; done'
        command = ("--", "sh", "-c", script, build("restless.c", "-g"))
        daemon.record("--name", "wide", "-F", 3000, "--call-graph", "dwarf,8192", *command)
        daemon.run("stat", "--name", "counted", "-e", "page-faults", "--by", "thread", *command)
        yield daemon


def complaint(client, command, **options):
    """The last line on stderr, of a command that must fail."""
    done = subprocess.run(
        [*client.command, *command.split()],
        stderr=subprocess.PIPE,
        text=True,
        timeout=TIMEOUT,
        env=environment(),
        **options,
    )
    assert done.returncode == 1, (command, done)
    return done.stderr.splitlines()[-1]


class Relay(threading.Thread):
    """Stands between pmcctl and the daemon, and holds back the end of one request's replies."""

    def __init__(self, daemon, path, held_request):
        super().__init__(daemon=True)
        self.wire, self.held_request = Wire(daemon, greet=False), held_request
        self.is_holding, self.may_go_on = threading.Event(), threading.Event()
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(path))
        self.listener.listen()
        self.start()

    def run(self):
        with self.listener, self.listener.accept()[0] as client, client.makefile("rb") as stream:
            number = 0
            while header := stream.read(4):
                self.wire.socket.sendall(header + stream.read(int.from_bytes(header, "big")))
                *replies, last = self.wire.replies()
                client.sendall(b"".join(frame(each.SerializeToString()) for each in replies))
                if number == self.held_request:
                    self.is_holding.set()
                    self.may_go_on.wait()
                client.sendall(frame(last.SerializeToString()))
                number += 1
        self.wire.close()


@pytest.mark.parametrize("command", TABLES)
def test_json_tables_are_written_as_they_arrive(recorded, directory, command):
    # The greeting is request 0. Counts ask what the recording is, and for its totals, first.
    relay = Relay(recorded, directory / "sock", 3 if "counted" in command else 1)
    whole = recorded.run(*command.split()).stdout
    assert json.loads(whole)["rows"] and whole.endswith("}]}\n") and whole.count("\n") == 1
    path = directory / "out"
    with open(path, "w") as out:
        client = Client("--socket", directory / "sock")
        process = subprocess.Popen([*client.command, *command.split()], stdout=out)
    try:
        assert relay.is_holding.wait(TIMEOUT)
        wait_for(lambda: path.read_text() == whole[: -len("]}\n")], "all rows before the end")
    finally:
        relay.may_go_on.set()
        assert process.wait(TIMEOUT) == 0
    assert path.read_text() == whole


def test_a_full_disk_is_named_by_every_command(recorded):
    on_file = Client("--db", recorded.db)
    with open("/dev/full", "w") as full:
        for client, commands in ((recorded, COMMANDS), (on_file, COMMANDS[:7])):
            for command in commands:
                said = complaint(client, command, stdout=full)
                assert "cannot write the result: No space left" in said, command


def test_other_failures_to_write_are_named(recorded, directory):
    def client(*prefix):
        return Client("--socket", recorded.socket, prefix=prefix)

    limited = client("env", "--ignore-signal=XFSZ", "prlimit", "--fsize=10")
    unread, pipe = os.pipe()
    os.close(unread)
    for command in ("list", "report wide --tree --min 0", TABLES[0], "export wide --format svg"):
        with open(directory / "out", "w") as out:
            assert "File too large" in complaint(limited, command, stdout=out)
        assert "Broken pipe" in complaint(
            client("env", "--ignore-signal=PIPE"), command, stdout=pipe
        )
        closed = complaint(recorded, command, preexec_fn=lambda: os.close(1))
        assert "cannot write the result: Bad file descriptor" in closed
    os.close(pipe)


def test_a_failure_to_write_ends_the_request(recorded):
    command = [*recorded.command, "query", "--csv", ENDLESS]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, timeout=TIMEOUT / 3)
    assert done.returncode == 1 and b"No space left" in done.stderr


@pytest.mark.parametrize("command", ["report wide --tree --min 0", "export wide --format folded"])
def test_a_pipe_that_does_not_block_gets_everything(recorded, command):
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    with subprocess.Popen([*recorded.command, *command.split()], stdout=theirs) as process:
        wait_for(lambda: not select.select([], [theirs], [], 0)[1], "the pipe to fill")
        os.close(theirs)
        with open(ours) as stream:
            assert stream.read() == recorded.run(*command.split()).stdout
    assert process.returncode == 0


def test_a_closed_pipe_leaves_no_scratch_database(directory):
    unread, pipe = os.pipe()
    os.close(unread)
    command = [*Client("--db", directory / "none").command, "events", "--json"]
    done = subprocess.run(command, stdout=pipe, env=environment(TMPDIR=directory), timeout=TIMEOUT)
    os.close(pipe)
    assert done.returncode == -signal.SIGPIPE and os.listdir(directory) == []


def test_no_signal_leaves_a_draft(recorded, directory):
    """The daemon never answers the request, so pmcctl waits with its draft open."""
    out = directory / "out"
    out.mkdir()
    names = 20 * ["INT"] + ["TERM", "HUP", "USR1", "ALRM", "PIPE", "XCPU", "RTMIN"]
    for turn, number in enumerate(getattr(signal, f"SIG{name}") for name in names):
        path = directory / f"sock{turn}"
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            listener.listen()
            client = Client("--socket", path, prefix=["env", "--default-signal", "prlimit", "-c0"])
            with client.start("export", "--format", "folded", "-o", out / "f") as process:
                with listener.accept()[0] as connection:
                    connection.sendall(frame(b"\x0a\x00"))  # `done`, for the greeting
                    wait_for(lambda: os.listdir(out), "the draft")
                    while process.poll() is None:
                        os.kill(process.pid, number)
        assert (process.returncode, os.listdir(out)) == (-number, [])


def test_a_lack_of_memory_is_said_and_leaves_no_draft(recorded, directory):
    """From little more than it needs to start, up to enough."""
    if "address" in os.environ.get("SANITIZE", ""):
        # It cannot run under a limit, but can refuse large allocations, and logs that it did.
        options = (
            f"allocator_may_return_null=1:log_path={new_directory()}/log:max_allocation_size_mb="
        )
        limits = [["env", f"ASAN_OPTIONS={options}{size}"] for size in (1, 1000)]
    else:
        limits = [["prlimit", "-c0", f"--data={int(1.3**step * 2e6)}"] for step in range(20)]
    for command in ("report wide --tree --min 0", TABLES[0], "export wide --format folded -o out"):
        messages = []
        for limit in limits:
            client = Client("--db", recorded.db, prefix=limit, cwd=directory)
            done = client.run(*command.split(), status=None)
            if done.returncode == 0:
                break
            assert (done.returncode, os.listdir(directory)) == (1, []), done.stderr
            messages.append(done.stderr)
        assert done.stdout == recorded.run(*command.split(), cwd=directory).stdout
        assert messages and [text for text in messages if "out of memory" not in text] == []
