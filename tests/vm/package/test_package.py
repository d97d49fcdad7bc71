"""The Debian package, under systemd on Debian's own kernel."""

import re

import pytest

from support import interpreters
from support.causes import check_causes
from support.guest import START, wait_until

CONFIG = "/etc/pmcd/pmcd.conf"
DB = "/var/lib/pmcd/pmc.db"
SECOND = 10**9
HOUR = 3600 * SECOND
SPINNING = f"{START};work;(three_parts|one_part)"


def as_user(name):
    return f"setpriv --reuid={name} --regid={name} --init-groups"


ALICE, BOB, MEMBER = map(as_user, ("alice", "bob", "carol"))


def unit(guest, name="pmcd"):
    return dict(line.split("=", 1) for line in guest.run(f"systemctl show {name}").out.splitlines())


@pytest.fixture
def configure(guest):
    """Writes the settings, and puts the sample back after the test."""
    guest.run(f"cp {CONFIG} /root/sample")
    yield lambda text: guest.run(f"printf '{text}' >{CONFIG}")
    guest.run(f"cp /root/sample {CONFIG}; systemctl reload-or-restart pmcd")


def test_the_service_runs_as_installed(guest):
    guest.run("systemctl start pmcd")
    shown, status = unit(guest), guest.json("pmcctl status --json")
    assert (shown["ActiveState"], shown["UnitFileState"]) == ("active", "enabled")
    assert (status["pid"], status["tracking"]) == (int(shown["MainPID"]), "connector")
    assert guest.run(f"stat -c %U /proc/{status['pid']}").out == "pmcd"
    assert guest.run("dpkg-query -W -f '${Version}' pmcd").out == status["version"]
    assert guest.run("cat /proc/sys/kernel/perf_event_paranoid").out == "3"
    checks = guest.json("pmcctl doctor --json")["rows"]
    assert checks and "fail" not in {row["result"] for row in checks}


def test_the_security_score_is_at_most_4(guest):
    said = guest.run("systemd-analyze security pmcd").out
    assert float(re.search(r"exposure level for pmcd.service: ([\d.]+)", said)[1]) <= 4.0


def test_the_sandbox_leaves_stacks_whole_and_named(guest):
    guest.run(
        f"""cd /usr/local/bin
        install -m 700 -o alice ratio /tmp/in-tmp
        install -m 700 -o alice ratio /home/alice/at-home
        install -m 700 -o alice -t /home/alice inlined inlined.debug visit libvisited.so
        cp jit private-tmp
        cd /
        coproc {ALICE} /home/alice/visit /home/alice/libvisited.so
        read -r pid <&"${{COPROC[0]}}"
        trap 'kill $pid' EXIT
        pmcctl record -a -F 99 --no-idle --name machine --detach
        umask 077
        {ALICE} sh -ec '/tmp/in-tmp 400; /home/alice/at-home 400; /home/alice/inlined 400; jit now'
        systemd-run -q -p Type=oneshot -p DynamicUser=yes /usr/local/bin/private-tmp now
        pmcctl stop machine"""
    )
    stacks = guest.stacks("machine")
    generated = f"{START};(first [^;]*;called_by_first|second;called_by_second)"
    for comm, frames in [
        ("in-tmp", SPINNING),
        ("at-home", SPINNING),
        ("inlined", f"{START};outer;middle;innermost"),
        ("visit", f"{START};visited"),
        ("jit", generated),
        ("private-tmp", generated),
    ]:
        assert stacks.matching(f"^{comm};{frames}").total() >= 10, stacks.matching(f"^{comm};")


def test_the_sandbox_lets_bpf_and_interpreters_work(guest):
    command = f"{ALICE} python3 -B /usr/local/app/points.py 1 16 threads"
    interpreters.compare_in_guest(guest, command)
    guest.run("pmcctl record -F 49 -- deep filled 200 1000")
    assert guest.stacks().matching(f"^deep;{START};filled(;descend){{200}};bottom")


def test_the_sandbox_lets_waits_calls_probes_and_the_heap_be_traced(guest):
    check_causes(guest)


def test_files_are_read_by_inspectors_that_have_no_privilege(guest):
    guest.run("pmcctl record -- ratio 100")
    script = "for p in $(</sys/fs/cgroup/system.slice/pmcd.service/cgroup.procs); do {}; done"
    said = guest.run(script.format("cat /proc/$p/status")).out
    inspectors = [part for part in said.split("Name:\t") if part.startswith("pmcd-inspect")]
    assert inspectors
    for status in inspectors:
        assert "Uid:\t65534\t65534\t65534\t65534" in status
        assert re.findall(r"Cap(?:Prm|Eff|Amb):\t(\w+)", status) == ["0" * 16] * 3


def test_tracepoints_kernel_names_and_exit_codes(guest):
    dd = "dd if=/dev/zero of=/dev/null count=50"
    guest.run(f"pmcctl record -e syscalls:sys_enter_write -c 1 -- sh -c '{dd}; exit 0'")
    assert guest.stacks().matching(r"^dd;dd\+0x\w+;__libc_start_main;.*;_*write").total() >= 50
    guest.run(f"pmcctl record -F 199 -- sh -c '{ALICE} {dd}0 bs=1M; sh -c \"exit 7\"; exit 0'")
    pattern = r"__libc_start_main;.*;read;entry_SYSCALL_64\w*_\[k\];.*;vfs_read_\[k\]"
    assert guest.stacks("--comm dd").matching(pattern).total() >= 5
    assert 7 in [row["exit_code"] for row in guest.json("pmcctl ps --json")["rows"]]


def test_a_unit_is_a_target(guest):
    guest.run(
        """systemd-run -q --unit busy -p Type=exec -p DynamicUser=yes ratio -1
        trap 'systemctl stop busy' EXIT
        pmcctl record -G busy -- sh -c 'cp /usr/local/bin/ratio outsider; ./outsider 600'"""
    )
    stacks = guest.stacks()
    assert stacks.matching(f"^ratio;{SPINNING}").total() >= 10
    assert stacks == stacks.matching("^ratio;")


class History:
    """A persistent recording, in which each phase is a program with a name of its own."""

    def __init__(self, guest):
        self.guest = guest
        self.windows = {}
        self.id = int(guest.run("pmcctl record -a -F 49 --no-idle --detach --persist").out)

    def phase(self, name):
        """On the second CPU, which a suspend takes offline."""
        spin = f"taskset -c 1 ./{name} 400 >/dev/null"
        self.windows[name] = self.guest.run(
            f"cp /usr/local/bin/ratio {name}; date +%s.%N; {spin}; date +%s.%N"
        ).out.split()

    def await_rows(self, rows, least=1):
        """From the file itself, since a client would start the daemon."""
        count = f"SELECT count(*) >= {least} FROM {rows} AND recording_id = {self.id}"
        wait_until(self.guest, f'sqlite3 -readonly {DB} "{count}" | grep -q 1')

    def await_resumption(self, times):
        """The daemon answers before it has read /proc and measures again."""
        self.await_rows("gaps WHERE reason = 'paused'", times)

    def check(self):
        """Each phase is in its own window, all of it, and in no other."""
        everything = self.guest.stacks(self.id)
        for name, (since, until) in self.windows.items():
            within = self.guest.stacks(f"{self.id} --since @{since} --until @{until}")
            assert {stack.split(";")[0] for stack in within} & set(self.windows) == {name}
            spinning = f"^{name};{SPINNING}"
            assert within.matching(spinning).total() == everything.matching(spinning).total() >= 5

    def state(self):
        return self.guest.sql(f"SELECT state FROM recordings WHERE id = {self.id}")[0]["state"]

    def gaps(self, reason):
        where = f"recording_id = {self.id} AND reason = '{reason}'"
        rows = self.guest.sql(f"SELECT end_ns - start_ns AS ns FROM gaps WHERE {where}")
        return sorted(row["ns"] for row in rows)

    def stop(self):
        self.guest.run(f"pmcctl stop {self.id}")


@pytest.fixture
def history(guest):
    history = History(guest)
    yield history
    guest.run(f"pmcctl stop {history.id}", status=None)


def test_a_persistent_recording_resumes_after_restart_and_reboot(guest, history):
    history.phase("first")
    guest.run("systemctl restart pmcd")
    history.await_resumption(1)
    history.phase("restarted")
    boot = guest.run("cat /proc/sys/kernel/random/boot_id").out
    guest.reboot()
    # No client has connected yet, so it is the boot that has resumed it.
    history.await_resumption(2)
    history.phase("rebooted")
    assert guest.run("cat /proc/sys/kernel/random/boot_id").out != boot
    assert history.state() == "running"
    history.stop()
    history.check()
    restart, reboot = history.gaps("paused")
    since, until = history.windows["first"][0], history.windows["rebooted"][1]
    report = guest.json(f"pmcctl report --json {history.id} --since @{since} --until @{until}")
    assert report["gap_ns"] == restart + reboot and restart > 0

    guest.run("systemctl restart pmcd")
    assert history.state() == "stopped"
    assert guest.run("cat /proc/sys/kernel/perf_event_paranoid").out == "3"


def test_windows_are_right_across_clock_steps(guest, history):
    history.phase("first")
    for name, step in [("ahead", "+2"), ("behind", "-3"), ("again", "+1")]:
        guest.run(f"date -s '{step} hours'")
        history.phase(name)
    history.stop()
    history.check()
    assert history.gaps("clock-step") == pytest.approx([-3 * HOUR, HOUR, 2 * HOUR], abs=5 * SECOND)


def test_windows_are_right_across_suspend(guest, history):
    history.phase("first")
    asleep = "cat /sys/power/suspend_stats/success"
    assert guest.run(f"{asleep}; rtcwake -m mem -s 5 >&2; {asleep}").out.split() == ["0", "1"]
    history.phase("awake")
    history.stop()
    history.check()
    [slept] = history.gaps("suspend")
    between = float(history.windows["awake"][0]) - float(history.windows["first"][1])
    assert SECOND < slept < between * SECOND


def test_a_client_starts_the_stopped_service(guest):
    for _ in range(2):
        guest.run("systemctl stop pmcd")
        assert unit(guest)["ActiveState"] == "inactive"
        assert guest.run("stat -c '%F %a' /run/pmcd/pmcd.sock").out == "socket 666"
        assert guest.json("pmcctl status --json")["pid"] == int(unit(guest)["MainPID"])


def test_reload_takes_a_good_file_and_refuses_a_bad_one(guest, configure):
    pid = guest.json("pmcctl status --json")["pid"]
    configure("max_size = 1G\\n")
    guest.run("systemctl reload pmcd")
    wait_until(guest, f"[[ $(pmcctl status --json) == *{1 << 30}* ]]")
    configure("max_size = 3G\\nmax_age = soon\\n")
    guest.run("systemctl reload pmcd", status=1)
    wait_until(guest, f"[[ $(journalctl -t pmcd) == *{CONFIG}:2:* ]]")
    status = guest.json("pmcctl status --json")
    assert (status["pid"], status["max_size_bytes"]) == (pid, 1 << 30)


def test_clients_fail_while_it_cannot_start_and_it_keeps_trying(guest, configure):
    configure("nonsense\\n")
    guest.run("systemctl restart pmcd", status=1)
    guest.run("timeout 60 pmcctl status", status=1)
    configure("")
    wait_until(guest, "systemctl -q is-active pmcd")
    guest.run("pmcctl status")


@pytest.fixture
def short_watchdog(guest):
    assert unit(guest)["WatchdogUSec"] == "1min"
    sooner = "/run/systemd/system/pmcd.service.d/sooner.conf"
    restart = "systemctl daemon-reload; systemctl restart pmcd"
    guest.run(
        f"printf '[Service]\\nWatchdogSec=5' | install -Dm 644 /dev/stdin {sooner}; {restart}"
    )
    yield
    guest.run(f"rm {sooner}; {restart}")


def test_the_watchdog_replaces_a_frozen_daemon_without_a_core_dump(guest, short_watchdog, history):
    pid = unit(guest)["MainPID"]
    history.phase("first")
    guest.run("sleep 5")
    history.await_rows("samples WHERE comm = 'first'", 10)
    assert unit(guest)["MainPID"] == pid, "a sound daemon was replaced"
    guest.run(f"kill -STOP {pid}")
    wait_until(guest, f"[[ ! -e /proc/{pid} ]] && systemctl -q is-active pmcd")
    history.await_resumption(1)
    history.phase("replaced")
    history.stop()
    history.check()
    log = guest.run("journalctl -b -u pmcd -o cat").out
    assert "Watchdog timeout" in log and "code=killed, status=9/KILL" in log
    assert "code=dumped" not in log


def test_the_group_reads_the_database_running_stopped_and_killed(guest):
    guest.run(f"{MEMBER} pmcctl record -a --name members -- ratio 200")
    count = "SELECT count(*) FROM samples JOIN recordings r ON r.id = recording_id "
    count += "WHERE name = 'members'"
    [samples] = guest.sql(count)[0].values()
    assert samples > 0

    def check():
        assert int(guest.run(f'{MEMBER} sqlite3 {DB} "{count}"').out) == samples
        assert guest.json(f"{MEMBER} pmcctl --db {DB} report --json members")["samples"] == samples
        assert guest.run(f"stat -c '%a %G' {DB}{{,-wal,-shm}}").out.splitlines() == ["640 pmcd"] * 3
        assert "denied" in guest.run(f"{ALICE} head -c 1 {DB}", status=1).err

    check()
    guest.run(f"kill -KILL {unit(guest)['MainPID']}; systemctl stop pmcd")
    assert unit(guest)["ExecMainStatus"] == "9"
    check()
    guest.run("systemctl start pmcd; systemctl stop pmcd")
    check()
    assert unit(guest)["ActiveState"] == "inactive"
    guest.run("systemctl start pmcd")


def test_other_users_measure_their_own_processes_once_allowed(guest, configure):
    record = f"{ALICE} pmcctl record -F 199 --name hers -- ratio 300"
    assert "no permission" in guest.run(record, status=1).err
    configure("allow_users = yes\\n")
    guest.run("systemctl reload pmcd")
    wait_until(guest, f"{ALICE} pmcctl list")
    guest.run(record)
    stacks = guest.stacks("hers")
    assert stacks.matching(f"^ratio;{SPINNING}").total() >= 10 and not stacks.matching(r"_\[k\]")
    assert [row["name"] for row in guest.json(f"{ALICE} pmcctl list --json")["rows"]] == ["hers"]
    assert guest.json(f"{BOB} pmcctl list --json")["rows"] == []
    for refused in ("record -a -- true", "record -p 1 -- true", "query 'SELECT 1'"):
        guest.run(f"{ALICE} pmcctl {refused}", status=1)


def test_upgrade_removal_and_purge(guest):
    guest.run("pmcctl record -a -F 1 --no-idle --call-graph none --name kept --persist")
    pid = unit(guest)["MainPID"]
    guest.run(f"echo 'max_size = 1G' >>{CONFIG}; dpkg -i /root/pmcd.deb")
    status = guest.json("pmcctl status --json")
    assert status["pid"] != int(pid) and status["max_size_bytes"] == 1 << 30
    assert [(row["name"], row["state"]) for row in status["running"]] == [("kept", "running")]

    guest.run("dpkg --remove pmcd")
    for gone in (f"/proc/{status['pid']}", "/run/pmcd/pmcd.sock", "/usr/bin/pmcd"):
        guest.run(f"test ! -e {gone}")
    guest.run(f"test -s {CONFIG} -a -s {DB}")
    guest.run("dpkg --purge pmcd")
    assert guest.run("find /etc /var/lib /run/pmcd -name '*pmcd*'", status=None).out == ""
