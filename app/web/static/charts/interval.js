// An estimate as a dot on the bar of its 90% range.

import { svg } from "../core/dom.js";
import { extent, percent, scale } from "./scale.js";

const SCORE_MARKS = [0, 50, 100];

/** Limits that hold every one of the scores, so that their bars can be compared. */
export const scoreLimits = (scores) =>
  extent([0, 100, ...scores.filter(Boolean).flatMap(({ low, high }) => [low, high])]);

export function intervalBar(estimate, { limits = [0, 100], marks = SCORE_MARKS, faint = false } = {}) {
  const x = scale(...limits);
  const across = (low, high) => ({ x1: percent(x(low)), x2: percent(x(high)), y1: "50%", y2: "50%" });
  return svg(
    "svg.interval",
    { class: faint && "faint", "aria-hidden": "true" },
    svg("line.track", across(...limits)),
    marks.map((mark) => svg("line.mark", { ...across(mark, mark), y1: "10%", y2: "90%" })),
    svg("line.spread", across(estimate.low, estimate.high)),
    svg("circle", { cx: percent(x(estimate.value)), cy: "50%", r: 4.5 }),
  );
}

/** The numbers that go above a column of score bars, or else `labels` by score. */
export function scoreAxis(limits, labels = Object.fromEntries(SCORE_MARKS.map((mark) => [mark, mark]))) {
  const label = ([mark, text]) => svg("text.middle", { x: percent(scale(...limits)(mark)), y: "80%" }, text);
  return svg("svg.interval", { "aria-hidden": "true" }, Object.entries(labels).map(label));
}
