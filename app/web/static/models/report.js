// A model's held-out report, in plain words.

import { h } from "../core/dom.js";
import { count, fixed, spaced, title } from "../core/format.js";
import { card, muted, notes, table, tag } from "../core/parts.js";
import { grade } from "./trust.js";

const METHODS = {
  context_mean: "the cohort’s average",
  shrunk_mean: "the person’s own average",
  linear_regression: "a linear regression",
};
const COLUMNS = ["Subskill", "Shown by", "Repeats", "Agrees with drills", "Metrics"];
const LEVEL = 0.02; // errors within this share of each other are called the same

export function modelReport(domain, { report, references }) {
  const { trial, trials } = domain.words;
  const findings = [
    foretelling(domain, report),
    ranking(domain, report),
    forecast(domain, report),
    coverage(domain, report),
  ].filter(Boolean);
  const row = ([name, part]) => [
    title(domain.subskill(name)),
    part.metrics.length === 0 ? tag("Unmeasured") : part.seen_in_trials ? title(trials) : "Drills only",
    grade(part.reliability),
    grade(part.seen_in_trials ? part.drill_agreement : null),
    h("span.muted", part.metrics.map(spaced).join(", ")),
  ];
  return [
    card(
      "How far to trust it",
      h(
        "p",
        `It learned from ${count(report.trials, trial)} by ${count(report.participants, "participant")} `,
        `at ${report.contexts.join(", ")}. Each check below is on people who were left out of training.`,
      ),
      notes(domain.plain(report.notes)),
      h(
        "ul.findings",
        findings.map(([question, answer]) => h("li", h("h3", question), h("p", answer))),
      ),
    ),
    card(
      "Each subskill",
      h("div.labelled", table(COLUMNS, Object.entries(report.subskills).map(row))),
      muted(
        `A score repeats if a person’s earlier and later ${trials} give the same one. `,
        "The figures are correlations: 1 is perfect, and 0 is no better than chance.",
      ),
    ),
    card("References", ends(domain, references)),
  ];
}

function foretelling({ measure }, { forecast: { model, duration, best_metric: metric } = {} }) {
  if (model === undefined) return null;
  const rival = (name, value) => value !== undefined && ` ${name} alone scores ${fixed(value, 2)}.`;
  return [
    `Does it foretell a person’s ${measure.label}?`,
    [
      grade(model),
      `. That is how well it orders people without seeing any ${measure.label} of theirs, where 1 is perfect.`,
      rival("Duration", duration),
      rival("The best single metric", metric),
    ],
  ];
}

function ranking({ words, measure }, { rank_correlation: { model, median_performance: plain } }) {
  if (model === undefined) return null;
  const rival = plain !== undefined && ` Their median ${measure.label} alone scores ${fixed(plain, 2)}.`;
  return [
    "Does it rank people rightly?",
    [
      grade(model),
      `. That is how well its order matches their later ${words.trials}, where 1 is perfect.`,
      rival,
    ],
  ];
}

function forecast({ words }, { rmse: { model, ...others } }) {
  if (model === undefined) return null;
  const against = ([method, error]) => {
    const saved = 1 - model / error;
    const size = `${fixed(100 * Math.abs(saved))}% ${saved > 0 ? "closer than" : "further off than"}`;
    return `${Math.abs(saved) < LEVEL ? "level with" : size} ${METHODS[method] ?? spaced(method)}`;
  };
  return [
    `Does it foresee a person’s ${words.trials}?`,
    `Its forecasts are ${Object.entries(others).map(against).join("; ")}.`,
  ];
}

function coverage({ words }, { performance_coverage: share }) {
  if (share === null) return null;
  return [
    "Are its ranges honest?",
    `${fixed(100 * share)}% of later ${words.trials} fell inside the 90% range that it gave for them. ` +
      "The ranges that you see have since been adjusted toward 90%.",
  ];
}

function ends(domain, { experts, novices, gap }) {
  const apart = ([context, size]) => `${domain.metricText(domain.performance.metric, size)} at ${context}`;
  const gaps = Object.entries(gap).map(apart);
  return [
    h("p", h("b", "Expert (100): "), experts.join(", ") || "nobody in this domain"),
    h("p", h("b", "Novice (0): "), novices.join(", ") || "nobody in this domain"),
    gaps.length > 0 && muted(`The experts are ahead in ${domain.measure.label} by ${gaps.join(", ")}.`),
  ];
}
