"""What children inherit: their place in the tree, and their parent's mappings."""

import os
import signal
import subprocess

import pytest

from support.harness import Client, Daemon, build, children, wait_for
from support.store import check_whole, table_sizes

MAPPINGS, CHILDREN = 1000, 100


def code_of(output):
    """The last child's pid, and the executable mappings that it saw itself."""
    pid, *lines = output.splitlines()
    code = {}
    for addresses, rights, offset, _, _, *path in map(str.split, lines):
        if "x" in rights and path != ["[vsyscall]"]:
            start, end = (int(each, 16) for each in addresses.split("-"))
            code[start] = end, int(offset, 16), path[0] if path else "[anon]"
    return int(pid), code


def stored_code(client, pid):
    rows = client.sql(
        "SELECT start_addr, end_addr, file_offset, path FROM mappings WHERE process_id ="
        " (SELECT max(id) FROM processes WHERE pid = ?) ORDER BY mapped_ns",
        pid,
    )
    return {start: tuple(rest) for start, *rest in rows}


@pytest.mark.parametrize("how", [(), ("changing",)], ids=["steady", "changing"])
def test_a_child_has_all_its_mappings_without_rows_of_its_own(daemon, directory, how):
    command = build("inherits.c"), MAPPINGS, CHILDREN, 2000, *how
    pid, code = code_of(daemon.record("-F", 1999, "--", *command))
    assert len(code) > MAPPINGS and stored_code(daemon, pid) == code
    sampled = daemon.value("SELECT count(DISTINCT process_id) FROM samples")
    assert sampled > CHILDREN / 2
    assert daemon.value("SELECT count(*) FROM mappings") > (sampled - 1) * MAPPINGS
    assert sum(table_sizes(daemon.db).values()) < sampled * MAPPINGS / 4
    assert daemon.stacks().whole().through("main", "brief").count > CHILDREN
    check_whole(daemon.db)

    daemon.run("export", "--pid", pid, "--format", "db", "-o", directory / "child.db")
    taken = Client(db=directory / "child.db")
    assert stored_code(taken, pid) == code
    check_whole(taken.db)
    daemon.run("delete", "1")
    assert table_sizes(daemon.db) == {}


@pytest.mark.root
@pytest.mark.long
def test_inherited_mappings_last_as_long_as_their_process(spawn):
    """A segment is an eighth of max_age, so the one that stored them expires first."""
    with Daemon(config="max_age = 2s\n") as daemon:
        parent = spawn("sh", "-c", "echo; read line; (while :; do :; done) & echo $!; wait")
        daemon.detach("-F", 99, "-p", parent.pid)
        parent.stdin.write("\n")
        child = int(parent.stdout.readline())
        try:
            code = wait_for(lambda: stored_code(daemon, child), "the child's mappings")
            segment = daemon.value("SELECT min(first_id) FROM segment")
            expired = f"SELECT min(first_id) > {segment} FROM segment"
            wait_for(lambda: daemon.value(expired), "its segment to expire")
            assert stored_code(daemon, child) == code
            check_whole(daemon.db)
        finally:
            os.kill(child, signal.SIGKILL)
        parent.wait()
        wait_for(lambda: table_sizes(daemon.db) == {}, "all of it to expire")


@pytest.mark.parametrize("command", ["record", "stat"])
@pytest.mark.parametrize("option", ["-p", "-t"])
def test_targets_that_descend_from_each_other_are_a_tree(daemon, command, option):
    script = "sh -c 'cat; :'; :"
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE) as top:
        [middle] = wait_for(lambda: children(top.pid), "a child")
        [bottom] = wait_for(lambda: children(middle), "a grandchild")
        pids = [top.pid, middle, bottom]
        daemon.run(
            command, "-e", "cpu-clock", option, ",".join(map(str, pids)), "--duration", "50ms"
        )
    depths = {row["pid"]: row["depth"] for row in daemon.json("ps")["rows"]}
    assert [depths[pid] for pid in pids] == [0, 1, 2]
