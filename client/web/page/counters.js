// A chart for each event, of this recording and of the counting ones that ran beside it.

import { get } from "./api.js";
import { drawFrame, timeAt } from "./axis.js";
import { themed } from "./colours.js";
import { byId, make, painterOf, showTip } from "./dom.js";
import { clock, rate, rateUnit, short, weight } from "./format.js";

/** @typedef {import("./api.js").Recording} Recording */
/** @typedef {import("./state.js").Span} Span */
/** @typedef {{time_ms: number, event: string, unit: string, value: number | null}} Row */
/** @typedef {{title: string, note: string, unit: string, span: Span, points: {from: number, to: number, rate: number}[]}} Chart */

const MOST_RECORDINGS = 4;
const panel = byId("counters-panel", HTMLElement);
/** @type {Chart[]} */
let charts = [];

/**
 * @param {Recording} recording
 * @param {import("./api.js").Answer<Row>} answer
 * @param {Span} span
 * @returns {Chart[]}
 */
function chartsOf(recording, answer, span) {
    const stepMs = (answer.step_ns ?? 1e9) / 1e6;
    return [...new Set(answer.rows.map((row) => row.event))].map((event) => {
        const rows = answer.rows.filter((row) => row.event === event);
        const { unit } = rows[0];
        const points = rows.map(({ time_ms: time, value }, at) => {
            // A reading holds what was counted since the one before, which may be many steps ago.
            const to = time + stepMs;
            const second = rows[1] ? rows[1].time_ms - time : span.to - span.from;
            const earlier = at ? rows[at - 1].time_ms + stepMs : Math.max(to - second, recording.started_ms);
            const from = recording.kind === "stat" ? Math.min(earlier, time) : time;
            return { from, to, rate: rate(value ?? 0, to - from, unit) };
        });
        const total = weight(rows.reduce((sum, row) => sum + (row.value ?? 0), 0), unit);
        const source = `${recording.kind === "stat" ? "counted" : "sampled"} by recording ${recording.id}`;
        return { title: event, note: `${rateUnit(event, unit)}; ${total} in all, ${source}`, unit: rateUnit(event, unit), span, points };
    });
}

export function drawCounters() {
    const canvases = charts.map(() => make("canvas", {}));
    panel.replaceChildren(
        ...charts.map((chart, at) => make("figure", {}, make("figcaption", {}, chart.title, make("span", { className: "soft" }, chart.note)), canvases[at])),
    );
    charts.forEach(({ points, span, unit }, at) => {
        const canvas = canvases[at];
        const painter = painterOf(canvas);
        const { pen } = painter;
        const { x, y, floor } = drawFrame(painter, span, Math.max(...points.map((point) => point.rate)));
        const colour = themed("accent");
        for (const point of points) {
            const [left, top] = [Math.round(x(point.from)), y(Math.max(point.rate, 0))];
            const width = Math.max(Math.round(x(point.to)) - left, 1);
            pen.fillStyle = `${colour}33`;
            pen.fillRect(left, top, width, floor - top);
            pen.fillStyle = colour;
            pen.fillRect(left, top - 1, width, 2);
        }
        canvas.onmousemove = (event) => {
            const time = timeAt(event, canvas, span);
            const point = points.find(({ from, to }) => from <= time && time < to);
            showTip(event, point ? `${clock(point.from, point.to - point.from)}  ${short(point.rate)} ${unit}` : "");
        };
        canvas.onmouseleave = (event) => showTip(event, "");
    });
}

export function clearCounters() {
    charts = [];
    drawCounters();
}

/**
 * Returns the answer about the recording itself.
 * @param {Recording} recording
 * @param {Recording[]} all
 * @param {import("./api.js").Parameters} filter
 * @param {Span} span
 * @param {AbortSignal} signal
 */
export async function loadCounters(recording, all, filter, span, signal) {
    const beside = all.filter((other) => other !== recording && other.kind === "stat" && other.started_ms < span.to && (other.stopped_ms ?? Infinity) > span.from);
    const sources = [recording, ...beside.slice(-MOST_RECORDINGS)];
    const parameters = { since: Math.floor(span.from), until: Math.ceil(span.to), step: "auto" };
    /** @type {import("./api.js").Answer<Row>[]} */
    const answers = await Promise.all(sources.map(({ id }, at) => get("counts", { ...(at ? {} : filter), ...parameters, event: "", recording: id }, signal)));
    charts = answers.flatMap((answer, at) => chartsOf(sources[at], answer, span));
    drawCounters();
    return answers[0];
}
