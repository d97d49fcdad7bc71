// The recordings, and the stretches of time that the state picks from them.

import { get } from "./api.js";
import { FILTERS, NO_SELECTION, change, state } from "./state.js";

/** @typedef {import("./api.js").Recording} Recording */
/** @typedef {import("./state.js").Span} Span */

/** Of a long recording, this much is shown at first. */
const USUAL_WINDOW = 3600e3;

/** @type {Recording[]} */
export let recordings = [];
/** The server's time, since the browser's may differ. 0 until the list is loaded. */
export let now = 0;

/** Where the browser's steady clock stood at the server's time 0. */
let origin = 0;

export async function loadRecordings() {
    const answer = await get("recordings", {});
    recordings = answer.rows;
    now = answer.now_ms ?? Date.now();
    origin = performance.now() - now;
}

/** Brings `now` up to date without asking. */
export function advance() {
    now = Math.floor(performance.now() - origin);
}

export function current() {
    const byName = recordings.filter(({ name }) => name === state.recording);
    return recordings.find(({ id }) => String(id) === state.recording) ?? byName.pop();
}

/** The one to open when the URL names none. */
export function likeliest() {
    const sampled = recordings.filter(({ kind }) => kind === "record");
    const running = sampled.filter((each) => each.state === "running");
    return running.pop() ?? sampled.pop() ?? recordings[recordings.length - 1];
}

/**
 * A comma between slashes is part of a PMU's event, but a probe's path has any number of slashes.
 * @param {Recording} recording
 */
export const eventsOf = ({ events, has_wakers }) => [
    ...(events?.match(/(?:uprobe|usdt):[^,]*|(?:[^,/]|\/[^/]*\/)+/g) ?? []),
    ...(has_wakers ? ["wakers"] : []),
];

/** @param {Recording} recording */
export function wholeOf(recording) {
    const { started_ms: started, expired_ms: expired, stopped_ms: stopped } = recording;
    const kept = Math.min(expired ?? 0, recording.history_ms ?? Infinity);
    const from = Math.floor(Math.max(started, kept));
    const last = stopped ?? (recording.state === "running" ? now : recording.updated_ms);
    // An end is excluded, and the last reading of a counter is at the very last moment.
    return { from, to: Math.max(Math.floor(last), from) + 1 };
}

/**
 * What the timeline shows.
 * @param {Recording} recording
 * @returns {Span}
 */
export function shownOf(recording) {
    if (state.to > state.from) return { from: state.from, to: state.to };
    const { from, to } = wholeOf(recording);
    return { from: state.last > 0 ? Math.max(from, to - state.last) : from, to };
}

/**
 * What the views below it show.
 * @param {Recording} recording
 * @returns {Span}
 */
export const chosenOf = (recording) =>
    state.until ? { from: state.since, to: state.until } : shownOf(recording);

/**
 * @param {Recording} recording
 * @param {Span} span
 * @returns {import("./api.js").Parameters}
 */
export function filterOf({ id }, { from, to }) {
    const narrowed = Object.fromEntries(FILTERS.map(([key]) => [key, state[key]]));
    const [{ event, exact }, frames] = [state, state.frames || "auto"];
    return { recording: id, event, since: from, until: to, frames, exact, ...narrowed };
}

/**
 * What to compare with, once there are two things: a second range, or a second recording.
 * @param {Recording} recording
 */
export function baseOf({ id, kind }) {
    const { base_recording, base_since, base_until } = state;
    const hasOther = state.until || (base_recording && base_recording !== String(id));
    return kind === "record" && base_until && hasOther
        ? { base_recording, base_since, base_until }
        : null;
}

export const comparesRecordings = () =>
    state.base_until > 0 && ![String(current()?.id), ""].includes(state.base_recording);

/**
 * The `last` with which a recording opens.
 * @param {Recording} recording
 */
export function lastOf(recording) {
    const { from, to } = wholeOf(recording);
    return to - from > USUAL_WINDOW ? USUAL_WINDOW : 0;
}

/** @param {Recording} recording */
export function open(recording) {
    advance();
    const event = eventsOf(recording).includes(state.event) ? state.event : "";
    const view = { from: 0, to: 0, last: lastOf(recording), pid: "", tid: "", zoom: "" };
    change({ ...NO_SELECTION, ...view, recording: String(recording.id), event });
}
