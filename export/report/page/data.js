// The profile, as html.c wrote it and then unpacked.

/**
 * @typedef {object} Slice
 * @property {number} start Unix time
 * @property {number} end
 * @property {number} seconds the sum of its profiles' lengths
 * @property {number} offset of the host's zone, in seconds
 * @property {number[]} cells pairs: how far on the stack's number is, and its value in quanta
 *
 * @typedef {object} Packed
 * @property {string[]} strings
 * @property {number[]} sites six numbers each: name, file, line, module, kind, whether inlined
 * @property {number[]} stacks each is its group's name, its value in the base, how many sites it
 *     shares with the one before, how many follow, and then those
 * @property {Slice[]} slices
 * @property {{ reason: string, start: number, end: number }[]} triggers
 *
 * @typedef {Packed & Record<"when" | "amount" | "quality" | "base" | "type" | "groupKey" |
 *     "normalization" | "suffix" | "rateSuffix", string> & Record<"divisor" | "decimals" |
 *     "rateDivisor" | "baseScale" | "quantum" | "hasDoubts" | "hasCourse", number>} Data
 *
 * @typedef {object} Site a function and a line in it
 * @property {number} id of the function: its place in `names`
 * @property {string} file
 * @property {number} line
 * @property {string} module
 * @property {string} kind "group" for the frame that stands for a service
 * @property {boolean} isInlined
 */

/**
 * One for each type of value. The address says which is shown.
 * @type {Data[]}
 */
export const allData = Array.from(document.querySelectorAll("script[type='application/json']"),
    block => JSON.parse(block.textContent || ""));

export function addressedData() {
    const type = new URLSearchParams(location.hash.slice(1)).get("type");
    return allData.find(each => each.type === type) || allData[0];
}

export const data = addressedData();
export const isDiff = data.base !== "";
export const names = data.strings.slice();
/** @type {Site[]} */
export const sites = [];
/**
 * The services, or the values of the label that --by named.
 * @type {string[]}
 */
export const groups = [];

function unpackSites() {
    for (let at = 0; at < data.sites.length; at += 6) {
        const [id, file, line, module, kind, inlined] = data.sites.slice(at, at + 6);
        sites.push({
            id, line, file: names[file], module: names[module], kind: names[kind],
            isInlined: inlined === 1,
        });
    }
}

function measureStacks() {
    const packed = data.stacks;
    /** @type {Map<number, number>} */
    const groupByName = new Map();
    let count = 0;
    let frameCount = 0;
    for (let at = 0; at < packed.length; at += 4 + packed[at + 3], count++) {
        if (!groupByName.has(packed[at]))
            groupByName.set(packed[at], groups.push(names[packed[at]]) - 1);
        frameCount += packed[at + 2] + packed[at + 3];
    }
    return { groupByName, count, frameCount };
}

/** Where there are several groups, each stack gets its group as a root frame. */
function unpackStacks() {
    const packed = data.stacks;
    const { groupByName, count, frameCount } = measureStacks();
    const roots = groups.length > 1 ? 1 : 0;
    const firstGroupSite = sites.length;
    for (const name of groups) {
        const id = names.push(name) - 1;
        sites.push({ id, file: "", line: 0, module: "", kind: "group", isInlined: false });
    }
    const frames = new Uint32Array(frameCount + roots * count);
    const starts = new Uint32Array(count + 1);
    const group = new Uint32Array(count);
    const base = new Float64Array(count);
    for (let stack = 0, at = 0, end = 0, last = 0; stack < count; stack++) {
        group[stack] = groupByName.get(packed[at++]) || 0;
        base[stack] = packed[at++] * data.quantum * data.baseScale;
        if (roots)
            frames[end++] = firstGroupSite + group[stack];
        const first = end;
        for (let shared = packed[at++]; shared > 0; shared--)
            frames[end++] = frames[last++];
        for (let own = packed[at++]; own > 0; own--)
            frames[end++] = packed[at++];
        last = first;
        starts[stack + 1] = end;
    }
    return { count, frames, starts, group, base };
}

unpackSites();
/** Stack n is the sites in `frames` from starts[n] to starts[n + 1], root first. */
export const stacks = unpackStacks();
export const functionOfSite = Uint32Array.from(sites, site => site.id);

/** @param {Slice} slice @param {(stack: number, value: number) => void} visit */
export function eachCell({ cells }, visit) {
    for (let at = 0, stack = 0; at < cells.length; at += 2) {
        stack += cells[at];
        visit(stack, cells[at + 1] * data.quantum);
    }
}

/** @param {number} amount */
export function amountText(amount) {
    return (amount / data.divisor).toFixed(data.decimals) + data.suffix;
}

/** @param {number} rate for each second */
export function rateText(rate) {
    return (rate / data.rateDivisor).toFixed(2) + data.rateSuffix;
}

/** @param {number} part @param {number} whole */
export function shareText(part, whole) {
    return `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;
}

/** @param {number} change */
export function plusFor(change) {
    return change > 0 ? "+" : "";
}

/** @param {Site} site */
export function placeText(site) {
    return site.file && site.line ? `${site.file}:${site.line}` : site.file || site.module;
}

/** @param {{ now: number, base: number }} sums */
export function beforeAndAfterText({ now, base }) {
    return `${amountText(base)} → ${amountText(now)}`;
}

/** @param {string} name @returns {number} its id, or -1 */
export function functionNamed(name) {
    return name ? data.strings.indexOf(name) : -1;
}
