// A lane for each thread, darker where it was busier.

import { drawTimes } from "./axis.js";
import { themed } from "./colours.js";
import { byId, make, painterOf } from "./dom.js";
import { percent } from "./format.js";
import { change, state } from "./state.js";

/** @typedef {import("./api.js").Point} Point */

const panel = byId("lanes-panel", HTMLElement);
/** @type {import("./api.js").Answer<Point> | null} */
let shown = null;

/** @param {Point} point */
function labelOf({ label, tid }) {
    const onclick = () => change({ tid: String(tid), tab: "flame", zoom: "" });
    return make("button", { className: "link", title: label, disabled: !tid, onclick }, label);
}

export function drawLanes() {
    panel.replaceChildren();
    if (!shown?.rows.length) return;
    const { rows, total, unit, step_ns: stepNs = 1 } = shown;
    const span = { from: shown.since_ns / 1e6, to: shown.until_ns / 1e6 };
    /** @type {Point[][]} */
    const lanes = [];
    for (const point of rows) (lanes[point.series] ??= []).push(point);
    const full = unit === "nanoseconds" ? stepNs : rows.reduce((most, point) => Math.max(most, point.value), 1);
    const wanted = state.search.toLowerCase();
    const drawn = lanes
        .filter((points) => points[0].label.toLowerCase().includes(wanted))
        .map((points) => {
            const share = percent(points.reduce((sum, point) => sum + point.value, 0) / total);
            const canvas = make("canvas", {});
            panel.append(make("div", { className: "lane" }, labelOf(points[0]), make("span", {}, share), canvas));
            return { points, canvas };
        });
    const axis = make("canvas", {});
    panel.append(make("div", { className: "lane" }, make("span", {}), make("span", {}), axis));
    drawTimes(painterOf(axis), span, 0, 0);
    const [ground, colour] = [themed("hover"), themed("accent")];
    for (const { points, canvas } of drawn) {
        const { pen, width, height } = painterOf(canvas);
        /** @param {number} time */
        const x = (time) => Math.round(((time - span.from) / (span.to - span.from)) * width);
        pen.fillStyle = ground;
        pen.fillRect(0, 0, width, height);
        pen.fillStyle = colour;
        for (const { time_ms: time, value } of points) {
            pen.globalAlpha = 0.2 + 0.8 * Math.min(value / full, 1);
            pen.fillRect(x(time), 0, Math.max(x(time + stepNs / 1e6) - x(time), 1), height);
        }
    }
}

/** @param {import("./api.js").Answer<Point> | null} answer */
export function showLanes(answer) {
    shown = answer;
    drawLanes();
}
