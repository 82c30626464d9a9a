// The buttons by which a signed-in user acts. The exports return nodes for `fill`.
// An action is about what its button showed when it was pressed, and the agent refuses it if that has changed.

import { candidateOf, comparison, doubt, outcome, progress } from "./comparison.js";
import { h } from "./dom.js";
import { Refusal, checkField, choiceField, numberField, openDialog, samplingField, settle, settling, tell, textField, timeField } from "./form.js";
import { instant, lately, number, signed } from "./format.js";
import { HOW_TO_ADD, NoAnswer, may, post, session, signIn } from "./session.js";

const SHOWN_FOR_MS = 15 * 60000; // A retraining that gave no model.
const DURATIONS = { "30min": "30 minutes", "2h": "2 hours", "8h": "8 hours", "1d": "1 day", "3d": "3 days", "7d": "7 days" };

const jobs = new Map(); // By a button's key. `fill` keeps the old button, and so would keep an old handler.
const retrainings = new Map(); // By sensor: the state last seen.
let busy = false;
let focused = null;

function button(key, text, answering, job, { main = false, label = null } = {}) {
  jobs.set(key, job);
  return h(main ? "button.act.main" : "button.act", { "data-act": key, "aria-label": label, "aria-disabled": answering ? null : true }, text);
}

/** A function that gives the command. If no answer came, the same request is repeated, which the agent takes only once. */
function giver(command, fixed, report) {
  let id, unanswered;
  return async (values = {}) => {
    if (JSON.stringify(values) !== unanswered) id = crypto.randomUUID();
    unanswered = null;
    try {
      const answer = await post("act", { id, command, ...fixed, ...values });
      tell([report(answer), ...answer.unsaved].join(" "), answer.unsaved.length > 0);
    } catch (refusal) {
      if (!(refusal instanceof NoAnswer)) throw refusal;
      unanswered = JSON.stringify(values);
      throw new Refusal("The agent did not answer, so this may or may not be done. Trying again will not do it twice.");
    } finally {
      dispatchEvent(new Event("acted"));
    }
  };
}

const comment = () => textField("comment", "Comment", { maxlength: 500 });
const waits = (alarm) => !alarm.acknowledged && alarm.state !== "shelved";
const asSeen = ({ sensor, cause, link, raised }) => (sensor ? { sensor, cause, seen: raised } : { everything: true, link });

/** For those that a list shows now, so that none is acknowledged unseen. */
export function listActions(alarms, answering) {
  const waiting = alarms.filter(waits);
  async function submit(values) {
    let done = 0, why;
    for (const alarm of waiting) {
      try {
        why = (await post("act", { id: crypto.randomUUID(), command: "ack", ...asSeen(alarm), ...values })).unsaved[0] ?? why;
        done++;
      } catch (refusal) {
        if (!(refusal instanceof Refusal)) throw refusal;
        why = refusal.message;
        if (refusal instanceof NoAnswer) break;
      }
    }
    tell(`Acknowledged ${done} of ${waiting.length} alarms. ${why ?? ""}`, Boolean(why));
    dispatchEvent(new Event("acted"));
  }
  const text = "These are the ones that the list showed. Each stays listed until it clears.";
  const job = () => openDialog({ title: `Acknowledge ${waiting.length} alarms`, text, fields: [comment()], careful: true, confirm: "Acknowledge", submit });
  return may("ack") && waiting.length > 1 && button("ack listed", `Acknowledge these ${waiting.length}`, answering, job);
}

/** For one alarm, as the agent sends it. One without a sensor stands for all that a lost link has raised. */
export function alarmActions(alarm, answering) {
  const { sensor, cause, link, state } = alarm;
  const what = sensor ? `${cause.replaceAll("_", " ")} alarm of ${sensor}` : `alarms of the connection ${link}`;
  const offer = (command, text, job, main) =>
    may(command) && button(JSON.stringify([command, sensor, cause, link]), text, answering, job, { main, label: `${text} the ${what}` });
  const acknowledge = giver("ack", asSeen(alarm), () => `Acknowledged the ${what}.`);
  const shelve = () =>
    openDialog({
      title: `Shelve the ${what}`,
      text: "It is set aside for everyone, and comes back by itself.",
      fields: [choiceField("duration", "For", DURATIONS, "8h"), comment()],
      confirm: "Shelve",
      submit: giver("shelve", { sensor, cause }, ({ until }) => `Shelved the ${what} until ${instant(until)}.`),
    });
  const buttons = [
    waits(alarm) && offer("ack", "Acknowledge", acknowledge, true),
    sensor && state !== "shelved" && offer("shelve", "Shelve", shelve),
    sensor && state === "shelved" && offer("unshelve", "Unshelve", giver("unshelve", { sensor, cause }, () => `Unshelved the ${what}.`)),
  ].filter(Boolean);
  return buttons.length ? h("span.acts", buttons) : null;
}

/** For a sensor's page. */
export function sensorActions(sensor, answering) {
  const { name, controls } = sensor;
  if (!session) return null;
  if (!session.has_users) return [h("p.quiet", "Read-only. To act from here, add a user: ", h("code", HOW_TO_ADD)), controls && models(sensor, () => null)];
  if (!controls) return null;
  const offer = (command, text, dialog, main) => {
    const job = () => openDialog(dialog(sensor, (fixed, report) => giver(command, { sensor: name, ...fixed }, report)));
    return may(command) && button(text, text, answering, job, { main });
  };
  const until = controls.maintenance_until;
  const needsModel = sensor.result?.model_health === "retrain" && !candidateOf(controls);
  const buttons = [
    !session.user && button("sign in", "Sign in to act", true, signIn),
    offer("reference", "Enter a sample", sample),
    until ? offer("end_maintenance", "Close calibration", closeCalibration, true) : sensor.hard_sensor && offer("begin_maintenance", "Open calibration", openCalibration),
    offer("accept", "Accept new normal", accept),
    controls.retraining?.state === "running" ? offer("stop_retraining", "Stop retraining", stop) : offer("retrain", "Retrain", retrain, needsModel),
    controls.previous_model && offer("rollback", "Roll back", rollBack),
    controls.acceptances > 0 && offer("accept", "Undo acceptance", undo),
    until && h("span.quiet", `Calibration is open until ${instant(until)}`),
  ].filter(Boolean);
  return [buttons.length > 0 && h("div.acts", { role: "group", "aria-label": "Actions" }, buttons), models(sensor, offer)];
}

function models(sensor, offer) {
  const { retraining, retrained_model } = sensor.controls;
  if (retrainings.get(sensor.name) === "running" && retraining && retraining.state !== "running") {
    tell(`${outcome(retraining)}. ${retraining.state === "done" ? "The new model is in shadow." : "The page says why."}`);
  }
  retrainings.set(sensor.name, retraining?.state);
  const candidate = candidateOf(sensor.controls);
  const buttons = [
    candidate && offer("promote", "Promote", promote),
    candidate && candidate === retrained_model && offer("shadow", "Discard candidate", discard),
  ].filter(Boolean);
  // It stands above the live values, so only while there is something to decide or to wait for.
  const isCurrent = retraining && (retraining.state === "done" ? retraining.score.model === candidate : sensor.agent.now - new Date(retraining.ended ?? sensor.agent.now) < SHOWN_FOR_MS);
  if (!candidate && !isCurrent) return null;
  return h(
    "section.panel.models",
    h("div.head", h("h2", "Models"), h("div.acts", buttons)),
    h("div.sides", candidate && comparison(sensor), isCurrent && progress(retraining)),
  );
}

// Each dialog takes the sensor as it was shown, and `give(fixed arguments, report)`.

const amount = (value, { span, unit }, write = number) => `${write(value, span)}${value != null && unit ? ` ${unit}` : ""}`;
const figureField = (name, label, { unit, result }, more) =>
  numberField(name, unit ? `${label} in ${unit}` : label, { negative: !(result?.low > 0), ...more });
const readings = (answer, stage, sensor) =>
  `As ${stage}: hard sensor ${amount(answer[`as_${stage}_hard`], sensor)}, estimate ${amount(answer[`as_${stage}_estimate`], sensor)}.`;

function sample(sensor, give) {
  function report(answer) {
    const effect = {
      learnt: `The correction goes from ${signed(answer.old_bias, sensor.span)} to ${amount(answer.bias, sensor, signed)}.`,
      waits: "It is set aside, because the inputs were abnormal then.",
      left_out: "It is not learnt from, because the inputs were abnormal then. Take another once they are steady.",
    }[answer.fate];
    const entered = `Entered ${amount(answer.sample, sensor)} for ${instant(answer.taken)}, when the estimate was ${amount(answer.estimate, sensor)}.`;
    return `${entered} ${effect}${answer.new_normal ? " The new conditions now count as normal." : ""}`;
  }
  const { last_sample } = sensor.controls;
  const last = last_sample && { taken: last_sample.taken, text: `It replaces ${amount(last_sample.sample, sensor)} of ${lately(last_sample.taken, sensor.agent.now)}` };
  return {
    title: `Enter a sample for ${sensor.name}`,
    text: "A lab or traverse value. It is compared with the estimate of its time, and corrects the model.",
    fields: [figureField("sample", "Value", sensor, { required: true, hint: "With a decimal point or comma" }), samplingField("taken", sensor.agent.now, last), comment()],
    confirm: "Enter sample",
    submit: give({}, report),
  };
}

const openCalibration = (sensor, give) => ({
  title: `Open a calibration of ${sensor.hard_sensor}`,
  text: `Until you close it or its time is up, the alarms of ${sensor.name} are suppressed and nothing is judged.`,
  fields: [choiceField("duration", "For at most", DURATIONS, "2h"), numberField("as_found", "As found", { hint: "The technician's figure before the work, for the audit log" }), comment()],
  confirm: "Open calibration",
  submit: give({}, (answer) => `Calibration is open until ${instant(answer.until)}. ${readings(answer, "found", sensor)}`),
});

const closeCalibration = (sensor, give) => ({
  title: `Close the calibration of ${sensor.hard_sensor ?? sensor.name}`,
  text: "You confirm that the instrument reads right now. Drift is judged afresh, and the model may learn from its next readings.",
  fields: [numberField("as_left", "As left", { hint: "The technician's figure after the work, for the audit log" }), comment()],
  careful: true,
  confirm: "Close calibration",
  submit: give({}, (answer) => `Calibration is closed. ${readings(answer, "left", sensor)}`),
});

const accept = (sensor, give) => ({
  title: `Accept a new normal for ${sensor.name}`,
  text: [
    sensor.result?.reason && `Now: ${sensor.result.reason}`,
    "The estimate is good again on your word, so check it against a measurement first. Never accept a blockage.",
  ],
  fields: [comment()],
  careful: true,
  confirm: "Accept as normal",
  submit: give({}, () => "Today's conditions now count as normal. Their alarms will clear after their delay."),
});

const undo = (sensor, give) => ({
  title: `Undo the last acceptance for ${sensor.name}`,
  text: "Those conditions count as abnormal again.",
  fields: [comment()],
  careful: true,
  confirm: "Undo",
  submit: give({ undo: true, seen: sensor.controls.acceptances }, () => "The last acceptance is undone."),
});

const retrain = (sensor, give) => ({
  title: `Retrain ${sensor.name}`,
  text: [
    "A new model is trained on the recorded history, and runs in shadow. Nothing that is published changes until you promote it.",
    "Without dates, it takes the latest history.",
    candidateOf(sensor.controls) && `It takes the place of the candidate ${candidateOf(sensor.controls)}.`,
  ],
  fields: [
    timeField("start", "From (optional)"),
    timeField("end", "To (optional)"),
    sensor.hard_sensor && checkField("as_read", "I vouch for the hard sensor throughout. Any drift in it is learnt."),
  ].filter(Boolean),
  careful: true,
  confirm: "Start retraining",
  submit: give({}, () => "Retraining has started. It goes on if you leave this page."),
});

const stop = (sensor, give) => ({
  title: `Stop retraining ${sensor.name}`,
  text: "Its work so far is lost.",
  confirm: "Stop",
  submit: give({}, () => "Retraining was stopped."),
});

const discard = ({ name, controls }, give) => ({
  title: `Discard the candidate of ${name}`,
  text: `Model ${controls.retrained_model} is deleted, and ${controls.model} stays in service.`,
  confirm: "Discard",
  submit: give({ model: null, seen: controls.retrained_model }, () => "The candidate is discarded."),
});

function change(sensor, give, title, confirm, next) {
  const { model, shadow } = sensor.controls;
  const warning = shadow?.model === next && doubt(sensor);
  return {
    title,
    text: [
      `Model ${next} goes into service in place of ${model}. Every system that reads this estimate gets its values at once.`,
      shadow?.model === next && comparison(sensor),
      warning && h("p.warning", warning),
    ],
    confirm,
    submit: give({ seen: [model, next] }, (answer) => `Model ${answer.to} is in service, in place of ${answer.from}.`),
  };
}

const promote = (sensor, give) => change(sensor, give, `Promote the candidate of ${sensor.name}`, "Promote", candidateOf(sensor.controls));
const rollBack = (sensor, give) => change(sensor, give, `Roll ${sensor.name} back`, "Roll back", sensor.controls.previous_model);

addEventListener("click", async ({ target }) => {
  const pressed = target.closest?.("[data-act]");
  if (!pressed || pressed.ariaDisabled || busy || settling()) return;
  busy = true;
  try {
    await jobs.get(pressed.dataset.act)();
  } catch (refusal) {
    if (!(refusal instanceof Refusal)) throw refusal;
    tell(refusal.message, true);
  } finally {
    busy = false;
    settle();
  }
});

// A button goes once its work is done. The keyboard's focus stays near, instead of falling to the top of the page.
const main = document.querySelector("main");
addEventListener("focusin", ({ target }) => {
  if (!target.closest?.("dialog")) focused = target.dataset?.act ? { button: target, row: target.parentNode, place: target.closest("main > *") } : null;
});
new MutationObserver(() => {
  if (!focused || focused.button.isConnected || document.activeElement !== document.body) return;
  const { button: gone, row, place } = focused;
  const same = [...main.querySelectorAll("[data-act]")].find((one) => one.dataset.act === gone.dataset.act);
  // Never onto another action, which the next Enter would take unseen.
  const near = same ?? [row, place].find((node) => node?.isConnected && node.checkVisibility?.() !== false) ?? main;
  if (!same) near.tabIndex = -1;
  near.focus({ preventScroll: true });
}).observe(document.body, { childList: true, subtree: true });
