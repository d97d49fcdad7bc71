// What all views share: the recording, its event, the frames and the filters.

import { byId, fill, input, make, offer, select, showValue } from "./dom.js";
import { eventsOf, open, recordings } from "./recordings.js";
import { FILTERS, change, filterBy, state } from "./state.js";
import { moment } from "./times.js";

/** @typedef {import("./api.js").Recording} Recording */

/** The filters that have a box to type in. */
const TYPED = /** @type {const} */ (["comm", "service"]);

/**
 * Its state comes early, since the end of a long text is cut off.
 * @param {Recording} recording
 */
function describe({ id, name, target, started_ms: started, kind, state: condition }) {
    const parts = [name ?? target.slice(0, 48), moment(started, 60e3)];
    if (kind === "stat") parts.unshift("stat");
    if (condition !== "stopped") parts.unshift(condition);
    return `${id}: ${parts.join(" · ")}`;
}

function showFilters() {
    const filters = FILTERS.filter(([key]) => state[key]);
    const texts = filters.map(([key, title]) => `${title} ${state[key]}`);
    fill(byId("filters", HTMLElement), texts, () =>
        filters.map(([name], at) => {
            const onclick = () => change(filterBy(name, ""));
            return make("button", { name, title: "Remove this filter", onclick }, texts[at]);
        }),
    );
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
    select("event").disabled = !recording;
    select("frames").value = state.frames === "app" ? "" : state.frames;
    select("frames").disabled = recording?.kind !== "record";
    select("theme").value = state.theme;
    for (const key of TYPED) {
        showValue(key, state[key]);
        input(key).disabled = !recording;
    }
    showFilters();
}

/** @param {() => void} refresh loads the recordings again */
export function connectHeader(refresh) {
    select("recording").onfocus = refresh;
    select("recording").onchange = () => {
        const chosen = recordings.find(({ id }) => String(id) === select("recording").value);
        if (chosen) open(chosen);
    };
    select("event").onchange = () => change({ event: select("event").value });
    select("frames").onchange = () => change({ frames: select("frames").value, zoom: "" });
    select("theme").onchange = () => change({ theme: select("theme").value }, true);
    for (const key of TYPED) input(key).onchange = () => change(filterBy(key, input(key).value));
}
