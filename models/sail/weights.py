"""The model's weights, as training gives them and safetensors stores them: shared ones, and each context's.

The names of the dataclasses' fields are the stored names. `ContextModel` holds what a fit derives from them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from models.cohort import Design, Trials
from models.sail.bases import REACH, LinearBases, alpha
from models.sail.conditions import Effects
from models.sail.day_effects import NO_CONDITION, TrialShift
from models.sail.features import ContextEncoder, Features, Transform, read
from models.sail.learning import Learning
from models.sail.slices import Drills, Slices
from models.sail.variance import PRIOR_ROWS, Difficulty, Variance


@dataclass(frozen=True)
class Transfer:
    """What carries over to any context. Tensors [D, ., F] are output layers of the encoder."""

    encoder: ContextEncoder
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
    learning: Learning

    @cached_property
    def on_channels(self) -> Tensor:
        """[D, A + 1, P] Selects the features that each channel is drawn from."""
        return self.features.on_channels(*self.transfer.shapes.shape[:2])


@dataclass(frozen=True)
class Record:
    """The conditions and adverse spells that came with a context's bases."""

    effects: Effects
    vouched: Tensor  # days after training that release 0.2.0 found to be accounted for. Empty otherwise


@dataclass(frozen=True)
class Local:
    bases: LinearBases
    reader: Tensor  # [D, T, A + 1]
    offsets: Tensor  # [metrics], NaN for one that the context lacks
    worth: Tensor  # [metrics, K], the slices' loadings on them here
    # [3]: the offsets' variance in units of people's, for a fit and for someone who has not been here; and
    # the variance of this club's standing among those that only drills link, which release 0.2.0 lacks
    uncertainty: Tensor
    misreading: Tensor  # [P], variance that features have here beyond the usual
    people: Tensor  # []
    days: Tensor  # that a quorum of those people were here on
    until: Tensor  # [], the day of their last trial
    record: Record


def corrected(
    trials: Trials, transform: Transform, effects: Effects, shifts: Sequence[TrialShift | None] = ()
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return trajectories and transformed metrics as under usual conditions, and the variance [N] added.

    `shifts` are the trials' day effects. One that was witnessed replaces a spell that training found.
    """
    trajectories, metrics = trials.trajectories, transform(trials.metrics)
    design = effects.design(trials.conditions, trials.days) if len(effects) else metrics[:, :0]
    if not design.any() and not any(shifts):
        return trajectories, metrics, None
    for row, shift in enumerate(shifts):
        if shift and shift.witnessed:
            design[row, effects.column < 0] = 0
    values, added = design.float() @ effects.values, design**2 @ effects.variance
    for row, shift in enumerate(shifts):
        if shift:
            values[row] += shift.values
            added[row] += shift.variance
    on_trajectories, on_metrics = values.tensor_split([-len(transform)], dim=1)
    return trajectories - on_trajectories.view_as(trajectories), metrics - on_metrics, added


def weights_for(added: Tensor | None, period: Tensor) -> Tensor:
    """Return trials' weights [N], given `added` variance that a period's trials share and cannot average."""
    if added is None:
        return torch.ones(len(period), dtype=torch.float64)
    return 1 / (1 + added * period.bincount((added > 0).double())[period])


class ContextModel:
    """One context's weights, as a fit uses them."""

    def __init__(self, shared: Shared, local: Local) -> None:
        self.shared, self.local, self.bases = shared, local, local.bases

    @cached_property
    def _origin(self) -> tuple[Tensor, Tensor]:
        padding = len(self.shared.features.used) - len(self.local.offsets)
        return self.bases.middle.float(), torch.nn.functional.pad(self.local.offsets, (0, padding))

    @cached_property
    def accounted_days(self) -> set[float]:
        """The days whose conditions are already part of the bases."""
        return {*self.local.days.tolist(), *self.local.record.vouched.tolist()}

    @cached_property
    def unknown(self) -> Tensor:
        """[J] The columns of conditions whose effect here nobody has shown."""
        columns, unknown = self.local.record.effects.column, ~self.shared.transfer.usual
        return unknown.index_fill(0, columns[columns >= 0], False)

    @cached_property
    def offset_is_identified(self) -> bool:
        """False if one unknown participant alone was here, so that difficulty and skill are confounded."""
        return bool(self.local.people > 1 or self.local.uncertainty[0] < 1)

    def unknown_values(self, conditions: Tensor, design: Design) -> list[int]:
        """Return each trial's first declared value that training never met, or NO_CONDITION."""
        declared = (conditions == 1) & self.unknown & ~design.first_values.isnan()
        first: list[int] = (torch.nn.functional.pad(declared, (1, 0)).int().argmax(1) + NO_CONDITION).tolist()
        return first

    def residuals(
        self, trials: Trials, shifts: Sequence[TrialShift | None] = ()
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each trial's features [N, P] less the average blend's, its weight and its trajectory."""
        features, (middle, offsets) = self.shared.features, self._origin
        trajectories, metrics, added = corrected(
            trials, features.transform, self.local.record.effects, shifts
        )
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

    def smoothed(self, values: Tensor) -> Tensor:
        """Project effects [S, T * D + M] on a few shapes of each channel that are frozen in the model.

        Their features stay as they are, but they can no longer hold the trace of anyone's trial.
        """
        level = self.bases.middle.nan_to_num().T[..., None]
        shapes = torch.cat([self.local.reader[..., :-1], self.bases.habits.mT, level, level != 0], dim=2)
        shapes = torch.nn.functional.normalize(shapes.double(), dim=1)  # [D, T, shapes]
        along, metrics = values.tensor_split([self.bases.middle.numel()], dim=1)
        along = along.unflatten(1, self.bases.middle.shape).permute(2, 1, 0).double()
        gram = shapes.mT @ shapes + 1e-8 * torch.eye(shapes.shape[2])
        inverse = torch.linalg.solve(gram, shapes.mT)
        # One effect at a time, so that rounding does not depend on how many later ones there are.
        rows = [(shapes @ (inverse @ one.contiguous()))[..., 0].T.flatten() for one in along.split(1, dim=2)]
        return torch.cat([torch.stack(rows).float(), metrics], dim=1)

    def blend(self, latent: Tensor, effect: Tensor | float = 0.0) -> Tensor:
        """Return the trial [T, D] of a latent vector, with the person's random `effect` [P] here."""
        _, shown, habits = self.shared.slices.parts
        return self.bases.blend(
            alpha(shown @ latent)[:, None], self.shared.on_channels @ (habits @ latent + effect)
        )

    @cached_property
    def improvement(self) -> Tensor:
        """[P] How the features change as performance improves by one."""
        return self.loadings @ self.shared.slices.improvement

    @cached_property
    def improving_trial(self) -> Tensor:
        """[T, D] How the trajectory changes as performance improves by one."""
        return (self.blend(self.shared.slices.improvement) - self.bases.middle).nan_to_num()

    @cached_property
    def first_day(self) -> float:
        return min(self.accounted_days, default=torch.nan)

    @cached_property
    def persistent(self) -> Tensor:
        """[P, P] The covariance of a person's random effect here, with what is unknown of the context."""
        variance = self.shared.variance
        return variance.context + self.local.uncertainty[0] * variance.person + self.local.misreading.diag()

    @cached_property
    def unit(self) -> float:
        """One unit of the performance feature in the measure's own units, for an average person."""
        return float(self.shared.features.units(self.local.offsets)[-1])

    @cached_property
    def gain_covariance(self) -> Tensor:
        """[K, K] The covariance of each slice's effect on one person's performance here.

        What is read for one subskill may partly be another, whose credit it then takes.
        """
        slices, worth = self.shared.slices, self.local.worth[0]
        usual = worth.square().sum() / slices.visible.sum().clamp_min(1)
        unfamiliar = PRIOR_ROWS / (self.local.people + PRIOR_ROWS)
        return slices.worth + (slices.misread * (worth**2 + usual) * (1 + 2 * unfamiliar)).diag()
