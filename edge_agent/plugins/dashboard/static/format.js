// Numbers and times as the pages write them. Times are in the browser's zone, each with the offset that held then.

export const NONE = "—";

/** Decimals follow the range and not the value, so that a column does not jump about. */
export function number(value, span) {
  if (value == null) return NONE;
  const scale = span || Math.abs(value) || 1;
  const decimals = Math.max(0, 3 - Math.floor(Math.log10(scale)));
  const text = decimals > 9 || Math.abs(value) >= 1e10 ? value.toExponential(3) : value.toFixed(decimals);
  return Number(text) === 0 ? text.replace("-", "") : text.replace(/^-/, "−");
}

export function signed(value, span) {
  const text = number(value, span);
  return Number(text) > 0 ? `+${text}` : text;
}

export const count = (whole) => whole.toLocaleString("en");
export const counted = (whole, noun) => `${count(whole)} ${noun}${whole === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const sentence = (word) => word[0].toUpperCase() + word.slice(1).replaceAll("_", " ");

const two = (whole) => String(whole).padStart(2, "0");

export function day(time) {
  const at = new Date(time);
  return `${at.getFullYear()}-${two(at.getMonth() + 1)}-${two(at.getDate())}`;
}

export function clock(time) {
  const at = new Date(time);
  return [at.getHours(), at.getMinutes(), at.getSeconds()].map(two).join(":");
}

export const instant = (time) => `${day(time)} ${clock(time)} ${zone(time)}`;
export const minute = (time) => `${day(time)} ${clock(time).slice(0, 5)} ${zone(time)}`;

/** The clock alone, if the header's day and offset hold for it. */
export const lately = (time, now) => (day(time) === day(now) && zone(time) === zone(now) ? clock(time) : instant(time));

export function zone(time) {
  const minutes = -new Date(time).getTimezoneOffset();
  const size = Math.abs(minutes);
  return minutes ? `UTC${minutes > 0 ? "+" : "−"}${two(Math.floor(size / 60))}:${two(size % 60)}` : "UTC";
}

export const UNITS_MS = { y: 365 * 864e5, d: 864e5, h: 36e5, min: 6e4, s: 1e3 };

export function duration(ms) {
  const [unit, size] = Object.entries(UNITS_MS).find(([, size]) => ms >= size) ?? ["ms", 1];
  return `${Number((ms / size).toFixed(1))} ${unit}`;
}

export function roughly(ms) {
  const [unit, size] = Object.entries(UNITS_MS).find(([, size]) => ms >= 2 * size) ?? ["s", 1e3];
  return `${Math.round(ms / size)} ${unit}`;
}

export function gainInWords(gain) {
  const off = (100 * Math.abs(gain - 1)).toFixed(1);
  return Number(off) ? `Reads ${off}% ${gain > 1 ? "high" : "low"}` : "Reads true";
}

export function dueInWords({ due, time }) {
  const leftMs = new Date(due) - new Date(time);
  return leftMs > 0 ? `In ${roughly(leftMs)}` : "Reached";
}
