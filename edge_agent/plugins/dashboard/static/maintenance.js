// Which instrument to calibrate and which model to retrain, worst first: the live page and its printable report.

import { address, written } from "./address.js";
import { ask, follower } from "./ask.js";
import { fill, h, svg } from "./dom.js";
import { NONE, counted, day, dueInWords, gainInWords, instant, minute, number, percent, sentence, signed } from "./format.js";
import { sensorList } from "./lists.js";
import { NOT_LIVE, badge, openSensor, panel, residualFigure, sensorLink, table } from "./parts.js";

const GROUPS = { alarm: "Act now", attention: "Plan work", idle: "Not judged", normal: "Sound" };
const FILTERS = { unit: "plant unit", group: "group", state: "state", filter: "words" };
const headings = (error) => ["Sensor", "Verdict", `>${error}`, "Error since calibration", "Limit due", "Model health"];
const [WIDTH, HEIGHT] = [132, 34];

export function maintenancePage(refresh) {
  const list = sensorList(GROUPS, refresh);
  const body = h("div.scroll.upkeep.cards");
  const [report, sheet] = [h("a.button", "Report"), h("a.button", { download: "" }, "CSV")];

  function show(data, live) {
    list.show(data, live);
    const query = written({ ...list.query, page: 0 });
    report.href = `#/report${query && `?${query}`}`;
    sheet.href = `api/maintenance.csv?${query}`;
    const rows = data.sensors.map((sensor) => row(sensor, live));
    fill(body, rows.length ? table(headings("Error now"), rows) : h("p.empty", "No sensor matches."));
  }

  return {
    tab: "maintenance",
    name: "Maintenance",
    nodes: [list.tiles, list.units, panel([h("h2", "Worst first"), ...list.controls, h("div.buttons", report, sheet)], body)],
    ask: (patienceMs) => ask("maintenance", list.query, patienceMs),
    show,
  };
}

/** Every row as it was at one time, which it states. It does not change while it is read or printed. */
export function reportPage() {
  const given = address().query;
  const query = Object.fromEntries(Object.keys(FILTERS).map((name) => [name, given.get(name) ?? ""]));
  const title = h("h1", "Maintenance report");
  const about = h("p.about", "Loading…");
  const body = h("div.scroll.upkeep.cards");
  let round = 0;
  const load = follower(
    async () => {
      const { taken, sensors } = await ask("report", query);
      const counts = Object.entries(GROUPS).map(([group, name]) => `${name}: ${sensors.filter((one) => one.condition.group === group).length}`);
      const only = Object.entries(FILTERS).map(([name, word]) => query[name] && `Only the ${word} "${name === "group" ? GROUPS[query.group] : query[name]}". `);
      fill(about, h("b", `As of ${instant(taken)}; not live. `), only, `${counted(sensors.length, "sensor")}. ${counts.join(" · ")}`);
      body.replaceChildren(table(headings("Error"), sensors.map((sensor) => row(sensor, true))));
    },
    () => body.firstChild || fill(about, "The report could not be loaded."),
  );
  const buttons = h("div.buttons.note", h("button", { onclick: () => load(++round) }, "Renew"), h("button", { onclick: () => print() }, "Print"));
  const key = h(
    "p.about.quiet",
    "The error is the hard sensor minus the estimate, filtered. A held error is the last that could be judged. ",
    "Its trend begins at the last calibration, cleaning or change of model; the dashed lines are the drift limit.",
  );
  return {
    tab: "maintenance",
    name: "Maintenance report",
    nodes: [h("section.panel.report", h("div.head", title, buttons), about, body, key)],
    ask: (patienceMs) => ask("agent", {}, patienceMs),
    show({ agent }, _, answering) {
      fill(title, `Maintenance report: ${agent.name}`);
      if (answering) load(round);
    },
  };
}

function row(sensor, live) {
  const { span, unit, wear } = sensor;
  const now = live ? sensor : {};
  const condition = live ? sensor.condition : NOT_LIVE;
  const error = now.error ?? now.held_error;
  const health = [
    now.model_concern && sentence(now.model_concern) !== condition.detail && sentence(now.model_concern),
    now.reference_rmse != null && `RMSE ${number(now.reference_rmse, span)}`,
    now.good_share != null && `Good ${percent(now.good_share)} of the time`,
  ];
  return h(
    `tr.is-${condition.mark}`,
    { "data-key": sensor.sensor, onclick: openSensor },
    h("td.name", sensorLink(sensor.sensor), sensor.plant_unit != null && h("span.plant-unit", sensor.plant_unit), h("small", sensor.hard_sensor)),
    h("td.state.verdict", badge(condition), h("small", condition.detail)),
    h(
      "td.number.fact",
      h("b", residualFigure(error, span, now.error == null), error != null && unit && ` ${unit}`),
      now.gain != null && h("small", gainInWords(now.gain)),
      now.limit != null && h("small", `limit ±${number(now.limit, span)}`),
    ),
    h("td.fact.wear", wear ? h("div", sparkline(wear), wearInWords(wear)) : NONE),
    h("td.fact", now.due ? [h("b", dueInWords(now)), h("small", { title: instant(now.due) }, day(now.due))] : NONE),
    h("td.fact.health", now.model_health ? sentence(now.model_health) : NONE, h("small", health.filter(Boolean).join(". "))),
  );
}

/** Each end has its time, since the last mean may be days old. */
function wearInWords({ times, errors, unit }) {
  const span = 10 * Math.max(...errors.map(Math.abs));
  const end = (place) => h("small", h("b", `${signed(errors.at(place), unit === "%" ? 100 : span)}${unit === "%" ? "" : " "}${unit ?? ""}`), ` ${minute(times.at(place))}`);
  return h("div", end(0), times.length > 1 && end(-1));
}

function sparkline({ times, errors, limit }) {
  const reach = 1.1 * Math.max(limit ?? 0, ...errors.map(Math.abs)) || 1;
  const x = (time) => (3 + ((WIDTH - 6) * (time - times[0])) / (times.at(-1) - times[0] || 1)).toFixed(1);
  const y = (error) => ((HEIGHT / 2) * (1 - error / reach)).toFixed(1);
  const level = (kind, error) => svg("line", { class: kind, x1: 0, x2: WIDTH, y1: y(error), y2: y(error) });
  return svg(
    "svg",
    { class: "spark", width: WIDTH, height: HEIGHT, "aria-hidden": "true" },
    level("zero", 0),
    limit != null && [level("limit", limit), level("limit", -limit)],
    svg("polyline", { points: times.map((time, place) => `${x(time)},${y(errors[place])}`).join(" ") }),
    svg("circle", { cx: x(times.at(-1)), cy: y(errors.at(-1)), r: 2.5 }),
  );
}
