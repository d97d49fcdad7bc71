"""Attaching to real servers, and the gate's verdicts on real work."""

import statistics
import subprocess
import time

from measure import print_table, spread, verdict
from support import gate, harness, servers

RUNS = 3
SECONDS = 4
TRIES = 20


def perf_share(server, seconds):
    """The part of its CPU time that perf's samples account for."""
    data = harness.new_directory() / "perf.data"
    with servers.running(*server.load):
        time.sleep(1)
        pids = [server.pid, *harness.children(server.pid)]
        how = ("-BN", "-e", "cpu-clock", "-F", 999, "-k", "monotonic", "--call-graph", "dwarf")
        with servers.running("perf", "record", *how, "-o", data, "-p", ",".join(map(str, pids))):
            time.sleep(2)
            since, before = time.monotonic(), servers.cpu_ns(pids)
            time.sleep(seconds)
            until, after = time.monotonic(), servers.cpu_ns(pids)
    script = ["perf", "script", "-i", data, "-F", "period", "--time", f"{since:.6f},{until:.6f}"]
    periods = subprocess.check_output(script, stderr=subprocess.DEVNULL).split()
    return sum(map(int, periods)) / (sum(after.values()) - sum(before.values()))


def attach():
    rows = []
    for name, start in (("PostgreSQL, pgbench", servers.postgres), ("nginx, wrk", servers.nginx)):
        with start() as server, harness.Daemon() as daemon:
            for target in server.targets:
                runs = [servers.attach(daemon, server, target, SECONDS) for _ in range(RUNS)]
                shares = [100 * sum(got.values()) / sum(used.values()) for _, used, got in runs]
                met = abs(statistics.median(shares) - 100) <= 5
                rows.append(
                    [
                        name,
                        f"`{target[0]}`",
                        spread(shares, ".1f"),
                        verdict(met, f"{name} {target[0]}"),
                    ]
                )
            shares = [100 * perf_share(server, SECONDS) for _ in range(RUNS)]
            rows.append([name, "`perf record -p`", spread(shares, ".1f"), ""])
    print_table("Servers (`servers`)", ["", "target", "% of its CPU time", "within 5%"], rows)


def verdicts():
    program, words = harness.build("job.c", "-DSTEPS=1000"), {True: "passes", False: "fails"}
    with harness.Daemon() as daemon:
        rows = []
        for change in gate.CHANGES:
            gate.record(daemon, "base", program)
            gate.record(daemon, change.name, program, change.name)
            passes = [
                gate.judge(daemon, "base", change.name, *more)[0]
                for more in ((), ("--fail-on", "total"))
            ]
            met = passes == [change.passes, change.passes_on_total]
            rows.append([change.what, *map(words.get, passes), verdict(met, change.name)])

        def is_quiet(_):
            for side in ("base", "again"):
                gate.record(daemon, side, program)
            passes, said = gate.judge(daemon, "base", "again")
            print(said if not passes else "", end="")
            return passes

        quiet = sum(map(is_quiet, range(TRIES)))
        rows.append(
            [f"nothing, {TRIES} times", f"{quiet} pass", "", verdict(quiet >= 19, "false alarms")]
        )
    header = ["change", f"`--fail-above {gate.LIMIT}`", "with `--fail-on total`", "as it should"]
    print_table("The gate (`gate`)", header, rows)
