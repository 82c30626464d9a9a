// Who is signed in: the header's corner, the form that stands in for a closed page, and requests in the user's name.

import { fill, h } from "./dom.js";
import { Refusal, closeDialog, form, openDialog, tell, textField } from "./form.js";

const ASK_EVERY_MS = 5000;
const WARN_BEFORE_MS = 15 * 60000;
const PATIENCE_MS = 120000;
const TOKEN = `edge-agent ${location.pathname}`; // One proxy may serve several agents.

/** Null until the agent has answered. */
export let session = null;
let round = 0;

export const may = (command) => Boolean(session?.commands.includes(command));
export const HOW_TO_ADD = "edge-agent user add CONFIG NAME --role operator";

export class NoAnswer extends Refusal {}

// All tabs share the token. Where storage is forbidden, this one keeps it.
let kept = "";
function token(fresh) {
  kept = fresh ?? kept;
  try {
    if (fresh != null) localStorage.setItem(TOKEN, fresh);
    return localStorage.getItem(TOKEN) ?? kept;
  } catch {
    return kept;
  }
}

export async function post(what, body) {
  const headers = { "Content-Type": "application/json", "X-Session-Token": token() };
  let response, answer;
  try {
    response = await fetch(`api/${what}`, { method: "POST", headers, body: JSON.stringify(body), signal: AbortSignal.timeout(PATIENCE_MS) });
    const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
    answer = isJson ? await response.json() : { error: await response.text() };
  } catch {
    throw new NoAnswer("The agent did not answer.");
  }
  if (response.status >= 500) throw new NoAnswer("The agent did not answer.");
  if (response.status === 401) ask();
  if (!response.ok) throw new Refusal(answer.error, answer.field);
  return answer;
}

async function ask() {
  const mine = ++round;
  try {
    const response = await fetch("api/session", { headers: { "X-Session-Token": token() }, signal: AbortSignal.timeout(ASK_EVERY_MS) });
    const answer = await response.json();
    if (mine === round) take(answer);
  } catch {
    // The page says that the agent is gone.
  }
}

function take(fresh) {
  const before = session;
  session = fresh;
  round++;
  showCorner();
  const essence = (one) => JSON.stringify({ ...one, left_ms: null });
  if (essence(before) === essence(fresh)) return;
  const ended = before?.user && !fresh.user && "Your session has ended.";
  const gate = document.getElementById("gate");
  const wasClosed = document.body.classList.contains("closed");
  document.body.classList.toggle("closed", !fresh.may_look);
  gate.replaceChildren();
  if (!fresh.may_look) {
    closeDialog();
    gate.append(form(signInForm([ended, "No values or alarms are shown until you sign in."].filter(Boolean).join(" "))));
    gate.querySelector("input")?.focus();
  } else if (wasClosed) document.querySelector("#user button").focus();
  else if (ended) tell(`${ended} Sign in again to act.`, true);
  // The page's first request is under way, and a second would only put its answer off.
  dispatchEvent(new Event(before ? "acted" : "recognised"));
}

function signInForm(text) {
  if (session.fault) return { title: "Sign in", text: [text, h("p.error", session.fault)] };
  // The agent would refuse the password, but by then it would have crossed the network.
  if (!(session.private && isSecureContext)) {
    const fix = "Use the agent's own machine, or have its engineer begin publish.dashboard.listen with https://.";
    return { title: "Sign in", text: [text, "This connection is not encrypted, so it takes no password.", fix] };
  }
  const fields = [
    textField("name", "Name", { required: true, autocomplete: "username", autocapitalize: "none", spellcheck: "false" }),
    textField("password", "Password", { required: true, type: "password", autocomplete: "current-password" }),
  ];
  async function submit(values) {
    try {
      const { token: fresh, ...standing } = await post("sign-in", values);
      token(fresh);
      take(standing);
      tell(null);
    } catch (refusal) {
      fields[1].input.value = "";
      throw Object.assign(refusal, { field: "password" });
    }
  }
  return { title: "Sign in", text, fields, confirm: "Sign in", submit };
}

export function signIn() {
  if (session.has_users) return openDialog(signInForm("What you do is recorded under your name."));
  const text = ["This agent has no users, so nothing can be changed from here. To add one, run this on its machine:", h("code", HOW_TO_ADD)];
  openDialog({ title: "Read-only", text });
}

async function signOut() {
  try {
    await post("sign-out", {});
  } catch (refusal) {
    if (refusal instanceof NoAnswer) return tell("The agent did not answer. This browser can no longer act, but may still look.", true);
  } finally {
    token("");
  }
  location.reload(); // Nothing that was shown stays in the page.
}

function showCorner() {
  const { user, left_ms, has_users, may_look } = session;
  const button = (text, onclick) => h("button", { "data-job": text, onclick }, text);
  fill(
    document.getElementById("user"),
    user ? [h("span", h("b", user.name), user.role !== user.name && ` ${user.role}`), button("Sign out", signOut)] : may_look && button(has_users ? "Sign in" : "Read-only", signIn),
    user && left_ms < WARN_BEFORE_MS && [button("Renew", signIn), h("span", `Ends in ${Math.ceil(left_ms / 60000)} min`)],
  );
}

addEventListener("refused", () => session?.may_look !== false && ask());
addEventListener("storage", ask);
setInterval(ask, ASK_EVERY_MS);
ask();
