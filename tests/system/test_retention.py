"""What goes when it is old or space is short, and what stays."""

import os
import re
import signal
import sqlite3
import time

import pytest

from support.harness import Client, Daemon, build, wait_for
from support.store import (
    EVERY_CHURN,
    MIB,
    SECOND,
    bytes_of,
    check_whole,
    column,
    fill,
    found,
    free_bytes,
    inspector_held,
    persist,
    restless,
    running,
    snapshot,
    steady,
    table_sizes,
    wait_for_log,
    wait_for_samples,
)
from support.wire import Wire

pytestmark = pytest.mark.root

CAP = 4 * MIB
CAPPED = "max_size = 4 MiB\nmin_free = 0\n"
FAST = ("-F", 3000, "--call-graph", "dwarf,8192")


def stale(db):
    """Rows that only what has expired could need. One step of trimming may be under way."""
    with snapshot(db) as sql:
        [(edge,)] = sql("SELECT expired_ns FROM recordings")
        long_ago = edge - 2.5 * SECOND
        return found(
            sql,
            {
                "sample": f"sample WHERE time_ns < {edge}",
                "increment": f"increment WHERE time_ns < {edge}",
                "loss": f"loss WHERE time_ns < {long_ago}",
                "gap": f"gap WHERE end_ns < {long_ago}",
                "segment": f"segment WHERE last_ns < {long_ago}",
                "process": f"process WHERE ended_ns < {long_ago}",
                "thread": f"thread WHERE ended_ns < {long_ago}",
                "first names": "task WHERE comm IN ('turn1', 'turn2', 'turn3')",
                "mapping": "mapping JOIN module m ON m.id = module_id"
                f" WHERE m.path LIKE '%memfd:copy%' AND mapped_ns < {long_ago}",
                "module": f"module WHERE path LIKE '%memfd:copy%' AND mtime_ns < {long_ago}",
            },
        )


def wait_for_expiry(daemon, recording, ns):
    wait_for(lambda: (column(daemon, recording, "expired_ns") or 0) > ns, "it to be trimmed")


def removals(daemon, recording):
    pattern = rf"recording {recording}: removed (\d+) samples from before .*, because (.*)"
    return re.findall(pattern, daemon.log)


@pytest.mark.parametrize("kind", ["record", pytest.param("stat", marks=pytest.mark.long)])
def test_age_takes_all_that_belongs_to_old_samples(cgroup, spawn, kind):
    with Daemon(config="max_age = 2s") as daemon:
        workload = restless(spawn, *EVERY_CHURN, cgroup=cgroup)
        how = ("-F", 999) if kind == "record" else ("-I", "50ms", "--by", "thread")
        recording = int(daemon.run(kind, "--persist", "-G", cgroup, "-e", "cpu-clock", *how).stdout)
        view = "samples" if kind == "record" else "counts"
        wait_for_samples(daemon, recording, view)
        daemon.close()

    with daemon.again() as daemon:
        wait_for_expiry(daemon, recording, time.time_ns() + 3 * SECOND)
        deadline = time.monotonic() + 5
        while left := stale(daemon.db):
            assert time.monotonic() < deadline, left
        check_whole(daemon.db)
        assert column(daemon, recording, "expired_ns") <= time.time_ns() - 2 * SECOND

        # What lives on keeps its rows, however old they are.
        wait_for_samples(daemon, recording, view)
        [(process,)] = daemon.sql("SELECT id FROM processes WHERE pid = ?", workload.pid)
        assert daemon.sql(f"SELECT 1 FROM {view} WHERE process_id = ? LIMIT 1", process)
        if kind == "record":
            paths = daemon.sql("SELECT path FROM mappings WHERE process_id = ?", process)
            assert (build("restless.c"),) in paths
            wait_for(lambda: daemon.stacks().through("main", "wander", "north"), "named stacks")
            assert daemon.json("report")["expired_ns"] > 0
            assert "expired" in daemon.run("report").stdout
            assert all("max_age" in reason for _, reason in removals(daemon, recording))

        daemon.run("stop")
        wait_for_log(daemon, f"recording {recording}: removed, because")
        wait_for(lambda: not table_sizes(daemon.db), "every table to be empty")


@pytest.mark.long
def test_size_is_kept_at_the_cost_of_the_oldest_persistent_samples(cgroup, spawn):
    with Daemon(config=CAPPED) as daemon:
        daemon.record("--name", "by-hand", "--", build("ratio.c"))
        kept = daemon.stacks("by-hand")
        restless(spawn, "threads", "children", cgroup=cgroup)
        # Any faster, and the last seconds, which cannot be removed, would all but fill the cap.
        recording = persist(daemon, cgroup, "-F", 1499, "--call-graph", "dwarf,8192")
        sizes = []

        def has_turned_over():
            sizes.append(bytes_of(daemon.db))
            # Seldom, since a reader keeps the WAL from being reused.
            return len(sizes) % 50 == 0 and column(daemon, recording, "2 * expired > samples")

        wait_for(has_turned_over, "the recording to turn over", timeout=90)
        assert daemon.json("status")["losses"].keys().isdisjoint({"store-failed", "store-behind"})
        check_whole(daemon.db)
        daemon.run("stop")
        assert CAP / 2 < max(sizes) <= 1.1 * CAP
        assert daemon.stacks("by-hand") == kept
        assert daemon.stacks(recording).through("wander", "north").count > 1000
    edge = column(daemon, recording, "expired_ns")
    assert daemon.value("SELECT min(time_ns) FROM samples WHERE recording_id = 2") >= edge
    logged = removals(daemon, recording)
    assert sum(int(count) for count, _ in logged) == column(daemon, recording, "expired")
    assert all("max_size" in reason for _, reason in logged)
    check_whole(daemon.db)


@pytest.mark.long
def test_a_late_batch_does_not_pass_the_cap(spawn):
    with Daemon(config=CAPPED) as daemon:
        workload = restless(spawn)
        record_until(daemon, workload, 0.8 * CAP)
        workload.kill()
        # These samples wait for the rules of a new file, and then all come at once.
        with inspector_held(daemon, "pmcd-rules"):
            workload = running(spawn, build("restless.c", "-DANOTHER"))
            recording = daemon.detach("-p", workload.pid, *FAST)
            wait_for(lambda: (column(daemon, recording, "taken") or 0) > 3000, "samples to wait")
            workload.send_signal(signal.SIGSTOP)
        sizes = []

        def is_stored():
            sizes.extend(bytes_of(daemon.db) for _ in range(2000))
            return daemon.json("status")["running"][0]["samples"] > 2000

        wait_for(is_stored, "the samples")
        assert max(sizes) <= 1.1 * CAP


def record_until(daemon, workload, size):
    recording = daemon.detach("-p", workload.pid, *FAST)
    pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    wait_for(lambda: daemon.value(pages) > size, "the database to grow", timeout=60)
    daemon.run("stop")
    return recording


@pytest.mark.long
def test_recordings_made_by_hand_go_last_and_oldest_first(cgroup, spawn):
    with Daemon(config="min_free = 0") as daemon:
        workload = restless(spawn, cgroup=cgroup)
        daemon.record("--", build("ratio.c"), 100)
        large = record_until(daemon, workload, CAP)
        persistent = persist(daemon, cgroup, "-F", 999)
        wait_for_samples(daemon, persistent)
        daemon.run("stop")
        workload.kill()
        daemon.record("--name", "newest", "--", build("ratio.c"), 100)
        kept = daemon.stacks("newest")

        daemon.reload(CAPPED)
        wait_for(lambda: bytes_of(daemon.db) <= CAP and removals(daemon, large), "the trimming")
        order = re.findall(r"recording (\d+): removed", daemon.log)
        assert list(dict.fromkeys(map(int, order))) == [persistent, 1, large]
        assert daemon.sql("SELECT id FROM recordings WHERE id IN (1, ?)", persistent) == []
        assert daemon.stacks("newest") == kept
        check_whole(daemon.db)


@pytest.mark.long
def test_min_free_is_given_back(spawn, small_disk):
    with Daemon(config="min_free = 25%", db=small_disk / "pmc.db") as daemon:
        workload = restless(spawn)
        recording = record_until(daemon, workload, 2 * MIB)
        workload.kill()
        # Or it may give back space meanwhile, and the filling takes that too.
        daemon.freeze()
        # More than the WAL can give back, which holds blocks in reserve beyond its end.
        fill(small_disk, leaving=7.7 * MIB - os.stat(f"{daemon.db}-wal").st_blocks * 512)
        daemon.thaw()
        daemon.run("record", "-e", "cpu-clock", "true", status=None)
        wait_for(lambda: free_bytes(small_disk) >= 8 * MIB, "the space to be freed")
        assert [
            reason for _, reason in wait_for(lambda: removals(daemon, recording), "the log")
        ] == ["of min_free"]
        assert column(daemon, recording, "samples") > 0
        check_whole(daemon.db)


def test_nothing_is_removed_when_that_could_not_help(spawn, small_disk):
    with Daemon(config="min_free = 16 MiB", db=small_disk / "pmc.db") as daemon:
        daemon.record("--", build("ratio.c"))
        kept = daemon.stacks(1)
        recording = daemon.detach("-p", steady(spawn).pid, "-F", 199)
        ballast = fill(small_disk, leaving=4 * MIB)
        assert "min_free" in wait_for(lambda: daemon.json("status")["store_error"], "the pause")
        assert "min_free" in daemon.refusal("record", "--", "true")
        ballast.unlink()
        wait_for_samples(daemon, recording)
        assert daemon.stacks(1) == kept and "removed" not in daemon.log


@pytest.mark.long
def test_a_reader_that_never_lets_go_cannot_fill_the_disk(cgroup, spawn):
    with Daemon(config=CAPPED) as daemon:
        workload = restless(spawn, cgroup=cgroup)
        recording = persist(daemon, cgroup, *FAST)
        with snapshot(daemon.db) as sql:
            before = sql("SELECT count(*) FROM samples")
            error = wait_for(lambda: daemon.json("status")["store_error"], "the pause", timeout=60)
            assert "reader" in error
            time.sleep(1.5)
            workload.send_signal(signal.SIGSTOP)
            assert bytes_of(daemon.db) <= 1.1 * CAP
            assert sql("SELECT count(*) FROM samples") == before
        wait_for_log(daemon, "writing works again")
        workload.send_signal(signal.SIGCONT)
        wait_for_samples(daemon, recording)
        check_whole(daemon.db)


def test_a_private_daemon_expires_nothing(directory):
    client = Client("--db", directory / "pmc.db", db=directory / "pmc.db")
    client.record("--", build("ratio.c"))
    year = 365 * 86400 * SECOND
    with sqlite3.connect(client.db) as connection:
        for table, columns in {
            "recording": ["started_ns", "stopped_ns", "updated_ns"],
            "segment": ["first_ns", "last_ns"],
            "sample": ["time_ns"],
        }.items():
            for name in columns:
                connection.execute(f"UPDATE {table} SET {name} = {name} - {year}")
    connection.close()
    kept = client.stacks(1)
    client.record("--", "sleep", 1.2)
    assert client.stacks(1) == kept
    with Daemon(directory=directory) as shared:
        wait_for_log(shared, "recording 1: removed, because")
        assert shared.sql("SELECT id FROM recordings") == [(2,)]


def test_a_deletion_ends_when_someone_else_finishes_it(daemon):
    for recording in range(1, 6):
        daemon.record("--", build("ratio.c"), 20)
        wires = [Wire(daemon) for _ in range(4)]
        for wire in wires:
            wire.send(remove={"recording": str(recording)})
        assert any(ends := [wire.replies()[-1].HasField("done") for wire in wires]), ends
        assert table_sizes(daemon.db) == {}
        for wire in wires:
            wire.close()
