"""However code was linked and came to be mapped, it has the names of the file that ran."""

import os
import random
import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from support.hard_cases import (
    ANY,
    address_of,
    chain,
    check_chain,
    check_shown,
    check_true,
    check_whole,
    plugin,
    put,
    release,
    stacks_where,
)
from support.harness import Daemon, Stacks, build, wait_for

LAYOUTS = {
    "pie": ("-fPIE", "-pie"),
    "no-pie": ("-fno-PIE", "-no-pie"),
    "static": ("-static",),
    "static-pie": ("-fPIE", "-static-pie"),
}
ONE_BUILD_ID = "-Wl,--build-id=0x" + "5a" * 20


def loader():
    return build("hard/loader.c")


def check_plugin(stacks, leaf="spin_a"):
    assert stacks.through({"spin_a": "spin_b", "spin_b": "spin_a"}[leaf]) == []
    check_whole(stacks, "main", "drive", "entry", leaf)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_link_layouts(daemon, linker, layout):
    daemon.record("--", chain("spin_a", f"-fuse-ld={linker}", *LAYOUTS[layout]))
    assert {frames[1] for frames, _ in check_chain(daemon.stacks()).whole()} == {"_start"}


def test_static_musl(daemon):
    daemon.record("--", chain("spin_a", "-static", compiler="musl-gcc"))
    check_chain(daemon.stacks())


@pytest.mark.parametrize("layout", ["pie", "no-pie"])
def test_dynamic_musl_reaches_main(daemon, layout):
    daemon.record("--", chain("spin_a", *LAYOUTS[layout], compiler="musl-gcc"))
    check_shown(daemon.stacks(), "main", "outer", "spin_a")


def test_a_relative_path(daemon, directory):
    program = put(chain(), directory / "deep" / "program")
    put(chain("spin_b"), directory / "program")
    daemon.record("--", "sh", "-c", "cd deep && exec ./program", cwd=directory)
    daemon.cwd = directory
    check_chain(daemon.stacks())
    assert daemon.value("SELECT exe FROM processes WHERE comm = 'program'") == str(program)


def test_a_program_run_through_its_loader(daemon):
    headers = subprocess.check_output(["readelf", "-l", chain()], text=True)
    interpreter = re.search(r"interpreter: (.*)\]", headers)[1]
    daemon.record("--", interpreter, chain())
    check_chain(daemon.stacks())
    assert daemon.value("SELECT exe FROM processes WHERE origin = 'exec'") == os.path.realpath(
        interpreter
    )


@pytest.mark.parametrize("fate", ["upgraded", "deleted"])
def test_a_program_that_is_gone_before_the_attach(daemon, spawn, directory, fate):
    program = put(chain(), directory / "program")
    workload = spawn(program, 100, "wait")
    if fate == "upgraded":
        put(chain("spin_b"), program)
    else:
        program.unlink()
    daemon.detach("-p", workload.pid)
    release(workload)
    daemon.run("stop", 1, status=None)
    check_chain(daemon.stacks())
    assert daemon.value("SELECT exe FROM processes") == str(program)


@pytest.mark.root
def test_a_library_that_is_upgraded_before_the_attach(daemon, spawn, directory):
    workload = spawn(loader(), "wait", put(plugin(), directory / "plugin"))
    put(plugin("spin_b"), directory / "plugin")
    daemon.detach("-p", workload.pid)
    release(workload)
    daemon.run("stop")
    check_plugin(daemon.stacks())


def test_a_program_that_is_upgraded_between_runs_and_then_deleted(daemon, directory):
    put(chain(), directory / "program")
    put(chain("spin_b"), directory / "next")
    daemon.record(
        "--", "sh", "-c", "./program; mv next program; ./program; rm program", cwd=directory
    )
    images = daemon.sql("SELECT id FROM processes WHERE comm = 'program' ORDER BY started_ns")
    for (image,), leaf in zip(images, ["spin_a", "spin_b"], strict=True):
        check_chain(stacks_where(daemon, "p.id = ?", image), leaf)


def test_a_library_overwritten_in_place_with_its_size_time_and_build_id(daemon, directory):
    library = put(plugin("spin_a", ONE_BUILD_ID), directory / "plugin")
    daemon.record("--", loader(), "dlopen", library)
    before = library.stat()
    library.write_bytes(Path(plugin("spin_b", ONE_BUILD_ID)).read_bytes())
    os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))
    after = library.stat()
    assert (after.st_ino, after.st_size, after.st_mtime_ns) == (
        before.st_ino,
        before.st_size,
        before.st_mtime_ns,
    )
    daemon.record("--", loader(), "dlopen", library)
    check_plugin(daemon.stacks(1), "spin_a")
    check_plugin(daemon.stacks(2), "spin_b")


@pytest.mark.parametrize("flags", [(), (ONE_BUILD_ID,)], ids=["own-build-ids", "copied-build-id"])
def test_libraries_that_take_turns_at_one_address(daemon, flags):
    first, second = plugin("spin_a", *flags), plugin("spin_b", *flags)
    addresses = daemon.record("--", loader(), "dlopen", first, second, first).split()
    assert len(set(addresses)) == 1
    times = [
        time
        for (time,) in daemon.sql(
            "SELECT mapped_ns FROM mappings WHERE path IN (?, ?) ORDER BY 1", first, second
        )
    ]
    for since, until, leaf in zip(
        times, [*times[1:], 2**62], ["spin_a", "spin_b", "spin_a"], strict=True
    ):
        check_plugin(stacks_where(daemon, "s.time_ns BETWEEN ? AND ?", since, until), leaf)


def test_a_program_in_a_memfd(daemon):
    daemon.record("--", loader(), "memfd-exec", chain(), 200)
    check_chain(stacks_where(daemon, "p.exe = '/memfd:copy'"))


@pytest.mark.root
def test_a_library_in_a_memfd(daemon):
    daemon.record("--", loader(), "memfd-dlopen", plugin())
    check_plugin(daemon.stacks())


def test_a_file_mapping_that_is_made_executable_later(daemon):
    daemon.record("--", loader(), "mprotect", plugin(), address_of(plugin(), "entry"))
    check_plugin(daemon.stacks())


def test_code_that_is_moved(daemon, spawn):
    workload = spawn(loader(), "mremap", plugin(), address_of(plugin(), "entry"))
    daemon.detach("-p", workload.pid)
    release(workload)
    release(workload)
    daemon.run("stop")
    check_plugin(daemon.stacks())


def test_stripped_code_never_takes_its_neighbours_name(daemon, directory):
    start = address_of(plugin(), "spin_a")
    assert address_of(plugin(), "empty") < start < address_of(plugin(), "entry")
    subprocess.run(["strip", "-o", directory / "bare.so", plugin()], check=True)
    daemon.record("--", loader(), "dlopen", directory / "bare.so")
    check_whole(daemon.stacks(), "main", "drive", "entry", f"bare.so+{start:#x}")
    assert "empty" not in daemon.rows()


def section(path, name):
    table = subprocess.check_output(["readelf", "-SW", path], text=True)
    found = re.search(rf" {re.escape(name)} +\S+ +\w+ (\w+) (\w+)", table)
    return int(found[1], 16), int(found[2], 16)


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def damage(path, how):
    """Spares all that the running program reads."""
    if how == "truncated":
        os.truncate(path, section(path, ".symtab")[0] + 40)
    elif how == "renamed":
        overwrite(path, path.read_bytes().rindex(b"spin_a"), b"spin_b")
    elif how == "headers":
        [start] = struct.unpack_from("<Q", path.read_bytes(), 40)
        overwrite(path, start, random.Random(1).randbytes(path.stat().st_size - start))
    else:
        start, size = section(path, how)
        overwrite(path, start, random.Random(1).randbytes(size))


def check_damaged(daemon):
    stacks = stacks_where(daemon, "k.module = 'plugin'")
    assert stacks.through("spin_b") == []
    start, end = address_of(plugin(), "spin_a"), address_of(plugin(), "entry")
    # Without its unwind data, an unnamed function is a row for each address.
    spellings = {f"plugin+{offset:#x}" for offset in range(start, end)}
    respelled = Stacks(
        ([*frames[:-1], "spin_a" if frames[-1] in spellings else frames[-1]], count)
        for frames, count in stacks
    )
    check_true(respelled, "main", "drive", ANY, "spin_a")
    daemon.record("--", loader(), "dlopen", plugin())
    check_plugin(daemon.stacks())
    return stacks


@pytest.mark.parametrize("how", ["truncated", "headers", ".symtab", ".eh_frame", ".eh_frame_hdr"])
def test_a_file_that_was_damaged_all_along(directory, how):
    library = put(plugin(), directory / "plugin")
    damage(library, how)
    with Daemon() as daemon:
        daemon.record("--", loader(), "dlopen", library)
        check_damaged(daemon)


@pytest.mark.parametrize("how", ["truncated", "renamed", "headers"])
@pytest.mark.parametrize("is_open", [False, True], ids=["before-reading", "between-readings"])
def test_a_file_that_is_damaged_under_the_daemon(spawn, directory, how, is_open):
    library = put(plugin(), directory / "plugin")
    workload = spawn(loader(), "wait", library)
    with Daemon() as daemon:
        daemon.detach("-p", workload.pid)
        if is_open:
            release(workload)
            wait_for(lambda: "spin_a" in daemon.rows(), "the file to be read")
        daemon.freeze()
        release(workload)
        damage(library, how)
        os.kill(daemon.pid, signal.SIGCONT)
        daemon.run("stop")
        stacks = check_damaged(daemon)
        assert is_open or stacks.through("spin_a") == []
