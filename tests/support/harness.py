"""Runs the real programs, for the system tests and the benchmarks."""

import atexit
import contextlib
import fcntl
import functools
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NO_PMU = "this host has no hardware PMU"
BUILD = Path(os.environ.get("PMCD_BUILD", ROOT / "build"))
WORKLOADS = ROOT / "tests" / "workloads"
NOBODY = 65534
TIMEOUT = 60
# `make test-perf` sets it, to run the same tests without BPF.
CAPTURE = os.environ.get("PMCD_CAPTURE") or ("bpf" if os.geteuid() == 0 else "perf")
SANITIZER_WORDS = ("Sanitizer", "runtime error:")


@functools.cache
def scratch():
    """A directory that other users can enter, with a path short enough for sockets."""
    path = Path(tempfile.mkdtemp(prefix="pmcd-"))
    path.chmod(0o755)
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


def new_directory(mode=0o755):
    path = Path(tempfile.mkdtemp(dir=scratch()))
    path.chmod(mode)
    return path


@functools.cache
def program(name):
    """One of ours, copied to where any user can run it."""
    for each in ("pmcd", "pmcctl", name, *(path.name for path in BUILD.glob("libpmcd-heap*.so"))):
        if not (scratch() / each).exists():
            shutil.copy(BUILD / each, scratch())
    return str(scratch() / name)


@functools.cache
def build(source, *flags, compiler=None):
    """Compiles a workload as ordinary programs are: optimised, without frame pointers."""
    path = WORKLOADS / source
    output = new_directory() / path.stem
    compiler = compiler or ("g++" if path.suffix == ".cc" else "gcc")
    subprocess.run(
        [
            compiler,
            "-O2",
            "-fomit-frame-pointer",
            "-fno-optimize-sibling-calls",
            "-D_GNU_SOURCE",
            "-pthread",
            "-o",
            output,
            path,
            *flags,
        ],
        check=True,
    )
    return str(output)


def library_user():
    """A workload that links libpmcd as its pkg-config file says."""
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "pmcd"],
        text=True,
        env=environment(PKG_CONFIG_PATH=str(BUILD)),
    ).split()
    sanitizers = [f"-fsanitize={os.environ['SANITIZE']}"] if os.environ.get("SANITIZE") else []
    return build("library.c", *flags, *sanitizers, f"-Wl,-rpath,{BUILD}")


def repeats(times):
    """For a test that hunts a rare miscount. A sanitizer sees the same code in a few rounds."""
    return max(2, times // 10) if os.environ.get("SANITIZE") else times


def environment(**more):
    inherited = {k: v for k, v in os.environ.items() if k not in ("PMCD_SOCKET", "DEBUGINFOD_URLS")}
    return {**inherited, **more}


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def wait_for(condition, what, timeout=TIMEOUT / 3):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


class Client:
    """pmcctl, pointed at one daemon or file."""

    def __init__(self, *where, db=None, prefix=(), cwd=None):
        self.command = [*prefix, program("pmcctl"), *map(str, where)]
        self.db = db
        self.cwd = cwd

    def words(self, arguments):
        """A test reads the memory of no interpreter that it did not start."""
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        is_of_machine = {"-a", "-C"} & set(own) and "--only" not in own
        if (
            own[:1] in (("record",), ("top",))
            and is_of_machine
            and program("pmcctl") in self.command
        ):
            return (arguments[0], "--no-runtime-frames", *arguments[1:])
        return arguments

    def run(self, *arguments, status=0, **options):
        options.setdefault("cwd", self.cwd)
        options.setdefault("env", environment())
        done = subprocess.run(
            [*self.command, *map(os.fsdecode, map(_word, self.words(arguments)))],
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            **options,
        )
        assert not any(word in done.stderr for word in SANITIZER_WORDS), done.stderr
        assert status is None or done.returncode == status, (done.returncode, done.stderr)
        return done

    def start(self, *arguments, **options):
        return subprocess.Popen(
            [*self.command, *map(str, self.words(arguments))],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=environment(),
            **options,
        )

    def refusal(self, *arguments, status=1):
        """The one line with which a command fails."""
        done = self.run(*arguments, status=status)
        # Any recording can have skipped periods, and then begins its answers with this.
        said = re.sub(r"^pmcctl: [\d,]+ periods of this time have no sample.*\n", "", done.stderr)
        assert done.stdout == "" and said.count("\n") == 1, done
        return said

    def json(self, command, *arguments):
        return json.loads(self.run(command, "--json", *arguments).stdout)

    def record(self, *arguments, **options):
        """Samples cpu-clock unless told otherwise, and returns the command's output."""
        defaults = [] if "-e" in arguments else ["-e", "cpu-clock"]
        if "PMCD_CAPTURE" in os.environ and "--capture" not in arguments:
            defaults += ["--capture", CAPTURE]
        return self.run("record", *defaults, *arguments, **options).stdout

    def detach(self, *arguments):
        return int(self.record("--detach", *arguments))

    def rows(self, *arguments):
        return {row["name"]: row for row in self.json("report", *arguments)["rows"]}

    def stacks(self, *arguments):
        lines = self.run("export", "--format", "folded", *arguments).stdout.split("\n")[:-1]
        return Stacks(
            (text.split(";"), int(count)) for text, count in (line.rsplit(" ", 1) for line in lines)
        )

    def sql(self, statement, *values):
        """Reads the file directly, as any SQLite program would."""
        connection = sqlite3.connect(f"file:{self.db}?mode=ro", uri=True)
        try:
            return connection.execute(statement, values).fetchall()
        finally:
            connection.close()

    def value(self, statement, *values):
        [(value,)] = self.sql(statement, *values)
        return value


def _word(argument):
    return argument if isinstance(argument, bytes) else str(argument)


class Stacks(list):
    """Pairs of frames, from the thread's name to the leaf, and a count."""

    @property
    def count(self):
        return sum(count for _, count in self)

    def where(self, condition):
        return Stacks(pair for pair in self if condition(pair[0]))

    def through(self, *chain):
        """Those in which these frames follow each other directly."""
        chain = list(chain)
        return self.where(
            lambda frames: any(frames[at : at + len(chain)] == chain for at in range(len(frames)))
        )

    def whole(self):
        return self.where(lambda frames: frames[1] != "[truncated]")

    def in_user_space(self):
        return self.where(lambda frames: not frames[-1].endswith("_[k]"))


class Daemon(Client):
    def __init__(self, prefix=(), directory=None, arguments=(), config=None, db=None, wait=True):
        self.directory = directory or new_directory(0o777)
        self.socket = self.directory / "sock"
        super().__init__("--socket", self.socket, db=db or self.directory / "pmc.db")
        self.log_path = self.directory / "log"
        self.config_path = self.directory / "pmcd.conf"
        # Always some file, so that the machine's own never affects a test.
        if "--config" not in arguments:
            self.config_path.write_bytes(os.fsencode(config or ""))
            arguments = ("--config", self.config_path, *arguments)
        self.again = functools.partial(Daemon, prefix, self.directory, arguments, db=db)
        with open(self.log_path, "a") as log:
            self.process = subprocess.Popen(
                [*prefix, program("pmcd"), "--socket", self.socket, "--db", self.db, *arguments],
                stderr=log,
                stdin=subprocess.DEVNULL,
                env=environment(),
            )
        self.pid = self.process.pid
        if wait:
            self.pid = wait_for(self.peer, "the daemon to listen")
            self.run("status")

    def peer(self):
        assert self.process.poll() is None, self.log
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(self.socket)) == 0:
                return probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
        return None

    @property
    def log(self):
        return self.log_path.read_text()

    def reload(self, config):
        """Gives the daemon other settings, and returns the line that takes or refuses them."""
        known = len(self.log)
        self.config_path.write_bytes(os.fsencode(config))
        os.kill(self.pid, signal.SIGHUP)
        verdict = re.compile(r"^.*(reloaded |the settings stay as they were).*\n", re.MULTILINE)
        return wait_for(lambda: verdict.search(self.log[known:]), "the reload")[0]

    def perf_descriptors(self):
        found = subprocess.run(["ls", "-l", f"/proc/{self.pid}/fd"], capture_output=True, text=True)
        return found.stdout.count("[perf_event]")

    def ring_bytes(self):
        lines = Path(f"/proc/{self.pid}/maps").read_text().splitlines()
        spans = (line.split()[0].split("-") for line in lines if "[perf_event]" in line)
        return sum(int(end, 16) - int(start, 16) for start, end in spans)

    def inspectors(self):
        """The two that stay. On a loaded machine more may have been started for a moment."""
        wait_for(lambda: len(children(self.pid)) <= 2, "further inspectors to end", TIMEOUT)
        return children(self.pid)

    def freeze(self):
        """Until `thaw`. Its other threads run on until one of them has met the signal."""

        def has_stopped(task):
            try:
                return (task / "stat").read_text().rpartition(") ")[2][:1] in "TtZX"
            except OSError:
                return True

        os.kill(self.pid, signal.SIGSTOP)
        tasks = Path(f"/proc/{self.pid}/task")
        wait_for(lambda: all(map(has_stopped, tasks.iterdir())), "the daemon to stop")

    def thaw(self):
        os.kill(self.pid, signal.SIGCONT)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        self.process.wait()

    def close(self):
        if self.process.poll() is not None:
            assert not any(word in self.log for word in SANITIZER_WORDS), self.log
            return
        os.kill(self.pid, signal.SIGCONT)
        os.kill(self.pid, signal.SIGTERM)
        try:
            assert self.process.wait(TIMEOUT) == 0, self.log
        finally:
            if self.process.poll() is None:
                self.kill()
        assert not any(word in self.log for word in SANITIZER_WORDS), self.log

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(self.log, file=sys.stderr)
        self.close()


def cgroup_root():
    paths = map(Path, ("/sys/fs/cgroup/unified", "/sys/fs/cgroup"))
    return next(path for path in paths if (path / "cgroup.controllers").exists())


def children(pid):
    """It starts no process, which a profiler would have to follow."""
    found = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
    return sorted(found)


def release(number):
    """The directory of an earlier release's programs, which are built from git on first use."""
    path = ROOT / "build" / f"release-{number}"
    path.parent.mkdir(exist_ok=True)
    with open(path.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Our own make's variables must not reach this one.
        plain = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "SANITIZE"))}
        subprocess.run(["make", "-s", "-C", ROOT, path.relative_to(ROOT)], check=True, env=plain)
    return path


def failed_start(socket, db):
    done = subprocess.run(
        [program("pmcd"), "--socket", socket, "--db", db],
        capture_output=True,
        text=True,
        timeout=30,
    )
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done
    return done.stderr
