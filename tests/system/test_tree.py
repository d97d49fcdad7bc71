"""report --tree and --callers, judged against the folded stacks of the same recording."""

import re
import subprocess
from collections import Counter

import pytest

from support.hard_cases import put
from support.harness import Daemon, build, environment, new_directory


@pytest.fixture(scope="module")
def recorded():
    with Daemon() as daemon:
        daemon.record("--name", "ratio", build("ratio.c"), 200)
        daemon.record("--name", "deep", build("recursion.c"), 40, 60)
        daemon.record("--name", "cut", "--call-graph", "dwarf,512", build("recursion.c"), 200, 60)
        program = new_directory() / "a_module_whose_name_is_long_as_well"
        daemon.record("--name", "long", put(build("long_names.cc"), program))
        yield daemon


def paths(rows):
    """Each row of a JSON tree, by the names from below the root down to it."""
    found, path = {}, []
    for row in rows[1:]:
        path[row["level"] - 1 :] = [row["name"] + ("_[k]" if row["kind"] == "kernel" else "")]
        found.setdefault(tuple(path), Counter()).update(total=row["total"], self=row["self"])
    return found


def prefixes(stacks):
    found = {}
    for frames, weight in stacks:
        for end in range(1, len(frames) + 1):
            is_leaf = end == len(frames)
            found.setdefault(tuple(frames[:end]), Counter()).update(
                total=weight, self=weight * is_leaf
            )
    return found


def table(client, *arguments, columns=80):
    """The lines below the heading, without the note at the end."""
    text = client.run("report", *arguments, env=environment(COLUMNS=str(columns))).stdout
    return [line for line in text.split("\n\n")[1].splitlines()[1:] if not line.startswith("(")]


@pytest.mark.parametrize("recording", ["ratio", "deep", "cut", "long"])
def test_the_tree_holds_every_stack(recorded, recording):
    tree = recorded.json("report", recording, "--tree")
    assert tree["rows"][0]["total"] == tree["total"] > 0
    assert paths(tree["rows"]) == prefixes(recorded.stacks(recording, "--weight"))


@pytest.mark.parametrize(
    "recording, function", [("ratio", "one_part"), ("deep", "descend"), ("cut", "bottom")]
)
def test_callers_count_each_sample_once(recorded, recording, function):
    stacks = recorded.stacks(recording, "--weight").through(function)
    upwards = [(frames[frames.index(function) :: -1], weight) for frames, weight in stacks]
    rows = recorded.json("report", recording, "--callers", function)["rows"]
    assert paths(rows) == prefixes(upwards)
    assert rows[1]["total"] == recorded.rows(recording)[function]["total"]


def test_the_text_has_a_header_and_indents_only_at_forks(recorded):
    text = recorded.run("report", "ratio", "--tree").stdout
    assert re.match(
        r"Recording 1 ratio: command .*\nStarted .*, ran for .*\n"
        r"cpu-clock: \S+s in \d+ samples, \d+ lost, \d+ truncated \(\d+\.\d%\)\n",
        text,
    )
    lines = table(recorded, "ratio", "--tree", "--min", 15)
    names = [line[25:] for line in lines]
    assert names[0] == "ratio [thread]"
    assert names[names.index("main") :] == ["main", "work", "|- three_parts", "`- one_part"]
    report = recorded.json("report", "ratio")
    row = recorded.rows("ratio")["one_part"]
    shown = [float(word.rstrip("%")) for word in lines[-1].split()[1:3]]
    wanted = [100 * row[key] / report["total"] for key in ("total", "self")]
    assert shown == pytest.approx(wanted, abs=0.06)
    assert lines[-1].split()[0] == f"{row['total'] / 1e6:.1f}ms"


def test_recursion_is_one_row_in_text(recorded):
    down = [line[25:] for line in table(recorded, "deep", "--tree", "--min", 50)]
    assert down[-3:] == ["main", "descend [recursive]", "bottom"]
    up = [line[17:] for line in table(recorded, "deep", "--callers", "bottom", "--min", 50)]
    assert up[:3] == ["bottom", "descend [recursive]", "main"]


def test_recursion_through_a_part_that_was_split_off(recorded, directory):
    renames = ["--redefine-sym", "work=main.part.0", "--redefine-sym", "one_part=main"]
    subprocess.run(["objcopy", *renames, build("ratio.c"), directory / "split"], check=True)
    recorded.record("--name", "split", directory / "split", 100)
    down = [line[25:] for line in table(recorded, "split", "--tree", "--min", 50)]
    assert down[-2:] == ["main [recursive]", "three_parts"] and "main.part.0" not in down
    up = table(recorded, "split", "--callers", "main.part.0", "--min", 50)
    share = recorded.rows("split")["main.part.0"]["total"] / recorded.json("report")["total"]
    assert up[0].split()[1:] == [f"{100 * share:.1f}%", "main.part.0"] and up[1][17:] == "main"


def test_cut_stacks_are_kept_apart(recorded):
    names = [line[25:] for line in table(recorded, "cut", "--tree", "--min", 50)]
    assert names == ["recursion [thread]", "[truncated]", "descend [recursive]", "bottom"]


@pytest.mark.parametrize("columns", [60, 80])
def test_long_names_and_deep_forks_fit_the_screen(recorded, columns):
    for view in (["--tree"], ["--callers", "merge"], []):
        lines = table(recorded, "long", *view, columns=columns)
        assert max(map(len, lines)) <= columns
        assert any("merge" in line for line in lines)
    lines = table(recorded, "long", "--tree", columns=columns)
    assert sum("split" in line for line in lines) >= 19
    assert any(re.match(r".{25}\d+ +[|` ]", line) for line in lines), "no columns were left out"
    whole = next(name for name in recorded.rows("long") if "::merge(" in name)
    assert len(whole) > 400
    assert any(line.endswith(whole) for line in table(recorded, "long", "--tree", "--wide"))


def test_a_function_can_be_named_as_it_was_shown(recorded):
    whole = next(name for name in recorded.rows("long") if "::merge(" in name)
    shown = {table(recorded, "long", columns=width)[0].split(None, 4)[4] for width in (60, 80, 120)}
    assert len(shown) == 3
    for typed in (*shown, "merge", "Builder::merge", "*::merge(*", whole):
        assert recorded.json("report", "long", "--callers", typed)["rows"][1]["name"] == whole
    assert "the nearest is 'one_part'" in recorded.refusal("report", 1, "--callers", "one_prat")


def test_a_limit_keeps_the_heaviest_even_among_equal_shares(recorded):
    def totals(*arguments):
        rows = recorded.json("report", "deep", "--tree", *arguments)["rows"]
        return sorted((row["total"] for row in rows[1:]), reverse=True)

    for limit in (1, 3, 20):
        assert totals("--limit", limit) == totals()[:limit]
    assert "more; --limit 0" in recorded.run("report", "deep", "--tree", "--limit", 2).stdout


def test_wrong_usage(recorded):
    for arguments in (
        ["--tree", "--callers", "main"],
        ["--tree", "--by", "module"],
        ["--callers", ""],
        ["--min", "5"],
        ["--tree", "--min", "101"],
        ["--tree", "--min", "nan"],
    ):
        assert "--help" in recorded.refusal("report", *arguments, status=2)
