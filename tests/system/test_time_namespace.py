"""The kernel stamps records with its own clock, whatever a time namespace shows the daemon."""

import time

import pytest

from support.harness import Client, Daemon, build, wait_for

pytestmark = pytest.mark.root
SECOND = 10**9


def shifted(monotonic, boottime):
    return ["unshare", "-T", "-f", f"--monotonic={monotonic}", f"--boottime={boottime}"]


def back_to_zero(clock):
    return -int(time.clock_gettime(clock))


@pytest.fixture(params=["ahead", "behind"])
def namespace(request):
    """A function, so that what was started before it is called is older than the boot there."""
    if request.param == "ahead":
        return lambda: shifted(86400, 3 * 86400)
    return lambda: shifted(back_to_zero(time.CLOCK_MONOTONIC), back_to_zero(time.CLOCK_BOOTTIME))


def check_samples_since(client, before):
    [(count, first, last)] = client.sql("SELECT count(*), min(time_ns), max(time_ns) FROM samples")
    assert count > 50 and before <= first < last <= time.time_ns()
    assert client.stacks().through("main", "work", "three_parts").whole().count > count / 2


def test_a_private_daemon_samples_at_true_times(namespace, directory):
    db, ratio = directory / "pmc.db", build("ratio.c")
    client = Client("--db", db, db=db, prefix=namespace())
    before = time.time_ns()
    client.record("--", ratio, 150)
    check_samples_since(client, before)
    [(started, ended)] = client.sql(
        "SELECT started_ns, ended_ns FROM processes WHERE comm = 'ratio'"
    )
    assert before <= started < ended <= time.time_ns()


def test_a_target_and_a_client_may_each_be_in_another(daemon):
    client = Client("--socket", daemon.socket, db=daemon.db, prefix=shifted(86400, 0))
    ratio, before = build("ratio.c"), time.time_ns()
    client.record("--", *shifted(7200, 7200), ratio, 150)
    check_samples_since(client, before)


def test_an_older_process_is_sampled_counted_and_dated(namespace, spawn):
    ratio, born = build("ratio.c"), time.time_ns()
    workload = spawn(ratio, 150, "wait")
    ready = time.time_ns()
    whole_seconds = back_to_zero(time.CLOCK_BOOTTIME)
    wait_for(lambda: back_to_zero(time.CLOCK_BOOTTIME) < whole_seconds, "the next second")
    with Daemon(prefix=namespace()) as daemon:
        sampled = daemon.detach("-p", workload.pid, "--off-cpu")
        counted = int(daemon.run("stat", "--detach", "-p", workload.pid, "--by", "thread").stdout)
        cpu_ns = 1000 * int(workload.communicate("\n")[0])
        stopped = "SELECT count(*) FROM recordings WHERE state = 'stopped'"
        wait_for(lambda: daemon.value(stopped) == 2, "both to end")
        now = time.time_ns()

        assert daemon.stacks(sampled).through("main", "work", "three_parts").whole().count > 25
        [(first, last)] = daemon.sql("SELECT min(time_ns), max(time_ns) FROM samples")
        assert ready <= first < last <= now
        assert 0 < daemon.json("report", sampled, "--event", "off-cpu")["total"] < now - ready
        count = "SELECT sum(value) FROM counts WHERE recording_id = ? AND event = 'task-clock'"
        assert daemon.value(f"{count} AND tid = ?", counted, workload.pid) > 0.8 * cpu_ns
        starts = daemon.sql("SELECT started_ns FROM processes WHERE pid = ?", workload.pid)
        # /proc rounds down to a tick.
        assert starts and all(born - SECOND // 10 < start <= ready for (start,) in starts)
        assert "time namespace" in daemon.run("doctor", status=None).stdout
