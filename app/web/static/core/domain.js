// A domain as the views use it: the API's answer, the words and units that its spec gives, and what the key may do.

import { clock, decimalsFor, fixed, plural, range, spaced, title, withUnit } from "./format.js";
import { href } from "./route.js";

const SCOPES = ["read", "write", "admin"];

// `subskill simulate` and the demo say so in the ids that they choose, and only ever fill an empty domain.
export const isSimulatedDomain = (id) => /^simulated\b/i.test(id);
export const isSimulatedPerson = (id) => /^sim-\d+(-\d+)?$/.test(id);

export class Domain {
  /** `founder` is the domain's first participant, if it has one. */
  constructor(answer, caller, founder) {
    Object.assign(this, answer);
    this.words = {
      ...answer.display,
      trials: plural(answer.display.trial),
      segments: plural(answer.display.segment),
    };
    this.caller = caller;
    /** The only people whom the key can see, or null if it sees the cohort. */
    this.own = caller.participants;
    this.simulated = isSimulatedDomain(this.id) || isSimulatedPerson(founder?.id);
  }

  allows(scope) {
    return SCOPES.indexOf(this.caller.scope) >= SCOPES.indexOf(scope);
  }

  /** The same, for what the whole cohort shares. */
  allowsShared(scope) {
    return !this.own && this.allows(scope);
  }

  subskill(name) {
    return this.subskills[name]?.label || spaced(name);
  }

  path(...segments) {
    return ["domains", this.id, ...segments];
  }

  href(view, route = {}) {
    return href({ domain: this.id, view, ...route });
  }

  /** A segment's name where there is little room: "Bend at 640 m" among bends is "640 m". */
  brief(name) {
    return name.replace(`${title(this.words.segment)} at `, "").replaceAll("_", " ");
  }

  /** The unit in which to show a declared one, and the factor that leads there. */
  shown(unit) {
    return Object.hasOwn(this.display.units, unit) ? this.display.units[unit] : { unit, factor: 1 };
  }

  metric(name) {
    if (name === "duration") return { label: this.words.duration, unit: "s", factor: 1 };
    return { label: spaced(name), ...this.shown(this.metrics[name]?.unit ?? "") };
  }

  get measure() {
    return this.metric(this.performance.metric);
  }

  /** With enough decimals to tell it from any `other` value that stands beside it. */
  metricText(name, value, other = value) {
    if (value === undefined) return "–";
    if (name === "duration") return clock(value);
    const { unit, factor } = this.metric(name);
    const [usual, telling] = [
      decimalsFor([value * factor, other * factor]),
      decimalsFor([(value - other) * factor], 1),
    ];
    return withUnit(fixed(value * factor, Math.min(Math.max(usual, telling), usual + 1)), unit);
  }

  /** A value that someone entered, as they entered it. */
  exactText(name, value) {
    const { unit, factor } = this.metric(name);
    return withUnit(Number((value * factor).toPrecision(5)), unit);
  }

  /** A trial's performance, if it has one. */
  performanceOf({ duration, metrics }) {
    return { duration, ...metrics }[this.performance.metric];
  }

  /** A difference in the performance measure, without its sign. `scale` is the largest that stands beside it. */
  amountText(value, scale = value) {
    const { unit, factor } = this.measure;
    return withUnit(fixed(Math.abs(value) * factor, this.#decimals(scale)), unit);
  }

  /** Times go to the hundredth, and other measures to two digits. */
  #decimals(scale) {
    return this.performance.metric === "duration" ? 2 : decimalsFor([scale * this.measure.factor], 2);
  }

  /** A gain in words, since a plus sign means worse in one sport and better in another. */
  gainText({ value, low, high }) {
    const { label, unit, factor } = this.measure;
    const decimals = this.#decimals(Math.max(-low, high));
    const show = (gain) => fixed(gain * factor, decimals);
    return {
      amount: withUnit(show(Math.abs(value)), unit),
      effect: `${value < 0 ? "worse" : "better"} ${label}`,
      part: (gain) => withUnit(show(gain), unit),
      interval: withUnit(range(value < 0 ? { low: -high, high: -low } : { low, high }, show), unit),
    };
  }

  /** The API's notes but for those `shown` already, in the page's own words for subskills and trials. */
  plain(notes, shown = []) {
    const { trial, trials } = this.words;
    const own = new Map([
      ...Object.keys(this.subskills).map((name) => [name, this.subskill(name).toLowerCase()]),
      ...Object.entries({ trial, trials, Trials: title(trials) }),
    ]);
    const spell = (word) => own.get(word) ?? word;
    return notes.filter((note) => !shown.includes(note)).map((note) => note.replace(/\w+/g, spell));
  }
}
