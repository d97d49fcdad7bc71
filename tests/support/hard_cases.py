"""What the hard cases share: their programs, and a judge that takes a gap only if it is marked."""

import os
import subprocess

from support.harness import Stacks, build

CUT = "[truncated]"
ANY = None
# Of about 100: a loaded machine can lose some, but a wrong name would leave none.
ENOUGH = 25


def chain(leaf="spin_a", *flags, **options):
    return build("hard/chain.c", f"-DLEAF={leaf}", *flags, **options)


def plugin(leaf="spin_a", *flags):
    return build(
        "hard/plugin.c", f"-DLEAF={leaf}", "-shared", "-fPIC", "-fno-toplevel-reorder", *flags
    )


def address_of(path, name):
    """In a library that bfd linked, this is also its offset in the file."""
    lines = subprocess.check_output(["nm", path], text=True).splitlines()
    return next(int(line.split()[0], 16) for line in lines if line.endswith(f" {name}"))


def put(source, path):
    """Copies a program as a package manager does: as a new file under the old name."""
    subprocess.run(["install", "-D", source, os.fsencode(path) + b".new"], check=True)
    os.rename(os.fsencode(path) + b".new", path)
    return path


def release(workload):
    """Lets a waiting workload go on, and returns the next line that it prints."""
    workload.stdin.write("\n")
    return workload.stdout.readline()


def stacks_where(client, condition, *values):
    """By a condition on samples `s`, stacks `k` and processes `p`."""
    rows = client.sql(
        "SELECT s.comm, k.folded, count(*) FROM samples s"
        " JOIN stacks k ON k.id = s.stack_id"
        f" JOIN processes p ON p.id = s.process_id WHERE {condition} GROUP BY 1, 2",
        *values,
    )
    return Stacks(([comm, *folded.split(";")], count) for comm, folded, count in rows)


def agrees(frames, calls):
    """Whether the frames above the last of `calls` are those calls, up to a marked cut."""
    shown = frames[1 : frames.index(calls[-1], 1) + 1]
    is_cut = shown[0] == CUT
    shown = shown[is_cut:]
    return (is_cut or len(shown) >= len(calls)) and all(
        wanted in (ANY, frame) for frame, wanted in zip(reversed(shown), reversed(calls))
    )


def check_true(stacks, *calls, least=ENOUGH):
    """No stack through the last of `calls` has a wrong, invented or skipped caller."""
    found = stacks.where(lambda frames: calls[-1] in frames[1:])
    assert found.count >= least, stacks
    assert found.where(lambda frames: not agrees(frames, calls)) == []
    return found


def check_whole(stacks, *calls, least=ENOUGH):
    """And they are whole, but for the odd one whose stack the kernel could not copy."""
    found = check_true(stacks, *calls, least=least)
    assert found.whole().count >= 0.95 * found.count, found
    return found


def check_shown(stacks, *calls):
    """For a libc that is stripped and has no CFI: any cut lies beyond all of `calls`."""
    found = check_true(stacks, *calls)
    shown = found.where(lambda frames: calls[0] in frames)
    assert shown.count >= 0.95 * found.count, found


def check_chain(stacks, leaf="spin_a"):
    """They are those of chain.c, as built with this leaf and no other."""
    assert {frame for frames, _ in stacks for frame in frames if frame in ("spin_a", "spin_b")} == {
        leaf
    }, stacks
    return check_whole(stacks, "main", "outer", leaf)
