"""Stacks through frames that are not ordinary calls: whole, or else marked as cut."""

import platform
import re

import pytest

from support.hard_cases import (
    ANY,
    CUT,
    ENOUGH,
    address_of,
    chain,
    check_chain,
    check_shown,
    check_true,
    check_whole,
    plugin,
    stacks_where,
)
from support.harness import Stacks, build, environment

LIBCS = {
    "glibc": ("gcc",),
    "glibc-static": ("gcc", "-static"),
    "musl": ("musl-gcc",),
    "musl-static": ("musl-gcc", "-static"),
}
NO_CFI = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
FRAME_POINTERS = "-fno-omit-frame-pointer"


def frames_program(libc="glibc"):
    compiler, *flags = LIBCS[libc]
    return build("hard/frames.c", *flags, compiler=compiler)


def reasons(daemon, function):
    return {
        reason
        for (reason,) in daemon.sql(
            "SELECT DISTINCT truncation FROM stacks WHERE function = ?", function
        )
    }


@pytest.mark.parametrize("libc", LIBCS)
def test_a_signal_handler_leads_to_the_interrupted_function(daemon, libc):
    daemon.record("--", frames_program(libc), "signal")
    check = check_shown if libc == "musl" else check_whole
    check(daemon.stacks(), "main", "interrupted", ANY, "handler", "bottom")


@pytest.mark.parametrize("libc", ["glibc", "musl-static"])
def test_nested_signals(daemon, libc):
    daemon.record("--", frames_program(libc), "nested")
    check_whole(
        daemon.stacks(),
        "main",
        "interrupted",
        ANY,
        "first_handler",
        "interrupted",
        ANY,
        "handler",
        "bottom",
    )


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_a_handler_on_an_alternate_stack(daemon, libc):
    daemon.record("--", frames_program(libc), "alternate")
    found = check_true(daemon.stacks(), "main", "interrupted", ANY, "handler", "bottom")
    assert found.through("interrupted").count >= 0.95 * found.count
    # A larger copy would not help, so it is not advised.
    assert reasons(daemon, "bottom") == {"unreadable-stack"}
    assert "--call-graph" not in daemon.run("report").stderr


def test_a_coroutine_has_no_invented_callers(daemon):
    daemon.record("--", frames_program(), "coroutine")
    found = check_true(daemon.stacks(), "coroutine", "bottom")
    for frames, _ in found.through("coroutine"):
        # Only libc's trampoline lies beyond it.
        callers = [frame for frame in frames[1 : frames.index("coroutine")] if frame != CUT]
        assert len(callers) <= 1 and not {"main", "resume"} & set(callers), frames
    assert found.through("coroutine").count >= 0.95 * found.count


@pytest.mark.parametrize("libc", ["glibc", "glibc-static", "musl"])
def test_the_vdso_leads_to_its_callers(daemon, libc):
    daemon.record("--", frames_program(libc), "vdso")
    stacks = stacks_where(daemon, "k.module = '[vdso]'")
    assert stacks.count >= ENOUGH
    assert stacks.whole().through("main", "ask_time") == stacks.whole()
    assert stacks.through("main") == stacks.through("main", "ask_time")
    # musl's own clock_gettime may have no CFI.
    assert libc == "musl" or stacks.whole().count >= 0.95 * stacks.count


def plt_program(linker, binding):
    return build("hard/plt.c", plugin(), f"-fuse-ld={linker}", f"-Wl,-z,{binding}")


@pytest.mark.parametrize("binding", ["lazy", "now"])
@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_a_plt_stub_is_named_and_leads_to_its_caller(daemon, linker, binding):
    daemon.record("-F", 4999, "--", plt_program(linker, binding), "work")
    stacks = daemon.stacks()
    check_whole(stacks, "main", "call_library", "empty@plt", least=1)
    check_true(stacks, "main", "call_library", "empty", least=0)
    check_whole(stacks, "main", "call_library", "entry", "spin_a")


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_lazy_binding_leads_to_the_caller(daemon, linker):
    # Each call now takes the way of the first: through the PLT's header and the resolver.
    daemon.record("-F", 4999, "--", plt_program(linker, "lazy"), env=environment(LD_BIND_NOT="1"))
    stacks = daemon.stacks().in_user_space()
    beyond_main = stacks.through("main").where(lambda frames: frames[-1] != "main")
    assert beyond_main == stacks.through("main", "call_library")
    assert beyond_main.whole().count >= 0.9 * stacks.count


@pytest.mark.parametrize("depth", [50, 400])
def test_a_deep_stack_that_fits_is_whole(daemon, depth):
    daemon.record("--", build("recursion.c"), depth, 100)
    check_whole(daemon.stacks(), "main", *["descend"] * depth, "bottom")
    assert "--call-graph" not in daemon.run("report").stderr


def check_leaf_side(daemon, least_depth):
    found = check_true(daemon.stacks(), *["descend"] * 9000, "bottom")
    assert found.whole() == []
    assert found.through(*["descend"] * least_depth, "bottom").count >= 0.95 * found.count
    cut = daemon.stacks("--weight").where(lambda frames: frames[1] == CUT).count
    report = daemon.json("report")
    assert report["truncated_weight"] == cut
    assert daemon.value("SELECT truncated FROM recordings") == report["truncated"] > 0


def test_the_report_names_the_option_that_makes_a_deep_stack_fit(daemon):
    daemon.record("--call-graph", "dwarf,32768", "--", frames_program(), "deep", 400)
    check_leaf_side(daemon, 200)
    assert "stack-copy" in reasons(daemon, "bottom")
    advice = re.search(r"--call-graph dwarf,\w+", daemon.run("report").stderr)[0]
    daemon.record(*advice.split(), "--", frames_program(), "deep", 400)
    check_whole(daemon.stacks(), "main", *["descend"] * 400, "bottom")


def test_a_stack_that_cannot_fit_keeps_its_leaf_side(daemon):
    daemon.record("--call-graph", "dwarf,8192", "--", build("recursion.c"), 5000, 100)
    check_leaf_side(daemon, 200)
    assert "stack-copy" in reasons(daemon, "bottom")


def test_a_program_with_frame_pointers_and_no_cfi_is_whole(daemon):
    daemon.record("--", chain("spin_a", *NO_CFI, FRAME_POINTERS))
    check_chain(daemon.stacks())


def test_a_library_with_frame_pointers_and_no_cfi_is_whole(daemon):
    daemon.record("--", build("hard/loader.c"), "dlopen", plugin("spin_a", *NO_CFI, FRAME_POINTERS))
    check_whole(daemon.stacks(), "main", "drive", "entry", "spin_a")


def test_a_program_with_neither_has_no_false_caller(daemon):
    daemon.record("--", chain("spin_a", *NO_CFI))
    check_true(daemon.stacks(), "main", "outer", "spin_a")


def record_brief_calls(daemon, *flags):
    """Many samples fall in prologues and epilogues, where the frame pointer is the caller's."""
    daemon.record(
        "-F",
        4999,
        "--",
        build("hard/loader.c", FRAME_POINTERS, "-DCALLS=10000"),
        "dlopen",
        plugin("spin_a", "-DTURNS=1", *NO_CFI, *flags),
    )


@pytest.mark.parametrize("flags", [(), (FRAME_POINTERS,)], ids=["neither", "frame-pointers"])
def test_brief_calls_without_cfi_skip_no_caller(daemon, flags):
    record_brief_calls(daemon, *flags)
    check_true(daemon.stacks(), "main", "drive", "entry", "spin_a")
    check_true(daemon.stacks(), "main", "drive", "entry")


def unnamed_as_spin_a(daemon, *flags):
    """Unnamed code without unwind data is a row for each address."""
    named = plugin("spin_a", "-DTURNS=1", *NO_CFI, *flags)
    offsets = range(address_of(named, "spin_a"), address_of(named, "entry"))
    spellings = {f"plugin+{offset:#x}" for offset in offsets}
    return Stacks(
        (["spin_a" if frame in spellings else frame for frame in frames], count)
        for frames, count in daemon.stacks()
    )


def test_stripped_code_with_neither_is_followed(daemon):
    record_brief_calls(daemon, "-s")
    check_whole(unnamed_as_spin_a(daemon), "main", "drive", "entry", "spin_a")


def test_stripped_code_with_frame_pointers_skips_no_caller(daemon):
    record_brief_calls(daemon, "-s", FRAME_POINTERS)
    stacks = unnamed_as_spin_a(daemon, FRAME_POINTERS)
    assert check_true(stacks, "main", "drive", "entry", "spin_a").whole()


if platform.machine() == "x86_64":

    def test_a_32_bit_process_has_its_leaf_and_a_mark(daemon):
        daemon.record(
            "--",
            build(
                "hard/i386.c", "-m32", "-nostdlib", "-static", "-fno-PIE", "-fno-stack-protector"
            ),
        )
        assert check_true(daemon.stacks(), "_start", "outer", "spin_32").whole() == []
        assert reasons(daemon, "spin_32") == {"32-bit"}
