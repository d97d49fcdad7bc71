"""What the benchmarks share: costs of process trees, and tables with verdicts."""

import contextlib
import os
import re
import statistics
import subprocess
import threading
import time
from pathlib import Path

from support import harness

missed = []


@contextlib.contextmanager
def own_cgroup():
    """For all that we start meanwhile. Recording all CPUs with it reads no stranger's memory."""
    root = harness.cgroup_root()
    before = root / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    path = root / f"pmcdbench{os.getpid()}"
    path.mkdir()
    (path / "cgroup.procs").write_text("0")
    try:
        yield path
    finally:
        (before / "cgroup.procs").write_text("0")
        harness.wait_for(lambda: not (path / "cgroup.procs").read_text(), "the cgroup to empty")
        path.rmdir()


def cpu_seconds(pids):
    """By each process's own clock, which is exact and includes the threads that have ended."""
    return sum(time.clock_gettime((~pid << 3) | 2) for pid in pids)


def family_of(pid):
    return [pid, *harness.children(pid)]


def family_cpu(pid):
    """With the children that have ended, as inspectors do."""
    ended = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return cpu_seconds(family_of(pid)) + sum(map(int, ended)) / os.sysconf("SC_CLK_TCK")


def memory_of(pid):
    """PSS in bytes, with perf rings counted in full: newer kernels leave them out of it."""
    total = 0
    try:
        text = Path(f"/proc/{pid}/smaps").read_text(errors="replace")
    except OSError:
        return 0
    for header, size, pss in re.findall(
        r"^([0-9a-f]+-.*)\nSize: +(\d+)(?:.*\n)+?Pss: +(\d+)", text, re.M
    ):
        total += 1024 * int(size if header.endswith("[perf_event]") else pss)
    return total


def profiler_pids(pid):
    """A process and its descendants, short of the workload."""
    try:
        if Path(f"/proc/{pid}/comm").read_text() == "cputime\n":
            return []
    except OSError:
        return []
    return [pid, *(each for child in harness.children(pid) for each in profiler_pids(child))]


class PeakMemory(threading.Thread):
    def __init__(self, find_pids):
        super().__init__()
        self.find_pids, self.bytes, self.over = find_pids, 0, threading.Event()

    def run(self):
        while not self.over.wait(0.2):
            self.bytes = max(self.bytes, sum(map(memory_of, self.find_pids())))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.over.set()
        self.join()


def cost_of(command):
    """Runs it, and returns the CPU seconds of its whole tree and the profiler's peak memory."""
    with open(harness.scratch() / "stderr", "w+") as errors:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env=harness.environment(),
        )
        with PeakMemory(lambda: profiler_pids(process.pid)) as peak:
            _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        errors.seek(0)
        assert status == 0, errors.read()
    return usage.ru_utime + usage.ru_stime, peak.bytes


def spread(values, form):
    """The median, and the range around it."""
    return f"{statistics.median(values):{form}} " f"({min(values):{form}}-{max(values):{form}})"


def verdict(met, what):
    if not met:
        missed.append(what)
    return "met" if met else "MISSED"


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
