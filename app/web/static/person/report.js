// A person's Report tab: what to work on, their scores, their progress, and the what-if.

import { intervalBar, scoreAxis, scoreLimits, timeline, unclamped } from "../charts/estimates.js";
import { extent } from "../charts/plot.js";
import { get, getAll } from "../core/api.js";
import { glossary } from "../core/domain.js";
import {
  actionButton,
  card,
  errorMessage,
  field,
  h,
  link,
  listItems,
  muted,
  notes,
  select,
  slot,
  tag,
  warning,
} from "../core/elements.js";
import { dateText, fixed, range, signed, timeText, title } from "../core/format.js";
import { currentRoute, redraw, updateRoute } from "../core/navigation.js";
import { printWhenLoaded } from "../core/print.js";
import { isPoorCorrelation, noModelCard, trustSummary } from "../views/models.js";
import { measuredNote } from "./debrief.js";
import { whatIf } from "./what-if.js";

const SHORT_WAIT_SECONDS = 2;
const LONG_WAIT_SECONDS = 30;
const TOO_LITTLE_DATA = 409;
const DETAILED_RECOMMENDATIONS = 3;
const TERMS = ["Subskill", "Score", "Percentile", "90% range", "Potential", "Gain", "Noise", "Context"];

export async function reportTab(domain, person, route) {
  if (domain.current_model === null) return noModelCard(domain);
  const skill = await get(person.path("skill"), { wait: SHORT_WAIT_SECONDS }).catch((error) => error);
  if (skill instanceof Error) {
    if (skill.status !== TOO_LITTLE_DATA) throw skill;
    const uploadLink = domain.allows("write") && link("Add files", domain.href("upload"));
    return card("No scores yet", h("p", domain.reword([skill.message])), uploadLink);
  }
  const [model, contexts] = await Promise.all([
    get(domain.path("models", skill.model)),
    getAll(domain.path("contexts")),
  ]);
  const [advice, prediction, experiment] = [slot(), slot(), slot()];

  function showContext(context) {
    const query = { context, model: skill.model };
    const ranked = get(person.path("recommendations"), query);
    const tryStep = (item) => experiment.firstChild?.tryStep?.(item); // The what-if may not have loaded yet.
    advice.load(async () => recommendations(domain, await ranked, skill, tryStep));
    prediction.load(async () => nextTrialText(domain, skill, await get(person.path("prediction"), query)));
    experiment.load(async () => {
      const [layout, { items }] = await Promise.all([get(domain.path("contexts", context)), ranked]);
      return whatIf(domain, person, skill, layout, items[0]);
    });
  }

  const modelled = contexts.filter((context) => context.modelled).map(({ id }) => id);
  const visited = Object.keys(person.contexts).filter((id) => modelled.includes(id));
  const context = [route.context, person.last_context, visited.at(-1), modelled[0]].find((id) =>
    modelled.includes(id),
  );
  const choices = modelled.map((id) => [id, visited.includes(id) ? id : `${id} (no ${domain.words.trials})`]);
  const contextMenu = select(choices, context, (chosen) => {
    updateRoute({ context: chosen, scores: null, zoom: null, fact: null });
    showContext(chosen);
  });
  if (context === undefined)
    advice.load(() => muted("The model knows none of the present contexts: train again."));
  else showContext(context);

  const controls = h(
    "div.row.screen-only",
    field("Context", contextMenu),
    actionButton("Print report", printWhenLoaded),
  );
  const subskills = Object.entries(skill.subskills);
  const measured = subskills.filter(([, part]) => part.measured).map(([name, part]) => [name, part.measured]);
  const scores = [
    overallScore(skill),
    subskillList(domain, skill, model),
    measuredNote(domain, measured),
    prediction,
  ];
  const progressSlot = slot(() => progress(domain, person, skill, model));
  const report = h(
    "div.report.printable",
    skill.stale &&
      warning(
        "These scores are out of date: newer data is still being fitted. They will update by themselves.",
      ),
    domain.reword(skill.notes).map((note) => warning(note)),
    trustSummary(domain, model, skill.notes),
    h("section.card.advice", h("div.spread-out", h("h2", "What to work on"), controls), advice),
    h("div.columns", card("Subskills", scores), card("Progress", progressSlot)),
    context !== undefined && card("What if", experiment),
    glossary(domain, [
      ...TERMS,
      ...new Set(subskills.flatMap(([name]) => evidenceOf(name, skill, model).terms)),
    ]),
    muted(`Subskill · model ${skill.model} of ${domain.id} · ${dateText(Date.now())}`),
  );
  if (skill.stale) redrawWhenFresh(person, report).catch((error) => report.prepend(errorMessage(error)));
  return report;
}

async function redrawWhenFresh(person, report) {
  let stale;
  do ({ stale } = await get(person.path("skill"), { wait: LONG_WAIT_SECONDS }));
  while (stale && report.isConnected);
  if (report.isConnected) redraw();
}

/**
 * Lists the subskills by the gain from reaching the expert's level. The first few are given in detail.
 */
function recommendations(domain, answer, skill, tryStep) {
  const { items } = answer;
  const remarks = domain.reword(answer.notes, skill.notes);
  if (items.length === 0) return notes(remarks);

  const limits = extent([0, ...items.flatMap(({ potential }) => [potential.low, potential.high])]);

  function detailed(item, index) {
    const { subskill, evidence, step, clear, segments } = item;
    const [potential, gain] = [item.potential, item.gain].map((estimate) => domain.gainText(estimate));
    const label = domain.subskillLabel(subskill);
    const segmentLine = ({ name, gain: part, differences }) => [
      h(
        "span",
        h("b", { title: name }, title(domain.shortSegmentName(name))),
        part !== null && h("small", ` ${gain.formatPart(part)}`),
      ),
      h("span", differences.join("; ")),
    ];
    const lines = segments
      .filter((segment) => segment.gain !== null || segment.differences.length > 0)
      .map(segmentLine);
    const tryButton = {
      onclick: () => tryStep(item),
      "aria-label": `Try it in the what-if: ${label.toLowerCase()}`,
    };
    return h(
      "li.recommendation",
      { class: clear ? index === 0 && "first" : "unclear" },
      h(
        "div.spread-out",
        h("h3", `${index + 1}. ${label}`),
        evidence === "inferred" && tag("Inferred", "caution"),
      ),
      h("p.muted.screen-only", domain.subskills[subskill]?.description),
      h("p", h("strong.figure", potential.amount), ` ${potential.effect}`),
      intervalBar(item.potential, { limits, marks: [0], faint: !clear }),
      muted(`90% range ${potential.interval}, on reaching the expert’s score of ${fixed(item.expert_score)}`),
      h(
        "p.step",
        `One step, from ${fixed(step.current)} to ${fixed(step.counterfactual)}`,
        step.counterfactual > item.expert_score + 0.5 ? ", past the expert: " : ": ",
        [h("b", gain.amount), item.gain.value < 0 && " worse", h("small", ` (${gain.interval}) `)],
        !clear && tag("Could be noise", "caution"),
      ),
      h("ul.phrases", listItems(lines)),
      h("button.quiet.screen-only", tryButton, "Try it in the what-if"),
    );
  }

  function brief(item) {
    const { amount, interval } = domain.gainText(item.potential);
    const [direction, caveat] = [
      item.potential.value < 0 ? " worse" : "",
      item.clear ? "" : ", could be noise",
    ];
    return `${domain.subskillLabel(item.subskill).toLowerCase()}, ${amount}${direction} (${interval}${caveat})`;
  }

  const hasClearItem = items.some(({ clear }) => clear);
  const rest = items.slice(DETAILED_RECOMMENDATIONS);
  return [
    // When nothing stands out from noise, the coach has to read that before the ranking.
    !hasClearItem && notes(remarks),
    h("ol.recommendations", items.slice(0, DETAILED_RECOMMENDATIONS).map(detailed)),
    muted(
      `They are ranked by potential, at ${domain.situationText(answer)}. `,
      hasClearItem && remarks.length > 0 && `${remarks.join(" ")} `,
      rest.length > 0 && `Further down: ${rest.map(brief).join("; ")}. `,
    ),
  ];
}

function overallScore({ percentile, cohort_rank: rank }) {
  if (percentile === null) return muted("There is no overall percentile: the note above says why.");
  const estimate = unclamped(percentile);
  const limits = scoreLimits([estimate]);
  const rankText =
    rank > 97 ? "Ahead of nearly all" : rank < 3 ? "Behind nearly all" : `Ahead of about ${fixed(rank)}%`;
  return h(
    "div.overall-score",
    h("p", h("strong.figure", fixed(estimate.value)), ` ${estimate.beyond || "percentile"}`),
    h("div", intervalBar(estimate, { limits }), scoreAxis(limits, { 0: "Novice", 100: "Expert" })),
    muted(
      `90% range: ${range(estimate)}, where the novice is 0 and the expert 100. `,
      rank !== null && `${rankText} of their cohort.`,
    ),
  );
}

function subskillList(domain, skill, model) {
  const limits = scoreLimits(Object.values(skill.subskills).map(({ score }) => score));
  function row([name, { score, evidence }]) {
    const { text, kind } = evidenceOf(name, skill, model);
    return [
      h("div", h("b", domain.subskillLabel(name)), " ", tag(text, kind)),
      score ? intervalBar(score, { limits, faint: evidence === "inferred" }) : h("span"),
      h("span.number", score ? [h("b", fixed(score.value)), h("small", range(score))] : "–"),
      muted(domain.subskills[name]?.description),
    ];
  }
  const header = [
    muted(`From ${domain.countTrials(skill.trials)}`),
    scoreAxis(limits),
    h("small.number", "90% range"),
  ];
  return h("ul.subskills", listItems([header, ...Object.entries(skill.subskills).map(row)]));
}

/**
 * Returns the `text` and `kind` of the tag that says whether a subskill's score is observed or inferred,
 * and the glossary `terms` that explain the tag.
 */
function evidenceOf(name, skill, { report }) {
  const { evidence } = skill.subskills[name];
  const { seen_in_trials: isSeenInTrials, reliability } = report.subskills[name];
  const terms = [title(evidence)];
  if (evidence !== "observed")
    return { text: terms[0], kind: evidence === "inferred" ? "caution" : "plain", terms };
  if (!isSeenInTrials) return { text: "Observed in drills", kind: "good", terms };
  if (!isPoorCorrelation(reliability)) return { text: "Observed", kind: "good", terms };
  return { text: "Observed, unreliable", kind: "caution", terms: [...terms, "Unreliable"] };
}

function nextTrialText(domain, skill, prediction) {
  const { performance } = prediction;
  const format = (value) => domain.performanceText(value);
  const estimate = [
    h("b", format(performance.value)),
    h("span.muted", ` (90% range ${range(performance, format)})`),
  ];
  return [
    h("p", `Next ${domain.measure.label} at ${domain.situationText(prediction)}: about `, estimate),
    notes(domain.reword(prediction.notes, skill.notes)),
  ];
}

/** Draws every score over time, and says whether its change between two outings exceeds noise. */
async function progress(domain, person, skill, model) {
  const { trial: noun } = domain.words;
  const [points, given] = await Promise.all([
    getAll(person.path("history"), { model: skill.model }),
    getAll(person.path("lessons")),
  ]);
  if (points.length === 0) return muted(`Progress starts with the first ${noun} that the model can use.`);

  // A point uses only what was recorded by then. Where today's scores differ, the lines continue to them.
  const scores = Object.fromEntries(
    Object.entries(skill.subskills).map(([name, { score }]) => [name, score]),
  );
  const today = { percentile: skill.percentile, scores };
  const asShown = (point) =>
    String(
      [unclamped(point.percentile), ...Object.values(point.scores)].map((one) => one && fixed(one.value)),
    );
  const hasMovedSince = asShown(today) !== asShown(points.at(-1));
  const times = points.map((point) => point.recorded_at);
  // A lesson is drawn between the last trial before it and the next.
  const lessons = given.map(({ given_at: time, items }) => ({
    index: times.findLastIndex((each) => Date.parse(each) <= Date.parse(time)) + 0.5,
    text: `Lesson of ${dateText(time)}: ${items.map(({ segment }) => title(segment)).join(", ")}`,
  }));
  const charts = (marked, change) =>
    timelines(domain, skill, model, hasMovedSince ? [...points, today] : points, { marked, lessons }, change);
  const caption = muted(
    `${[...new Set([times[0], times.at(-1)].map(dateText))].join(" to ")}. `,
    `Each point rests on up to ${domain.countTrials(domain.window)}, so a line lags behind a real change, `,
    "and also moves as its estimate grows surer. The figures allow for both, so judge by those. ",
    lessons.length > 0 && ["Each dashed line is a ", link("lesson", person.href("lessons")), ". "],
    hasMovedSince &&
      `The lines end on today’s scores, which also use what came after the last ${noun}, such as drill results.`,
  );
  const outingEnds = [...points.keys()].filter((index) => points[index].outing !== points[index + 1]?.outing);
  if (outingEnds.length < 2) {
    const explanation = ` These lines move mostly because each ${noun} makes the estimate surer.`;
    return [
      h("p", h("b", "One outing is too little to show progress."), explanation),
      charts([], null),
      caption,
    ];
  }

  // By default it starts from the first outing with enough trials behind it, or hardly any change would show.
  const enough = Math.min(domain.window, Math.floor(points.length / 2));
  const defaults = {
    from: outingEnds.slice(0, -1).find((index) => index + 1 >= enough) ?? outingEnds.at(-2),
    to: outingEnds.at(-1),
  };
  const chosen = (side) =>
    outingEnds.find((index) => times[index] === currentRoute()[side]) ?? defaults[side];
  async function compare() {
    const marked = [chosen("from"), chosen("to")].sort((a, b) => a - b);
    const [before, after] = marked.map((index) => times[index]);
    if (before === after) return [charts(marked, null), muted("Choose two different outings.")];
    const change = await get(person.path("change"), { before, after, model: skill.model }).catch(
      (error) => error,
    );
    if (change instanceof Error) return [errorMessage(change), charts(marked, null)];
    return [changeSummary(domain, change, before, after), charts(marked, change)];
  }
  const comparison = slot(compare);
  const choices = outingEnds.map((index) => [times[index], timeText(times[index])]);
  function outingMenu(side) {
    const onchoose = (time) => {
      updateRoute({ [side]: time });
      comparison.load(compare);
    };
    return field(title(side), select(choices, times[chosen(side)], onchoose));
  }
  return [h("div.row.screen-only", outingMenu("from"), outingMenu("to")), comparison, caption];
}

function timelines(domain, skill, { report }, points, marks, change) {
  const sharedLimits = scoreLimits(points.flatMap(({ scores }) => Object.values(scores)));
  function figure(label, estimates, limits, remark, kind) {
    if (!estimates.every(Boolean)) return null;
    const description = `${label}: from ${fixed(estimates[0].value)} to ${fixed(estimates.at(-1).value)}`;
    return h(
      "figure",
      { class: kind },
      h("figcaption", h("b", label), remark),
      timeline(estimates, limits, marks, description),
    );
  }
  function subskillFigure(name) {
    // An inferred score, or one that only drills measure, gets no figure for its change unless that is clear.
    const isInferred = skill.subskills[name].evidence === "inferred";
    const caveat = isInferred ? "inferred" : !report.subskills[name].seen_in_trials && "drills only";
    const remark =
      caveat && !change?.scores[name]?.changed ? h("small", caveat) : changeText(change?.scores[name]);
    const estimates = points.map(({ scores }) => scores[name]);
    return figure(domain.subskillLabel(name), estimates, sharedLimits, remark, isInferred && "faint");
  }
  const percentiles = points.map(({ percentile }) => unclamped(percentile));
  const overall = figure(
    "Percentile",
    percentiles,
    scoreLimits(percentiles),
    changeText(change?.percentile),
    "overall",
  );
  return h("div.timelines", overall, Object.keys(points[0].scores).map(subskillFigure));
}

function changeText(change) {
  if (!change) return null;
  const text = `${signed(change.value)} (${range(change, signed)})`;
  if (!change.changed) return h("small", text);
  return change.value > 0 ? h("small.better", `▲ ${text}`) : h("small.worse", `▼ ${text}`);
}

function changeSummary(domain, change, before, after) {
  const moved = [["percentile", change.percentile], ...Object.entries(change.scores)]
    .filter(([, estimate]) => estimate?.changed)
    .map(([name, { value }]) => `${domain.subskillLabel(name).toLowerCase()} ${value > 0 ? "rose" : "fell"}`);
  const finding = moved.length > 0 ? `More than noise: ${moved.join(", ")}.` : "No change exceeds noise.";
  const basis =
    ` This compares ${domain.countTrials(change.trials_before)} up to ${dateText(before)} ` +
    `with ${domain.countTrials(change.trials_after)} since, up to ${dateText(after)}. `;
  return h("p", h("b", finding), h("span.muted", basis, domain.reword(change.notes).join(" ")));
}
