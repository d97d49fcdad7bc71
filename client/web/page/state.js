// The view, which lives in the URL so that it can be reloaded and sent to someone.

/** Times are Unix milliseconds, and 0 for none. */
const DEFAULTS = {
    recording: "",
    event: "",
    comm: "",
    pid: "",
    tid: "",
    cgroup: "",
    service: "",
    unit: "",
    container: "",
    exe: "",
    cpu: "",
    group: "comm",
    /** "app", "all" or "native"; or else the server chooses as it does for a text report. */
    frames: "",
    /** What the timeline shows: these two, or else the `last` so many milliseconds, or else all. */
    from: 0,
    to: 0,
    last: 0,
    /** The selection, and the one that it is compared with. */
    since: 0,
    until: 0,
    base_recording: "",
    base_since: 0,
    base_until: 0,
    tab: "flame",
    /** The path from the root to the box that fills the width, a box to a line. */
    zoom: "",
    search: "",
    sort: "",
    inverted: false,
    live: false,
    theme: "",
};

/** The parts of the state that narrow every request, with what people call them. */
export const FILTERS = /** @type {const} */ ([
    ["comm", "name"],
    ["pid", "process"],
    ["tid", "thread"],
    ["cgroup", "cgroup"],
    ["service", "service"],
    ["unit", "unit"],
    ["container", "container"],
    ["exe", "program"],
    ["cpu", "CPU"],
]);
export const NO_SELECTION = { since: 0, until: 0 };
export const NO_BASE = { base_recording: "", base_since: 0, base_until: 0 };

/** @typedef {typeof DEFAULTS} State */
/** @typedef {{from: number, to: number}} Span */

/** @returns {State} */
function read() {
    const given = new URLSearchParams(location.hash.slice(1));
    const entries = Object.entries(DEFAULTS).map(([key, usual]) => {
        const text = given.get(key);
        if (text === null) return [key, usual];
        if (typeof usual === "number")
            return [key, Number.isFinite(Number(text)) ? Number(text) : 0];
        return [key, typeof usual === "boolean" ? text === "true" : text];
    });
    return /** @type {State} */ (Object.fromEntries(entries));
}

export let state = read();

/** @type {() => void} */
let listener = () => {};

/** @param {() => void} callback for every change */
export function watch(callback) {
    listener = callback;
    window.addEventListener("popstate", () => {
        state = read();
        listener();
    });
}

/**
 * @param {Partial<State>} changes
 * @param {boolean} [isSmall] so that it is no step of its own for the back button
 */
export function change(changes, isSmall = false) {
    state = { ...state, ...changes };
    const usual = new Map(Object.entries(DEFAULTS));
    const entries = Object.entries(state).filter(([key, value]) => value !== usual.get(key));
    const hash = `#${new URLSearchParams(entries.map(([key, value]) => [key, String(value)]))}`;
    if (hash !== location.hash) history[isSmall ? "replaceState" : "pushState"](null, "", hash);
    listener();
}
