"""soak.py MINUTES: a high rate, constant churn and a small cap. Does everything level off?"""

import os
import signal
import statistics
import subprocess
import sys
import time

import measure
from measure import family_of, memory_of, own_cgroup, print_table, verdict
from support import compilers, harness, programs
from support.store import EVERY_CHURN, MIB, bytes_of, check_whole, column, snapshot

HZ = 4999
CAP = int(os.environ.get("SOAK_MIB", 32)) * MIB
PARTS = 10
# As the unit has it. It counts only against loads in the same session, if the kernel groups those.
NICE = ("nice", "-n", "-5")
ROWS = ("process", "thread", "task", "mapping", "module")


def visit(daemon):
    """What people do to a daemon meanwhile."""
    daemon.run("report", "soak", "--since", "2s")
    daemon.record("--name", "brief", "--", harness.build("ratio.c"), 100)
    daemon.run("delete", "brief")


def descriptors_of(pid):
    try:
        return len(os.listdir(f"/proc/{pid}/fd"))
    except (FileNotFoundError, ProcessLookupError):  # an inspector that has just ended
        return 0


def observe(daemon, seconds):
    """Readings of one part of the run. The files' size is read most often, to catch its peaks."""
    seen = {"memory": [], "descriptors": [], "rows": [], "files": []}
    end = time.monotonic() + seconds
    visit(daemon)
    while not seen["files"] or time.monotonic() < end:
        pids = family_of(daemon.pid)
        seen["memory"].append(sum(map(memory_of, pids)) / MIB)
        seen["descriptors"].append(sum(map(descriptors_of, pids)))
        with snapshot(daemon.db) as sql:
            seen["rows"].append(sum(sql(f"SELECT count(*) FROM {name}")[0][0] for name in ROWS))
        for _ in range(50):
            seen["files"].append(bytes_of(daemon.db) / MIB)
            time.sleep(0.02)
    return seen


def levels_off(parts, key, slack):
    """The last quarter or so against the same span before the middle, once caches have filled."""
    early, late = (
        statistics.mean(value for part in span for value in part[key])
        for span in (parts[3:6], parts[7:])
    )
    met = late <= 1.1 * early + slack
    return [key, f"{early:,.1f}", f"{late:,.1f}", f"at most 10% + {slack} more", verdict(met, key)]


def soak(daemon, cgroup, seconds):
    recording = int(daemon.record("-G", cgroup, "-F", HZ, "--persist", "--name", "soak"))
    print(f"All CPUs at {HZ} Hz under churn of {', '.join(EVERY_CHURN)}, and of runtimes' code")
    print(f"max_size is {CAP >> 20} MiB")
    print("\n| s | MiB of memory | descriptors | rows of processes and code | MiB of files |")
    print("| --- " * 5 + "|")
    parts = []
    for number in range(1, PARTS + 1):
        parts.append(observe(daemon, seconds / PARTS))
        peaks = " | ".join(f"{max(values):,.1f}" for values in parts[-1].values())
        print(f"| {number * seconds / PARTS:.0f} | {peaks} |", flush=True)
    losses = daemon.json("status")["losses"]
    languages = {name for (name,) in daemon.sql("SELECT DISTINCT language FROM frames")}
    assert languages >= {"python", "java", "javascript"}, languages
    end = daemon.json("stop", recording)
    check_whole(daemon.db)

    expired = column(daemon, recording, "expired")
    shed = losses.get("store-behind", 0) + losses.get("metadata-dropped", 0)
    peak = max(max(part["files"]) for part in parts) * MIB / CAP
    print_table(
        f"{end['samples']:,} samples kept, {expired:,} expired; losses: {losses or 'none'}",
        ["", "mean from 30% to 60% of the run", "mean of its last 30%", "target", ""],
        [
            levels_off(parts, "memory", 2),
            levels_off(parts, "descriptors", 20),
            levels_off(parts, "rows", 100),
            ["files", "", f"peak {peak:.1%} of the cap", "110%", verdict(peak <= 1.1, "files")],
            ["the store", "", f"{shed:,} rows shed", "none", verdict(not shed, "shedding")],
            [
                "turnover",
                "",
                "",
                "more expired than kept",
                verdict(expired > end["samples"], "cap"),
            ],
        ],
    )


def in_runtimes(seconds):
    """Code that keeps changing in two long-lived processes, and short-lived ones."""
    for runtime in compilers.JAVA, compilers.NODE:
        yield runtime.command("churn", str(int(seconds) + 60), "4")
    yield ["sh", "-c", 'while :; do "$@"; done', "-", *programs.commands(0.1)["python3"]]


def main(minutes):
    if os.geteuid() != 0:
        sys.exit("the soak records all CPUs, which needs root; use sudo")
    restless = [[harness.build("restless.c"), *how] for how in (EVERY_CHURN, ["children"] * 4)]
    commands = [*restless, *in_runtimes(60 * minutes)]
    with own_cgroup() as cgroup:
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        loads = [subprocess.Popen(each, process_group=0, **options) for each in commands]
        try:
            for load in loads:
                load.stdin.write(b"\n")
                load.stdin.close()
            with harness.Daemon(NICE, config=f"max_size = {CAP}\nmin_free = 0") as daemon:
                soak(daemon, cgroup, 60 * minutes)
        finally:
            for load in loads:
                os.killpg(load.pid, signal.SIGKILL)
                load.wait()
    if measure.missed:
        sys.exit("missed: " + "; ".join(measure.missed))


main(float(sys.argv[1]))
