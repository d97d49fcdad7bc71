"""The cost of a sample from record to report, beside perf at its best."""

import re
import shutil
import statistics
import subprocess
import time

import harness
import programs
from measure import cost_of, print_table, spread, verdict

HZ = 1999
RUNS = 3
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


def profile(record, report, workload, directory):
    """The profiler's own CPU seconds and peak memory."""
    used = directory / "workload-cpu"
    recording = cost_of([*record, "--", harness.build("cputime.c"), used, *workload])
    reporting = cost_of(report)
    return recording[0] + reporting[0] - float(used.read_text()), max(recording[1], reporting[1])


def figures(cpu, memory, size, samples, whole, lost):
    return {
        "cpu": 1e6 * cpu / samples,
        "memory": memory / 2**20,
        "bytes": size / samples,
        "whole": 100 * whole / samples,
        "samples": samples,
        "lost": lost,
    }


def with_pmcd(workload, directory):
    client = harness.Client("--db", directory / "pmc.db", db=directory / "pmc.db")
    cpu, memory = profile(
        [*client.command, "record", "-e", "cpu-clock", "-F", HZ],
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


def with_perf(workload, directory):
    data = directory / "perf.data"
    cpu, memory = profile(
        [*PERF_RECORD, "-F", HZ, "-o", data],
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


def once(profiler, workload):
    directory = harness.new_directory()
    try:
        return profiler(workload, directory)
    finally:
        shutil.rmtree(directory)


def cost():
    rows = []
    for name, workload in programs.commands(1).items():
        runs = [(once(with_pmcd, workload), once(with_perf, workload)) for _ in range(RUNS)]
        for label, results in zip(("pmcd", "perf"), zip(*runs)):
            rows.append(
                [
                    name,
                    label,
                    *(
                        spread([each[key] for each in results], form)
                        for key, form in (
                            ("samples", ",.0f"),
                            ("cpu", ".0f"),
                            ("bytes", ",.0f"),
                            ("whole", ".2f"),
                            ("memory", ".0f"),
                        )
                    ),
                ]
            )
        ours = {key: statistics.median(run[0][key] for run in runs) for key in runs[0][0]}
        ratios = [theirs["cpu"] / mine["cpu"] for mine, theirs in runs]
        rows.append(
            [
                name,
                "target",
                f"{sum(run[0]['lost'] for run in runs)} lost",
                f"{spread(ratios, '.1f')}× less; 3×: "
                + verdict(statistics.median(ratios) >= 3, f"CPU on {name}"),
                "250: " + verdict(ours["bytes"] <= 250, f"bytes on {name}"),
                "99: " + verdict(ours["whole"] >= 99, f"whole stacks on {name}"),
                "",
            ]
        )
    print_table(
        f"From record to report at {HZ} Hz, cold, median (range) of {RUNS} runs",
        [
            "program",
            "",
            "samples",
            "CPU µs a sample",
            "bytes a sample",
            "% that reach the entry",
            "peak MiB",
        ],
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
