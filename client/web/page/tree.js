// A call tree laid out for drawing. A box is the number of its row; rows come depth first.

import { matcherOf } from "./names.js";

/**
 * @typedef {object} Row
 * @property {number} level
 * @property {string} label
 * @property {string | null} module
 * @property {string} kind
 * @property {string | null} language
 * @property {number} value
 * @property {number} self
 * @property {number} [base_value]
 */

const LONGEST_PATH = 400;
/** No label has one. */
const HASH_MARK = "\t";

/**
 * FNV-1a.
 * @param {string} text
 * @param {number} hash of what came before
 */
function hashOn(text, hash) {
    let sum = hash;
    for (let at = 0; at < text.length; at++) sum = Math.imul(sum ^ text.charCodeAt(at), 0x1000193);
    return sum >>> 0;
}

export class Tree {
    /** @param {import("./api.js").Answer<Row> | null} answer */
    constructor(answer) {
        const rows = (this.rows = answer?.rows ?? []);
        this.answer = answer;
        /** From 0 to 1. */
        this.x = new Float64Array(rows.length);
        this.width = new Float64Array(rows.length);
        this.parent = new Int32Array(rows.length);
        /** The first row after a box's descendants. */
        this.end = new Int32Array(rows.length).fill(rows.length);
        /** The weight that is in boxes too small to have been sent. */
        this.leftOut = rows.reduce((rest, row) => rest - row.self, answer?.total ?? 0);
        this.languages = [...new Set(rows.flatMap(({ language }) => language ?? []))].sort();
        /** @type {Map<string, number> | null} boxes by their paths' hashes, once it is needed */
        this.byHash = null;
        /** @type {string[]} */
        this.hashes = [];
        /** @type {number[]} */
        const path = [];
        const nextX = [0];
        rows.forEach(({ level }, box) => {
            while (path.length > level) this.end[path.pop() ?? 0] = box;
            const [before, after] = this.shares(box);
            // The mean of both sides, so that what is gone shows as well as what is new.
            const mean = (before + after) / (answer?.total && answer.base?.total ? 2 : 1);
            this.width[box] = box ? mean : 1;
            nextX[level + 1] = this.x[box] = nextX[level];
            nextX[level] += this.width[box];
            this.parent[box] = path.at(-1) ?? -1;
            path.push(box);
        });
    }

    /**
     * @param {number} box
     * @returns {[number, number]} of what it is compared with, and of this profile
     */
    shares(box) {
        const { base_value: before = 0, value } = this.rows[box];
        return [before / (this.answer?.base?.total || 1), value / (this.answer?.total || 1)];
    }

    /** @param {number} box */
    childrenOf(box) {
        const children = [];
        for (let at = box + 1; at < this.end[box]; at = this.end[at]) children.push(at);
        return children;
    }

    /**
     * Names a box in a way that holds in the tree of another range too: a label to a line, with
     * the module after a tab where an earlier sibling has the same label, or it is a source file.
     * A long path is replaced by the hashes of itself and of some of its beginnings.
     * @param {number} box
     */
    pathOf(box) {
        const [steps, boxes] = [/** @type {string[]} */ ([]), /** @type {number[]} */ ([])];
        for (let at = box; at > 0; at = this.parent[at]) {
            const { label, module, language } = this.rows[at];
            const isPlain = !language && this.follow(this.parent[at], label) === at;
            steps.push(isPlain ? label : `${label}\t${module}`);
            // Itself, and 1, 2, 4 and so on above it.
            if (((steps.length - 1) & (steps.length - 2)) === 0) boxes.push(at);
        }
        const path = steps.reverse().join("\n");
        if (path.length <= LONGEST_PATH) return path;
        this.hashPaths();
        return HASH_MARK + boxes.map((at) => this.hashes[at]).join(".");
    }

    hashPaths() {
        if (this.byHash) return this.byHash;
        const sums = new Uint32Array(this.rows.length);
        this.hashes = this.rows.map(({ label, module, level }, box) => {
            sums[box] = hashOn(`${label}\t${module}\n`, sums[this.parent[box]] ?? 0x811c9dc5);
            return `${level}-${sums[box].toString(36)}`;
        });
        return (this.byHash = new Map(this.hashes.map((hash, box) => [hash, box])));
    }

    /**
     * @param {number} box
     * @param {string} step
     */
    follow(box, step) {
        return this.childrenOf(box).find((at) => {
            const { label, module } = this.rows[at];
            return step === label || step === `${label}\t${module}`;
        });
    }

    /**
     * As far along the path as this tree goes.
     * @param {string} path
     */
    find(path) {
        if (path.startsWith(HASH_MARK)) {
            const [boxes, hashes] = [this.hashPaths(), path.slice(1).split(".")];
            return hashes.map((hash) => boxes.get(hash)).find(Boolean) ?? 0;
        }
        let box = 0;
        for (const step of path.split("\n")) {
            const child = this.follow(box, step);
            if (child === undefined) break;
            box = child;
        }
        return box;
    }

    /**
     * The boxes that have a text in their labels, and their share. What is below a match has been
     * counted with it.
     * @param {string} text
     */
    search(text) {
        const matches = matcherOf(text);
        /** @type {Map<string, boolean>} most labels come many times */
        const verdicts = new Map();
        const found = new Uint8Array(this.rows.length);
        let share = 0;
        for (let box = 1, counted = 0; text.trim() && box < found.length; box++) {
            const { label, module, language } = this.rows[box];
            const key = language ? `${label}\t${module}` : label;
            if (!verdicts.has(key)) verdicts.set(key, matches(label, language && module));
            found[box] = Number(verdicts.get(key));
            if (!found[box] || box < counted) continue;
            share += this.shares(box)[1];
            counted = this.end[box];
        }
        return { text, found, share };
    }

    /**
     * A box's callers, itself, and those of its descendants that are wide enough to see.
     * @param {number} top the box that fills the width
     * @param {number} pixels across
     * @param {(box: number, left: number, width: number) => void} visit
     */
    eachBox(top, pixels, visit) {
        for (let at = this.parent[top]; at >= 0; at = this.parent[at]) visit(at, 0, pixels);
        const scale = pixels / this.width[top];
        for (let at = top; at < this.end[top];) {
            const width = this.width[at] * scale;
            if (width >= 0.5) visit(at, (this.x[at] - this.x[top]) * scale, width);
            at = width >= 0.5 ? at + 1 : this.end[at];
        }
    }
}
