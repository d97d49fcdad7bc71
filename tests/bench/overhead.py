"""What sampling costs the program that is sampled, and how much of that is the kernel's."""

import itertools
import math
import random
import statistics
import subprocess

from measure import cpu_seconds, print_table, spread, verdict
from sampling import PERF_RECORD, timed, times_of
from support import harness, programs

ROUNDS = 21
FLOOR_HZ = 4999
FLOOR_RUNS = 5
WATCH_MS = 1000


def output(*command):
    done = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
    return done.stdout


def interval_of_median(values):
    """At 95%, by the sign test, which assumes nothing about the noise."""
    ordered, outside = sorted(values), int((len(values) - 1.96 * math.sqrt(len(values))) / 2)
    return ordered[outside - 1], ordered[-outside]


def slowdown():
    watcher = [harness.build("interrupted.c"), WATCH_MS // 2]
    with harness.Daemon() as daemon:
        data = daemon.directory / "perf.data"
        ways = {"alone": []}
        for hz in (99, 999):
            ways["pmcd", hz] = [*daemon.command, "record", "-e", "cpu-clock", "-F", hz, "--"]
            ways["same", hz] = [*ways["pmcd", hz][:-1], "--call-graph", "dwarf,32768", "--"]
            ways["perf", hz] = [*PERF_RECORD, "-F", hz, "-o", data, "--"]
        seconds, stolen = {way: [] for way in ways}, {way: [] for way in ways}
        shuffler = random.Random(1)
        for _ in range(ROUNDS):
            for way in shuffler.sample(list(ways), len(ways)):
                output(*ways[way], *timed(programs.commands(0.1)["sqlite3"], daemon.directory))
                seconds[way].append(times_of(daemon.directory)[1])
                stolen[way].append(int(output(*ways[way], *watcher)) / 10 / watcher[1])
                data.unlink(missing_ok=True)
                data.with_suffix(".data.old").unlink(missing_ok=True)
    rows = []
    for title, figures, form, way in (
        ("sqlite3, seconds", seconds, ".3f", "pmcd"),
        ("a loop below 96 KiB of stack, % of its time interrupted", stolen, ".2f", "pmcd"),
        ("the same, if pmcd too copies only 32 KiB", stolen, ".2f", "same"),
    ):
        for hz in (99, 999):
            ours, theirs = figures[way, hz], figures["perf", hz]
            ratios = [own / peer for own, peer in zip(ours, theirs)]
            low, high = interval_of_median(ratios)
            rows.append(
                [
                    title,
                    hz,
                    *(spread(each, form) for each in (figures["alone"], theirs, ours)),
                    f"{statistics.median(ratios):.3f} ({low:.3f}-{high:.3f})",
                    verdict(low <= 1, f"slowdown at {hz} Hz ({title})"),
                ]
            )
    print_table(
        f"The profiled program, median (range) of {ROUNDS} shuffled rounds",
        ["", "Hz", "alone", "perf", "pmcd", "pmcd ÷ perf (95% interval)", "target: not above 1"],
        rows,
    )


def floor_run(daemon, stack_bytes, capture):
    """In µs a sample: the kernel under a reader that discards, the kernel under pmcd, and pmcd."""
    watcher = [harness.build("interrupted.c"), WATCH_MS]
    usual = int(output(*watcher))
    discarding = output(harness.build("discard.c"), FLOOR_HZ, stack_bytes, *watcher)
    stolen, samples = map(int, discarding.split())

    graph = f"dwarf,{stack_bytes}" if stack_bytes else "none"
    options = "-F", FLOOR_HZ, "--capture", capture, "--call-graph", graph, "--"
    pids = [daemon.pid, *daemon.inspectors()]
    before = cpu_seconds(pids)
    daemon.record(*options, "true")
    between = cpu_seconds(pids)
    stolen_by_us = int(daemon.record(*options, *watcher))
    # Less what it takes to start and stop.
    used = 1e6 * (cpu_seconds(pids) - between - (between - before))
    ours = daemon.value("SELECT samples FROM recordings ORDER BY id DESC LIMIT 1")
    return (stolen - usual) / samples, (stolen_by_us - usual) / ours, used / ours


def floor():
    rows = []
    sizes = 8192, 16384, 32768, 65528
    with harness.Daemon() as daemon:
        floor_run(daemon, 8192, "bpf")  # starts the inspectors, and loads the program
        for stack_bytes, capture in [(0, "perf"), *itertools.product(sizes, ("perf", "bpf"))]:
            runs = [floor_run(daemon, stack_bytes, capture) for _ in range(FLOOR_RUNS)]
            rows.append(
                [
                    f"{stack_bytes:,}",
                    capture,
                    *(spread(column, ".1f") for column in zip(*runs)),
                    spread([(kernel + own) / least for least, kernel, own in runs], ".1f"),
                ]
            )
    print_table(
        f"The floor at {FLOOR_HZ} Hz, in µs a sample, median (range) of {FLOOR_RUNS} runs",
        [
            "stack bytes",
            "capture",
            "kernel, perf's samples discarded",
            "kernel, under pmcd",
            "pmcd",
            "both ÷ the floor",
        ],
        rows,
    )
