// Plots the channels of two trials over each other, in display units: one plot for each channel, or, where
// the spec asks for a sequence, all the links of a kinematic chain on shared axes.
//
// Every function here takes a `pair` of trials, which `PairCharts.show` describes.

import { fill, h, muted, table } from "../core/elements.js";
import { joined, labelWithUnit, signed, spaced, title, withUnit } from "../core/format.js";
import { currentRoute, updateRoute } from "../core/navigation.js";
import { legend, plot } from "./plot.js";

const SEQUENCE_COLOURS = 6;

export const scaled = (values, factor) => values.map((value) => (value === null ? null : value * factor));

export const difference = (before, after) =>
  after.map((value, index) => (value === null || before[index] === null ? null : value - before[index]));

/** Returns the names of the modelled channels that both trials recorded. */
function sharedChannels({ channels }, { before, after }) {
  const isShared = (name) => [before, after].every((trial) => trial[name]?.some(Boolean));
  return Object.keys(channels).filter((name) => channels[name].modelled && name !== "time" && isShared(name));
}

/** Plots how far `after` has fallen behind `before` along the axis. A what-if shows it as time gained. */
function runningGapPlot(viewport, { runningGap, labels, isWhatIf }) {
  if (!runningGap?.some(Boolean)) return null;
  const [caption, label, values, filled] = isWhatIf
    ? ["Time gained so far (s)", "Gained", scaled(runningGap, -1), ["gain", "loss"]]
    : [
        `Time gap (s), above 0 where ${labels.after.toLowerCase()} is behind`,
        "Gap",
        runningGap,
        ["loss", "gain"],
      ];
  return plot(viewport, { caption, series: [{ label, values, filled, kind: "running" }], kind: "named" });
}

/** Plots two trials' channels: those chosen in the URL, or else the first few, and `requiredChannel`. */
export function channelPlots(domain, viewport, pair, requiredChannel) {
  const names = sharedChannels(domain, pair);
  const chosen = names.filter((name) => currentRoute().channels?.split(",").includes(name));
  const visible = new Set([
    ...(chosen.length > 0 ? chosen : names.slice(0, pair.isWhatIf ? 2 : 3)),
    requiredChannel,
  ]);
  const gapPlot = runningGapPlot(viewport, pair);
  const sides = (pair.isSingle ? ["after"] : ["after", "before"]).map((kind) => ({
    kind,
    label: pair.labels[kind],
  }));

  function plotsOf(name) {
    const { unit, factor } = domain.displayUnit(domain.channels[name].unit);
    const [before, after] = [pair.before, pair.after].map((trial) => scaled(trial[name], factor));
    const series = sides.map((side) => ({ ...side, values: { before, after }[side.kind] }));
    // A what-if's change can matter, yet hardly show beside the channel's whole range, so it gets its own
    // plot.
    const change = {
      label: "Difference",
      values: difference(before, after),
      kind: "after",
      filled: ["gain", "gain"],
    };
    const kind = name === names[0] && (gapPlot ? "tall" : "tall named");
    return [
      plot(viewport, { caption: labelWithUnit(title(name), unit), series, kind }),
      pair.isWhatIf &&
        change.values.some(Boolean) &&
        plot(viewport, { caption: labelWithUnit(`Difference in ${spaced(name)}`, unit), series: [change] }),
    ];
  }

  const plots = h("div");
  const draw = () =>
    fill(
      plots,
      names.map((name) => visible.has(name) && h("div.channel", plotsOf(name))),
    );
  function checkbox(name) {
    const onchange = ({ target }) => {
      visible[target.checked ? "add" : "delete"](name);
      updateRoute({ channels: joined([...visible], ",") });
      draw();
    };
    return h("label", h("input", { type: "checkbox", checked: visible.has(name), onchange }), title(name));
  }
  const checkboxes = h(
    "div.choices.screen-only",
    { role: "group", "aria-label": "Channels" },
    names.map(checkbox),
  );
  return h("div.traces", h("div.spread-out", legend(sides), names.length > 1 && checkboxes), gapPlot, draw());
}

/** Returns each body segment of the kinematic chain, with its unit and its speed in both trials. */
function chainLinks(domain, pair) {
  // The time of each peak is one of the API's facts, so that the charts and the tables of facts agree.
  const facts = pair.segments.flatMap((segment) => Object.values(segment.facts));
  return sharedChannels(domain, pair).map((channel, index) => {
    const { unit, factor } = domain.displayUnit(domain.channels[channel].unit);
    const peak = facts.find((fact) => fact.peak && fact.channel === channel);
    const series = (side) => ({
      label: title(channel.replace(/_speed$/, "")),
      values: scaled(pair[side][channel], factor),
      kind: `${side} colour-${index % SEQUENCE_COLOURS}`,
      peak: side === pair.ownSide ? peak?.own : peak?.reference,
    });
    return { unit, before: series("before"), after: series("after") };
  });
}

/** Plots the speeds of the kinematic chain's body segments, with one plot for each unit. */
export function sequencePlots(domain, viewport, pair) {
  const links = chainLinks(domain, pair);
  function plotsOf([unit, group], index) {
    const series = group.flatMap(({ before, after }) =>
      pair.isSingle ? [after] : [after, { ...before, label: "against" }],
    );
    const caption = labelWithUnit(group.map(({ after }) => after.label).join(", "), unit);
    const changes = group.map(({ before, after }) => ({
      ...after,
      peak: null,
      values: difference(before.values, after.values),
    }));
    return h(
      "div.channel",
      plot(viewport, { caption, series, kind: index === 0 && "taller named" }),
      pair.isWhatIf &&
        changes.some(({ values }) => values.some(Boolean)) &&
        plot(viewport, { caption: labelWithUnit("Difference", unit), series: changes }),
    );
  }
  const lineStyles = [
    { label: pair.labels.after, kind: "after plain" },
    { label: pair.labels.before, kind: "before" },
  ];
  const legends = h(
    "div.spread-out",
    !pair.isSingle && legend(lineStyles),
    legend(links.map(({ after }) => after)),
  );
  return h("div.traces", legends, [...Map.groupBy(links, ({ unit }) => unit)].map(plotsOf));
}

/** Builds a table of the kinematic chain's body segments, in the order in which their speeds peak. */
export function peakTable(domain, pair) {
  const sides = pair.isSingle ? ["after"] : ["after", "before"];
  const cell = ({ peak }) => peak != null && withUnit(signed(1000 * peak), "ms");
  const rows = chainLinks(domain, pair)
    .sort((a, b) => (a.after.peak ?? Infinity) - (b.after.peak ?? Infinity))
    .map((link) => [legend([link.after]), ...sides.map((side) => cell(link[side]))]);
  const columns = ["Peaks in order", ...sides.map((side) => pair.labels[side])];
  return h(
    "div.peaks",
    table(columns, rows),
    muted("When each reaches its top speed, on the charts’ clock."),
  );
}
