// The box of details beside the pointer or the keyboard's cursor.
import { byId, element, fill } from "./dom.js";

const tooltip = byId("tooltip");

/**
 * @param {string} title
 * @param {[Node | string, string][]} facts
 * @param {number} x in the window
 * @param {number} y
 */
export function showTooltip(title, facts, x, y) {
    const list = element("dl", "");
    for (const [term, value] of facts)
        list.append(element("dt", "", term), element("dd", "", value));
    fill(tooltip, [element("div", "name", title), list]);
    tooltip.hidden = false;
    tooltip.style.left = "0";
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const room = document.documentElement.clientWidth - width - 8;
    tooltip.style.left = `${Math.max(0, Math.min(x + 14, room))}px`;
    tooltip.style.top = `${y + 18 + height < innerHeight ? y + 18 : Math.max(0, y - height - 14)}px`;
}

export function hideTooltip() {
    tooltip.hidden = true;
}
