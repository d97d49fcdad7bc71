// A chart for each event, of this recording and of the counting ones that ran beside it.

import { get } from "./api.js";
import { Curve } from "./curve.js";
import { byId, make } from "./dom.js";
import { count, duration, short, weight } from "./format.js";
import { chosenOf, eventsOf, filterOf, recordings, wholeOf } from "./recordings.js";
import { chartOfReadings, chartOfSamples } from "./series.js";
import { FILTERS, state } from "./state.js";

/** @typedef {import("./api.js").Recording} Recording */
/** @typedef {import("./api.js").Reading} Reading */
/** @typedef {import("./state.js").Span} Span */
/** @typedef {{curves: Curve[], leftOut: number}} Counters */

const MOST_RECORDINGS = 16;
const panel = byId("counters-panel", HTMLElement);
/** @type {Curve[]} */
let shown = [];

/**
 * @param {Recording} recording
 * @param {Span} span
 * @param {AbortSignal} signal
 */
async function loadSampled(recording, span, signal) {
    const curves = [];
    for (const event of eventsOf(recording)) {
        const answer = await get("timeline", { ...filterOf(recording, span), event }, signal);
        const note = `${weight(answer.total, answer.unit)}, from samples`;
        if (answer.samples) curves.push(new Curve(chartOfSamples(answer), span, event, note));
    }
    return curves;
}

/** @param {Reading} total */
function describe({ value, unit, supported, scale, scaled_unit: scaledUnit }) {
    if (value === null) return supported === 0 ? "not supported" : "not counted";
    return scale ? `${short(value * scale)} ${scaledUnit ?? ""}` : weight(value, unit);
}

/**
 * A reading cannot be divided, so each that overlaps the time counts whole.
 * @param {import("./api.js").Parameters} filter
 * @param {AbortSignal} signal
 * @returns {Promise<import("./api.js").Answer<Reading>>}
 */
export const getReadings = (filter, signal) =>
    get("counts", { ...filter, overlap: true, step: "auto" }, signal);

/**
 * @param {Recording} recording
 * @param {Span} span
 * @param {boolean} isOther so that the filters, which name what another one saw, do not apply
 * @param {AbortSignal} signal
 */
async function loadCounted(recording, span, isOther, signal) {
    const { id, target, name } = recording;
    /** @type {import("./api.js").Parameters} */
    const filter = isOther
        ? { recording: id, since: span.from, until: span.to }
        : { ...filterOf(recording, span), event: "" };
    const [totals, { rows }] = await Promise.all([
        get("counts", { ...filter, overlap: true }, signal),
        getReadings(filter, signal),
    ]);
    const caveat = FILTERS.some(([key]) => state[key]) ? ", unfiltered" : "";
    const source = isOther ? `, from recording ${name ?? `${id} of ${target}`}${caveat}` : "";
    const time = ` in ${duration((totals.counted_ns ?? 0) / 1e6)}`;
    return (rows.length ? totals.rows : []).map((total) => {
        const note = describe(total) + (total.value === null ? "" : time) + source;
        return new Curve(chartOfReadings(rows, total), span, total.event, note);
    });
}

/**
 * @param {Recording} recording
 * @param {AbortSignal} signal
 * @returns {Promise<Counters | null>}
 */
export async function loadCounters(recording, signal) {
    const span = chosenOf(recording);
    const isCounted = recording.kind === "stat";
    const beside = recordings.filter((other) => {
        const { from, to } = wholeOf(other);
        return !isCounted && other.kind === "stat" && from < span.to && to > span.from;
    });
    const curves = await (isCounted
        ? loadCounted(recording, span, false, signal)
        : loadSampled(recording, span, signal));
    for (const other of beside.slice(-MOST_RECORDINGS))
        curves.push(...(await loadCounted(other, span, true, signal)));
    return curves.length ? { curves, leftOut: beside.length - MOST_RECORDINGS } : null;
}

export const drawCounters = () => shown.forEach((curve) => curve.draw());

/** @param {Counters | null} counters */
export function showCounters(counters) {
    const leftOut = counters?.leftOut ?? 0;
    shown = counters?.curves ?? [];
    const note = `${count(leftOut)} earlier stat recordings are left out; select a shorter time.`;
    const notes = leftOut > 0 ? [make("p", { className: "soft" }, note)] : [];
    panel.replaceChildren(...shown.map((curve) => curve.element), ...notes);
    drawCounters();
}
