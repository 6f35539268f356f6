// The call tree. A frame is a run of `order`, and is split into its children only once it is wide
// enough to be drawn, so the work follows what is on the screen, inverted or not.
import { functionNamed, functionOfSite, names, stacks } from "./data.js";
import { remembered, selection, view, weights, zoomKey } from "./view.js";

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

// For each stack, where in `stacks.frames` the graph starts, going outwards or inwards.
const outermost = new Int32Array(stacks.count);
const innermost = new Int32Array(stacks.count);

/** Leaves `outermost` above `innermost` for a stack that lacks the function to start from. */
const findStarts = remembered(() => [view.root], () => {
    const root = functionNamed(view.root);
    for (let stack = 0; stack < stacks.count; stack++) {
        let [first, last] = [stacks.starts[stack], stacks.starts[stack + 1] - 1];
        while (root >= 0 && first <= last && functionOfSite[stacks.frames[first]] !== root)
            first++;
        while (root >= 0 && first <= last && functionOfSite[stacks.frames[last]] !== root)
            last--;
        outermost[stack] = first;
        innermost[stack] = last;
    }
    return root;
});

/**
 * The site `depth` steps from the root, or -1.
 * @param {number} stack
 * @param {number} depth
 */
export function siteAt(stack, depth, isInverted = view.isInverted) {
    const at = isInverted ? innermost[stack] - depth + 1 : outermost[stack] + depth - 1;
    return at >= stacks.starts[stack] && at < stacks.starts[stack + 1] ? stacks.frames[at] : -1;
}

/** The zoom that was made in the other direction, which limits the stacks of this one. */
function otherZoom() {
    return view.isInverted ? view.zoom : view.invertedZoom;
}

/** @param {number} stack @param {string[]} path in the other direction */
function follows(stack, path) {
    return path.every((name, at) => names[functionOfSite[siteAt(stack, at + 1, !view.isInverted)]] === name);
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

const rootInputs = () => [selection(), findStarts(), view.isInverted, view.hasBaseWidths, otherZoom().join("\n")];

export const rootFrame = remembered(rootInputs, () => {
    const root = newFrame(null, -1);
    const [path, takesAll] = [otherZoom(), findStarts() < 0];
    for (let stack = 0; stack < stacks.count; stack++) {
        const isThere = takesAll || outermost[stack] <= innermost[stack];
        if ((weights.now[stack] || weights.base[stack]) && isThere && follows(stack, path)) {
            order[root.to] = stack;
            addStack(root, stack);
        }
    }
    return root;
});

/** As much of the zoom as exists in this selection. */
export function zoomedFrame() {
    let frame = rootFrame();
    for (const name of view[zoomKey()]) {
        const child = childrenOf(frame).find(each => nameOf(each) === name);
        if (!child || !child.size)
            break;
        frame = child;
    }
    return frame;
}

/** Cuts from the view what this selection lacks, so that it does not come back unasked. */
export function dropMissingZoom() {
    const other = view.isInverted ? "zoom" : "invertedZoom";
    while (!rootFrame().to && view[other].length)
        view[other] = view[other].slice(0, view[other].length >> 1);
    if (findStarts() < 0 || !rootFrame().to)
        view.root = "";
    view[zoomKey()] = pathTo(zoomedFrame());
}

/** @param {Frame} frame */
export function pathTo(frame) {
    const path = [];
    for (let at = frame; at.parent; at = at.parent)
        path.push(nameOf(at));
    return path.reverse();
}

/** The function or service to whose stacks the view is limited, or "". */
export function scopeName() {
    return view[zoomKey()].slice(-1)[0] || otherZoom().slice(-1)[0] || view.root;
}

/** @param {Frame} frame */
export function nameOf(frame) {
    const [scope] = otherZoom().slice(-1);
    return frame.site >= 0 ? names[functionOfSite[frame.site]] : scope ? `all in ${scope}` : "all";
}

/**
 * For each marked frame that lies under no other such, the widest first, a function that gives its path.
 * @param {Uint8Array} marks
 */
export function pathsToMarked(marks) {
    const root = rootFrame();
    /** @type {Map<number, { stack: number, depth: number, size: number }>} */
    const places = new Map();
    for (const stack of order.subarray(root.from, root.to)) {
        let [depth, site, hash] = [0, 0, 0];
        do {
            site = siteAt(stack, ++depth);
            hash = (hash * 1000003 + functionOfSite[site] + 1) % 8589934583;
        } while (site >= 0 && !marks[functionOfSite[site]]);
        const size = Math.abs((view.hasBaseWidths ? weights.base : weights.now)[stack]);
        if (site >= 0 && size)
            places.set(hash, { stack, depth, size: size + (places.get(hash) || { size: 0 }).size });
    }
    return [...places.values()].sort((a, b) => b.size - a.size || a.stack - b.stack).map(({ stack, depth }) =>
        () => Array.from({ length: depth }, (_, at) => names[functionOfSite[siteAt(stack, at + 1)]]));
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
