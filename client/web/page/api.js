// The server's routes. docs/http.md describes what they return.

import { learnForms } from "./names.js";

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
 * @property {number} [lost_around]
 * @property {number} [base_scale]
 * @property {number} [counted_ns]
 * @property {number} [step_ns]
 * @property {number} [all_rows]
 * @property {number} [least_share]
 * @property {number | null} expired_ns
 * @property {number} resolution_ns
 * @property {number} [history_ns]
 * @property {number} [folded_weight]
 * @property {string} [needs_samples]
 * @property {Burst[]} [bursts]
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
 * @property {number} has_wakers 1 if that event can be asked for too
 * @property {number} started_ms
 * @property {number | null} stopped_ms
 * @property {number | null} expired_ms
 * @property {number | null} history_ms how far back its sums reach
 * @property {number} updated_ms when it last stored anything
 * @property {string | null} end_reason
 */

/**
 * @typedef {object} Point
 * @property {number} time_ms
 * @property {number} series
 * @property {string} name
 * @property {string} label
 * @property {number | null} pid
 * @property {number | null} tid
 * @property {string | null} module
 * @property {string | null} language
 * @property {number} value
 * @property {number} total of its series
 * @property {number} [base_total]
 */

/**
 * @typedef {object} Loss
 * @property {number} time_ms
 * @property {number} end_ms
 * @property {string} reason
 * @property {string | null} cause
 * @property {number | null} count
 * @property {string} unit
 */

/** @typedef {{start_ns: number, end_ns: number, frequency: number, cause: string}} Burst */

/**
 * @typedef {object} Change
 * @property {string} kind
 * @property {number} time_ms
 * @property {number} end_ms
 * @property {string} service
 * @property {number} before
 * @property {number} after
 * @property {string | null} name
 * @property {string | null} program that has a new build
 * @property {number} base_since_ns
 * @property {number} base_until_ns
 * @property {number} since_ns
 * @property {number} until_ns
 */

/**
 * @typedef {object} Reading
 * @property {number} begin_ms
 * @property {number} end_ms
 * @property {string} event
 * @property {string} unit
 * @property {number | null} value
 * @property {number} [supported]
 * @property {number | null} [scale]
 * @property {string | null} [scaled_unit]
 */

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

/** One that may well be over when the server answers again. */
export class Outage extends Error {}

let pending = 0;
/** When the last answer came, or the first request after it went out. */
let heard = 0;

/** For how many milliseconds the server has owed an answer and given none. */
export const silence = () => (pending ? performance.now() - heard : 0);

/**
 * @template T
 * @param {URL} url
 * @param {(response: Response) => Promise<T>} read
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
async function request(url, read, signal) {
    if (!pending++) heard = performance.now();
    const response = await fetch(url, { signal }).catch(() => null);
    pending--;
    if (response) heard = performance.now();
    const body =
        response && (await (response.ok ? read(response) : response.json()).catch(() => null));
    // Only now: an answer that is no longer wanted must never be shown.
    signal?.throwIfAborted();
    if (!response) throw new Outage("The server cannot be reached.");
    if (!body)
        throw new Outage(`The server's answer (${response.status}) is cut short or not JSON.`);
    if (response.ok) return body;
    const text = String(body.error);
    throw new (response.status === 503 ? Outage : Error)(
        `${text[0].toUpperCase()}${text.slice(1)}.`,
    );
}

/**
 * @param {string} route
 * @param {Parameters} parameters
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answer<any>>}
 */
export async function get(route, parameters, signal) {
    const url = urlOf(`api/v1/${route}`, parameters);
    const answer = await request(url, (response) => response.json(), signal);
    learnForms(answer.forms ?? []);
    return answer;
}

/** @param {URL} url */
export const fetchFile = (url) => request(url, (response) => response.blob());
