// The functions in the zoomed frame's stacks. In a comparison, their changes.
import { kindColour } from "./colours.js";
import { amountText, functionOfSite, isDiff, names, placeText, plusFor, shareText, sites, stacks } from "./data.js";
import { button, byId, element, fill, press, swatch } from "./dom.js";
import { nameOf, order, zoomedFrame } from "./tree.js";
import { change, found, remembered, selection, view, weights } from "./view.js";

/**
 * @typedef {{ id: number, site: number, name: string, self: number, total: number }} Row
 * @typedef {"name" | "self" | "total"} Column
 */

const PAGE_OF_ROWS = 60;
/** @type {[Column, string][]} */
const COLUMNS = [["name", "Function"], ["self", isDiff ? "Self change" : "Self"],
    ["total", isDiff ? "Total change" : "Total"]];

const listing = { column: /** @type {Column} */ ("self"), isReversed: false, length: PAGE_OF_ROWS };

/** @param {import("./tree.js").Frame} frame */
function sumFunctions(frame) {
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

/** Each row's site is its hottest line. */
const functionRows = remembered(() => [zoomedFrame()], () => {
    const { total, siteSelf, siteTotal } = sumFunctions(zoomedFrame());
    /** @type {Map<number, Row>} */
    const rows = new Map();
    sites.forEach(({ id, kind }, site) => {
        if (kind === "group" || (!siteTotal[site] && !siteSelf[site]))
            return;
        const row = rows.get(id) || { id, site, name: names[id], self: 0, total: total[id] };
        row.self += siteSelf[site];
        const lead = Math.abs(siteSelf[site]) - Math.abs(siteSelf[row.site]);
        if ((lead || Math.abs(siteTotal[site]) - Math.abs(siteTotal[row.site])) > 0)
            row.site = site;
        rows.set(id, row);
    });
    return [...rows.values()];
});

/** @param {Row} a @param {Row} b */
function compareRows(a, b) {
    const { column, isReversed } = listing;
    const difference = column === "name" ? (a.name < b.name ? -1 : 1)
        : Math.abs(b[column]) - Math.abs(a[column]) || Math.abs(b.total) - Math.abs(a.total);
    return isReversed ? -difference : difference;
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

/** @param {Row} row */
function rowElement(row) {
    const site = sites[row.site];
    const place = placeText(site);
    const toggle = button(() => change({ pinned: view.pinned === row.id ? -1 : row.id }),
        swatch(kindColour(site.kind)), element("span", "name", row.name), " ",
        element("span", "faint", place.slice(place.lastIndexOf("/") + 1)));
    toggle.title = `${row.name}\n${place}`;
    toggle.dataset.id = String(row.id);
    return element("tr", "", element("td", "", toggle), amountCell(row.self), amountCell(row.total));
}

// Rows that stay in place keep the keyboard's focus.
const fillRows = remembered(() => [functionRows(), found(), kindColour("native"), ...Object.values(listing)], () => {
    const marks = found();
    const rows = functionRows().filter(row => !marks || marks[row.id]).sort(compareRows);
    fill(byId("table"), rows.slice(0, listing.length).map(rowElement));
    byId("more").hidden = rows.length <= listing.length;
    const zoomed = zoomedFrame();
    const scope = zoomed.parent ? ` in the stacks of ${nameOf(zoomed)}` : "";
    byId("scope").textContent = rows.length + (marks ? " found" : "") + scope;
});

export function drawTable() {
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
