// How two trials differ, by segment and by channel. The what-if and the overlay both end here.

import { Cursor } from "../charts/cursor.js";
import { gainBars, largest } from "../charts/gains.js";
import { courseMap } from "../charts/map.js";
import { extent, indexAt } from "../charts/scale.js";
import { peaks, sequence } from "../charts/sequence.js";
import { traces } from "../charts/traces.js";
import { fill, h } from "../core/dom.js";
import { fixed, title, withUnit } from "../core/format.js";
import { field, muted, select } from "../core/parts.js";
import { factsTable } from "./facts.js";

const AROUND = 0.12; // of a chosen segment's length, shown to either side of it

/** Its elements stay in place. What the reader chose to look at outlives each pair that is shown in them. */
export class Contrast {
  overview = h("div.overview");
  bySegment = h("div.by-segment");
  zoom = h("div.row.screen-only");
  facts = h("div.zoomed");
  traces = h("div");
  #chosen = "";
  #channels = new Set();
  #marked;
  #pair = null;
  #picker;

  /** `fixes` are the names of segments to number, and `onchoose(name)` hears of each zoom. */
  constructor(domain, context, { fixes, onchoose } = {}) {
    Object.assign(this, { domain, context, fixes, onchoose });
    const names = ["", ...context.segments.map(({ name }) => name)];
    const choices = names.map((name) => [name, name ? title(name) : `Whole ${domain.words.trial}`]);
    const step = (text, label, by) => {
      const onclick = () => this.choose(names.at((names.indexOf(this.#chosen) + by) % names.length));
      return h("button", { onclick, "aria-label": `${label} ${domain.words.segment}` }, text);
    };
    this.#picker = select(choices, "", (name) => this.choose(name));
    fill(this.zoom, field("Zoom", this.#picker), step("‹", "Previous", -1), step("›", "Next", 1));
  }

  /**
   * `pair` has `axis`, `segments` with their gains and facts, the traces `before` and `after`, their two `labels`,
   * the `factLabels`, any `running` gap, `subtle` if the traces are too close to tell apart, and `alone` if
   * `before` is only a stand-in. Null clears it all.
   */
  show(pair) {
    this.#pair = pair;
    if (!pair) return [this.overview, this.bySegment, this.facts, this.traces].forEach((part) => fill(part));
    const segments = this.#segments();
    const nameOf = (name) =>
      h(
        "button.name",
        { onclick: () => this.choose(name, { reveal: true }), title: name },
        title(this.domain.brief(name)),
      );
    const addsUp = segments.every(({ gain }) => gain !== null);
    fill(
      this.bySegment,
      addsUp ? gainBars(segments, this.domain.measure.unit, nameOf) : phrases(segments, nameOf),
    );
    return this.#draw();
  }

  /** Zooms to the segment of this name, or with "" shows the whole trial. The places of a `fact` are marked. */
  choose(name, { reveal, fact } = {}) {
    this.#picker.value = this.#chosen = name;
    this.#marked = fact ?? this.#marked;
    this.onchoose?.(name);
    if (this.#pair) this.#draw();
    if (reveal) this.zoom.scrollIntoView({ block: "start" });
  }

  #segments() {
    return this.#pair.segments.map((segment) => ({
      ...segment,
      brief: this.domain.brief(segment.name),
      phrase: segment.differences.join("; "),
      fix: this.fixes?.indexOf(segment.name) + 1 || undefined,
    }));
  }

  #draw() {
    const [{ domain }, pair, segments] = [this, this.#pair, this.#segments()];
    const chosen = segments.find(({ name }) => name === this.#chosen);
    const places = Object.keys(chosen?.facts ?? {}).filter((name) => chosen.facts[name].place);
    const marked = places.includes(this.#marked) ? this.#marked : places[0];
    const fact = chosen?.facts[marked];
    const kinds = pair.factLabels.map((label) => (label === pair.labels[0] ? "before" : "after"));
    const marks = [fact?.own, fact?.reference]
      .map((place, side) => ({ place, kind: kinds[side] }))
      .filter(({ place }) => place != null);
    const bounds = (chosen ? [chosen] : segments).flatMap(({ start, end }) => [start, end]);
    const [start, end] = extent([...bounds, ...marks.map(({ place }) => place)]);
    const around = AROUND * (end - start);
    const frame = {
      axis: pair.axis,
      segments,
      marks,
      cursor: new Cursor(indexAt(pair.axis, start - around), indexAt(pair.axis, end + around)),
      choose: (place) => {
        const { name } = segments.findLast(({ start }) => start <= place) ?? segments[0];
        this.choose(name === this.#chosen ? "" : name);
      },
    };
    const inSequence = domain.display.sequence;
    fill(this.overview, inSequence ? peaks(domain, pair) : this.context.outline && this.#map(frame));
    fill(
      this.traces,
      inSequence ? sequence(domain, frame, pair) : traces(domain, frame, pair, this.#channels),
    );
    const mark = (name) => {
      this.choose(chosen.name, { fact: name });
      this.facts.querySelector("[aria-pressed=true]").focus({ preventScroll: true });
    };
    fill(
      this.facts,
      fact &&
        muted(`The upright lines mark “${fact.label}”. Choose another place in the table to mark that.`),
      chosen && factsTable(domain, chosen.facts, [title(chosen.name), ...pair.factLabels], { marked, mark }),
    );
  }

  #map(frame) {
    const { outline } = this.context;
    const { segment } = this.domain.words;
    const hint = h(
      "span.screen-only",
      this.#chosen ? "Choose it again to zoom out." : `Choose a ${segment} to zoom in.`,
    );
    if (this.fixes || frame.segments.some(({ gain }) => gain === null)) {
      const styleOf = ({ fix, name }) => ({ class: fix ? "loss" : name === this.#chosen && "chosen" });
      return courseMap(outline, frame, { label: "Map with what to fix", styleOf, caption: hint });
    }
    const most = largest(frame.segments);
    const end = withUnit(fixed(most, 2), this.domain.measure.unit);
    const key = frame.segments.some(({ gain }) => gain < 0)
      ? [`${end} lost`, h("i.ramp.both")]
      : ["0", h("i.ramp")];
    const styleOf = ({ gain }) => ({
      class: gain < 0 ? "loss" : "gain",
      "stroke-opacity": Math.abs(gain) / most,
    });
    return courseMap(outline, frame, {
      label: "Map coloured by gain",
      styleOf,
      caption: [key, `${end} gained`],
    });
  }
}

function phrases(segments, nameOf) {
  const differing = segments.filter(({ phrase }) => phrase);
  const item = ({ name, phrase }) => h("li", nameOf(name), h("span", phrase));
  return differing.length > 0
    ? h("ul.phrases", differing.map(item))
    : muted("Nothing differs enough to name.");
}
