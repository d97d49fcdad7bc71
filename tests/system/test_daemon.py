"""The daemon's life, its socket, and clients that misbehave."""

import glob
import os
import random
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from support.harness import NOBODY, Client, Daemon, as_user, build, failed_start, wait_for
from support.wire import Wire, frame, messages

ENDLESS = (
    "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
    "SELECT i, hex(zeroblob(500)) FROM n"
)


def state_of(daemon, recording):
    return daemon.value("SELECT state FROM recordings WHERE id = ?", recording)


@pytest.fixture
def bystander(daemon, spawn):
    """A recording that whatever the test does must not disturb."""
    workload = spawn(build("ratio.c"), -1, "wait")
    workload.stdin.write("\n")
    recording = daemon.detach("-p", workload.pid, "-F", 199)
    held = daemon.perf_descriptors()
    yield recording
    wait_for(lambda: daemon.json("status")["clients"] == 1, "the clients to be dropped")
    wait_for(lambda: daemon.perf_descriptors() == held, "the events to be closed")
    seen = daemon.json("report", recording)["samples"]
    wait_for(lambda: daemon.json("report", recording)["samples"] > seen, "more samples")
    assert daemon.json("stop", recording)["lost"] == 0


def test_a_second_daemon_is_refused(daemon, directory):
    assert "already serving" in failed_start(daemon.socket, directory / "other.db")
    assert "another pmcd is using" in failed_start(directory / "sock", daemon.db)
    assert "another pmcd is using" in Client("--db", daemon.db).refusal("record", "--", "true")
    assert not (directory / "other.db").exists() and not (directory / "sock").exists()
    daemon.record("--", "true")


def test_a_file_in_the_sockets_place_is_kept(directory):
    (directory / "sock").write_text("precious")
    assert "is not a socket" in failed_start(directory / "sock", directory / "pmc.db")
    assert (directory / "sock").read_text() == "precious"


def test_after_a_kill_the_socket_is_replaced_and_the_recording_interrupted(daemon, spawn):
    daemon.detach("-p", spawn(build("threads.c")).pid)
    committed = wait_for(lambda: daemon.value("SELECT count(*) FROM samples"), "a commit")
    inspectors = daemon.inspectors()
    daemon.kill()
    assert daemon.socket.exists()
    assert Client("--db", daemon.db).json("list")["rows"][0]["state"] == "interrupted"
    with Daemon(directory=daemon.directory) as second:
        assert state_of(second, 1) == "interrupted"
        assert second.json("report")["samples"] >= committed
        second.record("--", build("ratio.c"))
        assert "three_parts" in second.rows(2) and "three_parts" not in second.rows(1)
    assert len(inspectors) == 2
    for pid in inspectors:
        wait_for(lambda: not os.path.exists(f"/proc/{pid}/exe"), "an inspector to follow")


def test_sigterm_stores_everything(daemon, spawn):
    workload = spawn(build("ratio.c"), 300, "wait")
    client = daemon.start("record", "-e", "cpu-clock", "-p", f"{workload.pid},{os.getpid()}")
    wait_for(lambda: daemon.json("status")["running"], "the start")
    workload.communicate("\n")
    daemon.close()
    assert client.wait(30) == 0
    assert daemon.sql("SELECT state, end_reason FROM recordings") == [
        ("stopped", "the daemon shut down")
    ]
    assert Client("--db", daemon.db).rows()["three_parts"]["samples"] > 200
    assert not daemon.socket.exists()


def context_switches(pids):
    return sum(
        int(count)
        for pid in pids
        for path in glob.glob(f"/proc/{pid}/task/*/status")
        for count in re.findall(r"ctxt_switches:\s+(\d+)", Path(path).read_text())
    )


def test_an_idle_daemon_never_wakes_and_lets_go_of_files(daemon):
    daemon.record("--", build("ratio.c"))
    inspectors = daemon.inspectors()
    for pid in [daemon.pid, *inspectors] if os.geteuid() == 0 else [daemon.pid]:
        wait_for(
            lambda: "ratio"
            not in subprocess.run(
                ["ls", "-l", f"/proc/{pid}/fd"], text=True, capture_output=True
            ).stdout,
            "it to close",
        )

    def sleeps_through_forks():
        before = context_switches([daemon.pid, *inspectors])
        for _ in range(25):
            subprocess.run(["sleep", "0.1"])
            if context_switches([daemon.pid, *inspectors]) != before:
                return False
        return before > 0

    # Its last timers may be late, but one that repeats never leaves it this long in peace.
    wait_for(sleeps_through_forks, "it to stop waking")


def test_many_clients_and_recordings_at_once(daemon):
    clients = [
        daemon.start(
            "record",
            "-e",
            "cpu-clock",
            "-F",
            199,
            "--name",
            f"run{number}",
            "--",
            build("recursion.c"),
            10 + number,
            100,
        )
        for number in range(12)
    ]
    assert [client.wait(60) for client in clients] == [0] * 12
    for number in range(12):
        stacks = daemon.stacks(f"run{number}").through("bottom")
        assert stacks.count > 10
        assert stacks.through("main", *["descend"] * (10 + number), "bottom").count == stacks.count


def test_a_recording_ends_with_its_client(daemon, bystander):
    client = daemon.start("record", "-p", os.getpid())
    wait_for(lambda: len(daemon.json("status")["running"]) == 2, "the start")
    client.kill()
    client.wait()
    wait_for(lambda: state_of(daemon, bystander + 1) == "stopped", "the end")
    assert daemon.json("list")["rows"][-1]["end_reason"] == "its client went away"


def test_clients_that_vanish_in_the_middle_of_requests(daemon, bystander):
    start = {"target": "PROCESSES", "ids": [os.getpid()], "events": ["cpu-clock"], "detach": True}
    for request in [{"start": start}, {"query": {"sql": ENDLESS}}, {"report": {}}] * 5:
        wire = Wire(daemon)
        wire.send(**request)
        wire.close()
    wire = Wire(daemon)
    wire.socket.sendall(frame(b"x" * 100)[:50])
    wire.close()


def test_a_client_that_stops_reading_holds_up_nobody(daemon, bystander):
    def resident():
        return int(Path(f"/proc/{daemon.pid}/statm").read_text().split()[1]) * 4096

    before = resident()
    stuck = Wire(daemon)
    stuck.send(query={"sql": ENDLESS})
    daemon.record("--", build("ratio.c"), 500)
    assert "three_parts" in daemon.rows()
    assert resident() - before < 200 << 20
    assert stuck.receive().columns.names[0] == "i"
    assert stuck.receive().ByteSize() < 200 << 10
    stuck.close()


@pytest.mark.parametrize(
    "data, code, words",
    [
        (struct.pack(">I", (1 << 20) + 1), "TOO_LARGE", "the limit is 1 MiB"),
        (b"GET / HTTP/1.0\r\n\r\n", "TOO_LARGE", "4 big-endian bytes"),
        (frame(b"\xff\xff\xff"), "INVALID", "malformed request"),
        (frame(b"\x22\x00"), "INVALID", "first request must be a Hello"),
    ],
)
def test_bad_requests_get_one_error(daemon, bystander, data, code, words):
    wire = Wire(daemon, greet=False)
    wire.socket.sendall(data)
    error = wire.receive().error
    assert messages().Error.Code.Name(error.code) == code and words in error.message
    assert wire.receive() is None


def test_senseless_requests_leave_the_connection_usable(daemon, bystander):
    wire = Wire(daemon)
    for request in [
        {},
        {"start": {"target": 99}},
        {"start": {"target": "PROCESSES"}},
        {"start": {"call_graph": 7}},
        {"start": {"stack_bytes": 1 << 30}},
        {"start": {"name": "12"}},
        {"start": {"duration_ns": -1}},
        {"start": {"events": ["{" * 5000]}},
        {"report": {"by": 99}},
        {"dump": {"format": "x"}},
        {"remove": {}},
        {"query": {}},
    ]:
        [reply] = wire.call(**request)
        assert (
            ";" in reply.error.message or ":" in reply.error.message or "," in reply.error.message
        )
    generator = random.Random(1)
    for _ in range(200):
        other = Wire(daemon)
        other.socket.sendall(frame(generator.randbytes(generator.randrange(40))))
        assert other.replies()
        other.close()
    assert [each.id for each in wire.call(status={})[0].status.running] == [bystander]
    wire.close()


@pytest.mark.parametrize(
    "arguments, words",
    [
        (
            ["-e", "cpu-clokc", "--", "true"],
            "unknown event 'cpu-clokc'; the nearest is 'cpu-clock'",
        ),
        (["-p", 4194305], "there is no process 4194305"),
        (["-t", 4194305], "there is no thread 4194305"),
        (["-C", 4000], "CPU 4000 is not online"),
        (["--name", "42", "--", "true"], "is not a number"),
    ],
)
def test_bad_starts_say_why(daemon, bystander, arguments, words):
    assert words in daemon.refusal("record", *arguments)
    assert len(daemon.json("list")["rows"]) == 1


@pytest.mark.root
def test_an_unprivileged_daemon_names_the_cure(spawn):
    with Daemon(prefix=as_user(NOBODY)) as daemon:
        assert "CAP_NET_ADMIN" in daemon.json("status")["tracking_reason"]
        assert "run pmcd as root" in daemon.refusal("record", "-p", spawn(build("threads.c")).pid)
        assert "perf_event_paranoid" in daemon.refusal("record", "-a")
        assert daemon.perf_descriptors() == 0


def test_stop_names_the_choices(daemon):
    assert "no recording is running" in daemon.refusal("stop")
    daemon.detach("-p", os.getpid(), "--name", "left")
    assert "is running" in daemon.refusal("record", "-p", os.getpid(), "--name", "left")
    daemon.detach("-p", os.getpid(), "--name", "right")
    assert "1 (left), 2 (right)" in daemon.refusal("stop")
    assert "stop it first" in daemon.refusal("delete", "left")
    assert daemon.json("stop", "left")["state"] == "stopped"
    assert "is not running" in daemon.refusal("stop", "left")
    assert "there is no recording 'middle'" in daemon.refusal("stop", "middle")
    assert daemon.json("stop")["name"] == "right"


def test_the_daemon_survives_its_inspectors(spawn):
    with Daemon() as daemon:
        daemon.record("--", build("ratio.c"), 100)
        for pid in daemon.inspectors():
            os.kill(pid, signal.SIGKILL)
            wait_for(lambda: not os.path.exists(f"/proc/{pid}/exe"), "it to die")
        time.sleep(0.05)
        daemon.record("--", build("recursion.c"), 3)
        assert daemon.stacks().through("main", *["descend"] * 3, "bottom").count > 150
