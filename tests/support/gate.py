"""The changes that are planted in workloads/job.c, and what the gate must say of each."""

import collections

Change = collections.namedtuple("Change", "name what passes passes_on_total reason")
LIMIT = 10
CHANGES = [
    Change("none", "nothing", True, True, None),
    Change("trifle", "everything takes 3% longer", True, True, None),
    Change("faster", "one function takes half the time", True, True, None),
    Change("all-faster", "everything takes 30% less", True, True, None),
    Change("shorter-wait", "a wait of 100 ms becomes 10", True, True, None),
    Change("renamed", "a function is renamed", False, True, r"verify .*is new"),
    Change("moved", "work moves to another function", False, True, r"emit .*grew"),
    Change("slower", "one function takes 50% longer", False, False, r"check .*grew"),
    Change("more-calls", "`parse` calls `util` three times as much", False, False, r"util .*grew"),
    Change("new-function", "a new function adds 20%", False, False, r"audit .*is new"),
    Change("all-slower", "everything takes 30% longer", False, False, r"the total grew"),
    Change("longer-wait", "a wait of 100 ms becomes 400", False, False, r"flush .*waited"),
    Change("sleep", "an added `sleep(1)`", False, False, r"retry .*waited for 1\.\d+s more"),
    Change("abort", "it aborts half way", False, False, r"killed by SIGABRT"),
    Change("early-exit", "it exits half way with status 3", False, False, r"status 3"),
]


def record(client, name, program, change="none"):
    command = ("prlimit", "--core=0", program, change)
    client.record("--name", name, "--off-cpu", "-F", 4999, "--", *command, status=None)


def judge(client, base, candidate, *more):
    """Whether it passes, and what was said."""
    done = client.run("diff", base, candidate, "--fail-above", LIMIT, *more, status=None)
    assert done.returncode in (0, 1) and "Before:" in done.stdout, done.stderr
    return done.returncode == 0, done.stderr
