"""One context's weights: how its trials are summarised, and how they are drawn."""

from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor

from models.format1.arithmetic import smooth
from models.recipe import State

MIN_COVERAGE, SHAPE_RIDGE = 0.6, 0.03
BASIS_DISTANCE = 4.0  # standard deviations of a level, between the expert and a novice
BAND_WIDTHS, OWN_VARIANCE = (1.5, 8.0), 0.2
WARP_WIDTH, WARP_RIDGE = 3.0, 0.3
TAPERS_WITHIN = 3.0


class Context:
    def __init__(self, weights: State) -> None:
        self.weights = weights
        self.centre, self.spread = weights["scale.centre"], weights["scale.spread"]

    def shapes(self, trajectories: Tensor) -> Tensor:
        """[N, T, D] -> [N, D * Q], by weighted least squares over the points that were seen."""
        loadings, precision = self.weights["shapes.loadings"], self.weights["shapes.precision"]
        residual = trajectories - self.weights["shapes.origin"]
        seen = ~residual.isnan() * precision
        size = (loadings**2 * precision).sum((0, 1))[:, None, None]
        gram = torch.einsum("ntd,qrtd->ndqr", seen, loadings[:, None] * loadings)
        moment = torch.einsum("ntd,qtd->ndq", seen * residual.nan_to_num(), loadings)
        inverse = torch.linalg.inv(gram + (SHAPE_RIDGE * size + 1e-24) * torch.eye(len(loadings)))
        amounts: Tensor = (inverse @ moment[..., None])[..., 0]
        return amounts.masked_fill(seen.sum(1)[..., None] < MIN_COVERAGE, torch.nan).flatten(1)

    @cached_property
    def _middle(self) -> Tensor:
        expert = self.weights["bases.expert"]
        return expert + (self.weights["bases.novices"] - expert).sum(0) / 2

    def blend(self, levels: Tensor, habits: Tensor) -> Tensor:
        """[T, D], for levels [K] and habits [D, A]."""
        slopes = (self.weights["bases.expert"] - self.weights["bases.novices"]) / BASIS_DISTANCE
        style = torch.einsum("da,atd->td", habits, self.weights["bases.habits"])
        blend: Tensor = self._middle + torch.tensordot(levels, slopes, dims=1) + style
        return blend

    def shrunk(self, residual: Tensor, counts: Tensor) -> Tensor:
        """What will recur of a person's mean residual [T, D], judged in three bands of frequency."""
        smoothed = [residual, *(smooth(residual, width) for width in BAND_WIDTHS)]
        bands = torch.stack([fine - coarse for fine, coarse in pairwise(smoothed)] + smoothed[-1:])
        error, between = self.weights["bases.own_way.noise"] / counts, self.weights["bases.own_way.lasting"]
        own = (bands**2 - error).nanmean(1).sum(0).clamp_min(0) / between.nanmean(1).sum(0)
        between = between * (1 - OWN_VARIANCE + OWN_VARIANCE * own)
        return (bands * between / (between + error)).sum(0).nan_to_num()

    def altered(self, trajectory: Tensor, rise: Tensor) -> Tensor:
        """A person's own trial, warped and reshaped by a rise [K] in their levels."""
        slope = torch.gradient(self._middle, dim=0)[0].nan_to_num()
        steepness = smooth(slope**2, WARP_WIDTH)
        lead = smooth((trajectory - self._middle) * slope, WARP_WIDTH)
        lead = (lead / (steepness + WARP_RIDGE * steepness.mean(0))).nan_to_num()
        warp, reshaping = (
            torch.tensordot(rise, self.weights[name], dims=1) for name in ("bases.timing", "bases.reshaping")
        )
        return _warped(trajectory, warp) + _warped(reshaping, lead)

    def gain(self, levels: Tensor, raised: Tensor) -> tuple[float, float]:
        """In standard deviations of performance, with its own. Returns diminish."""
        both, taper = torch.stack([levels, raised]), self.weights["gains.taper"]
        near, taper = both.clamp(-TAPERS_WITHIN, TAPERS_WITHIN), taper.where(taper.abs() > 1e-6, 1e-6)
        (rise,) = (-(-taper * near).expm1() / taper + (both - near) * (-taper * near).exp()).diff(dim=0)
        variance = float(rise @ self.weights["gains.covariance"] @ rise)
        return float(rise @ self.weights["gains.worth"]), variance**0.5


def _warped(values: Tensor, steps: Tensor) -> Tensor:
    last = len(values) - 1
    places = (torch.arange(last + 1.0)[:, None] + steps).clamp(0, last)
    below = places.long()
    moved = values.gather(0, below).lerp(values.gather(0, (below + 1).clamp_max(last)), places.frac())
    return torch.where(moved.isnan(), values, moved)
