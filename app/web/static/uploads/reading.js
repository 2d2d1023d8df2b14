// How a file is read: which column is which channel, and in what unit. Only what the coach changes is sent.

import { fill, h } from "../core/dom.js";
import { spaced } from "../core/format.js";
import { muted } from "../core/parts.js";

export const pairs = (values) => Object.entries(values).map((pair) => pair.join("="));

/** What was stated for a file, in words. */
export function optionsText({ columns, units }) {
  const column = ([channel, name]) => (name ? `${spaced(channel)} from “${name}”` : `no ${spaced(channel)}`);
  const unit = ([channel, name]) => `${spaced(channel)} in ${name}`;
  return [...Object.entries(columns).map(column), ...Object.entries(units).map(unit)].join(", ");
}

let lists = 0;

export class Reading {
  /** Whether the coach has made any choice here. */
  touched = false;
  footer = h("div");
  #lines = [];
  #summary = h("summary");
  #table = h("div.reading");
  #remark = muted();
  #columns = h("datalist", { id: `columns-${(lists += 1)}` });

  constructor() {
    const add = h(
      "button.quiet",
      { onclick: () => this.#addLine({}).channel.focus() },
      "Name another column",
    );
    const forget = () => {
      this.touched = true;
      this.show({ columns: {}, units: {} });
    };
    const buttons = h("div.row", add, h("button.quiet", { onclick: forget }, "Forget these choices"));
    this.element = h(
      "details",
      this.#summary,
      this.#table,
      buttons,
      this.#remark,
      this.footer,
      this.#columns,
    );
    this.show({ columns: {}, units: {} });
  }

  get options() {
    const stated = (part) =>
      this.#lines
        .filter((line) => line.stated.has(part) && line.channel.value.trim())
        .map((line) => [line.channel.value.trim().replaceAll(" ", "_"), line[part].value.trim()]);
    return {
      columns: Object.fromEntries(stated("column")),
      units: Object.fromEntries(stated("unit").filter(([, unit]) => unit)),
    };
  }

  /** Shows `options`, among whatever else an upload's `answer` says was recognised. */
  show({ columns, units }, answer) {
    const recognised = new Map(answer?.columns.map((found) => [found.channel, found]));
    this.#lines = [];
    fill(
      this.#table,
      ["Channel", "Column in the file", "Unit"].map((text) => h("small", text)),
    );
    for (const channel of new Set([...recognised.keys(), ...Object.keys({ ...columns, ...units })])) {
      this.#addLine(
        { channel, ...recognised.get(channel) },
        { column: columns[channel], unit: units[channel] },
      );
    }
    if (this.#lines.length === 0) this.#addLine({});
    if (answer) {
      const names = [...answer.columns.map(({ column }) => column), ...answer.ignored];
      fill(
        this.#columns,
        names.map((value) => h("option", { value })),
      );
      fill(
        this.#remark,
        `Read as ${answer.format}`,
        answer.vehicle && `, for ${answer.vehicle}`,
        ". ",
        answer.ignored.length > 0 && `Not used: ${answer.ignored.join(", ")}.`,
      );
    }
    this.#summarise();
  }

  #summarise() {
    const chosen = optionsText(this.options);
    fill(this.#summary, "Columns and units", chosen && h("b", `: ${chosen}`));
  }

  #addLine(found, given = {}) {
    const line = { stated: new Set(["column", "unit"].filter((part) => given[part] !== undefined)) };
    const input = (part, label, list) => {
      const oninput = () => {
        this.touched = true;
        line.stated.add(part);
        if (part === "column" && found.column) line.unit.value = ""; // that was the other column's unit
        this.#summarise();
      };
      const name = found.channel ? `${label} of ${spaced(found.channel)}` : label;
      return h("input", {
        value: given[part] ?? found[part],
        list,
        oninput,
        "aria-label": name,
        readonly: part === "channel" && Boolean(found.channel),
      });
    };
    line.channel = input("channel", "Channel", "channels");
    line.column = input("column", "Column", this.#columns.id);
    line.unit = input("unit", "Unit");
    this.#lines.push(line);
    this.#table.append(line.channel, line.column, line.unit);
    return line;
  }
}
