"""Stacks through hand-written code that has no CFI, or none that fits."""

import platform

import pytest

from support.hard_cases import CUT, stacks_where
from support.harness import WORKLOADS, build

FOLLOWED = (
    "relative_table",
    "absolute_table",
    "computed_jump",
    "aligned_by_register",
    "aligned_by_memory",
    "aligned_by_distance",
    "return_in_register",
)
UNKNOWABLE = ("growing_stack", "jumps_at_two_heights")
CLONES = {"clone", "clone3", "__clone", "__clone3", "vfork", "__vfork"}

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the assembly is x86-64's")


@pytest.mark.parametrize("symbols", ["-DNAMED", "-DUNNAMED"])
def test_jump_tables_and_aligned_frames(daemon, symbols):
    routines = str(WORKLOADS / "assembly/routines.S")
    # Each caller then needs the frame pointer back that its routine overwrote.
    daemon.record("--", build("assembly/callers.c", routines, symbols, "-fno-omit-frame-pointer"))
    stacks = stacks_where(daemon, "k.module = 'callers'")
    assert stacks.through("decoy") == []
    for name in (*FOLLOWED, "through_padding"):
        found = stacks.where(lambda frames: frames[-2] == f"call_{name}")
        assert found.whole().through("main", f"call_{name}").count >= 20, (name, stacks)
    assert ("no-unwind-data",) in daemon.sql(
        "SELECT truncation FROM stacks WHERE module = 'callers'"
    )
    if symbols == "-DNAMED":
        for name in (*FOLLOWED, "threaded_code"):
            found = stacks.through(name)
            assert found.whole().through(f"call_{name}", name).count > 0.9 * found.count
        for name in UNKNOWABLE:
            known = stacks.through(CUT, name).count + stacks.through(f"call_{name}", name).count
            assert known == stacks.through(name).count >= 20


@pytest.mark.parametrize("frames", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_gmp(daemon, frames):
    daemon.record("--", build("assembly/numbers.c", frames, "-lgmp"))
    stacks = stacks_where(daemon, "k.module LIKE 'libgmp%'")
    assert stacks.whole().through("main").count >= 0.98 * stacks.count, stacks
    for caller, routine in ("square", "sqr_basecase"), ("multiply", "mul_basecase"):
        assert stacks.through("main", caller).through(f"__gmpn_{routine}").count >= 20


@pytest.mark.root
@pytest.mark.parametrize(
    "way, libc",
    [(way, "glibc") for way in ("thread", "clone", "vfork", "spawn")]
    + [(way, "musl") for way in ("thread", "vfork")],
)
def test_both_sides_of_a_clone(daemon, way, libc):
    options = ("-static",) if libc == "musl" else ()
    program = build("assembly/starts.c", *options, compiler="musl-gcc" if options else None)
    # A child ends before any timer would fire. Both sides pass this point as the call returns.
    # Small copies, since posix_spawn makes over a hundred system calls at a stretch.
    event = ("-e", "raw_syscalls:sys_exit", "--call-graph", "dwarf,4096")
    parent = int(daemon.record(*event, "--", program, way))

    def cloning(condition):
        return stacks_where(daemon, condition, parent).where(
            lambda frames: not CLONES.isdisjoint(frames)
        )

    parents, children = cloning("s.tid = ?"), cloning("s.tid != ?")
    assert parents.whole().through("main", "start_one").count >= 0.95 * parents.count > 20, parents
    assert children.whole().count >= 0.9 * children.count > 20, children
    # Only the child of a vfork has the parent's stack.
    assert children.through("start_one").count == (children.whole().count if way == "vfork" else 0)
