// Where a person stands: overall, in each subskill, and in their next trial.

import { intervalBar, scoreAxis, scoreLimits } from "../charts/interval.js";
import { situation } from "../core/conditions.js";
import { h } from "../core/dom.js";
import { count, fixed, range, title } from "../core/format.js";
import { muted, notes, tag } from "../core/parts.js";
import { isPoor } from "../models/trust.js";

/** The percentile as it is shown. Past a reference it is the unclamped position, since "0 (0 to 0)" passes for certainty. */
export function placing({ position, position_low: low, position_high: high }) {
  const beyond =
    Math.round(position) > 100 ? "beyond the expert" : Math.round(position) < 0 && "below the novice";
  return { value: position, low, high, beyond };
}

const place = (rank) =>
  rank > 97 ? "Ahead of nearly all" : rank < 3 ? "Behind nearly all" : `Ahead of about ${fixed(rank)}%`;

export function overall({ percentile, cohort_rank: rank }) {
  if (percentile === null) return muted("There is no overall percentile: the note above says why.");
  const shown = placing(percentile);
  const limits = scoreLimits([shown]);
  return h(
    "div.overall-score",
    h("p", h("strong.figure", fixed(shown.value)), shown.beyond ? ` ${shown.beyond}` : " percentile"),
    h("div", intervalBar(shown, { limits }), scoreAxis(limits, { 0: "Novice", 100: "Expert" })),
    muted(
      `90% range: ${range(shown)}, where the novice is 0 and the expert 100. `,
      rank !== null && `${place(rank)} of their cohort.`,
    ),
  );
}

export function subskills(domain, skill, model) {
  const evidenceTag = ({ text, kind }) => tag(text, kind);
  const limits = scoreLimits(Object.values(skill.subskills).map(({ score }) => score));
  const row = ([name, { score, evidence }]) =>
    h(
      "li",
      h("div", h("b", title(domain.subskill(name))), " ", evidenceTag(evidenceOf(name, skill, model))),
      score ? intervalBar(score, { limits, faint: evidence === "inferred" }) : h("span"),
      h("span.number", score ? [h("b", fixed(score.value)), h("small", range(score))] : "–"),
      muted(domain.subskills[name]?.description),
    );
  const basis = muted(`From ${count(skill.trials, domain.words.trial)}`);
  return h(
    "ul.subskills",
    h("li", basis, scoreAxis(limits), h("small.number", "90% range")),
    Object.entries(skill.subskills).map(row),
  );
}

/** What a score rests on: a tag's `text` and `kind`, and the `terms` that explain it. */
export function evidenceOf(name, skill, { report }) {
  const { evidence } = skill.subskills[name];
  const { seen_in_trials: seenInTrials, reliability } = report.subskills[name];
  const terms = [title(evidence)];
  if (evidence !== "observed")
    return { text: terms[0], kind: evidence === "inferred" ? "caution" : "plain", terms };
  if (!seenInTrials) return { text: "Observed in drills", kind: "good", terms };
  if (isPoor(reliability))
    return { text: "Observed, unreliable", kind: "caution", terms: [...terms, "Unreliable"] };
  return { text: "Observed", kind: "good", terms };
}

export function expectation(domain, skill, answer) {
  const { performance, notes: remarks } = answer;
  const show = (value) => domain.metricText(domain.performance.metric, value);
  return [
    h(
      "p",
      `Next ${domain.measure.label} at ${situation(domain, answer)}: about `,
      h("b", show(performance.value)),
      h("span.muted", ` (90% range ${range(performance, show)})`),
    ),
    notes(domain.plain(remarks, skill.notes)),
  ];
}
