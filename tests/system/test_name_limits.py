"""Perf maps and symbol tables of any size name all of their code."""

import subprocess

import pytest

from support import programs
from support.harness import WORKLOADS, build


@pytest.fixture
def jit(daemon):
    yield daemon
    programs.remove_perf_maps(daemon)


def callers(daemon):
    stacks = daemon.stacks().through("called")
    return {frames[frames.index("called") - 1] for frames, _ in stacks.whole()}


@pytest.mark.parametrize("filler", ["lines", "line", "hole"])
def test_a_perf_map_is_read_to_its_end(jit, filler):
    jit.record("--", build("long_map.c"), filler, "node_modules/@scope/last")
    # A sample that is taken just after the last write gets no name.
    named = {name for name in callers(jit) if not name.startswith("[anon]")}
    assert named == {"early", "node_modules/@scope/last"}


def test_a_signature_in_a_perf_map_is_decoded(jit):
    jit.record("--", build("long_map.c"), "line", "Ljava/lang/String;indexOf(II)I")
    assert "java.lang.String.indexOf(int, int)" in callers(jit)


def test_a_function_around_many_others(daemon, directory):
    """As assembly has them: with further entry points, each with its own size."""
    inner = "".join(f".type e{i}, %function; e{i}: nop; .size e{i}, . - e{i};" for i in range(100))
    source = directory / "nested.c"
    source.write_text(
        f'#define LEAD __asm__("{inner}");\n#include "spin.h"\n'
        "SEPARATE void around(void) { LEAD SPIN(100) }\nint main(void) { around(); }\n"
    )
    program = build(source, f"-I{WORKLOADS}")
    assert "e99" in subprocess.check_output(["nm", program], text=True)
    daemon.record("--", program)
    assert next(iter(daemon.rows())) == "around"
