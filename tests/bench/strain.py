"""How far the daemon can be driven: the highest rate, and a storm of execs."""

import functools
import statistics
import subprocess
import time

from measure import cost_of, family_cpu, own_cgroup, print_table, spread, verdict
from sampling import PERF_RECORD, RUNS, perf_counts, timed, times_of
from service import busy_machine
from support import harness

RATES = (1000, 2500, 5000, 10000, 15000, 20000, 25000)
RATE_SECONDS = 5
EXECS = 1000
STORM_SECONDS = 10


def pmcd_keeps_up(cgroup, hz):
    """The samples, the share of whole stacks and that of hurried ones, or None if any were lost."""
    with harness.Daemon() as daemon:
        daemon.record("-G", cgroup, "-F", hz, "--duration", f"{RATE_SECONDS}s")
        [(samples, truncated)] = daemon.sql("SELECT samples, truncated FROM recordings")
        # A late timer is the host's doing: the kernel takes no sample, and weighs the next more.
        # Under BPF a period or two each second then look as if the program had been skipped.
        # Python's first frames go unread at any rate, and their stacks are stored.
        losses = daemon.sql(
            "SELECT 1 FROM losses"
            " WHERE reason NOT IN ('timer-late', 'runtime-unknown', 'code-unreadable')"
            " GROUP BY reason HAVING reason != 'bpf-skipped' OR sum(count) > ?",
            samples / 2000,
        )
        hurried = daemon.value(
            "SELECT count(*) FROM samples"
            " WHERE stack_id IN (SELECT id FROM stacks WHERE truncation = 'overload')"
        )
    return None if losses else (samples, 100 - 100 * truncated / samples, hurried)


def perf_keeps_up(hz):
    data = harness.new_directory() / "perf.data"
    # With rings as large as pmcd's largest.
    cost_of([*PERF_RECORD, "-m", "64M", "-a", "-F", hz, "-o", data, "sleep", RATE_SECONDS])
    samples, lost = perf_counts(data)
    data.unlink()
    return None if lost else (samples, None, 0)


def highest(keeps_up):
    """The last rate with no stack cut in haste, and the last with no sample lost."""
    unhurried = unlost = 0, 0, 0
    for hz in RATES:
        if not (result := keeps_up(hz)):
            break
        if unhurried == unlost and not result[2]:
            unhurried = hz, *result[:2]
        unlost = hz, *result[:2]
    return unhurried, unlost


def rate_row(label, runs, is_ours=True):
    hz, samples, whole = zip(*runs)
    cells = [label, spread(hz, ",.0f"), spread(samples, ",.0f")]
    if not is_ours:
        return [*cells, "", ""]
    return [*cells, spread(whole, ".2f"), verdict(statistics.median(hz) >= RATES[-1], label)]


def rate():
    with own_cgroup() as cgroup, busy_machine():
        ours = functools.partial(pmcd_keeps_up, cgroup)
        runs = [(*highest(ours), highest(perf_keeps_up)[1]) for _ in range(RUNS)]
    unhurried, unlost, theirs = zip(*runs)
    print_table(
        f"The highest of {', '.join(f'{each:,}' for each in RATES)} Hz at which nothing is lost in "
        f"{RATE_SECONDS} s, from cold, with every CPU busy; median (range) of {RUNS} runs",
        ["", "Hz a CPU", "samples", "% whole", f"target: {RATES[-1]:,}"],
        [
            rate_row("pmcd, no sample lost", unlost),
            rate_row("pmcd, nor any stack cut as overload", unhurried),
            rate_row("perf record alone", theirs, is_ours=False),
        ],
    )


def storm_command():
    return [harness.build("storm.c"), str(EXECS), str(STORM_SECONDS), "/usr/bin/true"]


def one_storm(daemon):
    """The daemon's share of a core, the execs a second, and how many are not stored in full."""
    command = storm_command()
    before, began = family_cpu(daemon.pid), time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as parent:
        children = sorted(map(int, parent.communicate()[0].split()))
    seconds = time.monotonic() - began
    time.sleep(2)  # for the last commit, whose CPU counts
    used = family_cpu(daemon.pid) - before
    stored = daemon.sql(
        """SELECT pid FROM processes WHERE exe = ? AND exit_code = 0 AND parent_id =
               (SELECT max(id) FROM processes WHERE pid = ? AND exe = ?)""",
        command[-1],
        parent.pid,
        command[0],
    )
    assert len(stored) <= len(children) and {pid for (pid,) in stored} <= set(children)
    return 100 * used / seconds, len(children) / seconds, len(children) - len(stored)


def storms_under_pmcd():
    """In the first it also meets libc and the loader, and reads their debug files."""
    with harness.Daemon() as daemon:
        daemon.detach("-a", "--no-runtime-frames")
        shares, rates, missing = zip(one_storm(daemon), one_storm(daemon))
    return *shares, min(rates), sum(missing)


def storm_under_perf():
    directory = harness.new_directory()
    data = directory / "perf.data"
    used, _ = cost_of(
        [*PERF_RECORD, "-a", "-F", 99, "-o", data, *timed(storm_command(), directory)]
    )
    storms_own, seconds = times_of(directory)
    reporting, _ = cost_of(["perf", "report", "--stdio", "--no-inline", "-i", data])
    data.unlink()
    return 100 * (used - storms_own) / seconds, 100 * (used - storms_own + reporting) / seconds


def storm():
    runs = [(*storms_under_pmcd(), *storm_under_perf()) for _ in range(RUNS)]
    cold, share, achieved, missing, recording, reporting = zip(*runs)
    is_met = statistics.median(share) < 5 and min(achieved) > 0.98 * EXECS and not any(missing)
    print_table(
        f"{EXECS:,} execs a second for {STORM_SECONDS} s under `record -a` at 99 Hz, "
        f"in % of a core; median (range) of {RUNS} runs",
        [
            "execs a second",
            "perf record",
            "and report",
            "pmcd, from cold",
            "pmcd, a second storm",
            "processes missing",
            "target: 5, none",
        ],
        [
            [
                spread(achieved, ",.0f"),
                *(spread(each, ".1f") for each in (recording, reporting, cold, share)),
                sum(missing),
                verdict(is_met, "a storm of execs"),
            ]
        ],
    )
