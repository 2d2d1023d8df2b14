// Everyone in a domain, with their scores.

import { all, download, get } from "../core/api.js";
import { isSimulatedPerson } from "../core/domain.js";
import { fill, h } from "../core/dom.js";
import { count, title } from "../core/format.js";
import { action, field, heading, muted, notes, problem, select } from "../core/parts.js";
import { terms } from "../core/terms.js";
import { trust } from "../models/trust.js";
import { nextStep } from "./next-step.js";
import { cohortTable, isWaiting } from "./table.js";

const POLL = 2000;

const groupOf = ({ skill }) => skill?.group ?? null;

export async function cohortView(domain) {
  const model = domain.current_model !== null && (await get(domain.path("models", "current")));
  let people = await all(domain.path("participants"));
  const named = (measured) =>
    Object.entries(model ? model.report.subskills : {})
      .filter(([, { metrics }]) => metrics.length > 0 === measured)
      .map(([name]) => name);
  const [subskills, unmeasured] = [named(true), named(false)];
  const list = h("div.cohort.labelled");

  const measures = [
    ...(model ? [["Percentile", ({ skill }) => skill?.percentile?.position]] : []),
    ["Name", null],
    ...subskills.map((name) => [
      title(domain.subskill(name)),
      ({ skill }) => skill?.subskills[name]?.score?.value,
    ]),
  ];
  const measure = select(
    measures.map(([label], index) => [index, label]),
    0,
    draw,
  );
  const direction = select(
    [
      [-1, "Best first"],
      [1, "Weakest first"],
    ],
    -1,
    draw,
  );
  const directionField = field("Order", direction);
  const search = h("input", { type: "search", oninput: draw });

  function sorted(found) {
    const [, valueOf] = measures[measure.value];
    const byName = found.toSorted((a, b) => a.id.localeCompare(b.id, undefined, { numeric: true }));
    directionField.hidden = !valueOf;
    if (!valueOf) return byName;
    // Either way, those with no score come last: nothing says that they are weak.
    const key = (person) => (valueOf(person) ?? direction.value * Infinity) * direction.value;
    return byName.sort((a, b) => key(a) - key(b) || 0);
  }

  function draw() {
    const found = people.filter(({ id }) => id.toLowerCase().includes(search.value.trim().toLowerCase()));
    if (found.length === 0) return fill(list, muted("Nobody has that in their name."));
    const columns = { subskills, percentile: people.some(({ skill }) => skill?.percentile) };
    const tableOf = (members) => cohortTable(domain, model, sorted(members), columns);
    if (new Set(people.map(groupOf).filter(Boolean)).size < 2) return fill(list, tableOf(found));
    const groups = [...Map.groupBy(found, groupOf)].sort(([a], [b]) => !a - !b);
    return fill(
      list,
      notes([
        "These groups share no person and no drill, so their scores cannot be compared. " +
          "To link two, have a few people from each record in the other’s context, or take the same drills.",
      ]),
      groups.map(([group, members]) => [
        h("h3", group ? `Group ${group}` : "In no group yet"),
        tableOf(members),
      ]),
    );
  }

  async function followFits() {
    while (model && people.some((person) => isWaiting(model, person))) {
      await new Promise((resolve) => setTimeout(resolve, POLL));
      if (!list.isConnected) return;
      const before = JSON.stringify(people);
      people = await all(domain.path("participants"));
      if (JSON.stringify(people) !== before) draw();
    }
  }

  const lead = model ? trust(domain, model) : await nextStep(domain);
  draw();
  followFits().catch((error) => list.prepend(problem(error)));
  const facts = muted(`${count(people.length, "participant")} · ${count(domain.trials, domain.words.trial)}`);
  const controls = h(
    "div.spread-out.screen-only",
    h("div.row", field("Find", search), field("Sort by", measure), directionField),
    downloads(domain, model),
  );
  const key =
    model &&
    muted(
      "Each score has its 90% range in brackets. Where two ranges overlap much, the order could be either way.",
      unmeasured.length > 0 &&
        ` Unmeasured in this cohort: ${unmeasured.map((name) => domain.subskill(name).toLowerCase()).join(", ")}.`,
    );
  return [
    heading(domain.id, domain.simulated || people.some(({ id }) => isSimulatedPerson(id)), facts),
    lead,
    people.length > 0 && h("section.card", controls, key, list),
    model &&
      terms(domain, [
        "Percentile",
        "Subskill",
        "Score",
        "90% range",
        "Inferred",
        "Unmeasured",
        "Unusual data",
      ]),
  ];
}

function downloads(domain, model) {
  const sheet = (table, what) =>
    action(
      `Download ${what}`,
      () => download(`${domain.id}-${table}.csv`, domain.path(table), { format: "csv" }),
      { class: "quiet" },
    );
  return h("div.row", model && sheet("cohort", "scores"), sheet("trials", domain.words.trials));
}
