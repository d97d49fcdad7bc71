"""Real programs as Debian ships them, and a judge of stacks that trusts neither profiler."""

import contextlib
import functools
import re
import struct
import subprocess
from pathlib import Path

from support.harness import ROOT, WORKLOADS, environment, new_directory, wait_for

ENTRY_NAMES = {
    "_start",
    "_dl_start_user",
    "clone",
    "clone3",
    "__clone",
    "__clone3",
    "thread_start",
    # Go starts goroutines at the first, and its threads' own stacks at the others.
    *(
        f"runtime.{name}"
        for name in ("goexit", "mstart", "rt0_go", "mcall", "morestack", "systemstack")
    ),
}
ENTRY_CODE_BYTES = 96


def commands(scale):
    """At scale 1, each takes five to ten seconds."""
    compiler = [
        "/usr/bin/g++",
        "-O2",
        "-c",
        "-o",
        "/dev/null",
        str(WORKLOADS / "templates.cc"),
        *(["-fsyntax-only"] if scale < 1 else []),
    ]
    return {
        "sqlite3": [
            "/usr/bin/sqlite3",
            "-cmd",
            f".parameter set @rows {int(1000000 * scale)}",
            ":memory:",
            f".read {WORKLOADS / 'orders.sql'}",
        ],
        "g++": [*compiler, "-DCOPIES=1"],
        "g++, large file": [*compiler, "-DCOPIES=8"],
        "python3": ["/usr/bin/python3", str(WORKLOADS / "records.py"), str(int(250 * scale))],
    }


@functools.cache
def entry_offset(path):
    """Where in the file a 64-bit ELF program starts, or None."""
    try:
        with open(path, "rb") as file:
            head = file.read(4096)
    except OSError:
        return None
    entry, table = struct.unpack_from("<QQ", head, 24)
    for index in range(struct.unpack_from("<H", head, 56)[0]):
        kind, _, offset, address, _, size = struct.unpack_from("<IIQQQQ", head, table + 56 * index)
        if kind == 1 and address <= entry < address + size:
            return entry - address + offset
    return None


def is_entry(name, path, offset):
    start = entry_offset(path) if path and offset is not None else None
    return name in ENTRY_NAMES or (start is not None and 0 <= offset - start < ENTRY_CODE_BYTES)


def reaching_entry(client, stacks):
    """Those of pmcd's stacks whose outermost frame is where a program or a thread begins."""
    paths = {Path(path).name: path for (path,) in client.sql("SELECT DISTINCT path FROM mappings")}

    def reaches(frames):
        unnamed = re.fullmatch(r"(.*)\+0x([0-9a-f]+)", frames[1])
        if unnamed:
            return is_entry(None, paths.get(unnamed[1]), int(unnamed[2], 16))
        return frames[1].removesuffix(".abi0") in ENTRY_NAMES

    return stacks.where(reaches)


@functools.cache
def rust_words():
    output = new_directory() / "words"
    subprocess.run(["/usr/bin/rustc", "-O", "-g", "-o", output, WORKLOADS / "words.rs"], check=True)
    return output


@functools.cache
def go_words(*flags):
    output = new_directory() / "words"
    subprocess.run(
        ["/usr/bin/go", "build", *flags, "-o", output, WORKLOADS / "words.go"],
        check=True,
        env=environment(GOCACHE=str(ROOT / "build/go-cache"), GOFLAGS="", GO111MODULE="off"),
    )
    return output


@contextlib.contextmanager
def redis():
    """The pid of a fresh server, and a command that keeps it busy for some seconds."""
    socket = new_directory() / "redis"
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    load = "-q -n 200000 -P 8 -r 100000 -t set,get,lpush,lpop,sadd,hset,zadd,lrange_100,mset"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=socket.parent) as server:
        try:
            wait_for(socket.exists, "redis to listen")
            yield server.pid, ["redis-benchmark", "-s", socket, *load.split()]
        finally:
            server.terminate()


def node(ms):
    return [
        "node",
        "--perf-basic-prof",
        "--interpreted-frames-native-stack",
        WORKLOADS / "hot.js",
        ms,
    ]


@functools.cache
def java(ms):
    classes = new_directory()
    subprocess.run(["javac", "-d", classes, WORKLOADS / "Hot.java"], check=True)
    return [
        "java",
        "-XX:+PreserveFramePointer",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+DumpPerfMapAtExit",
        "-cp",
        classes,
        "Hot",
        ms,
    ]


def named_jit_share(client):
    """Of the samples whose leaf is generated code."""
    return client.value(
        """SELECT avg(k.module = '[jit]') FROM samples s JOIN stacks k ON k.id = s.stack_id
                           WHERE k.module IN ('[jit]', '[anon]')"""
    )


def remove_perf_maps(client):
    """Those of the processes in a recording of our own workloads."""
    for (pid,) in client.sql("SELECT DISTINCT pid FROM processes"):
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
