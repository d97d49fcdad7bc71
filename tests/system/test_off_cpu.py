"""record --off-cpu, judged by the workloads' own clocks, so that load cannot upset it."""

import os
import re
import signal
import time
from pathlib import Path

import pytest

from support.harness import CAPTURE, NOBODY, Client, Daemon, as_user, build, wait_for
from support.web import Web

pytestmark = pytest.mark.root
OFF = ("--event", "off-cpu")
SECOND = 10**9
SPAN = "SELECT stopped_ns - started_ns FROM recordings WHERE id = ?"
WAITED = "SELECT total(weight) FROM samples WHERE recording_id = ? AND event = 'off-cpu'"
CUTS = """SELECT DISTINCT k.truncation FROM samples s JOIN stacks k ON k.id = s.stack_id
          WHERE s.event = 'off-cpu' AND s.comm = 'blocked' AND s.pid = ?"""


def step(workload, lines=1):
    """Lets it go on, and returns the times that it prints, in nanoseconds."""
    workload.stdin.write("\n")
    return [1000 * int(word) for _ in range(lines) for word in workload.stdout.readline().split()]


def await_rest(workload, state="S"):
    def states():
        tasks = Path(f"/proc/{workload.pid}/task").iterdir()
        return {(task / "stat").read_text().rsplit(") ", 1)[1][0] for task in tasks}

    wait_for(lambda: states() == {state}, "all of its threads to block")


@pytest.fixture
def waits(spawn):
    def start(*arguments):
        workload = spawn(build("waits.c"), *arguments)
        await_rest(workload)
        return workload

    return start


def test_waits_match_the_clock_and_all_time_is_accounted_for(daemon):
    printed = daemon.record("--off-cpu", "--", build("waits.c"), "sleep", 30, input="\n").split()
    pid, longer, shorter, wall = int(printed[0]), *(1000 * int(word) for word in printed[1:])
    rows = daemon.rows(*OFF)
    assert rows["sleep_long"]["total"] == pytest.approx(longer, rel=0.02)
    assert rows["sleep_short"]["total"] == pytest.approx(shorter, rel=0.03)
    off = daemon.stacks(*OFF, "--tid", pid).through("main", "sleep_in_turn")
    on = daemon.stacks("--weight", "--event", "cpu-clock").through("main", "sleep_in_turn")
    assert on.count + off.count == pytest.approx(wall, rel=0.05)
    assert off.through("sleep_long").where(lambda frames: frames[-1] == "[sleeping]").count > 0.9e9
    assert daemon.value("SELECT count(*) FROM stacks WHERE truncation = 'blocked-before'") == 0
    assert daemon.sql("SELECT taken - samples, lost FROM recordings") == [(0, 0)]
    assert daemon.value("SELECT total FROM events WHERE event = 'off-cpu'") == daemon.value(
        WAITED, 1
    )


@pytest.mark.alone
def test_sleeps_of_30_and_10_ms_are_three_to_one(daemon):
    # With a real-time priority it has a CPU as soon as it wakes.
    command = ["chrt", "--fifo", 1, build("waits.c"), "sleep", 25]
    daemon.record("--off-cpu", "--", *command, input="\n")
    rows = daemon.rows(*OFF)
    assert rows["sleep_long"]["total"] / rows["sleep_short"]["total"] == pytest.approx(3, rel=0.1)


def test_preemption_is_told_from_sleep(daemon, waits):
    workload = waits("contend", 200)
    recording = daemon.detach("--off-cpu", "-p", workload.pid)
    stood_by = sum(step(workload, lines=2))
    daemon.run("stop", recording)
    spinning = daemon.stacks(*OFF).through("spin_contended")
    assert stood_by > 0.2e9
    assert spinning.where(lambda frames: frames[-1] == "[preempted]").count == pytest.approx(
        stood_by, rel=0.1
    )
    assert spinning.where(lambda frames: frames[-1] != "[preempted]").count < 0.05 * stood_by
    assert {frames[-1] for frames, _ in daemon.stacks(*OFF, "--comm", "echo")} == {"[sleeping]"}


# With -a, each switch of every other test would compete for the rings and for unwind rules.
@pytest.mark.parametrize("target", ["-p", pytest.param("-a", marks=pytest.mark.alone), "-G"])
def test_each_target_and_a_thread_that_never_runs(daemon, cgroup, waits, target):
    workload, outsider = waits("sleep", 10), waits("sleep", 10)
    (cgroup / "cgroup.procs").write_text(str(workload.pid))
    what = {"-p": [workload.pid], "-a": [], "-G": [cgroup]}[target]
    # Small samples, so that whatever else the machine does cannot fill the rings.
    recording = daemon.detach("--off-cpu", "--call-graph", "dwarf,2048", target, *what)
    longer, shorter, _ = step(workload)
    daemon.run("stop", recording)
    span = daemon.value(SPAN, recording)

    rows = daemon.rows(*OFF, "--pid", workload.pid)
    assert rows["sleep_long"]["total"] == pytest.approx(longer, rel=0.05)
    assert rows["sleep_short"]["total"] == pytest.approx(shorter, rel=0.05)
    [(frames, blocked)] = daemon.stacks(*OFF, "--pid", workload.pid, "--comm", "blocked")
    is_read = CAPTURE == "bpf" and target != "-a"  # which the tests keep from reading memory
    assert re.search("pause|__syscall_cancel_arch", ";".join(frames)) and frames[-1] == "[sleeping]"
    assert ("block_for_ever" in frames, frames[1] != "[truncated]") == (is_read, is_read)
    assert blocked == pytest.approx(span, rel=0.05)
    assert daemon.sql(CUTS, workload.pid) == [(None if is_read else "blocked-before",)]
    assert bool(daemon.stacks(*OFF, "--pid", outsider.pid)) == (target == "-a")


def test_only_the_chosen_threads_wait(daemon, waits):
    workload = waits("sleep", 2)
    by_id = daemon.detach("--off-cpu", "-t", workload.pid)
    by_name = daemon.detach("-e", "off-cpu", "-p", workload.pid, "--only", "block*")
    step(workload)
    for recording, name in ((by_id, "waits"), (by_name, "blocked")):
        daemon.run("stop", recording)
        assert set(daemon.rows(recording, *OFF, "--by", "thread")) == {name}


def test_a_long_wait_shows_while_it_lasts_and_ends_with_its_thread(daemon, waits):
    workload, other = waits("sleep", 1), waits("sleep", 1)
    recording = daemon.detach("-e", "off-cpu", "-p", f"{workload.pid},{other.pid}")
    wait_for(lambda: daemon.value(WAITED, recording), "a slice of the waits")
    workload.kill()
    workload.wait()
    gone = time.time_ns()
    later = "SELECT count(*) FROM samples WHERE pid = ? AND time_ns > ?"
    wait_for(lambda: daemon.value(later, other.pid, gone + 10**8), "a later slice")
    daemon.run("stop", recording)
    assert daemon.value(later, workload.pid, gone + 10**8) == 0


def test_a_thread_that_leaves_the_cgroup_stops_waiting(daemon, cgroup, waits):
    leaver, stayer = waits("sleep", 1), waits("sleep", 1)
    home = next(
        line[3:] for line in Path("/proc/self/cgroup").read_text().split() if line[:3] == "0::"
    )
    for workload in (leaver, stayer):
        (cgroup / "cgroup.procs").write_text(str(workload.pid))
    recording = daemon.detach("-e", "off-cpu", "-G", cgroup)
    Path(f"{cgroup.parents[1]}{home}/cgroup.procs").write_text(str(leaver.pid))
    gone = time.time_ns()
    step(leaver)
    daemon.run("stop", recording)
    later = "SELECT DISTINCT pid FROM samples WHERE time_ns > ?"
    assert daemon.sql(later, gone) == [(stayer.pid,)]


@pytest.mark.parametrize("then", ["wakes", "stays"])
def test_lost_switches_invent_no_time(daemon, waits, then):
    workload = waits("flood", 10000)
    recording = daemon.detach("-e", "off-cpu", "--call-graph", "dwarf,2048", "-p", workload.pid)
    step(workload)
    await_rest(workload)
    daemon.freeze()
    step(workload, lines=2)
    await_rest(workload)
    os.kill(daemon.pid, signal.SIGCONT)
    resumed = time.time_ns()
    if then == "wakes":
        wait_for(lambda: daemon.value(WAITED, recording), "the ring to be drained")
        workload.stdin.write("\n")
    later = "SELECT count(DISTINCT tid) FROM samples WHERE time_ns > ?"
    wait_for(lambda: daemon.value(later, resumed) == 3, "the blocked threads to show again")
    daemon.run("stop", recording)

    assert daemon.value("SELECT sum(count) FROM losses WHERE reason = 'ring-full'") > 5000
    assert daemon.sql("SELECT taken - samples - lost FROM recordings") == [(0,)]
    assert daemon.stacks("--tid", workload.pid).count < daemon.value(SPAN, recording) - 0.3e9
    # Nobody saw where the second wait began, but the thread that never moved keeps its stack.
    since = ("--since", f"@{resumed / 1e9:.6f}")
    assert not daemon.stacks(*since).through("first_wait")
    still = daemon.stacks(*since, "--comm", "blocked")
    assert still.through("block_for_ever").count == still.count > 0


@pytest.mark.parametrize("follow, threads", [("all", 3), ("none", 2)])
def test_a_thread_that_began_while_switches_were_lost_is_counted(daemon, waits, follow, threads):
    workload = waits("late", 10000)
    options = ("-e", "off-cpu", "--call-graph", "dwarf,2048", "--follow", follow)
    recording = daemon.detach(*options, "-p", workload.pid)
    daemon.freeze()
    step(workload, lines=2)
    await_rest(workload)
    os.kill(daemon.pid, signal.SIGCONT)
    later = "SELECT count(DISTINCT tid) FROM samples WHERE time_ns > ?"
    settled = time.time_ns() + SECOND
    wait_for(lambda: daemon.value(later, settled) >= threads, "the blocked threads to show")
    daemon.run("stop", recording)

    assert daemon.value("SELECT sum(count) FROM losses WHERE reason = 'ring-full'") > 5000
    assert daemon.value(later, settled) == threads


def window(since, until):
    return [
        word
        for flag, time_ns in (("--since", since), ("--until", until))
        for word in (flag, f"@{time_ns // SECOND}.{time_ns % SECOND:09d}")
    ]


def test_the_truncated_share_is_by_weight(daemon, waits):
    workload = waits("sleep", 10)
    recording = daemon.detach("-e", "off-cpu", "--capture", "perf", "-p", workload.pid)
    step(workload)
    daemon.run("stop", recording)
    tree = daemon.run("report", "--tree", "--min", 0).stdout
    in_header = float(re.search(r"truncated \(([\d.]+)%\)", tree)[1])
    in_tree = sum(map(float, re.findall(r"([\d.]+)%.* \[truncated\]", tree)))
    assert in_header == pytest.approx(in_tree, abs=0.16) and in_header > 49
    report = daemon.json("report")
    assert report["truncated_weight"] == daemon.stacks().through("[truncated]").count


@pytest.mark.parametrize("threads", [2000, pytest.param(10000, marks=pytest.mark.long)])
def test_any_window_has_the_time_that_was_waited_in_it(daemon, cgroup, spawn, directory, threads):
    workload = spawn(build("sleepers.c"), threads - 1, 0)
    (cgroup / "cgroup.procs").write_text(str(workload.pid))
    await_rest(workload)
    recording = daemon.detach("-e", "off-cpu", "-G", cgroup)
    began = (time.time_ns() // SECOND + 1) * SECOND
    later = "SELECT count(DISTINCT tid) FROM samples WHERE time_ns > ?"
    wait_for(lambda: time.time_ns() > began + SECOND, "a whole second")
    wait_for(lambda: daemon.value(later, began) == threads, "a slice of every wait")
    daemon.run("stop", recording)

    for since, length in ((0, SECOND), (SECOND // 3, SECOND // 2), (SECOND // 2, 1000), (-1, 2)):
        chosen = window(began + since, began + since + length)
        assert daemon.json("report", *chosen)["total"] == threads * length
    chosen = window(began + SECOND // 4, began + SECOND // 2)
    assert daemon.stacks(*chosen).count == threads * SECOND // 4
    daemon.run("export", "--format", "db", "-o", directory / "part", *chosen)
    assert Client("--db", directory / "part").json("report")["total"] == pytest.approx(
        threads * SECOND // 4, rel=0.001
    )
    with Web(daemon.db) as web:
        steps = web.rows("timeline", step="100ms", since=chosen[1], until=chosen[3])
    assert [row["value"] for row in steps] == [threads * ms * 10**6 for ms in (50, 100, 100)]


def test_waits_last_until_the_recording_ends_however_long_stopping_takes(daemon, spawn):
    workload = spawn(build("sleepers.c"), 300, 0)
    await_rest(workload)
    recording = daemon.detach("-e", "off-cpu", "-p", workload.pid)
    daemon.run("stop", recording)
    [(shortest,)] = daemon.sql(
        "SELECT min(weight) FROM (SELECT sum(weight) AS weight FROM samples GROUP BY tid)"
    )
    # No two samples have the same time, so they end up to a nanosecond a thread apart.
    assert shortest == pytest.approx(daemon.value(SPAN, recording), abs=301)


def test_a_wait_that_was_stored_late_is_in_its_own_window(daemon, waits):
    workload = waits("sleep", 1)
    recording = daemon.detach("-e", "off-cpu", "-p", workload.pid)
    daemon.freeze()
    frozen = time.time_ns()
    time.sleep(1.2)
    os.kill(daemon.pid, signal.SIGCONT)
    daemon.run("stop", recording)
    assert daemon.json("report", *window(frozen, frozen + 10**8))["total"] == 2 * 10**8


@pytest.mark.parametrize(
    "events", ["off-cpu", pytest.param("cpu-clock,off-cpu", marks=pytest.mark.long)]
)
def test_a_lost_wait_counts_once_at_its_time_and_has_a_true_cure(daemon, spawn, events):
    def switches():
        paths = Path(f"/proc/{workload.pid}/task").glob("*/status")
        text = "".join(path.read_text() for path in paths)
        return sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", text)))

    def halt():
        os.kill(workload.pid, signal.SIGSTOP)
        await_rest(workload, "T")
        return switches()

    workload = spawn(build("sleepers.c"), 20, 1000)
    before = halt()
    recording = daemon.detach("-e", events, "-p", workload.pid)
    daemon.freeze()
    frozen = time.time_ns()
    os.kill(workload.pid, signal.SIGCONT)
    wait_for(lambda: switches() > before + 30000, "more switches than two rings hold")
    made = halt() - before
    halted = time.time_ns()
    os.kill(daemon.pid, signal.SIGCONT)
    daemon.run("stop", recording)

    report = daemon.json("report", *OFF)
    kept = daemon.value("SELECT count(*) FROM samples WHERE event = 'off-cpu'")
    # The clock's own lost samples are at most one for each millisecond that the threads ran.
    paths = Path(f"/proc/{workload.pid}/task").glob("*/schedstat")
    ticks = sum(int(path.read_text().split()[0]) for path in paths) / 1e6 if "," in events else 0
    assert report["lost"] <= made + ticks
    assert made / 4 < made - kept <= report["lost"] + 50
    # Of the ring's silence, nobody can tell which part the threads were stopped for.
    assert daemon.json("report", *OFF, *window(frozen, halted))["lost"] > 0
    advice = daemon.run("report", *OFF).stderr
    assert "record fewer threads" in advice and "lower -F" not in advice


def test_the_flat_report_points_to_the_tree(daemon):
    daemon.record("--off-cpu", "--", build("waits.c"), "sleep", 2, input="\n")
    report = daemon.run("report").stdout
    assert "cpu-clock: " in report and "off-cpu: " in report and "--event off-cpu --tree" in report
    assert "sleep_long" in daemon.run("report", *OFF, "--tree").stdout


def test_refusals(daemon):
    assert "not with -C" in daemon.refusal("record", "--off-cpu", "-e", "cpu-clock", "-C", 0)
    assert "is for record" in daemon.refusal("stat", "-e", "off-cpu", "--", "true")
    assert "--off-cpu" in daemon.refusal("stat", "--off-cpu", "--", "true", status=2)
    assert daemon.value("SELECT count(*) FROM recordings") == 0


def test_a_confined_user_is_refused():
    with Daemon(config="allow_users = yes\n") as daemon:
        user = Client("--socket", daemon.socket, prefix=as_user(NOBODY), cwd="/")
        for option in (["--off-cpu"], ["-e", "off-cpu"]):
            assert "no permission for 'off-cpu'" in user.refusal("record", *option, "--", "true")
        assert daemon.value("SELECT count(*) FROM recordings") == 0
