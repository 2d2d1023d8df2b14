// The pieces that every view is made of.

import { fill, h } from "./dom.js";

export const card = (heading, ...children) => h("section.card", h("h2", heading), children);

export const muted = (...children) => h("p.muted", children);

export const tag = (text, kind = "plain") => h(`span.tag.${kind}`, text);

export const notes = (texts) =>
  texts.length > 0 &&
  h(
    "ul.notes",
    texts.map((text) => h("li", text)),
  );

export const warning = (...children) => h("p.notes.warning", children);

/** An error may have `choices`: pairs of a button's label and what it does. */
export function problem({ message, choices }) {
  const button = ([label, onclick]) => h("button", { type: "button", onclick }, label);
  return h("p.problem", { role: "alert" }, message, choices && h("span.row", choices.map(button)));
}

export function field(label, control) {
  control.ariaLabel = label; // or a menu's name would run on into its chosen option
  return h("label.field", h("span", label), control);
}

export const heading = (text, simulated, ...rest) =>
  h("div.heading", h("h1", text), simulated && tag("Simulated data", "simulated"), rest);

export const readOnly = (what) => muted(`This key can only read. Sign in with a write key to ${what}.`);

export const link = (text, href, current) => h("a", { href, "aria-current": current && "page" }, text);

/** `options` are pairs of value and label. */
export function select(options, chosen, choose = () => {}) {
  const items = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { onchange: (event) => choose(event.target.value) }, items);
}

/** `rows` are `tr` elements, or lists of cells that start with the row's heading. */
export function table(columns, rows) {
  const head = columns.map((column) => (column ? h("th", { scope: "col" }, column) : h("td")));
  const body = rows.map((row) => (Array.isArray(row) ? h("tr", cells(row, columns)) : row));
  return h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** Each cell carries its column's name, for a phone on which the table is stacked. */
export const cells = ([first, ...rest], columns = []) => [
  h("th", { scope: "row" }, first),
  rest.map((cell, index) => h("td", { "data-label": columns[index + 1] }, cell)),
];

/** A place for what takes a request to build. It shows the newest `load`, or the reason why that failed. */
export function slot(build) {
  const element = h("div.slot");
  let newest;
  element.load = async (next) => {
    element.ariaBusy = "true";
    const attempt = (newest = Promise.resolve().then(next).catch(problem));
    const content = await attempt;
    if (attempt === newest) fill(element, content).ariaBusy = "false";
  };
  if (build) element.load(build);
  return element;
}

/** A button that does one thing at a time, and shows beside itself why that failed. `press()` presses it. */
export function action(label, act, attributes = {}) {
  const outcome = slot();
  const press = () => outcome.ariaBusy !== "true" && outcome.load(async () => void (await act()));
  const onclick = (event) => {
    event.preventDefault();
    // The second click of a double one may land on the button that undoes the first.
    if (event.detail < 2) press();
  };
  return Object.assign(h("div.action", h("button", { ...attributes, onclick }, label), outcome), { press });
}

/** A line that says what was done. It is emptied by the next thing typed in `form`, which it would not describe. */
export function outcomeOf(form) {
  const line = h("p.outcome", { role: "status" });
  form.addEventListener("input", () => fill(line));
  return line;
}
