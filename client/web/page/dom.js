// Small helpers for the document. Text only ever goes in as text: names are untrusted.

import { Outage } from "./api.js";
import { themed } from "./colours.js";

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
    const found = document.getElementById(id);
    if (found instanceof type) return found;
    throw new Error(`the page has no ${id}`);
}

/** @param {string} id */
export const button = (id) => byId(id, HTMLButtonElement);
/** @param {string} id */
export const select = (id) => byId(id, HTMLSelectElement);
/** @param {string} id */
export const input = (id) => byId(id, HTMLInputElement);
/** @param {string} attribute */
export const buttonsWith = (attribute) =>
    [...document.querySelectorAll("button")].filter((each) => each.hasAttribute(attribute));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
}

/**
 * Sizes a canvas for the screen's own pixels, and clears it.
 * @param {HTMLCanvasElement} canvas
 */
export function painterOf(canvas) {
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
    pen.textBaseline = "middle";
    return { pen, width, height };
}

/** @typedef {ReturnType<typeof painterOf>} Painter */

/** In pixels, in the font that names have. */
export function letterWidth() {
    const pen = /** @type {CanvasRenderingContext2D} */ (make("canvas", {}).getContext("2d"));
    pen.font = `12px ${themed("mono")}`;
    return pen.measureText("m").width;
}

/** @type {WeakMap<Element, string>} */
const filledFor = new WeakMap();

/**
 * Replaces what is in an element, unless it was last filled for the same things. A control of the
 * same `name` keeps the focus, so that live updates do not throw the keyboard out.
 * @param {HTMLElement} element
 * @param {unknown} things
 * @param {() => Node[]} children
 */
export function fill(element, things, children) {
    const key = JSON.stringify(things);
    if (filledFor.get(element) === key) return;
    filledFor.set(element, key);
    const focused = document.activeElement;
    const name = element.contains(focused) && focused?.getAttribute("name");
    element.replaceChildren(...children());
    const controls = name ? [...element.querySelectorAll("button")] : [];
    controls.find((control) => control.name === name)?.focus({ preventScroll: true });
}

/**
 * @param {string} id of a menu
 * @param {string[][]} options a value and a text each
 * @param {string} value
 */
export function offer(id, options, value) {
    fill(select(id), options, () => options.map(([each, text]) => new Option(text, each)));
    if (select(id).value !== value) select(id).value = value;
}

/**
 * Only when the value changes, so that what is being typed stays.
 * @param {string} id of a box
 * @param {string} value
 */
export function showValue(id, value) {
    if (input(id).defaultValue !== value) input(id).value = input(id).defaultValue = value;
}

/** @param {string} colour */
export function swatch(colour) {
    const element = make("span", { className: "swatch" });
    element.style.background = colour;
    return element;
}

/**
 * Gives an element a tooltip that depends on where the pointer is.
 * @param {HTMLElement} element
 * @param {(event: MouseEvent) => (Node | string)[]} contentAt nothing to hide it
 */
export function addTip(element, contentAt) {
    const tip = byId("tip", HTMLElement);
    element.addEventListener("pointermove", (event) => {
        const content = contentAt(event);
        tip.hidden = !content.length;
        tip.replaceChildren(...content);
        const { offsetWidth: width, offsetHeight: height } = tip;
        const isLow = event.clientY + height + 24 > innerHeight;
        const left = Math.min(event.clientX + 14, innerWidth - width - 20);
        const top = event.clientY + (isLow ? -height - 10 : 16);
        tip.style.translate = `${Math.max(4, left)}px ${Math.max(4, top)}px`;
    });
    for (const type of ["pointerleave", "pointerdown"]) {
        element.addEventListener(type, () => (tip.hidden = true));
    }
}

/** @param {unknown} error */
export const textOf = (error) => (error instanceof Error ? error.message : String(error));

/** A part of the page that loads by itself, and shows when it is busy, empty or has failed. */
export class Card {
    /** @param {string} id */
    constructor(id) {
        this.element = byId(id, HTMLElement);
        this.message = /** @type {HTMLElement} */ (this.element.querySelector(".message"));
        this.key = "";
        this.loading = new AbortController();
        /** Whether it failed in a way that can pass. */
        this.awaitsServer = false;
        this.retry = () => {};
    }

    get isBusy() {
        return this.element.getAttribute("aria-busy") === "true";
    }

    /** @param {string} text empty for none */
    say(text) {
        this.message.hidden = !text;
        this.message.classList.remove("error");
        this.message.textContent = text;
    }

    /**
     * Does the work unless it was last done for the same things. Earlier work is abandoned.
     * @param {unknown} things
     * @param {(signal: AbortSignal) => Promise<string>} work returns why it is empty, if it is
     * @param {() => void} onFailure to take away what would now be out of date
     */
    async load(things, work, onFailure) {
        const key = JSON.stringify(things);
        if (key === this.key) return;
        if (!this.key) this.say("Loading…");
        this.key = key;
        this.awaitsServer = false;
        this.retry = () => {
            this.key = "failed";
            this.load(things, work, onFailure);
        };
        this.loading.abort();
        const { signal } = (this.loading = new AbortController());
        this.element.setAttribute("aria-busy", "true");
        try {
            this.say(await work(signal));
        } catch (error) {
            if (signal.aborted) return;
            onFailure();
            this.awaitsServer = error instanceof Outage;
            this.say(textOf(error));
            this.message.classList.add("error");
            this.message.append(make("button", { onclick: this.retry }, "Try again"));
        }
        this.element.setAttribute("aria-busy", "false");
    }
}
