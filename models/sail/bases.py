"""The model's weights: each context's expert and novice bases (section 3.2), and what all contexts share.

There is one novice basis for each subskill: the expert, lacking that subskill alone. Bases come from a
regression on everyone, as one expert's trials would carry that person's habits and noise into every what-if.

Training gives the weights, and the names of the dataclasses' fields are their stored names. `ContextModel`
holds what a fit derives from them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor

from models.cohort import Design, Trials
from models.sail.conditions import NO_CONDITION, Effects, TrialShift
from models.sail.features import MAD, TINY, ContextEncoder, Features, Transform, average, read, smooth
from models.sail.learning import Learning
from models.sail.likelihood import Drills, Slices
from models.sail.variance import PRIOR_ROWS, Difficulty, Variance

REACH = 2.0
"""The bases stand this many standard deviations above and below the cohort's mean."""
BANDS = (1.5, 8.0)
"""A line through a corner repeats and a twitch of the wheel does not, so slow and quick are shrunk apart."""
PLACE = 4.0
"""The width of a place, in steps of the grid."""


def alpha(levels: Tensor) -> Tensor:
    """Return the blending weight: 0 at the novice basis, 1 at the expert's, and beyond them for outliers."""
    return (levels + REACH) / (2 * REACH)


def bands(values: Tensor) -> Tensor:
    """Split `values` into frequency bands [B, ..., T, D] that add up to them, from quick to slow."""
    levels = [values, *(smooth(values, width) for width in BANDS)]
    return torch.stack([fine - coarse for fine, coarse in pairwise(levels)] + levels[-1:])


@dataclass(frozen=True)
class LinearBases:
    expert: Tensor  # [T, D], NaN where the context has seen nothing
    novices: Tensor  # [K, T, D]
    habits: Tensor  # [D, A + 1, T], how each channel's habits show here
    noise: Tensor  # [B, T, D], the variance between one person's trials, in each band
    personal: Tensor  # [B, 1, D], and between people whose blend is the same

    def blend(self, alphas: Tensor, habits: Tensor) -> Tensor:
        """Return the trial of equation 1 for `alphas` [K, T or 1], plus the habits [D, A + 1].

        Each slice's shortfall, 1 - alpha, acts on each channel as far as its novice differs from the expert
        there.
        """
        shortfall = ((1 - alphas)[..., None] * self.gaps).sum(0)
        return self.expert - shortfall + (habits[:, None] @ self._habit_shapes)[:, 0].T

    @cached_property
    def _habit_shapes(self) -> Tensor:
        return self.habits.double()

    @cached_property
    def gaps(self) -> Tensor:
        return (self.expert.double() - self.novices).nan_to_num()

    @cached_property
    def middle(self) -> Tensor:
        """The blend of someone average."""
        return self.expert - self.gaps.sum(0) / 2

    def shrunk(self, residuals: Tensor, weights: Tensor) -> Tensor:
        """Return the part of one person's mean residual, over trials [n, T, D], that will recur.

        The prior is heavy-tailed: a place where they differ far more than is usual is believed the more.
        """
        counts = torch.tensordot(weights, (~residuals.isnan()).double(), dims=1)
        parts, error = bands(average(residuals, weights)), self.noise / counts
        own = (smooth(parts.square(), 2 * PLACE) - error).clamp_min(0)
        variance = (3 * self.personal + own) / 4
        kept: Tensor = (parts * variance / (variance + error)).sum(0).nan_to_num()
        return kept

    def time_lost(self, residuals: Tensor, weights: Tensor) -> Tensor:
        """Return [T, 1] the time that a person usually loses at each place. The median ignores traffic."""
        trials = smooth(residuals[weights >= weights.max() / 4], PLACE)
        usual, count = trials.nanquantile(0.5, dim=0), len(trials)
        own = (MAD * (trials - usual).abs().nanmedian()) ** 2
        error = ((count - 1) * own + self.noise[1:, :, -1].mean(1).sum()) / count**2
        personal = (usual.square().nanmean() - error).maximum(self.personal[1:, 0, -1].sum())
        return (usual * personal / (personal + error)).nan_to_num()

    def deviations(self, excess: Tensor, lost: Tensor) -> Tensor:
        """Return [K, T] how far a person's alpha at each place lies from their overall alpha.

        `excess` [T, D] is their typical trial less its blend, and says which slice falls short. The time
        `lost` says by how much. Deviations add up to no time, as a slice is the mean of its alphas.
        """
        pull = smooth((self.gaps * self._precision * excess.nan_to_num()).sum(2).T, PLACE)
        seconds = smooth(self.gaps[..., -1].T, PLACE)
        found, along = (self._by_place @ torch.stack([pull, seconds], dim=2)).unbind(2)
        size = (along * seconds).sum(1, keepdim=True)
        missed = lost - (found * seconds).sum(1, keepdim=True)
        found = found + along * missed / (size + size.mean() / 50 + TINY**2)
        total = seconds.sum(0)
        mean = (found * seconds).sum(0) / total.abs().maximum(seconds.abs().sum(0) / 2).clamp_min(TINY)
        return (found - mean * total.sign()).T

    @cached_property
    def _precision(self) -> Tensor:
        variance = self.noise.sum(0) + self.personal.sum(0)
        return (1 / (variance + variance.nanmean(0)).double()).nan_to_num(posinf=0)

    @cached_property
    def _by_place(self) -> Tensor:
        """[T, K, K] The covariance of the deviations at a place.

        A priori they are as wide as people differ.
        """
        local = torch.einsum("ktd,jtd->tkj", self.gaps * self._precision, self.gaps)
        local = smooth(local.flatten(1), PLACE).view_as(local)
        covariance: Tensor = torch.linalg.inv(local + (2 * REACH) ** 2 * torch.eye(len(self.gaps)))
        return covariance

    def altered(self, trajectory: Tensor, rises: Tensor) -> Tensor:
        """Return a person's own trial with alpha raised by `rises` [K, T].

        Part of a gap is a time warp: experts brake later. Adding the gap would move the cohort's brake point
        and leave this person's where it was, so that part moves their own trial along the grid instead.
        """
        (changed,) = rises.any(1).nonzero(as_tuple=True)
        warp, rest = (rises[changed, None, :, None] * self._split[changed]).sum(0)
        lead = self._warp(trajectory - self.middle)
        return _moved(torch.stack([trajectory, rest]), torch.stack([warp, lead])).sum(0)

    @cached_property
    def _slope(self) -> tuple[Tensor, Tensor]:
        """[T, D] How the average trial rises along the grid, and the mean square of that nearby."""
        rise = torch.gradient(self.middle, dim=0)[0].nan_to_num()
        rise[:, -1] = 0  # time spent is a sum, which a warp must not change
        steepness = smooth(rise**2, PLACE)
        return rise, steepness + steepness.mean(0) / 3 + TINY**2

    def _warp(self, difference: Tensor) -> Tensor:
        """Return by how many grid steps events come sooner, given a `difference` from the mean trial."""
        rise, steepness = self._slope
        return smooth((difference * rise).nan_to_num(), PLACE) / steepness

    @cached_property
    def _split(self) -> Tensor:
        """[K, 2, T, D] The part of each gap that is a warp, and the rest."""
        rise, steps = self._slope[0], self._warp(self.gaps)
        explained = steps * smooth(self.gaps * rise, PLACE) / smooth(self.gaps**2, PLACE)
        steps = (steps * explained.clamp(0, 1)).nan_to_num()
        return torch.stack([steps, self.gaps - steps * rise], dim=1)


def _moved(values: Tensor, steps: Tensor) -> Tensor:
    """Return `values` [..., T, D] resampled at `steps` further along the grid."""
    last = values.shape[-2] - 1
    places = (torch.arange(last + 1.0)[:, None] + steps).clamp_(0, last)
    below = places.long()
    moved = values.gather(-2, below).lerp_(values.gather(-2, (below + 1).clamp_max_(last)), places.frac_())
    return torch.where(moved.isnan() | values.isnan(), values, moved)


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
    sole: (
        Tensor  # [], it is the only context that the model trained on, so performance means performance here
    )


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
