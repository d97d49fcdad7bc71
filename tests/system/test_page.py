"""The page of pmcd-web, in Chromium."""

import os
import signal
import statistics
import subprocess
from types import SimpleNamespace

import pytest

from support import browser
from support.fleet import change
from support.harness import Daemon, build, wait_for
from support.made_stacks import CART, SHOP, TAX, deep, recordings_of, without_application
from support.page import (
    NAMES,
    SIZE,
    STATUS,
    VIEW_MESSAGE,
    forgive_failed_requests,
    number,
    selection,
)
from support.store import gaps, persist
from support.web import Web

# In one group, so that they share a browser.
pytestmark = [pytest.mark.long, pytest.mark.xdist_group("page")]

MARKUP = "<img src=x>&lt;"


@pytest.fixture(scope="module")
def site():
    """Recordings of one workload: `counted`, `phases`, and `other`, of another."""
    with Daemon() as daemon:
        daemon.record("--name", "other", "--", build("ratio.c"), 100)
        command = [build("phases.c"), "600", MARKUP]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as workload:
            pid = int(workload.stdout.readline())
            counting = ("-e", "task-clock,page-faults", "-I", "50ms", "--name", "counted")
            daemon.run("stat", "--detach", "-p", pid, *counting)
            daemon.detach("-p", pid, "--name", "phases")
            workload.communicate(b"\n")
        wait_for(lambda: not daemon.json("status")["running"], "the recordings to end")
        with Web(daemon.db) as web:
            ids = {row["name"]: row["id"] for row in web.rows("recordings")}
            [(began, pause, resumption, ended)] = daemon.sql(
                """SELECT started_ns / 1e6, max(time_ns) FILTER (WHERE function = 'first_phase')
                   / 1e6, min(time_ns) FILTER (WHERE comm = ?) / 1e6, stopped_ns / 1e6
                   FROM recordings r JOIN samples s ON s.recording_id = r.id
                   JOIN stacks k ON k.id = s.stack_id WHERE r.name = 'phases'""",
                MARKUP,
            )
            middle = (pause + resumption) / 2
            yield SimpleNamespace(
                daemon=daemon,
                web=web,
                pid=pid,
                ids=ids,
                pause=int(middle),
                # Where on the timeline the pause between the phases is.
                along=(middle - began) / (ended - began),
                second={"since": int(middle), "until": int(ended) + 1},
            )


@pytest.fixture
def page(visit, site):
    return visit(site.web)


def level_of(page, site, label, **parameters):
    rows = site.web.rows("flamegraph", recording=page.state["recording"], **parameters)
    return max((row for row in rows if row["label"] == label), key=lambda r: r["value"])["level"]


def test_select_a_phase_zoom_search_and_reload(page, site):
    page.open(tab="table")
    assert page.state["recording"] == str(site.ids["phases"])
    assert page.column("Function")[0] == "first_phase"
    page.drag(site.along, 1)
    assert page.column("Function")[0] == "second_phase"
    assert "first_phase" not in page.column("Function")
    since, until = selection(page)
    bounds = ("--since", f"@{since / 1000:.3f}", "--until", f"@{until / 1000:.3f}")
    report = site.daemon.json("report", "phases", *bounds)
    assert number(page.figure("Samples")) == report["samples"] and page.figure("Lost") == "0"

    page.click("[data-tab=flame]")
    level = level_of(page, site, "second_aside", since=since, until=until)
    # Boxes are in the order of their names, and the second has three quarters.
    assert [page.box_at(x, level) for x in (0.12, 0.6)] == ["second_aside", "second_phase"]
    page.click_box(0.12, level)
    assert page.text(STATUS) == "second_aside" == page.box_at(0.95, level)

    unsearched = page.hover("h1", 0, 0), page.pixels("#flame")
    page.press("/", "Aside")
    [aside] = [row for row in report["rows"] if row["name"] == "second_aside"]
    share = 100 * aside["total"] / report["total"]
    assert number(page.text("#matches")) == pytest.approx(share, abs=0.06)

    def view():
        texts = page.texts(f"#summary dd, #matches, #flame-status, {NAMES}")
        return page.state, texts, page.pixels("#flame"), page.pixels("#timeline")

    before = view()
    assert before[2] != unsearched[1]
    page.reload()
    wait_for(lambda: view() == before, "the same view")
    assert page.find("#search").get_property("value") == "Aside"

    page.driver.back()
    wait_for(lambda: page.text(STATUS) == "total", "the back button to undo the zoom")


def test_a_thread_named_with_html_stays_text(page, site):
    def check(selector):
        assert MARKUP in page.text(selector)
        assert len(page.driver.find_elements("css selector", "img")) == 1  # the logo

    page.open(**site.second)
    check(NAMES)
    assert page.box_at(0.5, 1) == MARKUP
    check("#tip")
    page.click_box(0.5, 1)
    check(STATUS)
    page.click("[data-tab=lanes]")
    check(".lane")
    page.click("#legend button")
    check("#filters button")
    page.open(recording=MARKUP)
    check("#page-message")


def test_the_timeline_zooms_to_a_fraction_of_a_second(page, site):
    page.open(recording="phases", tab="table")
    whole = page.figure("Samples")
    assert any("phases" in page.hover("#timeline", x / 50, 80) for x in range(2, 50))
    page.drag(0, site.along)
    page.click("#zoom-in")
    assert page.texts(NAMES) == ["phases"] and "since" not in page.state
    while int(page.state["to"]) - int(page.state["from"]) > 400:
        page.drag(0.2, 0.5)
        page.click("#zoom-in")
    page.drag(0.25, 0.35)
    since, until = selection(page)
    assert 10 <= until - since <= 42
    expected = site.web.json("top", recording="phases", since=since, until=until)["samples"]
    assert number(page.figure("Samples")) == expected

    download = page.find("#pprof").get_property("href").removeprefix(site.web.url)
    assert f"since={since}&until={until}" in download
    assert site.web.request(download, status=200).body.startswith(b"\x1f\x8b")

    # An edge of the selection can be dragged by itself.
    page.drag(0.35, 0.7)
    assert selection(page)[0] == since and selection(page)[1] > until
    page.click("#clear")
    while "from" in page.state:
        page.click("#zoom-out")
    assert page.figure("Samples") == whole


def test_stacking_and_filtering_by_process_and_function(page, site):
    page.open(recording="phases")
    assert page.texts(NAMES) == ["phases", MARKUP]
    page.choose("group", "function")
    assert page.texts(NAMES)[:3] == ["first_phase", "second_phase", "second_aside"]
    page.choose("group", "process")
    assert page.texts(NAMES) == [f"phases ({site.pid})"]
    page.click("#legend button")
    assert page.text("#filters button") == f"process {site.pid}"
    page.find("#comm").send_keys("nothing*\n")
    assert "passes the filter" in page.settle().text(VIEW_MESSAGE)
    page.click("#filters [name=comm]")
    assert not page.text(VIEW_MESSAGE) and page.box_at(0.9, 1) == "phases"


def test_the_inverted_graph_starts_from_what_ran(page):
    page.open(recording="phases")
    page.click("#inverted")
    assert [page.box_at(0.3, level) for level in (1, 2)] == ["first_phase", "main"]
    assert page.box_at(0.78, 1) == "second_phase"


def test_the_table_sorts_and_leads_to_a_functions_details(page):
    page.open(recording="phases", tab="table")
    for title, key in (("Self", None), ("Total", "total"), ("Samples", "samples")):
        if key:
            page.click(f"[name=sort-{key}]")
        values = list(map(number, page.column(title)))
        assert values == sorted(values, reverse=True) and len(set(values)) > 3
    page.press("ENTER")  # the heading has kept the focus
    assert list(map(number, page.column("Samples"))) == values[::-1]
    page.click("[name=sort-name]")
    assert page.column("Function") == sorted(page.column("Function"))
    page.press("/", "_phase")
    assert page.column("Function") == ["first_phase", "second_phase"]
    total = page.column("Total")[1]
    page.click("[name=second_phase]")
    assert f", {total} with what it calls" in page.text("h2")


def test_each_thread_has_a_lane(page, site):
    page.open(recording="phases", tab="lanes")
    first, second = page.texts(".lane .link")[:2]
    assert first == f"phases ({site.pid})" and second.startswith(MARKUP)
    # Whether anything stands on each lane's floor, before the pause and after it.
    busy = page.run(
        """return [...document.querySelectorAll(".lane canvas")].slice(0, 2).map((canvas) => {
            const pen = canvas.getContext("2d");
            const row = pen.getImageData(0, canvas.height - 1, canvas.width, 1).data;
            const filled = [...new Uint32Array(row.buffer)];
            const pause = Math.round(arguments[0] * canvas.width);
            const count = (part) => part.filter((pixel) => pixel !== filled[pause]).length;
            return count(filled.slice(0, pause)) > count(filled.slice(pause));
        })""",
        site.along,
    )
    assert busy == [True, False]
    page.click(".lane:nth-child(2) .link")
    assert page.state["tid"] in second and page.box_at(0.95, 1) == MARKUP


def test_counters_of_a_recording_and_of_those_beside_it(page, site):
    totals = {row["event"]: row["value"] for row in site.web.rows("counts", recording="counted")}
    page.open(recording="phases", tab="counters")
    captions = dict(caption.split(" ", 1) for caption in page.texts("figcaption"))
    assert list(captions) == ["cpu-clock", "task-clock", "page-faults"]
    assert "from recording counted" in captions["task-clock"]

    page.choose("recording", site.ids["counted"])
    captions = dict(caption.split(" ", 1) for caption in page.texts("figcaption"))
    assert number(captions["page-faults"]) == totals["page-faults"]
    # Near a second, so it is shown in either unit.
    unit, last_digit = (1e6, 1) if " ms" in captions["task-clock"] else (1e9, 0.01)
    shown = number(captions["task-clock"])
    assert shown == pytest.approx(totals["task-clock"] / unit, abs=last_digit)
    tips = (page.hover("figure canvas", x / 8, 60) for x in range(1, 8))
    rates = [number(tip.split("\n")[1]) for tip in tips if tip.endswith("CPUs busy")]
    assert 0 < statistics.median(filter(None, rates)) < 1.2  # one thread runs at a time
    page.choose("event", "page-faults")
    assert page.texts(NAMES) == ["page-faults"]


def test_comparing_two_ranges_and_two_recordings(page, site):
    def changes():
        return dict(zip(page.column("Function"), page.column("Change")))

    def colour_at(along, level):
        red, _, blue = page.colour_at(along, level)
        return "red" if red > blue else "blue"

    page.open(recording="phases")
    page.drag(0, site.along)
    page.click("#compare")
    assert "select another range" in page.text("#hint")
    page.drag(site.along, 1)
    assert not page.text("#hint")
    sides = {page.box_at(x, 1): colour_at(x, 1) for x in (0.25, 0.75)}
    assert sides == {"phases": "blue", MARKUP: "red"}
    page.click("[data-tab=table]")
    assert changes()["first_phase"][0] == "−" and number(changes()["first_phase"]) > 80
    assert changes()["second_phase"][0] == "+"

    page.choose("recording", site.ids["other"])
    assert changes()["three_parts"][0] == "+" and changes()["first_phase"][0] == "−"
    page.click("#compare")
    assert page.column("Function")[0] == "three_parts" and "Change" not in page.texts("th")


def test_the_keyboard_alone(page, site):
    page.open(recording="phases")
    page.press("t", "LEFT")
    since, until = selection(page)
    page.press("LEFT")
    stride = since - selection(page)[0]
    assert stride > 0 and selection(page)[1] == until - stride
    page.press("RIGHT", shift=True)
    assert selection(page) == (since - stride, until)
    page.press("ENTER")
    assert (page.state["from"], page.state["to"]) == (str(since - stride), str(until))
    page.press("a")

    page.press("f", "DOWN")
    assert page.text(STATUS) == "phases"
    page.press("LEFT", "ENTER")
    assert page.state["zoom"] == MARKUP
    page.press("ESCAPE", "/", "second_aside", "ENTER")
    assert page.text(STATUS) == "second_aside" and "zoom" not in page.state
    page.press("UP")
    assert page.text(STATUS) == "second_thread"

    page.press("i", "3")
    assert page.state["inverted"] == "true" and page.text("[aria-selected=true]") == "Threads"
    page.run("document.querySelector('[aria-selected=true]').focus()")
    page.press("LEFT")
    assert page.column("Function") == ["second_aside"]
    page.press("?")
    assert "Invert the flame graph" in page.text("#help")
    page.press("ESCAPE", "r", "DOWN")
    assert not page.text("#help") and page.state["recording"] == str(site.ids["counted"])


def test_themes_and_a_narrow_window(page, driver):
    def is_dark():
        colour = page.run("return getComputedStyle(document.documentElement).backgroundColor")
        return number(colour) < 128

    def prefer(scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    try:
        browser.resize(driver, 360, 700)
        prefer("dark")
        page.open(recording="phases")
        assert is_dark()
        dark = page.pixels("#flame")
        page.choose("theme", "light")
        assert not is_dark() and page.pixels("#flame") != dark
        for tab in ("flame", "table", "lanes", "counters"):
            page.click(f"[data-tab={tab}]")
            assert page.run("return document.body.scrollWidth <= document.body.clientWidth"), tab
    finally:
        prefer("")
        browser.resize(driver, *SIZE)


def test_loading_and_empty_ranges(page, site):
    page.open(recording="phases", since=site.pause - 20, until=site.pause + 20)
    assert "no samples in this time" in page.text(VIEW_MESSAGE) and not page.text(STATUS)
    os.kill(site.web.pid, signal.SIGSTOP)
    try:
        page.find("[data-tab=table]").click()
        page.find("#clear").click()
        assert page.find("#view-card").get_attribute("aria-busy") == "true"
    finally:
        os.kill(site.web.pid, signal.SIGCONT)
    assert page.settle().column("Function")[0] == "first_phase" and not page.text(VIEW_MESSAGE)
    page.open(recording="phases", since=1000, until=2000, last="soon", tab="none", zoom="a\nb")
    assert "outside the recording" in page.text(VIEW_MESSAGE)


def test_no_recordings_then_one_then_failures(visit):
    with Daemon() as daemon, Web(daemon.db) as web:
        page = visit(web).open(tab="table")
        assert "no recordings yet" in page.text("#page-message")
        daemon.record("--", build("ratio.c"), 100)
        wait_for(lambda: not page.text("#page-message"), "the page to find the recording")
        page.reload()
        assert page.column("Function")[0] == "three_parts"

        daemon.close()
        away = daemon.db.rename(daemon.db.with_name("away"))
        page.click("[data-tab=flame]")
        assert str(daemon.db) in page.text("#view-card .error") and not page.figure("Samples")
        away.rename(daemon.db)
        wait_for(lambda: not page.text(".error"), "the errors to go by themselves")
        assert page.settle().text(STATUS) == "total"
    page.choose("group", "process")
    assert "cannot be reached" in page.text("#time-card .error")
    forgive_failed_requests(page)


def test_live_mode_follows_a_running_recording(visit, daemon, spawn):
    workload = spawn(build("phases.c"), 200, "late")
    # This outlives it, and so keeps the recording running.
    idle = spawn("sh", "-c", "echo; read line")
    recording = daemon.detach("-p", f"{workload.pid},{idle.pid}")
    with Web(daemon.db) as web:
        page = visit(web).open(tab="table")
        page.click("#live")
        assert "second_aside" not in page.text("tbody")
        workload.communicate("\n")
        wait_for(lambda: "second_aside" in page.text("tbody"), "the last phase to show")
        total = daemon.json("stop", recording)["samples"]
        wait_for(lambda: "live" not in page.state, "live mode to end with the recording")
        assert number(page.settle().figure("Samples")) == total
        assert page.text("#status").startswith("Stopped at 2")
        assert "late" in page.texts(NAMES) and not page.find("#live").is_enabled()


def test_a_recording_whose_daemon_died_ends_where_it_did(visit, daemon, spawn):
    recording = daemon.detach("-p", spawn(build("ratio.c"), -1, "wait").pid)
    daemon.kill()
    with Web(daemon.db) as web:
        page = visit(web).open()
        assert page.text("#recording").startswith(f"{recording}: interrupted")
        page.press("t", "LEFT")
        assert (
            0
            <= selection(page)[1] - web.json("top", recording=recording)["until_ns"] // 10**6
            <= 1
        )


def test_lost_samples_are_in_plain_sight(visit, daemon, spawn):
    workload = spawn(build("faults.c"), 30000, "wait")
    daemon.detach("-p", workload.pid, "-e", "page-faults", "-c", 1)
    daemon.freeze()
    workload.communicate("\n")
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: not daemon.json("status")["running"], "the recording to end")
    lost = daemon.value("SELECT lost FROM recordings")
    with Web(daemon.db) as web:
        page = visit(web).open()
        assert lost > 0 and f"ring-full: {lost:,} samples lost" in page.texts("#legend .bad")
        for tab in ("flame", "table", "lanes", "counters"):
            page.click(f"[data-tab={tab}]")
            assert page.texts("#summary .bad dd") == [f"{lost:,}"], tab


@pytest.mark.root
def test_cgroups_and_time_that_was_not_measured(visit, daemon, cgroup, spawn):
    workload = spawn(build("ratio.c"), 200, "wait")
    (cgroup / "cgroup.procs").write_text(str(workload.pid))
    persist(daemon, cgroup, "-F", 499)
    workload.communicate("\n")
    daemon.close()
    with daemon.again() as second, Web(second.db) as web:
        second.run("stop")
        [(start, stop)] = gaps(second, "paused")
        page = visit(web).open(group="cgroup")
        path = f"/{cgroup.parent.name}/{cgroup.name}"
        assert page.texts(NAMES) == [path] and "not measured: paused" in page.text("#legend .warn")
        samples = page.figure("Samples")
        page.click("#legend button")
        assert page.state["cgroup"] == path and page.figure("Samples") == samples
        page.open(since=start // 10**6 + 1, until=stop // 10**6)
        assert page.text(VIEW_MESSAGE) == "Nothing was measured in this time."
        assert page.figure("Not measured").endswith("s")


def test_application_frames_come_first_and_the_choice_is_in_the_url(visit):
    client = recordings_of(plain=without_application(SHOP), shop=SHOP)
    change(
        client,
        """UPDATE recording SET notices = '["Ruby 2.7 gives no frames"]';
           INSERT INTO loss SELECT id, started_ns, 'runtime-unknown', 'stacks', 4 FROM recording""",
    )
    with Web(client.db) as web:
        page = visit(web).open()
        assert {"Python", "Ruby", "PHP", "native code"} < set(page.texts("#flame-key li"))
        assert "Ruby 2.7 gives no frames" in page.text("#notes")
        assert "4 stacks with only native frames" in page.text("#legend")
        page.click_box(0.5, 5)
        assert page.state["zoom"].endswith(f"Cart.price\t{CART}")
        page.press("2")
        assert page.column("Function")[:2] == 2 * ["Cart.price"]
        assert page.column("Module")[:2] == [CART, TAX]

        page.choose("frames", "native")
        page.reload()
        assert page.state["frames"] == "native" and "Cart.price" not in page.column("Function")
        assert "frames=native" in page.find("#pprof").get_attribute("href")
        page.choose("frames", "all")
        assert {"Cart.price", "list_sort"} < set(page.column("Function"))

        page.open(recording=1)
        page.click("#compare")
        page.choose("recording", 2)
        assert "Only one side has application frames" in page.text("#notes")


def test_the_deepest_stack_can_be_followed_to_its_end(visit):
    with Web(recordings_of(deep=[(deep(8192), 3)]).db) as web:
        page = visit(web).open(frames="all")
        assert page.text("#boxes") == "8,194 boxes"
        page.press("/", "bottom", "ENTER", "ENTER")
        assert len(page.run("return location.hash")) < 400
        page.reload()
        assert page.text(STATUS) == "bottom" and page.box_at(0.5, 10) != ""
