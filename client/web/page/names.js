// Function names, shortened and searched for as pmcctl prints them. The server knows their parts.

/** @typedef {{tag: string, bare: string, shorter: string[]}} Forms */

const MOST_KNOWN = 200000;
/** A request's URL must stay short, and a tag tells a name from all others. */
const LONGEST_SENT = 500;
const NARROWEST_BESIDE_TAG = 12;

/** @type {Map<string, Forms>} */
const known = new Map();

/** @param {string[]} texts an answer's `forms` */
export function learnForms(texts) {
    if (known.size > MOST_KNOWN) known.clear();
    for (const text of texts) {
        const [name, tag, bare, ...shorter] = text.split("\n");
        known.set(name, { tag, bare, shorter });
    }
}

/**
 * @param {string} name
 * @param {number} room in letters
 * @param {boolean} [wantsTag] since it would look like another
 * @returns {string}
 */
export function shorten(name, room, wantsTag) {
    if (name.length <= room) return name;
    const { tag, bare, shorter } = known.get(name) ?? { tag: "", bare: name, shorter: [] };
    const hasTag = (wantsTag || name.includes(tag)) && room >= tag.length + NARROWEST_BESIDE_TAG;
    const rest = Math.max(room - (hasTag ? tag.length : 0), 3);
    const head = Math.floor((rest - 2) / 3);
    const cut = `${bare.slice(0, head)}..${bare.slice(head + 2 - rest)}`;
    return (shorter.find((form) => form.length <= rest) ?? cut) + (hasTag ? tag : "");
}

/**
 * Those that would look alike get their tags.
 * @param {string[]} names
 * @param {number} room
 */
export function shortenAll(names, room) {
    /** @type {Map<string, Set<string>>} */
    const meanings = new Map();
    const shown = names.map((name) => shorten(name, room));
    shown.forEach((text, at) => meanings.set(text, new Set(meanings.get(text)).add(names[at])));
    return shown.map((text, at) =>
        (meanings.get(text)?.size ?? 0) > 1 ? shorten(names[at], room, true) : text,
    );
}

/**
 * What the server takes for this function and no other.
 * @param {{name: string, module: string | null, language: string | null}} code
 */
export function referenceTo({ name, module, language }) {
    const typed = known.has(name) ? shorten(name, LONGEST_SENT, true) : name;
    return language && module !== `[${language}]` ? `${typed} (${module})` : typed;
}

/**
 * @param {string} text
 * @param {string[]} parts
 */
function hasInOrder(text, parts) {
    let reached = 0;
    return parts.every((part) => {
        const at = text.indexOf(part, reached);
        reached = at + part.length;
        return at >= 0;
    });
}

/**
 * A test for whether a name has what was typed, in either case. Any text fits a * or a "..".
 * @param {string} typed
 * @returns {(name: string, module?: string | null) => boolean}
 */
export function matcherOf(typed) {
    const wanted = typed
        .trim()
        .toLowerCase()
        .replace(/([ _]\[(k|thread|recursive)\])+$/, "");
    const [tag] = wanted.match(/ \[#[0-9a-f]{12}\]/) ?? [];
    const parts = wanted.split(/\.\.|\*/);
    const hasFile = wanted.includes(" (");
    return (name, module) => {
        const forms = known.get(name);
        if (tag) return forms?.tag === tag || name.includes(tag);
        const whole = hasFile ? `${name} (${module})` : name;
        return [whole, forms?.bare].some((text) => text && hasInOrder(text.toLowerCase(), parts));
    };
}
