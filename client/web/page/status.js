// Whether the recording still measures, and whether the page still hears of it.

import { silence } from "./api.js";
import { byId } from "./dom.js";
import { duration } from "./format.js";
import { now } from "./recordings.js";
import { state } from "./state.js";
import { moment } from "./times.js";

/** @typedef {import("./api.js").Recording} Recording */

const PATIENCE = 10e3;

/**
 * @param {Recording} recording
 * @returns {[string, string]} a text and its class
 */
function describe({ state: condition, stopped_ms: stopped, updated_ms: updated, end_reason: why }) {
    if (silence() >= PATIENCE) return [`No answer for ${Math.floor(silence() / 1000)} s`, "bad"];
    if (condition === "stopped") return [`Stopped at ${moment(stopped ?? updated)}`, "soft"];
    if (condition !== "running")
        return [`Not measuring since ${moment(updated)}: ${why ?? "the daemon died"}`, "bad"];
    if (now - updated < PATIENCE) return ["Running", "soft"];
    return [`Running, but nothing has been stored for ${duration(now - updated)}`, "warn"];
}

/**
 * @param {Recording | undefined} recording
 * @param {boolean} isCutOff from the server
 */
export function showStatus(recording, isCutOff) {
    const [status, live] = [byId("status", HTMLElement), byId("live", HTMLButtonElement)];
    const [text, className] = recording && !isCutOff ? describe(recording) : ["", "bad"];
    if (status.textContent !== text) Object.assign(status, { textContent: text, className });
    const isWaiting = state.live && className === "bad";
    live.disabled = recording?.stopped_ms !== null;
    live.setAttribute("aria-pressed", isWaiting ? "mixed" : String(state.live));
    if ((live.textContent === "Live") === isWaiting)
        live.textContent = isWaiting ? "Waiting" : "Live";
}
