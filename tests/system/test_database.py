"""The file, as other programs see it."""

import os
import sqlite3
import subprocess

import pytest

from support.harness import NOBODY, Client, Daemon, as_user, build, failed_start, wait_for

VIEWS = {
    "recordings": "id, name, kind, state, target, owner_uid, started_ns, stopped_ns, samples, lost",
    "processes": "id, pid, parent_id, comm, exe, uid, cgroup, started_ns, ended_ns, exit_code",
    "threads": "id, process_id, tid, comm, started_ns, ended_ns",
    "mappings": "process_id, start_addr, end_addr, file_offset, path, build_id, mapped_ns",
    "samples": "recording_id, time_ns, event, cpu, pid, tid, process_id, thread_id, comm, weight,"
    " stack_id",
    "stacks": "id, function, module, folded, truncated",
    "losses": "recording_id, time_ns, reason, count",
}
TOP = """SELECT k.function, sum(s.weight) FROM samples s JOIN stacks k ON k.id = s.stack_id
         WHERE s.recording_id = 1 GROUP BY 1 ORDER BY 2 DESC LIMIT 20"""


def shell(db, statement, prefix=()):
    return subprocess.check_output([*prefix, "sqlite3", "-readonly", db, statement], text=True)


def test_stock_sqlite3_reads_a_running_recording(daemon, spawn):
    workload = spawn(build("ratio.c"), -1, "wait")
    workload.stdin.write("\n")
    daemon.detach("-p", workload.pid)
    wait_for(lambda: shell(daemon.db, TOP).startswith("three_parts|"), "named samples")
    assert shell(daemon.db, "SELECT state FROM recordings; PRAGMA journal_mode") == "running\nwal\n"
    for view, columns in VIEWS.items():
        assert shell(daemon.db, f"SELECT {columns} FROM {view}") or view == "losses"


def test_sql_and_the_reports_agree(daemon):
    daemon.record(
        "--", "sh", "-c", f"{build('mangled.cc')}; {build('recursion.c')} 9000; ls -lR /etc || true"
    )
    by_sql = dict(
        daemon.sql(
            """SELECT s.comm || ';' || k.folded, sum(s.weight)
                                FROM samples s JOIN stacks k ON k.id = s.stack_id GROUP BY 1"""
        )
    )
    assert by_sql == {";".join(frames): count for frames, count in daemon.stacks("--weight")}
    report = daemon.json("report")
    assert daemon.sql(TOP)[0] == (report["rows"][0]["name"], report["rows"][0]["self"])
    assert (
        report["truncated"]
        == daemon.value("SELECT sum(k.truncated) FROM samples s JOIN stacks k ON k.id = s.stack_id")
        > 100
    )


def test_a_time_window_reads_only_its_own_rows(daemon):
    plan = daemon.sql(
        "EXPLAIN QUERY PLAN SELECT sum(weight) FROM samples"
        " WHERE recording_id = 1 AND time_ns BETWEEN 1 AND 2"
    )
    assert "channel_id=? AND time_ns>? AND time_ns<?" in str(plan) and "SCAN" not in str(plan)


def test_delete_removes_every_row_of_one_recording(daemon):
    tables = [
        name
        for (name,) in daemon.sql(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        )
    ]

    def sizes():
        return {table: daemon.value(f"SELECT count(*) FROM {table}") for table in tables}

    daemon.record("--name", "kept", "--", build("ratio.c"))
    before, stacks = sizes(), daemon.stacks()
    daemon.record("-F", 5000, "--call-graph", "dwarf,4096", "--", build("mangled.cc"))
    daemon.run("delete", 2)
    assert sizes() == before and daemon.stacks() == stacks
    assert "there is no recording '2'" in daemon.refusal("report", 2)
    daemon.close()
    Client("--db", daemon.db).run("delete", "kept")
    assert set(sizes().values()) == {0}
    assert daemon.value("PRAGMA freelist_count") == 0
    assert b"shapes::draw" not in daemon.db.read_bytes()


def make_foreign(path):
    with sqlite3.connect(path) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE recording (x)")
    connection.close()


def make_newer(path):
    Client("--db", path).record("--", "true")
    subprocess.run(["sqlite3", path, "PRAGMA user_version = 999"], check=True)


@pytest.mark.parametrize(
    "make, words",
    [
        (make_foreign, "is not a pmcd database"),
        (lambda path: path.write_text("my notes\n"), "is not a pmcd database"),
        (make_newer, "format 999, newer than"),
    ],
)
def test_a_foreign_or_newer_file_is_left_untouched(directory, make, words):
    db = directory / "pmc.db"
    make(db)

    def files():
        return {
            path: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.glob("pmc.db*")
        }

    before = files()
    assert words in failed_start(directory / "sock", db)
    for command in (["report"], ["list"], ["delete", 1], ["record", "--", "true"]):
        assert words in Client("--db", db).refusal(*command)
    assert files() == before


@pytest.mark.root
def test_the_files_group_can_read_it_running_or_stopped(directory):
    os.chown(directory, 0, NOBODY)
    directory.chmod(0o2755)
    with Daemon(directory=directory, config=f"group = {NOBODY}") as daemon:
        daemon.record("--", build("ratio.c"))
        assert shell(daemon.db, TOP, as_user(NOBODY)).startswith("three_parts|")
    assert shell(daemon.db, TOP, as_user(NOBODY)).startswith("three_parts|")


def test_a_locked_database_loses_nothing(daemon, spawn):
    workload = spawn(build("ratio.c"), 500, "wait")
    daemon.detach("-p", workload.pid)
    intruder = sqlite3.connect(daemon.db, isolation_level=None)
    intruder.execute("BEGIN IMMEDIATE")
    workload.communicate("\n")
    wait_for(lambda: daemon.json("status")["store_error"], "the daemon to notice")
    intruder.close()
    wait_for(lambda: daemon.value("SELECT state FROM recordings") == "stopped", "the retry")
    [(taken, samples, lost)] = daemon.sql("SELECT taken, samples, lost FROM recordings")
    assert taken == samples == daemon.json("report")["samples"] > 450 and lost == 0


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM sample",
        "DELETE FROM samples",
        "DROP VIEW samples",
        "CREATE TEMP TABLE t (x)",
        "ATTACH '{}/new.db' AS other",
        "VACUUM INTO '{}/new.db'",
        "PRAGMA user_version = 5",
        "PRAGMA journal_mode = DELETE",
        "BEGIN",
        "SELECT 1; DELETE FROM sample",
        "SELECT load_extension('x')",
    ],
)
def test_a_query_can_only_read(daemon, statement):
    message = daemon.refusal("query", statement.format(daemon.directory))
    assert (
        "can only read" in message or "one SQL statement" in message or "not authorized" in message
    )
    assert not (daemon.directory / "new.db").exists()
