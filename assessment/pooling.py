"""The expert for a caller who may not see other people's trials.

A mean over whichever trials are best today gives a trial away: ask before and after one upload, and
subtract. So such a caller's expert is the mean of a *pool*, a fixed set of trials from several people, and
no trial is ever in two pools. Each trial then appears in exactly one sum, beside those of at least two other
people whom the caller cannot see, and no combination of answers can isolate it.

The service records the pools. This module chooses them and reduces one to a single synthetic trial, so that
no median, spread or extreme of its members reaches the diagnosis.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from assessment.records import TrialRecord
from assessment.reference import (
    DRAWN,
    People,
    SyntheticExpert,
    alike,
    everyones,
    expert_count,
    leading,
    level,
    ranked,
    values,
)
from sports.facts import average, stacked
from sports.spec import DURATION, TIME, DomainSpec
from sports.trial import Array

MIN_POOLED = 3
"""The fewest people, other than the caller's own, whose mean a caller may see."""


@dataclass(frozen=True)
class Pool:
    people: People
    newest_trial: int  # the highest id among the trials that it was chosen from
    recorded: bool

    def without(self, own: frozenset[int]) -> People:
        """Return its members other than the caller's own people."""
        return {person: trials for person, trials in self.people.items() if person not in own}


def choose_pool(
    spec: DomainSpec,
    cohort: People,
    pools: Sequence[Pool],
    spent: Container[int],
    like: TrialRecord,
    own: frozenset[int],
) -> Pool | None:
    """Return the best pool that has enough people outside `own`. It may be a new one.

    A new pool takes no trial whose id is `spent`, and nobody from the cohort's slower half unless the
    cohort is too small. Once there is a usable pool, only trials that were uploaded after it can make a
    new one, so that asking again changes nothing.
    """

    def best_people(people: People, at_least: int) -> People:
        order = ranked(spec, {person: trials for person, trials in people.items() if trials}, like)
        outsiders = [rank for rank, person in enumerate(order, 1) if person not in own]
        # With one more than the minimum, a pool serves its own members too.
        count = max(at_least, MIN_POOLED + 1, *outsiders[:MIN_POOLED])
        return dict(list(order.items())[:count])

    def is_usable(pool: Pool) -> bool:
        return len(pool.without(own)) >= MIN_POOLED

    since = max((pool.newest_trial for pool in pools if is_usable(pool)), default=0)
    rated = {
        person: [t for t in alike(spec, trials, like) if values(spec, [t])]
        for person, trials in cohort.items()
    }
    fresh = {
        person: [trial for trial in rated[person] if trial.id > since and trial.id not in spent]
        for person in best_people(rated, len(rated) // 2)
    }
    if members := best_people(fresh, expert_count(len(rated))):
        newest = max(trial.id for trial in everyones(cohort))
        pools = [*pools, Pool(leading(members, len(members)), newest, recorded=False)]
    return max(
        filter(is_usable, pools),
        key=lambda pool: fmean(level(spec, trials) for trials in pool.people.values()),
        default=None,
    )


def pooled_expert(spec: DomainSpec, people: People, like: TrialRecord) -> SyntheticExpert:
    """Return the mean trial of these people, who weigh equally.

    A metric, or a place in a channel, that too few of them have is left out.
    """
    trials = everyones(people)
    owners = np.repeat(list(people), [len(own) for own in people.values()])

    def mean(rows: Array) -> Array:
        by_person = np.array([average(rows[owners == person]) for person in people])
        return np.where(np.isfinite(by_person).sum(0) >= MIN_POOLED, average(by_person), np.nan)

    names = sorted({name for trial in trials for name in trial.metrics})
    means = mean(np.array([[trial.metrics.get(name, np.nan) for name in names] for trial in trials]))
    metrics = {name: value for name, value in zip(names, means.tolist(), strict=True) if np.isfinite(value)}
    channels = {}
    for name, rows in stacked([trial.aligned for trial in trials]).items():
        trace = mean(np.diff(rows) if name == TIME else rows)
        if not (known := np.flatnonzero(np.isfinite(trace))).size:
            continue
        if name == TIME:
            trace = np.r_[0, np.interp(np.arange(len(trace)), known, trace[known]).cumsum()]
            trace *= metrics.get(DURATION, trace[-1]) / trace[-1]
        elif spec.display.sequence and (top := np.nanmax(trace)) > 0:
            # Peaks come at slightly different moments, so their mean trace is flatter than any of them.
            trace *= mean(np.fmax.reduce(rows, 1, keepdims=True))[0] / top
        channels[name] = trace
    note = f"The expert is the mean of {len(people)} people, and is smoother than a real trial."
    return SyntheticExpert(
        TrialRecord(DRAWN, 0, like.recorded_at, channels, metrics, like.conditions), len(trials), note
    )
