// Chooses the page, keeps asking the agent, and decides whether what was last heard may be shown as live.

import { address } from "./address.js";
import { alarmPage } from "./alarms.js";
import { Unanswered } from "./ask.js";
import { fill, h } from "./dom.js";
import { clock, count, instant, zone } from "./format.js";
import { maintenancePage, reportPage } from "./maintenance.js";
import { overviewPage } from "./overview.js";
import { mark } from "./parts.js";
import { sensorPage } from "./sensor.js";

const ASK_EVERY_MS = 1000;
const LIVE_FOR_MS = 4000;
const PAGES = { alarms: alarmPage, maintenance: maintenancePage, report: reportPage };

const part = (id) => document.getElementById(id);
let page, heard, failure, agent, timer;
let round = 0;

// One clock can be set back and the other stands still while the PC sleeps, so the age is the larger of the two.
const moment = () => [Date.now(), performance.now()];
const age = (then) => Math.max(...moment().map((now, which) => now - then[which]));

async function refresh() {
  const mine = ++round;
  const asked = moment();
  clearTimeout(timer);
  try {
    const data = await page.ask(LIVE_FOR_MS);
    if (mine !== round) return;
    [heard, failure, agent] = [{ data, asked }, null, data.agent];
  } catch (error) {
    if (!(error instanceof Unanswered)) throw error;
    if (mine !== round) return;
    failure = error;
  }
  timer = setTimeout(refresh, Math.max(200, ASK_EVERY_MS - age(asked)));
  show();
}

function outage() {
  if (failure?.status === 404) return ["No such sensor", "This agent has no sensor of that name. Go to the overview."];
  if (failure || (heard && age(heard.asked) > LIVE_FOR_MS)) {
    const since = agent ? `Last heard at ${instant(agent.now)}. ` : "";
    const why = failure?.status === 503 ? "The agent has too many viewers" : "Connection to the agent lost";
    return [why, `${since}Values are hidden until it answers again.`];
  }
  if (heard && !agent.ticking) return ["The agent has stopped ticking", "It answers, but makes no estimates. See its log."];
  return null;
}

function show() {
  const trouble = outage();
  const live = Boolean(heard) && !trouble;
  const answering = live || (heard && !failure && age(heard.asked) <= LIVE_FOR_MS);
  document.body.dataset.live = live;
  fill(part("outage"), trouble && [mark("bad"), h("b", trouble[0]), h("span", trouble[1])]);
  fill(part("clock"), h("b", live ? "Live" : "Not live"), live && [h("span", clock(agent.now)), h("span.zone", zone(agent.now))]);
  const links = answering ? agent.links : [];
  const link = ([name, fault]) => h("span", fault != null && mark("bad"), name, h("b", fault == null ? "up" : "down"));
  fill(part("links"), links.length <= 6 ? links.map(link) : h("span", `${links.length} connections`));
  fill(
    part("troubles"),
    links.map(([name, fault]) => fault != null && h("p", mark("bad"), h("b", `Connection ${name} is down`), fault)),
    answering && agent.warnings.map((warning) => h("p", mark("doubt"), h("b", "Warning"), warning)),
  );
  if (agent) fill(part("agent"), agent.name);
  const alarms = answering ? agent.alarms : {};
  fill(
    part("alarm-count"),
    alarms.standing > 0 && mark(alarms.mark, { besideCount: true }),
    alarms.unacknowledged > 0 && h("b", { title: "Not acknowledged" }, `${count(alarms.unacknowledged)} new`),
    alarms.standing > alarms.unacknowledged && h("small", alarms.unacknowledged > 0 && "of ", count(alarms.standing)),
  );
  const state = trouble ? "NOT LIVE" : /^p/.test(alarms.mark) && "ALARM";
  document.title = [state, page.name, agent?.name ?? "edge-agent"].filter(Boolean).join(" · ");
  if (heard) page.show(heard.data, live, answering);
}

function route() {
  const { section, name } = address();
  page?.close?.();
  const isSensor = section === "sensor" && name;
  page = isSensor ? sensorPage(name) : (Object.hasOwn(PAGES, section) ? PAGES[section] : overviewPage)(refresh);
  heard = failure = null;
  refresh(); // First, so that the agent works while the page is laid out.
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#/${page.tab}` ? "page" : null;
  const main = document.querySelector("main");
  const hadFocus = main.contains(document.activeElement);
  main.replaceChildren(...page.nodes);
  if (hadFocus) main.focus();
  scrollTo(0, 0);
  show();
}

function expire() {
  if (document.body.dataset.live === "true" && outage()) show();
}

addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  const filter = document.querySelector("input[type=search]");
  if (event.key !== "/" || !filter || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  filter.focus();
});
addEventListener("acted", refresh);
addEventListener("recognised", show);
// A browser slows the timers of a hidden tab.
document.addEventListener("visibilitychange", () => {
  expire();
  if (!document.hidden) refresh();
});
setInterval(expire, 250);
route();
