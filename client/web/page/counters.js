// A chart for each event, of this recording and of the counting ones that ran beside it.

import { get } from "./api.js";
import { drawFrame, timeAt } from "./axis.js";
import { themed } from "./colours.js";
import { addTip, byId, make, painterOf } from "./dom.js";
import { clock, short, weight } from "./format.js";
import { chosenOf, eventsOf, filterOf, recordings, wholeOf } from "./recordings.js";
import { barAt, chartOfReadings, chartOfSamples, highestOf, readingStep } from "./series.js";
import { FILTERS, state } from "./state.js";

/** @typedef {import("./api.js").Recording} Recording */
/** @typedef {import("./state.js").Span} Span */
/** @typedef {import("./series.js").Chart & {title: string, note: string, span: Span}} Counter */

const MOST_RECORDINGS = 4;
const panel = byId("counters-panel", HTMLElement);
/** @type {{counter: Counter, canvas: HTMLCanvasElement}[]} */
let shown = [];

/**
 * @param {Recording} recording
 * @param {Span} span
 * @param {AbortSignal} signal
 * @returns {Promise<Counter[]>}
 */
async function loadSampled(recording, span, signal) {
    const counters = [];
    for (const event of eventsOf(recording)) {
        const answer = await get("timeline", { ...filterOf(recording, span), event }, signal);
        const note = `${weight(answer.total, answer.unit)}, from samples`;
        if (answer.samples) counters.push({ ...chartOfSamples(answer), title: event, note, span });
    }
    return counters;
}

/**
 * @param {Recording} recording
 * @param {Span} span
 * @param {boolean} isOther so that the filters, which name what another one saw, do not apply
 * @param {AbortSignal} signal
 * @returns {Promise<Counter[]>}
 */
async function loadCounted(recording, span, isOther, signal) {
    const { id, target, name, started_ms: started } = recording;
    const filter = isOther
        ? { recording: id, since: span.from, until: span.to }
        : filterOf(recording, span);
    /** @type {import("./api.js").Answer<import("./api.js").Reading>} */
    const { rows } = await get("counts", { ...filter, event: "", step: readingStep(span) }, signal);
    const caveat = FILTERS.some(([key]) => state[key]) ? ", unfiltered" : "";
    const source = isOther ? `, from recording ${name ?? `${id} of ${target}`}${caveat}` : "";
    return [...new Set(rows.map((row) => row.event))].map((event) => {
        const own = rows.filter((row) => row.event === event);
        const chart = chartOfReadings(own, span, started);
        const note = weight(chart.series[0].total, own[0].unit) + source;
        return { ...chart, title: event, note, span };
    });
}

/**
 * @param {Recording} recording
 * @param {AbortSignal} signal
 */
export async function loadCounters(recording, signal) {
    const span = chosenOf(recording);
    if (recording.kind === "stat") return loadCounted(recording, span, false, signal);
    const beside = recordings.filter((other) => {
        const { from, to } = wholeOf(other);
        return other.kind === "stat" && from < span.to && to > span.from;
    });
    const counted = beside
        .slice(-MOST_RECORDINGS)
        .map((other) => loadCounted(other, span, true, signal));
    return (await Promise.all([loadSampled(recording, span, signal), ...counted])).flat();
}

export function drawCounters() {
    const colour = themed("accent");
    for (const { counter, canvas } of shown) {
        const painter = painterOf(canvas);
        const { pen } = painter;
        const { x, y, floor } = drawFrame(painter, counter.span, highestOf(counter), counter.unit);
        pen.beginPath();
        counter.bars.forEach(({ from, to, rates: [rate] }, at) => {
            if (counter.bars[at - 1]?.to !== from) pen.moveTo(x(from), floor);
            pen.lineTo(x(from), y(rate));
            pen.lineTo(x(to), y(rate));
            if (counter.bars[at + 1]?.from !== to) pen.lineTo(x(to), floor);
        });
        Object.assign(pen, { fillStyle: `${colour}30`, strokeStyle: colour, lineWidth: 1.25 });
        pen.fill();
        pen.stroke();
    }
}

/** @param {Counter[] | null} counters */
export function showCounters(counters) {
    shown = (counters ?? []).map((counter) => ({ counter, canvas: make("canvas", {}) }));
    const figures = shown.map(({ counter, canvas }) => {
        addTip(canvas, (event) => {
            const bar = barAt(counter, timeAt(event, canvas, counter.span));
            if (!bar) return [];
            const time = make("b", {}, clock(bar.from, bar.to - bar.from));
            return [time, `\n${short(bar.rates[0])} ${counter.unit}`];
        });
        const note = make("span", { className: "soft" }, counter.note);
        return make("figure", {}, make("figcaption", {}, counter.title, " ", note), canvas);
    });
    panel.replaceChildren(...figures);
    drawCounters();
}
