"""The interpreters to test, and the comparison of their own backtraces with what was recorded."""

import collections
import contextlib
import dataclasses
import functools
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from . import harness

ENDINGS = {"python": "py", "ruby": "rb", "php": "php"}
FLAGS = {"python": ["-B"], "ruby": [], "php": []}
MARKS = {"[freed code]", "[unreadable code]"}
RATE = ("-F", 1999)
Frame = collections.namedtuple("Frame", "function file line language module")
Sample = collections.namedtuple("Sample", "time_ns pid tid truncation frames")


@functools.cache
def scripts():
    """Where any user can read them."""
    return shutil.copytree(harness.WORKLOADS / "app", harness.scratch() / "app")


@dataclasses.dataclass(frozen=True)
class Interpreter:
    name: str
    language: str
    program: tuple

    def command(self, script, *arguments, flags=()):
        path = scripts() / f"{script}.{ENDINGS[self.language]}"
        return [*self.program, *FLAGS[self.language], *flags, path, *arguments]

    @property
    def is_contained(self):
        return self.program[0] == "unshare"


def in_root(root, *program):
    """Runs it as a container would: with a root and pids of its own. The scripts stay in place."""
    script = """root=$1 shared=$2 && shift 2 && mount --bind "$root" "$root" &&
        mkdir -p "$root/proc" "$root/dev" && mount -t proc none "$root/proc" &&
        mount --rbind /dev "$root/dev" && mount -t tmpfs none "$root/tmp" &&
        mkdir -p "$root$shared" && mount --bind "$shared" "$root$shared" &&
        exec chroot "$root" "$@" """
    return ("unshare", "-mpf", "--kill-child", "sh", "-c", script, "-", root, scripts(), *program)


DEBIAN = {
    language: Interpreter(language, language, (f"/usr/bin/{program}",))
    for language, program in (("python", "python3"), ("ruby", "ruby"), ("php", "php"))
}


def installed(prefix):
    if prefix.name == "debian-13":
        programs = {"python": "python3", "ruby": "ruby", "php": "php8.4"}
        return [
            Interpreter(f"{prefix.name}-{language}", language, in_root(prefix, program))
            for language, program in programs.items()
        ]
    language = prefix.name.split("-")[0]
    known = language in ENDINGS
    return [Interpreter(prefix.name, language, (prefix / "bin" / language,))] if known else []


def chosen(*languages):
    """Debian's, unless `make test-runtimes` has named other installations."""
    prefixes = [Path(word).absolute() for word in os.environ.get("PMCD_RUNTIMES", "").split()]
    found = [each for prefix in prefixes for each in installed(prefix)] or DEBIAN.values()
    return [each for each in found if not languages or each.language in languages]


def for_each(found):
    """Runs a test with each. If they are not all Debian's, `make test-runtimes` picks it."""
    marks = [] if set(found) <= set(DEBIAN.values()) else [pytest.mark.each_runtime]
    cases = [pytest.param(each, marks=marks, id=each.name) for each in found]
    return pytest.mark.parametrize("interpreter", cases)


def samples(client, where="1"):
    """With their frames from the outermost. `where` is a condition on the view `samples`."""
    chosen = f"FROM samples WHERE event = 'cpu-clock' AND {where}"
    stacks = collections.defaultdict(list)
    for stack, *frame in client.sql(
        "SELECT stack_id, function, file, line, language, module FROM frames"
        f" WHERE stack_id IN (SELECT stack_id {chosen}) ORDER BY stack_id, depth"
    ):
        stacks[stack].append(Frame(*frame))
    rows = client.sql(
        "SELECT time_ns, pid, tid, (SELECT truncation FROM stacks WHERE id = stack_id), stack_id "
        + chosen
    )
    return [Sample(*row[:4], stacks[row[4]]) for row in rows]


def await_frames(client, poke):
    """Has a workload run a little, until the daemon knows its interpreter. That can take a while on
    a busy machine."""

    def is_known():
        poke()
        time.sleep(0.05)
        return client.value("SELECT count(*) FROM frames WHERE language IS NOT NULL")

    harness.wait_for(is_known, "the interpreter to be recognised")


def app_frames(sample):
    return [frame for frame in sample.frames if frame.language]


def names(sample):
    """Without any class or namespace."""
    separator = {"java": r"\."}
    return [
        re.split(separator.get(frame.language, r"[#\\]"), frame.function)[-1]
        for frame in app_frames(sample)
    ]


def is_in_v8(sample):
    return any(frame.language == "javascript" for frame in sample.frames)


def agrees(frame, own):
    name, file, line = own
    # A name that is computed belongs to the closure.
    if frame.language == "javascript" and name.startswith("["):
        name = frame.function
    # Ruby gives a C method its caller's place, and before 3.4 no method its class.
    if frame.language == "ruby" and not re.search("[#.]", name):
        frame = frame._replace(function=re.sub(r"[\w:]+[#.]", "", frame.function))
    if frame.language == "ruby" and frame.file is None:
        return frame.function == name
    return (frame.function, frame.file, frame.line) == (name, file, line)


def lacks_v8_line(sample):
    frames = app_frames(sample)
    callers = frames[: names(sample).index("point")] if "point" in names(sample) else []
    return any(each.language == "javascript" and each.file and not each.line for each in callers)


def is_cut_at(sample, function):
    return sample.truncation and [each.function for each in sample.frames[:1]] == [function]


def compare(client, output, share=0.9):
    """Checks each sample that was taken at a point. Returns the points that have some, with them,
    which must be at least that share of all."""
    points = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    since, until = min(each["since"] for each in points), max(each["until"] for each in points)
    taken, met = samples(client, f"time_ns BETWEEN {since} AND {until}"), []
    # In a container a thread has another id.
    by_thread = {point["tid"] for point in points} <= {sample.tid for sample in taken}
    sampled = 0
    for point in points:
        within = [
            sample
            for sample in taken
            if point["since"] + 20_000 < sample.time_ns < point["until"] - 20_000
            and (
                sample.tid == point["tid"]
                if by_thread
                else app_frames(sample) or sample.tid == sample.pid
            )
        ]
        sampled += bool(within)
        # These say that they lack frames: one was being linked, or the daemon was held up.
        sure = [each for each in within if each.truncation not in ("app-frames", "ring-full")]
        # HotSpot's stub for safepoints has no return address until it has saved the registers.
        sure = [each for each in sure if not is_cut_at(each, "SafepointBlob")]
        # V8's closures that were gone by the time that they were read.
        sure = [each for each in sure if not (MARKS & set(names(each)) and is_in_v8(each))]
        # So may its optimised code be, whose frame then has no line and no inlined functions.
        sure = [each for each in sure if not lacks_v8_line(each)]
        for sample in sure:
            assert "point" in names(sample), sample
            callers = app_frames(sample)[: names(sample).index("point")]
            # V8's own trace has some builtins and not others.
            callers = [each for each in callers if each.file or each.language != "javascript"]
            expected = point["frames"]
            assert len(callers) == len(expected) and all(map(agrees, callers, expected)), (
                [frame[:3] for frame in callers],
                expected,
            )
        if sure:
            met.append((point, sure))
    # Their points last for a time on the clock, which a busy machine may spend on others.
    by_clock = any(each.language in ("java", "javascript") for one in taken for each in one.frames)
    judged = max(sampled, len(points) / 3) if by_clock else len(points)
    assert len(met) > share * judged > 0, (
        collections.Counter(sample.truncation for sample in taken),
        client.sql("SELECT * FROM losses"),
    )
    return met


def finish(daemon, workload, capture="bpf", share=0.9):
    """Takes a workload that is ready, and returns the points at which it has samples."""

    def poke():
        print("again", file=workload.stdin, flush=True)
        assert workload.stdout.readline() == "ready\n"

    await_frames(daemon, poke)
    output = workload.communicate("\n", timeout=harness.TIMEOUT)[0]
    daemon.run("stop", status=None)
    harness.wait_for(lambda: daemon.value("SELECT state FROM recordings") == "stopped", "the end")
    assert daemon.sql("SELECT capture FROM recordings") == [(capture,)]
    return compare(daemon, output, share)


def launch(daemon, command, client=None, capture="bpf", share=0.9):
    options = [] if capture == "bpf" else ["--capture", capture]
    workload = (client or daemon).start(
        "record", "-e", "cpu-clock", *RATE, *options, "--", *command, stdin=subprocess.PIPE
    )
    assert workload.stdout.readline() == "ready\n", workload.stderr.read()
    return finish(daemon, workload, capture, share)


def check_whole(met):
    taken = [sample for _, found in met for sample in found]
    assert sum(not sample.truncation for sample in taken) > 0.95 * len(taken)
    return taken


@contextlib.contextmanager
def php_fpm(directory, *flags, workers=2):
    """Its workers run as nobody, and listen on a socket in the directory."""
    socket = directory / "fpm.sock"
    (directory / "fpm.conf").write_text(
        f"[global]\nerror_log = {directory}/fpm.log\n[pool]\nuser = nobody\ngroup = nogroup\n"
        f"listen = {socket}\nlisten.mode = 0666\npm = static\npm.max_children = {workers}\n"
    )
    (program,) = Path("/usr/sbin").glob("php-fpm*")
    server = subprocess.Popen([program, "-F", "-y", directory / "fpm.conf", *flags])

    def request(script, query):
        return subprocess.check_output(
            ["/usr/bin/cgi-fcgi", "-bind", "-connect", socket],
            env={"SCRIPT_FILENAME": script, "REQUEST_METHOD": "GET", "QUERY_STRING": query},
            stdin=subprocess.DEVNULL,
            text=True,
        )

    try:
        harness.wait_for(lambda: len(harness.children(server.pid)) == workers, "FPM's workers")
        server.request, server.socket = request, socket
        yield server
    finally:
        server.terminate()
        server.wait()


def compare_in_guest(guest, command):
    """`command` runs one of the scripts `points`. An emulated daemon is slow to recognise it."""

    class Reader:
        @staticmethod
        def sql(statement):
            return [tuple(row.values()) for row in guest.sql(statement)]

    output = guest.run(
        f"(sleep 2; echo) | pmcctl record --capture bpf -e cpu-clock -F 199 -- {command}"
    ).out
    met = compare(Reader, output, share=0.3)
    assert any(not sample.truncation for _, found in met for sample in found)
