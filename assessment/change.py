"""Estimates how a participant's scores changed between two dates, and whether the change exceeds noise.

`assessment.fitting.step` gives the estimate. This module chooses the trials on each side, allows for
conditions that could pass for a change of skill, and tests the result. `app.skill` serves it.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from statistics import median

import numpy as np
import torch
from scipy.special import ndtri

from assessment.answers import ChangeOverTime, Difference
from assessment.extension import day_of
from assessment.fitting import fit_all, step, window_of
from assessment.model import Model
from assessment.records import NotReadyError, Person, RefusedError, TrialRecord
from assessment.reference import People, Trials, alike, sign, usual, usual_conditions
from assessment.skill import (
    LINKS,
    UNWITNESSED,
    Z90,
    estimate,
    expert_latent,
    misfit_widening,
    retraining_notes,
)
from sports.signals import Array

FALSE_ALARMS = 0.05
"""The chance of claiming any change, over all the scores, in someone who has not changed."""
CLASS_GAIN, OWN_GAIN = 15.0, 50.0
"""The prior standard deviations, in percentile points, of what people learn from one outing to the next.

The first is the gain that a whole class shares, and the second is each person's own.
"""
_FIRST_DAY = (
    "Those who were there on a context's first day were far better when they came back. That day may have "
    "had bad conditions, so the intervals allow for both. To settle it, declare that day's conditions."
)
_UNMODELLED = "These trials were in different conditions, and this model's recipe does not allow for them."

FirstDayField = Callable[[int], People]
"""Takes a context's key, and returns the trials there of the people who were present on its first day."""


def change(
    model: Model,
    person: Person,
    before: datetime,
    after: datetime,
    last: int | None = None,
    first_day_field: FirstDayField = lambda key: {},
) -> ChangeOverTime:
    """Return the change in a participant's scores between two dates, and whether it is significant.

    A fit to the trials up to `before` is compared with a fit to only the trials between `before` and `after`,
    so that their errors are independent. If conditions may explain the change, it is estimated a second time
    without the trials that they affect, and is claimed only if both estimates show it.
    """
    if after <= before:
        raise RefusedError("The second date must be later than the first.")
    model, first, whole = model.as_of(after), person.until(before), person.until(after)
    second = Person(person.name, whole.trials[len(first.trials) :], whole.drills[len(first.drills) :])
    second = window_of(model, second, last := last or model.spec.window)
    first = window_of(model, first, last, model.group(second.trials[-1].context) if second.trials else None)
    for part, when in ((second, "between the two dates"), (first, "up to the first date")):
        if not part.trials:
            raise NotReadyError(f"This participant has no trial to compare {when}. Choose other dates.")
    then, now = fit_all(model, (first, second), last)
    if then.group != now.group:
        raise NotReadyError(
            f"The earlier trials are in the group {then.group} and the later in {now.group}, so they do not "
            f"compare. {LINKS}"
        )
    moved = step(model, first, second)
    doubts = [UNWITNESSED] if moved.conditions_in_doubt else []
    trusted = first, second
    if not model.sail:  # other recipes take the effect of declared conditions for skill
        trusted = _in_latest_conditions(model, first, second)
        doubts += [_UNMODELLED] * (_count(*trusted) < _count(first, second))
    count, trusted = _count(*trusted), _without_bad_first_days(model, *trusted, first_day_field)
    doubts += [_FIRST_DAY] * (_count(*trusted) < count)
    plausible, deviations = moved.plausible, moved.deviations
    if not all(side.trials for side in trusted):  # nothing is left to show a change
        plausible = np.vstack([plausible, 0 * plausible[0]])
    elif _count(*trusted) < _count(first, second):
        again = step(model, *trusted)
        plausible, deviations = np.vstack([plausible, again.plausible]), np.fmax(deviations, again.deviations)
    deviations = deviations * model.about.calibration.widening
    deviations *= max(misfit_widening(model, then), misfit_widening(model, now))

    measured = [*model.trained.space.measured.tolist(), model.about.scales.no_percentile is None]
    seen = np.r_[then.observed & now.observed, True] & measured
    threshold = -ndtri(FALSE_ALARMS / 2 / max(seen.sum(), 1))
    *scores, percentile = (
        _difference(values, deviation, threshold) if both else None
        for both, values, deviation in zip(seen, plausible.T, deviations, strict=True)
    )
    unseen = ", ".join(name for k, name in enumerate(model.spec.subskills) if measured[k] and not seen[k])
    notes = [f"Not observed at both dates, so no change is claimed: {unseen}."] if unseen else []
    notes += [f"{doubt} A change is claimed only if it holds either way." for doubt in doubts]
    return ChangeOverTime(
        trials_before=then.trials,
        trials_after=now.trials,
        changed=any(part and part.changed for part in (*scores, percentile)),
        percentile=percentile,
        scores=dict(zip(model.spec.subskills, scores, strict=True)),
        notes=notes + retraining_notes(model),
    )


def _difference(values: Array, deviation: float, threshold: float) -> Difference:
    """Summarise alternative estimates of one score's change as the first, with an interval that spans all.

    The change is significant only if every estimate exceeds `threshold` standard deviations in one direction.
    """
    value, low, high = values[0], values.min(), values.max()
    return Difference(
        value=estimate(value, deviation).value,
        low=estimate(low, deviation).low,
        high=estimate(high, deviation).high,
        changed=bool(max(low, -high) > threshold * deviation),
    )


def _count(*sides: Person) -> int:
    return sum(len(side.trials) for side in sides)


def _in_latest_conditions(model: Model, first: Person, second: Person) -> tuple[Person, Person]:
    """Return both sides with only the trials that have the latest trial's categorical conditions."""
    earlier, later = (alike(model.spec, side.trials, second.trials[-1]) for side in (first, second))
    return replace(first, trials=earlier), replace(second, trials=later)


def _without_bad_first_days(
    model: Model, first: Person, second: Person, field: FirstDayField
) -> tuple[Person, Person]:
    """Return both sides with only the trials that stay comparable if a context's first day was a bad one.

    A day effect is measured against earlier days, so a context's first day has none, and sets the context's
    difficulty. If that day was bad, later trials there can be compared only with each other. A domain that
    has no categorical condition, and so no way to declare weather, is assumed to have no such days.
    """
    if not usual_conditions(model.spec) or model.about.scales.no_percentile:
        return first, second
    doubtful = {
        key: min(day_of(own[0].recorded_at) for own in people.values())
        for key in {trial.context for trial in (*first.trials, *second.trials)}
        if _rose_beyond_learning(model, key, people := field(key))
    }
    latest = second.trials[-1].context

    def is_comparable(trial: TrialRecord) -> bool:
        if latest in doubtful:
            return trial.context == latest and day_of(trial.recorded_at) > doubtful[latest]
        return trial.context not in doubtful

    earlier, later = (list(filter(is_comparable, side.trials)) for side in (first, second))
    return replace(first, trials=earlier), replace(second, trials=later)


def _rose_beyond_learning(model: Model, key: int, people: People) -> bool:
    """Return whether a first day's field was so much better on its next day that conditions may explain it.

    Weak people who catch up with the others are learning, so a person's rise counts only beyond the median of
    the first day. The median rise is tested at 5% against the prior of `CLASS_GAIN` and `OWN_GAIN`.
    """
    spec, starts, pairs = model.spec, [], []
    for own in people.values():
        first, *later = (list(run) for _, run in groupby(own, lambda trial: day_of(trial.recorded_at)))
        if (start := usual(spec, first)) is None:
            continue
        starts.append(sign(spec) * start)
        if later and (end := usual(spec, later[0])) is not None and not _is_declared(model, first, later[0]):
            pairs.append((starts[-1], sign(spec) * end))
    if not pairs:
        return False
    middle = median(starts)
    rise = median(end - max(start, middle) for start, end in pairs)
    return rise > Z90 * float(np.hypot(CLASS_GAIN, OWN_GAIN / len(pairs) ** 0.5)) * _point(model, key)


def _is_declared(model: Model, first: Trials, later: Trials) -> bool:
    """Return whether the weather was declared to be the usual on the first day, or was declared on both."""
    weather, default = next(iter(usual_conditions(model.spec).items()))
    declared = first[-1].conditions.get(weather)
    return declared == default or (declared is not None and weather in later[0].conditions)


def _point(model: Model, key: int) -> float:
    """Return how much performance in a context one point of the percentile is worth, in its own unit."""
    expert, prior = torch.from_numpy(expert_latent(model)), model.trained.space.prior
    best, average = (
        float(model.trained.predict(key, latent, prior, {}, 0).metrics[-1]) for latent in (expert, 0 * expert)
    )
    return abs((best - average) / float(100 - model.readout[1][-1]))
