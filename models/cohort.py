"""Defines the tensors that hold a cohort's trials and drill results, which are the input of every model.

`assessment.arrays` builds them. NaN marks a missing value throughout. The module also has the summary
statistics and the ridge regression that the paper's recipe, the baselines and the evaluations share.

Tensor shapes, here and throughout `models`, use these letters: N trials, U periods (see `Cohort`), T points
on a context's grid, D channels, M metrics, K subskills, L latent coordinates, J columns of conditions.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

Source = TypeVar("Source", "Trials", "Cohort")
Derived = TypeVar("Derived")
Part = TypeVar("Part", "Trials", "Results", "Design", "Cohort")
NOTHING = torch.zeros(0, dtype=torch.float64)


def remembered(derive: Callable[[Source], Derived]) -> Callable[[Source], Derived]:
    """Memoise a function of one `Cohort` or `Trials`, keeping each result until its argument is freed."""
    known: WeakKeyDictionary[Source, Derived] = WeakKeyDictionary()

    @wraps(derive)
    def recall(source: Source) -> Derived:
        if source not in known:
            known[source] = derive(source)
        return known[source]

    return recall


@dataclass(frozen=True, eq=False)
class Trials:
    """The trials of one context, oldest first within a period."""

    trajectories: Tensor  # [N, T, D], float32
    metrics: Tensor  # [N, M], signed so that higher is better. The last is the performance measure
    period: Tensor  # [N], the index, below U, of the period that each trial belongs to
    days: Tensor = NOTHING  # [N], each trial's time, in days since 1970
    # [N, J]. A numeric condition has one column, and any other is one-hot encoded
    conditions: Tensor = NOTHING


@dataclass(frozen=True)
class Results:
    """A cohort's R drill results, oldest first within a period."""

    values: Tensor = NOTHING  # [R, M], signed so that higher is better
    days: Tensor = NOTHING  # [R]
    period: Tensor = NOTHING  # [R]


@dataclass(frozen=True)
class Design:
    """The facts from the domain's spec and its contexts that a model needs besides the trials."""

    timed: bool = False  # performance is a duration, which is the sum of the last channel
    peak: int = -1  # if performance is the maximum of a channel, that channel's index
    twin: Tensor = NOTHING  # [M], true for a subskill's metric that duplicates the performance measure
    # [J], 1 for a condition's first listed value, 0 for others, NaN if numeric
    first_values: Tensor = NOTHING
    main: Tensor = NOTHING  # [J], true for the columns of the weather: the first categorical condition
    synthetic: int = 0  # how many of the people were made by data augmentation
    courses: Mapping[int, int] = field(default_factory=dict)  # each context's course id


@dataclass(frozen=True, eq=False)
class Cohort:
    """The trials and drill results of U periods, as tensors.

    A period is a span of time in one person's record, and gets one embedding. A person may have several.
    """

    contexts: dict[int, Trials]
    drills: Tensor  # [U, M], each period's mean drill results, signed so that higher is better
    drill_counts: Tensor  # [U, M], the effective number of results in each mean. An old one counts below 1
    person: Tensor  # [U], the index of the person whom each period belongs to
    shows: Tensor  # [K, M], true where a metric belongs to a subskill
    results: Results = Results()
    design: Design = Design()

    @property
    def periods(self) -> int:
        return len(self.person)

    def weights(self) -> Tensor:
        """Return [U] weights under which a person counts once, however many periods they have."""
        return 1 / self.person.bincount()[self.person].double()

    def within(self, keys: Collection[int]) -> "Cohort":
        """Return the cohort with only the trials of these contexts."""
        return replace(self, contexts={key: trials for key, trials in self.contexts.items() if key in keys})

    def to(self, device: str) -> "Cohort":
        contexts = {key: _moved(trials, device) for key, trials in self.contexts.items()}
        results, design = _moved(self.results, device), _moved(self.design, device)
        return replace(_moved(self, device), contexts=contexts, results=results, design=design)


def _moved(part: Part, device: str) -> Part:
    tensors: dict[str, Any] = {
        n: value.to(device) for n, value in vars(part).items() if isinstance(value, Tensor)
    }
    return replace(part, **tensors)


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
    """Return each period's mean metrics [U, M] as z-scores against the `reference` cohort.

    A metric is standardised within each context and averaged over contexts. Where a period's trials lack a
    metric, its standardised drill result is used.
    """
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
    """Converts a context's trajectories to and from standardised deviations from its mean trial."""

    mean: Tensor  # [T, D], the mean trial. NaN where no trial has a value
    scale: Tensor  # [D], each channel's standard deviation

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
        """Return the mean trial [T, D], with each channel centred and divided by its standard deviation."""
        return (self.mean - self.mean.nanmean(0)) / self.scale


PENALTIES = torch.logspace(-4, 2, 13, dtype=torch.float64)
"""The ridge penalties that are tried, as multiples of the inputs' mean squared singular value."""
MIN_ROWS = 3


@dataclass(frozen=True)
class Ridge:
    """A fitted ridge regression from I inputs to O outputs. Calling it returns its predictions."""

    centre: Tensor  # [I]
    weights: Tensor  # [I, O]
    intercept: Tensor  # [O]

    @classmethod
    def fit(cls, inputs: Tensor, targets: Tensor) -> "Ridge":
        """Fit a ridge regression, choosing one penalty for all targets by leave-one-out cross-validation.

        A missing value is replaced by its column's mean.
        """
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
    """Return the squared singular values and the left singular vectors of `x`.

    A wide matrix goes through its Gram matrix, which is faster than an SVD.
    """
    if len(x) < x.shape[1]:
        power, left = torch.linalg.eigh(x @ x.T)
        return power, left
    left, singular, _ = torch.linalg.svd(x, full_matrices=False)
    return singular.square(), left
