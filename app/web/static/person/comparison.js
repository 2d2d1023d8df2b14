// Shows how two trials differ, by segment and by channel. The debrief, the list of trials and the what-if all
// use it. The chosen trial, its reference, the zoom and the marked fact are kept in the route.

import { gainBars, largestGain } from "../charts/estimates.js";
import { courseMap } from "../charts/map.js";
import { Cursor, extent, indexAt } from "../charts/plot.js";
import { channelPlots, peakTable, sequencePlots } from "../charts/traces.js";
import { get, getAll } from "../core/api.js";
import { cells, field, fill, h, muted, notes, select, slot, table } from "../core/elements.js";
import { decimalsFor, fixed, joined, signed, title, withUnit } from "../core/format.js";
import { confirmDiscard, currentRoute, parseQuery, updateRoute } from "../core/navigation.js";

const ZOOM_MARGIN = 0.12; // the share of a segment's length that is shown to either side of it
const MILLISECONDS = { unit: "ms", factor: 1000 };
export const NO_REFERENCE = "none";

/**
 * Builds the table of a segment's facts. `columns` are the headings of the labels, of each fact's `own` value
 * and of its `reference`. The fact named `highlighted` stands out. With `onmark(name)`, each label is a
 * button.
 */
export function factsTable(domain, facts, columns, { highlighted, onmark } = {}) {
  const entries = Object.entries(facts);
  const hasReference = entries.some(([, { reference }]) => reference !== null);
  const headings = hasReference ? [...columns, "Diff."] : columns.slice(0, 2);

  function row([name, { label, own, reference, unit: declaredUnit, place: isPosition, spread, clear }]) {
    const { unit, factor } =
      declaredUnit === "s" && domain.display.sequence ? MILLISECONDS : domain.displayUnit(declaredUnit);
    const values = [own * factor, (reference ?? 0) * factor];
    const isWhole = unit === "ms" || (isPosition && unit === "m");
    const decimals = isWhole ? 0 : Math.min(decimalsFor(values), unit === "%" ? 1 : 2);
    // The difference is taken after rounding, so that the row adds up as it is shown.
    const [ownValue, referenceValue] = values.map((value) => Number(value.toFixed(decimals)));
    const isHighlighted = name === highlighted;
    const button = isPosition &&
      onmark && { onclick: () => onmark(name), "aria-pressed": String(isHighlighted) };
    const contents = [
      [button ? h("button.name", button, label) : label, unit && h("small", ` ${unit}`)],
      [fixed(ownValue, decimals), spread != null && h("small", ` ±${fixed(spread * factor, decimals)}`)],
      reference === null ? "–" : fixed(referenceValue, decimals),
      reference !== null &&
        h(clear === false ? "span.faded" : "b", signed(ownValue - referenceValue, decimals)),
    ];
    return h("tr", { class: isHighlighted && "cause" }, cells(contents.slice(0, headings.length)));
  }

  return entries.length > 0 && h("div.facts", table(headings, entries.map(row)));
}

/** The charts that compare two trials. A view places the public elements, and `show` fills them. */
export class PairCharts {
  overview = h("div.overview");
  bySegment = h("div.by-segment");
  zoomControls = h("div.row.screen-only");
  facts = h("div.zoomed");
  traces = h("div");
  #pair = null;
  #zoomMenu;
  #markedFact = currentRoute().fact;

  /** `focus` holds the debrief's items, whose segments are numbered. `onzoom(name)` follows each redraw. */
  constructor(domain, context, { focus, onzoom } = {}) {
    Object.assign(this, { domain, context, focus, onzoom });
    const names = ["", ...context.segments.map(({ name }) => name)];
    const choices = names.map((name) => [name, name ? title(name) : `Whole ${domain.words.trial}`]);
    const stepButton = (text, label, step) => {
      const onclick = () => this.zoomTo(names.at((this.#zoomMenu.selectedIndex + step) % names.length));
      return h("button", { onclick, "aria-label": `${label} ${domain.words.segment}` }, text);
    };
    this.#zoomMenu = select(choices, currentRoute().zoom, (name) => this.zoomTo(name));
    fill(
      this.zoomControls,
      field("Zoom", this.#zoomMenu),
      stepButton("‹", "Previous", -1),
      stepButton("›", "Next", 1),
    );
  }

  /**
   * Shows a pair of trials, or clears the charts if it is null. The pair has:
   * - `axis`, and `segments` with their gains, differences and facts;
   * - the traces `before` and `after`, their `labels`, and any `runningGap` between them;
   * - `ownSide`, which says whether the facts' `own` values are those of "before" or "after";
   * - `isWhatIf` if `after` is a what-if, and `isSingle` if there is no `before` to draw.
   */
  show(pair) {
    this.#pair = pair;
    if (!pair) return [this.overview, this.bySegment, this.facts, this.traces].forEach((part) => fill(part));
    const { domain } = this;
    const labelOf = (name) => {
      const onclick = () => this.zoomTo(name, { scroll: true });
      return h("button.name", { onclick, title: name }, title(domain.shortSegmentName(name)));
    };
    const isAdditive = pair.segments.every(({ gain }) => gain !== null);
    fill(
      this.bySegment,
      isAdditive
        ? gainBars(pair.segments, domain.measure.unit, labelOf)
        : differenceList(pair.segments, labelOf),
    );
    return this.#draw();
  }

  /** Zooms the charts to a segment, or out if `name` is "". `fact`, such as a brake point, is marked. */
  zoomTo(name, { scroll, fact = this.#markedFact } = {}) {
    this.#zoomMenu.value = name;
    this.#markedFact = fact;
    updateRoute({ zoom: name, fact });
    if (this.#pair) this.#draw();
    if (scroll) this.zoomControls.scrollIntoView({ block: "start" });
  }

  #draw() {
    const [{ domain }, pair] = [this, this.#pair];
    const segments = pair.segments.map((segment) => ({
      ...segment,
      shortName: domain.shortSegmentName(segment.name),
      focusNumber: this.focus?.findIndex((item) => item.segment === segment.name) + 1 || undefined,
    }));
    const zoomed = segments.find(({ name }) => name === this.#zoomMenu.value);
    const facts = zoomed?.facts ?? {};
    const marked = this.#markedFact ?? Object.keys(facts).find((name) => facts[name].place);
    const fact = facts[marked];
    const sides = pair.ownSide === "after" ? ["after", "before"] : ["before", "after"];
    const markers = (fact?.place ? [fact.own, fact.reference] : [])
      .map((position, index) => ({ position, kind: sides[index] }))
      .filter(({ position }) => position !== null);
    const bounds = (zoomed ? [zoomed] : segments).flatMap(({ start, end }) => [start, end]);
    // A peak can lie just outside the segment that holds its speed, and the zoom must still show it.
    const peaks = segments
      .flatMap((segment) => Object.values(segment.facts))
      .filter(({ peak, channel }) => peak && channel === fact?.channel)
      .flatMap(({ own, reference }) => [own, reference ?? own]);
    const [start, end] = extent([...bounds, ...peaks, ...markers.map(({ position }) => position)]);
    const margin = ZOOM_MARGIN * (end - start);
    const cursor = new Cursor(indexAt(pair.axis, start - margin), indexAt(pair.axis, end + margin));
    const onclick = (position) => {
      const { name } = segments.findLast((segment) => segment.start <= position) ?? segments[0];
      this.zoomTo(name === zoomed?.name ? "" : name);
    };
    const viewport = { axis: pair.axis, segments, markers, cursor, onclick };
    const isSequence = domain.display.sequence;
    fill(this.overview, isSequence ? peakTable(domain, pair) : this.context.outline && this.#map(viewport));
    fill(this.traces, (isSequence ? sequencePlots : channelPlots)(domain, viewport, pair, fact?.channel));
    const onmark = (name) => {
      this.zoomTo(zoomed.name, { fact: name });
      this.facts.querySelector("[aria-pressed=true]").focus({ preventScroll: true });
    };
    const columns = zoomed && [title(zoomed.name), ...sides.map((side) => pair.labels[side])];
    // The full table can be out of sight, so the marked fact is repeated above the traces. A place has its
    // upright lines, and is repeated only on a phone.
    const repeated = `div.zoomed.screen-only${fact?.place ? ".marked-fact" : ""}`;
    if (fact) this.traces.prepend(h(repeated, factsTable(domain, { fact }, columns)));
    fill(
      this.facts,
      fact?.place &&
        muted(`The upright lines mark “${fact.label}”. Choose another place in the table to mark that.`),
      zoomed && factsTable(domain, facts, columns, { highlighted: marked, onmark }),
    );
    this.onzoom?.(zoomed?.name);
  }

  #map(viewport) {
    const [{ outline }, { segments }, zoomed] = [this.context, viewport, this.#zoomMenu.value];
    if (this.focus || segments.some(({ gain }) => gain === null)) {
      const hint = zoomed
        ? "Choose it again to zoom out."
        : `Choose a ${this.domain.words.segment} to zoom in.`;
      const styleOf = ({ focusNumber, name }) => ({
        class: focusNumber ? "loss" : name === zoomed && "chosen",
      });
      return courseMap(outline, viewport, {
        label: "Map with what to fix",
        styleOf,
        caption: h("span.screen-only", hint),
      });
    }
    const largest = largestGain(segments);
    const amount = withUnit(fixed(largest, 2), this.domain.measure.unit);
    const ramp = segments.some(({ gain }) => gain < 0)
      ? [`${amount} lost`, h("i.ramp.both")]
      : ["0", h("i.ramp")];
    const styleOf = ({ gain }) => ({
      class: gain < 0 ? "loss" : "gain",
      "stroke-opacity": Math.abs(gain) / largest,
    });
    return courseMap(outline, viewport, {
      label: "Map coloured by gain",
      styleOf,
      caption: [ramp, `${amount} gained`],
    });
  }
}

function differenceList(segments, labelOf) {
  const items = segments
    .filter(({ differences }) => differences.length > 0)
    .map(({ name, differences }) => h("li", labelOf(name), h("span", differences.join("; "))));
  return items.length > 0 ? h("ul.phrases", items) : muted("Nothing differs enough to name.");
}

/** Returns the ids of the other participants that have a trial in a context, as far as the key can see. */
export async function othersInContext(domain, person, context) {
  const cohort = await getAll(domain.path("participants"));
  return cohort
    .filter(({ id, contexts }) => id !== person.id && Object.hasOwn(contexts, context))
    .map(({ id }) => id);
}

/**
 * The menus that choose one of a person's trials and a reference for it, and load that pair into
 * `PairCharts`. A reference is given as the query that asks the API for it, such as "against=expert".
 */
export class TrialOverlay {
  headline = slot();
  #shown = {};

  /**
   * `trials` are the person's complete trials in the charts' context, each with a `label` and optionally a
   * `shortLabel` for legends. No reference uses a trial from after `until`. `editor` is a `trialEditor`,
   * which follows the chosen trial, and `onshow(trial, referenceTrial)` gets the ids of each pair.
   */
  constructor(domain, person, charts, { trials, others, until, editor, onshow }) {
    Object.assign(this, { domain, person, charts, until, editor, onshow });
    const { trial: noun, trials: nouns } = domain.words;
    const option = (value, legend, label = legend) => h("option", { value, label, "data-legend": legend });
    const trialOptions = (prefix, pronoun) =>
      trials.map((trial) => {
        const performance = domain.performanceOf(trial);
        const label = joined([trial.label, performance !== undefined && domain.performanceText(performance)]);
        return option(prefix + trial.id, trial.shortLabel ?? `${pronoun} ${noun}`, label);
      });
    const group = (label, items) => items.length > 0 && h("optgroup", { label }, items);
    const personOptions = others.map((other) => option(new URLSearchParams({ other }), other));
    const mayHaveExpert =
      others.length > 0 || domain.current_model !== null || domain.keyParticipants !== null;
    const onchange = () => this.choose(this.trialMenu.value, this.referenceMenu.value);
    this.trialMenu = h("select", { onchange }, trialOptions("", "This"));
    this.referenceMenu = h(
      "select",
      { onchange },
      trials.length > 1 && option("against=usual", `Other ${nouns}`, `Their other ${nouns}`),
      trials.length > 1 && option("against=best", "Best other", `Their best other ${noun}`),
      mayHaveExpert && option("against=expert", "Expert"),
      option(NO_REFERENCE, "Nothing"),
      trials.length > 1 && group(title(nouns), trialOptions("against_trial=", "That")),
      group("Someone else", personOptions),
    );
    this.menus = h(
      "div.row.screen-only",
      field(title(noun), this.trialMenu),
      field("Against", this.referenceMenu),
    );
  }

  /** Shows the trial and the reference that the URL names, or else the given defaults. */
  open(defaultTrial, defaultReference) {
    const route = currentRoute();
    this.#setMenus(defaultTrial, defaultReference);
    this.#setMenus(route.trial, route.against);
    return this.refresh();
  }

  /** Shows the chosen trial and reference, and records them in the URL. An omitted reference is kept. */
  choose(trial, reference) {
    if (String(trial) !== this.#shown.trial && !confirmDiscard(this.editor))
      return this.#setMenus(this.#shown.trial, this.#shown.reference);
    this.#setMenus(trial, reference);
    updateRoute({ trial: this.trialMenu.value, against: this.referenceMenu.value });
    return this.refresh();
  }

  #setMenus(trial, reference) {
    const setIfOffered = (menu, value) =>
      [...menu.options].some((option) => option.value === value) && (menu.value = value);
    setIfOffered(this.trialMenu, String(trial));
    setIfOffered(this.referenceMenu, reference);
    // A trial against itself shows nothing, so it is compared with the person's other trials instead.
    if (this.referenceMenu.value === `against_trial=${this.trialMenu.value}`)
      this.referenceMenu.selectedIndex = 0;
  }

  refresh() {
    const [trial, reference] = [this.trialMenu.value, this.referenceMenu.value];
    const shown = (this.#shown = { trial, reference });
    const [after, before] = [this.trialMenu, this.referenceMenu].map(
      (menu) => menu.selectedOptions[0].dataset.legend,
    );
    const isSingle = reference === NO_REFERENCE;
    const query = isSingle ? { against_trial: trial } : { ...parseQuery(reference), until: this.until };
    const showIfNewest = (pair) => shown === this.#shown && this.charts.show(pair);
    this.editor.show(Number(trial));
    this.onshow?.(Number(trial), Number(parseQuery(reference).against_trial));
    return this.headline.load(async () => {
      const answer = await get(this.person.path("trials", trial, "comparison"), query).catch((error) => {
        showIfNewest(null);
        throw error;
      });
      showIfNewest(pairOf(answer, { before, after }, isSingle));
      return (
        !isSingle && [
          gapHeadline(this.domain, answer, { before, after }),
          notes(this.domain.reword(answer.notes ?? [])),
        ]
      );
    });
  }
}

/**
 * Converts the API's comparison of two trials to the form that `PairCharts.show` takes. With `isSingle` the
 * trial was compared with itself, so the reference's values are dropped.
 */
function pairOf({ axis, segments, reference, trial, running_gap: runningGap }, labels, isSingle) {
  const withoutReference = (facts) =>
    Object.fromEntries(Object.entries(facts).map(([name, fact]) => [name, { ...fact, reference: null }]));
  const convert = ({ gap, facts, ...segment }) => ({
    ...segment,
    gain: isSingle || gap === null ? null : -gap,
    facts: isSingle ? withoutReference(facts) : facts,
  });
  return {
    axis,
    segments: segments.map(convert),
    before: reference,
    after: trial,
    runningGap,
    labels,
    ownSide: "after",
    isSingle,
  };
}

function gapHeadline(domain, { gap, metrics, reference_trials: referenceTrials }, { before, after }) {
  const basis = referenceTrials > 1 ? ` (from ${domain.countTrials(referenceTrials)})` : "";
  if (gap === null) return muted(`${after} against ${before}${basis}.`);
  const [own, reference] = metrics[domain.performance.metric];
  const values = ` ${after}: ${domain.performanceText(own, reference)}. ${before}: ${domain.performanceText(reference, own)}`;
  const verdict = h(gap > 0 ? "b.worse" : "b.better", domain.amountText(gap), gap > 0 ? " behind" : " ahead");
  return h("p.gap", verdict, h("span.muted", `${values}${basis}.`));
}
