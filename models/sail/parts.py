"""The weights: those that all contexts share, and each context's own."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from models.cohort import Trials
from models.sail.bases import REACH, Bases
from models.sail.circumstances import Effects
from models.sail.drills import Drills
from models.sail.encoder import Encoder
from models.sail.features import Features, read
from models.sail.offsets import Difficulty
from models.sail.slices import Slices
from models.sail.transform import Transform
from models.sail.variance import PRIOR_ROWS, Variance


@dataclass(frozen=True)
class Transfer:
    """What carries over to any context. Tensors [D, ., F] are output layers of the encoder."""

    encoder: Encoder
    shapes: Tensor  # [D, A, F]
    slopes: Tensor  # [D, C, F], of the habits and then of the slices
    conditions: Effects  # with values for the metrics alone
    condition_slopes: Tensor  # [D, E, F]
    usual: Tensor  # [J], the values that a trial has if it declares none
    noise: Tensor  # [B, 1, D], of trials in each band, in squared amplitudes
    difficulty: Difficulty


@dataclass(frozen=True)
class Shared:
    features: Features
    variance: Variance
    slices: Slices
    drills: Drills
    taper: Tensor  # [], the share by which a step is worth less, one standard deviation higher
    timed: Tensor  # [], performance is the sum of the last channel
    peak: Tensor  # [], or else the channel whose highest value it is, or -1
    twin: Tensor  # [M], true for a subskill's metric that is the performance measure again
    shows: Tensor  # [K, M]
    transfer: Transfer

    @cached_property
    def on_channels(self) -> Tensor:
        """[D, A + 1, P]"""
        return self.features.on_channels(*self.transfer.shapes.shape[:2])


@dataclass(frozen=True)
class Record:
    """What trials met in one context. It grows after training, beside the model."""

    effects: Effects
    trained: Tensor  # [], how many of those came with the bases
    vouched: Tensor  # the days on which known people showed what the conditions were


@dataclass(frozen=True)
class Local:
    bases: Bases
    reader: Tensor  # [D, T, A + 1]
    offsets: Tensor  # [metrics], NaN for one that the context lacks
    worth: Tensor  # [metrics, K], the slices' loadings on them here
    uncertainty: (
        Tensor  # [2], variance of the offsets in units of people's: for a fit, and for a stranger here
    )
    misreading: Tensor  # [P], variance that features have here beyond the usual
    people: Tensor  # []
    days: Tensor  # that a quorum of those people were here on
    until: Tensor  # [], the day of their last trial
    record: Record


def corrected(trials: Trials, transform: Transform, effects: Effects) -> tuple[Tensor, Tensor, Tensor | None]:
    """Trajectories and transformed metrics as under usual conditions, and the variance [N] that this adds."""
    trajectories, metrics = trials.trajectories, transform(trials.metrics)
    if not len(effects) or not (design := effects.design(trials.conditions, trials.days)).any():
        return trajectories, metrics, None
    shifts, on_metrics = (design.float() @ effects.values).tensor_split([-len(transform)], dim=1)
    return trajectories - shifts.view_as(trajectories), metrics - on_metrics, design**2 @ effects.variance


def weights_for(added: Tensor | None, period: Tensor) -> Tensor:
    """[N] A period's trials share the variance that is `added`, so more of them do not average it away."""
    if added is None:
        return torch.ones(len(period), dtype=torch.float64)
    return 1 / (1 + added * period.bincount((added > 0).double())[period])


class Context:
    """One context's weights, as a fit uses them."""

    def __init__(self, shared: Shared, local: Local) -> None:
        self.shared, self.local, self.bases = shared, local, local.bases

    @cached_property
    def _origin(self) -> tuple[Tensor, Tensor]:
        padding = len(self.shared.features.used) - len(self.local.offsets)
        return self.bases.middle.float(), torch.nn.functional.pad(self.local.offsets, (0, padding))

    @cached_property
    def vouched(self) -> set[float]:
        return {*self.local.days.tolist(), *self.local.record.vouched.tolist()}

    @cached_property
    def unknown(self) -> Tensor:
        """[J] The columns of conditions whose effect here nobody has shown."""
        columns, unknown = self.local.record.effects.column, ~self.shared.transfer.usual
        return unknown.index_fill(0, columns[columns >= 0], False)

    @cached_property
    def comparable(self) -> bool:
        """False where its only visitor says no more of the context than the context says of them."""
        return bool(self.local.people > 1 or self.local.uncertainty[0] < 1)

    def residuals(self, trials: Trials) -> tuple[Tensor, Tensor, Tensor]:
        """Each trial's features [N, P] less the average blend's, its weight, and its trajectory."""
        features, (middle, offsets) = self.shared.features, self._origin
        trajectories, metrics, added = corrected(trials, features.transform, self.local.record.effects)
        values = features(metrics, read(trajectories - middle, self.local.reader)) - offsets
        return values, weights_for(added, trials.period), trajectories

    @cached_property
    def loadings(self) -> Tensor:
        """[P, L] How the blend's features change with the latent vector: the bases, read as trials are."""
        shared, reader, metrics = self.shared, self.local.reader[..., :-1].double(), len(self.local.offsets)
        _, shown, habits = shared.slices.parts
        by_slice = reader.mT @ self.bases.gaps.permute(2, 1, 0) / (2 * REACH) @ shown
        by_habit = (self.bases.habits.double() @ reader).mT @ shared.on_channels @ habits
        used, spread = (part[metrics:] for part in (shared.features.used, shared.features.spread))
        shapes = (by_slice + by_habit).flatten(0, 1)[used - len(shared.features.transform)] / spread[:, None]
        return torch.cat([self.local.worth @ shown + habits[:metrics], shapes])

    @cached_property
    def persistent(self) -> Tensor:
        """[P, P] The covariance of a person's random effect here, with what is unknown of the context."""
        variance = self.shared.variance
        return variance.context + self.local.uncertainty[0] * variance.person + self.local.misreading.diag()

    @cached_property
    def unit(self) -> float:
        """The performance measure's units in one of its feature's, for someone average here."""
        return float(self.shared.features.units(self.local.offsets)[-1])

    @cached_property
    def worth_error(self) -> Tensor:
        """[K, K] The covariance of what each slice is worth to one person here.

        What is read for one subskill may partly be another, whose credit it then takes.
        """
        slices, worth = self.shared.slices, self.local.worth[0]
        usual = worth.square().sum() / slices.visible.sum().clamp_min(1)
        unfamiliar = PRIOR_ROWS / (self.local.people + PRIOR_ROWS)
        return slices.worth + (slices.misread * (worth**2 + usual) * (1 + 2 * unfamiliar)).diag()
