"""What perf's users type either works or is answered with our way."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support.harness import Client, build, release, wait_for


def test_perfs_own_commands_work(directory):
    client = Client(cwd=directory)
    said = client.run("record", "-q", "-g", "-o", "a.db", "--", build("ratio.c"), 1).stderr
    assert said == ""
    text = client.run("report", "-i", "a.db", "--stdio", "--no-children", "-n").stdout
    assert re.search(r"SHARE +SAMPLES +MODULE +FUNCTION\n.* three_parts\n", text)
    assert " _start\n" not in text and "cycles;" not in text
    for theirs, ours in (("dso", "module"), ("comm,sym", "comm,function"), ("pid", "process")):
        wanted = client.json("report", "--db", "a.db", "--by", ours)
        assert client.json("report", "-i", "a.db", "--sort", theirs) == wanted


def test_the_highest_rate_is_the_kernels(daemon):
    highest = int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
    daemon.record("-F", "max", "--call-graph", "none", "--", "true")
    # The kernel lowers its limit when sampling takes long.
    assert highest / 2 <= 10**9 / daemon.value("SELECT period FROM events") <= 1.01 * highest


def test_a_delay_leaves_out_the_start(daemon, directory):
    os.mkfifo(directory / "go")
    script = f"{build('recursion.c')} 3 1; read x <{directory}/go; {build('ratio.c')} 1; exit 7"
    with daemon.start("record", "-e", "cpu-clock", "-D", 1000, "--", "sh", "-c", script) as record:
        wait_for(lambda: daemon.sql("SELECT 1 FROM recordings WHERE state = 'running'"), "it")
        (directory / "go").write_text("\n")
        record.communicate()
    assert record.returncode == 7
    assert "three_parts" in daemon.rows() and "bottom" not in daemon.rows()
    assert daemon.value("SELECT args FROM processes WHERE comm = 'sh' LIMIT 1").endswith("exit 7")
    assert "within the delay" in daemon.run("record", "-D", "1m", "true", status=1).stderr


@pytest.mark.parametrize(
    "typed, advice",
    [
        ("script", "export --format perf-script"),
        ("flamegraph", "export -o flame.svg"),
        ("trace", "--syscalls"),
        ("report -g", "--tree"),
        ("report --children", "TOTAL"),
        ("report -S main", "--focus"),
        ("record --all-user true", ":u"),
        ("record -m 8 true", "leave it out"),
        ("stat -A true", "--by cpu"),
        ("reprot", "the nearest is 'report'"),
        ("report --tre3", "the nearest is --tree"),
    ],
)
def test_the_rest_is_answered(typed, advice):
    assert advice in Client().refusal(*typed.split(), status=2)


def test_only_a_near_name_is_suggested(daemon):
    assert "nearest" not in daemon.refusal("record", "-e", "malloc", "true")
    assert "'page-faults'" in daemon.refusal("record", "-e", "page-fautls", "true")
    assert "nearest" not in daemon.refusal("frobnicate", status=2)
    assert "nearest" not in daemon.refusal("report", "--frobnicate", status=2)


def test_a_short_form_that_release_1_took_still_works(daemon):
    daemon.record("--na", "short", "--", "sleep", "0.1")
    assert daemon.json("report", "short", "--e", "cpu-clock", "--co", "sleep")["recording"] == 1


def test_an_exports_format_follows_from_its_name(daemon, directory):
    daemon.record(build("ratio.c"), 1)
    for name, form in (
        ("x.svg", "svg"),
        ("x.pb.gz", "pprof"),
        ("default.pgo", "pprof"),
        ("x.folded", "folded"),
        ("x.speedscope.json", "speedscope"),
        ("x.firefox.json", "firefox"),
        ("callgrind.out.1", "callgrind"),
    ):
        daemon.run("export", "-o", directory / name)
        daemon.run("export", "-o", directory / "named", "--format", form)
        assert (directory / name).read_bytes() == (directory / "named").read_bytes()
    assert "does not tell" in daemon.refusal("export", "-o", directory / "x.json", status=2)


def test_delete_takes_several_and_goes_on_after_a_failure(daemon):
    for _ in range(4):
        daemon.record("true")
    daemon.run("delete", 1, 2)
    assert "no recording '9'" in daemon.run("delete", 9, 4, status=1).stderr
    assert [row["id"] for row in daemon.json("list")["rows"]] == [3]


@pytest.mark.long
def test_long_work_shows_progress_only_on_a_terminal(daemon):
    slow = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
    daemon.reload("query_time = 2s\n")
    command = shlex.join([*daemon.command, "query", slow])
    shown = subprocess.run(["script", "-qc", command, "/dev/null"], capture_output=True).stdout
    assert re.match(rb"\x1b\[K\w+: 1s\r.*\x1b\[Kpmcctl: ", shown, re.S), shown
    assert "query_time" in daemon.refusal("query", slow)


@pytest.mark.long
def test_an_older_daemon_is_not_asked_what_it_would_ignore(directory):
    socket = directory / "sock"
    command = [release(1) / "pmcd", "--socket", socket, "--db", directory / "db"]
    with subprocess.Popen([*command, "--config", "/dev/null"], stderr=subprocess.DEVNULL) as old:
        try:
            client = Client("--socket", socket)
            wait_for(lambda: not client.run("status", status=None).returncode, "the daemon")
            client.record(build("ratio.c"), 1)
            assert "three_parts" in client.run("report", "--tree").stdout
            assert "three_parts" in client.run("diff", 1, 1).stdout
            for arguments in (
                ("report", "--service", "x"),
                ("report", "--since", "+1s"),
                ("report", "--by", "comm,function"),
                ("list", "--label", "a=b"),
                ("stat", "--under", old.pid),
            ):
                assert "too old" in client.refusal(*arguments)
        finally:
            old.terminate()
