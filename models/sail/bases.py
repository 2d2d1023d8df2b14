"""Section 3.2: a context's expert and novice bases, and their blend.

There is one novice basis for each subskill: the expert, lacking that subskill alone. Bases come from a
regression on everyone, as one expert's trials would carry that person's habits and noise into every what-if.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor

from models.sail.statistics import MAD, TINY, average, smooth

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
        return self.expert - shortfall + (habits[:, None] @ self.habits.double())[:, 0].T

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
