// One file on its way in: whose it is, and then what was taken from it or why nothing was.

import { request } from "../core/api.js";
import { conditionsText } from "../core/conditions.js";
import { fill, h } from "../core/dom.js";
import { count, spaced } from "../core/format.js";
import { action, link, muted, notes, problem, tag } from "../core/parts.js";
import { trialTable } from "../person/trial-table.js";
import { findKept } from "./picking.js";
import { pairs, Reading } from "./reading.js";

const LONGEST_LABEL = 255;

export class Row {
  /** "waiting", "sending", "failed" or "taken" */
  state = "waiting";
  trials = [];
  /** The parts that were filled in for this file in particular, and how: "typed" or "derived". */
  named = new Map();
  /** Where it is kept, once it is. */
  stored = null;
  #anyVehicle = h("input", { type: "checkbox" });
  #reading = new Reading();
  #outcome = h("div.outcome");
  #name = h("div");

  /** `batch` has the `domain`, the `names` of each part, `conditions()`, `storedFiles(participant)`, `onchange`, `onremove` and `send`. */
  constructor(batch, entry) {
    this.batch = batch;
    const input = (part, label) => {
      const oninput = ({ target }) => this.named[target.value ? "set" : "delete"](part, "typed");
      return h("input", {
        list: `${part}s`,
        placeholder: label,
        "aria-label": `${label} of ${entry.path}`,
        oninput,
      });
    };
    this.participant = input("participant", "Participant");
    this.context = input("context", "Context");
    this.remove = h(
      "button.quiet",
      { onclick: () => batch.onremove(this), "aria-label": `Remove ${entry.path}` },
      "Remove",
    );
    this.element = h("li");
    this.offer(entry);
  }

  /** Makes it ready to be sent, with whatever `entry` says anew. Earlier choices stay. */
  offer({ participant, context, ...entry } = {}) {
    Object.assign(this, entry, { state: "waiting", trials: [] });
    for (const [part, name] of Object.entries({ participant, context }).filter(([, name]) => name)) {
      this[part].value = name;
      this.named.set(part, "typed");
    }
    const { domain } = this.batch;
    const metric = ([name, value]) => `${spaced(name)} ${domain.exactText(name, value)}`;
    const facts = [
      this.sidecar && `with ${this.sidecar.name}`,
      conditionsText(domain, this.conditions),
      ...Object.entries(this.metrics ?? {}).map(metric),
    ];
    fill(this.#name, h("b", this.path), " ", h("small", facts.filter(Boolean).join(", ")));
    fill(this.#reading.footer);
    fill(this.#outcome, this.#reading.element);
    fill(this.element, this.#name, this.participant, this.context, this.remove, this.#outcome);
  }

  /** `open` shows each trial at once. */
  async send({ open }) {
    const controls = [this.participant, this.context, this.remove];
    this.state = "sending";
    this.element.ariaBusy = "true";
    for (const control of controls) control.disabled = true;
    try {
      const [participant, context] = this.#place();
      fill(this.#outcome, muted("Reading…"));
      this.#showTaken(await this.#upload(participant, context), participant, context, open);
    } catch (error) {
      this.#showRefusal(error);
    }
    for (const control of controls) control.disabled = false;
    this.element.ariaBusy = "false";
  }

  #place() {
    if (this.file.size === 0) throw new Error("The file is empty: save or copy it again.");
    if (!this.participant.value.trim() || !this.context.value.trim()) {
      throw new Error("Say whose file this is, and in which context.");
    }
    return ["participant", "context"].map((part) =>
      this.batch.names[part].resolve(this[part].value, this.batch.send),
    );
  }

  async #upload(participant, context) {
    const path = (...segments) => this.batch.domain.path("participants", participant, ...segments);
    const label = [...this.path.replace(/[\0-\x1f]/g, " ")].slice(-LONGEST_LABEL).join("");
    if (!this.#reading.touched) {
      // Sent without the choices that it was stored with, a file would be read anew without them.
      const earlier = await findKept(this.file, await this.batch.storedFiles(participant));
      if (earlier) this.#reading.show(earlier.options);
      if (earlier?.options.sidecar && !this.sidecar)
        throw new Error("It is kept with its .ldx: drop that too, or it would be read without.");
    }
    const { columns, units } = this.#reading.options;
    const query = {
      context,
      label,
      recorded_at: this.recordedAt || null,
      column: pairs(columns),
      unit: pairs(units),
      condition: pairs({ ...this.batch.conditions(), ...this.conditions }),
      metric: pairs(this.metrics ?? {}),
      any_vehicle: this.#anyVehicle.checked,
    };
    const form = new FormData();
    if (this.sidecar) for (const part of ["file", "sidecar"]) form.append(part, this[part]);
    return request("POST", path("trials"), { query, body: this.sidecar ? form : this.file });
  }

  #showRefusal(error) {
    const override =
      error.message.includes("any_vehicle") && h("label", this.#anyVehicle, " They are the same: take it");
    const message = error.message.replace(/add any_vehicle=true/, "tick the box");
    const kept = this.stored && muted(`What was read before is still kept for ${this.stored.participant}.`);
    this.offer();
    this.state = "failed";
    fill(this.#outcome, problem({ ...error, message }), kept, override, this.#reading.element);
  }

  #showTaken(answer, participant, context, open) {
    const { domain, names } = this.batch;
    names.participant.add(participant);
    names.context.add(context);
    this.state = "taken";
    this.stored = answer.upload_id === null ? null : { participant, id: answer.upload_id };
    this.trials = [...answer.trials, ...answer.skipped].sort((a, b) => a.start - b.start);
    const summary = h("summary");
    const summarise = () => fill(summary, tally(domain, this.trials));
    const onchange = () => {
      summarise();
      this.batch.onchange();
    };
    const again = async () => {
      await this.send({ open: true });
      this.batch.onchange();
    };
    this.#reading.show(this.#reading.options, answer);
    fill(this.#reading.footer, action("Read it again", again));
    fill(
      this.element,
      this.#name,
      h(
        "span",
        link(participant, domain.href("person", { participant })),
        answer.created.participant && tag("New"),
      ),
      h("span", context, answer.created.context && tag("New")),
      this.stored ? action("Delete", () => this.#takeBack(), { class: "quiet" }) : h("span"),
      fill(
        this.#outcome,
        h("details", { open }, summarise(), trialTable(domain, this.trials, { onchange })),
        this.#reading.element,
        notes(domain.plain(answer.notes)),
      ),
    );
  }

  /** For a file that went to the wrong person or context: it is then ready to be sent again. */
  async #takeBack() {
    const { domain } = this.batch;
    const { participant, id } = this.stored;
    if (!confirm(`Delete the ${domain.words.trials} of ${this.path} from ${participant}?`)) return;
    await request("DELETE", domain.path("participants", participant, "uploads", id));
    this.stored = null;
    this.offer();
    this.participant.focus();
    this.batch.onchange();
  }
}

/** A trial that came in two files counts once. */
export function tally(domain, trials) {
  const distinct = [...new Map(trials.map((trial) => [trial.id, trial])).values()];
  const taken = distinct.filter(({ counts }) => counts).length;
  return `${count(taken, domain.words.trial)} taken, ${distinct.length - taken} skipped`;
}
