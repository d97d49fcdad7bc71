"""Compares our stacks, address by address, with eu-stack's and gdb's of the same stopped thread.

A thread that stops is switched out, so a recording of every context switch has a sample of it with
the very registers and stack that the reference sees.
"""

import bisect
import collections
import json
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import harness

# Context switches are sampled in the kernel.
pytestmark = [pytest.mark.root, pytest.mark.costly]

SOURCES = harness.WORKLOADS / "differential"
# For each program that is stopped at random; raise it for a long search.
STOPS = int(os.environ.get("DIFFERENTIAL_STOPS", 100))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", 1))

# The references know nothing of Go's runtime, and read on into garbage after these.
GO_ROOTS = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go"}
GO_SWITCHES = {
    "runtime.systemstack",
    "runtime.mcall",
    "runtime.morestack",
    "runtime.asmcgocall",
    "runtime.sigtramp",
    "runtime.nanotime1",
    "runtime.walltime",
    "time.now",
    "runtime.clone",
    "gogo",
}

# `chain` is leaf first. If `goes_on`, the stack has more frames than the reference can tell.
Stop = collections.namedtuple("Stop", "tid time_ns chain goes_on", defaults=[False])


class Code:
    """Turns a process's addresses into modules and file offsets."""

    def __init__(self, pid):
        self.mappings = []
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions, offset, _, _, *path = line.split(maxsplit=5)
            if "x" in permissions and path:
                start, end = (int(word, 16) for word in span.split("-"))
                self.mappings.append((start, end, int(offset, 16), Path(*path).name))

    def locate(self, address):
        for start, end, offset, name in self.mappings:
            if start <= address < end:
                return f"{name}+{address - start + offset:#x}"
        return f"{address:#x}"


def eu_stack(pid, names):
    """Each thread's addresses and function names."""
    # It fails if any stack ends badly, as all of Go's do.
    done = subprocess.run(
        ["eu-stack", "-a", "-n", "256", "-r" if names else "-q", "-p", str(pid)],
        capture_output=True,
        text=True,
        env=harness.environment(),
        timeout=harness.TIMEOUT,
    )
    threads = {}
    for line in done.stdout.splitlines():
        if match := re.match(r"TID (\d+):", line):
            frames = threads[int(match[1])] = []
        elif match := re.match(r"#\d+ +(0x\w+)( - 1)? *(.*)", line):
            frames.append((int(match[1], 16) - bool(match[2]), match[3].removesuffix(".abi0")))
    assert threads, done.stderr
    return threads


def stop_at_random(process, go=False):
    """A thread that is where it was at its last stop is not counted again."""
    code, stops, latest = Code(process.pid), [], {}
    pauses = random.Random(SEED)
    deadline = time.monotonic() + harness.TIMEOUT * STOPS / 100
    while len(stops) < STOPS:
        assert time.monotonic() < deadline, "the workload does not move"
        time.sleep(pauses.uniform(0.0002, 0.002))
        process.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        threads = eu_stack(process.pid, names=go)
        now = time.time_ns()
        for tid, frames in threads.items():
            last = next(
                (at for at, (_, name) in enumerate(frames) if name in GO_ROOTS | GO_SWITCHES),
                len(frames) - 1,
            )
            chain = [code.locate(address) for address, _ in frames[: last + 1]]
            if chain != latest.get(tid):
                stops.append(Stop(tid, now, chain, frames[last][1] in GO_SWITCHES))
            latest[tid] = chain
        process.send_signal(signal.SIGCONT)
    process.kill()
    return stops


def stop_at_each_instruction(process):
    code = Code(process.pid)
    done = subprocess.run(
        [
            "gdb",
            "-nx",
            "-batch",
            "-iex",
            "set debug-file-directory",
            "-iex",
            "set auto-load off",
            "-p",
            str(process.pid),
            "-x",
            SOURCES / "step.py",
        ],
        capture_output=True,
        text=True,
        env=harness.environment(),
        timeout=harness.TIMEOUT,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    steps = (json.loads(line[5:]) for line in done.stdout.splitlines() if line.startswith("stop ["))
    return [Stop(process.pid, time_ns, list(map(code.locate, chain))) for time_ns, chain in steps]


def our_stacks(daemon, stops):
    """For each stop, the chain and the truncation of its thread's last sample before it."""
    samples = collections.defaultdict(list)
    for tid, *sample in daemon.sql("SELECT tid, time_ns, stack_id FROM samples ORDER BY time_ns"):
        samples[tid].append(sample)
    ids = []
    for stop in stops:
        before = bisect.bisect(samples[stop.tid], [stop.time_ns])
        assert before, f"thread {stop.tid} stopped without a sample"
        ids.append(samples[stop.tid][before - 1][1])

    wanted = f"({','.join(map(str, set(ids)))})"
    chains = collections.defaultdict(list)
    for stack, module, address in daemon.sql(
        f"""
            SELECT stack_id, module, address FROM frames
            WHERE stack_id IN {wanted} AND NOT inlined AND NOT kernel AND language IS NULL
            ORDER BY depth DESC"""
    ):
        chains[stack].append(f"{module}+{address:#x}")
    truncations = dict(daemon.sql(f"SELECT id, truncation FROM stacks WHERE id IN {wanted}"))
    return [(chains[stack], truncations[stack]) for stack in ids]


def verdict(stop, chain, truncation, root):
    if stop.goes_on and chain[: len(stop.chain)] == stop.chain:
        return "equal up to a switch"
    if not truncation:
        return "equal" if chain == stop.chain else "wrong"
    if not chain or chain != stop.chain[: len(chain)]:
        return "wrong"
    # As where libgcc overwrites its own saved registers, just before it enters a catch block.
    return "truncated" if stop.goes_on or stop.chain[-1] == root else "both lost"


def judge(stops, stacks):
    roots = collections.defaultdict(collections.Counter)
    for stop in stops:
        roots[stop.tid][stop.chain[-1]] += not stop.goes_on
    verdicts = collections.defaultdict(list)
    for stop, ours in zip(stops, stacks):
        [(root, _)] = roots[stop.tid].most_common(1)
        verdicts[verdict(stop, *ours, root)].append((stop, *ours))
    return verdicts


@pytest.fixture
def compare(daemon, spawn):
    def run(stopper, *command, through=(), lost_share=0.05, **variables):
        """`through` names modules that some stack must cross, or the workload missed its point."""
        process = spawn(*command, env=harness.environment(**variables))
        assert process.words == ["ready"]
        daemon.detach("-e", "context-switches", "-c", 1, "-p", process.pid, "--name", "stops")
        stops = stopper(process)
        daemon.run("stop", "stops", status=None)
        harness.wait_for(
            lambda: daemon.value("SELECT state FROM recordings") == "stopped",
            "the recording to stop",
        )
        assert daemon.value("SELECT lost FROM recordings") == 0

        verdicts = judge(stops, our_stacks(daemon, stops))
        print(len(stops), "stops:", {name: len(found) for name, found in verdicts.items()})
        for stop, chain, truncation in (verdicts["wrong"] or verdicts["truncated"])[:5]:
            print("reference:", *stop.chain, "\n     ours:", *chain, f"({truncation or 'whole'})")
        assert len(stops) >= 40
        assert len(verdicts["wrong"]) == 0
        # Stepping meets the same instructions every time, so nothing there is bad luck.
        chances = 0 if stopper is stop_at_each_instruction else len(stops)
        assert len(verdicts["truncated"]) <= chances * 0.05
        assert len(verdicts["both lost"]) <= chances * lost_share
        for module in through:
            assert any(frame.startswith(module) for stop in stops for frame in stop.chain)

    return run


def build(source, *flags, compiler=None):
    return harness.build(
        f"differential/{source}", "-foptimize-sibling-calls", *flags, compiler=compiler
    )


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-O0 -fno-omit-frame-pointer", "-O2", "-Os"])
def test_each_instruction_of_compiled_frames(compare, compiler, flags):
    compare(stop_at_each_instruction, build("frames.c", *flags.split(), compiler=compiler))


@pytest.mark.parametrize("linking", ["-pie", "-static"])
def test_each_instruction_of_glibc(compare, linking):
    compare(stop_at_each_instruction, build("glibc.c", "-fno-builtin", linking, "-lm"))


def test_each_instruction_of_lazy_binding(compare):
    compare(
        stop_at_each_instruction, build("lazy.c", "-Wl,-z,lazy"), through=["ld-"], LD_BIND_NOT="1"
    )


def test_each_instruction_of_signal_handlers(compare):
    compare(stop_at_each_instruction, build("signals.c"))


@pytest.mark.parametrize("arguments", ["frames.c", "signals.c", "glibc.c -fno-builtin -lm"])
def test_c(compare, arguments):
    compare(stop_at_random, build(*arguments.split()))


def test_vdso(compare):
    compare(stop_at_random, build("vdso.c"), through=["[vdso]"])


@pytest.mark.parametrize("compiler, level", [("g++", "-O2"), ("clang++", "-Os")])
def test_exceptions_in_flight(compare, compiler, level):
    compare(
        stop_at_random,
        build("exceptions.cc", level, compiler=compiler),
        through=["libgcc_s"],
        lost_share=0.2,
    )


@pytest.mark.parametrize("level", [0, 3])
def test_rust(compare, directory, level):
    subprocess.run(
        [
            "/usr/bin/rustc",
            "--edition=2021",
            f"-Copt-level={level}",
            "--out-dir",
            directory,
            SOURCES / "collections.rs",
        ],
        check=True,
    )
    compare(stop_at_random, directory / "collections", lost_share=0.2)


def test_go(compare, directory):
    subprocess.run(
        ["/usr/bin/go", "build", "-o", directory, SOURCES / "goroutines.go"],
        check=True,
        env=harness.environment(
            GOCACHE=str(harness.ROOT / "build/go-cache"), GOPROXY="off", CGO_ENABLED="0"
        ),
    )
    compare(
        lambda process: stop_at_random(process, go=True), directory / "goroutines", GOMAXPROCS="2"
    )


def test_python_and_sqlite(compare):
    compare(stop_at_random, "/usr/bin/python3", SOURCES / "interpreter.py", through=["libsqlite3"])
