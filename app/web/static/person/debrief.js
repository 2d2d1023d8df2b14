// A person's Debrief tab: how one outing went, what to fix, and its trials laid over their references.
// The route holds the context, the outing (`until`), the reviewed `conditions` and the `reference`.

import { intervalBar } from "../charts/estimates.js";
import { extent } from "../charts/plot.js";
import { get, getAll, namedValues, request } from "../core/api.js";
import { glossary } from "../core/domain.js";
import {
  actionButton,
  card,
  errorMessage,
  field,
  fill,
  h,
  link,
  listItems,
  muted,
  notes,
  select,
  sleep,
  slot,
  statusLine,
  table,
  tag,
  warning,
} from "../core/elements.js";
import { dateText, durationText, joined, timeText, title } from "../core/format.js";
import { conditionFields } from "../core/forms.js";
import {
  confirmDiscard,
  currentRoute,
  markSaved,
  parseQuery,
  unsavedForms,
  updateRoute,
} from "../core/navigation.js";
import { printWhenLoaded } from "../core/print.js";
import { factsTable, NO_REFERENCE, othersInContext, PairCharts, TrialOverlay } from "./comparison.js";
import { lessonButton, outcomeTag } from "./lessons.js";
import { labelled, trialEditor } from "./trials.js";

const WAIT_SECONDS = 10;
const FACTS_EXPLANATION = "± is the spread over the outing. A grey difference could be noise.";
const CAUSE_LABELS = { overshoot: "Overshoot", slide: "Slide", inconsistency: "To try, not a proven fault" };
// The parts of the route that belong to one debrief's charts, and are cleared when another debrief is chosen.
const CHART_CHOICES = { trial: null, against: null, zoom: null, fact: null };

export function debriefTab(domain, person) {
  const contexts = Object.keys(person.contexts);
  if (contexts.length === 0) {
    const { trials } = domain.words;
    const links = [
      domain.allows("write") && link("Add files", domain.href("upload")),
      link(`See any skipped ${trials}`, person.href("trials")),
      link("See what is kept", person.href("files")),
    ];
    return card(`No ${trials} count yet`, h("p", "A debrief needs only one outing."), h("div.row", links));
  }
  const page = slot();
  const outingsByContext = new Map();

  /** Builds a menu that opens another debrief. `routeOf(value)` gives the changes to the route. */
  function menu(label, choices, chosen, routeOf) {
    function onchoose(value) {
      if (!confirmDiscard(page)) return false;
      updateRoute({ ...CHART_CHOICES, ...routeOf(value) });
      return page.load(build).then(() => page.querySelector(`[aria-label="${label}"]`)?.focus());
    }
    return choices.length > 1 && field(label, select(choices, chosen, onchoose));
  }

  /** Builds the debrief that the URL names. `saved` is the id of a trial just saved, or "outing". */
  async function build(saved) {
    const { until, conditions, ...route } = currentRoute();
    const contextId = contexts.includes(route.context) ? route.context : person.last_context;
    const query = { context: contextId, until, ...parseQuery(route.reference) };
    if (conditions) query.condition = namedValues(parseQuery(conditions));
    // Just after an upload the segments may still move, and the debrief must have the same ones as the map.
    const context = await get(domain.path("contexts", contextId), { wait: WAIT_SECONDS });
    const [debrief, trials, others] = await Promise.all([
      get(person.path("debrief"), query).catch((error) => error),
      getAll(person.path("trials"), { context: contextId, status: "all" }),
      othersInContext(domain, person, contextId),
    ]);
    // A debrief lists no outing after `until`, so the menu needs the list of the latest one.
    if (!until && debrief.outings) outingsByContext.set(contextId, debrief.outings);
    if (!outingsByContext.has(contextId)) {
      const latest = await get(person.path("debrief"), { context: contextId }).catch(() => ({}));
      outingsByContext.set(contextId, latest.outings ?? []);
    }
    const reference = route.reference ?? `against=${debrief.against}`;
    const references = [
      ["against=expert", "The expert"],
      ["against=best", "Own best"],
      ...others.map((other) => [String(new URLSearchParams({ other })), other]),
    ];
    const outings = outingChoices(domain, outingsByContext.get(contextId), debrief, until);
    const conditionSets = conditionChoices(domain, debrief, conditions);
    const controls = h(
      "div.row.screen-only",
      menu("Context", contexts, contextId, (id) => ({
        context: id,
        until: null,
        conditions: null,
        reference: null,
      })),
      menu("Outing", outings, until ?? "", (time) => ({ until: time, conditions: null })),
      menu("Conditions", conditionSets, conditions, (value) => ({ conditions: value })),
      menu("Reference", references, reference, (value) => ({ reference: value })),
      actionButton("Print debrief", printWhenLoaded),
    );
    if (debrief instanceof Error) return card(`Debrief at ${contextId}`, controls, errorMessage(debrief));
    const referenceLabel =
      parseQuery(reference).other ?? (debrief.against === "best" ? "Own best" : "Expert");
    const reload = (what) => Promise.all([page.load(() => build(what)), person.changed()]);
    const review = { debrief, context, trials, others, until, reference, referenceLabel, saved, reload };
    const sheet = await debriefSheet(domain, person, review, controls);
    if (debrief.stale) reloadWhenFresh(sheet, query).catch((error) => sheet.prepend(errorMessage(error)));
    return sheet;
  }

  async function reloadWhenFresh(sheet, query) {
    let stale;
    do ({ stale } = await get(person.path("debrief"), { ...query, wait: WAIT_SECONDS }));
    while (stale && sheet.isConnected);
    while (sheet.isConnected && unsavedForms(sheet).length > 0) await sleep(1000);
    if (sheet.isConnected) await page.load(build);
  }

  page.load(build);
  return page;
}

/**
 * Returns the Outing menu's choices, newest first. Each value is an `until`, and the latest outing has none.
 */
function outingChoices(domain, outings, debrief, until) {
  const choices = outings
    .toReversed()
    .map(({ started_at: start, ended_at: end, trials }, index) => [
      start === debrief.started_at ? (until ?? "") : index === 0 ? "" : end,
      joined([timeText(start), domain.countTrials(trials)]),
    ]);
  // An address may name a time at which there is no outing to show.
  return choices.some(([value]) => value === (until ?? ""))
    ? choices
    : [...choices, [until, `Up to ${timeText(until)}`]];
}

/** Returns the Conditions menu's choices, as queries. The first is the set that is reviewed by default. */
function conditionChoices(domain, { condition_sets: sets }, requested) {
  // Without a debrief, the menu must still lead away from conditions that the outing no longer has.
  if (!sets) return requested ? [["", "The most usual"], requested] : [];
  return sets.map(({ conditions, trials }) => [
    String(new URLSearchParams(conditions)),
    joined([domain.conditionsText(conditions), domain.countTrials(trials)]),
  ]);
}

async function debriefSheet(domain, person, review, controls) {
  const { debrief, context } = review;
  const { element: trialsCard, showExample, zoomTo } = await trialByTrial(domain, person, review);
  const subtitle = joined([timeText(debrief.started_at), domain.conditionsText(debrief.conditions)]);
  const ordering = `by ${domain.measure.label} lost on a usual ${domain.words.trial}`;
  const priority =
    debrief.priority &&
    h(
      "p.priority",
      "Suggested subskill: ",
      link(domain.subskillLabel(debrief.priority), person.href("report", { context: context.id })),
    );
  return h(
    "div.debrief.printable",
    debrief.stale &&
      warning("Newer data is still being worked on. This debrief may change, and will update by itself."),
    h(
      "section.card",
      h("div.spread-out", h("h2", `Debrief at ${context.id} `, h("small", subtitle)), controls),
      h("div.lead", h("p.summary", debrief.summary), keyFigures(domain, review)),
      notes(domain.reword(debrief.notes)),
      domain.allows("write") && domain.hasConditions && outingConditionsForm(domain, person, review),
    ),
    h(
      "section.card",
      h(
        "div.spread-out",
        h("h2", "What to fix ", debrief.focus.length > 0 && h("small", ordering)),
        priority,
      ),
      focusList(domain, debrief, showExample),
      domain.allows("write") && debrief.focus.length > 0 && lessonButton(person, debrief),
      findings(domain, debrief, showExample),
      measuredNote(domain, Object.entries(debrief.measured)),
    ),
    trialsCard,
    segmentsCard(domain, review, zoomTo),
    glossary(domain, ["Outing", debrief.ideal !== null && "Ideal", "Usual", "Spread", "90% range", "Noise"]),
    muted(joined(["Subskill", domain.id, debrief.model && `model ${debrief.model}`, dateText(Date.now())])),
  );
}

function keyFigures(domain, { debrief, referenceLabel }) {
  const { best, ideal, usual, usual_spread: spread, reference, previous, outing } = debrief;
  if (best === null) return null;
  const text = (value) => domain.performanceText(value);
  const exact = (value) => (domain.performance.metric === "duration" ? durationText(value, 3) : text(value));
  const figure = (label, value, remark) =>
    h("div", h("dt", label), h("dd", h("strong", value), h("small", remark)));
  const record =
    best.previous_best === null
      ? "first outing here"
      : best.personal_best
        ? tag("Personal best", "good")
        : `record ${exact(best.previous_best)}`;
  const hasBetterIdeal = ideal !== null && domain.amountText(best.value - ideal) !== domain.amountText(0);
  // The last outing's pace says nothing about this one's if the conditions differ.
  const isComparable =
    previous?.usual != null &&
    Object.entries(previous.conditions).every(
      ([name, value]) => typeof value === "number" || value === debrief.conditions[name],
    );
  const usedTrials = domain.countTrials(outing.filter(({ used }) => used).length);
  return h(
    "dl.figures",
    figure(`Best ${domain.measure.label}`, exact(best.value), record),
    hasBetterIdeal && figure("Ideal", exact(ideal), `${domain.amountText(best.value - ideal)} better`),
    spread != null && [
      figure("Usual", text(usual), isComparable ? `last time ${text(previous.usual)}` : usedTrials),
      figure("Spread", `±${domain.amountText(spread)}`),
    ],
    debrief.against !== "best" &&
      reference?.value != null &&
      figure(referenceLabel, text(reference.value), domain.countTrials(reference.trials)),
  );
}

/** Builds the form that declares conditions for every trial of the outing, including its skipped ones. */
function outingConditionsForm(domain, person, { debrief, trials, saved, reload }) {
  const [start, end] = [debrief.started_at, debrief.ended_at].map(Date.parse);
  const members = trials.filter(
    ({ recorded_at: time }) => Date.parse(time) >= start && Date.parse(time) <= end,
  );
  const isShared = ([name, value]) => members.every(({ conditions }) => conditions[name] === value);
  const shared = Object.entries(members[0]?.conditions ?? {}).filter(isShared);
  const fields = conditionFields(domain, Object.fromEntries(shared), "Not stated, or mixed");

  async function save() {
    const body = { conditions: fields.changes() };
    if (!confirmDiscard(document, form)) return;
    for (const { id } of members) await request("PATCH", person.path("trials", id), { body });
    updateRoute({ conditions: null });
    await reload("outing");
  }

  const form = h("form.screen-only");
  const status = fill(statusLine(form), saved === "outing" && "Saved.");
  const controls = h("div.row.fields", fields.elements, actionButton("Save for the outing", save), status);
  fill(form, h("details", { open: saved === "outing" }, h("summary", "The outing’s conditions"), controls));
  return markSaved(form, "the outing’s conditions");
}

const drillLine = ({ drill, drill_effect: effect }) =>
  drill && h("p.drill", h("b", "Drill: "), drill, effect && h("small.detail", effect.text));

const subskillTag = (domain, name) => name && [" ", tag(domain.subskillLabel(name))];

const showMeButton = (item, label, showExample) =>
  h(
    "button.quiet.screen-only",
    { onclick: () => showExample(item), "aria-label": `Show ${label}` },
    "Show me",
  );

function focusList(domain, { focus, measure, reference }, showExample) {
  const { trials, segment } = domain.words;
  if (focus.length === 0 && reference === null)
    return h("p", `That takes something to compare with: a few more ${trials}, or someone else’s.`);
  if (focus.length === 0) return h("p", `No ${segment} gets advice this time. The summary says why.`);

  // A caution that applies to every item is said once, above them.
  const sharedCautions = focus[0].cautions.filter((caution) =>
    focus.every(({ cautions }) => cautions.includes(caution)),
  );

  function focusItem(item, index) {
    const { amount, interval } = domain.gainText(item.loss);
    const gain = item.step && domain.gainText(item.step.gain);
    const cause = Object.hasOwn(CAUSE_LABELS, item.cause) && tag(CAUSE_LABELS[item.cause], "caution");
    const basis = `Loss: 90% range ${interval}, from ${domain.countTrials(item.trials)}`;
    const name = h("h3", h("b.badge", index + 1), title(item.segment), cause);
    return h(
      "li.fix",
      h("div.spread-out", name, h("b.worse", !measure.additive && "about ", amount)),
      h("p.advice", item.advice),
      notes(item.cautions.filter((caution) => !sharedCautions.includes(caution))),
      h("p", item.why, subskillTag(domain, item.subskill)),
      gain &&
        h(
          "p.step",
          "This step: ",
          h("b", gain.amount),
          ` ${gain.effect} `,
          h("small", `(90% range ${gain.interval})`),
        ),
      drillLine(item),
      h("div.spread-out.foot", h("small", basis), showMeButton(item, item.segment, showExample)),
    );
  }

  return [notes(sharedCautions), h("ol.fixes", focus.map(focusItem))];
}

/** Builds the debrief's lists of the previous advice's outcomes, recurring faults, and strengths. */
function findings(domain, debrief, showExample) {
  const adviceIntroduction =
    debrief.advice_source === "reconstructed" ? "A debrief then would have said" : "Last time";
  const followUp = (item) => [
    outcomeTag(item),
    " ",
    item.text,
    h("small.detail", `${adviceIntroduction}: ${item.advice}`),
  ];
  const pattern = (item) => [
    [item.text, subskillTag(domain, item.subskill), " "],
    showMeButton(item, `the pattern at ${item.segment}`, showExample),
    drillLine(item),
  ];
  const section = (label, items) => items.length > 0 && h("div", h("h3", label), h("ul", listItems(items)));
  const strengths = debrief.strengths.map(({ text }) => text);
  return h(
    "div.remarks",
    section("Since last time", debrief.follow_up.map(followUp)),
    section("What keeps coming back", debrief.patterns.map(pattern)),
    section("What went well", strengths),
  );
}

/**
 * Builds a note for subskills that the recorded channels measure only in part, saying what was measured.
 * `entries` are pairs of a subskill's name and that text.
 */
export function measuredNote(domain, entries) {
  const sentence = ([name, text]) => [` ${domain.subskillLabel(name)}: `, domain.reword([text])];
  return (
    entries.length > 0 &&
    h("p.muted.really-measured", h("b", "What was really measured."), entries.map(sentence))
  );
}

/** Builds the table of a segment's facts over the whole outing, with any focus item's fact highlighted. */
function usualFactsTable(domain, { debrief, referenceLabel }, { name, facts }) {
  const item = debrief.focus.find(({ segment }) => segment === name);
  return factsTable(domain, facts, [title(name), "Usual", referenceLabel], {
    highlighted: item?.fact,
  });
}

/**
 * Builds the card that numbers the outing's trials and overlays one on a reference. It returns that
 * `element`, `showExample(item)` for a focus item or a pattern, and `zoomTo(segment)`.
 */
async function trialByTrial(domain, person, review) {
  const { debrief, context, trials, others, until, reference, saved, reload } = review;
  const { outing, best, usual, focus } = debrief;
  const noun = title(domain.words.trial);

  const usualFacts = h("div.zoomed");
  function onzoom(name) {
    const segment = debrief.segments.find((candidate) => candidate.name === name);
    const explanation = debrief.spread !== null && h("small", FACTS_EXPLANATION);
    // With one trial, the usual facts are those of the overlay's own table.
    fill(usualFacts, segment && outing.length > 1 && [usualFactsTable(domain, review, segment), explanation]);
  }

  function trialButton({ number, trial_id: id, value, used }) {
    const isBest = id === best?.trial_id;
    const attributes = {
      class: isBest ? "best" : !used && "unused",
      onclick: () => overlay.choose(id),
      "aria-label": `${noun} ${number}`,
      title: !used && "Not in the figures: far off, or in other conditions",
    };
    const gap = () =>
      (value > best.value ? "+" : "−") + domain.amountText(value - best.value, debrief.spread);
    const figures =
      value === null
        ? h("small", `no ${domain.measure.label}`)
        : [h("b", domain.performanceText(value)), h("small", isBest ? "best" : gap())];
    return h("button", attributes, h("span.count", number), figures);
  }
  const buttons = new Map(outing.map((trial) => [trial.trial_id, trialButton(trial)]));

  function onshow(trial, referenceTrial) {
    for (const [id, button] of buttons) {
      button.ariaPressed = String(id === trial);
      button.classList.toggle("reference", id === referenceTrial);
    }
  }

  // The menus offer the outing's trials and then older ones. They never offer a later one.
  const labels = new Map(outing.map(({ trial_id: id, number }) => [id, `${noun} ${number}`]));
  const offered = trials.filter(
    (trial) => trial.restorable && !(until && Date.parse(trial.recorded_at) > Date.parse(debrief.ended_at)),
  );
  const current = offered
    .filter(({ id }) => labels.has(id))
    .map((trial) => ({ ...trial, label: labels.get(trial.id), shortLabel: labels.get(trial.id) }));
  const older = offered.filter(({ id }) => !labels.has(id)).map((trial) => labelled(domain, trial));
  const charts = new PairCharts(domain, context, { focus, onzoom });
  const editor = trialEditor(domain, person, trials, reload, saved);
  const overlay = new TrialOverlay(domain, person, charts, {
    trials: [...current, ...older.toReversed()],
    others,
    until,
    editor,
    onshow,
  });
  // The focus describes a usual trial, so the charts open on the most typical one and not on the best.
  const distanceFromUsual = ({ value, used }) => (used ? Math.abs(value - usual) : Infinity);
  const [typical] = outing.toSorted((a, b) => distanceFromUsual(a) - distanceFromUsual(b));
  await overlay.open(
    buttons.has(saved) ? saved : typical.trial_id,
    debrief.reference ? reference : NO_REFERENCE,
  );

  async function showExample({ segment, fact, example_trial: trial, reference_trial: ownTrial }) {
    await overlay.choose(trial, ownTrial ? `against_trial=${ownTrial}` : reference);
    charts.zoomTo(segment, { fact });
    overlay.headline.parentElement.scrollIntoView();
  }

  const element = h(
    "section.card",
    h("div.spread-out", h("h2", `${noun} by ${domain.words.trial}`), overlay.menus),
    h("ol.outing", listItems([...buttons.values()])),
    domain.ratings.length > 0 && editor,
    h("div.spread-out", overlay.headline, charts.zoomControls),
    h("div.study", h("div.beside", charts.overview, usualFacts), h("div", charts.traces, charts.facts)),
    domain.ratings.length === 0 && editor,
  );
  return { element, showExample, zoomTo: (segment) => charts.zoomTo(segment, { scroll: true }) };
}

/** Builds the table of every segment's loss, its spread, and what the reference does differently there. */
function segmentsCard(domain, review, zoomTo) {
  const { debrief, context, referenceLabel } = review;
  const { segments, focus } = debrief;
  const { segment: noun, segments: nouns } = domain.words;
  const limits = extent([0, ...segments.flatMap(({ loss }) => [loss?.low, loss?.high])]);
  const amountText = (value) => domain.amountText(value, Math.max(...limits.map(Math.abs)));
  function nameCell({ name }) {
    const number = focus.findIndex(({ segment }) => segment === name) + 1;
    return [
      h("button.name", { onclick: () => zoomTo(name) }, title(name)),
      number > 0 && [" ", h("b.badge", number)],
    ];
  }
  function lossCell({ loss, clear }) {
    if (!loss) return null;
    const text = h(
      clear ? "b" : "span.faded",
      `${amountText(loss.value)} ${loss.value < 0 ? "gained" : "lost"}`,
    );
    return h(
      "div.loss",
      { class: clear && loss.value > 0 && "behind" },
      text,
      intervalBar(loss, { limits, marks: [0], faint: !clear }),
    );
  }
  const spreadCell = ({ spread }) => spread !== null && `±${amountText(spread)}`;
  const differencesCell = ({ differences }) =>
    differences.length > 0 && h("span.muted", differences.join("; "));
  const columns = [
    [title(noun), nameCell],
    [`Against ${debrief.against === "other" ? referenceLabel : referenceLabel.toLowerCase()}`, lossCell],
    ["Spread", spreadCell],
    ["What differs", differencesCell],
  ].filter(([, cell]) => segments.some(cell));
  const headings = columns.map(([label]) => label);
  const rows = segments.map((segment) => columns.map(([, cell]) => cell(segment)));
  const isSequence = domain.display.sequence;
  const namingLink = h(
    "span.screen-only",
    link(`Name the ${nouns}`, domain.href("contexts", { context: context.id })),
  );
  const carryOver =
    focus.length > 0 &&
    debrief.measure.additive &&
    ` A fix also counts what it costs in the ${nouns} after it.`;
  // A chain is judged by the timing of all its links together, so all its facts are shown without zooming.
  const allFacts = isSequence && segments.map((segment) => usualFactsTable(domain, review, segment));
  return h(
    "section.card",
    h(
      "div.spread-out",
      h("h2", `${title(noun)} by ${noun}`),
      domain.allowsCohortChanges && !isSequence && namingLink,
    ),
    columns.length > 1 && h("div.segment-table", table(headings, rows)),
    segments.some(({ loss }) => loss) &&
      muted("A grey figure could be noise. Bars are 90% ranges.", carryOver),
    isSequence && [h("div.all-facts", allFacts), muted(FACTS_EXPLANATION)],
  );
}
