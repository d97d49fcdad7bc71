"""Where samples weigh differently, each format as its viewers read it has the shares of report."""

import collections
import contextlib
import csv
import io
import math
import re
import sqlite3
import subprocess
from xml.etree import ElementTree

import pytest

from support.harness import Client, Daemon, build, new_directory
from support.web import Web

LONG, BRIEF = "touch_many", "touch_few"


def tool(*command):
    return subprocess.check_output(list(map(str, command)), text=True)


def export(client, form, *arguments):
    path = new_directory(0o777) / "out"
    client.run("export", "--format", form, "-o", path, *arguments)
    return path


def share(weights):
    return weights[LONG] / (weights[LONG] + weights[BRIEF])


def perf_records(path):
    """(time, period, functions) of each."""
    for block in path.read_text().split("\n\n")[:-1]:
        time, period = re.search(r" ([\d.]+): +(\d+) \S+:\n", block).groups()
        yield float(time), int(period), re.findall(r"^\t *\w+ (.+) \(", block, re.M)


def by_function(pairs):
    sums = collections.Counter()
    for functions, weight in pairs:
        sums.update(dict.fromkeys(functions, weight))
    return sums


def read_folded(client):
    return by_function(client.stacks())


def read_perf_script_by_count(client):
    """As Firefox Profiler does, and the older stackcollapse-perf.pl."""
    return by_function((names, 1) for *_, names in perf_records(export(client, "perf-script")))


def read_perf_script_by_period(client):
    records = perf_records(export(client, "perf-script"))
    return by_function((names, period) for _, period, names in records)


def read_gprof_flat(client):
    text = tool("gprof", "--brief", "--flat-profile", build("periods.c"), export(client, "gmon"))
    rows = re.findall(r"^ *[\d.]+ +[\d.]+ +([\d.]+) .* (\S+)$", text, re.M)
    return {name: float(own) for own, name in rows}


def read_gprof_calls(client):
    """By these gprof divides a function's cost among its callers."""
    text = tool("gprof", "--brief", "--flat-profile", build("periods.c"), export(client, "gmon"))
    rows = re.findall(r"^(?: *[\d.]+){3} +(\d+) .* (\S+)$", text, re.M)
    return {name: int(calls) for calls, name in rows}


def read_callgrind(client):
    text = tool("callgrind_annotate", "--auto=no", "--inclusive=yes", export(client, "callgrind"))
    rows = re.findall(r"^ *([\d,]+) \(.*?%\)  [^:\n]*:(\S+)", text, re.M)
    return {name: int(cost.replace(",", "")) for cost, name in rows}


def read_pprof(client):
    text = tool("go", "tool", "pprof", "-symbolize=none", "-top", export(client, "pprof"))
    return {name: float(part) for part, name in re.findall(r"([\d.]+)%  (\S+)$", text, re.M)}


def read_svg(client):
    boxes = ElementTree.parse(export(client, "svg")).iterfind(".//*[@class='box']")
    return by_function(
        (box[0].text.split("\n")[:1], float(box.get("width").rstrip("%"))) for box in boxes
    )


def read_http_top(client):
    with Web(client.db) as web:
        return by_function(([row["name"]], row["total"]) for row in web.rows("top"))


def read_csv(client):
    statement = """SELECT function, sum(weight) FROM samples s JOIN stacks k ON k.id = s.stack_id
                   GROUP BY 1"""
    _, *rows = csv.reader(io.StringIO(client.run("query", "--csv", statement).stdout))
    return {name: int(weight) for name, weight in rows}


@pytest.fixture(scope="module")
def uneven():
    """At a frequency the kernel varies the period. How much depends on the load, so add to it."""
    with Daemon() as daemon:
        daemon.record("-e", "page-faults:u", "-F", 2000, "--", build("periods.c"), 60)
    with contextlib.closing(sqlite3.connect(daemon.db)) as db, db:
        assert db.execute("SELECT count(DISTINCT weight) FROM samples").fetchone()[0] > 2
        sums = """SELECT 1.0 * sum(weight) / count(*) FROM samples s
                  JOIN stacks k ON k.id = s.stack_id WHERE function = ?"""
        [(long,)], [(brief,)] = (db.execute(sums, [name]) for name in (LONG, BRIEF))
        db.execute(
            """UPDATE sample SET weight = weight * ?
               WHERE stack_id IN (SELECT id FROM stacks WHERE function = ?)""",
            [math.ceil(5 * long / brief), BRIEF],
        )
    client = Client("--db", daemon.db, db=daemon.db)
    rows = client.rows()
    client.share = share({name: row["total"] for name, row in rows.items()})
    assert abs(client.share - share({name: row["samples"] for name, row in rows.items()})) > 0.03
    return client


@pytest.mark.parametrize(
    "read",
    [read for name, read in globals().items() if name.startswith("read_")],
    ids=lambda read: read.__name__.removeprefix("read_"),
)
def test_each_format_has_the_shares_of_report(uneven, read):
    assert share(read(uneven)) == pytest.approx(uneven.share, abs=0.01)


def test_perf_script_keeps_the_total_the_order_and_on_request_the_samples(uneven):
    report = uneven.json("report")
    times, periods, _ = zip(*perf_records(export(uneven, "perf-script")))
    assert sum(periods) == report["total"] and max(periods) - min(periods) <= 1
    assert list(times) == sorted(times)
    assert report["since_ns"] / 1e9 - 1e-3 < times[0] < times[-1] < report["until_ns"] / 1e9
    raw = [period for _, period, _ in perf_records(export(uneven, "perf-script", "--weight"))]
    assert raw == [weight for weight, in uneven.sql("SELECT weight FROM samples ORDER BY time_ns")]


def test_equal_periods_give_plain_counts_and_a_late_sample_counts_for_each(daemon):
    daemon.record("-e", "page-faults:u", "-c", 50, "--", build("faults.c"), 5000)
    path = export(daemon, "db")
    client = Client("--db", path)
    samples = client.json("report")["samples"]

    def counts():
        return client.stacks().count, len(list(perf_records(export(client, "perf-script"))))

    assert samples >= 100 and counts() == (samples, samples)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute(
            "UPDATE sample SET weight = 150 WHERE time_ns = (SELECT min(time_ns) FROM sample)"
        )
    assert counts() == (samples + 2, samples + 2)


@pytest.mark.root
def test_waits_in_perf_script_are_true_by_count_and_by_time(daemon):
    daemon.record("-e", "off-cpu", "--", build("waits.c"), "sleep", 5, input="\n")
    chosen = ("--comm", "waits")
    rows, records = daemon.rows(*chosen), [*perf_records(export(daemon, "perf-script", *chosen))]
    counts = by_function((names, 1) for *_, names in records)
    # speedscope gives each sample half of the time between its neighbours.
    spans = by_function(
        (names, min(after[0] - before[0], 0.001))
        for before, (*_, names), after in zip(records, records[1:], records[2:])
    )
    true = rows["sleep_long"]["total"] / rows["sleep_short"]["total"]
    assert counts["sleep_long"] / counts["sleep_short"] == pytest.approx(true, rel=0.02)
    assert spans["sleep_long"] / spans["sleep_short"] == pytest.approx(true, rel=0.1)
