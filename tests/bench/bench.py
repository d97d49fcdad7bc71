"""bench.py [NAME]...: runs the benchmarks, and prints their tables as Markdown."""

import os
import platform
import subprocess
import sys

import causes
import compiled
import counting
import daily
import flame
import fleet
import history
import large
import measure
import overhead
import replay
import runtimes
import sampling
import service
import stacks
import storage
import strain
import streaming
import switches
import web

BENCHMARKS = {
    "cost": sampling.cost,
    "warm": sampling.warm,
    "slowdown": overhead.slowdown,
    "floor": overhead.floor,
    "rate": strain.rate,
    "storm": strain.storm,
    "latency": sampling.latency,
    "forks": counting.forks,
    "read": counting.live_read,
    "whole": stacks.whole,
    "rings": stacks.rings,
    "apps": runtimes.applications,
    "spies": runtimes.spies,
    "compiled": compiled.frames,
    "churn": compiled.churn,
    "jit": stacks.jit,
    "build": stacks.parallel_build,
    "debug": stacks.large_debug_information,
    "always": service.always_on,
    "crowd": service.crowd,
    "replay": replay.many_cpus,
    "web": web.polling,
    "large": large.reports,
    "history": history.month,
    "json": streaming.json_tree,
    "push": fleet.catch_up,
    "offcpu": switches.cost,
    "minwait": causes.least_wait,
    "heap": causes.heap,
    "stacks": causes.thread_stacks,
    "servers": daily.attach,
    "gate": daily.verdicts,
    "flame": flame.draw,
    "inherit": storage.inherited_mappings,
    "migrate": storage.migration,
}


def main(names):
    if set(names) - set(BENCHMARKS):
        sys.exit(f"the benchmarks are: {' '.join(BENCHMARKS)}")
    if os.geteuid() != 0:
        sys.exit("the benchmarks need root, as perf's large rings do; use sudo")
    perf = subprocess.run(["perf", "--version"], capture_output=True, text=True).stdout.strip()
    print(f"{os.cpu_count()} CPUs, {platform.machine()}, Linux {platform.release()}, {perf}")
    for name in names or BENCHMARKS:
        BENCHMARKS[name]()
    if measure.missed:
        sys.exit("missed: " + "; ".join(measure.missed))


main(sys.argv[1:])
