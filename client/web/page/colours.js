// Colours for what is drawn on a canvas.

const SERIES = ["#4f8fea", "#f29b38", "#3fb6a0", "#e5655f", "#9b7be0", "#8fbd4a", "#e07db6", "#d6b83c", "#56b9e0", "#b98a62"];
const QUIET = "#98a2b3";
/** @type {Record<string, [number, number]>} hue and saturation, by a box's kind */
const KINDS = { user: [12, 88], kernel: [172, 46], thread: [208, 58], mark: [210, 10] };

/** @param {string} name of one of the style sheet's */
export const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** @param {string} text */
function hash(text) {
    let sum = 0;
    for (let at = 0; at < text.length; at++) sum = (sum * 31 + text.charCodeAt(at)) >>> 0;
    return sum;
}

/** @type {Map<string, string>} */
const given = new Map();

/**
 * Each keeps its colour for as long as it is shown, so that zooming and live updates do not flicker.
 * @param {string[]} labels
 */
export function seriesColours(labels) {
    for (const label of given.keys()) if (!labels.includes(label)) given.delete(label);
    return labels.map((label) => {
        if (label === "[other]") return QUIET;
        if (/^swapper( \(0\))?$/.test(label)) return `${QUIET}44`; // idle
        const used = [...given.values()];
        if (!given.has(label)) given.set(label, SERIES.find((colour) => !used.includes(colour)) ?? QUIET);
        return given.get(label) ?? QUIET;
    });
}

/**
 * @param {string} label
 * @param {string} kind
 */
export function boxColour(label, kind) {
    const [hue, saturation] = KINDS[kind] ?? KINDS.mark;
    const shade = hash(label);
    return `hsl(${hue + (shade % (kind === "user" ? 36 : 16))} ${saturation}% ${66 + ((shade >> 8) % 9)}%)`;
}

/**
 * Red where the share has grown, and blue where it has shrunk.
 * @param {number} before
 * @param {number} after
 */
export function changeColour(before, after) {
    const strength = Math.sqrt(Math.abs(after - before) / Math.max(after, before, 0.01));
    return `hsl(${after > before ? 4 : 214} ${90 * Math.min(2 * strength, 1)}% ${86 - 20 * strength}%)`;
}
