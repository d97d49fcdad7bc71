"""Who may do what, tried by real second users."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.harness import Client, Daemon, as_user, build, new_directory, wait_for
from support.users import ALICE, BOB, CLOSED, GROUP, OPEN, UserWire, client
from support.wire import Wire, messages

pytestmark = pytest.mark.root

MEMBERS = {
    "primary": ["setpriv", f"--reuid={BOB}", f"--regid={GROUP}", "--clear-groups"],
    "supplementary": [
        *as_user(BOB)[:-1],
        "--groups=" + ",".join(map(str, range(GROUP - 99, GROUP + 1))),
    ],
}
FOREVER = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture
def shared():
    with Daemon(config=OPEN) as started:
        yield started


@pytest.fixture
def sleeper(spawn):
    """Starts a process of that user, which spins once it is sent a line."""
    return lambda uid: spawn(*as_user(uid), build("ratio.c"), -1, "wait")


def ending(daemon, recording):
    statement = "SELECT end_reason FROM recordings WHERE id = ? AND state = 'stopped'"
    return wait_for(lambda: daemon.sql(statement, recording), "the end")[0][0]


def listed(user):
    return [row["id"] for row in user.json("list")["rows"]]


def everything_stored(daemon):
    views = ("processes", "threads", "mappings", "stacks")
    return repr([daemon.sql(f"SELECT * FROM {view}") for view in views])


def test_others_are_refused_by_default():
    with Daemon(config=CLOSED) as daemon:
        near_miss = [*as_user(ALICE)[:-1], f"--groups={GROUP - 1},{GROUP + 1}"]
        for command in (["status"], ["list"], ["report"], ["stop"], ["record", "--", "true"]):
            refusal = client(daemon, near_miss).refusal(*command)
            assert f"only root and the group {GROUP}" in refusal and "allow_users" in refusal
        wire = UserWire(daemon, ALICE)
        assert wire.greeting.error.code == messages().Error.DENIED and wire.receive() is None
        assert listed(daemon) == []


@pytest.mark.parametrize("membership", MEMBERS)
def test_the_group_may_do_everything(membership, sleeper):
    with Daemon(config=CLOSED) as daemon:
        member, target = client(daemon, MEMBERS[membership]), sleeper(ALICE)
        roots = daemon.detach("-p", target.pid)
        member.run("stop", roots)
        member.run("delete", roots)
        member.run("stop", member.detach("-p", target.pid, "-e", "cpu-clock:k"))
        member.run("stop", member.run("stat", "-a", "-e", "cpu-clock", "--persist").stdout.strip())
        assert member.json("query", "SELECT owner_uid FROM recordings")["rows"] == 2 * [
            {"owner_uid": BOB}
        ]


def test_a_user_measures_their_own_in_user_space(shared, sleeper):
    alice = client(shared, ALICE)
    alice.record("--", build("ratio.c"), 100)
    assert alice.stacks().through("main", "work", "three_parts").count > 20
    for flag in ("-p", "-t"):
        target = sleeper(ALICE)
        recording = alice.detach(flag, target.pid)
        target.stdin.write("\n")
        wait_for(lambda: alice.json("report", recording)["samples"], "samples")
        target.kill()
        ending(shared, recording)
        assert "three_parts" in alice.rows(recording)

    in_kernel = ("--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=2000")
    kernel_frames = "SELECT count(*) FROM frames WHERE kernel OR address < 0"
    for call_graph in ("dwarf", "fp", "none"):
        done = alice.run("record", "-e", "cpu-clock", "--call-graph", call_graph, *in_kernel)
        assert "user space only" in done.stderr
    assert shared.value(kernel_frames) == 0
    shared.record(*in_kernel)
    assert shared.value(kernel_frames) > 0


def test_what_a_user_may_not_ask_for(shared, sleeper):
    alice, own, bobs = client(shared, ALICE), sleeper(ALICE).pid, sleeper(BOB).pid
    beyond_tasks = [["-a"], ["-C", 0], ["-G", "/"], ["-a", "--persist"], ["-a", "--", "true"]]
    not_theirs = [["-p", bobs], ["-t", bobs], ["-p", f"{own},{bobs}"], ["-p", shared.pid]]
    events = ["cpu-clock:k", "cpu-clock:uk", "{cpu-clock,page-faults}:k", "context-switches"]
    events += ["r003c", "sched:sched_switch", "breakpoint/config=0/"]
    for command in ("record", "stat"):
        for arguments in beyond_tasks + not_theirs + [["-p", own, "-e", each] for each in events]:
            assert "no permission" in alice.refusal(command, *arguments), arguments
    assert "use -F" in alice.refusal("record", "-p", own, "-e", "page-faults", "-c", 1)
    assert "for root and the daemon's group" in alice.refusal("query", "SELECT 1")

    wire = UserWire(shared, ALICE)
    for start in [
        {},
        {"target": "SYSTEM", "command_pid": own},
        {"target": "COMMAND", "command_pid": bobs},
        {"target": "PROCESSES", "ids": [own], "command_pid": bobs},
        {"target": "PROCESSES", "ids": [bobs], "command_pid": own, "detach": True},
        {"target": "PROCESSES", "ids": [own], "persist": True},
    ]:
        assert wire.error(start=start)[0] == "DENIED", start
    for event in "stacks", "syscall", "alloc", "uprobe:/bin/true:main":
        assert wire.error(start={"target": "PROCESSES", "ids": [own], "optional_events": [event]})
    assert listed(shared) == [] and shared.perf_descriptors() == 0


def test_a_user_is_not_told_the_names_of_tracepoints(shared):
    alice, typo = client(shared, ALICE), ("record", "-e", "sched:sched_swithc", "--", "true")
    assert "sched:sched_switch" in shared.refusal(*typo)
    assert "sched:sched_switch" not in alice.refusal(*typo)
    assert "sched:sched_switch" not in alice.refusal("record", "-e", "sched:sched_swit*", "true")
    assert shared.json("events", "sched:*")["rows"] and "sched:sched" not in (
        alice.run("events", "sched:*", status=None).stdout
    )


def test_a_users_privileged_processes_are_refused(shared, spawn):
    ids = [f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups"]
    alice = client(shared, ALICE)
    for flags, word in [
        (ids, "hide"),
        ([*ids, "--inh-caps=+net_raw", "--ambient-caps=+net_raw"], "show"),
        ([f"--ruid={ALICE}", f"--euid={BOB}", *ids[1:]], "show"),
        ([f"--ruid={BOB}", f"--euid={ALICE}", *ids[1:]], "show"),
        ([ids[0], f"--regid={BOB}", ids[2]], "show"),
    ]:
        target = spawn("setpriv", *flags, build("guarded.c"), 0, word)
        for flag in ("-p", "-t"):
            assert "no permission to measure" in alice.refusal("record", flag, target.pid), flags
    alice.detach("-p", spawn("setpriv", *ids, build("guarded.c"), 0, "show").pid)


def guarded_copy(kind):
    path = Path(shutil.copy(build("guarded.c"), new_directory()))
    os.chown(path, 0, BOB if kind == "setgid" else ALICE)
    path.chmod({"setuid": 0o4750, "setgid": 0o2755, "unreadable": 0o710}.get(kind, 0o750))
    if kind == "capable":
        subprocess.run(["setcap", "cap_net_raw+ep", path], check=True)
    return path


@pytest.mark.parametrize("kind", ["plain", "setuid", "setgid", "capable", "unreadable"])
def test_nothing_is_stored_after_an_exec_that_gains_privilege(kind):
    guarded = guarded_copy(kind)
    script = guarded.with_name("script")
    run = f"{guarded} 60 secret-argument"
    script.write_text(f"{run}\n{build('ratio.c')} 100\nexec {run}\n")
    with Daemon(config=OPEN + "store_arguments = all") as daemon:
        alice = client(daemon, ALICE)
        alice.record("--", "sh", script, status=7)
        alice.run("stat", "--by", "thread", "--", "sh", script, status=7)
        stored = everything_stored(daemon)
        assert "three_parts" in stored
        secrets = ["secret_work", "secret-child", "secret-argument", str(guarded)]
        assert [each for each in secrets if each in stored] == (secrets if kind == "plain" else [])
        samples = daemon.value("SELECT count(*) FROM samples WHERE comm = 'guarded'")
        assert (samples > 0) == (kind == "plain")


def test_a_reused_pid_is_not_followed(sleeper):
    with Daemon(config=OPEN + "store_arguments = all") as daemon:
        alice, first, keeper = client(daemon, ALICE), sleeper(ALICE), sleeper(ALICE)
        targets = ("-p", f"{first.pid},{keeper.pid}")
        sampling = alice.detach(*targets)
        counting = int(alice.run("stat", "--detach", "--by", "thread", *targets).stdout)
        known = "SELECT count(uid) = 2 FROM processes WHERE pid = ?"
        wait_for(lambda: daemon.value(known, first.pid), "its owner to be stored")
        first.kill()
        first.wait()
        successor = [build("guarded.c"), "300", "secret-argument", str(first.pid)]
        with subprocess.Popen(successor, stdout=subprocess.PIPE) as roots:
            assert int(roots.stdout.readline()) == first.pid
        alice.run("stop", sampling)
        alice.run("stop", counting)
        stored = everything_stored(daemon)
        assert "ratio" in stored and "secret" not in stored and "guarded" not in stored
        rows = daemon.sql("SELECT uid, exit_code FROM processes WHERE pid = ?", first.pid)
        assert len(rows) == 2 and set(rows) <= {(ALICE, 137), (ALICE, None)}


def test_a_debug_file_that_a_user_cannot_read_names_nothing_for_them(shared):
    program = Path(shutil.copy(build("guarded.c", "-g"), new_directory()))
    debug = program.with_suffix(".debug")
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program], check=True)
    debug.chmod(0o600)
    alice = client(shared, ALICE)
    shared.record("--", program, 50, status=7)
    assert "secret_work" in shared.rows()
    alice.record("--", program, 50, status=7)
    alice.run("resolve")
    assert alice.stacks().count > 20 and "secret_work" not in alice.rows()
    debug.chmod(0o644)
    alice.run("resolve")
    assert "secret_work" in alice.rows()


@pytest.mark.parametrize("mode", [0o600, 0o644], ids=["closed", "readable"])
def test_a_file_is_not_taken_for_one_that_its_user_cannot_read(mode, own_mounts, spawn):
    """On overlayfs a file is known by path and inode number alone, and another can share both."""
    layers, place = new_directory(), new_directory()
    fill = "mount -t tmpfs none {0} && mkdir {0}/a {0}/b && cp {1} {0}/{2}".format
    overlay = f"mount -t overlay -o lowerdir={layers}/a:{layers}/b none {place}"
    subprocess.run(fill(layers, build("ratio.c"), "a/ratio"), shell=True, check=True)
    (layers / "a/ratio").chmod(mode)
    subprocess.run(overlay, shell=True, check=True)
    with Daemon(config=OPEN) as daemon:
        setup = fill(place, build("ratio.c", "-s"), "ratio") + ' && exec "$@"'
        script = f"stat -c %i {place}/ratio; read line; exec {place}/ratio 60"
        target = spawn("unshare", "-m", "sh", "-c", setup, "-", *as_user(ALICE), "sh", "-c", script)
        assert int(target.words[0]) == (place / "ratio").stat().st_ino
        alice = client(daemon, ALICE)
        recording = alice.detach("-p", target.pid)
        daemon.freeze()
        target.communicate("\n")
        os.kill(daemon.pid, signal.SIGCONT)
        ending(daemon, recording)
        assert alice.stacks().count > 20
        assert ("three_parts" in alice.rows()) == (mode == 0o644)


def requests_about(reference):
    chosen = {"recording": str(reference)}
    yield from ({kind: chosen} for kind in ("ps", "resolve", "stop", "remove", "read"))
    yield from ({kind: {"filter": chosen}} for kind in ("report", "counts"))
    yield {"dump": {"filter": chosen, "format": "folded"}}


def test_others_recordings_do_not_exist(shared, sleeper):
    alice, bob, target = client(shared, ALICE), client(shared, BOB), sleeper(BOB)
    for owner, name in ((shared, "roots"), (bob, "bobs")):
        owner.run("stop", owner.detach("-p", target.pid, "--name", f"{name}-old"))
        owner.detach("-p", target.pid, "--name", name)
    before = shared.sql("SELECT id, state FROM recordings")
    assert (listed(alice), listed(bob), listed(shared)) == ([], [3, 4], [1, 2, 3, 4])
    assert alice.json("status")["running"] == []
    assert [each["id"] for each in bob.json("status")["running"]] == [4]

    wire = UserWire(shared, ALICE)
    for reference in (1, 2, 3, 4, "+4", "4.0", "roots", "roots-old", "bobs", "bobs-old"):
        for request, absent in zip(requests_about(reference), requests_about("nothing")):
            code, text = wire.error(**absent)
            assert code in ("NOT_FOUND", "NOT_RUNNING")
            assert wire.error(**request) == (code, text.replace("nothing", str(reference)))
    for request in requests_about(""):
        assert wire.error(**request)[0] in ("NOT_FOUND", "NOT_RUNNING", "INVALID"), request
    for command in ("report", "ps", "resolve", "stop", "delete"):
        assert "there is no recording 'bobs'" in alice.refusal(command, "bobs")
    assert shared.sql("SELECT id, state FROM recordings") == before

    assert bob.json("stop")["id"] == 4
    bob.run("delete", "bobs-old")
    shared.run("delete", "bobs")
    assert listed(shared) == [1, 2]


def test_leaving_the_group_ends_access_to_what_was_begun_in_it(shared):
    member, former = client(shared, MEMBERS["supplementary"]), client(shared, BOB)
    recording = int(member.run("stat", "-a", "-e", "cpu-clock", "--persist").stdout)
    assert listed(former) == former.json("status")["running"] == []
    wire = UserWire(shared, BOB)
    for request in requests_about(recording):
        assert wire.error(**request)[0] in ("NOT_FOUND", "NOT_RUNNING"), request
    assert member.json("stop")["id"] == recording


def test_labels_count_towards_the_quota():
    labels = [f"--label=k{number}={'v' * 1000}" for number in range(64)]
    with Daemon(config=OPEN + "user_size = 60K") as daemon:
        alice = client(daemon, ALICE)
        alice.record(*labels, "--", "true")
        assert "user_size" in alice.refusal("record", "--", "true")


def test_names_are_per_user(shared, sleeper):
    owners = [(client(shared, ALICE), ALICE), (shared, 0), (client(shared, BOB), BOB)]
    ids = [user.detach("-p", sleeper(uid).pid, "--name", "same") for user, uid in owners]
    for place in (1, 0, 2):
        user = owners[place][0]
        assert user.json("stop", "same")["id"] == ids[place]
        assert user.json("delete", "same")["id"] == ids[place]


def test_quotas_on_recordings_frequency_and_threads(sleeper, spawn):
    quotas = "user_recordings = 2\nuser_frequency = 1000\nuser_threads = 5\n"
    with Daemon(config=OPEN + quotas) as daemon:
        alice, own = client(daemon, ALICE), ("-p", sleeper(ALICE).pid)
        for rate in (
            ["-e", "cpu-clock", "-F", 1001],
            ["-e", "cpu-clock,page-faults", "-F", 501],
            ["-e", "cpu-clock", "-c", 999000],
            ["-e", "software/config=0,period=100000/"],
        ):
            assert "user_frequency allows 1000" in alice.refusal("record", *own, *rate)
        five, six = (spawn(*as_user(ALICE), build("crowd.c"), more).pid for more in (3, 4))
        for command in ("record", "stat"):
            assert "user_threads" in alice.refusal(command, "-p", six)

        first = alice.detach("-p", five, "-F", 1000)
        alice.detach(*own, "-c", 1000000)
        assert "user_recordings" in alice.refusal("record", *own)
        client(daemon, BOB).detach("-p", sleeper(BOB).pid)
        for _ in range(3):
            daemon.detach("-p", six, "-F", 2000)
        alice.run("stop", first)
        alice.detach(*own)


def test_the_quota_on_stored_data(sleeper):
    with Daemon(config=OPEN + "user_size = 16K") as daemon:
        alice, target = client(daemon, ALICE), sleeper(ALICE)
        recording = alice.detach("-p", target.pid, "-F", 4000)
        target.stdin.write("\n")
        assert "user_size" in ending(daemon, recording)
        target.kill()
        assert "pmcctl delete" in alice.refusal("record", "--", "true")
        client(daemon, BOB).record("--", "true")
        alice.run("delete", recording)
        alice.record("--", "true")


def test_users_together_cannot_push_the_history_out():
    labels = [word for n in range(64) for word in ("--label", f"k{n}={'v' * 1000}")]
    with Daemon(config=OPEN + "max_size = 4M\n") as daemon:
        daemon.record("--name", "roots", "--", "true")
        for uid in range(ALICE, ALICE + 64):
            done = client(daemon, uid).run("stat", *labels, "--", "true", status=None)
            if done.returncode:
                break
        assert "half of the database's room" in done.stderr and uid > ALICE + 16
        assert daemon.value("SELECT expired_ns FROM recordings WHERE name = 'roots'") is None


def test_the_quotas_on_connections_and_requests(shared):
    wires = [UserWire(shared, ALICE) for _ in range(17)]
    assert [wire.greeting.hello.protocol for wire in wires] == [1] * 16 + [0]
    assert "16 connections" in wires[-1].greeting.error.message
    assert listed(client(shared, BOB)) == []
    wires[0].socket.sendall((300 << 10).to_bytes(4, "big"))
    assert "the limit is 256 KiB" in wires[0].receive().error.message
    assert wires[0].receive() is None
    assert listed(client(shared, ALICE)) == []


def test_users_together_get_half_of_the_connections(shared):
    theirs = [UserWire(shared, ALICE + number // 16) for number in range(257)]
    assert [wire.greeting.hello.protocol for wire in theirs] == [1] * 256 + [0]
    assert "256 clients already" in theirs[-1].greeting.error.message
    ours = [Wire(shared) for _ in range(256)]
    assert "512 clients already" in shared.refusal("status")
    ours[0].close()
    wait_for(lambda: shared.run("status", status=None).returncode == 0, "room for a client")


def test_users_together_get_half_of_the_recordings(sleeper):
    start = {"target": "THREADS", "ids": [sleeper(ALICE).pid], "count": True}
    start["events"] = ["task-clock"]
    with Daemon(config=OPEN + "user_recordings = 32\n") as daemon:
        for uid, limit in ((ALICE, 32), (0, 64)):
            wire = UserWire(daemon, uid)
            assert all(
                wire.call(start={**start, "detach": True})[0].recording.id for _ in range(32)
            )
            code, message = wire.error(start=start)
            assert code == "BUSY" and f"{limit} recordings are running" in message
        daemon.run("stop", 1)
        assert wire.call(start=start)[0].recording.id


def make_a_long_list(wire, pid):
    labels = [{"key": f"k{number}", "value": "v" * 1000} for number in range(64)]
    start = {"target": "THREADS", "ids": [pid], "count": True, "events": ["task-clock"]}
    for _ in range(24):
        assert wire.call(start={**start, "labels": labels})[0].recording.id
        wire.call(stop={})


def test_a_user_who_stops_reading_cannot_pin_the_database(shared, sleeper):
    wire = UserWire(shared, ALICE)
    make_a_long_list(wire, sleeper(ALICE).pid)
    wire.send(list={})
    assert wire.receive().columns.names
    shared.record("--", "true")
    checkpoint = ["sqlite3", shared.db, "PRAGMA wal_checkpoint(PASSIVE)"]

    def is_unpinned():
        _, written, copied = subprocess.check_output(checkpoint, text=True).strip().split("|")
        return written == copied != "-1"

    wait_for(is_unpinned, "the reader to be cut off", timeout=15)
    assert "too slowly" in wire.replies()[-1].error.message
    assert len(listed(client(shared, ALICE))) == 24


def test_turning_allow_users_off_stops_and_shuts_out(shared, sleeper):
    alice, target = client(shared, ALICE), sleeper(ALICE)
    hers, roots = alice.detach("-p", target.pid), shared.detach("-p", target.pid)
    wire = UserWire(shared, ALICE)
    assert "reloaded" in shared.reload(CLOSED)
    assert ending(shared, hers) == "allow_users was turned off"
    assert [each["id"] for each in shared.json("status")["running"]] == [roots]
    assert wire.error(list={})[0] == "DENIED" and "no permission" in alice.refusal("list")
    shared.reload(OPEN)
    assert listed(alice) == [hers]


@pytest.mark.parametrize("state", ["running", "stopped", "killed"])
def test_the_group_and_nobody_else_can_read_the_database(state):
    with Daemon(config=OPEN, directory=new_directory(0o755)) as daemon:
        daemon.record("--", build("ratio.c"), 100)
        samples = daemon.value("SELECT count(*) FROM samples")
        {"running": lambda: None, "stopped": daemon.close, "killed": daemon.kill}[state]()
        for suffix in ("", "-wal", "-shm"):
            status = os.stat(f"{daemon.db}{suffix}")
            assert (status.st_mode & 0o7777, status.st_uid, status.st_gid) == (0o640, 0, GROUP)
        count = ["sqlite3", "-init", os.devnull, daemon.db, "SELECT count(*) FROM samples"]
        member = MEMBERS["supplementary"]
        assert int(subprocess.check_output([*member, *count])) == samples > 0
        assert "three_parts" in Client("--db", daemon.db, prefix=member).rows(1)
        assert subprocess.run([*as_user(ALICE), *count], capture_output=True).returncode
        assert "ermission" in Client("--db", daemon.db, prefix=as_user(ALICE)).refusal("list")


def test_queries_are_limited_in_time_and_memory(sleeper):
    with Daemon(config="query_time = 300ms\nquery_memory = 16M") as daemon:
        target = sleeper(ALICE)
        recording = daemon.detach("-p", target.pid, "-F", 99)
        target.stdin.write("\n")
        assert "query_time" in daemon.refusal("query", FOREVER + "SELECT count(*) FROM n")
        daemon.reload("query_memory = 16M")
        hoard = FOREVER + "SELECT count(DISTINCT randomblob(900)) FROM (SELECT i FROM n LIMIT %d)"
        wires = {rows: Wire(daemon) for rows in (40000, 4000, 40001, 4001)}
        for rows, wire in wires.items():
            wire.send(query={"sql": hoard % rows})
        for rows, wire in wires.items():
            replies = wire.replies()
            if rows < 40000:
                assert replies[1].rows.rows[0].values[0].integer == rows
            else:
                assert "16 MiB (query_memory)" in replies[-1].error.message
        assert "40000" in Client("--db", daemon.db).run("query", hoard % 40000).stdout
        wait_for(lambda: daemon.json("report")["samples"], "samples")
        assert daemon.json("stop", recording)["lost"] == 0
        assert daemon.json("status")["store_error"] is None


def test_queries_that_wait_their_turn_can_be_abandoned(daemon):
    wires = [Wire(daemon) for _ in range(12)]
    for wire in wires:
        wire.send(query={"sql": FOREVER + "SELECT count(*) FROM n"})
    assert listed(daemon) == []
    for wire in reversed(wires[1:-1]):
        wire.close()
    assert daemon.json("query", "SELECT 1 AS one")["rows"] == [{"one": 1}]
    daemon.close()
    for wire in (wires[0], wires[-1]):
        assert "shutting down" in wire.replies()[-1].error.message


def test_a_query_can_only_read(daemon, directory):
    daemon.record("--", "true")
    for statement in [
        f"ATTACH '{directory}/attached' AS other",
        f"VACUUM INTO '{directory}/copy'",
        "VACUUM",
        "PRAGMA user_version = 9",
        "PRAGMA journal_mode = DELETE",
        "PRAGMA wal_checkpoint(TRUNCATE)",
        "PRAGMA hard_heap_limit = 1",
        f"PRAGMA temp_store_directory = '{directory}'",
        "BEGIN",
        "DELETE FROM recording RETURNING id",
        "DELETE FROM recordings",
        "CREATE TEMP TABLE t (x)",
    ]:
        assert "can only read" in daemon.refusal("query", statement), statement
    assert "exactly one" in daemon.refusal("query", "SELECT 1; PRAGMA hard_heap_limit = 1")
    assert "not authorized" in daemon.refusal("query", "SELECT load_extension('none')")
    assert not list(directory.iterdir()) and listed(daemon) == [1]


@pytest.mark.parametrize(
    "choice, kept",
    [(None, ["launched"]), ("all", ["launched", "attached"]), ("none", [])],
)
def test_store_arguments(choice, kept, spawn):
    with Daemon(config=f"store_arguments = {choice}" if choice else "") as daemon:
        daemon.record("--", build("guarded.c"), 100, "word-launched", status=7)
        daemon.run("stop", daemon.detach("-p", spawn(build("guarded.c"), 0, "word-attached").pid))
    stored = b"".join(path.read_bytes() for path in daemon.directory.glob("pmc.db*"))
    assert [word for word in ("launched", "attached") if f"word-{word}".encode() in stored] == kept
