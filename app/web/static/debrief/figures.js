// An outing in a few figures.

import { h } from "../core/dom.js";
import { clock, count } from "../core/format.js";
import { tag } from "../core/parts.js";

export function figures(domain, { debrief, reference: rival }) {
  const { best, ideal, usual, usual_spread: spread, reference, previous, outing } = debrief;
  if (best === null) return null;
  const text = (value) => domain.metricText(domain.performance.metric, value);
  const exact = (value) => (domain.performance.metric === "duration" ? clock(value, 3) : text(value));
  const figure = (label, value, remark) =>
    h("div", h("dt", label), h("dd", h("strong", value), h("small", remark)));
  const isRecord = best.personal_best && best.previous_best !== null;
  const record = best.previous_best === null ? "first outing here" : `record ${exact(best.previous_best)}`;
  return h(
    "dl.figures",
    figure(
      `Best ${domain.measure.label}`,
      exact(best.value),
      isRecord ? tag("Personal best", "good") : record,
    ),
    ideal !== null &&
      outing.length > 1 &&
      figure("Ideal", exact(ideal), `${domain.amountText(best.value - ideal)} better`),
    spread != null && [
      figure(
        "Usual",
        text(usual),
        previous?.usual != null
          ? `last time ${text(previous.usual)}`
          : count(outing.filter(({ used }) => used).length, domain.words.trial),
      ),
      figure("Spread", `±${domain.amountText(spread)}`),
    ],
    debrief.against !== "best" &&
      reference?.value != null &&
      figure(rival, text(reference.value), count(reference.trials, domain.words.trial)),
  );
}
