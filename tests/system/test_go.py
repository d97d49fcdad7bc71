"""Go without symbols or DWARF, however it was linked, against the DWARF of the same code."""

import collections
import os
import shutil
import subprocess

import pytest

from support.harness import ROOT, WORKLOADS, build, environment, new_directory

GO = os.environ.get("GO", "/usr/bin/go")
HOT = ("hot.go", "scramble.go")
EXPORTED = (*HOT, "exported.go")
INLINED = ("main.Run", "main.hot", "main.mix", "main.scramble", "main.rotate")
SWITCHES = ("asmcgocall", "systemstack")
long = pytest.mark.long


def go_build(sources, mode, *link_flags):
    output = new_directory() / "hot"
    subprocess.run(
        [GO, "build", f"-buildmode={mode}", f"-ldflags={' '.join(link_flags)}", "-o", output]
        + [WORKLOADS / "go" / name for name in sources],
        check=True,
        env=environment(
            GOCACHE=str(ROOT / "build/go-cache"), GOFLAGS="", GO111MODULE="off", CGO_ENABLED="1"
        ),
    )
    return output


def external(linker):
    return "-linkmode=external", f"-extldflags=-fuse-ld={linker}"


def remove_section_headers(path):
    with open(path, "r+b") as file:
        for offset, size in (40, 8), (60, 4):  # e_shoff; e_shnum and e_shstrndx
            file.seek(offset)
            file.write(bytes(size))


def check_stacks(daemon, *callers):
    stacks = daemon.stacks().in_user_space()
    hot = stacks.through("main.hot")
    assert hot.count > 0.7 * stacks.count > 20, stacks
    assert hot.whole().through(*callers, "main.Run", "main.hot").count >= 0.98 * hot.count, hot
    assert hot.through(*INLINED).count > 0, hot


def places_by_address(daemon):
    """In the last recording: the functions there, with file and line, outermost first."""
    rows = daemon.sql(
        """SELECT stack_id, address, function, file, line FROM frames
           WHERE module = 'hot' AND function LIKE 'main.%' AND stack_id IN (
               SELECT stack_id FROM samples WHERE recording_id = (SELECT max(id) FROM recordings))
           ORDER BY stack_id, depth"""
    )
    places = collections.defaultdict(list)
    for stack, address, *place in rows:
        places[stack, address].append(tuple(place))
    return {address: found for (_, address), found in places.items()}


def compare_stripped(daemon, command, path, *callers):
    """Records the command before and after the Go code at `path` is stripped."""
    daemon.record("--", command)
    from_dwarf = places_by_address(daemon)
    subprocess.run(["strip", path], check=True)
    daemon.record("--", command)
    check_stacks(daemon, *callers)
    from_table = places_by_address(daemon)
    common = from_dwarf.keys() & from_table.keys()
    assert {at: from_table[at] for at in common} == {at: from_dwarf[at] for at in common}
    innermost = {from_table[at][-1] for at in common}
    assert ("main.rotate", str(WORKLOADS / "go/scramble.go"), 4) in innermost


@pytest.mark.parametrize(
    "mode, linker",
    [
        ("exe", None),
        pytest.param("pie", "lld", marks=long),
        pytest.param("pie", None, marks=long),
        pytest.param("exe", "bfd", marks=long),
        pytest.param("pie", "gold", marks=long),
        pytest.param("pie", "mold", marks=long),
    ],
)
def test_a_stripped_program_agrees_with_its_dwarf(daemon, mode, linker):
    program = go_build(HOT, mode, *(external(linker) if linker else ()))
    compare_stripped(daemon, program, program, "runtime.main", "main.main")


@long
@pytest.mark.parametrize("has_sections", [True, False])
def test_a_pie_that_an_external_linker_stripped(daemon, has_sections):
    program = go_build(HOT, "pie", "-s", "-w", "-linkmode=external")
    if not has_sections:
        remove_section_headers(program)
    daemon.record("--", program)
    check_stacks(daemon, "runtime.main", "main.main")


@long
@pytest.mark.parametrize("mode", ["c-shared", "c-archive"])
def test_stripped_go_that_c_calls(daemon, mode):
    library = go_build(EXPORTED, mode)
    program = build("go/call_run.c", str(library))
    if mode == "c-archive":
        program = library = shutil.copy(program, new_directory() / "hot")
    compare_stripped(daemon, program, library, "main.run")


@long
def test_a_stripped_plugin(daemon):
    plugin = go_build(HOT, "plugin", "-s", "-w")
    daemon.record("--", go_build(["open_plugin.go"], "exe", "-s", "-w"), plugin)
    # A plugin's main package goes by a path that is made up for it.
    stacks = daemon.stacks().where(lambda frames: frames[-1].endswith(".rotate"))
    for frames, _ in stacks.whole():
        assert [name.rpartition(".")[2] for name in frames[2:]] == [
            name.rpartition(".")[2] for name in ("runtime.main", "main.main", *INLINED)
        ]
    assert stacks.whole().count >= 0.9 * stacks.count > 0


@pytest.mark.root
@pytest.mark.parametrize("flags", [(), pytest.param(("-s", "-w"), marks=long)])
def test_a_goroutine_is_above_what_it_has_run_on_the_threads_own_stack(daemon, flags):
    daemon.record("--capture", "bpf", "--", go_build(["switches.go"], "exe", *flags))
    stacks = daemon.stacks().in_user_space()
    # Only symbols, and not Go's own table, tell which calling convention assembly has.
    to_c, to_runtime = (f"runtime.{name}{'' if flags else '.abi0'}" for name in SWITCHES)
    in_c = stacks.through("runtime.cgocall", to_c)
    deep = in_c.whole().where(lambda frames: frames.count("main.descend") == 301)
    shallow = in_c.whole().through("runtime.main", "main.main", "main.descend")
    assert min(deep.count, shallow.count) > 150
    assert deep.count + shallow.count > 0.95 * stacks.through(to_c).count

    switched = stacks.through(to_runtime, "runtime.(*mheap).alloc.func1")
    ours = switched.whole().where(lambda frames: "main.allocate" in frames)
    assert ours.through("runtime.(*mheap).alloc", to_runtime).count > 0.9 * switched.count
