"""A month of a machine with 64 busy CPUs at 19 Hz."""

import contextlib
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time

import large
import replicas
from measure import cpu_seconds, print_table, spread, verdict
from support import harness, programs, servers
from support.history import DAY, HOUR, KEEP_SUMS, MINUTE, is_at_rest, window
from support.store import SECOND

RATE, PERIOD = 64 * 19, SECOND // 19
DAYS = int(os.environ.get("BENCH_DAYS", 30))
SINGLE = 6 * HOUR + 10 * MINUTE
STEP = 5 * MINUTE
BLOCK = 32768  # weighted rows; fewer would not fill a step of sums
RUNS = 5


def work():
    """What the seed is a recording of."""
    commands = programs.commands(1)
    with servers.postgres() as server, servers.running(*server.load):
        time.sleep(25)
    for name, seconds in ("python3", 12), ("g++", 9):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            subprocess.run(commands[name], check=True, capture_output=True)


def record_seed():
    """Its samples are shuffled, a tenth are compilers', and its time is that of the big machine."""
    with harness.Daemon() as daemon:
        path = {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = (sys.executable, "-B", "-c", "import history; history.work()")
        record = [*daemon.command, "record", "-e", "cpu-clock", "-F", "4999", "--", *command]
        subprocess.run(record, check=True, capture_output=True, env=harness.environment(**path))
        cost = daemon.json("status")["cpu_ns"] / daemon.value("SELECT samples FROM recordings")
    with contextlib.closing(sqlite3.connect(daemon.db)) as db:
        rows = db.execute(
            """SELECT task_id, stack_id, comm IN ('cc1plus', 'g++', 'as')
               FROM sample JOIN task ON id = task_id"""
        ).fetchall()
        chance = random.Random(1)
        others = [row for row in rows if not row[2]]
        rows = others + chance.sample([row for row in rows if row[2]], len(others) // 9)
        chance.shuffle(rows)
        span = len(rows) * (SECOND // RATE)
        db.execute("DELETE FROM sample")
        db.executemany(
            "INSERT INTO sample VALUES (1, ?, ?, ?, ?, NULL)",
            ((at * (SECOND // RATE), at % 64, *row[:2]) for at, row in enumerate(rows)),
        )
        db.executescript(
            f"""UPDATE channel SET period = {PERIOD}, frequency = 19; DELETE FROM loss;
            UPDATE segment SET first_ns = 0, last_ns = {span}; UPDATE task SET used_ns = NULL;
            UPDATE mapping SET mapped_ns = mapped_ns - (SELECT started_ns FROM recording);
            UPDATE process SET started_ns = 0, ended_ns = {span}, used_ns = NULL;
            UPDATE thread SET started_ns = 0, ended_ns = {span}, used_ns = NULL;
            UPDATE recording SET request = x'00', lost = 0, truncated = 0"""
        )
    return daemon.db, len(rows), cost


class Writer:
    """Copies of the seed, each with its own ids, build and some new names."""

    def __init__(self, path, seed, count, renamed=200):
        self.renamed = renamed
        self.db, self.count, self.copies = sqlite3.connect(path, isolation_level=None), count, 0
        self.span, self.chance = count * (SECOND // RATE), random.Random(2)
        with contextlib.closing(sqlite3.connect(seed)) as source:
            source.backup(self.db)
        self.db.execute("ATTACH ? AS seed", [str(seed)])
        self.db.executescript(
            "PRAGMA main.journal_mode = OFF; PRAGMA main.synchronous = OFF; BEGIN"
        )
        self.largest = replicas.largest_ids(self.db, replicas.IDS)
        for table in replicas.TABLES:
            self.db.execute(f"DELETE FROM main.{table}")

    def add_code(self, since, stretch):
        """Each day's build renames one function in fifty, and each copy one in `renamed`."""
        ids = {kind: self.copies * most for kind, most in self.largest.items()}
        self.values = {**ids, "began": 0, "stretch": stretch, "begins": since}
        self.copies += 1
        for table in set(replicas.TABLES) - {"sample"}:
            self.db.execute(replicas.copy_statement(self.db, table), self.values)
        for one_in, number in (50, since // DAY), (self.renamed, self.copies):
            self.db.execute(
                "UPDATE main.symbol SET name = name || '_' || ?3"
                " WHERE id > ?1 AND (id - ?1 + ?3) % ?2 = 0",
                [ids["code"], one_in, number],
            )
        self.db.execute(
            "UPDATE main.module SET build_id = build_id || ? WHERE id > ?",
            [since // DAY, ids["module"]],
        )

    def add_weighted(self, since, until, fine_since):
        """Where only hours will be left, two blocks stand for each."""
        self.add_code(since, -(-(until - since) // self.span))
        while since < until:
            length = min(STEP if since >= fine_since else HOUR // 2, until - since)
            first = self.chance.randrange(self.count - BLOCK) * (SECOND // RATE)
            self.db.execute(
                """INSERT INTO main.sample SELECT 1, time_ns - :first + :since, cpu,
                   task_id + :task, stack_id + :code, :weight FROM seed.sample
                   WHERE channel_id = 1 AND time_ns >= :first ORDER BY time_ns LIMIT :rows""",
                dict(
                    self.values, first=first, since=since, rows=BLOCK, weight=64 * length // BLOCK
                ),
            )
            since += length

    def add_single(self, since, until):
        for begins in range(since, until, self.span):
            self.add_code(begins, 1)
            statement = replicas.copy_statement(self.db, "sample") + " WHERE time_ns < :left"
            self.db.execute(statement, dict(self.values, left=until - begins))

    def finish(self, since, until):
        self.db.executescript(
            f"""UPDATE main.recording SET started_ns = {since}, stopped_ns = {until},
                updated_ns = {until}, samples = (SELECT count(*) FROM main.sample);
            UPDATE main.recording SET taken = samples; PRAGMA main.journal_mode = WAL"""
        )
        self.db.close()


def let_sum(path, max_age):
    """The daemon's CPU seconds."""
    with harness.Daemon(db=path, config=f"{KEEP_SUMS}max_age = {max_age // SECOND}s") as daemon:
        used = -1
        while not is_at_rest(path, max_age + HOUR) or cpu_seconds([daemon.pid]) > used + 0.01:
            used = cpu_seconds([daemon.pid])
            time.sleep(0.5)
        return used


def write_single(writer, since, until):
    writer.add_single(since, until)
    writer.finish(since, until)


def summing_row(directory, seed, count, cost, until):
    until -= until % HOUR
    write_single(Writer(directory / "hour.db", seed, count), until - HOUR, until)
    ns = let_sum(directory / "hour.db", DAY) * 1e9 / (RATE * 3600)
    target = "a tenth: " + verdict(ns < cost / 10, "the cost of summing")
    return [
        "CPU to sum a sample",
        f"{ns:,.0f} ns, beside {cost:,.0f} to record it at 4999 Hz",
        target,
    ]


def write_month(path, seed, count, until):
    writer, single = Writer(path, seed, count), (until - SINGLE) // STEP * STEP
    since = (until - DAYS * DAY) // HOUR * HOUR
    for day in range(since, single, DAY):
        writer.add_weighted(day, min(day + DAY, single), (until - 3 * DAY) // HOUR * HOUR)
    writer.add_single(single, until)
    writer.finish(since, until)
    let_sum(path, time.time_ns() - single)


def size_rows(client, until):
    size = client.db.stat().st_size
    hours = (until - client.value("SELECT expired_ns FROM recordings")) / HOUR
    sums = client.value("SELECT sum(pgsize) FROM dbstat WHERE aggregate = 1 AND name LIKE 'sum%'")
    met = size < 2**31 and hours >= 6
    whole = client.json("report", "--limit", 1)
    return [
        [
            f"{DAYS} days, with {hours:.1f} hours as single samples",
            f"{size / 2**20:,.0f} MiB, of which sums {sums / 2**20:,.0f}",
            "2 GiB and 6 hours: " + verdict(met, "the size of a month"),
        ],
        ["weight in folded stacks", f"{100 * whole['folded_weight'] / whole['total']:.1f}%", ""],
    ]


def stacks_row(path, seed, count, until):
    """Through the daemon, whose query_memory holds. The month's names vary too little for this."""
    write_single(Writer(path, seed, count, renamed=5), until - 3 * HOUR, until)
    client = harness.Client("--db", path, db=path)
    with harness.Daemon(db=client.db, config=KEEP_SUMS) as daemon:
        for minutes in 30, 45, 60, 90, 120, 180:
            recent = ("--no-sums", *window(until - minutes * MINUTE, until))
            export = [*client.command, "export", "--format", "folded", *recent]
            with subprocess.Popen(export, stdout=subprocess.PIPE) as process:
                stacks = sum(1 for _ in process.stdout)
            if stacks >= 500000:
                break
        fits = all(
            daemon.run("report", *view, *recent, status=None).returncode == 0
            for view in ((), ("--tree",))
        )
    return [
        "distinct stacks in a report and a tree",
        f"{stacks:,}",
        "500,000: " + verdict(fits and stacks >= 500000, "many stacks"),
    ]


def query_rows(client, until):
    one_core = harness.Client("--db", client.db, prefix=("taskset", "-c", "0"))
    rows = []
    for words in (
        "report",
        "export --format svg",
        "report --by time,service",
        "report --by time",
        "changes",
    ):
        runs = {
            days: [
                large.run(one_core, *words.split(), *window(until - days * DAY, until))
                for _ in range(RUNS)
            ]
            for days in (1, DAYS // 10, DAYS)
        }
        day, tenth, month = (large.median(runs[days], 0) for days in (1, DAYS // 10, DAYS))
        peak = max(each[2] for each in runs[DAYS])
        met = day < 0.3 and month < 1 and peak < 300 and month < 3 * tenth
        times = (
            spread([1000 * each[0] for each in runs[days]], ",.0f")
            for days in (1, DAYS // 10, DAYS)
        )
        rows.append(
            [words, *times, f"{peak:.0f}", "" if words == "changes" else verdict(met, words)]
        )
    return rows


def month():
    directory = harness.new_directory()
    seed, count, cost = record_seed()
    # With nearly a whole step that is not summed yet.
    until = time.time_ns() // STEP * STEP - 30 * SECOND
    rows = [summing_row(directory, seed, count, cost, until)]
    client = harness.Client("--db", directory / "month.db", db=directory / "month.db")
    write_month(client.db, seed, count, until)
    if os.environ.get("BENCH_KEEP"):
        shutil.copy(client.db, os.environ["BENCH_KEEP"])
    print_table(
        "Reading with --db on one core, in ms, median (range)",
        [
            "command",
            "1 day",
            f"{DAYS // 10} days",
            f"{DAYS} days",
            "peak MB",
            "300 ms, 1 s, 300 MB, 3×",
        ],
        query_rows(client, until),
    )
    rows += [*size_rows(client, until), stacks_row(directory / "many.db", seed, count, until)]
    print_table(
        f"64 CPUs at 19 Hz, from a recording of {count:,} samples", ["", "", "target"], rows
    )
    shutil.rmtree(directory)
