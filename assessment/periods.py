"""Splits people's records into periods, within which training takes skill to stand still."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
from scipy.special import stdtr

from assessment.arrays import Columns
from assessment.records import Person, TrialRecord

SHORTEST = timedelta(days=30)
LONGEST = timedelta(days=180)
ENOUGH_TRIALS = 8
"""A period runs past SHORTEST until it has this many: one lap at each of several circuits is what tells a
driver's skill from a circuit's difficulty."""
NIGHT = timedelta(hours=12)
SHARE_OF_PAST = 0.25
"""A learner's period holds at least this share of the trials before it, because learning slows."""
SIGNIFICANCE = 0.01


def periods(columns: Columns, people: Sequence[Person]) -> list[Person]:
    """Return everyone's periods, in order. Each drill goes to the period that is nearest in time.

    If the cohort improves within a month, a period also ends when someone returns to a context on another
    day. Otherwise training would take their learning for noise between trials.
    """
    long = [period for person in people for period in _split(person, by_return=False)]
    if not _improve_within(columns, long):
        return long
    return [period for person in people for period in _split(person, by_return=True)]


def _split(person: Person, by_return: bool) -> list[Person]:
    runs: list[list[TrialRecord]] = []
    last_visit: dict[int, datetime] = {}
    for index, trial in enumerate(person.trials):
        run = runs[-1] if runs else []
        age = trial.recorded_at - run[0].recorded_at if run else timedelta.max
        returned = by_return and trial.recorded_at - last_visit.get(trial.context, trial.recorded_at) > NIGHT
        if (
            age > LONGEST
            or (age > SHORTEST and len(run) >= ENOUGH_TRIALS)
            or (returned and len(run) >= SHARE_OF_PAST * (index - len(run)))
        ):
            runs.append([])
            last_visit.clear()
        runs[-1].append(trial)
        last_visit[trial.context] = trial.recorded_at
    parts = [Person(person.name, run, []) for run in runs]
    for drill in person.drills if parts else ():
        min(parts, key=lambda part: _distance(part, drill.measured_at)).drills.append(drill)
    return parts


def _improve_within(columns: Columns, long: Sequence[Person]) -> bool:
    """Return whether people beat their first day in a context later in the same period, by a t test."""
    gains: dict[str, list[float]] = {}
    for period in long:
        merits = columns.merits([trial.metrics for trial in period.trials])[:, -1]
        alike: dict[object, list[tuple[datetime, float]]] = {}
        for trial, merit in zip(period.trials, merits, strict=True):
            named = frozenset(pair for pair in trial.conditions.items() if isinstance(pair[1], str))
            if np.isfinite(merit):
                alike.setdefault((trial.context, named), []).append((trial.recorded_at, merit))
        for own in alike.values():
            first = [merit for moment, merit in own if moment - own[0][0] <= NIGHT]
            if later := [merit for _, merit in own[len(first) :]]:
                before, after = np.median(first), np.median(later)
                gains.setdefault(period.name, []).append((after - before) / (abs(after) + abs(before) or 1))
    means = np.array([np.mean(own) for own in gains.values()])
    if len(means) < 2 or not means.std():
        return False
    statistic = means.mean() / means.std(ddof=1) * len(means) ** 0.5
    return bool(stdtr(len(means) - 1, -statistic) < SIGNIFICANCE)


def _distance(period: Person, moment: datetime) -> timedelta:
    return max(period.trials[0].recorded_at - moment, moment - period.trials[-1].recorded_at)
