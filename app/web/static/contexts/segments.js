// Lets a coach say where a context's segments begin, and call them what their athletes call them.

import { Cursor } from "../charts/cursor.js";
import { courseMap } from "../charts/map.js";
import { plot } from "../charts/plot.js";
import { converted } from "../charts/traces.js";
import { all, get, request } from "../core/api.js";
import { fill, h, svg } from "../core/dom.js";
import { decimalsFor, title } from "../core/format.js";
import { action, muted, outcomeOf } from "../core/parts.js";
import { typedNumber } from "../core/typed.js";

export async function segmentsEditor(domain, context) {
  const { axis, outline } = context;
  const { segment: noun, segments: nouns } = domain.words;
  const [first, last] = [axis.values[0], axis.values.at(-1)];
  const rounded = (place) => Number(place.toFixed(decimalsFor(axis.values)));
  const editable = domain.allows("write");
  const example = await exampleTrace(domain, context).catch(() => null); // the segments can be set without it
  const [map, trace, list, form] = [h("div"), h("div"), h("ol.segment-list"), h("form.outcome")];
  const outcome = outcomeOf(form);
  let editing;
  let rows = context.segments.map(row);

  function row({ name, start }) {
    const self = { place: start };
    const label = (what) => `${what} of ${name}`;
    const moved = () => {
      const place = Number(self.start.value.replace(",", "."));
      if (place > first && place < last) self.place = place;
      draw();
    };
    self.name = h("input", { value: name, "aria-label": label("Name"), disabled: !editable, oninput: draw });
    self.start = h("input", {
      value: rounded(start),
      inputmode: "decimal",
      size: 6,
      "aria-label": label("Start"),
      disabled: !editable || start === first,
      oninput: moved,
    });
    const remove = () => change(rows.filter((other) => other !== self));
    const removal =
      editable &&
      start !== first &&
      h(
        "button.quiet",
        { type: "button", onclick: remove, "aria-label": `Join ${name} to the ${noun} before` },
        "Remove",
      );
    const onfocusin = () => {
      editing = self;
      draw();
    };
    self.element = h("li", { onfocusin }, self.name, self.start, h("small", axis.unit), removal || h("span"));
    return self;
  }

  function change(next) {
    rows = next.toSorted((a, b) => a.place - b.place);
    fill(
      list,
      rows.map(({ element }) => element),
    );
    fill(outcome, "Not saved yet.");
    draw();
  }

  function split(where, { byName } = {}) {
    const place = rounded(where);
    if (!editable) return;
    if (byName) return rows.findLast((one) => one.place <= place).name.select();
    if (place <= first || place >= last || rows.some((one) => rounded(one.place) === place)) return;
    const added = row({ name: `From ${place} ${axis.unit}`.trim(), start: place });
    change([...rows, added]);
    added.name.focus({ preventScroll: true });
    added.name.select();
  }

  /** A boundary that can be dragged along the road, as far as its neighbours. */
  const handle = (pointAt, placeOf) => (one, index, sorted) => {
    const [cx, cy] = pointAt(one.place);
    const onpointermove = (event) => {
      if (!element.hasPointerCapture(event.pointerId)) return;
      const place = rounded(placeOf(event) ?? NaN);
      if (!(place > sorted[index - 1].place && place < (sorted[index + 1]?.place ?? last))) return;
      one.start.value = one.place = place;
      pointAt(place).forEach((value, side) => element.setAttribute(["cx", "cy"][side], value));
    };
    const dragging = editable && {
      onpointerdown: ({ pointerId }) => element.setPointerCapture(pointerId),
      onpointermove,
      onlostpointercapture: () => change(rows),
      onclick: (event) => event.stopPropagation(),
    };
    const element = svg("circle.boundary", { cx, cy, r: 5, ...dragging });
    return index > 0 && element;
  };

  function draw() {
    const sorted = rows.toSorted((a, b) => a.place - b.place);
    const segments = sorted.map(({ name, place }, index) => ({
      name: name.value,
      brief: domain.brief(name.value),
      start: place,
      end: sorted[index + 1]?.place ?? last,
      index,
      stressed: sorted[index] === editing,
    }));
    const frame = {
      axis,
      segments,
      cursor: new Cursor(0, axis.values.length - 1),
      choose: split,
      onTap: true,
    };
    const overlay = (...tools) => sorted.map(handle(...tools));
    const styleOf = ({ index, stressed }) => ({ class: stressed ? "gain" : index % 2 === 0 && "chosen" });
    fill(map, outline && courseMap(outline, frame, { label: `Map of the ${nouns}`, styleOf, overlay }));
    fill(trace, example && plot(frame, { ...example, kind: "tall named" }));
  }

  async function save() {
    const segments = rows.map(({ name, start, place }) => {
      if (!name.value.trim())
        throw new Error(`The ${noun} at ${rounded(place)} ${axis.unit} has no name: give it one.`);
      const typed = start.disabled ? place : typedNumber(start.value, `the start of ${name.value}`);
      if (typed < first || typed >= last)
        throw new Error(
          `${name.value} must start between ${rounded(first)} and ${rounded(last)} ${axis.unit}.`,
        );
      return { name: name.value.trim(), start: typed === rounded(place) ? place : typed };
    });
    await request("PUT", domain.path("contexts", context.id), {
      body: { segments: segments.sort((a, b) => a.start - b.start) },
    });
    fill(outcome, "Saved.");
  }

  change(rows);
  fill(outcome);
  const how = outline
    ? "Drag a dot to move a boundary, and click the road or the trace to add one."
    : "Click the trace to add a boundary.";
  return [
    muted(
      `Each has a name and a start. `,
      context.fixed_segments
        ? `They apply to everyone on the course ${context.course}. `
        : `These were found from the data. Once they are saved, later files no longer move them. `,
      editable && how,
    ),
    !outline && trace,
    h(
      "div.panels.two",
      map,
      fill(
        form,
        list,
        editable && h("div.row", action(`Save the ${nouns}`, save, { class: "primary" }), outcome),
      ),
    ),
    outline && trace,
  ];
}

/** The first channel of someone's middling trial here, which shows where things happen. */
async function exampleTrace(domain, context) {
  const { id } = (await all(domain.path("participants"))).find(({ contexts }) =>
    Object.hasOwn(contexts, context.id),
  );
  const path = (...segments) => domain.path("participants", id, "trials", ...segments);
  const trials = await all(path(), { context: context.id });
  const trial = trials.sort((a, b) => a.duration - b.duration)[trials.length >> 1];
  const { reference } = await get(path(trial.id, "comparison"), { against_trial: trial.id });
  const name = Object.keys(domain.channels).find(
    (channel) => channel !== "time" && reference[channel]?.some(Boolean),
  );
  const { unit, factor } = domain.shown(domain.channels[name].unit);
  const series = [{ label: title(name), values: converted(reference[name], factor), kind: "after" }];
  return { caption: `${title(name)} of one ${domain.words.trial} (${unit})`, series };
}
