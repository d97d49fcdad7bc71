"""What a daemon that is always on costs, and how it answers in a crowd."""

import contextlib
import os
import signal
import statistics
import subprocess
import time
from pathlib import Path

from compiled import java_service
from measure import PeakMemory, family_cpu, family_of, own_cgroup, print_table, spread, verdict
from runtimes import http_server
from sampling import milliseconds
from support import harness, programs, servers
from support.crowd import Crowd

HZ = 19
WARM_UP = 20
SECONDS = int(os.environ.get("BENCH_SECONDS", 60))
MINUTES = 4  # of SECONDS each. Most of the early cost is for code that it meets for the first time.
BUSY_WITH = ("sqlite3", "g++", "python3")


@contextlib.contextmanager
def busy_machine(names=BUSY_WITH, cpus=os.cpu_count()):
    """One loop for each CPU, each running the programs in turn, from a different one on."""
    commands = [subprocess.list2cmdline(programs.commands(1)[name]) for name in names]
    loops = []
    for cpu in range(cpus):
        turn = "; ".join(commands[(cpu + at) % len(commands)] for at in range(len(commands)))
        loops.append(
            subprocess.Popen(
                ["sh", "-c", f"while :; do {turn}; done"],
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        )
    try:
        yield
    finally:
        for loop in loops:
            os.killpg(loop.pid, signal.SIGKILL)
            loop.wait()


@contextlib.contextmanager
def busy_services():
    """A Python and a Java service, each asked as fast as it answers, beside native programs."""
    with contextlib.ExitStack() as stack:
        for server in (
            http_server("gunicorn", "-w2", "-b{}", "shop:app"),
            http_server(*java_service([]), workers=0),
        ):
            _, load = stack.enter_context(server)
            stack.enter_context(servers.running(*load, "-d1h"))
        yield stack.enter_context(busy_machine(cpus=max(os.cpu_count() // 2, 1)))


def busy_ticks():
    ticks = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
    return sum(ticks) - ticks[3] - ticks[4], sum(ticks)


def watch(pid, size, minutes):
    """A table's cells for a profiler that has just started, and the two figures with targets."""
    with PeakMemory(lambda: family_of(pid)) as peak:
        time.sleep(WARM_UP)
        used, size_before, (busy_before, all_before) = [family_cpu(pid)], size(), busy_ticks()
        for _ in range(minutes):
            time.sleep(SECONDS)
            used.append(family_cpu(pid))
    shares = [100 * (after - before) / SECONDS for before, after in zip(used, used[1:])]
    busy, everything = busy_ticks()
    megabytes = peak.bytes / 1e6
    cells = [
        f"{100 * (busy - busy_before) / (everything - all_before):.0f}",
        f"{1000 * used[0]:.0f}",
        ", ".join(f"{share:.3f}" for share in shares),
        f"{megabytes:.1f}",
        f"{(size() - size_before) * 86400 / SECONDS / minutes / 1e9:.2f}",
    ]
    return cells, shares[-1], megabytes


def always_rows(load, workload):
    pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    with own_cgroup() as cgroup, workload:
        with harness.Daemon() as daemon:
            daemon.record("-G", cgroup, "-F", HZ, "--persist")
            ours, share, megabytes = watch(daemon.pid, lambda: daemon.value(pages), MINUTES)
            end = daemon.json("stop")
        data = daemon.directory / "perf.data"
        options = f"-q -N -B --no-bpf-event -a -e cpu-clock -F {HZ} --call-graph dwarf,32768"
        with subprocess.Popen(["perf", "record", *options.split(), "-o", data]) as perf:
            try:
                theirs, _, _ = watch(perf.pid, lambda: data.stat().st_size, 1)
            finally:
                perf.terminate()
        data.unlink()
    return [
        [load, f"pmcd and inspectors: {end['samples']:,} samples, {end['lost']} lost", *ours],
        [load, "perf record, which has unwound and named nothing yet", *theirs],
        [
            load,
            "target",
            "",
            "",
            "0.15 in the last: " + verdict(share < 0.15, f"CPU when always on ({load})"),
            "40: " + verdict(megabytes < 40, f"memory when always on ({load})"),
            "",
        ],
    ]


def always_on():
    print_table(
        f"All CPUs at {HZ} Hz, busy with {', '.join(BUSY_WITH)} in turn, and with two services",
        [
            "load",
            "",
            "% busy",
            f"CPU ms in the first {WARM_UP} s, start included",
            f"% of a core in each further {SECONDS} s",
            "peak MB throughout (PSS and rings)",
            "GB a day",
        ],
        [*always_rows("with services", busy_services()), *always_rows("without", busy_machine())],
    )


def crowd():
    with harness.Daemon() as daemon:
        daemon.record("-a", "--no-runtime-frames", "-F", HZ, "--persist")
        status = [*daemon.command, "status"]
        alone = [milliseconds(status) for _ in range(200)]
        with Crowd(daemon, 200):
            crowded = [milliseconds(status) for _ in range(1000)]
    print_table(
        f"`pmcctl status` among 200 clients ({', '.join(Crowd.KINDS)}), in ms from exec to exit",
        ["alone, median (range)", "in the crowd", "99th percentile", "target: 50 at worst"],
        [
            [
                spread(alone, ".1f"),
                spread(crowded, ".1f"),
                f"{statistics.quantiles(crowded, n=100)[-1]:.1f}",
                verdict(max(crowded) < 50, "status in a crowd"),
            ]
        ],
    )
