// The table of functions, or of their changes.

import { byId, fill, make } from "./dom.js";
import { count, percent, weight } from "./format.js";
import { change, state } from "./state.js";

/**
 * @typedef {object} Row
 * @property {string} name
 * @property {string | null} module
 * @property {string | null} language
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
let version = 0;

/**
 * @param {string} key
 * @param {string} title
 * @param {(row: Row) => number} value
 * @param {(value: number, row: Row) => string} text
 * @param {Row[]} [rows] to give it a bar, which is full for the greatest of them
 * @returns {Column}
 */
function numbers(key, title, value, text, rows = []) {
    const most = rows.reduce((greatest, row) => Math.max(greatest, value(row)), 0);
    /** @param {Row} row */
    const cell = (row) => {
        const element = make(
            "td",
            { className: most ? "number share" : "number" },
            text(value(row), row),
        );
        if (most) element.style.setProperty("--share", `${(100 * value(row)) / most}%`);
        if (key === "change")
            element.classList.add(!row.significant ? "soft" : value(row) > 0 ? "bad" : "good");
        return element;
    };
    return { key, title, look: "number", value, cell };
}

/**
 * A source file is known by the end of its path, so it is the start that gives way.
 * @param {Row} row
 */
function moduleCell({ module, language }) {
    const text = module ?? "";
    if (!language) return make("td", { className: "module" }, text);
    return make("td", { className: "module path", title: text }, make("bdi", {}, text));
}

/**
 * @param {import("./api.js").Answer<Row>} answer
 * @returns {Column[]}
 */
function columnsOf({ total, unit, base, rows }) {
    /** @param {number} value */
    const sign = (value) => (value < 0 ? "−" : "+");
    const self = numbers(
        "self",
        base ? "After" : "Self",
        (row) => row.self / (total || 1),
        percent,
        rows,
    );
    const figures = base
        ? [
              numbers(
                  "before",
                  "Before",
                  (row) => (row.base_self ?? 0) / (base.total || 1),
                  percent,
                  rows,
              ),
              self,
              numbers(
                  "change",
                  "Change",
                  (row) => row.share_change ?? 0,
                  (value, row) =>
                      `${row.significant ? "" : "~"}${sign(value)}${percent(Math.abs(value))}`,
              ),
              numbers(
                  "weight",
                  "Difference",
                  (row) => row.self - (row.base_self ?? 0),
                  (value) => sign(value) + weight(Math.abs(value), unit),
              ),
          ]
        : [
              self,
              numbers("total", "Total", (row) => row.total / (total || 1), percent, rows),
              numbers(
                  "weight",
                  "Self weight",
                  (row) => row.self,
                  (value) => weight(value, unit),
              ),
              numbers("samples", "Samples", (row) => row.samples, count),
          ];
    /** @param {Row} row */
    const link = ({ name }) =>
        make(
            "td",
            {},
            make(
                "button",
                {
                    className: "link",
                    name,
                    title: name,
                    onclick: () => change({ tab: "flame", search: name, zoom: "" }),
                },
                name,
            ),
        );
    return [
        ...figures,
        { key: "name", title: "Function", look: "", value: (row) => row.name, cell: link },
        {
            key: "module",
            title: "Module",
            look: "module",
            value: (row) => row.module ?? "",
            cell: moduleCell,
        },
    ];
}

/**
 * @param {Column} column
 * @param {string} sort a key, with a minus for descending
 */
function heading({ key, title, look }, sort) {
    const first = look === "number" ? `-${key}` : key;
    const next = sort !== first ? first : first === key ? `-${key}` : key;
    const onclick = () => change({ sort: next }, true);
    const button = make("button", { name: `sort-${key}`, onclick }, title);
    const element = make("th", { className: look, scope: "col" }, button);
    if (sort.replace("-", "") === key)
        element.setAttribute("aria-sort", sort === key ? "ascending" : "descending");
    return element;
}

/** @param {import("./api.js").Answer<Row>} answer */
function makeTable(answer) {
    const columns = columnsOf(answer);
    const wanted = state.search.toLowerCase();
    const rows = answer.rows.filter(({ name, module }) =>
        `${name} ${module ?? ""}`.toLowerCase().includes(wanted),
    );
    if (!rows.length)
        return [make("p", { className: "message" }, "No function has that in its name.")];
    // Changes come with those that matter first.
    const sort = state.sort || (answer.base ? "" : "-self");
    const by = columns.find((column) => column.key === sort.replace("-", ""));
    if (by) {
        const direction = sort === by.key ? 1 : -1;
        rows.sort((a, b) => {
            const [first, second] = [by.value(a), by.value(b)];
            return direction * (Number(first > second) - Number(first < second));
        });
    }
    const head = make("tr", {}, ...columns.map((column) => heading(column, sort)));
    const body = rows
        .slice(0, MOST_SHOWN)
        .map((row) => make("tr", {}, ...columns.map((column) => column.cell(row))));
    const [unseen, unsent] = [
        rows.length - MOST_SHOWN,
        (answer.all_rows ?? 0) - answer.rows.length,
    ];
    const notes = [
        unseen > 0 ? `${count(unseen)} more; search or sort to see them.` : "",
        unsent > 0 ? `The lightest ${count(unsent)} are left out.` : "",
        answer.base ? "~ marks a change that is within sampling noise." : "",
    ];
    return [
        make("table", {}, make("thead", {}, head), make("tbody", {}, ...body)),
        make("p", { className: "soft" }, notes.join(" ")),
    ];
}

/** Brings it in line with the state's sort and search. */
export function drawTable() {
    fill(panel, [version, state.sort, state.search], () => (shown ? makeTable(shown) : []));
}

/** @param {import("./api.js").Answer<Row> | null} answer */
export function showTable(answer) {
    shown = answer;
    version++;
    drawTable();
}
