"""A loss belongs to the time when it happened, and not to when it was noticed or stored."""

import os
import signal
import time

import pytest

from support import harness
from support.harness import build, wait_for
from support.store import SECOND, check_whole, steady, wait_for_samples


def window(since, until):
    return "--since", f"@{since / SECOND:.6f}", "--until", f"@{until / SECOND:.6f}"


def cpu_ns(pid):
    return time.clock_gettime_ns((~pid << 3) | 2)


def spend(workload, ns):
    """Waits until it has run for so long."""
    enough = cpu_ns(workload.pid) + ns
    wait_for(lambda: cpu_ns(workload.pid) > enough, "the workload to run")


@pytest.mark.parametrize(
    "goes_on", [True, pytest.param(False, marks=pytest.mark.long)], ids=["runs on", "falls idle"]
)
def test_what_a_full_ring_lost_is_in_the_window_of_the_stall(daemon, spawn, goes_on):
    """If it falls idle, no further record tells of the loss."""
    workload = steady(spawn)
    os.sched_setaffinity(workload.pid, [min(os.sched_getaffinity(0))])
    recording = daemon.detach("-F", 1999, "-p", workload.pid)
    wait_for_samples(daemon, recording)
    frozen = time.time_ns()
    daemon.freeze()
    spend(workload, SECOND if harness.CAPTURE == "perf" else 3 * SECOND)
    if not goes_on:
        workload.send_signal(signal.SIGSTOP)
    thawed = time.time_ns()
    daemon.thaw()
    lost = wait_for(lambda: daemon.json("report")["lost"], "the loss to be stored")
    during = daemon.json("report", *window(frozen, thawed))
    # Some of it lies between our signal and the daemon's first read.
    assert during["lost"] > 500 and during["lost"] > lost / 2
    half = (
        max(daemon.sql("SELECT time_ns FROM samples WHERE time_ns < ?", thawed))[0] + thawed
    ) // 2
    for part in ((frozen, half), (half, thawed)):
        assert daemon.json("report", *window(*part))["lost"] > during["lost"] / 4
    daemon.run("stop")
    check_whole(daemon.db)

    stall, earlier = window(frozen, thawed), window(frozen - 60 * SECOND, frozen)
    for base, other, side in ((stall, earlier, "before"), (earlier, stall, "after")):
        base = [word.replace("--", "--base-") for word in base]
        assert f"of the samples {side} were lost" in daemon.run("diff", *base, *other).stderr


def test_a_loss_at_the_very_end_is_inside_the_recording(daemon, spawn):
    workload = spawn(build("ratio.c"), 700 if harness.CAPTURE == "perf" else 2500, "wait")
    recording = daemon.detach("-F", 1999, "-p", workload.pid)
    os.sched_setaffinity(workload.pid, [min(os.sched_getaffinity(0))])
    daemon.freeze()
    workload.communicate("\n")
    daemon.thaw()
    ended = "SELECT started_ns, stopped_ns, lost FROM recordings WHERE stopped_ns AND id = ?"
    [(started, stopped, lost)] = wait_for(lambda: daemon.sql(ended, recording), "its end")
    assert daemon.json("report", *window(started, stopped - 1000))["lost"] == lost > 0
