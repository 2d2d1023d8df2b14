// Every score over time, and whether its change between two outings exceeds noise.

import { scoreLimits } from "../charts/interval.js";
import { timeline } from "../charts/timeline.js";
import { all, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, day, fixed, moment, range, signed, title } from "../core/format.js";
import { field, muted, problem, select, slot } from "../core/parts.js";
import { placing } from "./skill.js";

const BREAK = 45 * 60 * 1000; // a pause of so many milliseconds ends an outing

export async function progress(domain, person, skill, { report }) {
  const { trial } = domain.words;
  const points = await all(person.path("history"), { model: skill.model });
  if (points.length === 0) return muted(`Progress starts with the first ${trial} that the model can use.`);

  // A guess, or a drill's result that trials leave as it is, has no change worth a figure.
  const caveatOf = (name) =>
    skill.subskills[name].evidence === "inferred"
      ? "inferred"
      : !report.subskills[name].seen_in_trials && "drills only";
  const charts = (marked, change) => timelines(domain, points, caveatOf, marked, change);
  const times = points.map((point) => point.recorded_at);
  const ends = [...times.keys()].filter((i) => !(new Date(times[i + 1]) - new Date(times[i]) < BREAK));
  const span = [...new Set([times[0], times.at(-1)].map(day))].join(" to ");
  const caption = muted(
    `${span}. Each point rests on up to ${count(domain.window, trial)}, so a line lags behind a real change, ` +
      "and also moves as its estimate grows surer. The figures allow for both, so judge by those.",
  );
  if (ends.length === 1) {
    const advice = h(
      "p",
      h("b", "One outing is too little to show progress."),
      ` These lines move mostly because each ${trial} makes the estimate surer.`,
    );
    return [advice, charts([], null), caption];
  }

  // The earliest outing that has enough behind it: against a single trial, hardly any change would show.
  const enough = Math.min(domain.window, Math.floor(points.length / 2));
  const marked = [ends.slice(0, -1).find((index) => index + 1 >= enough) ?? ends.at(-2), ends.at(-1)];
  const compare = async () => {
    const [before, after] = marked.toSorted((a, b) => a - b).map((index) => times[index]);
    if (before === after) return [charts(marked, null), muted("Choose two different outings.")];
    try {
      const change = await get(person.path("change"), { before, after, model: skill.model });
      return [verdict(domain, change, before, after), charts(marked, change)];
    } catch (error) {
      return [problem(error), charts(marked, null)];
    }
  };
  const comparison = slot(compare);
  const outing = (label, side) =>
    field(
      label,
      select(
        ends.map((index) => [index, moment(times[index])]),
        marked[side],
        (index) => {
          marked[side] = Number(index);
          comparison.load(compare);
        },
      ),
    );
  return [h("div.row.screen-only", outing("From", 0), outing("To", 1)), comparison, caption];
}

function timelines(domain, points, caveatOf, marked, change) {
  const limits = scoreLimits(points.flatMap(({ scores }) => Object.values(scores)));
  const chart = (label, estimates, remark, kind) =>
    estimates.every(Boolean) &&
    h(
      "figure",
      { class: kind },
      h("figcaption", h("b", label), remark),
      timeline(
        estimates,
        kind === "overall" ? scoreLimits(estimates) : limits,
        marked,
        `${label}: from ${fixed(estimates[0].value)} to ${fixed(estimates.at(-1).value)}`,
      ),
    );
  function ofSubskill(name) {
    const [difference, caveat] = [change?.scores[name], caveatOf(name)];
    const remark = caveat && !difference?.changed ? h("small", caveat) : shift(difference);
    return chart(
      title(domain.subskill(name)),
      points.map(({ scores }) => scores[name]),
      remark,
      caveat === "inferred" && "faint",
    );
  }
  return h(
    "div.timelines",
    chart(
      "Percentile",
      points.map(({ percentile }) => percentile && placing(percentile)),
      shift(change?.percentile),
      "overall",
    ),
    Object.keys(points[0].scores).map(ofSubskill),
  );
}

function shift(difference) {
  if (!difference) return null;
  const { value, changed } = difference;
  const text = `${signed(value)} (${range(difference, signed)})`;
  if (!changed) return h("small", text);
  return value > 0 ? h("small.better", `▲ ${text}`) : h("small.worse", `▼ ${text}`);
}

function verdict(
  domain,
  { percentile, scores, notes, trials_before: earlier, trials_after: later },
  before,
  after,
) {
  const moved = [["percentile", percentile], ...Object.entries(scores)]
    .filter(([, difference]) => difference?.changed)
    .map(([name, { value }]) => `${domain.subskill(name).toLowerCase()} ${value > 0 ? "rose" : "fell"}`);
  const finding = moved.length > 0 ? `More than noise: ${moved.join(", ")}.` : "No change exceeds noise.";
  const [first, second] = [earlier, later].map((number) => count(number, domain.words.trial));
  const basis = ` This compares ${first} up to ${day(before)} with ${second} since, up to ${day(after)}. `;
  return h("p", h("b", finding), h("span.muted", basis, domain.plain(notes).join(" ")));
}
