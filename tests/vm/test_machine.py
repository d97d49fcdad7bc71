"""What only a guest may change: sysctls, CPUs and kernel modules."""

import re

import pytest

from support import interpreters
from support.causes import check_causes
from support.guest import AS_NOBODY, START

QEMU_OPTIONS = ["-smp", "2"]


@pytest.fixture
def sysctl(guest):
    """Sets one until the test ends."""
    undo = []

    def change(name, value, group="kernel"):
        path = f"/proc/sys/{group}/{name}"
        before = guest.run(f"cat {path}; echo {value} >{path}").out
        undo.append(f"echo {before} >{path}")

    yield change
    guest.run("\n".join(reversed(undo)))


def test_a_rate_above_the_limit_is_lowered_said_and_stored(guest, sysctl):
    # The kernel takes a new limit only while it is free to throttle.
    sysctl("perf_cpu_time_max_percent", 99)
    sysctl("perf_event_max_sample_rate", 250)
    said = guest.run("pmcctl record -F 5000 -- ratio 1000").err
    [notice] = guest.notices()
    assert re.search("250 Hz, not 5000.*kernel.perf_event_max_sample_rate", notice)
    assert notice in said
    [row] = guest.sql(
        "SELECT frequency, samples FROM events JOIN recordings r "
        "ON r.id = recording_id ORDER BY r.id DESC LIMIT 1"
    )
    assert row["frequency"] == 250
    assert 25 < row["samples"] < 1000


def test_hidden_kernel_symbols_give_one_frame_and_one_notice(guest, sysctl):
    sysctl("kptr_restrict", 2)
    said = guest.run("pmcctl record -- dd if=/dev/zero of=/dev/null bs=1M count=500").err
    [notice] = guest.notices()
    assert "kernel.kptr_restrict" in notice
    assert said.count(notice) == 1
    stacks = guest.stacks("--weight")
    # Of those in the kernel: the emulated PMU often interrupts only once the call has returned.
    in_kernel = stacks.matching(r"_\[k\]$")
    assert in_kernel.share(r";__libc_start_main;.*;read;\[kernel\]_\[k\]$") > 0.5
    kernel_parts = {tuple(re.findall(r"[^;]*_\[k\]", stack)) for stack in stacks}
    assert kernel_parts - {()} == {("[kernel]_[k]",)}


def test_an_ordinary_user_is_told_of_debians_paranoid_level(guest, sysctl):
    record = f"{AS_NOBODY} pmcctl --db /tmp/nobody.db record -- loop 500"
    refused = guest.run(record, status=1)
    assert re.search("kernel.perf_event_paranoid is 3.*lower it to 2", refused.err)
    assert refused.out == ""

    # The cure that it names must work.
    sysctl("perf_event_paranoid", 2)
    guest.run(record)
    stacks = guest.samples("s.comm = 'loop'", "--db /tmp/nobody.db")
    assert stacks.matching(f"^loop;{START};count_down$").total() >= 10


def test_users_are_refused_where_a_setuid_exec_would_be_followed(guest, sysctl, allow_users):
    record = f"{AS_NOBODY} pmcctl record -- loop 1"
    sysctl("suid_dumpable", 1, "fs")
    refused = guest.run(record, status=1)
    assert re.search("fs.suid_dumpable at 1.*set to 0 or 2", refused.err) and refused.out == ""
    sysctl("suid_dumpable", 2, "fs")
    guest.run(record)


def test_a_cpu_is_sampled_whenever_it_is_online(guest):
    switch = "/sys/devices/system/cpu/cpu1/online"
    # Long enough for the daemon to notice the CPU.
    spin = "taskset -c 1 ratio 1500 >/dev/null & echo $!; wait $!"
    phases = f"echo 1 >{switch}; {spin}; echo 0 >{switch}; echo 1 >{switch}; {spin}"
    try:
        guest.run(f"echo 0 >{switch}; pmcctl record -a --name machine --detach")
        pids = guest.run(f"pmcctl record -F 99 --name task -- sh -ec '{phases}'").out.split()
        guest.run("pmcctl stop machine")
    finally:
        guest.run(f"echo 1 >{switch}")
    there = "cpu = 1 AND pid = {} AND recording_id = (SELECT id FROM recordings WHERE name = '{}')"
    found = {
        (name, phase): guest.samples(there.format(pids[phase], name))
        .matching(f"^ratio;{START};work;")
        .total()
        for name in ("machine", "task")
        for phase in (0, 1)
    }
    assert min(found.values()) >= 20, found


def test_bpf_programs_loaded_on_a_cpu_that_was_offline_are_named(guest):
    switch = "/sys/devices/system/cpu/cpu1/online"
    guest.run(f"pmcctl record -a -F 499 --detach; echo 0 >{switch}; echo 1 >{switch}")
    noticed = """SELECT reason FROM losses WHERE reason = 'cpu-came-online'
                 AND recording_id = (SELECT max(id) FROM recordings)"""
    guest.run(f'until [[ $(pmcctl query "{noticed}") == *online* ]]; do sleep 0.2; done')
    guest.run("taskset -c 1 bpf_filter late late late; pmcctl stop")
    assert guest.samples("s.comm = 'bpf_filter'").matching(r"bpf_prog_\w+_late").total() >= 3


def test_a_module_loaded_during_a_recording_is_named(guest):
    guest.run("pmcctl record -a --detach")
    # Once a kernel frame has its name, the daemon has read the symbols without the module.
    guest.run("until [[ $(pmcctl export --format folded) == *'_[k]'* ]]; do sleep 0.2; done")
    guest.run("for name in af_alg algif_hash wp512; do insmod /modules/$name.ko; done")
    guest.run("digest wp512 1000; pmcctl stop")
    hottest = guest.json("pmcctl report --json --comm digest")["rows"][0]
    assert (hottest["name"], hottest["module"]) == ("wp512_process_buffer", "[wp512]")
    pattern = f"^digest;{START};.*;hash_sendmsg_\\[k\\];.*;wp512_process_buffer_\\[k\\]"
    assert guest.stacks("--comm digest --weight").matching("hash_sendmsg").share(pattern) > 0.5


def test_a_program_that_overlayfs_has_copied_up_is_named(guest):
    """This kernel reports the copy's inode for a mapping, and the original's to stat."""
    guest.run(
        "insmod /modules/overlay.ko; mkdir -p /var/tmp/layers/{upper,work,merged};"
        " mount -t overlay none /var/tmp/layers/merged"
        " -o lowerdir=/usr/local/bin,upperdir=/var/tmp/layers/upper,workdir=/var/tmp/layers/work"
    )
    guest.run("chmod 750 /var/tmp/layers/merged/ratio")
    guest.run("pmcctl record -e cpu-clock -- /var/tmp/layers/merged/ratio 1000")
    assert guest.stacks().share(f"^ratio;{START};work;") > 0.8


def test_a_new_thread_does_not_get_its_parents_callers(guest):
    """arm64's C library describes the code after the system call as if only the parent ran it."""
    # A timer seldom fires before the child leaves the call, so each side passes a probe there.
    probes = "/sys/kernel/tracing/kprobe_events"
    guest.run(f"printf 'p:clones %s\\n' wake_up_new_task calculate_sigpending >{probes}")
    guest.run("pmcctl record -e kprobes:clones -- starts thread")
    stacks = guest.stacks("--comm starts")
    parents = stacks.matching(f"^starts;{START};start_one;.*;_*clone;.*;wake_up_new_task_")
    children = stacks.matching("^starts;_*clone;ret_from_fork_.*;calculate_sigpending_")
    assert (parents.total(), children.total(), stacks.total()) == (50, 50, 100), stacks


@pytest.mark.parametrize(
    "command",
    [
        "python3 -B /usr/local/app/points.py 1 16 threads",
        "ruby --disable-gems /usr/local/app/points.rb 1 16 threads",
        "php8.2 -n /usr/local/app/points.php 1 16",
    ],
    ids=lambda command: command.split()[0],
)
def test_application_frames_equal_the_runtimes_own(guest, command):
    interpreters.compare_in_guest(guest, command)


def test_bpf_copies_a_deep_stack_also_during_a_wait(guest):
    guest.run("pmcctl record --capture bpf -e cpu-clock -F 49 -- deep thread 200 1000")
    assert guest.stacks().matching(r"^deep;[^\[]*;filled(;descend){200};bottom")
    guest.run("pmcctl record --capture bpf -e off-cpu -- sh -c 'sleep 0.3'")
    assert guest.stacks().matching(r"^sleep;sleep\+0x\w+;__libc_start_main;.*nanosleep;el0t_")


def test_perf_copies_stacks_as_well(guest):
    guest.run("pmcctl record --capture perf -- recursion 200 300")
    assert guest.stacks("--weight").share(f"^recursion;{START}(;descend){{200}};bottom") > 0.5


def test_waits_calls_probes_and_the_heap_on_this_kernel(guest):
    check_causes(guest)
