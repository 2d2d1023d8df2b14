"""Plain statistics of a cohort and ridge regression, for the paper's recipe, baselines and evaluations."""

from dataclasses import dataclass

import torch
from torch import Tensor

from models.cohort import Cohort, Trials, remembered


def spread(values: Tensor) -> Tensor:
    """Return the standard deviation along the first axis, or NaN where values do not vary."""
    centre = values.nanmean(0)
    deviation = (values - centre).square().nanmean(0).sqrt()
    rounding = 1e-6 * centre.abs()
    return deviation.where(deviation > rounding, torch.nan)


def standardised(values: Tensor, reference: Tensor) -> Tensor:
    return (values - reference.nanmean(0)) / spread(reference)


def period_means(values: Tensor, period: Tensor, periods: int) -> tuple[Tensor, Tensor]:
    """Return each period's mean [U, ...], NaN if it has no value, and the counts behind the means."""
    zeros = values.new_zeros(periods, *values.shape[1:])
    counts = zeros.index_add(0, period, (~values.isnan()).to(values.dtype))
    return zeros.index_add(0, period, values.nan_to_num()) / counts, counts


def standard_metrics(people: Cohort, reference: Cohort) -> Tensor:
    """Return each period's metrics [U, M], standardised by the `reference` cohort's trials or drills."""
    found = [torch.full_like(people.drills, torch.nan)]
    for key in sorted(people.contexts.keys() & reference.contexts.keys()):
        own, theirs = (
            period_means(c.contexts[key].metrics, c.contexts[key].period, c.periods)[0]
            for c in (people, reference)
        )
        found.append(standardised(own, theirs))
    in_trials = torch.stack(found).nanmean(0)
    return in_trials.where(in_trials.isfinite(), standardised(people.drills, reference.drills))


def composites(metrics: Tensor, shows: Tensor) -> Tensor:
    """Return [U, K] the mean of each subskill's standardised metrics."""
    return metrics[:, None].where(shows, torch.nan).nanmean(-1)


@dataclass(frozen=True)
class Frame:
    """Puts a context's trajectories in channel standard deviations about its mean trial."""

    mean: Tensor  # [T, D], NaN where no trial saw anything
    scale: Tensor  # [D]

    @staticmethod
    @remembered
    def of(trials: Trials) -> "Frame":
        means, _ = period_means(trials.trajectories, trials.period, int(trials.period.max()) + 1)
        return Frame(means.nanmean(0), spread(trials.trajectories.flatten(0, 1)))

    def deviations(self, trajectories: Tensor) -> Tensor:
        return (trajectories - self.mean) / self.scale

    def trajectories(self, deviations: Tensor) -> Tensor:
        return self.mean + deviations * self.scale.nan_to_num()

    def shape(self) -> Tensor:
        """[T, D] The mean trial in standard deviations about each channel's own mean."""
        return (self.mean - self.mean.nanmean(0)) / self.scale


PENALTIES = torch.logspace(-4, 2, 13, dtype=torch.float64)
"""As multiples of the inputs' mean squared singular value."""
MIN_ROWS = 3


@dataclass(frozen=True)
class Ridge:
    centre: Tensor  # [I]
    weights: Tensor  # [I, O]
    intercept: Tensor  # [O]

    @classmethod
    def fit(cls, inputs: Tensor, targets: Tensor) -> "Ridge":
        """Fit with one penalty for all targets, by leave-one-out. A missing value counts as the mean."""
        rows = inputs.isfinite().any(1) & targets.isfinite().any(1)
        inputs, targets = inputs[rows].double(), targets[rows].double()
        centre, intercept = inputs.nanmean(0), targets.nanmean(0)
        x, y = (inputs - centre).nan_to_num(), (targets - intercept).nan_to_num()
        if len(x) < MIN_ROWS or not x.any():
            return cls(centre, x.new_zeros(x.shape[1], y.shape[1]), intercept)
        power, left = _spectrum(x)
        turned = left.T @ y

        def left_out_error(penalty: Tensor) -> float:
            kept = power / (power + penalty)
            leverage = left.square() @ kept + 1 / len(x)
            return float(((y - left * kept @ turned) / (1 - leverage[:, None])).square().sum())

        penalty = min(PENALTIES * power.mean(), key=left_out_error)
        return cls(centre, x.T @ (left / (power + penalty) @ turned), intercept)

    @classmethod
    def fit_each(cls, inputs: Tensor, targets: Tensor) -> "Ridge":
        """Fit a separate regression for each target, on the rows that have it."""
        centre = inputs.double().nanmean(0)
        fits = [cls.fit(inputs, column) for column in targets.split(1, dim=1)]
        weights = torch.cat([fit.weights for fit in fits], 1)
        return cls(centre, weights, torch.cat([fit(centre) for fit in fits]))

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.intercept + (inputs - self.centre).nan_to_num() @ self.weights


def _spectrum(x: Tensor) -> tuple[Tensor, Tensor]:
    """The squared singular values and left singular vectors, by the way that is quick for this shape."""
    if len(x) < x.shape[1]:
        power, left = torch.linalg.eigh(x @ x.T)
        return power, left
    left, singular, _ = torch.linalg.svd(x, full_matrices=False)
    return singular.square(), left
