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
    /** Those of the filters that are a whole name and no glob, with commas. */
    exact: "",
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
    /** What the tab "details" is about, as pmcctl would take it. */
    function: "",
    /** The box that fills the width, as Tree.pathOf names it. */
    zoom: "",
    search: "",
    sort: "",
    inverted: false,
    live: false,
    theme: "",
    /** The name of a time zone; or else it is the browser's. */
    zone: "",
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

/** Later ones do not fit the server's nanoseconds. */
const LATEST_TIME = 9e12;

/** @returns {State} */
function read() {
    const given = new URLSearchParams(location.hash.slice(1));
    const entries = Object.entries(DEFAULTS).map(([key, usual]) => {
        const text = given.get(key);
        if (text === null) return [key, usual];
        if (typeof usual === "number") return [key, Math.abs(+text) < LATEST_TIME ? +text : 0];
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

/**
 * The changes that set one filter, or with an empty value remove it.
 * @param {typeof FILTERS[number][0]} key
 * @param {string} value
 * @param {boolean} [isExact]
 * @returns {Partial<State>}
 */
export function filterBy(key, value, isExact) {
    const others = state.exact.split(",").filter((each) => each && each !== key);
    return { [key]: value, exact: [...others, ...(isExact ? [key] : [])].join(), zoom: "" };
}
