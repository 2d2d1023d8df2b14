// At most three things to fix, and then what recurs, what went well and what became of last time's.

import { h } from "../core/dom.js";
import { title } from "../core/format.js";
import { tag } from "../core/parts.js";

const drill = (text) => text && h("p.drill", h("b", "Drill: "), text);

/** `zoom(segment, fact)` shows one on the map and the traces. */
export function fixes(domain, { debrief }, zoom) {
  const { focus, measure } = debrief;
  if (debrief.reference === null)
    return h(
      "p",
      `That takes something to compare with: a few more ${domain.words.trials}, or someone else’s.`,
    );
  if (focus.length === 0)
    return h("p", `No ${domain.words.segment} stands out from noise as the one to work on.`);

  function fix({ segment, subskill, loss, cause, advice, why, drill: practice }, index) {
    const { amount, interval } = domain.gainText(loss);
    return h(
      "li.fix",
      h(
        "div.spread-out",
        h("h3", h("b.badge", index + 1), title(segment)),
        h("b.worse", !measure.additive && "about ", amount),
      ),
      h("p.advice", advice),
      h("p", why, subskill && [" ", tag(title(domain.subskill(subskill)))]),
      drill(practice),
      h(
        "div.spread-out.foot",
        h("small", `90% range ${interval}`),
        h(
          "button.quiet.screen-only",
          { onclick: () => zoom(segment, cause), "aria-label": `Show ${segment}` },
          "Show me",
        ),
      ),
    );
  }

  return h("ol.fixes", focus.map(fix));
}

export function findings(domain, { follow_up: followUp, patterns, strengths, measured }) {
  const outcome = ({ changed, gain }) =>
    !changed ? tag("No clear change") : gain.value > 0 ? tag("Better", "good") : tag("Worse", "caution");
  const parts = [
    ["Since last time", followUp.map((item) => [outcome(item), " ", item.text])],
    [
      "What keeps coming back",
      patterns.map(({ text, subskill, drill: practice }) => [
        text,
        subskill && [" ", tag(title(domain.subskill(subskill)))],
        drill(practice),
      ]),
    ],
    ["What went well", strengths.map(({ text }) => text)],
  ].filter(([, items]) => items.length > 0);
  const part = ([heading, items]) =>
    h(
      "div",
      h("h3", heading),
      h(
        "ul",
        items.map((item) => h("li", item)),
      ),
    );
  return [parts.length > 0 && h("div.remarks", parts.map(part)), reallyMeasured(domain, measured)];
}

/** Where the channels cannot support a subskill's name. */
export function reallyMeasured(domain, measured) {
  const line = ([name, text]) => [` ${title(domain.subskill(name))}: `, domain.plain([text])];
  return (
    Object.keys(measured).length > 0 &&
    h("p.muted.really-measured", h("b", "What was really measured."), Object.entries(measured).map(line))
  );
}
