// The table of functions or of their changes, and that of the changes of threads.

import { byId, fill, letterWidth, make } from "./dom.js";
import { count, percent, short, weight } from "./format.js";
import { matcherOf, referenceTo, shortenAll } from "./names.js";
import { change, filterBy, state } from "./state.js";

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
 * @property {number} [weight_change]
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

/**
 * @typedef {object} Subject
 * @property {string} title
 * @property {boolean} hasModules
 * @property {(row: Row) => Partial<import("./state.js").State> | null} pick what a click changes
 */

const MOST_SHOWN = 300;
const CELL_PADDING = 20;
/** Columns for which a phone has no room. */
const MINOR = ["before", "weight", "samples"];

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
        element.classList.toggle("minor", MINOR.includes(key));
        if (most) element.style.setProperty("--share", `${(100 * value(row)) / most}%`);
        if (key === "change")
            element.classList.add(!row.significant ? "soft" : value(row) > 0 ? "bad" : "good");
        return element;
    };
    return { key, title, look: MINOR.includes(key) ? "number minor" : "number", value, cell };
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
function figureColumns({ total, unit, base, rows }) {
    /** @param {number} value */
    const sign = (value) => (value < 0 ? "−" : "+");
    const self = numbers(
        "self",
        base ? "After" : "Self",
        (row) => row.self / (total || 1),
        percent,
        rows,
    );
    return base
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
                  (row) => row.weight_change ?? 0,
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
}

/**
 * @param {Subject} subject
 * @returns {Column[]}
 */
function nameColumns({ title, hasModules, pick }) {
    /** @param {Row} row */
    const cell = (row) => {
        const onclick = () => change(pick(row) ?? {});
        const link = { className: "link", name: row.name, title: row.name, onclick };
        return make("td", {}, make("button", { ...link, disabled: !pick(row) }));
    };
    /** @type {Column[]} */
    const columns = [
        { key: "name", title, look: "", value: (row) => row.name, cell },
        {
            key: "module",
            title: "Module",
            look: "module",
            value: (row) => row.module ?? "",
            cell: moduleCell,
        },
    ];
    return columns.slice(0, hasModules ? 2 : 1);
}

/**
 * @param {Column} column
 * @param {string} sort a key, with a minus for descending
 */
function heading({ key, title, look }, sort) {
    const first = look.startsWith("number") ? `-${key}` : key;
    const next = sort !== first ? first : first === key ? `-${key}` : key;
    const onclick = () => change({ sort: next }, true);
    const button = make("button", { name: `sort-${key}`, onclick }, title);
    const element = make("th", { className: look, scope: "col" }, button);
    if (sort.replace("-", "") === key)
        element.setAttribute("aria-sort", sort === key ? "ascending" : "descending");
    return element;
}

/**
 * @param {import("./api.js").Answer<Row>} answer
 * @param {Subject} subject
 */
function makeTable(answer, subject) {
    const columns = [...figureColumns(answer), ...nameColumns(subject)];
    const matches = matcherOf(state.search);
    const rows = answer.rows.filter(
        ({ name, module }) => !state.search || matches(name, module) || matches(module ?? ""),
    );
    if (!rows.length) return [make("p", { className: "message" }, "No row has that in its name.")];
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
    const scale = answer.base_scale ?? 1;
    const notes = [
        Math.abs(scale - 1) >= 0.005
            ? `For the differences, “before” is scaled by ${short(scale)} to an equal time.`
            : "",
        unseen > 0 ? `${count(unseen)} more; search or sort to see them.` : "",
        unsent > 0 ? `The lightest ${count(unsent)} are left out.` : "",
        answer.base ? "~ marks a change that is within sampling noise." : "",
    ];
    return [
        make("table", {}, make("thead", {}, head), make("tbody", {}, ...body)),
        make("p", { className: "soft" }, notes.join(" ")),
    ];
}

/**
 * Only once the table is laid out is it known how much room they have.
 * @param {HTMLElement} panel
 */
function showNames(panel) {
    const links = [...panel.querySelectorAll("td")].flatMap(
        (cell) => cell.querySelector("button") ?? [],
    );
    if (!links.length || links[0].textContent) return;
    const pixels = (links[0].parentElement?.clientWidth ?? 0) - CELL_PADDING;
    const names = links.map((link) => link.name);
    shortenAll(names, Math.floor(pixels / letterWidth())).forEach((text, at) => {
        links[at].textContent = text;
    });
}

/**
 * @param {string} id of its panel
 * @param {Subject} subject
 */
function tableIn(id, subject) {
    const panel = byId(id, HTMLElement);
    /** @type {import("./api.js").Answer<Row> | null} */
    let shown = null;
    let version = 0;
    const draw = () => {
        const things = [id, version, state.sort, state.search, panel.clientWidth];
        fill(panel, things, () => (shown ? makeTable(shown, subject) : []));
        showNames(panel);
    };
    /** @param {typeof shown} answer */
    const show = (answer) => {
        shown = answer;
        version++;
        draw();
    };
    return { show, draw };
}

export const functionTable = tableIn("table-panel", {
    title: "Function",
    hasModules: true,
    pick: (row) => (row.total ? { tab: "details", function: referenceTo(row) } : null),
});

/** By name, since ids differ between the sides. */
export const threadTable = tableIn("lanes-panel", {
    title: "Thread name",
    hasModules: false,
    pick: ({ name, self, base_self: before }) =>
        self && before ? { ...filterBy("comm", name, true), tab: "flame", search: "" } : null,
});
