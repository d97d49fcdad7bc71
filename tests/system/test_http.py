"""pmcd-web's routes: they agree with pmcctl, and with the tools and documents that use them."""

import collections
import gzip
import json
import re
import subprocess
from string import Template

import pytest

from support.harness import ROOT, TIMEOUT, build, environment, wait_for
from support.routes import NAMES, ODD_RECORDING, recorded
from support.web import Web

MILLISECOND = 10**6
SUMMARY = ("recording", "event", "unit", "total", "samples", "lost", "truncated")


@pytest.fixture(scope="module")
def stored():
    return recorded()


@pytest.fixture(scope="module")
def web(stored):
    with Web(stored.db) as started:
        yield started


def first_sample(stored, function):
    """Its pid, tid, CPU, and the whole millisecond before it."""
    [row] = stored.sql(
        "SELECT pid, tid, cpu, time_ns / 1000000 FROM samples s JOIN stacks k ON k.id = stack_id"
        " WHERE instr(folded, ?) AND recording_id = 3 AND event = 'cpu-clock'"
        " ORDER BY time_ns LIMIT 1",
        function,
    )
    return row


def at(ms):
    return f"@{ms // 1000}.{ms % 1000:03}"


def options(filter):
    return [word for name, value in filter.items() for word in (f"--{name}", value)]


def without_ms(rows):
    return [{key: row[key] for key in row if not key.endswith("_ms")} for row in rows]


def check_tree(rows, total):
    """One root, depth first, and no box narrower than what is in it."""
    assert (rows[0]["level"], rows[0]["value"]) == (0, total)
    path, spare = [], []
    for row in rows:
        assert 0 < row["level"] <= len(path) or row is rows[0]
        del path[row["level"] :]
        if path:
            spare[path[-1]] -= row["value"]
        path.append(len(spare))
        spare.append(row["value"] - row["self"])
    assert min(spare) >= 0
    return sum(spare)


def test_every_filter_selects_what_it_does_for_pmcctl(web, stored):
    pid, _, cpu, middle = first_sample(stored, "one_part")
    _, tid, _, _ = first_sample(stored, "spin_named")
    everything = web.json("top")["samples"]
    narrowing = [{"pid": pid}, {"tid": tid}, {"under": pid}, {"comm": "rat*"}]
    narrowing += [{"since": at(middle)}, {"until": at(middle)}, {"event": "page-faults"}]
    narrowing += [{"pid": f"1,{pid}", "cpu": cpu, "since": at(middle), "cgroup": "/*"}]
    empty = [{"cgroup": "/none"}, {"cpu": 9999}, {"until": "1d"}]
    for filter in [{}, *narrowing, *empty]:
        wanted = stored.json("report", "--limit", 0, *options(filter))
        assert (wanted["samples"] == 0) == (filter in empty), filter
        assert (wanted["samples"] == everything) == (not filter) or "event" in filter, filter
        answers = {
            route: web.json(route, **filter) for route in ("timeline", "flamegraph", "processes")
        }
        answers["top"] = web.json("top", limit=0, **filter)
        for answer in answers.values():
            assert [answer[key] for key in SUMMARY] == [wanted[key] for key in SUMMARY], filter
        assert answers["top"]["rows"] == wanted["rows"]
        assert sum(row["value"] for row in answers["timeline"]["rows"]) == wanted["total"]
        assert sum(row["weight"] for row in answers["processes"]["rows"]) == wanted["total"]
        assert check_tree(answers["flamegraph"]["rows"], wanted["total"]) == 0
    assert web.json("top", since=middle) == web.json("top", since=at(middle))
    assert web.json("top", recording="", comm="", since=0) == web.json("top", recording="nightly")


@pytest.mark.parametrize("by", "function module process thread comm cgroup cpu".split())
def test_top_and_timeline_group_as_pmcctl_does(web, stored, by):
    wanted = stored.json("report", "--by", by, "--limit", 0)["rows"]
    assert web.rows("top", by=by, limit=0) == wanted
    answer = web.json("timeline", by=by, limit=0, step="20ms")
    series = collections.Counter()
    for row in answer["rows"]:
        series[row["series"], row["label"], row["name"]] += row["value"]
    assert sorted((name, value) for (_, _, name), value in series.items()) == sorted(
        (row["name"] if row["name"] is not None else "[unknown]", row["self"])
        for row in wanted
        if row["self"]
    )
    assert len({label for _, label, _ in series}) == len(series)


def test_the_timeline_puts_each_sample_in_its_step(web, stored):
    wanted = stored.sql(
        "SELECT time_ns / 50000000 * 50, count(*) FROM samples"
        " WHERE recording_id = 3 AND event = 'cpu-clock' GROUP BY 1 ORDER BY 1"
    )
    assert len(wanted) > 3
    assert [(row["time_ms"], row["samples"]) for row in web.rows("timeline", step=50)] == wanted
    rows = web.rows("timeline", by="function", limit=1, step="50ms")
    assert {row["label"] for row in rows} == {"three_parts", "[other]"}
    assert sum(row["samples"] for row in rows) == sum(count for _, count in wanted)
    assert "leave it out" in web.refusal(400, "/api/v1/timeline", step="0.001")


@pytest.mark.root
def test_the_timeline_tells_cgroups_and_images_apart(cgroup, daemon):
    ratio = build("ratio.c")
    spin = "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done"
    daemon.record(
        *("--", "sh", "-c"),
        f"{spin}; echo $$ >{cgroup}/cgroup.procs; exec sh -c '{spin}; {ratio} 100; true'",
    )
    with Web(daemon.db) as web:
        names = [row["name"] for row in web.rows("timeline", by="cgroup")]
        assert names[-1].endswith(cgroup.name) and names[0] != names[-1]
        inside = web.rows("top", cgroup=f"*/{cgroup.name}")
        assert inside[0]["name"] == "three_parts"
        shell = f"sh ({daemon.value('SELECT pid FROM processes ORDER BY id LIMIT 1')})"
        assert {shell, f"{shell} #2"} < {row["label"] for row in web.rows("timeline", by="process")}


def test_the_flame_graph_and_its_views(web, stored):
    def labels(**parameters):
        answer = web.json("flamegraph", comm="ratio", **parameters)
        check_tree(answer["rows"], answer["total"])
        return [row["label"] for row in answer["rows"]]

    assert labels()[:2] == ["total", "ratio"] and "ratio" not in labels(threads=0)
    assert labels(inverted=1)[:4] == ["total", "three_parts", "work", "main"]
    assert labels(callers="one_part")[:4] == ["total", "one_part", "work", "main"]
    assert 1 < len(labels(limit=8)) <= 8 < len(labels(limit=0))


def test_two_ranges_and_two_recordings_are_compared(web, stored):
    *_, change = first_sample(stored, "spin_named")
    sides = {"since": change, "base_until": change}
    answer = web.json("diff", limit=0, **sides)
    before, after = web.json("top", until=change), web.json("top", since=change)
    assert (answer["base"]["total"], answer["total"]) == (before["total"], after["total"])
    rows = {row["name"]: row for row in answer["rows"]}
    assert rows["three_parts"]["share_change"] < -0.5 and rows["three_parts"]["significant"]
    assert rows["spin_named"]["share_change"] > 0.5 and rows["spin_named"]["base_self"] == 0
    root = web.rows("flamegraph", **sides)[0]
    assert (root["base_value"], root["value"]) == (before["total"], after["total"])
    wanted = stored.json("diff", 1, "nightly", "--limit", 0)["rows"]
    assert web.rows("diff", base_recording=1, limit=0) == wanted
    assert "base_recording" in web.refusal(400, "/api/v1/diff")


def test_recordings_counts_and_processes(web, stored):
    rows = web.rows("recordings")
    assert [row["name"] for row in rows] == [ODD_RECORDING, "faults", "nightly"]
    assert all(abs(row["started_ms"] - row["started_ns"] / MILLISECOND) < 0.1 for row in rows)
    wanted = dict(stored.sql("SELECT event, sum(value) FROM counts GROUP BY 1"))
    assert len(wanted) == 2 and all(wanted.values())
    for parameters in ({}, {"step": "auto"}, {"step": "40ms", "by": "process"}, {"by": "thread"}):
        sums = collections.Counter()
        for row in web.rows("counts", recording="faults", **parameters):
            sums[row["event"]] += row["value"] or 0
            assert ("time_ms" in row) == ("step" in parameters)
        assert sums == wanted
    assert without_ms(web.rows("processes")) == stored.json("ps")["rows"]


def with_losses(stored, directory):
    """A copy, since losses cannot be had at a chosen time."""
    copy = directory / "copy.db"
    start = stored.value("SELECT started_ns FROM recordings WHERE id = 3")
    script = f"""DELETE FROM loss WHERE unit = 'periods';
        INSERT INTO loss VALUES (3, {start + 1}, 'ring', 'samples', 7);
        INSERT INTO gap VALUES (3, {start + 50 * MILLISECOND}, 'down', {start + 60 * MILLISECOND},
                                NULL);
        UPDATE recording SET lost = 7, expired_lost = 2 WHERE id = 3"""
    subprocess.run(["sqlite3", stored.db, f"VACUUM INTO '{copy}'"], check=True)
    subprocess.run(["sqlite3", copy, script], check=True)
    return copy


def test_losses_are_shown(stored, directory):
    with Web(with_losses(stored, directory)) as web:
        rows = web.rows("losses")
        assert [(row["reason"], row["count"]) for row in rows] == [("ring", 7), ("down", None)]
        assert web.rows("losses", since=int(rows[1]["time_ms"])) == rows[1:]
        top = web.json("top")
        assert (top["lost"], top["gap_ns"]) == (7, 10 * MILLISECOND)
        assert metrics(web)['pmcd_samples_lost_total{recording="3",name="nightly"}'] == 9


def test_hostile_names_stay_data(web):
    names = set(NAMES.values())
    assert names <= {row["name"] for row in web.rows("top", by="comm")}
    assert names <= {row["name"] for row in web.rows("timeline", by="thread", limit=0)}
    assert names - {""} <= {row["label"] for row in web.rows("flamegraph")}
    for given in filter(None, NAMES):
        assert [row["name"] for row in web.rows("top", by="comm", comm=given)] == [NAMES[given]]
    assert web.json("top", recording=ODD_RECORDING)["recording"] == 1
    response = web.request("/api/v1/top", status=404, recording=b"<i>'\r\nX-Evil: 1\xff")
    assert "<i>'" in json.loads(response.body)["error"] and "X-Evil" not in response.headers
    assert response.headers["Content-Type"] == "application/json"
    assert response.headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.parametrize(
    "status, target, cure",
    [
        (404, "/api/v1/tops", "/api/v1/top"),
        (404, "/../../etc/passwd", "no such route"),
        (404, "/api/v1/top?recording=9", "no recording '9'"),
        (404, "/api/v1/top?event=cycles", "cpu-clock, page-faults"),
        (400, "/api/v1/top?sinse=5m", "since"),
        (400, "/api/v1/top?pid=1&pid=2", "twice"),
        (400, "/api/v1/top?pid=0-2147483647", "pid wants"),
        (400, "/api/v1/top?limit=-1", "limit"),
        (400, "/api/v1/top?by=colour", "function"),
        (400, "/api/v1/top?since=1m&until=2m", "^since is later than until"),
        (400, "/api/v1/top?since=99999999999999999999", "milliseconds"),
        (400, "/api/v1/top?comm=a%00b", "NUL"),
        (400, "/api/v1/query", "sql="),
        (400, "/debug/pprof/profile?seconds=601", "600"),
        (400, "/debug/pprof/profile?seconds=1&since=1m", "from now on"),
        (409, "/debug/pprof/profile?seconds=1", "pmcctl record"),
    ],
)
def test_a_bad_request_is_told_the_cure(web, status, target, cure):
    assert re.search(cure, web.refusal(status, target))


def test_sql_comes_in_any_of_four_ways(web):
    sql = "SELECT 1 + 1 AS n, 'é&\"' AS t, NULL AS z, x'ff' AS b, 0.5 AS r"
    row = {"n": 2, "t": 'é&"', "z": None, "b": "ff", "r": 0.5}
    wanted = {"columns": list(row), "rows": [row]}
    assert web.json("query", sql=sql) == wanted
    form = "sql=" + sql.replace("+", "%2B").replace("&", "%26").replace(" ", "+")
    for body in (sql, form, json.dumps({"sql": sql})):
        assert web.json("query", method="POST", body=body.encode()) == wanted
    assert web.json("query", sql="SELECT 1 AS n WHERE 0") == {"columns": ["n"], "rows": []}
    for bad in ("SELEC", "SELECT json('{')", "SELECT 1 a, 2 a", "SELECT 1; SELECT 2", "{", "1\0"):
        web.refusal(400, "/api/v1/query", method="POST", body=bad)


def test_sql_only_reads(stored, directory):
    copy = with_losses(stored, directory)
    copy.chmod(0o666)
    before = copy.read_bytes()
    with Web(copy) as web:
        for sql in (
            "DELETE FROM sample",
            "WITH x AS (SELECT 1) UPDATE recording SET name = 'x' RETURNING id",
            "DROP VIEW samples",
            "CREATE TEMP TABLE t (x)",
            f"ATTACH '{directory}/other.db' AS other",
            f"VACUUM INTO '{directory}/other.db'",
            "PRAGMA journal_mode = WAL",
            "BEGIN",
        ):
            assert "only read" in web.refusal(403, "/api/v1/query", sql=sql)
        assert "not authorized" in web.refusal(400, "/api/v1/query", sql="SELECT load_extension(1)")
    assert copy.read_bytes() == before and list(directory.iterdir()) == [copy]


def pprof(web, directory, query):
    """The samples of each function, as Go's tool reads them from the URL."""
    url = f"http://any:{web.token}@{web.host}:{web.port}/debug/pprof/profile?{query}"
    done = subprocess.run(
        ["go", "tool", "pprof", "-top", "-nodefraction=0", "-sample_index=samples", url],
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        env=environment(PPROF_TMPDIR=str(directory)),
    )
    assert done.returncode == 0, done.stderr
    rows = re.findall(r"(?m)^ *(\d+) .*% +(.+)$", done.stdout)
    return collections.Counter({name: int(count) for count, name in rows})


def test_pprof_reads_a_stored_range(web, stored, directory):
    *_, change = first_sample(stored, "spin_named")
    found = pprof(web, directory, f"recording=nightly&until={change}")
    assert found["three_parts"] == stored.rows()["three_parts"]["samples"]
    assert "spin_named" not in found
    assert b"spin_named" in gzip.decompress(web.request("/debug/pprof/profile", status=200).body)


def test_pprof_reads_the_next_seconds(daemon, spawn, directory):
    workload = spawn(build("ratio.c"), 200, "wait")
    daemon.detach("-p", workload.pid)
    daemon.record("--", build("ratio.c"), 1)
    with Web(daemon.db) as web:
        connection = web.connect()
        connection.request("GET", "/debug/pprof/profile?seconds=1", headers=web.authorization)
        # Sleeping, so its second has begun.
        wait_for(lambda: any(map(is_asleep, web.workers())), "the worker")
        workload.stdin.write("\n")
        assert b"three_parts" in gzip.decompress(connection.getresponse().read())
        workload = spawn(build("ratio.c"), -1, "wait")
        running = daemon.detach("-p", workload.pid)
        workload.stdin.write("\n")
        found = pprof(web, directory, "seconds=1")
        workload.kill()
    assert 0 < found.total() <= 1010 and found["three_parts"]
    assert found.total() < daemon.json("report", running)["samples"]


def is_asleep(pid):
    with open(f"/proc/{pid}/wchan") as file:
        return "nanosleep" in file.read()


def metrics(web):
    lines = web.request("/metrics", status=200).body.decode().splitlines()
    return {
        name: float(value)
        for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")
    }


def test_metrics_equal_the_database(web, stored):
    found = metrics(web)
    samples = dict(stored.sql("SELECT id, samples FROM recordings"))
    assert found['pmcd_samples_total{recording="3",name="nightly"}'] == samples[3]
    assert found[r'pmcd_samples_total{recording="1",name="a \"b\" \\ {c},d"}'] == samples[1]
    faults = stored.value("SELECT sum(value) FROM counts WHERE event = 'page-faults'")
    assert found['pmcd_events_total{recording="2",name="faults",event="page-faults"}'] == faults
    seconds = found['pmcd_event_seconds_total{recording="3",name="nightly",event="cpu-clock"}']
    assert seconds == stored.json("report")["total"] / 1e9
    assert found["pmcd_store_bytes"] >= stored.db.stat().st_size
    manual = (ROOT / "docs/http.md").read_text()
    names = re.findall(r"# TYPE (\w+)", web.request("/metrics").body.decode())
    assert set(names) == set(re.findall(r"`(pmcd_\w+)`", manual))


@pytest.mark.long
def test_promtool_accepts_the_metrics(stored, directory):
    promtool = ROOT / "build/promtool"
    with Web(with_losses(stored, directory)) as web:
        text = web.request("/metrics", status=200).body
    assert b"\npmcd_stored_losses{" in text
    done = subprocess.run([promtool, "check", "metrics"], input=text, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def shape(value):
    if isinstance(value, dict):
        return {key: shape(each) for key, each in value.items()}
    return [shape(each) for each in value] if isinstance(value, list) else None


def test_the_manuals_examples_run(web, directory):
    manual = (ROOT / "docs/http.md").read_text()
    examples = re.findall(r"(?s)```sh\n(.*?)```(?:\s*```json\n(.*?)```)?", manual)
    [helper] = [script for script, _ in examples if script.startswith("get()")]
    for script, shown in examples:
        output = subprocess.check_output(
            ["bash", "-euo", "pipefail", "-c", helper + script],
            cwd=directory,
            text=True,
            timeout=TIMEOUT,
            env=environment(URL=web.url, TOKEN=web.token, PPROF_TMPDIR=str(directory)),
        )
        assert output or script == helper
        if shown:
            last = json.loads(output[output.rfind("}\n{") + 1 :])
            assert shape(last) == shape(json.loads(shown)), script
    routes = re.findall(r'\{"(/[^"]+)",', (ROOT / "client/web/route.c").read_text())
    assert len(routes) > 10
    assert [route for route in routes if not any(route in text for text, _ in examples)] == []


def replay(web, target, variables):
    """As Infinity's backend parser would: the frame's fields, each with its type and values."""
    assert (target["type"], target["source"], target["parser"]) == ("json", "url", "backend")
    parameters = {
        each["key"]: Template(each["value"]).substitute(variables)
        for each in target["url_options"]["params"]
    }
    method = target["url_options"]["method"]
    answer = json.loads(web.request(target["url"], method, status=200, **parameters).body)
    rows = answer[target["root_selector"]]
    assert rows
    for column in target["columns"]:
        wanted = str if column["type"] == "string" else (int, float)
        assert isinstance(rows[0][column["selector"]], wanted), column
    return [{each["text"]: row[each["selector"]] for each in target["columns"]} for row in rows]


def test_each_grafana_panel_gets_its_fields(stored, directory):
    dashboard = json.loads((ROOT / "docs/examples/grafana.json").read_text())
    listed = {each["name"]: each for each in dashboard["templating"]["list"]}
    variables = {
        name: each["current"]["value"] for name, each in listed.items() if "current" in each
    }
    [(start, stop)] = stored.sql("SELECT started_ns, stopped_ns FROM recordings WHERE id = 3")
    variables.update(__from=start // MILLISECOND, __to=stop // MILLISECOND + 1)
    total = stored.json("report")["total"]
    [timeline], [top], [flame], [losses] = (panel["targets"] for panel in dashboard["panels"])
    kinds = [panel["type"] for panel in dashboard["panels"]]
    assert kinds == ["timeseries", "table", "flamegraph", "table"]

    def types(target):
        return {column["text"]: column["type"] for column in target["columns"]}

    with Web(with_losses(stored, directory)) as web:
        choices = replay(web, listed["recording"]["query"]["infinityQuery"], variables)
        assert choices[0] == {"__text": "3: nightly", "__value": "3"} and len(choices) == 2
        variables["recording"] = choices[0]["__value"]

        # Infinity makes series of long rows if they are in order, with one for a time and label.
        assert timeline["format"] == "timeseries"
        assert sorted(types(timeline).values()) == ["number", "string", "timestamp_epoch"]
        for by in listed["by"]["query"].split(","):
            rows = replay(web, timeline, {**variables, "by": by})
            times = [row["time"] for row in rows]
            assert times == sorted(times) and start - 10**9 < times[0] * MILLISECOND < stop
            assert len({(row["time"], row["series"]) for row in rows}) == len(rows)
            assert sum(row["value"] for row in rows) == total

        assert replay(web, top, variables)[0]["function"] == "three_parts"
        named = replay(web, top, {**variables, "comm": "<b>*"})
        assert named[0]["function"] == "spin_named"
        needed = {"level": "number", "value": "number", "self": "number", "label": "string"}
        assert types(flame) == needed
        assert check_tree(replay(web, flame, variables), total) == 0
        assert [row["reason"] for row in replay(web, losses, variables)] == ["ring", "down"]
