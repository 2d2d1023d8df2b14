// Every segment of the outing: what it loses, how much it varies, and what the reference does there.

import { intervalBar } from "../charts/interval.js";
import { extent } from "../charts/scale.js";
import { h } from "../core/dom.js";
import { title } from "../core/format.js";
import { link, muted, table } from "../core/parts.js";
import { FACTS_KEY, factsTable } from "../person/facts.js";

export function segmentTable(domain, { debrief, context, reference }, zoom) {
  const { segments, focus } = debrief;
  const { segment: noun, segments: nouns } = domain.words;
  const limits = extent([0, ...segments.flatMap(({ loss }) => [loss?.low, loss?.high])]);
  const scale = Math.max(...limits.map(Math.abs));
  const lost = ({ loss, clear }) =>
    h(
      "div.loss",
      { class: clear && loss.value > 0 && "behind" },
      h(
        clear ? "b" : "span.faded",
        `${domain.amountText(loss.value, scale)} ${loss.value < 0 ? "gained" : "lost"}`,
      ),
      intervalBar(loss, { limits, marks: [0], faint: !clear }),
    );
  const columns = [
    [
      title(noun),
      ({ name }) => {
        const fix = focus.findIndex(({ segment }) => segment === name) + 1;
        return [
          h("button.name", { onclick: () => zoom(name) }, title(name)),
          fix > 0 && [" ", h("b.badge", fix)],
        ];
      },
    ],
    segments.some(({ loss }) => loss) && [
      `Against ${debrief.against === "other" ? reference : reference.toLowerCase()}`,
      (segment) => segment.loss && lost(segment),
    ],
    segments.some(({ spread }) => spread !== null) && [
      "Spread",
      ({ spread }) => spread !== null && `±${domain.amountText(spread, scale)}`,
    ],
    segments.some(({ differences }) => differences.length > 0) && [
      "What differs",
      ({ differences }) => h("span.muted", differences.join("; ")),
    ],
  ].filter(Boolean);
  function factsOf({ name, facts }) {
    const cause = focus.find((fix) => fix.segment === name)?.cause;
    return factsTable(domain, facts, [title(name), "Usual", reference], { cause });
  }
  const naming =
    domain.allowsShared("write") &&
    !domain.display.sequence &&
    h("span.screen-only", link(`Name the ${nouns}`, domain.href("contexts", { context: context.id })));
  return h(
    "section.card",
    h("div.spread-out", h("h2", `${title(noun)} by ${noun}`), naming),
    columns.length > 1 &&
      h(
        "div.segment-table",
        table(
          columns.map(([label]) => label),
          segments.map((segment) => columns.map(([, cell]) => cell(segment))),
        ),
      ),
    segments.some(({ loss }) => loss) &&
      muted(
        "A grey figure could be noise. Bars are 90% ranges.",
        focus.length > 0 &&
          debrief.measure.additive &&
          ` A fix also counts what it costs in the ${nouns} after it.`,
      ),
    // A chain is judged by the timing of all its links together, so its facts are not kept for the zoom.
    domain.display.sequence && [h("div.all-facts", segments.map(factsOf)), muted(FACTS_KEY)],
  );
}
