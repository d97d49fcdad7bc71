// Colours for what is drawn on a canvas.

const SERIES = [
    "#4f8fea",
    "#f2a03d",
    "#3fb6a0",
    "#9b7be0",
    "#e07db6",
    "#8fbd4a",
    "#56b9e0",
    "#b98a62",
    "#d6c23c",
];
const LEAST_SPREAD = 0.03;
const FULLEST_GROWTH = 0.35;
const QUIET = "#98a2b3";
/** @type {Record<string, [number, number, number]>} least hue, its range, and saturation */
const KINDS = {
    user: [10, 36, 90],
    kernel: [160, 24, 48],
    thread: [210, 10, 72],
    mark: [215, 1, 14],
};

/** @type {Record<string, {title: string, colour: [number, number, number]}>} likewise */
const LANGUAGES = {
    python: { title: "Python", colour: [228, 10, 90] },
    ruby: { title: "Ruby", colour: [334, 10, 80] },
    php: { title: "PHP", colour: [258, 10, 60] },
    java: { title: "Java", colour: [124, 10, 55] },
    javascript: { title: "JavaScript", colour: [58, 6, 70] },
    other: { title: "another language", colour: [308, 6, 25] },
};

/** @param {string} language */
export const titleOfLanguage = (language) => LANGUAGES[language].title;

/** @param {string} name of one of the style sheet's */
export const themed = (name) =>
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const isDark = () => document.documentElement.dataset.theme === "dark";

/** @param {string} text */
function hash(text) {
    let sum = 0;
    for (let at = 0; at < text.length; at++) sum = (sum * 31 + text.charCodeAt(at)) >>> 0;
    return sum;
}

/** @type {Map<string, string>} */
const given = new Map();

/** @param {string} label of a series */
export const isIdle = (label) => /^swapper(\/\d+)?( \(0\))?$/.test(label);

/**
 * Each keeps its colour while it is shown, so that zooming and live updates do not flicker.
 * @param {string[]} labels
 */
export function seriesColours(labels) {
    for (const label of given.keys()) if (!labels.includes(label)) given.delete(label);
    return labels.map((label) => {
        if (label === "[other]") return QUIET;
        if (isIdle(label)) return `${QUIET}33`;
        const used = [...given.values()];
        if (!given.has(label))
            given.set(label, SERIES.find((each) => !used.includes(each)) ?? QUIET);
        return given.get(label) ?? QUIET;
    });
}

/**
 * The timeline's colour for the first of these that it shows.
 * @param {string[]} labels
 */
export const colourOfName = (...labels) => labels.map((label) => given.get(label)).find(Boolean);

/**
 * A module's functions share a hue, so that one sees where a stack passes into a library.
 * @param {{label: string, module: string | null, kind: string, language?: string | null}} box
 */
export function boxColour({ label, module, kind, language }) {
    const colour = language ? LANGUAGES[language].colour : KINDS[kind];
    const [least, range, saturation] = colour ?? KINDS.mark;
    const hue = least + (hash(module ?? "") % range) + (hash(label) % 7);
    // Blues and purples are dark, and the text on them is black.
    const shade = ((hash(label) >>> 8) % 8) + (language ? 8 : 0);
    if (isDark()) return `hsl(${hue} ${saturation * 0.8}% ${58 + shade}%)`;
    return `hsl(${hue} ${saturation}% ${70 + shade}%)`;
}

/**
 * Red where the share has grown, and blue where it has shrunk. The strength goes by its growth
 * against the rest, so that 30% looks the same in a wide box as in a thin one.
 * @param {number} before
 * @param {number} after
 */
export function changeColour(before, after) {
    const mean = (before + after) / 2;
    const growth = Math.abs(after - before) / Math.max(mean * (1 - mean), LEAST_SPREAD);
    const strength = Math.min(growth / FULLEST_GROWTH, 1);
    const lightness = (isDark() ? 74 : 88) - (isDark() ? 14 : 22) * strength;
    const saturation = (isDark() ? 75 : 90) * Math.min(2 * strength, 1);
    return `hsl(${after > before ? 4 : 214} ${saturation}% ${lightness}%)`;
}
