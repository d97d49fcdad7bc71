// What each tab asks the server for, and what shows the answer.

import { get } from "./api.js";
import { tabOf } from "./controls.js";
import { drawCounters, loadCounters, showCounters } from "./counters.js";
import { drawDetails, loadDetails, showDetails } from "./details.js";
import { drawFlame, showFlame } from "./flame.js";
import { count } from "./format.js";
import { drawLanes, showLanes } from "./lanes.js";
import { baseOf, chosenOf, filterOf } from "./recordings.js";
import { FILTERS, state } from "./state.js";
import { showSummary } from "./summary.js";
import { functionTable, threadTable } from "./table.js";

/** @typedef {import("./api.js").Recording} Recording */
/** @typedef {import("./api.js").Summary} Summary */

/**
 * @typedef {object} View
 * @property {unknown} asked all that the answer depends on
 * @property {(signal: AbortSignal) => Promise<[Summary, any]>} load with null if it is empty
 * @property {(content: any) => void} show
 * @property {() => void} draw
 */

const MOST = { boxes: 150000, liveBoxes: 20000, rows: 20000, lanes: 60 };

/**
 * @param {string} route
 * @param {import("./api.js").Parameters} parameters
 * @param {Pick<View, "show" | "draw">} display
 * @returns {View}
 */
const simple = (route, parameters, { show, draw }) => ({
    asked: [route, parameters],
    async load(signal) {
        const answer = await get(route, { ...parameters, forms: true }, signal);
        return [answer, answer.samples || answer.base?.samples ? answer : null];
    },
    show,
    draw,
});

/**
 * @param {Recording} recording
 * @returns {View}
 */
export function viewOf(recording) {
    const [tab, span, base] = [tabOf(recording), chosenOf(recording), baseOf(recording)];
    const filter = filterOf(recording, span);
    const rows = { ...filter, ...base, limit: MOST.rows, waiters: true };
    if (tab === "flame") {
        const boxes = { inverted: state.inverted, limit: state.live ? MOST.liveBoxes : MOST.boxes };
        const display = { show: showFlame, draw: drawFlame };
        return simple("flamegraph", { ...filter, ...base, ...boxes }, display);
    }
    if (tab === "table") return simple(base ? "diff" : "top", rows, functionTable);
    if (tab === "lanes" && base) return simple("diff", { ...rows, by: "comm" }, threadTable);
    if (tab === "lanes") {
        const lanes = { ...filter, by: "thread", limit: MOST.lanes };
        return simple("timeline", lanes, { show: showLanes, draw: drawLanes });
    }
    if (tab === "details") {
        return {
            asked: [tab, filter, state.function],
            async load(signal) {
                const details = await loadDetails(filter, span, signal);
                return [details.whole, details.whole.samples ? details : null];
            },
            show: showDetails,
            draw: drawDetails,
        };
    }
    const route = recording.kind === "stat" ? "counts" : "timeline";
    return {
        asked: [tab, filter],
        load: (signal) =>
            Promise.all([get(route, filter, signal), loadCounters(recording, signal)]),
        show: showCounters,
        draw: drawCounters,
    };
}

/** @param {Summary} summary */
function whyEmpty({ lost, lost_around: around, gap_ns: gap, until_ns: until, event }) {
    if (!until) return "This time is outside the recording. Choose All above.";
    if (around) return `This time is in a hole, in which ${count(around)} samples were lost.`;
    if (FILTERS.some(([key]) => state[key])) return "Nothing in this time passes the filter.";
    if (lost) return "All samples of this time were lost.";
    if (gap) return "Nothing was measured in this time.";
    return `There are no ${event ? "samples" : "readings"} in this time. Select a wider range.`;
}

/**
 * @param {import("./dom.js").Card} card
 * @param {Recording} recording
 */
export function loadView(card, recording) {
    const view = viewOf(recording);
    /** @param {AbortSignal} signal */
    const work = async (signal) => {
        const [summary, content] = await view.load(signal);
        signal.throwIfAborted();
        showSummary(summary);
        view.show(content);
        return content ? "" : whyEmpty(summary);
    };
    card.load([view.asked, state.until, state.zone], work, () => {
        showSummary(null);
        view.show(null);
    });
}
