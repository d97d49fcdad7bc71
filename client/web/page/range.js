// The controls that choose a time: what is shown, what is selected, and what it is compared with.

import { button, buttonsWith, byId, input, offer, select, showValue } from "./dom.js";
import { advance, baseOf, chosenOf, current, shownOf, wholeOf } from "./recordings.js";
import { NO_BASE, NO_SELECTION, change, state } from "./state.js";
import { localZone, moment, parseTime, zone } from "./times.js";

/** @typedef {import("./api.js").Recording} Recording */

const LIVE_WINDOW = 60e3;
const windows = buttonsWith("data-last");

/**
 * As long as the selection, and just before it, as far as the recording goes back.
 * @param {Recording} recording
 */
function timeBefore(recording) {
    const from = Math.max(2 * state.since - state.until, wholeOf(recording).from);
    return recording.kind === "record" && state.until && from < state.since
        ? { base_recording: String(recording.id), base_since: from, base_until: state.since }
        : null;
}

/** @param {Recording} recording */
export function showRange(recording) {
    const [whole, shown, chosen] = [wholeOf, shownOf, chosenOf].map((of) => of(recording));
    const isAll = shown.from <= whole.from && shown.to >= whole.to;
    const isCounted = recording.kind === "stat";
    select("group").value = state.group;
    select("group").disabled = isCounted;
    for (const each of windows) {
        const last = Number(each.dataset.last);
        each.setAttribute("aria-pressed", String(last === state.last && (last > 0 || isAll)));
        each.hidden = last !== state.last && whole.to - whole.from < Number(each.dataset.beyond);
    }
    button("zoom-in").disabled = button("clear").disabled = !state.until;
    button("zoom-out").disabled = isAll;
    button("changed").disabled = !timeBefore(recording);
    button("compare").disabled = isCounted && !state.base_until;
    button("compare").setAttribute("aria-pressed", String(state.base_until > 0));
    byId("hint", HTMLElement).hidden = !state.base_until || isCounted || baseOf(recording) !== null;
    showValue("since", moment(chosen.from, 1));
    showValue("until", moment(chosen.to, 1));
    const zones = [...new Set([localZone, "UTC", zone()])];
    offer(
        "zone",
        zones.map((name) => [name, name]),
        zone(),
    );
}

/** @param {Recording} recording */
function zoomOut(recording) {
    const [whole, shown] = [wholeOf(recording), shownOf(recording)];
    const from = Math.max(whole.from, 2 * shown.from - shown.to);
    const to = Math.min(whole.to, 2 * shown.to - shown.from);
    const isAll = from >= to || (from === whole.from && to === whole.to);
    change({ from: isAll ? 0 : from, to: isAll ? 0 : to, last: 0, live: false });
}

/** @param {Recording} recording */
function toggleComparison(recording) {
    if (state.base_until) return change({ ...NO_BASE, sort: "" });
    const { from, to } = chosenOf(recording);
    const base = { base_recording: String(recording.id), base_since: from, base_until: to };
    change({ ...base, ...NO_SELECTION, sort: "" });
}

/** @param {Recording} recording */
function selectTyped(recording) {
    const [shown, chosen] = [shownOf(recording), chosenOf(recording)];
    const since = parseTime(input("since").value, chosen.from);
    const until = parseTime(input("until").value, isNaN(since) ? chosen.to : since);
    const problem = byId("time-problem", HTMLElement);
    problem.textContent = isNaN(since + until)
        ? "Type a time as 03:12, 03:12:45.5 or 2030-01-31 03:12, perhaps with Z or +01:00."
        : since >= until || since <= 0
          ? "The end must be later than the start."
          : "";
    if (problem.textContent) return;
    const isInSight = since >= shown.from && until <= shown.to;
    const margin = until - since;
    const view = { from: Math.max(since - margin, 1), to: until + margin, last: 0 };
    change({ since, until, live: false, ...(isInSight ? {} : view) });
}

/** @param {Partial<import("./state.js").State>} changes */
function catchUp(changes) {
    advance();
    change({ ...NO_SELECTION, from: 0, to: 0, ...changes });
}

/** @param {(recording: Recording) => void} act */
const onCurrent = (act) => () => {
    const recording = current();
    if (recording) act(recording);
};

export function connectRange() {
    select("group").onchange = () => change({ group: select("group").value });
    select("zone").onchange = () => change({ zone: select("zone").value }, true);
    input("since").onchange = input("until").onchange = onCurrent(selectTyped);
    button("live").onclick = () =>
        state.live ? change({ live: false }) : catchUp({ live: true, last: LIVE_WINDOW });
    button("zoom-in").onclick = () =>
        change({ ...NO_SELECTION, from: state.since, to: state.until, last: 0, live: false });
    button("zoom-out").onclick = onCurrent(zoomOut);
    button("clear").onclick = () => change(NO_SELECTION);
    button("compare").onclick = onCurrent(toggleComparison);
    button("changed").onclick = onCurrent((recording) =>
        change({ ...timeBefore(recording), tab: "table", sort: "", search: "" }),
    );
    for (const each of windows) each.onclick = () => catchUp({ last: Number(each.dataset.last) });
}
