"""diff finds what changed between builds and windows, and keeps quiet about the rest."""

import re
import resource
import subprocess
from xml.etree import ElementTree

import pytest

from support.harness import Daemon, build

SVG = "{http://www.w3.org/2000/svg}"
# Two points of a share of 40% stand clear of sampling noise from about 25,000 samples on.
FINE = ("-F", 19997, "--call-graph", "none")
SECONDS = 1.25


@pytest.fixture(scope="module")
def rounds():
    """As many as take SECONDS of this machine's CPU."""
    program = build("stages.c")
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    subprocess.run([program, "60"], check=True, capture_output=True)
    return int(60 * SECONDS / (resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before))


def flagged(answer):
    return [row["name"] for row in answer["rows"] if row["significant"]]


def by_name(answer):
    return {row["name"]: row for row in answer["rows"]}


@pytest.mark.alone
def test_a_planted_regression_of_a_tenth_comes_first(daemon, rounds):
    """Beside other tests, the time in interrupts can change by more than what is planted."""
    daemon.record("--name", "old", *FINE, build("stages.c"), rounds)
    daemon.record("--name", "new", *FINE, build("stages.c", "-DPLANTED=10"), rounds)
    answer = daemon.json("diff", "old", "new")
    first = answer["rows"][0]
    assert first["name"] == "parse" and first["significant"], answer["rows"][:8]
    assert first["share_change"] == pytest.approx(440 / 1040 - 400 / 1000, abs=0.01)
    assert re.search(r"NAME\n.* \+\d\.\d .* parse\n", daemon.run("diff", "old").stdout)

    back = daemon.json("diff", "new", "old")["rows"][0]
    assert (back["name"], back["share_change"]) == ("parse", -first["share_change"])


@pytest.mark.long
@pytest.mark.alone
def test_the_same_program_twice_flags_nothing(daemon, rounds):
    """With the same work and sampling that find the regression.

    Each try has runs of its own, so that one which the machine disturbed spoils only one.
    """
    for _ in range(40):
        daemon.record(*FINE, build("stages.c"), rounds)
    tries = [daemon.json("diff", number, number + 1)["rows"] for number in range(1, 41, 2)]
    alarms = [[row for row in rows if row["significant"]] for rows in tries]
    assert alarms.count([]) >= 19, str(alarms)


@pytest.fixture(scope="module")
def recorded():
    with Daemon() as daemon:
        for name, flags in (("old", ()), ("slow", ("-DPLANTED=300", "-Dscan=lex"))):
            daemon.record("--name", name, "-F", 4999, build("stages.c", *flags), 80)
        began = daemon.record("--name", "phases", "-F", 2999, build("stages.c"), 360, 90)
        daemon.boundary = f"@{began.strip()}"
        yield daemon


def test_each_side_is_what_report_shows(recorded):
    answer = recorded.json("diff", "old", "slow")
    for prefix, side, recording in (("base_", answer["base"], "old"), ("", answer, "slow")):
        report = recorded.json("report", recording)
        assert (side["recording"], side["total"]) == (report["recording"], report["total"])
        assert sum(row[prefix + "self"] for row in answer["rows"]) == report["total"]
        for key in ("self", "total", "samples"):
            assert by_name(answer)["emit"][prefix + key] == by_name(report)["emit"][key]
    assert answer["base_scale"] == 1


def test_the_text_gives_share_weight_and_noise(recorded):
    text = recorded.run("diff", "old", "slow", "--limit", 0, "--wide").stdout
    assert re.match(r"Before: recording 1 old, .*\n.* samples.*\nAfter:  recording 2 slow, ", text)
    lines = {line.split()[-1]: line.split() for line in text.split("NAME\n")[1].splitlines()}
    assert (lines["lex"][4], lines["scan"][4]) == ("new", "gone")
    for name, row in by_name(recorded.json("diff", "old", "slow")).items():
        mark = "" if row["significant"] else "~"
        assert lines[name][2] == f"{mark}{100 * row['share_change']:+.1f}"
        assert lines[name][3][0] == ("-" if row["self"] < row["base_self"] else "+")


def test_fail_above(recorded):
    failed = recorded.run("diff", "old", "slow", "--fail-above", 50, status=1).stderr
    assert "the total grew by" in failed and "parse grew by" in failed and "lex is new" in failed
    assert "emit" not in failed
    assert recorded.run("diff", "old", "old", "--fail-above", 0, "--json").stdout
    recorded.run("diff", "old", "slow", "--by", "comm", "--fail-above", 1000)
    recorded.run("diff", "slow", "old", "--by", "comm", "--fail-above", 0)
    assert "passes as noise" in recorded.run("diff", "old", "old", "--fail-above", 1).stderr
    empty = recorded.run("diff", "old", "slow", "--comm", "x", "--fail-above", 50, status=1)
    assert "cannot judge" in empty.stderr


def test_windows_of_unequal_length(recorded):
    answer = recorded.json("diff", "phases", "--base-until", recorded.boundary)
    assert flagged(answer)[0] == "emit"
    assert answer["rows"][0]["share_change"] == pytest.approx(300 / 1200 - 100 / 1000, abs=0.06)
    for side, bound in ((answer["base"], "--until"), (answer, "--since")):
        assert side["total"] == recorded.json("report", "phases", bound, recorded.boundary)["total"]

    started, stopped = recorded.sql("SELECT started_ns, stopped_ns FROM recordings WHERE id = 3")[0]
    boundary = int(recorded.boundary[1:].replace(".", ""))
    scale = (stopped - boundary) / (boundary - started)
    assert answer["base_scale"] == pytest.approx(scale, rel=0.001)
    emit = answer["rows"][0]
    growth = 100 * (emit["self"] / (scale * emit["base_self"]) - 1)
    text = recorded.run("diff", "--base-until", recorded.boundary).stdout
    assert int(re.search(r"(\S+)% +emit\n", text)[1]) == pytest.approx(growth, abs=1)


def test_other_builds_match_by_name(daemon):
    """Clones get other suffixes, and unnamed code other offsets."""
    plain = build("stages.c")
    clone = f"{plain}-clone"
    subprocess.run(["objcopy", "--redefine-sym", "parse=parse.isra.0", plain, clone], check=True)
    for program in (plain, clone, build("stages.c", "-s"), build("stages.c", "-s", "-O1")):
        daemon.record(program, 25)
    assert "parse.isra.0" in daemon.rows(2)
    parse = by_name(daemon.json("diff", 1, 2))["parse"]
    assert parse["self"] and parse["base_self"]

    def unnamed(*sides):
        return {name for name in by_name(daemon.json("diff", *sides)) if "stages+0x" in name}

    assert unnamed(3, 4) == {"stages+0x*"}
    assert len(unnamed(3, 3)) > 2


def test_waits_are_put_on_the_code_that_waited(daemon):
    for command in (("sleep", 0.1), ("sh", "-c", "sleep 0.1; true")):
        daemon.record("--off-cpu", *command)
    rows = daemon.json("diff", 1, 2, "--event", "off-cpu")["rows"]
    [sleeping] = [row for row in rows if row["base_self"] > 80e6 and "nanosleep" in row["name"]]
    [waiting] = [row for row in rows if row["self"] > 80e6 and "wait" in row["name"]]
    assert sleeping["self"] > 80e6 and waiting["base_self"] == 0


def test_the_flame_graph_of_the_difference(recorded, directory):
    recorded.run("diff", "old", "slow", "-o", directory / "diff.svg")
    drawing = ElementTree.parse(directory / "diff.svg").getroot()
    boxes = {box[0].text.split("\n")[0]: box for box in drawing.findall(f"{SVG}svg")}
    answer = recorded.json("diff", "old", "slow")
    for name, is_red in (("parse", True), ("lex", True), ("scan", False), ("check", False)):
        row, box = by_name(answer)[name], boxes[name]
        shares = [
            100 * row["base_total"] / answer["base"]["total"],
            100 * row["total"] / answer["total"],
        ]
        said = [float(share) for share in re.findall(r"([\d.]+)%", box[0].text)]
        # The odd cut stack has a box of its own.
        assert said == pytest.approx(shares, abs=1)
        assert float(box.get("width").rstrip("%")) == pytest.approx(sum(said) / 2, abs=0.02)
        hue = int(re.match(r"hsl\((\d+)", box.find(f"{SVG}rect").get("fill"))[1])
        assert hue < 30 if is_red else 190 < hue < 250
        assert int(box.get("y")) > int(boxes["compile"].get("y"))
    notes = [text.text for text in drawing.findall(f"{SVG}text")]
    assert [note[:6] for note in notes[1:3]] == ["Before", "After:"]


def test_what_cannot_be_compared(recorded):
    recorded.record("--name", "faults", "-e", "page-faults", "true")
    assert "cannot be compared" in recorded.refusal("diff", "old", "faults")
    assert "no recording 'none'" in recorded.refusal("diff", "none", "old")
    for arguments in (
        [],
        ["faults"],
        ["old", "--base-since", "1h"],
        ["old", "--base-since", "1m", "--base-until", "1h"],
        ["old", "slow", "--format", "pprof"],
        ["old", "slow", "--format", "svg", "--fail-above", "1"],
        ["old", "slow", "--fail-above", "-1"],
    ):
        assert "--help" in recorded.refusal("diff", *arguments, status=2)
