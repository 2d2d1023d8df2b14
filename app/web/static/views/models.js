// The Model view: a model's held-out report in plain words, and training, switching, sharing and deleting
// models. It also supplies what other views say about the model and about training.

import { download, get, getAll, isUnfinished, request } from "../core/api.js";
import { glossary } from "../core/domain.js";
import {
  actionButton,
  card,
  errorMessage,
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
  table,
  tag,
} from "../core/elements.js";
import { count, fixed, joined, spaced, timeText, title } from "../core/format.js";
import { currentRoute, markSaved, redraw, updateRoute } from "../core/navigation.js";

const POLL_SECONDS = 1;
const GRADES = [
  { minimum: 0.8, word: "Well", kind: "good" },
  { minimum: 0.5, word: "Fairly well", kind: "plain" },
  { minimum: -Infinity, word: "Poorly", kind: "caution" },
];
const BASELINES = {
  context_mean: "the cohort’s average",
  shrunk_mean: "the person’s own average",
  linear_regression: "a linear regression",
};
const ERROR_TOLERANCE = 0.02; // Errors within this share of each other are reported as equal.

export async function modelView(domain, route) {
  const [models, people] = await Promise.all(
    ["models", "participants"].map((list) => getAll(domain.path(list))),
  );
  if (models.length === 0)
    return [heading("Model", domain.isSimulated), await noModelCard(domain), sharingCard(domain)];

  const model = models.find(({ model }) => String(model) === route.model) ?? models.at(-1);
  const tab = (other) =>
    link(`Model ${other.model}`, domain.href("model", { model: other.model }), other === model);
  const tabs = models.length > 1 && h("nav.tabs", { "aria-label": "Models" }, models.map(tab));
  const dates = joined([
    model.trained_at && `Trained on ${timeText(model.trained_at)}`,
    model.imported && `Imported on ${timeText(model.created_at)}`,
  ]);
  return [
    heading(`Model ${model.model}`, domain.isSimulated, muted(dates), tabs),
    statusCard(domain, model, models.length === 1),
    findingsCard(domain, model.report),
    subskillsCard(domain, model.report),
    referencesCard(domain, model.references),
    await retrainingCard(domain, model, people),
    sharingCard(domain, model.model),
    glossary(domain, ["Model", "Reference", "Percentile", "90% range", "Context"]),
  ];
}

function statusCard(domain, { model, current: isCurrent }, isOnlyModel) {
  const adopt = () => request("PUT", domain.path("models", "current"), { body: { model } }).then(redraw);
  async function remove() {
    const consequence = isCurrent ? "Nobody will have scores until there is another." : "No score changes.";
    if (!confirm(`Delete model ${model}? ${consequence}`)) return;
    await request("DELETE", domain.path("models", model));
    updateRoute({ model: null });
    redraw();
  }
  const isAdmin = domain.allows("admin");
  const status = isCurrent
    ? "Everyone’s scores come from this model."
    : `Scores still come from model ${domain.current_model}. Switching to this one may move them.`;
  const buttons = [
    isAdmin && (isOnlyModel || !isCurrent) && actionButton("Delete this model", remove),
    isCurrent && primaryLink("See the cohort", domain.href("cohort")),
    !isCurrent &&
      (isAdmin ? actionButton("Use this model", adopt, "primary") : muted("An admin key can switch.")),
  ];
  return h("section.card", h("div.spread-out", h("p", status), h("div.row", buttons)));
}

const gradeOf = (correlation) => GRADES.find(({ minimum }) => correlation >= minimum);

export const isPoorCorrelation = (correlation) =>
  correlation != null && gradeOf(correlation) === GRADES.at(-1);

function gradeTag(correlation) {
  if (correlation === null) return h("span.muted", "Not checked");
  const { word, kind } = gradeOf(correlation);
  return [tag(word, kind), ` ${fixed(correlation, 2)}`];
}

/** Counts the people in a model's training set, and says so if only some have the performance measure. */
function trainingSetText({ measure }, { participants, rated_participants: rated }) {
  const text = count(participants, "participant");
  return rated != null && rated < participants ? `${text} (only ${rated} with any ${measure.label})` : text;
}

/**
 * Builds a summary of a model's held-out accuracy, to show beside its scores. It omits notes `alreadyShown`.
 */
export function trustSummary(domain, { model, report }, alreadyShown = []) {
  const rank = report.rank_correlation.model;
  const ranking =
    rank === undefined
      ? "Whether it ranks people rightly could not be checked."
      : `Tested on people left out of training, it ranked them ${gradeOf(rank).word.toLowerCase()} ` +
        `(${fixed(rank, 2)}, where 1 is perfect).`;
  // With ratings, that ranking can come from a person's own earlier ratings and say nothing of their trials.
  const unrated = report.forecast?.model;
  const forecast =
    unrated === undefined
      ? []
      : [
          `Without seeing any of a person’s own ratings, it ranked them ` +
            `${gradeOf(unrated).word.toLowerCase()} (${fixed(unrated, 2)}).`,
        ];
  const isDoubtful = rank === undefined || [rank, unrated ?? rank].some(isPoorCorrelation);
  const origin = `Model ${model} learned from ${trainingSetText(domain, report)}.`;
  return h(
    "p.trust",
    { class: (isDoubtful || report.notes.length > 0) && "notes" },
    h("b", "How far to trust this: "),
    [origin, ranking, ...forecast, ...domain.reword(report.notes, alreadyShown), ""].join(" "),
    !domain.keyParticipants &&
      h("span.screen-only", link("Read its report", domain.href("model", { model }))),
  );
}

function findingsCard(domain, report) {
  const [{ label }, { trials }] = [domain.measure, domain.words];
  const { forecast = {}, rank_correlation: rank, performance_coverage: coverage } = report;
  const { model: modelError, ...baselineErrors } = report.rmse;
  const finding = (question, ...answer) => h("li", h("h3", question), h("p", answer));
  const baseline = (name, value) => value !== undefined && ` ${name} alone scores ${fixed(value, 2)}.`;
  function compareError([method, error]) {
    const saved = 1 - modelError / error;
    const size = `${fixed(100 * Math.abs(saved))}% ${saved > 0 ? "closer than" : "further off than"}`;
    return `${Math.abs(saved) < ERROR_TOLERANCE ? "level with" : size} ${BASELINES[method] ?? spaced(method)}`;
  }
  const findings = [
    forecast.model !== undefined &&
      finding(
        `Does it foretell a person’s ${label}?`,
        gradeTag(forecast.model),
        `. That is how well it orders people without seeing any ${label} of theirs, where 1 is perfect.`,
        baseline("Duration", forecast.duration),
        baseline("The best single metric", forecast.best_metric),
      ),
    rank.model !== undefined &&
      finding(
        "Does it rank people rightly?",
        gradeTag(rank.model),
        `. That is how well its order matches their later ${trials}, where 1 is perfect.`,
        baseline(`Their median ${label}`, rank.median_performance),
      ),
    modelError !== undefined &&
      finding(
        `Does it foresee a person’s ${trials}?`,
        `Its forecasts are ${Object.entries(baselineErrors).map(compareError).join("; ")}.`,
      ),
    coverage !== null &&
      finding(
        "Are its ranges honest?",
        `${fixed(100 * coverage)}% of later ${trials} fell inside the 90% range that it gave for them. `,
        "The ranges that you see have since been adjusted toward 90%.",
      ),
  ];
  const origin =
    `It learned from ${domain.countTrials(report.trials)} by ${trainingSetText(domain, report)} ` +
    `at ${report.contexts.join(", ")}. Each check below is on people who were left out of training.`;
  return card(
    "How far to trust it",
    h("p", origin),
    notes(domain.reword(report.notes)),
    h("ul.findings", findings),
  );
}

function subskillsCard(domain, { subskills }) {
  const { trials } = domain.words;
  const columns = ["Subskill", "Shown by", "Repeats", "Agrees with drills", "Metrics"];
  const row = ([
    name,
    { metrics, seen_in_trials: isSeenInTrials, reliability, drill_agreement: agreement },
  ]) => [
    domain.subskillLabel(name),
    metrics.length === 0 ? tag("Unmeasured") : isSeenInTrials ? title(trials) : "Drills only",
    gradeTag(reliability),
    gradeTag(isSeenInTrials ? agreement : null),
    h("span.muted", metrics.map(spaced).join(", ")),
  ];
  return card(
    "Each subskill",
    h("div.labelled", table(columns, Object.entries(subskills).map(row))),
    muted(
      `A score repeats if a person’s earlier and later ${trials} give the same one. `,
      "The figures are correlations: 1 is perfect, and 0 is no better than chance.",
    ),
  );
}

function referencesCard(domain, { experts, novices, gap }) {
  const gaps = Object.entries(gap).map(([context, size]) => `${domain.performanceText(size)} at ${context}`);
  return card(
    "References",
    h("p", h("b", "Expert (100): "), experts.join(", ") || "nobody in this domain"),
    h("p", h("b", "Novice (0): "), novices.join(", ") || "nobody in this domain"),
    gaps.length > 0 && muted(`The experts are ahead in ${domain.measure.label} by ${gaps.join(", ")}.`),
  );
}

async function retrainingCard(domain, { report }, people) {
  const ids = people.map(({ id }) => id);
  const [experts, novices] = [0, 1].map(() => h("select", { multiple: true, size: 6 }, options(ids)));
  const reanchor = h("input", { type: "checkbox" });
  const selected = (menu) => [...menu.selectedOptions].map(({ value }) => value);
  function settings() {
    markSaved(references);
    return { experts: selected(experts), novices: selected(novices), reanchor: reanchor.checked };
  }
  const choices = h(
    "details",
    h("summary", "Choose the references"),
    muted(
      "Unless you choose, it keeps the current model’s, so that no score falls because the class improved.",
    ),
    h("div.row.fields", field("Experts", experts), field("Novices", novices)),
    h("label", reanchor, " Reanchor: take today’s best and worst instead"),
  );
  const references = markSaved(h("form", choices), "the references");
  const status =
    `The cohort now has ${domain.countTrials(domain.trials)}, and this model learned from ${report.trials}. ` +
    `New ${domain.words.trials} and people are scored without training again.`;
  const controls =
    domain.needs.length > 0
      ? notes(domain.reword(domain.needs))
      : [domain.allows("write") && references, await trainingPanel(domain, settings)];
  return card("Train again", h("p", status), controls);
}

function sharingCard(domain, model) {
  if (!domain.allows("admin")) return null;
  const outcome = slot();
  function onchange({ target }) {
    const [body] = target.files;
    target.value = "";
    outcome.load(async () => {
      const imported = await request("POST", domain.path("models", "import"), { body });
      location.assign(domain.href("model", { model: imported.model }));
    });
  }
  const save = () => download(`${domain.id}-model-${model}.subskill`, domain.path("models", model, "export"));
  const importButton = h("label.button", "Import a model", h("input.unseen", { type: "file", onchange }));
  return card(
    "Share a model",
    muted(
      "A model from a large cohort gives scores to a club that is too small to train its own. Its file names nobody.",
    ),
    h("div.row", model && actionButton(`Export model ${model}`, save), importButton),
    outcome,
  );
}

/** Builds the card that is shown in place of scores while there is no model. It says how to train one. */
export async function noModelCard(domain) {
  if (domain.keyParticipants)
    return card("No scores yet", h("p", "Scores come once your coach has trained a model on the cohort."));
  const { trials, participants, needs } = await get(domain.path());
  const totals = `${domain.countTrials(trials)} from ${count(participants, "participant")} so far.`;
  if (needs.length === 0) {
    const text = `${totals} Scores come once a model has learned from them.`;
    return card("Ready to train", h("p", text), await trainingPanel(domain));
  }
  const opening = trials > 0 ? totals : `Start by adding files of ${domain.words.trials}.`;
  return card(
    trials === 0 ? `No ${domain.words.trials} yet` : "No model yet",
    h("p", `${opening} Scores come from a model, which learns from the whole cohort.`),
    notes(domain.reword(needs)),
    trials > 0 && muted("Meanwhile, each person’s page has a debrief of their latest outing."),
    domain.allows("write") &&
      currentRoute().view !== "upload" &&
      primaryLink("Add files", domain.href("upload")),
  );
}

const progressText = ({ state, progress }) =>
  state === "queued" ? "Training: waiting for a worker" : `Training: ${Math.round(100 * progress)}%`;

const latestTrainingJob = async (domain) =>
  (await get(["jobs"], { domain: domain.id, kind: "train", limit: 1 })).items[0];

/** Polls a job, calling `onprogress`, and returns the ended job, or null if `element` leaves the page. */
async function followJob(job, element, onprogress) {
  while (isUnfinished(job)) {
    onprogress(job);
    job = await get(["jobs", job.id], { wait: POLL_SECONDS });
    if (!element.isConnected) return null;
  }
  return job;
}

/** Builds the masthead's indicator, which shows that training is under way, and then how it ended. */
export function trainingIndicator(domain) {
  const indicator = h("span.training-sign", { role: "status" });
  let newest;
  async function follow(started) {
    if (!isUnfinished(started)) return;
    newest = started;
    const show = (text, route) =>
      started === newest && fill(indicator, link(text, domain.href("model", route)));
    const ended = await followJob(started, indicator, (job) => show(progressText(job)));
    const model = ended?.result?.model;
    if (ended) show(model ? `Model ${model} is ready` : `Training ${ended.state}`, { model });
  }
  // The view itself reports a server that is out of reach.
  indicator.follow = (job) =>
    Promise.resolve(job)
      .then(follow)
      .catch(() => fill(indicator));
  indicator.follow(latestTrainingJob(domain));
  return indicator;
}

/**
 * Builds a panel that starts training, or follows a job that is under way. `settings()` is the request's
 * body.
 */
async function trainingPanel(domain, settings = () => ({})) {
  const panel = slot();

  async function start() {
    const job = await request("POST", domain.path("models"), { body: settings() });
    document.querySelector(".training-sign")?.follow(job);
    await follow(job);
  }

  const startButton = (last) => [
    last?.state === "failed" && errorMessage({ message: `The last training failed. ${last.error}` }),
    last?.state === "cancelled" && h("p", "The last training was cancelled."),
    domain.allows("write") ? actionButton("Train a model", start, "primary") : readOnlyNotice("train"),
  ];

  async function follow(started) {
    const bar = h("progress", { max: 1, "aria-label": "Training" });
    const status = h("span", { role: "status" });
    const cancel = () => request("POST", ["jobs", started.id, "cancel"]);
    await panel.load(() =>
      h("div.row", bar, status, domain.allows("write") && actionButton("Cancel", cancel)),
    );
    try {
      const ended = await followJob(started, panel, (job) => {
        bar.value = job.progress;
        fill(status, progressText(job));
      });
      if (ended?.state === "succeeded") location.assign(domain.href("model", { model: ended.result.model }));
      else await panel.load(() => startButton(ended));
    } catch (error) {
      await panel.load(() => errorMessage({ message: `${error.message} Reload to see how training went.` }));
    }
  }

  const last = await latestTrainingJob(domain);
  if (isUnfinished(last)) follow(last);
  else panel.load(() => startButton(last));
  return panel;
}
