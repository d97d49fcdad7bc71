"""Debian's PostgreSQL and nginx on loopback, each with its usual load."""

import collections
import contextlib
import os
import shutil
import socket
import subprocess
import time

from support.clickhouse import reserve_port
from support.harness import NOBODY, ROOT, as_user, children, new_directory, wait_for
from support.users import own_uid


class Server(collections.namedtuple("Server", "pid name load")):
    """No other process has its program's name, or its user."""

    @property
    def targets(self):
        return (("--under", self.pid), ("-p", self.name), ("-u", own_uid(), "-F", 999))


def unpacked():
    """A copy that its user can reach."""
    return shutil.copytree(ROOT / "build/servers", new_directory() / "root", symlinks=True)


def renamed(program):
    return program.rename(program.with_name(f"{program.name}{os.getpid()}"))


@contextlib.contextmanager
def running(*command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), cwd="/", **quiet) as process:
        try:
            yield process
            assert process.poll() is None, f"{command} has ended"
        finally:
            process.terminate()


@contextlib.contextmanager
def postgres():
    [programs] = unpacked().glob("usr/lib/postgresql/*/bin")
    data = new_directory(0o777) / "data"

    def command(name, *arguments):
        return [*as_user(NOBODY), programs / name, *map(str, arguments)]

    def run(*words, check=True):
        return subprocess.run(command(*words), cwd="/", capture_output=True, check=check)

    run("initdb", "--no-sync", "--no-locale", "--auth=trust", "-U", "postgres", data)
    # It looks for itself under its usual name.
    program = shutil.copy(programs / "postgres", programs / f"postgres{os.getpid()}")
    settings = (
        "-c",
        "listen_addresses=",
        "-c",
        "fsync=off",
        "-c",
        "jit=off",
        "-c",
        "autovacuum=off",
    )
    subprocess.run(["chown", "-R", str(own_uid()), data], check=True)
    with running(*as_user(own_uid()), program, "-D", data, "-k", data.parent, *settings) as server:
        where = ("-h", data.parent, "-U", "postgres", "postgres")
        wait_for(lambda: run("pgbench", "-i", *where, check=False).returncode == 0, "PostgreSQL")
        yield Server(server.pid, program.name, command("pgbench", "-c", 4, "-T", 600, *where))


@contextlib.contextmanager
def nginx():
    program, home = renamed(unpacked() / "usr/sbin/nginx"), new_directory(0o777)
    shutil.copy(ROOT / "docs/architecture.md", home / "index.html")
    with reserve_port() as holder:
        address = holder.getsockname()
        drafts = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (home / "nginx.conf").write_text(
            f"""daemon off; worker_processes 2; pid pid; events {{}}
            http {{ access_log off; gzip on; {"".join(f"{k}_temp_path {k};" for k in drafts)}
                server {{ listen {address[0]}:{address[1]}; root {home}; }} }}"""
        )
        command = (*as_user(own_uid()), program, "-p", home, "-e", "stderr", "-c", "nginx.conf")
        with running(*command) as server:
            wait_for(lambda: len(children(server.pid)) == 2, "nginx's workers")
            socket.create_connection(address).close()
            url = f"http://{address[0]}:{address[1]}/"
            yield Server(
                server.pid, program.name, ["wrk", "-t1", "-d600", "-HAccept-Encoding: gzip", url]
            )


def cpu_ns(pids):
    return {pid: time.clock_gettime_ns((~pid << 3) | 2) for pid in pids}


def attach(daemon, server, target, seconds):
    """Records it under load. Returns the recording, and by pid the CPU time used and sampled."""
    with running(*server.load):
        time.sleep(1)
        recording = daemon.detach(*target)
        pids = [server.pid, *children(server.pid)]
        since, before = time.time(), cpu_ns(pids)
        time.sleep(seconds)
        until, after = time.time(), cpu_ns(pids)
        daemon.run("stop", recording)
    window = ("--since", f"@{since:.6f}", "--until", f"@{until:.6f}")
    rows = daemon.json("report", recording, "--by", "process", *window)["rows"]
    used = {pid: after[pid] - before[pid] for pid in pids}
    return recording, used, {row["pid"]: row["self"] for row in rows}
