// One file's row in the Add files view. It holds the file's participant, context, conditions and reading
// options, and after the upload shows its trials or why it was refused. upload.js holds the list of rows.

import { namedValues, request } from "../core/api.js";
import {
  actionButton,
  errorMessage,
  field,
  fill,
  h,
  link,
  muted,
  notes,
  options,
  tag,
} from "../core/elements.js";
import { joined, spaced, title, withUnit } from "../core/format.js";
import { conditionFields, findSimilar, numberInput, parseNumber, VehicleOverride } from "../core/forms.js";
import { trialTable } from "../person/trials.js";

const MAX_LABEL_LENGTH = 255;
const NO_OPTIONS = { columns: {}, units: {} };

export const channelNames = (domain) => [...new Set(["time", domain.axis, ...Object.keys(domain.channels)])];

/** Counts the trials that were taken and skipped. A trial that came in two files counts once. */
export function trialTally(domain, trials) {
  const distinct = [...new Map(trials.map((trial) => [trial.id, trial])).values()];
  const taken = distinct.filter(({ counts }) => counts).length;
  return `${domain.countTrials(taken)} taken, ${distinct.length - taken} skipped`;
}

/** Describes the columns, units and sample rate that were stated for a file. */
export function readOptionsText({ columns, units, rate }) {
  const column = ([channel, name]) => (name ? `${spaced(channel)} from “${name}”` : `no ${spaced(channel)}`);
  const unit = ([channel, name]) => `${spaced(channel)} in ${name}`;
  return joined(
    [...Object.entries(columns).map(column), ...Object.entries(units).map(unit), rate && `${rate} Hz`],
    ", ",
  );
}

/**
 * The fields for a file's participant, context and conditions. The batch has one more set, "for all", whose
 * values a row inherits wherever it has none of its own.
 */
export class FileFields {
  participant = h("input", { list: "participants" });
  context = h("input", { list: "contexts" });
  #controls;
  /**
   * The fields that the batch's "for all" values must not overwrite, by key. A field is "stated" if its value
   * was given for this file, and "kept" if it was suggested or inherited and should now stay.
   */
  #origins = new Map();

  /** `onchange(key, value)` is called whenever a value changes. */
  constructor(domain, onchange) {
    this.conditions = conditionFields(domain);
    this.onchange = onchange;
    const conditions = [...this.conditions.controls].map(([name, control]) => [`condition ${name}`, control]);
    this.#controls = new Map([["participant", this.participant], ["context", this.context], ...conditions]);
    for (const [key, control] of this.#controls) {
      control.addEventListener("input", () => {
        this.#origins.set(key, control.value ? "stated" : undefined);
        onchange(key, control.value);
      });
    }
  }

  #set(key, value, origin) {
    const control = this.#controls.get(key);
    const offered = [...(control.options ?? [])].map((option) => option.value);
    control.value = findSimilar(offered, String(value)) ?? value;
    this.#origins.set(key, origin);
    this.onchange(key, value);
  }

  inherit(key, value) {
    if (!this.#origins.get(key)) this.#set(key, value);
  }

  /** Fills in the participant, context and conditions that an index sheet gives for the file. */
  state({ participant, context, conditions = {} }) {
    const entries = Object.entries(conditions).map(([name, value]) => [`condition ${name}`, value]);
    for (const [key, value] of [["participant", participant], ["context", context], ...entries])
      if (value != null && value !== "") this.#set(key, value, "stated");
  }

  suggestParticipant(name) {
    if (name && this.#origins.get("participant") !== "stated") this.#set("participant", name, "kept");
  }

  /** Stops the batch's "for all" values from overwriting the fields for which `applies(key, value)` holds. */
  #keep(applies) {
    for (const [key, { value }] of this.#controls)
      if (applies(key, value) && !this.#origins.get(key)) this.#origins.set(key, "kept");
  }

  keepFilled() {
    this.#keep((key, value) => key !== "context" && value);
  }

  keepAll() {
    this.#keep(() => true);
  }

  releaseEmpty() {
    for (const [key, { value }] of this.#controls) if (!value) this.#origins.delete(key);
  }

  clearExceptContext() {
    for (const control of this.#controls.values()) if (control !== this.context) control.value = "";
  }
}

export class UploadRow {
  /** One of "waiting", "sending", "failed" and "taken". */
  state = "waiting";
  trials = [];
  element = h("li");
  /** The `participant` and upload `id` under which the file is stored, or null. */
  #stored = null;
  #vehicleOverride = new VehicleOverride();
  #title = h("div");
  #details = h("small");
  #outcome = h("div.outcome");
  #readOptions;
  #settings;
  #removeButton;

  constructor(batch, entry) {
    const { domain } = batch;
    this.batch = batch;
    this.fields = new FileFields(domain, () => this.#describe());
    for (const name of ["participant", "context"])
      Object.assign(this.fields[name], {
        placeholder: title(name),
        ariaLabel: `${title(name)} of ${entry.path}`,
      });
    for (const [name, control] of this.fields.conditions.controls)
      control.ariaLabel = `${title(name)} of ${entry.path}`;
    this.#readOptions = new ReadOptionsEditor(domain);
    const conditions = h(
      "details",
      h("summary", "Conditions"),
      h("div.row.fields", this.fields.conditions.elements),
    );
    this.#settings = () =>
      h("div.file-settings", domain.hasConditions && conditions, this.#readOptions.element);
    this.#removeButton = h(
      "button.quiet",
      { onclick: () => this.remove(), "aria-label": `Remove ${entry.path}` },
      "Remove",
    );
    this.prepare(entry);
  }

  remove() {
    this.batch.rows.delete(this);
    this.element.remove();
    this.batch.updateStatus();
  }

  /**
   * Resets the row so that its file can be uploaded. The argument holds the file and what an index sheet says
   * about it. Fields that it does not mention keep their values.
   */
  prepare({ participant, context, conditions, rate, ...entry } = {}) {
    Object.assign(this, entry, { state: "waiting", trials: [] });
    this.fields.state({ participant, context, conditions });
    if (rate) this.#readOptions.rateInput.value = rate;
    this.#describe();
    fill(this.#title, h("b", this.path), " ", this.#details);
    fill(this.#readOptions.footer);
    fill(this.#outcome, this.#settings());
    fill(
      this.element,
      this.#title,
      this.fields.participant,
      this.fields.context,
      this.#removeButton,
      this.#outcome,
    );
  }

  #describe() {
    const { domain } = this.batch;
    const conditions = [...this.fields.conditions.controls].filter(([, { value }]) => value);
    const parts = [
      this.sidecar && `with ${this.sidecar.name}`,
      ...conditions.map(
        ([name, { value }]) => `${spaced(name)} ${withUnit(value, domain.conditions[name].unit)}`,
      ),
      ...Object.entries(this.metrics ?? {}).map(
        ([name, value]) => `${spaced(name)} ${domain.enteredText(name, value)}`,
      ),
    ];
    fill(this.#details, joined(parts, ", "));
  }

  /** Uploads the file and shows the outcome. With `showTrials`, its table of trials starts open. */
  async send({ showTrials }) {
    const controls = [this.fields.participant, this.fields.context, this.#removeButton];
    this.state = "sending";
    this.element.ariaBusy = "true";
    for (const control of controls) control.disabled = true;
    try {
      const [participant, context] = this.#destination();
      fill(this.#outcome, muted("Reading…"));
      this.#showResult(await this.#upload(participant, context), participant, context, showTrials);
    } catch (error) {
      this.#showRefusal(error);
    }
    for (const control of controls) control.disabled = false;
    this.element.ariaBusy = "false";
  }

  #destination() {
    if (this.file.size === 0) throw new Error("The file is empty: save or copy it again.");
    const kinds = ["participant", "context"];
    if (kinds.some((kind) => !this.fields[kind].value.trim()))
      throw new Error("Say whose file this is, and in which context.");
    return kinds.map((kind) => this.batch.names[kind].resolve(this.fields[kind].value, this.batch.send));
  }

  async #upload(participant, context) {
    if (!this.#readOptions.wasEdited) {
      // A stored file that is sent without its options would be read again without them.
      const earlier = await findStored(this.file, await this.batch.storedFiles(participant));
      if (earlier) this.#readOptions.show(earlier.options);
      if (earlier?.options.sidecar && !this.sidecar)
        throw new Error("It is kept with its .ldx: drop that too, or it would be read without.");
    }
    const { columns, units, rate } = this.#readOptions.options;
    const query = {
      context,
      label: [...this.path.replace(/[\0-\x1f]/g, " ")].slice(-MAX_LABEL_LENGTH).join(""),
      recorded_at: this.recorded_at || null,
      column: namedValues(columns),
      unit: namedValues(units),
      rate: rate ? parseNumber(rate, "the sample rate") : null,
      condition: namedValues(this.fields.conditions.changes()),
      metric: namedValues(this.metrics ?? {}),
      any_vehicle: this.#vehicleOverride.isChecked,
    };
    const form = new FormData();
    if (this.sidecar) for (const part of ["file", "sidecar"]) form.append(part, this[part]);
    const path = this.batch.domain.path("participants", participant, "trials");
    return request("POST", path, { query, body: this.sidecar ? form : this.file });
  }

  #showRefusal(error) {
    const kept = this.#stored && muted(`What was read before is still kept for ${this.#stored.participant}.`);
    this.prepare();
    this.state = "failed";
    this.#vehicleOverride.offerFor(error);
    // A sequence's channels are computed from markers, so no column of the file is one of them.
    if (error.columns && !this.batch.domain.display.sequence) this.#readOptions.offerColumns(error.columns);
    fill(this.#outcome, errorMessage(error), kept, this.#vehicleOverride.element, this.#settings());
  }

  #showResult(answer, participant, context, showTrials) {
    const { domain, names } = this.batch;
    names.participant.add(participant);
    names.context.add(context);
    this.fields.keepAll();
    this.state = "taken";
    this.#stored = answer.upload_id === null ? null : { participant, id: answer.upload_id };
    this.trials = [...answer.trials, ...answer.skipped].sort((a, b) => a.start - b.start);
    const summary = h("summary", trialTally(domain, this.trials));
    const onchange = () => {
      fill(summary, trialTally(domain, this.trials));
      this.batch.onchange();
    };
    const readAgain = () => this.send({ showTrials: true }).then(() => this.batch.onchange());
    this.#readOptions.show(this.#readOptions.options, answer);
    fill(this.#readOptions.footer, actionButton("Read it again", readAgain));
    const trials = h("details", { open: showTrials }, summary, trialTable(domain, this.trials, { onchange }));
    fill(
      this.element,
      this.#title,
      h(
        "span",
        link(participant, domain.href("person", { participant })),
        answer.created.participant && tag("New"),
      ),
      h("span", context, answer.created.context && tag("New")),
      this.#stored ? actionButton("Delete", () => this.#deleteStored(), "quiet") : h("span"),
      fill(this.#outcome, trials, this.#readOptions.element, notes(domain.reword(answer.notes))),
    );
  }

  /** Deletes a file that went to the wrong person or context, and makes it ready to be sent again. */
  async #deleteStored() {
    const { domain } = this.batch;
    const { participant, id } = this.#stored;
    if (!confirm(`Delete the ${domain.words.trials} of ${this.path} from ${participant}?`)) return;
    await request("DELETE", domain.path("participants", participant, "uploads", id));
    this.#stored = null;
    this.prepare();
    this.fields.releaseEmpty();
    this.fields.participant.focus();
    this.batch.onchange();
  }
}

/** Returns the one of a person's `uploads` that has the same content as `file`, if any. */
async function findStored(file, uploads) {
  const sameSize = uploads.filter(({ size }) => size === file.size);
  if (sameSize.length === 0) return undefined;
  // Browsers offer no digests to a page that came over plain HTTP from another machine.
  if (!crypto.subtle)
    return sameSize.find(({ label }) => label === null || label.split("/").at(-1) === file.name);
  const bytes = new Uint8Array(await crypto.subtle.digest("SHA-256", await file.arrayBuffer()));
  const hex = [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  return sameSize.find(({ digest }) => digest === hex);
}

let editorCount = 0;

/**
 * The editor of how a file is read: its sample rate, and each channel's column and unit. Only edits are sent.
 */
class ReadOptionsEditor {
  wasEdited = false;
  footer = h("div");
  rateInput = numberInput({ placeholder: "as in the file", size: 10 });
  #lines = [];
  #fileColumns = [];
  #summary = h("summary");
  #table = h("div.reading");
  #remark = muted();
  #suggestions = h("datalist", { id: `columns-${(editorCount += 1)}` });

  constructor(domain) {
    this.domain = domain;
    const forget = () => {
      this.wasEdited = true;
      this.rateInput.value = "";
      this.show(NO_OPTIONS);
    };
    const oninput = () => {
      this.wasEdited = true;
      this.#summarise();
    };
    const controls = h(
      "div.row",
      field("Samples or frames a second", this.rateInput),
      h("button.quiet", { onclick: () => this.#addLine({}).channel.focus() }, "Name another column"),
      h("button.quiet", { onclick: forget }, "Forget these choices"),
    );
    const parts = [this.#summary, this.#remark, this.#table, controls, this.footer, this.#suggestions];
    this.element = h("details", { oninput }, parts);
    this.show(NO_OPTIONS);
  }

  /** The stated `columns` and `units`, by channel, and the `rate` as typed. Letter case does not matter. */
  get options() {
    const stated = (part, spell) =>
      this.#lines
        .map((line) => [line.channel.value.trim().replaceAll(" ", "_"), line[part].value.trim(), line])
        // An empty column leaves a channel out, which means something only if the channel had one.
        .filter(
          ([channel, value, line]) =>
            channel && line.statedParts.has(part) && (value || (part === "column" && line.hadColumn)),
        )
        .map(([channel, value]) => [
          findSimilar(channelNames(this.domain), channel) ?? channel,
          spell(value),
        ]);
    const columns = stated("column", (name) => findSimilar(this.#fileColumns, name) ?? name);
    return {
      columns: Object.fromEntries(columns),
      units: Object.fromEntries(stated("unit", String)),
      rate: this.rateInput.value.trim(),
    };
  }

  /** Shows the coach's choice of columns, units and rate, beside those recognised in an upload's `answer`. */
  show({ columns, units, rate }, answer, extraChannels = []) {
    const recognised = new Map(answer?.columns.map((found) => [found.channel, found]));
    this.#lines = [];
    this.rateInput.value ||= rate ?? "";
    fill(this.#table, h("small", "Channel"), h("small", "Column in the file"), h("small", "Unit"));
    for (const channel of new Set([
      ...recognised.keys(),
      ...extraChannels,
      ...Object.keys({ ...columns, ...units }),
    ]))
      this.#addLine(
        { channel, ...recognised.get(channel) },
        { column: columns[channel], unit: units[channel] },
      );
    if (this.#lines.length === 0) this.#addLine({});
    if (answer) {
      const unused = answer.ignored.length > 0 && ` Not used: ${answer.ignored.join(", ")}.`;
      this.#setFileColumns([...answer.columns.map(({ column }) => column), ...answer.ignored]);
      fill(
        this.#remark,
        `Read as ${answer.format}`,
        answer.vehicle && `, for ${answer.vehicle}`,
        ".",
        unused,
      );
    }
    this.#summarise();
  }

  /** After a file is refused, offers its column names so that the coach can map them to channels. */
  offerColumns(names) {
    this.show(this.options, null, channelNames(this.domain));
    this.#setFileColumns(names);
    fill(this.#remark, `Leave a line empty to have it recognised. The file’s columns: ${names.join(", ")}.`);
  }

  #setFileColumns(names) {
    this.#fileColumns = names;
    fill(this.#suggestions, options(names));
  }

  #summarise() {
    const text = readOptionsText(this.options);
    fill(this.#summary, "Columns and units", text && h("b", `: ${text}`));
  }

  /** Adds a line for a channel, with what was `found` in the file, and any `stated` column or unit. */
  #addLine(found, stated = {}) {
    const statedParts = new Set(["column", "unit"].filter((part) => stated[part] !== undefined));
    const line = { statedParts, hadColumn: !found.channel || Boolean(found.column) || stated.column === "" };
    for (const [part, list] of [["channel", "channels"], ["column", this.#suggestions.id], ["unit"]]) {
      const oninput = () => {
        statedParts.add(part);
        if (part === "column" && found.column) line.unit.value = ""; // That was the previous column's unit.
      };
      const label = found.channel ? `${title(part)} of ${spaced(found.channel)}` : title(part);
      const readonly = part === "channel" && Boolean(found.channel);
      line[part] = h("input", {
        value: stated[part] ?? found[part],
        list,
        oninput,
        "aria-label": label,
        readonly,
      });
      this.#table.append(line[part]);
    }
    this.#lines.push(line);
    return line;
  }
}
