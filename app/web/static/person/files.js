// The files that are kept for a person, to be moved, deleted or given their conditions.

import { all, request } from "../core/api.js";
import { conditionFields, conditionsText } from "../core/conditions.js";
import { fill, h } from "../core/dom.js";
import { count, moment } from "../core/format.js";
import { Names } from "../core/names.js";
import { action, card, field, link, muted, slot } from "../core/parts.js";
import { optionsText } from "../uploads/reading.js";

export async function filesTab(domain, person) {
  const [people, contexts] = await Promise.all(
    ["participants", "contexts"].map((kind) => new Names(kind).load(domain)),
  );
  const [list, outcome] = [slot(), h("p.outcome", { role: "status" })];
  const nameOf = (file) => file.label ?? `The file of ${moment(file.recorded_at)}`;

  async function done(...message) {
    await Promise.all([list.load(files), person.changed()]);
    fill(outcome, message);
  }

  function editor(file) {
    const [participant, context] = [
      [person.id, people],
      [file.context, contexts],
    ].map(([value, { kind }]) => h("input", { value, list: kind }));
    const conditions = conditionFields(domain, file.conditions);
    const save = action(
      "Save",
      async () => {
        const [to, where] = [
          people.resolve(participant.value, save.press),
          contexts.resolve(context.value, save.press),
        ];
        const body = {
          ...(to !== person.id && { participant: to }),
          ...(where !== file.context && { context: where }),
          conditions: conditions.changes(),
        };
        await request("PATCH", person.path("uploads", file.id), { body });
        people.add(to);
        contexts.add(where);
        const moved = body.participant && [
          " It is now with ",
          link(to, domain.href("person", { participant: to, tab: "files" })),
          ".",
        ];
        await done(`${nameOf(file)} was saved.`, moved);
      },
      { class: "primary" },
    );
    return h(
      "details",
      h("summary", "Move or change"),
      h(
        "form.row.fields",
        domain.own?.length !== 1 && field("Participant", participant),
        field("Context", context),
        conditions.fields,
        save,
      ),
    );
  }

  async function remove(file) {
    if (!confirm(`Delete ${nameOf(file)} and its ${domain.words.trials} from ${person.id}?`)) return;
    await request("DELETE", person.path("uploads", file.id));
    await done(`${nameOf(file)} was deleted.`);
  }

  function row(file) {
    const read = optionsText(file.options);
    const facts = [
      file.format,
      file.options.sidecar && "with its .ldx",
      conditionsText(domain, file.conditions),
      read && `read with ${read}`,
    ];
    return h(
      "li",
      h("div", h("b", nameOf(file)), " ", h("small", facts.filter(Boolean).join(" · "))),
      h("span", moment(file.recorded_at)),
      h("span", `${count(file.trials, domain.words.trial)} at ${file.context}`),
      domain.allows("write") && [
        action("Delete", () => remove(file), { class: "quiet" }),
        h("div.outcome", editor(file)),
      ],
    );
  }

  async function removePerson() {
    if (!confirm(`Remove ${person.id} from ${domain.id}?`)) return;
    await request("DELETE", person.path("if-empty"));
    location.assign(domain.href("cohort"));
  }

  async function files() {
    const items = await all(person.path("uploads"));
    if (items.length > 0)
      return h(
        "ol.files",
        items
          .toReversed()
          .sort((a, b) => new Date(b.recorded_at) - new Date(a.recorded_at))
          .map(row),
      );
    // Trials can be moved here from another person's file.
    const [trials, drills] = await Promise.all([
      all(person.path("trials"), { status: "all" }),
      all(person.path("metrics")),
    ]);
    const isEmpty = trials.length + drills.length === 0;
    return [
      muted(
        isEmpty
          ? `Nothing is kept for ${person.id}.`
          : `No file is kept for ${person.id}, but they have ${trials.length > 0 ? domain.words.trials : "drill results"}.`,
      ),
      isEmpty && domain.allowsShared("write") && action(`Remove ${person.id}`, removePerson),
    ];
  }

  list.load(files);
  return [card("Stored files", outcome, list), people.suggestions, contexts.suggestions];
}
