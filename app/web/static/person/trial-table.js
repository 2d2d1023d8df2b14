// Trials, each with whether it counts and why not, and a button to exclude or restore it.

import { request } from "../core/api.js";
import { conditionsText } from "../core/conditions.js";
import { fill, h } from "../core/dom.js";
import { moment, spaced, title } from "../core/format.js";
import { action, cells, table, tag } from "../core/parts.js";

/** `compare(trial)`, if given, adds a button for it. `onchange` follows each change to one of `trials`. */
export function trialTable(domain, trials, { compare, onchange }) {
  const { metric } = domain.performance;

  const ratings = ({ metrics }) =>
    domain.ratings
      .filter((name) => name !== metric && Object.hasOwn(metrics, name))
      .map((name) => h("div", h("small", `${spaced(name)} ${domain.exactText(name, metrics[name])}`)));

  function draw(row, trial) {
    async function toggle() {
      const path = domain.path("participants", trial.participant, "trials", trial.id);
      Object.assign(trial, await request("PATCH", path, { body: { excluded: trial.counts } }));
      [...draw(row, trial).querySelectorAll("button")].at(-1).focus();
      await onchange();
    }

    const buttons = trial.restorable && [
      compare && h("button", { onclick: () => compare(trial) }, "Compare"),
      domain.allows("write") && action(trial.counts ? "Exclude" : "Restore", toggle),
    ];
    return fill(
      row,
      cells([
        moment(trial.recorded_at),
        [trial.context, " ", h("small", conditionsText(domain, trial.conditions))],
        [domain.metricText(metric, domain.performanceOf(trial)), ratings(trial)],
        trial.counts ? tag("Counts", "good") : [tag("Skipped", "caution"), " ", trial.reason],
        h("div.row", buttons),
      ]),
    );
  }

  const columns = ["Recorded", "Context", title(domain.measure.label), "Status", ""];
  return h(
    "div.stacking",
    table(
      columns,
      trials.map((trial) => draw(h("tr"), trial)),
    ),
  );
}
