"""Wakers, system calls, fields and the heap in diff, over HTTP, in the page and in a fleet."""

import pytest

from support.clickhouse import Store
from support.fleet import at, local_client
from support.incidents import incidents, leaks, locks
from support.web import Web

pytestmark = [pytest.mark.root, pytest.mark.long, pytest.mark.xdist_group("causes elsewhere")]
CULPRITS = [
    ("lock", "wakers", "rebuild_index"),
    ("disk", "syscall", "save_order"),
    ("leak", "inuse", "leak_session"),
]


@pytest.fixture(scope="module")
def client():
    client = local_client()
    client.record("--name", "lock", "--off-cpu", "--", *locks("c", "lock"), input="\n")
    writes = ("-e", "syscalls:sys_enter_pwrite64", "--fields", "count")
    slow = (incidents(), "slow-io", 50)
    client.record("--name", "disk", "--syscalls", *writes, "--", *slow, cwd=client.db.parent)
    for name, rounds in ("leak", 8000), ("small", 2000):
        client.record("--name", name, "-e", "alloc", "--", leaks(), rounds, 20, input="\n" * 3)
    return client


def test_diff_blames_the_leak_in_bytes(client):
    first = client.run("diff", "small", "leak", "--event", "inuse").stdout
    assert "MiB" in first and "leak_session" in first
    rows = client.json("diff", "disk", "disk", "--by", "syscall")["rows"]
    assert "fdatasync" in {row["name"] for row in rows}


def test_http_and_the_page(client, visit):
    with Web(client.db) as web:
        assert (
            web.rows("top", recording="disk", by="syscall")
            == client.json("report", "disk", "--by", "syscall")["rows"]
        )
        by_field = dict(recording="disk", event="syscalls:sys_enter_pwrite64", by="field:count")
        assert [(row["name"], row["samples"]) for row in web.rows("top", **by_field)] == [
            ("65536", 50)
        ]
        for name, event, culprit in CULPRITS:
            page = visit(web)
            page.open(
                recording=client.value("SELECT id FROM recordings WHERE name = ?", name),
                tab="table",
            )
            page.choose("event", event)
            assert page.column("Function")[0].startswith(culprit)
        assert "MiB" in page.text("#summary")


def test_a_fleet_gives_what_its_host_does(client, shards):
    store = Store(shards)
    store.push(client.db, "host")
    middle = client.value("SELECT CAST(avg(freed_ns) AS INTEGER) FROM frees WHERE recording_id = 3")
    questions = [
        *((name, "--event", event) for name, event, _ in CULPRITS),
        ("leak", "--event", "inuse", "--until", at(middle)),
        ("disk", "--by", "syscall"),
        ("disk", "--event", "syscalls:sys_enter_pwrite64", "--by", "field:count"),
    ]
    for question in questions:
        assert store.client.rows(*question) == client.rows(*question) != {}, question
    assert "freed" not in store.client.run("report", "leak").stdout
