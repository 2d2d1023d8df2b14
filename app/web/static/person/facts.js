// A segment's facts, such as where something starts and how large it is, beside the reference's.

import { h } from "../core/dom.js";
import { decimalsFor, fixed, signed } from "../core/format.js";
import { cells, table } from "../core/parts.js";

const MILLISECONDS = { unit: "ms", factor: 1000 };

export const FACTS_KEY = "± is the spread over the outing. A grey difference could be noise.";

/**
 * `columns` name the table, a fact's `own` side and its `reference`. `cause` is a fact to stress.
 * With `mark(name)`, facts that are places can be chosen, and `marked` is the one that is.
 */
export function factsTable(domain, facts, columns, { cause, marked, mark } = {}) {
  const entries = Object.entries(facts);
  const hasReference = entries.some(([, { reference }]) => reference !== null);
  const shown = hasReference ? [...columns, "Diff."] : columns.slice(0, 2);

  function row([name, { label, own, reference, unit: declared, place, spread, clear }]) {
    const { unit, factor } =
      declared === "s" && domain.display.sequence ? MILLISECONDS : domain.shown(declared);
    const largest = [own * factor, (reference ?? 0) * factor];
    const decimals =
      unit === "ms" || (place && unit === "m") ? 0 : Math.min(decimalsFor(largest), unit === "%" ? 1 : 2);
    // The difference is that of the figures as they are shown, so that the row adds up.
    const [mine, theirs] = largest.map((value) => Number(value.toFixed(decimals)));
    const text =
      place && mark
        ? h("button.name", { onclick: () => mark(name), "aria-pressed": String(name === marked) }, label)
        : label;
    return h(
      "tr",
      { class: name === cause && "cause" },
      cells(
        [
          [text, unit && h("small", ` ${unit}`)],
          [fixed(mine, decimals), spread != null && h("small", ` ±${fixed(spread * factor, decimals)}`)],
          reference === null ? "–" : fixed(theirs, decimals),
          reference !== null && h(clear === false ? "span.faded" : "b", signed(mine - theirs, decimals)),
        ].slice(0, shown.length),
      ),
    );
  }

  return entries.length > 0 && h("div.facts", table(shown, entries.map(row)));
}
