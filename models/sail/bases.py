"""Holds the model's weights: each context's expert and novice bases (section 3.2), and the shared weights.

A predicted trial is a blend of the bases. There is one novice basis for each subskill: the expert, lacking
that subskill alone. Bases come from a regression on everyone, because one expert's trials would carry that
person's habits and noise into every what-if.

`training` estimates the weights, and `ContextModel` derives from them what a fit needs. The dataclasses'
field names are the tensors' names in stored models, so they cannot be renamed.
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
"""The smoothing widths, in grid steps, that split a trace into three frequency bands.

Each band is shrunk separately, because slow variation repeats between trials more than fast variation does.
"""
PLACE = 4.0
"""The smoothing width, in grid steps, over which local strengths and weaknesses are estimated."""


def alpha(levels: Tensor) -> Tensor:
    """Convert slice values to blending weights: 0 at the novice basis and 1 at the expert's, not clipped."""
    return (levels + REACH) / (2 * REACH)


def bands(values: Tensor) -> Tensor:
    """Split `values` into frequency bands [B, ..., T, D] that sum to them, from high frequency to low."""
    levels = [values, *(smooth(values, width) for width in BANDS)]
    return torch.stack([fine - coarse for fine, coarse in pairwise(levels)] + levels[-1:])


@dataclass(frozen=True)
class LinearBases:
    """One context's expert and novice trajectories, with the variances of real trials about their blend."""

    expert: Tensor  # [T, D], NaN where no trial in the context has a value
    novices: Tensor  # [K, T, D]
    habits: Tensor  # [D, A + 1, T], the trace that one unit of each habit adds to its channel
    noise: Tensor  # [B, T, D], the variance between one person's trials, in each band
    personal: Tensor  # [B, 1, D], the variance between people that their blends do not explain

    def blend(self, alphas: Tensor, habits: Tensor) -> Tensor:
        """Return a predicted trajectory [T, D], blended from the bases by the paper's equation 1.

        It is the expert, minus (1 - alpha) times each subskill's expert-novice difference, plus the traces of
        the `habits` [D, A + 1]. `alphas` is [K, T] or [K, 1].
        """
        shortfall = ((1 - alphas)[..., None] * self.gaps).sum(0)
        return self.expert - shortfall + (habits[:, None] @ self._habit_shapes)[:, 0].T

    @cached_property
    def _habit_shapes(self) -> Tensor:
        return self.habits.double()

    @cached_property
    def gaps(self) -> Tensor:
        """The expert basis minus each subskill's novice basis [K, T, D]."""
        return (self.expert.double() - self.novices).nan_to_num()

    @cached_property
    def middle(self) -> Tensor:
        """The predicted trajectory [T, D] of an average person."""
        return self.expert - self.gaps.sum(0) / 2

    def shrunk(self, residuals: Tensor, weights: Tensor) -> Tensor:
        """Return one person's mean residual [T, D] over trials [n, T, D], shrunk toward 0 to remove noise.

        Each frequency band is shrunk separately. The prior is heavy-tailed, so an unusually large residual is
        shrunk less.
        """
        counts = torch.tensordot(weights, (~residuals.isnan()).double(), dims=1)
        parts, error = bands(average(residuals, weights)), self.noise / counts
        own = (smooth(parts.square(), 2 * PLACE) - error).clamp_min(0)
        variance = (3 * self.personal + own) / 4
        kept: Tensor = (parts * variance / (variance + error)).sum(0).nan_to_num()
        return kept

    def time_lost(self, residuals: Tensor, weights: Tensor) -> Tensor:
        """Return the time [T, 1] that a person usually loses at each grid point, shrunk toward 0.

        `residuals` [n, T, 1] are their trials' time channel minus its prediction. The median over trials is
        used, so that a one-off delay such as traffic is ignored.
        """
        trials = smooth(residuals[weights >= weights.max() / 4], PLACE)
        usual, count = trials.nanquantile(0.5, dim=0), len(trials)
        own = (MAD * (trials - usual).abs().nanmedian()) ** 2
        error = ((count - 1) * own + self.noise[1:, :, -1].mean(1).sum()) / count**2
        personal = (usual.square().nanmean() - error).maximum(self.personal[1:, 0, -1].sum())
        return (usual * personal / (personal + error)).nan_to_num()

    def deviations(self, excess: Tensor, lost: Tensor) -> Tensor:
        """Return a person's local strengths and weaknesses [K, T], as offsets from each slice's alpha.

        `excess` [T, D] is their typical trial minus its prediction, and determines which slice is
        responsible. The time `lost` [T, 1] determines the size. A slice's offsets are centred so that they
        add no time overall.
        """
        pull = smooth((self.gaps * self._precision * excess.nan_to_num()).sum(2).T, PLACE)
        seconds = smooth(self.gaps[..., -1].T, PLACE)
        found, along = (self._deviation_covariance @ torch.stack([pull, seconds], dim=2)).unbind(2)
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
    def _deviation_covariance(self) -> Tensor:
        """The posterior covariance [T, K, K] of the slices' local offsets in alpha at each grid point.

        Their prior standard deviation is that of alpha between people.
        """
        local = torch.einsum("ktd,jtd->tkj", self.gaps * self._precision, self.gaps)
        local = smooth(local.flatten(1), PLACE).view_as(local)
        covariance: Tensor = torch.linalg.inv(local + (2 * REACH) ** 2 * torch.eye(len(self.gaps)))
        return covariance

    def altered(self, trajectory: Tensor, rises: Tensor) -> Tensor:
        """Return a person's `trajectory` [T, D] as it would be with the blending weights raised by `rises`.

        `rises` is [K, T]. Part of an expert-novice difference is a shift along the grid, such as braking
        later. That part is applied by warping the person's own trajectory, because adding it would change the
        trace at the cohort's brake point and not at theirs.
        """
        (changed,) = rises.any(1).nonzero(as_tuple=True)
        warp, rest = (rises[changed, None, :, None] * self._warp_and_remainder[changed]).sum(0)
        lead = self._warp(trajectory - self.middle)
        return _resampled(torch.stack([trajectory, rest]), torch.stack([warp, lead])).sum(0)

    @cached_property
    def _slope(self) -> tuple[Tensor, Tensor]:
        """The average trial's gradient along the grid [T, D], and its local mean square plus a floor."""
        rise = torch.gradient(self.middle, dim=0)[0].nan_to_num()
        rise[:, -1] = 0  # time spent is a sum, which a warp must not change
        steepness = smooth(rise**2, PLACE)
        return rise, steepness + steepness.mean(0) / 3 + TINY**2

    def _warp(self, difference: Tensor) -> Tensor:
        """Return the local shift along the grid that best explains a `difference` from the average trial.

        The shift is in grid steps, and is positive where events come sooner.
        """
        rise, steepness = self._slope
        return smooth((difference * rise).nan_to_num(), PLACE) / steepness

    @cached_property
    def _warp_and_remainder(self) -> Tensor:
        """Each expert-novice difference [K, 2, T, D], split into a shift in grid steps and a remainder."""
        rise, steps = self._slope[0], self._warp(self.gaps)
        explained = steps * smooth(self.gaps * rise, PLACE) / smooth(self.gaps**2, PLACE)
        steps = (steps * explained.clamp(0, 1)).nan_to_num()
        return torch.stack([steps, self.gaps - steps * rise], dim=1)


def _resampled(values: Tensor, steps: Tensor) -> Tensor:
    """Return `values` [..., T, D] resampled at `steps` further along the grid."""
    last = values.shape[-2] - 1
    places = (torch.arange(last + 1.0)[:, None] + steps).clamp_(0, last)
    below = places.long()
    moved = values.gather(-2, below).lerp_(values.gather(-2, (below + 1).clamp_max_(last)), places.frac_())
    return torch.where(moved.isnan() | values.isnan(), values, moved)


@dataclass(frozen=True)
class Transfer:
    """The shared weights from which a context's bases are built, including those of a context added later.

    Tensors of shape [D, ., F] are coefficients on the context encoder's F outputs.
    """

    encoder: ContextEncoder
    shapes: Tensor  # [D, A, F]
    slopes: Tensor  # [D, C, F], of the habits and then of the slices
    conditions: Effects  # with values for the metrics alone
    condition_slopes: Tensor  # [D, E, F]
    usual: Tensor  # [J], marks the value that is assumed for each condition if a trial declares none
    noise: Tensor  # [B, 1, D], trial-to-trial variance in each band, relative to squared amplitude
    difficulty: Difficulty


@dataclass(frozen=True)
class Shared:
    """The model's weights that are common to all contexts."""

    features: Features
    variance: Variance
    slices: Slices
    drills: Drills
    taper: Tensor  # [], the rate at which a step's gain falls for each standard deviation of skill
    timed: Tensor  # [], performance is a duration, which is the sum of the last channel
    peak: Tensor  # [], the index of the channel whose maximum is performance, or -1
    twin: Tensor  # [M], true for a subskill's metric that duplicates the performance measure
    shows: Tensor  # [K, M], true where a metric belongs to a subskill
    transfer: Transfer
    learning: Learning

    @cached_property
    def on_channels(self) -> Tensor:
        """A 0/1 matrix [D, A + 1, P] that selects, for each channel, its A shapes and performance."""
        return self.features.on_channels(*self.transfer.shapes.shape[:2])


@dataclass(frozen=True)
class Record:
    """The effects of declared conditions, and the day effects, that were estimated with a context's bases."""

    effects: Effects
    vouched: Tensor  # later days that release 0.2.0 marked as needing no day effect. Empty in newer models


@dataclass(frozen=True)
class Local:
    """The model's weights for one context."""

    bases: LinearBases
    reader: Tensor  # [D, T, A + 1], the least squares matrix that measures the shapes' amounts
    offsets: Tensor  # [metrics], an average person's metric features here. NaN for one that is missing
    worth: Tensor  # [metrics, K], the metrics' loadings on the slices in this context
    # [3]. The first two are the offsets' error variance over the variance between people: for a person with
    # trials here, and for one without. The third, which release 0.2.0 lacks, is the error variance of this
    # club's mean performance against the clubs that only drills link it to.
    uncertainty: Tensor
    misreading: Tensor  # [P], extra variance of the shapes' amounts, as the bases rest on few people
    people: Tensor  # [], how many people the bases were learned from
    days: Tensor  # the days on which at least QUORUM of those people had trials here
    until: Tensor  # [], the time of their last trial, in days
    record: Record
    sole: Tensor  # [], true if this is the only context that the model trained on


def corrected(
    trials: Trials, transform: Transform, effects: Effects, shifts: Sequence[TrialShift | None] = ()
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return the trials' trajectories and transformed metrics, with the effects of conditions subtracted.

    The third result is the variance [N] that the correction adds, or None if nothing was subtracted. `shifts`
    are the trials' day effects. One that was measured at the time replaces any that training found.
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
    """Return a weight [N] for each trial, which is below 1 if correcting for conditions `added` variance.

    The correction's error is common to a period's corrected trials, so more of them do not average it out.
    """
    if added is None:
        return torch.ones(len(period), dtype=torch.float64)
    return 1 / (1 + added * period.bincount((added > 0).double())[period])


class ContextModel:
    """One context's weights together with the shared ones, and the cached quantities that a fit derives."""

    def __init__(self, shared: Shared, local: Local) -> None:
        self.shared, self.local, self.bases = shared, local, local.bases

    @cached_property
    def _origin(self) -> tuple[Tensor, Tensor]:
        padding = len(self.shared.features.used) - len(self.local.offsets)
        return self.bases.middle.float(), torch.nn.functional.pad(self.local.offsets, (0, padding))

    @cached_property
    def accounted_days(self) -> set[float]:
        """The days that need no day effect, because the context's bases allow for their conditions."""
        return {*self.local.days.tolist(), *self.local.record.vouched.tolist()}

    @cached_property
    def unknown(self) -> Tensor:
        """A mask [J] of the conditions whose effect was not estimated in this context.

        A condition's usual value is the baseline and needs no effect, so it is never in the mask.
        """
        columns, unknown = self.local.record.effects.column, ~self.shared.transfer.usual
        return unknown.index_fill(0, columns[columns >= 0], False)

    @cached_property
    def offset_is_identified(self) -> bool:
        """Whether the context's difficulty can be separated from its participants' skill.

        It cannot if only one person has trials here, and little is known of them from other contexts.
        """
        return bool(self.local.people > 1 or self.local.uncertainty[0] < 1)

    def unknown_values(self, conditions: Tensor, design: Design) -> list[int]:
        """Return, for each trial, the column of its first declared categorical value whose effect is unknown.

        A trial with no such value gets NO_CONDITION.
        """
        declared = (conditions == 1) & self.unknown & ~design.first_values.isnan()
        first: list[int] = (torch.nn.functional.pad(declared, (1, 0)).int().argmax(1) + NO_CONDITION).tolist()
        return first

    def residuals(
        self, trials: Trials, shifts: Sequence[TrialShift | None] = ()
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the trials' features [N, P] minus an average person's, their weights and their trajectories.

        The effects of conditions, and the day effects `shifts`, are subtracted first.
        """
        features, (middle, offsets) = self.shared.features, self._origin
        trajectories, metrics, added = corrected(
            trials, features.transform, self.local.record.effects, shifts
        )
        values = features(metrics, read(trajectories - middle, self.local.reader)) - offsets
        return values, weights_for(added, trials.period), trajectories

    @cached_property
    def loadings(self) -> Tensor:
        """The matrix [P, L] that maps a latent vector to its expected features in this context.

        The shapes' rows come from measuring the bases in the same way as a trial is measured.
        """
        shared, reader, metrics = self.shared, self.local.reader[..., :-1].double(), len(self.local.offsets)
        _, shown, habits = shared.slices.parts
        by_slice = reader.mT @ self.bases.gaps.permute(2, 1, 0) / (2 * REACH) @ shown
        by_habit = (self.bases.habits.double() @ reader).mT @ shared.on_channels @ habits
        used, spread = (part[metrics:] for part in (shared.features.used, shared.features.spread))
        shapes = (by_slice + by_habit).flatten(0, 1)[used - len(shared.features.transform)] / spread[:, None]
        return torch.cat([self.local.worth @ shown + habits[:metrics], shapes])

    def smoothed(self, values: Tensor) -> Tensor:
        """Return day effects [S, T * D + M] with their trajectories projected on a few of the model's traces.

        The projection keeps the effects' features. It removes all other detail, so that a stored effect
        cannot reveal anyone's trial.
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
        """Return the predicted trajectory [T, D] for a latent vector and a person-by-context `effect` [P]."""
        _, shown, habits = self.shared.slices.parts
        return self.bases.blend(
            alpha(shown @ latent)[:, None], self.shared.on_channels @ (habits @ latent + effect)
        )

    @cached_property
    def improvement(self) -> Tensor:
        """The expected change [P] in the features for one unit more of standardised performance."""
        return self.loadings @ self.shared.slices.improvement

    @cached_property
    def improving_trial(self) -> Tensor:
        """The expected change [T, D] in the trajectory for one unit more of standardised performance."""
        return (self.blend(self.shared.slices.improvement) - self.bases.middle).nan_to_num()

    @cached_property
    def persistent(self) -> Tensor:
        """The covariance [P, P] of the error that all of one person's trials in this context share.

        It is the person-by-context effect, plus the uncertainty of the context's own offsets and bases.
        """
        variance = self.shared.variance
        return variance.context + self.local.uncertainty[0] * variance.person + self.local.misreading.diag()

    @cached_property
    def unit(self) -> float:
        """The size of one unit of standardised performance in natural units, such as seconds, at the mean."""
        return float(self.shared.features.units(self.local.offsets)[-1])

    @cached_property
    def gain_covariance(self) -> Tensor:
        """The error covariance [K, K] of the slices' effects on performance here, for a what-if's interval.

        It is the loadings' sampling error, plus a term for effects that are credited to the wrong subskill.
        """
        slices, worth = self.shared.slices, self.local.worth[0]
        usual = worth.square().sum() / slices.visible.sum().clamp_min(1)
        unfamiliar = PRIOR_ROWS / (self.local.people + PRIOR_ROWS)
        return slices.worth + (slices.misread * (worth**2 + usual) * (1 + 2 * unfamiliar)).diag()
