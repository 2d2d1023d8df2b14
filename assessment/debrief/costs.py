"""What each segment of each trial cost: its time, or where no clock tells, an estimate from its facts."""

from dataclasses import dataclass

import numpy as np

from assessment.debrief.regression import Regression, by_level, regress
from assessment.reference import People, Trials, everyones, is_timed, sign, values
from sports.catalogue import facts_of
from sports.facts import Facts, average, segment_times, stacked
from sports.layout import Layout
from sports.spec import TIME, DomainSpec
from sports.trial import Array

_LEAST_TIME = 0.004  # of the mean segment's time: finer than a logger places its boundaries
_LEAST_ESTIMATE = 0.1  # of the standard deviation of the performance that the regression was fitted to


@dataclass(frozen=True)
class Costs:
    """Of N trials in S segments, up to a constant for each segment. NaN where nothing is known."""

    facts: Facts
    shown: Array  # [N, S]: where the clock shows it
    stages: Array  # [N, S, K]: where it was caused
    sizes: Array  # [S]: each segment's share of the whole
    sensitivity: Array  # [S]: the share of a general lack of pace that it causes
    least: float  # worth a word
    timed: bool = False
    regression: Regression | None = None
    residuals: Array | None = None  # [N, S, Q]: standard deviations above what trials of the same level show


def find_costs(
    spec: DomainSpec, layout: Layout, trials: Trials, rated: People, regression: Regression | None = None
) -> Costs:
    """Unless it is given, the regression is fitted to `rated`, whose trials then follow the others."""
    channels = stacked([trial.aligned for trial in (*trials, *everyones(rated))])
    facts = facts_of(spec).read(spec, layout, channels)
    if is_timed(spec) and TIME in channels:
        times = segment_times(layout, channels[TIME])
        shown, sizes = -sign(spec) * times, np.nan_to_num(average(times))
        stages, sensitivity = facts.attribution() if facts.attribution else (shown[..., None], sizes)
        return Costs(
            facts, shown, stages, _shares(sizes), _shares(sensitivity), _LEAST_TIME * sizes.mean(), True
        )

    performance = sign(spec) * np.array(values(spec, everyones(rated)))
    people = np.repeat(np.arange(len(rated)), [len(own) for own in rated.values()])
    if (regression := regression or regress(facts, slice(len(trials), None), performance, people)) is None:
        even = np.full(len(layout.segments), 1 / len(layout.segments))
        unknown = np.full(facts.values.shape[:2], np.nan)
        return Costs(facts, unknown, unknown[..., None], even, even, 0)
    shown = regression.segment_costs(facts)
    level = np.nansum(shown, 1)
    sizes, left = _shares(by_level(shown, level)[0]), by_level(facts.values, level)[1]
    residuals = left / np.maximum(np.sqrt(average(left**2)), 1e-12)
    return Costs(
        facts,
        shown,
        shown[..., None],
        sizes,
        sizes,
        _LEAST_ESTIMATE * regression.spread,
        False,
        regression,
        residuals,
    )


def _shares(sizes: Array) -> Array:
    sizes = np.fmax(sizes, 1e-9)
    return np.asarray(sizes / sizes.sum())
