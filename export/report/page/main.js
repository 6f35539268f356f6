// The heading and the controls, and what joins the parts.
import { addressOf, followAddress, writeAddress } from "./address.js";
import { KINDS, changeColour, isDark, kindColour } from "./colours.js";
import { allData, amountText, data, groups, isDiff, shareText, sites } from "./data.js";
import { drawDetails, neighbours, setUpDetails } from "./details.js";
import { button, byId, element, fill, press, swatch } from "./dom.js";
import { drawFlame, pickFrame, resetFlame, setUpFlame, totalText } from "./flame.js";
import { drawGroups, setUpGroups } from "./groups.js";
import { drawTableSoon, setUpTable } from "./table.js";
import { drawTimeline, setUpTimeline } from "./timeline.js";
import { hideTooltip } from "./tooltip.js";
import { dropMissingZoom, pathsToMarked, rootFrame, scopeName, sumMarked, zoomedFrame } from "./tree.js";
import { change, highlighted, matcher, onChange, remembered, view, zoomKey } from "./view.js";

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const kindsInUse = new Set(sites.map(site => site.kind));

const matchedText = remembered(() => [zoomedFrame(), highlighted()], () => {
    const marks = highlighted();
    if (!marks || !matcher())
        return marks ? "That is not a regular expression" : "";
    const sums = sumMarked(zoomedFrame(), marks);
    const share = `${amountText(sums.now)} (${shareText(sums.now, zoomedFrame().now)})`;
    return `Matched ${isDiff ? totalText(sums) : share}${scopeName() ? " of the zoom" : ""}`;
});

/** The marked frames, and which of them was gone to last. */
const matches = remembered(() => [rootFrame(), highlighted()], () => {
    const marks = highlighted();
    return { paths: marks ? pathsToMarked(marks) : [], at: -1 };
});

function goToNextMatch() {
    const list = matches();
    list.at = (list.at + 1) % list.paths.length;
    if (list.paths.length)
        change({ [zoomKey()]: list.paths[list.at]() });
    byId("next").textContent = list.paths.length ? `Next frame (${list.at + 1} of ${list.paths.length})` : "No frames";
}

function emptyText() {
    if (rootFrame().size)
        return "";
    if (rootFrame().to)
        return "These stacks have no width on this side; try Widths of the base.";
    return `${view.group < 0 ? "There are" : `${groups[view.group]} has`} no samples in this time.`;
}

function drawLegend() {
    const entries = isDiff
        ? [[changeColour(0, 1), "less"], [changeColour(1, 1), "the same"], [changeColour(1, 0), "more"]]
        : Object.entries(KINDS).filter(([kind, [label]]) => label && kindsInUse.has(kind))
            .map(([kind, [label]]) => [kindColour(kind), label]);
    fill(byId("kinds"), entries.map(([colour, label]) => element("span", "", swatch(colour), label)));
}

function drawAll() {
    if (searchBox.value !== view.search)
        searchBox.value = view.search;
    byId("graph-title").textContent =
        view.root ? `${view.isInverted ? "Callers" : "Callees"} of ${view.root}` : "Flame graph";
    byId("matched").textContent = matchedText();
    byId("empty").textContent = emptyText();
    byId("next").hidden = !highlighted();
    byId("unzoom").toggleAttribute("disabled", !scopeName());
    byId("inspect").hidden = !zoomedFrame().parent || sites[zoomedFrame().site].kind === "group";
    press(byId("regex"), view.isRegex);
    press(byId("invert"), view.isInverted);
    press(byId("base-widths"), view.hasBaseWidths);
    press(byId("dark"), isDark());
    drawLegend();
    drawGroups();
    drawTimeline();
    drawDetails();
    drawFlame();
    drawTableSoon();
}

/** @param {string} gesture */
function showView(gesture) {
    dropMissingZoom();
    if (!neighbours().lines.size)
        view.picked = "";
    byId("next").textContent = "Go to its frames";
    hideTooltip();
    resetFlame();
    drawAll();
    writeAddress(gesture);
}

/** @param {boolean} wantsDark */
function setTheme(wantsDark) {
    document.documentElement.classList.toggle("dark", wantsDark);
    drawAll();
}

function invert() {
    change({ isInverted: !view.isInverted });
}

/** @param {KeyboardEvent} event */
function onShortcut(event) {
    if (event.target === searchBox || event.target === byId("all-groups") ||
        event.ctrlKey || event.metaKey || event.altKey)
        return;
    if (event.key === "/") {
        event.preventDefault();
        searchBox.focus();
        searchBox.select();
    } else if (event.key === "i") {
        invert();
    } else if (event.key === "c") {
        pickFrame();
    } else if (event.key === "n") {
        goToNextMatch();
    } else if (event.key === "Escape" && view.picked) {
        change({ picked: "" });
    }
}

function setUpHeading() {
    document.title = `oldflame: ${data.when}`;
    for (const id of /** @type {const} */ (["when", "amount", "base", "quality"]))
        byId(id).textContent = data[id];
    byId("quality").classList.toggle("doubtful", data.hasDoubts === 1);
    byId("base-widths").hidden = !isDiff;
}

function setUpTypes() {
    fill(byId("types"), (allData.length > 1 ? allData : []).map(each => {
        const toggle = button(() => { location.hash = addressOf(each.type); }, each.type);
        press(toggle, each === data);
        return toggle;
    }));
}

function setUpControls() {
    searchBox.addEventListener("input", () => change({ search: searchBox.value, picked: "" }, "search"));
    searchBox.addEventListener("keydown", event => event.key === "Enter" && goToNextMatch());
    byId("regex").addEventListener("click", () => change({ isRegex: !view.isRegex, picked: "" }));
    byId("next").addEventListener("click", goToNextMatch);
    byId("inspect").addEventListener("click", pickFrame);
    byId("unzoom").addEventListener("click", () => change({ zoom: [], invertedZoom: [], root: "" }));
    byId("invert").addEventListener("click", invert);
    byId("base-widths").addEventListener("click", () => change({ hasBaseWidths: !view.hasBaseWidths }));
    byId("dark").addEventListener("click", () => setTheme(!isDark()));
    document.addEventListener("keydown", onShortcut);
    const preference = matchMedia("(prefers-color-scheme: dark)");
    preference.addEventListener("change", () => setTheme(preference.matches));
    document.documentElement.classList.toggle("dark", preference.matches);
}

setUpHeading();
setUpTypes();
setUpTimeline();
setUpFlame();
setUpTable();
setUpGroups();
setUpDetails();
setUpControls();
onChange(showView);
followAddress();
addEventListener("hashchange", followAddress);
new ResizeObserver(() => requestAnimationFrame(drawAll)).observe(byId("scroller"));
