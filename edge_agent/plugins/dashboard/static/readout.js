// What a trend says at its cursor.

import { h } from "./dom.js";
import { duration, instant, number, signed } from "./format.js";

export function readout(sensor, row, stepMs, raised) {
  const folded = stepMs > sensor.period_ms;
  const figure = (label, name, write = number) => {
    const [least, most] = ["least", "most"].map((end) => write(row[`${name}_${end}`], sensor.span));
    const extremes = least !== most && `${least} to ${most}`;
    return [h("span", label), h("b", write(row[name], sensor.span)), h("small", extremes)];
  };
  const state = (label, name) => row[name] > 0 && h("p", label, folded && ` for ${duration(row[name])}`);
  const interval = row.low != null && `${number(row.low, sensor.span)} to ${number(row.high, sensor.span)}`;
  const isEmpty = row.uncertain_ms == null;
  return [
    h("p.when", h("b", instant(row.time)), folded && !isEmpty && h("small", `and the next ${duration(stepMs)}`)),
    isEmpty ? h("p", "Nothing was recorded") : h("div", figure("Estimate", "value"), sensor.hard_sensor && [figure("Hard sensor", "hard"), figure("Residual", "residual", signed)]),
    interval && h("p.quiet", `95% interval ${interval}`),
    row.limit != null && h("p.quiet", `Limit ±${number(row.limit, sensor.span)}`),
    state("No estimate", "missing_ms"),
    state("Uncertain", "uncertain_ms"),
    state("Drift alarm", "alarmed_ms"),
    state("Maintenance", "maintained_ms"),
    raised.map((alarm) => h("p", h("b", `${alarm.title} raised`), folded && h("small", instant(alarm.time)))),
  ];
}
