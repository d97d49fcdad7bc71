"""A machine far larger than this one, played to the real daemon from captured records."""

import json
import os
import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path

from measure import cpu_seconds, print_table, spread, verdict
from sampling import RUNS
from service import BUSY_WITH
from support import harness, programs

HZ = 99
PROCESSES = 10000
STARTS_A_SECOND = 4000  # until all of them run
CHURN = 100  # processes replaced each second from then on
CAPTURED = 20000  # samples of each program
SECONDS = int(os.environ.get("BENCH_SECONDS", 30))
BUDGET_MIB = 200
MIB = 2**20


class Feeder(subprocess.Popen):
    """replay/feeder.c explains its orders."""

    def __init__(self, capture):
        commands = [shlex.join(programs.commands(1)[name]) for name in BUSY_WITH]
        super().__init__(
            [harness.BUILD / "replay-feeder", capture, str(CAPTURED), *commands],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def answer(self):
        line = self.stdout.readline()
        assert line, "the feeder has failed"
        return json.loads(line)

    def order(self, *words):
        print(*words, file=self.stdin, flush=True)
        return self.answer()


def peak_resident(pid):
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def stored(daemon, first_pid):
    """What the database has of the replayed processes, which are all that was sampled."""
    stacks = daemon.stacks()
    unnamed = stacks.where(lambda frames: re.search(r"\+0x[0-9a-f]+$|^\[unknown", frames[-1]))
    [(samples, sampled)] = daemon.sql(
        "SELECT count(*), count(DISTINCT pid) FROM samples WHERE pid >= ?", first_pid
    )
    assert samples == stacks.count
    overloaded = daemon.value(
        """SELECT count(*) FROM samples
           WHERE stack_id IN (SELECT id FROM stacks WHERE truncation = 'overload')"""
    )
    return {
        "stored": samples,
        "lost": daemon.value("SELECT lost FROM recordings"),
        "sampled": sampled,
        "listed": daemon.value(
            "SELECT count(*) FROM processes WHERE pid >= ? AND origin = 'exec' AND exe NOT NULL",
            first_pid,
        ),
        "whole": 100 * programs.reaching_entry(daemon, stacks.whole()).count / samples,
        "overload": 100 * overloaded / samples,
        "named": 100 - 100 * unnamed.count / samples,
        "depth": sum((len(frames) - 1) * count for frames, count in stacks) / samples,
        "troubles": daemon.value("SELECT count(*) FROM losses"),
    }


def once(feeder, capture, core):
    directory = harness.new_directory()
    board = directory / "board"
    # The harness names the ordinary daemon after this prefix, so the shell drops that word.
    prefix = ["taskset", "-c", str(core), "env", f"PMCD_REPLAY_BOARD={board}"]
    prefix += ["sh", "-c", 'shift; exec "$0" "$@"', harness.BUILD / "replay-pmcd"]
    with harness.Daemon(prefix, directory) as daemon:
        daemon.detach("-a", "-F", HZ, "--capture", capture, "--no-runtime-frames")
        machine = feeder.order("attach", daemon.pid, board)
        before = cpu_seconds([daemon.pid, *daemon.inspectors()])
        feeder.order("start", PROCESSES, STARTS_A_SECOND)
        started, began = cpu_seconds([daemon.pid, *daemon.inspectors()]), time.monotonic()
        fed = feeder.order("run", SECONDS, CHURN)
        ended = time.monotonic()
        daemon.run("stop")
        backlog, inspectors = time.monotonic() - ended, daemon.inspectors()
        assert len(inspectors) == 2
        used = cpu_seconds([daemon.pid, *inspectors]) - started
        ours, theirs = peak_resident(daemon.pid), sum(map(peak_resident, inspectors))
        figures = {
            **machine,
            **fed,
            **stored(daemon, machine["first_pid"]),
            "starting": started - before,
            "share": 100 * used / (ended - began),
            "cpu": 1e6 * used / fed["fed"],
            "backlog": 1000 * backlog,
            "lag": fed["lag_ns"] / 1e6,
            "rings": fed["ring_bytes"] / MIB,
            "daemon": (ours - fed["ring_bytes"]) / MIB,
            "inspectors": theirs / MIB,
            "memory": (ours + theirs) / MIB,
        }
    shutil.rmtree(directory)
    assert figures["stored"] + figures["lost"] == figures["fed"], figures
    assert figures["lost"] >= figures["dropped"], figures
    return figures


def table_rows(runs):
    def row(label, key, form, target="", holds=None):
        cells = [label, target]
        for capture, own in runs.items():
            cells.append(spread([run[key] for run in own], form))
            if holds:
                cells[-1] += ": " + verdict(all(map(holds, own)), f"{label} ({capture}'s replay)")
        return cells

    return [
        row("samples fed", "fed", ","),
        row("samples stored", "stored", ",", "all", lambda run: run["stored"] == run["fed"]),
        row("samples lost", "lost", ","),
        row("losses of any kind", "troubles", ",", "none", lambda run: not run["troubles"]),
        row("processes stored", "listed", ",", "all", lambda r: r["listed"] == r["processes"]),
        row("processes sampled", "sampled", ",", "10,000", lambda r: r["sampled"] >= PROCESSES),
        row("% of stacks whole", "whole", ".2f", "99", lambda run: run["whole"] >= 99),
        row("% cut while too many waited for rules", "overload", ".2f"),
        row("stacks that BPF would have cut to fit its ring", "shortened", ","),
        row("% of leaves named (the programs are stripped)", "named", ".1f"),
        row("frames a stack", "depth", ".1f"),
        row("% of one core", "share", ".1f"),
        row("CPU µs a sample", "cpu", ".1f"),
        row(f"CPU s before that, for {PROCESSES:,} execs", "starting", ".2f"),
        row("ms from the last sample until all is stored", "backlog", ".0f"),
        row("ms that the feeder fell behind at worst", "lag", ".0f"),
        row("rings, MiB", "rings", ".0f"),
        row("daemon without rings, peak MiB", "daemon", ".0f"),
        row("inspectors, peak MiB", "inspectors", ".0f"),
        row("MiB in all", "memory", ".0f", str(BUDGET_MIB), lambda r: r["memory"] <= BUDGET_MIB),
    ]


def many_cpus():
    cores = sorted(os.sched_getaffinity(0))
    assert len(cores) > 1, "the replay needs a core for the daemon and another for the feeder"
    build = os.path.relpath(harness.BUILD, harness.ROOT)
    targets = [f"BUILD={build}", f"{build}/replay-pmcd", f"{build}/replay-feeder"]
    subprocess.run(
        ["make", "-s", *targets], cwd=harness.ROOT, stdout=subprocess.DEVNULL, check=True
    )
    runs = {}
    for capture in "bpf", "perf":
        with Feeder(capture) as feeder:
            captured = feeder.answer()
            os.sched_setaffinity(feeder.pid, {cores[0]})
            runs[capture] = [once(feeder, capture, cores[-1]) for _ in range(RUNS)]
    print_table(
        f"Replayed rings of {runs['bpf'][0]['cpus']} CPUs at {HZ} Hz for {SECONDS} s, on one core: "
        f"{PROCESSES:,} processes, {CHURN} replaced a second, from {captured['samples']:,} "
        f"samples of {', '.join(BUSY_WITH)} with "
        f"{captured['stack_bytes'] / captured['samples'] / 1024:.1f} KiB of stack on average; "
        f"median (range) of {RUNS} runs",
        ["", "target, in every run", *runs],
        table_rows(runs),
    )
