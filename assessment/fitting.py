"""Estimates one participant's latent skill with the model frozen, and returns the posterior as a `Fit`.

This module also chooses which recent trials a fit uses. The worker stores a fit for each participant, and
`assessment.skill` and `assessment.what_if` compute scores, predictions and what-ifs from it.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import safetensors.numpy
import torch
from pydantic import BaseModel

from assessment.arrays import in_days
from assessment.model import Model
from assessment.records import NotReadyError, Person, TrialRecord
from models.cohort import Cohort
from models.recipe import Belief, State
from sports.signals import Array
from sports.spec import Conditions

BATCH = 64
PAST = 32
"""The maximum number of older trials added to a fit's window when its own trials carry little information."""
DECIMALS = 6
"""Embeddings are rounded to this many decimals, so that fitting alone or in a batch gives equal values."""
_INPUTS_KEY = "grounds"  # the name under which a stored fit holds its `FitInputs`


class FitInputs(BaseModel):
    """A summary of the data that a fit used: its group, latest conditions, metrics and channel names."""

    group: str | None
    conditions: Conditions  # of the latest trial
    metrics: dict[str, float]  # the latest value of each that was measured
    channels: list[str]


@dataclass(frozen=True)
class Fit:
    """The posterior of one participant's latent skill vector, with diagnostics and per-context habits."""

    mean: Array  # [L]
    covariance: Array  # [L, L]
    observed: np.ndarray  # [K]
    slices: Array  # [K, W]
    misfit: float
    trials: int
    unused_trials: int
    unused_drills: np.ndarray  # [M]
    habits: dict[int, State]  # by context
    # [L + 1, L]: another mean and then its covariance. Empty unless conditions may explain the trials
    alternative: Array
    inputs: FitInputs | None  # None as stored by 0.1.0

    @property
    def embedding(self) -> list[float]:
        return [float(value) for value in self.slices.ravel()]

    @property
    def group(self) -> str | None:
        return self.inputs.group if self.inputs else None

    def to_bytes(self) -> bytes:
        arrays = {n: np.asarray(value) for n, value in vars(self).items() if n not in ("habits", "inputs")}
        arrays["rival"] = arrays.pop("alternative")  # its name in stored fits
        if self.inputs:
            arrays[_INPUTS_KEY] = np.frombuffer(self.inputs.model_dump_json().encode(), np.uint8)
        for key, habits in self.habits.items():
            arrays |= {f"{key}.{name}": value.numpy() for name, value in habits.items()}
        return safetensors.numpy.save({name: array.copy(order="C") for name, array in arrays.items()})

    @staticmethod
    def from_bytes(blob: bytes) -> "Fit":
        arrays = safetensors.numpy.load(blob)
        habits: dict[int, State] = {}
        for name, array in arrays.items():
            key, _, part = name.partition(".")
            if part:
                habits.setdefault(int(key), {})[part] = torch.from_numpy(array)
        vectors = arrays["mean"], arrays["covariance"], arrays["observed"], arrays["slices"]
        counts = int(arrays["trials"]), int(arrays["unused_trials"])
        inputs = (
            FitInputs.model_validate_json(arrays[_INPUTS_KEY].tobytes()) if _INPUTS_KEY in arrays else None
        )
        misfit, alternative = float(arrays["misfit"]), arrays.get("rival", np.zeros(0))
        return Fit(*vectors, misfit, *counts, arrays["unused_drills"], habits, alternative, inputs)


def recent(person: Person, last: int, usable: Callable[[int], bool]) -> Person:
    """Return the participant with only their `last` trials in contexts whose key passes the test `usable`."""
    trials = [trial for trial in person.trials if usable(trial.context)]
    return Person(person.name, trials[-last:], person.drills)


def window_of(model: Model, person: Person, last: int, group: str | None = None) -> Person:
    """Return the participant with only the trials that a fit uses: the `last` ones in one group of contexts.

    That group is `group` if they have trials in it, and otherwise the group of their latest trial. If those
    trials carry little information about skill, as in the rain, up to `PAST` earlier ones are added.
    """
    usable = recent(person, len(person.trials), model.has_context)
    if groups := [model.group(trial.context) for trial in usable.trials]:
        group = group if group in groups else groups[-1]
    usable = recent(usable, last + PAST, lambda key: model.group(key) == group)
    trials = usable.trials
    if last < len(trials) and _effective_trials(model, trials[-last:]) < last / 2:
        # Go back until the effective number of trials is that of a normal window.
        enough = float(max(last, model.spec.window))
        last = bisect_left(
            range(len(trials)), enough, last, key=lambda count: _effective_trials(model, trials[-count:])
        )
    return Person(person.name, trials[-last:], person.drills)


def _effective_trials(model: Model, trials: Sequence[TrialRecord]) -> float:
    """Return the effective number of trials, discounting those in conditions that obscure skill."""
    if not model.sail:
        return len(trials)
    total = 0.0
    for key in {trial.context for trial in trials}:
        own = [trial for trial in trials if trial.context == key]
        days, conditions = (
            in_days([t.recorded_at for t in own]),
            model.columns.declared([t.conditions for t in own]),
        )
        total += model.sail.effective_trials(
            key, torch.from_numpy(days), torch.from_numpy(conditions), model.columns.design
        )
    return total


def fit(
    model: Model,
    person: Person,
    last: int | None = None,
    context: int | None = None,
    group: str | None = None,
    *,
    with_habits: bool = True,
) -> Fit:
    """Estimate a participant's latent skill from their `last` trials, optionally in one context or group."""
    last = last or model.spec.window
    asked = recent(person, len(person.trials), lambda key: context in (None, key))
    if fitted := fit_many(model, [asked], last, group, with_habits=with_habits)[0]:
        return fitted
    raise NotReadyError(
        f"This participant's {len(asked.trials[-last:])} recent trials are kept but unused: the model has no "
        f"bases for their context. {model.awaited}"
        if asked.trials
        else "This participant has no trial or drill result that the model can use here. Post a trial."
    )


@torch.inference_mode()
def fit_many(
    model: Model, people: Sequence[Person], last: int, group: str | None = None, *, with_habits: bool = True
) -> list[Fit | None]:
    """Fit each participant separately. The entry is None for one with no trial or drill that is usable."""
    fits: list[Fit | None] = []
    for person in people:
        window = window_of(model, person, last, group)
        used = {trial.context for trial in window.trials}
        cohort = model.cohort([window])
        belief = model.trained.fit(cohort, with_habits=with_habits)
        (fitted,) = read_belief(model, [window], last, cohort, belief)
        unused = sum(trial.context not in used for trial in person.trials[-last:])
        fits.append(replace(fitted, unused_trials=unused) if used or belief.observed.any() else None)
    return fits


def fit_all(model: Model, people: Iterable[Person], last: int) -> Iterator[Fit]:
    """Yield a fit for each participant, computed in batches.

    The fits serve for scores and embeddings only. They lack the per-context habits that predictions need.
    """
    windows = (window_of(model, person, last) for person in people)
    while batch := list(islice(windows, BATCH)):
        cohort = model.cohort(batch)
        yield from read_belief(model, batch, last, cohort, model.trained.fit(cohort))


def read_belief(
    model: Model, windows: Sequence[Person], last: int, cohort: Cohort, belief: Belief
) -> Iterator[Fit]:
    """Split the posterior of a whole batch, `belief`, into one `Fit` for each participant in `windows`."""
    space, shows = model.trained.space, cohort.shows.numpy()
    low, high = space.drill_range.numpy()
    drilled = (cohort.drill_counts.numpy() > 0) & np.isfinite(low)
    observed = belief.observed.numpy() & (drilled @ shows.T | model.about.calibration.reliable)
    means, covariances = belief.mean.numpy(), belief.covariance.numpy()
    for row, window in enumerate(windows):
        results = model.columns.merits([drill.values for drill in window.drills])
        yield Fit(
            mean=means[row],
            covariance=covariances[row],
            observed=observed[row],
            slices=(space.embedding.numpy() @ means[row]).round(DECIMALS) + 0.0,
            misfit=float(belief.misfit[row]),
            trials=min(len(window.trials), last),
            unused_trials=0,
            unused_drills=(np.isfinite(results) & ~((low <= results) & (results <= high))).any(0)
            & shows.any(0),
            habits=belief.habits.get(row, {}),
            alternative=np.vstack(belief.alternatives[row]) if row in belief.alternatives else np.zeros(0),
            inputs=_inputs(model, window),
        )


def _inputs(model: Model, window: Person) -> FitInputs:
    rows = [drill.values for drill in window.drills] + [trial.metrics for trial in window.trials]
    metrics = {name: value for row in rows for name, value in row.items()}
    if not window.trials:
        return FitInputs(group=model.about.groups.drilled, conditions={}, metrics=metrics, channels=[])
    latest, channels = window.trials[-1], sorted({name for trial in window.trials for name in trial.aligned})
    return FitInputs(
        group=model.group(latest.context), conditions=latest.conditions, metrics=metrics, channels=channels
    )


@dataclass(frozen=True)
class ScoreStep:
    """The change in each score, then in the unclamped percentile, between two sets of a person's trials."""

    values: Array
    deviations: Array  # the standard deviations of `values` if the person's skill had not changed
    plausible: Array  # [n, K + 1], the change under each posterior component. The first row is `values`
    conditions_in_doubt: bool = False


def step(model: Model, first: Person, second: Person) -> ScoreStep:
    """Return the change in each score from the `first` trials to the `second`, which must not overlap."""
    cohort, (rows, _) = model.cohort([first, second]), model.readout
    if model.sail:
        components = model.sail.step(cohort)
        plausible = torch.cat([changes for changes, _ in components]).numpy() @ rows.T
        spreads = [deviations(rows, covariance.numpy()) for _, covariance in components]
        return ScoreStep(plausible[0], np.max(spreads, axis=0), plausible, len(components) > 1)
    # Each posterior mean is the true vector, shrunk toward the prior, plus noise. Shrinkage that is common to
    # both fits cancels in their difference.
    belief, prior = model.trained.fit(cohort), model.trained.space.prior.numpy()
    lost = [np.linalg.solve(prior, part).T for part in belief.covariance.numpy()]
    noise = (lost[0] - lost[1]) @ prior @ (lost[0] - lost[1]).T
    noise += sum(part - share @ part for share, part in zip(lost, belief.covariance.numpy(), strict=True))
    values = rows @ belief.mean.diff(dim=0)[0].numpy()
    return ScoreStep(values, deviations(rows, noise), values[None])


def deviations(rows: Array, covariance: Array) -> Array:
    """Return the standard deviation of each entry of `rows @ x`, for a vector x with this covariance."""
    return np.asarray(np.sqrt(np.maximum(((rows @ covariance) * rows).sum(1), 1e-12)))
