// Takes files or folders from a drop or a dialog, and pairs them with the rows of any index.csv among them.

import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { muted } from "../core/parts.js";
import { typedNumber } from "../core/typed.js";
import { readIndex } from "./index-file.js";

const INDEX = /(^|\/)index\.csv$/i;
const SIDECAR = /\.ldx$/i;
const LITTER = /(^|\/)(\.|(thumbs\.db|desktop\.ini)$)/i;
const MOST_NAMED = 5;

/** `take` gets a promise of `{path, file}` for everything that was chosen. */
export function dropZone(take) {
  const chooser = (label, attributes) => {
    const onchange = ({ target }) => {
      take([...target.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
      target.value = "";
    };
    return h("label.button", label, h("input.unseen", { type: "file", ...attributes, onchange }));
  };
  const zone = h(
    "div.drop-zone",
    {
      ondragover: () => zone.classList.add("over"),
      ondragleave: () => zone.classList.remove("over"),
      ondrop: ({ dataTransfer }) => {
        zone.classList.remove("over");
        const items = [...dataTransfer.items].filter(({ kind }) => kind === "file");
        take(Promise.all(items.map(dropped)).then((found) => found.flat()));
      },
    },
    h("h2", "Drop files or a folder here"),
    h(
      "div.row",
      chooser("Choose files", { multiple: true }),
      chooser("Choose a folder", { webkitdirectory: true }),
    ),
    muted(
      "As they were saved. Say whose each is in the next step, or include an index.csv with the columns file, participant and context.",
    ),
  );
  return zone;
}

function dropped(item) {
  const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
  return entry?.isDirectory ? walk(entry) : { path: file.name, file };
}

async function walk(entry) {
  if (entry.isFile) return { path: entry.fullPath.slice(1), file: await new Promise(entry.file.bind(entry)) };
  const reader = entry.createReader();
  const found = [];
  // A folder is handed over a hundred entries at a time.
  for (let batch; (batch = await new Promise(reader.readEntries.bind(reader))).length > 0;) {
    found.push(...(await Promise.all(batch.map(walk))).flat());
  }
  return found;
}

/** The files to upload, with whatever an index says of each, and `remarks` on those that do not pair up. */
export async function sortOut(domain, chosen) {
  const visible = chosen.filter(({ path }) => !LITTER.test(path));
  if (visible.length === 0) throw new Error("There are no files in that.");
  const indexes = visible.filter(({ path }) => INDEX.test(path));
  const sidecars = visible.filter(({ path }) => SIDECAR.test(path));
  const files = visible
    .filter(({ path }) => !INDEX.test(path) && !SIDECAR.test(path))
    .sort((a, b) => a.path.localeCompare(b.path, undefined, { numeric: true }));
  if (indexes.length === 0) return { entries: files, sidecars, remarks: [] };

  const unlisted = Map.groupBy(files, ({ path }) => path.normalize());
  const [entries, absent] = [new Map(), []];
  for (const index of indexes) {
    const folder = index.path.replace(INDEX, "$1");
    for (const cells of await readIndex(index.file)) {
      const path = (folder + cells.file.replaceAll("\\", "/").replace(/^\.\//, "")).normalize();
      if (entries.has(path)) throw new Error(`index.csv lists ${cells.file} twice: keep one row.`);
      const [found, twin] = unlisted.get(path) ?? [];
      if (twin)
        throw new Error(`Two files are called ${cells.file}: drop each folder whole, with its index.csv.`);
      if (found) entries.set(path, { path, file: found.file, ...stated(domain, cells) });
      else if (!SIDECAR.test(path)) absent.push(cells.file);
      unlisted.delete(path);
    }
  }
  const remarks = [
    remark(absent, "in index.csv but not among these"),
    remark([...unlisted.keys()], "not in index.csv, and left out"),
  ];
  return { entries: [...entries.values()], sidecars, remarks: remarks.filter(Boolean) };
}

/** Columns that are named after the domain's conditions and metrics give those, in their declared units. */
function stated(domain, cells) {
  const given = (names) =>
    Object.keys(names)
      .map((name) => [name, Object.hasOwn(cells, name.toLowerCase()) && cells[name.toLowerCase()]])
      .filter(([, text]) => text);
  const number = ([name, text]) => [name, typedNumber(text, `${name} of ${cells.file} in index.csv`)];
  const condition = (pair) => (domain.conditions[pair[0]].values ? pair : number(pair));
  return {
    participant: cells.participant,
    context: cells.context,
    recordedAt: cells.recorded_at,
    conditions: Object.fromEntries(given(domain.conditions).map(condition)),
    metrics: Object.fromEntries(given(domain.metrics).map(number)),
  };
}

/** Whether `sidecar` is what a logger saved beside the file at `path`. */
export const belongsTo = (sidecar, path) => sidecar.path.toLowerCase() === `${path.toLowerCase()}x`;

/** Names prove nothing: loggers in two cars call their first files alike. */
export async function sameContent(first, second) {
  if (first.size !== second.size) return false;
  // A file that changed on disk since it was picked can no longer be read.
  const bytes = await Promise.all([first, second].map((file) => file.arrayBuffer())).catch(() => null);
  if (!bytes) return false;
  const [a, b] = bytes.map((buffer) => new Uint8Array(buffer));
  return a.every((byte, index) => byte === b[index]);
}

/** Which of a person's `uploads` is this file, if any. */
export async function findKept(file, uploads) {
  const alike = uploads.filter(({ size }) => size === file.size);
  if (alike.length === 0) return undefined;
  // Browsers give no digests to a page that came over plain HTTP from another machine.
  if (!crypto.subtle)
    return alike.find(({ label }) => label === null || label.split("/").at(-1) === file.name);
  const bytes = new Uint8Array(await crypto.subtle.digest("SHA-256", await file.arrayBuffer()));
  const hex = [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  return alike.find(({ digest }) => digest === hex);
}

export function remark(names, state) {
  const listed = names.slice(0, MOST_NAMED).join(", ") + (names.length > MOST_NAMED ? ", …" : ".");
  return names.length > 0 && `${count(names.length, "file")} ${state}: ${listed}`;
}
