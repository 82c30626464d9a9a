// A retraining's progress and outcome, and the shadow's score beside that of the model in service.

import { h } from "./dom.js";
import { NONE, count, instant, signed } from "./format.js";

// With less, neither model is called better. The first ticks include the shadow's warm-up.
const [CLEAR_GAIN, FEWEST_SAMPLES, FEWEST_TICKS] = [0.1, 5, 500];
const HEADINGS = { running: "Retraining", done: "Retrained", refused: "Retraining gave no model", stopped: "Retraining was stopped" };

export const outcome = (retraining) => HEADINGS[retraining.state];

/** After a promotion, the shadow is the model that a rollback returns to. */
export const candidateOf = ({ shadow, previous_model }) => (shadow && shadow.model !== previous_model ? shadow.model : null);

const inLocalTime = (text) => text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => instant(time));

/** Training states a fact, and may go on to advise options and commands. Those are folded away. */
function account(text, instead = null) {
  const [fact, ...more] = inLocalTime(text).replace(/\.\s+(?=[A-Z"])/g, ".\0").split("\0");
  const needsShell = (sentence) => /[ (]--[a-z]|`/.test(sentence);
  const advice = more.filter(needsShell).join(" ");
  const shown = [fact, ...more.filter((sentence) => !needsShell(sentence)), advice && instead].filter(Boolean);
  return [shown.join(" "), advice && h("details", h("summary", "With a shell on the agent's machine"), advice)];
}

export function progress(retraining) {
  const { state, step, done, notes, refusal, user, started } = retraining;
  const note = (text) => h(text.startsWith("Warning") ? "li.warning" : "li", account(text));
  return h(
    "div.retraining",
    h("p", h("b", outcome(retraining)), h("small", ` Started by ${user} at ${instant(started)}`)),
    state === "running" && h("p.progress", h("progress", { value: done.toFixed(2), "aria-label": "Retraining" }), step),
    refusal && h("div.error", account(refusal, "From here you can enter more samples, calibrate, or retrain on another period.")),
    notes.length > 0 && h("ul", notes.map(note)),
  );
}

/** Each has the figure of the model in service, then the shadow's. `gain` is the shadow's, or null if it is too soon to say. */
function measures(score, unit) {
  if (!score.ticks) return [];
  const error = (what, amount, fewest, key) => {
    const figures = [score[`in_service_${key}`], score[key]];
    const texts = figures.map((rmse) => `${Number(rmse?.toPrecision(3))} ${unit ?? ""}`);
    const gain = amount < fewest ? null : (figures[0] - figures[1]) / (Math.max(...figures) || 1);
    return amount > 0 && { label: `RMSE, ${count(amount)} ${what}${amount === 1 ? "" : "s"}`, isError: true, texts, gain };
  };
  const good = [score.in_service_good_ticks, score.good_ticks].map((ticks) => ticks / score.ticks);
  const gain = score.ticks < FEWEST_TICKS ? null : good[1] - good[0];
  return [
    error("sample", score.samples, FEWEST_SAMPLES, "sample_rmse"),
    error("hard sensor reading", score.compared_ticks, FEWEST_TICKS, "rmse"),
    { label: `Good, of ${count(score.ticks)} ticks${gain == null ? ", with any warm-up" : ""}`, texts: good.map((share) => `${Math.round(100 * share)}%`), gain },
  ].filter(Boolean);
}

function trials({ controls: { model, shadow, retraining }, unit }) {
  const heldBack = retraining?.state === "done" && retraining.in_service === model && retraining.score.model === shadow.model && retraining.score;
  return [heldBack && ["On history that neither was fitted to", measures(heldBack, unit)], ["Live, side by side", measures(shadow, unit)]].filter(Boolean);
}

export function comparison(sensor) {
  const { controls } = sensor;
  const cell = (text, better) => h(better ? "td.number.value" : "td.number", text, better && h("small", "better"));
  const row = ({ label, texts, gain }) => h("tr", h("th", { scope: "row" }, label), cell(texts[0], gain < -CLEAR_GAIN), cell(texts[1], gain > CLEAR_GAIN));
  const heading = (text, model) => h("th.number", { scope: "col" }, text, h("small", model));
  const group = ([title, rows]) =>
    h("tbody", h("tr", h("th.trial", { scope: "rowgroup", colspan: 3 }, title)), (rows.length ? rows : [{ label: "No tick yet", texts: [NONE, NONE] }]).map(row));
  return h(
    "table.comparison",
    // An aged model may score well, and only because samples prop it up.
    controls.bias !== 0 && h("caption", `The model in service is scored with its correction from samples, now ${signed(controls.bias, sensor.span)} ${sensor.unit ?? ""}`),
    h("thead", h("tr", h("td"), heading("In service", controls.model), heading(candidateOf(controls) ? "Candidate" : "Earlier", controls.shadow.model))),
    trials(sensor).map(group),
  );
}

/** What speaks against putting the shadow into service. */
export function doubt(sensor) {
  const rows = trials(sensor).flatMap(([, some]) => some);
  if (rows.some((row) => row.gain < -CLEAR_GAIN)) return "By at least one measure, the model in service is better.";
  return rows.some((row) => row.isError && row.gain != null) ? null : "Their errors have hardly been compared yet. That needs samples or a trusted hard sensor.";
}
