"""What is hard about interpreters: lines, garbage, depth, freed code, lies, and unknown builds."""

import collections
import dataclasses
import os
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support import harness, interpreters, users
from support.interpreters import DEBIAN, MARKS, app_frames, chosen, for_each, names

pytestmark = [pytest.mark.root, pytest.mark.costly]
PYTHON = DEBIAN["python"]


def record(daemon, interpreter, *case, options=()):
    """Returns the samples that have application frames, and what the workload printed."""
    output = daemon.record(*options, "--", *interpreter.command("hard", *case))
    return [sample for sample in interpreters.samples(daemon) if app_frames(sample)], output


def within(taken, function):
    found = [sample for sample in taken if function in names(sample)]
    assert len(found) >= 20
    return found


@for_each(chosen())
def test_the_line_that_runs_gets_the_time(daemon, interpreter):
    taken = within(record(daemon, interpreter, "lines")[0], "lines")
    frames = [app_frames(sample)[names(sample).index("lines")] for sample in taken]
    source = Path(frames[0].file).read_text().splitlines()
    parts = collections.Counter(
        re.sub(".*(# |// )", "", source[frame.line - 1]) for frame in frames
    )
    assert parts["three parts"] > 1.8 * parts["one part"] > 0.2 * len(frames)


@for_each(chosen())
def test_collecting_garbage_has_a_name(daemon, interpreter):
    taken = record(daemon, interpreter, "garbage")[0]
    garbage = within(taken, "garbage")
    assert len(within(garbage, "[garbage collection]")) > len(garbage) / 2
    idle = [sample for sample in taken if "spin" in names(sample)]
    assert sum("[garbage collection]" in names(sample) for sample in idle) <= len(idle) / 5
    assert "[garbage collection]" in daemon.run("report").stdout


@for_each(chosen())
def test_a_wait_has_the_frames_of_its_sleeper(daemon, interpreter):
    daemon.record("--off-cpu", "--", *interpreter.command("hard", "sleep"))
    rows = daemon.json("report", "--event", "off-cpu", "--frames", "app")["rows"]
    own = [row for row in rows if re.search(r"\bsleep$", row["name"]) and row.get("language")]
    assert max(row["total"] for row in own) > 290e6


@for_each(chosen())
def test_freed_code_is_never_misnamed(daemon, interpreter):
    taken, output = record(daemon, interpreter, "fresh")
    lives = {
        name: (int(since), int(until)) for name, since, until in map(str.split, output.splitlines())
    }
    running = [sample for sample in taken if {"spin", "fresh"} <= set(names(sample))]
    named = 0
    for sample in running:
        made = next(name for name in names(sample) if name in MARKS or name.startswith("made_"))
        if made not in MARKS:
            since, until = lives[made]
            assert since - 20_000 < sample.time_ns < until + 20_000, sample
            named += 1
    marked = sum(bool(MARKS & set(names(sample))) for sample in taken)
    assert len(running) > 50
    assert marked == daemon.value(
        "SELECT total(count) FROM losses WHERE reason = 'code-unreadable'"
    )
    # Python frees each at once, and the others only now and then.
    assert interpreter.language == "python" or named


@for_each(chosen())
def test_deep_recursion_is_whole(daemon, interpreter):
    depth = 500 if interpreter.name in ("python-3.9", "python-3.10") else 3000
    taken = within(record(daemon, interpreter, "deep", depth, options=("-F", 199))[0], "descend")
    whole = [sample for sample in taken if not sample.truncation and "spin" in names(sample)]
    assert len(whole) > len(taken) / 2
    assert {names(sample).count("descend") for sample in whole} == {depth + 1}


@for_each([PYTHON, DEBIAN["php"]])
def test_recursion_beyond_the_limit_keeps_its_leaf_side(daemon, interpreter):
    taken = within(record(daemon, interpreter, "deep", 20000, options=("-F", 199))[0], "descend")
    bottom = within(taken, "spin")
    assert (
        {"depth"}
        <= {sample.truncation for sample in bottom}
        <= {"depth", "ring-full", "copy-budget"}
    )
    assert max(len(sample.frames) for sample in bottom) in range(8192, 8192 + 256)
    # Nothing seems to have called the outermost that is known.
    assert all(names(sample)[0] == sample.frames[0].function.split("\\")[-1] for sample in bottom)


@pytest.mark.parametrize("case", ["forged", "circular"])
def test_a_program_that_lies_costs_only_its_own_names(daemon, spawn, case):
    honest = spawn(*PYTHON.command("points", 1, 40))
    daemon.detach("-F", 1999, "-p", honest.pid, "--name", "honest")
    interpreters.await_frames(daemon, lambda: print("again", file=honest.stdin, flush=True))
    liar = daemon.start("record", "-e", "cpu-clock", "-F", 199, "--", *PYTHON.command("hard", case))
    output = honest.communicate("\n")[0]
    assert liar.wait() == 0, liar.stderr.read()
    harness.wait_for(lambda: not daemon.json("status")["running"], "the end")
    interpreters.compare(daemon, output)

    taken = [sample for sample in interpreters.samples(daemon) if "overwrite" in names(sample)]
    lying = within(taken, "spin")
    if case == "forged":
        # If it is read only once the lie is over, it looks like other code in the same place.
        marked = [sample for sample in lying if MARKS & set(names(sample))]
        assert len(marked) > len(lying) / 2
    else:
        assert all(sample.truncation for sample in lying)
    assert "secret" not in "".join(sqlite3.connect(daemon.db).iterdump())


def test_names_outlive_processes_that_end_at_once(daemon):
    brief = "def brief():\n    sum(range(300000))\nbrief()\nimport os\nos._exit(0)"
    daemon.record(
        "--", "sh", "-c", 'for i in $(seq 40); do "$0" -S -c "$1"; done', *PYTHON.program, brief
    )
    leaves = collections.Counter(
        names(sample)[-1] for sample in interpreters.samples(daemon) if names(sample)
    )
    assert leaves["brief"] >= 10


def test_each_user_has_an_inspector_that_holds_nothing_else(daemon):
    for uid in (users.ALICE, users.BOB, users.ALICE):
        daemon.record("--", *harness.as_user(uid), *PYTHON.command("hard", "sleep"), cwd="/")
    readers = [
        int(child)
        for task in Path(f"/proc/{daemon.pid}/task").iterdir()
        if (task / "comm").read_text() == "pmcd-memory\n"
        for child in (task / "children").read_text().split()
    ]
    assert len(readers) == 2
    for pid in readers:
        status = Path(f"/proc/{pid}/status").read_text()
        assert "CapPrm:\t0000000000000000" in status and "Seccomp:\t2" in status
        assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2", "3"]


def patched(directory, path, *replacements):
    content = Path(path).read_bytes()
    for old, new in replacements:
        assert old in content
        content = content.replace(old, new)
    copy = directory / Path(path).name
    copy.write_bytes(content)
    shutil.copymode(path, copy)
    return copy


def php_posing_as(directory, version):
    old = subprocess.check_output(["php", "-r", "echo substr(PHP_VERSION, 0, 3);"])
    header = b"X-Powered-By: PHP/"
    copy = patched(directory, "/usr/bin/php", (header + old, header + version))
    return dataclasses.replace(DEBIAN["php"], program=(copy, "-n"))


def check_told(daemon, taken, *words):
    assert not taken
    assert daemon.stacks().whole().count > 100
    [notice] = [line for line in daemon.run("report").stdout.splitlines() if "not shown" in line]
    assert all(word in notice for word in words), notice


@pytest.mark.parametrize(
    "version, why", [(b"9.0", "version 9.0, and pmcd knows"), (b"8.5", "ordinary build of 8.5")]
)
def test_an_unknown_version_or_layout_gets_native_stacks(daemon, directory, version, why):
    interpreter = php_posing_as(directory, version)
    check_told(daemon, record(daemon, interpreter, "lines")[0], "PHP", str(directory), why, "later")


def test_a_version_between_two_known_ones_tells_its_own_layout(daemon, directory):
    within(record(daemon, php_posing_as(directory, b"8.3"), "lines")[0], "lines")


@pytest.mark.parametrize(
    "options, cure",
    [
        (["--no-runtime-frames"], "leave out --no-runtime-frames"),
        (["--capture", "perf"], "leave out --capture perf"),
    ],
)
def test_a_report_says_why_it_has_no_frames(daemon, options, cure):
    check_told(daemon, record(daemon, PYTHON, "lines", options=options)[0], "Python", cure)


def test_the_setting_keeps_all_memory_unread():
    with harness.Daemon(config="runtime_frames = no") as daemon:
        check_told(daemon, record(daemon, PYTHON, "lines")[0], "runtime_frames")
        assert len(daemon.inspectors()) == 2
