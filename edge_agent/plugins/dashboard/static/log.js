// The alarm log, of one sensor or of all.

import { ask, follower } from "./ask.js";
import { fill, h } from "./dom.js";
import { count, counted, instant, sentence } from "./format.js";
import { badge, sensorLink, table } from "./parts.js";

export const MOST_ROWS = 1000;

/** The sensor of an alarm, or the sensors under a link's. */
export function whose(alarm) {
  if (alarm.sensor) return [sensorLink(alarm.sensor), alarm.plant_unit != null && h("span.plant-unit", alarm.plant_unit)];
  const unnamed = alarm.count - alarm.sensors.length;
  return h(
    "details",
    h("summary", counted(alarm.count, "sensor")),
    h("div", alarm.sensors.map(sensorLink), unnamed > 0 && h("span.quiet", `and ${count(unnamed)} more`)),
  );
}

/** An alarm keeps its user through the agent's own later events, which are not that user's doing. */
export function byWhom({ user, comment, event }) {
  const done = ["acknowledged", "shelved"].includes(event) ? sentence(event) : "Last handled";
  return user && h("small", `${done} by ${user}`, comment && `: ${comment}`);
}

export function alarmLog(sensor, firstRows = 50) {
  let rows = firstRows, revision, filter = "";
  const body = h("div.scroll.log.cards", h("p.empty", "Loading…"));
  const foot = h("div.more");
  const row = (change) =>
    h(
      "tr",
      { "data-key": [change.time, change.sensor, change.title, change.event].join(" ") },
      h("td.time", instant(change.time)),
      !sensor && h("td.name", whose(change)),
      h("td.state", badge({ ...change.condition, label: change.title, mark: change.active ? change.condition.mark : "none" })),
      h("td", sentence(change.event ?? change.state)),
      h("td.wide", change.message, change.event === "shelved" && h("small", `Until ${instant(change.shelved_until)}`), byWhom(change)),
    );
  const older = () => {
    rows = Math.min(MOST_ROWS, rows + 100);
    follow(revision, filter);
  };
  const load = follower(
    async () => {
      const { changes, more, searched } = await ask("alarms", { ...(sensor && { sensor }), filter, rows });
      const none = filter ? "No alarm change matches." : "No alarm has been logged.";
      fill(body, changes.length ? table(["Time", !sensor && "Sensor", "Alarm", "Event", "Message"], changes.map(row)) : h("p.empty", none));
      const beyond = (searched || (more && rows === MOST_ROWS)) && h("span.quiet", "For older changes, use edge-agent export --alarms.");
      fill(foot, beyond || (more && h("button", { onclick: older }, "Show older")));
    },
    () => fill(foot, h("span.quiet", "The log could not be loaded, so it may lack the latest changes.")),
  );
  function follow(latest, words = "") {
    [revision, filter] = [latest, words];
    load(`${revision} ${rows} ${filter}`);
  }
  return { node: h("div", body, foot), follow };
}
