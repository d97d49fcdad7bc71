// Ties the controls to the state, and the state to what is loaded.

import { get } from "./api.js";
import { clearCounters, drawCounters, loadCounters } from "./counters.js";
import { Card, byId, make } from "./dom.js";
import { drawFlame, showFlame } from "./flame.js";
import { clock, day } from "./format.js";
import { drawLanes, showLanes } from "./lanes.js";
import { change, state, watch } from "./state.js";
import { showSummary } from "./summary.js";
import { drawTable, showTable } from "./table.js";
import { drawTimeline, showTimeline, zoomToSelection } from "./timeline.js";

/** @typedef {import("./api.js").Recording} Recording */
/** @typedef {import("./api.js").Parameters} Parameters */
/** @typedef {import("./state.js").Span} Span */

const LIVE_INTERVAL = 2000;
const LIVE_WINDOW = 60e3;
/** Of a long recording, this much is shown at first. */
const USUAL_WINDOW = 3600e3;
const NO_RANGES = { from: 0, to: 0, last: 0, since: 0, until: 0, base_since: 0, base_until: 0 };
/** @type {Record<string, () => void>} */
const TABS = { flame: drawFlame, table: drawTable, lanes: drawLanes, counters: drawCounters };

const timeCard = new Card("time-card");
const viewCard = new Card("view-card");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
/** @type {Recording[]} */
let recordings = [];
/** The server's time, since the browser's may differ. It moves on only when the list is loaded. */
let now = 0;

/** @param {string} id */
const button = (id) => byId(id, HTMLButtonElement);
/** @param {string} id */
const select = (id) => byId(id, HTMLSelectElement);
/** @param {string} id */
const input = (id) => byId(id, HTMLInputElement);
/** @param {string} selector */
const all = (selector) => /** @type {HTMLButtonElement[]} */ ([...document.querySelectorAll(selector)]);

const current = () => recordings.find(({ id }) => String(id) === state.recording) ?? recordings.filter(({ name }) => name === state.recording).pop();

/** @param {Recording} recording */
function wholeOf({ started_ms: started, expired_ms: expired, stopped_ms: stopped }) {
    const from = Math.floor(Math.max(started, expired ?? 0));
    return { from, to: Math.max(Math.ceil(stopped ?? now), from + 1) };
}

/**
 * @param {Recording} recording
 * @returns {Span}
 */
function shownOf(recording) {
    const { from, to } = wholeOf(recording);
    return state.to > state.from ? { from: state.from, to: state.to } : { from: state.last ? Math.max(from, to - state.last) : from, to };
}

/** @param {Recording} recording */
const tabOf = (recording) => (recording.kind === "stat" ? "counters" : state.tab in TABS ? state.tab : "flame");

/**
 * @param {Recording} recording
 * @param {boolean} [isSmall]
 */
function open(recording, isSmall) {
    const { from, to } = wholeOf(recording);
    change({ ...NO_RANGES, recording: String(recording.id), event: "", tid: "", zoom: "", last: to - from > USUAL_WINDOW ? USUAL_WINDOW : 0 }, isSmall);
}

/**
 * Left alone if nothing has changed, since that would close it while someone is choosing.
 * @param {HTMLSelectElement} element
 * @param {string[][]} options a value and a text each
 * @param {string} value
 */
function offer(element, options, value) {
    const key = JSON.stringify(options);
    if (element.dataset.key !== key) element.replaceChildren(...options.map(([each, text]) => make("option", { value: each }, text)));
    element.dataset.key = key;
    element.value = value;
}

/** @param {Recording} recording */
function showControls(recording) {
    const events = (recording.events ?? "").match(/(?:[^,/]|\/[^/]*\/)+/g) ?? [];
    const tab = tabOf(recording);
    offer(select("event"), events.map((event) => [event, event]), state.event || events[0]);
    select("event").disabled = recording.kind === "stat";
    select("group").value = state.group;
    for (const key of /** @type {const} */ (["comm", "search"])) if (input(key).value !== state[key] && (key === "search" || document.activeElement !== input(key))) input(key).value = state[key];
    for (const [id, isOn] of Object.entries({ live: state.live, inverted: state.inverted, compare: state.base_until > 0 })) {
        button(id).setAttribute("aria-pressed", String(isOn));
    }
    for (const each of all("[data-last]")) each.setAttribute("aria-pressed", String(!state.to && Number(each.dataset.last) === state.last));
    button("live").disabled = recording.stopped_ms !== null && !state.live;
    button("zoom-in").disabled = button("clear").disabled = !state.until;
    button("zoom-out").disabled = !state.to && !state.last;
    button("compare").disabled = !state.until && !state.base_until;
    button("reset").disabled = !state.zoom;
    button("reset").hidden = button("inverted").hidden = byId("matches", HTMLElement).hidden = tab !== "flame";
    input("search").hidden = tab === "counters";
    for (const each of all("[data-tab]")) {
        const isChosen = each.dataset.tab === tab;
        each.setAttribute("aria-selected", String(isChosen));
        each.tabIndex = isChosen ? 0 : -1;
        each.disabled = recording.kind === "stat" && !isChosen;
        byId(`${each.dataset.tab}-panel`, HTMLElement).hidden = !isChosen;
    }
}

/**
 * @param {Recording} recording
 * @param {Parameters} filter
 */
function loadTimeline(recording, filter) {
    const span = shownOf(recording);
    const window = { ...filter, since: span.from, until: span.to };
    const work = async (/** @type {AbortSignal} */ signal) => {
        /** @type {[import("./api.js").Answer<import("./api.js").Point>, import("./api.js").Answer<import("./api.js").Loss>]} */
        const [answer, losses] = await Promise.all([get("timeline", { ...window, by: state.group, limit: 9 }, signal), get("losses", window, signal)]);
        showTimeline(answer, losses.rows, span);
        return "";
    };
    timeCard.load([window, state.group], work, () => showTimeline(null, [], span));
}

/**
 * @param {Recording} recording
 * @param {Parameters} filter
 */
function loadView(recording, filter) {
    const tab = tabOf(recording);
    const span = state.until ? { from: state.since, to: state.until } : shownOf(recording);
    const window = { ...filter, since: span.from, until: span.to };
    const base = state.base_until && state.until ? { base_since: state.base_since, base_until: state.base_until } : null;
    /** @type {(signal: AbortSignal, route: string, more: Parameters, show: (answer: any) => void) => Promise<import("./api.js").Answer<unknown>>} */
    const fetchAndShow = async (signal, route, more, show) => {
        const answer = await get(route, { ...window, ...more }, signal);
        show(answer);
        return answer;
    };
    /** @type {Record<string, (signal: AbortSignal) => Promise<import("./api.js").Answer<unknown>>>} */
    const loaders = {
        flame: (signal) => fetchAndShow(signal, "flamegraph", { ...base, inverted: state.inverted, limit: state.live ? 20000 : 100000 }, showFlame),
        table: (signal) => fetchAndShow(signal, base ? "diff" : "top", { ...base, limit: 20000 }, showTable),
        lanes: (signal) => fetchAndShow(signal, "timeline", { by: "thread", limit: 60 }, showLanes),
        counters: (signal) => loadCounters(recording, recordings, filter, span, signal),
    };
    const work = async (/** @type {AbortSignal} */ signal) => {
        const answer = await loaders[tab](signal);
        showSummary(answer);
        if (answer.samples || answer.base?.samples || (tab === "counters" && answer.rows.length)) return "";
        if (answer.lost) return "All samples of this time were lost.";
        if (state.comm || state.tid) return "Nothing in this time passes the filter.";
        return answer.gap_ns ? "Nothing was measured in this time." : "There are no samples in this time. Select a wider range.";
    };
    const clear = () => {
        [showFlame, showTable, showLanes, showSummary].forEach((show) => show(null));
        clearCounters();
    };
    viewCard.load([tab, window, base, state.base_until, state.inverted], work, clear);
}

/**
 * @param {string} text empty for none
 * @param {boolean} [isError]
 */
function say(text, isError = false) {
    const message = byId("page-message", HTMLElement);
    message.hidden = !text;
    message.textContent = text;
    message.classList.toggle("error", isError);
}

function render() {
    document.documentElement.dataset.theme = state.theme || (prefersDark.matches ? "dark" : "light");
    select("theme").value = state.theme;
    if (!now) return;
    const recording = current();
    /** @param {Recording} each */
    const describe = (each) => `${each.id}  ${each.name ?? each.target.slice(0, 48)} · ${day(each.started_ms)} ${clock(each.started_ms, 60e3)} · ${each.state}`;
    offer(select("recording"), recordings.map((each) => [String(each.id), describe(each)]).reverse(), String(recording?.id));
    byId("main", HTMLElement).hidden = !recording;
    if (!recordings.length) return say("There are no recordings yet. Start one with: pmcctl record -a -F 19 --persist");
    if (!state.recording) {
        const sampled = recordings.filter(({ kind }) => kind === "record");
        return open(sampled.filter((each) => each.state === "running").pop() ?? sampled.pop() ?? recordings[recordings.length - 1], true);
    }
    if (!recording) return say(`There is no recording ${state.recording}; it may have expired. Choose another above.`, true);
    say("");
    document.title = `${recording.name ?? `Recording ${recording.id}`} · pmcd`;
    showControls(recording);
    const filter = { recording: recording.id, event: state.event, comm: state.comm, tid: state.tid };
    loadTimeline(recording, filter);
    loadView(recording, filter);
    drawTimeline();
    TABS[tabOf(recording)]();
}

async function loadRecordings() {
    try {
        const answer = /** @type {{rows: Recording[], now_ms?: number}} */ (await get("recordings", {}));
        recordings = answer.rows;
        now = answer.now_ms ?? Date.now();
        render();
    } catch (error) {
        say(`${error instanceof Error ? error.message : error} Trying again…`, true);
        now = 0;
    }
}

function zoomOut() {
    const recording = current();
    if (!recording) return;
    const [whole, { from, to }] = [wholeOf(recording), shownOf(recording)];
    const wider = { from: Math.max(whole.from, 2 * from - to), to: Math.min(whole.to, 2 * to - from) };
    change({ ...(wider.from === whole.from && wider.to === whole.to ? { from: 0, to: 0 } : wider), last: 0, live: false });
}

/** @param {KeyboardEvent} event */
function stepThroughTabs(event) {
    const tabs = all("[data-tab]:enabled");
    const step = { ArrowLeft: tabs.length - 1, ArrowRight: 1 }[event.key];
    const next = step && tabs[(tabs.findIndex((tab) => tab === event.target) + step) % tabs.length];
    if (!next) return;
    next.click();
    next.focus();
}

select("recording").onchange = () => recordings.filter(({ id }) => String(id) === select("recording").value).forEach((each) => open(each));
select("event").onchange = () => change({ event: select("event").value });
select("group").onchange = () => change({ group: select("group").value });
select("theme").onchange = () => change({ theme: select("theme").value }, true);
input("comm").onchange = () => change({ comm: input("comm").value });
input("search").oninput = () => change({ search: input("search").value }, true);
button("live").onclick = () => change(state.live ? { live: false } : { ...NO_RANGES, live: true, last: LIVE_WINDOW });
button("zoom-in").onclick = zoomToSelection;
button("zoom-out").onclick = zoomOut;
button("clear").onclick = () => change({ since: 0, until: 0 });
button("compare").onclick = () => change(state.base_until ? { base_since: 0, base_until: 0, sort: "" } : { base_since: state.since, base_until: state.until, since: 0, until: 0, sort: "" });
button("inverted").onclick = () => change({ inverted: !state.inverted, zoom: "" });
button("reset").onclick = () => change({ zoom: "" });
for (const each of all("[data-tab]")) each.onclick = () => change({ tab: each.dataset.tab });
for (const each of all("[data-last]")) {
    each.onclick = () => {
        change({ from: 0, to: 0, since: 0, until: 0, last: Number(each.dataset.last) });
        loadRecordings();
    };
}
byId("tabs", HTMLElement).onkeydown = stepThroughTabs;
window.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    input("search").focus();
});
window.addEventListener("resize", render);
prefersDark.addEventListener("change", render);
setInterval(() => {
    const isWanted = state.live || !now || !recordings.length;
    if (isWanted && !document.hidden && !timeCard.isBusy && !viewCard.isBusy) loadRecordings();
}, LIVE_INTERVAL);

watch(render);
render();
say("Loading…");
loadRecordings();
