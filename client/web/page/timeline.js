// The stacked timeline, on which a range is selected.

import { drawFrame, timeAt } from "./axis.js";
import { changes, textOfChange } from "./changes.js";
import { isIdle, seriesColours, themed } from "./colours.js";
import { addTip, byId, make, painterOf, swatch } from "./dom.js";
import { duration, short } from "./format.js";
import { colourOfLoss, shortLabel, showLegend, textOfLoss } from "./legend.js";
import { comparesRecordings } from "./recordings.js";
import { barAt, highestOf } from "./series.js";
import { NO_SELECTION, change, state } from "./state.js";
import { clock } from "./times.js";

/** @typedef {import("./state.js").Span} Span */
/** @typedef {import("./api.js").Loss} Loss */
/** @typedef {import("./series.js").Chart} Chart */

const canvas = byId("timeline", HTMLCanvasElement);
/** @type {Chart} */
const NOTHING = { unit: "", series: [], bars: [] };
/** Within this many pixels of a selection's edge, a drag moves that edge. */
const GRIP = 5;

let chart = NOTHING;
/** @type {string[]} */
let colours = [];
/** @type {number[]} of the series, the heaviest first */
let order = [];
/** @type {Loss[]} */
let losses = [];
/** @type {Span | null} */
let span = null;
/** @type {{start: number, end: number, startX: number} | null} */
let drag = null;

/**
 * @param {Chart | null} newChart
 * @param {Loss[]} newLosses
 * @param {Span} newSpan
 */
export function showTimeline(newChart, newLosses, newSpan) {
    [chart, losses, span] = [newChart ?? NOTHING, newLosses, newSpan];
    // The series come in the order of the selection, which must not recolour or restack them.
    const totalOf = (/** @type {number} */ at) => chart.series[at].point?.total ?? 0;
    order = [...chart.series.keys()].sort((a, b) => totalOf(b) - totalOf(a));
    const given = seriesColours(order.map((at) => chart.series[at].label));
    colours = chart.series.map((_, at) => given[order.indexOf(at)]);
    showLegend(chart, colours, losses);
    drawTimeline();
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {ReturnType<typeof drawFrame>} frame
 */
function drawBars(pen, { x, y }) {
    // Idle time goes on top, so that the rest stands on the axis.
    const layer = chart.series.map(({ label }) => (isIdle(label) ? 2 : +(label === "[other]")));
    const stacked = [...order].sort((a, b) => layer[a] - layer[b]);
    for (const { from, to, rates } of chart.bars) {
        const left = Math.round(x(from));
        const width = Math.max(Math.round(x(to)) - left, 1);
        let below = 0;
        for (const series of stacked) {
            const [bottom, top] = [Math.round(y(below)), Math.round(y((below += rates[series])))];
            pen.fillStyle = colours[series];
            pen.fillRect(left, top, width - (width > 11 ? 1 : 0), bottom - top);
        }
    }
}

/** Bursts and changes, each with what its tip says. */
const marks = () => [
    ...(chart.bursts ?? []).map(({ start_ns: start, end_ns: end, frequency, cause }) => ({
        from: start / 1e6,
        to: end / 1e6,
        sign: "◆",
        text: `burst at ${frequency} Hz: ${cause}`,
    })),
    ...changes.map((found) => ({
        from: found.time_ms,
        to: found.kind === "spike" ? found.end_ms : found.time_ms,
        sign: found.after > found.before ? "▲" : "▼",
        text: textOfChange(found),
    })),
];

export function drawTimeline() {
    const painter = painterOf(canvas);
    if (!span) return;
    const { pen, width } = painter;
    const shown = span;
    const frame = drawFrame(painter, shown, highestOf(chart), chart.unit);
    const { x, floor } = frame;
    drawBars(pen, frame);
    /** @type {(from: number, to: number, colour: string, top?: number, bottom?: number) => void} */
    const band = (from, to, colour, top = 16, bottom = floor) => {
        pen.fillStyle = colour;
        const left = Math.min(x(from), x(to), width - 2);
        pen.fillRect(left, top, Math.max(Math.abs(x(to) - x(from)), 2), bottom - top);
    };
    const [since, until] = drag
        ? [drag.start, drag.end].sort((a, b) => a - b)
        : [state.since, state.until];
    const hasBase = state.base_until && !comparesRecordings();
    const ranges = [[since, until], hasBase ? [state.base_since, state.base_until] : [0, 0]]
        .filter(([from, to]) => to > shown.from && from < shown.to)
        .sort(([a], [b]) => a - b);
    // What is outside them fades.
    let reached = shown.from;
    for (const [from, to] of ranges.length ? [...ranges, [shown.to, shown.to]] : []) {
        if (from > reached) band(reached, from, `${themed("card")}99`);
        reached = Math.max(reached, to);
    }
    for (const loss of losses) {
        const colour = themed(colourOfLoss(loss));
        band(loss.time_ms, loss.end_ms, colour, 16, 21);
        if (loss.unit === "gap" || loss.unit === "samples")
            band(loss.time_ms, loss.end_ms, `${colour}38`);
    }
    for (const { from, to, sign } of marks()) {
        band(from, to, `${themed("accent")}38`);
        pen.fillStyle = themed("accent");
        pen.fillText(sign, x(from) - pen.measureText(sign).width / 2, 8.5);
    }
    /** @type {(from: number, to: number, colour: string, text: string) => void} */
    const mark = (from, to, colour, text) => {
        if (to < shown.from || from > shown.to) return;

        for (const edge of [from, to]) band(edge, edge, colour);
        const room = Math.max(pen.measureText(text).width + 10, x(to) - x(from) + 2);
        const left = Math.min(x(from), width - room);
        pen.fillRect(left, 0, room, 16);
        pen.fillStyle = themed("on-accent");
        pen.fillText(text, left + 5, 8.5);
    };
    if (hasBase) mark(state.base_since, state.base_until, themed("base"), "before");
    if (until) mark(since, until, themed("accent"), hasBase ? "after" : duration(until - since));
}

/** @param {number} time */
function describe(time) {
    const bar = barAt(chart, time);
    const parts = (bar?.rates ?? []).flatMap((value, at) =>
        value
            ? [
                  "\n",
                  swatch(colours[at]),
                  `${short(value).padEnd(7)} ${shortLabel(chart.series[at])}`,
              ]
            : [],
    );
    const near = span ? (2 * (span.to - span.from)) / canvas.clientWidth : 0;
    const missing = losses
        .filter(
            ({ time_ms: a, end_ms: b }) =>
                Math.min(a, b) - near <= time && time <= Math.max(a, b) + near,
        )
        .map((loss) => make("span", { className: colourOfLoss(loss) }, `\n${textOfLoss(loss)}`));
    return [
        make("b", {}, bar ? clock(bar.from, bar.to - bar.from) : clock(time, 1)),
        ...parts,
        ...missing,
        ...marks()
            .filter(({ from, to }) => from - 3 * near <= time && time <= to + 3 * near)
            .map(({ sign, text }) => `\n${sign} ${text}`),
    ];
}

/**
 * @param {number} a
 * @param {number} b
 * @param {boolean} [isSmall]
 */
function select(a, b, isSmall) {
    const since = Math.floor(Math.min(a, b));
    const until = Math.max(Math.ceil(Math.max(a, b)), since + 1);
    // Live, it would soon slide out of sight.
    change({ since, until, live: false }, isSmall);
}

/**
 * If the pointer is on one edge of the selection, the other.
 * @param {MouseEvent} event
 * @param {Span} shown
 */
function farEdge(event, shown) {
    const time = timeAt(event, canvas, shown);
    // Edges snap to milliseconds, which can be many pixels apart.
    const near = Math.max((GRIP * (shown.to - shown.from)) / canvas.clientWidth, 1);
    if (Math.abs(time - state.until) < near) return state.since;
    return Math.abs(time - state.since) < near ? state.until : 0;
}

addTip(canvas, (event) => (span && !drag ? describe(timeAt(event, canvas, span)) : []));
canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !span) return;
    const end = timeAt(event, canvas, span);
    drag = { start: farEdge(event, span) || end, end, startX: event.clientX };
    canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
    if (!span) return;
    canvas.classList.toggle("gripping", Boolean(drag || farEdge(event, span)));
    if (!drag) return;
    drag.end = timeAt(event, canvas, span);
    drawTimeline();
});
canvas.addEventListener("pointerup", (event) => {
    const ended = drag;
    drag = null;
    if (ended && Math.abs(event.clientX - ended.startX) > 2) select(ended.start, ended.end);
    else if (ended) change(NO_SELECTION);
});
canvas.addEventListener("pointercancel", () => {
    drag = null;
    drawTimeline();
});
canvas.addEventListener("keydown", (event) => {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === "Enter") byId("zoom-in", HTMLElement).click();
    if (event.key === "Escape") change(NO_SELECTION);
    if (!direction || !span || event.altKey) return;
    event.preventDefault();
    const [{ from, to }, { since, until }] = [span, state];
    const stride = Math.ceil((to - from) / 40);
    const start = direction > 0 ? from : Math.max(to - 4 * stride, from);
    if (until <= from || since >= to) return select(start, Math.min(start + 4 * stride, to));
    const least = event.shiftKey ? since + 1 - until : from - since;
    const shift = Math.min(Math.max(direction * stride, least), to - until);
    select(event.shiftKey ? since : since + shift, until + shift, true);
});
