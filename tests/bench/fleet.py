"""Catching up with ClickHouse, and what the samples take there."""

import statistics

import replicas
from large import run
from measure import print_table, spread, verdict
from support import harness
from support.clickhouse import Cluster, Server, Store

SAMPLES = 3_000_000
RUNS = 3


def stored_bytes(store, *tables):
    for table in tables:
        store.servers[0].run(f"OPTIMIZE TABLE {store.name}.{table} FINAL")
    return store.value(
        f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = '{store.name}'"
        f" AND table IN ({', '.join(map(repr, tables))})"
    )


def ship(servers, what, db):
    pusher, runs = harness.Client(), []
    pusher.command = ["env", "no_proxy=*", harness.program("pmcd-push")]
    samples = harness.Client(db=db).value("SELECT count(*) FROM samples")
    for _ in range(RUNS):
        store = Store(servers)
        runs.append(run(pusher, *store.arguments(db, "host", "--once")))
    assert store.value("SELECT count() FROM samples FINAL") == samples
    rates, peak = [samples / wall for wall, _, _ in runs], max(peak for _, _, peak in runs)
    stacks = store.value("SELECT uniqExact(hash) FROM stacks")
    cells = [
        what,
        f"{samples:,}",
        spread(rates, ",.0f"),
        spread([1e6 * cpu / samples for _, cpu, _ in runs], ".1f"),
        f"{peak:.0f}",
        f"{stored_bytes(store, 'samples') / samples:.1f}",
        f"{stacks:,} at {stored_bytes(store, 'stacks', 'frames') / stacks:.0f}",
        f"{run(store.client, 'report')[0]:.2f}",
    ]
    return cells, statistics.median(rates), peak


def catch_up():
    history = replicas.replicate(harness.new_directory() / "history.db", SAMPLES)
    with Cluster([Server()]) as servers:
        long, rate, peak = ship(servers, "copies of the mix", history.db)
        cold, _, cold_peak = ship(servers, "the mix once, start-up included", replicas.record_mix())
    print_table(
        "`pmcd-push --once` into an empty ClickHouse 18.16 on the same machine",
        [
            "data",
            "samples",
            "samples a second",
            "pusher's CPU µs a sample",
            "peak MB",
            "bytes a sample there",
            "distinct stacks, at bytes each",
            "fleet report, s",
        ],
        [
            long,
            cold,
            [
                "target",
                "",
                "200,000: " + verdict(rate >= 200_000, "catching up"),
                "",
                "64: " + verdict(max(peak, cold_peak) < 64, "the pusher's memory"),
                "",
                "",
                "",
            ],
        ],
    )
    history.db.unlink()
