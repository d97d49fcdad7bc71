"""Application frames and deep stacks in a fleet, also on the tables of release 1."""

import subprocess

import pytest

from support import harness
from support.clickhouse import CLUSTER, Store, push
from support.fleet import check_equal, folded
from support.made_stacks import SHOP, deep, recordings_of

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("fleet-frames")]

# Without the one that has no native frame, which old tables cannot hold.
STACKS = [*SHOP[:-1], (deep(8192), 2)]


def check_all_frames(store, client):
    for frames in "app", "all", "native":
        check_equal(store, [client], "--frames", frames)
    assert store.client.json("report")["rows"] == client.json("report")["rows"]


def test_a_fleet_shows_the_frames_that_its_host_does(shards):
    store, client = Store(shards), recordings_of(shop=STACKS)
    store.push(client.db, "host")
    check_all_frames(store, client)
    languages = store.sql("SELECT DISTINCT language FROM frames")
    assert sorted(languages) == [("",), ("python",), ("ruby",)]


@pytest.mark.parametrize("servers", [1, 2])
def test_tables_of_release_1_work_before_and_after_they_are_migrated(shards, servers):
    old = harness.release(1)
    store, client = Store(shards[:servers], init=False), recordings_of(shop=STACKS)

    def init(**program):
        for server in store.servers:
            cluster = ("--cluster", CLUSTER) if servers > 1 else ()
            push("--clickhouse", store.url_of(server), "--init", *cluster, **program)

    init(program=old / "pmcd-push")
    assert "--init" in store.push(client.db, "host")
    assert folded([store.client]) == folded([client], "--frames", "native")

    init()
    init()
    assert folded([store.client]) == folded([client], "--frames", "native")
    assert "--init" not in store.push(client.db, "host", "--resend")
    check_all_frames(store, client)
    # A native frame has one hash, whichever tables it was sent to.
    assert store.value("SELECT uniqExact(hash) FROM frames WHERE function = 'memcpy'") == 1

    db = harness.new_directory() / "pmc.db"
    command = [old / "pmcctl", "--db", db, "record", "-e", "cpu-clock", "--"]
    subprocess.run([*command, harness.build("ratio.c"), "50"], check=True)
    store.push(db, "old", program=old / "pmcd-push")
    assert folded([store.client], "--host", "old") == folded([harness.Client("--db", db)])
    report = ["env", "no_proxy=*", old / "pmcctl", "--clickhouse", store.url, "report"]
    assert "Cart.price" in subprocess.check_output([*report, "--limit", "0"], text=True)
