"""pmcd-push and pmcctl --clickhouse, against real servers."""

import collections
import hashlib
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.clickhouse import PASSWORD, Cluster, Server, Store, push
from support.debug_files import CHAIN, install, split
from support.fleet import (
    age,
    at,
    change,
    check_equal,
    folded,
    local_client,
    notices,
    pprof_stacks,
    pushing,
    relay,
    report,
    wait_until_complete,
)
from support.harness import (
    NOBODY,
    ROOT,
    Client,
    Daemon,
    as_user,
    build,
    new_directory,
    repeats,
    wait_for,
)
from support.store import column, fill, inspector_held, persist, steady, wait_for_samples

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("fleet")]

HOSTILE = b"'\"\t\\N\\'<b>\xff;"
HOSTS = ("web-1", "web-2", "db.3 'x'\\")
SECOND = 10**9
DAY = 86400 * SECOND


@pytest.fixture
def store(shards):
    return Store(shards)


@pytest.fixture
def single(shards):
    return Store(shards[:1])


@pytest.fixture(scope="module")
def hosts():
    """Three databases. Two ran the same program, and one a program with hostile names."""
    strange = new_directory() / os.fsdecode(HOSTILE)
    shutil.copy(build("phases.c", "-g"), strange)
    subprocess.run(["objcopy", b"--redefine-sym=first_phase=" + HOSTILE, strange], check=True)
    commands = [
        ["--label", "build=old", "--", build("ratio.c", "-g"), 300],
        [
            "--label",
            "build=new",
            "--",
            "sh",
            "-c",
            f"{build('ratio.c', '-g')} 200; {build('mangled.cc')}",
        ],
        ["--", "sh", "-c", 'echo | "$0" 200 "$1"', strange, HOSTILE],
    ]
    clients = {host: local_client() for host in HOSTS}
    for client, command in zip(clients.values(), commands):
        client.record("-F", 3000, "--name", "always", *command, errors="replace")
    return clients


@pytest.fixture(scope="module")
def fleet(shards, hosts):
    store = Store(shards)
    for number, (host, client) in enumerate(hosts.items()):
        store.push(client.db, host, "--label", f"odd={number % 2}")
    return store


def test_the_fleet_is_the_sum_of_its_hosts(fleet, hosts):
    check_equal(fleet, hosts.values())
    for by in ("module", "line", "process", "thread", "comm", "cgroup", "cpu"):
        assert report([fleet.client], "--by", by) == report(hosts.values(), "--by", by)
    by_host = fleet.client.rows("--by", "host")
    assert {host: row["self"] for host, row in by_host.items()} == {
        host: client.json("report")["total"] for host, client in hosts.items()
    }
    assert notices(fleet) == ""
    for server in fleet.servers:
        assert server.value("SELECT count() FROM samples_local", fleet.name) > 0


def test_filters_select_what_they_do_on_a_host(fleet, hosts):
    first, second, third = hosts.values()
    [(middle, pid, cpu)] = first.sql("SELECT time_ns, pid, cpu FROM samples LIMIT 1 OFFSET 400")
    moment = at(middle)
    for chosen in (
        ["--since", moment],
        ["--until", moment],
        ["--pid", f"{pid}-{pid + 1},1"],
        ["--tid", pid],
        ["--cpu", cpu],
        ["--comm", "ratio"],
        ["--comm", "[!a-q]?[[:alpha:]]*"],
        ["--comm", "[z-ar]atio"],
        ["--comm", "[!z-a][a-a-]t[é-ài-é]o"],
        ["--comm", HOSTILE],
        ["--comm", "*\\N*"],
        ["--cgroup", "/"],
        ["--cgroup", "/*", "--event", "CPU-Clock", "always"],
    ):
        assert report([fleet.client], *chosen) == report(hosts.values(), *chosen) != {}, chosen
    for chosen, clients in (
        (["--host", "web-*"], [first, second]),
        (["--host", HOSTS[2]], [third]),
        (["--host", "??.*"], [third]),
        (["--label", "odd=0"], [first, third]),
        (["--label", "odd=0", "--label", "build=old"], [first]),
    ):
        assert report([fleet.client], *chosen) == report(clients), chosen
    assert "no sample passes" in fleet.client.run("report", "--comm", "rat.*|x").stderr


def test_names_arrive_unchanged(fleet, hosts):
    stored = HOSTILE.replace(b"\t", b"\\x09").replace(b"\xff", b"\\xff").decode()
    assert stored in hosts[HOSTS[2]].rows("--by", "comm")
    for table, name in (("samples", "comm"), ("samples", "process"), ("frames", "module")):
        assert (stored,) in fleet.sql(f"SELECT DISTINCT {name} FROM {table}")
    assert sorted(fleet.sql("SELECT DISTINCT host FROM samples")) == sorted(zip(HOSTS))


def test_hosts_share_stacks_under_the_hash_of_their_content(fleet):
    assert fleet.value(
        "SELECT count() FROM (SELECT stack FROM samples GROUP BY stack HAVING uniqExact(host) > 1)"
    )
    [(key, frames)] = fleet.sql("SELECT hash, frames FROM stacks WHERE length(frames) < 99 LIMIT 1")
    content = bytes([len(frames)]) + b"".join(frame.to_bytes(8, "little") for frame in frames)
    assert int.from_bytes(hashlib.sha256(content).digest()[:8], "little") == key


def test_the_other_views_work_on_a_fleet(fleet, hosts):
    first, only_first = hosts[HOSTS[0]], ("--host", HOSTS[0])
    for view in (["--tree"], ["--callers", "one_part"]):
        assert (
            fleet.client.json("report", *view, *only_first)["rows"]
            == first.json("report", *view)["rows"]
        )
    out = new_directory()
    for form in ("svg", "callgrind", "perf-script"):
        fleet.client.run("export", "--format", form, "-o", out / form)
    assert pprof_stacks(fleet.client) == sum(
        map(pprof_stacks, hosts.values()), collections.Counter()
    )
    assert pprof_stacks(fleet.client, "-tagfocus=host=web-1") == pprof_stacks(first) != {}
    assert "three_parts" in (out / "svg").read_text() and "3 hosts" in (out / "svg").read_text()
    assert (out / "perf-script").read_text().count("cpu-clock:") == report(hosts.values())[
        "samples"
    ]
    assert f"summary: {report(hosts.values())['total']}" in (out / "callgrind").read_text()
    middle = hosts[HOSTS[1]].value("SELECT started_ns FROM recordings") / 1e9
    changes = fleet.client.json("diff", "--base-until", f"@{middle:.6f}", "--by", "host")
    assert changes["base"]["total"] == first.json("report")["total"]
    assert {row["name"] for row in changes["rows"] if row["share_change"] > 0} == set(HOSTS[1:])
    assert re.search(rf"{HOSTS[0]} +ratio", fleet.client.run("report", "--by", "process").stdout)


def test_what_a_fleet_cannot_answer(fleet, hosts):
    for arguments, status, words in (
        (["report", "--host", "nowhere"], 1, "has no recording with that"),
        (["report", "--host", "[z-a]"], 1, "has no recording with that"),
        (["report", "--host", "[[:word:]]*"], 1, "has no recording with that"),
        (["report", "--event", "cycles"], 1, "they have cpu-clock"),
        (["report", "--under", 1], 1, "use --cgroup"),
        (["report", "--label", "odd"], 2, "KEY=VALUE"),
        (["export", "--format", "gmon"], 2, "on the host itself"),
        (["diff", "always"], 2, "no latest recording"),
        (["ps"], 2, "is for report, diff and export"),
    ):
        assert words in fleet.client.refusal(*arguments, status=status)
    local = hosts[HOSTS[0]]
    assert "goes with --clickhouse" in local.refusal("report", "--by", "host")
    assert "go with --clickhouse" in local.refusal("report", "--host", "a", status=2)
    assert "curl" not in subprocess.check_output(["ldd", local.command[0]], text=True)


def test_the_manuals_queries_run(fleet):
    blocks = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/fleet.md").read_text(), re.S)
    queries = [text for block in blocks for text in block.split(";") if "SELECT" in text]
    answers = [fleet.sql(query) for query in queries]
    assert len(answers) >= 4 and all(answers[:3])
    assert "three_parts" in {row[0] for row in answers[1]}


def test_nothing_is_sent_twice_without_cause(fleet, hosts):
    assert "; 0 samples sent" in fleet.push(hosts[HOSTS[0]].db, HOSTS[0], "--label", "odd=0")


def test_kills_in_the_middle_of_batches(hosts):
    chance, cut_short, rounds = random.Random(8), 0, repeats(20)
    everything = report(hosts.values())["samples"]
    with Cluster([Server(), Server()]) as servers:
        store = Store(servers)

        def shipped():
            counts = (
                each.value("SELECT count() FROM samples_local FINAL", store.name)
                for each in servers
            )
            return sum(counts)

        for _ in range(rounds):
            before = shipped()
            pushers = [
                store.start(client.db, host, "--once", "--batch-rows", 5, stderr=subprocess.DEVNULL)
                for host, client in hosts.items()
            ]
            wait_for(lambda: shipped() > before, "a batch")
            time.sleep(chance.uniform(0, 0.02))
            server = chance.choice(servers)
            for victim in chance.sample([server, *pushers], 4):
                victim.kill()
                time.sleep(chance.uniform(0, 0.005))
            for pusher in pushers:
                pusher.wait()
            server.start()
            server.wait()
            cut_short += shipped() < everything
        assert cut_short == rounds
        for host, client in hosts.items():
            store.push(client.db, host)
        check_equal(store, hosts.values())


def test_a_lost_answer_is_retried_and_counted_once(single, hosts):
    client, withheld = hosts[HOSTS[0]], set()

    def meddle(request):
        answer = request.forward()
        is_first = request.table and request.table not in withheld
        withheld.add(request.table)
        return None if is_first else answer

    single.servers[0].run(f"SYSTEM STOP MERGES {single.name}.samples")
    with relay(single.servers[0], meddle) as port:
        url = f"http://127.0.0.1:{port}?database={single.name}"
        with pushing(single, client.db, "--clickhouse", url) as log:
            wait_for(lambda: "up to date, as" in log(), "the pusher to succeed")
    assert withheld >= {"frames", "stacks", "samples", "recordings"}
    assert log().count("trying again in") == len(withheld - {None})
    assert single.value("SELECT count() FROM samples") > report([client])["samples"]
    check_equal(single, [client])


def test_https(single, hosts, directory):
    files = directory / "cert", directory / "key"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    subprocess.run(
        [
            *make.split(),
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-out",
            files[0],
            "-keyout",
            files[1],
        ],
        check=True,
        capture_output=True,
    )
    client = hosts[HOSTS[0]]
    with relay(single.servers[0], certificate=files) as port:
        secure = "--clickhouse", f"https://127.0.0.1:{port}/?database={single.name}"
        assert "name its authority with --ca-file" in single.push(
            client.db, "host", *secure, status=1
        )
        single.push(client.db, "host", *secure, "--ca-file", files[0])
        assert single.client.json("report", *secure, "--ca-file", files[0])["samples"] > 0
    check_equal(single, [client])


def test_credentials(single, hosts, directory):
    client, file = hosts[HOSTS[0]], directory / "credentials"
    file.touch(0o600)
    for text, words in (
        ("writer:secret-guess\n", "refused the credentials"),
        ("nobody:secret-guess\n", "refused the credentials"),
        (f"reader:{PASSWORD}\n", "does not let this user"),
        ("secret-guess\n", "one line, USER:PASSWORD"),
        ("writer:secret-guess\nreader:x\n", "one line, USER:PASSWORD"),
    ):
        file.write_text(text)
        said = single.push(client.db, "host", "--credentials", file, status=1)
        assert words in said and "secret-guess" not in said
    for url in ("http://writer:secret-guess@127.0.0.1:1", f"{single.url}&password=secret-guess"):
        said = push("--clickhouse", url, "--init", status=1)
        assert "--credentials" in said and "secret-guess" not in said
    file.write_bytes(f"\ufeffwriter:{PASSWORD}\r\n".encode())
    single.push(client.db, "host", "--credentials", file)
    file.write_text(f"reader:{PASSWORD}")
    assert report([single.client], "--credentials", file) == report([client])


def test_a_missing_table(shards, hosts):
    store, client = Store(shards[:1], init=False), hosts[HOSTS[0]]
    assert "run 'pmcd-push --init'" in store.push(client.db, "host", status=1)
    assert "run 'pmcd-push --init'" in store.client.refusal("report")
    push("--clickhouse", store.url, "--init")
    assert "no recordings yet" in store.client.refusal("report")
    shards[0].run(f"DROP TABLE {store.name}.samples")
    assert "run 'pmcd-push --init'" in store.push(client.db, "host", status=1)
    push("--clickhouse", store.url, "--init")
    store.push(client.db, "host")
    check_equal(store, [client])


def test_init_refuses_what_would_not_work(single):
    init = "--clickhouse", single.url, "--init", "--cluster"
    assert "knows no cluster 'other'" in push(*init, "other", status=1)
    assert "tables for a single server" in push(*init, "fleet", status=1)
    assert "letters, digits" in push(*init, "a'b", status=2)
    native = f"http://127.0.0.1:{single.servers[0].tcp}"
    assert "HTTP port" in push("--clickhouse", native, "--init", status=1)
    assert push("--print-schema", "--cluster", "fleet").count("PARTITION BY day") == 6


@pytest.mark.root
def test_a_full_server(small_disk, hosts):
    client = hosts[HOSTS[0]]
    with Cluster([Server(small_disk)]) as servers:
        store, ballast = Store(servers), fill(small_disk)
        assert "is full; add space" in store.push(client.db, "host", status=1)
        ballast.unlink()
        store.push(client.db, "host")
        check_equal(store, [client])


def test_an_outage_touches_no_recording_and_is_made_up_for(daemon, spawn):
    with Cluster([Server(), Server()]) as servers:
        store = Store(servers)
        recording = daemon.detach("-p", steady(spawn).pid, "-F", 199)
        with pushing(store, daemon.db) as log:
            wait_for(lambda: store.value("SELECT count() FROM samples"), "settled samples")
            servers[1].kill()
            wait_for(lambda: "cannot reach one of its shards" in log(), "a refusal")
            servers[0].kill()
            # A shorter outage can pass within the tries of one insert, and then no round fails.
            wait_for(lambda: re.search("no answer from.*not up to date", log()), "silence")
            wait_for_samples(daemon, recording)
            daemon.run("stop")
            for server in servers:
                server.start()
            wait_for(lambda: log().count("up to date, as host") > 1, "recovery")
            wait_until_complete(store)
        assert "not up to date for" in log() and column(daemon, recording, "lost") == 0
        check_equal(store, [daemon])


def test_names_from_resolve_arrive(store, directory):
    program, debug = split(directory)
    client = local_client()
    client.record("--", program)
    age(client, 60)
    store.push(client.db, "host")
    assert not store.client.stacks().through(*CHAIN)
    install(debug, directory / debug.name)
    client.run("resolve")
    store.push(client.db, "host", "--batch-rows", 30)
    assert store.client.stacks().through(*CHAIN)
    check_equal(store, [client])


@pytest.mark.parametrize("held", ["pmcd-names", "pmcd-rules"])
def test_names_and_samples_that_come_after_their_time_was_shipped(store, daemon, spawn, held):
    workload = spawn(
        "sh", "-c", f"echo; read x; {build('inlined.c', '-g')}; exec {build('ratio.c')} -1"
    )
    daemon.record("--name", "warm", "--", build("ratio.c"), 100)
    daemon.run("delete", "warm")
    with inspector_held(daemon, held):
        recording = daemon.detach("-p", workload.pid, "-F", 499)
        began = time.time_ns()
        workload.stdin.write("\n")
        with pushing(store, daemon.db):
            passed = f"SELECT count() FROM recordings WHERE current_ns > {began + SECOND // 2}"
            wait_for(
                lambda: store.value(f"{passed} AND cursor[1] > {began + SECOND // 2}"), "the cursor"
            )
    daemon.run("stop", recording)
    assert not store.client.stacks().through(*CHAIN)
    store.push(daemon.db, "host")
    assert store.client.stacks().through(*CHAIN)
    check_equal(store, [daemon])


def test_what_expired_unshipped_is_reported(store, spawn):
    with Daemon() as daemon:
        daemon.record("--name", "shipped", "--", build("ratio.c"), 50)
        running = daemon.detach("--name", "running", "-p", steady(spawn).pid, "-F", 199)
        wait_for_samples(daemon, running)
        store.push(daemon.db, "host")
        daemon.record("--name", "unseen", "--", build("ratio.c"), 50)
        unseen, sent = column(daemon, 3, "samples"), report([store.client], "running")["samples"]
        daemon.reload("max_age = 1s\n")
        wait_for(lambda: column(daemon, running, "expired") > sent, "unshipped samples to expire")
        wait_for(lambda: daemon.sql("SELECT id FROM recordings") == [(running,)], "the rest to go")
        daemon.reload("")
        daemon.run("stop")
    expired, left = column(daemon, running, "expired"), column(daemon, running, "samples")
    said = store.push(daemon.db, "host")
    assert re.findall(r"recording (\d): (\d+) samples from .* expired before", said) == [
        ("2", str(expired - sent)),
        ("3", str(unseen)),
    ]
    assert "expired" not in store.push(daemon.db, "host")
    assert report([store.client], "running")["samples"] == sent + left
    assert f"{expired - sent + unseen} samples from around this time expired" in notices(store)
    assert "had recordings running at once" in notices(store) and notices(store, "shipped") == ""


def test_counts_are_reported_as_expired_only_if_they_were_not_shipped(single, daemon, spawn):
    def last_count():
        return daemon.sql("SELECT max(time_ns) FROM counts")[0][0] or 0

    def expire(until):
        """Pushes with no counts left before that time, and returns whether that was reported."""
        wait_for(lambda: last_count() > until, "later counts")
        change(
            daemon,
            f"PRAGMA busy_timeout = 5000; DELETE FROM increment WHERE time_ns < {until};"
            f"UPDATE recording SET expired_ns = {until}",
        )
        return "expired before they were shipped" in single.push(daemon.db, "host")

    def last_shipped():
        return single.sql("SELECT max(time_ns) FROM counts")[0][0]

    daemon.run("stat", "--detach", "-I", "100ms", "-e", "task-clock", "-p", steady(spawn).pid)
    wait_for(last_count, "counts")
    single.push(daemon.db, "host")
    assert not expire(last_shipped() + 1)
    assert expire(last_shipped() + SECOND)
    daemon.run("stop")
    single.push(daemon.db, "host")
    assert "expired" not in single.push(daemon.db, "host", "--resend")
    assert single.sql("SELECT count() FROM gaps FINAL WHERE reason = 'expired'") == [(1,)]


@pytest.mark.root
def test_counting_that_goes_on_in_a_new_database_has_not_expired(single, cgroup, daemon, spawn):
    steady(spawn, cgroup=cgroup)
    daemon.run("stat", "--persist", "-G", cgroup, "-I", "100ms", "-e", "cpu-clock")
    single.push(daemon.db, "host")
    daemon.db.unlink()
    wait_for(lambda: daemon.log.count("listening on") > 1, "a new database")
    wait_for(lambda: daemon.sql("SELECT 1 FROM counts"), "counts")
    said = single.push(daemon.db, "host")
    assert "lost with its database" in said and "expired" not in said


def test_counts_losses_and_several_events(store, daemon, spawn):
    daemon.run(
        "stat",
        "-I",
        "100ms",
        "--by",
        "thread",
        "-e",
        "task-clock,faults",
        "--",
        build("ratio.c"),
        250,
    )
    # BPF's samples are small, and get smaller before any is lost.
    options = ("--capture", "perf", "-e", "cpu-clock,task-clock", "-F", 5000)
    recording = daemon.detach(*options, "-p", steady(spawn).pid)
    daemon.freeze()
    time.sleep(1.5)
    os.kill(daemon.pid, signal.SIGCONT)
    wait_for(lambda: column(daemon, recording, "lost"), "a full ring")
    daemon.run("stop")
    store.push(daemon.db, "host", "--batch-rows", 200)
    for event in ("cpu-clock", "task-clock"):
        check_equal(store, [daemon], "--event", event)
    assert store.client.run("report").stdout.count("Fleet: 1 recording on 1 host") == 2
    for columns, table in (
        ("time_ns, event, value, enabled_ns", "counts"),
        ("time_ns, reason, count", "losses"),
    ):
        ours = daemon.sql(f"SELECT {columns} FROM {table}")
        assert (
            collections.Counter(store.sql(f"SELECT {columns} FROM {table} FINAL"))
            == collections.Counter(ours)
            != {}
        )


def backdated(original, by_ns):
    client = local_client()
    original.run("export", "--format", "db", "-o", client.db)
    change(client, f"UPDATE sample SET time_ns = time_ns - {by_ns}")
    change(client, f"UPDATE recording SET started_ns = started_ns - {by_ns}")
    return client


def test_days_are_partitions_that_expire_alone(single, hosts):
    middle = hosts[HOSTS[0]].value("SELECT time_ns FROM samples LIMIT 1 OFFSET 400")
    midnight = middle // DAY * DAY
    client = backdated(hosts[HOSTS[0]], middle - midnight)
    single.push(client.db, "host")
    today, yesterday = (
        ["--since" if first else "--until", f"@{midnight // SECOND}"] for first in (1, 0)
    )
    check_equal(single, [client], *yesterday)
    [(old,), _] = single.sql("SELECT DISTINCT day FROM samples ORDER BY day")
    for table in ("stacks", "frames", "samples"):
        single.servers[0].run(f"ALTER TABLE {single.name}.{table} DROP PARTITION '{old}'")
        check_equal(single, [client], *today)
    assert folded([single.client]) == folded([client], *today)


def test_the_manuals_expiry_takes_old_days_for_good(single, hosts):
    old, new = backdated(hosts[HOSTS[0]], 40 * DAY), hosts[HOSTS[1]]
    single.push(old.db, "old")
    single.push(new.db, "new")
    day = single.value("SELECT min(day) FROM samples")
    by_ttl, by_hand = re.findall(r"ALTER TABLE samples (.*);", (ROOT / "docs/fleet.md").read_text())
    has_ttl = not single.value("SELECT version()").startswith("18.")
    how = by_ttl if has_ttl else re.sub("'.*'", f"'{day}'", by_hand)
    for table in ("samples", "counts", "losses", "gaps", "stacks", "frames"):
        single.servers[0].run(f"ALTER TABLE {table} {how}", single.name)
        left = f"SELECT day FROM {table} WHERE day = '{day}'"
        wait_for(lambda: not single.sql(left), f"{table} to expire")
    assert "; 0 samples sent" in single.push(old.db, "old")
    check_equal(single, [new], "--since", "30d")


def test_a_host_that_is_behind_or_measures_another_event_is_named(store, hosts, daemon, spawn):
    store.push(hosts[HOSTS[0]].db, "first")
    store.push(hosts[HOSTS[1]].db, "second")
    wait_for_samples(daemon, daemon.detach("-e", "task-clock", "-p", steady(spawn).pid))
    store.push(daemon.db, "other")
    assert notices(store).startswith("the host other measured only other events")
    assert "not shipped" not in notices(store, "--event", "task-clock")
    store.servers[0].run(
        "INSERT INTO recordings_local SELECT host, recording, version + 1, id, name, kind, state,"
        f" labels, events, units, started_ns, stopped_ns, current_ns - {600 * SECOND}, complete,"
        " cursor FROM recordings FINAL WHERE host = 'other'",
        store.name,
    )
    assert "the host other had not shipped all" in notices(store, "--event", "task-clock")


@pytest.mark.root
def test_it_gives_up_root_and_leaves_users_own_recordings(store):
    with Daemon(config="group = 61100\nallow_users = yes\n") as daemon:
        Client("--socket", daemon.socket, prefix=as_user(61001), cwd="/").record(
            "--", build("ratio.c"), 50
        )
        daemon.record("--", build("ratio.c"), 50)
        with store.start(daemon.db, "host", stderr=subprocess.PIPE, text=True) as pusher:
            line = pusher.stderr.readline()
            status = Path(f"/proc/{pusher.pid}/status").read_text()
            pusher.terminate()
        assert "up to date" in line
        assert f"Uid:\t{NOBODY}\t{NOBODY}" in status and f"CapPrm:\t{0:016}" in status
        assert store.sql("SELECT DISTINCT id FROM recordings") == [(2,)]
        assert report([store.client]) == report([daemon], 2)


def test_resend_restores_what_a_server_lost(single, hosts):
    client = local_client()
    client.record("--", build("ratio.c"), 100)
    age(client, 60)
    single.push(client.db, "host")
    for table in ("samples", "stacks"):
        single.servers[0].run(f"DROP TABLE {single.name}.{table}")
    push("--clickhouse", single.url, "--init")
    assert "; 0 samples sent" in single.push(client.db, "host")
    single.push(client.db, "host", "--resend")
    check_equal(single, [client])


def test_a_running_pusher_fills_tables_that_were_made_anew(single, hosts):
    client = hosts[HOSTS[0]]
    with pushing(single, client.db) as log:
        wait_for(lambda: "up to date" in log(), "the first round")
        single.servers[0].run(f"DROP DATABASE {single.name}")
        push("--clickhouse", single.url, "--init")
        wait_until_complete(single)
    check_equal(single, [client])


def test_samples_from_before_what_has_expired_are_shipped(single):
    """As they are dated after the clock was set back."""
    client = local_client()
    client.record("--", build("ratio.c"), 100)
    age(client, 60)
    change(client, f"UPDATE recording SET expired_ns = updated_ns + {3600 * SECOND}")
    single.push(client.db, "host")
    check_equal(single, [client])


def test_a_damaged_recording_holds_up_no_other(single):
    client = local_client()
    for _ in range(2):
        client.record("--", build("ratio.c"), 50)
    change(client, "DELETE FROM stack WHERE id = (SELECT min(id) FROM stack)")
    assert "recording 1 cannot be shipped" in single.push(client.db, "host", status=1)
    assert folded([single.client]) == folded([client], 2)


@pytest.mark.root
def test_a_recording_that_was_lost_with_its_database_is_closed(store, cgroup, daemon, spawn):
    steady(spawn, cgroup=cgroup)
    wait_for_samples(daemon, persist(daemon, cgroup, "--name", "always"))
    store.push(daemon.db, "host")
    daemon.db.unlink()
    wait_for(lambda: daemon.log.count("listening on") > 1, "a new database")
    wait_for_samples(daemon, 1)
    assert "lost with its database" in store.push(daemon.db, "host")
    states = "SELECT state FROM recordings FINAL WHERE host = 'host'"
    wait_for(
        lambda: sorted(store.sql(states)) == [("gone",), ("running",)], "the row to reach its shard"
    )
    assert "at once" not in notices(store)
