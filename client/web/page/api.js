// The server's routes. docs/http.md describes what they return.

/**
 * @typedef {object} Summary
 * @property {number} recording
 * @property {string | null} event
 * @property {string} unit
 * @property {string | null} frames
 * @property {number} total
 * @property {number} samples
 * @property {number} lost
 * @property {number} truncated
 * @property {number} truncated_weight
 * @property {number} gap_ns
 * @property {number} since_ns
 * @property {number} until_ns
 * @property {number} [step_ns]
 * @property {number} [all_rows]
 * @property {number} [least_share]
 * @property {number | null} expired_ns
 * @property {string[]} notices
 */

/**
 * @template Row
 * @typedef {Summary & {rows: Row[], base?: Summary, now_ms?: number}} Answer
 */

/**
 * @typedef {object} Recording
 * @property {number} id
 * @property {string | null} name
 * @property {string} kind
 * @property {string} state
 * @property {string} target
 * @property {string | null} events
 * @property {number} started_ms
 * @property {number | null} stopped_ms
 * @property {number | null} expired_ms
 * @property {number} [halted_ms] when it last measured, if it neither runs nor was stopped
 */

/**
 * @typedef {object} Point
 * @property {number} time_ms
 * @property {number} series
 * @property {string} name
 * @property {string} label
 * @property {number | null} pid
 * @property {number | null} tid
 * @property {number} value
 */

/**
 * @typedef {object} Loss
 * @property {number} time_ms
 * @property {number} end_ms
 * @property {string} reason
 * @property {number | null} count
 * @property {string} unit
 */

/** @typedef {{time_ms: number, event: string, unit: string, value: number | null}} Reading */
/** @typedef {Record<string, string | number | boolean>} Parameters */

/**
 * @param {string} path
 * @param {Parameters} parameters of which the empty ones are left out
 */
export function urlOf(path, parameters) {
    // Not from the page's own URL, which may hold the password, and fetch refuses that.
    const url = new URL(path, location.origin + location.pathname);
    for (const [key, value] of Object.entries(parameters)) {
        if (value !== "") url.searchParams.set(key, String(value));
    }
    return url;
}

/**
 * @param {string} route
 * @param {Parameters} parameters
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answer<any>>}
 */
export async function get(route, parameters, signal) {
    const response = await fetch(urlOf(`api/v1/${route}`, parameters), { signal }).catch(
        () => null,
    );
    const body = await response?.json().catch(() => null);
    // Only now: an answer that is no longer wanted must never be shown.
    signal?.throwIfAborted();
    if (!response) throw new Error("The server cannot be reached.");
    if (!body)
        throw new Error(`The server's answer (${response.status}) is cut short or not JSON.`);
    if (body.error) throw new Error(`${body.error[0].toUpperCase()}${body.error.slice(1)}.`);
    return body;
}
