// Where along a trial a gain lies, as bars by segment.

import { h, svg } from "../core/dom.js";
import { decimalsFor, fixed, withUnit } from "../core/format.js";
import { extent, percent, scale } from "./scale.js";

const SMALLEST_SCALE = 0.01; // seconds: smaller gains are not blown up to look large

export const largest = (segments) => Math.max(SMALLEST_SCALE, ...segments.map(({ gain }) => Math.abs(gain)));

export function gainBars(segments, unit, nameOf) {
  const gains = segments.map(({ gain }) => gain);
  const x = scale(...extent([0, SMALLEST_SCALE, ...gains]));
  const decimals = Math.max(decimalsFor([largest(segments)], 1), 2);
  const size = (gain) => withUnit(fixed(Math.abs(gain), decimals), unit);
  const isLoss = (gain) => gain < 0 && size(gain) !== size(0);
  const bar = (gain) =>
    svg("rect", {
      class: gain < 0 ? "loss" : "gain",
      x: percent(x(Math.min(gain, 0))),
      width: percent(Math.abs(x(gain) - x(0))),
      height: "100%",
      rx: 2,
    });
  const row = ({ name, gain, phrase }) =>
    h(
      "li",
      nameOf(name),
      svg("svg", { "aria-hidden": "true" }, bar(gain)),
      h("span", { class: isLoss(gain) && "worse" }, size(gain), isLoss(gain) && "\u00a0lost"),
      h("span.muted", phrase),
    );
  return h("ol.gain-bars", segments.map(row));
}
