"""Each view of the page has the figures that pmcctl gives."""

import os
import re
import shutil
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from support.fleet import at, change, local_client
from support.harness import Daemon, build, environment, new_directory, wait_for
from support.made_stacks import CART, SHOP, native, recordings_of
from support.page import SIZE, STATUS, VIEW_MESSAGE, number, selection
from support.web import Web

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("page figures")]
MILLISECOND = 10**6


def percent(part, whole):
    """As the page writes shares of 0.1% and more."""
    return pytest.approx(100 * part / whole, abs=0.051)


def bounds(since, until, prefix="--"):
    return (f"{prefix}since", at(since * MILLISECOND), f"{prefix}until", at(until * MILLISECOND))


def in_ms(text):
    return number(text) * {"µs": 1e-3, "ms": 1, "s": 1e3}[text.split()[-1]] * (-1) ** ("−" in text)


@pytest.fixture(scope="module")
def site():
    """Ten programs, one after another, and then a short one that is lighter than them all."""
    client, programs = local_client(), new_directory()
    names = ["pool1", "pool[1]", *(f"job{n}" for n in range(8)), "burst"]
    for name in names:
        shutil.copy(build("ratio.c", "-g"), programs / name)
    shutil.copy(build("recursion.c"), programs / "burst")
    script = "".join(f"'./{name}' 100;" for name in names[:-1]) + "./burst 3 40"
    client.record("--", "sh", "-c", script, cwd=programs)
    [(since, until)] = client.sql(
        "SELECT min(time_ns) / 1000000, max(time_ns) / 1000000 FROM samples WHERE comm = 'burst'"
    )
    with Web(client.db) as web:
        yield SimpleNamespace(client=client, web=web, burst={"since": since, "until": until})


@pytest.mark.parametrize("group", ["comm", "process", "service", "function"])
def test_the_legend_is_of_the_selection(visit, site, group):
    page = visit(site.web).open(group=group, **site.burst)
    report = site.client.json("report", "--by", group, *bounds(*selection(page)))
    label, share = next(iter(page.legend().items()))
    assert label.startswith(report["rows"][0]["name"]) and "of the selection" in page.text(
        "#legend"
    )
    assert number(share) == percent(report["rows"][0]["self"], report["total"])

    page.click("#clear")
    report = site.client.json("report", "--by", group)
    shares = list(map(number, page.legend().values()))
    assert shares[:3] == [percent(row["self"], report["total"]) for row in report["rows"][:3]]
    assert group == "function" or not any("burst" in label for label in page.legend())


@pytest.mark.parametrize("group", ["comm", "service"])
def test_a_click_in_the_legend_takes_that_name_alone(visit, site, group):
    page = visit(site.web).open(group=group, tab="lanes")
    page.type(f"#{group}", "pool*")
    page.click("#legend [name='pool[1]']")
    assert list(page.legend()) == ["pool[1]"] and page.text("#filters button").endswith(" pool[1]")
    wanted = site.client.rows("--by", group)["pool[1]"]["samples"]
    assert number(page.figure("Samples")) == wanted
    page.type(f"#{group}", "pool[01]")
    assert list(page.legend()) == ["pool1"]


def test_the_table_and_the_lanes_are_reports(visit, site):
    page = visit(site.web).open(tab="table")
    report = site.client.json("report", "--frames", "app")
    shown = zip(*map(page.column, ("Function", "Module", "Self", "Total")))
    shown = {(name, module): shares for name, module, *shares in shown}
    for row in report["rows"][:12]:
        wanted = [percent(row[key], report["total"]) for key in ("self", "total")]
        assert list(map(number, shown[row["name"], row["module"]])) == wanted
    page.click("[data-tab=lanes]")
    rows = site.client.json("report", "--by", "thread")["rows"][:11]
    wanted = [percent(row["self"], report["total"]) for row in rows]
    assert list(map(number, page.texts(".lane span")[:11])) == wanted
    page.click("[data-tab=flame]")
    page.press("/", "bottom", "ENTER")
    [box] = [r for r in site.client.json("report", "--tree")["rows"] if r["name"] == "bottom"][:1]
    assert number(page.text("#flame-status span").split(",")[1]) == percent(
        box["total"], report["total"]
    )


def test_a_functions_details_are_its_callers_focus_and_lines(visit, site):
    def boxes(graph):
        labels = page.run(
            "return [...document.querySelectorAll(arguments[0])].map((box) => box.ariaLabel)",
            f"#{graph} button",
        )
        found = (re.match(r"(.*): [^,]*, ([\d.]+)%", label) for label in labels)
        return sorted((each[1], float(each[2])) for each in found if float(each[2]) >= 1)

    def tree(*choice):
        rows = site.client.json("report", *choice)["rows"][1:]
        shares = sorted((row["name"], 100 * row["total"] / total) for row in rows)
        return [(name, pytest.approx(share, abs=0.051)) for name, share in shares if share >= 0.95]

    total = site.client.json("report")["total"]
    page = visit(site.web).open(group="function")
    page.click("#legend [name=three_parts]")
    assert page.text("h2 b") == "three_parts" and "search" not in page.state
    page.click("#callers [name=work]")
    assert boxes("callers") == tree("--callers", "work")
    assert boxes("callees") == tree("--focus", "work", "--tree") != []

    lines = site.client.json("report", "--focus", "work", "--by", "line")
    own = sorted((row["total"], row["line"]) for row in lines["rows"] if row["function"] == "work")
    assert page.column("Line")[:2] == [f"ratio.c:{line}" for _, line in own[::-1][:2]]
    assert number(page.column("Total")[0]) == percent(own[-1][0], lines["total"])
    page.run("document.querySelector('figure').scrollIntoView()")
    tips = [page.hover("figure canvas", x / 10, 60) for x in range(2, 9)]
    assert max(number(tip.split("\n")[1]) for tip in tips if tip) > 90

    page.open()
    page.press("/", "bottom", "ENTER", "d")
    assert page.text("h2 b") == "bottom" and "descend" in page.texts("#callers button")


def test_a_row_leads_to_that_function_alone(visit):
    stacks = [([native("main"), native(name)], n) for name, n in (("free", 1), ("_int_free", 9))]
    with Web(recordings_of(shop=SHOP, heap=stacks).db) as web:
        page = visit(web).open(tab="table")
        page.click("td [name=free]")
        assert "10.0% with" in page.text("h2") and "search" not in page.state
        page.open(recording="shop", tab="table")
        page.click("td [name='Cart.price']")
        assert page.text("h2 b") == f"Cart.price ({CART})" and "50.0% with" in page.text("h2")
        assert page.column("Line") == ["cart.py:2", "cart.py:3"]


def test_what_changed_here_is_diff_with_the_time_before(visit, site):
    page = visit(site.web).open(**site.burst)
    page.click("#changed")
    since, until = selection(page)
    assert (int(page.state["base_since"]), int(page.state["base_until"])) == (
        2 * since - until,
        since,
    )
    changes = dict(zip(page.column("Function"), page.column("Change")))
    assert "+" in changes["bottom"] and number(changes["bottom"]) > 50


def test_differences_of_unequal_ranges_are_diffs(visit, site):
    since = int(site.web.rows("recordings")[0]["started_ms"])
    middle, until = (since + (site.burst["since"] - since) * part // 10 for part in (8, 10))
    sides = {"base_since": since, "base_until": middle, "since": middle, "until": until}
    page = visit(site.web).open(tab="table", **sides)
    for by, title in (("function", "Function"), ("comm", "Thread name")):
        windows = (*bounds(since, middle, "--base-"), *bounds(middle, until))
        text = site.client.run("diff", "--by", by, "--limit", 3, *windows).stdout
        printed = re.findall(r" ([+-][\d.]+)(us|ms|s) +\S+  (.*)\n", text)
        shown = dict(zip(page.column(title), page.column("Difference")))
        assert len(printed) == 3 and "scaled by 0.2" in page.text("[role=tabpanel] p")
        for value, unit, name in printed:
            wanted = float(value) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit]
            assert in_ms(shown[name]) == pytest.approx(wanted, abs=0.06, rel=0.006)
        page.click("[data-tab=lanes]")


def test_two_builds_are_one_tree_and_a_regression_stands_out(visit):
    def app(parse):
        return [([native("main"), native("emit")], 600), ([native("main"), native("parse")], parse)]

    client = recordings_of(old=app(400), new=app(520), again=app(400))
    version = "SELECT 2 - recording_id % 2 FROM process WHERE id = process_id"
    change(client, f"UPDATE task SET comm = 'app_v' || ({version})")
    drawing = ElementTree.fromstring(client.run("diff", 1, 2, "--format", "svg").stdout)
    titles = [title.text.split("\n")[0] for title in drawing.iterfind(".//{*}title")]
    assert titles == ["total", "app_v1 → app_v2", "main", "emit", "parse"]
    with Web(client.db) as web:
        page = visit(web).open(recording=1)
        page.click("#compare")
        page.choose("recording", 2)
        assert page.box_at(0.1, 1) == page.box_at(0.9, 1) == "app_v1 → app_v2"
        (red, _, blue), (same, _, too) = page.colour_at(0.9, 3), page.colour_at(0.9, 2)
        assert red - blue > 100 and same == too

        page.choose("recording", 3)
        for choose, selector in (
            ("[data-tab=lanes]", "td button"),
            ("[value=process]", "#legend button"),
        ):
            page.click(choose)
            page.click(selector)
            assert page.figure("Samples") == "1,000 → 1,000" and page.text("#filters button")
            page.click("#filters button")


def test_long_names_are_shortened_and_found_as_pmcctl_prints_them(visit):
    owner = (
        "storage::indexing::Builder<" + 12 * "std::map<std::string, std::vector<int> >, " + "int>"
    )
    names = [f"{owner}::{method}({10 * 'long const&, '}int) const" for method in ("merge", "split")]
    names += [names[0].replace(", int) const", ", char) const"), f"deep<{400 * 'long, '}int>()"]
    client = recordings_of(
        long=[([native("main"), native(name)], 9 - n) for n, name in enumerate(names)]
    )

    def printed(columns):
        text = client.run("report", env=environment(COLUMNS=str(columns))).stdout
        return re.findall(r"libc\S*  (.*)", text)[:4]

    with Web(client.db) as web:
        page = visit(web).open(tab="table")
        shown = page.column("Function")[:4]
        assert len(set(shown)) == 4 and shown in map(printed, range(80, 130))

        page.click("[data-tab=flame]")
        tip = page.hover("#flame", 0.1, 3.5 * 20)
        box = page.run("return document.getElementById('tip').getBoundingClientRect()")
        assert tip.startswith("deep<..>()") and box["bottom"] < SIZE[1] and box["right"] < SIZE[0]
        page.click_box(0.1, 3)
        for typed in (printed(70)[1], printed(100)[2], "Builder::split", "Builder<..>::spl*const"):
            page.type("#search", typed)
            assert "zoom" not in page.state and ("merge" if "#" in typed else "split") in page.text(
                STATUS
            )
            assert number(page.text("#matches")) == percent(7 if "#" in typed else 8, 30)
        page.press("d")
        assert f"{100 * 8 / 30:.1f}% with" in page.text("h2")


def test_a_hole_shows_its_losses_however_little_of_it_is_selected(visit, daemon, spawn):
    workload = spawn("taskset", "-c", min(os.sched_getaffinity(0)), build("ratio.c"), 1500, "wait")
    daemon.detach("-p", workload.pid, "-F", 9999, "--capture", "perf")
    daemon.freeze()
    workload.communicate("\n")
    daemon.thaw()
    wait_for(lambda: not daemon.json("status")["running"], "the recording to end")
    times = daemon.sql("SELECT time_ns / 1000000 FROM losses WHERE unit = 'samples' ORDER BY 1")
    (first,), (second,) = times[len(times) // 2 :][:2]
    with Web(daemon.db) as web:
        page = visit(web).open(since=first - 1, until=second + 1)
        lost = daemon.json("report", *bounds(first - 1, second + 1))["lost"]
        assert number(page.figure("Lost")) == lost > 0
        page.open(since=first + 2, until=first + 4)
        assert "samples were lost" in page.text(VIEW_MESSAGE)
        assert page.figure("Lost") == f"some of {daemon.value('SELECT lost FROM recordings'):,}"
    assert "were lost" in daemon.run("report", *bounds(first + 2, first + 4)).stderr


def test_counters_have_what_stat_printed(visit, spawn):
    def captions(event):
        return [text for text in page.texts("figcaption") if text.startswith(event)]

    with Daemon() as daemon:
        workload, sleeper = spawn(build("ratio.c"), 900, "wait"), spawn("sh", "-c", "echo; read x")
        counting = ("stat", "--detach", "-I", "200ms", "-e", "task-clock,page-faults", "-p")
        daemon.run(*counting, sleeper.pid)
        for _ in range(4):
            daemon.run(*counting, workload.pid)
        recording = daemon.detach("-p", workload.pid)
        workload.communicate("\n")
        daemon.run("stop", 1)
        wait_for(lambda: not daemon.json("status")["running"], "the recordings to end")
    with Web(daemon.db) as web:
        page = visit(web).open(recording=recording, tab="counters")
        faults = [web.rows("counts", recording=n)[1]["value"] for n in range(2, 6)]
        assert "not counted" in captions("page-faults")[0] and min(faults) > 0
        assert list(map(number, captions("page-faults")[1:])) == faults
        page.choose("recording", 2)
        assert number(captions("page-faults")[0]) == faults[0]

        [(before, time, value)] = daemon.sql(
            """SELECT lag(time_ns) OVER (ORDER BY time_ns) / 1000000 AS before, time_ns / 1000000,
               sum(value) FROM counts WHERE recording_id = 2 AND event = 'task-clock'
               GROUP BY time_ns ORDER BY before IS NULL, 3 DESC LIMIT 1"""
        )
        page.open(recording=2, since=before + 5, until=time - 5)
        assert number(captions("task-clock")[0]) == pytest.approx(value / 1e6, abs=0.51)
        rate = number(page.hover("figure canvas", 0.5, 60).split("\n")[1])
        assert rate == pytest.approx(value / 1e6 / (time - before), rel=0.05)
