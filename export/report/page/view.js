// What the reader has chosen to see, from which every panel and number derives, and what each stack
// then weighs.
import { data, eachCell, functionNamed, groups, names, stacks } from "./data.js";

/** @typedef {"name" | "self" | "total"} Column */

export const FIRST_VIEW = {
    firstSlice: 0,
    lastSlice: data.slices.length - 1,
    group: -1, // the only one shown
    root: "", // a function from which the graph starts: to its callees, or inverted to its callers
    isInverted: false,
    hasBaseWidths: false,
    // The names on the way to the frame that fills the width, in each direction. Both always apply.
    zoom: /** @type {string[]} */ ([]),
    invertedZoom: /** @type {string[]} */ ([]),
    search: "",
    isRegex: false,
    picked: "", // the function whose details are shown
    column: /** @type {Column} */ ("self"),
    order: 0, // 1 for the largest first and -1 for the reverse; 0 for the largest either way
};

/** @typedef {typeof FIRST_VIEW} View */

export const view = { ...FIRST_VIEW };

/** @param {View} of */
export function zoomKey(of = view) {
    return of.isInverted ? "invertedZoom" : "zoom";
}

/** By stack. The base is scaled to the selected time. */
export const weights = {
    now: new Float64Array(stacks.count),
    base: new Float64Array(stacks.count),
};

/** @type {((gesture: string) => void)[]} */
const listeners = [];

/** @param {(gesture: string) => void} listener */
export function onChange(listener) {
    listeners.push(listener);
}

/**
 * @param {Partial<View>} changes
 * @param {string} gesture changes in a row with the same name are one step of the history
 */
export function change(changes, gesture = "") {
    Object.assign(view, changes);
    for (const listener of listeners)
        listener(gesture);
}

/**
 * Returns a function that works anew only when the values that it depends on have changed.
 * @template T
 * @param {() => unknown[]} inputs
 * @param {() => T} work
 */
export function remembered(inputs, work) {
    /** @type {{ inputs: unknown[], result: T } | undefined} */
    let last;
    return () => {
        const current = inputs();
        if (!last || last.inputs.some((input, at) => input !== current[at]))
            last = { inputs: current, result: work() };
        return last.result;
    };
}

/**
 * The part of the base that matches a part of the time.
 * @param {number} seconds
 */
function baseShare(seconds) {
    if (data.normalization === "length")
        return seconds / data.slices.reduce((sum, slice) => sum + slice.seconds, 0);
    if (data.normalization === "none")
        return 1;
    return weights.now.reduce((a, b) => a + b, 0) / stacks.base.reduce((a, b) => a + b, 0);
}

/** Brings `weights` up to date, and returns the selection's sums, and each group's in that time. */
export const selection = remembered(() => [view.firstSlice, view.lastSlice, view.group], () => {
    const sums = { now: 0, base: 0, seconds: 0, byGroup: new Float64Array(groups.length) };
    weights.now.fill(0);
    for (const slice of data.slices.slice(view.firstSlice, view.lastSlice + 1)) {
        sums.seconds += slice.seconds;
        eachCell(slice, (stack, value) => { weights.now[stack] += value; });
    }
    const share = baseShare(sums.seconds);
    for (let stack = 0; stack < stacks.count; stack++) {
        const isShown = view.group < 0 || stacks.group[stack] === view.group;
        sums.byGroup[stacks.group[stack]] += weights.now[stack];
        weights.now[stack] = isShown ? weights.now[stack] : 0;
        weights.base[stack] = isShown ? stacks.base[stack] * share : 0;
        sums.now += weights.now[stack];
        sums.base += weights.base[stack];
    }
    return sums;
});

/** Null if the search is no valid regular expression. */
export const matcher = remembered(() => [view.search.trim(), view.isRegex], () => {
    const text = view.search.trim();
    try {
        return new RegExp(view.isRegex ? text : text.replace(/[^\w\s]/g, "\\$&"), "i");
    } catch (error) {
        return null;
    }
});

/** By function, 1 if its name matches; null without a search. Services are not functions. */
export const found = remembered(() => [matcher(), view.search.trim()], () => {
    const pattern = matcher();
    return !view.search.trim() ? null : Uint8Array.from(names, (name, id) =>
        Number(id < data.strings.length && pattern !== null && pattern.test(name)));
});

/** The same for what stands out in the graph. */
export const highlighted = remembered(() => [found(), view.picked], () => {
    const picked = functionNamed(view.picked);
    return picked < 0 ? found() : Uint8Array.from(names, (_, id) => Number(id === picked));
});
