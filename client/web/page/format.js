// Numbers and times as people read them.

/** @param {number} value */
export const count = (value) => Math.round(value).toLocaleString("en-US");

/** @param {number} value */
export const short = (value) =>
    value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} share from 0 to 1 */
export function percent(share) {
    if (share > 0 && share < 0.0001) return "<0.01%";
    return `${(100 * share).toFixed(share > 0 && share < 0.001 ? 2 : 1)}%`;
}

/** @param {number} ms */
export function duration(ms) {
    if (ms < 1) return ms ? `${Math.round(ms * 1000)} µs` : "0";
    if (ms < 1000) return `${ms.toFixed(ms < 100 ? 1 : 0)} ms`;
    if (ms < 120e3) return `${(ms / 1000).toFixed(2)} s`;
    if (ms < 7200e3) return `${(ms / 60e3).toFixed(1)} min`;
    return ms < 172800e3 ? `${(ms / 3600e3).toFixed(1)} h` : `${(ms / 86400e3).toFixed(1)} days`;
}

/** @param {number} value */
function bytes(value) {
    const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
    const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
    return `${(value / 1024 ** power).toFixed(power ? 1 : 0)} ${unit}`;
}

/**
 * @param {number} value
 * @param {string} unit
 */
export const weight = (value, unit) =>
    unit === "nanoseconds" ? duration(value / 1e6) : unit === "bytes" ? bytes(value) : count(value);

/** @param {number[]} values */
export const sum = (values) => values.reduce((a, b) => a + b, 0);
