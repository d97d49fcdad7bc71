// A lane for each thread, which is fuller where the thread was busier.

import { drawTimes, timeAt } from "./axis.js";
import { colourOfName, themed } from "./colours.js";
import { addTip, byId, fill, make, painterOf } from "./dom.js";
import { count, percent, short } from "./format.js";
import { matcherOf } from "./names.js";
import { barAt, chartOfSamples } from "./series.js";
import { change, state } from "./state.js";
import { clock } from "./times.js";

/** @typedef {import("./api.js").Answer<import("./api.js").Point>} Answer */
/** @typedef {import("./state.js").Span} Span */
/** @typedef {import("./series.js").Chart & {answer: Answer, span: Span}} Lanes */

const panel = byId("lanes-panel", HTMLElement);
/** @type {Lanes | null} */
let shown = null;
let version = 0;

/**
 * @param {Lanes} lanes
 * @param {number} series
 */
function makeLane(lanes, series) {
    const { label, share, point } = lanes.series[series];
    const onclick = () => change({ tid: String(point?.tid), tab: "flame", zoom: "", search: "" });
    const disabled = point?.tid === null;
    const link = make(
        "button",
        { className: "link", name: label, title: label, disabled, onclick },
        label,
    );
    const canvas = make("canvas", {});
    canvas.dataset.series = String(series);
    addTip(canvas, (event) => {
        const time = timeAt(event, canvas, lanes.span, 0);
        const rate = barAt(lanes, time)?.rates[series] ?? 0;
        return [make("b", {}, label), `\n${clock(time, 1)}  ${short(rate)} ${lanes.unit}`];
    });
    return make("div", { className: "lane" }, link, make("span", {}, percent(share)), canvas);
}

/** @param {Lanes} lanes */
function makeLanes(lanes) {
    const matches = matcherOf(state.search);
    const rows = lanes.series.flatMap(({ label }, series) =>
        !state.search || matches(label) ? [makeLane(lanes, series)] : [],
    );
    if (!rows.length)
        return [make("p", { className: "message" }, "No thread shown has that in its name.")];
    const axis = make("div", { className: "lane axis" }, make("canvas", {}));
    const merged = (lanes.answer.all_rows ?? 0) - (lanes.series.length - 1);
    const note = `[other] stands for ${count(merged)} lighter threads; filter by name to see them.`;
    return [...rows, axis, ...(merged > 1 ? [make("p", { className: "soft" }, note)] : [])];
}

export function drawLanes() {
    const lanes = shown;
    fill(panel, [version, state.search], () => (lanes ? makeLanes(lanes) : []));
    if (!lanes) return;
    const { span, bars, answer } = lanes;
    const ground = themed("hover");
    const full =
        answer.unit === "nanoseconds" ? 1 : Math.max(...bars.map((bar) => Math.max(...bar.rates)));
    for (const canvas of panel.querySelectorAll("canvas")) {
        const painter = painterOf(canvas);
        const { pen, width, height } = painter;
        if (!canvas.dataset.series) return drawTimes(painter, span, 0, 0);
        const series = Number(canvas.dataset.series);
        /** @param {number} time */
        const x = (time) => Math.round(((time - span.from) / (span.to - span.from)) * width);
        pen.fillStyle = ground;
        pen.fillRect(0, 0, width, height);
        const { label, point } = lanes.series[series];
        pen.fillStyle = colourOfName(label, point?.name ?? "") ?? themed("accent");
        for (const { from, to, rates } of bars) {
            const filled = Math.ceil(height * Math.min(rates[series] / full, 1));
            pen.fillRect(x(from), height - filled, Math.max(x(to) - x(from), 1), filled);
        }
    }
}

/** @param {Answer | null} answer */
export function showLanes(answer) {
    shown = answer && {
        ...chartOfSamples(answer),
        answer,
        span: { from: answer.since_ns / 1e6, to: answer.until_ns / 1e6 },
    };
    version++;
    drawLanes();
}
