// A domain as the views use it: the API's answer, the words and units of its spec, and what the key may do.
// The page knows no sport, so every view takes its vocabulary from here.

import { inPageTerms } from "./api.js";
import { h } from "./elements.js";
import {
  count,
  decimalsFor,
  durationText,
  fixed,
  labelWithUnit,
  plural,
  range,
  spaced,
  title,
  withUnit,
} from "./format.js";
import { hrefOf } from "./navigation.js";

const SCOPES = ["read", "write", "admin"];
const CONDITION_DIGITS = 4;

// `subskill simulate` and the demo mark simulated data in the ids that they choose.
export const isSimulatedDomain = (id) => /^simulated\b/i.test(id);
export const isSimulatedPerson = (id) => /^sim-\d+(-\d+)?$/.test(id);

export class Domain {
  constructor(answer, apiKey, firstParticipant) {
    Object.assign(this, answer, { apiKey });
    const { trial, segment } = answer.display;
    this.words = { ...answer.display, trials: plural(trial), segments: plural(segment) };
    /** The participants to whom the key is limited, or null if it can see the whole cohort. */
    this.keyParticipants = apiKey.participants;
    // A simulation never adds to a domain of real people, so checking the first participant is enough.
    this.isSimulated = isSimulatedDomain(this.id) || isSimulatedPerson(firstParticipant?.id);
  }

  allows(scope) {
    return SCOPES.indexOf(this.apiKey.scope) >= SCOPES.indexOf(scope);
  }

  /** Returns whether the key may change what the whole cohort shares, such as a context. */
  get allowsCohortChanges() {
    return !this.keyParticipants && this.allows("write");
  }

  /** Returns the path of an API resource in this domain. */
  path(...segments) {
    return ["domains", this.id, ...segments];
  }

  /** Returns the link to a view of this domain. */
  href(view, route = {}) {
    return hrefOf({ domain: this.id, view, ...route });
  }

  subskillLabel(name) {
    return title(this.subskills[name]?.label || name);
  }

  /** Shortens a segment's name for a chart: where segments are called bends, "Bend at 640 m" is "640 m". */
  shortSegmentName(name) {
    return spaced(name.replace(`${title(this.words.segment)} at `, ""));
  }

  countTrials(number) {
    return count(number, this.words.trial);
  }

  /** Returns the `unit` in which a declared unit is displayed, and the `factor` that converts to it. */
  displayUnit(unit) {
    return Object.hasOwn(this.display.units, unit) ? this.display.units[unit] : { unit, factor: 1 };
  }

  /** Returns a metric's `label`, with its display `unit` and `factor`. */
  metric(name) {
    if (name === "duration") return { label: this.words.duration, unit: "s", factor: 1 };
    return { label: spaced(name), ...this.displayUnit(this.metrics[name]?.unit ?? "") };
  }

  /** The performance measure, in the form that `metric` returns. */
  get measure() {
    return this.metric(this.performance.metric);
  }

  /** Formats a metric's value, with one more decimal if that is needed to tell it from `other`. */
  metricText(name, value, other = value) {
    if (value === undefined) return "–";
    if (name === "duration") return durationText(value);
    const { unit, factor } = this.metric(name);
    const usual = decimalsFor([value * factor, other * factor]);
    const needed = decimalsFor([(value - other) * factor], 1);
    return withUnit(fixed(value * factor, Math.min(Math.max(usual, needed), usual + 1)), unit);
  }

  /** Formats a metric's value that someone entered, without rounding away any of its digits. */
  enteredText(name, value) {
    const { unit, factor } = this.metric(name);
    return withUnit(Number((value * factor).toPrecision(5)), unit);
  }

  /** Returns a trial's value of the performance measure, or undefined if it has none. */
  performanceOf({ duration, metrics }) {
    return { duration, ...metrics }[this.performance.metric];
  }

  performanceText(value, other) {
    return this.metricText(this.performance.metric, value, other);
  }

  /** Formats the size of a difference in performance, with the decimals that suit `largest`. */
  amountText(value, largest = value) {
    const { unit, factor } = this.measure;
    return withUnit(fixed(Math.abs(value) * factor, this.#decimals(largest)), unit);
  }

  /** Times are shown to the hundredth of a second, and other measures to two significant digits. */
  #decimals(largest) {
    return this.performance.metric === "duration" ? 2 : decimalsFor([largest * this.measure.factor], 2);
  }

  /**
   * Describes a gain as an unsigned `amount` and `interval`, and an `effect` such as "better lap time".
   * Words give the direction because a plus sign means worse in one sport and better in another.
   */
  gainText({ value, low, high }) {
    const { label, unit, factor } = this.measure;
    const decimals = this.#decimals(Math.max(-low, high));
    const format = (gain) => fixed(gain * factor, decimals);
    return {
      amount: withUnit(format(Math.abs(value)), unit),
      effect: `${value < 0 ? "worse" : "better"} ${label}`,
      formatPart: (gain) => withUnit(format(gain), unit),
      interval: withUnit(range(value < 0 ? { low: -high, high: -low } : { low, high }, format), unit),
    };
  }

  get hasConditions() {
    return Object.keys(this.conditions).length > 0;
  }

  conditionsText(conditions = {}) {
    const format = (value, unit) =>
      typeof value === "number" ? withUnit(Number(value.toPrecision(CONDITION_DIGITS)), unit) : value;
    return Object.entries(conditions)
      .map(([name, value]) => `${spaced(name)} ${format(value, this.conditions[name]?.unit)}`)
      .join(", ");
  }

  /** Names the context of an answer, and its conditions if it has any. */
  situationText({ context, conditions }) {
    return labelWithUnit(context, this.conditionsText(conditions));
  }

  /** Rewrites the API's notes in the sport's own words, such as "lap", and omits any `alreadyShown`. */
  reword(texts, alreadyShown = []) {
    const { trial, trials } = this.words;
    const replacements = new Map([
      ...Object.keys(this.subskills).map((name) => [name, this.subskillLabel(name).toLowerCase()]),
      ...Object.keys(this.conditions).map((name) => [`${name}=`, `${spaced(name)} `]),
      ...Object.entries({ trial, trials, Trials: title(trials) }),
    ]);
    return texts
      .filter((text) => !alreadyShown.includes(text))
      .map((text) => inPageTerms(text).replace(/\w+=?/g, (word) => replacements.get(word) ?? word));
  }
}

const definitions = ({ words, window }) => ({
  Subskill: `One ability behind performance, judged from the last ${window} ${words.trials} and any drills.`,
  Score: "0 is the cohort’s weak end in a subskill and 100 its strong end. It can pass either.",
  Percentile:
    "A place from the novice reference (0) to the expert one (100), or past either. It is not a rank.",
  "90% range": "The truth should lie inside it 9 times in 10. Bars and bands draw it.",
  Observed: `The person’s own ${words.trials} or drills show this subskill.`,
  Unreliable: `In this cohort, a person’s earlier and later ${words.trials} often disagree on it.`,
  Inferred: "Nothing shows it directly: it is a guess from their other subskills.",
  Unmeasured: "The cohort has no metric for it, so there is no score.",
  "Unusual data": "Unlike anyone else’s, so the ranges are wider. Check the units and the equipment.",
  Gain: `The model’s estimate of how much ${words.trials} would improve, with all else as it is.`,
  Potential: "The gain from reaching the expert’s level in one subskill.",
  Noise: `What varies from ${words.trial} to ${words.trial} while the person stays the same.`,
  Context: `Where ${words.trials} can be compared: ${words.context}.`,
  Outing: `${title(words.trials)} with no long break between them.`,
  Ideal: `The outing’s best ${words.segments}, added up.`,
  Usual: `The mean of the outing’s ${words.trials}, but for any that are far off or in other conditions.`,
  Spread: `The standard deviation of the same ${words.trials}: the smaller, the more consistent.`,
  Course: `Contexts on one course share its map and its ${words.segments}.`,
  Model: "What was learned from the cohort. Scores compare only under one model.",
  Reference: `The ${words.trials} that set the ends of the percentile: the best and worst, unless named.`,
});

/** Builds the glossary at the foot of a view, which defines `terms`. Falsy entries are skipped. */
export function glossary(domain, terms) {
  const entry = (term) => h("div", h("dt", `${term}:`), " ", h("dd", definitions(domain)[term]));
  return h("dl.terms", terms.filter(Boolean).map(entry));
}
