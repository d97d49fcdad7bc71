"""Hardware events, on an emulated Cortex-A57 with seven counters."""

import re

import pytest

from support.guest import AS_NOBODY, START

# QEMU counts instructions only so. Each then takes one cycle, and one nanosecond.
QEMU_OPTIONS = ["-smp", "1", "-icount", "shift=0"]

MILLION = 1000000
# QEMU can be a timer tick late with an overflow of instructions, so periods must be longer.
PERIOD = 10 * MILLION
EVENTS = ["cycles", "instructions", "arm_ac57::INST_RETIRED"]
# Nine names for what QEMU can count, all of which come to the same in user space.
TOO_MANY = [
    "cycles",
    "cycles:u",
    "instructions",
    "instructions:u",
    "CPU_CYCLES",
    "INST_RETIRED",
    "INST_RETIRED:u",
    "r8",
    "r11",
]
THREAD_START = r"libc\.so\.6\+0x\w+;libc\.so\.6\+0x\w+"

each_event = pytest.mark.parametrize("event", EVENTS)
each_target = pytest.mark.parametrize("target", ["", "-a"], ids=["task", "cpu"])


def test_systemd_runs_the_installed_daemon(guest):
    shown = guest.run("systemctl show -p ActiveState -p MainPID -p FragmentPath pmcd").out
    assert dict(line.split("=") for line in shown.splitlines()) == {
        "ActiveState": "active",
        "MainPID": str(guest.json("pmcctl status --json")["pid"]),
        "FragmentPath": "/usr/local/lib/systemd/system/pmcd.service",
    }


@each_target
def test_the_default_is_cycles_with_whole_stacks(guest, target):
    guest.run(f"pmcctl record {target} -F 999 -- ratio 400")
    report = guest.json("pmcctl report --json --comm ratio")
    assert (report["event"], report["lost"], report["notices"]) == ("cycles", 0, [])
    assert report["total"] == pytest.approx(400 * MILLION, rel=0.1)
    stacks = guest.stacks("--comm ratio --weight")
    assert stacks.share(f"^ratio;{START};work;three_parts(;|$)") == pytest.approx(0.75, abs=0.04)
    assert stacks.share(f"^ratio;{START};work;one_part(;|$)") == pytest.approx(0.25, abs=0.04)


@each_target
@each_event
def test_samples_of_threads_add_up_to_their_loops(guest, event, target):
    # A period runs on from one thread to the next, so threads that alternate split it by chance.
    guest.run(f"IN_TURN=1 pmcctl record {target} -e {event} -c {PERIOD} -- loop 200 400")
    assert guest.json("pmcctl report --json")["event"] == event
    stacks = guest.stacks("--weight")
    for millions in (200, 400):
        whole = stacks.matching(f"^loop-{millions};{THREAD_START};run_thread;count_down(;|$)")
        assert whole.total() == pytest.approx(millions * MILLION, abs=2 * PERIOD)


def test_attaching_finds_the_running_threads(guest):
    guest.run(
        """coproc threads
                 read -r <&"${COPROC[0]}"
                 trap 'kill $COPROC_PID' EXIT
                 pmcctl record -p $COPROC_PID --duration 200ms"""
    )
    stacks = guest.stacks("--weight")
    for name in ("first", "second"):
        share = stacks.share(f"^{name};{THREAD_START};run_worker;spin_{name}(;|$)")
        assert share == pytest.approx(0.5, abs=0.15)


def test_recursion_keeps_every_frame(guest):
    guest.run("pmcctl record -- recursion 200 100")
    assert guest.stacks("--weight").share(f"^recursion;{START}(;descend){{200}};bottom") > 0.9


@pytest.mark.parametrize(
    "argument, callers",
    [("", ""), ("signal", "await_alarm;__kernel_rt_sigreturn;on_alarm;")],
    ids=["plain", "signal"],
)
def test_stacks_pass_through_code_without_cfi(guest, argument, callers):
    guest.run(f"pmcctl record -F 10000 -- clocks 50 {argument}")
    stacks = guest.stacks().matching("read_clocks|clock_gettime|vdso")
    assert stacks == stacks.matching(f"^clocks;{START};{callers}read_clocks(;|$)")
    assert stacks.matching(";read_clocks;clock_gettime@plt$")
    in_vdso = stacks.matching("__kernel_clock_gettime")
    assert in_vdso == in_vdso.matching(";read_clocks;_*clock_gettime;__kernel_clock_gettime")
    assert in_vdso.matching("__kernel_clock_gettime$") and in_vdso.matching(r"_\[k\]$")


@each_target
def test_kernel_frames_follow_the_user_frames(guest, target):
    guest.run(f"pmcctl record {target} -F 999 -- dd if=/dev/zero of=/dev/null bs=1M count=200")
    # dd is stripped, so its entry point has no name.
    pattern = (
        r"^dd;dd\+0x\w+;__libc_start_main;.*;read;el0t_64_sync_\[k\];"
        r".*;__arm64_sys_read_\[k\];.*vfs_read_\[k\]"
    )
    assert guest.stacks("--comm dd --weight").share(pattern) > 0.8


@pytest.mark.parametrize("command", ["record", "stat"])
@each_target
def test_an_event_that_the_pmu_lacks_is_refused(guest, command, target):
    result = guest.run(f"pmcctl {command} {target} -e cycles,cache-misses -- echo ran", status=1)
    assert "no event 'cache-misses'" in result.err
    assert result.out == ""
    assert guest.json("pmcctl status --json")["running"] == []


@pytest.mark.parametrize("command", ["record", "stat"])
@each_target
def test_a_group_larger_than_the_pmu_is_refused(guest, command, target):
    group = "{" + ",".join(TOO_MANY) + "}"
    result = guest.run(f"pmcctl {command} {target} -e '{group}' -- echo ran", status=1)
    assert "cannot be scheduled" in result.err and "split it" in result.err
    assert result.out == ""
    assert guest.json("pmcctl status --json")["running"] == []


def totals(stat):
    return {row["event"]: row for row in stat["totals"]}


@each_target
def test_a_known_loop_gives_its_count(guest, target):
    names = [*EVENTS, "instructions:u"]
    counted = totals(guest.json(f"pmcctl stat --json {target} -e {','.join(names)} -- loop 1000"))
    assert list(counted) == names
    assert counted["instructions:u"]["value"] == pytest.approx(1000 * MILLION, rel=0.01)
    for row in counted.values():
        assert row["unit"] == "count"
        assert row["running_ns"] == row["enabled_ns"] > 0
    for name in EVENTS:  # these have the kernel's share too
        assert counted["instructions:u"]["value"] < counted[name]["value"] < 1100 * MILLION


@each_target
def test_more_events_than_counters_are_multiplexed_and_scaled(guest, target):
    events = ",".join(TOO_MANY)
    counted = totals(guest.json(f"pmcctl stat --json {target} -e {events} -- loop 500"))
    assert list(counted) == TOO_MANY
    shares = [row["running_ns"] / row["enabled_ns"] for row in counted.values()]
    assert 0.3 < min(shares) < 0.85 and sum(shares) < 7.1
    for row in counted.values():
        assert row["value"] == pytest.approx(500 * MILLION, rel=0.08), row

    text = guest.run(f"pmcctl stat {target} -e {events} -- loop 200").out
    [line] = [line for line in text.splitlines() if "INST_RETIRED:u" in line]
    assert 30 < float(re.search(r"([\d.]+)%", line)[1]) < 95


def test_recordings_that_share_the_pmu_say_so(guest):
    guest.run("pmcctl record -a --name first --detach")
    assert guest.notices("first") == []
    assert guest.perf_events_held(guest.json("pmcctl status --json")["pid"]) > 0
    assert "compete" not in guest.run("pmcctl record -e cpu-clock -- true").err
    for command in ("record", "stat"):
        said = guest.run(f"pmcctl {command} -e instructions -- loop 20 2>&1").out
        [notice] = [notice for notice in guest.notices() if "compete" in notice]
        assert notice in said
    guest.run("pmcctl stop first")
    assert "compete" not in guest.run("pmcctl stat -e instructions -- true 2>&1").out


def test_children_are_credited_with_their_own_instructions(guest):
    # They run at once, so that the kernel switches between them many times.
    script = "for n in 200 400 600; do loop $n >/tmp/pid.$n & done; wait"
    stat = guest.json(f"pmcctl stat --json --by process -e instructions:u -- sh -c '{script}'")
    for millions in (200, 400, 600):
        pid = int(guest.run(f"cat /tmp/pid.{millions}").out)
        [row] = [row for row in stat["rows"] if row["pid"] == pid]
        assert row["name"] == "loop"
        assert row["value"] == pytest.approx(millions * MILLION, rel=0.01)
    assert sum(row["value"] for row in stat["rows"]) == stat["totals"][0]["value"]


def test_threads_are_credited_with_their_own_instructions(guest):
    stat = guest.json("pmcctl stat --json --by thread -e instructions:u -- loop 200 400 600")
    counted = {row["name"]: row["value"] for row in stat["rows"]}
    for millions in (200, 400, 600):
        assert counted[f"loop-{millions}"] == pytest.approx(millions * MILLION, rel=0.01)


# Debian's 6.1 does not report an inherited counter when its task exits.
@pytest.mark.parametrize(
    "script",
    [
        "pmcctl stat {} -- sh -c '{}'",
        "mkfifo go; sh -c 'read go <go; {1}' & pmcctl stat {0} -p $! -- "
        "sh -c 'echo >go; sleep 0.2'; rm go",
    ],
    ids=["command", "attached"],
)
def test_short_children_are_credited_in_full(guest, script):
    script = script.format(
        "--json --by process -e instructions:u", "for n in 1 2 3 4 5; do loop $n; done >/dev/null"
    )
    # This loop is no part of the target.
    stat = guest.json(f"loop 150 >/dev/null & {script}; wait")
    assert stat["notices"] == []
    assert {row["name"] for row in stat["rows"]} == {"sh", "loop"}
    counted = sorted(row["value"] for row in stat["rows"] if row["name"] == "loop")
    # Starting a program takes some 80,000 instructions.
    assert counted == pytest.approx([n * MILLION + 80000 for n in range(1, 6)], abs=40000)
    assert stat["totals"][0]["value"] == pytest.approx(15.5 * MILLION, rel=0.03)


def test_where_children_cannot_be_credited_in_full_it_is_said(guest):
    stat = guest.json(f"pmcctl stat --json --by process -e {','.join(TOO_MANY)} -- loop 100")
    [notice] = stat["notices"]
    assert "miss their first moments" in notice
    assert totals(stat)["instructions:u"]["value"] == pytest.approx(100 * MILLION, rel=0.08)


def test_a_confined_user_counts_generic_events_in_user_space_only(guest, allow_users):
    stat, in_kernel = "pmcctl stat --json -e", "dd if=/dev/zero of=/dev/null bs=1M count=50"
    theirs, ours = (
        guest.json(f"{who} {stat} cycles -- {in_kernel}")["totals"][0]["value"]
        for who in (AS_NOBODY, "")
    )
    assert 0 < theirs < ours / 10
    for event in ("cycles:k", "r11", "arm_ac57::INST_RETIRED"):
        assert "no permission" in guest.run(f"{AS_NOBODY} {stat} {event} -- loop 1", status=1).err


def test_annotate_disassembles_arm64(guest):
    guest.run("pmcctl record -F 999 -- loop 100")
    [found] = guest.json("pmcctl annotate --json count_down")["rows"]
    code = [(row["text"].split()[0], row["self"]) for row in found["instructions"]]
    in_loop = sum(weight for name, weight in code if name in ("subs", "b.gt"))
    assert in_loop == pytest.approx(100 * MILLION, rel=0.1) and "ret" in dict(code)


def test_doctor_checks_the_counters_against_known_loops(guest):
    rows = {row["check"]: row for row in guest.json("pmcctl doctor --pmu --json")["rows"]}
    for check in ("instructions", "cycles", "sampling"):
        assert rows[check]["result"] == "ok", rows[check]
    for check in ("branches", "branch-misses"):
        assert rows[check]["result"] == "warn" and "no event" in rows[check]["detail"]


def test_ratios_are_right_for_two_loops_of_known_length(guest):
    guest.run(f"IN_TURN=1 pmcctl record -e cycles,instructions -c {PERIOD} -- loop 200 400")
    rows = {
        row["name"]: row["events"]
        for row in guest.json("pmcctl report --ratios --json --by thread")["rows"]
    }
    for millions in (200, 400):
        row = rows[f"loop-{millions}"]
        assert row["cycles"]["self"] == pytest.approx(millions * MILLION, abs=2 * PERIOD)
        assert row["instructions"]["per_cycle"] == pytest.approx(1, rel=0.11)
        assert row["instructions"]["rough"]
    assert re.search(
        r"\n *(9\d|100)\.\d+% +\d+ +~(0\.9|1\.0)\d +loop +count_down",
        guest.run("pmcctl report").out,
    )


def test_details_that_the_pmu_lacks_leave_the_rest_counted(guest):
    counted = totals(guest.json("pmcctl stat --json -d -M branch -- loop 100"))
    assert counted["instructions"]["value"] == pytest.approx(100 * MILLION, rel=0.1)
    assert (counted["LLC-loads"]["value"], counted["LLC-loads"]["supported"]) == (None, 0)
