// Loads and draws what the state asks for.

import { get } from "./api.js";
import { connectControls, showControls, showHeader, tabOf } from "./controls.js";
import { drawCounters, loadCounters, showCounters } from "./counters.js";
import { Card, byId, textOf } from "./dom.js";
import { drawFlame, showFlame } from "./flame.js";
import { drawLanes, showLanes } from "./lanes.js";
import {
    baseOf,
    chosenOf,
    current,
    eventsOf,
    filterOf,
    lastOf,
    likeliest,
    loadRecordings,
    now,
    recordings,
    shownOf,
} from "./recordings.js";
import { chartOfReadings, chartOfSamples, readingStep } from "./series.js";
import { FILTERS, change, state, watch } from "./state.js";
import { showSummary } from "./summary.js";
import { drawTable, showTable } from "./table.js";
import { drawTimeline, showTimeline } from "./timeline.js";

/** @typedef {import("./api.js").Recording} Recording */
/** @typedef {import("./api.js").Parameters} Parameters */

const POLL_INTERVAL = 2000;
const MOST = { series: 9, boxes: 150000, liveBoxes: 20000, functions: 20000, lanes: 60 };
/** @type {Record<string, {show: (answer: any) => void, draw: () => void}>} */
const VIEWS = {
    flame: { show: showFlame, draw: drawFlame },
    table: { show: showTable, draw: drawTable },
    lanes: { show: showLanes, draw: drawLanes },
    counters: { show: showCounters, draw: drawCounters },
};

const timeCard = new Card("time-card");
const viewCard = new Card("view-card");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
/** Why the recordings could not be listed, the last time. */
let failure = "";
let refreshes = 0;

/** @param {Recording} recording */
function loadTimeline(recording) {
    const span = shownOf(recording);
    const filter = filterOf(recording, span);
    /** @param {AbortSignal} signal */
    const loadChart = async (signal) => {
        if (recording.kind !== "stat") {
            const grouping = { by: state.group, limit: MOST.series };
            return chartOfSamples(await get("timeline", { ...filter, ...grouping }, signal));
        }
        const counting = { event: state.event || eventsOf(recording)[0], step: readingStep(span) };
        const { rows } = await get("counts", { ...filter, ...counting }, signal);
        return rows.length ? chartOfReadings(rows, span, recording.started_ms) : null;
    };
    /** @param {AbortSignal} signal */
    const work = async (signal) => {
        const [chart, losses] = await Promise.all([
            loadChart(signal),
            get("losses", filter, signal),
        ]);
        signal.throwIfAborted();
        showTimeline(chart, losses.rows, span);
        // They take their colours from it, and the room that its legend leaves.
        VIEWS[tabOf(recording)].draw();
        return "";
    };
    timeCard.load([filter, state.group], work, () => showTimeline(null, [], span));
}

/**
 * The route and the parameters that fill a tab.
 * @param {Recording} recording
 * @param {string} tab
 * @returns {[string, Parameters]}
 */
function requestOf(recording, tab) {
    const [filter, base] = [filterOf(recording, chosenOf(recording)), baseOf(recording)];
    if (tab === "flame") {
        const limit = state.live ? MOST.liveBoxes : MOST.boxes;
        return ["flamegraph", { ...filter, ...base, inverted: state.inverted, limit }];
    }
    if (tab === "table")
        return [base ? "diff" : "top", { ...filter, ...base, limit: MOST.functions }];
    if (tab === "lanes") return ["timeline", { ...filter, by: "thread", limit: MOST.lanes }];
    return [recording.kind === "stat" ? "counts" : "timeline", filter];
}

/** @param {import("./api.js").Summary} answer */
function whyEmpty({ lost, gap_ns: gap, until_ns: until, event }) {
    if (!until) return "This time is outside the recording. Choose All above.";
    if (FILTERS.some(([key]) => state[key])) return "Nothing in this time passes the filter.";
    if (lost) return "All samples of this time were lost.";
    if (gap) return "Nothing was measured in this time.";
    return `There are no ${event ? "samples" : "readings"} in this time. Select a wider range.`;
}

/** @param {Recording} recording */
function loadView(recording) {
    const tab = tabOf(recording);
    const [route, parameters] = requestOf(recording, tab);
    /** @param {AbortSignal} signal */
    const work = async (signal) => {
        const charts = tab === "counters" ? await loadCounters(recording, signal) : null;
        const answer = await get(route, parameters, signal);
        const isEmpty = charts ? !charts.length : !answer.samples && !answer.base?.samples;
        showSummary(answer);
        VIEWS[tab].show(isEmpty ? null : (charts ?? answer));
        return isEmpty ? whyEmpty(answer) : "";
    };
    viewCard.load([tab, parameters, state.until], work, () => {
        showSummary(null);
        VIEWS[tab].show(null);
    });
}

/** @param {Recording | undefined} recording */
function problemWith(recording) {
    if (failure) return `${failure} Trying again…`;
    if (!now) return "Loading…";
    if (!recordings.length)
        return "There are no recordings yet. Start one with: pmcctl record -a -F 19 --persist";
    if (recording) return "";
    return `There is no recording ${state.recording}; it may have expired. Choose another above.`;
}

function render() {
    const recording = current();
    if (recordings.length && !state.recording) {
        // The rest of a URL that names no recording still holds.
        const { id } = likeliest();
        return change({ recording: String(id), last: state.last || lastOf(likeliest()) }, true);
    }
    if (state.live && recording?.stopped_ms) return change({ live: false }, true);
    const message = byId("page-message", HTMLElement);
    const problem = problemWith(recording);
    if (message.textContent !== problem) message.textContent = problem;
    message.hidden = !problem;
    message.classList.toggle("error", Boolean(failure || recordings.length));
    document.documentElement.dataset.theme =
        state.theme || (prefersDark.matches ? "dark" : "light");
    byId("main", HTMLElement).hidden = !recording;
    showHeader(recording);
    if (!recording) return;
    document.title = `${recording.name ?? `Recording ${recording.id}`} · pmcd`;
    showControls(recording);
    loadTimeline(recording);
    loadView(recording);
    drawTimeline();
    VIEWS[tabOf(recording)].draw();
}

/** @param {boolean} [keepsTime] */
async function refresh(keepsTime) {
    refreshes++;
    failure = await loadRecordings(keepsTime).then(() => "", textOf);
    refreshes--;
    render();
}

connectControls(refresh);
watch(render);
window.addEventListener("resize", render);
// The page's own scroll bar comes and goes without such an event.
new ResizeObserver(() => requestAnimationFrame(render)).observe(byId("header", HTMLElement));
prefersDark.addEventListener("change", render);
setInterval(() => {
    const isBusy = refreshes || timeCard.isBusy || viewCard.isBusy;
    if ((state.live || failure || !recordings.length) && !document.hidden && !isBusy) refresh();
}, POLL_INTERVAL);
render();
refresh();
