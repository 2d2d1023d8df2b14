// Lines along a context's axis, over its segments. The cursor reads their values off.

import { fill, h, svg } from "../core/dom.js";
import { decimalsFor, fixed, withUnit } from "../core/format.js";
import { extent, line, percent, scale, STRETCHED, ticks } from "./scale.js";

const MARGIN = 0.06;

const tick = (value) => String(value).replace("-", "−");

/**
 * `frame` is what plots share: the `axis`, its `segments`, the `cursor`, `choose(place)`, and any `marks` of places.
 * Each of `series` has a `label`, `values` and a CSS class `kind`. It may mark the index `peak`, or be `filled` to zero.
 */
export function plot(frame, { caption, series, kind }) {
  const { axis, segments, cursor, choose, marks = [] } = frame;
  const inView = (values) => values.slice(cursor.from, cursor.to + 1);
  const places = inView(axis.values);
  const [first, last] = [places[0], places.at(-1)];
  const [low, high] = extent(series.flatMap(({ values, filled }) => [...inView(values), filled ? 0 : null]));
  if (low > high) return null;
  const margin = (high - low) * MARGIN || 1;
  const x = scale(first, last);
  const y = scale(high + margin, low - margin);
  const upright = (place) => ({ x1: percent(x(place)), x2: percent(x(place)), y1: 0, y2: "100%" });

  const [reading, pointer] = [h("span.values"), svg("g")];
  cursor.follow((index) => {
    if (index === null) return [reading, pointer].forEach((part) => fill(part));
    const value = ({ label, values }) =>
      `${label}: ${values[index] == null ? "–" : fixed(values[index], decimalsFor([low, high]))}`;
    const place = withUnit(fixed(axis.values[index], decimalsFor(axis.values)), axis.unit);
    fill(pointer, svg("line.cursor", upright(axis.values[index])));
    return fill(reading, [place, ...series.map(value)].join(" · "));
  });
  const pointedAt = ({ currentTarget, clientX }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    return cursor.from + Math.round(Math.min(Math.max((clientX - left) / width, 0), 1) * (places.length - 1));
  };

  const visible = segments
    .map((segment, index) => ({
      ...segment,
      index,
      start: Math.max(segment.start, first),
      end: Math.min(segment.end, last),
    }))
    .filter(({ start, end }) => start < end);
  const stripe = ({ start, end, index, fix, stressed }) =>
    (fix || stressed || index % 2 === 0) &&
    svg("rect.stripe", {
      class: fix ? "fix" : stressed && "stressed",
      x: percent(x(start)),
      width: percent(x(end) - x(start)),
      height: "100%",
    });
  const segmentName = ({ name, brief, fix, start, end }) => {
    const label = h("span", { title: name }, fix && h("b.badge", fix), h("span", brief));
    label.style.width = percent(x(end) - x(start));
    return label;
  };
  const level = (value) => [
    svg("line.grid", { x1: 0, x2: "100%", y1: percent(y(value)), y2: percent(y(value)) }),
    svg("text.end", { x: -6, y: percent(y(value)), dy: "0.35em" }, tick(value)),
  ];
  const distance = (value) =>
    svg(
      "text.middle.tick",
      { x: percent(x(value)), y: "100%", dy: "1.3em" },
      withUnit(tick(value), axis.unit),
    );
  const area = (values, side, kind) => {
    const clamped = inView(values).map((value) => side(value ?? 0, 0));
    return svg("path.area", { class: kind, d: line([first, ...places, last], [0, ...clamped, 0], x, y) });
  };
  const path = ({ values, kind, filled }) => [
    filled && [area(values, Math.max, filled[0]), area(values, Math.min, filled[1])],
    svg("path.line", { class: kind, d: line(places, inView(values), x, y) }),
  ];
  const dot = ({ values, kind, peak }) =>
    peak >= cursor.from &&
    peak <= cursor.to &&
    svg("circle", { class: kind, cx: percent(x(axis.values[peak])), cy: percent(y(values[peak])), r: 4 });
  const mark = ({ place, kind }) =>
    place >= first && place <= last && svg("line.mark", { class: kind, ...upright(place) });

  // A finger is how a phone points, so there a tap only reads the values off.
  const onpointerup = (event) =>
    (frame.onTap || event.pointerType === "mouse") && choose(axis.values[pointedAt(event)]);
  const drawing = svg(
    "svg",
    { role: "img", "aria-label": caption, ...cursor.handlers(pointedAt), onpointerup },
    visible.map(stripe),
    ticks(low - margin, high + margin, 5).map(level),
    ticks(first, last, 7).map(distance),
    marks.map(mark),
    svg("svg", STRETCHED, series.map(path)),
    series.map(dot),
    pointer,
  );
  return h(
    "figure.plot",
    { class: kind },
    h("figcaption", h("span", caption), reading),
    h("div.names", visible.map(segmentName)),
    drawing,
  );
}

export const legend = (entries) =>
  h(
    "p.legend",
    entries.map(({ label, kind }) => h("span", h("i", { class: kind }), label)),
  );
