// The spikes and lasting shifts of the time shown. Choosing one compares it with what came before.

import { get } from "./api.js";
import { offer, select } from "./dom.js";
import { short } from "./format.js";
import { shorten } from "./names.js";
import { filterOf, shownOf } from "./recordings.js";
import { change, filterBy, state } from "./state.js";
import { moment } from "./times.js";

/** @typedef {import("./api.js").Change} Change */

const WIDEST_NAME = 36;
/** Less has too few steps to tell a change from the usual. */
const SHORTEST_SPAN = 10e3;

/** @type {Change[]} */
export let changes = [];
let key = "";
let loading = new AbortController();

/** @param {Change} found */
export function textOfChange({ kind, service, before, after, name, program }) {
    const where = name ? `, ${shorten(name, WIDEST_NAME)}` : "";
    const build = program ? ", with a new build" : "";
    return `${kind} in ${service}${where}: ${short(before)} → ${short(after)}${build}`;
}

/**
 * @param {Change[]} found
 * @param {string} otherwise what to say if there are none
 */
function show(found, otherwise) {
    changes = found;
    const title = `${found.length} change${found.length > 1 ? "s" : ""} found…`;
    /** @type {[string, string][]} */
    const choices = found.map((each, at) => [
        String(at),
        `${moment(each.time_ms)} ${textOfChange(each)}`,
    ]);
    offer("changes", [["", found.length ? title : otherwise], ...choices], "");
    select("changes").disabled = !found.length;
}

/**
 * Not while live: a search costs several reports.
 * @param {import("./api.js").Recording} recording
 * @param {() => void} onFound
 */
export async function loadChanges(recording, onFound) {
    const span = shownOf(recording);
    const isWanted =
        recording.kind === "record" && !state.live && span.to - span.from >= SHORTEST_SPAN;
    const parameters = { ...filterOf(recording, span), forms: true };
    const wanted = JSON.stringify(isWanted && parameters);
    if (wanted === key) return;
    key = wanted;
    loading.abort();
    const { signal } = (loading = new AbortController());
    show([], isWanted ? "Searching…" : "No search");
    if (!isWanted) return;
    const answer = await get("changes", parameters, signal).catch(() => null);
    if (signal.aborted) return;
    show(answer?.rows ?? [], answer ? "No changes" : "Search failed");
    onFound();
}

select("changes").onchange = () => {
    const chosen = changes[Number(select("changes").value)];
    select("changes").value = "";
    // Nanoseconds are beyond the precision of a number.
    const ms = (/** @type {number} */ ns) => Math.round(ns / 1e6);
    change({
        ...filterBy("service", chosen.service, true),
        since: ms(chosen.since_ns),
        until: ms(chosen.until_ns),
        base_recording: state.recording,
        base_since: ms(chosen.base_since_ns),
        base_until: ms(chosen.base_until_ns),
        tab: "table",
        sort: "",
        search: "",
    });
};
