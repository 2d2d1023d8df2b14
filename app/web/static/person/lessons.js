// A person's Lessons tab: what a coach told them, and what their next outing showed. A debrief follows up the
// latest lesson, if there is one, instead of its own earlier advice.

import { getAll, request } from "../core/api.js";
import {
  actionButton,
  card,
  field,
  fill,
  h,
  link,
  muted,
  readOnlyNotice,
  select,
  slot,
  statusLine,
  table,
  tag,
} from "../core/elements.js";
import { joined, timeText, title } from "../core/format.js";
import { confirmDiscard, markSaved } from "../core/navigation.js";

/** Builds the tag that says whether a segment changed after advice. */
export const outcomeTag = ({ changed, gain }) =>
  !changed
    ? tag(gain ? "No clear change" : "Not measured")
    : gain.value > 0
      ? tag("Better", "good")
      : tag("Worse", "caution");

/** Builds the button that records the displayed debrief's advice as a lesson given to the person. */
export function lessonButton(person, { context, focus, patterns, ended_at: end }) {
  // A debrief names each drill only once, so an item's drill may be on another item with the same cause.
  const drillFor = ({ cause }) => [...focus, ...patterns].find((each) => each.cause === cause && each.drill)?.drill;
  const items = focus.map((item) => ({
    segment: item.segment,
    cause: item.cause,
    advice: item.advice,
    drill: item.drill ?? drillFor(item),
  }));
  const line = h("div.row.screen-only");
  // It is dated at the outing's end, so the next outing follows it up, and a second press stores nothing new.
  async function save() {
    await request("POST", person.path("lessons"), { body: { context, given_at: end, items } });
    fill(line, h("p", { role: "status" }, "Recorded. ", link("See their lessons", person.href("lessons"))));
  }
  return fill(line, actionButton("Record as a lesson", save));
}

export async function lessonsTab(domain, person) {
  const contexts = (await getAll(domain.path("contexts"))).filter(({ id }) =>
    Object.hasOwn(person.contexts, id),
  );
  const list = slot(lessonTable);

  const itemText = ({ segment, advice, note, drill, outcome }) => [
    h("div", h("b", `${title(segment)}: `), joined([advice, note, drill && `Drill: ${drill}`], " ")),
    outcome
      ? h("small.detail", outcomeTag(outcome), " ", outcome.text)
      : h("small.detail", "No outcome yet."),
  ];

  function row({ id, context, given_at: time, coach, items }) {
    async function remove() {
      if (!confirm(`Delete the lesson of ${timeText(time)}?`)) return;
      await request("DELETE", person.path("lessons", id));
      await list.load(lessonTable);
    }
    const when = [timeText(time), h("small.detail", joined([context, coach]))];
    return [when, items.map(itemText), domain.allows("write") && actionButton("Delete", remove)];
  }

  async function lessonTable() {
    const rows = (await getAll(person.path("lessons"))).reverse().map(row);
    return rows.length > 0
      ? h("div.stacking", table(["Given", "What was said", ""], rows))
      : muted("None yet.");
  }

  const form = () => lessonForm(domain, person, contexts, () => list.load(lessonTable));
  return [
    contexts.length > 0 &&
      card("Record a lesson", domain.allows("write") ? form() : readOnlyNotice("record lessons")),
    card("Lessons so far", list),
  ];
}

/** Builds the form for a lesson, which has a line of advice and a drill for each segment that it covers. */
function lessonForm(domain, person, contexts, onsaved) {
  const [form, lines, coach] = [h("form.outcome"), h("div.outcome"), h("input")];
  const status = statusLine(form);
  let items, givenAt;

  function addLine() {
    const names = contexts.find(({ id }) => id === contextMenu.value).segments.map(({ name }) => name);
    const item = { segment: select(names), note: h("input", { size: 50 }), drill: h("input") };
    const fields = [
      field(title(domain.words.segment), item.segment),
      field("What you said", item.note),
      field("Drill", item.drill),
    ];
    items.push(item);
    lines.append(h("div.row.fields", fields));
  }

  function clear() {
    [items, givenAt] = [[], null];
    fill(lines);
    addLine();
    markSaved(form, "the lesson", lines.getElementsByTagName("input"));
  }

  async function save() {
    const typed = items
      .map(({ segment, note, drill }) => ({
        segment: segment.value,
        note: note.value.trim() || null,
        drill: drill.value.trim() || null,
      }))
      .filter(({ note, drill }) => note || drill);
    // A retry repeats the first attempt's time, so that the server stores the lesson once.
    givenAt ??= new Date();
    const body = {
      context: contextMenu.value,
      coach: coach.value.trim() || null,
      given_at: givenAt,
      items: typed.length > 0 ? typed : null,
    };
    await request("POST", person.path("lessons"), { body });
    clear();
    await onsaved();
    fill(status, "Saved.");
  }

  const ids = contexts.map(({ id }) => id);
  const contextMenu = select(ids, person.last_context, () => confirmDiscard() && clear());
  const addButton = h(
    "button.quiet",
    { type: "button", onclick: addLine },
    `Another ${domain.words.segment}`,
  );
  clear();
  return fill(
    form,
    h("div.row.fields", field("Context", contextMenu), field("Coach", coach)),
    [lines, addButton, muted("Leave these empty to record what the latest debrief says to fix.")],
    h("div.row", actionButton("Save lesson", save, "primary"), status),
  );
}
