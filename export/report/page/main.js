// The heading and the controls, and what joins the parts.
import { KINDS, changeColour, isDark, kindColour } from "./colours.js";
import { allData, data, isDiff, sites } from "./data.js";
import { button, byId, element, fill, press, swatch } from "./dom.js";
import { drawFlame, setUpFlame, totalText } from "./flame.js";
import { drawTableSoon, setUpTable } from "./table.js";
import { drawTimeline, setUpTimeline } from "./timeline.js";
import { rootFrame, sumMarked, zoomedFrame } from "./tree.js";
import { change, highlighted, onChange, remembered, view } from "./view.js";

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const kindsInUse = new Set(sites.map(site => site.kind));

const matchedText = remembered(() => [rootFrame(), highlighted()], () => {
    const marks = highlighted();
    return marks ? `Matched ${totalText(sumMarked(rootFrame(), marks))}` : "";
});

function drawLegend() {
    const entries = isDiff
        ? [[changeColour(0, 1), "less"], [changeColour(1, 1), "the same"], [changeColour(1, 0), "more"]]
        : Object.entries(KINDS).filter(([kind, [label]]) => label && kindsInUse.has(kind))
            .map(([kind, [label]]) => [kindColour(kind), label]);
    fill(byId("kinds"), entries.map(([colour, label]) => element("span", "", swatch(colour), label)));
}

function drawAll() {
    byId("matched").textContent = matchedText();
    byId("unzoom").toggleAttribute("disabled", !zoomedFrame().parent);
    press(byId("invert"), view.isInverted);
    press(byId("base-widths"), view.hasBaseWidths);
    press(byId("dark"), isDark());
    drawLegend();
    drawTimeline();
    drawFlame();
    drawTableSoon();
}

/** @param {boolean} wantsDark */
function setTheme(wantsDark) {
    document.documentElement.classList.toggle("dark", wantsDark);
    drawAll();
}

function invert() {
    byId("scroller").scrollTop = 0;
    change({ isInverted: !view.isInverted, zoom: [] });
}

/** @param {KeyboardEvent} event */
function onShortcut(event) {
    if (event.target === searchBox || event.ctrlKey || event.metaKey || event.altKey)
        return;
    if (event.key === "/") {
        event.preventDefault();
        searchBox.focus();
        searchBox.select();
    } else if (event.key === "i") {
        invert();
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
        const toggle = button(() => { location.hash = encodeURIComponent(each.type); }, each.type);
        press(toggle, each === data);
        return toggle;
    }));
    addEventListener("hashchange", () => location.reload());
}

function setUpControls() {
    searchBox.addEventListener("input", () => change({ search: searchBox.value, pinned: -1 }));
    byId("unzoom").addEventListener("click", () => change({ zoom: [] }));
    byId("invert").addEventListener("click", invert);
    byId("base-widths").addEventListener("click", () => change({ hasBaseWidths: !view.hasBaseWidths }));
    byId("dark").addEventListener("click", () => setTheme(!isDark()));
    document.addEventListener("keydown", onShortcut);
    const preference = matchMedia("(prefers-color-scheme: dark)");
    preference.addEventListener("change", () => setTheme(preference.matches));
    setTheme(preference.matches);
}

setUpHeading();
setUpTypes();
setUpTimeline();
setUpFlame();
setUpTable();
setUpControls();
onChange(drawAll);
new ResizeObserver(() => requestAnimationFrame(drawAll)).observe(byId("scroller"));
