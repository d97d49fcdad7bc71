"""SIGKILL at random moments, while a persistent recording fills a small database."""

import os
import random
import shutil
import time

import pytest

from support.harness import SANITIZER_WORDS, Daemon, new_directory, wait_for
from support.store import (
    EVERY_CHURN,
    SECOND,
    check_whole,
    column,
    persist,
    restless,
    running,
    snapshot,
    wait_for_samples,
)

pytestmark = pytest.mark.root

KILLS = int(os.environ.get("KILLS", 100))
# It gives each new daemon a runtime to find, and new code to read.
SCRIPT = """import time
print(flush=True)
for number in range(10**9):
    exec(f"def work{number}():\\n for _ in range(100000): pass\\nwork{number}()", {})
    time.sleep(0.03)"""


def while_starting(daemon, dice):
    time.sleep(dice.uniform(0, 0.3) ** 2)


def while_storing(daemon, dice):
    time.sleep(dice.uniform(0.1, 2.2))


def after_a_while(daemon, dice):
    time.sleep(dice.uniform(2.2, 3.5))


def while_trimming(daemon, dice):
    """The first step has been committed, and others follow it."""
    wait_for(daemon.peer, "the daemon to listen")
    before = column(daemon, 1, "expired_ns")
    wait_for(lambda: column(daemon, 1, "expired_ns") != before, "trimming")
    time.sleep(dice.uniform(0, 0.005))


MOMENTS = (after_a_while, while_starting, while_storing, while_trimming, while_starting)


def stored(db):
    """The samples, how many there have ever been, and the time before which they have expired."""
    with snapshot(db) as sql:
        [(ever, edge)] = sql("SELECT samples + expired, ifnull(expired_ns, 0) FROM recordings")
        return set(sql("SELECT time_ns, cpu, tid, stack_id FROM samples")), ever, edge


def copy_of(db, directory):
    """To examine, so that the next daemon meets the files just as the kill left them."""
    for path in directory.iterdir():
        path.unlink()
    for suffix in ("", "-wal"):
        shutil.copy(f"{db}{suffix}", directory)
    return directory / db.name


@pytest.mark.parametrize(
    "seed, kills",
    [(0, 5), *(pytest.param(seed, KILLS // 4, marks=pytest.mark.long) for seed in range(1, 5))],
)
def test_a_kill_leaves_the_database_whole_and_costs_at_most_two_seconds(cgroup, spawn, seed, kills):
    dice, spare = random.Random(seed), new_directory()
    restless(spawn, *EVERY_CHURN, cgroup=cgroup)
    running(spawn, "/usr/bin/python3", "-c", SCRIPT, cgroup=cgroup)
    with Daemon(config="max_size = 4 MiB\nmax_age = 5s\nmin_free = 0") as first:
        persist(first, cgroup, "-F", 2000, "--call-graph", "dwarf,8192")
        wait_for_samples(first, 1)
    committed, ever, _ = stored(first.db)

    for kill in range(kills):
        moment, started = MOMENTS[kill % len(MOMENTS)], time.time_ns()
        daemon = first.again(wait=False)
        try:
            moment(daemon, dice)
            if moment in (while_storing, after_a_while):
                committed, ever, _ = stored(daemon.db)
                time.sleep(dice.uniform(0, 0.05))
            assert daemon.process.poll() is None, daemon.log
        finally:
            killed = time.time_ns()
            daemon.kill()

        copy = copy_of(daemon.db, spare)
        check_whole(copy)
        samples, ever_now, edge = stored(copy)
        assert {sample for sample in committed if sample[0] >= edge} <= samples
        assert ever_now >= ever and edge < killed
        assert max([started, *(sample[0] for sample in samples)]) >= killed - 2 * SECOND
        committed, ever = samples, ever_now

    with first.again() as last:
        wait_for_samples(last, 1)
        assert column(last, 1, "expired") > 0
        assert last.stacks().through("wander", "north").count > 0
        if column(last, 1, "capture") == "bpf":
            named = "SELECT 1 FROM frames WHERE language = 'python' AND function GLOB 'work*'"
            wait_for(lambda: last.sql(named), "a Python function")
    assert not any(word in last.log for word in ("set aside", *SANITIZER_WORDS)), last.log
