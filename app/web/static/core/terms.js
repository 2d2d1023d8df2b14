// The page's terms, in a line each.

import { h } from "./dom.js";
import { title } from "./format.js";

const meanings = ({ words, window }) => ({
  Subskill: `One ability behind performance, judged from the last ${window} ${words.trials} and any drills.`,
  Score: "0 is the cohort’s weak end in a subskill and 100 its strong end. It can pass either.",
  Percentile:
    "A place from the novice reference (0) to the expert one (100), or past either. It is not a rank.",
  "90% range": "The truth should lie inside it 9 times in 10. Bars and bands draw it.",
  Observed: `The person’s own ${words.trials} or drills show this subskill.`,
  Unreliable: `In this cohort, a person’s earlier and later ${words.trials} often disagree on it.`,
  Inferred: "Nothing shows it directly: it is a guess from their other subskills.",
  Unmeasured: "The cohort has no metric for it, so there is no score.",
  "Unusual data": "Unlike anyone else’s, so the ranges are wider. Check the units and the equipment.",
  Gain: `The model’s estimate of how much ${words.trials} would improve, with all else as it is.`,
  Noise: `What varies from ${words.trial} to ${words.trial} while the person stays the same.`,
  Context: `Where ${words.trials} can be compared: ${words.context}.`,
  Outing: `${title(words.trials)} with no long break between them.`,
  Ideal: `The outing’s best ${words.segments}, added up.`,
  Usual: `The mean of the outing’s ${words.trials}, but for any that are far off or in other conditions.`,
  Spread: `The standard deviation of the same ${words.trials}: the smaller, the more consistent.`,
  Course: `Contexts on one course share its map and its ${words.segments}.`,
  Model: "What was learned from the cohort. Scores compare only under one model.",
  Reference: `The ${words.trials} that set the ends of the percentile: the best and worst, unless named.`,
});

/** `names` may hold false for a term that this view turned out not to need. */
export function terms(domain, names) {
  const meaning = meanings(domain);
  const lines = names
    .filter(Boolean)
    .map((name) => h("div", h("dt", `${name}:`), " ", h("dd", meaning[name])));
  return h("dl.terms", lines);
}
