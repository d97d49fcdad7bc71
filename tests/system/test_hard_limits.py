"""What gives way under the system's limits is said and stored; the inspectors keep to theirs."""

import contextlib
import json
import os
import re
from pathlib import Path

import pytest

from support.hard_cases import chain, check_chain
from support.harness import NOBODY, Client, Daemon, as_user

# The kernel's allowance for rings is per user, so this is one that runs nothing else.
ORDINARY = 61234


def check_said_and_stored(daemon, said, words):
    [notice] = [
        notice
        for notice in json.loads(daemon.value("SELECT notices FROM recordings"))
        if words in notice
    ]
    assert notice in said and notice in daemon.run("report").stdout
    assert notice in daemon.json("report")["notices"]
    return notice


@pytest.mark.root
def test_little_locked_memory_gives_smaller_rings():
    with Daemon(prefix=["prlimit", "--memlock=65536", *as_user(ORDINARY)]) as daemon:
        user = Client("--socket", daemon.socket, prefix=as_user(ORDINARY), cwd="/")
        said = user.run("record", "-e", "cpu-clock", "--", chain(), 300).stderr
        assert "ulimit -l" in check_said_and_stored(daemon, said, "locked memory")
        [(taken, samples, lost)] = daemon.sql("SELECT taken, samples, lost FROM recordings")
        assert taken == samples + lost and taken > 100
        # Such a ring holds a few samples, so a loaded machine loses most.
        assert daemon.stacks().through("main", "outer", "spin_a").whole().count > 0


@pytest.mark.parametrize("most", [12, 15, 19, 32])
def test_too_few_descriptors_to_work_with_are_named_with_the_cure(tmp_path, most):
    cramped = Client("--db", tmp_path / "own.db", prefix=["prlimit", f"--nofile={most}"])
    said = cramped.run("record", "-e", "cpu-clock", "--", "true", status=None)
    assert said.returncode != 0
    assert "too few descriptors" in said.stderr and "ulimit -n" in said.stderr


def test_a_rate_above_the_kernels_limit_is_lowered(daemon):
    limit = int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
    said = daemon.run(
        "record", "-e", "cpu-clock", "-F", limit + 1, "--call-graph", "none", "--", chain(), 20
    ).stderr
    notice = check_said_and_stored(daemon, said, "perf_event_max_sample_rate")
    frequency = daemon.value("SELECT frequency FROM events")
    assert 0 < frequency <= limit and f"{frequency} Hz" in notice
    # A timer this fast can overrun, and then a sample weighs several periods.
    assert daemon.sql("SELECT DISTINCT weight % ? FROM samples", 10**9 // frequency) == [(0,)]
    assert daemon.rows()["spin_a"]["samples"] > 0


@pytest.mark.root
def test_the_inspectors_are_contained(daemon):
    daemon.record("--", chain())
    check_chain(daemon.stacks())
    assert len(daemon.inspectors()) == 2
    for pid in daemon.inspectors():
        proc = Path(f"/proc/{pid}")
        status = {
            key: value.split()
            for key, value in (
                line.split(":", 1) for line in (proc / "status").read_text().splitlines()
            )
        }
        assert status["Uid"] == status["Gid"] == [str(NOBODY)] * 4 and status["Groups"] == []
        for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb"):
            assert int(status[f"Cap{kind}"][0], 16) == 0
        assert (status["Seccomp"], status["NoNewPrivs"]) == (["2"], ["1"])
        # /proc gives the files of a process that is not dumpable to root.
        assert (proc / "mem").stat().st_uid == 0

        hard = dict(re.findall(r"Max (.*?)  +\S+ +(\S+)", (proc / "limits").read_text()))
        assert hard["core file size"] == "0" and int(hard["open files"]) <= 512
        # A sanitizer's shadow memory would not fit.
        assert os.environ.get("SANITIZE") or int(hard["data size"]) <= 4 << 30
        held = []
        for link in (proc / "fd").iterdir():
            # It may just be closing the files of the recording that has ended.
            with contextlib.suppress(FileNotFoundError):
                held.append(os.readlink(link))
        assert not [name for name in held if "perf_event" in name or "pmc.db" in name]
        assert sum(name.startswith("socket:") for name in held) == 1
