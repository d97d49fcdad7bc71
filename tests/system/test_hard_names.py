"""Odd names and paths: nothing is dropped, every format parses, and no control byte is printed."""

import csv
import io
import json
import os
import re
import subprocess

import pytest

from support.hard_cases import chain, check_chain, check_whole, put, release
from support.harness import build, environment, wait_for

# As given, and as stored.
NAMES = {
    b"x) R 1 (y": "x) R 1 (y",
    b"a;b": "a;b",
    b"": "",
    b"two\nlines\r": r"two\x0alines\x0d",
    b"\x1b[2J\x1b]0;t\x07": r"\x1b[2J\x1b]0;t\x07",
    b"half\xe2\x82": r"half\xe2\x82",
    b"csi\xc2\x9b\x7f": r"csi\xc2\x9b\x7f",
    "naïve €".encode(): "naïve €",
    b'"q",\'%s%n\\': '"q",\'%s%n\\',
    b"tab\t 12": r"tab\x09 12",
}
PATHS = {
    b'a b;c,"d"': 'a b;c,"d"',
    b"new\nline\x1b[1m\xff": r"new\x0aline\x1b[1m\xff",
    b"kept (deleted)": "kept (deleted)",
    b"back\\012slash": r"back\012slash",
}


def output(daemon, *arguments):
    """Read as bytes, as text mode would hide a carriage return."""
    done = subprocess.run(
        [*daemon.command, *arguments], capture_output=True, check=True, env=environment()
    )
    text = (done.stdout + done.stderr).decode()
    if "--csv" in arguments:
        text = text.replace("\r\n", "\n")
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)
    return done.stdout.decode()


def check_formats(daemon, statement):
    for command in (
        ["report"],
        ["ps"],
        ["list"],
        ["query", statement],
        *(["report", "--by", key] for key in ("module", "process", "thread", "comm")),
    ):
        output(daemon, *command)
        assert json.loads(output(daemon, *command, "--json"))["rows"]
    stored = [list(row) for row in daemon.sql(statement)]
    answer = json.loads(output(daemon, "query", statement, "--json"))
    assert [list(row.values()) for row in answer["rows"]] == stored
    table = list(csv.reader(io.StringIO(output(daemon, "query", statement, "--csv"))))
    assert table[1:] == [list(map(str, row)) for row in stored]
    output(daemon, "export", "--format", "folded")
    assert daemon.stacks("--weight").count == daemon.value("SELECT sum(weight) FROM samples")


def record(daemon, spawn, how, *command):
    """Names come from the kernel's records at a launch, and from /proc at an attach."""
    command = list(map(os.fsdecode, command))
    if how == "launch":
        daemon.record("--", *command, input="\n")
        return
    workload = spawn(*command)
    daemon.detach("-p", workload.pid)
    release(workload)
    wait_for(lambda: daemon.value("SELECT state FROM recordings") == "stopped", "the end")


@pytest.mark.parametrize("how", ["launch", "attach"])
def test_odd_thread_names(daemon, spawn, how):
    record(daemon, spawn, how, build("hard/names.c"), *NAMES)
    stored = set(NAMES.values())

    def names_in(function):
        return {
            comm
            for (comm,) in daemon.sql(
                "SELECT comm FROM samples s JOIN stacks k ON k.id = s.stack_id WHERE"
                " k.function = ?",
                function,
            )
        }

    assert names_in("spin_named") == stored and names_in("spin_renamed") == {"renamed"}
    assert stored <= {comm for (comm,) in daemon.sql("SELECT comm FROM threads")}
    check_formats(daemon, "SELECT comm, count(*) FROM samples GROUP BY 1")

    assert stored <= daemon.rows("--by", "comm").keys()
    text = output(daemon, "report", "--by", "comm", "--limit", "0")
    assert all(name in text for name in stored)
    folded = {frames[0] for frames, _ in check_whole(daemon.stacks(), "work", "spin_named")}
    assert len(folded) == len(stored)
    assert {name.replace(";", ":") for name in stored if name} <= folded


@pytest.mark.parametrize("how", ["launch", "attach"])
@pytest.mark.parametrize("name", PATHS, ids=["punctuation", "control", "deleted", "backslash"])
def test_odd_paths(daemon, spawn, directory, name, how):
    program = put(chain(), os.path.join(os.fsencode(directory), name, name))
    record(daemon, spawn, how, program, "100", "wait")
    check_chain(daemon.stacks())
    path = f"{directory}/{PATHS[name]}/{PATHS[name]}"
    assert (path,) in daemon.sql("SELECT exe FROM processes")
    assert (path,) in daemon.sql("SELECT path FROM mappings")
    assert daemon.rows()["spin_a"]["module"] == PATHS[name]
    check_formats(daemon, "SELECT exe, comm FROM processes WHERE exe IS NOT NULL")


def test_odd_function_names(daemon, directory):
    program = directory / "program"
    subprocess.run(
        ["objcopy", "--redefine-sym", b"spin_a=[u8; 32]\n\x1b[2J\xff 7", chain(), program],
        check=True,
    )
    daemon.record("--", program)
    stored = r"[u8; 32]\x0a\x1b[2J\xff 7"
    assert stored in daemon.rows() and stored in output(daemon, "report")
    check_whole(daemon.stacks(), "main", "outer", stored.replace(";", ":"))
    check_formats(daemon, "SELECT id, function, folded FROM stacks")
