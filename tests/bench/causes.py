"""What it costs to learn why a program waits, and where its memory goes."""

import os
import re
import statistics
import subprocess
import time

from measure import print_table, spread, verdict
from support import harness
from support.incidents import OFF, await_rest, incidents
from switches import ping_pong

RUNS = 5
SWITCHES = 70000


def median_ratio(slower, alone):
    return statistics.median(each / base for each, base in zip(slower, alone))


def error_of_total(daemon, began, pid, seconds):
    """While both threads live, the two together wait for all but their CPU time."""
    ended = daemon.value(
        "SELECT min(t.ended_ns) FROM threads t JOIN processes p ON p.id = process_id WHERE pid = ?",
        pid,
    )
    waited = daemon.json("report", *OFF, "--pid", pid, "--since", f"@{began / 1e9:.6f}")
    return 100 * (waited["total"] / (2 * (ended - began) - 1e9 * seconds) - 1)


def least_wait():
    """Two threads on one CPU: each is off it for as long as the other runs."""
    quickest_us = 1e6 * ping_pong(50000, 0) / 50000
    work_us = max(round(2e6 / SWITCHES - quickest_us), 0)
    rounds, rows = SWITCHES, []
    waits, long_waits = ("-e", "off-cpu"), ("-e", "off-cpu", "--min-wait", "1ms")
    ways = {
        "all waits, -p": waits,
        "--min-wait 1ms, -p": long_waits,
        "--min-wait 1ms, -a": (*long_waits, "-a", "--only", "[we][ac][ih][to]*"),
        "no waits: -e page-faults, -p": ("-e", "page-faults"),
    }
    for name, options in ways.items():
        alone, seconds, errors = [], [], []
        for _ in range(RUNS):
            alone.append(ping_pong(rounds, work_us))
            with harness.Daemon() as daemon:
                began = []

                def start(pid):
                    daemon.detach(*options, *(() if "-a" in options else ("-p", pid)))
                    began.extend([time.time_ns(), pid])

                seconds.append(ping_pong(rounds, work_us, start))
                daemon.run("stop", status=None)
                harness.wait_for(
                    lambda: daemon.value("SELECT stopped_ns FROM recordings"), "its end"
                )
                if "off-cpu" in options:
                    errors.append(error_of_total(daemon, *began, seconds[-1]))
        cost = 100 * (median_ratio(seconds, alone) - 1)
        met = cost < 5 and abs(statistics.median(errors or [0])) < 5
        rows.append(
            [
                name,
                f"{2 * rounds / statistics.median(alone):,.0f}",
                spread([100 * (each / base - 1) for each, base in zip(seconds, alone)], ".1f"),
                spread(errors, "+.1f") if errors else "",
                verdict(met, name) if "--min-wait" in options else "",
            ]
        )
    print_table(
        f"Off-CPU time of two threads that wake each other, median (range) of {RUNS} paired runs",
        [
            "recording",
            "switches a CPU second",
            "% more CPU for the program",
            "% error of the total",
            "both under 5",
        ],
        rows,
    )


def timed(command, prefix=(), **more):
    """The CPU seconds of the command alone, as its own parent sees them."""
    output = harness.scratch() / "time"
    timing = [
        "bash",
        "-c",
        f'TIMEFORMAT="%3U %3S"; {{ time "$@" >/dev/null 2>&1; }} 2>{output}',
        "-",
    ]
    subprocess.run(
        [*prefix, *timing, *command],
        check=True,
        capture_output=True,
        env=harness.environment(**more),
        cwd=harness.scratch(),
    )
    return sum(map(float, output.read_text().split()))


def heap():
    script = "import json\nfor _ in range(60):"
    script += " json.loads(json.dumps([{str(i): 'x' * 600} for i in range(9000)]))"
    programs = {
        "g++": ["g++", "-O2", "-c", "-o", "/dev/null", harness.WORKLOADS / "templates.cc"],
        "python3": ["/usr/bin/python3", "-c", script],
    }
    rows = []
    with harness.Daemon() as daemon:
        for name, command in programs.items():
            ways = {
                "alone": {},
                "dormant": {"LD_PRELOAD": harness.program("libpmcd-heap.so")},
                "heap": {"prefix": [*daemon.command, "record", "--heap", "--"]},
            }
            times = {way: [] for way in ways}
            for _ in range(3 * RUNS):
                for way, options in ways.items():
                    times[way].append(timed(command, **options))
            # heaptrack does not follow a child, which is where g++ does its work.
            tracked = timed(["heaptrack", "-o", harness.scratch() / "heaptrack", *command])
            more = {way: 100 * (median_ratio(times[way], times["alone"]) - 1) for way in ways}
            rows.append(
                [
                    name,
                    spread(times["alone"], ".2f"),
                    f"{more['dormant']:.1f}",
                    f"{more['heap']:.1f}",
                    f"{100 * (tracked / statistics.median(times['alone']) - 1):.0f}"
                    if name != "g++"
                    else "",
                    f"{daemon.json('report')['samples']:,}",
                    verdict(more["dormant"] < 2 and more["heap"] < 5, f"the heap of {name}"),
                ]
            )
    print_table(
        f"% more CPU for the program, median of {3 * RUNS} paired runs (heaptrack: one)",
        [
            "program",
            "CPU s alone",
            "dormant library",
            "--heap",
            "heaptrack",
            "samples",
            "under 2 and 5",
        ],
        rows,
    )


def seconds_of(command):
    began = time.monotonic()
    output = subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout
    return time.monotonic() - began, output


def thread_stacks():
    command = [incidents(), "deadlock", "997"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        await_rest(int(process.stdout.readline()))
        ours = []
        for _ in range(RUNS):
            with harness.Daemon() as daemon:
                seconds, text = seconds_of([*daemon.command, "stacks", process.pid])
            assert (
                sum(map(int, re.findall(r"(?m)^(\d+) thread", text))) == 1000
                and "[truncated]" not in text
            )
            ours.append(seconds)
        gdb = [
            "gdb",
            "-nx",
            "-batch",
            "-iex",
            "set debuginfod enabled off",
            "-ex",
            "thread apply all bt",
        ]
        theirs = [seconds_of([*gdb, "-p", process.pid])[0] for _ in range(3)]
    print_table(
        f"The stacks of 1,000 threads with a new daemon, on {os.cpu_count()} CPUs, in seconds",
        ["pmcctl stacks", "gdb, which stops them", "under 1"],
        [
            [
                spread(ours, ".2f"),
                spread(theirs, ".2f"),
                verdict(statistics.median(ours) < 1, "stacks"),
            ]
        ],
    )
