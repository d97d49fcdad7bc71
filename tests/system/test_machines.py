"""The unchanged programs on a stand-in for the PMUs of machines that we lack."""

import contextlib
import functools
import re
import subprocess
from pathlib import Path

import pytest

from support import harness
from support.machines import MACHINES, Machine, show_as

pytestmark = pytest.mark.root
near = functools.partial(pytest.approx, rel=0.02)
CYCLES, INSTRUCTIONS, REFERENCES, MISSES, BRANCHES, BRANCH_MISSES = ((0, n) for n in range(6))
L1_LOADS, L1_MISSES, LLC_LOADS, LLC_MISSES = (3, 0), (3, 0x10000), (3, 2), (3, 0x10002)
SIX = "cycles,instructions,branches,branch-misses,cache-references,cache-misses"


@pytest.fixture
def machine(own_mounts):
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **more: stack.enter_context(Machine(*arguments, **more))


def notices(daemon):
    return daemon.value("SELECT notices FROM recordings ORDER BY id DESC LIMIT 1") or ""


def test_amd_samples_precisely_on_cpus_and_on_tasks_once_the_kernel_can(machine):
    old = machine("zen3-6.1")
    old.record("-a", "-e", "cycles:p", "--", "true")
    assert {each["precise"] for each in old.opens()} == {1}
    assert "includes virtual machines' time" in notices(old)
    assert "with -a" in old.refusal("record", "-e", "cycles:p", "--", "true")
    new = machine("zen3")
    new.record("-e", "cycles:p", "--", harness.build("ratio.c"), 200)
    stacks = new.stacks()
    assert stacks.through("main", "work").whole().count > 0.9 * stacks.count > 50


@pytest.mark.parametrize(
    "name, level", [("icelake", 3), ("zen3", 2), ("zen3-6.1", 0), ("cloud", 0)]
)
def test_the_greatest_precision_is_found_and_told(machine, name, level):
    daemon = machine(name)
    daemon.record("-e", "cycles:P", "--", "true")
    assert {each["precise"] for each in daemon.opens()} == {level}
    assert (f"precision {level} of 3" in notices(daemon)) == (level < 3)


def test_modifiers_mean_to_native_events_what_they_do_to_perf(machine):
    daemon = machine("zen3")
    for letters, wanted in {
        "G": (0, 1, 1),
        "H": (1, 0, 1),
        "I": (1, 0, 1),
        "G:u": (0, 1, 0),
    }.items():
        daemon.stat("-e", f"RETIRED_INSTRUCTIONS:{letters}")
        opened = {(it["config"], it["host"], it["guest"], it["kernel"]) for it in daemon.opens()}
        assert opened == {(0xC0, *wanted)}


@pytest.mark.parametrize(
    "events",
    [
        "{cpu/slots/,cpu/topdown-retiring/}",
        "{cpu/topdown-retiring/,cpu/slots/}",
        "topdown-retiring,cycles,slots",
        "topdown-retiring",
    ],
)
def test_top_down_events_are_led_by_slots(machine, events):
    stat = machine("icelake", {(4, 0x400): 5, (4, 0x8000): 2}).stat("-e", events)
    counts = {name.strip("/").split("/")[-1]: row["value"] for name, row in stat["totals"].items()}
    assert counts["topdown-retiring"] / counts["slots"] == near(0.4)
    assert ("also counting slots" in stat["notices"]) == ("slots" not in events)


def test_an_event_that_one_kind_of_core_lacks_counts_on_the_other(machine):
    daemon = machine("alderlake")
    events = "L1-dcache-load-misses,instructions"
    stat = daemon.stat("-a", "--by", "cpu", "-e", events)
    assert {(row["cpu"], row["event"][:2]) for row in stat["rows"]} == {
        (0, "L1"),
        (0, "in"),
        (1, "in"),
    }
    assert "only one kind of core has 'L1-dcache-load-misses'" in stat["notices"]
    totals = daemon.stat("--follow", "none", "-e", events)["totals"]
    shares = [row["running_ns"] / row["enabled_ns"] for row in totals.values()]
    assert shares == near([0.75, 1])
    refusal = daemon.refusal("stat", "-e", "stalled-cycles-backend", "--", "true")
    assert "virtual" not in refusal and "--skip-unsupported" in refusal


@pytest.mark.parametrize("target", [["-a"], ["-C", "1"]])
@pytest.mark.parametrize("event", ["uncore_imc/cas_count_read/", "cas_count_read"])
def test_uncore_units_add_up_in_their_own_unit(machine, event, target):
    daemon = machine("icelake", {(20, 0xF04): (1, 0.5), (21, 0xF04): (1, 0.5)})
    stat = daemon.stat(*target, "-e", f"{event},cpu-clock")
    row, cpus = stat["totals"][event], stat["derived"]["cpus"]
    assert {each["pmu"] for each in daemon.opens()} == {20, 21}
    assert row["value"] == pytest.approx(
        2 * stat["totals"]["cpu-clock"]["value"] / round(cpus), rel=0.2
    )
    assert row["running_ns"] / row["enabled_ns"] == near(0.5)
    assert (row["scale"], row["scaled_unit"]) == (2**-14, "MiB")
    assert ("whole package" in stat["notices"]) == ("-C" in target)
    assert f"{row['value'] / 2**14:.2f} MiB" in daemon.run("report").stdout
    assert "use it with -a" in daemon.refusal("stat", "-e", event, "--", "true")


def test_a_group_that_needs_the_watchdogs_counter_is_split(machine):
    group = "{%s,page-faults}" % SIX
    assert machine("zen3").stat("-e", group)["notices"] == ""
    daemon = machine("zen3", watchdog=True)
    stat = daemon.stat("-e", group)
    assert all(row["value"] for row in stat["totals"].values()) and len(stat["totals"]) == 7
    assert "NMI watchdog" in stat["notices"]
    assert "name fewer" in daemon.refusal("stat", "-a", "--by", "process", "-e", SIX, "--", "true")


def test_a_group_that_is_too_large_is_split_only_if_it_is_weak(machine):
    daemon = machine("zen3")
    assert "{...}:W" in daemon.refusal("stat", "-e", "{%s,r76}" % SIX, "--", "true")
    assert "take turns" in daemon.stat("-e", "{%s,r76}:W" % SIX)["notices"]


@pytest.mark.alone
@pytest.mark.parametrize("name", ["icelake", "graviton"])
def test_idle_cpus_can_be_left_out_of_cycles(machine, name):
    daemon = machine(name)

    def idle_samples(*options):
        daemon.record("-a", "-F", 999, *options, "--", "sleep", 0.2)
        latest = daemon.value("SELECT max(id) FROM recordings")
        return daemon.value(
            "SELECT count(*) FROM samples WHERE tid = 0 AND recording_id = ?", latest
        )

    harness.wait_for(lambda: idle_samples("-e", "cycles"), "an idle CPU", harness.TIMEOUT)
    assert idle_samples("-e", "cycles", "--no-idle") == idle_samples("-e", "cycles:I") == 0


def test_tickless_cpus_are_spared_a_frequency(machine, tmp_path):
    daemon = machine("icelake")
    cpus = Path("/sys/devices/system/cpu")
    for entry in cpus.iterdir():
        if entry.name in ("online", "present", "possible"):
            (tmp_path / entry.name).write_text(entry.read_text())
    (tmp_path / "nohz_full").write_text("1\n")
    subprocess.run(["mount", "--bind", tmp_path, cpus], check=True)
    daemon.run("record", "-a", "-F", 19, "--", "true")
    assert {(each["freq"], each["period"]) for each in daemon.opens()} == {(0, 3 * 10**9 // 19)}
    assert "nohz_full" in notices(daemon)
    daemon.record("-e", "branches", "--", "true")
    assert "give a period with -c" in notices(daemon)


def test_rings_that_shrink_on_a_large_machine_say_so(machine):
    daemon = machine("icelake")
    show_as("/sys/devices/system/cpu/present", "0-63")
    daemon.record("--capture", "perf", "-e", "cycles", "--", "true")
    assert "rings of 4 MiB, not 8 MiB, so that those of 64 CPUs" in notices(daemon)


def test_events_that_a_cloud_lacks_leave_the_rest_counted(machine):
    daemon = machine("cloud")
    for options in (["-d"], ["--skip-unsupported", "-e", "cycles,LLC-loads,uncore_imc/x/"]):
        totals = daemon.stat(*options)["totals"]
        assert totals["cycles"]["value"] and totals["cycles"]["supported"]
        assert (totals["LLC-loads"]["value"], totals["LLC-loads"]["supported"]) == (None, 0)
        assert re.search(r"not supported +LLC-loads", daemon.run("report").stdout)
    assert "--skip-unsupported" in daemon.refusal(
        "stat", "-d", "-e", "cycles,LLC-loads", "--", "true"
    )
    assert "none of the events" in daemon.refusal(
        "stat", "--skip-unsupported", "-e", "LLC-loads", "--", "true"
    )
    assert "at most 32" in daemon.refusal(
        "stat", "--skip-unsupported", "-e", "x," * 600 + "x", "true"
    )
    daemon.record("--skip-unsupported", "-e", "cycles,cache-misses", "--", "true")
    assert "left out: cache-misses" in notices(daemon)
    [found] = daemon.stat("-M", "topdown")["metrics"]
    assert set(found["values"].values()) == {None} and "Too few" in found["verdict"]


def slots(retiring, bad, front, back):
    return {
        (4, 0x400): 10,
        (4, 0x8000): retiring,
        (4, 0x8100): bad,
        (4, 0x8200): front,
        (4, 0x8300): back,
    }


# The shares of retiring, the front end, the back end and bad speculation, worked out by hand.
TOP_DOWN = {
    "icelake": (
        {**slots(3, 2, 1, 4), (4, 0x100D): 0.2, (4, 0x104010D): (0.1, 0.5)},
        [([30, 8, 45, 17], "the back end")],
    ),
    "alderlake": (
        {
            **slots(2, 1, 6, 1),
            (4, 0x10AD): 0.5,
            **{
                (10, code): rate
                for code, rate in {0x3C: 2, 0xC2: 8, 0x71: 1, 0x74: 0.5, 0x73: 0.5}.items()
            },
        },
        [([20, 55, 10, 15], "the front end"), ([80, 10, 5, 5], "seldom stalls")],
    ),
    "graviton": (
        {
            (8, code): rate
            for code, rate in {
                0x11: 1,
                0x3F: 4,
                0x3E: 3,
                0x3D: 1,
                0x3A: 2,
                0x3B: (4, 0.3),
                0x10: 0.05,
            }.items()
        },
        [([25, 17.5, 12.5, 45], "bad speculation")],
    ),
    "zen3-6.1": ({CYCLES: 2, (0, 7): 0.2, (0, 8): (1.2, 0.25)}, [([10, 60], "the back end")]),
    "zen3": ({CYCLES: 2, (0, 7): 0.6}, [([30, None], "Too few")]),
}


@pytest.mark.parametrize("name", TOP_DOWN)
def test_top_down_gives_the_planted_shares_and_says_what_bounds_the_program(machine, name):
    rates, expected = TOP_DOWN[name]
    daemon = machine(name, rates, watchdog=True)
    stat = daemon.stat("--follow", "none", "-M", "topdown")
    text = daemon.run("report").stdout
    for found, (values, bound) in zip(stat["metrics"], expected, strict=True):
        assert list(found["values"].values()) == pytest.approx(values, abs=0.5)
        assert bound in found["verdict"] and found["verdict"] in text


def test_cache_and_branch_figures_hold_when_events_take_turns(machine):
    rates = {
        INSTRUCTIONS: (2, 0.9),
        L1_LOADS: (0.8, 0.5),
        L1_MISSES: (0.04, 0.2),
        (3, 0x10001): 0.006,
        REFERENCES: 0.02,
        MISSES: (0.005, 0.4),
        LLC_LOADS: 0.01,
        LLC_MISSES: (0.004, 0.7),
        (3, 0x10003): 0.001,
        BRANCHES: (0.4, 0.6),
        BRANCH_MISSES: (0.008, 0.3),
    }
    cache, branch = machine("icelake", rates).stat("-M", "cache,branch")["metrics"]
    assert list(cache["values"].values()) == near([5, 20, 3, 25, 40, 2, 0.5])
    assert list(branch["values"].values()) == near([20, 2, 4])


def test_one_report_has_each_functions_ratios(machine):
    daemon = machine("icelake", {CYCLES: 1, INSTRUCTIONS: 2, MISSES: 0.1})
    events = "cycles,instructions,cache-misses"
    daemon.record("-e", events, "-c", 10**6, "--", harness.build("ratio.c"), 600)
    rows = {row["name"]: row["events"] for row in daemon.json("report", "--ratios")["rows"]}
    row = rows["three_parts"]
    assert row["instructions"]["per_cycle"] == pytest.approx(2, rel=0.2)
    assert row["cache-misses"]["per_1000_instructions"] == pytest.approx(50, rel=0.4)
    assert (row["instructions"]["rough"], row["cache-misses"]["rough"]) == (False, True)
    text = daemon.run("report").stdout
    assert re.search(
        r"\n *[678]\d\.\d+% +\d+ +[12]\.\d\d +~\d+\.\d\d +ratio +three_parts", text
    ), text
    assert "SELF" in daemon.run("report", "--event", "cycles").stdout
    daemon.record("-e", events, "--off-cpu", "--", "sleep", 0.05)
    assert re.search(r"IPC.*\noff-cpu: ", daemon.run("report").stdout, re.DOTALL)
    daemon.record("--", "true")
    assert "record -e cycles,instructions" in daemon.refusal("report", "--ratios")


def test_doctor_distrusts_counters_that_miscount(machine):
    daemon = machine("cloud", {INSTRUCTIONS: 0.1, CYCLES: 3})
    done = daemon.run("doctor", "--pmu", status=1)
    assert re.search(r"fail +instructions .* where 100,000,000 are expected", done.stdout)
    assert re.search(r"ok +cycles .* GHz", done.stdout)
    harness.wait_for(lambda: not daemon.json("list")["rows"], "its recordings to go")


COUNTED = """
    cycles cpu-cycles instructions branches branch-instructions branch-misses cache-references
    cache-misses bus-cycles ref-cycles stalled-cycles-frontend stalled-cycles-backend
    idle-cycles-frontend L1-dcache-loads L1-dcache-load-misses L1-dcache-stores L1-dcache-prefetches
    L1-icache-load-misses LLC-loads LLC-load-misses dTLB-loads dTLB-load-misses iTLB-load-misses
    branch-loads node-loads cycles:u cycles:k cycles:uk cycles:G cycles:H instructions:uG cycles:D
    r1c2 r00c0:u {cycles,instructions} {cycles,branches}:u {cycles,page-faults}
    cpu/event=0xc0/ cpu/event=0xc4,umask=0x20/u cpu/event=0xc0,cmask=2,inv/k cpu/config=0x1c2/
    cpu/cpu-cycles/ cpu/event=0xc0,name=mine/ cpu/slots/ {cpu/slots/,cpu/topdown-retiring/}
    mem-stores cpu_core/event=0xc0/ cpu_atom/event=0xc0/u cpu_atom/topdown-retiring/
    {cpu_core/slots/,cpu_core/topdown-fe-bound/} armv8_pmuv3_0/stall_slot/ armv8_pmuv3_0/event=0x8/u
    op_spec nothing/event=1/ cpu/nothing/
""".split()
OF_PACKAGES = """
    power/energy-pkg/ energy-pkg uncore_imc/cas_count_read/ uncore_imc_1/cas_count_read/
    imc/event=0x4,umask=0x30/ {uncore_imc/cas_count_read/,uncore_imc/event=0x1/} power/energy-pkg/u
""".split()
SAMPLED = "cycles cycles:p cycles:pp cycles:ppp cycles:P cycles:up instructions:p r76:p".split()
CASES = [
    *(("stat", event) for event in COUNTED),
    *(("stat", "-a", event) for event in OF_PACKAGES),
    *(("record", *target, event) for event in SAMPLED for target in ([], ["-a"])),
]
# We open a group once for each kind of core or uncore unit. perf 6.1 makes one group across them
# all, of which the kernel refuses a part.
DIFFERENCES = {
    "icelake": ["stat -a {uncore_imc/cas_count_read/,uncore_imc/event=0x1/}"],
    "alderlake": [
        "stat {cycles,instructions}",
        "stat {cycles,branches}:u",
        "stat {cycles,page-faults}",
    ],
}


def essence(opens, command, event):
    """perf also opens events that do not sample, to learn what the kernel can do."""
    keys = ["pmu", "type", "config", "config1", "user", "kernel", "host", "precise"]
    keys += ["guest"] if re.search(r":\w*[GH]", event) else []
    return {
        tuple(each[key] for key in keys) for each in opens if command == "stat" or each["period"]
    }


@pytest.mark.long
@pytest.mark.parametrize("name", MACHINES)
def test_we_open_what_perf_opens(machine, name):
    daemon = machine(name)
    output = harness.new_directory() / "perf.data"
    quick = {"stat": [], "record": ["-o", output, "-B", "-N", "--no-bpf-event", "--synth=no"]}
    differences, opened = {}, 0
    for command, *target, event in CASES:
        theirs = daemon.perf(command, *quick[command], *target, "-e", event, "--", "true")
        wanted = essence(daemon.opens(), command, event) if theirs.returncode == 0 else set()
        light = ["--call-graph", "none"] if command == "record" else []
        ours = daemon.run(command, *light, *target, "-e", event, "--", "true", status=None)
        found = essence(daemon.opens(), command, event) if ours.returncode == 0 else set()
        opened += bool(found)
        if found != wanted:
            differences[" ".join([command, *target, event])] = (
                found,
                wanted,
                ours.stderr,
                theirs.stderr[:300],
            )
    assert opened >= 25
    assert set(differences) == set(DIFFERENCES.get(name, ())), differences
    assert all(found > wanted for found, wanted, *_ in differences.values())
