// The frame that charts over time share.

import { themed } from "./colours.js";
import { short } from "./format.js";
import { clock, day, offsetAt } from "./times.js";

/** @typedef {import("./state.js").Span} Span */
/** @typedef {import("./dom.js").Painter} Painter */

const STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500].concat(
    [
        1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400, 604800,
    ].map((s) => s * 1000),
);
const LEFT = 40;
const BOTTOM = 20;
const TOP = 20;

/**
 * @param {Painter} painter
 * @param {Span} span
 * @param {number} left
 * @param {number} y
 */
export function drawTimes({ pen, width }, span, left, y) {
    const length = span.to - span.from;
    const step =
        STEPS.find((each) => (each / length) * (width - left) >= 110) ?? Math.max(length / 4, 1);
    const zone = -offsetAt(span.from);
    pen.fillStyle = themed("soft");
    pen.textAlign = "left";
    for (
        let time = Math.ceil((span.from - zone) / step) * step + zone;
        time < span.to;
        time += step
    ) {
        const x = Math.round(left + ((time - span.from) / length) * (width - left));
        const text = (time - zone) % 86400e3 ? clock(time, step) : day(time);
        pen.fillRect(x, y, 1, 5);
        const room = pen.measureText(text).width + 4;
        if (x + room < width) pen.fillText(text, x + 4, y + 10);
        else if (time - step < span.from) pen.fillText(text, x - room, y + 10); // the only one
    }
}

/**
 * Draws both axes, and returns where a time and a value are.
 * @param {Painter} painter
 * @param {Span} span
 * @param {number} highest value
 * @param {string} unit of the values
 */
export function drawFrame(painter, span, highest, unit) {
    const { pen, width, height } = painter;
    const magnitude = 10 ** Math.floor(Math.log10((highest || 1) / 4));
    const step =
        magnitude * ([1, 2, 5].find((each) => each * magnitude * 4 >= (highest || 1)) ?? 10);
    const top = highest || 1;
    const floor = height - BOTTOM;
    /** @param {number} value */
    const y = (value) => floor - (value / top) * (floor - TOP);
    /** @param {number} time */
    const x = (time) =>
        LEFT +
        Math.min(Math.max((time - span.from) / (span.to - span.from), 0), 1) * (width - LEFT);
    pen.textAlign = "right";
    for (let value = 0; value <= top * 1.001; value += step) {
        pen.fillStyle = themed("line");
        pen.fillRect(LEFT, Math.round(y(value)), width, 1);
        pen.fillStyle = themed("soft");
        pen.fillText(short(value), LEFT - 6, y(value));
    }
    drawTimes(painter, span, LEFT, floor);
    pen.fillText(unit, LEFT, 8);
    return { x, y, floor };
}

/**
 * @param {MouseEvent} event
 * @param {HTMLCanvasElement} canvas
 * @param {Span} span
 * @param {number} [left]
 */
export function timeAt(event, canvas, span, left = LEFT) {
    const box = canvas.getBoundingClientRect();
    const along = (event.clientX - box.left - left) / (box.width - left);
    return span.from + Math.min(Math.max(along, 0), 1) * (span.to - span.from);
}
