// All of a person's trials, and any one of them against another.

import { all, get } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { card, link, muted, slot } from "../core/parts.js";
import { terms } from "../core/terms.js";
import { attaching } from "./attaching.js";
import { Contrast } from "./contrast.js";
import { othersAt, Overlay } from "./overlay.js";
import { trialTable } from "./trial-table.js";

export async function trialsTab(domain, person) {
  const { trial: noun, trials: nouns, segment } = domain.words;
  const trials = (await all(person.path("trials"), { status: "all" })).toReversed();
  if (trials.length === 0)
    return card(`No ${nouns} yet`, domain.allows("write") && link("Add files", domain.href("upload")));

  const [panel, list] = [slot(), h("div")];
  let overlay;
  const onchange = () => Promise.all([person.changed(), overlay?.refresh()]);
  const drawList = () => fill(list, trialTable(domain, trials, { compare, onchange }));

  async function open({ id, context: name }) {
    const [context, others] = await Promise.all([
      get(domain.path("contexts", name)),
      othersAt(domain, person, name),
    ]);
    const contrast = new Contrast(domain, context);
    const form = attaching(domain, person, trials, () => Promise.all([drawList(), onchange()]));
    const comparable = trials.filter((trial) => trial.restorable && trial.context === name);
    overlay = new Overlay(domain, person, contrast, { trials: comparable, others, onshow: form.show });
    await overlay.show(id);
    const caveat = muted(`One ${noun} holds noise as well as skill, so look for what comes back in others.`);
    return h(
      "section.card",
      h("div.spread-out", h("h2", `One ${noun} at ${name}`), overlay.pickers),
      overlay.headline,
      form,
      h("div.panels.two", contrast.overview, h("div", h("h3", `By ${segment}`), contrast.bySegment, caveat)),
      contrast.zoom,
      contrast.traces,
      contrast.facts,
    );
  }

  async function compare(trial) {
    await panel.load(() => open(trial));
    overlay.trial.focus({ preventScroll: true });
    panel.scrollIntoView();
  }

  const latest = trials.find(({ counts }) => counts) ?? trials.find(({ restorable }) => restorable);
  if (latest) panel.load(() => open(latest));
  return [panel, card(`All ${nouns}`, drawList()), terms(domain, ["Context", "Noise"])];
}
