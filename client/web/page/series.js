// From the server's sums over time to the bars of a chart.

import { sum } from "./format.js";

/** @typedef {import("./api.js").Point} Point */
/** @typedef {import("./api.js").Reading} Reading */
/** @typedef {import("./api.js").Answer<Point>} Timeline */
/** @typedef {import("./state.js").Span} Span */
/** @typedef {Span & {rates: number[]}} Bar with a rate for each series */
/** @typedef {{label: string, share: number, point?: Point}} Series */
/** @typedef {{unit: string, series: Series[], bars: Bar[]} & Extras} Chart */
/** @typedef {{isOfSelection?: boolean, bursts?: import("./api.js").Burst[]}} Extras */

/** With less in a bar, its height says more about when samples fell than about the load. */
const LEAST_PERIODS = 5;
const FEWEST_BARS = 12;

/**
 * For time, that is how many CPUs are busy.
 * @param {number} value
 * @param {number} ms in which it accrued
 * @param {string} unit
 */
const rate = (value, ms, unit) => (unit === "nanoseconds" ? value / 1e6 : 1000 * value) / ms;

/**
 * @param {string | null} event
 * @param {string} unit
 */
function rateUnit(event, unit) {
    if (event === "off-cpu" || event === "wakers") return "threads waiting";
    if (event === "syscall") return "threads in system calls";
    if (unit === "bytes") return event === "inuse" ? "bytes kept a second" : "bytes a second";
    return unit === "nanoseconds" ? "CPUs busy" : `${event} a second`;
}

/**
 * How long a bar is, in milliseconds: a multiple of the answer's step.
 * @param {Timeline} answer
 * @param {number} periods that it should hold
 */
function barLength({ unit, total, samples, step_ns: step = 1e9, ...answer }, periods) {
    const period = unit === "nanoseconds" && samples ? total / samples : 0;
    const wanted = Math.min(periods * period, (answer.until_ns - answer.since_ns) / FEWEST_BARS);
    return (step * Math.max(Math.round(wanted / step), 1)) / 1e6;
}

/**
 * With a base, which is then the selection, the shares are of that.
 * @param {Timeline} answer
 * @param {number} [step] of the bars
 * @returns {Chart}
 */
export function chartOfSamples(answer, step = barLength(answer, LEAST_PERIODS)) {
    const { rows, event, unit, base } = answer;
    const [since, until] = [answer.since_ns / 1e6, answer.until_ns / 1e6];
    /** @type {Series[]} */
    const series = [];
    for (const point of rows) {
        const share = (point.base_total ?? point.total) / ((base ?? answer).total || 1);
        series[point.series] ??= { label: point.label, share, point };
    }
    /** @type {Map<number, Bar>} */
    const bars = new Map();
    for (const point of rows) {
        const from = point.time_ms - (point.time_ms % step);
        const bar = bars.get(from) ?? { from, to: from + step, rates: Array.from(series, () => 0) };
        // The first and the last may be only partly covered.
        const covered = Math.min(bar.to, until) - Math.max(from, since);
        bar.rates[point.series] += rate(point.value, Math.max(covered, step / 2), unit);
        bars.set(from, bar);
    }
    const extras = { isOfSelection: !!base, bursts: answer.bursts };
    return { unit: rateUnit(event, unit), series, bars: [...bars.values()], ...extras };
}

/**
 * @param {Timeline} part
 * @param {Timeline} whole of the same time
 * @returns {Chart}
 */
export function chartOfShare(part, whole) {
    const step = barLength(whole, 10 * LEAST_PERIODS);
    const own = new Map(chartOfSamples(part, step).bars.map((bar) => [bar.from, bar.rates[0]]));
    const bars = chartOfSamples(whole, step).bars.map(({ from, to, rates: [all] }) => ({
        from,
        to,
        rates: [(100 * (own.get(from) ?? 0)) / (all || 1)],
    }));
    return { unit: "% of all", series: [], bars };
}

/**
 * Where an event was not counted there is no bar.
 * @param {Reading[]} rows of several events
 * @param {{event: string, unit: string}} chosen
 * @returns {Chart}
 */
export function chartOfReadings(rows, { event, unit }) {
    const bars = rows.flatMap(({ begin_ms: from, end_ms: to, value, ...row }) =>
        row.event === event && value !== null && to > from
            ? [{ from, to, rates: [rate(value, to - from, unit)] }]
            : [],
    );
    return { unit: rateUnit(event, unit), series: [{ label: event, share: 1 }], bars };
}

/**
 * @param {Chart} chart
 * @param {number} time
 */
export const barAt = ({ bars }, time) => bars.find(({ from, to }) => from <= time && time < to);

/** @param {Chart} chart */
export const highestOf = ({ bars }) => Math.max(0, ...bars.map((bar) => sum(bar.rates)));
