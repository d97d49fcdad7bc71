"""At many random points, an application's frames equal its runtime's own backtrace."""

import dataclasses
import os
import subprocess

import pytest

from support import harness, interpreters, users
from support.interpreters import DEBIAN, chosen, compare, for_each, names

pytestmark = pytest.mark.root
RATE = ("-F", 1999)
POINTS = 80
# Native code that lies between the function by_qsort and the one that it has called back.
SORTERS = {"python": "qsort", "ruby": "rb_ary_sort", "php": "zend_insert_sort"}


def finish(daemon, workload):
    """Takes a workload that is ready, and returns the points at which it has samples."""

    def poke():
        print("again", file=workload.stdin, flush=True)
        assert workload.stdout.readline() == "ready\n"

    interpreters.await_frames(daemon, poke)
    output = workload.communicate("\n", timeout=harness.TIMEOUT)[0]
    daemon.run("stop", status=None)
    harness.wait_for(lambda: daemon.value("SELECT state FROM recordings") == "stopped", "the end")
    assert daemon.sql("SELECT capture FROM recordings") == [("bpf",)]
    return compare(daemon, output)


def launch(daemon, command, client=None):
    workload = (client or daemon).start(
        "record", "-e", "cpu-clock", *RATE, "--", *command, stdin=subprocess.PIPE
    )
    assert workload.stdout.readline() == "ready\n", workload.stderr.read()
    return finish(daemon, workload)


def check_whole(met):
    taken = [sample for _, found in met for sample in found]
    assert sum(not sample.truncation for sample in taken) > 0.95 * len(taken)
    return taken


@for_each(chosen())
def test_launched(daemon, interpreter):
    taken = check_whole(launch(daemon, interpreter.command("points", 1, POINTS)))
    # A fiber's callers are on another native stack.
    sorting = [sample for sample in taken if "by_qsort" in names(sample) and not sample.truncation]
    sorting = [sample for sample in sorting if "by_fiber" not in names(sample)]
    assert sorting
    for sample in sorting:
        functions = [frame.function for frame in sample.frames]
        caller = next(at for at, name in enumerate(functions) if name.endswith("by_qsort"))
        callee = next(at for at, name in enumerate(functions) if at > caller and "go_on" in name)
        between = [frame for frame in sample.frames[caller:callee] if not frame.language]
        assert any(SORTERS[interpreter.language] in frame.function for frame in between)


@for_each([each for each in chosen("python", "ruby") if not each.is_contained])
def test_attached_with_threads(daemon, spawn, interpreter):
    workload = spawn(*interpreter.command("points", 2, 2 * POINTS, "threads"))
    daemon.detach(*RATE, "-p", workload.pid)
    met = finish(daemon, workload)
    check_whole(met)
    assert len({point["tid"] for point, _ in met}) == 4


@for_each(DEBIAN.values())
def test_a_forked_worker_on_the_whole_machine(daemon, spawn, directory, interpreter):
    """It also has a name that tells nothing of what it is."""
    link = directory / f"app{os.getpid()}"
    link.symlink_to(interpreter.program[0])
    renamed = dataclasses.replace(interpreter, program=(link,))
    workload = spawn(*renamed.command("points", 3, POINTS, "fork"))
    daemon.detach(*RATE, "-a", "--only", link.name)
    met = finish(daemon, workload)
    assert {point["tid"] for point, _ in met} != {workload.pid}


def test_in_a_container_under_another_name(daemon, directory):
    """The copy is recognised by what it holds, and is gone from its path once it runs."""
    script = 'mount -t tmpfs none "$0" && cp /usr/bin/python3 "$0/app" && exec "$0/app" "$@"'
    program = ("unshare", "-mpf", "--mount-proc", "--kill-child", "sh", "-c", script, directory)
    contained = dataclasses.replace(DEBIAN["python"], program=program)
    check_whole(launch(daemon, contained.command("points", 4, POINTS)))


def test_a_confined_user_has_frames_too():
    with harness.Daemon(config=users.OPEN) as daemon:
        command = DEBIAN["python"].command("points", 5, POINTS)
        check_whole(launch(daemon, command, users.client(daemon, users.ALICE)))


JITS = {
    "ruby": ["--yjit"],
    "php": ["-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=16M"],
}


@pytest.mark.parametrize("language", JITS)
def test_with_a_jit(daemon, language):
    launch(daemon, DEBIAN[language].command("points", 6, POINTS, flags=JITS[language]))


@pytest.mark.parametrize("opcache", [0, 1])
def test_php_fpm(daemon, spawn, directory, opcache):
    """Without opcache, each request compiles the script anew and frees it at its end."""
    with interpreters.php_fpm(directory, f"-dopcache.enable={opcache}") as server:
        daemon.detach(*RATE, "-p", ",".join(map(str, [server.pid, *harness.children(server.pid)])))
        script = interpreters.scripts() / "points.php"
        interpreters.await_frames(daemon, lambda: server.request(script, "seed=0&count=20"))
        output = "".join(server.request(script, f"seed={seed}&count=40") for seed in (1, 2, 3))
        daemon.run("stop")
    check_whole(compare(daemon, output))
