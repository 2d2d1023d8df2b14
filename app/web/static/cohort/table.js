// A row a person, with every score and its range. On a phone each row becomes a small grid.

import { intervalBar, scoreLimits } from "../charts/interval.js";
import { h } from "../core/dom.js";
import { count, day, fixed, range, title } from "../core/format.js";
import { link, table, tag } from "../core/parts.js";
import { placing } from "../person/skill.js";

/** A fit is on its way. None comes for someone whose trials are all in contexts that the model does not know. */
export const isWaiting = (model, { skill, contexts }) =>
  skill ? skill.stale : model.contexts.some((id) => Object.hasOwn(contexts, id));

/** `columns` says whether there is a `percentile`, and which `subskills` have scores. */
export function cohortTable(domain, model, people, columns) {
  const parts = people.flatMap(({ skill }) => Object.values(skill?.subskills ?? {}));
  const limits = scoreLimits(parts.map(({ score }) => score));
  const labels = [
    columns.percentile && "Percentile",
    ...columns.subskills.map((name) => title(domain.subskill(name))),
  ].filter(Boolean);

  function score(part) {
    if (!part?.score) return "–";
    const faint = part.evidence === "inferred";
    return [
      h("b", { class: faint && "muted" }, fixed(part.score.value)),
      h("small", ` (${range(part.score)}) `),
      faint && tag("Inferred", "caution"),
      intervalBar(part.score, { limits, marks: [0, 100], faint }),
    ];
  }

  const placed = people
    .filter(({ skill }) => skill?.percentile)
    .map(({ skill }) => placing(skill.percentile));
  const overallLimits = scoreLimits(placed);
  function overall(percentile) {
    if (!percentile) return "–";
    const shown = placing(percentile);
    return [
      h("b", fixed(shown.value)),
      h("small", ` (${range(shown)}) `),
      shown.beyond && tag(title(shown.beyond)),
      intervalBar(shown, { limits: overallLimits, marks: [0, 100] }),
    ];
  }

  function row(person) {
    const { id, skill, trials, last_recorded_at: latest } = person;
    const scores = [
      columns.percentile && overall(skill?.percentile),
      ...columns.subskills.map((name) => score(skill?.subskills[name])),
    ];
    const who = [
      link(id, domain.href("person", { participant: id })),
      model && (isWaiting(model, person) ? tag("Updating") : !skill && tag("No scores yet")),
      skill?.unusual && tag("Unusual data", "caution"),
      h("small", count(trials, domain.words.trial), latest && ` · ${day(latest)}`),
    ];
    return [who, ...scores.filter(Boolean)];
  }

  return table(["Participant", ...labels], people.map(row));
}
