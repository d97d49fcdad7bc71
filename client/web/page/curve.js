// A small chart of one figure over time, with a caption.

import { drawFrame, timeAt } from "./axis.js";
import { themed } from "./colours.js";
import { addTip, make, painterOf } from "./dom.js";
import { short } from "./format.js";
import { barAt, highestOf } from "./series.js";
import { clock } from "./times.js";

export class Curve {
    /**
     * @param {import("./series.js").Chart} chart
     * @param {import("./state.js").Span} span
     * @param {string} title
     * @param {string} note
     */
    constructor(chart, span, title, note) {
        this.chart = chart;
        this.span = span;
        this.canvas = make("canvas", {});
        const caption = make(
            "figcaption",
            {},
            title,
            " ",
            make("span", { className: "soft" }, note),
        );
        this.element = make("figure", {}, caption, this.canvas);
        addTip(this.canvas, (event) => {
            const bar = barAt(chart, timeAt(event, this.canvas, span));
            if (!bar) return [];
            const time = make("b", {}, clock(bar.from, bar.to - bar.from));
            return [time, `\n${short(bar.rates[0])} ${chart.unit}`];
        });
    }

    draw() {
        const [painter, { bars, unit }] = [painterOf(this.canvas), this.chart];
        const [{ pen }, colour] = [painter, themed("accent")];
        const { x, y, floor } = drawFrame(painter, this.span, highestOf(this.chart), unit);
        pen.beginPath();
        bars.forEach(({ from, to, rates: [rate] }, at) => {
            if (bars[at - 1]?.to !== from) pen.moveTo(x(from), floor);
            pen.lineTo(x(from), y(rate));
            pen.lineTo(x(to), y(rate));
            if (bars[at + 1]?.from !== to) pen.lineTo(x(to), floor);
        });
        Object.assign(pen, { fillStyle: `${colour}30`, strokeStyle: colour, lineWidth: 1.25 });
        pen.fill();
        pen.stroke();
    }
}
