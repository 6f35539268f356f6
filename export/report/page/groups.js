// The services, or the values of another label: their shares of the selected time, and picking one.
import { COLOURED_GROUPS, groupColour } from "./colours.js";
import { data, eachCell, groups, shareText, stacks } from "./data.js";
import { button, byId, element, fill, press, swatch } from "./dom.js";
import { change, remembered, selection, view } from "./view.js";

const groupList = /** @type {HTMLSelectElement} */ (byId("all-groups"));

export const groupWord = data.groupKey === "service_name" ? "service" : data.groupKey;

/** The largest over all time, largest first. They keep their colours. */
export const namedGroups = (() => {
    const totals = new Float64Array(groups.length);
    for (const slice of data.slices)
        eachCell(slice, (stack, value) => { totals[stacks.group[stack]] += value; });
    return [...groups.keys()].sort((a, b) => totals[b] - totals[a]).slice(0, COLOURED_GROUPS);
})();

/** @param {number} group */
function groupShare(group) {
    const { byGroup } = selection();
    return shareText(byGroup[group], byGroup.reduce((a, b) => a + b, 0));
}

const fillGroupList = remembered(() => [view.firstSlice, view.lastSlice], () => {
    const { byGroup } = selection();
    const total = byGroup.reduce((a, b) => a + b, 0);
    const ranked = [...groups.keys()].sort((a, b) => byGroup[b] - byGroup[a]);
    fill(groupList, [new Option(`All ${groups.length}`, "-1")]);
    for (const group of ranked)
        groupList.append(new Option(`${groups[group]} ${shareText(byGroup[group], total)}`, String(group)));
});

export function drawGroups() {
    [...byId("groups").children].forEach((toggle, rank) => {
        const group = namedGroups[rank];
        press(toggle, group === view.group);
        toggle.children[0].replaceWith(swatch(groupColour(rank)));
        toggle.children[2].textContent = ` ${groupShare(group)}`;
    });
    if (!groupList.hidden) {
        fillGroupList();
        groupList.value = String(view.group);
    }
}

export function setUpGroups() {
    fill(byId("groups"), (groups.length > 1 ? namedGroups : []).map(group => button(
        () => change({ group: view.group === group ? -1 : group }),
        swatch(""), element("bdi", "", groups[group]), element("span", "faint"))));
    groupList.hidden = groups.length <= COLOURED_GROUPS;
    groupList.setAttribute("aria-label", `Show only one ${groupWord}`);
    groupList.addEventListener("change", () => change({ group: Number(groupList.value) }, "group"));
}
