"""What a coach would say of one fault."""

import numpy as np

from assessment.debrief.causes import Fault
from assessment.debrief.review import Review
from assessment.debrief.words import amount, listed, sentence
from assessment.statistics import Sample
from sports.facts import Quantity
from sports.spec import DomainSpec

_STEPS = 3.5  # of their own standard deviation: more than is safe to change in one go
_STEP_RANGE = (3, 5)  # times the least worth a word: someone who varies much can take no larger steps
_CARRIED = 1.3  # times the loss that the clock shows in a segment: a good part of what it causes comes later


def order(review: Review, fault: Fault) -> str:
    """Such as "brake 19 m later and 0.2 g harder"."""
    if fault.cause is None:
        return f"overlay it on {review.reference}, as no one cause stands out"
    steps, companion = [fault.cause], review.quantities[fault.cause].companion
    if (
        companion in review.keys
        and review.improvement(fault.segment, other := review.keys.index(companion)) >= 1
    ):
        steps.append(other)
    first, *more = (review.quantities[i].order(review.spec, review.change(fault.segment, i)) for i in steps)
    return listed([first, *(each.removeprefix(first.split()[0] + " ") for each in more)])


def advice(review: Review, fault: Fault) -> str:
    said = sentence(order(review, fault))
    if fault.cause is None:
        return said
    quantity = review.quantities[fault.cause]
    deviation = np.sqrt(Sample.of(review.losses.values[:, fault.segment, fault.cause]).variance)
    step = quantity.least * float(np.clip(deviation / quantity.least, *_STEP_RANGE))
    if abs(review.change(fault.segment, fault.cause)) > _STEPS * step:
        said += f" Work up to it, about {quantity.text(review.spec, step)} at a time."
    return said


def why(review: Review, fault: Fault) -> str:
    spec, losses, index, said = review.spec, review.losses, fault.segment, []
    if fault.cause is not None:
        quantity = review.quantities[fault.cause]
        own, other = quantity.both(spec, losses.own[index, fault.cause], losses.reference[index, fault.cause])
        said.append(f"{quantity.label}: {own}, against {other} for {review.reference}")
    cost = amount(spec, losses.caused.value[index])
    if not losses.costs.timed:
        said.append(f"this {spec.display.segment} goes with a loss of about {cost}")
    elif (after := carried_into(review, fault)) is None:
        said.append(f"it costs {cost} a {spec.display.trial}")
    else:
        said.append(f"it costs {cost}, counting what it goes on to lose in {review.spoken[after]}")
    if losses.ahead:
        said.append(f"you lead {review.reference} overall, so that is measured from your own lead elsewhere")
    elif fault.personal and review.selection.against != "best":
        said.append(f"that is more than your other {spec.display.segment}s would suggest")
    return " ".join(map(sentence, said))


def carried_into(review: Review, fault: Fault) -> int | None:
    """The next segment, if the clock shows a good part of this one's loss there."""
    shown, after = review.losses.shown, (fault.segment + 1) % len(review.names)
    later = review.losses.caused.value[fault.segment] > _CARRIED * shown.value[fault.segment]
    can_be = review.losses.costs.facts.attribution is not None and (after or review.layout.closed)
    return after if later and can_be and shown.value[after] > review.losses.costs.least else None


def drill(spec: DomainSpec, quantity: Quantity) -> str | None:
    part = spec.subskills.get(quantity.subskill or "")
    return part.drills[min(quantity.drill, len(part.drills) - 1)] if part and part.drills else None
