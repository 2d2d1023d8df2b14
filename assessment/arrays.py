"""Converts participants' records into the arrays that models take, and models' arrays back into channels.

`Columns` does the conversion. Before training, `without_gross_outliers` drops gross outliers, such as
trials in the wrong unit, and `periods` splits each participant's record into periods within which skill is
assumed to be constant.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import compress

import numpy as np
import torch
from scipy.special import stdtr

from assessment.records import Context, Drill, Person, TrialRecord
from models.cohort import Cohort, Design, Results, Trials
from sports.signals import Array, Channels
from sports.spec import DURATION, TIME, Conditions, DomainSpec, Near

DRILL_HALF_LIFE = timedelta(days=180)
"""When a period's drill results are averaged, a result this much older than its trials has half the weight.
"""
DAY = 86_400


@dataclass(frozen=True)
class Columns:
    """Orders a domain's channels, metrics and conditions as array columns, and converts records to arrays."""

    spec: DomainSpec

    @cached_property
    def channels(self) -> list[str]:
        """The modelled channels. `time` is held as the seconds spent on each step of the grid."""
        return [*self.spec.modelled_channels, TIME]

    @cached_property
    def metrics(self) -> list[str]:
        """The metric columns: every subskill's metrics, then the performance measure, even as a repeat."""
        shown = [metric for subskill in self.spec.subskills.values() for metric in subskill.metrics]
        return [*shown, self.spec.performance.metric]

    @cached_property
    def signs(self) -> Array:
        return np.array([-1.0 if self.spec.metric(m).better == "lower" else 1.0 for m in self.metrics])

    @cached_property
    def targets(self) -> Array:
        """[M]: the ideal value of each metric that is best near a target, and NaN for the other metrics."""
        betters = (self.spec.metric(name).better for name in self.metrics)
        return np.array([better.near if isinstance(better, Near) else np.nan for better in betters])

    def merits(self, rows: Sequence[Mapping[str, float]]) -> Array:
        """Return the rows' metrics [rows, M], signed so that higher is better, with NaN for a missing one."""
        names, missing = self.metrics, np.nan
        values = np.reshape([[row.get(name, missing) for name in names] for row in rows], (-1, len(names)))
        merits: Array = np.where(np.isnan(self.targets), self.signs * values, -np.abs(values - self.targets))
        return merits

    @cached_property
    def conditions(self) -> list[tuple[str, str | None]]:
        """Each condition column's (name, value). A number has one column, and a category is one-hot."""
        declared = self.spec.conditions.items()
        return [(name, value) for name, part in declared for value in part.values or (None,)]

    def declared(self, rows: Sequence[Conditions]) -> Array:
        """Return the rows' conditions [rows, J], with NaN for a condition that a row does not declare."""
        table = np.full((len(rows), len(self.conditions)), np.nan)
        for cells, given in zip(table, rows, strict=True):
            for index, (name, value) in enumerate(self.conditions if given else ()):
                if name in given and isinstance(given[name], str) == (value is not None):
                    cells[index] = given[name] if value is None else given[name] == value
        return table

    @cached_property
    def design(self) -> Design:
        twin = [name == self.metrics[-1] for name in self.metrics[:-1]] + [False]
        first: Conditions = {
            name: part.values[0] for name, part in self.spec.conditions.items() if part.values
        }
        peak = self.channels.index(self.spec.peak_of) if self.spec.peak_of in self.channels else -1
        main = torch.tensor(
            [name == next(iter(first), None) for name, _ in self.conditions], dtype=torch.bool
        )
        return Design(self.timed, peak, torch.tensor(twin), torch.from_numpy(self.declared([first])[0]), main)

    @cached_property
    def shows(self) -> torch.Tensor:
        """[K, M]: True where a metric is one of those that measure a subskill."""
        subskills = self.spec.subskills.values()
        return torch.tensor([[m in s.metrics for m in self.metrics[:-1]] + [False] for s in subskills])

    @property
    def timed(self) -> bool:
        """Whether the performance measure is the trial's duration, and so the sum of its steps' times."""
        return self.spec.performance.metric == DURATION

    def trajectories(self, trials: Sequence[Channels]) -> np.ndarray:
        """Return the aligned trials as one array [N, T, D], with NaN for a missing channel."""
        points = len(next(iter(trials[0].values())))
        stack = np.empty((len(trials), points, len(self.channels)), np.float32)
        missing = np.full(points, np.nan)
        for row, aligned in zip(stack, trials, strict=True):
            channels = np.array([aligned.get(name, missing) for name in self.channels], np.float64)
            channels[-1, 1:] -= channels[-1, :-1].copy()
            row[:] = channels.T
        stack[:, 0, -1] = np.nan
        return stack

    def aligned(self, trajectory: Array) -> Channels:
        """Return one trajectory [T, D] as named channels, without those that are missing throughout."""
        rows = trajectory.T.copy()
        channels = dict(
            compress(zip(self.channels, rows, strict=True), np.count_nonzero(~np.isnan(rows), axis=1))
        )
        if TIME in channels:
            pace = channels[TIME][1:]
            steps = np.arange(len(pace))
            seen = ~np.isnan(pace)
            channels[TIME] = np.append(0.0, np.interp(steps, steps[seen], pace[seen]).cumsum())
        return channels

    def cohort(
        self, periods: Sequence[Person], drill_range: Array | None = None, contexts: Sequence[Context] = ()
    ) -> Cohort:
        """Return the periods as a model's arrays. Periods with the same name belong to one participant.

        Each drill value outside `drill_range` [2, M] is dropped, and the drill's other values are kept.
        """
        by_context: dict[int, list[tuple[int, TrialRecord]]] = {}
        for index, period in enumerate(periods):
            for trial in period.trials:
                by_context.setdefault(trial.context, []).append((index, trial))
        results = [self.merits([drill.values for drill in period.drills]) for period in periods]
        if drill_range is not None:
            for values in results:
                values[(values < drill_range[0]) | (values > drill_range[1])] = np.nan
        drills, counts = (np.array(part) for part in zip(*map(_mean_results, periods, results), strict=True))
        trials = {}
        for key, rows in sorted(by_context.items()):
            owners, own = np.array([index for index, _ in rows]), [trial for _, trial in rows]
            metrics = self.merits([trial.metrics for trial in own])
            # A performance measure may be a test that is taken outside trials.
            metrics[:, -1] = np.where(np.isnan(metrics[:, -1]), drills[owners, -1], metrics[:, -1])
            trajectories = self.trajectories([trial.aligned for trial in own])
            days, conditions = (
                in_days([t.recorded_at for t in own]),
                self.declared([t.conditions for t in own]),
            )
            trials[key] = Trials(*map(torch.from_numpy, (trajectories, metrics, owners, days, conditions)))
        numbers: dict[str, int] = {}
        person = np.array([numbers.setdefault(period.name, len(numbers)) for period in periods])
        days = in_days([drill.measured_at for period in periods for drill in period.drills])
        dated = np.concatenate(results), days, np.repeat(np.arange(len(periods)), list(map(len, results)))
        courses = {context.key: context.course for context in contexts if context.course is not None}
        means, weights, people = map(torch.from_numpy, (drills, counts, person))
        design = replace(self.design, courses=courses)
        return Cohort(
            trials, means, weights, people, self.shows, Results(*map(torch.from_numpy, dated)), design
        )


def in_days(moments: Sequence[datetime]) -> Array:
    return np.array([moment.timestamp() / DAY for moment in moments])


def _mean_results(period: Person, values: Array) -> tuple[Array, Array]:
    """Return a period's recency-weighted mean of each drill metric, and the total weight behind each mean."""
    if not period.drills:
        return np.full(values.shape[1], np.nan), np.zeros(values.shape[1])
    moments = [trial.recorded_at for trial in period.trials] or [period.drills[-1].measured_at]
    freshness = np.array([_recency_weight(drill, moments[len(moments) // 2]) for drill in period.drills])
    weights = freshness[:, None] * ~np.isnan(values)
    counts = weights.sum(0)
    return np.nansum(weights * values, 0) / np.where(counts > 0, counts, np.nan), counts


def _recency_weight(drill: Drill, since: datetime) -> float:
    half_lives = max(since - drill.measured_at, timedelta()) / DRILL_HALF_LIFE
    return float(0.5 ** min(half_lives, 20))


MIN_TRIALS = 4
OUTLIER_DISTANCE, OUTLIER_SIZE = 6.0, 0.8
"""The two thresholds that a trial's distance from the median trial must exceed for it to be dropped.

The first is a multiple of the upper quartile of all trials' distances. A novice among experts can exceed
that, so the distance must also exceed the second, a fraction of the channel's own magnitude, as a wrong unit
does.
"""
MEDIAN_OF = 200


def without_gross_outliers(columns: Columns, people: Sequence[Person]) -> list[Person]:
    """Return the participants without their gross outlier trials, such as those in the wrong unit."""
    by_context = defaultdict(list)
    for person in people:
        for trial in person.trials:
            by_context[trial.context].append(trial)
    faulty = {id(trial) for trials in by_context.values() for trial in _faulty(columns, trials)}
    return [Person(p.name, [t for t in p.trials if id(t) not in faulty], p.drills) for p in people]


def _faulty(columns: Columns, trials: list[TrialRecord]) -> list[TrialRecord]:
    if len(trials) < MIN_TRIALS:
        return []
    trajectories = torch.from_numpy(columns.trajectories([trial.aligned for trial in trials]))
    performance = torch.tensor([trial.metrics.get(columns.metrics[-1], np.nan) for trial in trials])
    far = _is_gross_outlier(trajectories) | _is_gross_outlier(performance[:, None, None])
    return [trial for trial, bad in zip(trials, far.tolist(), strict=True) if bad]


def _is_gross_outlier(values: torch.Tensor) -> torch.Tensor:
    """Return a mask [N] of the trials [N, T, D] in which a channel is grossly far from the median trial's."""
    middle = values[:: len(values) // MEDIAN_OF + 1].nanmedian(0).values
    distance = (values - middle).square_().nanmean(1).sqrt()
    usual = distance.nanquantile(0.75, dim=0, interpolation="lower")
    size = middle.square().nanmean(0).sqrt()
    # The last test skips channels whose median is near 0, where a relative error means nothing.
    return (
        (distance > OUTLIER_DISTANCE * usual)
        & (distance > OUTLIER_SIZE * size)
        & (size > OUTLIER_DISTANCE / 2 * usual)
    ).any(1)


SHORTEST = timedelta(days=30)
LONGEST = timedelta(days=180)
ENOUGH_TRIALS = 8
"""A period is extended beyond `SHORTEST` until it has this many trials.

It needs laps at several circuits to separate a driver's skill from a circuit's difficulty.
"""
NIGHT = timedelta(hours=12)
SHARE_OF_PAST = 0.25
"""The minimum size of a period that ends on a return visit, as a fraction of the person's earlier trials.

Periods therefore grow longer with experience, because learning slows down.
"""
SIGNIFICANCE = 0.01


def periods(columns: Columns, people: Sequence[Person]) -> list[Person]:
    """Split each participant's record into periods of assumed constant skill, and return them all in order.

    Each period is a `Person` with the participant's name, and each drill result goes to the period nearest in
    time. A period normally lasts one to six months. If the cohort improves significantly within such periods,
    a period also ends when the participant returns to a context on another day. Otherwise training would
    treat their learning as noise between trials.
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
    """Return whether participants improve on their first day in a context within a period, by a t test."""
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
