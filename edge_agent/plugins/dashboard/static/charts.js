// The two charts of a sensor: estimate and hard sensor above, residual and limit below. No line crosses a gap.

import { fill, h } from "./dom.js";
import { clock, day, zone } from "./format.js";
import { readout } from "./readout.js";

const FONT = "12px system-ui, sans-serif";
const TIME_STEPS_MS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((amount) => [amount * 1e3, amount * 6e4]),
  ...[1, 2, 3, 6, 12].map((hours) => hours * 36e5),
  ...[1, 2, 5, 10, 15, 30, 60, 90, 180, 365, 730, 1825].map((days) => days * 864e5),
].sort((one, other) => one - other);
const KEYS = "Trend. Arrows read it, Shift and arrows move it, plus and minus zoom, End goes to now.";
const ink = (name) => () => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** An empty row goes wherever a step passed with no result, since uPlot joins whatever it is given. */
function withGaps(rows, stepMs, periodMs) {
  return rows.flatMap((row, place) => {
    const before = rows[place - 1]?.time ?? row.time;
    const skipped = Math.floor(row.time / stepMs) - Math.floor(before / stepMs) > 1;
    return skipped && row.time - before > 1.5 * periodMs ? [{ time: before + Math.max(stepMs, periodMs) }, row] : [row];
  });
}

/** A value between two gaps has no line, so it gets a dot. */
function lonePoints(plot, series) {
  const values = plot.data[series];
  const lone = [...values.keys()].filter((at) => values[at] != null && values[at - 1] == null && values[at + 1] == null);
  return lone.length ? lone : null;
}

const line = (colour, width, dash) => ({
  stroke: ink(colour),
  width,
  dash: dash?.map((length) => length * devicePixelRatio),
  points: { show: false, filter: lonePoints, size: 4, fill: ink(colour) },
});
const edge = () => ({ stroke: "transparent", points: { show: false } });

/** Across a change of offset, each hour says which it has. */
function timeLabels(plot, times, axis, space, stepMs) {
  const { min, max } = plot.scales.x;
  const changes = stepMs < 864e5 && zone(min) !== zone(max);
  const label = (time) => (stepMs >= 864e5 || clock(time) === "00:00:00" ? day(time) : clock(time).slice(0, stepMs < 6e4 ? 8 : 5));
  const isCutOff = (time) => (changes || label(time).length > 8) && ((max - time) / stepMs) * space < 12;
  return times.map((time) => (isCutOff(time) ? "" : changes ? `${label(time)}\n${zone(time)}` : label(time)));
}

export function charts() {
  let sensor, source, cursor;
  let rows = [], raised = [], range = [0, 1], stepMs = 1;
  const [upper, lower] = [h("div.chart"), h("div.chart")];
  const [upperKey, lowerKey] = [h("div.key"), h("div.key")];
  const [hair, selection, bubble] = ["hair", "selection", "readout"].map((kind) => h(`div.${kind}`, { hidden: "" }));
  const node = h("div.charts", { tabindex: 0, role: "group", "aria-label": KEYS }, upperKey, upper, lowerKey, lower, hair, selection, bubble);

  const folded = () => stepMs > sensor.period_ms;
  const lastsMs = () => Math.max(stepMs, sensor.period_ms);
  const middle = (row) => row.time + (folded() ? stepMs / 2 : 0);
  const inView = (time) => time >= range[0] && time <= range[1];

  /** Under the lines: states, extremes and raised alarms. However brief, each is at least two pixels wide. */
  function drawBehind(plot, lines) {
    const { ctx, bbox } = plot;
    const px = devicePixelRatio;
    const x = (time) => Math.round(plot.valToPos(time, "x", true));
    const paint = (colour, chosen, extent) => {
      ctx.beginPath();
      for (const row of rows.filter(chosen)) {
        const [top, height] = extent(row);
        ctx.rect(x(row.time), top, Math.max(2 * px, x(row.time + lastsMs()) - x(row.time)), height);
      }
      ctx.fillStyle = ink(colour)();
      ctx.fill();
    };
    const whole = () => [bbox.top, bbox.height];
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    paint("within", (row) => row.maintained_ms > 0, whole);
    paint("p1-wash", (row) => row.alarmed_ms > 0, whole);
    paint("p1", (row) => row.alarmed_ms > 0, () => [bbox.top, 3 * px]);
    paint("quiet", (row) => row.maintained_ms > 0, () => [bbox.top, 3 * px]);
    for (const [name, colour] of lines) {
      const y = (row, end) => plot.valToPos(row[`${name}_${end}`], "y", true);
      paint(colour, (row) => row[`${name}_most`] != null, (row) => [y(row, "most"), y(row, "least") - y(row, "most")]);
    }
    const isUpper = lines[0][0] === "hard";
    if (isUpper && sensor && folded()) {
      paint("doubt", (row) => row.uncertain_ms > 0, () => [bbox.top + bbox.height - 8 * px, 3 * px]);
      paint("bad", (row) => row.missing_ms > 0, () => [bbox.top + bbox.height - 4 * px, 4 * px]);
    }
    ctx.font = `600 ${11 * px}px system-ui, sans-serif`;
    ctx.textAlign = "right";
    ctx.textBaseline = "top";
    let free = bbox.left;
    for (const alarm of raised.filter(({ time }) => inView(time))) {
      const [label, right] = [`${alarm.title} raised`, x(alarm.time) - 8 * px];
      ctx.fillStyle = ink(alarm.mark)();
      ctx.fillRect(x(alarm.time), bbox.top, px, bbox.height);
      if (isUpper) {
        ctx.fillRect(x(alarm.time) - 3 * px, bbox.top, 7 * px, 9 * px);
        ctx.fillStyle = ink("text")();
        if (right - ctx.measureText(label).width > free) ctx.fillText(label, right, bbox.top + 7 * px);
      }
      free = x(alarm.time) + 6 * px;
    }
    ctx.restore();
  }

  function chart(parent, series, band, lines, yRange) {
    const axis = { stroke: ink("quiet"), font: FONT, ticks: { show: false }, grid: { stroke: ink("grid"), width: 1 } };
    const digits = (value) => String(Number(value.toPrecision(8))).replace(/^-/, "−");
    const showsTime = () => parent === lower || !sensor?.hard_sensor;
    // The scale holds the extremes in view, which are not among uPlot's own data.
    const withExtremes = (_, low, high) => {
      const shown = rows.filter((row) => inView(middle(row)));
      const ends = shown.flatMap((row) => lines.flatMap(([name]) => [row[`${name}_least`], row[`${name}_most`]]));
      const known = [low, high, ...ends].filter((value) => value != null);
      return known.length ? yRange(Math.min(...known), Math.max(...known)) : [null, null];
    };
    const options = {
      width: 600,
      height: 100,
      ms: 1,
      padding: [6, 26, 6, 0],
      legend: { show: false },
      cursor: { show: false },
      select: { show: false },
      scales: { x: { range: () => range }, y: { range: withExtremes } },
      axes: [
        { ...axis, space: 80, incrs: TIME_STEPS_MS, size: () => (showsTime() ? 34 : 0), gap: 4, values: (...given) => (showsTime() ? timeLabels(...given) : []) },
        { ...axis, size: () => (node.clientWidth < 600 ? 48 : 62), space: 22, values: (_, values) => values.map(digits) },
      ],
      series: [{}, ...series],
      bands: [{ series: [1, 2], fill: ink(band) }],
      hooks: { drawAxes: [(plot) => drawBehind(plot, lines)] },
    };
    return new uPlot(options, [[], ...series.map(() => [])], parent);
  }

  function showKeys() {
    const entry = (kind, label) => h("span", h(`i.${kind}`), label);
    const any = (name) => rows.some((row) => row[name] > 0);
    fill(
      upperKey,
      h("span.what", sensor.unit),
      entry("estimate", "Estimate"),
      entry("interval", "95% interval"),
      sensor.hard_sensor && entry("hard", "Hard sensor"),
      any("uncertain_ms") && entry(folded() ? "doubted" : "uncertain", "Uncertain"),
      any("missing_ms") && entry("missing", "No estimate"),
      any("maintained_ms") && entry("maintained", "Maintenance"),
    );
    fill(lowerKey, h("span.what", sensor.unit), entry("estimate", "Residual"), entry("limit", "Limit"), any("alarmed_ms") && entry("alarmed", "Drift alarm"));
    lower.hidden = lowerKey.hidden = !sensor.hard_sensor;
  }

  const area = () => plots[0].over.getBoundingClientRect();
  const leftOf = (share) => area().left - node.getBoundingClientRect().left + Math.min(1, Math.max(0, share)) * area().width;

  function rowAt(time) {
    const nearest = rows.reduce((best, row) => (Math.abs(middle(row) - time) < Math.abs(middle(best) - time) ? row : best), rows[0]);
    const reachMs = Math.max(lastsMs(), (3 * (range[1] - range[0])) / area().width);
    return nearest && Math.abs(middle(nearest) - time) <= reachMs ? nearest : { time };
  }

  /** Beside the cursor, and always within the window. */
  function showCursor() {
    hair.hidden = bubble.hidden = !cursor || !inView(cursor.time);
    if (bubble.hidden) return;
    const row = rowAt(cursor.time);
    fill(bubble, readout(sensor, row, stepMs, raised.filter(({ time }) => time >= row.time && time < row.time + lastsMs())));
    const box = node.getBoundingClientRect();
    const left = leftOf((middle(row) - range[0]) / (range[1] - range[0]));
    const beside = left > box.width / 2 ? left - 14 - bubble.offsetWidth : left + 14;
    const covered = document.querySelector(".top").getBoundingClientRect().bottom;
    const height = bubble.offsetHeight;
    // On a phone it would hide most of the chart, so there it stands above it.
    const wanted = bubble.offsetWidth > box.width / 2 ? area().top - height - 4 : box.top + Math.max(4, cursor.top - height - 12);
    const top = Math.max(covered + 4, Math.min(wanted, innerHeight - height - 4));
    hair.style.left = `${left}px`;
    bubble.style.left = `${Math.max(4, Math.min(beside, box.width - bubble.offsetWidth - 4))}px`;
    bubble.style.top = `${top - box.top}px`;
  }

  const padded = (low, high) => uPlot.rangeNum(low, high, 0.12, true);
  const aroundZero = (low, high) => {
    const margin = 0.2 * (Math.max(high, 0) - Math.min(low, 0)) || 1;
    return [Math.min(low, 0) - margin, Math.max(high, 0) + margin];
  };
  const limit = () => line("quiet", 1, [6, 4]);
  const upperLines = [edge(), edge(), line("hard", 1), line("estimate", 1.5, [3, 3]), line("estimate", 2)];
  const plots = [
    chart(upper, upperLines, "band", [["hard", "hard-reach"], ["value", "reach"]], padded),
    chart(lower, [limit(), limit(), line("estimate", 2)], "within", [["residual", "reach"]], aroundZero),
  ];
  const resizing = new ResizeObserver(() => {
    for (const plot of plots) {
      const { clientWidth: width, clientHeight: height } = plot.root.parentNode;
      if (width) plot.setSize({ width, height });
    }
  });
  for (const one of [upper, lower]) resizing.observe(one);

  function setData() {
    const column = (pick) => rows.map((row, place) => pick(row, place) ?? null);
    const field = (name) => column((row) => row[name]);
    const isUncertain = (row) => row?.uncertain_ms > (lastsMs() - (row?.missing_ms ?? 0)) / 2;
    // The dashed line takes in its neighbours, so that it meets the solid one.
    const uncertain = column((row, place) => ([-1, 0, 1].some((offset) => isUncertain(rows[place + offset])) ? row.value : null));
    const good = column((row) => (isUncertain(row) ? null : row.value));
    plots[0].setData([column(middle), field("high"), field("low"), field("hard"), uncertain, good]);
    plots[1].setData([column(middle), field("limit"), column((row) => row.limit && -row.limit), field("residual")]);
  }

  return {
    node,
    area,
    show(latest, held, start, end) {
      if (sensor && held === source && start === range[0] && end === range[1]) return;
      [sensor, source, range] = [latest, held, [start, end]];
      if (held) [rows, raised, stepMs] = [withGaps(held.rows, held.step, sensor.period_ms), held.raised, held.step];
      showKeys();
      setData();
      showCursor();
    },
    read(time, clientY) {
      cursor = time == null ? null : { time, top: clientY - node.getBoundingClientRect().top };
      bubble.ariaLive = "off";
      showCursor();
    },
    /** Move the cursor by so many rows. It starts at the newest. */
    step(by) {
      const shown = rows.filter((row) => inView(middle(row)));
      const place = cursor && inView(cursor.time) ? shown.findLastIndex((row) => middle(row) <= cursor.time) + by : Infinity;
      const row = shown[Math.max(0, Math.min(shown.length - 1, place))];
      cursor = row && { time: middle(row), top: 0 };
      bubble.ariaLive = "polite";
      showCursor();
    },
    select(from, to) {
      selection.hidden = from == null;
      const [left, right] = [Math.min(from, to), Math.max(from, to)].map(leftOf);
      if (from != null) Object.assign(selection.style, { left: `${left}px`, width: `${right - left}px` });
    },
    close() {
      resizing.disconnect();
      for (const plot of plots) plot.destroy();
    },
  };
}
