"""Spikes and shifts are found, and bursts sample them closely."""

import shlex
import subprocess
import time

import pytest

from support import history
from support.harness import Daemon, program, wait_for
from support.history import HOUR, MINUTE, window
from support.store import SECOND, check_whole, persist, steady, wait_for_samples
from support.web import Web

pytestmark = pytest.mark.root
LONG = [pytest.mark.long, pytest.mark.xdist_group("changes")]


def long(test):
    return LONG[0](LONG[1](test))


def what(row):
    return row["kind"], row["service"], row["name"], row["new_build"]


@long
def test_a_spike_and_a_shift_of_a_fifth_are_found_and_nothing_in_noise():
    quiet, eventful, spike_ns, shift_ns = history.eventful()
    assert quiet.json("changes")["rows"] == []
    assert "No spike and no shift" in quiet.run("changes").stdout
    spike, shift = eventful.json("changes")["rows"]
    assert what(spike) == ("spike", "steady", "three_parts", None)
    assert (spike["time_ns"], spike["end_ns"]) == (spike_ns, spike_ns + 10 * SECOND)
    assert what(shift) == ("shift", "steady", "one_part", "feedc0de")
    assert shift["time_ns"] == pytest.approx(shift_ns, abs=MINUTE)
    assert shift["after"] / shift["before"] == pytest.approx(1.2, abs=0.04)
    text = eventful.run("changes").stdout
    assert "a new build of" in text and shift["command"] in text
    for row in spike, shift:
        words = [program("pmcctl"), *shlex.split(row["command"])[1:], "--limit", "1"]
        assert row["name"] in subprocess.check_output(words, text=True)
    assert eventful.json("changes", "--since", f"@{shift_ns // SECOND + 60}")["rows"] == []


@long
def test_sums_keep_a_shift_its_build_and_the_seconds_of_a_burst():
    _, eventful, spike_ns, shift_ns = history.eventful()
    summed = history.summed(eventful, SECOND)
    assert summed.value("SELECT count(*) FROM samples") == 0
    [shift] = [row for row in summed.json("changes")["rows"] if row["kind"] == "shift"]
    assert what(shift) == ("shift", "steady", "one_part", "feedc0de")
    assert shift["time_ns"] == shift_ns

    # Also once the other fine sums have gone, as they do after three days.
    with Daemon(db=summed.db, config=history.KEEP_SUMS):
        pass
    times = {
        "sum_step": "since until",
        "sum_level": "since until",
        "burst": "start end",
        "recording": "started stopped updated expired",
    }
    script = "".join(
        f"UPDATE {table} SET {name}_ns = {name}_ns - {96 * HOUR};"
        for table, names in times.items()
        for name in names.split()
    )
    subprocess.run(["sqlite3", summed.db, script], check=True)
    old, seconds = history.summed(summed, SECOND), (spike_ns + 2 * SECOND, spike_ns + 4 * SECOND)
    inside = old.json("report", *window(*(ns - 96 * HOUR for ns in seconds)))
    assert inside["resolution_ns"] == SECOND and inside["bursts"][0]["frequency"] == 999
    assert inside["rows"] == eventful.json("report", *window(*seconds))["rows"]
    outside = old.json("report", *window(*(ns - 96 * HOUR + MINUTE for ns in seconds)))
    assert outside["resolution_ns"] == HOUR
    assert old.value("SELECT sum(weight) FROM summaries") == eventful.json("report")["total"]


@long
def test_the_page_marks_them_and_reaches_back(visit):
    _, eventful, spike_ns, _ = history.eventful()
    with Web(eventful.db) as web:
        assert [what(row) for row in web.rows("changes")] == list(
            map(what, eventful.json("changes")["rows"])
        )
        page = visit(web).open(recording=1, last=0)
        wait_for(lambda: "2 changes found" in page.text("#changes"), "the search")
        assert "burst" in page.text("#legend")
        page.choose("changes", "0")
        assert int(page.state["since"]) == spike_ns // 10**6
        assert page.column("Function")[0].startswith("three_parts")
        assert not page.find('[data-last="604800000"]').is_displayed()
    month = history.summed(history.days(40, 2000), history.DAY)
    with Web(month.db) as web:
        page = visit(web).open(recording=1)
        page.click('[data-last="7776000000"]')
        assert "2,000" in page.text("#summary") and "Read from sums" in page.text("#notes")


@pytest.mark.parametrize("capture", ["auto", pytest.param("perf", marks=pytest.mark.long)])
def test_a_burst_raises_the_rate_and_keeps_the_weights(daemon, cgroup, spawn, capture):
    when = ("--burst", "999,500ms", "--when", f"cpu:{cgroup}>5%", "--capture", capture)
    recording = persist(daemon, cgroup, "-F", 99, *when)
    time.sleep(0.6)
    assert daemon.sql("SELECT * FROM bursts") == []
    workload = steady(spawn, cgroup=cgroup)
    wait_for(lambda: daemon.value("SELECT count(*) FROM bursts") == 3, "three bursts")
    time.sleep(1.6)
    wait_for_samples(daemon, recording)
    workload.send_signal(19)
    used = int((cgroup / "cpu.stat").read_text().split()[1]) * 1000
    daemon.run("stop")

    # The three that could be saved up, each with a rest as long as itself.
    bursts = daemon.sql("SELECT start_ns, end_ns FROM bursts ORDER BY 1")
    assert len(bursts) == 3 or bursts[3][0] - bursts[0][0] >= 10 * SECOND
    assert all(end - start >= SECOND / 2 for start, end in bursts[:3])
    assert all(later[0] - earlier[1] >= SECOND / 2 for earlier, later in zip(bursts, bursts[1:]))
    inside = daemon.json("report", *window(*bursts[1]))
    after = daemon.json("report", *window(bursts[2][1] + SECOND // 100, bursts[2][1] + SECOND))
    assert inside["total"] / inside["samples"] == pytest.approx(SECOND / 999, rel=0.25)
    assert after["total"] / after["samples"] == pytest.approx(SECOND / 99, rel=0.01)
    whole = daemon.json("report")
    assert whole["total"] == pytest.approx(used, rel=0.1) and whole["lost"] == 0
    assert (
        whole["bursts"][0]["cause"].startswith("cpu:")
        and "bursts at 999 Hz" in daemon.run("report").stdout
    )
    check_whole(daemon.db)


def test_a_burst_that_cannot_be_is_explained(daemon, cgroup):
    for options, said in [
        ("--burst 999,1s --when cpu>80%", "--persist"),
        ("--persist --burst 999,1s", "go together"),
        ("--persist --burst 999,1s --when load>3", "is no condition"),
        ("--persist --burst 999,1s --when cpu>100%", "can never hold"),
        ("--persist --burst 999,1s --when cpu:no-such.service>9%", "no-such.service"),
        ("--persist --burst 50,1s --when cpu>80%", "must be faster"),
        ("--persist --burst 999,1h --when cpu>80%", "100ms to 5m"),
        ("--persist --burst 999,1s --when cpu>80% -e page-faults -c 9", "at a frequency"),
    ]:
        assert said in daemon.refusal("record", "-G", cgroup, *options.split())
    assert "999,5s" in daemon.refusal("record", "-a", "--burst", "999", status=2)
    for condition in "cpu > 99.9", "io-pressure>99%", f"memory-pressure:{cgroup}>99%":
        done = daemon.run(
            "record", "-G", cgroup, "--persist", "--burst=999,1s", "--when", condition, status=None
        )
        assert done.returncode == 0 or "psi=1" in done.stderr
