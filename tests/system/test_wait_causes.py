"""Why threads wait: the states of a wait, who ended it, and --min-wait."""

import shutil
import sys

import pytest

from support.harness import Client, wait_for
from support.incidents import OFF, by_leaf, first_row, incidents, locks, quota, step

pytestmark = pytest.mark.root
LONG = pytest.mark.long
BOTH_WAYS = pytest.mark.parametrize("least", [(), ("--min-wait", "1ms")], ids=["all", "min-wait"])
WAITS = ("-e", "off-cpu")


@BOTH_WAYS
def test_a_starved_thread_is_runnable_for_as_long_as_the_kernel_says(daemon, spawn, least):
    workload = spawn(incidents(), "starved", 800)
    recording = daemon.detach(*WAITS, *least, "-p", workload.pid)
    [waited_us] = step(workload)
    daemon.run("stop", recording)
    stacks = daemon.stacks(*OFF, "--weight").through("starved")
    # What comes before and after its loop is not in the kernel's figure.
    within = stacks.where(lambda frames: not {"ready", "await_test", "announce"} & set(frames))
    for_cpu = within.where(lambda frames: frames[-1] in ("[runnable]", "[preempted]"))
    assert for_cpu.count == pytest.approx(1000 * int(waited_us), rel=0.1)
    assert within.where(lambda frames: frames[-1] == "[sleeping]").count < 0.4 * for_cpu.count
    row = first_row(daemon, "--focus", "answer_request")
    assert (row["name"], row["waits_in"]) == ("answer_request", "[runnable]")


@pytest.mark.alone
@BOTH_WAYS
def test_throttled_time_is_the_cgroups(daemon, spawn, least):
    workload = spawn("chrt", "--batch", 0, "taskset", "-c", 0, incidents(), "throttled", 100)
    with quota(workload.pid, 10) as throttled:
        recording = daemon.detach(*WAITS, *least, "-p", workload.pid)
        step(workload)
        daemon.run("stop", recording)
        assert by_leaf(daemon)["[throttled]"] == pytest.approx(throttled(), rel=0.1, abs=0.1e9)
    assert first_row(daemon, "--focus", "crunch")["waits_in"] == "[throttled]"


@BOTH_WAYS
@pytest.mark.parametrize(
    "language", ["c", pytest.param("python", marks=LONG), pytest.param("java", marks=LONG)]
)
def test_the_holder_of_a_lock_comes_first_among_the_wakers(daemon, spawn, language, least):
    workload = spawn(*locks(language, "lock"))
    recording = daemon.detach("--off-cpu", *least, "-p", workload.pid)
    step(workload)
    daemon.run("stop", recording, status=None)  # the C program exits, which may have ended it
    wait_for(lambda: daemon.value("SELECT state FROM recordings") == "stopped", "its end")
    # A JVM's idle threads are woken by timers, all the time.
    row = first_row(daemon, *OFF, "--wakers", *(("--comm", "reader") if language == "java" else ()))
    if language == "python" and sys.version_info >= (3, 13):  # where each waits for the one ahead
        row = daemon.rows(*OFF, "--wakers", "--waiters", "--frames", "app")["rebuild_index"]
    assert row["name"] == ("shop.Locks.rebuildIndex" if language == "java" else "rebuild_index")
    assert daemon.sql("SELECT events FROM recordings") == [("cpu-clock,off-cpu",)]
    assert daemon.value("SELECT samples FROM recordings") == daemon.value(
        "SELECT count(*) FROM samples"
    )


def test_wakers_in_sql_and_in_a_copy(daemon, directory):
    pid = int(daemon.record(*WAITS, "--", *locks("c", "lock"), input="\n"))
    woken = """SELECT s.waker_tid, count(*) FROM samples s JOIN stacks own ON own.id = s.stack_id
               JOIN stacks waker ON waker.id = s.waker_stack_id
               WHERE own.folded LIKE '%;look_up;%'
               AND waker.folded LIKE '%;rebuild_index;%' GROUP BY 1"""
    [(waker, count)] = daemon.sql(woken)
    assert waker == pid and 10 <= count <= 60
    marks = """SELECT DISTINCT k.function FROM samples s JOIN stacks k ON k.id = s.stack_id
               WHERE waker_stack_id IS NOT NULL"""
    assert daemon.sql(marks) == [("[sleeping]",)]
    readers = ("--comm", "reader")
    assert daemon.json("report", "--wakers", *readers)["total"] == pytest.approx(
        by_leaf(daemon, *readers)["[sleeping]"], rel=0.1
    )

    daemon.run("export", "-o", directory / "copy.db")
    copy = Client("--db", directory / "copy.db", db=directory / "copy.db")
    assert copy.rows("--wakers") == daemon.rows("--wakers") and copy.sql(woken) == [(waker, count)]
    assert copy.value("SELECT samples FROM recordings") == daemon.value(
        "SELECT samples FROM recordings"
    )


def test_a_timer_and_an_outsider_are_named_as_such(daemon, spawn, directory):
    """Though the timer's interrupt hits one of the target's threads, which shares the only CPU."""
    teller = shutil.copy("/bin/sh", directory / "teller")
    workload = spawn("taskset", "-c", 0, "sh", "-c", f"exec {incidents()} starved 300")
    recording = daemon.detach(*WAITS, "--under", workload.pid)
    spawn(teller, "-c", f"echo >/proc/{workload.pid}/fd/0; echo").wait()
    workload.stdout.readline()
    daemon.run("stop", recording)
    rows = daemon.rows("--wakers", "--tid", workload.pid)
    assert set(rows) == {"[timer]", "[process teller]"}
    assert not daemon.value("SELECT count(*) FROM processes WHERE comm = 'teller'")


def test_short_waits_are_weighed_and_long_ones_are_exact(daemon, spawn):
    workload = spawn(incidents(), "chatter", 50000)
    recording = daemon.detach(*WAITS, "--min-wait", "200us", "-p", workload.pid)
    off_us, naps_us = map(int, step(workload))
    daemon.run("stop", recording)
    stacks = daemon.stacks(*OFF, "--weight", "--tid", workload.pid)
    naps, short = stacks.through("chatter", "nap"), stacks.through("chatter", "pass_on")
    # A wait whose end the kernel did not tell of has its length, but no stack.
    cut = stacks.count - stacks.whole().count
    assert 0.95 * 1000 * naps_us - cut < naps.count < 1.05 * 1000 * naps_us
    assert cut < 0.02 * stacks.count + naps.count / 3
    # The kernel's clock gives a thread part of each switch, which is about as long as these waits.
    assert 0.5 < short.count / (1000 * (off_us - naps_us)) < 1.5
    assert daemon.value("SELECT samples FROM recordings") < 50000
    assert daemon.sql("SELECT taken - samples, lost FROM recordings") == [(0, 0)]


def test_what_cannot_be_had_is_said(daemon):
    daemon.record(*WAITS, "--no-wakers", "--", "sleep", "0.01")
    assert "has no wakers" in daemon.refusal("report", "--wakers")
    assert "[runnable]" in by_leaf(daemon)
    assert "off-cpu" in daemon.refusal("report", "--wakers", "--event", "cycles", status=2)
    refused = daemon.refusal("record", "--min-wait", "1ms", "--capture", "perf", "--", "true")
    assert "--min-wait needs BPF" in refused
    assert "the longest is 1s" in daemon.refusal("record", "--min-wait", "2s", "--", "true")
