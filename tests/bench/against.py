"""against.py BUILD [NAME]...: pmcd's side of some benchmarks, for two builds in turn."""

import json
import os
import statistics
import subprocess
import sys

import replay
import sampling
from measure import print_table, spread
from support import harness, programs

# The last two show whether both builds did the whole work.
FIGURES = {
    "cpu": "CPU µs a sample",
    "bytes": "bytes a sample",
    "memory": "peak MiB",
    "whole": "% of stacks whole",
    "lost": "samples lost",
}


def cost():
    commands = programs.commands(1)
    return {name: sampling.once(sampling.with_pmcd, commands[name]) for name in commands}


def warm():
    return {"redis-server": sampling.once_warm(sampling.redis, sampling.with_pmcd)}


def replayed():
    cores = sorted(os.sched_getaffinity(0))
    runs = {}
    for capture in "bpf", "perf":
        with replay.Feeder(capture) as feeder:
            feeder.answer()
            os.sched_setaffinity(feeder.pid, {cores[0]})
            runs[f"replayed rings, {capture}"] = replay.once(feeder, capture, cores[-1])
    return runs


BENCHMARKS = {"cost": cost, "warm": warm, "replay": replayed}


def measure(build, name):
    """In a process of its own, since the harness settles on one build."""
    command = [sys.executable, "-B", __file__, "--once", name]
    return json.loads(subprocess.check_output(command, env={**os.environ, "PMCD_BUILD": build}))


def compare(other, name):
    runs = {other: [], str(harness.BUILD): []}
    for number in range(sampling.RUNS):
        # Each goes first in turn, so that a drift of the machine favours neither.
        for build in sorted(runs, reverse=number % 2 == 1):
            runs[build].append(measure(build, name))
    rows = []
    for program, figures in runs[other][0].items():
        for key in (key for key in FIGURES if key in figures):
            theirs, ours = ([run[program][key] for run in each] for each in runs.values())
            base = statistics.median(theirs)
            ratio = f"{statistics.median(ours) / base:.2f}" if base else ""
            cells = [spread(theirs, ".1f"), spread(ours, ".1f"), ratio]
            rows.append([program, FIGURES[key], *cells])
    columns = ["program", "", "the other build", "this one", "ratio"]
    print_table(f"{name}: median (range) of {sampling.RUNS} runs", columns, rows)


def main(other, *names):
    if other == "--once":
        return print(json.dumps(BENCHMARKS[names[0]]()))
    if set(names) - set(BENCHMARKS):
        sys.exit(f"these can be compared: {' '.join(BENCHMARKS)}")
    other = os.path.realpath(other)
    if other == str(harness.BUILD.resolve()) or not os.path.exists(f"{other}/pmcd"):
        sys.exit(f"{other} is no other build; give the build directory of another checkout")
    if "replay" in (names or BENCHMARKS):
        for tree, build in map(os.path.split, (other, harness.BUILD)):
            targets = [f"BUILD={build}", f"{build}/replay-pmcd", f"{build}/replay-feeder"]
            subprocess.run(["make", "-s", *targets], cwd=tree, capture_output=True, check=True)
    for name in names or BENCHMARKS:
        compare(other, name)


if __name__ == "__main__":
    main(*sys.argv[1:])
