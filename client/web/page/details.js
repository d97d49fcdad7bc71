// One function: its callers above it, its callees below, its share over time, and its lines.

import { get } from "./api.js";
import { boxColour } from "./colours.js";
import { Curve } from "./curve.js";
import { addTip, byId, fill, letterWidth, make } from "./dom.js";
import { percent, weight } from "./format.js";
import { referenceTo, shorten } from "./names.js";
import { chartOfShare } from "./series.js";
import { change, state } from "./state.js";
import { Tree } from "./tree.js";

/** @typedef {import("./api.js").Summary} Summary */
/** @typedef {{function: string, file: string, line: number, self: number, total: number}} Line */

/**
 * @typedef {object} Details
 * @property {Summary} whole
 * @property {Tree} callers
 * @property {Tree} callees
 * @property {Line[]} lines
 * @property {Curve} curve
 */

const ROW = 20;
const MOST = { boxes: 3000, lines: 12, rankedLines: 20000, letters: 300 };
const panel = byId("details-panel", HTMLElement);
/** @type {Details | null} */
let shown = null;
let version = 0;

/**
 * @param {import("./api.js").Parameters} filter
 * @param {import("./state.js").Span} span
 * @param {AbortSignal} signal
 * @returns {Promise<Details>}
 */
export async function loadDetails(filter, span, signal) {
    const focused = { ...filter, focus: state.function };
    const boxes = { limit: MOST.boxes, forms: true };
    const whole = await get("timeline", filter, signal);
    const callers = await get(
        "flamegraph",
        { ...filter, ...boxes, callers: state.function },
        signal,
    );
    const [callees, part, { rows }] = await Promise.all([
        get("flamegraph", { ...focused, ...boxes, threads: false }, signal),
        get("timeline", focused, signal),
        get("top", { ...focused, by: "line", limit: MOST.rankedLines }, signal),
    ]);
    const own = new Set(callees.rows.flatMap(({ level, label }) => (level === 1 ? [label] : [])));
    return {
        whole,
        callers: new Tree(callers),
        callees: new Tree(callees),
        lines: rows.filter((row) => row.line && own.has(row.function)),
        curve: new Curve(chartOfShare(part, whole), span, "Its share over time", ""),
    };
}

/**
 * @param {number} value
 * @param {Summary} whole
 */
const figuresOf = (value, { unit, total }) => `${weight(value, unit)}, ${percent(value / total)}`;

/**
 * @param {import("./tree.js").Row} row
 * @param {number} room in letters
 * @param {Summary} whole
 */
function makeBox(row, room, whole) {
    const { label: name, kind, module, value } = row;
    const onclick = () => change({ function: referenceTo({ ...row, name }) });
    const isCode = kind === "user" || kind === "kernel";
    const text = room < 4 ? "" : shorten(name, room);
    const box = make("button", isCode ? { name, onclick } : { name, tabIndex: -1 }, text);
    const figures = `${figuresOf(value, whole)}${module ? `; in ${module}` : ""}`;
    box.setAttribute("aria-label", `${name}: ${figures}`);
    box.style.background = boxColour(row);
    addTip(box, () => [make("b", {}, shorten(name, MOST.letters)), `\n${figures}`]);
    return box;
}

/**
 * The function fills the width, and its own row is next to the other graph.
 * @param {Tree} tree
 * @param {"top" | "bottom"} side where that row is
 * @param {Summary} whole
 */
function makeGraph(tree, side, whole) {
    const own = tree.childrenOf(0).reduce((sum, box) => sum + tree.width[box], 0);
    const [pixels, letter] = [panel.clientWidth, letterWidth()];
    const graph = make("div", { className: "boxes" });
    let levels = 0;
    tree.eachBox(0, pixels / own, (at, left, width) => {
        const row = tree.rows[at];
        if (!at || width < 3) return;
        const box = makeBox(row, Math.floor((width - 8) / letter), whole);
        box.style.left = `${(100 * left) / pixels}%`;
        box.style.width = `${(100 * width) / pixels}%`;
        box.style[side] = `${(row.level - 1) * ROW}px`;
        graph.append(box);
        levels = Math.max(levels, row.level);
    });
    graph.style.height = `${levels * ROW}px`;
    return make("div", { id: side === "top" ? "callees" : "callers" }, graph);
}

/** @param {Details} details */
function makeLines({ lines, callees }) {
    const caption = make("figcaption", {}, "Its hottest lines");
    const cure =
        "It has no lines. Outside the kernel, build it with -g, or install its debug files.";
    if (!lines.length) return make("figure", {}, caption, make("p", { className: "soft" }, cure));
    /** @type {(tag: "th" | "td", texts: string[], title?: string) => HTMLElement} */
    const makeRow = (tag, texts, title = "") =>
        make(
            "tr",
            { title },
            ...texts.map((text, at) => make(tag, { className: at < 2 ? "number" : "" }, text)),
        );
    const hottest = [...lines].sort((a, b) => b.total - a.total).slice(0, MOST.lines);
    const rows = hottest.map(({ self, total, file, line }) => {
        const shares = [self, total].map((value) => percent(value / callees.rows[0].value));
        return makeRow("td", [...shares, `${file.split("/").pop()}:${line}`], file);
    });
    const head = make("thead", {}, makeRow("th", ["Self", "Total", "Line"]));
    return make("figure", {}, caption, make("table", {}, head, make("tbody", {}, ...rows)));
}

/** @param {Details} details */
function makeDetails(details) {
    const { whole, callers, callees, curve } = details;
    const total = `${figuresOf(callees.rows[0].value, whole)} with what it calls`;
    const name = make("b", {}, shorten(state.function, MOST.letters));
    return [
        make("h2", {}, name, " ", make("span", { className: "soft" }, total)),
        make("p", { className: "soft" }, "Its callers, going up"),
        makeGraph(callers, "bottom", whole),
        makeGraph(callees, "top", whole),
        make("p", { className: "soft" }, "What it calls, going down"),
        make("div", { className: "figures" }, curve.element, makeLines(details)),
    ];
}

export function drawDetails() {
    const { theme } = document.documentElement.dataset;
    const details = shown?.callees.rows.length ? shown : null;
    fill(panel, [version, panel.clientWidth, theme], () => (details ? makeDetails(details) : []));
    details?.curve.draw();
}

/** @param {Details | null} details */
export function showDetails(details) {
    shown = details;
    version++;
    drawDetails();
}
