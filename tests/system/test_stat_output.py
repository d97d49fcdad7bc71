"""stat's repeats, times, separated fields and files."""

import csv
import json
import re
import signal
import statistics

import pytest

from support import harness

EVENTS = ["-e", "task-clock,page-faults"]


def test_repeats_give_the_mean_and_spread_of_their_recordings(daemon, directory):
    growing = (
        f"echo >>{directory}/runs; head -c $(wc -l <{directory}/runs)M /dev/zero | sort >/dev/null"
    )
    stat = daemon.json("stat", "-r", 4, *EVENTS, "--", "sh", "-c", growing)
    each = [
        total for (total,) in daemon.sql("SELECT total FROM events WHERE event = 'page-faults'")
    ]
    assert stat["recordings"] == [1, 2, 3, 4] and len(set(each)) > 1
    mean, deviation = statistics.mean(each), statistics.stdev(each)
    assert stat["totals"][1]["value"] == pytest.approx(mean, abs=0.5)
    assert stat["spread"]["page-faults"] == pytest.approx(
        {"stddev": deviation, "percent": 100 * deviation / 2 / mean}
    )
    text = daemon.run("stat", "-r", 2, *EVENTS, "--", "sh", "-c", "exit 3", status=3).stdout
    assert "Means of 2 runs" in text and re.search(r"page-faults .*± [\d.]+%", text)


def test_repeats_work_without_a_daemon(directory):
    client = harness.Client("--db", directory / "pmc.db")
    assert client.json("stat", "-r", 3, *EVENTS, "--", "true")["recordings"] == [1, 2, 3]


def test_a_signal_ends_the_repeats_and_shows_those_that_ran(daemon):
    client = daemon.start("stat", "--json", "-r", 100, *EVENTS, "--", "sleep", 0.2)
    harness.wait_for(lambda: len(daemon.json("list")["rows"]) > 1, "the second run")
    client.send_signal(signal.SIGINT)
    assert 2 <= len(json.loads(client.communicate()[0])["recordings"]) < 100


def test_a_command_has_wall_user_and_system_time(daemon):
    script = "sleep 0.2; awk 'BEGIN { for (i = 0; i < 3000000; i++); }'; times >&2"
    done = daemon.run("stat", "--json", *EVENTS, "--", "bash", "-c", script)
    stat = json.loads(done.stdout)
    own = [float(seconds) * 1e9 for seconds in re.findall(r"m([\d.]+)s", done.stderr)]
    assert stat["user_ns"] == pytest.approx(own[0] + own[2], abs=2e7)
    assert stat["system_ns"] == pytest.approx(own[1] + own[3], abs=2e7)
    assert stat["wall_ns"] > 2e8 + own[2] * 0.9
    assert re.search(
        r"s wall, [\d.]+ s user, [\d.]+ s system", daemon.run("stat", "--", "true").stdout
    )


def test_separated_fields_are_those_of_perf(daemon):
    def lines(*options, command=("true",)):
        return list(
            csv.reader(daemon.run("stat", "-x,", *options, "--", *command).stdout.splitlines())
        )

    clock, faults, missing = lines(*EVENTS, "--skip-unsupported", "-e", "nothing/a=1,b=2/")
    total = daemon.value("SELECT total FROM events WHERE event = 'page-faults'")
    assert clock[1:3] == ["msec", "task-clock"] and float(clock[0]) == pytest.approx(
        int(clock[3]) / 1e6, abs=0.1
    )
    assert (faults[:3], faults[4], faults[6]) == ([str(total), "", "page-faults"], "100.00", "/sec")
    assert missing[:3] == ["<not supported>", "", "nothing/a=1,b=2/"]
    assert lines(*EVENTS, "-r", 2)[0][3].endswith("%")
    assert re.fullmatch(r"true-\d+", lines(*EVENTS, "--by", "process")[0][0])
    timed = lines(*EVENTS, "-I", 50, command=("sleep", 0.2))
    assert {len(line) for line in timed} == {8} and 0 < float(timed[0][0]) < float(timed[-1][0])


@pytest.mark.parametrize("form", [[], ["--json"], ["-x;"]])
def test_a_file_gets_the_counts_and_the_command_keeps_its_output(daemon, directory, form):
    path = directory / "counts"
    done = daemon.run(
        "stat", "-o", path, *form, *EVENTS, "--", "sh", "-c", "echo own; exit 2", status=2
    )
    assert done.stdout == "own\n"
    assert "page-faults" in path.read_text() and "own\n" not in path.read_text()
    daemon.run("stat", "-o", path, "-e", "nothing", "--", "true", status=1)
    assert "page-faults" in path.read_text() and list(directory.iterdir()) == [path]
    assert "cannot write" in daemon.refusal("stat", "-o", "/dev/full", *form, *EVENTS, "--", "true")


@pytest.mark.parametrize(
    "options, words",
    [
        (["-r", "0", "true"], "-r"),
        (["-r", "2", "-a"], "repeats a command"),
        (["-r", "2", "-I", "100", "true"], "leave out -I"),
        (["-x,", "--json", "true"], "--json"),
        (["-M", "topdwn", "true"], "topdown"),
        (["-o", "x", "--detach", "-a"], "--detach"),
    ],
)
def test_options_that_do_not_go_together_are_refused(daemon, options, words):
    assert words in daemon.refusal("stat", *options, status=2)
