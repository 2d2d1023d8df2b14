// The report's what-if: a slider for each subskill's score, and the trial that the model predicts for them.
// The route's `scores` holds the sliders that were moved, as a query.

import { difference } from "../charts/traces.js";
import { request } from "../core/api.js";
import { fill, h, muted, notes, slot, tag } from "../core/elements.js";
import { fixed, title } from "../core/format.js";
import { conditionFields } from "../core/forms.js";
import { currentRoute, parseQuery, updateRoute } from "../core/navigation.js";
import { PairCharts } from "./comparison.js";

const [MIN_SCORE, MAX_SCORE] = [-25, 125]; // the API's bounds
const LABELS = { before: "Now", after: "What if" };

/**
 * Builds the what-if, which opens on the route's scores, or else on the step of `firstRecommendation`.
 * Its method `tryStep(recommendation)` moves the sliders to another recommendation's step.
 */
export function whatIf(domain, person, skill, context, firstRecommendation) {
  const sliders = Object.entries(skill.subskills).map(
    ([name, part]) => new ScoreSlider(name, domain.subskillLabel(name), part, update),
  );
  const charts = new PairCharts(domain, context);
  const conditions = conditionFields(domain, {}, "Their latest");
  const [summary, remarks, metrics, segmentsTitle, caveat] = [
    slot(),
    h("div"),
    h("div.measured"),
    h("h3"),
    muted(),
  ];
  const targets = () =>
    sliders.filter(({ target }) => target !== null).map(({ name, target }) => [name, target]);
  const saveInRoute = () => updateRoute({ scores: String(new URLSearchParams(targets())) || "unchanged" });
  let isOutdated = false;
  summary.ariaLive = "polite";

  // One request runs at a time, so a drag is answered as fast as the server can, and ends on its last value.
  function update() {
    isOutdated = summary.ariaBusy === "true";
    if (!isOutdated) summary.load(draw).then(() => isOutdated && update());
  }

  async function draw() {
    const changes = Object.fromEntries(targets().map(([name, to]) => [name, { to }]));
    const body = { context: context.id, model: skill.model, changes };
    if (Object.keys(conditions.changes()).length > 0) body.conditions = conditions.changes();
    const answer = await request("POST", person.path("counterfactuals"), { body }).catch((error) => {
      charts.show(null);
      for (const part of [remarks, metrics, segmentsTitle, caveat]) fill(part);
      throw error;
    });
    const { axis, segments, current: before, counterfactual: after } = answer;
    const { segment } = domain.words;
    const isAdditive = segments[0].gain !== null;
    const runningGap = isAdditive && before.time ? difference(before.time, after.time) : null;
    charts.show({
      axis,
      segments,
      before,
      after,
      runningGap,
      labels: LABELS,
      ownSide: "before",
      isWhatIf: true,
    });
    fill(remarks, notes(domain.reword(answer.notes, skill.notes)));
    fill(segmentsTitle, isAdditive ? `Gain by ${segment}` : `By ${segment}`);
    fill(
      caveat,
      isAdditive && `These add up to the total. One ${segment}’s share is less sure than the total is.`,
    );
    fill(metrics, metricChanges(domain, answer));
    return Object.keys(changes).length > 0
      ? gainHeadline(domain, answer)
      : muted("Move a slider to see what would change.");
  }

  /** Moves the sliders to `scores`, by subskill, and the others back to the person's own. */
  function setScores(scores) {
    for (const slider of sliders) slider.move(Number(scores[slider.name]));
    update();
  }

  function chooseScores(scores) {
    setScores(scores);
    saveInRoute();
  }

  const scoresOf = (recommendation) =>
    recommendation ? { [recommendation.subskill]: recommendation.step.counterfactual } : {};
  const conditionControls = [h("summary", "In other conditions"), h("div.row.fields", conditions.elements)];
  const controls = h(
    "div.controls",
    { onchange: saveInRoute },
    summary,
    sliders.map(({ element }) => element),
    h("button.quiet.screen-only", { onclick: () => chooseScores({}) }, "Reset the sliders"),
    domain.hasConditions && h("details.screen-only", { onchange: update }, conditionControls),
    remarks,
  );
  const panels = h(
    "div.panels",
    controls,
    charts.overview,
    h("div", segmentsTitle, charts.bySegment, caveat),
  );
  const element = h("div.what-if", panels, metrics, charts.zoomControls, charts.traces, charts.facts);
  element.tryStep = (recommendation) => {
    chooseScores(scoresOf(recommendation));
    sliders.find(({ name }) => name === recommendation.subskill).input.focus({ preventScroll: true });
    element.closest("section").scrollIntoView();
  };
  const { scores } = currentRoute();
  setScores(scores ? parseQuery(scores) : scoresOf(firstRecommendation));
  return element;
}

class ScoreSlider {
  /** The score to ask the what-if for, or null while the slider stands at the person's own. */
  target = null;
  #readout = h("span.number");

  constructor(name, label, { score, evidence }, onmove) {
    this.name = name;
    this.current = score && Math.round(score.value);
    const oninput = () => {
      this.move(this.input.valueAsNumber);
      onmove();
    };
    const bounds = { min: Math.min(MIN_SCORE, this.current), max: Math.max(MAX_SCORE, this.current) };
    this.input = h("input", { type: "range", ...bounds, disabled: !score, "aria-label": label, oninput });
    const caption = h("span", label, evidence === "inferred" && [" ", tag("Inferred", "caution")]);
    this.element = h("label.slider", caption, this.#readout, this.input);
  }

  /** Moves the slider to `score`, or back to the person's own score if `score` is NaN. */
  move(score) {
    const { current, input } = this;
    const isMoved = current !== null && Number.isFinite(score) && score !== current;
    this.target = isMoved ? score : null;
    input.value = this.target ?? current ?? input.min;
    fill(
      this.#readout,
      current === null ? "unmeasured" : fixed(current),
      isMoved && h("b", ` → ${fixed(score)}`),
    );
    this.element.classList.toggle("moved", isMoved);
  }
}

/** Lists the present and predicted values of the metrics of each subskill that the what-if changed. */
function metricChanges(domain, { scores, metrics }) {
  function entry(name) {
    const { current: before, counterfactual: after } = metrics[name];
    const text = [
      `${title(name)} ${domain.metricText(name, before, after)} → `,
      h("b", domain.metricText(name, after, before)),
    ];
    return h("span", { title: domain.metrics[name]?.description }, text);
  }
  const names = Object.keys(scores).flatMap((subskill) => domain.subskills[subskill]?.metrics ?? []);
  const entries = names.filter((name) => Object.hasOwn(metrics, name)).map(entry);
  return entries.length > 0 && [h("h3", "What would be measured"), entries];
}

function gainHeadline(domain, answer) {
  const { gain, clear } = answer;
  // An interval of "0 to 0" means that the model makes no claim, but it would read as certainty of no gain.
  if (gain.low === 0 && gain.high === 0) return h("p", h("strong.figure.muted", "No gain claimed"));
  const { amount, effect, interval } = domain.gainText(gain);
  return [
    h("p", h("strong.figure", { class: clear ? gain.value < 0 && "worse" : "muted" }, amount), ` ${effect}`),
    muted(
      `90% range ${interval}, at ${domain.situationText(answer)}. `,
      !clear && tag("Could be noise", "caution"),
    ),
  ];
}
