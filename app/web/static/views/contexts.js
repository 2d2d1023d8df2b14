// The Contexts view: an editor for a context's segments, and a form for its settings.

import { courseMap } from "../charts/map.js";
import { Cursor, plot } from "../charts/plot.js";
import { scaled } from "../charts/traces.js";
import { get, getAll, isUnfinished, request } from "../core/api.js";
import { glossary } from "../core/domain.js";
import {
  actionButton,
  card,
  field,
  fill,
  h,
  heading,
  muted,
  readOnlyNotice,
  select,
  slot,
  statusLine,
  svg,
  warning,
} from "../core/elements.js";
import { count, decimalsFor, fixed, joined, labelWithUnit, spaced, title } from "../core/format.js";
import { KnownNames, numberInput, OptionalFields, parseNumber } from "../core/forms.js";
import { confirmDiscard, markSaved, redraw, updateRoute } from "../core/navigation.js";

const WAIT_SECONDS = 10;
const DEGREE_DECIMALS = 6;

export async function contextsView(domain, route) {
  const contexts = await getAll(domain.path("contexts"));
  const ids = contexts.map(({ id }) => id);
  const courses = contexts.map(({ course }) => course);
  const courseNames = new KnownNames("courses", courses);
  const [totals, segmentsCard, settingsCard] = [muted(), slot(), slot()];

  /**
   * Loads a context into the segment editor and the settings form. With `keepSegments`, only the form is
   * reloaded. `message` is shown as the form's status.
   */
  function show(id, { message, keepSegments } = {}) {
    // A pending survey may still move the segments, so wait for it.
    const loading = get(domain.path("contexts", id), { wait: WAIT_SECONDS });
    const reload = (how) => show(id, how);
    const buildSegments = async (context) =>
      context.axis && card(title(domain.words.segments), await segmentsEditor(domain, context));
    if (!keepSegments) segmentsCard.load(() => loading.then(buildSegments, () => null));
    return settingsCard.load(async () => {
      const context = await loading;
      fill(totals, `${domain.countTrials(context.trials)} by ${count(context.participants, "participant")}`);
      const unplaced = context.unplaced_segments.join(", ");
      return [
        unplaced &&
          warning(
            `These saved names fit no file here now, and will come back with one that they fit: ${unplaced}.`,
          ),
        card("Settings", settingsForm(domain, context, { courseNames, message, reload })),
      ];
    });
  }

  const chosen = ids.includes(route.context) ? route.context : ids[0];
  const picker = select(ids, chosen, (context) => {
    if (![segmentsCard, settingsCard].every((part) => confirmDiscard(part))) return false;
    updateRoute({ context });
    return show(context);
  });
  if (chosen) show(chosen);
  return [
    heading("Contexts", domain.isSimulated, chosen && [field("Context", picker), totals]),
    !domain.allows("write") && readOnlyNotice("change a context"),
    segmentsCard,
    settingsCard,
    domain.allows("write") && newContextCard(domain, new KnownNames("contexts", ids)),
    glossary(domain, ["Context", "Course"]),
  ];
}

function newContextCard(domain, contextNames) {
  const input = h("input");
  const add = actionButton("Add a context", async () => {
    const context = contextNames.resolve(input.value, add.press);
    if (!confirmDiscard(document, form)) return;
    await request("PUT", domain.path("contexts", context), { body: {} });
    markSaved(form);
    updateRoute({ context });
    redraw();
  });
  const form = markSaved(h("form.row.fields", field("Its name", input), add), "the new context");
  return card("Another context", muted("Uploading a file to a new name makes one too."), form);
}

/**
 * Builds the editor in which a coach names the segments and moves their starts, in a list or on the charts.
 */
async function segmentsEditor(domain, context) {
  const { axis, outline } = context;
  const { segment: noun, segments: nouns } = domain.words;
  const [first, last] = [axis.values[0], axis.values.at(-1)];
  const rounded = (position) => Number(position.toFixed(decimalsFor(axis.values)));
  const positionText = (position) => joined([String(rounded(position)), axis.unit], " ");
  const isEditable = domain.allows("write");
  const example = await exampleTrace(domain, context).catch(() => null); // The editor also works without it.
  const [map, trace, list, form] = [h("div"), h("div"), h("ol.segment-list"), h("form.outcome")];
  const status = statusLine();
  const showUnsaved = () => fill(status, "Not saved yet.");
  form.addEventListener("input", showUnsaved);
  let focusedRow;
  let layoutVersion = context.layout_version;
  let rows = context.segments.map(buildRow);

  function buildRow({ name, start }) {
    const row = { position: start };
    const isMovable = isEditable && start !== first;
    const onStartInput = () => {
      const position = Number(row.start.value.replace(",", "."));
      if (position > first && position < last) row.position = position;
      drawCharts();
    };
    const onfocusin = () => {
      focusedRow = row;
      drawCharts();
    };
    const remove = () => setRows(rows.filter((other) => other !== row));
    const removal = { type: "button", onclick: remove, "aria-label": `Join ${name} to the ${noun} before` };
    const removeButton = isMovable ? h("button.quiet", removal, "Remove") : h("span");
    row.name = h("input", {
      value: name,
      "aria-label": `Name of ${name}`,
      disabled: !isEditable,
      oninput: drawCharts,
    });
    row.start = numberInput({
      value: rounded(start),
      "aria-label": `Start of ${name}`,
      disabled: !isMovable,
      oninput: onStartInput,
    });
    row.element = h("li", { onfocusin }, row.name, row.start, h("small", axis.unit), removeButton);
    return row;
  }

  function setRows(next) {
    rows = next.toSorted((a, b) => a.position - b.position);
    list.replaceChildren(...rows.map(({ element }) => element));
    showUnsaved();
    drawCharts();
  }

  /** Adds a boundary where the coach clicked, or selects a segment's name if they clicked its label. */
  function onclick(clicked, { isOnLabel } = {}) {
    const position = rounded(clicked);
    if (!isEditable) return;
    if (isOnLabel) return rows.findLast((row) => row.position <= position).name.select();
    if (position <= first || position >= last || rows.some((row) => rounded(row.position) === position))
      return;
    const added = buildRow({ name: `From ${positionText(position)}`, start: position });
    setRows([...rows, added]);
    added.name.focus({ preventScroll: true });
    added.name.select();
  }

  /** Draws a segment's start as a dot on the map, which can be dragged as far as the next start. */
  const boundaryDot = (pointAt, positionOf) => (row, index, sorted) => {
    const [cx, cy] = pointAt(row.position);
    const onpointermove = (event) => {
      if (!dot.hasPointerCapture(event.pointerId)) return;
      const position = rounded(positionOf(event) ?? NaN);
      if (!(position > sorted[index - 1].position && position < (sorted[index + 1]?.position ?? last)))
        return;
      row.start.value = row.position = position;
      pointAt(position).forEach((value, side) => dot.setAttribute(["cx", "cy"][side], value));
    };
    const dragging = isEditable && {
      onpointerdown: ({ pointerId }) => dot.setPointerCapture(pointerId),
      onpointermove,
      onlostpointercapture: () => setRows(rows),
      onclick: (event) => event.stopPropagation(),
    };
    const dot = svg("circle.boundary", { cx, cy, r: 5, ...dragging });
    return index > 0 && dot;
  };

  function drawCharts() {
    const sorted = rows.toSorted((a, b) => a.position - b.position);
    const segments = sorted.map(({ name, position }, index) => ({
      name: name.value,
      shortName: domain.shortSegmentName(name.value),
      start: position,
      end: sorted[index + 1]?.position ?? last,
      index,
      isHighlighted: sorted[index] === focusedRow,
    }));
    const viewport = {
      axis,
      segments,
      cursor: new Cursor(0, axis.values.length - 1),
      onclick,
      tapIsClick: true,
    };
    const overlay = (pointAt, positionOf) => sorted.map(boundaryDot(pointAt, positionOf));
    const styleOf = ({ index, isHighlighted }) => ({
      class: isHighlighted ? "gain" : index % 2 === 0 && "chosen",
    });
    fill(map, outline && courseMap(outline, viewport, { label: `Map of the ${nouns}`, styleOf, overlay }));
    fill(trace, example && plot(viewport, { ...example, kind: "tall named" }));
  }

  function parseRow({ name: input, start, position }) {
    const name = input.value.trim();
    if (!name) throw new Error(`The ${noun} at ${positionText(position)} has no name: give it one.`);
    const typed = start.disabled ? position : parseNumber(start.value, `the start of ${name}`);
    if (typed < first || typed >= last)
      throw new Error(`${name} must start between ${rounded(first)} and ${positionText(last)}.`);
    // A start that was not edited keeps its full precision.
    return { name, start: typed === rounded(position) ? position : typed };
  }

  async function save() {
    const segments = rows.map(parseRow).sort((a, b) => a.start - b.start);
    for (const [index, { name, start }] of segments.slice(1).entries()) {
      if (rounded(start) === rounded(segments[index].start))
        throw new Error(
          `${segments[index].name} and ${name} both start at ${positionText(start)}: move or remove one.`,
        );
    }
    // The server refuses starts that were placed on an older layout, where they meant other places.
    const body = { segments, layout_version: layoutVersion };
    const saved = await request("PUT", domain.path("contexts", context.id), { body }).catch((error) => {
      if (error.code !== "outdated") throw error;
      const message =
        "Not saved: the course was measured again while you were editing, so these starts have moved.";
      throw { message, choices: [[`Load the new ${nouns}`, () => confirmDiscard() && redraw()]] };
    });
    layoutVersion = saved.layout_version;
    markSaved(form);
    fill(status, "Saved.");
  }

  setRows(rows);
  fill(status);
  fill(form, list, isEditable && h("div.row", actionButton(`Save the ${nouns}`, save, "primary"), status));
  const scope = context.fixed_segments
    ? `They apply to everyone on the course ${context.course}. `
    : "These were found from the data. Once they are saved, later files no longer move them. ";
  const instructions = outline
    ? "Drag a dot to move a boundary, and click the road or the trace to add one."
    : "Click the trace to add a boundary.";
  return [
    muted("Each has a name and a start. ", scope, isEditable && instructions),
    !outline && trace,
    h("div.panels.two", map, markSaved(form, `the ${nouns}`)),
    outline && trace,
  ];
}

/**
 * Returns a plot's settings for the first channel of one participant's median trial, as a guide to the
 * course.
 */
async function exampleTrace(domain, context) {
  const people = await getAll(domain.path("participants"));
  const { id } = people.find(({ contexts }) => Object.hasOwn(contexts, context.id));
  const path = domain.path("participants", id, "trials");
  const trials = await getAll(path, { context: context.id });
  const trial = trials.sort((a, b) => a.duration - b.duration)[trials.length >> 1];
  const { reference } = await get([...path, trial.id, "comparison"], { against_trial: trial.id });
  const name = Object.keys(domain.channels).find(
    (channel) => channel !== "time" && reference[channel]?.some(Boolean),
  );
  const { unit, factor } = domain.displayUnit(domain.channels[name].unit);
  const series = [{ label: title(name), values: scaled(reference[name], factor), kind: "after" }];
  return { caption: labelWithUnit(`${title(name)} of one ${domain.words.trial}`, unit), series };
}

const coordinatesText = ({ latitude, longitude }) =>
  [latitude, longitude].map((degrees) => degrees.toFixed(DEGREE_DECIMALS)).join(", ");

/** Parses a latitude and a longitude in degrees, as a map's "copy coordinates" gives them. */
function parseCoordinates(typed, label) {
  const degrees = String.raw`([-+]?\d+(?:\.\d+)?)`;
  const match = typed.replaceAll("−", "-").match(`^[\\s(]*${degrees}\\s*[,; ]\\s*${degrees}[\\s)]*$`);
  const [latitude, longitude] = [match?.[1], match?.[2]].map(Number);
  if (Math.abs(latitude) <= 90 && Math.abs(longitude) <= 180) return { latitude, longitude };
  throw new Error(`Write ${label} as latitude and longitude in degrees, such as 50.4440, 5.9652.`);
}

function parseLength(typed) {
  const length = parseNumber(typed, "the length in metres");
  if (length <= 0) throw new Error("The length must be above 0.");
  return length;
}

/**
 * Builds the form for a context's settings. Its lines and length decide how files are cut into trials, so
 * changing one of those cuts every file again. `reload` takes the options of `show` in `contextsView`.
 */
function settingsForm(domain, context, { courseNames, message, reload }) {
  const path = domain.path("contexts", context.id);
  const form = h("form.outcome");
  const status = fill(statusLine(form), message);
  const [general, cutting] = [new OptionalFields(), new OptionalFields()];
  const disabled = !domain.allows("write");
  const saveButton = actionButton("Save settings", save, "primary");

  const courseInput = h("input", { value: context.course, list: "courses", disabled });
  general.add("course", "Course", courseInput, (typed) => courseNames.resolve(typed, saveButton.press));
  // A vehicle that is already set needs a field to clear it, even if the spec names no equipment.
  const equipment = domain.display.equipment ?? (context.vehicle && "equipment");
  if (equipment)
    general.add("vehicle", title(equipment), h("input", { value: context.vehicle, disabled }), String);

  /** Adds a field for an optional setting. While it is empty, it shows the value detected from the files. */
  function addCuttingField(name, label, size, format, parse) {
    const [stated, found] = [context.settings[name], context[name]];
    const text =
      stated == null
        ? { placeholder: found != null && `found: ${format(found)}` }
        : { value: format(stated) };
    cutting.add(name, label, h("input", { ...text, size, disabled }), parse);
  }
  const hasPosition = Object.hasOwn(domain.channels, "latitude");
  for (const name of hasPosition ? ["start_line", "finish_line"] : [])
    addCuttingField(name, title(name), 26, coordinatesText, (typed) =>
      parseCoordinates(typed, `the ${spaced(name)}`),
    );
  if (domain.axis === "distance") addCuttingField("length", "Length (m)", 12, fixed, parseLength);

  function confirmRecut() {
    if (!domain.allows("admin"))
      throw new Error("That means cutting every file here again, which needs an admin key.");
    const consequence = `Everyone’s ${domain.words.trials} and scores there may change.`;
    return confirm(`Cut every file on the course ${context.course} again? ${consequence}`);
  }

  async function recut(changes) {
    let job = await request("POST", [...path, "reset"], { body: { ...context.settings, ...changes } });
    fill(status, "Cutting the files again…");
    while (isUnfinished(job)) job = await get(["jobs", job.id], { wait: WAIT_SECONDS });
    fill(status);
    if (job.state !== "succeeded") throw new Error(job.error ?? "That was cancelled.");
    return ["The files were cut again.", ...(job.result.notes ?? [])].join(" ");
  }

  async function save({ alwaysRecut } = {}) {
    const [changes, cuttingChanges] = [general.changes(), cutting.changes()];
    if (changes.course === null) changes.course = context.id;
    const needsRecut = alwaysRecut || (context.axis !== null && Object.keys(cuttingChanges).length > 0);
    // Segments that are being edited stay as they are, unless this replaces the layout beneath them.
    const keepSegments = !needsRecut && changes.course === undefined;
    if ((needsRecut && !confirmRecut()) || !(keepSegments || confirmDiscard(document, form))) return;
    await request("PUT", path, { body: { ...changes, ...(!needsRecut && cuttingChanges) } });
    if (changes.course) courseNames.add(changes.course);
    const message = needsRecut ? await recut(cuttingChanges) : "The settings were saved.";
    await reload({ message, keepSegments });
  }

  async function remove() {
    if (!confirm(`Delete the context ${context.id}?`)) return;
    await request("DELETE", path);
    redraw();
  }

  const adminButtons = [
    context.axis && actionButton("Cut the files again", () => save({ alwaysRecut: true })),
    context.trials === 0 && actionButton("Delete this context", remove),
  ];
  fill(
    form,
    h("div.row.fields", general.elements, cutting.elements, courseNames.suggestions),
    muted(
      "Leave a field empty to have it found from the files. ",
      hasPosition &&
        "A line is a latitude and a longitude. Only a run that ends elsewhere than it starts has a finish line.",
    ),
    !disabled && h("div.row", saveButton, domain.allows("admin") && adminButtons, status),
  );
  return markSaved(form, "the settings");
}
