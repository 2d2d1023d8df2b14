"""Faults that recur, each named once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from assessment.debrief.advice import drill
from assessment.debrief.answers import Pattern
from assessment.debrief.review import Review
from assessment.debrief.words import amount, counted, listed
from assessment.reference import everyones, sign, usual

RECURS, MOST_PATTERNS = 3, 2
_NEARLY_ALL = 0.8
_UNUSUAL = 0.5  # standard deviations among people of one level

Found = tuple[int, list[int], list[str], str]
"""A pattern's quantity, segments, other contexts and text."""


def patterns(review: Review, elsewhere: Mapping[str, Review], has_model: bool) -> list[Pattern]:
    found = [*_across_segments(review, elsewhere), *_across_trials(review)][:MOST_PATTERNS]
    return [
        Pattern(
            cause=review.keys[cause],
            subskill=review.quantities[cause].subskill if has_model else None,
            segments=[review.names[place] for place in places],
            contexts=contexts,
            text=text,
            drill=drill(review.spec, review.quantities[cause]),
        )
        for cause, places, contexts, text in found
    ]


def _across_segments(review: Review, elsewhere: Mapping[str, Review]) -> Iterator[Found]:
    """A cause of loss in three segments, or in the focus both here and in another context."""
    spec, lost, by_cause = review.spec, review.losses.caused.value, defaultdict(list)
    for fault in review.faults:
        if fault.cause is not None:
            by_cause[fault.cause, review.change(fault.segment, fault.cause) > 0].append(fault.segment)
    in_focus = {fault.segment for fault in review.focus}
    for (cause, _), places in sorted(by_cause.items(), key=lambda item: -lost[item[1]].sum()):
        contexts = [
            name for name, there in elsewhere.items() if review.keys[cause] in map(there.cause, there.focus)
        ]
        if len(places) >= RECURS or (contexts and in_focus.intersection(places)):
            change = float(np.median([review.change(place, cause) for place in places]))
            where = counted(len(places), spec.display.segment)
            also = f" It shows at {listed(contexts)} too." if contexts else ""
            text = (
                f"One fault costs {amount(spec, lost[places].sum())} over {where}: "
                f"typically you need to {review.quantities[cause].order(spec, change)}.{also}"
            )
            yield cause, sorted(places), contexts, text


def _across_trials(review: Review) -> Iterator[Found]:
    """Where each fact has one place, as in a swing: a fault of nearly every trial, odd at their level."""
    spec, losses, count = review.spec, review.losses, len(review.losses.used)
    if (residuals := losses.residuals) is None or review.selection.against == "best" or count < RECURS:
        return
    own, theirs = usual(spec, review.selection.used), usual(spec, everyones(review.selection.reference))
    if own is not None and theirs is not None and sign(spec) * (own - theirs) >= 0:
        return  # what a better performer does otherwise is not known to be a fault
    worse = ((losses.values - losses.reference) * (losses.own - losses.reference) > 0).sum(0)
    found = (np.isfinite(losses.own).sum(0) == 1) & (residuals > _UNUSUAL) & (worse >= _NEARLY_ALL * count)
    named = {fault.cause for fault in review.focus}
    for place, index in sorted(np.argwhere(found).tolist(), key=lambda at: -residuals[tuple(at)]):
        quantity = review.quantities[index]
        if quantity.cause and index not in named and review.improvement(place, index) >= 1:
            text = (
                f"A habit shows in {worse[place, index]} of {counted(count, spec.display.trial)}: to match "
                f"{review.reference}, {quantity.order(spec, review.change(place, index))}."
            )
            yield index, [place], [], text
