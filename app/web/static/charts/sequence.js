// The links of a chain on shared axes, and the order in which their speeds peak.

import { h } from "../core/dom.js";
import { signed, title } from "../core/format.js";
import { muted, table } from "../core/parts.js";
import { legend, plot } from "./plot.js";
import { converted, difference, sharedChannels } from "./traces.js";

const COLOURS = 6;
const MILLISECONDS = 1000;

/** Where a speed turns from rising to falling. One that is still rising at `end` has no peak there. */
function highestPeak(values, end) {
  const turns = (index) =>
    [values[index - 1], values[index + 1]].every((side) => side != null && side <= values[index]);
  const tops = [...values.keys()].filter((index) => index < end && values[index] !== null && turns(index));
  return tops.sort((a, b) => values[b] - values[a])[0];
}

function links(domain, pair) {
  // The last segment comes after the chain has done its work, and a link can move faster still in it.
  const end = pair.axis.values.findIndex((time) => time > pair.segments.at(-1).start);
  return sharedChannels(domain, pair).map((name, index) => {
    const { unit, factor } = domain.shown(domain.channels[name].unit);
    const trace = (side) => {
      const values = converted(pair[side][name], factor);
      const peak = highestPeak(values, end);
      const kind = `${side} colour-${index % COLOURS}`;
      return { label: title(name.replace(/_speed$/, "")), values, kind, peak };
    };
    return { unit, before: trace("before"), after: trace("after") };
  });
}

export function sequence(domain, frame, pair) {
  const { labels, subtle } = pair;
  const plots = [...Map.groupBy(links(domain, pair), ({ unit }) => unit)].map(([unit, group], index) => {
    const series = group.flatMap(({ before, after }) =>
      pair.alone ? [after] : [after, { ...before, label: "against" }],
    );
    const caption = `${group.map(({ after }) => after.label).join(", ")} (${unit})`;
    const changes = group.map(({ before, after }) => ({
      label: after.label,
      kind: after.kind,
      values: difference(before.values, after.values),
    }));
    return h(
      "div.channel",
      plot(frame, { caption, series, kind: index === 0 && "taller named" }),
      subtle &&
        changes.some(({ values }) => values.some(Boolean)) &&
        plot(frame, { caption: `Difference (${unit})`, series: changes }),
    );
  });
  const styles = [
    { label: labels[1], kind: "after plain" },
    { label: labels[0], kind: "before" },
  ];
  const colours = links(domain, pair).map(({ after }) => after);
  return h("div.traces", h("div.spread-out", !pair.alone && legend(styles), legend(colours)), plots);
}

/** Only when they come: the peak of a mean trace is not the mean of the peaks, which the facts give. */
export function peaks(domain, pair) {
  const sides = pair.alone ? ["after"] : ["after", "before"];
  const cell = ({ peak }) => peak !== undefined && `${signed(pair.axis.values[peak] * MILLISECONDS)}\u00a0ms`;
  const rows = links(domain, pair)
    .sort((a, b) => (a.after.peak ?? Infinity) - (b.after.peak ?? Infinity))
    .map((link) => [legend([link.after]), ...sides.map((side) => cell(link[side]))]);
  const columns = ["Peaks in order", ...pair.labels.toReversed().slice(0, sides.length)];
  return h(
    "div.peaks",
    table(columns, rows),
    muted("When each reaches its top speed, on the charts’ clock."),
  );
}
