// The view in the page's address, and so in the browser's history.
import { addressedData, allData, data, groups } from "./data.js";
import { FIRST_VIEW, change, view } from "./view.js";

/** Changes with this name leave the address as it is, until the gesture ends. */
export const UNDER_WAY = "under way";
const FROM_ADDRESS = "address";
const TEXTS = /** @type {const} */ (["root", "search", "picked"]);
const SWITCHES = /** @type {const} */ ([["inverted", "isInverted"], ["regex", "isRegex"], ["base", "hasBaseWidths"]]);
const ZOOMS = /** @type {const} */ (["zoom", "invertedZoom"]);

let lastGesture = "";

/** It holds times and names, which mean the same for each type of value. */
export function addressOf(type = data.type) {
    const address = new URLSearchParams(type === allData[0].type ? {} : { type });
    if (view.firstSlice !== FIRST_VIEW.firstSlice || view.lastSlice !== FIRST_VIEW.lastSlice) {
        address.set("from", String(data.slices[view.firstSlice].start));
        address.set("to", String(data.slices[view.lastSlice].end));
    }
    if (view.group >= 0)
        address.set("only", groups[view.group]);
    TEXTS.filter(key => view[key]).forEach(key => address.set(key, view[key]));
    SWITCHES.filter(([, key]) => view[key]).forEach(([name]) => address.set(name, "1"));
    ZOOMS.forEach(key => view[key].forEach(name => address.append(key, name)));
    if (view.column !== FIRST_VIEW.column || view.order)
        address.set("sort", `${view.column}.${view.order}`);
    return `#${address}`;
}

function viewInAddress() {
    const address = new URLSearchParams(location.hash.slice(1));
    const read = { ...FIRST_VIEW };
    const inRange = [...data.slices.keys()].filter(at => {
        const middle = (data.slices[at].start + data.slices[at].end) / 2;
        return middle >= Number(address.get("from")) && middle <= Number(address.get("to"));
    });
    if (inRange.length)
        [read.firstSlice, read.lastSlice] = [inRange[0], inRange[inRange.length - 1]];
    read.group = groups.findIndex(name => name === address.get("only"));
    TEXTS.forEach(key => { read[key] = address.get(key) || ""; });
    SWITCHES.forEach(([name, key]) => { read[key] = address.has(name); });
    ZOOMS.forEach(key => { read[key] = address.getAll(key); });
    const [column, order] = (address.get("sort") || "").split(".");
    read.column = column === "name" || column === "total" ? column : "self";
    read.order = Math.sign(Number(order)) || 0;
    return read;
}

export function followAddress() {
    if (addressedData() === data)
        change(viewInAddress(), FROM_ADDRESS);
    else
        location.reload();
}

/** @param {string} gesture */
export function writeAddress(gesture) {
    const address = addressOf();
    if (gesture !== UNDER_WAY && address !== (location.hash || "#")) {
        const isSameStep = gesture === FROM_ADDRESS || (gesture && gesture === lastGesture);
        history[isSameStep ? "replaceState" : "pushState"](null, "", address);
    }
    lastGesture = gesture;
}
