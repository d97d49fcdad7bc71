"""What is measured is true: shares, weights, stacks and losses."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import programs
from support.harness import build, wait_for


def stolen_ns():
    """By a hypervisor, from all CPUs. A CPU's clock runs on meanwhile, but no thread's does."""
    return int(Path("/proc/stat").read_text().split()[8]) * 10**9 // os.sysconf("SC_CLK_TCK")


def check_three_to_one(daemon, cpu_us, stolen, *filters):
    report = daemon.json("report", *filters)
    rows = {row["name"]: row for row in report["rows"]}
    three, one = rows["three_parts"]["total"], rows["one_part"]["total"]
    # Four standard errors of a share of 0.75.
    error = 4 * (0.75 * 0.25 / report["samples"]) ** 0.5
    assert three / (three + one) == pytest.approx(0.75, abs=error)
    assert report["unit"] == "nanoseconds"
    assert 0.95 * cpu_us * 1000 <= report["total"] <= 1.05 * cpu_us * 1000 + stolen
    assert report["total"] == sum(row["self"] for row in report["rows"])
    assert rows["main"]["total"] >= 0.99 * report["total"]


def test_launched_workload_is_three_to_one(daemon):
    program, before = build("ratio.c"), stolen_ns()
    cpu_us = int(daemon.record("--", program, 1500))
    check_three_to_one(daemon, cpu_us, stolen_ns() - before)


@pytest.mark.root
def test_workload_is_three_to_one_under_all_cpus(daemon, spawn):
    workload = spawn(build("ratio.c"), 1500, "wait")
    daemon.detach("-a", "-F", 999)
    before = stolen_ns()
    cpu_us = int(workload.communicate("\n")[0])
    stolen = stolen_ns() - before
    daemon.run("stop")
    check_three_to_one(daemon, cpu_us, stolen, "--pid", workload.pid)


@pytest.mark.parametrize("name", ["sqlite3", "g++", "python3"])
def test_stacks_of_real_programs_reach_the_entry_point(daemon, name):
    # A faster machine takes more runs to give as many samples.
    for runs in (1, 4, 16):
        repeat = ("sh", "-ec", f'for _ in $(seq {runs}); do "$@"; done', "sh") if runs > 1 else ()
        daemon.record("--", *repeat, *programs.commands(0.25)[name])
        if (stacks := daemon.stacks()).count > 300:
            break
    assert stacks.count > 300
    # These runs are short, so exec and exit weigh more than in the benchmark, which counts all.
    stacks = stacks.in_user_space()
    assert programs.reaching_entry(daemon, stacks).count >= 0.99 * stacks.count


@pytest.mark.root
def test_every_sample_is_accounted_for_with_every_core_busy(daemon):
    """Whether none is lost depends on the machine, and is for the benchmarks."""
    cores = len(os.sched_getaffinity(0))
    daemon.record(
        "-a",
        "-F",
        999,
        "--",
        "sh",
        "-c",
        f"for i in $(seq {cores}); do {build('ratio.c')} 1000 & done; wait",
    )
    [(taken, samples, lost)] = daemon.sql("SELECT taken, samples, lost FROM recordings")
    assert taken == samples + lost
    assert samples == daemon.value("SELECT count(*) FROM samples")
    stored = daemon.json("report", "--comm", "ratio")["samples"]
    assert stored > 0 and stored + lost >= 0.9 * 1000 * cores


@pytest.mark.parametrize("stopped", [False, True])
def test_every_event_is_stored_or_counted_as_lost(daemon, spawn, stopped):
    faults = 60000 if stopped else 20000
    workload = spawn(build("faults.c"), faults, "wait")
    daemon.detach("-p", workload.pid, "-e", "page-faults", "-c", 1)
    if stopped:
        daemon.freeze()
    workload.communicate("\n")
    os.kill(daemon.pid, signal.SIGCONT)
    wait_for(lambda: daemon.value("SELECT state FROM recordings") == "stopped", "the end")

    stored = daemon.value("SELECT count(*) FROM samples")
    lost = daemon.value("SELECT total(count) FROM losses WHERE unit = 'samples'")
    assert faults <= stored + lost <= faults + 50
    assert daemon.sql("SELECT taken, samples, lost FROM recordings") == [
        (stored + lost, stored, lost)
    ]
    assert daemon.json("report")["lost"] == lost
    if stopped:
        assert lost > 10000
        assert "samples were lost" in daemon.run("report").stderr


def test_a_period_is_the_weight(daemon):
    daemon.record("-e", "page-faults", "-c", 100, "--", build("faults.c"), 10000)
    row = daemon.rows()["touch_pages"]
    assert 98 <= row["samples"] <= 102 and row["self"] == 100 * row["samples"]


def test_a_recursive_function_counts_once_in_total(daemon):
    daemon.record("--", build("recursion.c"), 50)
    rows = daemon.rows()
    assert rows["bottom"]["total"] <= rows["descend"]["total"] <= rows["main"]["total"]
    assert daemon.stacks().through("main", *["descend"] * 50, "bottom").count > 150


def test_frame_pointer_chains(daemon):
    daemon.record("--call-graph", "fp", "--", build("ratio.c", "-fno-omit-frame-pointer"))
    assert daemon.stacks().through("main", "work", "three_parts").count > 100


def test_no_call_graph_gives_leaves_only(daemon):
    daemon.record("--call-graph", "none", "--", build("ratio.c"))
    assert daemon.stacks().through("ratio", "three_parts").count > 100
    # The one address can still be in an inlined function.
    assert daemon.sql("SELECT DISTINCT depth FROM frames WHERE NOT inlined") == [(0,)]


@pytest.mark.root
def test_kernel_frames_lie_on_top_of_user_frames(daemon):
    daemon.record("--", build("faults.c"), 100000)
    faults = daemon.stacks().through("handle_mm_fault_[k]")
    assert faults.through("main", "touch_pages").count > max(10, 0.9 * faults.count)
    assert daemon.rows()["handle_mm_fault"]["module"] == "[kernel]"


def test_cxx_and_rust_names_are_demangled(daemon):
    daemon.record("--", build("mangled.cc"))
    assert {
        "shapes::Box<double>::fill(double)",
        "shapes::draw(int)",
        "shapes::draw(char const*)",
        "crate::module::legacy",
    } <= daemon.rows().keys()
    assert [name for name in daemon.rows() if name.startswith("crate::hash::<[u8; 32")]
    # The folded format keeps its separator to itself.
    assert daemon.stacks().where(lambda frames: "[u8: 32" in frames[-1]).count > 30


def test_names_outlive_the_binary(daemon, directory):
    copy = shutil.copy(build("ratio.c"), directory)
    daemon.record("--", copy)
    os.unlink(copy)
    daemon.close()
    assert "three_parts" in subprocess.check_output(
        [daemon.command[0], "--db", daemon.db, "report"], text=True
    )


def test_attaching_follows_new_threads_and_children(daemon, spawn):
    workload = spawn(build("threads.c"))
    daemon.detach("-p", workload.pid)
    workload.stdin.write("\n")
    wanted = {"spin_first", "spin_second", "spin_late", "spin_child"}
    wait_for(lambda: wanted <= daemon.rows().keys(), "all four to be sampled")
    assert "TracerPid:\t0\n" in open(f"/proc/{workload.pid}/status").read()
    daemon.run("stop")
    stacks = daemon.stacks()
    assert stacks.through("run_worker", "spin_late").whole().where(lambda f: f[0] == "late").count
    assert stacks.through("main", "spin_child").count == stacks.through("spin_child").count


def test_a_thread_target_is_only_that_thread(daemon, spawn):
    workload = spawn(build("threads.c"))
    daemon.record("-t", workload.words[1], "--duration", "400ms")
    assert daemon.sql("SELECT DISTINCT pid, tid, comm FROM samples") == [
        (workload.pid, int(workload.words[1]), "second")
    ]


@pytest.mark.root
def test_a_cpu_target_is_only_that_cpu(daemon):
    cpu = max(os.sched_getaffinity(0))
    daemon.record("-C", cpu, "-F", 999, "--", "taskset", "-c", cpu, build("ratio.c"))
    assert daemon.sql("SELECT DISTINCT cpu FROM samples") == [(cpu,)]
    assert daemon.stacks("--comm", "ratio").through("main", "work", "three_parts").count > 100


@pytest.mark.root
def test_idle_cpus_can_be_left_out(daemon):
    daemon.record("-a", "-F", 999, "--no-idle", "--", build("ratio.c"))
    assert daemon.value("SELECT count(*) FROM samples WHERE pid = 0") == 0
    assert daemon.value("SELECT count(*) FROM samples WHERE comm = 'ratio'") > 100


def test_the_default_event_says_when_it_is_not_cycles(daemon):
    notices = daemon.run("record", "--", "true").stderr
    [(event, frequency)] = daemon.sql("SELECT event, frequency FROM events")
    assert frequency == 999
    assert event == ("cpu-clock" if "using cpu-clock" in notices else "cycles")


def test_sample_times_are_unix_time(daemon):
    before = time.time_ns()
    daemon.record("--", build("ratio.c"))
    [(first, last)] = daemon.sql("SELECT min(time_ns), max(time_ns) FROM samples")
    [(started, stopped)] = daemon.sql("SELECT started_ns, stopped_ns FROM recordings")
    assert before <= started <= first < last <= stopped <= time.time_ns()
    assert last - first > 190e6


def test_periods_that_pass_without_a_sample_are_no_full_ring(daemon):
    """As when the timer is late, which cannot be had on demand. Here they pass in the kernel."""
    script = (
        "import time; zero, room = open('/dev/zero', 'rb', 0), bytearray(1 << 24)\n"
        "start = time.process_time()\n"
        "while time.process_time() < 4 * start: zero.readinto(room)\n"
        "print(time.process_time_ns())"
    )
    options = ("-e", "cpu-clock:u", "-F", 10000, "--call-graph", "none")
    cpu_ns = int(daemon.record(*options, "--", "/usr/bin/python3", "-Sc", script))
    assert 0 < daemon.json("report")["total"] < cpu_ns / 2
    assert daemon.sql("SELECT lost, taken - samples FROM recordings") == [(0, 0)]
