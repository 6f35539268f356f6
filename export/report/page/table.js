// The functions in the zoomed frame's stacks. In a comparison, their changes.
import { kindColour } from "./colours.js";
import { amountText, functionOfSite, isDiff, names, placeText, plusFor, shareText, sites, stacks } from "./data.js";
import { button, byId, element, fill, press, swatch } from "./dom.js";
import { nameOf, order, zoomedFrame } from "./tree.js";
import { change, found, remembered, selection, view, weights } from "./view.js";

/** @typedef {"name" | "self" | "total"} Column */

const PAGE_OF_ROWS = 60;
const TABLE_DELAY_MS = 30;
/** @type {[Column, string][]} */
const COLUMNS = [["name", "Function"], ["self", isDiff ? "Self change" : "Self"],
    ["total", isDiff ? "Total change" : "Total"]];

const listing = { column: /** @type {Column} */ ("self"), isReversed: false, length: PAGE_OF_ROWS };
const pending = { frame: 0, timer: 0 };

/** @param {import("./tree.js").Frame} frame */
function sumSites(frame) {
    const { frames, starts } = stacks;
    const total = new Float64Array(names.length);
    const siteSelf = new Float64Array(sites.length);
    const siteTotal = new Float64Array(sites.length);
    const lastStack = new Int32Array(names.length).fill(-1);
    for (const stack of order.subarray(frame.from, frame.to)) {
        const value = weights.now[stack] - weights.base[stack];
        const end = starts[stack + 1];
        for (let at = starts[stack]; at < end; at++) {
            const id = functionOfSite[frames[at]];
            siteTotal[frames[at]] += value;
            if (lastStack[id] !== stack) // recursion counts once
                total[id] += value;
            lastStack[id] = stack;
        }
        if (end > starts[stack])
            siteSelf[frames[end - 1]] += value;
    }
    return { total, siteSelf, siteTotal };
}

/** By function: its amounts, and the site of its hottest line, or -1 if it is not there. */
const functionSums = remembered(() => [zoomedFrame()], () => {
    const { total, siteSelf, siteTotal } = sumSites(zoomedFrame());
    const self = new Float64Array(names.length);
    const hottest = new Int32Array(names.length).fill(-1);
    for (let site = 0; site < sites.length; site++) {
        if ((!siteTotal[site] && !siteSelf[site]) || sites[site].kind === "group")
            continue;
        const id = functionOfSite[site];
        const best = hottest[id] < 0 ? site : hottest[id];
        const lead = Math.abs(siteSelf[site]) - Math.abs(siteSelf[best]);
        hottest[id] = (lead || Math.abs(siteTotal[site]) - Math.abs(siteTotal[best])) > 0 ? site : best;
        self[id] += siteSelf[site];
    }
    return { self, total, hottest };
});

function listedFunctions() {
    const { self, total, hottest } = functionSums();
    const marks = found();
    const ids = [...names.keys()].filter(id => hottest[id] >= 0 && (!marks || marks[id]));
    const amounts = listing.column === "self" ? self : total;
    ids.sort(listing.column === "name" ? (a, b) => names[a] < names[b] ? -1 : 1
        : (a, b) => Math.abs(amounts[b]) - Math.abs(amounts[a]) || Math.abs(total[b]) - Math.abs(total[a]));
    return listing.isReversed ? ids.reverse() : ids;
}

/** @param {number} amount */
function amountCell(amount) {
    const whole = isDiff ? selection().base : selection().now;
    const plus = plusFor(isDiff ? amount : 0);
    const cell = element("td", !isDiff || !amount ? "" : amount > 0 ? "more" : "less",
        plus + amountText(amount), " ", element("span", "faint", plus + shareText(amount, whole)));
    cell.style.setProperty("--share", shareText(Math.abs(amount), whole));
    return cell;
}

/** @param {number} id */
function rowElement(id) {
    const { self, total, hottest } = functionSums();
    const site = sites[hottest[id]];
    const place = placeText(site);
    const toggle = button(() => change({ pinned: view.pinned === id ? -1 : id }),
        swatch(kindColour(site.kind)), element("span", "name", names[id]), " ",
        element("span", "faint", place.slice(place.lastIndexOf("/") + 1)));
    toggle.title = `${names[id]}\n${place}`;
    toggle.dataset.id = String(id);
    return element("tr", "", element("td", "", toggle), amountCell(self[id]), amountCell(total[id]));
}

// Rows that stay in place keep the keyboard's focus.
const fillRows = remembered(() => [functionSums(), found(), kindColour("native"), ...Object.values(listing)], () => {
    const rows = listedFunctions();
    fill(byId("table"), rows.slice(0, listing.length).map(rowElement));
    byId("more").hidden = rows.length <= listing.length;
    const zoomed = zoomedFrame();
    const scope = zoomed.parent ? ` in the stacks of ${nameOf(zoomed)}` : "";
    byId("scope").textContent = rows.length + (found() ? " found" : "") + scope;
});

function drawTable() {
    byId("rows").removeAttribute("aria-busy");
    fillRows();
    for (const toggle of byId("table").querySelectorAll("button"))
        press(toggle, toggle.dataset.id === String(view.pinned));
    COLUMNS.forEach(([column], at) => {
        const title = byId("titles").children[at];
        if (column === listing.column)
            title.setAttribute("aria-sort", (column === "name") === listing.isReversed ? "descending" : "ascending");
        else
            title.removeAttribute("aria-sort");
    });
}

/** The table has to visit every frame, so the graph does not wait for it. */
export function drawTableSoon() {
    byId("rows").setAttribute("aria-busy", "true");
    cancelAnimationFrame(pending.frame);
    clearTimeout(pending.timer);
    pending.frame = requestAnimationFrame(() => { pending.timer = setTimeout(drawTable, TABLE_DELAY_MS); });
}

export function setUpTable() {
    const longest = amountText(Math.max(selection().now, selection().base)).length + (isDiff ? 2 : 0);
    byId("titles").style.setProperty("--digits", String(longest));
    fill(byId("titles"), COLUMNS.map(([column, title]) => element("th", "", button(() => {
        listing.isReversed = column === listing.column && !listing.isReversed;
        listing.column = column;
        drawTable();
    }, title))));
    byId("more").addEventListener("click", () => {
        listing.length *= 3;
        drawTable();
    });
}
