// What several pages show: marks, gauges and tables.

import { h } from "./dom.js";
import { signed } from "./format.js";

// Each mark has a shape and a sign of its own, so none depends on its colour.
const SIGNS = { p1: "1", p2: "2", p3: "3", bad: "×", doubt: "?", returned: "R", held: "–", none: "" };

export const NOT_LIVE = { group: "idle", mark: "held", label: "Not live", detail: "" };

/** Beside a count, a priority's digit would be read as part of it. */
export function mark(kind, { besideCount = false } = {}) {
  const title = /^p\d/.test(kind) ? `Priority ${SIGNS[kind]} alarm` : null;
  return h(`span.mark.${kind}`, { title, "aria-hidden": title ? null : "true" }, title && besideCount ? "!" : SIGNS[kind]);
}

export const badge = (condition) => h(`span.badge.${condition.group}`, mark(condition.mark), condition.label);
export const sensorLink = (name) => h("a", { href: `#/sensor/${encodeURIComponent(name)}` }, name);
/** For a click anywhere in a sensor's row, unless it ends a selection of text. */
export const openSensor = ({ target, currentTarget }) => void (target.closest("a") || String(getSelection()) || currentTarget.querySelector("a").click());
export const panel = (title, ...body) => h("section.panel", h("div.head", [title].flat()), body);

/** A pointer on a scale whose middle half is the normal range. */
export function gauge(value, low, high, kind = "none") {
  if (value == null || low == null) return h("span.gauge.blank");
  const share = high > low ? (value - low) / (high - low) : 0.5 + Math.sign(value - low);
  const left = `${Math.max(0, Math.min(100, 25 + 50 * share)).toFixed(1)}%`;
  return h("span.gauge", h(`i.on-${kind}`, { style: { left } }));
}

export function residualGauge(result) {
  const limit = result?.limit;
  return gauge(result?.residual, limit == null ? null : -limit, limit, result?.drift === "alarm" ? "p1" : "none");
}

/** A residual that is not being judged stands still, and must not pass for a live one. */
export function residualFigure(residual, span, held) {
  const title = "The last value that could be judged";
  return held && residual != null ? h("span.held-value", { title }, `held ${signed(residual, span)}`) : signed(residual, span);
}

/** A heading that starts with ">" stands over numbers. On a phone a row is a card, and each cell bears its heading. */
export function table(headings, rows) {
  const names = headings.filter((text) => text !== false);
  const heading = (text) => h(text.startsWith(">") ? "th.number" : "th", { scope: "col" }, text.replace(/^>/, ""));
  for (const row of rows.filter((one) => one.cells.length === names.length)) {
    names.forEach((text, place) => (row.cells[place].dataset.label = text.replace(/^>/, "")));
  }
  return h("table", h("thead", h("tr", names.map(heading))), h("tbody", rows));
}
