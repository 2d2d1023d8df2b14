"""Estimates how a participant's scores changed between two dates, and whether the change exceeds noise.

`assessment.fitting.step` gives the estimate. This module chooses the trials on each side, allows for
conditions that could pass for a change of skill, and tests the result. `app.skill` serves it.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from statistics import median, median_high

import numpy as np
import torch
from scipy.special import ndtri

from assessment.answers import ChangeOverTime, Difference
from assessment.extension import FIRST_DAY
from assessment.fitting import fit_all, step, window_of
from assessment.model import Model
from assessment.records import NotReadyError, Person, RefusedError, TrialRecord
from assessment.reference import People, Trials, alike, outings, sign, usual, usual_conditions, values
from assessment.skill import (
    LINKS,
    UNWITNESSED,
    Z90,
    estimate,
    expert_latent,
    misfit_widening,
    retraining_notes,
    with_conditions,
)
from models.sail.conditions import QUORUM
from sports.signals import Array
from sports.spec import Conditions

FALSE_ALARMS = 0.05
"""The chance of claiming any change, over all the scores, in someone who has not changed."""
CLASS_GAIN, OWN_GAIN = 15.0, 50.0
"""The prior standard deviations, in percentile points, of what people learn from one outing to the next.

The first is the gain that a whole class shares, and the second is each person's own.
"""
BAD_SPELL = timedelta(days=3)
"""How long after a context's first day its bad conditions may have lasted, as over a race weekend."""
_BAD_FIRST_DAY = (
    "Those who were there on a context's first day were far better when they came back. That day may have "
    "had bad conditions, so the intervals allow for both. To settle it, declare the conditions of everyone's "
    "trials on that day, even if they were the usual ones. If they were not, train again."
)
_UNMODELLED = "These trials were in different conditions, and this model's recipe does not allow for them."

FirstDayField = Callable[[int], People]
"""Takes a context's key, and returns the trials there of at least the people who came on its first day."""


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
    # Recipes other than the default take the effect of declared conditions for skill.
    same_conditions = (first, second) if model.sail else _in_latest_conditions(model, first, second)
    trusted = _without_bad_first_days(model, *same_conditions, first_day_field)
    doubts = {
        UNWITNESSED: moved.conditions_in_doubt,
        _UNMODELLED: _count(*same_conditions) < _count(first, second),
        _BAD_FIRST_DAY: _count(*trusted) < _count(*same_conditions),
    }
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
        _difference(changes, deviation, threshold) if both else None
        for both, changes, deviation in zip(seen, plausible.T, deviations, strict=True)
    )
    unseen = ", ".join(name for k, name in enumerate(model.spec.subskills) if measured[k] and not seen[k])
    notes = [f"Not observed at both dates, so no change is claimed: {unseen}."] if unseen else []
    notes += [
        f"{doubt} A change is claimed only if it holds either way."
        for doubt, applies in doubts.items()
        if applies
    ]
    return ChangeOverTime(
        trials_before=then.trials,
        trials_after=now.trials,
        changed=any(part and part.changed for part in (*scores, percentile)),
        percentile=percentile,
        scores=dict(zip(model.spec.subskills, scores, strict=True)),
        notes=notes + retraining_notes(model),
    )


def _difference(changes: Array, deviation: float, threshold: float) -> Difference:
    """Summarise alternative estimates of one score's change as the first, with an interval that spans all.

    The change is significant only if every estimate exceeds `threshold` standard deviations in one direction.
    """
    value, low, high = changes[0], changes.min(), changes.max()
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
    contexts = {trial.context for trial in (*first.trials, *second.trials)}
    doubtful = {key: until for key in contexts if (until := _bad_until(model, key, field(key)))}
    latest = second.trials[-1].context

    def is_comparable(trial: TrialRecord) -> bool:
        if latest in doubtful:
            return trial.context == latest and trial.recorded_at > doubtful[latest]
        return trial.context not in doubtful

    earlier, later = (list(filter(is_comparable, side.trials)) for side in (first, second))
    return replace(first, trials=earlier), replace(second, trials=later)


def first_day_end(people: People) -> datetime:
    """Return when a context's first day ended, given its earliest trials, of which there is at least one.

    The day is counted from when a quorum had come, so that one person's test lap does not use it up.
    """
    return sorted(own[0].recorded_at for own in people.values())[:QUORUM][-1] + FIRST_DAY


def _bad_until(model: Model, key: int, people: People) -> datetime | None:
    """Return when a context's opening spell of bad conditions ended, or None if nothing suggests one.

    Each person of the first day gives their largest rise from an outing in the opening days to the next. It
    counts only beyond their earlier outings and the first day's median, because weak people who catch up are
    learning. The median rise is tested at 5% against the prior of `CLASS_GAIN` and `OWN_GAIN`.
    """
    if not people:
        return None
    end, spec = first_day_end(people), model.spec
    weather, default = next(iter(usual_conditions(spec).items()))
    expected = cache(lambda value: _performance(model, key, conditions={weather: value} if value else {}))

    def level(outing: Trials) -> float:
        """Return an outing's performance, net of what the model knows of its declared weather."""
        return sign(spec) * (usual(spec, outing) or 0) - expected(outing[-1].conditions.get(weather))

    field = [
        rated
        for own in people.values()
        if own[0].recorded_at <= end and (rated := [run for run in outings(own) if values(spec, run)])
    ]
    middle, rises = median([level(runs[0]) for runs in field] or [0]), []
    for runs in field:
        best, steps = middle, []
        for earlier, later in pairwise(runs):
            if earlier[0].recorded_at > end + BAD_SPELL or earlier[-1].conditions.get(weather) == default:
                break
            best = max(best, level(earlier))
            steps.append((level(later) - best, earlier[-1].recorded_at))
        rises += [max(steps)] if steps else []
    if not rises:
        return None
    point = (_performance(model, key, expert_latent(model)) - expected(None)) / (100 - model.readout[1][-1])
    limit = Z90 * np.hypot(CLASS_GAIN, OWN_GAIN / len(rises) ** 0.5) * abs(point)
    if median(rise for rise, _ in rises) <= limit:
        return None
    return max(end, median_high(moment for _, moment in rises) + FIRST_DAY)


def _performance(
    model: Model, key: int, latent: Array | None = None, conditions: Conditions | None = None
) -> float:
    """Return the predicted performance in a context, signed so that higher is better.

    It is for the latent vector given, or else for the cohort's average person.
    """
    prior, (habits, _) = model.trained.space.prior, with_conditions(model, key, {}, conditions or {})
    vector = 0 * prior[0] if latent is None else torch.from_numpy(latent)
    return float(model.trained.predict(key, vector, prior, habits, 0).metrics[-1])
