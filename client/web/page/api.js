// The server's routes. docs/http.md describes what they return.

/**
 * @typedef {object} Summary
 * @property {string} event
 * @property {string} unit
 * @property {number} total
 * @property {number} samples
 * @property {number} lost
 * @property {number} truncated
 * @property {number} gap_ns
 * @property {number} since_ns
 * @property {number} until_ns
 * @property {number} [step_ns]
 * @property {number} [all_rows]
 * @property {number | null} expired_ns
 * @property {string[]} notices
 */

/**
 * @template Row
 * @typedef {Summary & {rows: Row[], base?: Summary}} Answer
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
 */

/** @typedef {{time_ms: number, series: number, label: string, tid: number | null, value: number}} Point */
/** @typedef {{time_ms: number, end_ms: number, reason: string, count: number | null, unit: string}} Loss */
/** @typedef {Record<string, string | number | boolean>} Parameters */

/**
 * @template Row
 * @param {string} route
 * @param {Parameters} parameters of which the empty ones are left out
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answer<Row>>}
 */
export async function get(route, parameters, signal) {
    // Not from the page's own URL, which may hold the password, and fetch refuses that.
    const url = new URL(`api/v1/${route}`, location.origin + location.pathname);
    for (const [key, value] of Object.entries(parameters)) {
        if (value !== "" && value !== 0) url.searchParams.set(key, String(value));
    }
    const response = await fetch(url, { signal }).catch((error) => {
        throw signal?.aborted ? error : new Error("The server cannot be reached.");
    });
    const body = await response.json().catch(() => ({ error: `The server answered ${response.status}, without JSON.` }));
    if (body.error) throw new Error(body.error);
    return body;
}
