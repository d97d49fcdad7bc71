"""--under, -p NAME and -u: what they find, and that they take each process once."""

import itertools
import os
import shutil
import signal

import pytest

from support import users
from support.harness import Daemon, as_user, build, children, new_directory, wait_for
from support.users import own_uid

pytestmark = pytest.mark.root
PAGES = 600


def named_copy(source):
    """Under a name that no other process has, and that is too long for a thread's."""
    directory = new_directory()
    return shutil.copy(build(source), directory / f"server{os.getpid()}-{directory.name}")


def release(process):
    process.stdin.write("\n")
    return int(process.stdout.readline())


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.parametrize(
    "command, target",
    [*itertools.product(("stat", "record"), ("--under", "-p", "-u")), ("stat", "confined -u")],
)
def test_a_forking_server_loses_no_process_and_has_none_twice(spawn, target, command):
    program, uid = named_copy("prefork.c"), own_uid()
    how = ("-c", 50, "--call-graph", "none") if command == "record" else ("--by", "process")
    with Daemon(config=users.OPEN) as daemon:
        client = users.client(daemon, uid) if target == "confined -u" else daemon
        for _ in range(2):
            server = spawn(*as_user(uid), program, PAGES)
            value = {"--under": server.pid, "-p": program.name}.get(target, uid)
            arguments = ("--detach", "-e", "page-faults", *how, target.split()[-1], value)
            recording = int(client.run(command, *arguments).stdout)
            touched = release(server)
            server.wait()
            client.run("stop", recording, status=None)  # it may have ended with its targets
            rows = client.json("report", recording, "--by", "process")["rows"]
            faults = [row.get("value", row.get("self")) or 0 for row in rows if row["pid"]]
            # A sample's period can be begun on each CPU.
            assert sum(count > PAGES / 2 for count in faults) == touched > 10
            assert max(faults) < 1.5 * PAGES


@pytest.fixture
def master(spawn):
    """It only waits, above a busy child and a busy grandchild."""
    program = named_copy("ratio.c")
    script = f"nice {program} -1 & (nice {program} -1 & echo; wait) & wait"
    process = spawn("sh", "-c", script, start_new_session=True)
    process.program = program
    wait_for(lambda: len(busy_pids(process)) == 2, "its descendants")
    yield process
    os.killpg(process.pid, signal.SIGKILL)


def busy_pids(master):
    pids = [each for child in children(master.pid) for each in (child, *children(child))]
    return {pid for pid in pids if os.readlink(f"/proc/{pid}/exe") == str(master.program)}


def sampled_pids(daemon, recording, count):
    statement = "SELECT DISTINCT pid FROM samples WHERE recording_id = ?"
    wait_for(lambda: len(daemon.sql(statement, recording)) >= count, "samples of them all")
    daemon.run("stop", recording)
    return {pid for (pid,) in daemon.sql(statement, recording)}


def test_each_finds_the_processes_that_are_there_already(daemon, master, spawn):
    spawn(build("ratio.c"), -1, "wait").stdin.write("\n")
    name = master.program.name
    for target in (("--under", master.pid), ("-p", name), ("-p", f"*{name[-8:]}")):
        assert sampled_pids(daemon, daemon.detach(*target), 2) == busy_pids(master)
    assert [row["target"] for row in daemon.json("list")["rows"]][:2] == [
        f"under {master.pid}",
        f"program {name}",
    ]


def test_a_script_is_found_by_its_name(daemon, spawn, directory):
    script = directory / f"billing-{directory.name}.py"
    script.write_text("print(flush=True)\nwhile True: pass\n")
    process = spawn("/usr/bin/python3", "-B", script)
    assert sampled_pids(daemon, daemon.detach("-p", script.name), 1) == {process.pid}


def test_a_name_that_matches_nothing_lists_the_nearest(daemon, master):
    name = master.program.name
    said = daemon.refusal("record", "-p", name[:-1] + "?x")
    assert "no process is named" in said and f"'{name}'" in said
    assert "'ps -e' lists" in daemon.refusal("stat", "-p", "qqqqqqqqqqqqzzzzzzzzzzzz")
    assert "no user 'no-such-user'" in daemon.refusal("stat", "-u", "no-such-user", status=2)
    assert "two targets" in daemon.refusal("stat", "-p", "a", "-p", "b", status=2)
    assert "no process 4194303" in daemon.refusal("stat", "--under", 4194303)
    assert daemon.json("list")["rows"] == []


def test_a_recording_ends_with_the_last_of_what_it_found(daemon, spawn):
    program = named_copy("ratio.c")
    first, last = (spawn(program, 100, "wait") for _ in range(2))
    recording = daemon.detach("-p", program.name)
    for process in (first, last):
        assert daemon.value("SELECT state FROM recordings") == "running"
        release(process)
        process.wait()
    wait_for(lambda: daemon.value("SELECT state FROM recordings") == "stopped", "its end")
    assert {row["pid"] for row in daemon.json("report", recording, "--by", "process")["rows"]} == {
        first.pid,
        last.pid,
    }


def test_a_users_future_processes_are_measured_and_nobody_elses(daemon, spawn):
    present = spawn(*as_user(own_uid()), build("ratio.c"), 100, "wait")
    recording = daemon.detach("-u", own_uid(), "-F", 999)
    future, other = (spawn(*as_user(own_uid(n)), build("ratio.c"), 100, "wait") for n in (0, 1))
    for process in (present, future, other):
        release(process)
    assert sampled_pids(daemon, recording, 2) == {present.pid, future.pid}
    assert daemon.sql("SELECT DISTINCT uid FROM processes") == [(own_uid(),)]


def test_a_process_that_becomes_the_users_is_taken_without_the_connector(spawn):
    script = f"import os; print(flush=True); input(); os.setuid({own_uid()})\nwhile True: pass"
    process = spawn("/usr/bin/python3", "-c", script)
    with Daemon(prefix=["unshare", "--net"]) as daemon:
        recording = daemon.detach("-u", own_uid(), "--no-runtime-frames")
        process.stdin.write("\n")
        assert sampled_pids(daemon, recording, 1) == {process.pid}
        assert daemon.value("SELECT tracking FROM recordings") == "perf"


def test_a_confined_user_finds_and_hears_of_only_their_own(spawn):
    program = named_copy("ratio.c")
    secret = shutil.copy(program, f"{program}x")
    with Daemon(config=users.OPEN) as daemon:
        alice = users.client(daemon, own_uid())
        theirs = [spawn(*as_user(own_uid(1)), each, -1, "wait") for each in (program, secret)]
        said = alice.refusal("record", "-p", program.name)
        assert "no process of yours" in said and "nearest" not in said
        assert "another user" in alice.refusal("record", "-u", own_uid(1))
        assert "permission" in alice.refusal("record", "--under", theirs[0].pid)
        assert "permission" in alice.refusal("record", "-u", own_uid(), "--persist")

        own = spawn(*as_user(own_uid()), program, -1, "wait")
        for process in (own, theirs[0]):
            process.stdin.write("\n")
        for target in (("-p", f"{program.name}*"), ("-u", own_uid())):
            recording = alice.detach(*target)
            assert sampled_pids(daemon, recording, 1) == {own.pid}
            assert {row["pid"] for row in alice.json("ps", recording)["rows"]} == {own.pid}
