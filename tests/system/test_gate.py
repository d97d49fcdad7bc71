"""diff as a gate in CI: its verdicts, whom it blames, and the forms of its input and output."""

import json
import re
import shutil
import subprocess

import pytest

from support import gate
from support.formats import FIXTURES
from support.harness import Client, Daemon, build

pytestmark = [pytest.mark.root, pytest.mark.long, pytest.mark.alone]
# As the manual advises where other jobs share the machine, which CI's linters do.
SHARED = "--no-kernel"


def judge(*arguments):
    return gate.judge(*arguments, SHARED)


@pytest.fixture(scope="module")
def recorded():
    with Daemon() as daemon:
        gate.record(daemon, "base", build("job.c"))
        for change in gate.CHANGES:
            gate.record(daemon, change.name, build("job.c"), change.name)
        yield daemon


@pytest.mark.parametrize("change", gate.CHANGES, ids=lambda change: change.name)
def test_the_verdict_on_a_planted_change(recorded, change):
    passes, said = judge(recorded, "base", change.name)
    assert passes == change.passes and re.search(change.reason or "", said), said
    passes, said = judge(recorded, "base", change.name, "--fail-on", "total")
    assert passes == change.passes_on_total, said


def test_rows_alone_let_a_slower_machine_pass(recorded):
    assert judge(recorded, "base", "all-slower", "--fail-on", "rows")[0]
    assert not judge(recorded, "base", "slower", "--fail-on", "rows")[0]
    assert "--fail-above" in recorded.refusal("diff", "base", "--fail-on", "rows", status=2)


def test_a_base_that_crashed_proves_nothing(recorded):
    for candidate in ("base", "early-exit"):
        passes, said = judge(recorded, "abort", candidate)
        assert not passes and "the command before was killed by SIGABRT" in said


@pytest.mark.parametrize(
    "change, blamed",
    [
        ("more-calls", {("parse", "util")}),
        ("slower", {("check", None)}),
        ("new-function", {("audit", None)}),
        ("faster", set()),
        ("none", set()),
    ],
)
def test_the_tree_blames_the_function_that_changed(recorded, change, blamed):
    rows = recorded.json("diff", "base", change, "--tree", SHARED)["rows"]
    found = {(row["name"], row["grown_callee"]) for row in rows if row["blamed"]}
    # The job reads its clock after each turn of a loop, so the clock's share varies between runs.
    assert {each for each in found if each[1] != "clock_gettime"} == blamed
    text = recorded.run("diff", "base", change, "--tree", SHARED, "--limit", 2).stdout
    assert set(re.findall(r"^Blame:  (\w+)", text, re.M)) == {name for name, _ in found}


def test_one_wait_is_no_noise(recorded):
    rows = recorded.json("diff", "base", "sleep", "--event", "off-cpu", "--waiters")["rows"]
    assert (rows[0]["name"], rows[0]["significant"]) == ("retry", 1)
    assert rows[0]["samples"] < 5
    text = recorded.run("diff", "base", "sleep", "--event", "off-cpu", "--tree").stdout
    assert re.search(r"^Blame:  retry grew by 1\.\d+s$", text, re.M), text


def test_a_side_can_be_a_file(recorded, directory):
    for name in ("base", "slower"):
        recorded.run("export", name, "-o", directory / f"{name}.db")
    wanted = recorded.json("diff", "base", "slower")["rows"]
    alone = Client(cwd=directory)
    assert alone.json("diff", "base.db", "slower.db")["rows"] == wanted
    assert alone.json("diff", f"{recorded.db}:base", "slower.db")["rows"] == wanted
    assert recorded.json("diff", directory / "base.db", "slower")["rows"] == wanted
    assert "Blame:  check" in alone.run("diff", "base.db", "slower.db", "--tree").stdout
    assert alone.run("diff", "base.db", "slower.db", "--format", "svg").stdout.endswith("</svg>\n")
    assert not judge(alone, "base.db", "slower.db")[0]
    assert judge(alone, "slower.db", "base.db")[0]
    assert "is a database" in alone.refusal("diff", "base.db", "slower.db", "-o", "base.db")
    assert "--db" in recorded.refusal("report", "base.db")
    assert "nope.db" in alone.refusal("diff", "base.db", "nope.db")
    assert sorted(path.name for path in directory.iterdir()) == ["base.db", "slower.db"]


def test_a_file_of_release_1_can_be_the_base(directory):
    old = shutil.copy(FIXTURES / "format-1.db", directory)
    report = Client("--db", old).json("report", 1)
    answer = Client().json("diff", f"{old}:1", f"{FIXTURES}/format-2.db:1")
    assert sum(row["base_self"] for row in answer["rows"]) == report["total"] > 0


def test_json_has_the_verdict(recorded):
    def verdict(change):
        done = recorded.run(
            "diff", "base", change, "--json", "--fail-above", 10, SHARED, status=None
        )
        answer = json.loads(done.stdout)
        return answer["passed"], any("check" in text for text in answer["failures"])

    assert (verdict("none"), verdict("slower")) == ((True, False), (False, True))


def test_markdown_keeps_names_as_text(recorded, directory):
    odd = "a|b`c<img>*x*"
    rename = ("objcopy", "--redefine-sym", f"audit={odd}", build("job.c"), directory / "job")
    subprocess.run(rename, check=True)
    gate.record(recorded, "odd", directory / "job", "new-function")
    path = directory / "summary.md"
    recorded.run("diff", "base", "odd", "--tree", "--fail-above", 10, "-o", path, status=1)
    text = path.read_text()
    assert text.startswith("### Performance: failed\n")
    assert f"- **Failed:** `` {odd} `` is new\n" in text
    table = [re.split(r"(?<!\\)\|", line) for line in text.splitlines() if line.startswith("|")]
    assert len(set(map(len, table))) == 1
    assert table[2][-2].strip() == "`` a\\|b`c<img>*x* ``"
    passed = recorded.run(
        "diff", "base", "none", "--fail-above", 10, SHARED, "--format", "markdown"
    )
    assert passed.stdout.startswith("### Performance: passed\n")


def test_counts_are_compared(recorded):
    for change in ("none", "trifle", "all-slower", "abort"):
        command = ("prlimit", "--core=0", build("job.c"), change)
        recorded.run("stat", "--name", f"stat-{change}", "--", *command, status=None)
    rows = recorded.json("diff", "stat-none", "stat-all-slower")["rows"]
    [clock] = [row for row in rows if row["event"] == "task-clock"]
    for side, key in (("stat-none", "base_value"), ("stat-all-slower", "value")):
        assert clock[key] == recorded.json("report", side)["rows"][0]["value"]
    text = recorded.run("diff", "stat-none", "stat-all-slower").stdout
    assert re.search(r"\d+\.\dms +\d+\.\dms +\+\d\d\.\d% +task-clock\n", text), text

    passes, said = judge(recorded, "stat-none", "stat-all-slower")
    assert not passes and "task-clock grew" in said
    assert judge(recorded, "stat-all-slower", "stat-trifle")[0]
    assert not judge(recorded, "stat-none", "stat-abort")[0]
    assert "make both with stat" in recorded.refusal("diff", "base", "stat-none")
