"""The interpreters to test, and the comparison of their own backtraces with what was recorded."""

import collections
import dataclasses
import functools
import json
import os
import re
import shutil
from pathlib import Path

from . import harness

ENDINGS = {"python": "py", "ruby": "rb", "php": "php"}
FLAGS = {"python": ["-B"], "ruby": [], "php": []}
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

    def __str__(self):
        return self.name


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
    if prefix.name.startswith("debian-"):
        programs = {"python": "python3", "ruby": "ruby", "php": "php8.4"}
        return [
            Interpreter(f"{prefix.name}-{language}", language, in_root(prefix, program))
            for language, program in programs.items()
        ]
    language = prefix.name.split("-")[0]
    return [Interpreter(prefix.name, language, (prefix / "bin" / language,))]


def chosen(*languages):
    """Debian's, unless `make test-runtimes` has named other installations."""
    prefixes = [Path(word).resolve() for word in os.environ.get("PMCD_RUNTIMES", "").split()]
    found = [each for prefix in prefixes for each in installed(prefix)] or DEBIAN.values()
    return [each for each in found if not languages or each.language in languages]


def samples(client, event="cpu-clock"):
    """With their frames from the outermost."""
    stacks = collections.defaultdict(list)
    for stack, *frame in client.sql(
        "SELECT stack_id, function, file, line, language, module FROM frames"
        " ORDER BY stack_id, depth"
    ):
        stacks[stack].append(Frame(*frame))
    cuts = dict(client.sql("SELECT id, truncation FROM stacks"))
    rows = client.sql("SELECT time_ns, pid, tid, stack_id FROM samples WHERE event = ?", event)
    return [Sample(*row[:3], cuts[row[3]], stacks[row[3]]) for row in rows]


def app_frames(sample):
    return [frame for frame in sample.frames if frame.language]


def names(sample):
    """Without any class or namespace."""
    return [re.split(r"[#\\]", frame.function)[-1] for frame in app_frames(sample)]


def agrees(frame, own):
    name, file, line = own
    # Ruby gives a C method its caller's place, and before 3.4 no method its class.
    if frame.language == "ruby" and not re.search("[#.]", name):
        frame = frame._replace(function=re.sub(r"[\w:]+[#.]", "", frame.function))
    if frame.language == "ruby" and frame.file is None:
        return frame.function == name
    return (frame.function, frame.file, frame.line) == (name, file, line)


def compare(client, output, by_thread=True):
    """Checks each sample that was taken at a point. Returns the points that have some, with them."""
    points = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    taken, met = samples(client), []
    for point in points:
        within = [
            sample
            for sample in taken
            if point["since"] + 20_000 < sample.time_ns < point["until"] - 20_000
            and (not by_thread or sample.tid == point["tid"])
        ]
        # One that is taken while a frame is being linked says that it is not whole.
        sure = [sample for sample in within if sample.truncation != "app-frames"]
        for sample in sure:
            assert "point" in names(sample), sample
            callers = app_frames(sample)[: names(sample).index("point")]
            expected = point["frames"]
            assert len(callers) == len(expected) and all(map(agrees, callers, expected)), (
                [frame[:3] for frame in callers],
                expected,
            )
        if sure:
            met.append((point, sure))
    assert len(met) > 0.9 * len(points) > 0
    return met
