// One person: their debrief, their report, and what is kept of them.

import { get } from "../core/api.js";
import { isSimulatedPerson } from "../core/domain.js";
import { fill, h } from "../core/dom.js";
import { count, day, title } from "../core/format.js";
import { card, heading, link, muted, slot, tag } from "../core/parts.js";
import { debriefTab } from "../debrief/view.js";
import { forgetTaken } from "../uploads/view.js";
import { drillsTab } from "./drills.js";
import { filesTab } from "./files.js";
import { keysTab } from "./keys.js";
import { reportTab } from "./report.js";
import { trialsTab } from "./trials.js";

const NOT_FOUND = 404;

export async function personView(domain, route) {
  const id = route.participant ?? "";
  const path = (...segments) => domain.path("participants", id, ...segments);
  const facts = muted();

  async function describe() {
    Object.assign(person, await get(path()));
    const parts = [
      domain.id,
      count(person.trials, domain.words.trial),
      person.last_recorded_at && `latest on ${day(person.last_recorded_at)}`,
    ];
    fill(facts, parts.filter(Boolean).join(" · "));
  }
  const person = {
    path,
    href: (tab, more) => domain.href("person", { participant: id, tab, ...more }),
    /** To be called once their trials have changed. */
    changed() {
      forgetTaken(domain);
      return describe();
    },
  };
  try {
    await describe();
  } catch (error) {
    if (error.status !== NOT_FOUND) throw error;
    return [
      heading(id),
      card(
        "Nothing is stored under this name",
        domain.allows("write") && link("Add files", domain.href("upload")),
      ),
    ];
  }

  const tabs = new Map([
    ["debrief", ["Debrief", debriefTab]],
    ["report", ["Report", reportTab]],
    ["trials", [title(domain.words.trials), trialsTab]],
    ["drills", ["Drills", drillsTab]],
    ["files", ["Files", filesTab]],
  ]);
  if (domain.allows("admin") && domain.caller.domains === null) tabs.set("keys", ["Keys", keysTab]);
  const current = tabs.has(route.tab) ? route.tab : "debrief";
  const links = [...tabs].map(([name, [label]]) => link(label, person.href(name), name === current));
  return [
    heading(
      person.id,
      isSimulatedPerson(person.id),
      domain.simulated && !isSimulatedPerson(person.id) && tag("In a simulated cohort", "simulated"),
      facts,
      h("nav.tabs.screen-only", { "aria-label": "Their pages" }, links),
    ),
    slot(() => tabs.get(current)[1](domain, person, route)),
  ];
}
