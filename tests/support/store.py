"""What the tests of persistence, retention and faults share: loads, and a judge of the tables."""

import contextlib
import os
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

from support.harness import build, children, wait_for

SECOND = 10**9
MIB = 1 << 20
EVERY_CHURN = ("threads", "children", "names", "code")

REFERENCES = {
    "channel": {"recording_id": "recording"},
    # The table keeps the ids of relatives that have expired, and its view hides them.
    "processes": {"recording_id": "recording", "parent_id": "process", "previous_id": "process"},
    "thread": {"process_id": "process"},
    "task": {"process_id": "process", "thread_id": "thread"},
    "module": {"recording_id": "recording"},
    "mapping": {"process_id": "process", "module_id": "module"},
    "mapping_set": {"recording_id": "recording"},
    "set_mapping": {"set_id": "mapping_set", "module_id": "module"},
    "inheritance": {"process_id": "process", "set_id": "mapping_set"},
    "segment": {"recording_id": "recording"},
    "frame": {
        "module_id": "module",
        "function_id": "symbol",
        "source_id": "symbol",
        "outer_id": "frame",
    },
    "stack": {"leaf_id": "frame", "base_id": "stack"},
    "sample": {"channel_id": "channel", "task_id": "task", "stack_id": "stack"},
    "increment": {"channel_id": "channel", "nullif(task_id, 0)": "task"},
    "loss": {"recording_id": "recording"},
    "gap": {"recording_id": "recording"},
}
FLAWS = {
    **{
        f"{table}.{column} dangles": f"{table} WHERE {column} NOT IN (SELECT id FROM {other})"
        f" AND {column} IS NOT NULL"
        for table, columns in REFERENCES.items()
        for column, other in columns.items()
    },
    **{
        f"{table} is in no segment": f"{table} WHERE NOT EXISTS"
        f" (SELECT 1 FROM segment WHERE {table}.id BETWEEN first_id AND last_id)"
        for table in ("stack", "frame", "symbol")
    },
    "a caller dangles": "stack, json_each('[' || callers || ']') j"
    " WHERE j.value NOT IN (SELECT id FROM frame)",
    "samples are miscounted": "recordings r"
    " WHERE samples != (SELECT count(*) FROM samples WHERE recording_id = r.id)",
    # While it runs, some may be waiting for their unwind rules.
    "taken is miscounted": "recordings"
    " WHERE taken < samples + lost OR (taken > samples + lost AND state != 'running')",
    "losses are miscounted": "recordings r WHERE lost !="
    " (SELECT total(count) FROM losses WHERE recording_id = r.id AND unit = 'samples')",
}


@contextlib.contextmanager
def snapshot(db):
    """A function that runs statements, which all see one and the same commit."""
    with contextlib.closing(sqlite3.connect(f"file:{db}?mode=ro", uri=True)) as connection:
        connection.execute("BEGIN")
        connection.execute("SELECT count(*) FROM recordings").fetchall()
        yield lambda statement, *values: connection.execute(statement, values).fetchall()


def found(sql, kinds):
    counts = {name: sql(f"SELECT count(*) FROM {rows}")[0][0] for name, rows in kinds.items()}
    return {name: count for name, count in counts.items() if count}


def check_whole(db):
    """The file is sound, no row refers to one that is gone, and the totals are true."""
    with snapshot(db) as sql:
        assert sql("PRAGMA integrity_check") == [("ok",)]
        assert found(sql, FLAWS) == {}


def table_sizes(db):
    with snapshot(db) as sql:
        tables = sql("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sql%'")
        return found(sql, {name: name for (name,) in tables if name != "departed"})


def bytes_of(db):
    """Of the database and its log together."""
    return sum(os.path.getsize(db.with_name(db.name + suffix)) for suffix in ("", "-wal"))


def running(spawn, source, *arguments, cgroup=None):
    workload = spawn(build(source) if source.endswith(".c") else source, *arguments)
    if cgroup:
        (cgroup / "cgroup.procs").write_text(str(workload.pid))
    workload.stdin.write("\n")
    return workload


def steady(spawn, **options):
    """Always in the same few functions."""
    return running(spawn, "ratio.c", -1, "wait", **options)


def restless(spawn, *how, **options):
    """Fills a database quickly."""
    return running(spawn, "restless.c", *how, **options)


def persist(daemon, cgroup, *arguments):
    return int(daemon.record("--persist", "-G", cgroup, *arguments))


def column(client, recording, name):
    rows = client.sql(f"SELECT {name} FROM recordings WHERE id = ?", recording)
    return rows[0][0] if rows else None


def wait_for_state(client, recording, state):
    wait_for(lambda: column(client, recording, "state") == state, f"the state {state}")


def wait_for_samples(client, recording, view="samples"):
    """Until some that were taken from now on are stored."""
    statement = f"SELECT 1 FROM {view} WHERE recording_id = ? AND time_ns > ? LIMIT 1"
    now = time.time_ns()
    wait_for(lambda: client.sql(statement, recording, now), f"new {view} of recording {recording}")


def wait_for_log(daemon, words, **options):
    wait_for(lambda: words in daemon.log, f"'{words}' in the log", **options)


def gaps(client, reason):
    return client.sql("SELECT start_ns, end_ns FROM gaps WHERE reason = ? ORDER BY 1", reason)


def fill(disk, leaving=0):
    """Takes the space of a filesystem, and returns the file that has it."""
    ballast = disk / "ballast"
    with open(ballast, "ab", buffering=0) as file, contextlib.suppress(OSError):
        while free_bytes(disk) > leaving:
            file.write(bytes(1 << 16))
    return ballast


def free_bytes(disk):
    status = os.statvfs(disk)
    return status.f_bavail * status.f_frsize


@contextlib.contextmanager
def no_new_inspectors(daemon):
    """The daemon starts them from its own program, which meanwhile cannot be executed."""
    program = Path(os.readlink(f"/proc/{daemon.pid}/exe"))
    program.chmod(0o644)
    try:
        yield
    finally:
        program.chmod(0o755)


@contextlib.contextmanager
def inspector_held(daemon, name):
    """Meanwhile no question to the inspectors of this name is answered."""
    wait_for(lambda: len(children(daemon.pid)) == 2, "further inspectors to end")
    pid = inspector(daemon, name)
    with no_new_inspectors(daemon):
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def inspector(daemon, name):
    """The pid of the one that the daemon's thread of this name started."""
    threads = subprocess.check_output(["ps", "-Lo", "tid=,comm=", str(daemon.pid)], text=True)
    [tid] = [line.split()[0] for line in threads.splitlines() if line.endswith(f" {name}")]
    [pid] = map(int, Path(f"/proc/{daemon.pid}/task/{tid}/children").read_text().split())
    return pid
