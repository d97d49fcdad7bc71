// Zoom and search for an exported flame graph. Names are only ever read and written as text.
"use strict";

/**
 * @typedef {object} Box
 * @property {Element} element
 * @property {Element} label
 * @property {string} name
 * @property {number} x from 0 to 100, like `width`
 * @property {number} width
 * @property {number} y
 */

const LETTER_WIDTH = 7.3;
const THINNEST = 0.5;
const SLACK = 1e-5;

/** @type {Box[]} depth first */
const boxes = Array.from(document.querySelectorAll(".box"), (element) => ({
    element,
    label: element.children[2],
    name: (element.children[0].textContent ?? "").split("\n")[0],
    x: parseFloat(element.getAttribute("x") ?? "0"),
    width: parseFloat(element.getAttribute("width") ?? "0"),
    y: parseFloat(element.getAttribute("y") ?? "0"),
}));
const input = /** @type {HTMLInputElement} */ (document.getElementById("search"));
const output = /** @type {HTMLElement} */ (document.getElementById("status"));
let zoomed = boxes[0];

/** @type {Map<string, string[]>} for a name: its tag, its bare form, and its shorter forms */
const forms = new Map();
for (const { element, name } of boxes) {
    const lines = element.getAttribute("data-forms");
    if (lines) forms.set(name, lines.split("\n"));
}

/**
 * @param {string} name
 * @param {number} room
 */
function shorten(name, room) {
    const [, bare = name, ...shorter] = forms.get(name) ?? [];
    const head = Math.floor((room - 2) / 3);
    const cut = `${bare.slice(0, head)}..${bare.slice(head + 2 - room)}`;
    return [name, ...shorter].find((form) => form.length <= room) ?? cut;
}

/** @param {Box} target */
function zoom(target) {
    zoomed = target;
    const pixels = window.innerWidth;
    for (const box of boxes) {
        const overlap =
            Math.min(box.x + box.width, target.x + target.width) - Math.max(box.x, target.x);
        const isAbove = box.y < target.y;
        const width = isAbove ? 100 : (100 * box.width) / target.width;
        // Most boxes are too thin to see, and laying them out is what takes the time.
        const isHidden = overlap < SLACK || (width * pixels) / 100 < THINNEST;
        box.element.classList.toggle("hidden", isHidden);
        if (isHidden) continue;
        box.element.classList.toggle("above", isAbove);
        box.element.setAttribute(
            "x",
            `${isAbove ? 0 : (100 * (box.x - target.x)) / target.width}%`,
        );
        box.element.setAttribute("width", `${width}%`);
        const room = Math.floor(((width * pixels) / 100 - 3) / LETTER_WIDTH);
        box.label.textContent = room < 4 ? "" : shorten(box.name, room);
    }
}

function search() {
    const wanted = input.value.toLowerCase();
    let share = 0;
    let reached = 0;
    for (const box of boxes) {
        const texts = [box.name, ...(forms.get(box.name)?.slice(1) ?? [])];
        const isFound =
            wanted !== "" &&
            box !== boxes[0] &&
            texts.some((text) => text.toLowerCase().includes(wanted));
        box.element.classList.toggle("found", isFound);
        // What is below a match has been counted with it.
        if (isFound && box.x > reached - SLACK) {
            share += box.width;
            reached = box.x + box.width;
        }
    }
    output.textContent = wanted ? `${share.toFixed(1)}% matches` : "";
}

for (const box of boxes) box.element.addEventListener("click", () => zoom(box));
document.getElementById("reset")?.addEventListener("click", () => zoom(boxes[0]));
input.addEventListener("input", search);
window.addEventListener("resize", () => zoom(zoomed));
window.addEventListener("keydown", (event) => {
    if (event.key === "Escape") zoom(boxes[0]);
    if (event.key === "/" && document.activeElement !== input) {
        event.preventDefault();
        input.focus();
    }
});
zoom(zoomed);
