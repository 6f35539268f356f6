// The flame graph, root at the top. The canvas is as high as its window and scrolls by redrawing.
import { changeColour, siteColour } from "./colours.js";
import {
    amountText, beforeAndAfterText, functionOfSite, isDiff, placeText, plusFor, shareText, sites,
} from "./data.js";
import { beginDrawing, byId, element, fill, themeColour } from "./dom.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { childrenOf, nameOf, order, pathTo, siteAt, zoomedFrame } from "./tree.js";
import { change, highlighted, remembered, selection, view, weights, zoomKey } from "./view.js";

/**
 * @typedef {import("./tree.js").Frame} Frame
 * @typedef {{ frame: Frame, x: number, width: number }} Box
 */

const ROW = 19;
const NARROWEST = 0.6;
const NARROWEST_LABELLED = 30;
const LINES_LISTED = 4;

const flame = /** @type {HTMLCanvasElement} */ (byId("flame"));
const scroller = byId("scroller");
/**
 * Under the pointer, or where the keys have led.
 * @type {Box | undefined}
 */
let cursor;

/** The boxes of each depth, from left to right. */
const boxRows = remembered(() => [zoomedFrame(), flame.clientWidth], () => {
    const zoomed = zoomedFrame();
    const full = flame.clientWidth;
    const scale = full / zoomed.size;
    /** @type {Box[][]} */
    const rows = [];
    for (let frame = /** @type {Frame | null} */ (zoomed); frame; frame = frame.parent)
        rows[frame.depth] = [{ frame, x: 0, width: full }];
    for (;;) {
        const row = [];
        for (const box of rows[rows.length - 1]) {
            for (const frame of childrenOf(box.frame)) {
                if (!(frame.size * scale >= NARROWEST))
                    break;
                row.push({ frame, x: (frame.left - zoomed.left) * scale, width: frame.size * scale });
            }
        }
        if (!row.length)
            return rows;
        rows.push(row);
    }
});

/** @param {CanvasRenderingContext2D} context @param {string} text @param {number} room */
function shortened(context, text, room) {
    let shown = text.slice(0, Math.ceil(room / 2));
    for (let width; shown && (width = context.measureText(shown).width) > room;) {
        const length = Math.min(shown.length - 2, Math.floor(shown.length * room / width) - 1);
        shown = length > 1 ? `${text.slice(0, length)}…` : "";
    }
    return shown;
}

/** @param {Box} box */
function topOf(box) {
    return box.frame.depth * ROW - scroller.scrollTop;
}

export function drawFlame() {
    const rows = boxRows();
    byId("depth").style.height = `${rows.length * ROW}px`;
    flame.style.height = `${scroller.clientHeight}px`;
    const context = beginDrawing(flame);
    const ink = themeColour("text");
    const marks = highlighted();
    const zoomDepth = zoomedFrame().depth;
    const first = Math.floor(scroller.scrollTop / ROW);
    for (const row of rows.slice(first, first + Math.ceil(scroller.clientHeight / ROW) + 1)) {
        const y = topOf(row[0]);
        for (const { frame, x, width } of row) {
            const isFaint = marks ? !marks[functionOfSite[frame.site]] : frame.depth < zoomDepth;
            context.globalAlpha = isFaint ? 0.22 : 1;
            context.fillStyle = isDiff ? changeColour(frame.now, frame.base) : siteColour(frame.site);
            context.fillRect(x, y, width > 3 ? width - 1 : width * 0.75, ROW - 1);
            if (width >= NARROWEST_LABELLED) {
                context.globalAlpha = isFaint ? 0.62 : 1;
                context.fillStyle = ink;
                context.fillText(shortened(context, nameOf(frame), width - 9), x + 4, y + ROW / 2);
            }
        }
    }
    if (cursor && !(rows[cursor.frame.depth] || []).includes(cursor))
        cursor = undefined;
    context.globalAlpha = 1;
    context.strokeStyle = ink;
    if (cursor)
        context.strokeRect(cursor.x + 0.5, topOf(cursor) + 0.5, Math.max(cursor.width - 2, 1), ROW - 2);
    const described = cursor ? cursor.frame : zoomedFrame();
    fill(byId("frame"), [element("bdi", "", nameOf(described)), element("span", "", `: ${totalText(described)}`)]);
}

export function resetFlame() {
    cursor = undefined;
    const top = zoomedFrame().depth * ROW;
    byId("depth").style.height = `${boxRows().length * ROW}px`;
    if (top < scroller.scrollTop || top + 2 * ROW > scroller.scrollTop + scroller.clientHeight)
        scroller.scrollTop = top - 2 * ROW;
}

/** Shows the details of the function under the cursor, or else of the zoomed one. */
export function pickFrame() {
    const frame = cursor ? cursor.frame : zoomedFrame();
    if (frame.site >= 0 && sites[frame.site].kind !== "group")
        change({ picked: nameOf(frame) });
}

/** @param {{ now: number, base: number }} sums */
export function totalText({ now, base }) {
    if (!isDiff)
        return `${amountText(now)} (${shareText(now, selection().now)})`;
    const relative = base && now ? plusFor(now - base) + shareText(now - base, base) : now ? "new" : "gone";
    return beforeAndAfterText({ now, base }) + (base || now ? ` (${relative})` : "");
}

/**
 * The frame's own lines, the hottest first.
 * @param {Frame} frame
 */
function linesOf(frame) {
    /** @type {Map<number, { now: number, base: number }>} */
    const lines = new Map();
    for (let at = frame.from; at < frame.to; at++) {
        const stack = order[at];
        const site = siteAt(stack, frame.depth);
        let sums = lines.get(site);
        if (!sums)
            lines.set(site, sums = { now: 0, base: 0 });
        sums.now += weights.now[stack];
        sums.base += weights.base[stack];
    }
    return [...lines].sort(([, a], [, b]) => Math.abs(b.now - b.base) - Math.abs(a.now - a.base));
}

/** @param {Frame} frame @returns {[string, string][]} */
function factsOf(frame) {
    /** @type {[string, string][]} */
    const facts = [["Total", totalText(frame)]];
    if (frame.site < 0 || sites[frame.site].kind === "group")
        return facts;
    if (!view.isInverted) {
        const self = { now: frame.now, base: frame.base };
        for (const child of childrenOf(frame)) {
            self.now -= child.now;
            self.base -= child.base;
        }
        // Scaling leaves crumbs, which would read as a change of 100%.
        self.base = Math.abs(self.base) < Math.abs(frame.base) * 1e-9 ? 0 : self.base;
        facts.push(["Self", totalText(self)]);
    }
    const site = sites[frame.site];
    if (site.module)
        facts.push(["In", site.module + (site.isInlined ? ", inlined" : "")]);
    const lines = linesOf(frame).filter(([line]) => sites[line].file).slice(0, LINES_LISTED);
    for (const [line, { now, base }] of lines)
        facts.push([plusFor(isDiff ? now - base : 0) + amountText(now - base), placeText(sites[line])]);
    return facts;
}

const cursorFacts = remembered(() => [cursor], () => cursor ? factsOf(cursor.frame) : []);

/** @param {Box | undefined} box @param {number} x of the tooltip @param {number} y */
function pointAt(box, x = 0, y = 0) {
    if (box !== cursor) {
        cursor = box;
        drawFlame();
    }
    flame.style.cursor = box ? "pointer" : "";
    if (box)
        showTooltip(nameOf(box.frame), cursorFacts(), x, y);
    else
        hideTooltip();
}

/** @param {MouseEvent} event */
function boxUnder(event) {
    const { left, top } = flame.getBoundingClientRect();
    const x = event.clientX - left;
    const row = boxRows()[Math.floor((event.clientY - top + scroller.scrollTop) / ROW)] || [];
    return row.find(box => x >= box.x && x < box.x + box.width);
}

/** @param {Box} box */
function moveCursorTo(box) {
    const top = box.frame.depth * ROW;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + ROW - scroller.clientHeight));
    const bounds = flame.getBoundingClientRect();
    pointAt(box, bounds.left + box.x + Math.min(box.width / 2, 160), bounds.top + topOf(box) + ROW / 2);
}

/** @param {string} key @param {Box} from @returns {Box | undefined} undefined for other keys */
function boxAfterKey(key, from) {
    const rows = boxRows();
    const { depth, parent } = from.frame;
    const place = rows[depth].indexOf(from);
    switch (key) {
    case "ArrowLeft":
        return rows[depth][place - 1] || from;
    case "ArrowRight":
        return rows[depth][place + 1] || from;
    case "ArrowUp":
        return (rows[depth - 1] || []).find(box => box.frame === parent) || from;
    case "ArrowDown":
        return (rows[depth + 1] || []).find(box => box.frame.parent === from.frame) || from;
    case "Enter":
    case " ":
        change({ [zoomKey()]: pathTo(from.frame) });
        return boxRows()[depth][0];
    case "Escape":
        change({ zoom: [], invertedZoom: [], root: "" });
        return boxRows()[0][0];
    default:
        return undefined;
    }
}

export function setUpFlame() {
    flame.addEventListener("pointermove", event => pointAt(boxUnder(event), event.clientX, event.clientY));
    flame.addEventListener("pointerleave", () => pointAt(undefined));
    document.addEventListener("pointerdown", event => event.target === flame || pointAt(undefined));
    flame.addEventListener("blur", () => pointAt(undefined));
    flame.addEventListener("click", event => {
        const box = boxUnder(event);
        if (!box)
            return;
        change({ [zoomKey()]: pathTo(box.frame) });
        pointAt(boxUnder(event), event.clientX, event.clientY);
    });
    flame.addEventListener("keydown", event => {
        const box = boxAfterKey(event.key, cursor || boxRows()[zoomedFrame().depth][0]);
        if (box) {
            event.preventDefault();
            moveCursorTo(box);
        }
    });
    scroller.addEventListener("scroll", drawFlame);
    flame.addEventListener("wheel", () => pointAt(undefined), { passive: true });
    addEventListener("scroll", () => flame.matches(":focus-visible") || pointAt(undefined));
}
