"""Forks, execs and exits, with the proc connector and without it."""

import os
import re
import subprocess

import pytest

from support.harness import Client, Daemon, build, new_directory, wait_for

SCRIPT = "{ratio} 100 >/dev/null; (exit 3); sh -c 'kill -9 $$'; exec {ratio} 100 >/dev/null"


def check_tree(client):
    ratio = build("ratio.c")
    images = client.json("ps")["rows"]
    shell, last = images[0], images[-1]
    assert (shell["comm"], shell["depth"], shell["exit_code"]) == ("sh", 0, None)
    assert (last["pid"], last["previous_id"], last["exe"], last["exit_code"]) == (
        shell["pid"],
        shell["id"],
        ratio,
        0,
    )
    assert last["args"] == f"{ratio} 100" and last["uid"] == os.getuid()
    assert shell["ended_ns"] == last["started_ns"] < last["ended_ns"]
    children = [image for image in images if image["depth"] == 1]
    assert len({image["pid"] for image in children}) == 3
    assert {image["parent_id"] for image in children} == {shell["id"]}
    assert all(image["ended_ns"] for image in children)
    assert [image["samples"] > 50 for image in images if image["comm"] == "ratio"] == [True, True]
    assert client.stacks().through("main", "work", "three_parts").count > 100
    return [image["exit_code"] for image in children if image["exit_code"] is not None]


@pytest.mark.root
def test_the_connector_gives_exit_codes(daemon):
    assert daemon.json("status")["tracking"] == "connector"
    daemon.record("--", "sh", "-c", SCRIPT.format(ratio=build("ratio.c")))
    assert check_tree(daemon) == [0, 3, 137]
    assert re.search(r"137 +sh", daemon.run("ps").stdout)


@pytest.mark.root
def test_perf_records_stand_in_for_the_connector():
    with Daemon(prefix=["unshare", "--net"]) as daemon:
        assert daemon.json("status")["tracking"] == "perf"
        assert "network namespace" in daemon.run("status").stdout
        daemon.record("--", "sh", "-c", SCRIPT.format(ratio=build("ratio.c")))
        assert check_tree(daemon) == []


@pytest.mark.root
def test_inside_a_pid_namespace_where_the_connector_is_silent():
    db = new_directory() / "pmc.db"
    Client("--db", db, prefix=["unshare", "--pid", "--fork", "--mount-proc"]).record(
        "--", "sh", "-c", SCRIPT.format(ratio=build("ratio.c"))
    )
    client = Client("--db", db, db=db)
    assert client.value("SELECT tracking FROM recordings") == "perf"
    check_tree(client)


@pytest.mark.root
def test_pids_from_another_namespace_are_refused(daemon):
    inside = Client(
        "--socket", daemon.socket, prefix=["unshare", "--pid", "--fork", "--mount-proc"]
    )
    assert "another pid namespace" in inside.refusal("record", "--", "true")


@pytest.mark.root
def test_what_ran_already_is_found_in_proc_without_its_arguments(daemon, spawn):
    workload = spawn(build("threads.c"), "a-secret")
    daemon.detach("-a", "-F", 999)
    sampled = "SELECT count(*) FROM samples WHERE pid = ? AND comm = 'first'"
    wait_for(lambda: daemon.value(sampled, workload.pid) > 40, "samples of its thread")
    daemon.run("stop")
    [(image, *facts)] = daemon.sql(
        "SELECT id, exe, uid, origin, args, ended_ns, cgroup LIKE '/%'"
        " FROM processes WHERE pid = ?",
        workload.pid,
    )
    assert facts == [build("threads.c"), 0, "scan", None, None, 1]
    assert (
        daemon.value(
            "SELECT p.pid FROM processes p JOIN processes c ON c.parent_id = p.id"
            " WHERE c.id = ?",
            image,
        )
        == os.getpid()
    )
    assert daemon.sql("SELECT comm FROM threads WHERE process_id = ? ORDER BY tid", image) == [
        ("threads",),
        ("first",),
        ("second",),
    ]
    assert (
        daemon.stacks("--pid", workload.pid).through("run_worker", "spin_first").whole().count > 20
    )


def test_mappings_have_paths_and_build_ids(daemon):
    ratio = build("ratio.c")
    daemon.record("--", ratio, 100)
    notes = subprocess.check_output(["readelf", "-n", ratio], text=True)
    [(build_id, size, offset)] = daemon.sql(
        "SELECT build_id, end_addr - start_addr, file_offset FROM mappings WHERE path = ?", ratio
    )
    assert f"Build ID: {build_id}\n" in notes
    assert 0 < size <= 1 << 17 and offset < os.path.getsize(ratio)
    assert daemon.value("SELECT count(*) FROM mappings WHERE path LIKE '%/libc.so.6'") == 1


def test_no_environment_or_stack_bytes_are_stored(daemon):
    secret = "canary-" + os.urandom(8).hex()
    daemon.record("--", build("ratio.c"), env={"SECRET": secret})
    daemon.close()
    stored = b"".join(path.read_bytes() for path in daemon.directory.glob("pmc.db*"))
    assert b"three_parts" in stored and secret.encode() not in stored


@pytest.mark.root
@pytest.mark.parametrize("target", ["-G", "-p"])
def test_a_process_that_is_moved_shows_its_new_cgroup(daemon, cgroup, spawn, target):
    workload = spawn(build("ratio.c"), -1, "wait")
    daemon.detach("-F", 999, target, cgroup if target == "-G" else workload.pid)
    (cgroup / "cgroup.procs").write_text(str(workload.pid))
    workload.stdin.write("\n")
    sampled = "SELECT DISTINCT cgroup FROM processes p JOIN samples ON process_id = p.id"
    inside = [(f"/{cgroup.parent.name}/{cgroup.name}",)]
    first = wait_for(lambda: daemon.sql(sampled), "samples")
    assert first == inside or target == "-p"
    wait_for(lambda: daemon.sql(sampled) == inside, "the move to be noticed")
