// A slider for each subskill, and the trial that would follow.

import { difference } from "../charts/traces.js";
import { request } from "../core/api.js";
import { conditionFields, hasConditions, situation } from "../core/conditions.js";
import { fill, h } from "../core/dom.js";
import { fixed, title } from "../core/format.js";
import { muted, notes, slot, tag } from "../core/parts.js";
import { Contrast } from "./contrast.js";

const [LOWEST, HIGHEST] = [-25, 125]; // the API bounds scores here
const LABELS = ["Now", "What if"];

/** The element has a method `tryOut(recommendation)`. It opens on the `first` one. */
export function whatIf(domain, person, skill, context, first) {
  const sliders = Object.entries(skill.subskills).map(([name, part]) =>
    slider(name, title(domain.subskill(name)), part, update),
  );
  const summary = slot();
  const contrast = new Contrast(domain, context);
  const conditions = conditionFields(domain, {}, "Their latest");
  const [remarks, measured, byTitle, caveat] = [h("div"), h("div.measured"), h("h3"), muted()];
  let changedSince = false;
  summary.ariaLive = "polite";

  // One request at a time: a drag is answered as fast as the server can, and always ends on its last value.
  function update() {
    changedSince = true;
    if (summary.ariaBusy === "true") return;
    changedSince = false;
    summary.load(draw).then(() => changedSince && update());
  }

  async function ask(moved) {
    const changes = Object.fromEntries(moved.map(({ name, to }) => [name, { to }]));
    const stated = conditions.changes();
    const body = {
      context: context.id,
      model: skill.model,
      changes,
      ...(Object.keys(stated).length > 0 && { conditions: stated }),
    };
    return request("POST", person.path("counterfactuals"), { body });
  }

  async function draw() {
    const moved = sliders.filter(({ to }) => to !== null);
    const answer = await ask(moved).catch((error) => {
      contrast.show(null);
      for (const outdated of [remarks, measured, byTitle, caveat]) fill(outdated);
      throw error;
    });
    const { current: before, counterfactual: after } = answer;
    const { segment } = domain.words;
    const addsUp = answer.segments[0].gain !== null;
    const running = addsUp && before.time && difference(before.time, after.time);
    contrast.show({
      ...answer,
      before,
      after,
      running: running || null,
      labels: LABELS,
      factLabels: LABELS,
      subtle: true,
    });
    fill(remarks, notes(domain.plain(answer.notes, skill.notes)));
    fill(byTitle, addsUp ? `Gain by ${segment}` : `By ${segment}`);
    fill(
      caveat,
      addsUp && `These add up to the total. One ${segment}’s share is less sure than the total is.`,
    );
    fill(measured, shifts(domain, answer));
    return moved.length > 0 ? headline(domain, answer) : muted("Move a slider to see what would change.");
  }

  function set(recommendation) {
    const { subskill, step } = recommendation ?? {};
    for (const one of sliders) one.move(one.name === subskill ? Math.round(step.counterfactual) : null);
    update();
  }

  const reset = h("button.quiet.screen-only", { onclick: () => set(null) }, "Reset the sliders");
  const others =
    hasConditions(domain) &&
    h(
      "details.screen-only",
      { onchange: update },
      h("summary", "In other conditions"),
      h("div.row.fields", conditions.fields),
    );
  const controls = h(
    "div.controls",
    summary,
    sliders.map(({ element }) => element),
    muted("A range here is wider than for a step above, since the present score is itself unsure."),
    reset,
    others,
    remarks,
  );
  const panels = h("div.panels", controls, contrast.overview, h("div", byTitle, contrast.bySegment, caveat));
  const element = h("div.what-if", panels, measured, contrast.zoom, contrast.traces, contrast.facts);
  element.tryOut = (recommendation) => {
    set(recommendation);
    sliders.find(({ name }) => name === recommendation.subskill).input.focus({ preventScroll: true });
    element.closest("section").scrollIntoView();
  };
  set(first);
  return element;
}

/** `to` is the whole score that it shows and that is asked for, or null while it stands at the person's own. */
function slider(name, label, { score, evidence }, onchange) {
  const now = Math.round(score?.value ?? 0);
  const [min, max] = [Math.min(LOWEST, now), Math.max(HIGHEST, now)];
  const input = h("input", { type: "range", min, max, disabled: !score, "aria-label": label });
  const value = h("span.number");
  const self = {
    name,
    input,
    element: h(
      "label.slider",
      h("span", label, evidence === "inferred" && [" ", tag("Inferred", "caution")]),
      value,
      input,
    ),
    move(to) {
      self.to = to === now ? null : to;
      input.value = score ? (to ?? now) : min;
      fill(value, score ? [fixed(now), self.to !== null && h("b", ` → ${fixed(to)}`)] : "unmeasured");
      self.element.classList.toggle("moved", self.to !== null);
    },
  };
  input.addEventListener("input", () => {
    self.move(input.valueAsNumber);
    onchange();
  });
  return self;
}

/** The metrics of the subskills that were moved: what a drill or a logger would show afterwards. */
function shifts(domain, { scores, metrics }) {
  const names = Object.keys(scores).flatMap((subskill) => domain.subskills[subskill]?.metrics ?? []);
  const rows = names
    .filter((name) => Object.hasOwn(metrics, name))
    .map((name) => {
      const { current: now, counterfactual: then } = metrics[name];
      const text = [
        `${title(name)} ${domain.metricText(name, now, then)} → `,
        h("b", domain.metricText(name, then, now)),
      ];
      return h("span", { title: domain.metrics[name]?.description }, text);
    });
  return rows.length > 0 && [h("h3", "What would be measured"), rows];
}

function headline(domain, answer) {
  const { gain } = answer;
  const { amount, effect, interval } = domain.gainText(gain);
  const unclear = gain.low < 0 && gain.high > 0;
  // The API says nothing either way, and "0 to 0" would pass for certainty that there is nothing to gain.
  if (gain.low === 0 && gain.high === 0) return h("p", h("strong.figure.muted", "No gain claimed"));
  return [
    h(
      "p",
      h("strong.figure", { class: unclear ? "muted" : gain.value < 0 && "worse" }, amount),
      ` ${effect}`,
    ),
    muted(
      `90% range ${interval}, at ${situation(domain, answer)}. `,
      unclear && tag("Could be noise", "caution"),
    ),
  ];
}
