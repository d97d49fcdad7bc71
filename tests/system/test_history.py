"""Sums outlive single samples, and give the totals that those would."""

import gzip
import random
import re
import subprocess
import time

import pytest

from support import debug_files, history
from support.clickhouse import Store
from support.harness import Client, Daemon, wait_for
from support.history import DAY, HOUR, KEEP_SUMS, MINUTE, STEPS, window
from support.store import MIB, bytes_of, check_whole, column, table_sizes

pytestmark = [pytest.mark.root, pytest.mark.long, pytest.mark.xdist_group("history")]
FILTERS = [
    (),
    ("--service", "steady"),
    ("--comm", "rest*"),
    ("--exe", "*/steady"),
    ("--cgroup", "/"),
]
FIGURES = ("total", "samples", "truncated", "truncated_weight", "since_ns", "until_ns", "gap_ns")


@pytest.fixture(scope="module")
def raw():
    return history.days(5, 20000)


@pytest.fixture(scope="module")
def mixed(raw):
    """Hours for two days, five minutes for three, and single samples for the last."""
    return history.summed(raw, DAY)


def span(client):
    return client.sql("SELECT started_ns, stopped_ns FROM recordings")[0]


def selves(answer):
    return {row["name"]: row["self"] for row in answer["rows"] if row["self"]}


def totals(client, *arguments):
    return {
        event: selves(client.json("report", "--event", event, "--by", "service", *arguments))
        for event in ("cpu-clock", "off-cpu")
    }


def test_any_window_and_filter_gives_what_samples_do(raw, mixed):
    chance, (began, ended) = random.Random(3), span(raw)
    resolutions = set()
    for _ in range(120):
        step = chance.choice([1, *STEPS])
        since, until = sorted(chance.randrange(began, ended) // step * step for _ in range(2))
        until = chance.choice([until, since + 2 * HOUR]) + step
        event = chance.choice(["cpu-clock", "cpu-clock", "off-cpu"])
        by = chance.choice(["function", "module", "service", "comm,cgroup", "exe,function"])
        rest = ("--event", event, "--by", by, *chance.choice(FILTERS))
        ours = mixed.json("report", *window(since, until), *rest)
        true = max(since, began), min(until, ended)
        if step >= HOUR or since > column(mixed, 1, "expired_ns"):
            assert (ours["since_ns"], ours["until_ns"]) == true
        assert true[0] - HOUR < ours["since_ns"] <= true[0]
        assert true[1] <= ours["until_ns"] < true[1] + HOUR
        theirs = raw.json("report", *window(ours["since_ns"], ours["until_ns"]), *rest)
        # A wait that goes on past the end is a sample of the window, but not yet of a sum.
        figures = [key for key in FIGURES if event != "off-cpu" or key not in FIGURES[1:3]]
        assert [ours[key] for key in figures] == [theirs[key] for key in figures], rest
        assert ours["lost"] == theirs["lost"] and theirs["resolution_ns"] == 0
        if "folded_weight" not in ours:
            assert selves(ours) == selves(theirs), rest
        resolutions.add(ours["resolution_ns"])
    assert resolutions >= {0, HOUR, DAY}


def test_steps_grow_to_what_is_left_and_hold_the_same(raw, mixed):
    ended = span(raw)[1] // HOUR * HOUR
    for since, asked, given in (ended - 2 * DAY, "7m", 10 * MINUTE), (ended - 4 * DAY, "5m", HOUR):
        by = ("--by", "time,service", *window(since, ended))
        ours = mixed.json("report", *by, "--step", asked)
        assert ours["step_ns"] == given
        assert ours["rows"] == raw.json("report", *by, "--step", given // 10**9)["rows"]


def test_every_aggregated_view_reaches_back(raw, mixed):
    began, _ = span(raw)
    early = window(began // HOUR * HOUR, began // HOUR * HOUR + 5 * HOUR)
    assert sorted(mixed.stacks(*early)) == sorted(raw.stacks(*early))
    for command in ("report", "--tree"), ("report", "--callers", "three_parts"):
        assert mixed.json(*command, *early)["rows"] == raw.json(*command, *early)["rows"]
    base = ("--base-since", early[1], "--base-until", early[3], "--since", "5h", "--by", "service")
    assert selves_of_diff(mixed, base) == selves_of_diff(raw, base)
    for name in "pprof", "callgrind", "svg":
        path = mixed.db.with_name(name)
        mixed.run("export", "--format", name, "-o", path, *early)
        data = path.read_bytes()
        assert b"three_parts" in (gzip.decompress(data) if name == "pprof" else data)
    assert "read from sums, in steps of up to " in mixed.run("report", *early).stdout
    whole = mixed.json("report")
    assert (whole["since_ns"], whole["lost"], whole["gap_ns"]) == (began, 120, MINUTE)


def selves_of_diff(client, arguments):
    return {row["name"]: row["base_self"] for row in client.json("diff", *arguments)["rows"]}


@pytest.mark.parametrize(
    "arguments, lack",
    [
        ("--by process", "processes"),
        ("--cpu 0", "CPUs"),
        ("--by line", "lines"),
        ("--pid 1", "processes"),
    ],
)
def test_what_sums_lack_says_from_when(mixed, arguments, lack):
    answer = mixed.json("report", *arguments.split())
    assert answer["needs_samples"].startswith(lack) and answer["resolution_ns"] == 0
    assert answer["since_ns"] == answer["expired_ns"]
    assert re.search(
        f"only single samples have {lack}.* reach back to 2",
        mixed.run("report", *arguments.split()).stdout,
    )
    assert "only sums are left" in mixed.run("report", *arguments.split(), "--until", "2d").stderr


def test_stock_sqlite_reads_each_moment_once(raw, mixed):
    statement = """SELECT comm || ';' || folded, sum(samples) FROM summaries
        WHERE event = 'cpu-clock' AND service = 'steady' GROUP BY 1"""
    lines = subprocess.check_output(["sqlite3", "-readonly", mixed.db, statement], text=True)
    until = mixed.value("SELECT max(until_ns) FROM summaries")
    stacks = raw.stacks("--service", "steady", *window(span(raw)[0], until))
    assert sorted(lines.splitlines()) == sorted(
        f"{';'.join(frames)}|{count}" for frames, count in stacks
    )
    for event, services in totals(raw, *window(span(raw)[0], until)).items():
        statement = "SELECT service, sum(weight) FROM summaries WHERE event = ? GROUP BY 1"
        assert dict(mixed.sql(statement, event)) == services


def test_rare_stacks_are_folded_into_their_callers_and_marked():
    source, chance = history.seed(), random.Random(4)
    until = time.time_ns() // HOUR * HOUR - HOUR
    samples = history.deal(history.pool(source), until - HOUR, until, 30000, chance)
    raw = history.write(source, samples, until - HOUR, until)
    small = history.summed(raw, MINUTE, "max_size = 16 MiB")
    assert small.value("SELECT max(rows) FROM sum_step") <= 160 < len(raw.stacks())
    ours, theirs = small.json("report"), raw.json("report")
    assert ours["total"] == theirs["total"] and selves(ours)["[folded]"] == ours["folded_weight"]
    assert "end in [folded]" in small.run("report").stdout
    assert selves(ours)["three_parts"] == pytest.approx(selves(theirs)["three_parts"], rel=0.02)
    beginnings = {
        tuple(frames[:end]) for frames, _ in raw.stacks() for end in range(len(frames) + 1)
    }
    for frames, _ in small.stacks():
        assert tuple(frames[: -1 if frames[-1].startswith("[folded]") else None]) in beginnings


def test_a_hundred_kills_change_no_total():
    raw = history.days(8, 20000)
    made, chance, progress = history.copy(raw), random.Random(5), set()
    config = KEEP_SUMS + "max_age = 1d"
    for _ in range(100):
        daemon = Daemon(db=made.db, config=config, wait=False)
        wait_for(daemon.peer, "the daemon to listen")
        time.sleep(chance.uniform(0.01, 0.04))
        daemon.kill()
        progress.add(tuple(made.sql("SELECT until_ns FROM sum_level")))
    assert len(progress) > 30, "too few kills fell into the summing"
    assert totals(made) == totals(raw)
    assert totals(history.summed(made, DAY)) == totals(raw)
    check_whole(made.db)


def test_a_file_of_release_1_is_summed_before_it_expires():
    raw = history.days(10, 4000, history.seed(1), is_persistent=False)
    assert raw.value("PRAGMA user_version") == 1
    made = history.copy(raw)
    with Daemon(db=made.db, config="min_free = 0"):
        wait_for(lambda: history.is_at_rest(made.db, 7 * DAY), "summing")
    assert column(made, 1, "expired") > 1000 and totals(made) == totals(raw)


def test_names_that_come_late_reach_the_sums(directory):
    program, debug = debug_files.split(directory)
    source = Client("--db", directory / "seed.db", db=directory / "seed.db")
    source.record("--", program)
    until = time.time_ns() - HOUR
    samples = history.deal(history.pool(source), until - 4 * DAY, until, 300, random.Random(6))
    made = history.summed(history.write(source, samples, until - 4 * DAY, until), 7 * DAY)
    assert made.value("SELECT count(*) FROM summaries WHERE folded LIKE '%innermost%'") == 0
    debug_files.install(debug, directory / debug.name)
    assert made.json("resolve")["improved"] > 2
    named = made.stacks()
    assert named.through(*debug_files.CHAIN).count > 100
    assert sorted(history.summed(made, MINUTE).stacks()) == sorted(named)


def test_ages_status_and_delete(raw, mixed):
    made, now = history.copy(mixed), time.time_ns()
    with Daemon(db=made.db, config=KEEP_SUMS + "max_age = 1d") as daemon:
        reaches = {
            each["resolution_ns"]: now - each["since_ns"]
            for each in daemon.json("status")["history"]
        }
        ages = {0: DAY, STEPS[0]: 3 * DAY, HOUR: 5 * DAY, DAY: 5 * DAY}
        assert reaches == pytest.approx(ages, abs=HOUR / 2)
        assert re.search(r"single samples back to 2.*\n +sums by 5m", daemon.run("status").stdout)

        # Who sets only max_age means all data.
        daemon.reload("max_age = 2d\nmin_free = 0")
        oldest = "SELECT min(since_ns) FROM sum_step"
        wait_for(lambda: daemon.value(oldest) > now - 2 * DAY, "older sums to go")
        answer = daemon.json("report")
        assert now - 2 * DAY < answer["since_ns"] < now - 2 * DAY + 10 * MINUTE
        assert totals(daemon) == totals(raw, *window(answer["since_ns"], now))
        assert daemon.sql("SELECT * FROM gaps") == []

        daemon.run("delete", 1)
        assert table_sizes(daemon.db) == {}


def test_a_recording_stays_for_as_long_as_its_sums(raw):
    made = history.summed(raw, MINUTE)
    assert column(made, 1, "samples") == 0 and totals(made) == totals(raw)
    assert made.run("report").stderr.count("no samples") == 0
    with Daemon(db=made.db, config="max_age = 1m"):
        wait_for(lambda: not table_sizes(made.db), "every table to be empty")


def test_for_room_samples_go_first_then_fine_sums_then_coarse_ones():
    raw = history.days(2, 200000, variety=1000)
    made = history.summed(raw, 7 * DAY)
    order = []
    with Daemon(db=made.db, config=KEEP_SUMS) as daemon:
        daemon.record("--name", "by-hand", "--", "sh", "-c", "ls -R /usr/include >/dev/null")
        kept, cap = daemon.stacks("by-hand"), bytes_of(daemon.db)
        while cap > 4 * MIB:
            cap = max(cap * 3 // 4, 4 * MIB)
            daemon.reload(f"{KEEP_SUMS}max_size = {cap}")
            wait_for(lambda: bytes_of(daemon.db) <= cap, "the file to shrink")
            fine = daemon.value("SELECT since_ns FROM sum_level WHERE level = 0")
            order.append((column(daemon, 1, "samples") > 0, fine > column(daemon, 1, "started_ns")))
            assert totals(daemon, 1) == totals(raw)
        assert daemon.stacks("by-hand") == kept
        check_whole(daemon.db)
    assert (True, True) not in order and order[-1] == (False, True)
    assert re.search("removed some sums .* because of max_size", daemon.log)


def test_a_pusher_counts_nothing_twice(raw, shards):
    store, made = Store(shards), history.copy(raw)
    store.push(made.db, "host")
    before = store.client.json("report", "--by", "service", "--since", "6d")
    assert selves(before) == totals(raw)["cpu-clock"]
    for max_age in DAY, MINUTE:
        made = history.summed(made, max_age)
        store.push(made.db, "host")
        after = store.client.json("report", "--by", "service", "--since", "6d")
        assert (selves(after), after["notices"]) == (selves(before), before["notices"])


def test_a_program_that_keeps_naming_threads_costs_the_others_no_stacks():
    source, chance = history.seed(), random.Random(6)
    until = time.time_ns() // HOUR * HOUR - HOUR
    since, steady = until - 5 * MINUTE, history.pool(source, where="t.comm = 'steady'")
    [(event, task, stack), *_] = history.pool(source, where="t.comm = 'restless'")
    samples = history.deal(steady, since, until, 2000, chance)
    samples += [(since + 1 + n, event, 1000 + n, stack, None) for n in range(9000)]
    script = f"""WITH RECURSIVE counted(n) AS (SELECT 0 UNION SELECT n + 1 FROM counted LIMIT 9000)
        INSERT INTO task (id, process_id, thread_id, pid, tid, comm)
        SELECT 1000 + n, process_id, thread_id, pid, tid, 'Thread-' || n FROM task, counted
        WHERE id = {task}"""
    raw = history.write(source, samples, since, until, script=script)
    summed = history.summed(raw, MINUTE)
    assert summed.value("SELECT max(id) FROM sum_task") < 1000
    assert selves(summed.json("report", "--by", "service")) == selves(
        raw.json("report", "--by", "service")
    )
    assert summed.rows("--by", "comm")["[folded]"]["samples"] > 8000
    assert sorted(summed.stacks("--comm", "steady")) == sorted(raw.stacks("--comm", "steady"))
