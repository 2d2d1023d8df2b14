// A person's report: what to work on, where they stand, their progress and the what-if.

import { nextStep } from "../cohort/next-step.js";
import { all, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { day } from "../core/format.js";
import { action, card, field, link, muted, problem, select, slot, warning } from "../core/parts.js";
import { redraw, remember } from "../core/route.js";
import { terms } from "../core/terms.js";
import { reallyMeasured } from "../debrief/fixes.js";
import { trust } from "../models/trust.js";
import { printWhenDrawn } from "./paper.js";
import { progress } from "./progress.js";
import { recommendations } from "./recommendations.js";
import { evidenceOf, expectation, overall, subskills } from "./skill.js";
import { whatIf } from "./what-if.js";

const SHORT_WAIT = 2;
const LONG_WAIT = 30;
const TOO_LITTLE_DATA = 409;
const TERMS = ["Subskill", "Score", "Percentile", "90% range", "Gain", "Noise", "Context"];

export async function reportTab(domain, person, route) {
  if (domain.current_model === null) return nextStep(domain);
  let skill;
  try {
    skill = await get(person.path("skill"), { wait: SHORT_WAIT });
  } catch (error) {
    if (error.status !== TOO_LITTLE_DATA) throw error;
    const onward = domain.allows("write") && link("Add files", domain.href("upload"));
    return card("No scores yet", h("p", domain.plain([error.message])), onward);
  }
  const [model, contexts] = await Promise.all([
    get(domain.path("models", skill.model)),
    all(domain.path("contexts")),
  ]);
  const [advice, expected, measured, experiment] = [slot(), slot(), slot(), slot()];

  function showContext(context) {
    const query = { context, model: skill.model };
    const ranked = get(person.path("recommendations"), query);
    const tryOut = (item) => experiment.firstChild?.tryOut?.(item); // once it has loaded
    advice.load(async () => recommendations(domain, await ranked, skill, tryOut));
    expected.load(async () => expectation(domain, skill, await get(person.path("prediction"), query)));
    measured.load(
      async () =>
        Object.hasOwn(person.contexts, context) &&
        reallyMeasured(domain, (await get(person.path("debrief"), { context })).measured),
    );
    experiment.load(async () => {
      const [layout, { items }] = await Promise.all([get(domain.path("contexts", context)), ranked]);
      return whatIf(domain, person, skill, layout, items[0]);
    });
  }

  const modelled = contexts.filter(({ modelled }) => modelled).map(({ id }) => id);
  const visited = Object.keys(person.contexts).filter((id) => modelled.includes(id));
  const preferred = [route.context, person.last_context, visited.at(-1), modelled[0]];
  const context = preferred.find((id) => modelled.includes(id));
  const choices = modelled.map((id) => [id, visited.includes(id) ? id : `${id} (no ${domain.words.trials})`]);
  const picker = select(choices, context, (chosen) => {
    remember({ context: chosen });
    showContext(chosen);
  });
  if (context === undefined)
    advice.load(() => muted("The model knows none of the present contexts: train again."));
  else showContext(context);

  const print = action("Print report", printWhenDrawn);
  const evidence = new Set(
    Object.keys(skill.subskills).flatMap((name) => evidenceOf(name, skill, model).terms),
  );
  const report = h(
    "div.report.printable",
    skill.stale &&
      warning(
        "These scores are out of date: newer data is still being fitted. They will update by themselves.",
      ),
    domain.plain(skill.notes).map((note) => warning(note)),
    trust(domain, model, skill.notes),
    h(
      "section.card.advice",
      h(
        "div.spread-out",
        h("h2", "What to work on"),
        h("div.row.screen-only", field("Context", picker), print),
      ),
      advice,
    ),
    h(
      "div.columns",
      card("Subskills", overall(skill), subskills(domain, skill, model), measured, expected),
      card(
        "Progress",
        slot(() => progress(domain, person, skill, model)),
      ),
    ),
    context !== undefined && card("What if", experiment),
    terms(domain, [...TERMS, ...evidence]),
    muted(`Subskill · model ${skill.model} of ${domain.id} · ${day(Date.now())}`),
  );
  if (skill.stale) redrawWhenFresh(person, report).catch((error) => report.prepend(problem(error)));
  return report;
}

async function redrawWhenFresh(person, report) {
  let stale;
  do ({ stale } = await get(person.path("skill"), { wait: LONG_WAIT }));
  while (stale && report.isConnected);
  if (report.isConnected) redraw();
}
