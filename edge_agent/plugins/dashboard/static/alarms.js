// The alarms of all sensors: standing, unacknowledged, shelved, and the log.

import { alarmActions, listActions } from "./actions.js";
import { address, remember } from "./address.js";
import { ask } from "./ask.js";
import { fill, h } from "./dom.js";
import { count, instant, lately, roughly } from "./format.js";
import { filterInput } from "./lists.js";
import { MOST_ROWS, alarmLog, byWhom, whose } from "./log.js";
import { badge, panel, table } from "./parts.js";

const LISTS = { standing: "Standing", unacknowledged: "Unacknowledged", shelved: "Shelved", log: "Log" };
const EMPTY = { standing: "No alarm is standing.", unacknowledged: "No alarm waits to be acknowledged.", shelved: "No alarm is shelved." };

export function alarmPage(refresh) {
  const given = address().query;
  const view = { list: Object.keys(LISTS).find((list) => list === given.get("list")) ?? "standing", filter: given.get("filter") ?? "" };
  let rows = 100;
  const choose = (change) => {
    remember(Object.assign(view, change));
    refresh();
  };
  const tabs = h("div.buttons.tabs", { role: "group", "aria-label": "Which alarms" });
  const filter = filterInput(view.filter, "Filter by sensor, alarm, text or user", (text) => choose({ filter: text }));
  const note = h("span.note");
  const acts = h("div.acts");
  const body = h("div.scroll.standing.cards");
  const foot = h("div.more");
  const lists = h("div", body, foot);
  const log = alarmLog(null, 100);
  const more = () => {
    rows = Math.min(MOST_ROWS, rows + 200);
    refresh();
  };

  function show({ agent, list, alarms, matching }, _, answering) {
    const tab = ([name, label]) =>
      h(
        "button",
        { "data-key": name, "aria-pressed": name === view.list, onclick: () => choose({ list: name }) },
        label,
        answering && name !== "log" && h("b", count(agent.alarms[name])),
      );
    fill(tabs, Object.entries(LISTS).map(tab));
    lists.hidden = list === "log";
    log.node.hidden = !lists.hidden;
    const order = { log: "Newest first", shelved: "Soonest end first" }[list] ?? "Most urgent first";
    fill(note, answering ? order : h("b", "Last known"));
    fill(acts, listActions(alarms ?? [], answering));
    if (list === "log") return answering && log.follow(agent.revision, view.filter);
    const headings = ["Alarm", "Sensor", list === "shelved" ? "Shelved until" : "Raised", "Message", ""];
    const none = !answering ? "Not known." : view.filter ? "No alarm matches." : EMPTY[list];
    fill(body, alarms.length ? table(headings, alarms.map((alarm) => row(alarm, agent.now, answering))) : h("p.empty", none));
    const rest = matching - alarms.length;
    fill(foot, rest > 0 && [h("span.quiet", `${count(rest)} more`), rows < MOST_ROWS && h("button", { onclick: more }, "Show more")]);
  }

  return {
    tab: "alarms",
    name: "Alarms",
    nodes: [panel([h("h1.small", "Alarms"), tabs, filter, note, acts], lists, log.node)],
    async ask(patienceMs) {
      const { list } = view;
      return { list, ...(await (list === "log" ? ask("agent", {}, patienceMs) : ask("standing", { ...view, rows }, patienceMs))) };
    },
    show,
  };
}

function row(alarm, now, answering) {
  const until = alarm.shelved_until;
  const apart = (time) => roughly(Math.abs(new Date(time) - now));
  const when = until
    ? [instant(until), answering && h("small", new Date(until) > now ? `in ${apart(until)}` : "at the next tick")]
    : alarm.raised && [lately(alarm.raised, now), answering && h("small", `${apart(alarm.raised)} ago`)];
  return h(
    `tr.is-${alarm.condition.mark}`,
    { "data-key": alarm.sensor ? `${alarm.sensor} ${alarm.cause}` : `link ${alarm.link}` },
    h("td.state", badge(alarm.condition), until && !alarm.active && h("small", "Not active now")),
    h("td.name", whose(alarm)),
    h("td.time", when),
    h("td.wide", alarm.message, byWhom(alarm)),
    h("td.doing", alarmActions(alarm, answering)),
  );
}
