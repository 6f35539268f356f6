// The functions in the zoomed frame's stacks. In a comparison, their changes.
import { kindColour } from "./colours.js";
import {
    amountText, beforeAndAfterText, functionOfSite, isDiff, names, placeText, plusFor, shareText, sites, stacks,
} from "./data.js";
import { button, byId, element, fill, press, swatch } from "./dom.js";
import { order, scopeName, zoomedFrame } from "./tree.js";
import { change, found, remembered, selection, view, weights } from "./view.js";

/** @typedef {import("./view.js").Column} Column */

const PAGE_OF_ROWS = 60;
const TABLE_DELAY_MS = 30;
/** @type {[Column, string][]} */
const COLUMNS = [["name", "Function"], ["self", isDiff ? "Self change" : "Self"],
    ["total", isDiff ? "Total change" : "Total"]];

const pending = { frame: 0, timer: 0 };

/** @param {Uint32Array} listed stacks @param {Float64Array} values by stack */
function sumSide(listed, values) {
    const { frames, starts } = stacks;
    const [self, total] = [new Float64Array(names.length), new Float64Array(names.length)];
    const [siteSelf, siteTotal] = [new Float64Array(sites.length), new Float64Array(sites.length)];
    const lastStack = new Int32Array(names.length).fill(-1);
    for (const stack of listed) {
        const value = values[stack];
        const end = starts[stack + 1];
        if (!value || end === starts[stack])
            continue;
        for (let at = starts[stack]; at < end; at++) {
            const id = functionOfSite[frames[at]];
            siteTotal[frames[at]] += value;
            if (lastStack[id] !== stack) // recursion counts once
                total[id] += value;
            lastStack[id] = stack;
        }
        siteSelf[frames[end - 1]] += value;
        self[functionOfSite[frames[end - 1]]] += value;
    }
    return { self, total, siteSelf, siteTotal };
}

/** By function: its amounts on each side, and the site of its hottest line, or -1 if it is not there. */
const functionSums = remembered(() => [zoomedFrame()], () => {
    const listed = order.subarray(zoomedFrame().from, zoomedFrame().to);
    const [now, base] = [sumSide(listed, weights.now), sumSide(listed, weights.base)];
    /** @param {"siteSelf" | "siteTotal"} key @param {number} site @param {number} other */
    const lead = (key, site, other) =>
        Math.abs(now[key][site] - base[key][site]) - Math.abs(now[key][other] - base[key][other]);
    const hottest = new Int32Array(names.length).fill(-1);
    for (let site = 0; site < sites.length; site++) {
        const best = hottest[functionOfSite[site]];
        if ((now.siteTotal[site] || base.siteTotal[site]) && sites[site].kind !== "group" &&
            (best < 0 || (lead("siteSelf", site, best) || lead("siteTotal", site, best)) > 0))
            hottest[functionOfSite[site]] = site;
    }
    return { now, base, hottest };
});

const listedFunctions = remembered(() => [functionSums(), found(), view.column, view.order], () => {
    const { now, base, hottest } = functionSums();
    const marks = found();
    const ids = [...names.keys()].filter(id => hottest[id] >= 0 && (!marks || marks[id]));
    /** @param {"self" | "total"} key @param {number} id */
    const rank = (key, id) => view.order * (now[key][id] - base[key][id]) || Math.abs(now[key][id] - base[key][id]);
    const { column } = view;
    return ids.sort(column === "name" ? (a, b) => (names[a] < names[b] ? -1 : 1) * (view.order || 1)
        : (a, b) => rank(column, b) - rank(column, a) || rank("total", b) - rank("total", a));
});

function wholeOfShares() {
    return isDiff ? selection().base : selection().now;
}

/** @param {number} now @param {number} base */
function amountCell(now, base) {
    const amount = now - base;
    const plus = plusFor(isDiff ? amount : 0);
    const figures = element("div", !isDiff || !amount ? "" : amount > 0 ? "more" : "less",
        plus + amountText(amount), " ", element("span", "faint share", plus + shareText(amount, wholeOfShares())));
    const cell = element("td", "", figures);
    if (isDiff)
        cell.append(element("div", "faint sides", beforeAndAfterText({ now, base })));
    cell.style.setProperty("--share", shareText(Math.abs(amount), wholeOfShares()));
    return cell;
}

/** @param {number} id */
function rowElement(id) {
    const { now, base, hottest } = functionSums();
    const site = sites[hottest[id]];
    const place = placeText(site);
    const fate = !isDiff ? "" : !base.total[id] ? "new" : !now.total[id] ? "gone" : "";
    const toggle = button(() => change({ picked: view.picked === names[id] ? "" : names[id] }),
        swatch(kindColour(site.kind)), element("bdi", "name", names[id]), " ",
        ...fate ? [element("span", `fate ${fate}`, fate), " "] : [],
        element("bdi", "faint", place.slice(place.lastIndexOf("/") + 1)));
    toggle.title = `${names[id]}\n${place}`;
    toggle.dataset.id = String(id);
    return element("tr", "", element("td", "", toggle),
        amountCell(now.self[id], base.self[id]), amountCell(now.total[id], base.total[id]));
}

/** @param {number} count */
function showRows(count) {
    const rows = listedFunctions();
    byId("table").append(...rows.slice(byId("table").children.length, count).map(rowElement));
    byId("more").hidden = rows.length <= count;
}

// Rows that stay in place keep the keyboard's focus.
const fillRows = remembered(() => [listedFunctions(), kindColour("native")], () => {
    fill(byId("table"), []);
    showRows(PAGE_OF_ROWS);
    byId("rows").scrollTop = 0;
    byId("scope").textContent =
        listedFunctions().length + (found() ? " found" : "") + (scopeName() ? ` in the stacks of ${scopeName()}` : "");
    byId("whole").textContent =
        `Shares are of ${isDiff ? "the base's" : "the selected"} ${amountText(wholeOfShares())}.`;
});

function drawTable() {
    byId("rows").removeAttribute("aria-busy");
    fillRows();
    for (const toggle of byId("table").querySelectorAll("button"))
        press(toggle, names[Number(toggle.dataset.id)] === view.picked);
    COLUMNS.forEach(([column], at) => {
        const title = byId("titles").children[at];
        const direction = (column === "name") === view.order < 0 ? "descending" : "ascending";
        if (column === view.column)
            title.setAttribute("aria-sort", isDiff && !view.order ? "other" : direction);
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

/** @param {Column} column */
function sortBy(column) {
    // A comparison starts with the largest change either way, and then sorts by growth.
    const before = view.order || Number(!isDiff);
    change({ column, order: column === view.column && before > 0 ? -1 : 1 });
}

export function setUpTable() {
    const longest = amountText(Math.max(selection().now, selection().base)).length + (isDiff ? 2 : 0);
    byId("titles").style.setProperty("--digits", String(longest));
    fill(byId("titles"), COLUMNS.map(([column, title]) => element("th", "", button(() => sortBy(column), title))));
    byId("more").addEventListener("click", () => {
        showRows(3 * byId("table").children.length);
        drawTable();
    });
}
