"""Hardware events, on an emulated Cortex-A57 with seven counters."""

import pytest

from guest import START

# QEMU counts instructions only so. Each then takes one cycle, and one nanosecond.
QEMU_OPTIONS = ["-smp", "1", "-icount", "shift=0"]

MILLION = 1000000
# QEMU can be a timer tick late with an overflow of instructions, so periods must be longer.
PERIOD = 10 * MILLION
EVENTS = ["cycles", "instructions", "arm_ac57::INST_RETIRED"]
# Nine names for what QEMU can count, all of which come to the same in user space.
TOO_MANY = ["cycles", "cycles:u", "instructions", "instructions:u", "CPU_CYCLES", "INST_RETIRED",
            "INST_RETIRED:u", "r8", "r11"]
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
    guest.run(f"pmcctl record {target} -e {event} -c {PERIOD} -- loop 200 400")
    assert guest.json("pmcctl report --json")["event"] == event
    stacks = guest.stacks("--weight")
    for millions in (200, 400):
        whole = stacks.matching(f"^loop-{millions};{THREAD_START};run_thread;count_down(;|$)")
        # A CPU's counter runs on from one thread to the next, so its split is only statistical.
        assert whole.total() == pytest.approx(millions * MILLION, rel=0.5 if target else 0.1)
    loops = stacks.matching(f"^loop-.00;{THREAD_START};run_thread;count_down(;|$)")
    assert loops.total() == pytest.approx(600 * MILLION, rel=0.06)


def test_attaching_finds_the_running_threads(guest):
    guest.run("""coproc threads
                 read -r <&"${COPROC[0]}"
                 trap 'kill $COPROC_PID' EXIT
                 pmcctl record -p $COPROC_PID --duration 200ms""")
    stacks = guest.stacks("--weight")
    for name in ("first", "second"):
        share = stacks.share(f"^{name};{THREAD_START};run_worker;spin_{name}(;|$)")
        assert share == pytest.approx(0.5, abs=0.15)


def test_recursion_keeps_every_frame(guest):
    guest.run("pmcctl record -- recursion 200 100")
    assert guest.stacks("--weight").share(f"^recursion;{START}(;descend){{200}};bottom") > 0.9


@each_target
def test_kernel_frames_follow_the_user_frames(guest, target):
    guest.run(f"pmcctl record {target} -F 999 -- dd if=/dev/zero of=/dev/null bs=1M count=200")
    # dd is stripped, so its entry point has no name.
    pattern = (r"^dd;dd\+0x\w+;__libc_start_main;.*;read;el0t_64_sync_\[k\];"
               r".*;__arm64_sys_read_\[k\];.*vfs_read_\[k\]")
    assert guest.stacks("--comm dd --weight").share(pattern) > 0.8


@pytest.mark.parametrize("command", ["record"])
@each_target
def test_an_event_that_the_pmu_lacks_is_refused(guest, command, target):
    result = guest.run(f"pmcctl {command} {target} -e cycles,cache-misses -- echo ran", status=1)
    assert "no event 'cache-misses'" in result.err
    assert result.out == ""
    assert guest.json("pmcctl status --json")["running"] == []


@pytest.mark.parametrize("command", ["record"])
@each_target
def test_a_group_larger_than_the_pmu_is_refused(guest, command, target):
    group = "{" + ",".join(TOO_MANY) + "}"
    result = guest.run(f"pmcctl {command} {target} -e '{group}' -- echo ran", status=1)
    assert "cannot be scheduled" in result.err and "split it" in result.err
    assert result.out == ""
    assert guest.json("pmcctl status --json")["running"] == []
