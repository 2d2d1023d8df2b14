// Numbers, names and dates as a coach reads them.

const MINUTE = 60;
const MOST_DECIMALS = 4;

export function fixed(value, decimals = 0) {
  const text = Math.abs(value).toFixed(decimals);
  return value < 0 && Number(text) ? `−${text}` : text;
}

export function signed(value, decimals = 0) {
  const text = fixed(value, decimals);
  return Number(text) > 0 ? `+${text}` : text;
}

/** The decimals that show so many digits of the largest of some values. */
export function decimalsFor(values, digits = 3) {
  const largest = Math.max(...values.map(Math.abs)) || 1;
  return Math.min(Math.max(digits - 1 - Math.floor(Math.log10(largest)), 0), MOST_DECIMALS);
}

export const range = ({ low, high }, show = fixed) => `${show(low)} to ${show(high)}`;

export function clock(seconds, decimals = 2) {
  const rounded = Number(seconds.toFixed(decimals));
  if (rounded < MINUTE) return withUnit(fixed(rounded, decimals), "s");
  return `${Math.floor(rounded / MINUTE)}:${(rounded % MINUTE).toFixed(decimals).padStart(decimals + 3, "0")}`;
}

export const withUnit = (text, unit) =>
  unit && unit !== "%" ? `${text}\u00a0${unit}` : `${text}${unit ?? ""}`;

export const plural = (noun) =>
  /(s|x|z|ch|sh)$/.test(noun) ? `${noun}es` : `${noun.replace(/([^aeiou])y$/, "$1ie")}s`;

export const count = (number, noun) => `${number} ${number === 1 ? noun : plural(noun)}`;

export const spaced = (name) => name.replaceAll("_", " ");
export const title = (name) => name[0].toUpperCase() + spaced(name).slice(1);

/** Text that is too long for a chart, cut short. */
export const clipped = (text, most) =>
  [...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text;

export const day = (time) => new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
