"""Application frames and deep stacks, through every view and export."""

import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from support.fleet import change, local_client, pprof_stacks
from support.harness import ROOT, WORKLOADS, Client, environment
from support.made_stacks import (
    CART,
    MAIN,
    SHOP,
    TAX,
    deep,
    recordings_of,
    source,
    without_application,
)
from support.web import Web

EVAL = "_PyEval_EvalFrameDefault"
DEEPEST = 8192
SVG = "{http://www.w3.org/2000/svg}"
APP_SELF = {
    ("Cart.price", CART): 50,
    ("Cart.price", TAX): 15,
    ("memcpy", "libc.so.6"): 10,
    ("ksys_read", "[kernel]"): 8,
    ("[garbage collection]", "[python]"): 7,
    ("Py_Initialize", "python3"): 5,
    ("Array#sum", "[ruby]"): 3,
    ("Shop\\total", "/srv/a;<b>.php"): 2,
}


@pytest.fixture(scope="module")
def shop():
    return recordings_of(shop=SHOP, plain=without_application(SHOP))


@pytest.fixture(scope="module")
def abyss():
    """The deepest stack borrows from a thousand others, one after the other."""
    stairs = [(deep(depth), 0) for depth in range(8, DEEPEST, 8)]
    return recordings_of(deep=[*stairs, (deep(DEEPEST), 3)])


def own_samples(rows):
    return {(row["name"], row["module"]): row["samples"] for row in rows if row["samples"]}


def text(client, *arguments, columns=80):
    return client.run(*arguments, env=environment(COLUMNS=str(columns))).stdout


def boxes(svg):
    """The name, the rest of the tooltip and the hue of each."""
    for box in ElementTree.fromstring(svg).findall(f"{SVG}svg"):
        name, figures = box[0].text.split("\n")
        yield name, figures, int(re.search(r"\d+", box[1].get("fill"))[0])


@pytest.mark.root
def test_a_real_program_is_shown_by_its_own_functions_and_lines():
    client, script = local_client(), WORKLOADS / "shop.py"
    client.record("--off-cpu", "--", "/usr/bin/python3", "-IS", script, 200)
    first_row = text(client, "report").split("FUNCTION\n")[1].splitlines()[0]
    assert re.search(r"shop.py +Cart.price$", first_row)
    stacks = client.stacks("--frames", "app")
    assert stacks.through(f"<module> ({script})", f"Cart.price ({script})").count > 100
    assert stacks.through(f"pack ({script})", "deflate").count > 100
    assert client.stacks().through(f"Cart.price ({script})", EVAL).count > 100
    assert re.search(r"% +\d+ +total \+= item \* item\n", text(client, "annotate", "price"))
    waits = client.stacks("--event", "off-cpu", "--frames", "app")
    assert waits.through(f"rest ({script})").where(lambda frames: frames[-1] == "[sleeping]")
    with Web(client.db) as web:
        rows = web.rows("timeline", by="function", frames="app")
        assert {row["name"] for row in rows if row["series"] == 0} == {"Cart.price"}


def test_a_runtime_that_gave_no_frames_says_why():
    client = local_client()
    command = "/usr/bin/python3", "-IS", WORKLOADS / "shop.py", 30
    said = client.run("record", "-e", "cpu-clock", "--capture", "perf", "--", *command).stderr
    [notice] = [each for each in client.json("report")["notices"] if "Python" in each]
    assert notice in said and notice in text(client, "report")


def test_self_falls_on_the_application_but_libraries_and_the_kernel_stay(shop):
    report = shop.json("report", "shop", "--frames", "app")
    assert report["frames"] == "app" and own_samples(report["rows"]) == APP_SELF
    languages = {row["name"]: row["language"] for row in report["rows"]}
    assert EVAL not in languages and "vm_exec" not in languages
    names = "Cart.price", "Array#sum", "Shop\\total", "deflate", "Py_RunMain"
    assert [languages[name] for name in names] == ["python", "ruby", "php", None, None]
    lines = shop.rows("shop", "--frames", "app", "--by", "line")
    assert [lines[name]["samples"] for name in (f"{CART}:2", f"{CART}:3", f"{TAX}:7")] == [
        30,
        20,
        15,
    ]


def test_native_functions_keep_their_figures(shop):
    def figures(*arguments):
        rows = shop.json("report", *arguments)["rows"]
        return {
            re.sub(r"0x.*", "", row["name"]): (row["self"], row["total"])
            for row in rows
            if not row["language"]
        }

    assert figures("shop") == figures("plain") == figures("plain", "--frames", "app")
    native = figures("shop", "--frames", "native")
    assert native.pop("[unknown]") and native == figures("plain")  # one stack has nothing else
    assert "Cart.price" not in shop.rows("shop", "--frames", "native")


def test_people_get_the_application_and_scripts_lose_no_row(shop):
    for command in "report", "report --tree", "export --format svg", "diff shop":
        shown = text(shop, *command.split(), "shop")
        assert "Cart.price" in shown and EVAL not in shown, command
    for command in "report --json", "export --format folded", "export --format callgrind":
        shown = text(shop, *command.split(), "shop")
        assert "Cart.price" in shown and EVAL in shown, command
    assert shop.json("report", "shop")["frames"] == "all"
    assert "--frames all" in text(shop, "report", "shop")
    assert "--frames" not in text(shop, "report", "plain")
    assert "app" in shop.refusal("report", "--frames", "python", status=2)


def test_long_paths_lose_their_start(shop):
    for command in ["report"], ["report", "--tree"], ["diff", "shop"]:
        rows = [line for line in text(shop, *command, "shop").splitlines() if "tax/cart.py" in line]
        assert len(rows) == 1 and len(rows[0]) <= 80 and "../" in rows[0], command
        assert TAX in text(shop, *command, "shop", "--wide")


def test_diff_compares_native_frames_if_only_one_side_has_others(shop):
    for sides in ("plain", "shop"), ("shop", "plain"):
        assert shop.json("diff", *sides)["frames"] == "native"
        assert "only one side" in text(shop, "diff", *sides)
        assert "Cart.price" not in text(shop, "diff", *sides, "--format", "svg")
    assert shop.json("diff", "plain", "shop", "--frames", "app")["frames"] == "app"


def test_a_stack_that_is_only_borrowed_from_brings_no_language():
    client = recordings_of(only=[([*MAIN, source("f", CART, 1)], 0), (MAIN[:2], 3)])
    assert "--frames" not in text(client, "report")


def test_namesakes_stay_apart_in_trees_and_differences(shop):
    diff = shop.json("diff", "shop", "shop", "--frames", "app")
    assert own_samples(diff["rows"]) == APP_SELF
    tree = shop.json("report", "shop", "--tree")["rows"]
    prices = [(row["module"], row["language"]) for row in tree if row["name"] == "Cart.price"]
    assert prices == [(CART, "python"), (TAX, "python")]
    for command in ("export", "shop"), ("diff", "shop", "shop"):
        svg = text(shop, *command, "--format", "svg")
        files = [rest.split(", in ")[1] for name, rest, _ in boxes(svg) if name == "Cart.price"]
        assert sorted(files) == sorted([CART, TAX])


def test_a_function_is_chosen_by_its_file(shop):
    def tops(function):
        rows = shop.json("report", "shop", "--callers", function)["rows"]
        return [row["module"] for row in rows if row["level"] == 1]

    assert tops("price") == [CART, TAX, "/srv/cart.rb"]
    assert tops("Cart.price (cart.py)") == [CART, TAX]
    for typed in "price (tax/cart.py)", "Cart.price (../tax/cart.py)", f"Cart.price ({TAX})":
        assert tops(typed) == [TAX]
    assert "no selected sample" in shop.refusal("report", "shop", "--callers", "price (art.py)")
    # The default gives way to a function that it would hide, and a choice does not.
    assert EVAL in text(shop, "report", "shop", "--callers", "list_sort")
    shop.refusal("report", "shop", "--callers", "list_sort", "--frames", "app")


def test_a_method_is_not_taken_for_a_compilers_copy():
    weather = [source("Weather", CART, 1), source("Weather.cold", CART, 2)]
    client = recordings_of(only=[(weather, 2), (weather[:1], 1)])
    assert "Weather.cold" in text(client, "report", "--tree")
    assert len(client.json("diff", "only", "only")["rows"]) == 2


def test_namesakes_stay_apart_in_exports(shop, directory):
    stacks = shop.stacks("shop")
    assert stacks.through(f"Cart.price ({CART})", EVAL).count == 50
    assert stacks.through(f"Cart.price ({TAX})").count == 15
    assert stacks.through("Array#sum", "vm_exec").count == 3
    folded = "SELECT folded, count(*) FROM samples JOIN stacks ON id = stack_id"
    in_sql = shop.sql(f"{folded} WHERE recording_id = 1 GROUP BY 1")
    assert dict(in_sql) == {";".join(frames[1:]): count for frames, count in stacks}

    script = text(shop, "export", "shop", "--format", "perf-script")
    assert [script.count(f" Cart.price ({path})") for path in (CART, TAX)] == [50, 15]

    shop.run("export", "shop", "--format", "callgrind", "--frames", "app", "-o", directory / "cg")
    costs = subprocess.check_output(["callgrind_annotate", directory / "cg"], text=True)
    shares = re.findall(r"\( *([\d.]+)%\) +(\S+):Cart.price", costs)
    assert [(float(share), path) for share, path in shares] == [(50, CART), (15, TAX)]

    shop.run("export", "shop", "--format", "pprof", "--frames", "app", "-o", directory / "pprof")
    command = "go tool pprof -symbolize=none -sample_index=samples -top".split()
    top = subprocess.check_output([*command, directory / "pprof"], text=True)
    assert re.findall(r"^ *(\d+) .* Cart.price \((.*)\)$", top, re.M) == [("50", CART), ("15", TAX)]
    assert re.search(r"% +pack$", top, re.M)


def test_the_svg_has_a_colour_for_each_language(shop):
    svg = text(shop, "export", "shop", "--format", "svg")
    legend = ElementTree.fromstring(svg).find(f"{SVG}text[@id='legend']")
    key = {each.tail.strip(): int(re.search(r"\d+", each.get("fill"))[0]) for each in legend}
    assert set(key) == {"thread", "Python", "Ruby", "PHP", "native code", "kernel"}
    nearest = {
        name: min(key, key=lambda title: abs(key[title] - hue)) for name, _, hue in boxes(svg)
    }
    names = "Cart.price", "pack", "Cart#price", "Shop\\total", "deflate"
    assert [nearest[name] for name in names] == ["Python", "Python", "Ruby", "PHP", "native code"]


def test_an_excerpt_keeps_languages_runtimes_and_the_capture(directory):
    client = recordings_of(shop=SHOP)
    change(client, "UPDATE recording SET capture = 'bpf'")
    client.run("export", "--format", "db", "-o", directory / "copy")
    copy = Client("--db", directory / "copy", db=directory / "copy")
    for frames in "app", "all", "native":
        assert sorted(copy.stacks("--frames", frames)) == sorted(client.stacks("--frames", frames))
    assert copy.value("SELECT capture FROM recordings") == "bpf"


def test_the_manuals_query_finds_the_application(shop):
    manual = (ROOT / "docs" / "database.md").read_text()
    statement = re.search(r"-- The hottest application functions.*?;", manual, re.S)[0]
    assert [row[:2] for row in shop.sql(statement)[:2]] == [
        ("Cart.price", CART),
        ("Cart.price", TAX),
    ]
    languages = shop.sql("SELECT DISTINCT language FROM frames ORDER BY 1")
    assert languages == [(None,), ("php",), ("python",), ("ruby",)]


def test_a_timeline_by_function_takes_a_base_whose_callers_have_no_time_of_their_own(shop):
    with Web(shop.db) as web:
        rows = web.rows("timeline", recording="shop", by="function", frames="app", base_since=1)
    assert rows and all(row["base_total"] == row["total"] for row in rows)


def test_routes_take_frames(shop):
    with Web(shop.db) as web:
        assert web.json("top", recording="shop")["frames"] == "all"
        assert own_samples(web.rows("top", recording="shop", frames="app")) == APP_SELF
        # A timeline reads only the leaves, unless frames may be left out.
        series = {}
        for row in web.rows("timeline", recording="shop", by="function", frames="app"):
            series[row["label"]] = series.get(row["label"], 0) + row["samples"]
        assert sorted(series.values()) == sorted(APP_SELF.values())
        assert series[f"Cart.price ({CART})"] == 50
        flame = web.json("flamegraph", recording="shop", base_recording="plain", frames="auto")
        assert flame["frames"] == flame["base"]["frames"] == "native"
        assert "native" in web.refusal(400, "/api/v1/top", frames="python")


def test_annotate_shows_source_lines(directory):
    one, other = directory / "one.py", directory / "other.py"
    one.write_text("def price():\n    a = slow()\n    return a\n")
    stacks = [
        ([*MAIN, source("price", str(one), 2), MAIN[-1]], 6),
        ([*MAIN, source("price", str(one), 3), source("price", str(other), 1)], 2),
    ]
    client = recordings_of(only=stacks)
    choices = client.run("annotate", "price", status=1).stderr
    assert f"price ({one})" in choices and f"price ({other})" in choices
    done = client.run("annotate", "price (one.py)")
    assert re.search(r"75.0% +75.0% +2      a = slow\(\)\n +25.0% +3      return a", done.stdout)
    assert done.stderr == ""
    one.write_text("\n")
    assert "may have moved" in client.run("annotate", "price (one.py)").stderr
    [row] = client.json("annotate", "price (other.py)")["rows"]
    assert (row["language"], row["instructions"], row["lines"][0]["text"]) == ("python", [], None)


def test_cuts_losses_and_notices_are_explained():
    cuts = "stack-copy", "copy-budget", "ring-full", "app-frames"
    client = recordings_of(cut=[(MAIN, 5, cut) for cut in cuts])
    assert {name for (name,) in client.sql("SELECT truncation FROM stacks")} == set(cuts)
    change(
        client,
        """UPDATE recording SET notices = '["Python 2.7 gives no frames; use 3.9 or later"]';
           INSERT INTO loss SELECT id, started_ns, column1, column2, 7 FROM recording, (VALUES
           ('bpf-skipped', 'periods'), ('code-unreadable', 'stacks'),
           ('runtime-unknown', 'stacks'))""",
    )
    done = client.run("report")
    assert "Note: Python 2.7 gives no frames; use 3.9 or later" in done.stdout
    assert ", 0 lost," in done.stdout
    for words in (
        "25.0% .* share of the CPU; record with a lower -F",
        "25.0% .* ring had room",
        "25.0% .* lack outer application frames",
        "7 periods .* skips the BPF program",
        r"7 stacks .* \[freed code\]",
        "7 stacks .* recognised",
    ):
        assert re.search(words, done.stderr), words
    for capture, size, cure in (
        ("NULL", 32768, "dwarf,65528"),
        ("NULL", 65528, "BPF capture"),
        ("'bpf'", 65528, "dwarf,1M"),
        ("'bpf'", 1 << 20, "--call-graph fp"),
    ):
        change(client, f"UPDATE recording SET capture = {capture}, stack_bytes = {size}")
        assert re.search(f"the {size} bytes .*{cure}", client.run("report").stderr)


def test_the_deepest_stack_goes_through_every_view(abyss):
    assert abyss.rows()["down"]["total"] == abyss.json("report")["total"]
    for view in ["--tree"], ["--callers", "bottom"]:
        assert abyss.json("report", *view)["rows"][-1]["level"] == DEEPEST + 1
        assert text(abyss, "report", *view).count("\n") > DEEPEST / 2
    assert abyss.json("diff", "deep", "deep")["rows"][0]["name"] == "bottom"
    assert abyss.json("annotate", "down")["function_total"] == abyss.json("report")["total"]
    with Web(abyss.db) as web:
        assert len(web.rows("flamegraph", inverted=1)) == DEEPEST + 2
    statement = """SELECT count(*), (SELECT folded FROM stacks WHERE id = stack_id) AS folded
                   FROM frames WHERE stack_id = (SELECT max(stack_id) FROM samples)"""
    [row] = json.loads(subprocess.check_output(["sqlite3", "-json", abyss.db, statement]))
    assert row["count(*)"] == row["folded"].count(";") + 1 == DEEPEST


def test_the_deepest_stack_goes_through_every_export(abyss, directory):
    [(frames, count)] = abyss.stacks()
    assert (len(frames), count) == (DEEPEST + 1, 3)
    assert text(abyss, "export", "--format", "perf-script").count("\n\t") == 3 * DEEPEST
    assert [len(stack) for stack in pprof_stacks(abyss)] == [DEEPEST]
    svg = text(abyss, "export", "--format", "svg", "--frames", "all")
    assert len(list(boxes(svg))) == DEEPEST + 2
    assert " bottom\n" in text(abyss, "export", "--format", "callgrind")
    abyss.run("export", "--format", "db", "-o", directory / "copy")
    assert Client("--db", directory / "copy").stacks() == [(frames, count)]


def test_a_stack_may_borrow_from_many_segments():
    client = recordings_of(only=[(deep(depth), 1) for depth in (8, 12, 16, 20, 24, 10, 22)])
    before = client.stacks()
    change(
        client,
        """INSERT OR REPLACE INTO segment
           SELECT id, id, recording_id, first_ns, last_ns, 1 << 62, 0, NULL FROM segment,
           (SELECT id FROM stack UNION SELECT id FROM frame UNION SELECT id FROM symbol)""",
    )
    assert client.stacks() == before


def test_stacks_that_borrow_from_each_other_are_damage():
    client = recordings_of(only=[(deep(8), 1), (deep(12), 1)])
    change(client, "UPDATE stack SET base_id = (SELECT max(id) FROM stack) WHERE base_id IS NULL")
    assert "damaged" in client.refusal("report")
