// Reads the index.csv that says whose each file is, as `subskill import` does.

import { findSimilar, parseNumber } from "../core/forms.js";

const REQUIRED = ["file", "participant", "context"];
const DELIMITERS = [",", ";", "\t", "|"];
const YEAR_FIRST = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d?:\d\d)(:\d\d(?:\.\d+)?)?)? ?(Z|[+-]\d\d:?\d\d)?$/i;

const columnName = (cell) => cell.toLowerCase().replace(/[ -]/g, "_");
const isHeader = (row) => REQUIRED.every((name) => row.map(columnName).includes(name));

/** Its rows, as objects by column name. */
export async function readIndex(domain, file) {
  const text = await file.text();
  if (/[\0\ufffd]/.test(text)) throw new Error("index.csv is not UTF-8 text: save it as “CSV UTF-8”.");
  const rows = DELIMITERS.map((delimiter) => parse(text, delimiter)).find((rows) => rows.some(isHeader));
  if (!rows)
    throw new Error(`No line of index.csv names the columns ${REQUIRED.join(", ")}: add one at its top.`);
  const top = rows.findIndex(isHeader);
  const columns = rows[top].map(columnName);

  function entry(row, index) {
    if (index <= top || !row.some(Boolean) || isHeader(row)) return [];
    const fault = (cause) => new Error(`Row ${index + 1} of index.csv ${cause}.`);
    if (row.slice(columns.length).some(Boolean))
      throw fault("has more cells than columns: put quotes around a name with a comma");
    const cells = Object.fromEntries(columns.map((name, column) => [name, row[column] ?? ""]));
    if (!cells.file) throw fault("names no file: add it, or delete the row");
    if (!cells.recorded_at) return cells;
    // Without an offset it is UTC, as a logger's own date is. Other forms leave day and month ambiguous.
    const [, date, time = "0:00", seconds = ":00", offset = "Z"] = cells.recorded_at.match(YEAR_FIRST) ?? [];
    if (!date) throw fault(`has the time “${cells.recorded_at}”: write it as 2026-03-01 14:30`);
    return {
      ...cells,
      recorded_at: `${date}T${time.padStart(5, "0")}${seconds}${offset.replace(/(\d\d):?(\d\d)/, "$1:$2")}`,
    };
  }

  const given = (cells, names) =>
    Object.keys(names)
      .map((name) => [name, Object.hasOwn(cells, name.toLowerCase()) && cells[name.toLowerCase()]])
      .filter(([, text]) => text);
  const number = ([name, text]) => [name, parseNumber(text, `${name} in index.csv`)];
  const condition = ([name, text]) => {
    const { values } = domain.conditions[name];
    return values ? [name, findSimilar(values, text) ?? text] : number([name, text]);
  };
  const item = (cells) => ({
    file: cells.file,
    participant: cells.participant,
    context: cells.context,
    recorded_at: cells.recorded_at,
    conditions: Object.fromEntries(given(cells, domain.conditions).map(condition)),
    metrics: Object.fromEntries(given(cells, domain.metrics).map(number)),
  });
  return { items: rows.flatMap(entry).map(item), notes: [] };
}

function parse(text, delimiter) {
  const cell = new RegExp(`(?: *"((?:[^"]|"")*)" *|([^${delimiter}\r\n]*))([${delimiter}]|\r\n?|\n|$)`, "gy");
  const rows = [[]];
  for (const [, quoted, bare, end] of text.matchAll(cell)) {
    rows.at(-1).push((quoted?.replaceAll('""', '"') ?? bare).trim());
    if (end !== delimiter) rows.push([]);
  }
  return rows;
}
