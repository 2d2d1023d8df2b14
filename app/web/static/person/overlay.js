// One trial laid over another, over the person's usual or best, or over someone else's. It needs no model.

import { all, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, moment, title } from "../core/format.js";
import { field, muted, notes, select, slot } from "../core/parts.js";

/** Whoever else has a trial in the context, as far as the key can see. */
export async function othersAt(domain, person, context) {
  const cohort = await all(domain.path("participants"));
  return cohort
    .filter(({ id, contexts }) => id !== person.id && Object.hasOwn(contexts, context))
    .map(({ id }) => id);
}

export const queryOf = (choice) => Object.fromEntries(new URLSearchParams(choice));

export class Overlay {
  headline = slot();

  /**
   * `trials` are the person's whole ones in the contrast's context, each with a `label` if it has a better one than
   * its date. `onshow(trial, rival)` hears of each choice.
   */
  constructor(domain, person, contrast, { trials, others, onshow }) {
    Object.assign(this, { domain, person, contrast, onshow });
    const { trial: noun, trials: nouns } = domain.words;
    const choice = (trial, value, standIn) => {
      const label = trial.label ?? moment(trial.recorded_at);
      const performance = domain.metricText(domain.performance.metric, domain.performanceOf(trial));
      return h("option", {
        value,
        label: domain.performanceOf(trial) === undefined ? label : `${label} · ${performance}`,
        "data-name": trial.label ?? `${standIn} ${noun}`,
      });
    };
    const rival = (query, name, label = name) =>
      h("option", { value: new URLSearchParams(query), label, "data-name": name });
    const group = (label, options) => options.length > 0 && h("optgroup", { label }, options);
    this.trial = select([], null, () => this.refresh());
    this.trial.append(...trials.map((trial) => choice(trial, trial.id, "This")));
    this.rival = h(
      "select",
      { onchange: () => this.refresh() },
      trials.length > 1 && [
        rival({ against: "usual" }, `Other ${nouns}`, `Their other ${nouns}`),
        rival({ against: "best" }, "Best other", `Their best other ${noun}`),
      ],
      (others.length > 0 || domain.current_model !== null || domain.own !== null) &&
        rival({ against: "expert" }, "Expert"),
      rival({}, "Nothing"),
      trials.length > 1 &&
        group(
          title(nouns),
          trials.map((trial) => choice(trial, `against_trial=${trial.id}`, "That")),
        ),
      group(
        "Someone else",
        others.map((other) => rival({ other }, other)),
      ),
    );
    this.pickers = h("div.row.screen-only", field(title(noun), this.trial), field("Against", this.rival));
  }

  /** `rival` is the query that names it, such as "against=expert". What is left out stays. */
  show(trial, rival) {
    this.trial.value = trial;
    if ([...this.rival.options].some(({ value }) => value === rival)) this.rival.value = rival;
    return this.refresh();
  }

  refresh() {
    // A trial against itself shows nothing, so choosing the rival as the trial falls back on the others.
    if (this.rival.value === `against_trial=${this.trial.value}`) this.rival.selectedIndex = 0;
    const [trial, rival] = [this.trial, this.rival].map(({ value }) => value);
    const labels = [this.rival, this.trial].map(({ selectedOptions }) => selectedOptions[0].dataset.name);
    const isLatest = () => this.trial.value === trial && this.rival.value === rival;
    this.onshow?.(Number(trial), Number(queryOf(rival).against_trial));
    return this.headline.load(async () => {
      const answer = await get(
        this.person.path("trials", trial, "comparison"),
        rival ? queryOf(rival) : { against_trial: trial },
      ).catch((error) => {
        if (isLatest()) this.contrast.show(null);
        throw error;
      });
      if (isLatest()) this.contrast.show(rival ? pairOf(answer, labels) : alone(pairOf(answer, labels)));
      return rival !== "" && headline(this.domain, answer, labels);
    });
  }
}

const pairOf = (answer, labels) => ({
  axis: answer.axis,
  segments: answer.segments.map(({ gap, ...part }) => ({ ...part, gain: gap === null ? null : -gap })),
  before: answer.reference,
  after: answer.trial,
  running: answer.running_gap,
  labels,
  factLabels: labels.toReversed(),
});

function alone(pair) {
  const own = (facts) => Object.entries(facts).map(([name, fact]) => [name, { ...fact, reference: null }]);
  const segments = pair.segments.map((part) => ({
    ...part,
    gain: null,
    facts: Object.fromEntries(own(part.facts)),
  }));
  return { ...pair, segments, alone: true };
}

function headline(domain, { gap, metrics, reference_trials: references, notes: remarks = [] }, [rival, own]) {
  const { metric } = domain.performance;
  const basis = references > 1 && ` (from ${count(references, domain.words.trial)})`;
  if (gap === null) return [muted(`${own} against ${rival}`, basis, "."), notes(domain.plain(remarks))];
  const amount = domain.amountText(gap);
  const [mine, theirs] = metrics[metric];
  return [
    h(
      "p.gap",
      h("b", { class: gap > 0 ? "worse" : "better" }, amount, gap > 0 ? " behind" : " ahead"),
      h(
        "span.muted",
        ` ${own}: ${domain.metricText(metric, mine, theirs)}. ${rival}: ${domain.metricText(metric, theirs, mine)}`,
        basis,
        ".",
      ),
    ),
    notes(domain.plain(remarks)),
  ];
}
