"""Generated code by its perf map, and the runtimes of other languages."""

import os
from pathlib import Path

import pytest

from support import programs
from support.harness import NOBODY, as_user, build, wait_for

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
