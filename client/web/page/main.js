// Loads and draws what the state asks for.

import { get } from "./api.js";
import { loadChanges } from "./changes.js";
import { connectControls, showControls } from "./controls.js";
import { getReadings } from "./counters.js";
import { Card, byId, textOf } from "./dom.js";
import { connectHeader, showHeader } from "./header.js";
import { connectRange, showRange } from "./range.js";
import {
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
import { chartOfReadings, chartOfSamples } from "./series.js";
import { change, state, watch } from "./state.js";
import { showStatus } from "./status.js";
import { drawTimeline, showTimeline } from "./timeline.js";
import { loadView, viewOf } from "./views.js";

/** @typedef {import("./api.js").Recording} Recording */

const POLL_INTERVAL = 2000;
const MOST_SERIES = 9;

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
    const isCounted = recording.kind === "stat";
    const selection = { base_since: state.since, base_until: state.until };
    const grouping = { by: state.group, limit: MOST_SERIES, frames: state.frames || "app" };
    const parameters = isCounted
        ? { ...filter, event: state.event || eventsOf(recording)[0] }
        : { ...filter, ...grouping, forms: true, waiters: true, ...(state.until ? selection : {}) };
    /** @param {AbortSignal} signal */
    const loadChart = async (signal) => {
        if (!isCounted) return chartOfSamples(await get("timeline", parameters, signal));
        const { rows } = await getReadings(parameters, signal);
        return rows.length ? chartOfReadings(rows, rows[0]) : null;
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
        viewOf(recording).draw();
        return "";
    };
    timeCard.load(parameters, work, () => showTimeline(null, [], span));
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

/**
 * What the state must say so that its URL gives this same view later, if it does not yet.
 * @param {Recording | undefined} recording
 */
function completion(recording) {
    if (recordings.length && !state.recording)
        return { recording: String(likeliest().id), last: state.last || lastOf(likeliest()) };
    if (state.live) return recording?.stopped_ms ? { live: false } : null;
    return recording?.stopped_ms === null && state.to <= state.from ? shownOf(recording) : null;
}

function render() {
    const recording = current();
    const missing = completion(recording);
    if (missing) return change(missing, true);
    const message = byId("page-message", HTMLElement);
    const problem = problemWith(recording);
    if (message.textContent !== problem) message.textContent = problem;
    message.hidden = !problem;
    message.classList.toggle("error", Boolean(failure || recordings.length));
    document.documentElement.dataset.theme =
        state.theme || (prefersDark.matches ? "dark" : "light");
    byId("main", HTMLElement).hidden = !recording;
    showHeader(recording);
    showStatus(recording, failure !== "");
    if (!recording) return;
    document.title = `${recording.name ?? `Recording ${recording.id}`} · pmcd`;
    showRange(recording);
    showControls(recording);
    loadTimeline(recording);
    loadView(viewCard, recording);
    loadChanges(recording, drawTimeline);
    drawTimeline();
    viewOf(recording).draw();
}

async function refresh() {
    refreshes++;
    failure = await loadRecordings().then(() => "", textOf);
    refreshes--;
    render();
    for (const card of failure ? [] : [timeCard, viewCard]) if (card.awaitsServer) card.retry();
}

function poll() {
    // Live, a new time would abandon what is being loaded, and a slow answer never be shown.
    if (document.hidden || refreshes || (state.live && (timeCard.isBusy || viewCard.isBusy)))
        return;
    const hasFailed = failure || timeCard.awaitsServer || viewCard.awaitsServer;
    if (hasFailed || !recordings.length || current()?.stopped_ms === null) refresh();
}

connectHeader(refresh);
connectRange();
connectControls();
watch(render);
window.addEventListener("resize", render);
// The page's own scroll bar comes and goes without such an event.
new ResizeObserver(() => requestAnimationFrame(render)).observe(byId("header", HTMLElement));
prefersDark.addEventListener("change", render);
setInterval(poll, POLL_INTERVAL);
setInterval(() => showStatus(current(), failure !== ""), POLL_INTERVAL / 4);
render();
refresh();
