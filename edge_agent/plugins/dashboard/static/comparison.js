// A retraining's progress and outcome, and the shadow's score beside that of the model in service.

import { h } from "./dom.js";
import { NONE, count, instant } from "./format.js";

const HEADINGS = { running: "Retraining", done: "Retrained", refused: "Retraining gave no model", stopped: "Retraining was stopped" };

export const outcome = (retraining) => HEADINGS[retraining.state];

/** After a promotion, the shadow is the model that a rollback returns to. */
export const candidateOf = ({ shadow, previous_model }) => (shadow && shadow.model !== previous_model ? shadow.model : null);

export function progress(retraining) {
  const { state, step, done, notes, refusal, user, started } = retraining;
  const note = (text) => h(text.startsWith("Warning") ? "li.warning" : "li", text);
  return h(
    "div.retraining",
    h("p", h("b", outcome(retraining)), h("small", ` Started by ${user} at ${instant(started)}`)),
    state === "running" && h("p.progress", h("progress", { value: done.toFixed(2), "aria-label": "Retraining" }), step),
    refusal && h("p.error", refusal),
    notes.length > 0 && h("ul", notes.map(note)),
  );
}

/** Each has the figure of the model in service, then the shadow's. */
function measures(score, unit) {
  if (!score.ticks) return [];
  const error = (what, amount, key) => {
    const figures = [score[`in_service_${key}`], score[key]];
    const texts = figures.map((rmse) => `${Number(rmse?.toPrecision(3))} ${unit ?? ""}`);
    return amount > 0 && { label: `RMSE, ${count(amount)} ${what}`, isError: true, texts, gain: figures[0] - figures[1] };
  };
  const good = [score.in_service_good_ticks, score.good_ticks].map((ticks) => Math.round((100 * ticks) / score.ticks));
  return [
    error("samples", score.samples, "sample_rmse"),
    error("hard sensor readings", score.compared_ticks, "rmse"),
    { label: `Good, of ${count(score.ticks)} ticks`, texts: good.map((share) => `${share}%`), gain: good[1] - good[0] },
  ].filter(Boolean);
}

function trials({ controls: { shadow, retraining }, unit }) {
  const heldBack = retraining?.state === "done" && retraining.score.model === shadow.model && retraining.score;
  return [heldBack && ["On history that neither was fitted to", measures(heldBack, unit)], ["Live, side by side", measures(shadow, unit)]].filter(Boolean);
}

export function comparison(sensor) {
  const { controls } = sensor;
  const cell = (text, better) => h(better ? "td.number.value" : "td.number", text, better && h("small", "better"));
  const row = ({ label, texts, gain }) => {
    const differ = texts[0] !== texts[1];
    return h("tr", h("th", { scope: "row" }, label), cell(texts[0], differ && gain < 0), cell(texts[1], differ && gain > 0));
  };
  const heading = (text, model) => h("th.number", { scope: "col" }, text, h("small", model));
  const group = ([title, rows]) =>
    h("tbody", h("tr", h("th.trial", { scope: "rowgroup", colspan: 3 }, title)), (rows.length ? rows : [{ label: "No tick yet", texts: [NONE, NONE] }]).map(row));
  return h(
    "table.comparison",
    h("thead", h("tr", h("td"), heading("In service", controls.model), heading(candidateOf(controls) ? "Candidate" : "Earlier", controls.shadow.model))),
    trials(sensor).map(group),
  );
}

/** What speaks against putting the shadow into service. */
export function doubt(sensor) {
  const errors = trials(sensor).flatMap(([, rows]) => rows.filter((row) => row.isError));
  if (!errors.length) return "Their errors have not been compared yet. That needs samples or a trusted hard sensor.";
  return errors.some((row) => row.gain < 0) ? "By at least one measure, the model in service has the smaller error." : null;
}
