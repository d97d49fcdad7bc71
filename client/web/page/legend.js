// The timeline's legend: each series with its share, and what was lost.

import { byId, fill, make, swatch } from "./dom.js";
import { count, percent } from "./format.js";
import { referenceTo, shorten } from "./names.js";
import { comparesRecordings } from "./recordings.js";
import { FILTERS, change, filterBy, state } from "./state.js";

/** @typedef {import("./api.js").Loss} Loss */
/** @typedef {import("./api.js").Point} Point */
/** @typedef {import("./series.js").Series} Series */

const WIDEST_NAME = 36;

/** What follows the unit, for reasons that are not about lost samples and yet change a profile. */
const EXPLANATIONS = new Map([
    ["bpf-skipped", " without a sample, as the kernel skipped the BPF program"],
    ["code-unreadable", " with a function that was gone before its name was read"],
    ["runtime-unknown", " with only native frames, from before their runtime was recognised"],
]);

/** @param {Loss} loss */
export const colourOfLoss = ({ unit }) => (unit === "samples" ? "bad" : "warn");

/** @param {Loss} loss */
export function textOfLoss({ count: amount, unit, reason, cause }) {
    if (amount === null) return `not measured: ${cause ?? reason}`;
    const meaning = unit === "samples" ? " lost" : (EXPLANATIONS.get(reason) ?? "");
    return `${reason}: ${count(amount)} ${unit}${meaning}`;
}

/**
 * One for each reason.
 * @param {Loss[]} losses
 */
function summed(losses) {
    /** @type {Map<string, Loss>} */
    const sums = new Map();
    for (const loss of losses) {
        const key = `${loss.reason} ${loss.cause}`;
        const earlier = sums.get(key)?.count ?? 0;
        sums.set(key, { ...loss, count: loss.count === null ? null : earlier + loss.count });
    }
    return [...sums.values()];
}

/**
 * A label is a name, and perhaps an id or a file after it.
 * @param {Series} series
 */
export const shortLabel = ({ label, point }) =>
    point && state.group === "function"
        ? shorten(point.name, WIDEST_NAME) + label.slice(point.name.length)
        : label;

/**
 * What shows one series alone.
 * @param {Point | undefined} point
 * @returns {Partial<import("./state.js").State> | null}
 */
function narrowingTo(point) {
    if (!point || ["[other]", "[unknown]", "[none]"].includes(point.name)) return null;
    if (state.group === "function") return { tab: "details", function: referenceTo(point) };
    // A pid means nothing in another recording.
    if (state.group === "process" && comparesRecordings())
        return filterBy("exe", point.module?.split("/").pop() ?? point.name);
    if (state.group === "process") return filterBy("pid", String(point.pid));
    const [key] = FILTERS.find(([each]) => each === state.group) ?? [];
    return key ? filterBy(key, point.name, key !== "cpu") : null;
}

/**
 * @param {Series} series
 * @param {string} colour
 */
function makeItem(series, colour) {
    const { label, point, share } = series;
    const onclick = () => change(narrowingTo(point) ?? {});
    const properties = { name: label, title: label, disabled: !narrowingTo(point), onclick };
    const name = make("span", { className: "name" }, shortLabel(series));
    const figure = make("span", { className: "soft" }, point ? percent(share) : "");
    return make("li", {}, make("button", properties, swatch(colour), name, figure));
}

/**
 * @param {import("./series.js").Chart} chart
 * @param {string[]} colours
 * @param {Loss[]} losses
 */
export function showLegend({ series, isOfSelection, bursts }, colours, losses) {
    fill(byId("legend", HTMLElement), [series, isOfSelection, bursts, losses, state.group], () => [
        ...series.map((each, at) => makeItem(each, colours[at])),
        ...(isOfSelection ? [make("li", { className: "soft" }, "of the selection")] : []),
        ...(bursts ? [make("li", { className: "soft" }, "◆ burst at a higher rate")] : []),
        ...summed(losses).map((loss) =>
            make(
                "li",
                { className: `loss ${colourOfLoss(loss)}` },
                swatch("currentColor"),
                textOfLoss(loss),
            ),
        ),
    ]);
}
