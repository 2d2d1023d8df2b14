// Formats numbers, names and dates for display.

const MINUTE = 60;
const MAX_DECIMALS = 4;

export function fixed(value, decimals = 0) {
  const text = Math.abs(value).toFixed(decimals);
  return value < 0 && Number(text) ? `−${text}` : text;
}

export function signed(value, decimals = 0) {
  const text = fixed(value, decimals);
  return Number(text) > 0 ? `+${text}` : text;
}

/** Returns the number of decimals that shows the largest of `values` to `digits` significant digits. */
export function decimalsFor(values, digits = 3) {
  const largest = Math.max(...values.map(Math.abs)) || 1;
  return Math.min(Math.max(digits - 1 - Math.floor(Math.log10(largest)), 0), MAX_DECIMALS);
}

export const range = ({ low, high }, format = fixed) => `${format(low)} to ${format(high)}`;

export function durationText(seconds, decimals = 2) {
  const rounded = Number(seconds.toFixed(decimals));
  if (rounded < MINUTE) return withUnit(fixed(rounded, decimals), "s");
  return `${Math.floor(rounded / MINUTE)}:${(rounded % MINUTE).toFixed(decimals).padStart(decimals + 3, "0")}`;
}

export const withUnit = (text, unit) =>
  unit && unit !== "%" ? `${text}\u00a0${unit}` : `${text}${unit ?? ""}`;

export const labelWithUnit = (label, unit) => (unit ? `${label} (${unit})` : label);

export const plural = (noun) =>
  /(s|x|z|ch|sh)$/.test(noun) ? `${noun}es` : `${noun.replace(/([^aeiou])y$/, "$1ie")}s`;

export const count = (number, noun) => `${number} ${number === 1 ? noun : plural(noun)}`;

/** Joins the parts that are present, leaving out false, null and empty ones. */
export const joined = (parts, separator = " · ") => parts.filter(Boolean).join(separator);

export const spaced = (name) => name.replaceAll("_", " ");
export const title = (name) => name[0].toUpperCase() + spaced(name).slice(1);

export const dateText = (time) => new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
export const timeText = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
