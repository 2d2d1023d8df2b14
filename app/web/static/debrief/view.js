// The review of one outing: how it went, what to fix, and its trials laid over each other.

import { all, get } from "../core/api.js";
import { conditionsText } from "../core/conditions.js";
import { h } from "../core/dom.js";
import { day, moment } from "../core/format.js";
import { action, card, field, link, muted, notes, problem, select, slot } from "../core/parts.js";
import { remember } from "../core/route.js";
import { terms } from "../core/terms.js";
import { othersAt, queryOf } from "../person/overlay.js";
import { printWhenDrawn } from "../person/paper.js";
import { figures } from "./figures.js";
import { findings, fixes } from "./fixes.js";
import { segmentTable } from "./segments.js";
import { study } from "./study.js";

const SETTLING = 10; // seconds

export function debriefTab(domain, person, route) {
  const visited = Object.keys(person.contexts);
  if (visited.length === 0) {
    const { trials } = domain.words;
    return card(
      `No ${trials} count yet`,
      h("p", "A debrief needs only one outing."),
      h(
        "div.row",
        domain.allows("write") && link("Add files", domain.href("upload")),
        link(`See any skipped ${trials}`, person.href("trials")),
        link("See what is kept", person.href("files")),
      ),
    );
  }
  const page = slot();
  let choice = {
    context: visited.includes(route.context) ? route.context : person.last_context,
    until: route.until ?? "",
    rival: route.rival ?? "",
  };

  async function choose(change, label) {
    choice = { ...choice, ...change };
    remember(choice);
    await page.load(() => build());
    page.querySelector(`[aria-label="${label}"]`)?.focus();
  }

  async function build(saved) {
    const { context: name, until, rival } = choice;
    // Just after an upload its segments may still move, and the debrief must have the same ones as the map.
    const context = await get(domain.path("contexts", name), { wait: SETTLING });
    const [debrief, trials, others] = await Promise.all([
      get(person.path("debrief"), { context: name, until: until || null, ...queryOf(rival) }).catch(
        (error) => error,
      ),
      all(person.path("trials"), { context: name, status: "all" }),
      othersAt(domain, person, name),
    ]);
    const picker = (label, options, chosen, change) =>
      field(
        label,
        select(options, chosen, (value) => choose(change(value), label)),
      );
    const rivals = [
      ["against=expert", "The expert"],
      ["against=best", "Own best"],
      ...others.map((other) => [String(new URLSearchParams({ other })), other]),
    ];
    const against = rival || `against=${debrief.against}`;
    const outings = [
      ["", "Latest"],
      until && [until, moment(debrief.started_at ?? until)],
      debrief.previous && [debrief.previous.ended_at, `Earlier: ${moment(debrief.previous.started_at)}`],
    ].filter(Boolean);
    const controls = h(
      "div.row.screen-only",
      visited.length > 1 &&
        picker(
          "Context",
          visited.map((id) => [id, id]),
          name,
          (id) => ({ context: id, until: "", rival: "" }),
        ),
      outings.length > 1 && picker("Outing", outings, until, (time) => ({ until: time })),
      picker("Reference", rivals, against, (query) => ({ rival: query })),
      action("Print debrief", printWhenDrawn),
    );
    if (debrief instanceof Error) return card(`Debrief at ${name}`, controls, problem(debrief));
    const reference = queryOf(against).other ?? (debrief.against === "best" ? "Own best" : "Expert");
    const refresh = (trial) => Promise.all([page.load(() => build(trial)), person.changed()]);
    return sheet(
      domain,
      person,
      { debrief, context, trials, others, against, reference, saved, refresh },
      controls,
    );
  }

  page.load(() => build());
  return page;
}

async function sheet(domain, person, outing, controls) {
  const { debrief, context } = outing;
  const { element, zoom } = await study(domain, person, outing);
  const when = [moment(debrief.started_at), conditionsText(domain, debrief.conditions)].filter(Boolean);
  return h(
    "div.debrief.printable",
    h(
      "section.card",
      h("div.spread-out", h("h2", `Debrief at ${context.id} `, h("small", when.join(" · "))), controls),
      h("div.lead", h("p.summary", debrief.summary), figures(domain, outing)),
      notes(domain.plain(debrief.notes)),
    ),
    h(
      "section.card",
      h(
        "h2",
        "What to fix ",
        debrief.focus.length > 0 &&
          h("small", `by ${domain.measure.label} lost on a usual ${domain.words.trial}`),
      ),
      fixes(domain, outing, zoom),
      findings(domain, debrief),
    ),
    element,
    segmentTable(domain, outing, zoom),
    terms(domain, ["Outing", debrief.ideal !== null && "Ideal", "Usual", "Spread", "90% range", "Noise"]),
    muted(`Subskill · ${domain.id}${debrief.model ? ` · model ${debrief.model}` : ""} · ${day(Date.now())}`),
  );
}
