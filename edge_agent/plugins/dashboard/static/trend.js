// Which stretch of time a sensor's trends show, and fetching it.

import { address, remember, written } from "./address.js";
import { ask, follower } from "./ask.js";
import { charts } from "./charts.js";
import { fill, h } from "./dom.js";
import { UNITS_MS, clock, day, duration, instant } from "./format.js";
import { gestures } from "./gestures.js";
import { panel } from "./parts.js";

const SPANS_MS = [6e4, 6e5, 36e5, 8 * 36e5, 864e5, 7 * 864e5, 30 * 864e5, UNITS_MS.y];
const LONGEST_MS = 10 * UNITS_MS.y;
const STEPS = 1000; // At most. The agent rounds the step up.

function spanInAddress(text) {
  const [, amount, unit] = /^(\d{1,9})(y|d|h|min|s)$/.exec(text) ?? [];
  return amount * UNITS_MS[unit] || null;
}

function spanForAddress(spanMs) {
  const [unit, size] = Object.entries(UNITS_MS).find(([, size]) => spanMs % size === 0);
  return `${spanMs / size}${unit}`;
}

export function trendPanel(name) {
  const given = address().query;
  let sensor, held, live, moving;
  let spanMs = spanInAddress(given.get("span"));
  let atMs = Date.parse(given.get("at")) || null; // The middle, which a change of span keeps. Null follows the present.

  const drawn = charts();
  const spans = h("div.buttons.spans");
  const note = h("span");
  const now = h("button", { onclick: () => choose(spanMs, null) }, "Now");
  const jump = h("input", { type: "datetime-local", "aria-label": "Go to a time", title: "Go to a time" });
  jump.onchange = () => jump.value && choose(spanMs, new Date(jump.value).getTime());
  const move = (share) => sensor && frame(range().start + share * spanMs, range().end + share * spanMs);
  const zoom = (factor) => sensor && choose(spanMs * factor, atMs);
  const button = (label, sign, onclick) => h("button", { "aria-label": label, title: label, onclick }, sign);
  const steps = h(
    "div.buttons",
    button("Zoom out", "−", () => zoom(2)),
    button("Zoom in", "+", () => zoom(0.5)),
    button("Earlier", "‹", () => move(-0.5)),
    button("Later", "›", () => move(0.5)),
    now,
  );
  const sheet = h("a.button", { download: "", title: "Save what the trend shows" }, "CSV");
  gestures(drawn, { range: () => sensor && range(), frame, move, zoom, now: now.onclick });

  /** It never reaches into the future. */
  function range() {
    const end = Math.round(Math.max(spanMs, Math.min(atMs == null ? Infinity : atMs + spanMs / 2, sensor.agent.now)));
    return { start: end - spanMs, end };
  }

  const fitted = (span) => Math.min(LONGEST_MS, 1000 * Math.max(5, Math.round(Math.max(span, 10 * sensor.period_ms) / 1000)));

  function frame(start, end, stillMoving = false) {
    choose(end - start, end >= sensor.agent.now ? null : (start + end) / 2, stillMoving);
  }

  function choose(span, at, stillMoving = false) {
    if (!sensor) return;
    [spanMs, atMs, moving] = [fitted(span), at == null ? null : 1000 * Math.round(at / 1000), stillMoving];
    draw();
    if (moving) return;
    remember({ span: spanForAddress(spanMs), at: atMs != null && new Date(atMs).toISOString().replace(".000", "") });
    follow(key());
  }

  const view = () => `${spanMs} ${atMs}`;

  // A long step changes slowly, but a new alarm must show at once.
  function key() {
    const everyMs = Math.min(6e4, Math.max(1, spanMs / STEPS / 10));
    return `${view()} ${Math.floor(range().end / everyMs)} ${sensor.agent.revision}`;
  }

  // While it follows the present it asks only from its last step on, which the agent mostly has in memory.
  async function load() {
    const { start, end } = range();
    const asked = view();
    const old = held?.view === asked && held.end <= end ? held : null;
    const from = old ? Math.max(start, Math.floor((old.rows.at(-1)?.time ?? old.end - 6e4) / old.step) * old.step) : start;
    const answer = await ask("trend", { sensor: name, start: Math.min(from, end), end, step: old?.step ?? Math.ceil(spanMs / STEPS) });
    if (old && answer.step !== old.step) {
      held = { ...old, view: null };
      return load();
    }
    const { columns, step } = answer;
    const row = (_, place) => Object.fromEntries(Object.entries(columns).map(([field, all]) => [field, all[place]]));
    const kept = (all = []) => all.filter(({ time }) => time >= start - step && time < Math.floor(from / step) * step);
    const [rows, raised] = [[...kept(old?.rows), ...columns.time.map(row)], [...kept(old?.raised), ...answer.raised]];
    held = { view: asked, end, step, rows, raised, sampled: answer.sampled || old?.sampled };
    draw();
  }
  let failed = false;
  const follow = follower(
    async () => {
      await load();
      failed = false;
    },
    () => (failed = true),
  );

  function draw() {
    const { start, end } = range();
    const ready = held?.view === view();
    const choice = (span) =>
      h("button", { "data-key": span, "aria-pressed": span === spanMs, onclick: () => choose(span, atMs) }, duration(span));
    fill(spans, SPANS_MS.filter((span) => span === fitted(span)).map(choice));
    sheet.href = `api/trend.csv?${written({ sensor: name, start: String(start), end, step: Math.ceil(spanMs / STEPS) })}`;
    now.ariaPressed = atMs == null;
    if (document.activeElement !== jump) jump.value = atMs == null ? "" : `${day(atMs)}T${clock(atMs).slice(0, 5)}`;
    const state = failed ? "Could not be loaded" : !ready ? "Loading" : atMs != null ? "History" : live ? null : "Not live";
    fill(
      note,
      state && h("b", `${state} · `),
      `${instant(start)} to ${instant(end)}`,
      ready && held.step > sensor.period_ms && ` · mean and extremes of every ${duration(held.step)}`,
      ready && held.sampled && h("b", " · sampled, so short events may be missing; zoom in to see them"),
      ready && !held.rows.length && " · nothing was recorded in this span",
    );
    drawn.show(sensor, held, start, end);
  }

  const hints = [h("span.with-mouse", "Drag to zoom, Shift-drag to move"), h("span.with-touch", "Pinch to zoom, drag to move, tap to read")];
  return {
    node: panel([h("h2", "Trend"), spans, steps, jump], drawn.node, h("div.under", note, hints, h("div.buttons", sheet))),
    show(latest, isLive, answering) {
      [sensor, live] = [latest, isLive];
      spanMs = fitted(spanMs ?? SPANS_MS.find((span) => span >= 300 * sensor.period_ms) ?? SPANS_MS.at(-1));
      if (answering && !moving) follow(key());
      draw();
    },
    close: drawn.close,
  };
}
