"""Uprobes and USDT probes."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import harness
from support.harness import Daemon, wait_for
from support.incidents import incidents, leaks, losses, step

pytestmark = pytest.mark.root


def events(program):
    return ("-e", f"uprobe:{program}:handle_order,usdt:{program}:shop:shipped")


def is_probed(pid, program):
    """Whether the process has the kernel's breakpoint in place of the function's own code."""
    symbols = subprocess.check_output(["nm", program], text=True)
    offset = int(re.search(r"(\w+) T handle_order", symbols)[1], 16)
    with open(f"/proc/{pid}/mem", "rb", 0) as memory, open(program, "rb") as file:
        memory.seek(int(Path(f"/proc/{pid}/maps").read_text().split("-")[0], 16) + offset)
        file.seek(offset)
        return memory.read(4) != file.read(4)


def await_probes(daemon, count):
    def links():
        found = []
        for path in Path(f"/proc/{daemon.pid}/fdinfo").iterdir():
            try:
                found += re.findall(r"link_type:\s+(?:u(?:ret)?probe_multi|perf)", path.read_text())
            except OSError:  # it has just been closed
                pass
        return len(found) >= count

    wait_for(links, "the probes to be set")


def test_hits_of_the_target_alone_with_new_threads_and_children(daemon, spawn):
    program = shutil.copy(incidents(), harness.new_directory())
    workload, outsider = spawn(program, "orders", 300), spawn(program, "orders", 300)
    sampled = daemon.detach(*events(program), "-p", workload.pid)
    counted = int(
        daemon.run(
            "stat", "--detach", *events(program), "--by", "thread", "-p", workload.pid
        ).stdout
    )
    assert is_probed(workload.pid, program) and not is_probed(outsider.pid, program)
    workload.stdin.write("\n")
    await_probes(daemon, 8)
    assert step(workload) == ["1"] and step(outsider, 2) == ["0"]
    for recording in sampled, counted:
        daemon.run("stop", recording)
    assert not is_probed(workload.pid, program) and step(workload, 2) == ["0"]

    for event, function in zip(events(program)[1].split(","), ("handle_order", "ship_order")):
        stacks = daemon.stacks(sampled, "--event", event)
        assert stacks.count == stacks.whole().through("take_orders", function).count == 900
        by_thread = "SELECT sum(value) FROM counts WHERE event = ? AND value GROUP BY tid"
        assert daemon.sql(by_thread, event) == [(300,)] * 3
    assert losses(daemon)["probe-late"] == 2
    assert "a moment after" in daemon.run("report", sampled).stdout


def test_a_command_a_period_and_a_cxx_name(daemon):
    program = harness.build("mangled.cc")
    name = re.search(
        r"T (\w+::[\w:]+)\(", subprocess.check_output(["nm", "-C", program], text=True)
    )[1]
    daemon.record("-e", f"uprobe:{program}:{name}", "--", program, 1)
    assert next(iter(daemon.rows())).startswith(name + "(")
    daemon.record(
        "-e", f"uprobe:{leaks()}:leak_session", "-c", 50, "--", leaks(), 10000, input="\n"
    )
    answer = daemon.json("report")
    assert answer["total"] == pytest.approx(10000, rel=0.15) and answer["samples"] < 300


@pytest.mark.parametrize("target", ["-p", "-G"])
def test_the_path_is_the_containers(daemon, cgroup, spawn, directory, target):
    script = f"mount -t tmpfs none {directory}; cp {incidents()} {directory};"
    script += f"exec {directory}/incidents orders 10"
    workload = spawn("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script)
    [inner] = harness.children(workload.pid)
    (cgroup / "cgroup.procs").write_text(str(inner))
    recording = daemon.detach(
        *events(directory / "incidents"), target, cgroup if target == "-G" else inner
    )
    await_probes(daemon, 2)
    step(workload, 2)
    daemon.run("stop", recording)
    assert 20 <= daemon.stacks().through("take_orders", "handle_order").count <= 30


def test_killing_the_daemon_leaves_no_probe_and_a_sound_target(spawn):
    workload = spawn(incidents(), "orders", 20000)
    with Daemon() as daemon:
        daemon.detach(*events(incidents()), "-p", workload.pid)
        assert is_probed(workload.pid, incidents())
        workload.stdin.write("\n\n")
        daemon.kill()
    workload.stdout.readline()
    wait_for(lambda: not is_probed(workload.pid, incidents()), "the probe to go")
    wait_for(lambda: step(workload, 2) == ["0"], "the semaphore to fall")


@pytest.mark.parametrize(
    "event, said",
    [
        ("uprobe:{}:handle_ordr", "no function 'handle_ordr'; the nearest is handle_order"),
        ("uprobe:{}:zzzzzz", "no function 'zzzzzz'; it may be inlined"),
        ("usdt:{}:shop:shiped", "no USDT probe 'shop:shiped'; the nearest is shop:shipped"),
        ("uprobe:/nowhere:main", "cannot open /nowhere"),
        ("uprobe:/etc/passwd:main", "cannot read /etc/passwd"),
        ("uprobe:/dev/null:main", "is no file"),
        ("uprobe:incidents:main", "with a path from /"),
        ("usdt:{}:shipped", "usdt:PATH:PROVIDER:NAME"),
        ("uprobe:/lib/x86_64-linux-gnu/libc.so.6:strlen", "only chooses among"),
    ],
)
def test_a_probe_that_cannot_be_set_is_explained(daemon, event, said):
    assert said in daemon.refusal("record", "-e", event.format(incidents()), "--", "true")


@pytest.mark.long
def test_a_functions_lambdas_are_not_the_function(daemon, directory):
    (directory / "main.cc").write_text(
        "namespace { int outer(int n) { auto inner = [](int m) { return m; };"
        " return inner(n) + inner(n); } } int main() { for (int i = 0; i < 7; i++) outer(i); }"
    )
    subprocess.run(["g++", "main.cc"], cwd=directory, check=True)
    daemon.record("-e", f"uprobe:{directory}/a.out:outer", "--", directory / "a.out")
    assert daemon.json("report")["total"] == 7
