"""However a process begins and ends, its samples go to its own image."""

import os
import signal

import pytest

from support.hard_cases import chain, check_chain, check_whole, put, release, stacks_where
from support.harness import NOBODY, Daemon, build, wait_for

# Without PIE all these programs lie at one address, so a stale mapping gives a wrong name.
FIXED = ("-fno-PIE", "-no-pie")


def lives():
    return build("hard/lives.c", *FIXED)


def other(leaf="spin_a"):
    return chain(leaf, *FIXED)


def of(daemon, exe):
    return stacks_where(daemon, "p.exe = ?", exe)


def await_end(daemon):
    wait_for(lambda: daemon.value("SELECT state FROM recordings") == "stopped", "the end")


@pytest.fixture(
    params=[
        pytest.param((), id="as-found"),
        pytest.param(("unshare", "--net"), id="no-connector", marks=pytest.mark.root),
    ]
)
def tracking(request):
    with Daemon(prefix=request.param) as started:
        yield started


def test_exec_of_another_program_at_the_same_address(tracking):
    tracking.record("--", lives(), "exec", other())
    check_whole(of(tracking, lives()), "main", "spin_before")
    check_chain(of(tracking, other()))
    assert of(tracking, lives()).through("spin_a") == []
    assert of(tracking, other()).through("spin_before") == []


def test_a_forked_child_whose_parent_exits_at_once(tracking, spawn):
    workload = spawn(lives(), "orphan")
    # This second target keeps the recording going.
    tracking.detach("-p", f"{workload.pid},{spawn(other(), 0, 'wait').pid}")
    workload.stdin.write("\n")
    workload.wait()
    release(workload)
    tracking.run("stop")
    check_whole(
        stacks_where(tracking, "p.origin = 'fork' AND p.exe = ?", lives()),
        "main",
        "orphan",
        "spin_child",
    )
    assert tracking.stacks("--pid", workload.pid).through("spin_child") == []


def test_short_lives_that_move_between_cpus(daemon):
    programs = {"spin_a": other("spin_a"), "spin_b": other("spin_b")}
    daemon.record("--", lives(), "brief", *programs.values())
    for leaf, exe in programs.items():
        check_chain(of(daemon, exe), leaf)
        assert daemon.value("SELECT count(*) FROM processes WHERE exe = ?", exe) == 100
        assert (
            daemon.value(
                "SELECT count(DISTINCT process_id) FROM samples s JOIN stacks k"
                " ON k.id = s.stack_id WHERE k.function = ?",
                leaf,
            )
            >= 95
        )
        user = of(daemon, exe).in_user_space()
        assert user.through("main", "outer", leaf).count >= 0.9 * user.count


def test_the_main_thread_exits_first(tracking):
    tracking.record("--", lives(), "leader-exits", input="\n")
    check_whole(of(tracking, lives()), "outlive_leader", "spin_worker")
    [(ended, code)] = tracking.sql(
        "SELECT ended_ns, exit_code FROM processes WHERE exe = ?", lives()
    )
    assert code == 0 and ended >= tracking.value(
        "SELECT max(time_ns) FROM samples s JOIN stacks k ON k.id = s.stack_id"
        " WHERE k.function = 'spin_worker'"
    )


def test_the_main_thread_has_exited_before_the_attach(tracking, spawn):
    workload = spawn(lives(), "leader-exits")
    wait_for(lambda: ") Z " in open(f"/proc/{workload.pid}/stat").read(), "the leader to exit")
    tracking.detach("-p", workload.pid)
    release(workload)
    await_end(tracking)
    check_whole(of(tracking, lives()), "outlive_leader", "spin_worker")


def test_exec_from_another_thread(tracking):
    tracking.record("--", lives(), "thread-execs", other())
    check_whole(of(tracking, lives()), "exec_from_thread", "spin_worker")
    check_chain(of(tracking, other()))
    first, second = tracking.sql(
        "SELECT id, pid, previous_id, exit_code FROM processes"
        " WHERE exe IN (?, ?) ORDER BY started_ns",
        lives(),
        other(),
    )
    assert second[1:] == (first[1], first[0], 0) and first[3] is None
    assert tracking.sql("SELECT * FROM losses WHERE reason = 'detached'") == []


@pytest.mark.parametrize("way", ["vfork", "spawn"])
def test_a_child_that_borrows_its_parents_memory(tracking, way):
    tracking.record("--", lives(), way, other())
    [(parent, pid)] = tracking.sql(
        "SELECT id, pid FROM processes WHERE exe = ? AND origin = 'exec'", lives()
    )
    check_whole(tracking.stacks("--pid", pid), "main", "spin_before")
    check_chain(stacks_where(tracking, "p.exe = ? AND p.parent_id = ?", other(), parent))
    if way == "vfork":
        check_whole(
            stacks_where(tracking, "p.origin = 'fork' AND p.parent_id = ?", parent),
            "main",
            "borrow_memory",
            "spin_child",
        )


def test_clone_parent_gives_the_creators_code(tracking):
    # The pipe makes the shell wait for the sibling.
    tracking.record("--", "sh", "-c", f"{lives()} sibling | cat")
    found = check_whole(of(tracking, lives()), "main", "make_sibling", "spin_child")
    assert {frames[0] for frames, _ in found} == {"lives"}


@pytest.mark.root
def test_a_reused_pid_is_another_process(tracking):
    pid = int(tracking.record("--", lives(), "reuse", other()))
    images = tracking.sql(
        "SELECT id, origin, exe, previous_id, exit_code FROM processes"
        " WHERE pid = ? ORDER BY started_ns",
        pid,
    )
    assert [image[1:4] for image in images] == [
        ("fork", lives(), None),
        ("exec", other(), images[0][0]),
        ("fork", lives(), None),
    ]
    if tracking.json("status")["tracking"] == "connector":
        assert [image[4] for image in images] == [None, 0, 7]
    first, second = (stacks_where(tracking, "p.id = ?", image[0]) for image in images[1:])
    check_chain(first)
    check_whole(second, "main", "reuse_pid", "spin_child")
    assert first.through("spin_child") == second.through("spin_a") == []


def test_the_table_is_repaired_after_an_overflow(tracking, spawn):
    workload = spawn(lives(), "storm", other(), -1, "wait")
    victim = int(workload.words[0])
    tracking.detach("-p", f"{workload.pid},{victim}")
    tracking.freeze()
    survivor = int(release(workload))
    os.kill(tracking.pid, signal.SIGCONT)
    wait_for(
        lambda: tracking.value(
            "SELECT ended_ns FROM processes WHERE pid = ?" " UNION ALL SELECT NULL LIMIT 1", victim
        ),
        "the repair",
    )
    workload.stdin.write("\n")
    # Only its samples tell of it, and it must still be there when the daemon gets to those.
    try:
        named = "SELECT count(*) FROM samples JOIN stacks k ON k.id = stack_id WHERE k.function = ?"
        wait_for(lambda: tracking.value(named, "spin_a") >= 100, "the survivor to be named")
    finally:
        os.kill(survivor, signal.SIGKILL)
    await_end(tracking)

    assert tracking.value("SELECT total(count) FROM losses WHERE reason = 'task-ring-full'") > 0
    check_chain(stacks_where(tracking, "p.pid = ? AND p.exe = ?", survivor, other()))
    assert tracking.sql("SELECT pid FROM processes WHERE ended_ns IS NULL") == []
    [(taken, samples, lost)] = tracking.sql("SELECT taken, samples, lost FROM recordings")
    assert taken == samples + lost


@pytest.fixture
def set_uid_program(directory):
    program = put(other(), directory / "program")
    os.chown(program, NOBODY, 0)
    program.chmod(0o4750)
    return str(program)


@pytest.mark.root
def test_a_set_uid_exec_is_counted_as_detached(daemon, set_uid_program):
    daemon.record("--", lives(), "exec", set_uid_program)
    assert daemon.sql("SELECT sum(count), unit FROM losses WHERE reason = 'detached'") == [
        (1, "processes")
    ]
    check_whole(daemon.stacks(), "main", "spin_before")
    assert daemon.stacks().through("spin_a") == []


@pytest.mark.root
def test_all_cpus_go_on_sampling_a_set_uid_program(daemon, set_uid_program):
    daemon.record("-a", "-F", 999, "--", lives(), "exec", set_uid_program)
    check_chain(of(daemon, set_uid_program))
    # The kernel reports an exit at such an exec, which must not end the image.
    [(ended, code)] = daemon.sql(
        "SELECT ended_ns, exit_code FROM processes WHERE exe = ?", set_uid_program
    )
    assert code == 0 and ended >= daemon.value(
        "SELECT max(time_ns) FROM samples s JOIN processes p ON p.id = s.process_id"
        " JOIN stacks k ON k.id = s.stack_id WHERE p.exe = ? AND k.function = 'spin_a'",
        set_uid_program,
    )
    assert daemon.sql("SELECT * FROM losses WHERE reason = 'detached'") == []
