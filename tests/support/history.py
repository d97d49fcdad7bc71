"""Long recordings, made by dealing the samples of a short real one out over days."""

import contextlib
import functools
import random
import shutil
import sqlite3
import time

from support import harness
from support.store import SECOND, snapshot

MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
STEPS = (5 * MINUTE, HOUR, DAY)
KEEP_SUMS = "history_age = 90d\nmin_free = 0\n"


@functools.cache
def seed(release=None):
    """Three services: `steady` in a few stacks, `restless` in many, and a shell that waits."""
    directory = harness.new_directory()
    steady = shutil.copy(harness.build("ratio.c"), directory / "steady")
    restless = shutil.copy(harness.build("restless.c"), directory / "restless")
    script = f"{steady} 150 & echo | prlimit --cpu=1 {restless}; wait"
    client = harness.Client("--db", directory / "seed.db", db=directory / "seed.db")
    if release:
        client.command[0] = harness.release(release) / "pmcctl"
    client.record("-F", 1999, "--off-cpu", "--", "sh", "-c", script)
    return client


def pool(source, event="cpu-clock", where="1"):
    """Of (event, task, stack), as often as the recording has each."""
    return source.sql(
        f"""SELECT c.event, task_id, stack_id FROM sample JOIN channel c ON c.id = channel_id
            JOIN task t ON t.id = task_id JOIN stacks k ON k.id = stack_id
            WHERE c.event = ? AND {where} ORDER BY time_ns""",
        event,
    )


def deal(choices, since, until, count, chance, weight=lambda: None):
    return [
        (chance.randrange(since, until), *chance.choice(choices), weight()) for _ in range(count)
    ]


def write(source, samples, since, until, is_persistent=True, script=""):
    """A client of a new file, with these (time, event, task, stack, weight) in place of its own."""
    path = harness.new_directory(0o777) / "pmc.db"
    with contextlib.closing(sqlite3.connect(path)) as db:
        with contextlib.closing(sqlite3.connect(source.db)) as original:
            original.backup(db)
        db.executescript("DELETE FROM sample; DELETE FROM loss; DELETE FROM revision")
        db.executemany(
            "INSERT OR IGNORE INTO sample SELECT id, ?1, 0, ?3, ?4, ?5"
            " FROM channel WHERE event = ?2",
            sorted(samples, key=lambda sample: sample[0]),
        )
        db.executescript(
            f"""UPDATE segment SET first_ns = {since}, last_ns = {until};
            UPDATE process SET started_ns = {since}, ended_ns = {until}, used_ns = NULL;
            UPDATE thread SET started_ns = {since}, ended_ns = {until}, used_ns = NULL;
            UPDATE task SET used_ns = NULL;
            UPDATE recording SET started_ns = {since}, stopped_ns = {until}, updated_ns = {until},
                request = {"x'00'" if is_persistent else "NULL"}, lost = 0,
                samples = (SELECT count(*) FROM sample),
                truncated = (SELECT count(*) FROM sample JOIN stack ON id = stack_id WHERE cut);
            {script};
            UPDATE recording SET taken = samples + lost"""
        )
    return harness.Client("--db", path, db=path)


def days(count, samples, source=None, variety=60, **options):
    """So many days up to ten minutes ago, with CPU time, waits, some losses and a gap."""
    source, chance = source or seed(), random.Random(1)
    until = time.time_ns() // MINUTE * MINUTE - 10 * MINUTE - 7 * SECOND
    since = until - count * DAY
    rows = deal(chance.choices(pool(source), k=variety), since, until, samples, chance)
    waits = chance.choices(pool(source, "off-cpu"), k=10)
    rows += deal(
        waits, since + MINUTE, until, samples // 4, chance, lambda: chance.randrange(1, MINUTE)
    )
    script = "".join(
        f"INSERT INTO loss VALUES (1, {chance.randrange(since, until)}, 'ring-full', 'samples', 3);"
        for _ in range(40)
    )
    script += f"""UPDATE recording SET lost = 120; INSERT INTO gap (recording_id, start_ns, reason,
        end_ns) VALUES (1, {since + HOUR}, 'paused', {since + HOUR + MINUTE})"""
    return write(source, rows, since, until, script=script, **options)


def copy(client):
    path = harness.new_directory(0o777) / "pmc.db"
    with contextlib.closing(sqlite3.connect(client.db)) as old:
        with contextlib.closing(sqlite3.connect(path)) as new:
            old.backup(new)
    return harness.Client("--db", path, db=path)


def is_at_rest(db, max_age):
    """All whole steps are summed, and what is too old has gone."""
    now = time.time_ns() - MINUTE
    with snapshot(db) as sql:
        [(began, ended, expired, is_persistent)] = sql(
            "SELECT started_ns, stopped_ns, expired_ns, persistent FROM recordings WHERE id = 1"
        )
        reached = dict(sql("SELECT level, until_ns FROM sum_level WHERE recording_id = 1"))
        wanted = [ended // step * step for step in STEPS] if is_persistent else []
        return (
            all(reached.get(level, began) >= end for level, end in enumerate(wanted))
            and (expired or began) >= min(now - max_age, ended)
            and not sql(
                "SELECT 1 FROM sum_step WHERE level IS NULL"
                " OR (level = 0 AND NOT is_burst AND since_ns < ?)",
                now - 3 * DAY if max_age < 3 * DAY else 0,  # else they go at the next check of ages
            )
        )


def summed(client, max_age, config=""):
    """A copy, after a daemon has had it."""
    made = copy(client)
    with harness.Daemon(db=made.db, config=f"{KEEP_SUMS}max_age = {max_age // SECOND}s\n{config}"):
        harness.wait_for(lambda: is_at_rest(made.db, max_age), "summing", harness.TIMEOUT)
    return made


def window(since, until):
    return tuple(
        word
        for flag, ns in (("--since", since), ("--until", until))
        for word in (flag, f"@{ns // SECOND}.{ns % SECOND:09}")
    )


@functools.cache
def eventful():
    """Two hours in which `steady` has a spike and then, with a new build, grows by a fifth."""
    source, chance = seed(), random.Random(2)
    until = time.time_ns() // HOUR * HOUR
    since, spike, shift = until - 2 * HOUR, until - 95 * MINUTE, until - 40 * MINUTE
    weight = functools.partial(int, SECOND / 19)
    steady, restless = (pool(source, where=f"comm = '{name}'") for name in ("steady", "restless"))
    one, three = (
        pool(source, where=f"function = '{name}'") for name in ("one_part", "three_parts")
    )
    quiet = deal(steady, since, until, 7200 * 6, chance, weight)
    quiet += deal(restless, since, until, 7200 * 3, chance, weight)
    planted = deal(three, spike, spike + 10 * SECOND, 10 * 19, chance, weight)
    planted += deal(one, shift, until, int(2400 * 6 * 0.2), chance, weight)
    build = f"""INSERT INTO module (id, recording_id, kind, name, path, build_id, segment_id)
            SELECT 9999, 1, kind, name, path, 'feedc0de', segment_id
            FROM module WHERE name = 'steady';
        INSERT INTO process (id, recording_id, pid, origin, comm, exe, started_ns, ended_ns)
            SELECT 9999, 1, 9999, 'exec', 'steady', path, {shift}, {until}
            FROM module WHERE id = 9999;
        INSERT INTO mapping VALUES (9999, 4096, {shift}, 4096, 0, 9999);
        UPDATE segment SET last_process_id = 9999;
        INSERT INTO burst VALUES (1, {spike}, {spike + 10 * SECOND}, 999, 'cpu>80%, at 93%')"""
    return (
        write(source, quiet, since, until),
        write(source, quiet + planted, since, until, script=build),
        spike,
        shift,
    )
