// The Effects view: what the school's lessons have gained, by drill, coach or cause, with intervals.

import { intervalBar, scoreAxis } from "../charts/estimates.js";
import { extent } from "../charts/plot.js";
import { download, get } from "../core/api.js";
import { actionButton, field, h, heading, muted, notes, select, slot, table, tag } from "../core/elements.js";
import { count, joined, title } from "../core/format.js";
import { updateRoute } from "../core/navigation.js";

const GROUPINGS = ["drill", "coach", "cause"].map((name) => [name, title(name)]);

export function effectsView(domain, route) {
  const by = select(GROUPINGS, route.by, () => {
    updateRoute({ by: by.value });
    plot.load(draw);
  });
  const draw = async () => effectsPlot(domain, await get(domain.path("effects"), { by: by.value }));
  const plot = slot(draw);
  const save = () => download(`${domain.id}-lessons.csv`, domain.path("lessons"), { format: "csv" });
  const explanation =
    `An effect is the gain in the ${domain.words.segment} that was taught, by the next outing, ` +
    "beyond what would have happened anyway. Each bar is a 90% range.";
  return [
    heading("What lessons gained", domain.isSimulated),
    h(
      "section.card",
      h("div.spread-out.screen-only", field("By", by), actionButton("Download lessons", save, "quiet")),
      muted(explanation),
      plot,
    ),
  ];
}

function effectsPlot(domain, { by, items, notes: cautions }) {
  if (items.length === 0)
    return [
      h("p", `No lesson that names a ${by} has an outcome yet. Record lessons on a person’s page.`),
      notes(cautions.slice(1)),
    ];
  const limits = extent([0, ...items.flatMap(({ effect }) => [effect.low, effect.high])]);

  function row({ name, lessons, participants, effect, clear }) {
    // The range is signed as its bar is drawn, with gains positive.
    const { amount, formatPart } = domain.gainText(effect);
    const direction = `${effect.value < 0 ? "lost" : "gained"} in the ${domain.words.segment}`;
    const interval = `Gain: ${formatPart(effect.low)} to ${formatPart(effect.high)}`;
    const verdict = !clear ? tag("Not clear") : effect.value > 0 ? tag("Helps", "good") : tag("Harms", "caution");
    const counts = joined([count(lessons, "lesson"), count(participants, "pupil")]);
    return [
      [by === "cause" ? title(name) : name, h("small.detail", counts)],
      intervalBar(effect, { limits, marks: [0], faint: !clear }),
      [h("b", amount), ` ${direction} `, verdict, h("small.detail", interval)],
    ];
  }

  const axis = scoreAxis(limits, { 0: "No effect" });
  return [h("div.effects", table([title(by), axis, "Effect"], items.map(row))), notes(cautions)];
}
