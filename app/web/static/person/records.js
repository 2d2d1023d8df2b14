// The tabs that manage what is stored for a person: their drill results, their files and their keys.

import { get, getAll, request } from "../core/api.js";
import {
  actionButton,
  card,
  field,
  fill,
  h,
  link,
  listItems,
  muted,
  notes,
  readOnlyNotice,
  select,
  slot,
  statusLine,
  table,
} from "../core/elements.js";
import { dateText, fixed, joined, labelWithUnit, range, timeText, title } from "../core/format.js";
import { conditionFields, KnownNames, numberInput, parseMetric, VehicleOverride } from "../core/forms.js";
import { confirmDiscard, markSaved } from "../core/navigation.js";
import { readOptionsText } from "../views/upload-row.js";

const FIT_WAIT_SECONDS = 5;
const MIN_YEAR = 1900;
const DAY_MILLISECONDS = 24 * 60 * 60 * 1000;
const KEY_SCOPES = { read: "Look", write: "Look, and add or delete their files" };
const KEY_LIFETIMES = Object.entries({ 30: "A month", 365: "A year", Infinity: "Until it is revoked" });

const subskillOf = (domain, metric) =>
  Object.keys(domain.subskills).find((name) => domain.subskills[name].metrics.includes(metric));

export function drillsTab(domain, person) {
  // The performance measure belongs to a trial. Entered as a drill, it would outweigh every trial's value.
  const metrics = Object.keys(domain.metrics).filter((name) => name !== domain.performance.metric);
  const [list, form] = [slot(), h("form.row.fields")];
  const status = statusLine(form);

  /** Reloads the list, and returns the person's skill once it is up to date, if they have one. */
  async function refresh() {
    const skill = freshSkill(domain, person);
    fill(status);
    await list.load(async () => drillTable(domain, person, await skill, refresh));
    return skill;
  }

  refresh();
  const entry =
    metrics.length === 0
      ? muted("This domain declares no drill or test.")
      : domain.allows("write")
        ? drillForm(domain, person, metrics, { form, status, refresh })
        : readOnlyNotice("enter results");
  return [card("Enter a result", entry), card("Results so far", list)];
}

function drillForm(domain, person, metrics, { form, status, refresh }) {
  const hint = muted();
  function describe(name) {
    const { description, better } = domain.metrics[name];
    const subskill = subskillOf(domain, name);
    const direction =
      better.near === undefined
        ? `${title(better)} is better.`
        : `It is best near ${domain.enteredText(name, better.near)}.`;
    const use = subskill
      ? `It belongs to ${domain.subskillLabel(subskill).toLowerCase()}.`
      : "No subskill uses it.";
    fill(hint, joined([description, direction, use], " "));
  }
  // Drills come first, then other metrics that a subskill uses.
  const rank = (name) => 2 * !domain.metrics[name].drill + !subskillOf(domain, name);
  const choices = metrics
    .toSorted((a, b) => rank(a) - rank(b))
    .map((name) => [name, labelWithUnit(title(name), domain.metric(name).unit)]);
  const [metricMenu, valueInput, timeInput] = [
    select(choices, null, describe),
    numberInput(),
    h("input", { type: "datetime-local" }),
  ];
  describe(metricMenu.value);
  // The server stores the same values at the same time once. A retry therefore repeats the first attempt's
  // time, in case only the answer was lost.
  const attemptTimes = new Map();

  async function save() {
    fill(status);
    const name = metricMenu.value;
    const values = { [name]: parseMetric(domain, name, valueInput.value) };
    const attempt = JSON.stringify(values);
    if (!attemptTimes.has(attempt)) attemptTimes.set(attempt, new Date());
    const body = { values, measured_at: parsePastTime(timeInput) ?? attemptTimes.get(attempt) };
    const before = await freshSkill(domain, person);
    await request("POST", person.path("metrics"), { body });
    attemptTimes.delete(attempt);
    valueInput.value = "";
    const after = await refresh();
    const isUnused = unusedDrillNote(after, name, values[name]);
    fill(
      status,
      isUnused
        ? "Saved, but not used: see its row below."
        : ["Saved. ", await drillEffect(domain, name, before, after)],
    );
  }

  fill(
    form,
    field("Drill or test", metricMenu),
    field("Result", valueInput),
    field("When (now, if empty)", timeInput),
  );
  form.append(actionButton("Save result", save, "primary"));
  return [markSaved(form, "the drill result", [valueInput]), hint, status];
}

function parsePastTime(input) {
  if (input.validity.badInput) throw new Error("Complete the date and time, or clear them.");
  if (!input.value) return null;
  const time = new Date(input.value);
  if (!(time <= Date.now())) throw new Error("That date is in the future: check the year and the month.");
  if (time.getFullYear() < MIN_YEAR) throw new Error("Write the year with all four digits.");
  return time;
}

/**
 * Returns the person's skill, or undefined if they have none or its fit is still pending after a short wait.
 */
async function freshSkill(domain, person) {
  if (domain.current_model === null) return undefined;
  const skill = await get(person.path("skill"), { wait: FIT_WAIT_SECONDS }).catch(() => undefined);
  return skill?.stale ? undefined : skill;
}

/** Returns the API's warning if the model ignores this drill result, and otherwise undefined. */
function unusedDrillNote(skill, metric, value) {
  const isOutside = ({ low, high }) => low === null || value < low || value > high;
  return skill?.unused_drills?.find((unused) => unused.metric === metric && isOutside(unused))?.note;
}

/** Describes how a new drill result changed the person's subskill score and percentile. */
async function drillEffect(domain, metric, earlier, later) {
  const [first, second] = [earlier, later].map(
    (skill) => skill?.percentile && fixed(skill.percentile.position),
  );
  const overall = first && second && first !== second && ` The percentile went from ${first} to ${second}.`;
  const name = subskillOf(domain, metric);
  const [before, after] = [earlier, later].map((skill) => skill?.subskills[name]);
  if (!after) return overall;
  const label = domain.subskillLabel(name);
  const text = ({ score, evidence }) => `${fixed(score.value)} (${range(score)}, ${evidence})`;
  if (after.score && after.score.value !== before?.score?.value)
    return [
      label,
      before?.score ? ` went from ${text(before)} to ` : " is now ",
      h("b", text(after)),
      ".",
      overall,
    ];
  const { report } = await get(domain.path("models", later.model));
  if (report.subskills[name].metrics.includes(metric)) return [`${label} stays at ${text(after)}.`, overall];
  return `${label} did not move: the model was trained without this drill. Train again once several people have results.`;
}

async function drillTable(domain, person, skill, refresh) {
  const items = await getAll(person.path("metrics"));
  if (items.length === 0) return muted(`None yet. Drills and tests show what ${domain.words.trials} cannot.`);
  const result = ([name, value]) => [
    h("div", `${title(name)}: `, h("b", domain.enteredText(name, value))),
    notes(domain.reword([unusedDrillNote(skill, name, value)].filter(Boolean))),
  ];
  function row({ id, measured_at: time, values }) {
    async function remove() {
      if (!confirm(`Delete the results of ${timeText(time)}?`)) return;
      await request("DELETE", person.path("metrics", id));
      await refresh();
    }
    return [
      timeText(time),
      Object.entries(values).map(result),
      domain.allows("write") && actionButton("Delete", remove),
    ];
  }
  return h("div.stacking", table(["Measured", "Results", ""], items.toReversed().map(row)));
}

const fileName = (file) => file.label ?? `The file of ${timeText(file.recorded_at)}`;

export async function filesTab(domain, person) {
  const [people, contexts] = await Promise.all(
    ["participants", "contexts"].map((kind) => new KnownNames(kind).load(domain)),
  );
  const [list, status] = [slot(), statusLine()];
  let files;

  async function reload(...message) {
    await Promise.all([list.load(fileList), person.changed()]);
    fill(status, message);
  }

  /**
   * Returns, for each file that holds some of the same trials as `file`, that file and the number `shared`.
   */
  const overlaps = (file) =>
    file.shared.map(({ upload_id: id, trials }) => ({
      other: files.find((one) => one.id === id),
      shared: trials,
    }));

  function overlapOnMove({ other, shared }) {
    const outcome =
      shared < other.trials
        ? `which keeps only its other ${other.trials - shared}`
        : "which has no others and moves too";
    return ` That includes ${shared} that it shares with ${fileName(other)}, ${outcome}.`;
  }

  function editor(file) {
    const participantInput = h("input", { value: person.id, list: people.kind });
    const contextInput = h("input", { value: file.context, list: contexts.kind });
    const [conditions, vehicleOverride] = [conditionFields(domain, file.conditions), new VehicleOverride()];

    async function save() {
      const participant = people.resolve(participantInput.value, saveButton.press);
      const context = contexts.resolve(contextInput.value, saveButton.press);
      const body = { conditions: conditions.changes() };
      if (participant !== person.id) body.participant = participant;
      if (context !== file.context) body.context = context;
      if (vehicleOverride.isChecked) body.any_vehicle = true;
      const question = `Move ${fileName(file)} and its ${domain.countTrials(file.trials)} to ${participant} at ${context}?`;
      const consequences = body.participant || body.context ? overlaps(file).map(overlapOnMove).join("") : "";
      if ((consequences && !confirm(question + consequences)) || !confirmDiscard(list, form)) return;
      await request("PATCH", person.path("uploads", file.id), { body }).catch((error) => {
        vehicleOverride.offerFor(error);
        throw error;
      });
      people.add(participant);
      contexts.add(context);
      const destination = link(participant, domain.href("person", { participant, tab: "files" }));
      await reload(
        `${fileName(file)} was saved.`,
        body.participant && [" It is now with ", destination, "."],
      );
    }

    const saveButton = actionButton("Save", save, "primary");
    const participantField = domain.keyParticipants?.length !== 1 && field("Participant", participantInput);
    const fields = [participantField, field("Context", contextInput), conditions.elements];
    const form = h("form.row.fields", fields, saveButton, vehicleOverride.element);
    return h("details", h("summary", "Move or change"), markSaved(form, fileName(file)));
  }

  async function remove(file) {
    const question = `Delete ${fileName(file)} and its ${domain.words.trials} from ${person.id}?`;
    const kept = overlaps(file).map(
      ({ other, shared }) => ` ${fileName(other)} keeps the ${shared} that they share.`,
    );
    if (!confirm(question + kept.join("")) || !confirmDiscard(list)) return;
    await request("DELETE", person.path("uploads", file.id));
    await reload(`${fileName(file)} was deleted.`);
  }

  function row(file) {
    const readOptions = readOptionsText(file.options);
    const details = joined([
      file.format,
      file.options.sidecar && "with its .ldx",
      domain.conditionsText(file.conditions),
      readOptions && `read with ${readOptions}`,
      ...overlaps(file).map(
        ({ other, shared }) => `shares ${domain.countTrials(shared)} with ${fileName(other)}`,
      ),
    ]);
    return [
      h("div", h("b", fileName(file)), " ", h("small", details)),
      h("span", timeText(file.recorded_at)),
      h("span", `${domain.countTrials(file.trials)} at ${file.context}`),
      domain.allows("write") && [
        actionButton("Delete", () => remove(file), "quiet"),
        h("div.outcome", editor(file)),
      ],
    ];
  }

  async function removePerson() {
    if (!confirm(`Remove ${person.id} from ${domain.id}?`)) return;
    await request("DELETE", person.path("if-empty"));
    location.assign(domain.href("cohort"));
  }

  async function fileList() {
    files = (await getAll(person.path("uploads"))).reverse();
    files.sort((a, b) => Date.parse(b.recorded_at) - Date.parse(a.recorded_at));
    if (files.length > 0) return h("ol.files", listItems(files.map(row)));
    // A person without files can still have trials, which were moved here from someone else's file.
    const [trials, drills] = await Promise.all([
      getAll(person.path("trials"), { status: "all" }),
      getAll(person.path("metrics")),
    ]);
    const remaining = trials.length > 0 ? domain.words.trials : drills.length > 0 && "drill results";
    if (remaining) return muted(`No file is kept for ${person.id}, but they have ${remaining}.`);
    return [
      muted(`Nothing is kept for ${person.id}.`),
      domain.allowsCohortChanges && actionButton(`Remove ${person.id}`, removePerson),
    ];
  }

  list.load(fileList);
  return [card("Stored files", status, list), people.suggestions, contexts.suggestions];
}

/** Builds the tab that creates and revokes keys which show a person their own page and nobody else's. */
export function keysTab(domain, person) {
  const [list, secret] = [slot(keyTable), slot()];
  const [scope, lifetime] = [select(Object.entries(KEY_SCOPES), "read"), select(KEY_LIFETIMES, "365")];
  let newest;

  async function create() {
    const days = Number(lifetime.value);
    const expiry = Number.isFinite(days) ? new Date(Date.now() + days * DAY_MILLISECONDS) : null;
    const body = {
      name: person.id,
      scope: scope.value,
      domains: [domain.id],
      participants: [person.id],
      expires_at: expiry,
    };
    newest = await request("POST", ["keys"], { body });
    const input = h("input.secret", { readonly: true, value: newest.key, "aria-label": "The new key" });
    const text = `Give this to ${person.id}, to sign in at ${location.origin}${location.pathname}. It is shown only now.`;
    await secret.load(() => [h("p", text), input]);
    input.addEventListener("focus", () => input.select());
    input.focus();
    await list.load(keyTable);
  }

  function row({ id, created_at: created, scope, expires_at: expiry }) {
    async function revoke() {
      if (!confirm(`Revoke this key? ${person.id} will be signed out wherever they use it.`)) return;
      await request("DELETE", ["keys", id]);
      if (id === newest?.id) secret.load(() => null);
      await list.load(keyTable);
    }
    const expiryText =
      expiry && `${Date.parse(expiry) < Date.now() ? "Expired" : "Expires"} on ${dateText(expiry)}`;
    return [
      dateText(created),
      KEY_SCOPES[scope],
      expiryText ?? "Does not expire",
      h("div.row", actionButton("Revoke", revoke)),
    ];
  }

  async function keyTable() {
    const isTheirs = (key) =>
      !key.revoked_at && key.domains?.includes(domain.id) && key.participants?.includes(person.id);
    const rows = (await getAll(["keys"])).filter(isTheirs).map(row);
    return rows.length > 0
      ? h("div.stacking", table(["Made", "They can", "Lasts", ""], rows))
      : muted("None yet.");
  }

  const fields = [
    field("They can", scope),
    field("It lasts", lifetime),
    actionButton("Make a key", create, "primary"),
  ];
  const purpose = h(
    "p",
    "It opens their own debrief and report, on a phone too, and shows nothing of anyone else.",
  );
  return [
    card(`A key for ${person.id}`, purpose, h("form.row.fields", fields), secret),
    card("Their keys", list),
  ];
}
