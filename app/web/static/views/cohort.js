// The Cohort view: a table of everyone in a domain, with each score and its interval.

import { intervalBar, scoreLimits, unclamped } from "../charts/estimates.js";
import { download, get, getAll } from "../core/api.js";
import { glossary, isSimulatedPerson } from "../core/domain.js";
import {
  actionButton,
  errorMessage,
  field,
  fill,
  h,
  heading,
  link,
  muted,
  notes,
  select,
  sleep,
  table,
  tag,
} from "../core/elements.js";
import { count, dateText, fixed, joined, range, title } from "../core/format.js";
import { updateRoute } from "../core/navigation.js";
import { noModelCard, trustSummary } from "./models.js";

const POLL_MILLISECONDS = 2000;
const DOWNLOAD_WAIT_SECONDS = 30; // for pending fits, so that the saved scores are not stale
const TERMS = ["Percentile", "Subskill", "Score", "90% range", "Inferred", "Unmeasured", "Unusual data"];
const ORDERS = Object.entries({ best: "Best first", weakest: "Weakest first" });

const groupOf = ({ skill }) => skill?.group ?? null;

/**
 * Returns whether a person's scores are still being computed: they are stale, or they are missing although
 * the person has trials in one of the model's contexts.
 */
const isAwaitingFit = (model, { skill, contexts }) =>
  skill ? skill.stale : model.contexts.some((id) => Object.hasOwn(contexts, id));

export async function cohortView(domain, route) {
  const model = domain.current_model !== null && (await get(domain.path("models", "current")));
  let people = await getAll(domain.path("participants"));
  const reports = model ? model.report.subskills : {};
  const subskills = Object.keys(reports).filter((name) => reports[name].metrics.length > 0);
  const unmeasured = Object.keys(reports).filter((name) => !subskills.includes(name));
  const list = h("div.cohort.labelled");

  // A subskill's name cannot contain a hyphen, so it cannot clash with these two.
  const sortKeys = [
    ...(model ? [["by-percentile", "Percentile"]] : []),
    ["by-name", "Name"],
    ...subskills.map((name) => [name, domain.subskillLabel(name)]),
  ];
  function onchange() {
    updateRoute({ sort: sort.value, order: order.value, find: search.value });
    draw();
  }
  const sort = select(sortKeys, route.sort, onchange);
  const order = select(ORDERS, route.order, onchange);
  const orderField = field("Order", order);
  const search = h("input", { type: "search", value: route.find, oninput: onchange });

  function sorted(members) {
    const byName = members.toSorted((a, b) => a.id.localeCompare(b.id, undefined, { numeric: true }));
    orderField.hidden = sort.value === "by-name";
    if (orderField.hidden) return byName;
    const sign = order.value === "best" ? -1 : 1;
    const scoreOf = (skill) =>
      sort.value === "by-percentile"
        ? skill?.percentile?.position
        : skill?.subskills[sort.value]?.score?.value;
    // People without a score come last in either order, because nothing says that they are weak.
    const key = ({ skill }) => sign * (scoreOf(skill) ?? sign * Infinity);
    return byName.sort((a, b) => key(a) - key(b) || 0);
  }

  function draw() {
    const found = people.filter(({ id }) => id.toLowerCase().includes(search.value.trim().toLowerCase()));
    if (found.length === 0) return fill(list, muted("Nobody has that in their name."));
    const columns = { subskills, hasPercentile: people.some(({ skill }) => skill?.percentile) };
    const tableOf = (members) => cohortTable(domain, model, sorted(members), columns);
    if (new Set(people.map(groupOf).filter(Boolean)).size < 2) return fill(list, tableOf(found));
    const groups = [...Map.groupBy(found, groupOf)].sort(([a], [b]) => !a - !b);
    const caution =
      "These groups share no person and no drill, so their scores cannot be compared. " +
      "To link two, have a few people from each record in the other’s context, or take the same drills.";
    const groupTable = ([group, members]) => [
      h("h3", group ? `Group ${group}` : "In no group yet"),
      tableOf(members),
    ];
    return fill(list, notes([caution]), groups.map(groupTable));
  }

  async function refreshUntilFitted() {
    while (model && people.some((person) => isAwaitingFit(model, person))) {
      await sleep(POLL_MILLISECONDS);
      if (!list.isConnected) return;
      const before = JSON.stringify(people);
      people = await getAll(domain.path("participants"));
      if (JSON.stringify(people) !== before) draw();
    }
  }

  const introduction = model ? trustSummary(domain, model) : await noModelCard(domain);
  draw();
  refreshUntilFitted().catch((error) => list.prepend(errorMessage(error)));
  const downloadButton = (resource, label, query) => {
    const save = () =>
      download(`${domain.id}-${resource}.csv`, domain.path(resource), { format: "csv", ...query });
    return actionButton(`Download ${label}`, save, "quiet");
  };
  const controls = h(
    "div.spread-out.screen-only",
    h("div.row", field("Find", search), field("Sort by", sort), orderField),
    h(
      "div.row",
      model && downloadButton("cohort", "scores", { wait: DOWNLOAD_WAIT_SECONDS }),
      downloadButton("trials", domain.words.trials),
    ),
  );
  const explanation = muted(
    "Each score has its 90% range in brackets. Where two ranges overlap much, the order could be either way. ",
    unmeasured.length > 0 &&
      `Unmeasured in this cohort: ${unmeasured.map((name) => domain.subskillLabel(name).toLowerCase()).join(", ")}. `,
    "In the download, the percentile shown here is the column “percentile_on_page”.",
  );
  const totals = muted(joined([count(people.length, "participant"), domain.countTrials(domain.trials)]));
  return [
    heading(domain.id, domain.isSimulated || people.some(({ id }) => isSimulatedPerson(id)), totals),
    introduction,
    people.length > 0 && h("section.card", controls, model && explanation, list),
    model && glossary(domain, TERMS),
  ];
}

function cohortTable(domain, model, people, { subskills, hasPercentile }) {
  const skills = people.map(({ skill }) => skill).filter(Boolean);
  const subskillLimits = scoreLimits(
    skills.flatMap((skill) => subskills.map((name) => skill.subskills[name]?.score)),
  );
  const percentileLimits = scoreLimits(skills.map(({ percentile }) => unclamped(percentile)));
  const estimateCell = (estimate, limits, remark, faint) => [
    h("b", { class: faint && "muted" }, fixed(estimate.value)),
    h("small", ` (${range(estimate)}) `),
    remark,
    intervalBar(estimate, { limits, marks: [0, 100], faint }),
  ];
  const percentileCell = (estimate) =>
    estimate ? estimateCell(estimate, percentileLimits, estimate.beyond && tag(title(estimate.beyond))) : "–";
  function subskillCell({ score, evidence } = {}) {
    const isInferred = evidence === "inferred";
    return score
      ? estimateCell(score, subskillLimits, isInferred && tag("Inferred", "caution"), isInferred)
      : "–";
  }

  function row(person) {
    const { id, skill, trials, last_recorded_at: latest } = person;
    const name = [
      link(id, domain.href("person", { participant: id })),
      model && (isAwaitingFit(model, person) ? tag("Updating") : !skill && tag("No scores yet")),
      skill?.unusual && tag("Unusual data", "caution"),
      h("small.detail", joined([domain.countTrials(trials), latest && dateText(latest)])),
    ];
    const scores = subskills.map((subskill) => subskillCell(skill?.subskills[subskill]));
    return [name, hasPercentile && percentileCell(unclamped(skill?.percentile)), ...scores].filter(Boolean);
  }

  const labels = subskills.map((name) => domain.subskillLabel(name));
  return table(["Participant", hasPercentile && "Percentile", ...labels].filter(Boolean), people.map(row));
}
