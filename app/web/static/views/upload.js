// The Add files view. It collects files from a drop or a dialog, pairs them with any index among them, and
// sends them in turn. Each file's row is in upload-row.js.

import { getAll, request } from "../core/api.js";
import { glossary } from "../core/domain.js";
import {
  actionButton,
  field,
  fill,
  h,
  heading,
  link,
  muted,
  notes,
  options,
  primaryLink,
  readOnlyNotice,
  slot,
  warning,
} from "../core/elements.js";
import { count, joined } from "../core/format.js";
import { KnownNames } from "../core/forms.js";
import { hrefOf } from "../core/navigation.js";
import { noModelCard } from "./models.js";
import { channelNames, FileFields, trialTally, UploadRow } from "./upload-row.js";

const INDEX = /(^|\/)index\.(csv|xlsx)$/i;
const SIDECAR = /\.ldx$/i;
const SYSTEM_FILE = /(^|\/)(\.|~\$|(thumbs\.db|desktop\.ini)$)/i;
const MAX_LISTED_NAMES = 5;

// Each domain's batch lives on while the coach looks at other views.
const batches = new Map();

/** Clears finished uploads from the Add files view, because another view has changed their trials. */
export const clearUploadResults = (domain) =>
  batches
    .get(domain.id)
    ?.rowsIn("taken")
    .forEach((row) => row.remove());

export const hasUnsentFiles = () =>
  [...batches.values()].some((batch) => batch.rowsIn("taken").length < batch.rows.size);

export async function uploadView(domain) {
  if (!domain.allows("write")) return [heading("Add files"), readOnlyNotice("add files")];
  if (!batches.has(domain.id)) batches.set(domain.id, new Batch(domain));
  const { id, preset, isSimulated } = domain;
  const simulationWarning = warning(
    "This cohort is simulated, so real people would be scored against people who do not exist. ",
    preset &&
      preset !== id &&
      link(`Add real files to ${preset}`, hrefOf({ domain: preset, view: "upload" })),
  );
  return [
    heading("Add files", isSimulated, muted(`to ${id}`)),
    isSimulated && !domain.keyParticipants && simulationWarning,
    await batches.get(id).show(domain),
    h("datalist", { id: "channels" }, options(channelNames(domain))),
    glossary(domain, ["Context"]),
  ];
}

/** The files that a coach has chosen to upload to one domain, with a row for each. */
class Batch {
  names = { participant: new KnownNames("participants"), context: new KnownNames("contexts") };
  rows = new Set();
  #storedFiles = new Map();
  #list = h("ol.files");
  #status = h("p", { role: "status" });
  #remarks = slot();
  #nextSteps = slot();
  #uploadButton = actionButton("Upload", () => this.#sendAll(), "primary");
  #sharedFields = h("div.outcome");
  #panel = h(
    "section.card",
    this.#sharedFields,
    h("div.spread-out", this.#status, this.#uploadButton),
    this.#list,
  );
  /** The fields whose values are copied to every row that has none of its own. */
  #forAll;

  constructor(domain) {
    this.domain = domain;
    this.#forAll = new FileFields(domain, (key, value) => {
      for (const row of this.#pending) row.fields.inherit(key, value);
    });
    const { participant, context, conditions } = this.#forAll;
    const namingButton = (source, nameOf) => {
      const onclick = () => this.#pending.forEach((row) => row.fields.suggestParticipant(nameOf(row)));
      return h("button", { onclick }, `Participant from ${source} name`);
    };
    const participantControls = [
      field("Participant for all", participant),
      namingButton("file", ({ file }) => file.name.replace(/\.\w+(\.gz)?$/, "")),
      namingButton("folder", ({ path }) => path.split("/").at(-2)),
    ];
    fill(
      this.#sharedFields,
      h(
        "div.row.fields",
        field("Context for all", context),
        domain.keyParticipants?.length !== 1 && participantControls,
      ),
      h("div.row.fields", { role: "group", "aria-label": "Conditions for all" }, conditions.elements),
    );
  }

  /** Reloads the domain's participant and context names, and returns the elements of the upload list. */
  async show(domain) {
    this.domain = domain;
    const names = await Promise.all(Object.values(this.names).map((known) => known.load(domain)));
    this.onchange();
    const zone = dropZone((picked) => this.#remarks.load(async () => this.#add(await picked)));
    return [zone, this.#remarks, this.#nextSteps, this.#panel, names.map(({ suggestions }) => suggestions)];
  }

  send = () => this.#uploadButton.press();

  /** Returns a participant's stored files, which are fetched once for each press of Upload. */
  storedFiles(participant) {
    if (!this.names.participant.has(participant)) return [];
    if (!this.#storedFiles.has(participant))
      this.#storedFiles.set(participant, getAll(this.domain.path("participants", participant, "uploads")));
    return this.#storedFiles.get(participant);
  }

  rowsIn(...states) {
    return [...this.rows].filter(({ state }) => states.includes(state));
  }

  get #pending() {
    return this.rowsIn("waiting", "failed");
  }

  /** Updates the status line and the links to the debrief or the cohort, after stored trials have changed. */
  onchange() {
    const { domain } = this;
    const people = new Set(
      this.rowsIn("taken").flatMap(({ trials }) => trials.map((trial) => trial.participant)),
    );
    const [participant] = people;
    const seesCohort = !domain.keyParticipants;
    this.updateStatus();
    this.#nextSteps.load(async () => [
      people.size === 1 && primaryLink("See the debrief", domain.href("person", { participant })),
      people.size > 1 && seesCohort && primaryLink("See the cohort", domain.href("cohort")),
      people.size > 0 && seesCohort && domain.current_model === null && (await noModelCard(domain)),
    ]);
  }

  updateStatus() {
    const [taken, failed, unsent] = [
      this.rowsIn("taken"),
      this.rowsIn("failed"),
      this.rowsIn("waiting", "sending"),
    ];
    const trials = taken.flatMap((row) => row.trials);
    const sentences = [
      taken.length > 0 && `${count(taken.length, "file")} read: ${trialTally(this.domain, trials)}.`,
      failed.length > 0 && `${count(failed.length, "file")} not taken: see why below.`,
      unsent.length > 0 && `${count(unsent.length, "file")} to go.`,
    ];
    fill(this.#status, joined(sentences, " "));
    this.#panel.hidden = this.rows.size === 0;
    this.#uploadButton.hidden = this.#sharedFields.hidden = taken.length === this.rows.size;
  }

  async #add(picked) {
    const { entries, sidecars, remarks } = await pairWithIndexes(this.domain, picked);
    // The next files are often from the same context, but seldom from the same person or conditions.
    for (const row of this.rows) row.fields.keepFilled();
    this.#forAll.clearExceptContext();
    const added = [];
    for (const entry of entries) added.push(await this.#rowFor(entry));
    this.#list.prepend(...added.map(({ element }) => element));
    const strays = [];
    for (const { path, file } of sidecars) {
      const row = [...added, ...this.#pending].find(
        (one) => `${one.path}x`.toLowerCase() === path.toLowerCase(),
      );
      if (row) row.prepare({ sidecar: file });
      else strays.push(path);
    }
    this.updateStatus();
    return notes([...remarks, ...fileRemark(strays, "left out, for want of the .ld file of the same name")]);
  }

  /** Returns a picked file's row. A file that is picked again keeps its row, and so its choices. */
  async #rowFor(entry) {
    for (const row of this.rows) {
      if (row.path !== entry.path || !(await haveSameContent(row.file, entry.file))) continue;
      if (row.state !== "sending") row.prepare(entry);
      row.fields.releaseEmpty();
      return row;
    }
    const row = new UploadRow(this, entry);
    row.fields.inherit("context", this.#forAll.context.value);
    if (this.domain.keyParticipants?.length === 1)
      row.fields.participant.value ||= this.domain.keyParticipants[0];
    this.rows.add(row);
    return row;
  }

  /** Sends the files one at a time and in order, because a file without a date is dated by its arrival. */
  async #sendAll() {
    this.#forAll.conditions.changes(); // This throws once for a mistyped condition, before every row does.
    this.#storedFiles.clear();
    const queue = this.#pending;
    for (const row of queue) {
      if (this.rows.has(row)) await row.send({ showTrials: queue.length === 1 });
      this.updateStatus();
    }
    this.#list.prepend(...this.rowsIn("failed").map(({ element }) => element));
    this.onchange();
  }
}

/** Builds the drop zone. `onpick` gets a list of `{ path, file }`, or a promise of one. */
function dropZone(onpick) {
  function onchange({ target }) {
    onpick([...target.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
    target.value = "";
  }
  function ondrop({ dataTransfer }) {
    zone.classList.remove("over");
    const items = [...dataTransfer.items].filter(({ kind }) => kind === "file");
    onpick(Promise.all(items.map(droppedFiles)).then((found) => found.flat()));
  }
  const button = (label, attributes) =>
    h("label.button", label, h("input.unseen", { type: "file", ...attributes, onchange }));
  const zone = h(
    "div.drop-zone",
    {
      ondrop,
      ondragover: () => zone.classList.add("over"),
      ondragleave: () => zone.classList.remove("over"),
    },
    h("h2", "Drop files or a folder here"),
    h(
      "div.row",
      button("Choose files", { multiple: true }),
      button("Choose a folder", { webkitdirectory: true }),
    ),
    muted(
      "As they were saved. Say whose each is in the next step, ",
      "or include an index.csv or index.xlsx with the columns file, participant and context.",
    ),
  );
  return zone;
}

function droppedFiles(item) {
  const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
  return entry?.isDirectory ? filesUnder(entry) : { path: file.name, file };
}

async function filesUnder(entry) {
  if (entry.isFile) return { path: entry.fullPath.slice(1), file: await new Promise(entry.file.bind(entry)) };
  const reader = entry.createReader();
  const found = [];
  // The browser lists a folder a hundred entries at a time.
  for (let part; (part = await new Promise(reader.readEntries.bind(reader))).length > 0;)
    found.push(...(await Promise.all(part.map(filesUnder))).flat());
  return found;
}

/**
 * Sorts the picked files into `entries` to upload, each with what an index says about it, and `sidecars`.
 * The `remarks` name files that an index and the selection disagree about.
 */
async function pairWithIndexes(domain, picked) {
  const visible = picked.filter(({ path }) => !SYSTEM_FILE.test(path));
  if (visible.length === 0) throw new Error("There are no files in that.");
  const kindOf = ({ path }) => (INDEX.test(path) ? "indexes" : SIDECAR.test(path) ? "sidecars" : "files");
  const { indexes, sidecars = [], files = [] } = Object.groupBy(visible, kindOf);
  files.sort((a, b) => a.path.localeCompare(b.path, undefined, { numeric: true }));
  if (!indexes) return { entries: files, sidecars, remarks: [] };

  const unlisted = Map.groupBy(files, ({ path }) => path.normalize());
  const [entries, missing, remarks] = [new Map(), [], []];
  for (const index of indexes) {
    const folder = index.path.replace(INDEX, "$1");
    const sheet = await request("POST", domain.path("index"), { body: index.file });
    remarks.push(...sheet.notes);
    for (const { file: name, ...statements } of sheet.items) {
      const path = (folder + name.replaceAll("\\", "/").replace(/^\.\//, "")).normalize();
      const [found, namesake] = unlisted.get(path) ?? [];
      if (entries.has(path)) throw new Error(`The index lists ${name} twice: keep one row.`);
      if (namesake) throw new Error(`Two files are called ${name}: drop each folder whole, with its index.`);
      if (found) entries.set(path, { ...statements, path, file: found.file });
      else if (!SIDECAR.test(path)) missing.push(name);
      unlisted.delete(path);
    }
  }
  remarks.push(...fileRemark(missing, "in the index but not among these"));
  remarks.push(...fileRemark([...unlisted.keys()], "not in the index, and left out"));
  return { entries: [...entries.values()], sidecars, remarks };
}

/** Compares two files' bytes. Their names prove nothing, because two loggers may name their files alike. */
async function haveSameContent(first, second) {
  if (first.size !== second.size) return false;
  // A file that has changed on disk since it was picked can no longer be read.
  const buffers = await Promise.all([first, second].map((file) => file.arrayBuffer())).catch(() => null);
  if (!buffers) return false;
  const [a, b] = buffers.map((buffer) => new Uint8Array(buffer));
  return a.every((byte, index) => byte === b[index]);
}

/** Returns a list with one sentence about the named files, or an empty list if there are none. */
function fileRemark(names, state) {
  const listed =
    names.slice(0, MAX_LISTED_NAMES).join(", ") + (names.length > MAX_LISTED_NAMES ? ", …" : ".");
  return names.length > 0 ? [`${count(names.length, "file")} ${state}: ${listed}`] : [];
}
