// Times of day, written and read in the chosen time zone.

import { state } from "./state.js";

/** @type {Map<string, Intl.DateTimeFormat | null>} */
const formats = new Map();

/**
 * Null if there is no such zone.
 * @param {string} timeZone
 */
function formatOf(timeZone) {
    if (!formats.has(timeZone)) {
        try {
            const [dateStyle, timeStyle] = /** @type {const} */ (["short", "medium"]);
            formats.set(
                timeZone,
                new Intl.DateTimeFormat("sv", { timeZone, dateStyle, timeStyle }),
            );
        } catch {
            formats.set(timeZone, null);
        }
    }
    return formats.get(timeZone);
}

const browserZone = new Intl.DateTimeFormat().resolvedOptions().timeZone;
export const localZone = browserZone && formatOf(browserZone) ? browserZone : "UTC";
export const zone = () => (state.zone && formatOf(state.zone) ? state.zone : localZone);

/**
 * How far the zone's clocks are ahead of UTC, in milliseconds.
 * @param {number} ms
 */
export function offsetAt(ms) {
    // Swedish writes times as ISO 8601 does.
    const shown = Date.parse(`${formatOf(zone())?.format(ms).replace(" ", "T")}Z`);
    return shown - Math.floor(ms / 1000) * 1000 || 0;
}

/** @param {number} ms */
const written = (ms) => new Date(Math.floor(ms) + offsetAt(Math.floor(ms))).toISOString();

/** @param {number} ms */
export const day = (ms) => written(ms).slice(0, 10);

/**
 * As exact as it takes to tell steps of that length apart.
 * @param {number} ms
 * @param {number} [stepMs]
 */
export const clock = (ms, stepMs = 1000) =>
    written(ms).slice(11, stepMs < 1000 ? 23 : stepMs < 60e3 ? 19 : 16);

/**
 * @param {number} ms
 * @param {number} [stepMs]
 */
export const moment = (ms, stepMs) => `${day(ms)} ${clock(ms, stepMs)}`;

const TYPED = /^(?:(\d{4}-\d\d-\d\d)[ T]*)?(?:(\d?\d:\d\d(?::\d\d(?:\.\d+)?)?) *(Z|[+-][\d:]+)?)?$/;

/**
 * NaN if it is no time.
 * @param {string} text a date, a time or both, perhaps with an offset; or @ and Unix seconds
 * @param {number} near a time on the day that is meant if none is given
 */
export function parseTime(text, near) {
    const typed = text.trim().toUpperCase().replace(/UTC$/, "Z").replace(",", ".");
    if (/^@\d{1,10}(\.\d+)?$/.test(typed)) return Math.round(1000 * Number(typed.slice(1)));
    const [whole, date = day(near), time = "00:00", offset] = TYPED.exec(typed) ?? [];
    const midnight = new Date(date);
    if (!whole || isNaN(Number(midnight)) || !midnight.toISOString().startsWith(date)) return NaN;
    const ms = Date.parse(`${date}T${time.replace(/^\d:/, "0$&")}${offset ?? "Z"}`);
    return offset || isNaN(ms) ? ms : ms - offsetAt(ms - offsetAt(ms));
}
