// Takes a model to another server, or brings one from there.

import { download, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { action, card, muted, slot } from "../core/parts.js";

export function travel(domain, model) {
  if (!domain.allows("admin")) return null;
  const outcome = slot();
  function onchange({ target }) {
    const [body] = target.files;
    target.value = "";
    outcome.load(async () => {
      const { model: version } = await request("POST", domain.path("models", "import"), { body });
      location.assign(domain.href("model", { model: version }));
    });
  }
  const save = () => download(`${domain.id}-model-${model}.subskill`, domain.path("models", model, "export"));
  return card(
    "Share a model",
    muted(
      "A model from a large cohort gives scores to a club that is too small to train its own. Its file names nobody.",
    ),
    h(
      "div.row",
      model && action(`Export model ${model}`, save),
      h("label.button", "Import a model", h("input.unseen", { type: "file", onchange })),
    ),
    outcome,
  );
}
