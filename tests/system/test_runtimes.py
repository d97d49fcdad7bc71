"""Generated code by its perf map or jitdump, and the runtimes of other languages."""

import os
import re
from pathlib import Path

import pytest

from support import programs
from support.harness import NOBODY, WORKLOADS, as_user, build, wait_for

FIRST = "first (with spaces: and more)"


def check_current_names(daemon):
    stacks = daemon.stacks()
    for name, callee, other in (
        (FIRST, "called_by_first", "second"),
        ("second", "called_by_second", FIRST),
    ):
        assert stacks.through(other, callee).count == 0
        assert stacks.through("main", name, callee).whole().count > max(
            200, 0.9 * stacks.through(callee).count
        )
    assert daemon.rows()["second"]["module"] == "[jit]"


@pytest.fixture(autouse=True)
def remove_maps(daemon):
    yield
    programs.remove_perf_maps(daemon)


def test_a_reused_address_gets_the_name_that_was_current(daemon):
    daemon.record("--", build("jit.c"), "now")
    check_current_names(daemon)


@pytest.mark.parametrize("where", ["memfd", "private-memfd", "file"])
def test_a_map_names_code_wherever_it_is_kept(daemon, directory, where):
    place = directory / "code" if where == "file" else where
    daemon.record("--", "env", f"JIT_IN={place}", build("jit.c"), "now")
    check_current_names(daemon)


def test_a_map_that_comes_after_the_recording_is_resolved(daemon):
    pid, address = daemon.record("--", build("jit.c"), "never").split()
    assert daemon.stacks().through("main", f"[anon]+{address}", "called_by_first").count > 200
    assert "perf-" not in daemon.run("resolve").stdout
    Path(f"/tmp/perf-{pid}.map").write_text(f"{address} 40 latecomer\n")
    assert f"/tmp/perf-{pid}.map" in daemon.run("resolve").stdout
    stacks = daemon.stacks().through("called_by_first")
    assert stacks.through("main", "latecomer", "called_by_first").count == stacks.count
    assert daemon.rows()["latecomer"]["module"] == "[jit]"


def test_code_without_a_name_is_one_row_for_each_region(daemon):
    daemon.record("--no-runtime-frames", "--", "node", WORKLOADS / "hot.js", 400)
    addresses = daemon.sql("SELECT DISTINCT function, address FROM frames WHERE module = '[anon]'")
    starts = {start for (start,) in daemon.sql("SELECT start_addr FROM mappings")}
    rows = {name for name, row in daemon.rows().items() if row["module"] == "[anon]"}
    assert rows == {name for name, _ in addresses} and len(addresses) > 3 * len(rows) > 0
    assert {int(name.partition("+")[2], 16) for name in rows} <= starts


@pytest.mark.parametrize("when", ["now", "late"])
def test_a_jitdump_names_code_by_its_time_with_lines(daemon, directory, when):
    daemon.record("--", build("jitdump.c"), when, cwd=directory)
    stacks = daemon.stacks()
    for name, callee, other in (
        ("first", "called_by_first", "second"),
        ("second", "called_by_second", "first"),
        ("second", "called_after_moving", "first"),
    ):
        assert stacks.through(other, callee).count == 0
        named = stacks.through("main", name, callee).whole()
        assert named.count > 0.6 * stacks.through(callee).count > 0
    places = daemon.sql(
        "SELECT DISTINCT function, file, line FROM frames f WHERE module = '[jit]' AND EXISTS"
        " (SELECT 1 FROM frames WHERE stack_id = f.stack_id AND function LIKE 'called%')"
    )
    assert sorted(places) == [("first", "made.js", 10), ("second", "made.js", 20)]


def test_a_damaged_jitdump_gives_no_names_and_a_notice(daemon, directory):
    daemon.record("--", build("jitdump.c"), "damaged", cwd=directory)
    assert daemon.stacks().whole().through("called_by_first").count > 200
    assert not daemon.sql("SELECT * FROM frames WHERE module = '[jit]'")
    [notice] = re.findall(r"Note: (.*\.dump.*)", daemon.run("report").stdout)
    assert str(directory) in notice and "is damaged" in notice and "restart" in notice


def test_nodes_jitdump(daemon, directory):
    command = ("node", "--perf-prof", WORKLOADS / "hot.js", 500)
    daemon.record("--no-runtime-frames", "--", *command, cwd=directory)
    assert programs.named_jit_share(daemon) > 0.95
    # Not its file, which some versions write from freed memory.
    lines = daemon.sql("SELECT DISTINCT line FROM frames WHERE function LIKE '%*hotLoop%'")
    assert lines and all(4 <= line <= 10 for (line,) in lines)


def test_annotate_gives_only_the_addresses_of_generated_code(daemon):
    daemon.record("--", build("jit.c"), "now")
    assert "only its sampled addresses" in daemon.run("annotate", "second").stderr
    [found], whole = daemon.json("annotate", "second")["rows"], daemon.rows()["second"]
    assert sum(row["total"] for row in found["instructions"]) == whole["total"] > 0


@pytest.mark.root
def test_a_map_in_a_container_under_its_inner_pid(daemon, directory):
    output = daemon.record(
        "--",
        "unshare",
        "--pid",
        "--fork",
        "--mount",
        "sh",
        "-c",
        f"exec 3<{build('jit.c')}; mount -t tmpfs none /tmp && /dev/fd/3 now; true",
    )
    assert int(output.split()[0]) < 10
    check_current_names(daemon)


def test_a_map_that_is_written_at_exit(daemon):
    daemon.record("--", build("jit.c"), "late")
    stacks = daemon.stacks().through("called_by_first")
    assert stacks.through("main", "late", "called_by_first").count == stacks.count > 200


@pytest.mark.root
@pytest.mark.parametrize("flaw", ["none", "another user's", "a link", "older than the process"])
def test_only_the_processs_own_map_is_believed(daemon, spawn, directory, flaw):
    workload = spawn(*as_user(NOBODY), build("jit.c"), "never", "wait")
    path = Path(f"/tmp/perf-{workload.pid}.map")
    real = directory / "map" if flaw == "a link" else path
    real.write_text(f"garbage\n{workload.words[1]} 0x40 planted\r\nffff 1 half a li")
    os.chown(real, 1 if flaw == "another user's" else NOBODY, -1)
    if flaw == "a link":
        path.symlink_to(real)
    if flaw == "older than the process":
        os.utime(path, (1e9, 1e9))
    daemon.detach("-p", workload.pid)
    workload.communicate("\n")
    wait_for(lambda: daemon.value("SELECT state FROM recordings") == "stopped", "the end")
    callers = {
        frames[frames.index("called_by_first") - 1]
        for frames, _ in daemon.stacks().through("called_by_first")
    }
    assert {name.partition("+0x")[0] for name in callers} == {
        "planted" if flaw == "none" else "[anon]"
    }


@pytest.mark.alone
def test_node(daemon, directory):
    daemon.record("--", *programs.node(1200), cwd=directory)
    stacks = daemon.stacks()
    hot = stacks.where(lambda frames: "hotLoop" in frames[-1])
    assert hot.whole().through("_start").count > max(200, 0.95 * hot.count)
    # Native code under JavaScript under native code.
    assert (
        stacks.whole()
        .where(
            lambda frames: "callsNative" in ";".join(frames).split("JsonStringif")[0]
            and "JsonStringif" in ";".join(frames)
        )
        .count
        > 5
    )
    assert programs.named_jit_share(daemon) > 0.95


@pytest.mark.alone
def test_java(daemon, directory):
    daemon.record("--", *programs.java(1200), cwd=directory)
    hot = daemon.stacks().where(lambda frames: "Hot.hotLoop" in frames[-1])
    assert hot.whole().where(
        lambda frames: any("JavaMain" in name for name in frames)
        or any("JavaCalls::call" in name for name in frames)
    ).count > max(200, 0.95 * hot.count)
    assert programs.named_jit_share(daemon) > 0.95


def test_rust(daemon):
    daemon.record("--", programs.rust_words(), 100)
    stacks = daemon.stacks().in_user_space()
    assert stacks.whole().count > 0.99 * stacks.count
    assert stacks.through("words::count_words").count > 0.9 * stacks.count > 100


@pytest.mark.parametrize(
    "flags", [(), ("-ldflags=-s -w",), pytest.param(("-buildmode=pie",), marks=pytest.mark.long)]
)
def test_go(daemon, flags):
    daemon.record("--", programs.go_words(*flags), 100)
    stacks = daemon.stacks().in_user_space()
    assert stacks.whole().count > 0.98 * stacks.count
    ours = stacks.through("main.countWords")
    assert ours.where(
        lambda frames: frames[1].startswith("runtime.goexit") and frames[2] == "main.main.func1"
    ).count > max(100, 0.99 * ours.count)
