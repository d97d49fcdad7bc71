// The stacked timeline, on which a range is selected.

import { drawFrame, timeAt } from "./axis.js";
import { seriesColours, themed } from "./colours.js";
import { byId, make, painterOf, showTip } from "./dom.js";
import { clock, count, duration, percent, rate, rateUnit, short } from "./format.js";
import { change, state } from "./state.js";

/** @typedef {import("./state.js").Span} Span */
/** @typedef {import("./api.js").Loss} Loss */

const canvas = byId("timeline", HTMLCanvasElement);
const NOTHING = {
    span: { from: 0, to: 1 },
    stepMs: 1,
    unit: "",
    /** @type {string[]} */ labels: [],
    /** @type {string[]} */ colours: [],
    /** @type {Map<number, number[]>} rates by series, for each step's start */ steps: new Map(),
    /** @type {Loss[]} */ losses: [],
};
let chart = NOTHING;
/** @type {{start: number, end: number, startX: number} | null} */
let drag = null;

/** @param {number[]} values */
const sum = (values) => values.reduce((a, b) => a + b, 0);

/**
 * @param {import("./api.js").Answer<import("./api.js").Point> | null} answer
 * @param {Loss[]} losses
 * @param {Span} span
 */
export function showTimeline(answer, losses, span) {
    chart = { ...NOTHING, span, losses, labels: [], steps: new Map() };
    /** @type {number[]} */
    const totals = [];
    if (answer) {
        const stepMs = (chart.stepMs = (answer.step_ns ?? 1e9) / 1e6);
        chart.unit = rateUnit(answer.event, answer.unit);
        for (const { time_ms: time, series, label, value } of answer.rows) {
            const rates = chart.steps.get(time) ?? [];
            // The first and the last step may be only partly covered.
            const covered = Math.min(time + stepMs, answer.until_ns / 1e6) - Math.max(time, answer.since_ns / 1e6);
            rates[series] = rate(value, Math.max(covered, stepMs / 2), answer.unit);
            chart.steps.set(time, rates);
            chart.labels[series] = label;
            totals[series] = (totals[series] ?? 0) + value;
        }
    }
    chart.colours = seriesColours(chart.labels);
    const items = chart.labels.map((label, series) => {
        const swatch = make("span", { className: "swatch" });
        swatch.style.background = chart.colours[series];
        return make("li", { title: label }, swatch, `${label} `, make("span", { className: "soft" }, percent(totals[series] / sum(totals))));
    });
    byId("legend", HTMLElement).replaceChildren(make("li", { className: "soft" }, chart.unit), ...items.flat());
    drawTimeline();
}

export function drawTimeline() {
    const painter = painterOf(canvas);
    if (!chart.span.from) return;
    const { pen } = painter;
    const { x, y, floor } = drawFrame(painter, chart.span, Math.max(0, ...[...chart.steps.values()].map(sum)));
    // Idle time goes on top, so that the rest stands on the axis.
    const order = chart.labels.map((_, series) => series).flat();
    order.sort((a, b) => chart.colours[a].length - chart.colours[b].length);
    for (const [time, rates] of chart.steps) {
        const left = Math.round(x(time));
        let below = 0;
        for (const series of order) {
            const top = Math.round(y(below + (rates[series] ?? 0)));
            pen.fillStyle = chart.colours[series];
            pen.fillRect(left, top, Math.max(Math.round(x(time + chart.stepMs)) - left, 1), Math.round(y(below)) - top);
            below += rates[series] ?? 0;
        }
    }
    /** @type {(from: number, to: number, colour: string, height?: number) => void} */
    const band = (from, to, colour, height = floor) => {
        pen.fillStyle = colour;
        pen.fillRect(x(Math.min(from, to)), 0, Math.max(Math.abs(x(to) - x(from)), 2), height);
    };
    for (const loss of chart.losses) {
        if (loss.unit === "gap") band(loss.time_ms, loss.end_ms, `${themed("warn")}33`);
        if (loss.unit === "samples") band(loss.time_ms, loss.end_ms, themed("bad"), 5);
    }
    /** @type {(from: number, to: number, colour: string, text: string) => void} */
    const mark = (from, to, colour, text) => {
        if (!to || Math.max(from, to) < chart.span.from || Math.min(from, to) > chart.span.to) return;
        band(from, to, `${colour}2e`);
        band(from, from, colour);
        band(to, to, colour);
        pen.textAlign = "left";
        const start = Math.min(x(Math.min(from, to)), painter.width - pen.measureText(text).width - 10);
        pen.fillRect(start, 0, pen.measureText(text).width + 10, 16);
        pen.fillStyle = themed("on-accent");
        pen.fillText(text, start + 5, 8);
    };
    mark(state.base_since, state.base_until, themed("base"), "before");
    const [since, until] = drag ? [drag.start, drag.end] : [state.since, state.until];
    mark(since, until, themed("accent"), duration(Math.abs(until - since)));
}

/** @param {number} time */
function describe(time) {
    const start = time - (time % chart.stepMs);
    const parts = (chart.steps.get(start) ?? []).map((value, series) => `${short(value).padStart(7)}  ${chart.labels[series]}`);
    const losses = chart.losses
        .filter((loss) => Math.min(loss.time_ms, loss.end_ms) <= time && time <= Math.max(loss.time_ms, loss.end_ms))
        .map((loss) => (loss.count === null ? `not measured: ${loss.reason}` : `lost: ${count(loss.count)} ${loss.unit}, ${loss.reason}`));
    return [`${clock(start, chart.stepMs)}, ${chart.unit}`, ...parts.flat(), ...losses].join("\n");
}

/**
 * @param {number} a
 * @param {number} b
 * @param {boolean} [isSmall]
 */
function select(a, b, isSmall) {
    const since = Math.floor(Math.min(a, b));
    change({ since, until: Math.max(Math.ceil(Math.max(a, b)), since + 1) }, isSmall);
}

export function zoomToSelection() {
    if (state.until) change({ from: state.since, to: state.until, last: 0, since: 0, until: 0, live: false });
}

canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !chart.span.from) return;
    const start = timeAt(event, canvas, chart.span);
    drag = { start, end: start, startX: event.clientX };
    canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
    const time = timeAt(event, canvas, chart.span);
    showTip(event, drag || !chart.steps.size ? "" : describe(time));
    if (!drag) return;
    drag.end = time;
    drawTimeline();
});
canvas.addEventListener("pointerup", (event) => {
    const ended = drag;
    drag = null;
    if (ended && Math.abs(event.clientX - ended.startX) > 2) select(ended.start, ended.end);
    else if (ended) change({ since: 0, until: 0 });
});
canvas.addEventListener("pointercancel", () => {
    drag = null;
    drawTimeline();
});
canvas.addEventListener("pointerleave", (event) => showTip(event, ""));
canvas.addEventListener("keydown", (event) => {
    const { from, to } = chart.span;
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === "Enter") zoomToSelection();
    if (event.key === "Escape") change({ since: 0, until: 0 });
    if (!direction || !from) return;
    event.preventDefault();
    const stride = Math.ceil((to - from) / 40);
    const shift = Math.min(Math.max(direction * stride, event.shiftKey ? state.since + 1 - state.until : from - state.since), to - state.until);
    if (!state.until) select(direction > 0 ? from : to - 4 * stride, direction > 0 ? from + 4 * stride : to);
    else select(state.since + (event.shiftKey ? 0 : Math.round(shift)), state.until + Math.round(shift), true);
});
