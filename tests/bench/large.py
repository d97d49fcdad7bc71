"""Reports from ten million samples."""

import os
import shutil
import statistics
import subprocess
import time

import replicas
from measure import print_table, spread, verdict
from support import harness

SAMPLES = 10_000_000
RUNS = 5
WINDOWS = 20
WINDOW_SECONDS = 300


def run(client, *arguments):
    """Wall seconds, CPU seconds and peak megabytes."""
    peak = harness.scratch() / "peak"
    # A child of this process would start with its peak memory.
    command = ["time", "-f", "%M", "-o", peak, *client.command, *arguments]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - began
    assert status == 0, command
    return wall, usage.ru_utime + usage.ru_stime, int(peak.read_text()) * 1024 / 1e6


def windows(client):
    """Spread evenly, so that they fall at all ages of a segment."""
    [(began, ended)] = client.sql("SELECT started_ns / 1e9, stopped_ns / 1e9 FROM recordings")
    for index in range(WINDOWS):
        since = began + (ended - began - WINDOW_SECONDS) * index / (WINDOWS - 1)
        yield "--since", f"@{since:.3f}", "--until", f"@{since + WINDOW_SECONDS:.3f}"


def row(what, samples, runs, target=""):
    wall, cpu, megabytes = zip(*runs)
    times = (spread([1000 * each for each in seconds], ",.0f") for seconds in (wall, cpu))
    return [what, f"{samples:,.0f}", *times, f"{max(megabytes):.0f}", target]


def median(runs, column):
    return statistics.median(each[column] for each in runs)


def pprof_row(client, samples):
    runs = [run(client, "export", "--format", "pprof") for _ in range(RUNS)]
    time_met = verdict(median(runs, 0) < 3, "time of a pprof export")
    memory_met = verdict(max(each[2] for each in runs) < 300, "memory of a pprof export")
    return row("export --format pprof", samples, runs, f"3 s: {time_met}; 300 MB: {memory_met}")


def whole_rows(small, large):
    few, many = (client.value("SELECT count(*) FROM samples") for client in (small, large))
    tenths, wholes = zip(*((run(small, "report"), run(large, "report")) for _ in range(RUNS)))
    growth = 10 * (median(wholes, 1) / many) / (median(tenths, 1) / few)
    return [
        row(
            "report",
            many,
            wholes,
            f"3 s: {verdict(median(wholes, 0) < 3, 'time of a whole report')}; 300 MB: "
            + verdict(max(each[2] for each in wholes) < 300, "memory of a whole report"),
        ),
        row(
            "report, a small file",
            few,
            tenths,
            f"ten times the samples take {growth:.1f}× the CPU; 12× at most: "
            + verdict(growth <= 12, "growth of a report's cost"),
        ),
        *(
            row(words, many, [run(large, *words.split())])
            for words in ("report --tree", "report --by process")
        ),
        pprof_row(large, many),
    ]


def window_row(client):
    runs = [run(client, "report", *window) for window in windows(client)]
    samples = [client.json("report", *window)["samples"] for window in windows(client)]
    target = "100 ms: " + verdict(median(runs, 0) < 0.1, "a five-minute window")
    return row(f"report, {WINDOWS} windows of 5 min", statistics.median(samples), runs, target)


def reports():
    directory = harness.new_directory()
    small = replicas.replicate(directory / "small.db", SAMPLES // 10)
    large = replicas.replicate(directory / "large.db", SAMPLES)
    seed = harness.Client(db=replicas.record_mix())
    rows = [*whole_rows(small, large), window_row(large)]
    print_table(
        f"Reading {large.db.stat().st_size / 1e6:,.0f} MB with --db, from the page cache",
        ["command", "samples", "wall ms, median (range)", "CPU ms", "peak MB", "target"],
        rows,
    )
    print(
        f"\nThe data are copies of one real recording of {', '.join(replicas.MIX)}, which has "
        f"{seed.value('SELECT count(*) FROM samples'):,} samples and "
        f"{seed.value('SELECT count(*) FROM stacks'):,} stacks. Each copy has its own ids, and "
        f"its time is stretched to {replicas.SAMPLES_A_SECOND} samples a second. So every copy's "
        "stacks must be read, but none after the first adds a call path, and memory would be "
        "higher for programs that keep changing."
    )
    shutil.rmtree(directory)
