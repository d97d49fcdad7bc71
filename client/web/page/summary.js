// What the selection holds, and above all what it lacks.

import { byId, make } from "./dom.js";
import { clock, count, day, duration, percent, weight } from "./format.js";
import { change, state } from "./state.js";

/** @typedef {import("./api.js").Summary} Summary */

/**
 * @param {string} title
 * @param {string} text
 * @param {string} [className]
 */
const figure = (title, text, className = "") => make("div", { className }, make("dt", {}, title), make("dd", {}, text));

/** @param {Summary} summary */
function spanOf({ since_ns: since, until_ns: until }) {
    const ms = (until - since) / 1e6;
    return until ? `${duration(ms)} from ${day(since / 1e6)} ${clock(since / 1e6, ms < 10e3 ? 1 : 1000)}` : "outside the recording";
}

/** @param {(Summary & {base?: Summary}) | null} summary */
export function showSummary(summary) {
    const figures = [];
    const notes = [];
    if (summary?.base) figures.push(figure("Before", spanOf(summary.base), "base"));
    if (summary) figures.push(figure(summary.base ? "After" : state.until ? "Selected" : "Shown", spanOf(summary)));
    if (summary?.event) {
        const { event, unit, total, samples, truncated, base } = summary;
        const lost = summary.lost + (base?.lost ?? 0);
        figures.push(
            figure(event, `${base ? `${weight(base.total, unit)} → ` : ""}${weight(total, unit)}`),
            figure("Samples", count(samples)),
            figure("Lost", count(lost), lost ? "bad" : ""),
            figure("Truncated stacks", percent(truncated / (samples || 1)), truncated > samples / 100 ? "warn" : ""),
        );
    }
    const gap = (summary?.gap_ns ?? 0) + (summary?.base?.gap_ns ?? 0);
    if (gap) figures.push(figure("Not measured", duration(gap / 1e6), "warn"));
    if (state.tid) notes.push([`Only thread ${state.tid}. `, make("button", { onclick: () => change({ tid: "", zoom: "" }) }, "Show all threads")]);
    if (state.base_until && !state.until) notes.push(["Now select the range to compare with the one marked “before”."]);
    if (summary?.expired_ns) notes.push([`What it held from before ${day(summary.expired_ns / 1e6)} ${clock(summary.expired_ns / 1e6)} has expired.`]);
    notes.push(...(summary?.notices ?? []).map((notice) => [`Note: ${notice}`]));
    byId("summary", HTMLElement).replaceChildren(...figures);
    byId("notes", HTMLElement).replaceChildren(...notes.map((parts) => make("li", {}, ...parts)));
}
