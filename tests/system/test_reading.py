"""Ways to narrow and arrange a report: by time, from an offset, below a function, and by waiter."""

import re

import pytest

from support.harness import Client, Daemon, build
from support.web import Web

SECOND = 10**9


@pytest.fixture(scope="module")
def recorded():
    with Daemon() as daemon:
        script = f"{build('ratio.c')} 100; sleep 0.3; {build('recursion.c')} 3 100"
        daemon.record("--name", "steps", "sh", "-c", script)
        daemon.record(
            "--name", "kernel", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=999"
        )
        yield daemon


def test_steps_add_up_and_name_what_led(recorded):
    answer = recorded.json("report", "steps", "--by", "time", "--step", "100ms")
    rows = answer["rows"]
    assert sum(row["self"] for row in rows) == answer["total"]
    assert {b["time_ns"] - a["time_ns"] for a, b in zip(rows, rows[1:])} == {SECOND // 10}
    assert any(row["self"] == 0 for row in rows)
    for row in filter(lambda row: row["self"], rows):
        bounds = (
            f"@{t // SECOND}.{t % SECOND:09}" for t in (row["time_ns"], row["time_ns"] + 10**8)
        )
        step = recorded.rows("steps", "--since", next(bounds), "--until", next(bounds))
        assert row["leader_self"] == max(each["self"] for each in step.values())
    assert {"three_parts", "bottom"} <= {row["leader"] for row in rows}
    text = recorded.run("report", "steps", "--by", "time", "--step", "100ms").stdout
    assert re.search(r"%  #{20} +[\d.]+%  \w+\n", text)
    assert "--by time" in recorded.refusal("report", "--step", "1s", status=2)


def test_a_time_can_count_from_the_start(recorded):
    started = recorded.value("SELECT started_ns FROM recordings WHERE id = 1")
    count = "SELECT count(*) FROM samples WHERE recording_id = 1 AND time_ns - ? BETWEEN ? AND ?"
    for client in (recorded, Client("--db", recorded.db)):
        answer = client.json("report", 1, "--since", "+50ms", "--until", "+450ms")
        assert answer["since_ns"] - started == 50_000_000
        assert answer["samples"] == recorded.value(count, started, 50e6, 450e6 - 1) > 0


def test_focus_keeps_what_lies_below(recorded):
    whole, focused = recorded.rows(1), recorded.json("report", 1, "--focus", "work")
    assert focused["total"] == whole["work"]["total"]
    assert focused["unfocused_total"] == recorded.json("report", 1)["total"]
    rows = {row["name"]: row for row in focused["rows"]}
    assert rows["one_part"] == whole["one_part"] and not {"main", "bottom"} & set(rows)
    assert {frames[1] for frames, _ in recorded.stacks(1, "--focus", "work")} == {"work"}
    assert "'work'" in recorded.refusal("report", 1, "--focus", "wrok")


@pytest.mark.root
def test_the_kernels_time_can_fall_on_its_caller(recorded):
    whole, rows = recorded.rows("kernel"), recorded.rows("kernel", "--no-kernel")
    assert sum(row["self"] for row in rows.values()) == recorded.json("report", "kernel")["total"]
    first = next(iter(rows))
    assert "read" in first and rows[first]["self"] == whole[first]["total"]
    assert whole[first]["self"] < rows[first]["self"] / 2
    assert not any(name in rows for name in ("vfs_read", "ksys_read"))


def test_several_keys_split_each_row(recorded):
    rows = recorded.json("report", 1, "--by", "comm,function")["rows"]
    for comm in ("ratio", "recursion"):
        own = {row["function"]: row["total"] for row in rows if row["comm"] == comm}
        assert own == {name: row["total"] for name, row in recorded.rows(1, "--comm", comm).items()}
    for keys in ("comm,", "comm,nope"):
        assert "--by" in recorded.refusal("report", "--by", keys, status=2)


@pytest.mark.root
def test_waits_are_led_by_the_function_that_waited(daemon):
    daemon.record("-e", "off-cpu", build("job.c"), "longer-wait")
    rows = daemon.json("report", "--waiters")["rows"]
    [flush] = [row for row in rows if row["name"] == "flush"]
    assert flush["self"] > 380e6 and flush["waits_in"] == "usleep"
    first = daemon.run("report").stdout.split("FUNCTION\n")[1].split("\n")[0]
    assert first.split()[-1] == rows[0]["name"] not in ("_start", "schedule", "[sleeping]")
    with Web(daemon.db) as web:
        series = web.rows("timeline", by="function", waiters=1)
        assert {row["total"] for row in series if row["name"] == "flush"} == {flush["self"]}
    # Scripts still get the rows that they did.
    assert daemon.rows()["[sleeping]"]["self"] > 380e6
