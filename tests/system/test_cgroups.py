"""Samples belong to the cgroup that they were taken in, and filters find it as -G does."""

import os
import subprocess
from pathlib import Path

import pytest

from support.harness import Daemon, build, wait_for
from support.store import check_whole

pytestmark = pytest.mark.root


def path_of(group):
    return "/" + "/".join(group.parts[next(i for i, p in enumerate(group.parts) if "." in p) :])


def remove(group):
    command = ["rmdir", group]
    wait_for(
        lambda: not group.exists() or subprocess.run(command, capture_output=True).returncode == 0,
        "the cgroup to empty",
    )


@pytest.fixture
def groups(cgroup):
    """Three below one unit. Ask for them before `spawn`."""
    made = [cgroup / name for name in ("a", "b\\x2dc.scope", "ab")]
    for group in made:
        group.mkdir()
    yield made
    for group in made:
        remove(group)


def mover(spawn, *stays):
    arguments = (word for group, ms in stays for word in (group / "cgroup.procs", ms))
    return spawn(build("moves.c"), *arguments)


def run(workload):
    workload.stdin.write("\n")
    assert workload.stdout.readline() == "0\n"


def places(daemon, function, pid):
    return dict(
        daemon.sql(
            "SELECT thread_cgroup, count(*) FROM samples JOIN stacks k ON k.id = stack_id"
            " WHERE pid = ? AND k.function = ? GROUP BY 1",
            pid,
            function,
        )
    )


@pytest.mark.parametrize("target", ["-p", "-a", "-G"])
def test_a_process_that_moves_is_shared_out_by_time(daemon, cgroup, groups, spawn, target):
    first, second = map(path_of, groups[:2])
    workload = mover(spawn, (groups[0], 300), (groups[1], 200))
    where = {"-p": [workload.pid], "-a": [], "-G": [cgroup]}[target]
    daemon.detach("-F", 999, "--call-graph", "none", target, *where)  # which fills no ring
    run(workload)
    daemon.run("stop")
    rows = daemon.rows("--by", "cgroup", "--pid", workload.pid)
    weights = [rows.get(path, {"self": 0})["self"] for path in (first, second)]
    assert weights[0] / sum(weights) == pytest.approx(0.6, abs=0.1)
    assert list(places(daemon, "first_stay", workload.pid)) == [first]
    assert list(places(daemon, "later_stay", workload.pid)) == [second]
    assert "first_stay" not in daemon.rows("--cgroup", second)
    assert "later_stay" not in daemon.rows("--cgroup", first)
    last = "SELECT cgroup FROM processes WHERE pid = ? ORDER BY id DESC LIMIT 1"
    assert daemon.value(last, workload.pid) == second
    check_whole(daemon.db)


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_cgroup_that_was_left_before_its_samples_were_read(
    daemon, cgroup, groups, spawn, is_removed
):
    brief = groups[0]
    workload = mover(spawn, (brief, 30), (groups[1], 30))
    daemon.detach("-F", 499, "--call-graph", "fp", "-G", cgroup)
    daemon.freeze()
    if is_removed:
        brief.rmdir()
        brief.mkdir()
    run(workload)
    if is_removed:
        remove(brief)
    daemon.thaw()
    daemon.run("stop")
    assert list(places(daemon, "first_stay", workload.pid)) == [path_of(brief)]


def test_moves_are_followed_in_proc_where_samples_cannot_tell(groups, spawn):
    """In a cgroup namespace ids do not match paths. The daemon's own cgroup is its root."""
    top = groups[0].parent / "daemon"
    top.mkdir()
    enter = ["sh", "-c", f'echo 0 >{top}/cgroup.procs && exec unshare --cgroup "$@"', "sh"]
    try:
        with Daemon(enter) as daemon:
            workload = mover(spawn, (groups[0], -1))
            daemon.detach("-F", 99, "-p", workload.pid)
            workload.stdin.write("\n")
            seen = "SELECT 1 FROM samples WHERE thread_cgroup = ?"
            wait_for(lambda: daemon.sql(seen, "/../a"), "samples in the first")
            (groups[2] / "cgroup.procs").write_text(str(workload.pid))
            wait_for(lambda: daemon.sql(seen, "/../ab"), "samples in the second")
            assert {"/../a", "/../ab"} <= set(daemon.rows("--by", "cgroup"))
    finally:
        remove(top)


def test_counts_follow_a_move(daemon, groups, spawn):
    workload = mover(spawn, (groups[0], -1))
    daemon.run("stat", "--detach", "-e", "task-clock", "-I", "100ms", "-p", workload.pid)
    workload.stdin.write("\n")
    seen = "SELECT 1 FROM counts WHERE thread_cgroup = ? AND value > 0"
    wait_for(lambda: daemon.sql(seen, path_of(groups[0])), "counts in the first")
    (groups[2] / "cgroup.procs").write_text(str(workload.pid))
    wait_for(lambda: daemon.sql(seen, path_of(groups[2])), "counts in the second")
    assert daemon.sql(seen, path_of(groups[0]))


def test_the_filter_takes_what_the_target_took(daemon, cgroup, groups, spawn):
    workload = mover(spawn, (groups[1], 50), (groups[2], 50))
    daemon.detach("-F", 999, "-G", cgroup.stem)
    run(workload)
    daemon.run("stop")

    def functions(name):
        return {"first_stay", "later_stay"} & set(daemon.rows("--cgroup", name))

    unit = path_of(cgroup)
    for name in (cgroup.stem, cgroup.name, cgroup, unit, unit[1:], unit + "/", "/", "pmcdtest*"):
        assert functions(name) == {"first_stay", "later_stay"}, name
    assert functions(cgroup.parent.name) == functions(path_of(cgroup.parent)) == functions("/")
    for name in (groups[1], groups[1].name, groups[1].stem, f"{unit}/b*"):
        assert functions(name) == {"first_stay"}, name

    for name in (groups[0], "nginx"):
        done = daemon.run("report", "--cgroup", name)
        assert "_stay" not in done.stdout
        assert f"a cgroup like '{name}'" in done.stderr and path_of(groups[2]) in done.stderr
    assert "nginx" in daemon.json("report", "--cgroup", "nginx")["hint"]
    assert "hint" not in daemon.json("report", "--cgroup", unit, "--comm", "nginx")


def test_a_v1_group_is_refused_for_what_it_is(own_mounts):
    """In a hierarchy of the test's own, which has no controller."""
    mounts, name = Path("/sys/fs/cgroup"), f"pmcdtest{os.getpid()}"
    subprocess.run(["mount", "-t", "tmpfs", "none", mounts], check=True)
    for place, *kind in (("unified", "cgroup2"), ("old", "cgroup", "-o", "none,name=pmcdtest")):
        (mounts / place).mkdir()
        subprocess.run(["mount", "-t", *kind, "none", mounts / place], check=True)
    group = mounts / "old" / f"{name}.service"
    group.mkdir()
    try:
        with Daemon() as daemon:
            for typed in (group, f"/{group.name}", name):
                refusal = daemon.refusal("record", "-G", typed)
                assert f"{group} is a cgroup v1 group" in refusal and "-p" in refusal
            assert "there is no cgroup" in daemon.refusal("record", "-G", f"{name}x")
    finally:
        group.rmdir()
