// Charts are laid out in percent, so they fit any screen or paper without redrawing, and text keeps its size.

/** Maps `low`..`high` to 0..100. */
export const scale = (low, high) => (value) => (100 * (value - low)) / (high - low || 1);

export const percent = (value) => `${value.toFixed(2)}%`;

/** The least and greatest of some values, ignoring gaps. */
export function extent(values) {
  const known = values.filter(Number.isFinite);
  return [
    known.reduce((a, b) => Math.min(a, b), Infinity),
    known.reduce((a, b) => Math.max(a, b), -Infinity),
  ];
}

/** At most `most` + 1 round values from `low` to `high`. With `most` of 5 or more there are two, to give the scale. */
export function ticks(low, high, most) {
  const rough = (high - low) / most || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(10)));
}

/** An SVG path that breaks wherever `ys` has a gap. */
export function line(xs, ys, x, y) {
  const step = (value, i) => `${ys[i - 1] == null ? "M" : "L"}${x(xs[i]).toFixed(2)},${y(value).toFixed(2)}`;
  return ys.map((value, i) => (value == null ? "" : step(value, i))).join("");
}

/** Attributes for an inner `svg` whose paths are drawn in percent of the outer one. */
export const STRETCHED = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };

/** The index of the value nearest to `place` on an evenly spaced axis. */
export function indexAt({ values }, place) {
  const index = Math.round((scale(values[0], values.at(-1))(place) / 100) * (values.length - 1));
  return Math.min(Math.max(index, 0), values.length - 1);
}
