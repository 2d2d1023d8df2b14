// Draws a course from above, with its segments, the cursor and any markers. Lengths are in SVG units.

import { fill, h, svg } from "../core/elements.js";
import { extent, indexAt } from "./plot.js";

const SIZE = 300;
const MARGINS = [52, 26]; // Labels are horizontal, so they need more room at the sides.
const LABEL_OFFSET = 13;
const LETTER_WIDTH = 7;
const MAX_LABEL_LENGTH = 14;
const CURVATURE_SPAN = 3; // the number of points to either side over which curvature is measured
const MAX_POINTER_DISTANCE = 25; // from the road

/**
 * Draws the part of `outline` that is in view. `viewport` is as for `plot`. `styleOf(segment)` returns the
 * attributes of a segment's line, and `overlay(pointAt, positionOf)` returns anything else to draw on top.
 */
export function courseMap(outline, viewport, { label, styleOf, overlay, caption }) {
  const { axis, segments, cursor, markers = [] } = viewport;
  const bounds = (points) => [0, 1].map((side) => extent(points.map((point) => point[side])));
  const spans = (points) => bounds(points).map(([low, high]) => high - low || 1);
  // The drawing keeps the whole course's proportions, so that nothing around it moves when it zooms.
  const size = spans(outline).map((span, _, both) => Math.max((SIZE * span) / Math.max(...both), SIZE / 2));
  const inView = outline.slice(cursor.from, cursor.to + 1);
  const zoom = Math.min(...spans(inView).map((span, side) => size[side] / span));
  const [east, north] = bounds(inView).map(([low, high]) => (low + high) / 2);
  const points = outline.map(([x, y]) => [size[0] / 2 + (x - east) * zoom, size[1] / 2 - (y - north) * zoom]);
  const pointAt = (position) => points[indexAt(axis, position)];
  const pointsOf = ({ start, end }) => points.slice(indexAt(axis, start), indexAt(axis, end) + 1);
  const pointsText = (part) => part.map((point) => point.map((value) => value.toFixed(1))).join(" ");

  function nearestIndex({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(drawing.getScreenCTM().inverse());
    const distances = points.map(([a, b]) => Math.hypot(a - x, b - y));
    const least = Math.min(...distances);
    return least < MAX_POINTER_DISTANCE ? distances.indexOf(least) : null;
  }
  const positionOf = (event) => axis.values[nearestIndex(event)];

  const occupied = points.filter((_, index) => index % 2 === 0);
  const fits = ([x, y], halfWidth) =>
    Math.abs(x - size[0] / 2) <= size[0] / 2 + MARGINS[0] - halfWidth &&
    Math.abs(y - size[1] / 2) <= size[1] / 2 + MARGINS[1] - LETTER_WIDTH;
  function segmentLabel(segment) {
    const { focusNumber } = segment;
    const text = truncate(segment.shortName, MAX_LABEL_LENGTH);
    const halfWidth = (LETTER_WIDTH * text.length) / 2;
    const apex = sharpestPoint(pointsOf(segment));
    if (!fits(apex, 0)) return null;
    const offset = focusNumber ? 1.4 * LABEL_OFFSET : LABEL_OFFSET;
    // A label that is cut off by the edge could be misread, such as "1100 m" as "100 m".
    const candidates = labelCandidates(apex, halfWidth, offset).filter((point) => fits(point, halfWidth));
    const [x, y] = leastCrowded(candidates, occupied, halfWidth) ?? apex;
    occupied.push([x - halfWidth, y], [x, y], [x + halfWidth, y]);
    const onclick = (event) => {
      event.stopPropagation();
      viewport.onclick((segment.start + segment.end) / 2, { isOnLabel: true });
    };
    const badge = [svg("circle", { r: 9 }), svg("text.middle", { dy: "0.35em" }, focusNumber)];
    return svg(
      "g.label",
      { onclick },
      focusNumber && svg("g.fix", { transform: `translate(${apex})` }, badge),
      svg("text.middle", { x, y, dy: "0.35em" }, text),
    );
  }

  const segmentLine = (segment) =>
    svg(
      "polyline",
      { ...styleOf(segment), points: pointsText(pointsOf(segment)) },
      svg("title", segment.name),
    );
  const dot = (kind, [cx, cy], r) => svg("circle", { class: kind, cx, cy, r });
  const cursorDot = svg("g");
  cursor.subscribe((index) => fill(cursorDot, index !== null && dot("cursor", points[index], 5)));
  const [[x0, y0], [x1, y1]] = [points[0], points[CURVATURE_SPAN]];
  const direction = (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;
  const onclick = (event) => positionOf(event) !== undefined && viewport.onclick(positionOf(event));
  const viewBox = [-MARGINS[0], -MARGINS[1], size[0] + 2 * MARGINS[0], size[1] + 2 * MARGINS[1]].join(" ");
  const drawing = svg(
    "svg",
    { viewBox, role: "img", "aria-label": label, ...cursor.handlers(nearestIndex), onclick },
    ["edge", "road"].map((layer) => svg(`polyline.${layer}`, { points: pointsText(points) })),
    segments.map(segmentLine),
    svg("path.start", { d: "M-5,-7L8,0L-5,7Z", transform: `translate(${x0} ${y0}) rotate(${direction})` }),
    markers.map(({ position, kind }) => dot(`mark ${kind}`, pointAt(position), 4)),
    segments.toSorted((a, b) => !a.focusNumber - !b.focusNumber).map(segmentLabel),
    overlay?.(pointAt, positionOf),
    cursorDot,
  );
  return h("figure.map", drawing, h("figcaption", caption));
}

const truncate = (text, length) =>
  [...text].length > length ? `${[...text].slice(0, length - 1).join("")}…` : text;

/** Returns the point of greatest curvature, which is where a reader looks for a segment's name. */
function sharpestPoint(points) {
  const inner = points.slice(CURVATURE_SPAN, -CURVATURE_SPAN);
  const curvature = (index) => {
    const [a, b, c] = [0, CURVATURE_SPAN, 2 * CURVATURE_SPAN].map((step) => points[index + step]);
    return Math.hypot(...[0, 1].map((side) => a[side] - 2 * b[side] + c[side]));
  };
  return (
    inner[[...inner.keys()].sort((a, b) => curvature(b) - curvature(a))[0]] ?? points[points.length >> 1]
  );
}

/** Returns twelve possible centres for a label, evenly spaced around a point. */
const labelCandidates = ([x, y], halfWidth, offset) =>
  Array.from({ length: 12 }, (_, hour) => (hour * Math.PI) / 6).map((angle) => [
    x + (offset + halfWidth - LETTER_WIDTH / 2) * Math.cos(angle),
    y + offset * Math.sin(angle),
  ]);

/** Returns the candidate centre that keeps a label furthest from all the `occupied` points. */
function leastCrowded(candidates, occupied, halfWidth) {
  const clearance = ([a, b]) =>
    Math.min(...occupied.map(([c, d]) => Math.hypot(Math.max(Math.abs(a - c) - halfWidth, 0), b - d)));
  const clearances = candidates.map(clearance);
  return candidates[clearances.indexOf(Math.max(...clearances))];
}
