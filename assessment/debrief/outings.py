"""Outings, and which trials of one show what a person can do. Only dates, metrics and conditions are read."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise

import numpy as np

from assessment.records import TrialRecord
from assessment.statistics import Sample
from sports.spec import DISTANCE, DURATION, DomainSpec

Trials = Sequence[TrialRecord]

BREAK = timedelta(minutes=45)
"""Longer than a pit stop or a rest between sets, and shorter than the wait between sessions of one day."""
OFF_THE_PACE = 0.025
"""Racers vary by under 1% from lap to lap. Those who vary more, or have few laps, are given more room."""


def outings(trials: Trials) -> list[list[TrialRecord]]:
    """Of trials that are oldest first."""
    runs = [list(trials[:1])] if trials else []
    for before, trial in pairwise(trials):
        idle = trial.recorded_at - before.recorded_at - timedelta(seconds=before.metrics.get(DURATION, 0))
        if idle > BREAK:
            runs.append([])
        runs[-1].append(trial)
    return runs


def sign(spec: DomainSpec) -> int:
    """Turns the performance measure so that higher is better."""
    return 1 if spec.performance.better == "higher" else -1


def values(spec: DomainSpec, trials: Trials) -> list[float]:
    """The performance of those that have one."""
    measure = spec.performance.metric
    return [trial.metrics[measure] for trial in trials if measure in trial.metrics]


def usual(spec: DomainSpec, trials: Trials) -> float | None:
    """The same winsorised mean that each fact is given, so that one answer has one usual value."""
    return float(Sample.of(np.array(known)).mean) if (known := values(spec, trials)) else None


def best_of(spec: DomainSpec, trials: Trials) -> TrialRecord | None:
    measure = spec.performance.metric
    rated = (trial for trial in trials if measure in trial.metrics)
    return max(rated, key=lambda trial: sign(spec) * trial.metrics[measure], default=None)


def is_timed(spec: DomainSpec) -> bool:
    """Whether the segments' times add up to the performance."""
    return spec.performance.metric == DURATION


def is_race(spec: DomainSpec) -> bool:
    return spec.axis == DISTANCE and is_timed(spec) and sign(spec) < 0


def on_pace(spec: DomainSpec, trials: Trials) -> list[TrialRecord]:
    """One person's trials, without those of a race against the clock that are far off their own pace.

    The pace is read from their quickest third, which stands even if most laps were spent cooling tyres.
    """
    if not (is_race(spec) and trials):
        return list(trials)
    times = sorted(values(spec, trials))
    pace = times[(len(times) - 1) // 3]
    room = OFF_THE_PACE * pace
    limit = pace + room * 2 / len(times) + min(max(3 * (pace - times[0]), room), 2 * room)
    return [trial for trial in trials if trial.metrics[DURATION] <= limit]


def unlike(spec: DomainSpec, one: TrialRecord, other: TrialRecord) -> list[str]:
    """The conditions with named values in which two trials differ. An unstated one has its first value."""
    if one.conditions == other.conditions:
        return []
    return [
        name
        for name, condition in spec.conditions.items()
        if condition.values
        and one.conditions.get(name, condition.values[0]) != other.conditions.get(name, condition.values[0])
    ]


def alike(spec: DomainSpec, trials: Trials, model: TrialRecord) -> list[TrialRecord]:
    return [trial for trial in trials if not unlike(spec, trial, model)]
