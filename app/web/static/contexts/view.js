// A domain's contexts: where each is, what it takes, and its segments.

import { all, get, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, title } from "../core/format.js";
import { Names } from "../core/names.js";
import { action, card, field, heading, muted, readOnly, select, slot } from "../core/parts.js";
import { redraw, remember } from "../core/route.js";
import { terms } from "../core/terms.js";
import { segmentsEditor } from "./segments.js";
import { settingsForm } from "./settings.js";

const SETTLING = 10; // seconds, for a survey that may still move the segments

export async function contextsView(domain, route) {
  const contexts = await all(domain.path("contexts"));
  const [facts, editor] = [muted(), slot()];

  /** Draws it anew, with a `message` on what was just done to it. */
  const show = (id, message) =>
    editor.load(async () => {
      const context = await get(domain.path("contexts", id), { wait: SETTLING });
      facts.textContent = `${count(context.trials, domain.words.trial)} by ${count(context.participants, "participant")}`;
      return [
        context.axis && card(title(domain.words.segments), await segmentsEditor(domain, context)),
        card(
          "Settings",
          settingsForm(domain, context, contexts, { message, onsaved: (text) => show(id, text) }),
        ),
      ];
    });

  const chosen = (contexts.find(({ id }) => id === route.context) ?? contexts[0])?.id;
  const picker = select(
    contexts.map(({ id }) => [id, id]),
    chosen,
    (context) => {
      remember({ context });
      show(context);
    },
  );
  if (chosen) show(chosen);
  return [
    heading("Contexts", domain.simulated, chosen && [field("Context", picker), facts]),
    !domain.allows("write") && readOnly("change a context"),
    editor,
    domain.allows("write") && addition(domain, contexts),
    terms(domain, ["Context", "Course"]),
  ];
}

function addition(domain, contexts) {
  const [input, names] = [h("input"), new Names("contexts")];
  for (const { id } of contexts) names.add(id);
  const add = action("Add a context", async () => {
    const context = names.resolve(input.value, add.press);
    await request("PUT", domain.path("contexts", context), { body: {} });
    remember({ context });
    redraw();
  });
  return card(
    "Another context",
    muted("Uploading a file to a new name makes one too."),
    h("form.row.fields", field("Its name", input), add),
  );
}
