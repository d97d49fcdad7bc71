// The tabs, the controls beside them, and the keys.

import { fetchFile, urlOf } from "./api.js";
import { button, buttonsWith, byId, input, make, showValue, textOf } from "./dom.js";
import { goToMatch } from "./flame.js";
import { chosenOf, filterOf } from "./recordings.js";
import { change, state } from "./state.js";

/** @typedef {import("./api.js").Recording} Recording */

const tabs = buttonsWith("data-tab");
const download = byId("pprof", HTMLAnchorElement);

/** @param {Recording} recording */
export function tabOf({ kind }) {
    if (kind === "stat") return "counters";
    const isOffered = tabs.some((tab) => tab.dataset.tab === state.tab);
    return isOffered && (state.tab !== "details" || state.function) ? state.tab : "flame";
}

/** @param {Recording} recording */
export function showControls(recording) {
    const tab = tabOf(recording);
    button("inverted").setAttribute("aria-pressed", String(state.inverted));
    button("reset").disabled = !state.zoom;
    for (const id of ["reset", "inverted", "matches"])
        byId(id, HTMLElement).hidden = tab !== "flame";
    showValue("search", state.search);
    // Like any export, it has all frames unless others were chosen.
    const filter = { ...filterOf(recording, chosenOf(recording)), frames: state.frames };
    download.href = String(urlOf("debug/pprof/profile", filter));
    download.hidden = tab === "counters";
    input("search").hidden = tab === "counters" || tab === "details";
    for (const each of tabs) {
        const isChosen = each.dataset.tab === tab;
        each.setAttribute("aria-selected", String(isChosen));
        each.tabIndex = isChosen ? 0 : -1;
        each.disabled = recording.kind === "stat" && !isChosen;
        each.hidden = each.dataset.tab === "details" && !state.function;
        byId(`${each.dataset.tab}-panel`, HTMLElement).hidden = !isChosen;
    }
}

/**
 * The browser would save an error as the file, or say nothing.
 * @param {MouseEvent} event
 */
async function saveProfile(event) {
    event.preventDefault();
    const problem = byId("download-problem", HTMLElement);
    problem.textContent = "";
    try {
        const href = URL.createObjectURL(await fetchFile(new URL(download.href)));
        make("a", { href, download: download.download }).click();
        URL.revokeObjectURL(href);
    } catch (error) {
        problem.textContent = `The download failed. ${textOf(error)}`;
    }
}

/** @param {KeyboardEvent} event */
function stepThroughTabs(event) {
    const usable = tabs.filter((tab) => !tab.disabled && !tab.hidden);
    const step = { ArrowLeft: usable.length - 1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const next = usable[(usable.findIndex((tab) => tab === event.target) + step) % usable.length];
    next.click();
    next.focus();
}

/** @param {KeyboardEvent} event */
function pressShortcut(event) {
    const { target, key } = event;
    const isTyping = target instanceof HTMLInputElement;
    const isModal = byId("help", HTMLDialogElement).open;
    if (isTyping || isModal || event.ctrlKey || event.metaKey || event.altKey) return;
    const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
    if (!(control instanceof HTMLElement) || !control.offsetParent) return;
    event.preventDefault();
    if (control instanceof HTMLButtonElement) control.click();
    else control.focus();
}

export function connectControls() {
    input("search").oninput = () => change({ search: input("search").value }, true);
    input("search").onkeydown = ({ key }) => {
        if (key === "Enter") goToMatch();
        if (key === "Escape" && !state.search) input("search").blur();
    };
    button("inverted").onclick = () => change({ inverted: !state.inverted, zoom: "" });
    button("reset").onclick = () => change({ zoom: "" });
    button("keys").onclick = () => byId("help", HTMLDialogElement).showModal();
    button("close-help").onclick = () => byId("help", HTMLDialogElement).close();
    download.onclick = saveProfile;
    for (const each of tabs) each.onclick = () => change({ tab: each.dataset.tab });
    byId("tabs", HTMLElement).onkeydown = stepThroughTabs;
    window.addEventListener("keydown", pressShortcut);
}
