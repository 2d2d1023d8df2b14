// Conditions, such as a wet surface: what changes a trial without being skill.

import { h } from "./dom.js";
import { spaced, title, withUnit } from "./format.js";
import { field, select } from "./parts.js";
import { typedNumber } from "./typed.js";

const DIGITS = 4;

export const hasConditions = (domain) => Object.keys(domain.conditions).length > 0;

export function conditionsText(domain, conditions = {}) {
  const amount = (name, value) => withUnit(Number(value.toPrecision(DIGITS)), domain.conditions[name]?.unit);
  return Object.entries(conditions)
    .map(([name, value]) => `${spaced(name)} ${typeof value === "number" ? amount(name, value) : value}`)
    .join(", ");
}

/** Where an answer holds: its context, and the conditions if there are any. */
export function situation(domain, { context, conditions }) {
  const text = conditionsText(domain, conditions);
  return text ? `${context} (${text})` : context;
}

/** A field for each condition. `changes()` has those that differ from `present`, with null for an emptied one. */
export function conditionFields(domain, present = {}, blank = "Not stated") {
  const controls = Object.entries(domain.conditions).map(([name, { values, unit }]) => {
    const initial = String(present[name] ?? "");
    const control = values
      ? select([["", blank], ...values.map((value) => [value, value])], initial)
      : h("input", { inputmode: "decimal", size: 7, value: initial });
    const read = () => (values ? control.value : typedNumber(control.value, spaced(name)));
    return {
      element: field(unit ? `${title(name)} (${unit})` : title(name), control),
      change: () => (control.value.trim() === initial ? [] : [[name, control.value.trim() ? read() : null]]),
    };
  });
  return {
    fields: controls.map(({ element }) => element),
    changes: () => Object.fromEntries(controls.flatMap(({ change }) => change())),
  };
}
