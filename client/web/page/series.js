// From the server's sums over time to the bars of a chart.

import { sum } from "./format.js";

/** @typedef {import("./api.js").Point} Point */
/** @typedef {import("./api.js").Reading} Reading */
/** @typedef {import("./state.js").Span} Span */
/** @typedef {Span & {rates: number[]}} Bar with a rate for each series */
/** @typedef {{label: string, total: number, point?: Point}} Series */
/** @typedef {{unit: string, series: Series[], bars: Bar[]}} Chart */

/** With less in a bar, its height says more about when samples fell than about the load. */
const LEAST_PERIODS = 5;
const FEWEST_BARS = 12;
const MOST_COUNTER_BARS = 120;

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
    if (event === "off-cpu") return "seconds of waits that ended, a second";
    return unit === "nanoseconds" ? "CPUs busy" : `${event} a second`;
}

/**
 * @param {import("./api.js").Answer<Point>} answer
 * @returns {Chart}
 */
export function chartOfSamples({ rows, event, unit, total, samples, ...answer }) {
    const [since, until] = [answer.since_ns / 1e6, answer.until_ns / 1e6];
    const given = (answer.step_ns ?? 1e9) / 1e6;
    const period = unit === "nanoseconds" && samples ? total / samples / 1e6 : 0;
    const wanted = Math.min(LEAST_PERIODS * period, (until - since) / FEWEST_BARS);
    const step = given * Math.max(Math.round(wanted / given), 1);
    /** @type {Series[]} */
    const series = [];
    for (const point of rows) {
        (series[point.series] ??= { label: point.label, total: 0, point }).total += point.value;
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
    return { unit: rateUnit(event, unit), series, bars: [...bars.values()] };
}

/**
 * The step at which to ask for readings: fine enough that each keeps about its own time.
 * @param {Span} span
 */
export const readingStep = ({ from, to }) => Math.ceil((to - from) / 4000);

/**
 * A reading holds what was counted since the one before, and none is stored while nothing runs.
 * @param {Reading[]} rows of one event, of which there is at least one
 * @param {Span} span
 * @param {number} started when the recording did
 * @returns {Chart}
 */
export function chartOfReadings(rows, span, started) {
    const [{ event, unit }] = rows;
    const step = readingStep(span);
    const waits = rows.slice(1).map((row, at) => row.time_ms - rows[at].time_ms);
    const usual = waits.sort((a, b) => a - b)[waits.length >> 1] ?? 1000;
    /** @type {(Span & {value: number})[]} */
    const parts = [];
    for (const { time_ms: time, value } of rows) {
        const [last, to] = [parts.at(-1), time + step];
        const follows = last && to - last.to < 2.5 * usual;
        if (follows && last.to - last.from < (span.to - span.from) / MOST_COUNTER_BARS) {
            Object.assign(last, { to, value: last.value + (value ?? 0) });
        } else {
            const from = follows ? last.to : Math.min(Math.max(to - usual, started), time);
            parts.push({ from, to, value: value ?? 0 });
        }
    }
    return {
        unit: rateUnit(event, unit),
        series: [{ label: event, total: sum(parts.map((part) => part.value)) }],
        bars: parts.map(({ from, to, value }) => ({
            from,
            to,
            rates: [rate(value, to - from, unit)],
        })),
    };
}

/**
 * @param {Chart} chart
 * @param {number} time
 */
export const barAt = ({ bars }, time) => bars.find(({ from, to }) => from <= time && time < to);

/** @param {Chart} chart */
export const highestOf = ({ bars }) => Math.max(0, ...bars.map((bar) => sum(bar.rates)));
