"""A check that fails refuses, and what fails for a while is told of and tried again."""

import contextlib
import json
import sqlite3
import subprocess

import pytest

from support.harness import TIMEOUT, Client, Daemon, as_user, build, wait_for
from support.store import column, persist, wait_for_log, wait_for_state

pytestmark = pytest.mark.root
USER = 61001


@contextlib.contextmanager
def failing(daemon, call, thread="pmcd-collect"):
    """Meanwhile that system call fails in that thread of the daemon."""
    threads = subprocess.check_output(["ps", "-T", "-o", "tid=,comm=", str(daemon.pid)], text=True)
    [tid] = [line.split()[0] for line in threads.splitlines() if line.split()[1] == thread]
    inject = [f"--trace={call}", f"--inject={call}:error=ENOMEM"]
    tracer = subprocess.Popen(
        ["strace", "-o", "/dev/null", *inject, "-p", tid], stderr=subprocess.PIPE, text=True
    )
    try:
        assert "attached" in tracer.stderr.readline()
        yield
    finally:
        tracer.terminate()
        tracer.communicate()


@contextlib.contextmanager
def locked(db):
    """Meanwhile every commit of the daemon fails."""
    with contextlib.closing(sqlite3.connect(db, timeout=20)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@pytest.fixture
def shell(spawn):
    """For each line of input, a child of it exits with that code."""
    return spawn("sh", "-c", 'echo; while read code; do sh -c "exit $code"; done')


def wait_for_tracking(daemon, tracking):
    wait_for(lambda: daemon.json("status")["tracking"] == tracking, f"tracking by {tracking}")


@pytest.mark.parametrize("call", ["socket", "recvmmsg"])
def test_a_connector_that_fails_is_told_of_and_tried_again(daemon, shell, call):
    with failing(daemon, call):
        recording = daemon.detach("-p", shell.pid)
        wait_for(lambda: column(daemon, recording, "notices") != "[]", "a notice")
        assert "perf records alone" in daemon.log
    wait_for_tracking(daemon, "connector")
    shell.stdin.write("42\n")
    wait_for(lambda: daemon.sql("SELECT 1 FROM processes WHERE exit_code = 42"), "an exit code")
    stopped = daemon.json("stop")
    [notice] = stopped["notices"]
    assert "the proc connector failed" in notice
    assert stopped["tracking"] == column(daemon, recording, "tracking") == "perf"
    daemon.record("--", "true")
    assert daemon.sql("SELECT tracking, notices FROM recordings")[1] == ("connector", "[]")


@pytest.mark.long
def test_a_notice_whose_commit_fails_is_kept(daemon, shell):
    recording = daemon.detach("-p", shell.pid)
    with locked(daemon.db), failing(daemon, "recvmmsg"):
        wait_for(lambda: daemon.json("status")["running"][0]["notices"], "the notice")
        wait_for_log(daemon, "cannot write")
    wait_for(lambda: column(daemon, recording, "notices") != "[]", "it to be stored")
    assert json.loads(column(daemon, recording, "notices")) == daemon.json("stop")["notices"]


def test_a_stop_whose_commit_fails_is_kept(daemon, cgroup):
    recording = persist(daemon, cgroup)
    cgroup.rmdir()
    wait_for_state(daemon, recording, "paused")
    with locked(daemon.db):
        assert "keeps trying" in daemon.refusal("stop", recording)
    wait_for_state(daemon, recording, "stopped")


def test_a_user_is_refused_when_the_quota_cannot_be_read():
    with Daemon(config="allow_users = yes") as daemon:
        user = Client("--socket", daemon.socket, prefix=as_user(USER), cwd="/")
        for _ in range(2):
            user.record("--", "true")
        with contextlib.closing(sqlite3.connect(daemon.db, timeout=20)) as db, db:
            db.execute("UPDATE recording SET bytes = 1 << 62")  # their sum overflows
        assert "cannot tell how much" in user.refusal("record", "-e", "cpu-clock", "--", "true")
        user.run("delete", 1)
        user.run("delete", 2)
        user.record("--", build("ratio.c"), 1)


@pytest.mark.long
def test_a_daemon_that_can_start_no_thread_still_ends(daemon):
    recording = daemon.detach("-p", daemon.pid)
    with failing(daemon, "clone,clone3", thread="pmcd"):
        daemon.process.terminate()
        assert daemon.process.wait(TIMEOUT) == 1
    assert "cannot start a thread" in daemon.log and "giving up" in daemon.log
    with daemon.again() as second:
        assert column(second, recording, "state") in ("stopped", "interrupted")
