// Parses and validates what a coach types before it is sent, and builds the fields that several forms share.
// Every parser throws an Error whose message says what to correct.

import { getAll } from "./api.js";
import { field, fill, h, options, select } from "./elements.js";
import { joined, labelWithUnit, spaced, title } from "./format.js";

const MAX_NAME_LENGTH = 64;
const MAX_NUMBER = 1e9;

const NAME_FAULTS = [
  [(name) => name === "", "is empty"],
  [(name) => [...name].length > MAX_NAME_LENGTH, `is longer than ${MAX_NAME_LENGTH} characters: shorten it`],
  [(name) => /[/\\]/.test(name), "has a slash: use a hyphen instead"],
  [(name) => name.startsWith("."), "starts with a dot: leave that out"],
  [(name) => /[\0-\x1f\x7f]/.test(name), "has a tab or a line break: use a space instead"],
];

/** Parses the name of a participant, a context or a course. */
export function parseName(typed) {
  const name = typed.trim().normalize();
  const [, fault] = NAME_FAULTS.find(([applies]) => applies(name)) ?? [];
  if (fault) throw new Error(`The name “${name}” ${fault}.`);
  return name;
}

/** Parses a number with either decimal mark. An English browser's number input would read "0,92" as 92. */
export function parseNumber(typed, label) {
  const text = typed.trim().replace("−", "-");
  if (/^-?[1-9]\d{0,2},\d{3}$/.test(text))
    throw new Error(`Write ${text.replace(",", "")} or ${text.replace(",", ".")}: ${text} could be either.`);
  if (!/^[-+]?\d*[.,]?\d+$/.test(text))
    throw new Error(`Enter ${label} as a number alone, without its unit.`);
  const number = Number(text.replace(",", "."));
  if (Math.abs(number) > MAX_NUMBER) throw new Error(`${text} is too large for ${label}: check the digits.`);
  return number;
}

/** Parses a metric's value that was typed in its display unit, and returns it in the declared unit. */
export function parseMetric(domain, name, typed) {
  const { label, unit, factor } = domain.metric(name);
  const { minimum, maximum } = domain.metrics[name];
  const value = parseNumber(typed, label) / factor;
  const outOfRange = (side, limit) =>
    new Error(
      `${joined([typed.trim(), unit], " ")} cannot be right: ${label} is ${side} ` +
        `${domain.enteredText(name, limit)}. Check the number and its unit.`,
    );
  if (value < (minimum ?? -Infinity)) throw outOfRange("at least", minimum);
  if (value > (maximum ?? Infinity)) throw outOfRange("at most", maximum);
  return value;
}

const foldName = (name) => name.toLowerCase().replace(/[\s_]+/g, " ");

/**
 * Returns the one of `names` that differs from `typed` only in letter case or spacing, preferring equality.
 */
export const findSimilar = (names, typed) =>
  names.includes(typed) ? typed : names.find((name) => foldName(name) === foldName(typed));

/** A domain's participant, context or course names, so that typing "ann" does not add a second "Ann". */
export class KnownNames {
  #names = new Set();
  /** The coach's answers to earlier questions, by the name that they typed. */
  #confirmed = new Map();

  /** `kind` is "participants", "contexts" or "courses". An input whose `list` is `kind` gets suggestions. */
  constructor(kind, names = []) {
    this.kind = kind;
    this.suggestions = h("datalist", { id: kind });
    for (const name of names) this.add(name);
  }

  async load(domain) {
    const items = await getAll(domain.path(this.kind));
    this.#names.clear();
    fill(this.suggestions);
    for (const { id } of items) this.add(id);
    return this;
  }

  has(name) {
    return this.#names.has(name);
  }

  add(name) {
    if (!this.has(name)) this.suggestions.append(...options([name]));
    this.#names.add(name);
  }

  /**
   * Returns the name that the coach means by `typed`. If it resembles an existing name, this throws an error
   * that asks which is meant, and the coach's answer calls `retry`.
   */
  resolve(typed, retry) {
    const name = parseName(typed);
    const similar = findSimilar([...this.#names], name) ?? name;
    if (similar === name) return name;
    if (this.#confirmed.has(name)) return this.#confirmed.get(name);
    const answer = (meant) => () => {
      this.#confirmed.set(name, meant);
      retry();
    };
    const choices = [
      [`Yes, use ${similar}`, answer(similar)],
      [`No, add ${name}`, answer(name)],
    ];
    throw Object.assign(new Error(`“${similar}” is here already. Is “${name}” the same?`), { choices });
  }
}

/** Fields for named values that may be left empty, such as conditions or ratings. */
export class OptionalFields {
  /** The input or menu of each field, by name. */
  controls = new Map();
  elements = [];
  #readers = [];

  /** Adds a field. `parse(text)` converts its text to the value that the API takes. */
  add(name, label, control, parse) {
    const initial = control.value;
    this.controls.set(name, control);
    this.elements.push(field(label, control));
    this.#readers.push(() => {
      const text = control.value.trim();
      return text === initial ? [] : [[name, text ? parse(text) : null]];
    });
    return this;
  }

  /** Returns the values that were changed, by name. A field that was emptied gives null. */
  changes() {
    return Object.fromEntries(this.#readers.flatMap((read) => read()));
  }
}

/** Builds a field for each of the domain's conditions, filled in with the `present` values. */
export function conditionFields(domain, present = {}, emptyLabel = "Not stated") {
  const fields = new OptionalFields();
  for (const [name, { values, unit }] of Object.entries(domain.conditions)) {
    const [label, value] = [labelWithUnit(title(name), unit), String(present[name] ?? "")];
    if (values) fields.add(name, label, select([["", emptyLabel], ...values], value), String);
    else fields.add(name, label, numberInput({ value }), (text) => parseNumber(text, spaced(name)));
  }
  return fields;
}

export const numberInput = (attributes) => h("input", { inputmode: "decimal", size: 7, ...attributes });

/** The checkbox that allows an upload although the file's vehicle differs from its context's vehicle. */
export class VehicleOverride {
  #checkbox = h("input", { type: "checkbox" });
  element = h("label", { hidden: true }, this.#checkbox, " They are the same: take it");

  get isChecked() {
    return this.#checkbox.checked;
  }

  /** Shows the checkbox if `error` is the API's refusal of a file from a different vehicle. */
  offerFor(error) {
    if (error.code === "vehicle") this.element.hidden = false;
  }
}
