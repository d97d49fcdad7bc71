"""annotate: the right lines and instructions, and only from the binary that ran."""

import os
import platform
import re
import shutil
import subprocess

import pytest

from support.hard_cases import put
from support.harness import NOBODY, WORKLOADS, Client, Daemon, as_user, build, environment

SOURCE = (WORKLOADS / "inlined.c").read_text().splitlines()


def line_of(mark):
    return next(number for number, text in enumerate(SOURCE, 1) if f"mark: {mark} " in text)


@pytest.fixture(scope="module")
def recorded():
    with Daemon() as daemon:
        for compiler in ("gcc", "clang"):
            daemon.record("--name", compiler, build("inlined.c", "-g", compiler=compiler))
        daemon.record("--name", "c++", build("mangled.cc", "-g"))
        yield daemon


def part(client, *arguments):
    [found] = client.json("annotate", *arguments)["rows"]
    return found


def hottest(rows):
    return max(rows, key=lambda row: row["total"])


def objdump(program, symbol):
    text = subprocess.check_output(
        ["objdump", f"--disassemble={symbol}", "--no-show-raw-insn", program], text=True
    )
    return {int(at, 16): code for at, code in re.findall(r"(?m)^ +(\w+):\t(.*)", text)}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("function", ["innermost", "middle", "outer", "main"])
def test_the_hot_line_at_each_level_of_inlining(recorded, compiler, function):
    found, whole = part(recorded, function, compiler), recorded.rows(compiler)[function]
    line = hottest(found["lines"])
    assert (line["file"], line["line"]) == (str(WORKLOADS / "inlined.c"), line_of(function))
    assert line["text"] == SOURCE[line["line"] - 1] and line["total"] > 0.9 * whole["total"]
    assert hottest(found["instructions"])["line"] == line["line"]
    for key in ("self", "total"):
        assert sum(row[key] for row in found["instructions"]) == whole[key]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_instructions_agree_with_objdump(recorded, compiler):
    program = build("inlined.c", "-g", compiler=compiler)
    theirs, ours = objdump(program, "outer"), part(recorded, "outer", compiler)["instructions"]
    assert [row["address"] for row in ours] == list(theirs)
    if platform.machine() == "x86_64":
        calls = [address for address, code in theirs.items() if "<clock_gettime@plt>" in code]
        assert [row["address"] for row in ours if row.get("callee") == "clock_gettime"] == calls
        assert calls
    call = hottest(part(recorded, "main", compiler)["instructions"])
    assert call["callee"] == "outer" and "<outer>" in objdump(program, "main")[call["address"]]
    assert call["text"].startswith(("call", "bl"))


def test_the_text(recorded):
    done = recorded.run("annotate", "innermost", "gcc")
    line = line_of("innermost")
    assert done.stderr == "" and f"Hottest line: inlined.c:{line}, " in done.stdout
    shares = re.search(rf"(?m)^ *([\d.]+)% +([\d.]+)% +{line} +SPIN\(ms\)", done.stdout)
    whole = recorded.rows("gcc")["innermost"]
    assert float(shares[1]) == pytest.approx(100 * whole["self"] / whole["total"], abs=0.06)
    address = re.search(r"Hottest instruction: (\w+), (\S+)", done.stdout)
    assert re.search(rf"{address[2]} +{address[1]} +{line}  \w", done.stdout)


def test_cxx_names(recorded):
    assert part(recorded, "fill", "c++")["instructions"][0]["symbol"] == (
        "shapes::Box<double>::fill(double)"
    )
    both = recorded.run("annotate", "draw", "c++", status=1).stderr
    assert "fits 2 functions" in both
    for name in ("shapes::draw(int)", "shapes::draw(char const*)"):
        assert f"  {name}\n" in both and part(recorded, name, "c++")["function"] == name
    text = recorded.run("annotate", "main", "c++", env=environment(COLUMNS="70")).stdout
    calls = [line for line in text.splitlines() if line.endswith(">")]
    assert any("fill" in line for line in calls) and max(map(len, calls)) <= 70


def test_a_rebuilt_or_missing_binary_is_refused(daemon, directory):
    original, program = build("inlined.c", "-g", compiler="gcc"), directory / "program"
    daemon.record(put(original, program), 30)
    wanted = part(daemon, "outer")
    put(build("inlined.c", "-g", "-DANOTHER_BUILD"), program)
    assert "is not the binary that ran: its build ID is" in daemon.refusal("annotate", "outer")
    assert "not the binary" in daemon.refusal("annotate", "outer", "--program", program)
    program.write_text("#!/bin/sh\n")
    assert "no ELF file" in daemon.refusal("annotate", "outer")
    program.unlink()
    assert "name a copy of it with --program" in daemon.refusal("annotate", "outer")
    os.mkfifo(program)
    assert "cannot read" in daemon.refusal("annotate", "outer")
    assert part(daemon, "outer", "--program", original)["instructions"] == wanted["instructions"]


def test_without_a_build_id_size_and_time_decide(daemon, directory):
    program = put(build("inlined.c", "-Wl,--build-id=none"), directory / "program")
    daemon.record(program, 30)
    done = daemon.run("annotate", "outer")
    assert "Hottest instruction" in done.stdout and "build with -g" in done.stderr
    os.utime(program, (1, 1))
    assert "another size or time" in daemon.refusal("annotate", "outer")


def test_one_stale_binary_does_not_hide_another(daemon, directory):
    stale, kept = put(build("recursion.c"), directory / "stale"), build("inlined.c", "-g")
    daemon.record("sh", "-c", f"{stale} 1 30; {kept} 30")
    stale.unlink()
    done = daemon.run("annotate", "main")
    assert f"In {kept}\n" in done.stdout and f"cannot read {stale}" in done.stderr


def test_a_stripped_binary_still_has_instructions(daemon, directory):
    original, program = build("inlined.c", "-g", compiler="gcc"), directory / "program"
    subprocess.run(["strip", "-o", program, original], check=True)
    daemon.record(program, 30)
    name = next(name for name in daemon.rows() if name.startswith("program+0x"))
    found, theirs = part(daemon, name), list(objdump(original, "outer"))
    assert found["lines"] == [] and found["instructions"][0]["address"] == theirs[0]
    assert hottest(found["instructions"])["address"] in theirs


@pytest.fixture
def daemon():
    """One that lets a second user read every recording."""
    with Daemon(config=f"group = {NOBODY}\n") as started:
        yield started


@pytest.fixture
def own_source(daemon, directory):
    """A recording of a program whose source the test may change."""
    source = directory / "inlined.c"
    source.write_bytes(
        (WORKLOADS / "inlined.c").read_bytes().replace(b"mark: outer", b"secret\t\x1b[2J\xff")
    )
    shutil.copy(WORKLOADS / "spin.h", directory)
    subprocess.run(["gcc", "-O2", "-g", "-o", directory / "program", source], check=True)
    daemon.record(directory / "program", 30)
    return source


def test_odd_changed_and_missing_source(daemon, own_source):
    assert re.search(r"secret +\\x1b\[2J\\xff", daemon.run("annotate", "outer").stdout)
    own_source.write_text("shorter\n")
    os.utime(own_source, (2**32, 2**32))
    assert "newer than the binary" in daemon.run("annotate", "outer").stderr
    assert hottest(part(daemon, "outer")["lines"])["line"] == line_of("outer")
    own_source.unlink()
    assert "only their numbers" in daemon.run("annotate", "outer").stderr
    line = hottest(part(daemon, "outer")["lines"])
    assert (line["line"], line["text"]) == (line_of("outer"), None)


@pytest.mark.root
def test_files_are_read_with_the_callers_rights(daemon, own_source):
    user = Client("--socket", daemon.socket, prefix=as_user(NOBODY), cwd="/")
    assert "secret" in user.run("annotate", "outer", 1).stdout
    own_source.chmod(0o600)
    done = user.run("annotate", "outer", 1)
    assert "secret" not in done.stdout and "Permission denied" in done.stderr
    own_source.with_name("program").chmod(0o700)
    assert "Permission denied" in user.refusal("annotate", "outer", 1)
    assert "secret" in daemon.run("annotate", "outer").stdout


@pytest.mark.root
def test_kernel_code_has_only_addresses(daemon):
    daemon.record("dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=1000")
    name, row = next(pair for pair in daemon.rows().items() if pair[1]["module"] == "[kernel]")
    assert "only its sampled addresses" in daemon.run("annotate", name).stderr
    assert sum(each["self"] for each in part(daemon, name)["instructions"]) == row["self"]
