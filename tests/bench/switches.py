"""What --off-cpu costs a program that switches often, and the daemon."""

import os
import statistics
import subprocess

from measure import cpu_seconds, print_table, spread
from support import harness

RUNS = 3
SECONDS = 1.5
WORK_US = (1000, 100, 20, 0)
QUICKEST_ROUND_US = 5


def ping_pong(rounds, work_us, start=lambda pid: None):
    """The CPU seconds that it took. Each round is two switches on one CPU."""
    command = list(map(str, [harness.build("waits.c"), "ping", rounds, work_us]))
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        start(int(process.stdout.readline()))
        return int(process.communicate("\n")[0]) / 1e6


def recorded(rounds, work_us, call_graph):
    with harness.Daemon() as daemon:
        options = ("-e", "off-cpu", "--call-graph", call_graph)
        daemon.record(*options, "--", harness.build("waits.c"), "ping", 10, input="\n")
        pids = [daemon.pid, *daemon.inspectors()]
        before = cpu_seconds(pids)
        seconds = ping_pong(rounds, work_us, lambda pid: daemon.detach(*options, "-p", pid))
        state = "SELECT state = 'stopped' FROM recordings WHERE id = 2"
        harness.wait_for(lambda: daemon.value(state), "the recording to end")
        [(samples, lost)] = daemon.sql("SELECT samples, lost FROM recordings WHERE id = 2")
        return seconds, 1e6 * (cpu_seconds(pids) - before) / samples, 100 * lost / (samples + lost)


def cost():
    rows = []
    for work_us in WORK_US:
        rounds = int(1e6 * SECONDS / (work_us + QUICKEST_ROUND_US))
        alone = statistics.median(ping_pong(rounds, work_us) for _ in range(RUNS))
        for call_graph in ("dwarf", "fp"):
            seconds, cpu, lost = zip(*(recorded(rounds, work_us, call_graph) for _ in range(RUNS)))
            rows.append(
                [
                    f"{2 * rounds / alone:,.0f}",
                    call_graph,
                    spread([100 * (each / alone - 1) for each in seconds], ".0f"),
                    spread([1e6 * (each - alone) / 2 / rounds for each in seconds], ".1f"),
                    spread(cpu, ".1f"),
                    spread(lost, ".1f"),
                ]
            )
    print_table(
        f"`record -e off-cpu` on two threads that wake each other on one of {os.cpu_count()} CPUs, "
        f"median (range) of {RUNS} runs",
        [
            "switches a CPU second, unrecorded",
            "--call-graph",
            "% more CPU for the program",
            "µs added to a switch",
            "daemon's CPU µs a stored wait",
            "% lost",
        ],
        rows,
    )
