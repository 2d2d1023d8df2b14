// Small charts of estimates: an interval bar, a score over time, and gains by segment.

import { h, svg } from "../core/elements.js";
import { decimalsFor, fixed, withUnit } from "../core/format.js";
import { extent, gridLine, linePath, percent, PERCENT_VIEW, percentScale } from "./plot.js";

const SCORE_MARKS = [0, 50, 100];
const MIN_GAIN_SCALE = 0.01; // seconds, so that tiny gains are not magnified to look large

/** Returns axis limits that hold 0, 100 and every score's interval, so that their bars can be compared. */
export const scoreLimits = (scores) =>
  extent([0, 100, ...scores.filter(Boolean).flatMap(({ low, high }) => [low, high])]);

/** Draws an estimate as a dot on the bar of its 90% interval. */
export function intervalBar(estimate, { limits = [0, 100], marks = SCORE_MARKS, faint = false } = {}) {
  const x = percentScale(...limits);
  const span = (low, high) => ({ x1: percent(x(low)), x2: percent(x(high)), y1: "50%", y2: "50%" });
  return svg(
    "svg.interval",
    { class: faint && "faint", "aria-hidden": "true" },
    svg("line.track", span(...limits)),
    marks.map((mark) => svg("line.mark", { ...span(mark, mark), y1: "10%", y2: "90%" })),
    svg("line.spread", span(estimate.low, estimate.high)),
    svg("circle", { cx: percent(x(estimate.value)), cy: "50%", r: 4.5 }),
  );
}

/** Draws the axis for a column of score bars. `labels` maps each score to its text. */
export function scoreAxis(limits, labels = Object.fromEntries(SCORE_MARKS.map((mark) => [mark, mark]))) {
  const x = percentScale(...limits);
  const label = ([mark, text]) => svg("text.middle", { x: percent(x(mark)), y: "80%" }, text);
  return svg("svg.interval", { "aria-hidden": "true" }, Object.entries(labels).map(label));
}

/**
 * Draws a line chart of a score over successive trials, with a band for its 90% interval. It has dots at the
 * indices `marked`, and a vertical line for each of `lessons`, which have a fractional `index` and a `text`.
 */
export function timeline(estimates, limits, { marked, lessons }, label) {
  // A single estimate is drawn as a level band.
  const points = estimates.length > 1 ? estimates : [...estimates, ...estimates];
  const indices = [...points.keys()];
  const x = percentScale(0, points.length - 1);
  const y = percentScale(...limits.toReversed());
  const path = (part, order) => {
    const values = order.map((index) => points[index][part]);
    return linePath(order, values, x, y);
  };
  const band = path("high", indices) + path("low", indices.toReversed()).replace("M", "L");
  const dot = (index) => svg("circle", { cx: percent(x(index)), cy: percent(y(points[index].value)), r: 3 });
  function lessonLine({ index, text }) {
    const at = percent(x(Math.min(Math.max(index, 0), points.length - 1)));
    return svg("line.lesson", { x1: at, x2: at, y1: "0%", y2: "100%" }, svg("title", text));
  }
  return svg(
    "svg.timeline",
    { role: "img", "aria-label": label },
    [0, 100].map(gridLine(y)),
    svg("svg", PERCENT_VIEW, svg("path.band", { d: band }), svg("path.line", { d: path("value", indices) })),
    lessons.map(lessonLine),
    marked.map(dot),
  );
}

export const largestGain = (segments) =>
  Math.max(MIN_GAIN_SCALE, ...segments.map(({ gain }) => Math.abs(gain)));

/** Draws a bar for each segment's gain or loss. `labelOf(name)` builds the segment's label. */
export function gainBars(segments, unit, labelOf) {
  const x = percentScale(...extent([0, MIN_GAIN_SCALE, ...segments.map(({ gain }) => gain)]));
  const decimals = Math.max(decimalsFor([largestGain(segments)], 1), 2);
  const sizeText = (gain) => withUnit(fixed(Math.abs(gain), decimals), unit);
  const isLoss = (gain) => gain < 0 && sizeText(gain) !== sizeText(0);
  const bar = (gain) =>
    svg("rect", {
      class: gain < 0 ? "loss" : "gain",
      x: percent(x(Math.min(gain, 0))),
      width: percent(Math.abs(x(gain) - x(0))),
      height: "100%",
      rx: 2,
    });
  const row = ({ name, gain, differences }) =>
    h(
      "li",
      labelOf(name),
      svg("svg", { "aria-hidden": "true" }, bar(gain)),
      h("span", { class: isLoss(gain) && "worse" }, sizeText(gain), isLoss(gain) && "\u00a0lost"),
      h("span.muted", differences.join("; ")),
    );
  return h("ol.gain-bars", segments.map(row));
}

/**
 * Returns a percentile and its interval without limiting them to 0 to 100, because "0 (0 to 0)" would look
 * like certainty. `beyond` says whether the person is past the expert or below the novice.
 */
export function unclamped(percentile) {
  if (!percentile) return null;
  const { position: value, position_low: low, position_high: high } = percentile;
  const beyond = Math.round(value) > 100 ? "beyond the expert" : Math.round(value) < 0 && "below the novice";
  return { value, low, high, beyond };
}
