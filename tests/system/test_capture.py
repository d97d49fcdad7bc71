"""BPF's copy of stacks: its reach, its bounds, what it misses, and what happens without it."""

import bisect
import json
import os
import re
from pathlib import Path

import pytest

from support import harness
from support.hard_cases import check_true
from support.harness import ROOT, build, wait_for
from support.symbolizer import output

pytestmark = pytest.mark.root
GENTLY = ("--capture", "bpf", "-F", 199)
# Ubuntu's compiler would touch each page of a large frame.
DEEP = ("deep.c", "-fno-stack-clash-protection")


def cuts(daemon):
    return dict(
        daemon.sql(
            "SELECT truncation, count(*) FROM samples JOIN stacks ON id = stack_id"
            " WHERE function = 'bottom' GROUP BY 1"
        )
    )


@pytest.mark.parametrize("how", ["filled", "thread"])
def test_a_stack_of_nearly_a_megabyte_is_whole_once_the_ring_has_grown(daemon, how):
    daemon.record(*GENTLY, "--", build(*DEEP), how, 950, 600)
    found = check_true(daemon.stacks(), "filled", *["descend"] * 950, "bottom")
    assert found.whole().count > found.count / 2
    reasons = cuts(daemon)
    # No page can be read while the kernel moves it, as compaction does.
    assert reasons.pop("unreadable-stack", 0) < reasons[None] / 20
    assert set(reasons) <= {None, "ring-full"}


@pytest.mark.parametrize("how, kilobytes", [("hollow", 200), ("hollow-thread", 3000)])
def test_pages_that_were_never_touched_hide_no_caller(daemon, how, kilobytes):
    daemon.record(*GENTLY, "--", build(*DEEP), how, kilobytes, 600)
    found = check_true(daemon.stacks(), "hollow", "bottom")
    assert found.whole().count > found.count / 2


def test_more_of_a_fiber_is_copied_once_that_proves_needed(daemon):
    daemon.record(*GENTLY, "--", build(*DEEP), "fiber", 100, 1200)
    assert daemon.stacks().through("in_fiber", "filled", *["descend"] * 100, "bottom")


def test_the_limits_cut_and_mark(daemon):
    daemon.record(*GENTLY, "--", build(*DEEP), "filled", 1500, 600)
    assert "stack-copy" in cuts(daemon) and None not in cuts(daemon)
    assert daemon.stacks().through(*["descend"] * 1000, "bottom")
    daemon.run("delete", 1)
    daemon.record(*GENTLY, "--", build("recursion.c"), 9000, 400)
    assert "depth" in cuts(daemon) and None not in cuts(daemon)
    assert daemon.stacks().through(*["descend"] * 8191, "bottom")


def test_no_program_can_make_sampling_dear(daemon):
    daemon.record("--capture", "bpf", "-F", 4999, "--", build(*DEEP), "filled", 900, 500)
    found = cuts(daemon)
    assert found["copy-budget"] > 0
    [(seconds,)] = daemon.sql("SELECT (stopped_ns - started_ns) / 1e9 FROM recordings")
    # Each CPU's budget: 64 MiB, and 512 MB for each second.
    assert found.get(None, 0) * 0.9e6 < (64 * 2**20 + 512e6 * seconds) * os.cpu_count()
    assert "lower -F" in daemon.run("report").stderr


def test_the_rings_are_small_until_they_need_to_grow(daemon, spawn):
    def size_under(capture, workload):
        daemon.detach("--capture", capture, "-p", workload.pid)
        size = daemon.ring_bytes()
        daemon.run("stop")
        return size

    waiting = spawn(build("ratio.c"), 1, "wait")
    small = size_under("bpf", waiting)
    assert small < size_under("perf", waiting) / 4
    daemon.record("--detach", "--", build(*DEEP), "filled", 300, 1000)
    wait_for(lambda: daemon.ring_bytes() > 2 * small, "the rings to grow")


def test_periods_in_which_the_kernel_skipped_the_program_are_counted(daemon):
    daemon.record("--capture", "bpf", "--", build("bpf_updates.c"), 500)
    skipped = daemon.value("SELECT total(count) FROM losses WHERE reason = 'bpf-skipped'")
    stored = daemon.value("SELECT samples FROM recordings")
    assert skipped > 50 and 400 < skipped + stored < 600
    assert "--capture perf" in daemon.run("report").stderr


def test_time_in_a_mode_that_is_left_out_is_not_taken_for_skipped(daemon):
    copy = ("dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=500000")
    daemon.record("--capture", "bpf", "-e", "cpu-clock:u", "--", *copy)
    assert daemon.value("SELECT samples FROM recordings") > 0
    assert not daemon.sql("SELECT * FROM losses WHERE reason = 'bpf-skipped'")


def test_tracepoints_stay_with_perf_beside_events_that_do_not(daemon):
    events = "cpu-clock,sched:sched_process_exit"
    daemon.record("--capture", "bpf", "-e", events, "--", build(*DEEP), "filled", 100)
    assert daemon.stacks("--event", "cpu-clock").whole().through("filled", "descend")
    assert daemon.stacks("--event", "sched:sched_process_exit").count == 1
    for options in (["-e", "sched:sched_process_exit"], ["--call-graph", "fp"]):
        assert "leave out --capture bpf" in daemon.refusal(
            "record", "--capture", "bpf", *options, "--", "true"
        )


def test_without_the_right_perf_captures_and_says_what_is_missing():
    with harness.Daemon(prefix=harness.as_user(harness.NOBODY)) as daemon:
        own = harness.Client(
            "--socket", daemon.socket, prefix=harness.as_user(harness.NOBODY), cwd="/"
        )
        own.run("record", "-e", "cpu-clock:u", "--", build("recursion.c"))
        [(capture, notices)] = daemon.sql("SELECT capture, notices FROM recordings")
        [notice] = [text for text in json.loads(notices) if "BPF" in text]
        assert capture == "perf" and "does not permit it" in notice and "sudo" in notice
        assert daemon.stacks().whole().through("descend", "bottom")
        assert "does not permit" in own.refusal("record", "--capture", "bpf", "--", "true")
        assert re.search("warn +BPF .*does not permit", own.run("doctor", status=None).stdout)


@pytest.mark.parametrize("capture", ["bpf", "perf"])
def test_the_kernels_names_are_those_of_kallsyms_however_they_were_found(daemon, capture):
    script = f"{build('faults.c')} 50000; for i in $(seq 200); do ls /usr >/dev/null; done"
    daemon.record("--capture", capture, "-F", 4999, "--", "sh", "-c", script)
    aliases = {}
    for line in Path("/proc/kallsyms").read_text().splitlines():
        address, kind, name = line.split()[:3]
        if kind in "tTwW":
            aliases.setdefault(int(address, 16), []).append(name)
    starts = sorted(aliases)
    frames = daemon.sql("SELECT DISTINCT address, function FROM frames WHERE module = '[kernel]'")
    assert len({function for _, function in frames}) > 100
    for address, function in frames:
        start = starts[bisect.bisect_right(starts, address % 2**64) - 1]
        assert function in aliases[start]
        assert not function.startswith("__ia32_sys_")


@pytest.mark.long
def test_the_kernel_accepts_what_a_newer_clang_makes_of_the_programs(directory):
    """It is Debian 13's. Optimisers differ in what they leave for the verifier to prove."""
    built = directory / "obj/daemon/bpf/capture.bpf.o"
    output("make", "-sC", ROOT, f"BUILD={directory}", "CLANG=clang-19", built)
    loaded = output(build("load_bpf.c", "-lbpf"), built).split()
    assert {"pmcd_capture", "pmcd_switch", "pmcd_choose"} <= set(loaded)
