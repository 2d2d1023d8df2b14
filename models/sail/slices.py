"""Section 3.3: ties each slice to its subskill, by the metric loss, the drills and counterfactual swaps.

A latent vector is [z, u, h]: the K slices, the part of each that trials do not show, and P habits. A person's
features are `loadings @ (z - u) + h`. Drills share no habit or noise with trials, and observe z itself.
Training calls `learn_slices` once it knows each person's features. In any cohort some habit goes with some
subskill by chance, so the loadings are shrunk toward the regression within a person, where habits are fixed.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from models.cohort import Cohort
from models.sail.features import MIN_PEOPLE
from models.sail.statistics import ITERATIONS, TINY, BayesianFit, average, group_means, regress, winsorised
from models.sail.variance import PRIOR_ROWS, Variance, with_forecast

PLAUSIBLE = 7.0
"""Standard deviations from the cohort's mean within which a result is used."""
NOISE = 0.3
"""The share of a drill's variance that is taken for noise, until the cohort shows otherwise."""
BIAS = 0.25
"""The share of that noise which repeating the drill does not remove."""


@dataclass(frozen=True)
class Drills:
    centre: Tensor  # [M], NaN for a metric that the cohort has no values of
    spread: Tensor  # [M]
    loadings: Tensor  # [M, L]
    noise: Tensor  # [M]

    @staticmethod
    def norms(cohort: Cohort) -> tuple["Drills", Tensor]:
        """Return the drills' norms, with no loadings yet, and the standardised results [U, M].

        Results far from the cohort's are taken for typos and left out.
        """
        people, results = cohort.weights(), cohort.drills
        results = results.where(results == winsorised(results), torch.nan)
        centre = average(results, people)
        spread = average((results - centre) ** 2, people).sqrt()
        enough = (people @ (~results.isnan()).double() > MIN_PEOPLE - 1) & (spread > 1e-6 * centre.abs())
        centre = centre.where(enough, torch.nan)
        return Drills(centre, spread, torch.zeros(len(centre), 0), torch.ones_like(centre)), (
            results - centre
        ) / spread

    def tied(self, loadings: Tensor, noise: Tensor) -> "Drills":
        return replace(self, loadings=loadings, noise=noise.clamp_min(0.02))

    def plausible(self) -> Tensor:
        """Return [2, M] the lowest and highest result that is used, or NaN for a metric that says nothing."""
        reach = PLAUSIBLE * self.spread.where(self.loadings.any(1), torch.nan)
        return torch.stack([self.centre - reach, self.centre + reach])

    def condition(
        self, results: Tensor, counts: Tensor, prior: Tensor, club: Tensor, shown: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the mean [U, L] and covariance of each period's latent vector, given its drill results.

        Clubs [U] that share no context are no random samples of one cohort. Their means differ as much as
        people do, with covariance `shown`, and only drills can tell by how much.
        """
        means, people = group_means(results, club, int(club.max()) + 1, torch.ones(len(club)))
        between = self.noise + (self.loadings @ prior * self.loadings).sum(1)
        centre = self._posterior(means, people / between, shown)[0][club]
        precision = ~results.isnan() / (self.noise * (BIAS + (1 - BIAS) / counts))
        mean, covariance = self._posterior(results - centre @ self.loadings.T, precision, prior)
        return centre + mean, covariance

    def _posterior(self, results: Tensor, precision: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        hessian = self.loadings.T @ (precision[..., None] * self.loadings)
        covariance = torch.linalg.solve(prior @ hessian + torch.eye(len(prior)), prior.expand_as(hessian))
        return (covariance @ (precision * results.nan_to_num() @ self.loadings)[..., None])[
            ..., 0
        ], covariance


def noise_of(results: Tensor, left: float, visible: bool) -> tuple[float, float]:
    """Return the noise of one drill and of a person's mean, given the variance `left` unexplained by trials.

    Drills of one subskill show their noise by disagreeing. Otherwise, what trials that show the subskill
    cannot predict is mostly noise.
    """
    taken = (~results.isnan()).sum(1)
    share = float((1 / taken[taken > 0]).mean())
    people = int(taken.count_nonzero()) if visible else 0
    guess = (people * min(0.9 * left / share, 2 * NOISE) + PRIOR_ROWS * NOISE) / (people + PRIOR_ROWS)
    disagreement = (results - results.nanmean(1, keepdim=True)).square().nansum()
    noise = float((disagreement + PRIOR_ROWS * guess) / ((taken - 1).clamp_min(0).sum() + PRIOR_ROWS))
    return noise, min(noise * share, 0.9 * left)


MIN_COMPONENTS = 3
"""The fewest components of habits from which the prior's scale can be estimated."""
TAIL = 8.0
"""Degrees of freedom of the Student prior on how far loadings lie from those within a person."""


@dataclass(frozen=True)
class People:
    """What trials alone show of each period."""

    features: Tensor  # [U, P]
    error: Tensor  # [P, P], their mean posterior covariance
    weights: Tensor  # [U]
    repeats: int  # trials beyond each period's first in a context

    @cached_property
    def covariance(self) -> Tensor:
        centred = self.features - average(self.features, self.weights)
        return centred.T @ (self.weights[:, None] * centred) / self.weights.sum() + self.error


def learn_loadings(
    people: People, variance: Variance, weights: Tensor, visible: Tensor, own: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the loadings [P, K], their error [K, K] for performance, and the habits' covariance.

    `weights` [K, P] read the slices from features.
    """
    means, axes, errors = _posterior(people, variance.trial, weights[visible])
    by_slice = axes * errors.diagonal(dim1=1, dim2=2).T[:, None] @ axes.T
    to_all = torch.eye(len(weights), dtype=torch.float64)[visible]
    loadings = _swapped(means.T, by_slice, (own.any(0) & ~own)[visible]).T @ to_all
    habits = _left(variance.person, loadings, weights) + torch.eye(len(loadings)) / 1000
    worth = to_all.T @ torch.tensordot(axes[0] ** 2, errors, dims=1) @ to_all
    return loadings, worth, with_forecast(habits, variance.forecast)


def _posterior(people: People, trial: Tensor, read: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the loadings' posterior means [P, K], and their error's axes [P, J] and covariances [J, K, K].

    The regression between people errs along the principal components of their habits. A subskill is a little
    better on one trial and worse on the next, while a habit stays put, so the prior is the regression within
    a person. Only the components that this many people and repeats can show are evidence of how far to
    believe it: along the others, the two agree for want of data.
    """
    (between, gram), (within, _) = _regression(people.covariance, read), _regression(trial, read)
    spare, free = max(float(people.weights.sum()) - len(read) - 1, 1), len(trial) - len(read)
    sizes, vectors = (part.flip(-1) for part in torch.linalg.eigh(_left(people.covariance, between, read)))
    sizes, noise, gram = sizes.clamp_min(1e-6).sqrt(), _left(trial, within, read), gram * spare

    def joint_diagonalise(count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Whiten by the between-person covariance, then diagonalise the within-person covariance."""
        whitening = (vectors / sizes).T[:count]
        variation, turn = torch.linalg.eigh(whitening @ noise @ whitening.T)
        apart = turn.T @ whitening @ (between - within)
        return (vectors * sizes)[:, :count] @ turn, apart, variation.clamp_min(1e-4)[:, None]

    shown = min(int(min(spare, people.repeats) * 2 / 3), free)
    axes, apart, variation = joint_diagonalise(free)
    if shown < MIN_COMPONENTS:
        return between, axes, torch.linalg.inv(gram).expand(free, -1, -1)
    _, _, scale = shrunk_estimates(*joint_diagonalise(shown)[1:], gram)
    believed, errors, _ = shrunk_estimates(apart, variation, gram, scale)
    return between + axes @ (believed - apart), axes, errors


def shrunk_estimates(
    estimates: Tensor, variation: Tensor, gram: Tensor, given: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Shrink `estimates` [J, K] with precision `gram`, under a prior of `variation` times a scale.

    Unless it is `given`, that scale [K] is estimated. Its own prior is flat, as in James and Stein's J - 2,
    or a few estimates that are small by chance would make it 0.
    """
    prior, count = variation.expand_as(estimates), len(estimates)
    for _ in range(4 * ITERATIONS if given is None else ITERATIONS):
        errors = torch.linalg.inv(gram + (1 / prior).diag_embed())
        means = (errors @ (estimates @ gram)[..., None])[..., 0]
        squares = means**2 + errors.diagonal(dim1=1, dim2=2)
        found = count / (count - 2) * (squares / prior).sum(0) / (variation / prior).sum(0)
        scale = found if given is None else given
        prior = (TAIL * scale * variation + squares) / (TAIL + 1)
    return means, errors, scale


def _swapped(means: Tensor, errors: Tensor, others: Tensor) -> Tensor:
    """Return the loadings [K, P] under the swap loss, which holds the `others` [K, P] near zero.

    Over all pairs of people the swap loss is a quadratic penalty on those loadings, so no donor need be
    drawn. It gives way as far as they are larger than their errors explain.
    """
    squares, chance = (part[others].mean() for part in (means**2, errors.diagonal(dim1=1, dim2=2)))
    spill = (squares - chance).maximum(chance / others.sum()).nan_to_num() + 1e-6
    system = errors * (others[:, None] & others[..., None]) + spill * torch.eye(means.shape[1])
    moved: Tensor = errors @ torch.linalg.solve(system, (means * others)[..., None])
    return means - moved[..., 0]


def _regression(covariance: Tensor, read: Tensor) -> tuple[Tensor, Tensor]:
    """Return the slopes [P, K] of features on the slices `read` [K, P] from them, and their covariance."""
    gram = read @ covariance @ read.T + 1e-6 * torch.eye(len(read))
    return torch.linalg.solve(gram, read @ covariance).T, gram


def _left(covariance: Tensor, slopes: Tensor, read: Tensor) -> Tensor:
    away = torch.eye(len(covariance)) - slopes @ read
    return away @ covariance @ away.T


MIN_REPEATABILITY = 0.1
"""The share of a metric's variance that must be the person's own for it to show a subskill."""
VALIDITY = 0.9
"""The most of a subskill's variance that trial metrics are taken to show, until drills say otherwise."""
TRACE = 2.5
"""Standard errors by which trials must predict a subskill's drills, beyond what the other subskills do."""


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
        """[P, L] The matrix that takes a latent vector to its features."""
        _, shown, habits = self.parts
        return self.loadings @ shown + habits


def learn_slices(
    people: People, variance: Variance, own: Tensor, drills: Drills, results: Tensor, drilled: Tensor
) -> tuple[Slices, Drills]:
    """Estimate the slices and the drills' loadings from people's features and standardised `results`.

    `own` [K, P] and `drilled` [K, M] mark each subskill's features and drills.
    """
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
    """Return the weights [P] of a subskill's composite metric, and the share of the subskill that it shows.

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


def _read(people: People, target: Tensor, composites: Tensor, k: int, own: Tensor) -> BayesianFit:
    """Regress a subskill's drill results on the features, with its own metrics as the prior.

    Other subskills' composites come next, as their share in its metrics must be taken out.
    """
    inputs = torch.cat([composites, torch.eye(len(own))])
    kinds = torch.cat([(torch.arange(len(composites)) != k).long(), 3 - own.long()])
    scales = torch.tensor([0.3, 0.15, 0.05, 0.05], dtype=torch.float64)[kinds]
    start = 2 / 3 * composites[k]
    guess = people.features @ start
    fit = regress(people.features @ inputs.T, target - guess, people.weights, kinds, scales)
    return BayesianFit(start + fit.weights @ inputs, fit.held_out + guess, fit.residual, fit.error)


def _inferred(people: People, target: Tensor, visible: Tensor) -> BayesianFit:
    """Regress the drill results of a subskill that leaves no trace in trials on the subskills that do."""
    inputs = torch.cat([visible, visible.sum(0, keepdim=True)])
    kinds = (torch.arange(len(inputs)) == len(visible)).long()
    fit = regress(
        people.features @ inputs.T, target, people.weights, kinds, torch.full((len(kinds),), 0.1).double()
    )
    return BayesianFit(fit.weights @ inputs, fit.held_out, fit.residual, fit.error)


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
