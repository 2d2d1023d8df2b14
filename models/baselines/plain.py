"""The baselines that need no network. Each learns from `training` and answers for `people`."""

from collections.abc import Callable

import torch
from torch import Tensor

from models.cohort import Cohort, remembered
from models.summary import Frame, Ridge, composites, period_means, spread, standard_metrics

Predictor = Callable[[Cohort, Cohort, int], Tensor]
"""(training, people, context) -> [U, T, D]. `training` must have trials in the context; people need not."""

UNKNOWN_REPEATABILITY = 0.5
"""Stands in where no training period has two trials in the context."""


def median_performance(training: Cohort, people: Cohort) -> Tensor:
    """[U] The stopwatch: median performance against each context's field, higher being better."""
    rows = [torch.full((people.periods,), torch.nan, dtype=torch.float64)]
    for key in sorted(people.contexts.keys() & training.contexts.keys()):
        field = _medians(training, key)
        rows.append((_medians(people, key) - field.nanquantile(0.5)) / spread(field))
    return torch.stack(rows).nanmean(0)


def _medians(cohort: Cohort, key: int) -> Tensor:
    trials = cohort.contexts[key]
    ordered = trials.metrics[trials.period.argsort(stable=True), -1]
    each = ordered.split(trials.period.bincount(minlength=cohort.periods).tolist())
    return torch.stack([own.nanquantile(0.5) if len(own) else own.new_tensor(torch.nan) for own in each])


@remembered
def _mean_trials(cohort: Cohort) -> dict[int, tuple[Tensor, Tensor]]:
    """By context, each period's mean trial in its frame, and how many trials that rests on."""
    return {
        key: period_means(Frame.of(trials).deviations(trials.trajectories), trials.period, cohort.periods)
        for key, trials in cohort.contexts.items()
    }


def context_mean(training: Cohort, people: Cohort, key: int) -> Tensor:
    return Frame.of(training.contexts[key]).mean.expand(people.periods, -1, -1)


def shrunk_mean(training: Cohort, people: Cohort, key: int) -> Tensor:
    """The person's own mean, drawn toward the context's by as much as each channel fails to repeat."""
    if key not in people.contexts:
        return context_mean(training, people, key)
    frame, trials = Frame.of(training.contexts[key]), people.contexts[key]
    own, counts = period_means(frame.deviations(trials.trajectories), trials.period, people.periods)
    repeatability = _repeatability(training, key)
    trust = counts * repeatability / (1 + (counts - 1) * repeatability)
    return frame.trajectories((trust * own).nan_to_num())


def _repeatability(training: Cohort, key: int) -> Tensor:
    """[D] The correlation between two trials of one period."""
    trials = training.contexts[key]
    deviations = Frame.of(trials).deviations(trials.trajectories)
    means, counts = _mean_trials(training)[key]
    squares, _ = period_means(deviations.square(), trials.period, training.periods)
    between = ((counts * means.square() - squares) / (counts - 1)).where(counts > 1, torch.nan)
    share = between.nanmean((0, 1)) / squares.nanmean((0, 1))
    return share.clamp(0, 1).nan_to_num(UNKNOWN_REPEATABILITY)


class Reader:
    """Linear regression from a mean trial to the metrics of each subskill, and to performance."""

    def __init__(self, training: Cohort) -> None:
        metrics = standard_metrics(training, training)
        targets = torch.cat([composites(metrics, training.shows), metrics[:, -1:]], 1)
        self.width = targets.shape[1]
        self.frames = {key: Frame.of(trials) for key, trials in training.contexts.items()}
        # Each channel counts by how much people differ in it, not by how much it varies along a trial.
        means = {key: mean for key, (mean, _) in _mean_trials(training).items()}
        self.scales = {key: spread(mean.flatten(0, 1)) for key, mean in means.items()}
        self.ridges = {
            key: Ridge.fit_each((mean / self.scales[key]).flatten(1), targets) for key, mean in means.items()
        }

    def read(self, key: int, trajectories: Tensor) -> Tensor:
        """[N, T, D] -> [N, K + 1]"""
        return self.ridges[key]((self.frames[key].deviations(trajectories) / self.scales[key]).flatten(1))

    def __call__(self, people: Cohort) -> Tensor:
        """[U, K + 1] The mean reading of each period's trials."""
        known = {key: trials for key, trials in people.contexts.items() if key in self.frames}
        if not known:
            return torch.full((people.periods, self.width), torch.nan, dtype=torch.float64)
        readings = torch.cat([self.read(key, trials.trajectories) for key, trials in known.items()])
        return period_means(readings, torch.cat([t.period for t in known.values()]), people.periods)[0]


def regress_trials(cohort: Cohort, key: int, inputs: Tensor) -> Callable[[Tensor], Tensor]:
    """Linear regression from each period's `inputs` [U, I] to its mean trial in a context."""
    frame, (means, _) = Frame.of(cohort.contexts[key]), _mean_trials(cohort)[key]
    ridge = Ridge.fit(inputs, means.flatten(1))
    return lambda rows: frame.trajectories(ridge(rows).nan_to_num().unflatten(-1, frame.mean.shape))


def linear_regression(training: Cohort, people: Cohort, key: int) -> Tensor:
    """From the person's mean trial to their metrics, and from those to a trial."""
    reader, readings = _read(training)
    return regress_trials(training, key, readings)(reader(people))


@remembered
def _read(training: Cohort) -> tuple[Reader, Tensor]:
    reader = Reader(training)
    return reader, reader(training)


PREDICTORS: dict[str, Predictor] = {
    "context_mean": context_mean,
    "shrunk_mean": shrunk_mean,
    "linear_regression": linear_regression,
}
