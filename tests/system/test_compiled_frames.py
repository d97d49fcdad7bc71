"""Java and Node.js as they are started in production, against their own stack traces."""

import bisect
import dataclasses
import itertools
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import compilers, harness, interpreters, users
from support.compilers import JAVA, NODE, for_each
from support.interpreters import RATE, app_frames, check_whole, finish, launch, names

pytestmark = pytest.mark.root
POINTS, EVERY = 90, 5000
# Of the points in which the program had a CPU.
SHARE = 0.5
CAPTURES = pytest.mark.parametrize("capture", ["bpf", "perf"])


def check_calls(daemon, met):
    """Between the points too, and so in prologues and stubs, each call is one that exists."""

    def own(frames):
        return [each[0] for each in frames if re.search(r"Points\.java|points\.js", each[1] or "")]

    known = set()
    for point, _ in met:
        functions = [*own(point["frames"]), "point"]
        known.update(zip(functions, functions[1:]))
    callees = {callee for _, callee in known} - {"point"}
    since = min(point["since"] for point, _ in met)
    until = max(point["until"] for point, _ in met)
    taken = interpreters.samples(daemon, f"time_ns BETWEEN {since} AND {until}")
    taken = [each for each in taken if each.tid in {point["tid"] for point, _ in met}]
    sound = [each for each in taken if not compilers.shortfalls([each])]
    assert len(sound) > 0.9 * len(taken), compilers.shortfalls(taken)
    strays = []
    for sample in sound:
        if any(each.file and not each.line for each in app_frames(sample)[:-1]):
            continue  # and so may lack what was inlined there
        functions = own(app_frames(sample))
        calls = {call for call in zip(functions, functions[1:]) if call[1] in callees}
        if not functions or not calls <= known:
            strays.append((calls - known, sample))
    # See "Node.js" in docs/runtimes.md.
    assert len(strays) <= (0.005 * len(sound) if interpreters.is_in_v8(met[0][1][0]) else 0), strays


@for_each()
@CAPTURES
def test_launched(daemon, runtime, capture):
    met = launch(daemon, runtime.command("points", 1, POINTS, EVERY), None, capture, SHARE)
    check_calls(daemon, met)
    # Native code lies between the function that has called it and the one that it has called back.
    caller = "byNativeCode" if runtime.language == "java" else "byAddOn"
    calling = [each for each in check_whole(met) if caller in names(each)]
    assert calling
    for sample in calling:
        assert re.search(
            f"{caller};.*call_back;.*goOn", ";".join(f.function for f in sample.frames)
        )


TIERS = {
    "java": [["-Xint"], ["-XX:TieredStopAtLevel=1"], ["-XX:-TieredCompilation", "-XX:+UseZGC"]],
    "javascript": [
        ["--no-opt", "--no-sparkplug"],
        ["--no-opt", "--always-sparkplug"],
        ["--maglev"],
    ],
}


@for_each()
@pytest.mark.long
@pytest.mark.parametrize("tier", range(3))
def test_each_tier(daemon, runtime, tier):
    flags = TIERS[runtime.language][tier]
    if flags == ["--maglev"]:
        flags = [*flags, "--no-turbofan"] if runtime.version >= 22 else ["--no-sparkplug"]
    command = runtime.command("points", 2, POINTS, EVERY if tier == 2 else 500, flags=flags)
    check_calls(daemon, launch(daemon, command, share=SHARE))


@for_each("javascript")
@pytest.mark.long
def test_code_that_went_with_its_worker_is_known_to_be_gone(daemon, spawn, runtime):
    stay = compilers.scripts() / "stay.js"
    workload = spawn(*runtime.command("points", 3, POINTS, EVERY, "threads", flags=["-r", stay]))
    daemon.detach("-F", 499, "-p", workload.pid)
    interpreters.await_frames(daemon, lambda: print("again", file=workload.stdin, flush=True))
    print(file=workload.stdin, flush=True)
    points = (line for line in workload.stdout if line.startswith("{"))
    lines = list(itertools.islice(points, POINTS - 20))
    daemon.freeze()
    lines += itertools.islice(points, 20)
    assert "overwritten\n" in workload.stdout
    daemon.thaw()
    daemon.run("stop")
    interpreters.compare(daemon, "".join(lines), share=0.1)
    taken = [each for each in interpreters.samples(daemon) if "point" in names(each)]
    assert any(map(interpreters.lacks_v8_line, taken))
    # That would be code that was taken for another's, with the interpreter's position beside it.
    callers = [frame for each in taken for frame in each.frames[:-1]]
    assert runtime.version == 18 or not [each for each in callers if each.module == "[anon]"]


@for_each("java")
@pytest.mark.long
def test_frames_that_are_being_deoptimised_are_not_guessed(daemon, runtime):
    flags = ["-XX:-OmitStackTraceInFastThrow", "-XX:-TieredCompilation"]
    daemon.record(*RATE, "--", *runtime.command("traps", 3, flags=flags))

    def within(function):
        return [each for each in taken if any(function in one.function for one in each.frames)]

    taken = interpreters.samples(daemon)
    rebuilding = within("unpack_to_stack")
    assert len(rebuilding) > 10
    assert all(each.truncation and not app_frames(each) for each in rebuilding)
    # Until then the compiled frame is there, and says which method it is that traps.
    trapping = within("Deoptimization::uncommon_trap")
    assert sum("inner" in names(each) for each in trapping) > 0.8 * len(trapping) > 10


@for_each()
def test_attached_with_threads(daemon, spawn, runtime):
    workload = spawn(*runtime.command("points", 3, POINTS, EVERY // 5, "threads"))
    daemon.detach(*RATE, "-p", workload.pid)
    met = finish(daemon, workload, share=SHARE / 2)
    check_whole(met)
    assert len({point["tid"] for point, _ in met}) == 3


@for_each("java")
@pytest.mark.long
def test_virtual_threads_have_their_own_frames_above_their_carriers(daemon, runtime):
    how = "virtual" if runtime.version >= 21 else "threads"
    command = runtime.command("points", 4, POINTS, EVERY, how)
    daemon.record("--", "sh", "-c", 'echo | exec "$@"', "-", *command)
    taken = [each for each in interpreters.samples(daemon) if "point" in names(each)]
    whole = [each for each in taken if not each.truncation]
    # Once it has been parked, its outer frames stay in the heap until it returns to them.
    resumed = [each for each in taken if re.search("continuation", each.frames[0].function, re.I)]
    assert len(whole) + len(resumed) > 0.95 * len(taken) > 20
    assert {each.truncation for each in resumed} <= {"app-frames"}
    assert all("run" in names(each) and "clone3" in each.frames[0].function for each in whole)
    assert how == "threads" or all("runWorker" in names(each) for each in whole)


@pytest.mark.long
@pytest.mark.parametrize("runtime", [JAVA, NODE], ids=lambda each: each.name)
def test_for_a_confined_user(runtime):
    with harness.Daemon(config=users.OPEN) as daemon:
        command = runtime.command("points", 5, POINTS, EVERY)
        check_whole(launch(daemon, command, users.client(daemon, users.ALICE), share=SHARE))


@pytest.mark.long
def test_in_a_container(daemon):
    program = ("unshare", "-mpf", "--mount-proc", "--kill-child", *JAVA.program)
    daemon.record("--", *dataclasses.replace(JAVA, program=program).command("churn", 1, 300))
    working = daemon.stacks().where(lambda frames: "Churn$Work" in ";".join(frames))
    whole = working.whole().where(lambda frames: "Churn.main" in ";".join(frames))
    assert whole.count > 0.9 * working.count > 20


@for_each()
@CAPTURES
def test_code_that_is_replaced_never_takes_another_name(daemon, runtime, capture):
    # The loop that calls each class could else have an earlier one inlined, and rightly its name.
    apart = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,*::applyAsLong"]
    flags = ["-XX:+UseSerialGC", "-Xmx32m", *apart] if runtime.language == "java" else []
    # V8 gives no sure evidence of its code, so we go by what was there at nearly that time.
    doubt = 300_000_000 if runtime.language == "javascript" else 0
    command = runtime.command("churn", 2.5, 60, flags=flags)
    runs = [
        line.split() for line in daemon.record("--capture", capture, "--", *command).splitlines()
    ]
    # Each is made as soon as the one before has ended.
    ends, named = [int(until) for _, _, until in runs], set()
    for sample in interpreters.samples(daemon):
        found = set(re.findall(r"Work\d+", " ".join(each.function for each in sample.frames)))
        first, last = (bisect.bisect(ends, sample.time_ns + by) for by in (-doubt, doubt))
        assert found <= {name for name, _, _ in runs[first : last + 1]}, sample
        named |= found
    assert len(named) > 0.5 * len(runs) > 2


@pytest.mark.parametrize("runtime", [JAVA, NODE], ids=lambda each: each.name)
def test_views(daemon, runtime):
    command = runtime.command("churn", 1.2, 300)
    daemon.record("--", *command)
    report = daemon.json("report", "--frames", "app")
    assert report["rows"][0]["language"] == runtime.language
    assert not {"[jit]", "[anon]"} & {row["module"] for row in report["rows"][:3]}
    assert "Work" in report["rows"][0]["name"]
    native = daemon.json("report", "--frames", "native")["rows"]
    assert native[0]["name"] == "[jit]"
    assert not any("Work0" in row["name"] for row in native)

    stacks = daemon.stacks()
    if runtime is NODE:
        collecting = stacks.where(lambda frames: "Heap::CollectGarbage" in ";".join(frames))
        assert collecting.through("[garbage collection]").count > 0.9 * collecting.count
    else:
        own = stacks.where(lambda frames: re.match("C[12] Compiler|VM Thread|GC Thread", frames[0]))
        started = own.where(lambda frames: "Thread::call_run" in ";".join(frames))
        assert started.whole().count > 0.8 * own.count > 0


def test_a_wait_in_java_has_its_frames(daemon, spawn):
    workload = spawn(*JAVA.command("points", 1, 1, 1))
    daemon.detach("--off-cpu", "-p", workload.pid)
    interpreters.await_frames(daemon, lambda: print("again", file=workload.stdin, flush=True))

    def has_waited():
        print("again", file=workload.stdin, flush=True)
        stacks = daemon.stacks("--event", "off-cpu").whole()
        return stacks.where(lambda frames: "Scanner.hasNextLine" in ";".join(frames)).count

    harness.wait_for(has_waited, "a wait with its frames")


def altered_jvm(directory, alter):
    home = Path(JAVA.program[0]).resolve().parents[1]
    alter(shutil.copy(home / "lib/server/libjvm.so", directory))
    script = 'mount --bind "$0" "$1" && shift && exec "$@"'
    prefix = ("unshare", "-m", "sh", "-c", script, directory / "libjvm.so")
    return dataclasses.replace(
        JAVA, program=(*prefix, home / "lib/server/libjvm.so", *JAVA.program)
    )


def set_variable(path, symbol, value):
    """Through gdb, which knows where it lies in the file."""
    subprocess.run(["gdb", "-batch", "--write", "-ex", f"set *(int *)&{symbol} = {value}", path])


def check_told(daemon, runtime, *words):
    daemon.record("--", *runtime.command("churn", 0.5, 100))
    assert not daemon.sql("SELECT * FROM frames WHERE language IS NOT NULL")
    assert daemon.value("SELECT count(*) FROM frames WHERE module = '[anon]'")
    [notice] = re.findall("Note: (.*functions that.*)", daemon.run("report").stdout)
    assert all(word in notice for word in words), notice


def test_a_stripped_jvm_gets_native_frames_and_the_cure(daemon, directory):
    runtime = altered_jvm(directory, lambda path: subprocess.run(["strip", path], check=True))
    check_told(daemon, runtime, "Java", "stripped", "PreserveFramePointer")


@pytest.mark.long
def test_an_unknown_version_gets_native_frames_and_the_cure(daemon, directory):
    symbol = "_ZN19Abstract_VM_Version17_vm_major_versionE"
    runtime = altered_jvm(directory, lambda path: set_variable(path, symbol, 18))
    check_told(daemon, runtime, "version 18", "17, 21 and 25", "later pmcd")
