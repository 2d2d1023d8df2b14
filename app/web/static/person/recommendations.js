// Subskills by what one realistic step would gain: the first three in full, and the rest in a line.

import { intervalBar } from "../charts/interval.js";
import { extent } from "../charts/scale.js";
import { situation } from "../core/conditions.js";
import { h } from "../core/dom.js";
import { fixed, title } from "../core/format.js";
import { muted, notes, tag } from "../core/parts.js";

const IN_FULL = 3;

export function recommendations(domain, answer, skill, tryOut) {
  const { items } = answer;
  const limits = extent([0, ...items.flatMap(({ gain }) => [gain.low, gain.high])]);

  function inFull(item, index) {
    const { subskill, evidence, step, gain, clear, segments } = item;
    const { amount, effect, interval, part } = domain.gainText(gain);
    const place = ({ name, gain, differences }) =>
      h(
        "li",
        h(
          "span",
          h("b", { title: name }, title(domain.brief(name))),
          gain !== null && h("small", ` ${part(gain)}`),
        ),
        h("span", differences.join("; ")),
      );
    return h(
      "li.recommendation",
      { class: clear ? index === 0 && "first" : "unclear" },
      h(
        "div.spread-out",
        h("h3", `${index + 1}. ${title(domain.subskill(subskill))}`),
        h("small", `score ${fixed(step.current)} → ${fixed(step.counterfactual)}`),
      ),
      h("p.muted.screen-only", domain.subskills[subskill]?.description),
      h("p", h("strong.figure", amount), ` ${effect}`),
      intervalBar(gain, { limits, marks: [0], faint: !clear }),
      h(
        "div.row",
        muted(`90% range ${interval}`),
        !clear && tag("Could be noise", "caution"),
        evidence === "inferred" && tag("Inferred", "caution"),
      ),
      h(
        "ul.phrases",
        segments.filter(({ gain, differences }) => gain !== null || differences.length > 0).map(place),
      ),
      h(
        "button.quiet.screen-only",
        {
          onclick: () => tryOut(item),
          "aria-label": `Try it in the what-if: ${domain.subskill(subskill).toLowerCase()}`,
        },
        "Try it in the what-if",
      ),
    );
  }

  function inBrief({ subskill, gain, clear }) {
    const { amount, interval } = domain.gainText(gain);
    return `${domain.subskill(subskill).toLowerCase()}, ${amount}${gain.value < 0 ? " worse" : ""} (${interval}${clear ? "" : ", could be noise"})`;
  }

  const remarks = domain.plain(answer.notes, skill.notes);
  const standsOut = items.some(({ clear }) => clear);
  if (items.length === 0) return notes(remarks);
  return [
    // When nothing stands out from noise, that has to be read before the ranking.
    !standsOut && notes(remarks),
    h("ol.recommendations", items.slice(0, IN_FULL).map(inFull)),
    muted(
      `Each is one realistic step in that subskill, at ${situation(domain, answer)}. `,
      standsOut && remarks.length > 0 && `${remarks.join(" ")} `,
      items.length > IN_FULL && `Further down: ${items.slice(IN_FULL).map(inBrief).join("; ")}. `,
    ),
  ];
}
