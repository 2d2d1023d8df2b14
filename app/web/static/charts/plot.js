// Plots lines along a context's axis, with the scales and the cursor that all charts share.
// Charts are laid out in percent, so they fit any screen or paper without redrawing, and text keeps its size.

import { fill, h, svg } from "../core/elements.js";
import { decimalsFor, fixed, joined, withUnit } from "../core/format.js";

const VERTICAL_MARGIN = 0.06; // as a share of the plotted range
const SHIFTED_CURSOR_STEP = 10;

/** The attributes of an inner `svg` whose paths are drawn in percent of the outer one. */
export const PERCENT_VIEW = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };

/** Returns the linear function that maps `low` to 0 and `high` to 100. */
export const percentScale = (low, high) => (value) => (100 * (value - low)) / (high - low || 1);

export const percent = (value) => `${value.toFixed(2)}%`;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Returns the minimum and maximum of `values`, ignoring missing ones. */
export function extent(values) {
  const widen = ([low, high], value) => [Math.min(low, value), Math.max(high, value)];
  return values.filter(Number.isFinite).reduce(widen, [Infinity, -Infinity]);
}

/** Returns round values from `low` to `high`. There are at least two if `maxIntervals` is 5 or more. */
function ticks(low, high, maxIntervals) {
  const minStep = (high - low) / maxIntervals || 1;
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= minStep);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(10)));
}

const tickText = (value) => String(value).replace("-", "−");

/**
 * Returns SVG path data for the points `xs` and `ys` under the scales `x` and `y`, broken at missing values.
 */
export function linePath(xs, ys, x, y) {
  const step = (value, i) => `${ys[i - 1] == null ? "M" : "L"}${x(xs[i]).toFixed(2)},${y(value).toFixed(2)}`;
  return ys.map((value, i) => (value == null ? "" : step(value, i))).join("");
}

/** Draws a labelled horizontal grid line at `value`, under the scale `y`. */
export const gridLine = (y) => (value) => [
  svg("line.grid", { x1: 0, x2: "100%", y1: percent(y(value)), y2: percent(y(value)) }),
  svg("text.end", { x: -5, y: percent(y(value)), dy: "0.35em" }, tickText(value)),
];

/** Returns the index of the value nearest to `position` on an evenly spaced axis. */
export function indexAt({ values }, position) {
  const share = percentScale(values[0], values.at(-1))(position) / 100;
  return clamp(Math.round(share * (values.length - 1)), 0, values.length - 1);
}

/** The position on the axis that the coach is pointing at, which every trace and the map show together. */
export class Cursor {
  #listeners = [];
  #index = null;

  /** `from` and `to` are the first and last indices of the axis that are in view. */
  constructor(from, to) {
    Object.assign(this, { from, to });
  }

  /**
   * Calls `listener` now and after each move, with an index of the axis, or null if nothing is pointed at.
   */
  subscribe(listener) {
    this.#listeners.push(listener);
    listener(this.#index);
  }

  move(index) {
    this.#index = index === null ? null : clamp(index, this.from, this.to);
    for (const listener of this.#listeners) listener(this.#index);
  }

  /**
   * Returns the attributes that let a chart move the cursor. `indexOf(event)` locates a pointer on the axis.
   */
  handlers(indexOf) {
    const point = (event) => this.move(indexOf(event));
    const onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      this.move((this.#index ?? this.from) + step * (event.shiftKey ? SHIFTED_CURSOR_STEP : 1));
    };
    // A touch fires pointerleave as the finger lifts, and its reading should stay.
    const onpointerleave = ({ pointerType }) => pointerType === "mouse" && this.move(null);
    return { tabindex: 0, onpointermove: point, onpointerdown: point, onpointerleave, onkeydown };
  }
}

/**
 * Plots `series` over the segments, or returns null if they have no value in view.
 *
 * `viewport` is what a group of charts shares: the `axis`, its `segments`, the `cursor`, any vertical
 * `markers`, and `onclick(position)`. Each series has a `label`, `values` and a CSS class `kind`. It may also
 * have a `peak` position to mark, and `filled`, the CSS classes of its areas above and below zero.
 */
export function plot(viewport, { caption, series, kind }) {
  const { axis, segments, cursor, markers = [] } = viewport;
  const inView = (values) => values.slice(cursor.from, cursor.to + 1);
  const positions = inView(axis.values);
  const [first, last] = [positions[0], positions.at(-1)];
  const [low, high] = extent(series.flatMap(({ values, filled }) => [...inView(values), filled ? 0 : null]));
  if (low > high) return null;
  const margin = (high - low) * VERTICAL_MARGIN || 1;
  const x = percentScale(first, last);
  const y = percentScale(high + margin, low - margin);
  const vertical = (position) => ({ x1: percent(x(position)), x2: percent(x(position)), y1: 0, y2: "100%" });

  const [readout, cursorLine] = [h("span.values"), svg("g")];
  cursor.subscribe((index) => {
    if (index === null) return [readout, cursorLine].forEach((part) => fill(part));
    const value = ({ label, values }) =>
      `${label}: ${values[index] == null ? "–" : fixed(values[index], decimalsFor([low, high]))}`;
    const position = withUnit(fixed(axis.values[index], decimalsFor(axis.values)), axis.unit);
    fill(cursorLine, svg("line.cursor", vertical(axis.values[index])));
    return fill(readout, joined([position, ...series.map(value)]));
  });
  const indexOf = ({ currentTarget, clientX }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    return cursor.from + Math.round(clamp((clientX - left) / width, 0, 1) * (positions.length - 1));
  };

  const cropped = (segment) => ({ start: Math.max(segment.start, first), end: Math.min(segment.end, last) });
  const visible = segments
    .map((segment, index) => ({ ...segment, ...cropped(segment), index }))
    .filter(({ start, end }) => start < end);
  const stripe = ({ start, end, index, focusNumber, isHighlighted }) =>
    (focusNumber || isHighlighted || index % 2 === 0) &&
    svg("rect.stripe", {
      class: focusNumber ? "fix" : isHighlighted && "highlighted",
      x: percent(x(start)),
      width: percent(x(end) - x(start)),
      height: "100%",
    });
  const segmentLabel = ({ name, shortName, focusNumber, start, end }) => {
    const label = h("span", { title: name }, focusNumber && h("b.badge", focusNumber), h("span", shortName));
    label.style.width = percent(x(end) - x(start));
    return label;
  };
  const axisLabel = (value) =>
    svg(
      "text.middle.tick",
      { x: percent(x(value)), y: "100%", dy: "1.3em" },
      withUnit(tickText(value), axis.unit),
    );
  const area = (values, clip, kind) => {
    const clipped = inView(values).map((value) => clip(value ?? 0, 0));
    return svg("path.area", {
      class: kind,
      d: linePath([first, ...positions, last], [0, ...clipped, 0], x, y),
    });
  };
  const line = ({ values, kind, filled }) => [
    filled && [area(values, Math.max, filled[0]), area(values, Math.min, filled[1])],
    svg("path.line", { class: kind, d: linePath(positions, inView(values), x, y) }),
  ];
  const isInView = (position) => position != null && position >= first && position <= last;
  const peakDot = ({ values, kind, peak }) =>
    isInView(peak) &&
    svg("circle", { class: kind, cx: percent(x(peak)), cy: percent(y(values[indexAt(axis, peak)])), r: 4 });
  const marker = ({ position, kind }) =>
    isInView(position) && svg("line.mark", { class: kind, ...vertical(position) });

  // A touch screen cannot hover, so by default a tap only moves the cursor.
  const onpointerup = (event) =>
    (viewport.tapIsClick || event.pointerType === "mouse") && viewport.onclick(axis.values[indexOf(event)]);
  const drawing = svg(
    "svg",
    { role: "img", "aria-label": caption, ...cursor.handlers(indexOf), onpointerup },
    visible.map(stripe),
    ticks(low - margin, high + margin, 5).map(gridLine(y)),
    ticks(first, last, 7).map(axisLabel),
    markers.map(marker),
    svg("svg", PERCENT_VIEW, series.map(line)),
    series.map(peakDot),
    cursorLine,
  );
  const header = [h("figcaption", h("span", caption), readout), h("div.names", visible.map(segmentLabel))];
  return h("figure.plot", { class: kind }, header, drawing);
}

export function legend(series) {
  const entry = ({ label, kind }) => h("span", h("i", { class: kind }), label);
  return h("p.legend", series.map(entry));
}
