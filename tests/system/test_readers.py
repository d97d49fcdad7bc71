"""Readers hold up neither the recordings nor each other, and together have a bound."""

import concurrent.futures
import contextlib
import json
import select
import sqlite3
import subprocess
import threading
import time

import pytest

from support.harness import TIMEOUT, Client, Daemon, build, wait_for
from support.store import check_whole, column, persist, restless
from support.web import Web
from support.wire import Wire

pytestmark = pytest.mark.root

GROUP, BOB, CAROL = 61200, 61201, 61202
CAPPED = "max_size = 4 MiB\nmin_free = 0\nquery_time = 5min\n"
FAST = ("-F", 3000, "--call-graph", "dwarf,8192")
NUMBERS = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
# These read a table, and so hold a transaction.
ENDLESS_ROWS = NUMBERS + "SELECT id, zeroblob(50000) FROM n CROSS JOIN recordings"
COUNT = NUMBERS + "SELECT count(*) FROM (SELECT i FROM n CROSS JOIN recordings LIMIT %d)"
ENDLESS_COUNT = COUNT % -1
# Without a place for its temporary file, pmcctl stops when its reader does.
NO_SPOOL = ["env", "TMPDIR=/nonexistent"]


def member(daemon, uid, *prefix):
    setpriv = ["setpriv", f"--reuid={uid}", f"--regid={GROUP}", "--clear-groups"]
    return Client("--socket", daemon.socket, prefix=[*setpriv, *prefix], cwd="/")


@contextlib.contextmanager
def started(client, *arguments):
    with client.start(*arguments) as process:
        try:
            yield process
        finally:
            process.kill()


def has_output(stream, timeout=TIMEOUT):
    return bool(select.select([stream], [], [], timeout)[0])


def is_unpinned(db):
    checkpoint = subprocess.run(["sqlite3", db, "PRAGMA wal_checkpoint"], capture_output=True)
    return checkpoint.returncode == 0 and len(set(checkpoint.stdout.strip().split(b"|")[1:])) == 1


def check_nothing_was_dropped(daemon):
    assert "cannot write" not in daemon.log
    losses = daemon.json("status")["losses"]
    assert not losses.get("store-failed") and not losses.get("store-behind")
    check_whole(daemon.db)


@pytest.fixture(scope="module")
def wide():
    """A daemon with a recording whose tree is far larger than any buffer on its way."""
    with Daemon(config=f"group = {GROUP}\n") as daemon:
        script = 'for i in $(seq 100); do "$0" once; done'
        daemon.record(*FAST, "--", "sh", "-c", script, build("restless.c"))
        yield daemon


def test_an_unread_reply_holds_its_transaction_only_for_query_time():
    with Daemon(config="query_time = 1s\n") as daemon:
        daemon.record("--", "true")
        piped = Client("--socket", daemon.socket, prefix=NO_SPOOL)
        with started(piped, "query", "--csv", ENDLESS_ROWS) as process:
            assert has_output(process.stdout)
            daemon.record("--", "true")
            wait_for(lambda: is_unpinned(daemon.db), "the transaction to end")
            assert "query_time" in process.communicate(timeout=TIMEOUT)[1]
            assert process.returncode == 1


@pytest.mark.parametrize("where", ["--db", "--socket"])
def test_a_pager_holds_no_transaction_and_misses_nothing(daemon, where):
    daemon.record("--", "true")
    client = Client(where, daemon.db if where == "--db" else daemon.socket)
    statement = NUMBERS + "SELECT i, hex(zeroblob(100)) FROM n CROSS JOIN recordings LIMIT 20000"
    with started(client, "query", "--csv", statement) as process:
        assert has_output(process.stdout)
        daemon.record("--", "true")
        wait_for(lambda: is_unpinned(daemon.db), "the transaction to end")
        lines = process.communicate(timeout=TIMEOUT)[0].splitlines()
        assert process.returncode == 0
    assert lines[1:] == [f"{i},{200 * '0'}" for i in range(1, 20001)]


@pytest.mark.long
def test_long_readers_give_way_before_samples_are_lost(cgroup, spawn):
    with Daemon(config=CAPPED) as daemon, contextlib.ExitStack() as stack:
        web = stack.enter_context(Web(daemon.db, "--query-time", "5min"))
        recording = persist(daemon, cgroup, *FAST)
        readers = [
            stack.enter_context(started(Client(*where, prefix=NO_SPOOL), "query", "--csv", sql))
            for where in (("--db", daemon.db), ("--socket", daemon.socket))
            for sql in (ENDLESS_ROWS, ENDLESS_COUNT)
        ]
        stalled, counting = readers[::2], readers[1::2]
        assert all(has_output(process.stdout) for process in stalled)
        restless(spawn, cgroup=cgroup)
        assert "no samples are lost" in web.refusal(422, "/api/v1/query", sql=ENDLESS_COUNT)
        daemon.record("--", "true")
        for process in counting + stalled:
            assert "no samples are lost" in process.communicate(timeout=TIMEOUT)[1]
            assert process.returncode == 1
        daemon.run("stop", recording)
        check_nothing_was_dropped(daemon)


@pytest.mark.long
def test_requests_that_always_overlap_cost_no_samples(cgroup, spawn):
    is_over = threading.Event()

    def poll(rows):
        """The statuses that it got."""
        statuses = set()
        while not is_over.wait(0.01):
            response = web.request("/api/v1/query", sql=COUNT % rows)
            # On a crowded machine it can take so long that it has to give way.
            assert response.status == 200 or b"no samples are lost" in response.body
            statuses.add(response.status)
        return statuses

    def stored():
        assert not daemon.json("status")["losses"].get("store-failed")
        return column(daemon, recording, "samples + expired")

    with Daemon(config=CAPPED) as daemon, Web(daemon.db) as web:
        restless(spawn, cgroup=cgroup)
        filler = persist(daemon, cgroup, *FAST)
        wait_for(lambda: column(daemon, filler, "expired"), "the cap", timeout=2 * TIMEOUT)
        daemon.run("stop", filler)
        # Faster, what comes in the seconds that a reader may take would be several times the cap.
        recording = persist(daemon, cgroup, "-F", 999, *FAST[2:])
        enough = stored() + 4000  # to fill the WAL several times
        with concurrent.futures.ThreadPoolExecutor() as pool:
            quick, *slow = [pool.submit(poll, rows) for rows in (1, 10**6, 10**6, 10**6)]
            try:
                wait_for(lambda: time.sleep(0.2) or stored() > enough, "samples", 2 * TIMEOUT)
            finally:
                is_over.set()
        assert quick.result() == {200} and all(poller.result() for poller in slow)
        daemon.run("stop", recording)
        check_nothing_was_dropped(daemon)


def test_profiles_are_made_a_few_at_a_time_and_leave_a_place_for_others(wide):
    wires = [Wire(wide) for _ in range(5)]
    for wire in wires[:3]:
        wire.send(tree={})
        assert wire.receive().summary.samples
    for wire in wires[3:]:
        wire.send(tree={})
    assert member(wide, BOB).json("report")["samples"] and wide.json("list")["rows"]
    assert not any(has_output(wire.socket, 0.2) for wire in wires[3:])
    for wire in wires[:3]:
        wire.close()
    for wire in wires[3:]:
        assert wire.receive().summary.samples
        wire.close()


def test_one_users_statements_leave_a_place_for_others(wide):
    wires = [Wire(wide) for _ in range(5)]
    for wire in wires:
        wire.send(query={"sql": ENDLESS_ROWS})
    wait_for(lambda: sum(has_output(wire.socket, 0) for wire in wires) >= 3, "them to begin")
    with started(member(wide, BOB), "query", "--json", "SELECT 1 AS one") as process:
        assert json.loads(process.communicate(timeout=TIMEOUT / 3)[0])["rows"] == [{"one": 1}]
    for wire in wires:
        wire.close()


@pytest.mark.long
def test_a_slow_client_gives_its_place_to_a_user_who_has_none(wide):
    wires = [Wire(wide) for _ in range(3)]
    for wire in wires:
        wire.send(tree={})
        assert wire.receive().summary.samples
    with started(member(wide, BOB, *NO_SPOOL), "report", "--tree", "--json") as bobs:
        assert has_output(bobs.stdout)
        assert member(wide, CAROL).json("report")["samples"]
        endings = [wire.replies()[-1].error.message for wire in wires]
        endings.append(bobs.communicate(timeout=TIMEOUT)[1])
    assert sum("too slowly" in ending for ending in endings) == 1


def test_what_is_built_from_a_profile_is_limited_too(wide, directory):
    """Each thread name has its own copy of the stacks in a tree, and none in the profile."""
    path = directory / "pmc.db"
    wide.run("export", "--format", "db", "-o", path)
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(
            """DELETE FROM sample WHERE stack_id NOT IN
                   (SELECT id FROM stack ORDER BY length(callers) DESC LIMIT 60);
               CREATE TEMP TABLE tasks AS SELECT * FROM task;
               CREATE TEMP TABLE copies AS SELECT * FROM sample;"""
            + 80
            * """UPDATE tasks SET id = id + 10000, comm = 'copy' || (id / 10000);
                 UPDATE copies SET task_id = task_id + 10000, time_ns = time_ns + 1;
                 INSERT INTO task SELECT * FROM tasks; INSERT INTO sample SELECT * FROM copies;"""
        )
    with Daemon(db=path, config="query_memory = 4M\n") as daemon:
        assert len(daemon.rows("--by", "comm", "--limit", 0)) > 80
        for command in ("report --tree", "export --format folded", "export --format svg"):
            assert "query_memory" in daemon.run(*command.split(), status=1).stderr


def test_every_pragma_over_http_is_answered_or_forbidden(wide):
    names = [name for (name,) in wide.sql("PRAGMA pragma_list")]
    with Web(wide.db) as web:
        assert "only read" in web.refusal(
            403, "/api/v1/query", sql="SELECT * FROM pragma_compile_options"
        )
        assert web.rows("query", sql="SELECT * FROM pragma_table_info('samples')")
        tables = [f"pragma_{name}" for name in names]
        tables += [name for (name,) in wide.sql("PRAGMA module_list")]
        # The second form is refused only after it has given rows.
        for form in ("SELECT 1 FROM %s LIMIT 1", "SELECT 1 UNION ALL SELECT count(*) FROM %s"):
            statuses = {t: web.request("/api/v1/query", sql=form % t).status for t in tables}
            assert len(statuses) > 50
            assert {t: s for t, s in statuses.items() if s not in (200, 400, 403)} == {}


def test_a_long_http_answer_is_whole_or_refused(wide):
    rows = NUMBERS + "SELECT i, hex(zeroblob(100)) AS x, abs(%s) AS y FROM n LIMIT 10000"
    with Web(wide.db) as web:
        assert [row["i"] for row in web.rows("query", sql=rows % "i")] == list(range(1, 10001))
        fails_late = rows % "iif(i < 9999, 0, 1 << 63)"
        assert "overflow" in web.refusal(400, "/api/v1/query", sql=fails_late)
