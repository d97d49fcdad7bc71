"""pmcctl stat: each count goes to its owner, and the totals are perf's."""

import json
import os
import re
import signal
import subprocess
import time

import pytest

from support.harness import (
    NO_PMU,
    NOBODY,
    Client,
    Daemon,
    as_user,
    build,
    new_directory,
    repeats,
    wait_for,
)
from support.store import steady

PAGES = {"child5": 5000, "child10": 10000, "child15": 15000}
# What a child faults in besides: its stack, and pages that it shared with its parent.
SLACK = 100


def stat(client, *arguments, **options):
    """The JSON object, which comes after whatever the command printed."""
    output = client.run("stat", "--json", *arguments, **options).stdout
    return json.loads(output[output.index('{"recording"') :])


def totals(result):
    return {row["event"]: row["value"] for row in result["totals"]}


def check_children(result):
    values = {row["name"]: row["value"] for row in result["rows"] if row["event"] == "page-faults"}
    for name, pages in PAGES.items():
        assert pages <= values[name] <= pages + SLACK, values
    return values


@pytest.mark.parametrize("kind, by", [("processes", "process"), ("threads", "thread")])
@pytest.mark.parametrize("runs", [5, pytest.param(50, marks=pytest.mark.long)])
def test_each_child_is_credited_with_its_own_faults(daemon, kind, by, runs):
    for _ in range(runs):
        result = stat(
            daemon, "-e", "page-faults,task-clock", "--by", by, "--", build("family.c"), kind
        )
        values = check_children(result)
        assert values.keys() == {"family", *PAGES} and 0 < values["family"] < 2 * SLACK
        assert sum(values.values()) == totals(result)["page-faults"]
        assert (result["threads"], result["processes"]) == (4, 1 if kind == "threads" else 4)


@pytest.mark.parametrize("kind", ["processes", "threads", "nested"])
def test_children_on_one_cpu_are_told_apart_without_being_asked_for(daemon, kind):
    cpu = min(os.sched_getaffinity(0))
    for _ in range(repeats(10)):
        stat(daemon, "--", "taskset", "-c", cpu, build("family.c"), kind)
        assert check_children(daemon.json("report", "--by", "thread")).keys() == {"family", *PAGES}


def test_the_total_is_perfs(daemon):
    command = [build("family.c"), "processes"]
    theirs = subprocess.run(
        ["perf", "stat", "-x", ",", "-e", "page-faults", *command],
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    ours = totals(stat(daemon, "-e", "page-faults", "--", *command))["page-faults"]
    assert ours == pytest.approx(int(theirs.split(",")[0]), rel=0.01)
    assert ours == daemon.value("SELECT sum(value) FROM counts WHERE recording_id = 1")


@pytest.mark.parametrize("kind", ["processes", "threads"])
@pytest.mark.parametrize("asked", [True, False])
def test_children_that_outlive_the_recording(daemon, kind, asked):
    client = daemon.start(
        "stat",
        "-e",
        "page-faults",
        *(["--by", "thread"] * asked),
        "--",
        build("family.c"),
        kind,
        "stay",
        stdin=subprocess.PIPE,
    )
    wait_for(lambda: daemon.value("SELECT total(value) FROM counts") > 30000, "live counts")
    time.sleep(0.1)
    daemon.run("stop")
    client.communicate()
    result = daemon.json("report", "--by", "thread")
    assert result["threads"] == 4 and 30000 < totals(result)["page-faults"] < 30000 + 5 * SLACK
    if asked:
        check_children(result)
    else:
        values = {row["name"]: row["value"] for row in result["rows"]}
        assert values["child5"] is None and values["[unattributed]"] > 30000


def test_two_thousand_children_each_keep_their_count(daemon):
    result = stat(daemon, "--by", "process", "--", build("forks.c"), 2000)
    faults = [row["value"] for row in result["rows"] if row["event"] == "page-faults"]
    assert result["processes"] == len(faults) == 2001 and min(faults) > 0
    assert daemon.sql("SELECT * FROM losses") == []


@pytest.mark.parametrize("command", ["stat", "record"])
@pytest.mark.parametrize(
    "kind, options, expected",
    [
        ("processes", ["--follow", "all"], 30000),
        ("processes", ["--follow", "threads"], 0),
        ("threads", ["--follow", "threads"], 30000),
        ("threads", ["--follow", "none"], 0),
        ("processes", ["--only", "child1?"], 25000),
        ("threads", ["--only", "child5"], 5000),
    ],
)
def test_following_is_the_users_choice(daemon, command, kind, options, expected):
    rate = ["-c", 10, "--call-graph", "none"] if command == "record" else []
    daemon.run(command, "-e", "page-faults", *rate, *options, "--", build("family.c"), kind)
    found = daemon.value(
        "SELECT (SELECT total(value) FROM counts) + (SELECT total(weight) FROM samples)"
    )
    assert expected - SLACK <= found <= expected + 4 * SLACK


def test_only_finds_a_program_within_a_build(daemon):
    command = [
        "sh",
        "-c",
        f"{build('faults.c')} 3000; {build('ratio.c')} 100; {build('faults.c')} 4000",
    ]
    result = stat(daemon, "-e", "page-faults", "--only", "faults", "--", *command)
    assert 7000 < totals(result)["page-faults"] < 7000 + 3 * SLACK and result["processes"] == 2
    assert totals(stat(daemon, "-e", "page-faults", "--only", "absent", "--", "true")) == {
        "page-faults": None
    }


@pytest.mark.parametrize("flag", ["-p", "-t"])
@pytest.mark.parametrize(
    "holder",
    [
        [],
        ["strace", "-f", "-o", "/dev/null"],
        [
            "gdb",
            "-q",
            "-batch",
            "-ex",
            "set print thread-events off",
            "-ex",
            "set logging file /dev/null",
            "-ex",
            "set logging redirect on",
            "-ex",
            "set logging enabled on",
            "-ex",
            "run",
            "--args",
        ],
    ],
)
def test_attaching_also_to_a_program_under_a_debugger(daemon, spawn, holder, flag):
    workload = spawn(*holder, build("crowd.c"), 10)
    tid = int(workload.words[0])
    status = open(f"/proc/{tid}/status").read()
    assert ("TracerPid:\t0\n" in status) == (not holder)
    pid = int(re.search(r"Tgid:\t(\d+)", status)[1])
    daemon.run("stat", "--detach", "-e", "page-faults", flag, pid if flag == "-p" else tid)
    workload.stdin.write("\n")
    workload.stdout.readline()
    daemon.run("stop")
    workload.stdin.close()
    result = daemon.json("report", "--by", "thread")
    assert result["threads"] == (12 if flag == "-p" else 1)
    [(busy, value)] = [(row["tid"], row["value"]) for row in result["rows"] if row["value"]]
    assert busy == tid and 1000 <= value <= 1020


@pytest.mark.parametrize(
    "command, times",
    [
        ("stat", 20),
        *(pytest.param(*it, marks=pytest.mark.long) for it in (("stat", 100), ("record", 30))),
    ],
)
def test_attaching_under_churn_misses_no_thread_and_takes_none_twice(daemon, spawn, command, times):
    workload = spawn(build("churn.c"))
    rate = ["-c", 1, "--call-graph", "none"] if command == "record" else []
    for _ in range(repeats(times)):
        recording = int(
            daemon.run(command, "--detach", "-e", "page-faults", *rate, "-p", workload.pid).stdout
        )
        workload.stdin.write("\n")
        touched = 100 * int(workload.stdout.readline())
        daemon.run("stop")
        if command == "record":
            assert daemon.rows()["touch_pages"]["samples"] == touched
        else:
            found = daemon.value("SELECT sum(value) FROM counts WHERE recording_id = ?", recording)
            assert touched <= found < touched + 100


def test_intervals_add_up_and_are_printed_as_they_pass(daemon):
    client = daemon.start("stat", "-e", "task-clock", "-I", "100ms", "--", build("ratio.c"), 1500)
    assert client.stdout.readline().split() == ["TIME", "task-clock"]
    assert daemon.json("status")["running"]
    lines = re.findall(r"^ *(\d+\.\d+)s +([\d.]+) ms$", client.stdout.read(), re.M)
    client.wait()
    assert len(lines) >= 10 and lines == sorted(lines, key=lambda line: float(line[0]))
    assert sum(float(value) for _, value in lines) == pytest.approx(
        daemon.value("SELECT sum(value) / 1e6 FROM counts"), abs=0.005 * len(lines)
    )

    result = stat(daemon, "-e", "task-clock", "-I", 50, "--by", "thread", "--", build("ratio.c"))
    assert len(result["intervals"]) >= 4
    assert sum(row["value"] or 0 for row in result["intervals"]) == totals(result)["task-clock"]
    assert result["derived"]["cpus_used"] == pytest.approx(
        totals(result)["task-clock"] / result["elapsed_ns"]
    )


def test_a_tasks_counts_by_cpu(daemon):
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    faults = build("faults.c")
    result = stat(
        daemon,
        "-e",
        "page-faults",
        "--by",
        "cpu",
        "--",
        "sh",
        "-c",
        f"taskset -c {first} {faults} 5000; taskset -c {last} {faults} 20000",
    )
    values = {row["cpu"]: row["value"] or 0 for row in result["rows"]}
    assert values[last] >= 20000 and values[first] >= 5000
    assert sum(values.values()) == totals(result)["page-faults"] < 26000
    assert result["processes"] == 3


@pytest.mark.root
@pytest.mark.alone
def test_counting_by_cpu(daemon):
    cpu = max(os.sched_getaffinity(0))
    command = ["--", "taskset", "-c", cpu, build("faults.c"), 20000]
    result = stat(daemon, "-a", "--by", "cpu", *command)
    rows = {(row["cpu"], row["event"]): row["value"] for row in result["rows"]}
    assert rows[cpu, "page-faults"] >= 20000
    assert totals(result)["cpu-clock"] == pytest.approx(
        os.cpu_count() * result["elapsed_ns"], rel=0.2
    )
    assert {row["cpu"] for row in stat(daemon, "-C", cpu, "--by", "cpu", *command)["rows"]} == {cpu}


@pytest.mark.root
@pytest.mark.parametrize("kind", ["processes", "threads"])
@pytest.mark.alone
def test_a_cpus_counts_by_thread(daemon, kind):
    command = ["--", build("family.c"), kind]
    check_children(stat(daemon, "-a", "-e", "page-faults,cpu-clock", "--by", "thread", *command))
    only = stat(daemon, "-a", "-e", "page-faults", "--only", "child10", *command)
    assert 10000 <= totals(only)["page-faults"] <= 10000 + SLACK


@pytest.mark.root
def test_a_cgroup_by_path_and_by_unit_name(daemon, cgroup, spawn):
    outsider = spawn(build("threads.c"))
    inside = [
        "--",
        "sh",
        "-c",
        f"echo $$ >{cgroup}/cgroup.procs; {build('faults.c')} 20000; {build('ratio.c')}",
    ]
    for name in (cgroup, f"/{cgroup.parent.name}/{cgroup.name}", cgroup.name, cgroup.stem):
        assert (
            20000
            < totals(stat(daemon, "-G", name, "-e", "page-faults", *inside))["page-faults"]
            < 21000
        )
    rows = stat(daemon, "-G", cgroup, "-e", "page-faults", "--by", "process", *inside)["rows"]
    assert rows[0]["name"] == "faults" and 20000 <= rows[0]["value"] <= 20000 + 2 * SLACK

    daemon.record("-G", cgroup.stem, "-F", 999, *inside)
    assert daemon.stacks().through("main", "work", "three_parts").count > 100
    assert daemon.rows("--by", "cgroup").keys() == {f"/{cgroup.parent.name}/{cgroup.name}"}
    assert not daemon.sql("SELECT * FROM processes WHERE pid = ?", outsider.pid)

    assert "no cgroup or running unit 'absent'" in daemon.refusal("stat", "-G", "absent")
    assert "no cgroup" in daemon.refusal("stat", "-G", "../../../etc")
    daemon.run("stat", "-G", cgroup, "--detach")
    cgroup.rmdir()
    assert (
        wait_for(lambda: daemon.json("list")["rows"][-1]["end_reason"], "the end")
        == "its cgroup was removed"
    )


def test_an_event_that_never_ran_is_not_counted(daemon, spawn):
    sleeper = spawn(build("ratio.c"), 1, "wait")
    wait_for(lambda: ") S " in open(f"/proc/{sleeper.pid}/stat").read(), "it to sleep")
    text = daemon.run("stat", "-e", "page-faults", "-p", sleeper.pid, "--duration", "50ms").stdout
    assert re.search(r"not counted +page-faults +the target did not run", text)
    assert daemon.sql("SELECT DISTINCT value FROM counts") == [(None,)]
    assert totals(stat(daemon, "-e", "alignment-faults", "--", "true")) == {"alignment-faults": 0}


def test_the_text_names_children_and_their_number(daemon):
    text = daemon.run("stat", "--by", "process", "--", build("family.c"), "processes").stdout
    assert "Counted in 4 threads of 4 processes" in text and "CPUs used" in text
    assert re.search(r"15,0\d\d .* child15$", text, re.M)
    assert daemon.run("report", "--by", "process").stdout == re.sub(r"\n.* s wall, .*\n", "", text)


@pytest.mark.root
def test_spellings_groups_and_tracepoints(daemon):
    result = stat(
        daemon,
        "-e",
        "Page-Faults:u,{CS,task-clock}",
        "-e",
        "software/config=2/",
        "-e",
        "faults:k,SCHED:sched_process_fork",
        "--",
        build("forks.c"),
        25,
    )
    found = totals(result)
    assert found["SCHED:sched_process_fork"] == 25 and found["context-switches"] > 0
    assert found["page-faults:u"] + found["page-faults:k"] == found["software/config=2/"]
    daemon.record("-e", "sched:sched_process_fork", "--", build("forks.c"), 25)
    assert daemon.stacks().through("main").whole().count == 25


@pytest.mark.root
def test_the_list_of_events(daemon, directory):
    listed = {row["name"]: row for row in daemon.json("events")["rows"]}
    assert listed["cpu-clock"]["opens"] == listed["sched:sched_switch"]["opens"] == 1
    assert listed["page-faults"]["description"]
    assert listed["cycles"]["opens"] == (
        daemon.run("stat", "-e", "cycles", "true", status=None).returncode == 0
    )
    alone = Client("--db", directory / "db")
    assert [row["name"] for row in alone.json("events", "M*-FAULTS")["rows"]] == [
        "minor-faults",
        "major-faults",
    ]
    assert "no event matches" in alone.run("events", "zzz").stderr
    assert not os.listdir(directory)


def test_the_hosts_pmu(daemon):
    if not daemon.json("events", "instructions")["rows"][0]["opens"]:
        assert "this machine has no event 'cycles'" in daemon.refusal(
            "stat", "-e", "cs,cycles", "true"
        )
        assert daemon.perf_descriptors() == 0
        pytest.skip(NO_PMU)
    result = stat(daemon, "-e", "cycles:u,instructions:u", "--", build("ratio.c"))
    assert totals(result)["instructions:u"] > 1e6 and result["derived"]["ipc"] > 0
    daemon.record("-e", "cycles:u", "--", build("ratio.c"))
    assert daemon.stacks().through("main", "work", "three_parts").whole().count > 50


@pytest.mark.root
def test_an_ordinary_user_is_not_shown_zeros_for_what_only_the_kernel_sees():
    client = Client("--db", new_directory(0o777) / "db", prefix=as_user(NOBODY))
    paranoid = int(open("/proc/sys/kernel/perf_event_paranoid").read())
    explicit = client.run("stat", "-e", "cs", "true", status=int(paranoid >= 2))
    assert ("perf_event_paranoid" in explicit.stderr) == (paranoid >= 2)
    if paranoid <= 2:
        result = stat(client, "--by", "process", "--", build("family.c"), "processes")
        check_children(result)
        assert ("context-switches" in totals(result)) == (paranoid < 2)


@pytest.mark.parametrize("command", ["stat", "record"])
def test_two_thousand_threads_work_or_are_refused_cleanly(spawn, command):
    workload = spawn(build("crowd.c"), 2000)
    start = [
        command,
        "--detach",
        "-e",
        "page-faults",
        *(["-c", 10] * (command == "record")),
        "-p",
        workload.pid,
    ]
    with Daemon(prefix=["prlimit", "--nofile=256:256"]) as cramped:
        assert "too few descriptors" in cramped.refusal(*start)
        assert cramped.perf_descriptors() == 0
        cramped.record("--", "true")
    with Daemon() as daemon:
        started = daemon.run(*start, status=None)
        assert started.returncode == 0 or "too few descriptors" in started.stderr
        if started.returncode == 0:
            workload.stdin.write("\n")
            workload.stdout.readline()
            daemon.run("stop")
            found = daemon.value(
                "SELECT (SELECT total(value) FROM counts) + (SELECT total(weight) FROM samples)"
            )
            assert 980 <= found <= 1020
        assert daemon.perf_descriptors() == 0


def test_a_target_that_exits_during_the_attach(daemon, spawn):
    zombie = spawn(build("crowd.c"), 1)
    zombie.send_signal(signal.SIGKILL)
    os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
    assert "has exited" in daemon.refusal("stat", "-p", zombie.pid)
    for delay in range(12):
        workload = spawn(build("crowd.c"), 300)
        client = daemon.start("stat", "-e", "page-faults", "-p", workload.pid)
        time.sleep(delay * 0.003)
        workload.send_signal(signal.SIGKILL)
        errors = client.communicate(timeout=30)[1]
        assert client.returncode == 0 or re.fullmatch(
            r"pmcctl: [^\n]*exited[^\n]*\n", errors
        ), errors
    assert daemon.perf_descriptors() == 0


@pytest.mark.parametrize(
    "arguments, words, status",
    [
        (["-t", 140737345652416], "not a pthread_t", 2),
        (["-a", "-I", "1ms"], "10ms or more", 2),
        (["-a", "--by", "function"], "thread|process|cpu", 2),
        (["--follow", "some", "true"], "all|threads|none", 2),
        (["-a", "--follow", "none"], "--only", 1),
        (["--by", "cpu", "--only", "x", "true"], "not both", 1),
        (["-e", "{cs,faults", "true"], "{a,b}", 1),
        (["-e", "nopmu/event=1/", "true"], "no PMU 'nopmu'", 1),
    ],
)
def test_bad_counting_requests(daemon, arguments, words, status):
    assert words in daemon.refusal("stat", *arguments, status=status)


@pytest.mark.root
def test_a_process_goes_by_its_latest_name(daemon):
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    script = f"echo $$; exec taskset -c {first} {build('faults.c')} 5000"
    done = daemon.run("stat", "-a", "--by", "process", "taskset", "-c", last, "sh", "-c", script)
    rows = daemon.json("report", "--by", "process", "--pid", done.stdout.split()[0])["rows"]
    assert {row["name"] for row in rows} == {"faults"}


@pytest.mark.alone
def test_a_clock_beside_other_events_is_the_same_clock(daemon):
    # Ungrouped, it is worked out from another event's time; in a group the kernel counts it.
    events = "task-clock,faults,{task-clock:u,minor-faults}"
    result = stat(daemon, "-e", events, "--by", "process", "--", build("family.c"), "nested")
    clocks = {(row["name"], row["event"]): row["value"] for row in result["rows"]}
    for name in PAGES:
        assert clocks[name, "task-clock"] == pytest.approx(clocks[name, "task-clock:u"], rel=0.02)
        assert clocks[name, "task-clock"] > 0


def test_a_rate_is_of_the_time_that_its_readings_cover(daemon, spawn):
    target = steady(spawn)
    daemon.run("stat", "--detach", "-I", 300, "-e", "task-clock", "-p", target.pid)

    def readings():
        return [at for (at,) in daemon.sql("SELECT DISTINCT time_ns FROM counts ORDER BY 1")]

    def window(since_ns, until_ns):
        since, until = (f"@{ns // 10**9}.{ns % 10**9:09}" for ns in (since_ns, until_ns))
        return "report", "--since", since, "--until", until

    wait_for(lambda: len(readings()) >= 3, "three readings")
    [(started,)] = daemon.sql("SELECT started_ns FROM recordings")
    running = daemon.json("report")["elapsed_ns"]
    assert started + running in readings()
    daemon.run("stop")

    first, second, third = readings()[:3]
    margin = min(second - first, third - second) // 4
    around_one = window(second - margin, second + margin)
    result = daemon.json(*around_one)
    assert result["elapsed_ns"] == second - first
    assert result["derived"]["cpus_used"] == pytest.approx(
        totals(result)["task-clock"] / (second - first)
    )
    assert "The readings in that time cover" in daemon.run(*around_one).stdout

    for command, cause in (
        (window(first + margin, second - margin), "no reading falls in that time"),
        (("report", "--comm", "other"), "no count passes the filter"),
        (("report", "--cgroup", "/other"), "nothing in this recording ran in a cgroup like"),
    ):
        assert re.search(f"not counted +task-clock +{cause}", daemon.run(*command).stdout)
