"""How long the page takes to show a large flame graph, from a real recording and server."""

import statistics

import measure
from support import browser, harness, programs
from support.page import Page
from support.web import Web

BOXES = 100000
ROUNDS = 7

# From an action to the end of the first frame that shows its outcome.
TIMED = """
    const [action, done] = arguments;
    const card = document.getElementById("view-card");
    const search = document.getElementById("search");
    const flame = document.getElementById("flame");
    performance.clearResourceTimings();
    const began = performance.now();
    const finish = () => requestAnimationFrame(() => setTimeout(() => {
        const fetched = performance.getEntriesByType("resource").pop();
        done([performance.now() - began, (fetched?.responseEnd ?? began) - began]);
    }));
    if (action === "open") document.querySelector("[data-tab=flame]").click();
    if (action === "search") Object.assign(search, { value: "pass" }).oninput();
    for (const key of action === "zoom" ? ["ArrowDown", "ArrowDown", "Enter"] : []) {
        flame.dispatchEvent(new KeyboardEvent("keydown", { key }));
    }
    if (card.ariaBusy !== "true") finish();
    else new MutationObserver((_, observer) => {
        observer.disconnect();
        finish();
    }).observe(card, { attributeFilter: ["aria-busy"] });
"""


def range_of_enough_boxes(web):
    """The start of the recording, for about as long as it takes to have BOXES."""
    [recording] = web.rows("recordings")
    since = short = int(recording["started_ms"])
    enough = int(recording["stopped_ms"])
    for _ in range(8):
        middle = (short + enough) // 2
        if len(web.rows("flamegraph", until=middle, limit=BOXES * 3 // 2)) >= BOXES:
            enough = middle
        else:
            short = middle
    return {"since": since, "until": enough}


def draw():
    db = harness.new_directory() / "pmc.db"
    harness.Client("--db", db).record("-F", 9999, "--", *programs.commands(1)["g++"])
    times = {"open": [], "zoom": [], "search": []}
    with Web(db) as web, browser.chromium(1920, 1080) as driver:
        page, chosen = Page(driver, web), range_of_enough_boxes(web)
        for _ in range(ROUNDS):
            page.open(tab="lanes", **chosen)
            for action, found in times.items():
                found.append(driver.execute_async_script(TIMED, action))
            assert page.state["zoom"] and page.text("#matches") and not page.text(".error")
        boxes = int(page.text("#boxes").split()[0].replace(",", ""))
        assert boxes >= BOXES, f"g++ gave only {boxes} boxes"
        version = driver.capabilities["browserVersion"].split(".")[0]
    whole = {action: [ms for ms, _ in found] for action, found in times.items()}
    is_met = statistics.median(whole["open"]) < 1000
    rows = [
        ("from the click to the drawn frame", whole["open"], measure.verdict(is_met, "flame")),
        ("of which the query and the transfer", [ms for _, ms in times["open"]], ""),
        ("zoom", whole["zoom"], ""),
        ("search", whole["search"], ""),
    ]
    measure.print_table(
        f"A flame graph of {boxes:,} boxes, in Chromium {version} without a GPU",
        ("", "ms", "under 1 s"),
        [(title, measure.spread(values, ".0f"), verdict) for title, values, verdict in rows],
    )
