"""Programs in other namespaces, with a decoy at the same path outside."""

import os
import signal

import pytest

from support.hard_cases import ENOUGH, chain, check_chain, put, release, stacks_where


def container(kind, directory):
    """A command that runs spin_a at a path where the host has spin_b, and that path."""
    inside = put(chain("spin_b", "-static"), directory / "app" / "program")
    put(chain("spin_a", "-static"), directory / "real" / "program")
    put(chain("spin_a", "-static"), directory / "root" / inside.relative_to("/"))
    for name in ("upper", "work"):
        (directory / name).mkdir()
    enter = {
        "bind": "mount --bind real app && exec",
        "overlay": "mount -t overlay -o lowerdir=real,upperdir=upper,workdir=work none app"
        " && exec",
        "pivot": "mount --bind root root && cd root && pivot_root . . && exec",
    }[kind]
    return [
        "unshare",
        "--pid",
        "--mount",
        "--kill-child",
        "sh",
        "-c",
        f'cd {directory} && {enter} {inside} "$@"',
        "sh",
    ], inside


@pytest.mark.root
@pytest.mark.parametrize("kind", ["bind", "overlay", "pivot"])
def test_a_container_that_has_exited(daemon, directory, cgroup, kind):
    command, program = container(kind, directory)
    daemon.record(
        "--", "sh", "-c", f'echo $$ >{cgroup}/cgroup.procs && exec "$@"', "sh", *command, 200
    )
    check_chain(daemon.stacks())
    assert daemon.sql("SELECT exe, cgroup FROM processes WHERE comm = 'program'") == [
        (str(program), f"/{cgroup.parent.name}/{cgroup.name}")
    ]


@pytest.mark.root
@pytest.mark.parametrize("kind", ["bind", "overlay", "pivot"])
def test_a_container_that_ran_already(daemon, spawn, directory, kind):
    command, program = container(kind, directory)
    workload = spawn(*command, 100, "wait")
    assert workload.words == ["1"]
    daemon.detach("-a", "-F", 999)
    release(workload)
    daemon.run("stop")
    check_chain(daemon.stacks("--under", workload.pid))
    assert daemon.value("SELECT count(*) FROM processes WHERE exe = ?", str(program)) == 1


@pytest.mark.root
@pytest.mark.parametrize("kind", ["bind", "overlay", "pivot"])
def test_a_container_that_was_missed_never_gets_the_decoys_names(daemon, spawn, directory, kind):
    command, _ = container(kind, directory)
    workload = spawn("sh", "-c", 'echo; read line; "$@"; echo; read line', "sh", *command, 100)
    daemon.detach("-p", workload.pid)
    daemon.freeze()
    release(workload)
    os.kill(daemon.pid, signal.SIGCONT)
    daemon.run("stop")
    stacks = stacks_where(daemon, "k.module = 'program'")
    assert stacks.count >= ENOUGH and stacks.through("spin_b") == []
    assert stacks.whole().where(lambda frames: frames[-1].startswith("program+")) == []
