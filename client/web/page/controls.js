// The buttons, menus and keys: each changes the state, and shows what it is.

import { urlOf } from "./api.js";
import { byId, fill, make } from "./dom.js";
import { goToMatch } from "./flame.js";
import { moment } from "./format.js";
import {
    baseOf,
    chosenOf,
    current,
    eventsOf,
    filterOf,
    open,
    recordings,
    shownOf,
    wholeOf,
} from "./recordings.js";
import { FILTERS, NO_BASE, NO_SELECTION, change, state } from "./state.js";

/** @typedef {import("./api.js").Recording} Recording */

const LIVE_WINDOW = 60e3;

/** @param {string} id */
const button = (id) => byId(id, HTMLButtonElement);
/** @param {string} id */
const select = (id) => byId(id, HTMLSelectElement);
/** @param {string} id */
const input = (id) => byId(id, HTMLInputElement);
/** @param {string} attribute */
const buttonsWith = (attribute) =>
    [...document.querySelectorAll("button")].filter((each) => each.hasAttribute(attribute));

const tabs = buttonsWith("data-tab");
const windows = buttonsWith("data-last");

/** @param {Recording} recording */
export function tabOf({ kind }) {
    if (kind === "stat") return "counters";
    return tabs.some((tab) => tab.dataset.tab === state.tab) ? state.tab : "flame";
}

/**
 * @param {string} id
 * @param {string[][]} options a value and a text each
 * @param {string} value
 */
function offer(id, options, value) {
    fill(select(id), options, () => options.map(([each, text]) => new Option(text, each)));
    if (select(id).value !== value) select(id).value = value;
}

/** @param {Recording} recording */
function describe({ id, name, target, started_ms: started, kind, state: condition }) {
    const parts = [`${id}: ${name ?? target.slice(0, 48)}`, moment(started, 60e3)];
    if (kind === "stat") parts.push("stat");
    if (condition !== "stopped") parts.push(condition);
    return parts.join(" · ");
}

/** @param {Recording | undefined} recording */
export function showHeader(recording) {
    const events = recording ? eventsOf(recording) : [];
    offer(
        "recording",
        recordings.map((each) => [String(each.id), describe(each)]).reverse(),
        String(recording?.id),
    );
    offer(
        "event",
        events.map((event) => [event, event]),
        state.event || events[0],
    );
    select("recording").disabled = !recordings.length;
    select("event").disabled = input("comm").disabled = !recording;
    select("frames").value = state.frames === "app" ? "" : state.frames;
    select("frames").disabled = recording?.kind !== "record";
    select("theme").value = state.theme;
    if (document.activeElement !== input("comm")) input("comm").value = state.comm;
    button("live").disabled = recording?.stopped_ms !== null;
    button("live").setAttribute("aria-pressed", String(state.live));
    const filters = FILTERS.filter(([key]) => state[key]).map(([key, title]) => [
        key,
        `${title} ${state[key]}`,
    ]);
    fill(byId("filters", HTMLElement), filters, () =>
        filters.map(([name, text]) => {
            const onclick = () => change({ [name]: "", zoom: "" });
            return make("button", { name, title: "Remove this filter", onclick }, text);
        }),
    );
}

/** @param {Recording} recording */
export function showControls(recording) {
    const tab = tabOf(recording);
    const isCounted = recording.kind === "stat";
    select("group").value = state.group;
    select("group").disabled = isCounted;
    for (const each of windows) {
        const isChosen = !state.to && Number(each.dataset.last) === state.last;
        each.setAttribute("aria-pressed", String(isChosen));
    }
    button("zoom-in").disabled = button("clear").disabled = !state.until;
    button("zoom-out").disabled = !state.to && !state.last;
    button("compare").disabled = isCounted && !state.base_until;
    button("compare").setAttribute("aria-pressed", String(state.base_until > 0));
    byId("hint", HTMLElement).hidden = !state.base_until || isCounted || baseOf(recording) !== null;
    button("inverted").setAttribute("aria-pressed", String(state.inverted));
    button("reset").disabled = !state.zoom;
    for (const id of ["reset", "inverted", "matches"])
        byId(id, HTMLElement).hidden = tab !== "flame";
    if (input("search").value !== state.search) input("search").value = state.search;
    const link = byId("pprof", HTMLAnchorElement);
    // Like any export, it has all frames unless others were chosen.
    const filter = { ...filterOf(recording, chosenOf(recording)), frames: state.frames };
    link.href = String(urlOf("debug/pprof/profile", filter));
    link.hidden = input("search").hidden = tab === "counters";
    for (const each of tabs) {
        const isChosen = each.dataset.tab === tab;
        each.setAttribute("aria-selected", String(isChosen));
        each.tabIndex = isChosen ? 0 : -1;
        each.disabled = isCounted && !isChosen;
        byId(`${each.dataset.tab}-panel`, HTMLElement).hidden = !isChosen;
    }
}

function zoomOut() {
    const recording = current();
    if (!recording) return;
    const [whole, shown] = [wholeOf(recording), shownOf(recording)];
    const from = Math.max(whole.from, 2 * shown.from - shown.to);
    const to = Math.min(whole.to, 2 * shown.to - shown.from);
    const isAll = from >= to || (from === whole.from && to === whole.to);
    change({ from: isAll ? 0 : from, to: isAll ? 0 : to, last: 0, live: false });
}

function toggleComparison() {
    const recording = current();
    if (!recording || state.base_until) return change({ ...NO_BASE, sort: "" });
    const { from, to } = chosenOf(recording);
    const base = { base_recording: String(recording.id), base_since: from, base_until: to };
    change({ ...base, ...NO_SELECTION, sort: "" });
}

/** @param {KeyboardEvent} event */
function stepThroughTabs(event) {
    const usable = tabs.filter((tab) => !tab.disabled);
    const step = { ArrowLeft: usable.length - 1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const next = usable[(usable.findIndex((tab) => tab === event.target) + step) % usable.length];
    next.click();
    next.focus();
}

/** @param {KeyboardEvent} event */
function pressShortcut(event) {
    const { target, key } = event;
    const isTyping = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
    const isModal = byId("help", HTMLDialogElement).open;
    if (isTyping || isModal || event.ctrlKey || event.metaKey || event.altKey) return;
    const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
    if (!(control instanceof HTMLElement) || !control.offsetParent) return;
    event.preventDefault();
    if (control instanceof HTMLButtonElement) control.click();
    else control.focus();
}

/** @param {(keepsTime?: boolean) => Promise<void>} refresh loads the recordings again */
export function connectControls(refresh) {
    /** @param {Partial<import("./state.js").State>} changes */
    const catchUp = (changes) => {
        change({ ...NO_SELECTION, from: 0, to: 0, ...changes });
        refresh();
    };
    select("recording").onfocus = () => refresh(true);
    select("recording").onchange = () => {
        const chosen = recordings.find(({ id }) => String(id) === select("recording").value);
        if (chosen) open(chosen);
        if (chosen?.stopped_ms === null) refresh();
    };
    select("event").onchange = () => change({ event: select("event").value });
    select("frames").onchange = () => change({ frames: select("frames").value, zoom: "" });
    select("group").onchange = () => change({ group: select("group").value });
    select("theme").onchange = () => change({ theme: select("theme").value }, true);
    input("comm").onchange = () => change({ comm: input("comm").value });
    input("search").oninput = () => change({ search: input("search").value }, true);
    input("search").onkeydown = ({ key }) => {
        if (key === "Enter") goToMatch();
        if (key === "Escape" && !state.search) input("search").blur();
    };
    button("live").onclick = () =>
        state.live ? change({ live: false }) : catchUp({ live: true, last: LIVE_WINDOW });
    button("zoom-in").onclick = () =>
        change({ ...NO_SELECTION, from: state.since, to: state.until, last: 0, live: false });
    button("zoom-out").onclick = zoomOut;
    button("clear").onclick = () => change(NO_SELECTION);
    button("compare").onclick = toggleComparison;
    button("inverted").onclick = () => change({ inverted: !state.inverted, zoom: "" });
    button("reset").onclick = () => change({ zoom: "" });
    button("keys").onclick = () => byId("help", HTMLDialogElement).showModal();
    button("close-help").onclick = () => byId("help", HTMLDialogElement).close();
    for (const each of tabs) each.onclick = () => change({ tab: each.dataset.tab });
    for (const each of windows) each.onclick = () => catchUp({ last: Number(each.dataset.last) });
    byId("tabs", HTMLElement).onkeydown = stepThroughTabs;
    window.addEventListener("keydown", pressShortcut);
}
