"""Databases of any size, made of copies of one real recording with new ids and times."""

import contextlib
import functools
import shlex
import sqlite3
import subprocess

from support import harness, programs

MIX = ("sqlite3", "g++", "python3")
HZ = 9999
ROUNDS = 2  # so that a copy is about as large as the hour that a segment can hold
SAMPLES_A_SECOND = 6 * 19  # six busy CPUs at the rate for leaving it on: 10 million in a day

# What is added to each column of a copy, or for a time, where it is moved to.
IDS = {
    "code": {
        "segment": ("first_id", "last_id"),
        "module": ("segment_id",),
        "mapping_set": ("segment_id",),
        "symbol": ("id",),
        "frame": ("id", "function_id", "source_id", "outer_id"),
        "stack": ("id", "leaf_id", "base_id"),
        "sample": ("stack_id",),
    },
    "module": {
        "module": ("id",),
        "mapping": ("module_id",),
        "frame": ("module_id",),
        "set_mapping": ("module_id",),
    },
    "mapping_set": {"mapping_set": ("id",), "set_mapping": ("set_id",), "inheritance": ("set_id",)},
    "process": {
        "process": ("id", "parent_id", "previous_id"),
        "thread": ("process_id",),
        "task": ("process_id",),
        "mapping": ("process_id",),
        "inheritance": ("process_id",),
        "segment": ("last_process_id",),
    },
    "thread": {"thread": ("id",), "task": ("thread_id",)},
    "task": {"task": ("id",), "sample": ("task_id",)},
}
TABLES = sorted({table for columns in IDS.values() for table in columns})


@functools.cache
def record_mix():
    """The path of a database with one recording, of real programs that run side by side."""
    path = harness.new_directory() / "mix.db"
    commands = programs.commands(1)
    script = ROUNDS * (" & ".join(shlex.join(commands[name]) for name in MIX) + " & wait; ")
    record = [*harness.Client("--db", path).command, "record", "-e", "cpu-clock", "-F", str(HZ)]
    subprocess.run([*record, "--", "sh", "-c", script], check=True, capture_output=True)
    return path


def expression(table, column):
    if column == "callers":
        moved = "SELECT group_concat(value + :code) FROM json_each('[' || callers || ']')"
        return f"iif(callers IS NULL, NULL, ({moved}))"
    if column.endswith("_ns") and column != "mtime_ns":
        return f"({column} - :began) * :stretch + :begins"
    kinds = [kind for kind, tables in IDS.items() if column in tables.get(table, ())]
    return f"{column} + :{kinds[0]}" if kinds else column


def copy_statement(db, table):
    columns = [name for _, name, *_ in db.execute(f"PRAGMA seed.table_info({table})")]
    values = ", ".join(expression(table, column) for column in columns)
    return f"INSERT INTO main.{table} SELECT {values} FROM seed.{table}"


def largest_ids(db, kinds):
    sources = {kind: f"max(id) FROM {kind}" for kind in kinds} | {
        "code": "max(last_id) FROM segment"
    }
    return {kind: db.execute(f"SELECT {sql}").fetchone()[0] or 0 for kind, sql in sources.items()}


def settle_counts(db, copies, began, ended):
    db.execute("DELETE FROM main.loss")
    db.execute("UPDATE main.channel SET total = total * ?", [copies])
    db.execute(
        """UPDATE main.recording SET started_ns = ?2, stopped_ns = ?3, updated_ns = ?3, lost = 0,
           samples = samples * ?1, taken = samples * ?1, truncated = truncated * ?1,
           bytes = bytes * ?1""",
        [copies, began, ended],
    )


def replicate(path, samples, seed=None, samples_a_second=SAMPLES_A_SECOND):
    """
    Writes a database whose one recording has at least so many samples and ends when the seed did,
    and returns a client for it. Each copy has its own segments and processes, as in a long
    recording, and its time is stretched to the given rate.
    """
    seed = seed or record_mix()
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        with contextlib.closing(sqlite3.connect(seed)) as source:
            source.backup(db)
        db.execute("ATTACH ? AS seed", [str(seed)])
        db.executescript("PRAGMA main.journal_mode = OFF; PRAGMA main.synchronous = OFF; BEGIN")
        [(began, ended, each)] = db.execute("SELECT started_ns, stopped_ns, samples FROM recording")
        # An older format lacks some.
        present = {name for (name,) in db.execute("SELECT name FROM sqlite_schema")}
        tables = [table for table in TABLES if table in present]
        largest = largest_ids(db, [kind for kind in IDS if kind == "code" or kind in present])
        copies = -(-samples // each)
        stretch = max(1, round(1e9 * each / samples_a_second / (ended - began)))
        span = (ended - began) * stretch
        for table in tables:
            db.execute(f"DELETE FROM main.{table}")
        for copy in range(copies):
            values = {kind: copy * most for kind, most in largest.items()}
            values.update(began=began, stretch=stretch, begins=ended - (copies - copy) * span)
            for table in tables:
                db.execute(copy_statement(db, table), values)
        settle_counts(db, copies, ended - copies * span, ended)
        db.execute("COMMIT")
        db.execute("PRAGMA main.journal_mode = WAL")
    return harness.Client("--db", path, db=path)
