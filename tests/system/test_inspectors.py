"""No file holds up another recording, and no passing failure of an inspector is remembered."""

import os
import resource
import shutil
import signal
import time

import pytest

from support.hard_cases import chain, check_chain, put
from support.harness import Client, Daemon, as_user, build, children, wait_for
from support.store import column, inspector, inspector_held, no_new_inspectors
from support.symbolizer import functions, ours, output

pytestmark = pytest.mark.root

KINDS = ["pmcd-rules", "pmcd-names"]


@pytest.fixture
def busy(spawn):
    """A daemon that has both inspectors, and a recording that keeps it from forgetting files."""
    with Daemon() as daemon:
        daemon.detach("--name", "bystander", "-p", spawn("sh", "-c", "echo; exec cat").pid)
        daemon.record("--", build("ratio.c"), 20)
        yield daemon


def begin(daemon, spawn, program):
    """A recording of the program, which spins for ever. Returns once it has been given samples."""
    workload = spawn(program, -1, "wait")
    recording = daemon.detach("-p", workload.pid, "-F", 499)
    workload.stdin.write("\n")
    wait_for(lambda: column(daemon, recording, "taken") > 50, "samples")
    workload.send_signal(signal.SIGSTOP)
    return recording


def check_recording(daemon, *recording):
    stacks = daemon.stacks(*recording)
    found = check_chain(stacks)
    assert found.count > 0.9 * stacks.count
    assert found.where(lambda frames: "__libc_start_main" in frames).count > 0.9 * found.count


@pytest.mark.parametrize("kind", KINDS)
def test_an_inspector_that_is_killed_at_work_costs_nothing(busy, spawn, directory, kind):
    program = put(chain(), directory / "program")
    with inspector_held(busy, kind):
        recording = begin(busy, spawn, program)
        os.kill(inspector(busy, kind), signal.SIGKILL)
    busy.run("stop", recording)
    busy.record("--", program)
    check_recording(busy)
    check_recording(busy, recording)
    assert busy.sql("SELECT path FROM mappings WHERE path LIKE '/%' AND build_id IS NULL") == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_takes_for_ever_holds_up_no_other_recording(busy, spawn, directory, kind):
    stuck = inspector(busy, kind)
    os.kill(stuck, signal.SIGSTOP)
    slow = begin(busy, spawn, put(chain(), directory / "slow"))
    busy.record("--", put(chain(), directory / "quick"))
    check_recording(busy)
    assert stuck in children(busy.pid), "the other waited until this one was given up"
    os.kill(stuck, signal.SIGCONT)
    busy.run("stop", slow)
    check_recording(busy, slow)
    wait_for(lambda: len(children(busy.pid)) == 2, "the further inspector to end")


@pytest.mark.long
def test_a_file_that_ran_out_of_time_is_tried_again(busy, spawn, directory):
    program = put(chain(), directory / "program")
    os.kill(inspector(busy, "pmcd-rules"), signal.SIGSTOP)
    recording = begin(busy, spawn, program)
    wait_for(lambda: "ran out of time" in busy.log, "the time-out", 60)
    busy.run("stop", recording)
    time.sleep(1)  # the first pause
    busy.record("--", program)
    check_recording(busy)


@pytest.mark.long
def test_a_file_that_keeps_crashing_inspectors_is_tried_ever_less_often(busy, spawn, directory):
    program = put(chain(), directory / "program")
    workload = spawn(program, -1, "wait")
    recording = busy.detach("-p", workload.pid, "-F", 99)
    # New processes cannot start on so small a stack. The daemon has its own already.
    limits = resource.prlimit(busy.pid, resource.RLIMIT_STACK)
    resource.prlimit(busy.pid, resource.RLIMIT_STACK, (4096, limits[1]))
    os.kill(inspector(busy, "pmcd-rules"), signal.SIGKILL)
    workload.stdin.write("\n")
    failure = f"crashed while reading {program}, which goes without unwind rules for"
    wait_for(lambda: f"{failure} 4 s" in busy.log, "a longer pause", 60)
    resource.prlimit(busy.pid, resource.RLIMIT_STACK, limits)
    assert busy.log.count(f"{failure} 1 s") == 1
    wait_for(lambda: busy.stacks(recording).through("outer", "spin_a").whole(), "whole stacks", 60)
    assert busy.value("SELECT sum(count) FROM losses WHERE reason = 'file-unreachable'") > 0


def outlast_the_first_tries():
    time.sleep(3)


def test_names_are_asked_for_again_when_inspectors_can_be_started_again(busy, spawn, directory):
    with no_new_inspectors(busy):
        os.kill(inspector(busy, "pmcd-names"), signal.SIGKILL)
        recording = begin(busy, spawn, put(chain(), directory / "program"))
        outlast_the_first_tries()
    busy.run("stop", recording)
    check_recording(busy, recording)
    assert busy.log.count("cannot start an inspector") == 1
    assert "names could not be read" not in column(busy, recording, "notices")


def test_names_that_are_missing_at_the_end_get_a_notice(busy, spawn, directory):
    with no_new_inspectors(busy):
        os.kill(inspector(busy, "pmcd-names"), signal.SIGKILL)
        recording = begin(busy, spawn, put(chain(), directory / "program"))
        busy.run("stop", recording)
    assert "spin_a" not in busy.rows(recording)
    assert busy.run("report", recording).stdout.count("names could not be read from /") == 1
    busy.run("resolve", recording)
    check_recording(busy, recording)


@pytest.mark.long
@pytest.mark.parametrize("spare", [0, 2])
def test_and_when_descriptors_are_no_longer_short(busy, spawn, directory, spare):
    """With a few to spare, it is the search for the debug file that fails."""
    program = with_debug_link(directory, directory / "program.debug")
    workload = spawn(program, -1, "wait")
    recording = busy.detach("-p", workload.pid, "-F", 499)
    wait_for(lambda: busy.sql("SELECT 1 FROM mappings WHERE path = ?", str(program)), "its files")
    used = {int(name) for name in os.listdir(f"/proc/{busy.pid}/fd")}
    free = [fd for fd in range(max(used) + 4) if fd not in used]
    limits = resource.prlimit(busy.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(busy.pid, resource.RLIMIT_NOFILE, (free[spare], limits[1]))
    workload.stdin.write("\n")
    wait_for(lambda: column(busy, recording, "taken") > 50, "samples")
    workload.send_signal(signal.SIGSTOP)
    outlast_the_first_tries()
    resource.prlimit(busy.pid, resource.RLIMIT_NOFILE, limits)
    busy.run("stop", recording)
    check_recording(busy, recording)


def with_debug_link(directory, debug, *flags):
    program = put(chain("spin_a", "-g", *flags), directory / "program")
    output("objcopy", "--only-keep-debug", program, debug)
    output("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    return program


def test_a_debug_file_that_appears_later_gives_rules_and_names(busy, directory):
    (directory / "hidden").mkdir()
    debug = directory / "hidden" / "program.debug"
    program = with_debug_link(directory, debug, "-fno-asynchronous-unwind-tables")
    busy.record("--", program)
    assert "spin_a" not in busy.rows()
    shutil.copy(debug, directory)
    busy.record("--", program)
    check_recording(busy)


@pytest.mark.long
def test_a_dead_server_is_not_waited_for_and_is_used_once_it_is_back(unsteady, busy, directory):
    program = with_debug_link(directory, unsteady.behind / "program.debug")
    (directory / "program.debug").symlink_to(unsteady.path / "program.debug")
    unsteady.send_signal(signal.SIGSTOP)
    try:
        busy.record("--", program)
    finally:
        unsteady.send_signal(signal.SIGCONT)
    assert "spin_a" not in busy.rows() and busy.stacks().whole().count > 25
    wait_for(lambda: "pmcd-open" not in output("ps", "-Lo", "comm", busy.pid), "its answer")
    busy.record("--", program)
    check_recording(busy)


@pytest.mark.long
def test_a_confined_user_gets_three_inspectors_for_all_recordings(unsteady, spawn, directory):
    """Each of her programs makes an inspector wait for a dead server."""
    her = as_user(61001)
    with Daemon(config="allow_users = yes\nuser_recordings = 4\n") as daemon:
        client = Client("--socket", daemon.socket, db=daemon.db, prefix=her, cwd="/")
        program = with_debug_link(directory, unsteady.behind / "program.debug")
        unsteady.send_signal(signal.SIGSTOP)
        try:
            workloads = []
            for name in "abcd":
                own = put(program, directory / name / "program")
                own.with_name("program.debug").symlink_to(unsteady.path / "program.debug")
                workloads.append(spawn(*her, own, -1, "wait"))
            for workload in workloads:
                client.detach("-p", workload.pid, "-F", 99)
            began = time.monotonic()
            for workload in workloads:
                workload.stdin.write("\n")

            def searches():
                return output("ps", "-Lo", "comm", daemon.pid).count("pmcd-open")

            wait_for(lambda: searches() > 3, "a fourth search", 60)
            assert time.monotonic() - began >= 3, "it began before any other was given up"
        finally:
            unsteady.send_signal(signal.SIGCONT)


@pytest.mark.long
def test_more_names_than_one_reply_holds(daemon, directory):
    names = [f"f{level}_{'x' * 4080}" for level in range(9)]
    bodies = ['__asm__ volatile(".rept 2100; nop; .endr");', *(f"{name}();" for name in names)]
    (directory / "deep.c").write_text(
        "".join(
            f"static inline __attribute__((always_inline)) void {name}(void) {{ {body} }}\n"
            for name, body in zip(names, bodies)
        )
        + f"int main(void) {{ {bodies[-1]} }}\n"
    )
    output("gcc", "-O2", "-g", "-o", directory / "deep", directory / "deep.c")
    [start] = [each.address for each in functions(directory / "deep") if each.name == "main"]
    found = ours(daemon, directory / "deep", list(range(start, start + 2048)))
    assert {tuple(place.function for place in places) for places in found.values()} == {
        (*names, "main")
    }
    [row] = [
        row for row in daemon.json("resolve")["rows"] if row["path"] == str(directory / "deep")
    ]
    assert row["outcome"] == "read" and row["addresses"] >= 2048
