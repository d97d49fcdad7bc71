"""Kills, bad disks, damaged files and overload."""

import os
import signal
import sqlite3
import subprocess
import time

import pytest

from support.crowd import Crowd
from support.hard_cases import chain, plugin, put, release
from support.harness import Daemon, build, wait_for
from support.store import (
    EVERY_CHURN,
    check_whole,
    column,
    fill,
    inspector_held,
    persist,
    restless,
    steady,
    wait_for_log,
    wait_for_samples,
)

pytestmark = pytest.mark.root


def test_names_pending_at_a_kill_are_completed_where_files_remain(daemon, spawn, directory):
    by_perf = "--capture", "perf"  # or the kernel's names would not wait for the inspector
    daemon.record(*by_perf, "--", build("ratio.c"), 20)
    kept, replaced = put(chain("spin_a"), directory / "kept"), put(chain("spin_b"), directory / "b")
    shell = spawn(
        "sh", "-c", f"echo; read _; {kept}; {replaced}; head -c 1G /dev/zero >/dev/null; exec cat"
    )
    recording = daemon.detach(*by_perf, "-p", shell.pid)

    def leaves(client, module):
        return dict(
            client.sql(
                "SELECT function, count(*) FROM samples JOIN stacks k ON k.id = stack_id"
                " WHERE recording_id = ? AND module GLOB ? GROUP BY 1",
                recording,
                module,
            )
        )

    with inspector_held(daemon, "pmcd-names"):
        shell.stdin.write("\n")
        wait_for(lambda: daemon.sql("SELECT 1 FROM samples WHERE comm = 'head'"), "a commit")
        daemon.kill()
    assert all(name.startswith("kept+0x") for name in leaves(daemon, "kept"))
    assert len(leaves(daemon, "*kernel*")) == 1
    put(chain("spin_a"), replaced)

    with daemon.again() as second:
        wait_for(lambda: "spin_a" in leaves(second, "kept"), "the file's names")
        wait_for(lambda: len(leaves(second, "*kernel*")) > 1, "the kernel's names")
        assert second.stacks(recording).through("main", "outer", "spin_a").count > 25
    assert leaves(daemon, "b") and all(name.startswith("b+0x") for name in leaves(daemon, "b"))
    check_whole(daemon.db)


def test_samples_that_waited_for_rules_at_a_kill_are_counted_as_lost(daemon, spawn):
    daemon.record("--", build("ratio.c"), 20)
    with inspector_held(daemon, "pmcd-rules"):
        recording = daemon.detach("-p", restless(spawn).pid)
        wait_for(lambda: column(daemon, recording, "taken - samples - lost"), "samples to wait")
        daemon.kill()
    with daemon.again() as second:
        [(reason, count)] = second.sql("SELECT reason, count FROM losses WHERE unit = 'samples'")
        assert reason == "daemon-died" and count == column(second, recording, "lost") > 0
        check_whole(second.db)


def check_outage(daemon, spawn, begin, cause):
    """`begin` makes writing fail, and returns the function that ends that."""
    workload = steady(spawn)
    recording = daemon.detach("-p", workload.pid, "-F", 199)
    # What these begin during the outage must have its rows afterwards.
    churn = restless(spawn, *EVERY_CHURN)
    os.setpriority(os.PRIO_PROCESS, churn.pid, 5)
    sampled = daemon.detach("-p", churn.pid, "-F", 499)
    counted = int(
        daemon.run("stat", "--detach", "-p", churn.pid, "-I", 100, "--by", "thread").stdout
    )
    wait_for_samples(daemon, recording)
    end = begin()
    assert cause in wait_for(lambda: daemon.json("status")["store_error"], "the pause")
    assert "cannot write (" in daemon.log
    assert cause in daemon.refusal("record", "--", "true")
    assert daemon.json("report", recording)["samples"] > 0
    wait_for(lambda: all(each["lost"] for each in daemon.json("status")["running"][:2]), "shedding")
    lost, mended = daemon.json("status")["running"][0]["lost"], time.time_ns()
    end()

    wait_for_log(daemon, "writing works again")
    wait_for_samples(daemon, recording)
    wait_for_samples(daemon, sampled)
    wait_for_samples(daemon, counted, "counts")
    for each in (recording, sampled, counted):
        daemon.run("stop", each)
    status = daemon.json("status")
    shed = daemon.value("SELECT sum(count) FROM losses WHERE reason = 'store-failed'")
    assert not status["store_error"]
    assert (
        status["losses"]["store-failed"] == shed == daemon.value("SELECT sum(lost) FROM recordings")
    )
    assert daemon.json("report", recording, "--until", f"@{mended / 1e9:.6f}")["lost"] >= lost > 0
    missing = daemon.sql(
        "SELECT start_ns, end_ns FROM gaps WHERE recording_id = ? AND reason = 'not-stored'",
        recording,
    )
    within = "SELECT 1 FROM samples WHERE recording_id = ? AND time_ns > ? AND time_ns < ?"
    assert missing and not any(daemon.sql(within, recording, *gap) for gap in missing)
    assert daemon.json("report", recording)["gap_ns"] > 0
    assert daemon.stacks(recording).through("main", "work").count > 0.9 * column(
        daemon, recording, "samples"
    )
    check_whole(daemon.db)
    daemon.record("--", "true")


def test_a_full_disk_pauses_storing_and_the_loss_is_counted(spawn, small_disk):
    with Daemon(config="min_free = 0", db=small_disk / "pmc.db") as daemon:
        check_outage(daemon, spawn, lambda: fill(small_disk).unlink, "full")


def test_an_io_error_pauses_storing_and_the_loss_is_counted(spawn, unsteady):
    def begin():
        (unsteady.behind / "broken").touch()
        return (unsteady.behind / "broken").unlink

    with Daemon(config="min_free = 0", db=unsteady.path / "pmc.db") as daemon:
        check_outage(daemon, spawn, begin, "I/O error")


def test_the_socket_answers_while_the_disk_does_not(spawn, unsteady):
    with Daemon(config="min_free = 0", db=unsteady.path / "pmc.db") as daemon:
        recording = daemon.detach("-p", steady(spawn).pid, "-F", 199)
        unsteady.send_signal(signal.SIGSTOP)
        try:
            for _ in range(8):
                time.sleep(0.2)
                assert daemon.json("status")["running"][0]["id"] == recording
        finally:
            unsteady.send_signal(signal.SIGCONT)
        wait_for_samples(daemon, recording)
        assert daemon.json("stop")["lost"] == 0


def damage(db, table):
    """Overwrites the file's header, or the first page of a table."""
    page = 1
    if table:
        script = "PRAGMA wal_checkpoint(TRUNCATE); SELECT rootpage FROM sqlite_master WHERE name = "
        output = subprocess.check_output(
            ["sqlite3", "-cmd", ".timeout 9000", db, f"{script}'{table}'"]
        )
        page = int(output.split()[-1])
    with open(db, "r+b") as file:
        file.seek(16)
        size = int.from_bytes(file.read(2), "big")
        file.seek((page - 1) * size if table else 100)
        file.write(b"damage" * 100)


def set_aside(daemon):
    [path] = [path for path in daemon.directory.glob("pmc.db.corrupt-*") if path.name[-4] != "-"]
    assert "set aside" in daemon.log and path.name in daemon.log
    return path


def check_begun_anew(daemon, resumes):
    if resumes:
        [(recording,)] = wait_for(
            lambda: daemon.sql("SELECT id FROM recordings WHERE name = 'always'"), "it to resume"
        )
        wait_for_samples(daemon, recording)
        # Samples are committed without their names when the inspector is slow to start.
        wait_for(lambda: "three_parts" in daemon.rows("always"), "its names")
    daemon.record("--name", "after", "--", build("recursion.c"), 3, 100)
    assert daemon.stacks("after").through("main", *["descend"] * 3, "bottom").count > 25
    assert not daemon.sql("SELECT 1 FROM recordings WHERE name = 'before'")
    check_whole(daemon.db)


@pytest.fixture
def in_use(daemon, cgroup, spawn):
    daemon.record("--name", "before", "--", build("ratio.c"), 100)
    steady(spawn, cgroup=cgroup)
    persist(daemon, cgroup, "-F", 199, "--name", "always")
    return daemon


@pytest.mark.parametrize("table", [None, "recording", "sample"])
def test_a_database_found_corrupt_at_the_start_is_set_aside(in_use, table):
    in_use.close()
    damage(in_use.db, table)
    with in_use.again() as daemon:
        wait_for_log(daemon, "set aside")
        wait_for(lambda: daemon.run("list", status=None).returncode == 0, "a new database")
        check_begun_anew(daemon, resumes=table == "sample")
        assert b"damage" * 100 in set_aside(daemon).read_bytes()
        assert b"three_parts" in set_aside(daemon).read_bytes()


def test_corruption_that_the_writer_meets_is_set_aside(in_use):
    damage(in_use.db, "channel")
    in_use.run("record", "-e", "cpu-clock", "true", status=None)
    wait_for_log(in_use, "set aside")
    wait_for(lambda: in_use.run("list", status=None).returncode == 0, "a new database")
    check_begun_anew(in_use, resumes=True)
    assert b"damage" * 100 in set_aside(in_use).read_bytes()


def test_corruption_that_only_a_reader_meets_is_set_aside(daemon):
    daemon.record("--name", "before", "--", build("ratio.c"), 100)
    damage(daemon.db, "symbol")
    assert "damaged" in daemon.refusal("report")
    wait_for_log(daemon, "set aside")
    wait_for(lambda: daemon.run("list", status=None).returncode == 0, "a new database")
    check_begun_anew(daemon, resumes=False)
    assert b"damage" * 100 in set_aside(daemon).read_bytes()


@pytest.mark.parametrize("how", ["removed", "renamed"])
def test_a_database_taken_from_under_the_daemon_is_begun_anew(in_use, how):
    for path in in_use.directory.glob("pmc.db*"):
        path.unlink() if how == "removed" else path.rename(path.with_name(f"old-{path.name}"))
    wait_for(lambda: in_use.run("list", status=None).returncode == 0, "a new database")
    check_begun_anew(in_use, resumes=True)
    if how == "renamed":
        old = sqlite3.connect(in_use.directory / "old-pmc.db")
        assert old.execute("SELECT name FROM recordings").fetchall() == [("before",), ("always",)]
        old.close()


def test_a_dead_file_server_costs_only_its_own_files_names(daemon, spawn, unsteady):
    put(plugin("spin_b"), unsteady.behind / "remote.so")
    loader = spawn(build("hard/loader.c"), "wait", unsteady.path / "remote.so")
    release(loader)
    unsteady.send_signal(signal.SIGSTOP)
    try:
        healthy = steady(spawn)
        recording = daemon.detach("-p", f"{loader.pid},{healthy.pid}", "-F", 499)
        release(loader)
        wait_for_samples(daemon, recording)
        assert daemon.json("stop")["lost"] == 0
        assert daemon.stacks().through("main", "work", "three_parts").whole().count > 10
        assert daemon.rows("--by", "module")["remote.so"]["samples"] > 10
        assert "spin_b" not in daemon.rows()
        daemon.record("--", build("recursion.c"), 3, 100)
        assert daemon.stacks().through("main", *["descend"] * 3, "bottom").count > 25
        # The leak check at exit must stop every thread, and one is waiting for the server.
        if "address" not in os.environ.get("SANITIZE", ""):
            daemon.close()
    finally:
        unsteady.send_signal(signal.SIGCONT)


def test_overload_is_shed_and_counted_while_the_socket_answers(daemon, spawn):
    pages = 30000
    workloads = [spawn(build("faults.c"), pages, "wait") for _ in range(3)]
    pids = ",".join(str(workload.pid) for workload in workloads)
    recording = daemon.detach("-p", pids, "-e", "page-faults", "-c", 1)
    # However fast the machine, a daemon that gets no CPU at all falls behind.
    daemon.freeze()
    release(workloads[0])
    for workload in workloads[1:]:
        workload.stdin.write("\n")
    daemon.process.send_signal(signal.SIGCONT)
    while (status := daemon.json("status"))["running"]:
        assert status["running"][0]["id"] == recording
    [(taken, samples, lost)] = daemon.sql("SELECT taken, samples, lost FROM recordings")
    assert samples > 0 and lost > 0 and 3 * pages <= taken < 3 * pages + 200
    assert daemon.value("SELECT sum(count) FROM losses WHERE unit = 'samples'") == lost
    assert status["losses"]["ring-full"] > 0
    check_whole(daemon.db)


def test_status_answers_among_200_unruly_clients(daemon, spawn):
    recording = daemon.detach("-p", steady(spawn).pid, "-F", 199)
    with Crowd(daemon, 200) as crowd:
        for _ in range(10):
            rounds = crowd.rounds
            wait_for(lambda: crowd.rounds > rounds, "the crowd to act")
            status = daemon.json("status")
            assert status["clients"] > 100 and status["running"][0]["id"] == recording
    wait_for(lambda: daemon.json("status")["clients"] == 1, "the clients to be dropped")
    assert daemon.json("stop")["lost"] == 0
