// The outing's trials by number, with any one laid over another beside the map.

import { fill, h } from "../core/dom.js";
import { title } from "../core/format.js";
import { attaching } from "../person/attaching.js";
import { Contrast } from "../person/contrast.js";
import { FACTS_KEY, factsTable } from "../person/facts.js";
import { Overlay } from "../person/overlay.js";

/** Gives its `element`, and `zoom(segment, fact)`. `refresh(trial)` draws it anew with that as `saved`. */
export async function study(
  domain,
  person,
  { debrief, context, trials, others, against, reference, refresh, saved },
) {
  const { outing, best, usual, focus } = debrief;
  const noun = title(domain.words.trial);
  const [usualFacts, form] = [h("div.zoomed"), attaching(domain, person, trials, refresh, saved)];

  function onchoose(name) {
    const segment = debrief.segments.find((one) => one.name === name);
    const cause = focus.find((fix) => fix.segment === name)?.cause;
    fill(
      usualFacts,
      segment && [
        factsTable(domain, segment.facts, [title(name), "Usual", reference], { cause }),
        debrief.spread !== null && h("small", FACTS_KEY),
      ],
    );
  }

  function item({ number, trial_id: id, value, used }) {
    const isBest = id === best?.trial_id;
    const attributes = {
      class: isBest ? "best" : !used && "unused",
      onclick: () => overlay.show(id),
      "aria-label": `${noun} ${number}`,
      title: !used && "Not in the figures: far off, or in other conditions",
    };
    const gap = () =>
      (value > best.value ? "+" : "−") + domain.amountText(value - best.value, debrief.spread);
    const figures =
      value === null
        ? h("small", `no ${domain.measure.label}`)
        : [h("b", domain.metricText(domain.performance.metric, value)), h("small", isBest ? "best" : gap())];
    return h("li", h("button", attributes, h("span.count", number), figures));
  }
  const items = new Map(outing.map((trial) => [trial.trial_id, item(trial)]));

  function onshow(chosen, rival) {
    for (const [id, { firstChild: button }] of items) {
      button.ariaPressed = String(id === chosen);
      button.classList.toggle("rival", id === rival);
    }
    form.show(chosen);
  }

  const numbers = new Map(outing.map(({ trial_id: id, number }) => [id, `${noun} ${number}`]));
  const whole = trials.filter(({ restorable }) => restorable);
  const comparable = [
    ...whole.filter(({ id }) => numbers.has(id)).map((trial) => ({ ...trial, label: numbers.get(trial.id) })),
    ...whole.filter(({ id }) => !numbers.has(id)).toReversed(),
  ];
  const contrast = new Contrast(domain, context, { fixes: focus.map(({ segment }) => segment), onchoose });
  const overlay = new Overlay(domain, person, contrast, { trials: comparable, others, onshow });
  // The fixes are about a usual trial, and the best one may not show them.
  const distance = ({ value, used }) => (used ? Math.abs(value - usual) : Infinity);
  const typical = outing.toSorted((a, b) => distance(a) - distance(b))[0];
  await overlay.show(saved ?? typical.trial_id, debrief.reference ? against : "");

  const element = h(
    "section.card",
    h("div.spread-out", h("h2", `${noun} by ${domain.words.trial}`), overlay.pickers),
    h("ol.outing", [...items.values()]),
    h("div.spread-out", overlay.headline, contrast.zoom),
    domain.ratings.length > 0 && form,
    h("div.study", h("div.beside", contrast.overview, usualFacts), h("div", contrast.traces, contrast.facts)),
    domain.ratings.length === 0 && form,
  );
  return { element, zoom: (segment, fact) => contrast.choose(segment, { reveal: true, fact }) };
}
