"""Recordings that outlive the daemon."""

import json
import os
import time

import pytest

from support.harness import Client, Daemon, wait_for
from support.store import (
    SECOND,
    check_whole,
    column,
    gaps,
    persist,
    steady,
    wait_for_samples,
    wait_for_state,
)

pytestmark = pytest.mark.root


def moment(ns):
    return f"@{ns // SECOND}.{ns % SECOND:09d}"


@pytest.mark.parametrize("end", [Daemon.close, Daemon.kill], ids=["sigterm", "sigkill"])
def test_a_persistent_recording_resumes_as_it_was(daemon, cgroup, spawn, end):
    workload = steady(spawn, cgroup=cgroup)
    recording = persist(daemon, cgroup, "-F", 499, "--name", "always", "--label", "rack=7")
    other = daemon.detach("-p", workload.pid, "-F", 99)
    wait_for_samples(daemon, recording)
    facts = "SELECT id, name, target, started_ns, labels, persistent, events FROM recordings"
    before = daemon.sql(facts), daemon.sql(
        "SELECT recording_id, event, unit, frequency, period FROM events"
    )
    end(daemon)
    down = time.time_ns()
    assert [row["state"] for row in Client("--db", daemon.db).json("list")["rows"]] == (
        ["paused", "stopped"] if end is Daemon.close else ["interrupted"] * 2
    )
    old = column(daemon, recording, "samples")
    time.sleep(0.2)

    up = time.time_ns()
    with daemon.again() as second:
        wait_for_samples(second, recording)
        assert (
            second.sql(facts),
            second.sql("SELECT recording_id, event, unit, frequency, period FROM events"),
        ) == before
        assert column(second, recording, "state") == "running"
        assert column(second, other, "state") == (
            "stopped" if end is Daemon.close else "interrupted"
        )
        assert [each["id"] for each in second.json("status")["running"]] == [recording]
        total = second.json("stop", "always")["samples"]

        [(start, stop)] = gaps(second, "paused")
        assert down - 3 * SECOND < start <= down and stop >= up
        within = "SELECT count(*) FROM samples WHERE recording_id = ? AND time_ns BETWEEN ? AND ?"
        assert second.value(within, recording, start + 1, stop - 1) == 0

        whole = second.json("report", recording)
        earlier = second.json("report", recording, "--until", moment(down))
        later = second.json("report", recording, "--since", moment(up))
        assert (whole["samples"], whole["gap_ns"]) == (total, stop - start)
        assert (earlier["samples"], earlier["gap_ns"]) == (old, down - start)
        assert (later["samples"], later["gap_ns"]) == (total - old, stop - up)
        assert "work" in second.rows(recording, "--since", moment(up))
        assert "not measured" in second.run("report", recording).stdout
        assert second.json("report", recording, "--pid", workload.pid)["samples"] == total
        check_whole(second.db)
    with daemon.again() as third:
        assert third.json("status")["running"] == []
        assert column(third, recording, "state") == "stopped"


def test_counting_resumes_too(daemon):
    recording = int(
        daemon.run("stat", "--persist", "-C", 0, "-e", "cpu-clock", "-I", "50ms").stdout
    )
    wait_for_samples(daemon, recording, "counts")
    daemon.close()
    time.sleep(0.2)
    with daemon.again() as second:
        wait_for_samples(second, recording, "counts")
        second.run("stop")
        [(start, stop)] = gaps(second, "paused")
        measured = column(second, recording, "stopped_ns - started_ns") - (stop - start)
        # A CPU's clock runs whether or not it is busy.
        assert second.value("SELECT sum(value) FROM counts") == pytest.approx(measured, rel=0.1)
        assert second.value("SELECT min(value) FROM counts") >= 0
        check_whole(second.db)


def test_it_waits_for_its_cgroup_and_says_so(daemon, cgroup, spawn):
    recording = persist(daemon, cgroup, "-F", 499)
    cgroup.rmdir()
    wait_for_state(daemon, recording, "paused")
    assert "cgroup" in column(daemon, recording, "end_reason")
    daemon.close()
    with daemon.again() as second:
        [waiting] = wait_for(lambda: second.json("status")["running"], "it to be listed")
        assert (waiting["id"], waiting["state"]) == (recording, "paused")
        cgroup.mkdir()
        steady(spawn, cgroup=cgroup)
        wait_for_samples(second, recording)
        assert column(second, recording, "state") == "running"
        assert not column(second, recording, "end_reason")
        assert len(gaps(second, "paused")) == 1


def test_a_paused_recording_keeps_its_name_until_it_is_stopped(daemon, cgroup):
    recording = persist(daemon, cgroup, "--name", "always")
    cgroup.rmdir()
    wait_for_state(daemon, recording, "paused")
    assert "always" in daemon.refusal("record", "-p", os.getpid(), "--name", "always")
    assert "stop it first" in daemon.refusal("delete", recording)
    assert daemon.json("stop", "always")["state"] == "stopped"
    cgroup.mkdir()
    daemon.close()
    with daemon.again() as second:
        assert second.json("status")["running"] == []
        assert column(second, recording, "state") == "stopped"


def test_a_duration_runs_on_while_the_daemon_is_down(daemon, cgroup):
    long = persist(daemon, cgroup, "--duration", "4s")
    short = persist(daemon, cgroup, "--duration", "1500ms")
    daemon.close()
    assert daemon.sql("SELECT state FROM recordings") == [("paused",)] * 2
    time.sleep(1.5)
    up = time.time_ns()
    with daemon.again() as second:
        for recording in (short, long):
            wait_for_state(second, recording, "stopped")
        assert column(second, short, "stopped_ns") < up
        # On a crowded machine the other can be over as well by the time that the daemon is back.
        for _, resumed in gaps(second, "paused"):
            assert column(second, long, "stopped_ns - started_ns") >= 3.9 * SECOND
            assert column(second, long, "stopped_ns") - resumed < 3.7 * SECOND
        assert (
            gaps(second, "paused")
            or time.time_ns() > column(second, long, "started_ns") + 4 * SECOND
        )


def test_a_private_daemon_leaves_it_paused(daemon, cgroup):
    recording = persist(daemon, cgroup)
    daemon.close()
    Client("--db", daemon.db).record("--", "true")
    assert column(daemon, recording, "state") == "paused"
    with daemon.again() as second:
        wait_for_state(second, recording, "running")
        assert json.loads(column(second, recording, "notices")) == []


def test_only_what_outlives_a_reboot_can_persist(daemon, directory):
    for target in (["-p", os.getpid()], ["-t", os.getpid()], ["true"], ["-a", "--", "true"]):
        done = daemon.run("record", "--persist", *target, status=None)
        assert done.returncode != 0 and "--persist" in done.stderr
    done = Client("--db", directory / "db").run("record", "--persist", "-a", status=None)
    assert done.returncode != 0 and "daemon" in done.stderr
    assert daemon.json("list")["rows"] == []
