"""What the page says of a recording and a server that stop, and what its URL keeps."""

import base64
import os
import signal
import time

import pytest

from support import browser
from support.harness import Daemon, build, wait_for
from support.made_stacks import SHOP, recordings_of
from support.page import SIZE, forgive_failed_requests, number, selection
from support.store import persist, steady, wait_for_samples
from support.web import Web

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("page state")]


@pytest.fixture(scope="module")
def shop():
    with Web(recordings_of(first=SHOP, second=SHOP).db) as web:
        yield web


def is_lit(page):
    return page.find("#live").get_attribute("aria-pressed") == "true"


def says(page, start):
    wait_for(lambda: page.text("#status").startswith(start), start, 40)


@pytest.mark.root
def test_live_goes_dark_when_the_daemon_dies_and_the_gap_is_called_a_crash(visit, cgroup, spawn):
    steady(spawn, cgroup=cgroup)
    with Daemon() as daemon, Web(daemon.db) as web:
        wait_for_samples(daemon, persist(daemon, cgroup))
        page = visit(web).open(live="true")
        assert is_lit(page) and page.text("#status").startswith("Running")
        daemon.kill()
        says(page, "Not measuring since 2")
        assert "the daemon died" in page.text("#status") and not is_lit(page)
        with daemon.again():
            wait_for(lambda: "not measured: daemon-died" in page.text("#legend"), "the gap")
            assert is_lit(page) and "paused" not in page.text("#legend")
            assert daemon.sql("SELECT reason, cause FROM gaps") == [("paused", "daemon-died")]
        says(page, "Not measuring since 2")
        assert "the daemon shut down" in page.text("#status")


def test_live_goes_dark_while_the_server_does_not_answer(visit, daemon, spawn):
    daemon.detach("-p", spawn(build("ratio.c"), -1, "wait").pid)
    with Web(daemon.db) as web:
        page = visit(web).open(live="true")
        os.kill(web.pid, signal.SIGSTOP)
        try:
            says(page, "No answer for 1")
            assert not is_lit(page)
        finally:
            os.kill(web.pid, signal.SIGCONT)
        says(page, "Running")
        assert is_lit(page)
        daemon.run("stop")
        says(page, "Stopped at")


def test_the_url_of_a_running_recording_gives_the_same_view_later(visit, daemon, spawn):
    recording = daemon.detach("-p", steady(spawn).pid)
    wait_for_samples(daemon, recording)
    with Web(daemon.db) as web:
        page = visit(web).open()
        page.click("[data-last='60000']")
        page.drag(0.05, 0.3)
        daemon.run("stop")
        says(page, "Stopped at")
        page.reload()
        state, drawn = page.state, page.pixels("#timeline")
        assert int(state["from"]) < selection(page)[0] < selection(page)[1] < int(state["to"])
        assert int(state["to"]) < web.rows("recordings")[0]["stopped_ms"]
        assert page.open(**state).pixels("#timeline") == drawn and page.state == state


def test_times_are_shown_and_typed_in_a_named_zone(visit, shop, driver):
    def clock(ms):
        return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(ms // 1000)) + f".{ms % 1000:03}"

    def typed():
        return page.find("#since").get_property("value")

    started, ahead = int(shop.rows("recordings")[1]["started_ms"]), 330 * 60000
    driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Colombo"})
    try:
        page = visit(shop).open()
        assert page.find("#zone").text.split() == ["Asia/Colombo", "UTC"]
        assert typed() == clock(started + ahead)
        page.type("#since", clock(started + ahead + 3))
        assert selection(page)[0] == started + 3
        page.choose("zone", "UTC")
        assert typed() == clock(started + 3) and page.state["zone"] == "UTC"
        assert clock(started + 3) in page.text("#summary dt")
        page.type("#until", clock(started + 3600009).replace(" ", "T") + "+01:00")
        assert selection(page) == (started + 3, started + 9)
        for wrong in ("soon", "25:61", "2030-02-30 10:00"):
            page.type("#since", wrong)
            assert "Type a time as" in page.text("#time-problem")
        page.type("#since", "2200-01-01")
        assert "later than" in page.text("#time-problem") and selection(page)[0] == started + 3
    finally:
        driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": ""})


def test_back_renews_the_name_box_and_keys_work_in_the_picker(visit, shop):
    page = visit(shop).open()
    page.type("#comm", "rat*")
    page.driver.back()
    wait_for(lambda: page.find("#comm").get_property("value") == "", "the box to empty")
    page.run("document.getElementById('recording').focus()")
    page.press("2")
    assert (page.state["tab"], page.state["recording"]) == ("table", "2")


def test_a_download_is_saved_or_says_why_not(visit, driver, directory):
    behaviour = {"behavior": "allow", "downloadPath": str(directory)}
    driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
    with Web(recordings_of(shop=SHOP).db) as web:
        page = visit(web).open()
        page.click("#pprof")
        wait_for((directory / "profile.pb.gz").exists, "the file")
        assert (directory / "profile.pb.gz").read_bytes().startswith(b"\x1f\x8b")
    page.click("#pprof")
    wait_for(lambda: "download failed. The server" in page.text("#download-problem"), "the error")
    forgive_failed_requests(page)


def test_a_failed_sign_in_is_a_page_for_people(shop):
    wrong = {"Authorization": "Basic " + base64.b64encode(b"any:wrong").decode()}
    answer = shop.request("/", headers={**wrong, "Accept": "text/html,*/*"}, status=401)
    assert answer.getheader("Content-Type").startswith("text/html")
    assert b"<h1>Sign in" in answer.body and answer.getheader("WWW-Authenticate")
    assert "token" in shop.refusal(401, "/", headers=wrong)


def test_a_phone_shows_whole_rows(visit, shop, driver):
    try:
        browser.resize(driver, 360, 700)
        for state in (
            {},
            {"base_recording": 1, "base_since": 1, "base_until": int(time.time() * 1000)},
        ):
            page = visit(shop).open(tab="table", **state)
            assert page.texts("th")[-1] == "Function" and "Cart.price" in page.texts("td")
            assert (
                page.run("return document.querySelector('table').getBoundingClientRect().right")
                < 360
            )
        page.click("td button")
        assert number(page.text("h2 .soft")) > 0
        assert page.run("return document.body.scrollWidth <= document.body.clientWidth")
    finally:
        browser.resize(driver, *SIZE)
