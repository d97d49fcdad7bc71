"""Dashboards that poll pmcd-web while the daemon records."""

import concurrent.futures
import json
import os
import random
import statistics
import time

from measure import family_cpu, print_table, verdict
from service import busy_machine
from support import harness
from support.web import Web

CLIENTS = 20
RUNS = 5
HZ = 999
WINDOW = 300
REFRESH = 5  # the shortest that Grafana allows by default
SECONDS = int(os.environ.get("BENCH_SECONDS", 60))
BUSY_WITH = ("sqlite3", "python3")
# Those of docs/examples/grafana.json.
PANELS = ("timeline?by=process", "top?limit=50", "flamegraph?limit=5000", "losses?event=")


def poll(web, first):
    """One client, with a window of its own. Yields each answer's panel, ms and samples."""
    connection = web.connect()
    for turn in range(SECONDS // REFRESH):
        if time.monotonic() > first + SECONDS:  # far behind, which its times show
            return
        time.sleep(max(0, first + turn * REFRESH - time.monotonic()))
        now = int(1000 * time.time())
        for panel in PANELS:
            target = f"/api/v1/{panel}&since={now - 1000 * WINDOW}&until={now}"
            began = time.monotonic()
            connection.request("GET", target, headers=web.authorization)
            response = connection.getresponse()
            body = response.read()
            took = 1000 * (time.monotonic() - began)
            assert response.status == 200, body
            head = json.loads(body[: body.index(b',"rows":')] + b"}")
            assert head["until_ns"] - head["since_ns"] == WINDOW * 10**9 and not head["gap_ns"]
            yield panel, took, head["samples"]


def crowd(db):
    """All answers, and the CPU that the server took for them, in cores."""
    phases = random.Random(1)
    with Web(db) as web, concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
        began = time.monotonic()
        clients = [poll(web, began + phases.uniform(0, REFRESH)) for _ in range(CLIENTS)]
        answers = [answer for each in pool.map(list, clients) for answer in each]
        return answers, family_cpu(web.pid) / (time.monotonic() - began)


def p95(times):
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def polling():
    loops = max(1, os.cpu_count() // 2)
    with busy_machine(BUSY_WITH, loops), harness.Daemon() as daemon:
        daemon.record("-a", "--no-runtime-frames", "-F", HZ, "--detach")
        time.sleep(WINDOW + 1)
        runs = [crowd(daemon.db) for _ in range(RUNS)]
        end = daemon.json("stop")
    answers, cores = sum((run[0] for run in runs), []), max(run[1] for run in runs)
    rows, worst = [], 0
    for panel in PANELS:
        times = [[took for each, took, _ in run if each == panel] for run, _ in runs]
        every = sum(times, [])
        worst = max(worst, *map(p95, times))
        each_p95 = ", ".join(f"{p95(run):.0f}" for run in times)
        figures = (f"{statistics.median(every):.0f}", each_p95, f"{max(every):.0f}")
        rows.append([panel.split("?")[0], len(every), *figures, ""])
    rows.append(
        [
            "target",
            "",
            "",
            "150 for each: " + verdict(worst < 150, "polling"),
            "",
            f"{end['lost']}: " + verdict(not end["lost"], "losses while polling"),
        ]
    )
    samples = min(samples for panel, _, samples in answers if panel == PANELS[0])
    print_table(
        f"{CLIENTS} clients each ask every {REFRESH} s for four panels of the last {WINDOW} s "
        f"({samples:,} samples or more), with all CPUs at {HZ} Hz and {loops} busy with "
        f"{', '.join(BUSY_WITH)} in turn; pmcd-web takes {cores:.2f} of a core",
        ["panel", "requests", "median ms", "p95 ms in each run", "worst ms", "samples lost"],
        rows,
    )
