// A person's tab of trials: a list of them all, and any one against a reference. The table and the form that
// rates a trial are also used by the upload view and the debrief.

import { get, getAll, request } from "../core/api.js";
import { glossary } from "../core/domain.js";
import {
  actionButton,
  card,
  cells,
  fill,
  h,
  link,
  muted,
  slot,
  statusLine,
  table,
  tag,
} from "../core/elements.js";
import { durationText, joined, labelWithUnit, spaced, timeText, title } from "../core/format.js";
import { conditionFields, numberInput, OptionalFields, parseMetric } from "../core/forms.js";
import { confirmDiscard, markSaved, updateRoute } from "../core/navigation.js";
import { othersInContext, PairCharts, TrialOverlay } from "./comparison.js";

export async function trialsTab(domain, person, route) {
  const { trial: noun, trials: nouns, segment } = domain.words;
  const trials = (await getAll(person.path("trials"), { status: "all" })).toReversed();
  if (trials.length === 0)
    return card(`No ${nouns} yet`, domain.allows("write") && link("Add files", domain.href("upload")));

  const complete = trials.filter(({ restorable }) => restorable);
  const [panel, list] = [slot(), h("div")];
  let overlay;
  const onchange = () => Promise.all([person.changed(), overlay?.refresh()]);
  const drawList = () => fill(list, trialTable(domain, trials, { oncompare, onchange }));

  async function comparisonCard({ id, context: contextId }) {
    const [context, others] = await Promise.all([
      get(domain.path("contexts", contextId)),
      othersInContext(domain, person, contextId),
    ]);
    const charts = new PairCharts(domain, context);
    const editor = trialEditor(domain, person, trials, () => Promise.all([drawList(), onchange()]));
    const comparable = complete
      .filter((trial) => trial.context === contextId)
      .map((trial) => labelled(domain, trial));
    overlay = new TrialOverlay(domain, person, charts, { trials: comparable, others, editor });
    await overlay.open(id);
    const caveat = muted(`One ${noun} holds noise as well as skill, so look for what comes back in others.`);
    return h(
      "section.card",
      h("div.spread-out", h("h2", `One ${noun} at ${contextId}`), overlay.menus),
      overlay.headline,
      editor,
      h("div.panels.two", charts.overview, h("div", h("h3", `By ${segment}`), charts.bySegment, caveat)),
      [charts.zoomControls, charts.traces, charts.facts],
    );
  }

  async function oncompare(trial) {
    if (!confirmDiscard(panel)) return;
    updateRoute({ trial: trial.id });
    await panel.load(() => comparisonCard(trial));
    overlay?.trialMenu.focus({ preventScroll: true });
    panel.scrollIntoView();
  }

  const initial =
    complete.find(({ id }) => String(id) === route.trial) ??
    complete.find(({ counts }) => counts) ??
    complete[0];
  if (initial) panel.load(() => comparisonCard(initial));
  return [panel, card(`All ${nouns}`, drawList()), glossary(domain, ["Context", "Noise"])];
}

/** Returns a label such as "Lap 3 of spa.csv", which tells trials apart even if their dates are equal. */
function sourceText(domain, { number, file, upload_id: upload }) {
  return `${number ? `${title(domain.words.trial)} ${number}` : "Part"} of ${file ?? `file ${upload}`}`;
}

/** Returns a trial with the `label` that a menu shows for it. */
export const labelled = (domain, trial) => ({
  ...trial,
  label: joined([timeText(trial.recorded_at), sourceText(domain, trial)]),
});

/**
 * Builds a table of trials that says whether each counts, with a button to exclude or restore it. That
 * updates the trial in place and calls `onchange`. With `oncompare(trial)`, each row also has a button to
 * compare it.
 */
export function trialTable(domain, trials, { oncompare, onchange }) {
  const { metric } = domain.performance;
  const details = ({ duration, metrics }) => [
    metric !== "duration" && durationText(duration),
    ...domain.ratings
      .filter((name) => name !== metric && Object.hasOwn(metrics, name))
      .map((name) => `${spaced(name)} ${domain.enteredText(name, metrics[name])}`),
  ];

  function fillRow(row, trial) {
    async function toggle() {
      const path = domain.path("participants", trial.participant, "trials", trial.id);
      Object.assign(trial, await request("PATCH", path, { body: { excluded: trial.counts } }));
      [...fillRow(row, trial).querySelectorAll("button")].at(-1).focus();
      await onchange();
    }
    const buttons = trial.restorable && [
      oncompare && h("button", { onclick: () => oncompare(trial) }, "Compare"),
      domain.allows("write") && actionButton(trial.counts ? "Exclude" : "Restore", toggle),
    ];
    const contents = [
      [timeText(trial.recorded_at), h("small.detail", sourceText(domain, trial))],
      [trial.context, h("small.detail", domain.conditionsText(trial.conditions))],
      [domain.performanceText(domain.performanceOf(trial)), h("small.detail", joined(details(trial)))],
      trial.counts ? tag("Counts", "good") : [tag("Skipped", "caution"), " ", trial.reason],
      h("div.row", buttons),
    ];
    return fill(row, cells(contents));
  }

  const rows = trials.map((trial) => fillRow(h("tr"), trial));
  return h("div.stacking", table(["Recorded", "Context", title(domain.measure.label), "Status", ""], rows));
}

/**
 * Builds the form that gives a trial its ratings and conditions. Its method `show(id)` points it at one of
 * `trials`. Saving updates that trial in place and awaits `onsaved(id)`. If that redraws the view, `savedId`
 * tells the new form which trial was just saved.
 */
export function trialEditor(domain, person, trials, onsaved, savedId) {
  const { trial: noun } = domain.words;
  const editor = h("div");
  const isOffered = domain.allows("write") && (domain.ratings.length > 0 || domain.hasConditions);
  let shownId;

  function draw(trial, wasSaved) {
    const [ratings, conditions] = [ratingFields(domain, trial), conditionFields(domain, trial.conditions)];
    async function save() {
      const body = { metrics: ratings.changes(), conditions: conditions.changes() };
      if (!confirmDiscard(document, form)) return;
      Object.assign(trial, await request("PATCH", person.path("trials", trial.id), { body }));
      draw(trial, true);
      await onsaved(trial.id);
    }
    const form = h("form.outcome.screen-only");
    const status = fill(statusLine(form), wasSaved && "Saved.");
    const button = actionButton(`Save for this ${noun}`, save);
    const fields = h("div.row.fields", ratings.elements, conditions.elements, button, status);
    const summary = h("summary", `This ${noun}’s conditions`);
    fill(form, domain.ratings.length > 0 ? fields : h("details", { open: wasSaved }, summary, fields));
    fill(editor, markSaved(form, `this ${noun}`));
  }

  editor.show = (id) => {
    // What is being typed stays while only the reference changes.
    if (!isOffered || id === shownId) return;
    const trial = trials.find((candidate) => candidate.id === id);
    draw(trial, shownId === undefined && id === savedId);
    shownId = id;
  };
  return editor;
}

function ratingFields(domain, { metrics }) {
  const fields = new OptionalFields();
  for (const name of domain.ratings) {
    const { unit, factor } = domain.metric(name);
    const { minimum, maximum, description } = domain.metrics[name];
    const value = Object.hasOwn(metrics, name) && Number((metrics[name] * factor).toPrecision(6));
    const placeholder = minimum !== null && maximum !== null && `${minimum * factor} to ${maximum * factor}`;
    const input = numberInput({ value, placeholder, title: description });
    fields.add(name, labelWithUnit(title(name), unit), input, (typed) => parseMetric(domain, name, typed));
  }
  return fields;
}
