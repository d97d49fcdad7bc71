"""pmcctl stacks, and the stacks of waits that began before a recording."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import users
from support.harness import Client, Daemon, wait_for
from support.incidents import OFF, await_rest, incidents, locks

pytestmark = pytest.mark.root
LONG = pytest.mark.long
LANGUAGES = ["c", pytest.param("python", marks=LONG), pytest.param("java", marks=LONG)]


def names(stack, kernel=False):
    return [frame["function"] for frame in stack["frames"] if frame["kernel"] == kernel]


def by_thread(answer):
    return {thread["tid"]: stack for stack in answer["stacks"] for thread in stack["threads"]}


def switches(pid):
    statuses = [(task / "status").read_text() for task in Path(f"/proc/{pid}/task").iterdir()]
    return [re.findall(r"ctxt_switches:\s+(\d+)", status) for status in statuses]


def test_stacks_equal_gdbs_and_no_thread_is_disturbed(daemon, spawn):
    workload = spawn(incidents(), "deadlock", 3)
    await_rest(workload.pid)
    before = switches(workload.pid)
    answer = daemon.json("stacks", workload.pid)
    assert switches(workload.pid) == before
    assert [len(stack["threads"]) for stack in answer["stacks"]] == [3, 1, 1, 1]
    assert {(stack["state"], stack["truncated"]) for stack in answer["stacks"]} == {
        ("sleeping", False)
    }
    assert all("schedule" not in names(stack) and names(stack, True) for stack in answer["stacks"])

    script = ["set backtrace past-main on", "set debug entry-values 0", "thread apply all bt"]
    gdb = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-p", str(workload.pid)]
    text = subprocess.run(
        [*gdb, *(f"-ex={line}" for line in script)], capture_output=True, text=True
    )
    # Lines in the program itself, and places for the C library's: for those the two choose among
    # aliases, and among the lines of one address, in different ways.
    theirs = {
        int(tid): re.findall(r"(?m)^#\d+ .*?(?: at \S*/((?:incidents.c|spin.h):\d+))?$", frames)
        for tid, frames in re.findall(r"(?m)^Thread .*LWP (\d+).*\n((?:#.*\n)+)", text.stdout)
    }
    ours = {
        tid: [
            f"{Path(frame['file']).name}:{frame['line']}"
            if "workloads" in str(frame["file"])
            else ""
            for frame in stack["frames"]
            if not frame["kernel"]
        ]
        for tid, stack in by_thread(answer).items()
    }
    assert ours == theirs and len(ours) == 6 and all(map(any, ours.values()))
    wait_for(lambda: not daemon.json("list")["rows"], "its recording to be deleted")


def test_running_and_stopped_threads_and_the_text(directory, spawn):
    workload = spawn(incidents(), "deadlock", -1)
    await_rest(workload.pid, but=["compute"])
    alone = Client(cwd=directory)
    text = alone.run("stacks", "-p", workload.pid).stdout
    assert re.search(
        r"1 thread, (running|runnable): compute \d+\n(.*\n)*?    crunch  incidents.c", text
    )
    assert re.search(
        r"sleeping: audit \d+\n(.*\n)*?    take_both  incidents.c:\d+\n    audit ", text
    )
    assert "futex_wait" in text and "do_futex" not in text and not list(directory.iterdir())
    assert "do_futex" in alone.run("stacks", "--kernel", "--only", "audit", workload.pid).stdout

    workload.send_signal(signal.SIGSTOP)
    wait_for(
        lambda: {each["state"] for each in alone.json("stacks", workload.pid)["stacks"]}
        == {"stopped"},
        "all to have stopped",
    )
    [stack] = alone.json("stacks", "-t", workload.pid)["stacks"]
    assert "main" in names(stack)


def test_threads_that_keep_moving_get_only_stacks_that_they_had(daemon, spawn):
    workload = spawn(incidents(), "chatter", 10**9)
    workload.stdin.write("\n")
    wait_for(lambda: int(switches(workload.pid)[0][0]) > 100, "it to begin")
    for _ in range(3):
        stacks = by_thread(daemon.json("stacks", workload.pid))
        assert len(stacks) == 2
        for tid, stack in stacks.items():
            outer = ["chatter", "main"] if tid == workload.pid else ["echo", "start_thread"]
            assert " ".join(outer) in " ".join(names(stack)), stack


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_deadlock_is_seen_whole(daemon, spawn, language):
    workload = spawn(*locks(language, "deadlock"))
    both = {"c": "take_both", "python": "take_both", "java": "shop.Locks.takeBoth"}[language]
    callers = [
        both.replace("takeBoth", "take_both").replace("take_both", each)
        for each in ("audit", "transfer")
    ]

    def stuck():
        stacks = map(names, daemon.json("stacks", "--frames", "app", workload.pid)["stacks"])
        return sorted(each[each.index(both) + 1] for each in stacks if both in each) == callers

    wait_for(stuck, "both threads to show in take_both")
    for options in (), ("--min-wait", "1ms"):
        daemon.record("-e", "off-cpu", *options, "-p", workload.pid, "--duration", "1200ms")
        waits = daemon.stacks(*OFF, "--frames", "app", "--weight").where(
            lambda frames: both in ";".join(frames)
        )
        assert waits.whole().count == pytest.approx(2 * 1.2e9, rel=0.1)
        rows = daemon.json("report", "--waiters", "--frames", "app")["rows"]
        # Beside a Java program's own threads, its runtime has many that are idle.
        own = [row["name"] for row in rows if language != "java" or row["name"].startswith("shop.")]
        assert own[0] == both


def test_it_is_refused_with_a_reason(spawn):
    with Daemon(config=users.OPEN) as daemon:
        workload = spawn(incidents(), "deadlock", user=users.ALICE, group=users.ALICE)
        assert "for root" in users.client(daemon, users.ALICE).refusal("stacks", workload.pid)
        assert "name whose" in daemon.refusal("stacks", status=2)
        assert "no process" in daemon.refusal("stacks", 2**22 + 1)
