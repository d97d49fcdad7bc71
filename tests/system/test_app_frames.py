"""At many random points, an application's frames equal its runtime's own backtrace."""

import dataclasses
import os

import pytest

from support import harness, interpreters, users
from support.interpreters import DEBIAN, RATE, check_whole, chosen, compare, finish, for_each
from support.interpreters import launch, names

pytestmark = pytest.mark.root
POINTS = 80
# Native code that lies between the function by_qsort and the one that it has called back.
SORTERS = {"python": "qsort", "ruby": "rb_ary_sort", "php": "zend_insert_sort"}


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
