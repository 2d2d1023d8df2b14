// What a model's own checks say of it. That goes wherever its scores go, and onto paper.

import { h } from "../core/dom.js";
import { count, fixed } from "../core/format.js";
import { link, tag } from "../core/parts.js";

const GRADES = [
  { least: 0.8, word: "Well", kind: "good" },
  { least: 0.5, word: "Fairly well", kind: "plain" },
  { least: -Infinity, word: "Poorly", kind: "caution" },
];

const gradeOf = (correlation) => GRADES.find(({ least }) => correlation >= least);

export const isPoor = (correlation) => correlation != null && gradeOf(correlation) === GRADES.at(-1);

export function grade(correlation) {
  if (correlation === null) return h("span.muted", "Not checked");
  const { word, kind } = gradeOf(correlation);
  return [tag(word, kind), ` ${fixed(correlation, 2)}`];
}

/** Notes that are `shown` nearby already are left out. */
export function trust(domain, { model, report }, shown = []) {
  const rank = report.rank_correlation.model;
  const ranks =
    rank === undefined
      ? "Whether it ranks people rightly could not be checked."
      : `Tested on people left out of training, it ranked them ${gradeOf(rank).word.toLowerCase()} (${fixed(rank, 2)}, where 1 is perfect).`;
  return h(
    "p.trust",
    { class: (rank === undefined || isPoor(rank) || report.notes.length > 0) && "notes" },
    h("b", "How far to trust this: "),
    [
      `Model ${model} learned from ${count(report.participants, "participant")}.`,
      ranks,
      ...domain.plain(report.notes, shown),
      "",
    ].join(" "),
    !domain.own && h("span.screen-only", link("Read its report", domain.href("model", { model }))),
  );
}
