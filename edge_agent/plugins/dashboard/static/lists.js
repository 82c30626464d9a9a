// The controls of a long list: filters and paging. The agent filters and sorts, so a page costs the same at any size.

import { address, remember } from "./address.js";
import { fill, h } from "./dom.js";
import { NONE, count, counted } from "./format.js";
import { mark } from "./parts.js";

const GROUPS = ["alarm", "attention", "idle", "normal"];

export function filterInput(value, placeholder, changed) {
  const input = h("input", { type: "search", placeholder, "aria-label": "Filter", maxlength: 200, value });
  input.oninput = () => changed(input.value);
  return input;
}

/** `names` has a tile's label for each of GROUPS. */
export function sensorList(names, refresh) {
  const given = address().query;
  const query = Object.fromEntries(["filter", "state", "unit", "link"].map((name) => [name, given.get(name) ?? ""]));
  query.group = GROUPS.find((group) => group === given.get("group")) ?? "";
  query.page = /^\d{1,6}$/.test(given.get("page")) ? Number(given.get("page")) : 0;
  const choose = (change) => {
    remember(Object.assign(query, { page: 0 }, change));
    refresh();
  };

  const tiles = h("div.tiles.groups");
  const units = h("div.units", { role: "group", "aria-label": "Plant units" });
  const filter = filterInput(query.filter, "Filter by sensor, tag or state", (text) => choose({ filter: text }));
  const state = h("select", { "aria-label": "State", onchange: () => choose({ state: state.value }) });
  const clear = h("button", { hidden: "" }, "Clear filters");
  clear.onclick = () => {
    filter.value = "";
    filter.focus({ preventScroll: true });
    choose({ filter: "", state: "", unit: "", link: "", group: "" });
  };
  const shown = h("span.note");
  // They are never disabled, since a disabled button drops the focus.
  const turn = (label, by, sign) => {
    const button = h("button", { "aria-label": label }, sign);
    button.onclick = () => button.ariaDisabled === "true" || choose({ page: query.page + by });
    return button;
  };
  const [earlier, later] = [turn("Previous page", -1, "‹"), turn("Next page", 1, "›")];

  function show(data, live) {
    const tile = (group, label, amount) =>
      h(
        "button.tile",
        { "data-key": label, "aria-pressed": query.group === group, onclick: () => choose({ group }) },
        h("span.label", label),
        h("span.figure", live && amount > 0 && GROUPS.slice(0, 2).includes(group) && mark(data.marks[group], { besideCount: true }), live ? count(amount) : NONE),
      );
    fill(tiles, tile("", "All sensors", data.all), GROUPS.map((group) => tile(group, names[group], data.counts[group])));

    const unit = ({ name, sensors, mark: kind, label }) =>
      h(
        "button",
        {
          "data-key": `unit ${name}`,
          "aria-pressed": query.unit === name,
          title: sensors && `${counted(sensors, "sensor")}${live ? `; the most urgent: ${label}` : ""}`,
          onclick: () => choose({ unit: query.unit === name ? "" : name }),
        },
        live && kind && kind !== "none" && mark(kind),
        name,
      );
    const unlisted = query.unit && !data.units.some(({ name }) => name === query.unit) && [{ name: query.unit }];
    const listed = [...data.units, ...(unlisted || [])];
    fill(units, listed.length > 0 && [h("span.label", "Plant units"), listed.map(unit)]);

    const states = new Map(live ? data.states : []);
    if (query.state && !states.has(query.state)) states.set(query.state, live ? 0 : null);
    const option = ([value, amount]) => h("option", { "data-key": value, value }, value, amount != null && ` (${count(amount)})`);
    fill(state, h("option", { value: "" }, "Every state"), [...states].map(option));
    if (state.value !== query.state) state.value = query.state;

    const last = data.first + data.sensors.length;
    fill(shown, last > 0 && `${count(data.first + 1)}–${count(last)} of ${count(data.matching)}`);
    query.page = data.first / data.page_rows;
    earlier.ariaDisabled = data.first === 0;
    later.ariaDisabled = last >= data.matching;
    clear.hidden = !Object.entries(query).some(([name, value]) => name !== "page" && value);
  }

  return { query, tiles, units, controls: [filter, state, clear, shown, h("div.buttons", earlier, later)], show };
}
