"""Who is who: scripts, units and containers, through reports, HTTP, pprof and the fleet."""

import hashlib
import json
import re
import subprocess
from pathlib import Path

import pytest

from support import users
from support.clickhouse import Store
from support.fleet import age, check_equal
from support.harness import Client, Daemon, as_user, build, new_directory, wait_for
from support.web import Web

pytestmark = pytest.mark.root
SECRET = "hunter2-secret"
PYTHON = "import time\nwhile time.process_time() < 0.4: pass\n"
RUBY = "0 while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 0.3\n"


def id_of(word):
    return hashlib.sha256(word.encode()).hexdigest()


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def two_scripts(directory):
    """A command that runs them side by side, with an argument that must not be stored."""
    for name in ("billing.py", "search.py"):
        write(directory / name, PYTHON)
    run = f"/usr/bin/python3 -B -W ignore {directory}/%s --password $(cat {directory}/secret)"
    write(directory / "secret", SECRET)
    write(directory / "run", f"{run % 'billing.py'} & {run % 'search.py'}; wait\n")
    return ("sh", directory / "run")


def test_two_scripts_are_two_services_and_no_other_argument_is_kept(two_scripts):
    with Daemon() as daemon:
        recording = daemon.detach("-a", "-F", 499, "--call-graph", "none")
        shell = subprocess.Popen(two_scripts)
        shell.wait()
        daemon.run("stop")
        own = (recording, "--under", shell.pid)
        rows = daemon.rows(*own, "--by", "service")
        assert rows["billing.py"]["samples"] > 30 < rows["search.py"]["samples"]
        assert daemon.json("report", *own, "--service", "bill*")["total"] == (
            rows["billing.py"]["self"]
        )
        assert daemon.rows(*own, "--by", "exe", "--exe", "python3*").keys() == {
            str(Path("/usr/bin/python3").resolve())
        }
    assert SECRET.encode() not in daemon.db.read_bytes()


def test_no_script_is_named_where_no_argument_may_be_stored(two_scripts):
    with Daemon(config="store_arguments = none\n") as daemon:
        daemon.record("--no-runtime-frames", *two_scripts)
        assert list(daemon.rows("--by", "service"))[0].startswith("python3")
    assert not re.search(rb"billing|search\.py|hunter2", daemon.db.read_bytes())


@pytest.mark.long
def test_the_script_of_each_runtime(daemon, directory):
    write(directory / "worker.rb", RUBY)
    write(directory / "tool.py", PYTHON)
    write(directory / "cron.php", "<?php $t = microtime(true); while (microtime(true) < $t + .5);")
    write(directory / "api.js", "while (process.cpuUsage().user < 3e5);")
    write(directory / "Shop.java", "class Shop { public static void main(String[] a) {} }")
    commands = {
        "worker.rb": "ruby -W0 -I lib worker.rb x",
        "tool": "/usr/bin/python3 -B -m tool x",
        "cron.php": "php -d memory_limit=1G cron.php x",
        "api.js": "node --max-old-space-size=99 api.js x",
        "Shop.java": "java -Xss1m -cp lib Shop.java x",
    }
    for service, command in commands.items():
        daemon.record("--no-runtime-frames", "--", *command.split(), cwd=directory)
        assert list(daemon.rows("--by", "service"))[0] == service


@pytest.fixture
def place(cgroup):
    """Makes a cgroup beside the test's unit. Ask for it before `spawn`."""
    made = []

    def make(path):
        group = cgroup.parent
        for part in path.split("/"):
            group /= part
            if not group.exists():
                group.mkdir()
                made.append(group)
        return group

    yield make
    for group in reversed(made):
        wait_for(lambda: not subprocess.call(["rmdir", group]), "the cgroup to empty")


@pytest.fixture
def runtimes(own_mounts):
    """State files as each runtime keeps them. Returns the name that each cgroup must get."""
    for top in ("/var/lib", "/var/log", "/run"):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "none", top], check=True)
    docker = "/var/lib/docker/containers/%s/config.v2.json"
    bundle = "/run/containerd/io.containerd.runtime.v2.task/%s/%s/config.json"
    write(docker % id_of("a"), {"Name": "/web", "Config": {"Env": [f"KEY={SECRET}"]}})
    write(docker % id_of("b"), {"Name": "/odd<b>\x1b[2J"})
    write(docker % id_of("open"), {"Name": "/forged"})
    Path(docker % id_of("open")).chmod(0o666)
    write(docker % id_of("damaged"), '{"Name": ')
    storage = [{"id": id_of("c"), "names": ["cache"]}, {"id": id_of("x"), "names": []}, 7]
    write("/var/lib/containers/storage/overlay-containers/containers.json", storage)
    write(f"/var/log/containers/cart-5d-x_shop_app-{id_of('d')}.log", "")
    notes = {"sandbox-namespace": "shop", "sandbox-name": "pay-0", "container-name": "db"}
    notes = {f"io.kubernetes.cri.{key}": value for key, value in notes.items()}
    write(bundle % ("k8s.io", id_of("e")), {"annotations": notes})
    write(bundle % ("default", id_of("f")), {"annotations": {"nerdctl/name": "queue"}})
    return {
        f"docker-{id_of('a')}.scope": "web",
        f"docker/{id_of('b')}": r"odd<b>\x1b[2J",
        f"libpod-{id_of('c')}.scope/container": "cache",
        f"kubepods-pod1.slice/crio-{id_of('d')}.scope": "shop/cart-5d-x/app",
        f"kubepods-pod2.slice/cri-containerd-{id_of('e')}.scope": "shop/pay-0/db",
        f"nerdctl-{id_of('f')}.scope": "queue",
        **{f"docker-{id_of(n)}.scope": id_of(n)[:12] for n in ("open", "damaged", "unknown")},
    }


def run_in(spawn, group, prefix=()):
    process = spawn(*prefix, build("ratio.c"), 1, "wait")
    (group / "cgroup.procs").write_text(str(process.pid))
    return process


def record_in(daemon, spawn, groups, parent, *more):
    """One busy process in each cgroup. Returns their pids."""
    processes = [run_in(spawn, group) for group in groups]
    daemon.detach("-G", parent, "-F", 499, *more)
    for process in processes:
        process.communicate("\n")
    daemon.run("stop")
    return [process.pid for process in processes]


def test_containers_and_units_are_named(cgroup, place, runtimes, spawn):
    with Daemon() as daemon:
        monitor = f"libpod-conmon-{id_of('c')}.scope"
        groups = [*map(place, (*runtimes, monitor)), cgroup]
        pids = record_in(daemon, spawn, groups, cgroup.parent)
        rows = daemon.json("report", "--by", "process,service,container,unit")["rows"]
        found = {row["pid"]: row for row in rows}
        assert [found[pid]["service"] for pid in pids] == [*runtimes.values(), "ratio", cgroup.name]
        assert [found[pid]["container"] for pid in pids[:-2]] == list(runtimes.values())
        assert [found[pid]["unit"] for pid in pids[-2:]] == [monitor, cgroup.name]
        for choice, pid in (
            (("--container", "web"), pids[0]),
            (("--container", "shop/pay-*"), pids[4]),
            (("--unit", cgroup.stem), pids[-1]),
            (("--service", cgroup.name), pids[-1]),
        ):
            assert daemon.json("report", *choice)["total"] == found[pid]["self"]
        assert daemon.value("SELECT container FROM processes WHERE pid = ?", pids[0]) == "web"
    assert SECRET.encode() not in daemon.db.read_bytes()


def test_a_confined_user_learns_no_name_from_roots_files(cgroup, place, runtimes, spawn):
    with Daemon(config=users.OPEN) as daemon:
        alice = users.client(daemon, users.ALICE)
        process = run_in(spawn, place(next(iter(runtimes))), as_user(users.ALICE))
        alice.detach("-p", process.pid)
        process.communicate("\n")
        alice.run("stop", status=None)
        assert list(alice.rows("--by", "container")) == [id_of("a")[:12]]


def test_counts_are_split_by_service(daemon, two_scripts):
    rows = daemon.json("stat", "-e", "task-clock", "--by", "service", "--", *two_scripts)["rows"]
    times = {row["name"]: row["value"] or 0 for row in rows}
    assert all(
        0.3 < times[name] / sum(times.values()) < 0.7 for name in ("billing.py", "search.py")
    )


def test_http_and_pprof_have_the_same_keys(daemon, two_scripts):
    daemon.record(*two_scripts)
    with Web(daemon.db) as web:
        for by in ("service", "exe", "unit", "container", "service,function", "time,service"):
            wanted = daemon.json("report", "--by", by)["rows"]
            rows = web.rows("top", by=by, limit=0)
            assert [{key: row[key] for key in wanted[0]} for row in rows] == wanted
        total = daemon.rows("--by", "service")["search.py"]["self"]
        assert web.json("top", service="search.py")["total"] == total
        series = web.rows("timeline", by="service")
        assert sum(row["value"] for row in series if row["name"] == "search.py") == total
        assert "service" in web.refusal(400, "/api/v1/top", by="function,servce")
    path = new_directory(0o777) / "cpu.pb.gz"
    daemon.run("export", "-o", path)
    top = "go tool pprof -symbolize=none -top -nodefraction=0 -unit=ns".split()
    text = subprocess.check_output([*top, "-tagfocus=service=^search", path], text=True)
    assert f"accounting for {total}ns" in text


def test_labels_are_listed_and_choose_a_recording(daemon):
    for labels in (("branch=main", "job=1"), ("branch=fix", "job=2"), ()):
        daemon.record(*(f"--label={label}" for label in labels), "--", "true")
    assert re.search(r" LABELS .*\n.* branch=main,job=1 ", daemon.run("list").stdout)

    def listed(*labels):
        return [row["id"] for row in daemon.json("list", *labels)["rows"]]

    assert listed("--label", "branch=fix") == [2]
    assert listed("--label", "branch=fix", "--label", "job=1") == [] == listed("--label", "job=")
    assert "8 KiB" in daemon.refusal("list", "--label", "job=" + 9000 * "1")
    for client in (daemon, Client("--db", daemon.db)):
        assert client.json("report", "--label", "branch=main")["recording"] == 1
        assert "with those labels" in client.refusal("report", 2, "--label", "branch=main")
    with Web(daemon.db) as web:
        assert [row["id"] for row in web.rows("recordings", label="job=2")] == [2]


@pytest.mark.long
@pytest.mark.xdist_group("fleet")
def test_the_fleet_answers_as_the_host_does(shards, cgroup, place, runtimes, spawn):
    store = Store(shards)
    with Daemon() as daemon:
        groups = [*map(place, list(runtimes)[:4]), cgroup]
        record_in(daemon, spawn, groups, cgroup.parent, "--name", "all")
    host = Client("--db", daemon.db, db=daemon.db)
    age(host, 600)
    store.push(host.db, "host")
    for by in ("service", "unit", "container", "exe", "service,function"):
        assert store.client.rows("--by", by) == host.rows("--by", by)
    for choice in (
        ("--service", "web"),
        ("--unit", cgroup.stem),
        ("--container", "shop/*"),
        ("--exe", "ratio"),
        ("--focus", "one_part"),
        ("--no-kernel",),
    ):
        check_equal(store, [host], *choice)
