"""What forked children take in the file, and what migrating a large one costs."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import replicas
from measure import print_table, verdict
from support import harness, programs

MAPPINGS = (30, 300, 3000)
CHILDREN = 4000
CHILD_US = 1000
MIGRATED_BYTES = 2 << 30


def record_children(mappings: int, how: tuple[str, ...]) -> tuple[int, int, float]:
    """Samples, lost samples, and the bytes of the file for each sample."""
    db = harness.new_directory() / "pmc.db"
    client = harness.Client("--db", db, db=db)
    client.record("--", harness.build("inherits.c"), mappings, CHILDREN, CHILD_US, *how)
    [(samples, lost)] = client.sql("SELECT samples, lost FROM recordings")
    return samples, lost, db.stat().st_size / samples


def inherited_mappings() -> None:
    rows = []
    for name, how in (("steady", ()), ("maps before each fork", ("changing",))):
        runs = {mappings: record_children(mappings, how) for mappings in MAPPINGS}
        for mappings, (samples, lost, size) in runs.items():
            ratio = size / runs[MAPPINGS[0]][2]
            target = verdict(ratio < 2 and not lost, f"bytes with {mappings} inherited mappings")
            rows.append(
                [name, f"{mappings:,}", f"{samples:,}", lost, f"{size:.0f}", f"{ratio:.2f}", target]
            )
    print_table(
        f"{CHILDREN:,} children that spin for {CHILD_US / 1000:g} ms each, at 999 Hz",
        [
            "parent",
            "mappings",
            "samples",
            "lost",
            "bytes a sample",
            "of the first",
            "under 2, 0 lost",
        ],
        rows,
    )


def make_format_1(directory: Path) -> Path:
    """Copies of a recording that release 1 made."""
    seed = directory / "seed.db"
    record = [
        harness.release(1) / "pmcctl",
        "--db",
        seed,
        "record",
        "-e",
        "cpu-clock",
        "-F",
        "1999",
    ]
    subprocess.run([*record, "--", *programs.commands(1)["g++"]], check=True, capture_output=True)
    each = harness.Client(db=seed).value("SELECT samples FROM recordings")
    trial = replicas.replicate(directory / "trial.db", 20 * each, seed).db
    copies = int(20 * MIGRATED_BYTES / trial.stat().st_size * 1.02)
    return replicas.replicate(directory / "pmc.db", copies * each, seed).db


def migration() -> None:
    directory = harness.new_directory()
    db = make_format_1(directory)
    size, before = db.stat().st_size, db.stat().st_ino
    client = harness.Client(db=db)
    counted = "SELECT count(*), total(weight) FROM samples"
    assert client.value("PRAGMA user_version") == 1
    contents = client.sql(counted)

    began = time.perf_counter()
    with harness.Daemon(db=db, config="max_size = unlimited\nmax_age = unlimited\n") as daemon:
        seconds = time.perf_counter() - began
        written = int(re.findall(r"wchar: (\d+)", Path(f"/proc/{daemon.pid}/io").read_text())[0])
    assert client.value("PRAGMA user_version") > 1 and client.sql(counted) == contents
    began = time.perf_counter()
    shutil.copyfile(db, directory / "copy.db")
    copying = time.perf_counter() - began
    steps = daemon.log.count("migrating, step")
    in_place = db.stat().st_ino == before and written < size / 100
    print_table(
        f"Migrating {size / (1 << 30):.2f} GiB, {contents[0][0]:,} samples, from format 1",
        ["", "figure", "target"],
        [
            [
                "from the daemon's start until it answers",
                f"{seconds:.2f} s, {seconds / copying:.2f} of copying the file",
                "a minute: " + verdict(seconds < 60, "time of a migration"),
            ],
            ["written", f"{written / 1024:,.0f} KiB", "no copy: " + verdict(in_place, "room")],
            ["lines of progress", steps, "some: " + verdict(steps > 0, "progress of a migration")],
        ],
    )
    shutil.rmtree(directory)
