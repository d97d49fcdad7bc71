"""A fleet's shares where hosts sample at different rates, and its waits in a window."""

import collections

import pytest

from support.clickhouse import Cluster, Server, Store
from support.fleet import SECOND, check_equal, local_client
from support.harness import build

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("fleet")]


@pytest.fixture(scope="module")
def servers():
    with Cluster([Server()]) as started:
        yield started


def test_hosts_that_sample_at_different_rates_get_their_true_shares(servers):
    store = Store(servers)
    for host, hz, command in (("a", 199, ("ratio.c", 200)), ("b", 1999, ("inlined.c", 100))):
        client = local_client()
        client.record("-F", hz, "--", build(command[0]), command[1])
        store.push(client.db, host)
    rows = store.client.rows("--by", "comm")
    true = rows["ratio"]["self"] / rows["inlined"]["self"]
    folded = collections.Counter()
    for frames, count in store.client.stacks():
        folded[frames[0]] += count
    assert folded["ratio"] / folded["inlined"] == pytest.approx(true, rel=0.001)
    text = "\n" + store.client.run("export", "--format", "perf-script").stdout
    assert text.count("\nratio ") / text.count("\ninlined ") == pytest.approx(true, rel=0.01)


@pytest.mark.root
def test_a_window_has_its_part_of_each_wait(servers):
    store, client = Store(servers), local_client()
    client.record("-e", "off-cpu", "--", build("waits.c"), "sleep", 10, input="\n")
    store.push(client.db, "host")
    middle = client.value("SELECT (started_ns + stopped_ns) / 2 FROM recordings")
    since, until = (f"@{ns // SECOND}.{ns % SECOND:09d}" for ns in (middle, middle + 10**7))
    chosen = ("--since", since, "--until", until)
    assert store.client.json("report", *chosen, "--comm", "blocked")["total"] == 10**7
    check_equal(store, [client], *chosen)
    check_equal(store, [client])
