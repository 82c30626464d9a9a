// All sensors: those that need someone first, then the others by plant unit.

import { alarmActions } from "./actions.js";
import { written } from "./address.js";
import { ask } from "./ask.js";
import { fill, h } from "./dom.js";
import { NONE, counted, number, sentence } from "./format.js";
import { sensorList } from "./lists.js";
import { alarmLog } from "./log.js";
import { NOT_LIVE, badge, openSensor, panel, residualFigure, residualGauge, sensorLink, table } from "./parts.js";

const GROUPS = { alarm: "In alarm", attention: "Need attention", idle: "Stopped or in maintenance", normal: "Normal" };
const HEADINGS = ["Sensor", "State", ">Estimate", ">Hard sensor", "Unit", "Quality", ">Residual", "Against its limit", "Detail"];

export function overviewPage(refresh) {
  const list = sensorList(GROUPS, refresh);
  const body = h("div.scroll.sensors.cards");
  const log = alarmLog(null, 10);

  function show(data, live, answering) {
    list.show(data, live);
    const rows = byUnit(data.sensors, live);
    // A link stands among the sensors by its urgency, or above its own.
    for (const link of answering ? data.links : []) {
      const before = list.query.link ? 0 : data.sensors.filter((sensor) => isMoreUrgent(sensor.condition, link.condition)).length;
      rows[before] = [linkRow(link, list.query.link), ...(rows[before] ?? [])];
    }
    fill(body, rows.length ? table(HEADINGS, rows.flat()) : h("p.empty", "No sensor matches."));
    if (answering) log.follow(data.agent.revision);
  }

  return {
    tab: "",
    nodes: [
      list.tiles,
      list.units,
      panel([h("h2", "Soft sensors"), ...list.controls], body),
      panel([h("h2", "Latest alarm changes"), h("a.note", { href: "#/alarms?list=log" }, "The whole log")], log.node),
    ],
    ask: (patienceMs) => ask("overview", list.query, patienceMs),
    show,
  };
}

const isMoreUrgent = (sensor, link) => sensor.group === "alarm" && (link.group !== "alarm" || sensor.rank < link.rank);

/** For each sensor its row, after any heading. */
function byUnit(sensors, live) {
  const isCalm = (sensor) => ["idle", "normal"].includes(sensor.condition.group);
  const calm = sensors.filter(isCalm).map((sensor) => sensor.plant_unit);
  // A heading over each single row would only halve what fits on the screen.
  const headed = calm.some((unit, place) => unit != null && unit === calm[place - 1]);
  let above;
  return sensors.map((sensor) => {
    if (!headed || !isCalm(sensor)) return [row(sensor, live, sensor.plant_unit)];
    const title = sensor.plant_unit == null ? "In no plant unit" : `Unit ${sensor.plant_unit}`;
    const heading = title !== above && h("tr.heading", h("th", { colspan: HEADINGS.length, scope: "rowgroup" }, title));
    above = title;
    return [heading, row(sensor, live, null)].filter(Boolean);
  });
}

function linkRow(link, opened) {
  const [href, label] = opened === link.link ? ["#/", "Show all sensors"] : [`#/?${written({ link: link.link })}`, `Show its ${counted(link.count, "sensor")}`];
  return h(
    `tr.link.is-${link.condition.mark}`,
    { "data-key": `link ${link.link}` },
    h(
      "td",
      { colspan: HEADINGS.length },
      h("div.line", badge(link.condition), h("span.message", link.condition.detail), link.count > 0 && h("a", { href }, label), link.state && alarmActions(link, true)),
    ),
  );
}

function row(sensor, live, plantUnit) {
  const result = live ? sensor.result : null;
  const condition = live ? sensor.condition : NOT_LIVE;
  const unit = h("small.on-phone", sensor.unit);
  return h(
    `tr.is-${condition.mark}`,
    { "data-key": sensor.name, onclick: openSensor },
    h("td.name", sensorLink(sensor.name), plantUnit != null && h("span.plant-unit", plantUnit)),
    h("td.state", badge(condition)),
    h("td.number.value.fact", number(result?.value, sensor.span), result?.value != null && unit),
    h("td.number.fact", number(result?.hard, sensor.span)),
    h("td.quiet.off-phone", sensor.unit),
    h(result?.quality === "good" ? "td.quiet.fact" : "td.value.fact", result ? sentence(result.quality) : NONE),
    h("td.number.fact", residualFigure(result?.residual, sensor.span, sensor.held)),
    h("td.off-phone", sensor.hard_sensor && residualGauge(sensor.held ? null : result)),
    h("td.wide", condition.detail && h("div.brief", { title: condition.detail }, condition.detail)),
  );
}
