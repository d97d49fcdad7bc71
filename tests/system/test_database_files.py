"""The database's files are taken away under the daemon, or its disk is full."""

import contextlib
import os
import shutil
import sqlite3
import time

import pytest

from support.harness import Client, Daemon, build, wait_for
from support.store import (
    check_whole,
    column,
    fill,
    free_bytes,
    snapshot,
    steady,
    wait_for_log,
    wait_for_samples,
)

pytestmark = pytest.mark.root
NO_LIMITS = "min_free = 0\n"


def part(daemon, suffix):
    return daemon.db.with_name(daemon.db.name + suffix)


def replace(path):
    other = path.with_name("other")
    other.write_bytes(b"other" * 9000)
    other.rename(path)


MISHAPS = {
    "wal removed": lambda daemon: part(daemon, "-wal").unlink(),
    "wal renamed": lambda daemon: part(daemon, "-wal").rename(daemon.directory / "elsewhere"),
    "wal replaced": lambda daemon: replace(part(daemon, "-wal")),
    "shm removed": lambda daemon: part(daemon, "-shm").unlink(),
    "both removed": lambda daemon: [part(daemon, each).unlink() for each in ("-shm", "-wal")],
}


@pytest.mark.parametrize(
    "mishap",
    ["wal removed", *(pytest.param(each, marks=pytest.mark.long) for each in list(MISHAPS)[1:])],
)
def test_a_recording_goes_on_without_its_wal_and_survives_a_kill(daemon, spawn, mishap):
    recording = daemon.detach("-p", steady(spawn).pid, "-F", 199)
    wait_for_samples(daemon, recording)
    began = daemon.value("SELECT min(time_ns) FROM samples")
    MISHAPS[mishap](daemon)
    wait_for_log(daemon, "it is made anew")
    wait_for_samples(daemon, recording)
    seen = daemon.json("report", recording)["samples"]
    daemon.kill()
    with daemon.again() as second:
        assert second.value("SELECT min(time_ns) FROM samples") == began
        assert second.json("report", recording)["samples"] >= seen > 0
    check_whole(daemon.db)
    assert "set aside" not in daemon.log


def test_an_idle_daemon_notices_too_and_says_when_a_reader_is_in_the_way(daemon):
    with snapshot(daemon.db):
        daemon.record("--", build("ratio.c"), 50)
        stacks = daemon.stacks()
        part(daemon, "-wal").unlink()
        trouble = wait_for(lambda: daemon.json("status")["store_error"], "status to tell")
        assert "-wal was removed" in trouble and "end any reader" in trouble
    wait_for(lambda: not daemon.json("status")["store_error"], "it to pass")
    daemon.kill()
    with daemon.again() as second:
        assert second.stacks() == stacks != []


def test_a_database_that_is_put_in_its_place_gets_nothing_of_the_old_wal(daemon, directory):
    backup = directory / "backup.db"
    Client("--db", backup).record("--name", "restored", "--", "true")
    with snapshot(daemon.db):
        daemon.record("--name", "old", "--", build("ratio.c"), 50)
        shutil.copy(backup, daemon.directory / "copy")
        daemon.db.rename(directory / "old.db")
        (daemon.directory / "copy").rename(daemon.db)
        wait_for(lambda: "restored" in daemon.run("list", status=None).stdout, "the other file")
    assert daemon.sql("SELECT name FROM recordings") == [("restored",)]
    check_whole(daemon.db)
    assert Client("--db", directory / "old.db").stacks("old").count > 0


def record_much(client, rows=100000):
    """`large` gets over a megabyte of copies of one sample, and `kept` stays small."""
    client.record("--name", "large", "--", build("ratio.c"), 20)
    with contextlib.closing(sqlite3.connect(client.db, timeout=20)) as db, db:
        db.execute(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
            " INSERT INTO sample SELECT channel_id, time_ns + i, 999, task_id, stack_id, weight"
            " FROM n, (SELECT * FROM sample ORDER BY channel_id DESC LIMIT 1)",
            (rows,),
        )
        db.execute(
            "UPDATE recording SET samples = samples + ?1, taken = taken + ?1 WHERE name = 'large'",
            (rows,),
        )
    client.record("--name", "kept", "--", build("ratio.c"), 20)


@pytest.mark.parametrize("by", ["the daemon", "a restarted daemon", "pmcctl alone"])
def test_delete_frees_space_on_a_full_disk(small_disk, by):
    with contextlib.ExitStack() as stack:
        client = daemon = stack.enter_context(Daemon(db=small_disk / "pmc.db"))
        record_much(daemon)
        kept = daemon.stacks("kept")
        if by != "the daemon":
            daemon.close()
        fill(small_disk)
        if by == "a restarted daemon":
            client = stack.enter_context(daemon.again())
        elif by == "pmcctl alone":
            client = Client("--db", daemon.db, db=daemon.db)
        client.run("delete", "large")
        assert free_bytes(small_disk) > 1 << 20
        assert client.sql("SELECT name FROM recording") == [("kept",)]
        assert client.stacks("kept") == kept
        check_whole(daemon.db)


@pytest.mark.long
def test_the_recording_that_met_the_full_disk_can_be_deleted(small_disk, spawn):
    with Daemon(config=NO_LIMITS, db=small_disk / "pmc.db") as daemon:
        recording = daemon.detach("-p", steady(spawn).pid, "-F", 4999)
        wait_for_samples(daemon, recording)
        fill(small_disk)
        wait_for(lambda: daemon.json("status")["store_error"], "the pause")
        daemon.run("stop", status=None)
        daemon.run("delete", recording)
        assert daemon.sql("SELECT * FROM recording") == [] and free_bytes(small_disk) > 0
        wait_for(lambda: not daemon.json("status")["store_error"], "writing to work")


@pytest.mark.long
def test_old_rows_expire_on_a_full_disk(small_disk):
    with Daemon(config=NO_LIMITS, db=small_disk / "pmc.db") as daemon:
        record_much(daemon)
        stopped = column(daemon, 2, "stopped_ns")
        fill(small_disk)
        wait_for(lambda: time.time_ns() > stopped + 10**9, "it to be old")
        daemon.reload(NO_LIMITS + "max_age = 1s")
        wait_for(lambda: not daemon.sql("SELECT 1 FROM recording"), "it to expire")
        wait_for(lambda: free_bytes(small_disk) > 1 << 20, "its space")


def test_a_delete_that_finds_no_room_at_all_leaves_the_recording(small_disk):
    with Daemon(config=NO_LIMITS, db=small_disk / "pmc.db") as daemon:
        record_much(daemon)
    os.truncate(part(daemon, "-wal"), 0)
    ballast = fill(small_disk)
    client = Client("--db", daemon.db, db=daemon.db)
    stacks = client.stacks("large")
    assert "stays as it was" in client.refusal("delete", "large")
    assert client.stacks("large") == stacks != []
    ballast.unlink()
    client.run("delete", "large")


@pytest.mark.long
def test_a_delete_that_a_reader_holds_up_says_so_and_is_completed_later(small_disk):
    with Daemon(config=NO_LIMITS, db=small_disk / "pmc.db") as daemon:
        record_much(daemon, 300000)
    with daemon.again() as daemon:
        with snapshot(daemon.db):
            fill(small_disk)
            assert "its space is not free yet" in daemon.run("delete", "large").stderr
        wait_for(lambda: free_bytes(small_disk) > 1 << 20, "its space")
        assert daemon.sql("SELECT name FROM recordings") == [("kept",)]


def test_the_file_shrinks_once_a_reader_from_before_a_delete_has_left():
    with Daemon() as daemon:
        record_much(daemon)
    with daemon.again() as daemon:
        size = daemon.db.stat().st_size
        with snapshot(daemon.db):
            daemon.run("delete", "large")
            assert daemon.db.stat().st_size == size
        wait_for(lambda: daemon.db.stat().st_size < size - (1 << 20), "its space")
