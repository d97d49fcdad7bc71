// The flame graph. Only the boxes that are in sight and wide enough are drawn, so its size hardly matters.

import { boxColour, changeColour, themed } from "./colours.js";
import { byId, painterOf, showTip } from "./dom.js";
import { percent, weight } from "./format.js";
import { change, state } from "./state.js";

/**
 * @typedef {object} Row
 * @property {number} level
 * @property {string} label
 * @property {string | null} module
 * @property {string} kind
 * @property {number} value
 * @property {number} self
 * @property {number} [base_value]
 */

const ROW = 19;
const canvas = byId("flame", HTMLCanvasElement);
const scroller = byId("flame-scroll", HTMLElement);
const statusLine = byId("flame-status", HTMLElement);

/** @param {import("./api.js").Answer<Row> | null} answer */
function layOut(answer) {
    const rows = answer?.samples || answer?.base?.samples ? answer.rows : [];
    const [x, width] = [new Float64Array(rows.length), new Float64Array(rows.length)];
    /** `end` is the first row after a box's descendants. */
    const [parent, end] = [new Int32Array(rows.length), new Int32Array(rows.length).fill(rows.length)];
    /** @type {(row: Row) => [number, number]} */
    const shares = (row) => [(row.base_value ?? 0) / (answer?.base?.total || 1), row.value / (answer?.total || 1)];
    /** @type {number[]} */
    const path = [];
    const nextX = [0];
    rows.forEach((row, at) => {
        while (path.length > row.level) end[path.pop() ?? 0] = at;
        const [before, after] = shares(row);
        // When comparing, the mean of both sides, so that what is gone shows as well as what is new.
        width[at] = !at ? 1 : answer?.base ? (before + after) / 2 : after;
        nextX[row.level + 1] = x[at] = nextX[row.level];
        nextX[row.level] += width[at];
        parent[at] = path[path.length - 1] ?? -1;
        path.push(at);
    });
    return { rows, x, width, parent, end, shares, unit: answer?.unit ?? "", base: answer?.base };
}

let graph = layOut(null);
let zoomed = 0;
let focused = 0;
let searched = "";
let found = new Uint8Array(0);

/** @param {number} box */
function childrenOf(box) {
    const children = [];
    for (let at = box + 1; at < graph.end[box]; at = graph.end[at]) children.push(at);
    return children;
}

/** @param {number} box */
function zoomTo(box) {
    const labels = [];
    for (let at = (focused = box); at > 0; at = graph.parent[at]) labels.unshift(graph.rows[at].label);
    change({ zoom: labels.join("\n") });
}

/** As far along the path as this graph goes. */
function findZoomed() {
    let box = 0;
    for (const label of state.zoom.split("\n")) {
        const child = childrenOf(box).find((at) => graph.rows[at].label === label);
        if (child === undefined) break;
        box = child;
    }
    return box;
}

/** Returns the share of the matches. What is below one has been counted with it. */
function search() {
    const wanted = state.search.toLowerCase();
    if (wanted !== searched || found.length !== graph.rows.length) {
        found = Uint8Array.from(graph.rows, (row, at) => Number(at > 0 && wanted !== "" && row.label.toLowerCase().includes(wanted)));
        searched = wanted;
    }
    let share = 0;
    for (let at = 0; wanted && at < found.length; at = found[at] ? graph.end[at] : at + 1) {
        share += found[at] ? graph.shares(graph.rows[at])[1] : 0;
    }
    return share;
}

/** @param {number} box */
function describe(box) {
    const row = graph.rows[box];
    const [before, after] = graph.shares(row);
    const was = graph.base ? `${weight(row.base_value ?? 0, graph.unit)}, ${percent(before)} → ` : "";
    const own = row.self && !state.inverted ? `; itself ${weight(row.self, graph.unit)}` : "";
    return `${row.label}\n${was}${weight(row.value, graph.unit)}, ${percent(after)}${own}${row.module ? `; in ${row.module}` : ""}`;
}

/**
 * The zoomed box's callers and then its descendants, as far as they are wide enough to see.
 * @param {number} pixels across
 * @param {(box: number, left: number, width: number) => void} visit
 */
function eachBox(pixels, visit) {
    for (let at = graph.parent[zoomed]; at >= 0; at = graph.parent[at]) visit(at, 0, pixels);
    const scale = pixels / graph.width[zoomed];
    for (let at = zoomed; at < graph.end[zoomed]; ) {
        const width = graph.width[at] * scale;
        if (width >= 0.5) visit(at, (graph.x[at] - graph.x[zoomed]) * scale, width);
        at = width >= 0.5 ? at + 1 : graph.end[at];
    }
}

function paint() {
    const { pen, width: pixels, height } = painterOf(canvas);
    const { scrollTop } = scroller;
    const [faint, accent] = [themed("line"), themed("accent")];
    const [ink, faintInk] = ["#17191e", themed("soft")];
    pen.font = `12px ${themed("mono")}`;
    const letter = pen.measureText("m").width;
    eachBox(pixels, (box, left, width) => {
        const row = graph.rows[box];
        const top = row.level * ROW - scrollTop;
        if (top < -ROW || top > height) return;
        const isFaint = (searched !== "" && !found[box]) || row.level < graph.rows[zoomed].level;
        pen.fillStyle = found[box] ? "#dd8af0" : isFaint ? faint : graph.base ? changeColour(...graph.shares(row)) : boxColour(row.label, row.kind);
        pen.fillRect(left, top, width - (width > 3 ? 1 : 0), ROW - 1);
        const room = Math.floor((width - 7) / letter);
        pen.fillStyle = isFaint && !found[box] ? faintInk : ink;
        if (room >= 3) pen.fillText(row.label.length <= room ? row.label : `${row.label.slice(0, room - 1)}…`, left + 4, top + ROW / 2, width - 7);
        if (box === focused && canvas.matches(":focus-visible")) {
            pen.strokeStyle = accent;
            pen.lineWidth = 3;
            pen.strokeRect(left + 1, top + 1, Math.max(width - 3, 1), ROW - 3);
        }
    });
}

/** Brings it in line with the state's zoom and search, and with the window. */
export function drawFlame() {
    const before = zoomed;
    zoomed = findZoomed();
    const share = search();
    const matches = byId("matches", HTMLOutputElement);
    matches.value = searched && graph.rows.length ? `${percent(share)} matches` : "";
    let deepest = -1;
    eachBox(canvas.clientWidth, (box) => (deepest = Math.max(deepest, graph.rows[box].level)));
    const height = Math.min((deepest + 1) * ROW, Math.floor(parseFloat(getComputedStyle(scroller).maxHeight)));
    canvas.style.height = `${height}px`;
    byId("flame-depth", HTMLElement).style.height = `${(deepest + 1) * ROW - height}px`;
    if (zoomed !== before) focused = zoomed;
    statusLine.textContent = graph.rows.length ? describe(focused).replace("\n", ": ") : "";
    if (zoomed !== before && graph.rows.length) scroller.scrollTop = Math.max(0, (graph.rows[zoomed].level - 4) * ROW);
    paint();
}

/** @param {import("./api.js").Answer<Row> | null} answer */
export function showFlame(answer) {
    const wasFresh = !graph.rows.length;
    graph = layOut(answer);
    found = new Uint8Array(0);
    focused = zoomed = wasFresh ? 0 : findZoomed();
    drawFlame();
}

/** @param {MouseEvent} event */
function boxAt(event) {
    const frame = canvas.getBoundingClientRect();
    const [x, level] = [event.clientX - frame.left, Math.floor((event.clientY - frame.top + scroller.scrollTop) / ROW)];
    let hit = -1;
    eachBox(frame.width, (box, left, width) => {
        if (graph.rows[box].level === level && x >= left && x < left + width) hit = box;
    });
    return hit;
}

/** @param {string} key */
function neighbour(key) {
    const siblings = focused > zoomed ? childrenOf(graph.parent[focused]) : [focused];
    if (key === "ArrowUp") return Math.max(graph.parent[focused], 0);
    if (key === "ArrowLeft" || key === "ArrowRight") return siblings[siblings.indexOf(focused) + (key === "ArrowLeft" ? -1 : 1)];
    const children = childrenOf(focused).filter((at) => focused >= zoomed || (at <= zoomed && zoomed < graph.end[at]));
    return children.sort((a, b) => graph.width[b] - graph.width[a])[0];
}

canvas.addEventListener("click", (event) => boxAt(event) >= 0 && zoomTo(boxAt(event)));
canvas.addEventListener("mousemove", (event) => showTip(event, boxAt(event) >= 0 ? describe(boxAt(event)) : ""));
canvas.addEventListener("mouseleave", (event) => showTip(event, ""));
canvas.addEventListener("focus", paint);
canvas.addEventListener("blur", paint);
scroller.addEventListener("scroll", paint);
canvas.addEventListener("keydown", (event) => {
    if (!graph.rows.length) return;
    if (event.key === "Enter" || event.key === "Escape") zoomTo(event.key === "Enter" ? focused : 0);
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    focused = neighbour(event.key) ?? focused;
    const top = graph.rows[focused].level * ROW;
    scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, top), top + ROW - canvas.clientHeight);
    drawFlame();
});
