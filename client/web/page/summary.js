// What the selection holds, and above all what it lacks.

import { byId, make } from "./dom.js";
import { count, duration, percent, weight } from "./format.js";
import { FILTERS, state } from "./state.js";
import { moment } from "./times.js";

/** @typedef {import("./api.js").Summary} Summary */

/**
 * @param {string} title
 * @param {string} text
 * @param {string} [className]
 */
const figure = (title, text, className = "") =>
    make("div", { className }, make("dt", {}, title), make("dd", {}, text));

/**
 * @param {string} title
 * @param {Summary} summary
 * @param {string} [className]
 */
function spanFigure(title, { since_ns: since, until_ns: until }, className) {
    // Nanoseconds are beyond the precision of a number.
    const [from, to] = [Math.round(since / 1e6), Math.round(until / 1e6)];
    if (!until) return figure(title, "outside the recording", className);
    return figure(
        `${title}, from ${moment(from, to - from < 10e3 ? 1 : 1000)}`,
        duration(to - from),
        className,
    );
}

/** @param {Summary & {base?: Summary}} summary */
function figuresOf(summary) {
    const { event, unit, base } = summary;
    const sides = base ? [base, summary] : [summary];
    /** @param {(side: Summary) => string} text */
    const both = (text) => sides.map(text).join(" → ");
    const figures = [spanFigure(base ? "After" : state.until ? "Selected" : "Shown", summary)];
    if (base) {
        const other =
            base.recording === summary.recording ? "" : `, in recording ${base.recording}`;
        figures.unshift(spanFigure(`Before${other}`, base, "base"));
    }
    if (event) {
        const isCut = sides.some((side) => side.truncated_weight > side.total / 100);
        figures.push(
            figure(
                event,
                both((side) => weight(side.total, unit)),
            ),
            figure(
                "Samples",
                both((side) => count(side.samples)),
            ),
            figure(
                "Lost",
                both(({ lost, lost_around: around = 0 }) =>
                    around > lost
                        ? `${lost ? count(lost) : "some"} of ${count(around)}`
                        : count(lost),
                ),
                sides.some((side) => side.lost || side.lost_around) ? "bad" : "",
            ),
            figure(
                "Truncated stacks",
                both((side) => percent(side.truncated_weight / (side.total || 1))),
                isCut ? "warn" : "",
            ),
        );
    }
    if (sides.some((side) => side.gap_ns)) {
        figures.push(
            figure(
                "Not measured",
                both((side) => duration(side.gap_ns / 1e6)),
                "warn",
            ),
        );
    }
    return figures;
}

/** @param {Summary} summary */
function notesOnHistory({ expired_ns: expired, history_ns: history = Infinity, ...summary }) {
    const { needs_samples: lack, resolution_ns: step, folded_weight: folded, total } = summary;
    const notes = [];
    if (expired && lack)
        notes.push(`Only single samples have ${lack}, and reach back to ${moment(expired / 1e6)}.`);
    else if (expired && history >= expired)
        notes.push(`What it held from before ${moment(expired / 1e6)} has expired.`);
    if (step) notes.push(`Read from sums, in steps of up to ${duration(step / 1e6)}.`);
    if (folded) notes.push(`${percent(folded / total)} is in rare stacks, which end in [folded].`);
    return notes;
}

/** @param {(Summary & {base?: Summary}) | null} summary */
export function showSummary(summary) {
    const notes = (summary?.notices ?? []).map((notice) => `Note: ${notice}`);
    if (summary?.base && summary.frames === "native" && !state.frames)
        notes.push("Only one side has application frames, so native ones are compared.");
    if (summary?.base && !summary.base.samples && FILTERS.some(([key]) => state[key]))
        notes.push("Nothing in “before” passes the filter.");
    if (summary) notes.push(...notesOnHistory(summary));
    byId("summary", HTMLElement).replaceChildren(...(summary ? figuresOf(summary) : []));
    byId("notes", HTMLElement).replaceChildren(...notes.map((note) => make("li", {}, note)));
}
