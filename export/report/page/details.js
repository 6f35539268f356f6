// The picked function up close: its whole name, its callers, its callees and its lines.
import {
    amountText, beforeAndAfterText, functionNamed, functionOfSite, isDiff, names, placeText, sites, stacks,
} from "./data.js";
import { button, byId, element, fill } from "./dom.js";
import { order, zoomedFrame } from "./tree.js";
import { change, remembered, view, weights } from "./view.js";

const MOST_LISTED = 12;

/** @typedef {Map<number, { now: number, base: number, lastStack: number }>} Sums */

/** @param {Sums} sums @param {number} key @param {number} stack counts once, however it recurses */
function addOnce(sums, key, stack) {
    const sum = sums.get(key) || { now: 0, base: 0, lastStack: -1 };
    if (sum.lastStack !== stack)
        sums.set(key, { now: sum.now + weights.now[stack], base: sum.base + weights.base[stack], lastStack: stack });
}

/** In the zoomed frame's stacks. Callers and callees are by function, and lines by site. */
export const neighbours = remembered(() => [zoomedFrame(), view.picked], () => {
    const id = functionNamed(view.picked);
    const { frames, starts } = stacks;
    /** @type {Record<"callers" | "callees" | "lines", Sums>} */
    const all = { callers: new Map(), callees: new Map(), lines: new Map() };
    for (const stack of id < 0 ? [] : order.subarray(zoomedFrame().from, zoomedFrame().to)) {
        for (let at = starts[stack]; at < starts[stack + 1]; at++) {
            if (functionOfSite[frames[at]] !== id)
                continue;
            addOnce(all.lines, frames[at], stack);
            if (at > starts[stack] && sites[frames[at - 1]].kind !== "group")
                addOnce(all.callers, functionOfSite[frames[at - 1]], stack);
            if (at + 1 < starts[stack + 1])
                addOnce(all.callees, functionOfSite[frames[at + 1]], stack);
        }
    }
    return all;
});

/** @param {string} id @param {Sums} sums @param {(key: number) => Node} labelOf */
function fillList(id, sums, labelOf) {
    const ranked = [...sums].sort(([, a], [, b]) => Math.abs(b.now - b.base) - Math.abs(a.now - a.base));
    const items = ranked.slice(0, MOST_LISTED).map(([key, sum]) => element("li", "", labelOf(key),
        element("span", "amount", isDiff ? beforeAndAfterText(sum) : amountText(sum.now))));
    if (ranked.length !== items.length || !items.length)
        items.push(element("li", "faint", items.length ? `and ${ranked.length - items.length} more` : "none"));
    fill(byId(id), items);
}

/** @param {number} id */
function linkTo(id) {
    return button(() => {
        change({ picked: names[id] });
        byId("picked").focus();
    }, names[id]);
}

export const drawDetails = remembered(() => [neighbours()], () => {
    byId("details").hidden = !view.picked;
    byId("details").scrollTop = 0;
    byId("picked").textContent = view.picked;
    fillList("callers", neighbours().callers, linkTo);
    fillList("callees", neighbours().callees, linkTo);
    fillList("lines", neighbours().lines, site => element("bdi", "", placeText(sites[site]) || "unknown"));
});

export function setUpDetails() {
    for (const [id, isInverted] of /** @type {const} */ ([["graph-callers", true], ["graph-callees", false]])) {
        byId(id).addEventListener("click", () => {
            change({ root: view.picked, isInverted, zoom: [], invertedZoom: [], picked: "" });
            byId("flame").focus();
        });
    }
    byId("unpick").addEventListener("click", () => change({ picked: "" }));
}
