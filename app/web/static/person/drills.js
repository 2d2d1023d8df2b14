// Results of drills and tests, in the units that the rest of the page shows.

import { all, get, request } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { fixed, moment, range, title } from "../core/format.js";
import { action, card, field, muted, outcomeOf, readOnly, select, slot, table } from "../core/parts.js";
import { typedMetric } from "../core/typed.js";

const WAIT = 5; // seconds, for a fit
const EARLIEST_YEAR = 1900;

export function drillsTab(domain, person) {
  if (Object.keys(domain.metrics).length === 0) return muted("This domain declares no metric to enter.");
  const [list, form] = [slot(), h("form.row.fields")];
  const outcome = outcomeOf(form);
  const refresh = () => {
    fill(outcome);
    return list.load(() => results(domain, person, refresh));
  };
  refresh();
  return [
    card(
      "Enter a result",
      domain.allows("write") ? entry(domain, person, { form, outcome, refresh }) : readOnly("enter results"),
    ),
    card("Results so far", list),
  ];
}

const subskillOf = (domain, metric) =>
  Object.keys(domain.subskills).find((name) => domain.subskills[name].metrics.includes(metric));

function entry(domain, person, { form, outcome, refresh }) {
  const hint = muted();
  const describe = (name) => {
    const { description, better } = domain.metrics[name];
    const shows = subskillOf(domain, name);
    hint.textContent = [
      description,
      better.near === undefined
        ? `${title(better)} is better.`
        : `It is best near ${domain.exactText(name, better.near)}.`,
      shows ? `It belongs to ${domain.subskill(shows).toLowerCase()}.` : "No subskill uses it.",
    ].join(" ");
  };
  const choices = Object.entries(domain.metrics)
    .toSorted(
      ([a, first], [b, second]) =>
        second.drill - first.drill || !subskillOf(domain, a) - !subskillOf(domain, b),
    )
    .map(([name]) => [name, domain.metric(name).unit])
    .map(([name, unit]) => [name, unit ? `${title(name)} (${unit})` : title(name)]);
  const metric = select(choices, choices[0][0], describe);
  const value = h("input", { inputmode: "decimal", size: 8 });
  const when = h("input", { type: "datetime-local" });
  describe(metric.value);

  async function save() {
    fill(outcome);
    const name = metric.value;
    const body = { values: { [name]: typedMetric(domain, name, value.value) }, measured_at: pastTime(when) };
    const before = await freshSkill(domain, person);
    await request("POST", person.path("metrics"), { body });
    value.value = "";
    await refresh();
    fill(outcome, "Saved. ", await effect(domain, name, before, await freshSkill(domain, person)));
  }

  const fields = [
    field("Drill or test", metric),
    field("Result", value),
    field("When (now, if empty)", when),
  ];
  return [fill(form, fields, action("Save result", save, { class: "primary" })), hint, outcome];
}

function pastTime(input) {
  if (input.validity.badInput) throw new Error("Complete the date and time, or clear them.");
  if (!input.value) return undefined;
  const time = new Date(input.value);
  if (!(time <= Date.now())) throw new Error("That date is in the future: check the year and the month.");
  if (time.getFullYear() < EARLIEST_YEAR) throw new Error("Write the year with all four digits.");
  return time.toISOString();
}

/** The person's skill once it is up to date, if there is one to be had. A result is saved either way. */
async function freshSkill(domain, person) {
  if (domain.current_model === null) return undefined;
  const skill = await get(person.path("skill"), { wait: WAIT }).catch(() => undefined);
  return skill?.stale ? undefined : skill;
}

async function effect(domain, metric, earlier, later) {
  const name = subskillOf(domain, metric);
  const [before, after] = [earlier, later].map((skill) => skill?.subskills[name]);
  if (!after) return null;
  const label = title(domain.subskill(name));
  const text = ({ score, evidence }) => `${fixed(score.value)} (${range(score)}, ${evidence})`;
  if (after.score && after.score.value !== before?.score?.value) {
    return [
      `${label} `,
      before?.score ? `went from ${text(before)} to ` : "is now ",
      h("b", text(after)),
      ".",
    ];
  }
  const { report } = await get(domain.path("models", later.model));
  if (report.subskills[name].metrics.includes(metric)) return `${label} stays at ${text(after)}.`;
  return `${label} did not move: the model was trained without this drill. Train again once several people have results.`;
}

async function results(domain, person, refresh) {
  const items = await all(person.path("metrics"));
  if (items.length === 0) return muted(`None yet. Drills and tests show what ${domain.words.trials} cannot.`);
  const result = ([name, value]) => h("div", `${title(name)}: `, h("b", domain.exactText(name, value)));
  const row = ({ id, measured_at: when, values }) => [
    moment(when),
    Object.entries(values).map(result),
    domain.allows("write") &&
      action("Delete", async () => {
        if (!confirm(`Delete the results of ${moment(when)}?`)) return;
        await request("DELETE", person.path("metrics", id));
        await refresh();
      }),
  ];
  return h("div.stacking", table(["Measured", "Results", ""], items.toReversed().map(row)));
}
