"""Files of an older format: migrated by the daemon, read as they are by all else."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from support import harness
from support.harness import NOBODY, ROOT, Client, Daemon, as_user, build, new_directory, wait_for
from support.store import fill, snapshot, steady, wait_for_samples
from support.web import Web

FIXTURE = ROOT / "tests" / "fixtures" / "format-1.db"
KEEP_ALL = "max_age = unlimited\nmin_free = 0\n"
VIEWS = json.loads(FIXTURE.with_suffix(".json").read_text())["views"]


def copy_of(source, directory=None, name="pmc.db"):
    return shutil.copyfile(source, (directory or new_directory(0o777)) / name)


def contents(db):
    """The file's format, and the rows of its views in the columns that format 1 had."""
    with snapshot(db) as sql:
        assert sql("PRAGMA integrity_check") == [("ok",)]
        rows = {name: sql(f"SELECT {view[0]} FROM {name}") for name, view in VIEWS.items()}
        return sql("PRAGMA user_version")[0][0], {k: sorted(v, key=repr) for k, v in rows.items()}


@pytest.fixture(scope="module")
def original():
    version, rows = contents(copy_of(FIXTURE))
    assert version == 1 and all(rows.values())
    return rows


def layout(db):
    """A table that was altered has another text, but the same columns."""
    table = "SELECT * FROM pragma_table_list t, pragma_table_xinfo(t.name) WHERE t.name = ?"
    with snapshot(db) as sql:
        return {
            name: sql(table, name) if kind == "table" else text
            for kind, name, text in sql("SELECT type, name, sql FROM sqlite_schema")
        }


def test_a_migrated_file_is_laid_out_like_a_new_one(daemon, original):
    db = copy_of(FIXTURE)
    subprocess.run(["sqlite3", db, "CREATE VIEW mine AS SELECT count(*) FROM samples"], check=True)
    with Daemon(db=db, config=KEEP_ALL) as migrated:
        assert migrated.value("SELECT * FROM mine") == len(original["samples"])
        steps = re.findall(r"migrating, step (\d+) of (\d+)", migrated.log)
        assert steps and steps[-1][0] == steps[-1][1] and "from format 1 to" in migrated.log
    found = layout(db)
    del found["mine"]
    assert found == layout(daemon.db)
    assert contents(db) == (daemon.value("PRAGMA user_version"), original)
    with migrated.again() as again:
        assert again.log.count("migrated in") == 1


@pytest.mark.long
@pytest.mark.parametrize("fault", ["signal=KILL:when={}", "error=ENOSPC:when={}+"])
@pytest.mark.parametrize("call", ["pwrite64", "fsync,fdatasync"])
def test_a_fault_at_any_write_leaves_it_whole(original, call, fault):
    versions = set()
    for count in range(1, 1000):
        db = copy_of(FIXTURE)
        trace = db.with_name("trace")
        strace = [
            "strace",
            "-D",
            "-o",
            trace,
            "-e",
            call,
            "-e",
            f"inject={call}:{fault.format(count)}",
        ]
        daemon = Daemon(strace, db=db, config=KEEP_ALL, wait=False)
        wait_for(
            lambda: daemon.process.poll() is not None or "listening" in daemon.log, "an outcome"
        )
        is_spared = daemon.process.poll() is None and "INJECTED" not in trace.read_text()
        daemon.process.kill()
        daemon.process.wait()
        version, rows = contents(db)
        assert rows == original, count
        versions.add(version)
        if is_spared:
            break
    assert is_spared and version > 1 and count > 1
    assert 1 in versions or call != "pwrite64"


@pytest.mark.root
def test_a_full_disk_leaves_it_in_its_format(small_disk, original):
    db = copy_of(FIXTURE, small_disk)
    with snapshot(db):  # which makes the -wal and -shm, as any daemon has
        ballast = fill(small_disk)
        refused = Daemon(db=db, config=KEEP_ALL, wait=False)
        assert refused.process.wait(harness.TIMEOUT) == 1
        assert "so it stays whole in format 1; see that its disk has 1 MiB free" in refused.log
        assert contents(db) == (1, original)
    ballast.unlink()
    with Daemon(db=db, config=KEEP_ALL):
        version, rows = contents(db)
    assert version > 1 and rows == original


def test_a_reader_goes_on_while_the_file_is_migrated():
    db = copy_of(FIXTURE)
    with Web(db) as web:
        before = web.json("top", recording="inlined", by="cgroup")["rows"]
        with Daemon(db=db, config=KEEP_ALL) as daemon:
            daemon.record("--name", "new", "--", build("ratio.c"))
            assert web.json("top", recording="inlined", by="cgroup")["rows"] == before != []
            assert web.json("top", recording="new", by="cgroup")["rows"]


@pytest.mark.root
@pytest.mark.parametrize("source", ["format 1", "closed", "with its WAL"])
def test_a_file_opens_alone_where_nothing_can_be_written(daemon, source):
    place = new_directory(0o755)
    if source != "format 1":
        daemon.record("--name", "inlined", "--", build("inlined.c"), 50)
    if source == "closed":
        daemon.close()
    db = copy_of(FIXTURE if source == "format 1" else daemon.db, place, "a %3f?#.db")
    if source == "with its WAL":
        assert os.path.getsize(copy_of(f"{daemon.db}-wal", place, f"{db.name}-wal"))
    before = {path: path.read_bytes() for path in place.iterdir()}

    reader = Client("--db", db, prefix=as_user(NOBODY))
    report = reader.json("report", "inlined", "--by", "cgroup")
    assert report["samples"] > 10 and report["rows"]
    assert reader.json("query", "SELECT count(*) AS n FROM samples")["rows"][0]["n"] > 10
    reader.run("export", "inlined", "--format", "db", "-o", new_directory(0o777) / "taken.db")
    for prefix in (as_user(NOBODY), ()):
        with Web(db, prefix=prefix) as web:
            assert web.json("top", recording="inlined", by="cgroup")["rows"] == report["rows"]
    assert {path: path.read_bytes() for path in place.iterdir()} == before


@pytest.mark.root
def test_a_file_opens_alone_on_a_full_disk(small_disk):
    reader = Client("--db", copy_of(FIXTURE, small_disk))
    fill(small_disk)
    assert reader.json("report", "inlined")["samples"] > 10
    assert "room" in reader.refusal("delete", "inlined")


def old_client(daemon):
    client = Client("--socket", daemon.socket, db=daemon.db)
    client.command[0] = str(harness.release(1) / "pmcctl")
    return client


@pytest.mark.long
def test_the_pmcctl_of_release_1_works_with_this_daemon(daemon, directory, spawn):
    old = old_client(daemon)
    old.record("--name", "one", "--off-cpu", "--", build("ratio.c", "-g"))
    old.run("stat", "--name", "counted", "--by", "process", "--", build("family.c"), "processes")
    recording = old.detach("--name", "two", "-p", steady(spawn).pid)
    wait_for_samples(old, recording)
    assert [each["name"] for each in old.json("status")["running"]] == ["two"]
    old.run("stop")

    assert old.stacks("one").through("main", "work", "three_parts").count > 50
    for command in (
        "list",
        "report one",
        "report one --by line",
        "report one --by cgroup",
        "report one --tree",
        "report one --callers three_parts",
        "report one --event off-cpu",
        "report counted --by process",
        "ps one",
        "diff one two",
        "query SELECT(count(*))FROM[samples]",
    ):
        found, wanted = (client.json(*command.split()) for client in (old, daemon))
        assert len(found["rows"]) == len(wanted["rows"]) > 0 or "off-cpu" in command, command
        for row, same in zip(found["rows"], wanted["rows"]):
            assert row.items() <= same.items(), command
        assert old.run(*command.split()).stdout
    for form in ("folded", "svg", "pprof", "callgrind", "perf-script", "db", "gmon"):
        old.run("export", "one", "--format", form, "-o", directory / form)
        assert (directory / form).stat().st_size
    assert "three_parts" in old.run("annotate", "three_parts", "one").stdout
    assert "cpu-clock" in old.run("events").stdout and old.run("doctor", status=None).stdout
    old.run("resolve", "one")
    old.run("delete", "one")
    assert "no recording" in old.refusal("report", "one")


@pytest.mark.long
@pytest.mark.root
def test_what_a_killed_daemon_of_release_1_left_is_migrated_and_resumed(cgroup, spawn):
    steady(spawn, cgroup=cgroup)
    program = harness.release(1) / "pmcd"
    first = Daemon(["sh", "-c", f'shift; exec {program} "$@"', "sh"], config=KEEP_ALL)
    with first:
        recording = int(old_client(first).record("--persist", "-G", cgroup))
        wait_for_samples(first, recording)
        first.process.send_signal(signal.SIGKILL)
        first.process.wait()
    assert first.value("PRAGMA user_version") == 1 and os.path.getsize(f"{first.db}-wal")
    stored = first.sql("SELECT time_ns, pid, weight, stack_id FROM samples ORDER BY 1")
    with Daemon(db=first.db, config=KEEP_ALL) as second:
        wait_for_samples(second, recording)
        now = second.sql("SELECT time_ns, pid, weight, stack_id FROM samples ORDER BY 1")
        assert now[: len(stored)] == stored
        assert len(second.rows("--by", "cgroup")) == 1
