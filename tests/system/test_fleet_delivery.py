"""Fleets where servers, proxies and operators do the unexpected."""

import collections
import contextlib
import gzip
import itertools
import os
import pty
import re
import socket
import subprocess
import threading

import pytest

from support import harness
from support.clickhouse import Cluster, Server, Store, credentials, environment, push
from support.fleet import (
    SECOND,
    Answer,
    age,
    at,
    change,
    check_equal,
    local_client,
    notices,
    pprof_stacks,
    pushing,
    relay,
    report,
)
from support.harness import build, wait_for
from support.store import steady, wait_for_samples

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("fleet-delivery")]

TOO_MANY_PARTS = Answer(500, b"Code: 252. DB::Exception: Too many parts (300). (TOO_MANY_PARTS)\n")
OUT_OF_MEMORY = (
    b"Code: 241. DB::Exception: Memory limit (total) exceeded. (MEMORY_LIMIT_EXCEEDED)\n"
)
DENIED = Answer(500, b"Code: 497. DB::Exception: writer: Not enough privileges. (ACCESS_DENIED)\n")


@pytest.fixture
def store(shards):
    return Store(shards[:1])


@pytest.fixture(scope="module")
def recorded():
    """A stopped recording without losses, all of which lies within its last five seconds."""
    client = local_client()
    client.record("-F", 5000, "--", build("ratio.c", "-g"), 300)
    last = client.value("SELECT max(time_ns) FROM samples")
    change(client, f"UPDATE recording SET updated_ns = started_ns, stopped_ns = {last}")
    change(client, "DELETE FROM loss WHERE unit = 'periods'")
    return client


def copy_of(original):
    client = local_client()
    original.sql("VACUUM INTO ?", str(client.db))
    return client


@contextlib.contextmanager
def proxy(store, answer):
    """Yields the options with which to go through it."""
    with relay(store.servers[0], answer) as port:
        yield "--clickhouse", f"http://127.0.0.1:{port}/?database={store.name}"


def shipped(store):
    return store.value("SELECT count() FROM samples FINAL")


def states(store):
    return sorted(state for (state,) in store.sql("SELECT state FROM recordings FINAL"))


def push_two_batches(store, client, **options):
    """Of 300 rows. The server then takes no more."""
    batches = itertools.count()

    def answer(request):
        return DENIED if request.table == "samples" and next(batches) >= 2 else request.forward()

    with proxy(store, answer) as through:
        store.push(client.db, "host", *through, "--batch-rows", 300, status=1, **options)


def test_each_try_goes_on_where_the_last_one_ended(store, recorded):
    for tries in (1, 2):
        push_two_batches(store, recorded)
        assert shipped(store) >= 600 * tries
    left = report([recorded])["samples"] - shipped(store)
    assert f"; {left:,} samples sent" in store.push(recorded.db, "host")
    check_equal(store, [recorded])


def test_what_expires_between_two_tries_is_counted_exactly(store, recorded):
    client = copy_of(recorded)
    push_two_batches(store, client)
    left = report([client])["samples"] - shipped(store)
    change(
        client,
        "DELETE FROM sample;"
        "UPDATE recording SET expired = samples, samples = 0, expired_ns = stopped_ns + 1",
    )
    store.push(client.db, "host")
    assert store.sql("SELECT samples FROM gaps FINAL") == [(left,)]


def test_a_server_that_refuses_every_third_insert_gets_everything(store, recorded):
    inserts = itertools.count(1)

    def answer(request):
        return TOO_MANY_PARTS if request.table and next(inserts) % 3 == 0 else request.forward()

    with proxy(store, answer) as through:
        said = store.push(recorded.db, "host", *through, "--batch-rows", 500)
    assert "is overloaded" in said
    check_equal(store, [recorded])


@pytest.mark.parametrize("body", [b"", b"Ok.\n", b"<p>It works! " * 5000], ids=len)
def test_what_only_says_200_is_not_taken_for_clickhouse(store, recorded, body):
    with proxy(store, lambda request: Answer(200, body)) as through:
        assert "not ClickHouse's" in store.push(recorded.db, "host", *through, status=1)
        assert "not ClickHouse's" in push(*through, "--init", status=1)
        assert "not ClickHouse's" in store.client.refusal("report", *through)


def test_an_insert_that_something_else_answered_is_sent_again(store, recorded):
    """As a balancer does that has a stray web server among its own."""
    batches = itertools.count()

    def answer(request):
        return (
            Answer(200) if request.table == "samples" and not next(batches) else request.forward()
        )

    with proxy(store, answer) as through:
        assert "not ClickHouse's" in store.push(recorded.db, "host", *through)
    check_equal(store, [recorded])


def test_rows_that_were_accepted_and_are_not_there_are_an_error(store, recorded):
    def answer(request):
        return Answer(200) if request.table else request.forward()._replace(headers={})

    with proxy(store, answer) as through:
        assert "does not have them" in store.push(recorded.db, "host", *through, status=1)


def test_a_profile_that_skips_dead_shards_hides_nothing(recorded):
    with Cluster([Server(), Server()]) as servers:
        store = Store(servers)
        for host in ("web-1", "web-2", "web-3", "web-4"):
            store.push(recorded.db, host, *credentials("careless"))
        assert notices(store, *credentials("careless")) == ""
        servers[1].kill()
        words = "cannot reach one of its shards"
        assert words in store.client.refusal("report", *credentials("careless"))
        assert words in store.push(recorded.db, "web-1", *credentials("careless"), status=1)


def test_settings_that_cannot_be_pinned_are_named(store, recorded):
    def without_the_setting(request):
        return request.forward(request.path.replace("&skip_unavailable_shards=0", ""))

    with proxy(store, without_the_setting) as through:
        said = store.push(recorded.db, "host", *through, *credentials("careless"), status=1)
        assert "change skip_unavailable_shards = 1, with which rows can vanish" in said
        store.push(recorded.db, "host", *through)
    said = notices(store, *credentials("careless_reader"))
    assert "may be missing" in said and "shards = 1, result_overflow_mode = break" in said


def test_inserts_pin_whichever_settings_the_server_has(store, recorded):
    wanted = {"skip_unavailable_shards": "0", "wait_for_async_insert": "1"}
    known = {name for (name,) in store.sql("SELECT name FROM system.settings")}
    seen = []

    def answer(request):
        seen.extend([request.parameters] if request.table else [])
        return request.forward()

    with proxy(store, answer) as through:
        store.push(recorded.db, "host", *through)
    assert {tuple(each.get(name) for name in wanted) for each in seen} == {
        tuple(value if name in known else None for name, value in wanted.items())
    }


@pytest.mark.parametrize(
    "refusal, limit", [(Answer(413), 20000), (Answer(504), 90000), (None, 90000)]
)
def test_inserts_shrink_to_what_a_proxy_takes(store, recorded, refusal, limit):
    def answer(request):
        is_too_large = request.table and len(gzip.decompress(request.body)) > limit
        return refusal if is_too_large else request.forward()

    with proxy(store, answer) as through:
        assert "smaller inserts" in store.push(recorded.db, "host", *through)
    check_equal(store, [recorded])


def test_rows_of_every_table_survive_being_split(shards, store):
    client, whole = local_client(), Store(shards[:1])
    client.record("-F", 500, "--", build("ratio.c", "-g"), 100)
    client.run("stat", "-e", "task-clock,faults,cs", "--", "true")
    change(
        client,
        "UPDATE increment SET value = NULL WHERE channel_id = 3;"
        "INSERT INTO loss (recording_id, time_ns, reason, unit, count)"
        " SELECT 1, time_ns, 'ring-full', 'samples', 2 FROM sample LIMIT 3;"
        "INSERT INTO gap SELECT 1, time_ns, 'suspend', time_ns + 1, NULL FROM sample LIMIT 3",
    )
    tables = {"frames", "stacks", "samples", "counts", "losses", "gaps"}
    unrefused = set(tables)

    def answer(request):
        if request.table not in unrefused:
            return request.forward()
        unrefused.remove(request.table)
        return Answer(413)

    with proxy(store, answer) as through:
        store.push(client.db, "host", *through)
    whole.push(client.db, "host")
    for table in tables:
        columns = [row[0] for row in store.sql(f"DESCRIBE {table}") if row[0] != "version"]
        statement = f"SELECT {', '.join(columns)} FROM {table} FINAL"
        assert sorted(map(repr, store.sql(statement))) == sorted(map(repr, whole.sql(statement)))
    assert not unrefused


def test_a_report_asks_for_no_more_stacks_at_once_than_a_proxy_takes(store, recorded):
    store.push(recorded.db, "host")
    sizes = []

    def answer(request):
        sizes.extend([len(request.body)] if "wanted_format" in request.parameters else [])
        return Answer(413) if sizes[:1] == [len(request.body)] else request.forward()

    with proxy(store, answer) as through:
        assert report([store.client], *through) == report([recorded])
    assert len(sizes) >= 5


@pytest.mark.parametrize(
    "answer, words",
    [
        (
            Answer(308, headers={"Location": "https://127.0.0.1:1/x?a=b"}),
            "to https://127.0.0.1:1/x ",
        ),
        (Answer(413, b"<html>"), "refuses requests of this size"),
        (Answer(502, b"<html>"), "a proxy that cannot reach ClickHouse"),
        (Answer(503, b"<html>"), "a proxy with no server that is up"),
        (Answer(504, b"<html>"), "a proxy that gave up waiting"),
        (Answer(200, OUT_OF_MEMORY), "is out of memory"),
    ],
)
def test_a_refusal_is_given_its_true_cause(store, recorded, answer, words):
    with proxy(store, lambda request: answer) as through:
        for said in (
            store.push(recorded.db, "host", *through, status=1),
            store.client.refusal("report", *through),
        ):
            assert words in said and "HTTP port" not in said


def test_an_exception_after_rows_is_never_taken_for_a_row(store, recorded):
    store.push(recorded.db, "host")
    size_of_sums = 24
    as_rows = OUT_OF_MEMORY.ljust(size_of_sums * 4)
    framed = b"\r\n__exception__\r\ntag\r\n" + OUT_OF_MEMORY + b"82 tag\r\n__exception__\r\n"
    for table, ending in ((b"losses", as_rows), (b"samples", OUT_OF_MEMORY), (b"samples", framed)):

        def answer(request):
            true = request.forward()
            fails = b"FROM " + table in request.body
            return true._replace(body=true.body + ending) if fails else true

        with proxy(store, answer) as through:
            assert "is out of memory" in store.client.refusal("report", *through)


def test_a_server_that_fails_after_megabytes_of_rows_is_believed(store, recorded):
    store.push(recorded.db, "host")
    statuses = []

    def answer(request):
        if b"FROM gaps" not in request.body:
            return request.forward()
        request.body = (
            b"SELECT number, throwIf(number = 900000) FROM system.numbers FORMAT RowBinary"
        )
        request.headers.replace_header("Content-Length", str(len(request.body)))
        statuses.append((true := request.forward()).status)
        return true

    with proxy(store, answer) as through:
        assert "throwIf" in store.client.refusal("report", *through)
    assert statuses == [200]


def test_a_name_that_spells_an_exception_is_a_name(store, recorded):
    client, name = copy_of(recorded), OUT_OF_MEMORY.decode().strip()
    change(client, f"UPDATE symbol SET name = '{name}'")
    store.push(client.db, name)
    check_equal(store, [client])


def test_a_server_that_never_answers_is_given_up(recorded):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = "--clickhouse", f"http://127.0.0.1:{silent.getsockname()[1]}"
        reader = harness.Client(*url, prefix=["env", "no_proxy=*"]).start("report")
        try:
            assert "timed out after 15" in push(*url, "--db", recorded.db, "--once", status=1)
            assert "timed out after 15" in reader.communicate(timeout=harness.TIMEOUT)[1]
        finally:
            reader.kill()


def test_an_insert_that_hangs_is_given_up_and_made_up_for(store, recorded):
    has_noticed = threading.Event()

    def answer(request):
        if request.table == "samples" and not has_noticed.is_set():
            has_noticed.wait(harness.TIMEOUT)
            return None
        return request.forward()

    with proxy(store, answer) as through:
        with pushing(store, recorded.db, *through, "--timeout", "2s") as log:
            try:
                wait_for(lambda: "timed out after 2" in log(), "the time-out")
            finally:
                has_noticed.set()
            wait_for(lambda: "up to date, as" in log(), "the pusher to succeed")
    check_equal(store, [recorded])


@pytest.mark.parametrize(
    "tables, may_read",
    [(["frames", "stacks", "samples"], True), (["frames"], True), (["stacks"], False)],
)
def test_new_samples_have_stacks_after_their_day_was_dropped(store, recorded, tables, may_read):
    client, requests = copy_of(recorded), collections.Counter()
    middle = client.value("SELECT time_ns FROM samples LIMIT 1 OFFSET 700")

    def answer(request):
        requests[request.table] += 1
        is_denied = not may_read and re.search(b"FROM (stacks|frames)", request.body)
        return DENIED if is_denied else request.forward()

    def release(until):
        """Gives the recording its samples up to then, and waits until they are shipped."""
        change(
            client,
            "PRAGMA busy_timeout = 9000; BEGIN;"
            f"INSERT OR IGNORE INTO sample SELECT * FROM withheld WHERE time_ns < {until};"
            "UPDATE recording SET samples = (SELECT count(*) FROM sample); COMMIT",
        )
        last = client.value("SELECT max(time_ns) FROM sample")
        wait_for(lambda: store.sql(f"SELECT 1 FROM samples WHERE time_ns = {last}"), "the samples")

    def wait_for_a_whole_round():
        enough = requests["recordings"] + 2
        wait_for(lambda: requests["recordings"] >= enough, "a round")

    change(
        client,
        "CREATE TABLE withheld AS SELECT * FROM sample; DELETE FROM sample;"
        "UPDATE recording SET stopped_ns = NULL, state = 'paused', samples = 0",
    )
    with proxy(store, answer) as through, pushing(store, client.db, *through):
        release(middle)
        wait_for_a_whole_round()
        for table, (day,) in itertools.product(
            tables, store.sql("SELECT DISTINCT day FROM frames")
        ):
            store.servers[0].run(f"ALTER TABLE {table} DROP PARTITION '{day}'", store.name)
        wait_for_a_whole_round()
        release(middle + 60 * SECOND)
    check_equal(store, [client], "--since", at(middle))


def test_a_running_pusher_sends_no_stack_twice(store, recorded):
    client, inserts = copy_of(recorded), []

    def answer(request):
        inserts.append(request.table)
        return request.forward()

    with proxy(store, answer) as through, pushing(store, client.db, *through) as log:
        wait_for(lambda: "up to date" in log(), "the first round")
        inserts.clear()
        change(
            client, "PRAGMA busy_timeout = 9000; UPDATE recording SET updated_ns = updated_ns + 1"
        )
        wait_for(lambda: "recordings" in inserts, "another round")
    assert set(inserts) == {None, "samples", "recordings"}


def test_two_databases_can_have_one_host_name(store, daemon, spawn):
    with harness.Daemon() as other:
        for each in (daemon, other):
            wait_for_samples(each, each.detach("-p", steady(spawn).pid, "-F", 199))
            assert "deleted" not in store.push(each.db, "host")
        assert states(store) == ["running", "running"]
        assert len(store.client.json("report", "--by", "process")["rows"]) == 2
        other.run("stop")
        other.run("delete", 1)
        assert "deleted" not in store.push(daemon.db, "host")
        assert "deleted" in store.push(other.db, "host")
        assert store.sql("SELECT state FROM recordings FINAL ORDER BY started_ns") == [
            ("running",),
            ("gone",),
        ]


def test_the_recording_of_top_stays_on_its_host(store, daemon, spawn):
    workload = steady(spawn)
    daemon.record("--name", "kept", "--", build("ratio.c"), 50)
    terminal, its_end = pty.openpty()
    with subprocess.Popen(
        [*daemon.command, "top", "--pid", str(workload.pid), "-F", "499"],
        stdin=its_end,
        stdout=its_end,
        env={**environment(), "TERM": "xterm"},
    ) as top:
        try:
            wait_for_samples(daemon, 2)
            store.push(daemon.db, "host")
        finally:
            top.kill()
            for descriptor in (terminal, its_end):
                os.close(descriptor)
    assert store.sql("SELECT DISTINCT name FROM recordings") == [("kept",)]
    assert report([store.client]) == report([daemon], "kept")


def test_long_lists_of_ids_select_what_they_do_on_a_host(shards, recorded):
    store = Store(shards)
    for host in ("web-1", "web-2", "web-3", "web-4"):
        store.push(recorded.db, host)
    [(pid, cpu)] = recorded.sql("SELECT pid, cpu FROM samples LIMIT 1")
    others = [number for number in range(1, 24003, 2) if abs(number - pid) > 1][:12000]

    def listed(*numbers):
        return ",".join(map(str, numbers))

    for chosen in (
        ["--pid", listed(*others, pid)],
        ["--pid", listed(*others, pid), "--tid", listed(*others, pid), "--cpu", cpu],
        ["--tid", listed(*others[:20], f"{pid}-{pid + 300}")],
    ):
        assert report([store.client], *chosen) == report([recorded] * 4, *chosen) != {}
    assert not report([store.client], "--pid", listed(*others), "--tid", listed(*others, pid))


def test_pprof_keeps_inlined_paths_with_the_same_ends_apart(store):
    client = local_client()
    client.record("-F", 2000, "--", build("two_paths.c", "-g"))
    store.push(client.db, "host")
    stacks = pprof_stacks(store.client)
    assert {frames[1] for frames in stacks if frames[0] == "leaf (inline)"} == {
        "one_way (inline)",
        "other_way (inline)",
    }
    assert stacks == pprof_stacks(client)


def test_classes_in_globs_hold_letters_beyond_ascii(store, recorded):
    client = copy_of(recorded)
    change(client, "UPDATE task SET comm = 'Été漢'")
    store.push(client.db, "host")
    for glob in (
        "?t??",
        "[[:upper:]]t[[:lower:]][[:alpha:]]",
        "[[:alnum:]]*[[:graph:]][[:print:]]",
    ):
        check_equal(store, [client], "--comm", glob)
    assert not report([store.client], "--comm", "[![:alpha:]]*")


@pytest.mark.root
def test_samples_keep_the_cgroup_of_their_time(store, cgroup, daemon, spawn):
    workload = steady(spawn)
    recording = daemon.detach("-p", workload.pid, "-F", 499)
    wait_for_samples(daemon, recording)
    (cgroup / "cgroup.procs").write_text(str(workload.pid))
    wait_for(lambda: len(daemon.rows("--by", "cgroup")) == 2, "samples in both cgroups")
    daemon.run("stop")
    store.push(daemon.db, "host")
    assert report([store.client], "--by", "cgroup") == report([daemon], "--by", "cgroup")
    for name in (cgroup, cgroup.name, cgroup.stem, f"/{cgroup.parent.name}", "*-unit.service"):
        check_equal(store, [daemon], "--cgroup", name)
    assert f"/{cgroup.name}" in store.client.run("report", "--json", "--cgroup", "nowhere").stderr
    said = store.client.run("report", "--json", "--cgroup", cgroup, "--comm", "nothing").stderr
    assert "no sample passes" in said and "cgroup like" not in said


def test_a_window_gets_its_part_of_each_wait(store):
    client = local_client()
    client.record("--off-cpu", "--", "sh", "-c", "sleep 0.3; sleep 0.3")
    store.push(client.db, "host")
    [(end, length)] = client.sql(
        "SELECT time_ns, weight FROM samples WHERE event = 'off-cpu' ORDER BY weight DESC LIMIT 1"
    )
    since, until = ["--since", at(end - length // 2)], ["--until", at(end - length // 4)]
    for window in ([], since, until, since + until):
        check_equal(store, [client], "--event", "off-cpu", *window)
    export = "export", "--format", "perf-script", "--event", "off-cpu", *since, *until
    assert (
        store.client.run(*export).stdout.count("off-cpu:")
        == client.run(*export).stdout.count("off-cpu:")
        > 0
    )


def test_losses_that_are_stored_after_their_time_was_shipped_arrive(store, recorded):
    client = copy_of(recorded)
    age(client, 60)
    store.push(client.db, "host")
    middle = client.value("SELECT time_ns FROM samples LIMIT 1 OFFSET 700")
    for total in (700, 1400):
        change(
            client,
            f"REPLACE INTO loss VALUES (1, {middle}, 'store-failed', 'samples', {total});"
            f"INSERT INTO revision VALUES (NULL, 1, {middle}, {middle + 1})",
        )
        store.push(client.db, "host")
        assert report([store.client], "--since", at(middle))["lost"] == total
    assert report([store.client], "--until", at(middle))["lost"] == 0
    assert "the database could not be written" in store.client.run("report").stderr


def test_a_pusher_goes_on_when_its_database_is_migrated(store, directory):
    db, old = directory / "pmc.db", harness.release(1) / "pmcctl"
    command = [old, "--db", db, "record", "-e", "cpu-clock", "-F", "5000", "--"]
    subprocess.run([*command, build("ratio.c"), "200"], check=True)
    client, daemons = harness.Client("--db", db, db=db), []

    def answer(request):
        if request.table == "samples" and not daemons:
            assert client.value("PRAGMA user_version") == 1
            daemons.append(stack.enter_context(harness.Daemon(directory=directory)))
        return request.forward()

    with contextlib.ExitStack() as stack, proxy(store, answer) as through:
        store.push(db, "host", *through, "--batch-rows", 200)
        assert client.value("PRAGMA user_version") > 1
        check_equal(store, daemons)
        assert report([store.client], "--by", "cgroup") == report(daemons, "--by", "cgroup")


def test_tables_and_cursors_of_release_1_go_on(shards):
    old = harness.release(1)
    store, first, second = Store(shards[:1], init=False), local_client(), local_client()
    with_old = {"program": old / "pmcd-push"}
    push("--clickhouse", store.url, "--init", **with_old)

    def record(client, *arguments):
        command = [old / "pmcctl", "--db", client.db, "record", "-e", "cpu-clock", "-F", "5000"]
        subprocess.run([*command, *arguments, "--", build("ratio.c"), "200"], check=True)

    record(first)
    age(first, 60)
    push_two_batches(store, first, **with_old)
    left = report([first])["samples"] - shipped(store)
    record(second, "--label", "temporary=top")
    record(second)
    change(second, "UPDATE recording SET stopped_ns = NULL, state = 'paused' WHERE id = 2")
    store.push(second.db, "other", **with_old)
    store.servers[0].run(
        "INSERT INTO recordings SELECT 'host', recording + 1, version, id, name, 'stat', state,"
        " labels, events, units, started_ns, stopped_ns, current_ns, complete, cursor"
        " FROM recordings FINAL WHERE host = 'other' AND id = 2",
        store.name,
    )
    said = store.push(first.db, "host")
    assert f"; {left:,} samples sent" in said and "deleted" not in said
    assert report([store.client]) == report([first]) + report([second], 2)
    assert report([store.client], "--label", "temporary=top") == report([second], 1)
    change(second, "DELETE FROM recording WHERE id = 2")
    assert "deleted" in store.push(second.db, "other")
    assert states(store) == ["gone", "paused", "stopped", "stopped"]
    assert "; 0 samples sent" in store.push(first.db, "host", **with_old)
