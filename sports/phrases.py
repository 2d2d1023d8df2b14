"""How two sides differ in each segment, as facts and as the phrases that are made from them."""

from collections.abc import Collection, Mapping, Sequence
from math import isnan

from sports.facts import DECIMALS, Fact, Quantity
from sports.spec import TIME, DomainSpec
from sports.trial import Array

MOST_PHRASES = 3


def as_statement(subject: str, order: str) -> str:
    """From "brake 14 m later" to "the reference brakes 14 m later"."""
    verb, rest = order.split(" ", 1)
    ending = "es" if verb.endswith(("ch", "sh", "s")) else "s"
    return f"{subject} {verb[:-1] + 'ies' if verb.endswith('ry') else verb + ending} {rest}"


def paired(quantities: Mapping[str, Quantity], own: Array, reference: Array) -> list[dict[str, Fact]]:
    """Each segment's facts, from the values [S, Q] of either side."""
    kinds = [(name, quantity.label, quantity.unit, quantity.place) for name, quantity in quantities.items()]
    return [
        {
            name: Fact(label, mine, None if isnan(theirs) else theirs, unit, place)
            for (name, label, unit, place), mine, theirs in zip(kinds, *rows, strict=True)
            if not isnan(mine)
        }
        for rows in zip(own.round(DECIMALS).tolist(), reference.round(DECIMALS).tolist(), strict=True)
    ]


def phrases(
    spec: DomainSpec,
    quantities: Mapping[str, Quantity],
    facts: Mapping[str, Fact],
    better: bool,
    subject: str,
    costly: Collection[str] | None = None,
    raised: Collection[str] = (),
) -> list[str]:
    """The largest differences, causes before results.

    A phrase is an order only if the other side is `better` here, and is not known to be worse in that
    very fact. Where it is known which differences are `costly`, one whose better side is not declared must be
    among them. Any other phrase is a statement about `subject`. That a subskill which was `raised` made one
    of its own facts worse is noise in the drawing, and is left unsaid.
    """
    found = []
    for name, fact in facts.items():
        if fact.reference is None or fact.clear is False:
            continue
        quantity, change = quantities[name], fact.reference - fact.own
        # That a segment took less time is no account of how.
        if abs(change) >= quantity.least and (quantity.cause or name != TIME):
            gain = quantity.improvement(fact.own, fact.reference)
            plausible = quantity.cause and (costly is None or name in costly)
            wanted = better and (gain > 0 or (gain == 0 and plausible))
            if gain >= 0 or quantity.subskill not in raised:
                found.append((quantity.cause, wanted, abs(change) / quantity.least, name, change))
    found.sort(reverse=True)
    said = []
    for _, wanted, _, name, change in [each for each in found if each[0]][:MOST_PHRASES] or found[:1]:
        text = quantities[name].order(spec, change)
        said.append(text if wanted else as_statement(subject, text))
    return said


def contrast(
    spec: DomainSpec,
    quantities: Mapping[str, Quantity],
    pair: tuple[Array, Array],
    better: Sequence[bool],
    subject: str,
    costly: Collection[str] | None = None,
    raised: Collection[str] = (),
) -> list[tuple[dict[str, Fact], list[str]]]:
    """Each segment's facts and phrases, from the values [S, Q] of either side."""
    facts = paired(quantities, *pair)
    return [
        (each, phrases(spec, quantities, each, wanted, subject, costly, raised))
        for each, wanted in zip(facts, better, strict=True)
    ]
