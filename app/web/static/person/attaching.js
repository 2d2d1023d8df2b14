// Gives the trial that is being looked at a rating, an outcome or its conditions.

import { request } from "../core/api.js";
import { conditionFields } from "../core/conditions.js";
import { fill, h } from "../core/dom.js";
import { title } from "../core/format.js";
import { action, field, outcomeOf } from "../core/parts.js";
import { typedMetric } from "../core/typed.js";

/**
 * Its method `show(id)` gives it the form for one of `trials`. That is updated in place, and then `onchange(id)`
 * is awaited. `saved` is the id of one to which this was just done.
 */
export function attaching(domain, person, trials, onchange, saved) {
  const element = h("div");
  let shown;
  element.show = (id) => {
    if (id === shown) return; // what is being typed stays while the other side of the overlay changes
    const [trial, isSaved] = [trials.find((one) => one.id === id), shown === undefined && id === saved];
    fill(element, formFor(domain, person, trial, onchange, isSaved));
    shown = id;
  };
  return element;
}

function formFor(domain, person, trial, onchange, isSaved) {
  if (!domain.allows("write") || domain.ratings.length + Object.keys(domain.conditions).length === 0)
    return null;
  const form = h("form.outcome.screen-only");
  const outcome = outcomeOf(form);

  function rating(name) {
    const { unit, factor } = domain.metric(name);
    const { minimum, maximum, description } = domain.metrics[name];
    const initial = Object.hasOwn(trial.metrics, name)
      ? String(Number((trial.metrics[name] * factor).toPrecision(6)))
      : "";
    const placeholder = minimum !== null && maximum !== null && `${minimum * factor} to ${maximum * factor}`;
    const input = h("input", {
      inputmode: "decimal",
      size: 8,
      value: initial,
      placeholder,
      title: description,
    });
    return {
      element: field(unit ? `${title(name)} (${unit})` : title(name), input),
      change: () =>
        input.value.trim() === initial
          ? []
          : [[name, input.value.trim() ? typedMetric(domain, name, input.value) : null]],
    };
  }

  function draw() {
    const ratings = domain.ratings.map(rating);
    const conditions = conditionFields(domain, trial.conditions);
    async function save() {
      const body = {
        metrics: Object.fromEntries(ratings.flatMap(({ change }) => change())),
        conditions: conditions.changes(),
      };
      Object.assign(trial, await request("PATCH", person.path("trials", trial.id), { body }));
      draw();
      fill(outcome, "Saved.");
      await onchange(trial.id);
    }
    const button = action(`Save for this ${domain.words.trial}`, save);
    const fields = h(
      "div.row.fields",
      ratings.map(({ element }) => element),
      conditions.fields,
      button,
      outcome,
    );
    fill(
      form,
      ratings.length > 0
        ? fields
        : h(
            "details",
            { open: isSaved || form.firstChild?.open },
            h("summary", `This ${domain.words.trial}’s conditions`),
            fields,
          ),
    );
  }

  draw();
  fill(outcome, isSaved && "Saved.");
  return form;
}
