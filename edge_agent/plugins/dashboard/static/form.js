// Forms, the dialog that holds one, and the line that tells how an action went.

import { fill, h } from "./dom.js";
import { instant, zone } from "./format.js";

const SETTLE_MS = 500; // The second tap of a double tap comes sooner.
const TOLD_FOR_MS = 15000;

export class Refusal extends Error {
  constructor(message, field = null) {
    super(message);
    this.field = field;
  }
}

let serial = 0;
let settleTimer, toldTimer, dialog;

/** Whatever has just come under the finger, or into focus, takes no tap or key for a moment. */
export function settle() {
  document.body.classList.add("settling");
  clearTimeout(settleTimer);
  settleTimer = setTimeout(() => document.body.classList.remove("settling"), SETTLE_MS);
}

export const settling = () => document.body.classList.contains("settling");

/** A refusal stays until it is dismissed. */
export function tell(text, refused = false) {
  const [done, failed] = ["told", "refused"].map((id) => document.getElementById(id));
  const clear = () => [done, failed].forEach((place) => place.replaceChildren());
  clear();
  clearTimeout(toldTimer);
  if (!text) return;
  (refused ? failed : done).append(h("span", text), h("button", { "aria-label": "Dismiss", onclick: clear }, "×"));
  if (!refused) toldTimer = setTimeout(clear, TOLD_FOR_MS);
}

// A field is {name, node, input, read}. `read` gives what to send, or null for nothing, or throws a Refusal.

function labelled(name, label, input, hint, read) {
  const id = (input.id = `field-${++serial}`);
  input.setAttribute("aria-describedby", `${id}-hint form-error`);
  return { name, input, read, node: h("div.field", h("label", { for: id }, label), input, h("small", { id: `${id}-hint` }, hint)) };
}

export function textField(name, label, { required = false, hint = null, ...attributes } = {}) {
  const input = h("input", { type: "text", name, autocomplete: "off", "aria-required": required, ...attributes });
  return labelled(name, required ? label : `${label} (optional)`, input, hint, () => {
    if (required && !input.value.trim()) throw new Refusal(`${label}: fill this in.`, name);
    return input.value.trim() ? input.value : null;
  });
}

/** The agent reads the text. A browser's own number field would drop a decimal comma in some languages. */
export function numberField(name, label, { negative = true, ...more } = {}) {
  // A phone's decimal keypad may have no minus.
  return textField(name, label, { inputmode: negative ? null : "decimal", maxlength: 30, ...more });
}

export function choiceField(name, label, choices, usual) {
  const options = Object.entries(choices).map(([value, text]) => h("option", { value, selected: value === usual || null }, text));
  const select = h("select", { name }, options);
  return labelled(name, label, select, null, () => select.value);
}

export function checkField(name, label) {
  const input = h("input", { type: "checkbox", name });
  return { name, input, node: h("label.check", input, label), read: () => input.checked };
}

/** The moments at which this browser's clocks show a time: none or two when they are changed. */
function momentsAt(shown) {
  const wall = Date.parse(`${shown}Z`);
  const behindMs = (time) => 60000 * new Date(time).getTimezoneOffset();
  const tried = new Set([-864e5, 0, 864e5].map((shift) => wall + behindMs(wall + shift)));
  return [...tried].filter((time) => time - behindMs(time) === wall).sort((one, other) => one - other);
}

export function timeField(name, label, startAt = null) {
  const value = startAt && instant(startAt).replace(" ", "T").slice(0, 16);
  const input = h("input", { type: "datetime-local", name, value, min: "2000-01-01T00:00", max: "2099-12-31T23:59" });
  const which = h("select", { "aria-label": "Which of the two" });
  const hint = h("span");
  let moments;
  function follow() {
    moments = input.value ? momentsAt(input.value) : [];
    which.hidden = moments.length < 2;
    const option = (time, place) => h("option", { value: time }, `The ${place ? "second" : "first"} time, in ${zone(time)}`);
    which.replaceChildren(h("option", { value: "" }, "Which of the two?"), ...moments.map(option));
    fill(hint, `This device's time${moments.length === 1 ? `, ${zone(moments[0])}` : ""}`);
  }
  input.addEventListener("input", follow);
  follow();
  const field = labelled(name, label, input, hint, () => {
    if (!input.validity.valid) throw new Refusal("Give the whole date and time.", name);
    if (!input.value) return null;
    if (!moments.length) throw new Refusal("The clocks skipped that time when they were changed.", name);
    if (moments.length > 1 && !which.value) throw new Refusal("The clocks went back, so that time came twice. Choose which.", name);
    return new Date(moments.length > 1 ? Number(which.value) : moments[0]).toISOString();
  });
  field.node.append(which);
  return field;
}

/**
 * None is chosen at first: a lab value that is hours old must not pass for a new one. `last` is {taken, text} of a
 * sample that may be put right, which takes its time to the second.
 */
export function samplingField(name, now, last) {
  const time = timeField(name, "Date and time", now);
  const [justNow, earlier, again] = [0, 1, 2].map(() => h("input", { type: "radio", name: "when", "aria-describedby": "form-error" }));
  const choice = (input, text) => h("label.check", input, text);
  const node = h("fieldset", h("legend", "When was it taken?"), choice(justNow, "Just now"), choice(earlier, "Earlier"), time.node, last && choice(again, last.text));
  let isSet = false; // The field starts at the present, to save typing the date.
  time.input.addEventListener("input", () => (isSet = true));
  node.onchange = () => (time.node.hidden = !earlier.checked);
  time.node.hidden = true;
  return {
    name,
    node,
    get input() {
      return earlier.checked ? time.input : justNow;
    },
    read() {
      const taken = justNow.checked ? "now" : again.checked ? last.taken : earlier.checked && isSet && time.read();
      if (!taken) throw new Refusal(earlier.checked ? "Set the time at which the sample was taken." : "Say when the sample was taken.", name);
      return taken;
    },
  };
}

/** `submit` takes the fields' values, and may throw a Refusal. Without `confirm`, there is only text to read. */
export function form({ title, text, fields = [], confirm, submit, cancel }) {
  const error = h("p.error", { id: "form-error", role: "alert" });
  const send = confirm && h("button.act.main", { type: "submit" }, confirm);
  const back = cancel && h("button.act", { type: "button", onclick: cancel }, confirm ? "Cancel" : "Close");
  const node = h(
    "form",
    { novalidate: "" },
    h("h2", { id: "form-title", tabindex: -1 }, title),
    h("div.explained", { id: "form-text" }, [text].flat().map((part) => (typeof part === "string" ? h("p", part) : part))),
    fields.map((field) => field.node),
    error,
    h("div.ends", back, send),
  );
  node.onsubmit = async (event) => {
    event.preventDefault();
    if (node.ariaBusy || settling()) return;
    node.ariaBusy = "true";
    error.replaceChildren();
    for (const marked of node.querySelectorAll("[aria-invalid]")) marked.ariaInvalid = null;
    try {
      await submit(Object.fromEntries(fields.map((field) => [field.name, field.read()]).filter(([, value]) => value != null)));
    } catch (refusal) {
      if (!(refusal instanceof Refusal)) throw refusal;
      if (!node.isConnected) return tell(refusal.message, true);
      error.append(refusal.message);
      error.scrollIntoView({ block: "nearest" });
      const input = fields.find((field) => field.name === refusal.field)?.input;
      if (input) input.ariaInvalid = "true";
      input?.focus();
    } finally {
      node.ariaBusy = null;
    }
  };
  return node;
}

/** With `careful`, the focus starts on the title, so that Enter confirms nothing unread. */
export function openDialog({ careful = false, submit, ...parts }) {
  closeDialog();
  tell(null);
  const mine = (dialog = h("dialog", { "aria-labelledby": "form-title", "aria-describedby": "form-text" }));
  const finish = async (values) => {
    await submit(values);
    if (dialog === mine) closeDialog();
  };
  mine.append(form({ ...parts, submit: finish, cancel: closeDialog }));
  mine.onclose = () => mine.remove();
  document.body.append(mine);
  mine.showModal();
  ((!careful && parts.fields?.[0]?.input) || mine.querySelector("h2")).focus();
  settle();
}

export function closeDialog() {
  if (dialog?.open) settle();
  dialog?.close();
  dialog?.remove();
}

// A key that is held down must not open a dialog and then confirm it.
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
addEventListener("hashchange", () => {
  closeDialog();
  document.getElementById("told").replaceChildren();
});
