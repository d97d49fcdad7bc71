"""record --heap, with the preloaded library and with uprobes on malloc."""

import gzip
import re
import subprocess

import pytest

from support import harness
from support.fleet import at
from support.harness import Client, Daemon, environment, wait_for
from support.incidents import first_row, leaks, losses, step

pytestmark = pytest.mark.root
LONG = pytest.mark.long
INUSE = ("--event", "inuse")
# In each round.
BYTES = {"leak_session": 1000, "hold_for_a_while": 500, "parse_request": 1000, "use_aligned": 3000}
# Every step of 8 KiB is then a sample, however fast the machine is.
FINE = ("-F", 100000)
ALLOCATORS = [
    pytest.param((), id="glibc"),
    pytest.param(("-Wl,--no-as-needed", "-l:libjemalloc.so.2"), id="jemalloc", marks=LONG),
    pytest.param(("-Wl,--no-as-needed", "-l:libtcmalloc_minimal.so.4"), id="tcmalloc", marks=LONG),
]


def check_bytes(client, rounds, tolerance, names=BYTES):
    rows = client.rows("--event", "alloc")
    for name in names:
        assert rows[name]["total"] == pytest.approx(rounds * BYTES[name], rel=tolerance), name
    assert rows["load_image"]["total"] == 3 << 20


@pytest.mark.parametrize("flags", ALLOCATORS)
def test_a_leak_comes_first_and_every_kind_of_call_is_weighed(daemon, flags):
    daemon.run("record", "--heap", *FINE, "--", leaks(*flags), 20000, 20, input="\n" * 3)
    check_bytes(daemon, 20000, 0.15)
    kept = daemon.rows(*INUSE)
    assert first_row(daemon, *INUSE)["name"] == "leak_session"
    assert kept["leak_session"]["total"] == daemon.rows()["leak_session"]["total"]
    assert not (set(BYTES) - {"leak_session"} | {"load_image"}) & set(kept)
    assert not daemon.value("SELECT count(*) FROM stacks WHERE module LIKE 'libpmcd%'")
    assert daemon.sql("SELECT event, unit FROM events") == [("alloc", "bytes"), ("inuse", "bytes")]
    assert re.search(r"inuse: [\d.]+ MiB(.*\n)+.* MiB .* leak_session", daemon.run("report").stdout)
    assert losses(daemon) == {}


def test_at_a_low_rate_samples_are_heavier_and_the_bytes_the_same(daemon):
    daemon.run("record", "--heap", "-F", 100, "--", leaks(), 100000, input="\n" * 3)
    answer = daemon.json("report")
    assert answer["samples"] < 2000
    assert answer["total"] == pytest.approx(100000 * sum(BYTES.values()), rel=0.2)


@LONG
def test_leaked_bytes_are_heaptracks(daemon, directory):
    command = [leaks(), "100000", "20"]
    daemon.run("record", "--heap", *FINE, "--", *command, input="\n" * 3)
    run = dict(input="\n" * 3, text=True, capture_output=True, check=True, cwd=directory)
    subprocess.run(["heaptrack", "-o", "trace", *command], **run)
    printed = subprocess.run(["heaptrack_print", *directory.glob("trace*")], **run).stdout
    leaked = 1e6 * float(re.search(r"total memory leaked: ([\d.]+)M", printed)[1])
    assert daemon.json("report", *INUSE)["total"] == pytest.approx(leaked, rel=0.05)


def test_a_service_is_dormant_until_it_is_recorded_and_windows_hold(daemon, spawn, directory):
    preloaded = environment(LD_PRELOAD=harness.program("libpmcd-heap.so"), PMCD_HEAP_HZ="100000")
    workload, outsider = (spawn(leaks(), 10000, 20, env=preloaded) for _ in range(2))
    recording = int(daemon.run("record", "--heap", "--detach", "-p", workload.pid).stdout)
    for each in workload, outsider, workload:
        step(each)
    daemon.run("stop", recording)
    assert daemon.sql("SELECT DISTINCT pid FROM samples") == [(workload.pid,)]
    assert daemon.value("SELECT notices FROM recordings") == "[]"
    check_bytes(daemon, 10000, 0.2)

    [(first, last)] = daemon.sql("SELECT min(time_ns), max(time_ns) FROM samples")
    held = daemon.rows()["hold_for_a_while"]["total"]
    assert daemon.rows(*INUSE, "--until", at(last + 1))["hold_for_a_while"]["total"] == held
    assert "hold_for_a_while" not in daemon.rows(*INUSE)
    late = ("--since", at((first + last) // 2))
    assert daemon.rows(*INUSE, *late)["leak_session"] == daemon.rows(*late)["leak_session"]
    by_sql = "SELECT sum(weight) FROM samples WHERE time_ns NOT IN (SELECT allocated_ns FROM frees)"
    assert daemon.value(by_sql) == daemon.json("report", *INUSE)["total"]

    daemon.run("export", "--tid", workload.pid, "-o", directory / "copy.db")
    assert Client("--db", directory / "copy.db").rows(*INUSE) == daemon.rows(*INUSE)
    for event, name in ("alloc", b"alloc_space"), ("inuse", b"inuse_space"):
        daemon.run("export", "--event", event, "-o", directory / "heap.pb.gz")
        assert name in gzip.decompress((directory / "heap.pb.gz").read_bytes())


@pytest.mark.parametrize(
    "flags", [*ALLOCATORS, pytest.param(("-static",), id="static", marks=LONG)]
)
def test_any_other_process_is_traced_by_uprobes(daemon, spawn, flags):
    workload = spawn(leaks(*flags), 2000, 1500)
    done = daemon.run("record", "--heap", "--detach", "-p", workload.pid)
    assert re.search(r"adds about \d+ us", done.stderr)
    step(workload)
    daemon.run("stop", done.stdout.strip())
    # Those two allocators' own `operator new` is not probed.
    check_bytes(
        daemon, 2000, 0.35, ["parse_request", *(() if "-l:" in str(flags) else ["leak_session"])]
    )
    assert "parse_request" not in daemon.rows(*INUSE) and "hold_for_a_while" in daemon.rows(*INUSE)
    assert step(workload) == ["0"] and losses(daemon) == {}


@LONG
def test_it_lets_go_of_a_process_that_allocates_too_often(daemon, spawn):
    workload = spawn(leaks(), 400000)
    recording = daemon.run("record", "--heap", "--detach", "-p", workload.pid).stdout.strip()
    assert step(workload) == ["400000"]
    assert "pmcd let go" in daemon.run("stop", recording).stderr
    assert losses(daemon)["heap-let-go"] == 1
    assert daemon.rows()["leak_session"]["total"] < 200000 * BYTES["leak_session"]


@LONG
def test_children_rust_and_python(daemon, directory):
    rust = directory / "main"
    (directory / "main.rs").write_text(
        "fn keep() { std::mem::forget(vec![1u8; 5 << 20]); }\nfn main() { keep() }"
    )
    subprocess.run(["rustc", "-g", "-o", rust, directory / "main.rs"], check=True)
    (directory / "cache.py").write_text(
        "import os, time\ntime.sleep(0.3)\n"
        "def fill(): return [bytes(1 << 20) for _ in range(9)]\nkept = fill()\n"
        "time.sleep(0.3)\nos._exit(0)\n"
    )
    daemon.run(
        "record", "--heap", "--", "sh", "-c", f"{rust}; /usr/bin/python3 {directory}/cache.py"
    )
    rows = daemon.json("report", *INUSE, "--frames", "app")["rows"]
    assert [(row["name"].split(".")[0], row["self"] >> 20) for row in rows[:2]] == [
        ("fill", 9),
        ("main::keep", 5),
    ]


@LONG
def test_a_module_that_brings_its_own_cxx_library_still_throws(daemon, directory):
    (directory / "module.cc").write_text(
        '#include <new>\nextern "C" int ask(unsigned long size) {'
        " try { delete[] new char[size]; return 1; } catch (std::bad_alloc &) { return 2; } }"
    )
    subprocess.run(["g++", "-shared", "-fPIC", "module.cc"], cwd=directory, check=True)
    script = "from ctypes import *; ask = CDLL('./a.out').ask; print(ask(9), ask(c_ulong(1 << 60)))"
    done = daemon.run("record", "--heap", "--", "/usr/bin/python3", "-c", script, cwd=directory)
    assert done.stdout == "1 2\n"


def test_killing_the_daemon_does_not_harm_a_process_whose_malloc_is_probed(spawn):
    workload = spawn(leaks(), 2000, 200)
    with Daemon() as daemon:
        daemon.run("record", "--heap", "--detach", "-p", workload.pid)
        workload.stdin.write("\n")
        wait_for(lambda: daemon.value("SELECT samples FROM recordings"), "a sample")
        daemon.kill()
    assert workload.stdout.readline() == "2000\n" and step(workload) == ["0"]


def test_a_static_program_is_refused_with_the_cure(daemon, spawn):
    program = harness.build("incidents.c", "-static", "-s")
    assert re.search("statically.*--heap -p PID", daemon.refusal("record", "--heap", "--", program))
    workload = spawn(program, "deadlock")
    assert "has no malloc to probe" in daemon.refusal("record", "--heap", "-p", workload.pid)


@LONG
def test_the_library_leaves_dlerror_and_sanitized_programs_alone(daemon, directory):
    (directory / "main.cc").write_text(
        "#include <dlfcn.h>\n#include <cstdio>\n#include <string>\nint main() {"
        "\n#ifndef __SANITIZE_ADDRESS__\n if (dlerror()) return 1;\n#endif\n"  # it leaves its own
        ' dlopen("/no/such/library.so", RTLD_NOW);'
        " std::string text(dlerror()); puts(text.c_str()); }"
    )
    for flags in ([], ["-fsanitize=address"]):
        subprocess.run(["g++", *flags, "main.cc"], cwd=directory, check=True)
        done = daemon.run("record", "--heap", "--", "./a.out", cwd=directory)
        assert done.stdout.startswith("/no/such/library.so: cannot open")
