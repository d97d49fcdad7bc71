"""record --syscalls, and a tracepoint's filter and fields."""

import json
import re
import subprocess

import pytest

from support import users
from support.harness import Daemon, as_user
from support.incidents import first_row, incidents

pytestmark = pytest.mark.root
ACCESS = ("-e", "syscalls:sys_enter_access")


def test_slow_io_comes_first_and_the_counts_are_perfs(daemon, directory):
    command = (incidents(), "slow-io", 50)
    daemon.run("record", "--syscalls", "--", *command, cwd=directory)
    row = first_row(daemon)
    assert row["name"] == "save_order" and row["waits_in"] in ("[fdatasync]", "[pwrite64]")
    calls = daemon.rows("--by", "syscall")
    assert (calls["fdatasync"]["samples"], calls["fdatasync"]["errors"]) == (50, 0)
    assert daemon.stacks().through("check_config").through("[access]", "[ENOENT]").count > 0
    assert daemon.rows("--by", "function,syscall")["save_order / fdatasync"]["samples"] == 50
    pairs = daemon.run("report", "--by", "function,syscall", "--limit", 0).stdout
    assert re.search(r" 50 +fdatasync +[^\s\[]+ +save_order\n", pairs)
    assert re.search(
        r"CALLS +ERRORS +TOTAL +MEDIAN +99% +WORST", daemon.run("report", "--by", "syscall").stdout
    )

    lengths = sorted(
        weight
        for weight, in daemon.sql(
            "SELECT weight FROM samples JOIN stacks k ON k.id = stack_id"
            " WHERE function = '[fdatasync]'"
        )
    )
    figures = [calls["fdatasync"][key] for key in ("total", "median_ns", "p99_ns", "worst_ns")]
    assert figures == [sum(lengths), lengths[24], lengths[49], lengths[49]]

    trace = ["perf", "trace", "-s", "--", *map(str, command)]
    summary = subprocess.run(trace, cwd=directory, capture_output=True, text=True).stderr
    theirs = {
        name: (int(count), int(errors))
        for name, count, errors in re.findall(r"(?m)^ +(\w+) +(\d+) +(\d+) +[\d.]+ ", summary)
    }
    assert theirs["access"][1] >= 100
    assert {name: (row["samples"], row["errors"]) for name, row in calls.items()} == theirs


@pytest.mark.parametrize("target", ["-p", "-t", "-G"])
def test_only_the_target_is_traced_with_all_that_it_starts(daemon, cgroup, spawn, target):
    script = "echo; read line; /bin/sh -c 'cd /nowhere' 2>&-; cd /nowhere 2>&-; echo; read line"
    workload, outsider = spawn("sh", "-c", script), spawn("sh", "-c", script)
    (cgroup / "cgroup.procs").write_text(str(workload.pid))
    recording = daemon.detach("-e", "syscall", target, cgroup if target == "-G" else workload.pid)
    for each in workload, outsider:
        each.stdin.write("\n")
        each.stdout.readline()
    daemon.run("stop", recording)
    assert daemon.rows("--by", "syscall")["chdir"]["errors"] == (1 if target == "-t" else 2)


def test_a_glob_a_filter_and_fields(daemon, directory):
    command = ("--", incidents(), "slow-io", 5)
    fields = ("--fields", "mode,count,filename")
    events = ("-e", "syscalls:sys_enter_[ap][cw][cr][ei][st][se]*,sched:sched_process_exec")
    daemon.record(*events, *fields, *command, cwd=directory)
    assert "syscalls:sys_enter_pwrite64" in daemon.value("SELECT events FROM recordings")
    written = daemon.sql("SELECT fields FROM samples WHERE event LIKE '%pwrite64'")
    assert [json.loads(text) for text, in written] == [{"count": 65536}] * 5
    by_name = ("--event", "sched:sched_process_exec", "--by", "field:filename")
    assert list(daemon.rows(*by_name)) == [incidents()]
    rows = daemon.json("report", "--event", ACCESS[1])["rows"]
    assert "access" in rows[0]["name"] and not [row for row in rows if "{" in row["name"]]

    for condition, count in ("count == 65536", 5), ("count < 100", 0):
        writes = ("-e", "syscalls:sys_enter_pwrite64", "--filter", condition)
        daemon.record(*writes, *command, cwd=directory)
        assert daemon.json("report")["samples"] == count
        assert daemon.json("stat", *writes, *command)["rows"][0]["value"] == count


def test_a_hostile_text_in_a_field_stays_one_value(daemon, directory):
    name = directory / 'a","mode":"\\b\x1b'
    name.symlink_to("/bin/true")
    daemon.record("-e", "sched:sched_process_exec", "--fields", "filename,pid", "--", name)
    shown = str(name).replace("\x1b", "\\x1b")
    assert json.loads(daemon.value("SELECT fields FROM samples"))["filename"] == shown
    assert list(daemon.rows("--by", "field:filename")) == [shown]
    assert list(daemon.rows("--by", "field:mode")) == ["[none]"]


@pytest.mark.parametrize(
    "options, said",
    [
        ((*ACCESS, "--filter", "mode >"), "refuses the filter"),
        ((*ACCESS, "--filter", 'filename == "/etc"'), "follow a pointer"),
        ((*ACCESS, "--filter", 'mode.ustring ~ "*"'), "follow a pointer"),
        ((*ACCESS, "--fields", "mood"), "no field 'mood' .*; use .*filename, mode"),
        (("--fields", "mode"), "are for tracepoints"),
        (("-e", "nothing:*"), "no tracepoint matches"),
        (("-e", "syscalls:*"), r"matches \d+ tracepoints"),
        (("--syscalls", "--call-graph", "fp"), "--syscalls needs BPF"),
        (("--syscalls", "-C", 0), "use -a"),
    ],
)
def test_bad_requests_are_explained(daemon, options, said):
    assert re.search(said, daemon.refusal("record", *options, "--", "true"))


def test_who_may_trace():
    with Daemon(config=users.OPEN) as daemon:
        confined = users.client(daemon, users.ALICE)
        for option in "--syscalls", "--heap", "--min-wait=1ms", "--event=uprobe:/bin/true:main":
            assert "no permission" in confined.refusal("record", option, "--", "true")
        member = users.client(
            daemon, [*as_user(users.BOB)[:2], f"--regid={users.GROUP}", "--clear-groups"]
        )
        member.run("record", "--syscalls", "--", "true")
        for option in "--fields=mode", "--filter=mode > 0":
            assert "root alone" in member.refusal("record", *ACCESS, option, "--", "true")
