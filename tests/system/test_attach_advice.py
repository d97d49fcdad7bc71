"""What a recording says when it misses the work, or cannot attach. Each cure is then followed."""

import os
import re
import signal

import pytest

from support.harness import Daemon, build, children, program, wait_for

pytestmark = pytest.mark.root


@pytest.fixture
def master(spawn):
    """A process that only waits, with two busy children and, below a third, a busy grandchild."""
    work = f"nice {build('ratio.c')} -1"
    script = f"{work} & {work} & ({work} & echo; wait) & wait"
    process = spawn("sh", "-c", script, start_new_session=True)
    wait_for(lambda: len(children(process.pid)) == 3, "its children")
    yield process
    os.killpg(process.pid, signal.SIGKILL)


def test_children_that_are_not_measured_are_counted_and_the_cure_works(daemon, master):
    notice = "3 children that it already has are not measured (4 processes"
    brief = ("--duration", "50ms")
    assert notice in daemon.run("stat", "-p", master.pid, *brief).stdout
    told = daemon.run("record", "-e", "cpu-clock", "-p", master.pid, *brief).stderr
    report = daemon.run("report", status=None)
    assert notice in told and notice in report.stdout
    assert "idle" not in told + report.stderr and "children" in report.stderr

    recording = daemon.detach(*re.search(r"(--under) (\d+)", told).groups())
    sampled = "SELECT count(DISTINCT pid) FROM samples WHERE recording_id = ? AND comm = 'ratio'"
    wait_for(lambda: daemon.value(sampled, recording) == 3, "samples of all three")
    assert daemon.json("stop")["notices"] == []

    daemon.record("-p", master.pid, "--follow", "threads", *brief)
    assert daemon.value("SELECT notices FROM recordings ORDER BY id DESC LIMIT 1") == "[]"


def test_the_client_is_no_missed_child(daemon, spawn):
    record = f"{program('pmcctl')} --socket {daemon.socket} record -e cpu-clock -p $$ -- true"
    assert spawn("sh", "-c", f"{record}; echo $?").words == ["0"]
    assert daemon.value("SELECT notices FROM recordings") == "[]"


def test_an_empty_recording_gets_advice_that_fits_it(daemon, spawn):
    sleeper = spawn(build("ratio.c"), 1, "wait")

    def advice(*arguments):
        daemon.record(*arguments)
        assert daemon.value("SELECT sum(samples) FROM recordings") == 0
        return daemon.run("report", status=None).stderr

    busy = ("--", build("ratio.c"), 20)
    assert "--only" in advice("--only", "nothing*", *busy)
    assert "page-faults occurred too rarely" in advice("-e", "page-faults", "-c", 10**9, *busy)
    assert "-p measures all threads" in advice("-t", sleeper.pid, "-F", 1, "--duration", "10ms")


@pytest.mark.parametrize(
    "command",
    [
        ("record", "-e", "cpu-clock"),
        ("record", "-e", "cpu-clock,page-faults"),
        ("stat", "-e", "task-clock,page-faults"),
    ],
    ids=["one event", "two events", "counting"],
)
def test_a_refusal_for_descriptors_names_a_limit_that_is_enough(spawn, command):
    start = (*command, "--detach", "-p", spawn(build("crowd.c"), 400).pid)

    def limited(most):
        return Daemon(prefix=("prlimit", f"--nofile={most}"))

    with limited(400) as daemon:
        refusal = daemon.refusal(*start)
    need = re.search(r"402 threads .* needs a limit of (\d+) .* and has 400;", refusal)
    assert need, refusal
    with limited(need[1]) as daemon:
        daemon.run(*start)
    with limited(int(0.9 * int(need[1])) - 100) as daemon:
        assert "too few descriptors" in daemon.refusal(*start)
