// One sensor: its alarms, its values, its trends, its inputs and its model.

import { alarmActions, sensorActions } from "./actions.js";
import { ask, follower } from "./ask.js";
import { fill, h } from "./dom.js";
import { NONE, day, dueInWords, duration, gainInWords, instant, lately, minute, number, percent, sentence } from "./format.js";
import { alarmLog } from "./log.js";
import { NOT_LIVE, badge, gauge, mark, panel, residualFigure, residualGauge, table } from "./parts.js";
import { trendPanel } from "./trend.js";

const STATES = { active: "Not acknowledged", acknowledged: "Acknowledged", returned: "Not acknowledged" };
const DRIFT = { ok: "No drift", alarm: "Drift alarm", suspended: "Not judged now" };
const SOURCES = { hard: "hard sensor", estimate: "estimate", corrected: "corrected value" };

export function sensorPage(name) {
  const title = h("div.title");
  const alarms = h("div.alarms");
  const actions = h("div.actions");
  const values = h("div.tiles.values");
  const upkeep = h("div.tiles.values");
  const inputs = h("div.scroll.inputs", { tabindex: 0, role: "group", "aria-label": "Inputs" });
  const card = h("div.card");
  const trend = trendPanel(name);
  const log = alarmLog(name);
  const followCard = follower(
    async () => fill(card, cardParts(await ask("card", { sensor: name }))),
    () => fill(card, h("p.empty", "The model's card could not be loaded.")),
  );

  function show(sensor, live, answering) {
    const result = live ? sensor.result : null;
    const condition = live ? sensor.condition : NOT_LIVE;
    const facts = [result && `NE 107: ${sentence(result.health)}`, `Every ${duration(sensor.period_ms)}`, `Model\u00a0${sensor.model}`];
    const why = result?.reason ?? (!sensor.alarms.length && condition.detail); // An alarm has its own line.
    fill(title, h("h1", name), unitLink(sensor.plant_unit), badge(condition), h("span.reason", why), h("span.note", facts.filter(Boolean).join("  ·  ")));
    fill(alarms, sensor.alarms.map((alarm) => alarmLine(alarm, answering, sensor.agent.now)));
    fill(actions, sensorActions(sensor, answering));
    [values, upkeep].forEach((row, place) => fill(row, tiles(sensor, result)[place]));
    fill(inputs, table(["Tag", ">Value", "", "Trained on", "State"], sensor.inputs.map((one) => inputRow(one, live))));
    trend.show(sensor, live, answering);
    if (answering) {
      log.follow(sensor.agent.revision);
      followCard(sensor.model);
    }
  }

  return {
    name,
    nodes: [
      title,
      alarms,
      actions,
      values,
      h("div.columns", trend.node, panel(h("h2", "Inputs"), inputs)),
      upkeep,
      panel([h("h2", "Alarm log"), h("span.note", "Newest first")], log.node),
      panel(h("h2", "Model card"), card),
    ],
    ask: (patienceMs) => ask("sensor", { sensor: name }, patienceMs),
    close: trend.close,
    show,
  };
}

const unitLink = (unit) => unit != null && h("a.quiet", { href: `#/?${new URLSearchParams({ unit })}` }, `Unit ${unit}`);

function alarmLine(alarm, current, now) {
  const state = alarm.shelved_until ? `Until ${instant(alarm.shelved_until)}` : STATES[alarm.state];
  const when = [!current && "Last known", alarm.link && `Connection ${alarm.link} lost`, alarm.raised && `Raised ${lately(alarm.raised, now)}`, state];
  return h(
    `p.is-${alarm.condition.mark}`,
    { "data-key": alarm.cause },
    mark(alarm.condition.mark),
    h("b", alarm.condition.label),
    h("span.message", alarm.condition.detail),
    h("span.note", when.filter(Boolean).join("  ·  ")),
    alarmActions(alarm, current),
  );
}

/** Two rows: the values, and what maintenance needs. Each is full with or without a hard sensor. */
function tiles(sensor, result) {
  const { span, unit, held } = sensor;
  const amount = (value) => [number(value, span), value != null && h("small", unit)];
  const word = (text) => h("span.word", text ?? NONE);
  const doubt = (quality) => quality && quality !== "good" && mark(quality === "bad" ? "bad" : "doubt");
  const tile = (id, label, figure, foot) =>
    h("div.tile", { id }, h("span.label", label), h("span.figure", figure), h("span.foot", result || id === "hard" ? foot() : null));
  const interval = result?.low != null && ` · 95%: ${number(result.low, span)} to ${number(result.high, span)}`;
  const source = result?.best_source && ` · from the ${SOURCES[result.best_source]}`;
  const residual = [residualFigure(result?.residual, span, held), result?.residual != null && h("small", unit), !held && residualGauge(result)];
  const estimate = tile("estimate", "Estimate", [doubt(result?.quality), amount(result?.value)], () => [sentence(result.quality), interval]);
  const best = tile("best", "Best value", [doubt(result?.best_quality), amount(result?.best)], () => [sentence(result.best_quality), source]);
  const suspect = tile("suspect", "Suspect", word(result && (result.suspect ?? "None")), () => suspicion(sensor, result));
  const health = tile("model-health", "Model health", word(result?.model_health && sentence(result.model_health)), () => healthInWords(result, span));
  if (!sensor.hard_sensor) return [[estimate, best, suspect, health], []];
  return [
    [
      estimate,
      tile("hard", "Hard sensor", amount(result?.hard), () => sensor.hard_sensor),
      tile("residual", "Residual", residual, () => [DRIFT[result.drift], result.limit != null && ` · limit ±${number(result.limit, span)}`]),
      best,
      suspect,
    ],
    [
      tile("corrected", "Corrected", [doubt(result?.corrected_quality), amount(result?.corrected)], () => sentence(result.corrected_quality)),
      tile("gain", "Gain", number(result?.gain, 1), () => (result.gain == null ? "Not judged now" : gainInWords(result.gain))),
      tile("due", "Drift limit due", word(result?.due && day(result.due)), () => (result.due ? `${dueInWords(result)} · ${minute(result.due).slice(11)}` : "No clear trend")),
      health,
    ],
  ];
}

function healthInWords(result, span) {
  const parts = [result.model_concern && sentence(result.model_concern)];
  if (result.reference_rmse != null) parts.push(`RMSE ${number(result.reference_rmse, span)}, ${percent(result.reference_coverage)} of samples covered`);
  if (result.good_share != null) parts.push(`Good ${percent(result.good_share)} of the time`);
  return parts.filter(Boolean).join(". ");
}

function suspicion(sensor, result) {
  const input = sensor.inputs.find((one) => one.tag === result.suspect);
  const [span, unit] = input ? [input.high - input.low, input.unit] : [sensor.span, sensor.unit];
  const error = sensor.held && result.suspect_error === result.residual ? null : result.suspect_error;
  const size = error != null && `${number(Math.abs(error), span)} ${unit ?? ""} ${error > 0 ? "high" : "low"}`;
  return [size, result.suspect_since && `since ${lately(result.suspect_since, sensor.agent.now)}`].filter(Boolean).join(" ");
}

/** A long tag wraps between its words. */
const breakable = (tag) => tag.split(/(?<=[_./:])/).map((word) => [word, h("wbr")]);

function inputRow(input, live) {
  const span = input.high - input.low;
  const value = live ? input.value : null;
  const condition = live ? input.condition : null;
  return h(
    `tr.is-${condition?.mark ?? "none"}`,
    h("td.tag", breakable(input.tag), condition?.detail && h("small", condition.detail)),
    h("td.number.value", number(value, span)),
    h("td.quiet.unit", input.unit),
    h("td", { title: `${number(input.low, span)} to ${number(input.high, span)}` }, gauge(value, input.low, input.high)),
    h("td", condition ? badge(condition) : NONE),
  );
}

function cardParts({ facts, listings, remarks }) {
  const listing = ({ title, headings, rows, text_columns }) =>
    h(
      "div.scroll",
      h("h3", title),
      table(
        headings.map((heading, place) => (place < text_columns ? heading : `>${heading}`)),
        rows.map((row) => h("tr", row.map((cell, place) => h(place < text_columns ? "td" : "td.number", cell)))),
      ),
    );
  return [
    h("div", h("dl", facts.map(([name, text]) => [h("dt", name), h("dd", text)])), remarks.map((text) => h("p", text))),
    h("div", listings.map(listing)),
  ];
}
