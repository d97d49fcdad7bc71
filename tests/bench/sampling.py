"""The cost of a sample from record to report, beside perf at its best."""

import contextlib
import os
import re
import shutil
import statistics
import subprocess
import time

from measure import cost_of, print_table, spread, verdict
from support import harness, programs, servers

HZ = 1999
RUNS = int(os.environ.get("BENCH_RUNS", 3))
WARM_UP, WARM_SECONDS = 5, int(os.environ.get("BENCH_SECONDS", 60))
SHORT_SECONDS = 1.5
COLUMNS = [
    "program",
    "",
    "samples",
    "CPU µs a sample",
    "bytes a sample",
    "% that reach the entry",
    "peak MiB",
]
PERF_RECORD = [
    "perf",
    "record",
    "-N",
    "-B",
    "--no-bpf-event",
    "-m",
    "16M",
    "-e",
    "cpu-clock",
    "--call-graph",
    "dwarf,32768",
]


def timed(workload, directory):
    """The workload, made to leave its CPU seconds and its duration for `times_of`."""
    return [harness.build("cputime.c"), directory / "times", *workload]


def times_of(directory):
    return [float(word) for word in (directory / "times").read_text().split()]


def profile(record, report, workload, directory):
    """The profiler's own CPU seconds and peak memory."""
    recording = cost_of([*record, "--", *timed(workload, directory)])
    reporting = cost_of(report)
    return recording[0] + reporting[0] - times_of(directory)[0], max(recording[1], reporting[1])


def perf_counts(data):
    """The samples in a perf.data, and those that it says were lost."""
    command = ["perf", "report", "--stats", "-i", data]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # A later section for each event repeats the names, and has the lost samples themselves.
    lost = re.findall(r"LOST_SAMPLES events: +(\d+)", text)
    return int(re.search(r" SAMPLE events: +(\d+)", text)[1]), int(lost[-1]) if lost else 0


def figures(cpu, memory, size, samples, whole, lost):
    return {
        "cpu": 1e6 * cpu / samples,
        "memory": memory / 2**20,
        "bytes": size / samples,
        "whole": 100 * whole / samples,
        "samples": samples,
        "lost": lost,
    }


def with_pmcd(workload, directory, options=("-F", HZ)):
    client = harness.Client("--db", directory / "pmc.db", db=directory / "pmc.db")
    cpu, memory = profile(
        [*client.command, "record", "-e", "cpu-clock", *options],
        [*client.command, "report"],
        workload,
        directory,
    )
    size = sum(path.stat().st_size for path in directory.glob("pmc.db*"))
    stacks = client.stacks()
    return figures(
        cpu,
        memory,
        size,
        stacks.count,
        programs.reaching_entry(client, stacks).count,
        client.value("SELECT lost FROM recordings"),
    )


def with_perf(workload, directory, options=("-F", HZ)):
    data = directory / "perf.data"
    cpu, memory = profile(
        [*PERF_RECORD, *options, "-o", data],
        ["perf", "report", "--stdio", "--no-inline", "-i", data],
        workload,
        directory,
    )
    script = subprocess.run(
        [
            "perf",
            "script",
            "--no-inline",
            "--max-stack",
            "1024",
            "-i",
            data,
            "-F",
            "comm,ip,sym,dso",
        ],
        capture_output=True,
        text=True,
    ).stdout
    samples, whole = script.strip().split("\n\n"), 0
    for sample in samples:
        frames = re.findall(r"^\s+([0-9a-f]+) (.*) \((/.*)\)$", sample, re.M)
        offset, name, path = frames[-1] if frames else ("0", "", "")
        # In some runs perf stops just above main. That is no loss to its user, so it counts.
        whole += name == "__libc_start_call_main" or programs.is_entry(name, path, int(offset, 16))
    return figures(cpu, memory, data.stat().st_size, len(samples), whole, 0)


def bytes_with_compression(workload, directory, options=("-F", HZ)):
    data = directory / "perf.data"
    cost_of([*PERF_RECORD, "-z", *options, "-o", data, "--", *workload])
    return data.stat().st_size / perf_counts(data)[0]


PROFILERS = (with_pmcd, with_perf, bytes_with_compression)


def once(profiler, workload, *options):
    directory = harness.new_directory()
    try:
        return profiler(workload, directory, *options)
    finally:
        shutil.rmtree(directory)


def compare(name, runs, times_cheaper, most_bytes):
    """Rows for runs of pmcd, perf and perf -z."""
    ours, theirs, compressed = zip(*runs)
    forms = {"samples": ",.0f", "cpu": ".1f", "bytes": ",.0f", "whole": ".2f", "memory": ".0f"}
    rows = [
        [name, label, *(spread([run[key] for run in each], form) for key, form in forms.items())]
        for label, each in (("pmcd", ours), ("perf", theirs))
    ]
    rows[1][4] += f"; with -z {spread(compressed, ',.0f')}"
    cheaper = [peer["cpu"] / own["cpu"] for own, peer, _ in runs]
    smaller = statistics.median(peer["bytes"] / own["bytes"] for own, peer, _ in runs)
    size, whole = (statistics.median(run[key] for run in ours) for key in ("bytes", "whole"))
    is_small = smaller >= 150 and size < statistics.median(compressed) and size <= most_bytes
    return [
        *rows,
        [
            name,
            "target",
            f"{sum(run['lost'] for run in ours)} lost",
            f"{spread(cheaper, '.1f')}× less; {times_cheaper}×: "
            + verdict(statistics.median(cheaper) >= times_cheaper, f"CPU on {name}"),
            f"{smaller:,.0f}× less; 150×, under -z, {most_bytes}: "
            + verdict(is_small, f"bytes on {name}"),
            "99: " + verdict(whole >= 99, f"whole stacks on {name}"),
            "",
        ],
    ]


def short_runs():
    """The compiler cannot be scaled, but takes about as long if it does not optimise."""
    yield "g++, short", [*programs.commands(1)["g++"], "-O0"]
    for name in "sqlite3", "python3":
        scale = 1000 * SHORT_SECONDS / milliseconds(programs.commands(1)[name])
        yield f"{name}, short", programs.commands(scale)[name]


def cost():
    rows = []
    for name, workload in sorted([*programs.commands(1).items(), *short_runs()]):
        runs = [[once(each, workload) for each in PROFILERS] for _ in range(RUNS)]
        rows += compare(name, runs, 6, most_bytes=100)
    print_table(
        f"From record to report at {HZ} Hz, cold, median (range) of {RUNS} runs", COLUMNS, rows
    )


@contextlib.contextmanager
def redis():
    with programs.redis() as (pid, load):
        yield pid, [*load, "-l"]


@contextlib.contextmanager
def postgres():
    with servers.postgres() as server:
        yield server.pid, server.load


def serve_for(server, seconds, profiler):
    with server() as (pid, load):
        loop = ["sh", "-c", f'cd /; timeout {seconds} "$@"; [ $? = 124 ]', "sh", *load]
        return once(profiler, loop, ("-F", 999, "-p", pid))


def once_warm(server, profiler):
    """A long run, whose CPU is less that of a short one. Its bytes include the start's."""
    short, long = (serve_for(server, WARM_UP + more, profiler) for more in (0, WARM_SECONDS))
    added = long["cpu"] * long["samples"] - short["cpu"] * short["samples"]
    return {**long, "cpu": added / (long["samples"] - short["samples"]), "with start": long["cpu"]}


def warm_rows(name, server):
    runs = [
        (
            once_warm(server, with_pmcd),
            once_warm(server, with_perf),
            serve_for(server, WARM_UP, bytes_with_compression),
        )
        for _ in range(RUNS)
    ]
    rows = compare(name, runs, 20, most_bytes=24)
    for row, each in zip(rows[:2], zip(*runs)):
        row[3] += f"; with the start {spread([run['with start'] for run in each], '.1f')}"
    return rows


def warm():
    rows = [*warm_rows("redis-server", redis), *warm_rows("PostgreSQL", postgres)]
    print_table(
        f"A server under load at 999 Hz, for {WARM_SECONDS} s after the first {WARM_UP}; "
        f"median (range) of {RUNS} runs",
        COLUMNS,
        rows,
    )


def milliseconds(command):
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return 1000 * (time.perf_counter() - began)


def latency():
    with harness.Daemon() as daemon:
        ours = [*daemon.command, "record", "--", "true"]
        theirs = [*PERF_RECORD, "-o", daemon.directory / "perf.data", "--", "true"]
        runs = []
        for _ in range(10):
            # The kernel turns its perf hooks off after a second, and turning them on is slow.
            time.sleep(1.5)
            first = milliseconds(ours)
            runs.append((first, milliseconds(ours), milliseconds(theirs)))
    idle, warm, perf = zip(*runs)
    print_table(
        "`record -- true`, in ms, median (range) of 10 runs",
        ["pmcd, after a pause", "pmcd, at once again", "perf", "target: 100"],
        [
            [
                spread(idle, ".0f"),
                spread(warm, ".0f"),
                spread(perf, ".0f"),
                verdict(statistics.median(idle) < 100, "record -- true"),
            ]
        ],
    )
