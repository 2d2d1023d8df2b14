// One participant's view: a heading and a row of tabs. The tabs themselves are in ../person.

import { get } from "../core/api.js";
import { isSimulatedPerson } from "../core/domain.js";
import { card, fill, h, heading, link, muted, slot, tag } from "../core/elements.js";
import { dateText, joined, title } from "../core/format.js";
import { debriefTab } from "../person/debrief.js";
import { lessonsTab } from "../person/lessons.js";
import { drillsTab, filesTab, keysTab } from "../person/records.js";
import { reportTab } from "../person/report.js";
import { trialsTab } from "../person/trials.js";
import { clearUploadResults } from "./upload.js";

const NOT_FOUND = 404;

export async function personView(domain, route) {
  const id = route.participant ?? "";
  const totals = muted();
  // Each tab gets this object, which `load` extends with the API's answer for the participant.
  const person = {
    path: (...segments) => domain.path("participants", id, ...segments),
    href: (tab, choices) => domain.href("person", { participant: id, tab, ...choices }),
    /** Updates the rest of the page after a tab has changed the person's trials. */
    changed() {
      clearUploadResults(domain);
      return load();
    },
  };

  async function load() {
    const { trials, last_recorded_at: latest } = Object.assign(person, await get(person.path()));
    fill(totals, joined([domain.id, domain.countTrials(trials), latest && `latest on ${dateText(latest)}`]));
  }

  try {
    await load();
  } catch (error) {
    if (error.status !== NOT_FOUND) throw error;
    const uploadLink = domain.allows("write") && link("Add files", domain.href("upload"));
    return [heading(id), card("Nothing is stored under this name", uploadLink)];
  }

  const tabs = [
    { name: "debrief", label: "Debrief", build: debriefTab },
    { name: "report", label: "Report", build: reportTab },
    { name: "trials", label: title(domain.words.trials), build: trialsTab },
    { name: "drills", label: "Drills", build: drillsTab },
    { name: "lessons", label: "Lessons", build: lessonsTab },
    { name: "files", label: "Files", build: filesTab },
  ];
  if (domain.allows("admin") && domain.apiKey.domains === null)
    tabs.push({ name: "keys", label: "Keys", build: keysTab });
  const current = tabs.find(({ name }) => name === route.tab) ?? tabs[0];
  const links = tabs.map((tab) => link(tab.label, person.href(tab.name), tab === current));
  const isSimulated = isSimulatedPerson(person.id);
  const cohortTag = domain.isSimulated && !isSimulated && tag("In a simulated cohort", "simulated");
  return [
    heading(
      person.id,
      isSimulated,
      cohortTag,
      totals,
      h("nav.tabs.screen-only", { "aria-label": "Their pages" }, links),
    ),
    slot(() => current.build(domain, person, route)),
  ];
}
