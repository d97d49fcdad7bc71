"""pmcctl doctor, and what status says of the daemon itself."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from support.harness import Client, Daemon, as_user, build, environment, wait_for

USER = 61001


def checks(client, status=0, **options):
    rows = json.loads(client.run("doctor", "--json", status=status, **options).stdout)
    for row in rows["rows"]:
        assert row["result"] in ("ok", "warn", "fail") and row["detail"]
        assert bool(row["cure"]) == (row["result"] != "ok"), row
    return {row["check"]: row for row in rows["rows"]}


def with_result(rows, result):
    return {check for check, row in rows.items() if row["result"] == result}


TRIALS = {
    "programs": ["-e", "cpu-clock:u"],
    "whole machine": ["-e", "cpu-clock:u", "-a"],
    "kernel": ["-e", "cpu-clock:k"],
    "hardware events": ["-e", "cycles:u"],
    "tracepoints": ["-e", "sched:sched_process_exec"],
}


def assert_verdicts_hold(rows, client):
    for check, arguments in TRIALS.items():
        done = client.run("record", *arguments, "--", "true", status=None)
        works = rows[check]["result"] == "ok" or rows[check]["detail"].startswith("rings of")
        assert (done.returncode == 0) == works, (rows[check], done)


@pytest.mark.root
def test_doctor_as_root_agrees_with_what_works():
    with Daemon(config="group = 61100") as daemon:
        rows = checks(daemon)
        assert with_result(rows, "warn") <= {"hardware events", "debug files"}
        assert {"daemon", "cgroups", "names", "database", "settings", "access"} <= rows.keys()
        assert daemon.perf_descriptors() == 0 and daemon.json("list")["rows"] == []
        text = daemon.run("doctor").stdout
        assert all(row["detail"] in text for check, row in rows.items() if check != "database")
        assert_verdicts_hold(rows, daemon)


@pytest.mark.root
def test_doctor_without_a_daemon_judges_a_private_one(directory):
    user = Client("--db", directory / "pmc.db", prefix=as_user(USER), cwd=directory)
    paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    rows = checks(user, status=int(paranoid > 2))
    assert "systemctl start pmcd" in rows["daemon"]["cure"]
    assert {"daemon", "mapped files"} <= with_result(rows, "warn")
    assert rows["names"]["result"] == "ok" and not list(directory.iterdir())
    assert_verdicts_hold(rows, user)


@pytest.mark.root
def test_doctor_tells_a_refused_or_confined_user_what_to_do():
    with Daemon(config="group = 61100") as daemon:
        user = Client("--socket", daemon.socket, prefix=as_user(USER))
        [row] = [row for row in checks(user, status=1).values() if row["result"] == "fail"]
        assert "no permission" in row["detail"] and "join that group" in row["cure"]
        daemon.reload("group = 61100\nallow_users = yes")
        rows = checks(user)
        assert rows.keys() == {"daemon", "access"} and "group 61100" in rows["access"]["cure"]


def test_doctor_fails_where_the_named_daemon_is_absent(directory):
    rows = checks(Client(), status=1, env=environment(PMCD_SOCKET=str(directory / "sock")))
    assert with_result(rows, "fail") == {"daemon"} and str(directory) in rows["daemon"]["detail"]


def test_doctor_finds_a_broken_setting_before_a_restart_does():
    with Daemon(config="") as daemon:
        daemon.config_path.write_text("\nallow_users = perhaps\n")
        rows = checks(daemon, status=1)
        assert with_result(rows, "fail") == {"settings"}
        assert "pmcd.conf:2: allow_users wants yes or no" in rows["settings"]["detail"]
        daemon.config_path.write_text("")
        assert checks(daemon)["settings"]["result"] == "ok"


def test_doctor_points_at_a_database_that_was_set_aside(directory):
    with Daemon(db=directory / "odd[name].db") as daemon:
        assert "damage" not in checks(daemon)
        aside = Path(f"{daemon.db}.corrupt-20300101T000000Z")
        for suffix in ("", "-wal"):
            Path(f"{aside}{suffix}").touch()
        assert f"{aside} was set aside" in checks(daemon)["damage"]["detail"]


@pytest.mark.root
@pytest.mark.parametrize(
    "capability, check, cure",
    [("syslog", "kernel", "CAP_SYSLOG"), ("sys_ptrace", "mapped files", "CAP_SYS_PTRACE")],
)
def test_doctor_names_a_missing_capability(capability, check, cure):
    with Daemon(prefix=["setpriv", f"--bounding-set=-{capability}"]) as daemon:
        row = checks(daemon)[check]
        assert row["result"] == "warn" and cure in row["cure"]


def cpu_ns(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return sum(map(int, fields[11:15])) * 10**9 // os.sysconf("SC_CLK_TCK")


def test_status_gives_the_daemons_own_costs(daemon):
    daemon.record("--", build("ratio.c"), 100)
    daemon.run(
        "query", "WITH n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 3e5) SELECT max(i) FROM n"
    )
    family = [daemon.pid, *daemon.inspectors()]
    before = sum(map(cpu_ns, family))
    status = daemon.json("status")
    rounding = 4 * len(family) * 10**9 // os.sysconf("SC_CLK_TCK")
    assert 0 < before <= status["cpu_ns"] <= sum(map(cpu_ns, family)) + rounding
    resident = [int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in family]
    assert resident[0] / 2 < status["memory_bytes"] / os.sysconf("SC_PAGESIZE") < 2 * sum(resident)
    assert status["database_bytes"] >= daemon.db.stat().st_size
    assert 0 < status["free_bytes"] <= shutil.disk_usage(daemon.directory).total
    text = daemon.run("status").stdout
    assert "of CPU" in text and "of memory" in text and "free on its disk" in text


def test_status_adds_up_losses(daemon, spawn):
    assert daemon.json("status")["losses"] == {}
    assert "losses:     none" in daemon.run("status").stdout
    workload = spawn(build("ratio.c"), 400, "wait")
    recording = daemon.detach(
        "-p", workload.pid, "-F", 10000, "--capture", "perf", "--call-graph", "dwarf,65000"
    )
    daemon.freeze()
    workload.communicate("\n")
    os.kill(daemon.pid, signal.SIGCONT)
    wait_for(lambda: not daemon.json("status")["running"], "the end")
    stored = dict(daemon.sql("SELECT reason, sum(count) FROM losses GROUP BY reason"))
    daemon.run("delete", recording)
    assert stored["ring-full"] > 0 and daemon.json("status")["losses"] == stored
    assert "ring-full" in daemon.run("status").stdout
