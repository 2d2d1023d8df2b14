// A domain's models: the newest one's report, any other's, and training another.

import { nextStep } from "../cohort/next-step.js";
import { all, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, moment } from "../core/format.js";
import { action, card, field, heading, link, muted, notes } from "../core/parts.js";
import { redraw } from "../core/route.js";
import { terms } from "../core/terms.js";
import { modelReport } from "./report.js";
import { training } from "./training.js";
import { travel } from "./travel.js";

export async function modelView(domain, route) {
  const [models, people] = await Promise.all([all(domain.path("models")), all(domain.path("participants"))]);
  const { simulated } = domain;
  if (models.length === 0) return [heading("Model", simulated), await nextStep(domain), travel(domain)];

  const model = models.find(({ model }) => String(model) === route.model) ?? models.at(-1);
  const version = (one) =>
    link(`Model ${one.model}`, domain.href("model", { model: one.model }), one === model);
  const versions = models.length > 1 && h("nav.tabs", { "aria-label": "Models" }, models.map(version));
  return [
    heading(`Model ${model.model}`, simulated, muted(`Trained on ${moment(model.created_at)}`), versions),
    use(domain, model),
    modelReport(domain, model),
    await again(domain, model, people),
    travel(domain, model.model),
    terms(domain, ["Model", "Reference", "Percentile", "90% range", "Context"]),
  ];
}

function use(domain, { model, current }) {
  if (current) {
    const onward = h("a.button.primary", { href: domain.href("cohort") }, "See the cohort");
    return h("section.card", h("div.spread-out", h("p", "Everyone’s scores come from this model."), onward));
  }
  const adopt = () => request("PUT", domain.path("models", "current"), { body: { model } }).then(redraw);
  return h(
    "section.card",
    h(
      "div.spread-out",
      h("p", `Scores still come from model ${domain.current_model}. Switching to this one may move them.`),
      domain.allows("admin")
        ? action("Use this model", adopt, { class: "primary" })
        : muted("An admin key can switch."),
    ),
  );
}

async function again(domain, { report }, people) {
  const picker = () =>
    h(
      "select",
      { multiple: true, size: 6 },
      people.map(({ id }) => h("option", { value: id }, id)),
    );
  const [experts, novices, reanchor] = [picker(), picker(), h("input", { type: "checkbox" })];
  const chosen = (list) => [...list.selectedOptions].map(({ value }) => value);
  const settings = () => ({ experts: chosen(experts), novices: chosen(novices), reanchor: reanchor.checked });
  const references = h(
    "details",
    h("summary", "Choose the references"),
    muted(
      "Unless you choose, a new model keeps the last one’s, so that no score falls because the class improved.",
    ),
    h("div.row.fields", field("Experts", experts), field("Novices", novices)),
    h("label", reanchor, " Reanchor: take today’s best and worst instead"),
  );
  const { trial, trials } = domain.words;
  return card(
    "Train again",
    h(
      "p",
      `The cohort now has ${count(domain.trials, trial)}, and this model learned from ${report.trials}. `,
      `New ${trials} and people are scored without training again.`,
    ),
    domain.needs.length > 0
      ? notes(domain.plain(domain.needs))
      : [domain.allows("write") && references, await training(domain, settings)],
  );
}
