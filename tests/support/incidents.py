"""The planted faults of workloads/incidents.c and leaks.cc, and their like in other languages."""

import contextlib
import os
from pathlib import Path

from . import compilers, harness, interpreters

OFF = ("--event", "off-cpu")


def incidents():
    return harness.build("incidents.c", "-g")


def leaks(*flags):
    return harness.build("leaks.cc", "-g", *flags)


def locks(language, case):
    """The command of a deadlock, or of a lock that `rebuild_index` holds."""
    if language == "c":
        return [incidents(), case, 20 * (case == "lock")]
    if language == "java":
        return compilers.JAVA.command("locks", case)
    return interpreters.DEBIAN["python"].command("locks", case)


def step(workload, lines=1):
    """Lets it go on, and returns the words of its next line."""
    workload.stdin.write("\n" * lines)
    return workload.stdout.readline().split()


def await_rest(pid, but=()):
    def is_resting():
        stats = [(task / "stat").read_text() for task in Path(f"/proc/{pid}/task").iterdir()]
        named = [stat.split(" (", 1)[1].rsplit(") ", 1) for stat in stats]
        return all(rest[0] == "S" or name in but for name, rest in named)

    harness.wait_for(is_resting, "its threads to block")


def by_leaf(client, *arguments):
    """The nanoseconds of off-CPU time under each mark."""
    sums = {}
    for frames, weight in client.stacks(*OFF, "--weight", *arguments):
        sums[frames[-1]] = sums.get(frames[-1], 0) + weight
    return sums


def first_row(client, *arguments):
    return client.json("report", "--waiters", "--frames", "app", *arguments)["rows"][0]


def losses(client):
    return dict(client.sql("SELECT reason, sum(count) FROM losses GROUP BY 1"))


@contextlib.contextmanager
def quota(pid, percent):
    """Limits a process to a share of one CPU. Yields a function for its throttled nanoseconds."""
    is_first = Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").exists()
    root = Path("/sys/fs/cgroup/cpu" if is_first else "/sys/fs/cgroup")
    group = root / f"pmcdquota{os.getpid()}"
    group.mkdir()

    def throttled():
        stat = dict(line.split() for line in (group / "cpu.stat").read_text().splitlines())
        return int(stat["throttled_time"]) if is_first else 1000 * int(stat["throttled_usec"])

    try:
        (group / ("cpu.cfs_quota_us" if is_first else "cpu.max")).write_text(str(1000 * percent))
        (group / "cgroup.procs").write_text(str(pid))
        yield throttled
    finally:
        for left in (group / "cgroup.procs").read_text().split():
            (root / "cgroup.procs").write_text(left)
        group.rmdir()
