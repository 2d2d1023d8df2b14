"""The parts of a debrief that look across segments or outings: patterns, strengths and the follow-up."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from assessment.debrief.answers import FollowUp, Pattern, Strength
from assessment.debrief.causes import Fault
from assessment.debrief.change import gains
from assessment.debrief.review import Review, estimate
from assessment.debrief.samples import RISK
from assessment.debrief.words import amount, counted, listed, sentence
from sports.facts import Quantity, written
from sports.spec import DomainSpec

RECURS, MOST_PATTERNS, MOST_STRENGTHS = 3, 2, 3


def drill(spec: DomainSpec, quantity: Quantity) -> str | None:
    part = spec.subskills.get(quantity.subskill or "")
    return part.drills[min(quantity.drill, len(part.drills) - 1)] if part and part.drills else None


def patterns(review: Review, elsewhere: Mapping[str, Review], has_model: bool) -> list[Pattern]:
    """A cause of loss in three segments, or in one here and in another context's focus."""
    spec, by_cause = review.spec, defaultdict(list)
    for fault in review.faults:
        if fault.cause is not None:
            by_cause[fault.cause, review.change(fault.origin, fault.cause) > 0].append(fault)
    found = []
    for (cause, _), faults in by_cause.items():
        key, quantity = review.keys[cause], review.quantities[cause]
        contexts = [name for name, there in elsewhere.items() if key in map(there.cause, there.focus)]
        if len(faults) < RECURS and not (contexts and any(fault in review.focus for fault in faults)):
            continue
        origins = sorted(fault.origin for fault in faults)
        cost = sum(review.losses.value[fault.affected].sum() for fault in faults)
        order = quantity.order(spec, float(np.median([review.change(origin, cause) for origin in origins])))
        also = f", and at {listed(contexts)} too" if contexts else ""
        text = (
            f"{quantity.label} is where the loss begins in {counted(len(faults), spec.display.segment)} here"
            f"{also}, for {amount(spec, cost)} in all. On average, {order}."
        )
        pattern = Pattern(
            cause=key,
            subskill=quantity.subskill if has_model else None,
            segments=[review.names[origin] for origin in origins],
            contexts=contexts,
            text=text,
            drill=drill(spec, quantity),
        )
        found.append((cost, pattern))
    return [pattern for _, pattern in sorted(found, key=lambda item: -item[0])[:MOST_PATTERNS]]


def strengths(review: Review) -> list[Strength]:
    spec, losses, found = review.spec, review.losses, {}
    blamed = {segment for fault in review.focus for segment in (fault.origin, *fault.affected)}
    fair = np.array([index not in blamed for index in range(len(review.names))])
    if review.selection.against != "best":
        for index in np.argsort(losses.value)[:2].tolist():
            if losses.clear[index] and losses.value[index] < 0:
                found[index] = f"you gain {amount(spec, losses.value[index])} on {review.reference}"
        close = np.where(fair & (losses.exposure >= np.median(losses.exposure)), losses.excess, np.nan)
        if not found and losses.timed and (close < 0).any():
            index = int(np.nanargmin(close))
            found[index] = f"for its length, it is where you come closest to {review.reference}"
        for index, key in zip(*np.nonzero(losses.differs), strict=True) if not losses.timed else ():
            quantity = review.quantities[key]
            if (
                quantity.improvement(losses.reference[index, key], losses.own.mean[index, key])
                >= quantity.least
            ):
                stated = review.stated(index, key)
                found.setdefault(int(index), stated[0].lower() + stated[1:].replace(":", "", 1))
    varying = np.where(fair & (losses.cost.count >= RECURS), np.sqrt(losses.cost.variance), np.nan)
    varying = np.where(losses.exposure >= np.median(losses.exposure), varying, np.nan)
    if losses.timed and np.isfinite(varying).any():
        index = int(np.nanargmin(varying / losses.exposure))
        found.setdefault(
            index, f"you repeat it best, typically within {amount(spec, max(varying[index], 0.01))}"
        )
    items = [
        Strength(segment=review.names[i], text=sentence(f"{review.names[i]}: {text}"))
        for i, text in found.items()
    ]
    return items[:MOST_STRENGTHS]


def follow_up(before: Review, now: Review) -> list[FollowUp]:
    spec, focus = now.spec, before.focus
    gap = gains(before.losses, now.losses, [segment for fault in focus for segment in fault.affected])
    reach, beyond = gap.reach(), gap.reach(RISK / max(len(focus), 1))
    # With a clock, the other segments show what the conditions did. Without one, nothing does.
    confounded = (
        not now.losses.timed and before.selection.used[-1].conditions != now.selection.used[-1].conditions
    )
    items = []
    for fault in focus:
        index, name = fault.segment, before.names[fault.segment]
        gain = estimate(gap.value[index], gap.value[index] - reach[index], gap.value[index] + reach[index])
        changed = gain is not None and not confounded and bool(abs(gain.value) > beyond[index])
        if gain is None:
            text = f"too few {spec.display.trial}s show {name} to tell whether it changed"
        elif confounded:
            text = f"a change at {name} cannot be told from the change of conditions"
        elif changed:
            text = f"{name} is {'better' if gain.value > 0 else 'worse'} by {amount(spec, gain.value)}"
            text += _moved(before, now, fault)
        else:
            text = f"{name} has not clearly changed"
        items.append(
            FollowUp(
                segment=name,
                cause=before.cause(fault),
                advice=before.advice(fault),
                gain=gain,
                changed=changed,
                text=sentence(text),
            )
        )
    return items


def _moved(before: Review, now: Review, fault: Fault) -> str:
    if fault.cause is None or (key := before.keys[fault.cause]) not in now.keys:
        return ""
    quantity = before.quantities[fault.cause]
    was, became = (
        before.losses.own.mean[fault.origin, fault.cause],
        now.losses.own.mean[fault.origin, now.keys.index(key)],
    )
    if not abs(became - was) >= quantity.least:
        return ""
    old, new = (
        written(now.spec, value, quantity.unit, quantity.least, quantity.shown) for value in (was, became)
    )
    return f" ({quantity.label.lower()} from {old} to {new})"
