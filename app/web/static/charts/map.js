// A course from above: its segments, the cursor, and whatever a view marks on it.

import { fill, h, svg } from "../core/dom.js";
import { clipped } from "../core/format.js";
import { extent, indexAt } from "./scale.js";

const SIZE = 300;
const MARGINS = [52, 26]; // labels lie flat, so they need more room at the sides
const LABEL_OFFSET = 13;
const LETTER = 7; // about the width of one, to keep labels apart
const LONGEST_NAME = 14;
const REACH = 3; // points to either side, over which a bend is measured
const NEAR = 25; // how far from the road a pointer still means it

/**
 * `frame` is as for a plot, and the map shows the stretch that its cursor covers. Segments may have a `fix` number.
 * `styleOf(segment)` gives a stretch's attributes, and `overlay(pointAt, placeOf)` whatever else is to be drawn.
 */
export function courseMap(outline, frame, { label, styleOf, overlay, caption }) {
  const { axis, segments, cursor, choose, marks = [] } = frame;
  const bounds = (points) => [0, 1].map((side) => extent(points.map((point) => point[side])));
  const spans = (points) => bounds(points).map(([low, high]) => high - low || 1);
  // The frame keeps the whole course's shape, so that nothing around it moves when it zooms.
  const size = spans(outline).map((span, _, both) => Math.max((SIZE * span) / Math.max(...both), SIZE / 2));
  const inView = outline.slice(cursor.from, cursor.to + 1);
  const zoom = Math.min(...spans(inView).map((span, side) => size[side] / span));
  const [east, north] = bounds(inView).map(([low, high]) => (low + high) / 2);
  const points = outline.map(([x, y]) => [size[0] / 2 + (x - east) * zoom, size[1] / 2 - (y - north) * zoom]);
  const pointAt = (place) => points[indexAt(axis, place)];
  const pointsOf = ({ start, end }) => points.slice(indexAt(axis, start), indexAt(axis, end) + 1);
  const path = (part) => part.map((point) => point.map((value) => value.toFixed(1))).join(" ");

  function nearest({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(drawing.getScreenCTM().inverse());
    const distances = points.map(([a, b]) => Math.hypot(a - x, b - y));
    const least = Math.min(...distances);
    return least < NEAR ? distances.indexOf(least) : null;
  }
  const placeOf = (event) => axis.values[nearest(event)];

  const taken = points.filter((_, index) => index % 2 === 0);
  const isInside = (point, half) =>
    point.every(
      (value, side) =>
        Math.abs(value - size[side] / 2) <= size[side] / 2 + MARGINS[side] - [half, LETTER][side],
    );
  function name(segment) {
    const text = clipped(segment.brief, LONGEST_NAME);
    const half = (LETTER * text.length) / 2;
    const bend = sharpest(pointsOf(segment));
    if (!isInside(bend, 0)) return null;
    const offset = segment.fix ? 1.4 * LABEL_OFFSET : LABEL_OFFSET;
    // A label that the edge cut short could read as another: "1100 m" as "100 m".
    const spots = spotsAround(bend, half, offset).filter((spot) => isInside(spot, half));
    const [x, y] = clearest(spots, taken, half) ?? bend;
    taken.push([x - half, y], [x, y], [x + half, y]);
    const onclick = (event) => {
      event.stopPropagation();
      choose((segment.start + segment.end) / 2, { byName: true });
    };
    return svg(
      "g.label",
      { onclick },
      segment.fix &&
        svg(
          "g.fix",
          { transform: `translate(${bend})` },
          svg("circle", { r: 9 }),
          svg("text.middle", { dy: "0.35em" }, segment.fix),
        ),
      svg("text.middle", { x, y, dy: "0.35em" }, text),
    );
  }

  const stretch = (segment) =>
    svg("polyline", { ...styleOf(segment), points: path(pointsOf(segment)) }, svg("title", segment.name));
  const dot = (kind, [cx, cy], r) => svg("circle", { class: kind, cx, cy, r });
  const pointer = svg("g");
  cursor.follow((index) => fill(pointer, index !== null && dot("cursor", points[index], 5)));
  const [[x0, y0], [x1, y1]] = [points[0], points[REACH]];
  const heading = (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;
  const onclick = (event) => placeOf(event) !== undefined && choose(placeOf(event));
  const drawing = svg(
    "svg",
    {
      viewBox: [
        ...MARGINS.map((margin) => -margin),
        ...size.map((span, side) => span + 2 * MARGINS[side]),
      ].join(" "),
      role: "img",
      "aria-label": label,
      ...cursor.handlers(nearest),
      onclick,
    },
    ["edge", "road"].map((layer) => svg(`polyline.${layer}`, { points: path(points) })),
    segments.map(stretch),
    svg("path.start", { d: "M-5,-7L8,0L-5,7Z", transform: `translate(${x0} ${y0}) rotate(${heading})` }),
    marks.map(({ place, kind }) => dot(`mark ${kind}`, pointAt(place), 4)),
    segments.toSorted((a, b) => !a.fix - !b.fix).map(name),
    overlay?.(pointAt, placeOf),
    pointer,
  );
  return h("figure.map", drawing, h("figcaption", caption));
}

/** The point of a stretch where it bends most, which is where a reader looks for its name. */
function sharpest(points) {
  const inner = points.slice(REACH, -REACH);
  const bend = (index) => {
    const [a, b, c] = [0, REACH, 2 * REACH].map((step) => points[index + step]);
    return Math.hypot(...[0, 1].map((side) => a[side] - 2 * b[side] + c[side]));
  };
  return inner[[...inner.keys()].sort((a, b) => bend(b) - bend(a))[0]] ?? points[points.length >> 1];
}

/** Where a label that is twice `half` wide could stand. */
const spotsAround = ([x, y], half, offset) =>
  Array.from({ length: 12 }, (_, hour) => (hour * Math.PI) / 6).map((angle) => [
    x + (offset + half - LETTER / 2) * Math.cos(angle),
    y + offset * Math.sin(angle),
  ]);

/** The spot that is furthest from all that is `taken`. */
function clearest(spots, taken, half) {
  const room = ([a, b]) =>
    Math.min(...taken.map(([c, d]) => Math.hypot(Math.max(Math.abs(a - c) - half, 0), b - d)));
  const rooms = spots.map(room);
  return spots[rooms.indexOf(Math.max(...rooms))];
}
