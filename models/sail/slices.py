"""Section 3.3: ties each slice to its subskill, by the metric loss and by counterfactual swaps.

A latent vector is [z, u, h]: the K slices, the part of each that trials do not show, and P habits. A person's
features are `loadings @ (z - u) + h`. Drills share no habit or noise with trials, and observe z itself.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from models.sail.drills import Drills, noise_of
from models.sail.loadings import People, learn_loadings
from models.sail.statistics import TINY, Regression, regress
from models.sail.variance import PRIOR_ROWS, Variance

MIN_REPEATABILITY = 0.1
"""The share of a metric's variance that must be the person's own for it to show a subskill."""
VALIDITY = 0.9
"""The most of a subskill's variance that trial metrics are taken to show, until drills say otherwise."""
TRACE = 2.5
"""Standard errors by which trials must foretell a subskill's drills, beyond what the other subskills do."""


@dataclass(frozen=True)
class Slices:
    shown: Tensor  # [K, K], the covariance of z - u
    unshown: Tensor  # [K], the variance of u
    misread: Tensor  # [K], the variance of what is read for it and may be another subskill
    habits: Tensor  # [P, P]
    loadings: Tensor  # [P, K]
    worth: Tensor  # [K, K], the covariance of the error in performance's loadings
    measured: Tensor  # [K]
    visible: Tensor  # [K], it shapes trials, beyond what the other subskills explain
    shown_by: Tensor  # [K, P], the metrics that count as observing each

    @cached_property
    def prior(self) -> Tensor:
        both: Tensor = torch.block_diag(self.shown, self.unshown.diag(), self.habits)
        count = len(self.shown)
        both[:count] += both[count : 2 * count]
        both[:, :count] += both[:, count : 2 * count]
        return both

    @cached_property
    def shown_prior(self) -> Tensor:
        """[L, L] The part of the prior that is the slices as trials show them."""
        z = self.parts[0]
        return z.T @ self.shown @ z

    @cached_property
    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        """Matrices that take z [K, L], z - u [K, L] and h [P, L] from a latent vector."""
        count = len(self.shown)
        z, u, h = torch.eye(len(self.prior), dtype=torch.float64).tensor_split([count, 2 * count])
        return z, z - u, h

    @cached_property
    def improvement(self) -> Tensor:
        """[L] How the latent vector differs, on average, in people whose performance is higher by one."""
        toward = self.prior @ self.features[0]
        return toward / (self.features[0] @ toward)

    @cached_property
    def features(self) -> Tensor:
        """[P, L]"""
        _, shown, habits = self.parts
        return self.loadings @ shown + habits


def learn_slices(
    people: People, variance: Variance, own: Tensor, drills: Drills, results: Tensor, drilled: Tensor
) -> tuple[Slices, Drills]:
    """`own` [K, P] and `drilled` [K, M] mark each subskill's features and standardised `results`."""
    total = (variance.person + variance.context + variance.trial).diagonal()
    shown_by = own & (variance.person.diagonal() / total > MIN_REPEATABILITY)
    # Failing those, one that repeats within each context does, as pausing does within one kind of stroke.
    locally = (variance.person + variance.context).diagonal() / total > 2 * MIN_REPEATABILITY
    shown_by |= own & locally & ~shown_by.any(1, keepdim=True)
    parts = [_composite(people, row) for row in shown_by]
    composites, validity = (torch.stack(part) for part in zip(*parts, strict=True))
    weights, unshown, visible = composites * validity.sqrt()[:, None], 1 - validity, shown_by.any(1)

    targets = torch.stack([results[:, row].nanmean(1) for row in drilled], dim=1)  # [U, K]
    readings = {
        k: _read(people, targets[:, k], composites, k, own[k])
        for k in drilled.any(1).nonzero()[:, 0].tolist()
    }
    rivals = torch.where(visible, people.features @ composites.T, targets)
    for k in sorted(readings, key=lambda k: readings[k].residual):
        others = rivals[:, torch.arange(len(visible)) != k]
        visible[k] |= _partial_t(targets[:, k], readings[k].held_out, others, people.weights) > TRACE
        if visible[k]:
            rivals[:, k] = people.features @ readings[k].weights
    size, noise, misread = torch.zeros_like(unshown), torch.ones_like(unshown), unshown.clone()
    for k in sorted(readings, key=lambda k: not visible[k]):
        reading = readings[k] if visible[k] else _inferred(people, targets[:, k], weights * visible[:, None])
        left = max(reading.residual - float(reading.weights @ people.error @ reading.weights), 0.02)
        noise[k], error = noise_of(results[:, drilled[k]], left, bool(visible[k]))
        hidden = left - error + reading.error
        size[k] = (reading.weights @ people.covariance @ reading.weights + hidden).sqrt()
        weights[k], unshown[k] = reading.weights / size[k], hidden / size[k] ** 2
        misread[k] = reading.error / size[k] ** 2  # drills tell the rest from other subskills

    loadings, worth, habits = learn_loadings(people, variance, weights, visible, own)
    shown = weights @ people.covariance @ weights.T + 1e-6 * torch.eye(len(weights))
    slices = Slices(
        shown, unshown, misread, habits, loadings, worth, own.any(1) | drilled.any(1), visible, shown_by
    )
    return slices, drills.tied(drilled.T * size @ slices.parts[0], drilled.T.double() @ noise)


def _composite(people: People, members: Tensor) -> tuple[Tensor, Tensor]:
    """Weights [P] that sum a subskill's metrics to unit variance, and the share of the subskill that they
    show.

    The subskill is the factor that its metrics have in common, so one that agrees with the others counts
    more.
    """
    weights, count = members.double(), int(members.sum())
    if not count:
        return weights, weights.sum()
    block = people.covariance[members][:, members]
    scale, trust = block.diagonal().rsqrt(), people.weights.sum() / (people.weights.sum() + 2 * PRIOR_ROWS)
    agreement = (
        (trust * block * scale.outer(scale) + (1 - trust) * VALIDITY**2).clamp_min(0.1).fill_diagonal_(0)
    )
    loadings = torch.full_like(scale, VALIDITY**0.5)
    for _ in range(20 if count > 1 else 0):
        fitted = agreement @ loadings / (loadings @ loadings - loadings**2)
        loadings = ((loadings + fitted) / 2).clamp_max(VALIDITY**0.5)
    weights[members] = scale * loadings / (1 - loadings**2)
    information = (loadings**2 / (1 - loadings**2)).sum()
    validity = (information / (1 + information)).clamp(1 / 2, VALIDITY)
    return weights / (weights @ people.covariance @ weights).sqrt(), validity


def _read(people: People, target: Tensor, composites: Tensor, k: int, own: Tensor) -> Regression:
    """Reads a subskill's drills from trials, starting from its own metrics.

    Other subskills' composites come next, as their share in its metrics must be taken out.
    """
    inputs = torch.cat([composites, torch.eye(len(own))])
    kinds = torch.cat([(torch.arange(len(composites)) != k).long(), 3 - own.long()])
    scales = torch.tensor([0.3, 0.15, 0.05, 0.05], dtype=torch.float64)[kinds]
    start = 2 / 3 * composites[k]
    guess = people.features @ start
    fit = regress(people.features @ inputs.T, target - guess, people.weights, kinds, scales)
    return Regression(start + fit.weights @ inputs, fit.held_out + guess, fit.residual, fit.error)


def _inferred(people: People, target: Tensor, visible: Tensor) -> Regression:
    """For a subskill that leaves no trace, from those that do."""
    inputs = torch.cat([visible, visible.sum(0, keepdim=True)])
    kinds = (torch.arange(len(inputs)) == len(visible)).long()
    fit = regress(
        people.features @ inputs.T, target, people.weights, kinds, torch.full((len(kinds),), 0.1).double()
    )
    return Regression(fit.weights @ inputs, fit.held_out, fit.residual, fit.error)


def _partial_t(target: Tensor, predicted: Tensor, others: Tensor, weights: Tensor) -> Tensor:
    rows = ~target.isnan()
    controls = (others[rows] - others[rows].nanmean(0)).nan_to_num()
    pair = torch.stack([target[rows], predicted[rows]], dim=1)
    pair = pair - pair.mean(0)
    pair = pair - controls @ (torch.linalg.pinv(controls) @ pair)
    partial = pair.prod(1).sum() / pair.norm(dim=0).prod().clamp_min(TINY)
    statistic: Tensor = (
        partial.clamp(-0.99, 0.99).atanh()
        * (weights[rows].sum() - controls.any(0).sum() - 3).clamp_min(0).sqrt()
    )
    return statistic
