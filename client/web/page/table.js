// The table of functions, or of their changes.

import { byId, make } from "./dom.js";
import { count, percent, weight } from "./format.js";
import { change, state } from "./state.js";

/**
 * @typedef {object} Row
 * @property {string} name
 * @property {string | null} module
 * @property {number} self
 * @property {number} total
 * @property {number} samples
 * @property {number} [base_self]
 * @property {number} [share_change]
 * @property {number} [significant]
 */

/**
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {string} look its class
 * @property {(row: Row) => number | string} value to sort by
 * @property {(row: Row) => HTMLElement} cell
 */

const MOST_SHOWN = 300;
const panel = byId("table-panel", HTMLElement);
/** @type {import("./api.js").Answer<Row> | null} */
let shown = null;

/**
 * @param {string} key
 * @param {string} title
 * @param {(row: Row) => number} value
 * @param {(value: number, row: Row) => string} text
 * @param {boolean} [hasBar] if the value is a share
 * @returns {Column}
 */
function numbers(key, title, value, text, hasBar = false) {
    /** @param {Row} row */
    const cell = (row) => {
        const element = make("td", { className: hasBar ? "number share" : "number" }, text(value(row), row));
        element.style.setProperty("--share", percent(value(row)));
        if (key === "change") element.classList.add(!row.significant ? "soft" : value(row) > 0 ? "bad" : "base");
        return element;
    };
    return { key, title, look: "number", value, cell };
}

/**
 * @param {import("./api.js").Answer<Row>} answer
 * @returns {Column[]}
 */
function columnsOf({ total, unit, base }) {
    /** @param {number} value */
    const sign = (value) => (value < 0 ? "−" : "+");
    const self = numbers("self", base ? "After" : "Self", (row) => row.self / (total || 1), percent, true);
    const figures = base
        ? [
              numbers("before", "Before", (row) => (row.base_self ?? 0) / (base.total || 1), percent, true),
              self,
              numbers("change", "Change", (row) => row.share_change ?? 0, (value, row) => `${row.significant ? "" : "~"}${sign(value)}${percent(Math.abs(value))}`),
              numbers("weight", "In weight", (row) => row.self - (row.base_self ?? 0), (value) => sign(value) + weight(Math.abs(value), unit)),
          ]
        : [
              self,
              numbers("total", "Total", (row) => row.total / (total || 1), percent, true),
              numbers("weight", "Weight", (row) => row.self, (value) => weight(value, unit)),
              numbers("samples", "Samples", (row) => row.samples, count),
          ];
    /** @param {Row} row */
    const link = ({ name }) => make("td", {}, make("button", { className: "link", title: name, onclick: () => change({ tab: "flame", search: name, zoom: "" }) }, name));
    return [
        ...figures,
        { key: "name", title: "Function", look: "", value: (row) => row.name, cell: link },
        { key: "module", title: "Module", look: "module", value: (row) => row.module ?? "", cell: (row) => make("td", { className: "module" }, row.module ?? "") },
    ];
}

/**
 * @param {Column} column
 * @param {string} sort a key, with a minus for descending
 */
function heading({ key, title, look }, sort) {
    const first = look === "number" ? `-${key}` : key;
    const onclick = () => {
        change({ sort: sort !== first ? first : first === key ? `-${key}` : key }, true);
        document.getElementById(`sort-${key}`)?.focus();
    };
    const element = make("th", { className: look, scope: "col" }, make("button", { id: `sort-${key}`, onclick }, title));
    if (sort.replace("-", "") === key) element.setAttribute("aria-sort", sort === key ? "ascending" : "descending");
    return element;
}

/** Brings it in line with the state's sort and search. */
export function drawTable() {
    if (!shown?.rows.length) return panel.replaceChildren();
    const columns = columnsOf(shown);
    const wanted = state.search.toLowerCase();
    const rows = shown.rows.filter((row) => `${row.name} ${row.module}`.toLowerCase().includes(wanted));
    // Changes come with those that matter first.
    const sort = state.sort || (shown.base ? "" : "-self");
    const by = columns.find((column) => column.key === sort.replace("-", ""));
    if (by) rows.sort((a, b) => (sort === by.key ? 1 : -1) * (Number(by.value(a) > by.value(b)) - Number(by.value(a) < by.value(b))));
    const body = rows.slice(0, MOST_SHOWN).map((row) => make("tr", {}, ...columns.map((column) => column.cell(row))));
    const notes = [
        rows.length ? "" : "No function has that in its name.",
        rows.length > MOST_SHOWN ? `${count(rows.length - MOST_SHOWN)} more; search or sort to see them.` : "",
        (shown.all_rows ?? 0) > shown.rows.length ? `The lightest ${count((shown.all_rows ?? 0) - shown.rows.length)} are left out.` : "",
        shown.base ? "~ marks a change that is within sampling noise." : "",
    ];
    panel.replaceChildren(
        make("table", {}, make("thead", {}, make("tr", {}, ...columns.map((column) => heading(column, sort)))), make("tbody", {}, ...body)),
        make("p", { className: "soft" }, notes.join(" ")),
    );
}

/** @param {import("./api.js").Answer<Row> | null} answer */
export function showTable(answer) {
    shown = answer;
    drawTable();
}
