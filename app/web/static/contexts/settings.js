// What a coach states about a context. Its lines and length decide how files are cut, so changing them cuts all anew.

import { get, isUnderWay, request } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { fixed, title } from "../core/format.js";
import { action, field, muted, outcomeOf } from "../core/parts.js";
import { redraw } from "../core/route.js";
import { checkName, typedNumber, typedPosition } from "../core/typed.js";

const WAIT = 10; // seconds
const DEGREE_DECIMALS = 6;

const positionText = ({ latitude, longitude }) =>
  [latitude, longitude].map((degrees) => degrees.toFixed(DEGREE_DECIMALS)).join(", ");

function typedLength(text) {
  const length = typedNumber(text, "the length in metres");
  if (length <= 0) throw new Error("The length must be above 0.");
  return length;
}

export function settingsForm(domain, context, contexts, { message, onsaved }) {
  const path = (...segments) => domain.path("contexts", context.id, ...segments);
  const form = h("form.outcome");
  const outcome = fill(outcomeOf(form), message);

  /** An empty field is null: what the data shows then stands in it, in grey. */
  function setting(name, label, stated, { show = String, read, blank = null, ...attributes }) {
    const initial = stated == null ? "" : show(stated);
    const placeholder = stated == null && context[name] != null && `found: ${show(context[name])}`;
    const input = h("input", {
      value: initial,
      placeholder,
      disabled: !domain.allows("write"),
      ...attributes,
    });
    const isChanged = () => input.value.trim() !== initial;
    const value = () =>
      !isChanged() ? (stated ?? null) : input.value.trim() ? read(input.value.trim()) : blank;
    return { name, element: field(label, input), isChanged, value };
  }
  const line = (name, label) =>
    setting(name, label, context.settings[name], {
      show: positionText,
      read: (text) => typedPosition(text, `the ${label.toLowerCase()}`),
      size: 26,
    });
  const hasPosition = Object.hasOwn(domain.channels, "latitude");
  // One that is set must be there to clear, whatever the spec says.
  const equipment = domain.display.equipment ?? (context.vehicle && "equipment");
  const labels = [
    setting("course", "Course", context.course, { read: checkName, blank: context.id, list: "courses" }),
    equipment && setting("vehicle", title(equipment), context.vehicle, { read: String, maxlength: 100 }),
  ].filter(Boolean);
  const cutting = [
    hasPosition && line("start_line", "Start line"),
    hasPosition && line("finish_line", "Finish line"),
    domain.axis === "distance" &&
      setting("length", "Length (m)", context.settings.length, {
        show: (metres) => fixed(metres),
        read: typedLength,
        size: 12,
      }),
  ].filter(Boolean);
  const valuesOf = (settings) => Object.fromEntries(settings.map(({ name, value }) => [name, value()]));
  const changed = (settings) => settings.filter(({ isChanged }) => isChanged());

  async function cutAgain() {
    const body = valuesOf(cutting);
    if (!domain.allows("admin"))
      throw new Error(`That means cutting every file here again, which needs an admin key.`);
    if (
      !confirm(
        `Cut every file on the course ${context.course} again? Everyone’s ${domain.words.trials} and scores there may change.`,
      )
    )
      return;
    let job = await request("POST", path("reset"), { body });
    fill(outcome, "Cutting the files again…");
    while (isUnderWay(job)) job = await get(["jobs", job.id], { wait: WAIT });
    fill(outcome);
    if (job.state !== "succeeded") throw new Error(job.error ?? "That was cancelled.");
    await onsaved("The files were cut again.");
  }

  async function save() {
    const recut = context.axis !== null && changed(cutting).length > 0;
    const body = valuesOf(changed(recut ? labels : [...labels, ...cutting]));
    await request("PUT", path(), { body });
    return recut ? cutAgain() : onsaved("Saved.");
  }

  async function remove() {
    if (!confirm(`Delete the context ${context.id}?`)) return;
    await request("DELETE", path());
    redraw();
  }

  const courses = new Set(contexts.map(({ course }) => course).filter(Boolean));
  return fill(
    form,
    h(
      "div.row.fields",
      [...labels, ...cutting].map(({ element }) => element),
    ),
    h(
      "datalist",
      { id: "courses" },
      [...courses].map((value) => h("option", { value })),
    ),
    muted(
      "Leave a field empty to have it found from the files. ",
      hasPosition &&
        "A line is a latitude and a longitude. Only a run that ends elsewhere than it starts has a finish line.",
    ),
    domain.allows("write") &&
      h(
        "div.row",
        action("Save settings", save, { class: "primary" }),
        domain.allows("admin") && [
          context.axis && action("Cut the files again", cutAgain),
          context.trials === 0 && action("Delete this context", remove),
        ],
        outcome,
      ),
  );
}
