// The flame graph. Only what is in sight and wide enough is drawn, so its size hardly matters.

import { boxColour, changeColour, themed, titleOfLanguage } from "./colours.js";
import { addTip, button, byId, fill, letterWidth, make, painterOf, swatch } from "./dom.js";
import { count, percent, weight } from "./format.js";
import { referenceTo, shorten } from "./names.js";
import { change, state } from "./state.js";
import { Tree } from "./tree.js";

const ROW = 20;
/** Boxes are light in both themes. */
const INK = "#15181e";
const LEAST_HEIGHT = 18 * ROW;
const WIDEST_TIP = 300;
const canvas = byId("flame", HTMLCanvasElement);
const scroller = byId("flame-scroll", HTMLElement);

let tree = new Tree(null);
let matches = tree.search("");
let zoomed = 0;
/** The box that the keyboard is on, and the one under the pointer. */
let focused = 0;
let hovered = -1;

/** @param {number} box */
function figuresOf(box) {
    const { base_value: baseValue = 0, value, self, module } = tree.rows[box];
    const unit = tree.answer?.unit ?? "";
    const [before, after] = tree.shares(box);
    const was = tree.answer?.base ? `${weight(baseValue, unit)}, ${percent(before)} → ` : "";
    const own = self && !state.inverted ? `; itself ${weight(self, unit)}` : "";
    return `${was}${weight(value, unit)}, ${percent(after)}${own}${module ? `; in ${module}` : ""}`;
}

function paint() {
    const { pen, width: pixels, height } = painterOf(canvas);
    const { scrollTop } = scroller;
    const [faint, faintInk, outline, match] = ["faint", "soft", "text", "match"].map(themed);
    const outlined = canvas.matches(":focus-visible") ? [focused, hovered] : [hovered];
    Object.assign(pen, { font: `12px ${themed("mono")}`, strokeStyle: outline, lineWidth: 2 });
    const letter = pen.measureText("m").width;
    tree.eachBox(zoomed, pixels, (box, x, span) => {
        const row = tree.rows[box];
        const top = row.level * ROW - scrollTop;
        if (top < -ROW || top > height) return;
        const isFaint = !matches.found[box] && (matches.text !== "" || box < zoomed);
        if (isFaint || matches.found[box]) pen.fillStyle = isFaint ? faint : match;
        else pen.fillStyle = tree.answer?.base ? changeColour(...tree.shares(box)) : boxColour(row);
        const left = Math.round(x);
        const width = Math.max(Math.round(x + span) - left - (span > 2.5 ? 1 : 0), 1);
        pen.fillRect(left, top, width, ROW - 1);
        if (outlined.includes(box))
            pen.strokeRect(left + 1, top + 1, Math.max(width - 2, 1), ROW - 3);
        const room = Math.floor((width - 7) / letter);
        if (room < 4) return;
        pen.fillStyle = isFaint ? faintInk : INK;
        pen.fillText(shorten(row.label, room), left + 4, top + ROW / 2, width - 7);
    });
}

function showKey() {
    const kinds = [
        ["thread", "thread"],
        ...tree.languages.map((language) => ["user", titleOfLanguage(language), language]),
        ["user", tree.languages.length ? "native code" : "user code"],
        ["kernel", "kernel"],
    ];
    const colours = tree.answer?.base
        ? [
              [changeColour(1, 0), "share shrank"],
              [changeColour(0, 1), "share grew"],
          ]
        : kinds.map(([kind, text, language]) => [
              boxColour({ label: "", module: "c", kind, language }),
              text,
          ]);
    const items = colours.map(([colour, text]) => make("li", {}, swatch(colour), text));
    const share = tree.leftOut / (tree.answer?.total || 1);
    const cut =
        share > 1e-9
            ? `; ${percent(share)} of the weight goes on into boxes too small to load`
            : "";
    items.push(make("li", { id: "boxes" }, `${count(tree.rows.length)} boxes${cut}`));
    byId("flame-key", HTMLElement).replaceChildren(...(tree.rows.length ? items : []));
}

function showFocused() {
    const [status, row] = [byId("flame-status", HTMLElement), tree.rows[focused]];
    button("details").hidden = !row;
    button("details").disabled = row?.kind !== "user" && row?.kind !== "kernel";
    const figures = row ? ` ${figuresOf(focused)}` : "";
    const letters = Math.floor(status.clientWidth / letterWidth()) - 2;
    const room = Math.max(letters - figures.length, letters >> 1, 20);
    const texts = row ? [shorten(row.label, room), figures] : [];
    // Only on a change, since a screen reader reads it out.
    fill(status, texts, () => texts.map((text, at) => make(at ? "span" : "b", {}, text)));
}

/** Brings it in line with the state's zoom and search, and with the window. */
export function drawFlame() {
    const isShown = tree.rows.length > 0;
    const hasMoved = zoomed !== (zoomed = tree.find(state.zoom));
    if (hasMoved) [focused, hovered] = [zoomed, -1];
    if (matches.text !== state.search) matches = tree.search(state.search);
    byId("matches", HTMLOutputElement).value =
        isShown && matches.text ? `${percent(matches.share)} matches` : "";
    showFocused();
    showKey();

    let levels = isShown ? tree.rows[focused].level + 1 : 0;
    tree.eachBox(zoomed, canvas.clientWidth, (box) => {
        levels = Math.max(levels, tree.rows[box].level + 1);
    });
    // The canvas ends with the window, and a spacer below it makes the rest scroll.
    const { top, bottom } = scroller.getBoundingClientRect();
    const below = document.body.getBoundingClientRect().bottom - bottom;
    const room = Math.max(Math.floor(innerHeight - (top + scrollY) - below), LEAST_HEIGHT);
    const height = Math.min(levels * ROW, room);
    canvas.style.height = scroller.style.height = `${height}px`;
    byId("flame-depth", HTMLElement).style.height = `${levels * ROW - height}px`;
    if (hasMoved && isShown) scroller.scrollTop = (tree.rows[zoomed].level - 4) * ROW;
    paint();
}

/** @param {import("./api.js").Answer<import("./tree.js").Row> | null} answer */
export function showFlame(answer) {
    const [wasShown, focus] = [tree.rows.length > 0, tree.pathOf(focused)];
    tree = new Tree(answer);
    matches = tree.search(state.search);
    // A live update must move neither the keyboard's place nor the scroll bar.
    zoomed = wasShown ? tree.find(state.zoom) : 0;
    focused = Math.max(tree.find(focus), zoomed);
    if (focused >= tree.end[zoomed]) focused = zoomed;
    hovered = -1;
    drawFlame();
}

/** @param {number} box */
const zoomTo = (box) => change({ zoom: tree.pathOf((focused = box)) });

/** @param {MouseEvent} event */
function boxAt(event) {
    const frame = canvas.getBoundingClientRect();
    const x = event.clientX - frame.left;
    const level = Math.floor((event.clientY - frame.top + scroller.scrollTop) / ROW);
    let hit = -1;
    tree.eachBox(zoomed, frame.width, (box, left, width) => {
        if (tree.rows[box].level === level && x >= left && x < left + width) hit = box;
    });
    return hit;
}

/** @param {number} box */
function hover(box) {
    if (box === hovered) return;
    hovered = box;
    canvas.classList.toggle("pointing", box >= 0);
    paint();
}

/** @param {string} key */
function neighbour(key) {
    if (key === "ArrowUp") return Math.max(tree.parent[focused], 0);
    if (key === "ArrowDown") {
        const children = tree.childrenOf(focused);
        if (focused < zoomed) return children.filter((box) => box <= zoomed).pop();
        return children.sort((a, b) => tree.width[b] - tree.width[a])[0];
    }
    const siblings = focused > zoomed ? tree.childrenOf(tree.parent[focused]) : [focused];
    return siblings[siblings.indexOf(focused) + (key === "ArrowLeft" ? -1 : 1)];
}

/** @param {number} box */
function moveTo(box) {
    focused = box;
    drawFlame();
    const top = tree.rows[box].level * ROW;
    scroller.scrollTop = Math.max(
        Math.min(scroller.scrollTop, top),
        top + ROW - canvas.clientHeight,
    );
}

/**
 * 0 if there is none.
 * @param {number} top
 */
function widestMatch(top) {
    let widest = 0;
    for (let box = top; box < tree.end[top]; box++) {
        if (matches.found[box] && (!widest || tree.width[box] > tree.width[widest])) widest = box;
    }
    return widest;
}

/** It may be far below what is in sight, outside the zoom, or too thin to see. */
export function goToMatch() {
    const [inside, box] = [widestMatch(zoomed), widestMatch(zoomed) || widestMatch(0)];
    canvas.focus();
    if (!box) return;
    const pixels = (canvas.clientWidth * tree.width[box]) / tree.width[inside ? zoomed : 0];
    if (pixels < 2) zoomTo(box);
    else if (!inside) zoomTo(0);
    moveTo(box);
}

button("details").onclick = () => {
    const row = tree.rows[focused];
    change({ tab: "details", function: referenceTo({ ...row, name: row.label }) });
};
addTip(canvas, (event) => {
    hover(boxAt(event));
    if (hovered < 0) return [];
    const name = shorten(tree.rows[hovered].label, WIDEST_TIP);
    return [make("b", {}, name), `\n${figuresOf(hovered)}`];
});
canvas.addEventListener("pointerleave", () => hover(-1));
canvas.addEventListener("click", (event) => boxAt(event) >= 0 && zoomTo(boxAt(event)));
canvas.addEventListener("focus", paint);
canvas.addEventListener("blur", paint);
scroller.addEventListener("scroll", paint);
canvas.addEventListener("keydown", (event) => {
    if (!tree.rows.length || event.altKey) return;
    if (event.key === "Enter") zoomTo(focused);
    if (event.key === "Escape") zoomTo(0);
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    moveTo(neighbour(event.key) ?? focused);
});
