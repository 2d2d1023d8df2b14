// Two trials' channels, one over the other, in the units that a coach thinks in.

import { fill, h } from "../core/dom.js";
import { spaced, title } from "../core/format.js";
import { legend, plot } from "./plot.js";

const captioned = (name, unit) => (unit ? `${name} (${unit})` : name);

export const converted = (values, factor) => values.map((value) => (value === null ? null : value * factor));

export const sharedChannels = (domain, { before, after }) =>
  Object.keys(domain.channels).filter(
    (name) =>
      domain.channels[name].modelled &&
      name !== "time" &&
      [before, after].every((trial) => trial[name]?.some(Boolean)),
  );

export const difference = (before, after) =>
  after.map((value, index) => (value === null || before[index] === null ? null : value - before[index]));

/** How far `after` has fallen behind `before` at each place, where trials are timed. A what-if shows it as a gain. */
function runningGap(frame, { running, labels, subtle }) {
  if (!running?.some(Boolean)) return null;
  const [caption, label, values, filled] = subtle
    ? ["Time gained so far (s)", "Gained", converted(running, -1), ["gain", "loss"]]
    : [`Time gap (s), above 0 where ${labels[1].toLowerCase()} is behind`, "Gap", running, ["loss", "gain"]];
  return plot(frame, { caption, series: [{ label, values, filled, kind: "running" }], kind: "named" });
}

/** `shown` is the set of channels that the coach chose, which outlives a redraw. */
export function traces(domain, frame, pair, shown) {
  const { before, after, labels, subtle, alone } = pair;
  const names = sharedChannels(domain, pair);
  if (!names.some((name) => shown.has(name)))
    names.slice(0, subtle ? 2 : 3).forEach((name) => shown.add(name));
  const gap = runningGap(frame, pair);
  const sides = [
    { label: labels[1], kind: "after" },
    { label: labels[0], kind: "before" },
  ].slice(0, alone ? 1 : 2);

  function channel(name, index) {
    const { unit, factor } = domain.shown(domain.channels[name].unit);
    const [first, second] = [before, after].map((trial) => converted(trial[name], factor));
    const series = sides.map((side) => ({ ...side, values: { before: first, after: second }[side.kind] }));
    // A small difference can be worth much, yet hardly shows beside a channel's whole range.
    const change = {
      label: "Difference",
      values: difference(first, second),
      kind: "after",
      filled: ["gain", "gain"],
    };
    return [
      plot(frame, {
        caption: captioned(title(name), unit),
        series,
        kind: index === 0 && (gap ? "tall" : "tall named"),
      }),
      subtle &&
        change.values.some(Boolean) &&
        plot(frame, { caption: `Difference in ${captioned(spaced(name), unit)}`, series: [change] }),
    ];
  }

  const plots = names.map((name, index) =>
    h("div.channel", { hidden: !shown.has(name) }, shown.has(name) && channel(name, index)),
  );
  const toggle = (name, index) => {
    const onchange = ({ target }) => {
      shown[target.checked ? "add" : "delete"](name);
      plots[index].hidden = !target.checked;
      if (!plots[index].firstChild) fill(plots[index], channel(name, index));
    };
    return h("label", h("input", { type: "checkbox", checked: shown.has(name), onchange }), title(name));
  };
  const choices =
    names.length > 1 &&
    h("div.choices.screen-only", { role: "group", "aria-label": "Channels" }, names.map(toggle));
  return h("div.traces", h("div.spread-out", legend(sides), choices), gap, plots);
}
