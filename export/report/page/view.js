// What the reader has chosen to see, and what each stack then weighs.
import { data, eachCell, names, stacks } from "./data.js";

export const view = {
    firstSlice: 0,
    lastSlice: data.slices.length - 1,
    group: -1, // the only one shown
    isInverted: false,
    hasBaseWidths: false,
    /**
     * The functions from the root to the frame that fills the width.
     * @type {number[]}
     */
    zoom: [],
    search: "",
    pinned: -1, // a function that was picked in the table
};

/** By stack. The base is scaled to the selected time. */
export const weights = {
    now: new Float64Array(stacks.count),
    base: new Float64Array(stacks.count),
};

/** @type {(() => void)[]} */
const listeners = [];

/** @param {() => void} listener */
export function onChange(listener) {
    listeners.push(listener);
}

/** @param {Partial<typeof view>} changes */
export function change(changes) {
    Object.assign(view, changes);
    for (const listener of listeners)
        listener();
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

/** Brings `weights` up to date, and returns the selection's sums. */
export const selection = remembered(() => [view.firstSlice, view.lastSlice, view.group], () => {
    const sums = { now: 0, base: 0, seconds: 0 };
    weights.now.fill(0);
    for (const slice of data.slices.slice(view.firstSlice, view.lastSlice + 1)) {
        sums.seconds += slice.seconds;
        eachCell(slice, (stack, value) => { weights.now[stack] += value; });
    }
    const share = baseShare(sums.seconds);
    for (let stack = 0; stack < stacks.count; stack++) {
        const isShown = view.group < 0 || stacks.group[stack] === view.group;
        weights.now[stack] = isShown ? weights.now[stack] : 0;
        weights.base[stack] = isShown ? stacks.base[stack] * share : 0;
        sums.now += weights.now[stack];
        sums.base += weights.base[stack];
    }
    return sums;
});

/** @param {string} text @returns {RegExp | null} */
function asRegExp(text) {
    try {
        return new RegExp(text, "i");
    } catch (error) {
        return null; // such as a pasted "(*T).Run", which is still found as text
    }
}

/** By function, 1 if its name matches; null without a search. */
export const found = remembered(() => [view.search], () => {
    const text = view.search.toLowerCase();
    const pattern = asRegExp(view.search);
    return !text ? null : Uint8Array.from(names, name =>
        Number(name.toLowerCase().includes(text) || (pattern !== null && pattern.test(name))));
});

/** The same for what stands out in the graph. */
export const highlighted = remembered(() => [found(), view.pinned], () =>
    view.pinned < 0 ? found() : Uint8Array.from(names, (_, id) => Number(id === view.pinned)));
