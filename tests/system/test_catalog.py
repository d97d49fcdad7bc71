"""Finding the file behind a mapping where stat misleads, or after a failure that passes."""

import os
import resource
import signal
import subprocess

import pytest

from support.hard_cases import ENOUGH, chain, check_chain, put, release, stacks_where
from support.harness import Client, wait_for

pytestmark = pytest.mark.root


@pytest.fixture
def overlay(own_mounts, directory):
    """Its `program` is spin_a, and has a second link, as much of a container's image does."""
    os.link(put(chain("spin_a"), directory / "lower/program"), directory / "lower/link")
    for name in ("upper", "work", "merged"):
        (directory / name).mkdir()
    options = "lowerdir=lower,upperdir=upper,workdir=work"
    subprocess.run(
        ["mount", "-t", "overlay", "-o", options, "none", "merged"], cwd=directory, check=True
    )
    return directory / "merged"


@pytest.mark.parametrize("seen", ["running", "already running", "ended"])
def test_a_program_that_overlayfs_has_copied_up(overlay, daemon, spawn, seen):
    program = overlay / "program"
    program.chmod(0o750)
    if seen == "running":
        daemon.record("--", program)
    elif seen == "already running":
        workload = spawn(program, 100, "wait")
        daemon.detach("-p", workload.pid)
        release(workload)
        daemon.run("stop", status=None)
    else:
        run_unseen(daemon, spawn, f"{program} 100")
    check_chain(daemon.stacks())


def run_unseen(daemon, spawn, script):
    workload = spawn("sh", "-c", f"echo; read line; {script}; echo; read line")
    daemon.detach("-p", workload.pid)
    daemon.freeze()
    release(workload)
    os.kill(daemon.pid, signal.SIGCONT)
    daemon.run("stop")


def test_what_replaced_a_copied_up_program_lends_it_no_names(overlay, daemon, spawn):
    program = overlay / "program"
    program.chmod(0o750)
    # It is older than the run, so only its identity tells it from the program.
    other = put(chain("spin_b"), overlay / "other")
    run_unseen(daemon, spawn, f"{program} 100; mv {other} {program}")
    stacks = stacks_where(daemon, "k.module = 'program'")
    assert stacks.count >= ENOUGH and stacks.through("spin_b") == []


def test_files_that_were_missed_for_want_of_descriptors_are_found_later(daemon, spawn):
    workload = spawn("sh", "-c", f"echo; read line; exec {chain()} -1")
    daemon.detach("-F", 199, "-p", workload.pid)
    # The inspectors are started, and the database's files opened, while there is room.
    daemon.record("--", chain("spin_b"), 20)
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    workload.stdin.write("\n")

    def ours():
        return stacks_where(daemon, "p.pid = ? AND k.module = 'chain'", workload.pid)

    assert wait_for(ours, "samples of the file that was missed").whole() == []
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
    wait_for(lambda: ours().whole().through("main", "outer", "spin_a"), "whole stacks", timeout=60)

    def build_id():
        return daemon.sql(
            "SELECT 1 FROM mappings m JOIN processes p ON p.id = m.process_id"
            " WHERE p.pid = ? AND m.path = ? AND m.build_id IS NOT NULL",
            workload.pid,
            str(chain()),
        )

    wait_for(build_id, "the mapping's row to tell of the file")


def test_a_copied_up_program_in_a_time_namespace(overlay, directory):
    program, db = overlay / "program", directory / "pmc.db"
    program.chmod(0o750)
    client = Client("--db", db, db=db, prefix=["unshare", "-T", "-f", "--monotonic=86400"])
    client.record("--", program)
    check_chain(client.stacks())


def test_a_dead_server_is_not_asked_about_another_file(unsteady, daemon, spawn, directory):
    """The daemon looks for a program that is gone, and meets the one that came after it."""
    gone = put("/bin/sh", directory / "gone")
    put("/bin/cat", unsteady.behind / "cat")
    script = f"echo; read line; exec {gone} -c 'rm {gone}; exec {unsteady.path}/cat'"
    workload = spawn("sh", "-c", script)
    daemon.detach("-p", workload.pid)
    daemon.freeze()
    workload.stdin.write("\n")
    wait_for(lambda: os.readlink(f"/proc/{workload.pid}/exe").endswith("/cat"), "the last exec")
    assert release(workload) == "\n"
    unsteady.send_signal(signal.SIGSTOP)
    try:
        daemon.thaw()
        daemon.record("--", chain())
    finally:
        unsteady.send_signal(signal.SIGCONT)
    check_chain(daemon.stacks())
