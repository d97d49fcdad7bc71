"""pmcd-web keeps recent samples and their stacks in memory, which must change no answer."""

import contextlib
import fcntl
import shlex
import sqlite3
import subprocess

import pytest

from support.harness import build, wait_for
from support.routes import recorded
from support.web import Web

SECOND = 10**9
EVENTS = "SELECT id FROM channel WHERE recording_id = 3"


@pytest.fixture
def running(directory):
    """A copy in which `nightly` has gone on for 20 s, with the test as its writer."""
    path = directory / "copy.db"
    subprocess.run(["sqlite3", recorded().db, f"VACUUM INTO '{path}'"], check=True)
    with open(path) as lock, contextlib.closing(sqlite3.connect(path)) as writer:
        fcntl.flock(lock, fcntl.LOCK_EX)
        writer.executescript(
            f"""WITH RECURSIVE later (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM later LIMIT 19)
            INSERT OR IGNORE INTO sample
            SELECT channel_id, time_ns + n * {SECOND}, cpu, task_id, stack_id, weight
            FROM sample, later WHERE channel_id IN ({EVENTS}) AND time_ns / 1000 % (n % 3 + 1) = 0;
            UPDATE recording SET state = 'running', stopped_ns = NULL,
                updated_ns = started_ns + {20 * SECOND} WHERE id = 3"""
        )
        [(started,)] = writer.execute("SELECT started_ns FROM recording WHERE id = 3")
        yield path, writer, started


@pytest.mark.parametrize("size", ["64M", "2K"], ids=["roomy", "overflowing"])
def test_answers_are_the_same_as_without_it(running, size):
    path, _, started = running
    start = started // 10**6
    window = {"since": start + 2345, "until": start + 11050}
    requests = [
        ("top", {}),
        ("top", {"by": "cpu", "comm": "ratio", **window}),
        ("timeline", {"by": "thread", "step": 300, **window}),
        ("timeline", {"by": "function", "step": 2000, **window}),
        ("diff", {"base_until": window["since"], **window}),
        ("timeline", {"event": "page-faults", "step": 1000}),
        ("flamegraph", window),
        ("top", {"by": "line"}),
        ("top", {"event": "page-faults"}),
        ("flamegraph", {}),
    ]

    def rows(server, route, parameters):
        """A difference is scaled by the window's length, and its end may not have come yet."""
        return [{**row, "weight_change": None} for row in server.rows(route, **parameters)]

    with Web(path, "--cache", size) as web, Web(path, "--cache", 0) as plain:
        for request in requests:
            wanted = rows(plain, *request)
            assert wanted and [rows(web, *request) for _ in range(2)] == [wanted] * 2


def test_it_follows_every_way_in_which_stored_samples_change(running):
    path, writer, started = running

    def stored():
        sql = f"SELECT count(*) FROM sample WHERE channel_id = ({EVENTS} LIMIT 1)"
        return writer.execute(sql).fetchone()[0]

    def remove(second, then=""):
        since, until = started + second * SECOND, started + (second + 1) * SECOND
        before = stored()
        writer.executescript(
            f"DELETE FROM sample WHERE time_ns >= {since} AND time_ns < {until};"
            + then.format(since=since, until=until)
        )
        assert stored() < before

    expire = "UPDATE recording SET expired_ns = {until}"
    with Web(path) as web:
        assert web.json("top")["samples"] == stored()
        for second, note in (
            (17, ""),  # not yet settled
            (5, "INSERT INTO revision VALUES (NULL, 3, {since}, {until})"),
            (
                6,
                "INSERT INTO gap VALUES (3, {since}, 'down', {until}, NULL)",
            ),
            (1, "DELETE FROM sample WHERE time_ns < {until}; " + expire),
            (7, "UPDATE recording SET key = key + 1"),
        ):
            remove(second, note)
            assert web.json("top")["samples"] == stored(), note
        writer.executescript("UPDATE symbol SET name = 'renamed' WHERE name = 'three_parts'")
        assert "renamed" in [row["name"] for row in web.rows("top")]
        # What the daemon never does shows that the samples did come from memory.
        before = stored()
        remove(9)
        assert web.json("top")["samples"] == before


@pytest.mark.parametrize(
    "note",
    [
        "UPDATE recording SET updated_ns = updated_ns + 1",
        "UPDATE recording SET key = key + 1",
        "INSERT INTO revision VALUES (NULL, 3, 0, 1)",
        "UPDATE recording SET expired_ns = started_ns",
    ],
    ids=["commit", "key", "revision", "expiry"],
)
def test_stacks_are_kept_until_a_frame_can_have_another_name(running, note):
    path, writer, _ = running
    symbol = "(SELECT max(id) FROM symbol WHERE name = '{}')".format

    def shows_it(web):
        """Of whole stacks, and of their leaves."""
        answers = web.rows("top", limit=0), web.rows("timeline", by="function", limit=0)
        return ["one_part" in [row["name"] for row in rows] for rows in answers]

    with Web(path) as web:
        assert shows_it(web) == [True, True]
        writer.executescript(
            f"""UPDATE frame SET function_id = {symbol("three_parts")}
                WHERE function_id = {symbol("one_part")}"""
        )
        # The daemon never does that without a note, so this shows that they came from memory.
        assert shows_it(web) == [True, True]
        writer.executescript(note)
        assert shows_it(web) == [False, False]


def test_stacks_outlast_a_commit_that_only_adds_to_them(running):
    path, writer, _ = running
    with Web(path) as web:
        wanted = web.rows("top", limit=0)
        writer.executescript(
            """UPDATE recording SET updated_ns = updated_ns + 1;
            UPDATE segment SET last_id = last_id + 1 WHERE recording_id = 3;
            INSERT INTO frame (id, module_id, address, is_outer) SELECT max(last_id), 1, 0, 0
                FROM segment WHERE recording_id = 3;
            DELETE FROM stack -- which only decoding them again would notice"""
        )
        assert web.rows("top", limit=0) == wanted
        # But not a time without the daemon, in which the file may have been restored.
        writer.executescript("INSERT INTO gap VALUES (3, 1, 'down', 2, NULL)")
        assert "damaged" in web.refusal(500, "/api/v1/top")


@pytest.mark.long
def test_a_running_recording_reads_as_it_does_for_pmcctl(daemon, spawn):
    loop = f"echo; while sleep 0.8; do {shlex.quote(build('ratio.c'))} 1 >/dev/null; done"
    daemon.detach("-p", spawn("sh", "-c", loop).pid)
    with Web(daemon.db) as web:
        latest = "SELECT updated_ns - started_ns FROM recording"
        wait_for(lambda: daemon.value(latest) > 9 * SECOND, "samples to settle", 60)
        until = f"@{daemon.value('SELECT started_ns FROM recording') // SECOND + 5}"
        wanted = daemon.json("report", "--until", until, "--limit", 0)["rows"]
        assert wanted[0]["name"] == "three_parts"
        assert [web.rows("top", until=until, limit=0) for _ in range(2)] == [wanted] * 2
