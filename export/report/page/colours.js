// Colours of frames and groups, in both themes.
import { names, sites } from "./data.js";

/**
 * The label, hue and saturation of each kind.
 * @type {Record<string, [string, number, number]>}
 */
export const KINDS = {
    native: ["native", 25, 92],
    kernel: ["kernel", 205, 62],
    jvm: ["JVM", 135, 44],
    cpython: ["Python", 262, 62],
    php: ["PHP", 232, 66],
    ruby: ["Ruby", 345, 70],
    perl: ["Perl", 305, 46],
    v8js: ["JavaScript", 56, 78],
    dotnet: [".NET", 284, 58],
    luajit: ["Lua", 90, 52],
    jit: ["JIT", 172, 50],
    none: ["no code", 30, 6],
    group: ["", 30, 14],
};

const GROUP_HUES = [24, 205, 150, 275, 46, 340, 182, 95];
export const COLOURED_GROUPS = GROUP_HUES.length;

export function isDark() {
    return document.documentElement.classList.contains("dark");
}

/** @param {number} hue @param {number} saturation @param {number} lightness in the light theme */
function tint(hue, saturation, lightness) {
    return isDark()
        ? `hsl(${hue}, ${saturation * 0.8}%, ${Math.max(90 - lightness * 0.76, 18)}%)`
        : `hsl(${hue}, ${saturation}%, ${lightness}%)`;
}

/**
 * From -1 to 1, the same for a name wherever it occurs.
 * @param {string} name
 */
function jitterOf(name) {
    let hash = 0;
    for (let at = 0; at < name.length; at++)
        hash = Math.imul(hash ^ name.charCodeAt(at), 0x9e3779b1) >>> 7;
    return hash % 21 / 10 - 1;
}

/** @param {string} kind */
export function kindColour(kind, jitter = 0) {
    const [, hue, saturation] = KINDS[kind];
    return tint(hue + jitter * 11, saturation, (saturation < 20 ? 84 : 73) + jitter * 3);
}

/** @param {number} site or -1 for the root */
export function siteColour(site) {
    return site < 0 ? kindColour("group") : kindColour(sites[site].kind, jitterOf(names[sites[site].id]));
}

/**
 * Red for more and blue for less, the stronger the larger.
 * @param {number} now
 * @param {number} base
 */
export function changeColour(now, base) {
    const strength = Math.min(1, 1.5 * Math.abs(now - base) / (Math.max(Math.abs(now), Math.abs(base)) || 1));
    return tint(now > base ? 4 : 214, 90 * Math.sqrt(strength), 89 - 19 * strength);
}

/** @param {number} rank by size; the smallest share one grey */
export function groupColour(rank) {
    return rank < COLOURED_GROUPS ? `hsl(${GROUP_HUES[rank]}, 68%, ${isDark() ? 54 : 58}%)` : "#999189";
}
