"""The command line: statuses, views, filters, and life without a daemon."""

import csv
import datetime
import io
import json
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.harness import NOBODY, Client, Daemon, as_user, build, environment, program, wait_for


@pytest.fixture(scope="module")
def recorded():
    """ratio, and then recursion under a shell of its own, each on a known CPU."""
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    with Daemon() as daemon:
        daemon.record(
            "--name",
            "both",
            "--label",
            'team=a "b"',
            "--",
            "sh",
            "-c",
            f"taskset -c {first} {build('ratio.c')} 300; "
            f"sh -c 'taskset -c {last} {build('recursion.c')} 5 300; true'; true",
        )
        yield daemon


def leaves(client, *filters):
    return {"three_parts", "bottom"} & client.rows(*filters).keys()


def test_filters(recorded):
    [(pid, ended, cgroup)] = recorded.sql(
        "SELECT pid, ended_ns, cgroup FROM processes WHERE comm = 'ratio'"
    )
    inner, outer = recorded.sql(
        """SELECT p.pid, g.pid FROM processes c JOIN processes p
        ON p.id = c.parent_id JOIN processes g ON g.id = p.parent_id WHERE c.comm = 'recursion'"""
    )[0]
    unix = f"@{ended // 10**9}.{ended % 10**9:09}"
    zone = datetime.timezone(datetime.timedelta(hours=-7))
    iso = datetime.datetime.fromtimestamp(ended / 1e9, zone).isoformat(" ")
    first, second, both = {"three_parts"}, {"bottom"}, {"three_parts", "bottom"}
    for filters, expected in [
        (["both"], both),
        (["--pid", pid], first),
        (["--tid", pid], first),
        (["--under", inner], second),
        (["--under", outer], both),
        (["--comm", "rec*"], second),
        (["--until", unix], first),
        (["--since", unix], second),
        (["--since", iso], second),
        (["--since", "1h"], both),
        (["--until", "1h"], set()),
        (["--event", "CPU-clock"], both),
        (["--cgroup", cgroup], both),
        (["--cgroup", "/none/*"], set()),
        (["--cpu", 999], set()),
        (["--pid", pid, "--comm", "rec*"], set()),
    ]:
        assert leaves(recorded, *filters) == expected, filters
    assert "bottom" in leaves(recorded, "--cpu", max(os.sched_getaffinity(0)))
    assert "passes the filter" in recorded.run("report", "--comm", "nobody").stderr
    assert "it has cpu-clock" in recorded.refusal("report", "--event", "cycles")
    assert [row["comm"] for row in recorded.json("ps", "--comm", "rec*")["rows"]] == ["recursion"]


@pytest.mark.parametrize(
    "by, name",
    [
        ("function", "bottom"),
        ("module", "ratio"),
        ("comm", "ratio"),
        ("process", "recursion"),
        ("thread", "ratio"),
        ("cpu", str(max(os.sched_getaffinity(0)))),
        ("cgroup", None),
    ],
)
def test_every_grouping_adds_up(recorded, by, name):
    report = recorded.json("report", "--by", by)
    assert report.keys() >= {"recording", "event", "unit", "total", "samples", "lost", "truncated"}
    assert report["total"] == sum(row["self"] for row in report["rows"])
    assert report["samples"] == sum(row["samples"] for row in report["rows"])
    name = name or recorded.value("SELECT cgroup FROM processes WHERE comm = 'ratio'")
    assert recorded.rows("--by", by)[name]["samples"] > 250
    assert re.search(rf"\d%.* {re.escape(name)}$", recorded.run("report", "--by", by).stdout, re.M)


def test_limit(recorded):
    assert [row["name"] for row in recorded.json("report", "--limit", 2)["rows"]] == [
        "bottom",
        "three_parts",
    ]
    assert "more; --limit 0 shows all" in recorded.run("report", "--limit", 2).stdout
    assert "_start" in recorded.run("report", "--limit", 0).stdout


def test_the_socket_and_the_file_give_the_same_answers(recorded):
    for command in (
        ["report"],
        ["ps"],
        ["list"],
        ["list", "--json"],
        ["export", "--format=folded"],
        ["query", "SELECT * FROM stacks"],
    ):
        assert (
            Client("--db", recorded.db).run(*command).stdout == recorded.run(*command).stdout != ""
        )
    by_variable = Client().run("list", env=environment(PMCD_SOCKET=str(recorded.socket)))
    assert "both" in by_variable.stdout


def test_export_to_a_file_and_by_weight(recorded, directory):
    target = directory / "out.folded"
    target.write_text("old")
    recorded.refusal("export", "--format", "folded", "-o", target, "none")
    assert target.read_text() == "old"
    recorded.run("export", "--format", "folded", "-o", target)
    assert target.read_text() == recorded.run("export", "--format", "folded").stdout
    assert os.listdir(directory) == ["out.folded"]
    assert recorded.stacks("--weight").count == recorded.json("report")["total"]
    assert "No space left" in recorded.refusal("export", "--format", "folded", "-o", "/dev/full")


def test_json_drops_no_column_for_its_name(recorded):
    statement = "SELECT 1 AS id, 2 AS id"
    assert "rename one with AS" in recorded.refusal("query", "--json", statement)
    assert recorded.run("query", "--csv", statement).stdout == "id,id\n1,2\n"


def test_query_formats(recorded):
    statement = (
        "SELECT 1 AS i, 2.5 AS r, NULL AS n, 'a,\"b\"' || char(10, 27) AS t, x'00ff' AS b,"
        " '=1+1' AS f, labels ->> 'team' AS l FROM recordings"
    )
    assert recorded.json("query", statement) == {
        "columns": list("irntbfl"),
        "rows": [
            {
                "i": 1,
                "r": 2.5,
                "n": None,
                "t": 'a,"b"\n\x1b',
                "b": "00ff",
                "f": "=1+1",
                "l": 'a "b"',
            }
        ],
    }
    assert list(csv.reader(io.StringIO(recorded.run("query", "--csv", statement).stdout)))[1] == [
        "1",
        "2.5",
        "",
        'a,"b"\n\x1b',
        "00ff",
        "'=1+1",
        'a "b"',
    ]
    assert r'a,"b"\x0a\x1b' in recorded.run("query", statement).stdout
    assert "no such table: absent" in recorded.refusal("query", "SELECT * FROM absent")
    many = """WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 200000)
              SELECT * FROM n"""
    assert recorded.run("query", "--csv", many).stdout.split()[1:] == list(
        map(str, range(1, 200001))
    )


def test_several_events_are_never_added_together(daemon):
    daemon.record("-e", "cpu-clock,page-faults", "--", build("faults.c"), 50000)
    text = daemon.run("report").stdout
    assert "\ncpu-clock: " in text and "\npage-faults: " in text
    assert "choose another with --event" in daemon.run("report", "--json").stderr
    report = daemon.json("report", "--event", "page-faults")
    assert report["unit"] == "count"
    assert report["total"] == daemon.value(
        "SELECT sum(weight) FROM samples WHERE event = 'page-faults'"
    )


def test_the_commands_status_is_passed_on(daemon, directory):
    assert daemon.record("--", "sh", "-c", "cat; exit 7", status=7, input="through") == "through"
    daemon.record("--", "sh", "-c", "kill -TERM $$", status=143)
    assert daemon.sql("SELECT exit_code FROM processes WHERE parent_id IS NULL") == [(7,), (143,)]
    assert "command not found" in daemon.refusal("record", "--", "no-such-program", status=127)
    assert "Permission denied" in daemon.refusal("record", "--", "/etc/passwd", status=126)
    script = directory / "script"
    script.write_text("#!/no/such/interpreter\n")
    script.chmod(0o755)
    assert "interpreter" in daemon.run("record", "--", script, status=127).stderr
    assert len(daemon.json("list")["rows"]) == 2


def test_a_command_does_not_run_if_it_cannot_be_measured(daemon, directory):
    daemon.refusal("record", "-e", "nonsense", "--", "touch", directory / "ran")
    assert not (directory / "ran").exists()


def test_the_command_inherits_nothing_of_ours(daemon):
    probe = ["sh", "-c", "ls /proc/self/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status"]
    assert daemon.record("--", *probe) == subprocess.check_output(probe, text=True)


def test_the_ways_a_recording_ends(daemon, spawn):
    def reason():
        return daemon.json("list")["rows"][-1]["end_reason"]

    daemon.record("-p", os.getpid(), "--duration", "100ms")
    assert reason() == "its duration passed"
    assert daemon.value("SELECT stopped_ns - started_ns FROM recordings") >= 100e6
    daemon.record("-p", spawn("sh", "-c", "echo; sleep 0.5").pid)
    assert reason() == "its targets ended"
    daemon.record("--duration", "50ms", "--", "sh", "-c", "sleep 0.4; exit 5", status=5)
    assert reason() == "its duration passed"
    daemon.detach("--", "sh", "-c", "exec sleep 0.2 >/dev/null 2>&1")
    assert wait_for(reason, "the end") == "its targets ended"
    for ending in (lambda client: client.send_signal(signal.SIGINT), lambda _: daemon.run("stop")):
        client = daemon.start("record", "-p", os.getpid())
        wait_for(lambda: daemon.json("status")["running"], "the start")
        ending(client)
        assert client.wait(30) == 0 and reason() == "it was stopped"


def test_a_terminal_gets_progress_and_ctrl_c_reaches_the_command(daemon):
    pid, terminal = pty.fork()
    if pid == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execv(daemon.command[0], [*daemon.command, "record", "--", build("ratio.c"), "20000"])
    screen = b""
    while not re.search(rb"recording 1: .*samples, 0 lost\r", screen):
        screen += os.read(terminal, 4096)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 130
    os.close(terminal)
    assert daemon.rows()["three_parts"]["samples"] > 100


@pytest.mark.parametrize(
    "arguments, words",
    [
        ([], "name a command"),
        (["reprot"], "the nearest is 'report'"),
        (["record"], "name what to"),
        (["record", "-a", "-p", 1], "two targets"),
        (["record", "-a", "-F", "fast"], "whole number"),
        (["record", "-a", "-F", 9, "-c", 9], "not both"),
        (["record", "-a", "--duration", "1x"], "30s"),
        (["record", "-a", "--call-graph", "lbr"], "dwarf|fp|none"),
        (["record", "-p"], "needs a value"),
        (["record", "-a", "--label", "x"], "KEY=VALUE"),
        (["report", "--since", "soon"], "03:12"),
        (["report", "--by", "colour"], "function|module"),
        (["list", "--csv"], "no option --csv"),
        (["report", "a", "b"], "unexpected argument 'b'"),
        (["delete"], "needs REC"),
        (["export"], "--format"),
        (["--socket", "s", "list"], "not both"),
    ],
)
def test_wrong_usage(directory, arguments, words):
    assert words in Client("--db", directory / "db").refusal(*arguments, status=2)
    assert not os.listdir(directory)


def test_help_and_version():
    overview = Client().run("--help").stdout
    commands = re.findall(r"^  ([a-z]+)  ", overview, re.M)
    assert {"record", "stop", "list", "status", "report", "ps", "query", "export"} <= set(commands)
    for command in commands:
        assert Client().run(command, "--help").stdout.startswith(f"Usage: pmcctl {command} ")
    version = Client().run("--version").stdout.split()[1]
    assert subprocess.check_output([program("pmcd"), "--version"], text=True) == f"pmcd {version}\n"
    assert "--socket" in subprocess.check_output([program("pmcd"), "--help"], text=True)


def test_a_named_socket_is_never_replaced_by_a_private_daemon(directory):
    client = Client("--socket", directory / "sock", cwd=directory)
    assert "no daemon listens" in client.refusal("record", "--", "true")
    assert not os.listdir(directory)


def without_daemon(directory, prefix=()):
    """An empty /run hides any real daemon of this machine."""
    hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /run && exec "$@"', "-"]
    return Client(prefix=[*hide, *prefix], cwd=directory, db=directory / "pmc.db")


@pytest.mark.root
def test_no_daemon_is_needed(directory):
    client = without_daemon(directory)
    assert "no ./pmc.db" in client.refusal("report")
    assert "needs a daemon" in client.refusal("record", "-a", "--detach")
    assert "no daemon listens" in client.refusal("status")
    for number in (1, 2):
        done = client.run("record", "--json", "--", "sh", "-c", f"{build('ratio.c')} >/dev/null")
        assert "recording to ./pmc.db with a private pmcd" in done.stderr
        assert json.loads(done.stdout)["id"] == number
    assert client.stacks().through("main", "work", "three_parts").count > 100
    assert client.db.stat().st_mode & 0o777 == 0o600


@pytest.mark.root
def test_an_ordinary_user_needs_no_daemon(directory):
    client = without_daemon(directory, as_user(NOBODY))
    paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    if paranoid > 2:
        assert "perf_event_paranoid" in client.run("record", "true", status=1).stderr
        return
    notices = client.run("record", "--", "sh", "-c", f"{build('ratio.c')}; exit 4", status=4).stderr
    assert ("user space only" in notices) == (paranoid == 2)
    stacks = client.stacks()
    assert stacks.through("main", "work", "three_parts").whole().count > 100
    assert client.json("list")["rows"][0]["owner_uid"] == NOBODY
    assert client.json("ps")["rows"][0]["exit_code"] == 4
