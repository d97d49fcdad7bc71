// Small helpers for the document. Text only ever goes in as text: names are untrusted.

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
        this.loading.abort();
        const { signal } = (this.loading = new AbortController());
        this.element.setAttribute("aria-busy", "true");
        try {
            this.say(await work(signal));
        } catch (error) {
            if (signal.aborted) return;
            const retry = () => {
                this.key = "";
                this.load(things, work, onFailure);
            };
            onFailure();
            this.say(textOf(error));
            this.message.classList.add("error");
            this.message.append(make("button", { onclick: retry }, "Try again"));
        }
        this.element.setAttribute("aria-busy", "false");
    }
}
