// The names of people or of contexts that exist, so that "ann" does not become a second "Ann" by accident.

import { all } from "./api.js";
import { h } from "./dom.js";
import { checkName } from "./typed.js";

const loosely = (name) => name.toLowerCase().replace(/\s+/g, " ");

export class Names {
  #known = new Set();
  /** What the coach said that they meant, by what they typed. */
  #meant = new Map();

  /** `kind` is "participants" or "contexts". Inputs get suggestions by naming it as their `list`. */
  constructor(kind) {
    this.kind = kind;
    this.suggestions = h("datalist", { id: kind });
  }

  async load(domain) {
    const items = await all(domain.path(this.kind));
    this.#known.clear();
    this.suggestions.replaceChildren();
    for (const { id } of items) this.add(id);
    return this;
  }

  has(name) {
    return this.#known.has(name);
  }

  add(name) {
    if (!this.#known.has(name)) this.suggestions.append(h("option", { value: name }));
    this.#known.add(name);
  }

  /** The id for what was typed. Where that is in question it throws an error with `choices`, which call `again`. */
  resolve(typed, again) {
    const name = checkName(typed);
    if (this.#known.has(name)) return name;
    if (this.#meant.has(name)) return this.#meant.get(name);
    const twin = [...this.#known].find((known) => loosely(known) === loosely(name));
    if (twin === undefined) return name;
    const choice = (label, meant) => [
      label,
      () => {
        this.#meant.set(name, meant);
        again();
      },
    ];
    throw Object.assign(new Error(`“${twin}” is here already. Is “${name}” the same?`), {
      choices: [choice(`Yes, use ${twin}`, twin), choice(`No, add ${name}`, name)],
    });
  }
}
