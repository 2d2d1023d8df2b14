// What stands between a domain and its first scores.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { card, muted, notes } from "../core/parts.js";
import { currentRoute } from "../core/route.js";
import { training } from "../models/training.js";

export async function nextStep(domain) {
  if (domain.own)
    return card("No scores yet", h("p", "Scores come once your coach has trained a model on the cohort."));
  const { trials, participants, needs } = await get(domain.path());
  const { trial } = domain.words;
  const stock = `${count(trials, trial)} from ${count(participants, "participant")} so far.`;
  if (needs.length === 0) {
    return card(
      "Ready to train",
      h("p", `${stock} Scores come once a model has learned from them.`),
      await training(domain),
    );
  }
  return card(
    trials === 0 ? `No ${domain.words.trials} yet` : "No model yet",
    h(
      "p",
      trials > 0 ? `${stock} ` : `Start by adding files of ${domain.words.trials}. `,
      "Scores come from a model, which learns from the whole cohort.",
    ),
    notes(domain.plain(needs)),
    trials > 0 && muted("Meanwhile, each person’s page has a debrief of their latest outing."),
    domain.allows("write") &&
      currentRoute().view !== "upload" &&
      h("p", h("a.button.primary", { href: domain.href("upload") }, "Add files")),
  );
}
