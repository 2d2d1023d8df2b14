"""Chooses the one cue that a live coach gives, and holds it steady while trials arrive one by one.

The first item of a diagnosis changes whenever two faults are about as costly. A cue is therefore kept until
its fault is cured, it has become unsafe, or another fault is clearly larger. The service stores the cue
between requests, and this module decides what follows it.
"""

from dataclasses import dataclass, replace

import numpy as np

from assessment.advice.diagnosis import Diagnosis
from assessment.advice.schemas import Focus
from assessment.reference import named_conditions
from assessment.statistics import lower_median
from sports.spec import Conditions

RECENT_TRIALS = 3
"""Whether a fault is cured is judged on these, since the mean of the outing would go on showing it."""
CURED_SHARE = 0.5
"""A fault is cured once less than this share of its step is left to go."""


@dataclass(frozen=True)
class Cue:
    segment: str
    cause: str | None
    advice: str
    fact: str | None
    change: float | None  # the step, signed, in the fact's unit
    is_incident: bool  # it is about being over the limit, so it asks for a step back
    cautions: list[str]
    against: str  # with `conditions`, the situation in which it was chosen
    conditions: Conditions


def next_cue(held: Cue | None, now: Diagnosis) -> Cue | None:
    """Return the cue to give now: the previous cue, `held`, unless there is a reason to change it."""
    cues = [
        _cue_of(now, item, bool(fault.incident)) for fault, item in zip(now.chosen, now.focus, strict=True)
    ]
    fresh = [cue for cue in cues if not _is_cured(cue, now)]
    if held is None or _is_unsafe(held, now) or _is_cured(held, now):
        return next(iter(fresh), None)
    losses, index = now.losses.caused, now.names.index
    for cue in fresh:
        if (cue.segment, cue.cause) == (held.segment, held.cause):
            return replace(held, cautions=cue.cautions)
        if losses.low[index(cue.segment)] > losses.high[index(held.segment)]:
            return cue
    return held


def _cue_of(now: Diagnosis, item: Focus, is_incident: bool) -> Cue:
    fact, change = (item.step.fact, item.step.change) if item.step else (item.fact, None)
    return Cue(
        item.segment, item.cause, item.advice, fact, change, is_incident, item.cautions, *_situation(now)
    )


def _situation(now: Diagnosis) -> tuple[str, Conditions]:
    return now.selection.against, named_conditions(now.spec, now.selection.used[-1].conditions)


def _is_unsafe(cue: Cue, now: Diagnosis) -> bool:
    """Return whether a cue that was given earlier may no longer be safe to follow.

    That is so if the conditions or the kind of reference have changed. A cue that is not about an incident is
    also unsafe if advice to go faster is now withheld in its segment.
    """
    if (cue.against, cue.conditions) != _situation(now):
        return True
    over_the_limit = now.names.index(cue.segment) in now.losses.held_back
    return not cue.is_incident and bool(over_the_limit or now.withheld)


def _is_cured(cue: Cue, now: Diagnosis) -> bool:
    """Return whether the latest trials no longer show the cue's fault."""
    compared, segment = now.compared, now.names.index(cue.segment)
    if cue.is_incident:
        occurrence = now.occurrences.get(segment)
        return occurrence is None or not (occurrence.severity[-2 * RECENT_TRIALS :] >= 1).any()
    if cue.fact not in compared.columns or not cue.change:
        return bool(now.losses.caused.value[segment] <= now.losses.costs.min_loss)
    column = compared.columns[cue.fact]
    left = (
        compared.reference.mean[segment, column] - compared.own_trials[-RECENT_TRIALS:, segment, column]
    ) / cue.change
    # One trial in the direction of the cue may be chance, so most of them must show it.
    return bool(len(left) > 1 and -lower_median(-left) < CURED_SHARE) or bool(np.isnan(left).all())
