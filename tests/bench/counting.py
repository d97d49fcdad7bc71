"""What counting costs the counted, beside perf stat, and what a live read costs."""

import random
import statistics
import subprocess

from measure import print_table, spread, verdict
from support import harness

RUNS = 41
EVENTS = "task-clock,context-switches,cpu-migrations,page-faults"


def forks():
    workload = [harness.build("forks.c"), "2000"]
    with harness.Daemon() as daemon:
        ways = {
            "alone": [],
            "perf stat": ["perf", "stat", "-e", EVENTS, "--"],
            "pmcctl stat": [*daemon.command, "stat", "-e", EVENTS, "--follow", "all", "--"],
        }
        times, order = {name: [] for name in ways}, random.Random(1)
        for _ in range(RUNS):
            # In a new order each time, since the kernel clears up after one during the next.
            for name, prefix in order.sample(list(ways.items()), len(ways)):
                output = subprocess.run(
                    [*prefix, *workload], capture_output=True, check=True
                ).stdout
                times[name].append(int(output.split()[0]) / 1000)
        kept = daemon.value(
            """SELECT min(n) FROM (SELECT count(DISTINCT process_id) AS n
                               FROM counts WHERE value > 0 GROUP BY recording_id)"""
        )
    ratios = [ours / theirs for ours, theirs in zip(times["pmcctl stat"], times["perf stat"])]
    print_table(
        f"2,000 forks, in ms, median (range) of {RUNS} runs",
        [*ways, "pmcctl ÷ perf", "processes with a count", "target: 1.10"],
        [
            [
                *(spread(each, ".0f") for each in times.values()),
                spread(ratios, ".2f"),
                f"{kept:,}",
                verdict(statistics.median(ratios) <= 1.1 and kept == 2001, "forks under stat"),
            ]
        ],
    )


def live_read():
    with harness.Daemon() as daemon:
        output = subprocess.check_output(
            [harness.library_user(), "time"],
            env=harness.environment(PMCD_SOCKET=str(daemon.socket)),
        )
    times = sorted(int(word) / 1000 for word in output.split())
    median = statistics.median(times)
    print_table(
        f"`pmcd_read` of two events on one thread, in µs, over {len(times):,} calls",
        ["median", "99th percentile", "target: 100"],
        [
            [
                f"{median:.0f}",
                f"{times[len(times) * 99 // 100]:.0f}",
                verdict(median < 100, "a live read"),
            ]
        ],
    )
