// The files that a coach has picked in one domain, and sending them.

import { nextStep } from "../cohort/next-step.js";
import { all } from "../core/api.js";
import { conditionFields, hasConditions } from "../core/conditions.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { Names } from "../core/names.js";
import { action, field, notes, slot } from "../core/parts.js";
import { belongsTo, dropZone, remark, sameContent, sortOut } from "./picking.js";
import { Row, tally } from "./row.js";

export class Batch {
  names = { participant: new Names("participants"), context: new Names("contexts") };
  #rows = new Set();
  #storedFiles = new Map();
  #list = h("ol.files");
  #status = h("p", { role: "status" });
  #remarks = slot();
  #onward = slot();
  #upload = action("Upload", () => this.#sendAll(), { class: "primary" });
  #forAll = {};
  #naming;
  #panel;

  constructor(domain) {
    this.domain = domain;
    for (const part of ["participant", "context"]) {
      this.#forAll[part] = h("input", {
        list: `${part}s`,
        oninput: ({ target }) => this.#fillBlanks(part, target.value),
      });
    }
    const nameBy = (source, name) =>
      h("button", { onclick: () => this.#derive(name) }, `Participant from ${source} name`);
    const conditions = conditionFields(domain);
    this.conditions = conditions.changes;
    this.#naming = h(
      "div.outcome",
      h(
        "div.row.fields",
        field("Context for all", this.#forAll.context),
        domain.own?.length !== 1 && [
          field("Participant for all", this.#forAll.participant),
          nameBy("file", ({ file }) => file.name.replace(/\.\w+(\.gz)?$/, "")),
          nameBy("folder", ({ path }) => path.split("/").at(-2) ?? ""),
        ],
      ),
      hasConditions(domain) &&
        h("div.row.fields", { role: "group", "aria-label": "Conditions for all" }, conditions.fields),
    );
    this.#panel = h(
      "section.card",
      { hidden: true },
      this.#naming,
      h("div.spread-out", this.#status, this.#upload),
      this.#list,
    );
  }

  /** Its elements, for the domain as it now is. */
  async show(domain) {
    this.domain = domain;
    const names = await Promise.all(Object.values(this.names).map((list) => list.load(domain)));
    this.onchange();
    const take = (chosen) => this.#remarks.load(async () => this.#take(await chosen));
    return [
      dropZone(take),
      this.#remarks,
      this.#onward,
      this.#panel,
      names.map(({ suggestions }) => suggestions),
    ];
  }

  send = () => this.#upload.press();

  storedFiles(participant) {
    const list = () => all(this.domain.path("participants", participant, "uploads"));
    if (!this.#storedFiles.has(participant)) {
      this.#storedFiles.set(participant, this.names.participant.has(participant) ? list() : []);
    }
    return this.#storedFiles.get(participant);
  }

  /** Drops the account of what was taken, which a change elsewhere has outdated. */
  forgetTaken() {
    this.#inState("taken").forEach(this.onremove);
  }

  onremove = (row) => {
    this.#rows.delete(row);
    row.element.remove();
    this.#report();
  };

  onchange() {
    const { domain } = this;
    const onward = (text, href) => h("p", h("a.button.primary", { href }, text));
    const people = new Set(
      this.#inState("taken").flatMap(({ trials }) => trials.map(({ participant }) => participant)),
    );
    const [participant] = people;
    this.#report();
    this.#onward.load(async () => [
      people.size === 1 && onward("See the debrief", domain.href("person", { participant })),
      people.size > 1 && !domain.own && onward("See the cohort", domain.href("cohort")),
      people.size > 0 && !domain.own && domain.current_model === null && (await nextStep(domain)),
    ]);
  }

  #inState(...states) {
    return [...this.#rows].filter(({ state }) => states.includes(state));
  }

  get #pending() {
    return this.#inState("waiting", "failed");
  }

  #fillBlanks(part, name) {
    for (const row of this.#pending) if (!row.named.has(part)) row[part].value = name;
  }

  #derive(nameOf) {
    for (const row of this.#pending.filter(
      (row) => row.named.get("participant") !== "typed" && nameOf(row),
    )) {
      row.participant.value = nameOf(row);
      row.named.set("participant", "derived");
    }
  }

  #report() {
    const [taken, failed, waiting] = [["taken"], ["failed"], ["waiting", "sending"]].map((states) =>
      this.#inState(...states),
    );
    const trials = taken.flatMap(({ trials }) => trials);
    const parts = [
      taken.length > 0 && `${count(taken.length, "file")} read: ${tally(this.domain, trials)}.`,
      failed.length > 0 && `${count(failed.length, "file")} not taken: see why below.`,
      waiting.length > 0 && `${count(waiting.length, "file")} to go.`,
    ];
    this.#status.textContent = parts.filter(Boolean).join(" ");
    this.#panel.hidden = this.#rows.size === 0;
    this.#upload.hidden = this.#naming.hidden = taken.length === this.#rows.size;
  }

  async #take(chosen) {
    const { entries, sidecars, remarks } = await sortOut(this.domain, chosen);
    // The next files are often from the same place, and seldom the same person's.
    for (const row of this.#rows)
      if (row.participant.value) row.named.set("participant", row.named.get("participant") ?? "derived");
    this.#forAll.participant.value = "";
    const offered = [];
    for (const entry of entries) offered.push(await this.#rowFor(entry));
    this.#list.prepend(...offered.map(({ element }) => element));
    const alone = sidecars.filter((sidecar) => {
      const row = [...offered, ...this.#pending].find(({ path }) => belongsTo(sidecar, path));
      row?.offer({ sidecar: sidecar.file });
      return !row;
    });
    this.#report();
    const strays = remark(
      alone.map(({ path }) => path),
      "left out, for want of the .ld file of the same name",
    );
    return notes([...remarks, strays].filter(Boolean));
  }

  /** A file that is picked again keeps its row, and so the choices that were made for it. */
  async #rowFor(entry) {
    for (const row of this.#rows) {
      if (row.path !== entry.path || !(await sameContent(row.file, entry.file))) continue;
      if (row.state !== "sending") row.offer(entry);
      return row;
    }
    const row = new Row(this, entry);
    row.context.value ||= this.#forAll.context.value;
    if (this.domain.own?.length === 1) row.participant.value ||= this.domain.own[0];
    this.#rows.add(row);
    return row;
  }

  // One at a time and in order, because files with no date of their own are dated by their arrival.
  async #sendAll() {
    this.conditions(); // a mistyped one is said once, not by every file
    const warn = (event) => event.preventDefault();
    addEventListener("beforeunload", warn);
    this.#storedFiles.clear();
    const queue = this.#pending;
    for (const row of queue) {
      if (this.#rows.has(row)) await row.send({ open: queue.length === 1 });
      this.#report();
    }
    removeEventListener("beforeunload", warn);
    this.#list.prepend(...this.#inState("failed").map(({ element }) => element));
    this.onchange();
  }
}
