// The rate over time, stacked by group, on which a range can be selected. Times are the host's.
import { UNDER_WAY } from "./address.js";
import { COLOURED_GROUPS, groupColour } from "./colours.js";
import { amountText, data, eachCell, groups, rateText, stacks } from "./data.js";
import { beginDrawing, byId, element, swatch, themeColour } from "./dom.js";
import { groupWord, namedGroups } from "./groups.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { change, remembered, selection, view } from "./view.js";

const AXIS_HEIGHT = 18;
const HEADROOM = 6;
const TICK_SPACING = 110;
const DAY = 86400;
const TICK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];

const timeline = /** @type {HTMLCanvasElement} */ (byId("timeline"));
const slices = data.slices;
const allTime = { firstSlice: 0, lastSlice: slices.length - 1 };
const timeStart = slices[0].start;
const timeEnd = Math.max(...slices.map(slice => slice.end));

/** For each slice, the rate of each named group and then of the rest, as far as they are shown. */
const sliceRates = remembered(() => [view.group], () => {
    const rankOf = groups.map((_, group) => namedGroups.indexOf(group));
    return slices.map(slice => {
        const rates = new Float64Array(COLOURED_GROUPS + 1);
        eachCell(slice, (stack, value) => {
            const group = stacks.group[stack];
            if (view.group < 0 || view.group === group)
                rates[rankOf[group] < 0 ? COLOURED_GROUPS : rankOf[group]] += Math.max(value, 0) / slice.seconds;
        });
        return rates;
    });
});

/** Where a selection began, and its end that moves. */
const ends = { anchor: -1, moving: -1 };

/** @param {Float64Array} rates */
function sumOf(rates) {
    return rates.reduce((a, b) => a + b, 0);
}

/**
 * "2026-03-01 03:10:00"
 * @param {number} time
 * @param {number} offset
 */
function localText(time, offset) {
    return new Date(Math.round(time + offset) * 1000).toISOString().slice(0, 19).replace("T", " ");
}

/** @param {number} first @param {number} last */
function rangeText(first, last) {
    const from = localText(slices[first].start, slices[first].offset);
    const to = localText(slices[last].end, slices[last].offset);
    return `${from} to ${to.slice(0, 10) === from.slice(0, 10) ? to.slice(11) : to}`;
}

/** @param {number} time */
function xOfTime(time) {
    return (time - timeStart) / (timeEnd - timeStart) * timeline.clientWidth;
}

/**
 * Its left and right edges.
 * @param {number} slice
 */
function edgesOf(slice) {
    const next = slices[slice + 1];
    const left = Math.min(xOfTime(slices[slice].start), timeline.clientWidth - 2);
    const right = xOfTime(Math.min(slices[slice].end, next ? next.start : Infinity));
    return [Math.round(left), Math.round(Math.max(right, left + 2))];
}

/**
 * The nearest one.
 * @param {MouseEvent} event
 */
function sliceUnder(event) {
    const x = event.clientX - timeline.getBoundingClientRect().left;
    const distances = slices.map((_, slice) => {
        const [left, right] = edgesOf(slice);
        return Math.max(left - x, x - right);
    });
    return distances.indexOf(Math.min(...distances));
}

/** @param {CanvasRenderingContext2D} context @param {number} floor */
function drawTicks(context, floor) {
    const least = (timeEnd - timeStart) * TICK_SPACING / Math.max(timeline.clientWidth, TICK_SPACING);
    const step = TICK_STEPS.find(each => each >= least) || Math.ceil(least / DAY) * DAY;
    const zone = slices[0].offset;
    for (let time = Math.ceil((timeStart + zone) / step) * step - zone; time < timeEnd; time += step) {
        const text = localText(time, (slices.find(slice => slice.end > time) || slices[0]).offset);
        const isDate = step >= DAY || text.endsWith("00:00:00");
        const label = isDate ? text.slice(0, 10) : text.slice(11, step < 60 ? 19 : 16);
        const x = Math.round(xOfTime(time));
        context.fillRect(x, floor, 1, 5);
        if (x + 4 + context.measureText(label).width < timeline.clientWidth)
            context.fillText(label, x + 4, floor + 11);
    }
}

/** @param {CanvasRenderingContext2D} context @param {number} floor */
function drawTriggers(context, floor) {
    context.fillStyle = themeColour("accent");
    for (const { start, end } of data.triggers) {
        const left = Math.round(xOfTime(Math.max(start, timeStart)));
        context.fillRect(left, HEADROOM - 4, Math.max(xOfTime(end) - left, 4), 3);
        context.fillRect(left, HEADROOM - 4, 1, floor - HEADROOM + 4);
    }
}

function drawChart() {
    const context = beginDrawing(timeline);
    const floor = timeline.clientHeight - AXIS_HEIGHT;
    const sums = sliceRates().map(sumOf);
    const peak = Math.max(...sums);
    const busiest = slices[sums.indexOf(peak)];
    byId("peak").textContent = `Peak: ${rateText(peak)} at ${localText(busiest.start, busiest.offset)}, ` +
        `${amountText(peak * busiest.seconds)} in ${Number(busiest.seconds.toFixed(1))} s`;
    context.fillStyle = themeColour("line");
    for (const y of [HEADROOM, floor])
        context.fillRect(0, y, timeline.clientWidth, 1);
    if (!isAllTime()) {
        const [left] = edgesOf(view.firstSlice);
        context.fillRect(left, HEADROOM, edgesOf(view.lastSlice)[1] - left, floor - HEADROOM);
    }
    slices.forEach((_, slice) => {
        const [left, right] = edgesOf(slice);
        context.globalAlpha = slice >= view.firstSlice && slice <= view.lastSlice ? 1 : 0.3;
        let y = floor;
        sliceRates()[slice].forEach((rate, rank) => {
            const height = rate / peak * (floor - HEADROOM);
            context.fillStyle = groupColour(rank);
            context.fillRect(left, y -= height, right - left - (right - left > 6 ? 1 : 0), height);
        });
    });
    context.globalAlpha = 1;
    context.fillStyle = themeColour("faint");
    drawTicks(context, floor);
    drawTriggers(context, floor);
}

function isAllTime() {
    return view.firstSlice === allTime.firstSlice && view.lastSlice === allTime.lastSlice;
}

export function drawTimeline() {
    const [first, last] = [Math.min(ends.anchor, ends.moving), Math.max(ends.anchor, ends.moving)];
    if (first !== view.firstSlice || last !== view.lastSlice) // as after Back
        [ends.anchor, ends.moving] = isAllTime() ? [-1, -1] : [view.firstSlice, view.lastSlice];
    if (!data.hasCourse)
        return;
    const { now, seconds } = selection();
    byId("all-time").hidden = isAllTime();
    byId("range").textContent = isAllTime() ? "Drag to select a time"
        : `${rangeText(view.firstSlice, view.lastSlice)}: ${amountText(now)}, ${rateText(now / seconds)}`;
    drawChart();
}

/** @param {number} slice @param {boolean} extend @param {string} gesture */
function selectSlice(slice, extend, gesture) {
    ends.moving = Math.max(0, Math.min(slice, slices.length - 1));
    ends.anchor = extend && ends.anchor >= 0 ? ends.anchor : ends.moving;
    change({
        firstSlice: Math.min(ends.anchor, ends.moving),
        lastSlice: Math.max(ends.anchor, ends.moving),
    }, gesture);
}

function selectAllTime() {
    ends.anchor = ends.moving = -1;
    change(allTime);
}

/** @param {PointerEvent} event */
function onTimelinePointer(event) {
    const slice = sliceUnder(event);
    if (timeline.hasPointerCapture(event.pointerId) && slice !== ends.moving)
        selectSlice(slice, true, UNDER_WAY);
    /** @type {[Node | string, string][]} */
    const facts = [];
    sliceRates()[slice].forEach((rate, rank) => {
        const name = rank < COLOURED_GROUPS ? groups[namedGroups[rank]] : groups[view.group] || "others";
        if (rate)
            facts.push([element("span", "", swatch(groupColour(rank)), name), rateText(rate)]);
    });
    for (const { reason, start, end } of data.triggers) {
        if (start < slices[slice].end && end > slices[slice].start)
            facts.push(["Triggered by", reason]);
    }
    showTooltip(rangeText(slice, slice), facts, event.clientX, event.clientY);
}

/** @param {KeyboardEvent} event */
function onTimelineKey(event) {
    /** @type {Record<string, number | undefined>} */
    const targets = {
        ArrowLeft: (ends.moving < 0 ? slices.length : ends.moving) - 1,
        ArrowRight: ends.moving + 1,
        Home: 0,
        End: slices.length - 1,
    };
    const target = targets[event.key];
    if (target !== undefined) {
        event.preventDefault();
        selectSlice(target, event.shiftKey, "time");
    } else if (event.key === "Escape") {
        selectAllTime();
    }
}

export function setUpTimeline() {
    const type = data.type === "cpu" ? "CPU" : data.type;
    const hasGroups = groups.length > 1;
    byId("course-title").textContent =
        type + (data.hasCourse ? " over time" : "") + (hasGroups ? ` by ${groupWord}` : "");
    byId("course").hidden = !data.hasCourse && !hasGroups;
    byId("chart").hidden = !data.hasCourse;
    timeline.addEventListener("pointerdown", event => {
        if (event.button !== 0 || event.ctrlKey)
            return;
        timeline.setPointerCapture(event.pointerId);
        selectSlice(sliceUnder(event), event.shiftKey, UNDER_WAY);
    });
    timeline.addEventListener("lostpointercapture", () => change({}));
    timeline.addEventListener("pointermove", onTimelinePointer);
    timeline.addEventListener("pointerleave", hideTooltip);
    timeline.addEventListener("keydown", onTimelineKey);
    byId("all-time").addEventListener("click", selectAllTime);
}
