// The call tree. A frame is a run of `order`, and is split into its children only once it is wide
// enough to be drawn, so the work follows what is on the screen, inverted or not.
import { functionOfSite, names, stacks } from "./data.js";
import { remembered, selection, view, weights } from "./view.js";

/**
 * @typedef {object} Frame
 * @property {number} site one of those that it stands for; -1 for the root
 * @property {Frame | null} parent
 * @property {Frame[] | null} children widest first; null until they are needed
 * @property {number} depth
 * @property {number} from in `order`
 * @property {number} to
 * @property {number} now
 * @property {number} base
 * @property {number} left in the same measure as `size`
 * @property {number} size
 */

export const order = new Uint32Array(stacks.count);
const reordered = new Uint32Array(stacks.count);
const childOfStack = new Int32Array(stacks.count);
const childOfFunction = new Int32Array(names.length).fill(-1);

/**
 * The site `depth` steps from the root, or -1.
 * @param {number} stack
 * @param {number} depth
 */
export function siteAt(stack, depth) {
    const start = stacks.starts[stack];
    const end = stacks.starts[stack + 1];
    if (depth > end - start)
        return -1;
    return stacks.frames[view.isInverted ? end - depth : start + depth - 1];
}

/** @param {Frame | null} parent @param {number} site @returns {Frame} */
function newFrame(parent, site) {
    const depth = parent ? parent.depth + 1 : 0;
    return { site, parent, children: null, depth, from: 0, to: 0, now: 0, base: 0, left: 0, size: 0 };
}

/** @param {Frame} frame @param {number} stack */
function addStack(frame, stack) {
    frame.to++;
    frame.now += weights.now[stack];
    frame.base += weights.base[stack];
    frame.size += Math.abs((view.hasBaseWidths ? weights.base : weights.now)[stack]);
}

/** @param {Frame} frame @returns {Frame[]} in the order of `childOfStack`, each counting in `to` */
function findChildren(frame) {
    const children = [];
    for (let at = frame.from; at < frame.to; at++) {
        const stack = order[at];
        const site = siteAt(stack, frame.depth + 1);
        childOfStack[stack] = -1;
        if (site < 0)
            continue;
        const id = functionOfSite[site];
        if (childOfFunction[id] < 0)
            childOfFunction[id] = children.push(newFrame(frame, site)) - 1;
        childOfStack[stack] = childOfFunction[id];
        addStack(children[childOfFunction[id]], stack);
    }
    for (const child of children)
        childOfFunction[functionOfSite[child.site]] = -1;
    return children;
}

/** @param {Frame} frame */
export function childrenOf(frame) {
    if (frame.children)
        return frame.children;
    const children = findChildren(frame);
    frame.children = children.slice().sort((a, b) => b.size - a.size);
    let next = frame.from;
    let left = frame.left;
    for (const child of frame.children) {
        const count = child.to;
        child.from = child.to = next;
        child.left = left;
        next += count;
        left += child.size;
    }
    for (let at = frame.from; at < frame.to; at++) {
        const child = childOfStack[order[at]];
        reordered[child < 0 ? next++ : children[child].to++] = order[at];
    }
    for (let at = frame.from; at < frame.to; at++)
        order[at] = reordered[at];
    return frame.children;
}

export const rootFrame = remembered(() => [selection(), view.isInverted, view.hasBaseWidths], () => {
    const root = newFrame(null, -1);
    for (let stack = 0; stack < stacks.count; stack++) {
        if (weights.now[stack] || weights.base[stack]) {
            order[root.to] = stack;
            addStack(root, stack);
        }
    }
    return root;
});

/** As much of the zoom as exists in this selection. */
export function zoomedFrame() {
    let frame = rootFrame();
    for (const id of view.zoom) {
        const child = childrenOf(frame).find(each => functionOfSite[each.site] === id);
        if (!child || !child.size)
            break;
        frame = child;
    }
    return frame;
}

/** @param {Frame} frame */
export function pathTo(frame) {
    const path = [];
    for (let at = frame; at.parent; at = at.parent)
        path.push(functionOfSite[at.site]);
    return path.reverse();
}

/** @param {Frame} frame */
export function nameOf(frame) {
    return frame.site < 0 ? "all" : names[functionOfSite[frame.site]];
}

/**
 * The sums of a frame's stacks that hold a marked function. Each counts once.
 * @param {Frame} frame @param {Uint8Array} marks
 */
export function sumMarked(frame, marks) {
    const sums = { now: 0, base: 0 };
    for (const stack of order.subarray(frame.from, frame.to)) {
        let at = stacks.starts[stack];
        const end = stacks.starts[stack + 1];
        while (at < end && !marks[functionOfSite[stacks.frames[at]]])
            at++;
        if (at < end) {
            sums.now += weights.now[stack];
            sums.base += weights.base[stack];
        }
    }
    return sums;
}
