"""The generative model of features and drills, and the objective that training minimises (section 3.3).

For person i, with K slices z, on trial t:

    z[i]           ~ N(0, correlation)
    form[i, t]     ~ N(0, form's covariance)                 a subskill is a little better on some trials
    features[i, t] = loadings (z[i] + form[i, t]) + habit[i] + noise[i, t]
    drills[i]      = drill loadings z[i] + drill noise

The objective is minus the log marginal likelihood, with slices, form, habits and noise integrated out, plus
the penalties that the parameters' priors give:

    metric_loss + drill_loss       -log p(metrics, drills)   the paper's metric loss
    + swap_loss + prior_loss       -log p(parameters)
    + trajectory_loss              -log p(shapes' regressions | slices)

`learn_slices` minimises the first four terms together, and then the last with the slices held still. Shapes
outnumber metrics, and if they could move the slices they would turn each into one of the largest habits.
Training gives it each person's features net of contexts and conditions, and gets `Slices` and `Drills` back.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from typing import NamedTuple

import scipy
import torch
from torch import Tensor

from models.cohort import Cohort
from models.sail.features import MIN_PEOPLE, TINY, BayesianFit, average, group_means, regress, winsorised
from models.sail.variance import Variance, with_forecast

UNCORRELATED_WEIGHT = 60.0
"""The weight, in people, of the prior that habits and noise are uncorrelated between metrics."""
SWAP, SWAP_TAIL = 0.14, 3.0
"""The scale and degrees of freedom of the Student prior on a slice's effect on another subskill's metric."""
PRIORS = {  # each normal prior's mean and standard deviation, for standardised metrics and drills
    "performance loading": (0.0, 0.5),
    "performance loading, about the mean of them all": (0.0, 0.2),
    "loading on a metric of its own": (0.87, 0.08),
    "correlation, about the mean of them all": (0.0, 0.1),
    "log habit": (log(0.15) / 2, 0.3),
    "log noise, over the trials' spread": (log(0.5) / 2, 0.5),
    "log form, about the mean of them all": (0.0, 1.0),
    "spill": (0.0, 0.5),
    "log drill noise": (log(0.3) / 2, 0.3),
}
FLOOR = 0.005
"""The least variance of any residual, which keeps every covariance invertible."""


class Parameters(NamedTuple):
    """The free parameters of the factor model, over which training minimises the objective.

    The Q indicators are performance and the subskills' metrics, and there are R drills.
    """

    loadings: Tensor  # [Q, K]
    root: Tensor  # [K, K], the Cholesky factor of the slices' correlation, once its rows are normalised
    log_form: Tensor  # [K], the log standard deviation of each subskill's variation between trials
    common_form: Tensor  # [], the loading of that variation on one factor that all subskills share
    log_residual: Tensor  # [2, Q], the log standard deviations of habits and of noise
    spill: Tensor  # [2, Q], how far each metric's habit and noise also move performance
    drill_loadings: Tensor  # [R]
    log_drill_noise: Tensor  # [R]


@dataclass(frozen=True)
class CohortSums:
    """The cohort's sufficient statistics, which are all the data that the objective reads.

    The Q indicators (performance and the subskills' metrics) are in standard deviations between people.
    """

    scatter: Tensor  # [2, Q, Q], the indicators' covariance between people, and between one person's trials
    freedom: Tensor  # [2], the degrees of freedom of each
    # People form G groups by which of the R drills they took. `products` includes their means' uncertainty.
    taken: Tensor  # [G, R], 1 for a drill that the group took
    takers: Tensor  # [G], how many people it has
    products: Tensor  # [G, R + Q, R + Q], the summed products of their standardised results and their means
    own: Tensor  # [Q, K], marks each subskill's indicators
    drilled: Tensor  # [R, K], marks each subskill's drills


class Implied(NamedTuple):
    """The loadings and covariances that the factor model implies for one value of its `Parameters`."""

    loadings: Tensor  # [Q, K]
    correlation: Tensor  # [K, K]
    # [2, Q, Q], the indicators' covariance between people, and between one person's trials
    covariance: Tensor
    reading: Tensor  # [K, Q], the regression weights from a person's mean indicators to their slices
    doubt: Tensor  # [K, K], the posterior covariance of the slices, given those means


def implied(parameters: Parameters, sums: CohortSums) -> Implied:
    """Return the loadings and covariances of the indicators that the factor model implies for `parameters`.

    The slice of a subskill that has no indicator of its own gets zero loadings.
    """
    visible, one = sums.own.any(0), torch.eye(len(sums.own), dtype=torch.float64)
    loadings = _positive(parameters.loadings).where(sums.own, parameters.loadings) * visible
    root = torch.nn.functional.normalize(parameters.root.tril())
    correlation, spread = root @ root.T, parameters.log_form.exp()
    form = (torch.eye(len(root)) + parameters.common_form**2) * spread.outer(spread)
    spill = one[:, :1] * (parameters.spill * (1 - one[0]))[:, None]  # in performance's row alone
    residual = (one + spill) * parameters.log_residual.exp()[:, None]
    covariance = (
        loadings @ torch.stack([correlation, form]) @ loadings.T + residual @ residual.mT + FLOOR * one
    )
    shared = loadings @ correlation
    reading = torch.linalg.solve(covariance[0], shared).T
    return Implied(loadings, correlation, covariance, reading, correlation - reading @ shared)


def metric_loss(model: Implied, sums: CohortSums) -> Tensor:
    """Return the negative log likelihood of the indicators' covariances between people and within people.

    Each true covariance has an inverse Wishart prior about the model's, and is integrated out. So a residual
    correlation between two metrics costs little, and thousands of trials cannot outweigh the few people.
    """
    prior, freedom = UNCORRELATED_WEIGHT * model.covariance, sums.freedom
    before, after = torch.stack([prior, prior + freedom[:, None, None] * sums.scatter]).logdet() / 2
    degrees = UNCORRELATED_WEIGHT + len(sums.own) + 1
    loss: Tensor = ((degrees + freedom) * after - degrees * before).sum()
    return loss


def drill_loss(parameters: Parameters, model: Implied, sums: CohortSums) -> Tensor:
    """Return -log p(drill results | indicators). Drills share no habit or noise with trials."""
    loadings = _positive(parameters.drill_loadings)[:, None] * sums.drilled
    covariance = loadings @ model.doubt @ loadings.T + ((2 * parameters.log_drill_noise).exp() + FLOOR).diag()
    one, both = torch.eye(len(loadings)), sums.taken[:, None] * sums.taken[..., None]
    to_residuals = torch.cat([one, -loadings @ model.reading], dim=1)
    squares = to_residuals @ sums.products @ to_residuals.T * both
    return _normal_loss(squares, covariance.where(both > 0, one), sums.takers)


def swap_loss(model: Implied, sums: CohortSums) -> Tensor:
    """Return the Student-t penalty on each slice's loadings on the metrics of other subskills.

    It stands for the paper's swap loss: in a linear model, the mean effect of swapping a slice over all
    donors depends on the loadings alone. The tails are heavy because most such loadings are near 0 and a few
    are real, as when gaze limits the grip that a driver uses.
    """
    others = sums.own.any(1, keepdim=True) & ~sums.own
    return (SWAP_TAIL + 1) / 2 * ((model.loadings[others] / SWAP) ** 2 / SWAP_TAIL).log1p().sum()


def prior_loss(parameters: Parameters, model: Implied, sums: CohortSums) -> Tensor:
    """Return the negative log density of the normal priors in `PRIORS`, up to a constant.

    The terms below are in the same order as `PRIORS`.
    """
    metrics, below = sums.own.any(1), torch.ones_like(model.correlation).tril(-1).bool()
    habit, noise = parameters.log_residual[:, metrics]
    correlations, form = model.correlation[below], parameters.log_form
    on_performance = model.loadings[0, sums.own.any(0)]
    terms = (
        on_performance,
        on_performance - on_performance.mean(),
        model.loadings[sums.own],
        correlations - correlations.mean(),
        habit,
        noise - sums.scatter[1].diagonal()[metrics].log() / 2,
        form - form.mean(),
        parameters.spill.flatten(),
        parameters.log_drill_noise,
    )
    pairs = zip(terms, PRIORS.values(), strict=True)
    return torch.cat([(term - mean) / deviation for term, (mean, deviation) in pairs]).square().sum() / 2


def objective(parameters: Parameters, sums: CohortSums) -> Tensor:
    """Return the loss that training minimises to find the slices: metric, drill, swap and prior terms."""
    model = implied(parameters, sums)
    loss = metric_loss(model, sums) + swap_loss(model, sums) + prior_loss(parameters, model, sums)
    return loss + drill_loss(parameters, model, sums) if len(sums.takers) else loss


def trajectory_loss(log_scales: Tensor, apart: Tensor, variation: Tensor, error: Tensor) -> Tensor:
    """Return the negative log marginal likelihood of the scales that shrink the shapes' loadings.

    The loadings on the K slices are estimated twice, along each of J components of the habits. The regression
    between people has the sampling covariance `error` [K, K], because some habit goes with some subskill by
    chance. The regression within people is free of that error, because habits are constant, and serves as the
    prior mean. Trial noise biases it, with a variance of `variation` [J, 1] times each slice's scale.

    `apart` [J, K] is the difference between the two estimates. The scales have a flat prior, as in James and
    Stein's J - 2, because otherwise a few differences that are small by chance would make them 0.
    """
    covariance = error + (variation * log_scales.exp()).diag_embed()
    return _normal_loss(apart[:, None] * apart[..., None], covariance, 1.0) - log_scales.sum()


def _positive(loadings: Tensor) -> Tensor:
    """Return loadings made positive by a softplus, because the spec says which way each metric is better."""
    return torch.nn.functional.softplus(loadings, beta=10)


def _normal_loss(squares: Tensor, covariance: Tensor, count: Tensor | float) -> Tensor:
    """Return the negative log likelihood, up to a constant, of groups of zero-mean normal vectors.

    Each group has `count` vectors, whose outer products sum to `squares`.
    """
    distance = (torch.linalg.inv(covariance) * squares).sum()
    loss: Tensor = (distance + (count * covariance.logdet()).sum()) / 2
    return loss


MAX_STEPS, TOLERANCE, LIMIT = 60, 0.1, 40.0
"""L-BFGS's most iterations, the gradient at which it stops, and how far it may move a parameter.

The last two measure each parameter in its standard errors.
"""
STANDARD_ERRORS = (0.06, 0.15, 0.2, 0.25, 0.2, 0.2, 0.1, 0.13)
"""The rough standard error of each field of `Parameters`. These only precondition the optimiser."""


def minimise(loss: Callable[..., Tensor], start: Sequence[Tensor], errors: Sequence[float]) -> list[Tensor]:
    """Return the tensors that minimise `loss`, found by L-BFGS from `start`.

    `errors` holds a rough standard error for each tensor, by which the optimiser's steps are scaled.
    """
    origin, sizes = torch.cat([part.flatten() for part in start]), [part.numel() for part in start]
    unit = origin.new_tensor(errors).repeat_interleave(torch.tensor(sizes))

    def parts(point: Tensor) -> list[Tensor]:
        return [new.view_as(old) for new, old in zip(point.split(sizes), start, strict=True)]

    def with_gradient(steps: Sequence[float]) -> tuple[float, object]:
        point = (origin + unit * torch.as_tensor(steps)).requires_grad_()
        value = loss(*parts(point))
        return value.item(), (unit * torch.autograd.grad(value, point)[0]).cpu().numpy()

    bounds, options = scipy.optimize.Bounds(-LIMIT, LIMIT), {"maxiter": MAX_STEPS, "gtol": TOLERANCE}
    with torch.inference_mode(False), torch.enable_grad():
        found = scipy.optimize.minimize(
            with_gradient, [0.0] * len(origin), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
    return parts(origin + unit * torch.as_tensor(found.x))


PLAUSIBLE = 7.0
"""A drill result further than this many standard deviations from the cohort's mean is ignored."""
BIAS = 0.25
"""The share of a drill's error variance that is the person's own bias, which repeating it does not remove."""


@dataclass(frozen=True)
class Drills:
    """The measurement model of drills: standardised result = `loadings` @ latent vector + noise."""

    centre: Tensor  # [M], NaN for a metric that the cohort has no values of
    spread: Tensor  # [M]
    loadings: Tensor  # [M, L]
    noise: Tensor  # [M]

    @staticmethod
    def norms(cohort: Cohort) -> tuple["Drills", Tensor]:
        """Return a `Drills` with only the cohort's means and spreads, and the standardised results [U, M].

        Results far from the cohort's are taken for typos and left out.
        """
        people, results = cohort.weights(), cohort.drills
        results = results.where(results == winsorised(results), torch.nan)
        centre = average(results, people)
        spread = average((results - centre) ** 2, people).sqrt()
        enough = (people @ (~results.isnan()).double() > MIN_PEOPLE - 1) & (spread > 1e-6 * centre.abs())
        centre = centre.where(enough, torch.nan)
        norms = Drills(centre, spread, torch.zeros(len(centre), 0), torch.ones_like(centre))
        return norms, (results - centre) / spread

    def plausible(self) -> Tensor:
        """Return the lowest and highest drill result [2, M] that a fit uses, or NaN for an unused metric."""
        reach = PLAUSIBLE * self.spread.where(self.loadings.any(1), torch.nan)
        return torch.stack([self.centre - reach, self.centre + reach])

    def condition(
        self, results: Tensor, counts: Tensor, prior: Tensor, club: Tensor, shown: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the posterior mean [U, L] and covariance of each period's latent vector, given its drills.

        `club` [U] labels the sets of people who are linked by shared contexts. Clubs may differ in skill, so
        each club's mean is first estimated from its drill results, with the prior covariance `shown`.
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
        weighted = precision * results.nan_to_num() @ self.loadings
        return (covariance @ weighted[..., None])[..., 0], covariance


@dataclass(frozen=True)
class People:
    """Each period's true mean features, estimated from trials alone, net of contexts and conditions."""

    features: Tensor  # [U, P]
    error: Tensor  # [P, P], the mean posterior covariance of those estimates
    weights: Tensor  # [U]
    repeats: int  # trials beyond each period's first in a context

    @cached_property
    def covariance(self) -> Tensor:
        centred = self.features - average(self.features, self.weights)
        return centred.T @ (self.weights[:, None] * centred) / self.weights.sum() + self.error


@dataclass(frozen=True)
class Slices:
    """The factor model's stored parameters: the prior of a latent vector [z, u, h], and its loadings.

    z is the K slices, u is the part of each slice that only drills show, and h is the P habits. A person's
    features are `loadings @ (z - u) + h`, and drills observe z itself.
    """

    shown: Tensor  # [K, K], the covariance of z - u
    unshown: Tensor  # [K], the variance of u
    misread: Tensor  # [K], each slice's posterior variance given the metrics, which widens a gain's interval
    habits: Tensor  # [P, P]
    loadings: Tensor  # [P, K]
    worth: Tensor  # [K, K], the error covariance of performance's loadings on the slices
    measured: Tensor  # [K], true if the cohort has a metric or a drill for the subskill
    visible: Tensor  # [K], true if trials carry information on the subskill beyond the other subskills
    shown_by: Tensor  # [K, P], marks the metrics that are repeatable enough to measure each subskill

    @cached_property
    def prior(self) -> Tensor:
        both: Tensor = torch.block_diag(self.shown, self.unshown.diag(), self.habits)
        count = len(self.shown)
        both[:count] += both[count : 2 * count]
        both[:, :count] += both[:, count : 2 * count]
        return both

    @cached_property
    def shown_prior(self) -> Tensor:
        """The prior covariance of the part of the slices that trials show (z - u), padded to a matrix [L, L].

        It fills the block of the slices z, and the rest of the matrix is zero.
        """
        z = self.parts[0]
        return z.T @ self.shown @ z

    @cached_property
    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        """The three matrices that extract z [K, L], z - u [K, L] and h [P, L] from a latent vector."""
        count = len(self.shown)
        z, u, h = torch.eye(len(self.prior), dtype=torch.float64).tensor_split([count, 2 * count])
        return z, z - u, h

    @cached_property
    def improvement(self) -> Tensor:
        """The expected change [L] in the latent vector for one unit more of standardised performance."""
        toward = self.prior @ self.features[0]
        return toward / (self.features[0] @ toward)

    @cached_property
    def features(self) -> Tensor:
        """The matrix [P, L] that maps a latent vector to its expected features."""
        _, shown, habits = self.parts
        return self.loadings @ shown + habits


MIN_REPEATABILITY = 0.1
"""The share of a metric's variance that must lie between people for it to measure a subskill."""
MIN_PARTIAL_Z = 2.5
"""The z statistic above which a regression of a subskill's drills on the features becomes an indicator.

The statistic tests what the regression predicts beyond the subskills' mean metrics.
"""
MIN_COMPONENTS = 3
"""The fewest components of habits from which the scales of `trajectory_loss` can be estimated."""


def learn_slices(
    people: People, variance: Variance, own: Tensor, drills: Drills, results: Tensor, drilled: Tensor
) -> tuple[Slices, Drills]:
    """Fit the factor model by minimising the objective, and return its `Slices` and the drills' loadings.

    `results` [U, M] are the standardised drill results. `own` [K, P] and `drilled` [K, M] mark each
    subskill's features and drills.
    """
    total = (variance.person + variance.context + variance.trial).diagonal()
    shown_by = own & (variance.person.diagonal() / total > MIN_REPEATABILITY)
    # A subskill with no such metric may use one that is repeatable only within each context.
    locally = (variance.person + variance.context).diagonal() / total > 2 * MIN_REPEATABILITY
    shown_by |= own & locally & ~shown_by.any(1, keepdim=True)
    indicators, means, marks = _indicators(people, shown_by, results, drilled)
    visible, taken = marks.any(0), drilled.any(0)
    known = visible | drilled.any(1)
    sums = _cohort_sums(
        people, variance, indicators, means, results[:, taken], marks[:, known], drilled[known][:, taken].T
    )
    found = minimise(lambda *parts: objective(Parameters(*parts), sums), _start(sums), STANDARD_ERRORS)
    parameters = Parameters(*found)
    model, seen = implied(parameters, sums), visible[known]

    owned, direct = marks.any(1), model.loadings[:, seen]
    scores, covariance = _bartlett(direct[owned], model.covariance[:, owned][..., owned])
    # z - u is the slice's Bartlett score, shrunk by that score's reliability. The remainder is u.
    every = torch.eye(len(own), dtype=torch.float64)
    to_all, from_known, reliability = every[visible], every[known], 1 / covariance.diagonal()
    read, form = reliability[:, None] * scores @ indicators[owned]
    loadings, loading_error = _shape_loadings(people, variance.trial, read, form)
    (metrics,) = shown_by.any(0).index_fill(0, torch.tensor(0), True).nonzero(as_tuple=True)
    direct = (direct / reliability).where(owned[:, None], direct)[: len(metrics)]
    loadings[metrics] = direct / indicators[: len(metrics), metrics].diagonal()[:, None]
    habits = _residual_covariance(variance.person, loadings, read) + torch.eye(len(loadings)) / 1000
    shown = from_known.T @ model.correlation @ from_known + (~known).double().diag()
    shown[visible[:, None] & visible] = covariance.flatten()
    share = 1 - (1 - reliability) @ to_all

    slices = Slices(
        shown=shown * share.outer(share),
        unshown=1 - share + FLOOR,
        misread=model.doubt.diagonal() @ from_known,
        habits=with_forecast(habits, variance.forecast),
        loadings=loadings @ to_all,
        worth=to_all.T @ loading_error @ to_all,
        measured=own.any(1) | drilled.any(1),
        visible=visible,
        shown_by=shown_by,
    )
    sizes, noise = torch.zeros_like(drills.noise), torch.ones_like(drills.noise)
    sizes[taken] = _positive(parameters.drill_loadings)
    noise[taken] = (2 * parameters.log_drill_noise).exp() + FLOOR
    return slices, replace(drills, loadings=drilled.T * sizes[:, None] @ slices.parts[0], noise=noise)


def _indicators(people: People, shown_by: Tensor, results: Tensor, drilled: Tensor) -> tuple[Tensor, ...]:
    """Choose the Q indicators, which are the observed variables of the factor model.

    The result is their weights [Q, P] on the features, each period's values [U, Q], and a mask [Q, K] of the
    subskill that each measures. The indicators are performance, the repeatable metrics, and any regression of
    a subskill's drills on the features that predicts more than the metrics do. A person's value of such a
    regression is a leave-one-out prediction.
    """
    chosen = shown_by.any(0).index_fill(0, torch.tensor(0), True)
    weights, marks = torch.eye(len(chosen), dtype=torch.float64)[chosen], shown_by[:, chosen].T
    centred = people.features - average(people.features, people.weights)
    means, composites = centred @ weights.T, _standardised(shown_by.double(), people.covariance)
    targets = torch.stack([results[:, row].nanmean(1) for row in drilled], dim=1)  # [U, K]
    readings = {
        k: _regress_drills(people, targets[:, k], composites) for k in drilled.any(1).nonzero()[:, 0].tolist()
    }
    controls = torch.where(shown_by.any(1), centred @ composites.T, targets)
    for k in sorted(readings, key=lambda k: readings[k].residual):
        reading, others = readings[k], (torch.arange(len(drilled)) != k) | shown_by.any(1)
        if _partial_z(targets[:, k], reading.held_out, controls[:, others], people.weights) > MIN_PARTIAL_Z:
            controls[:, k] = centred @ reading.weights
            weights = torch.cat([weights, reading.weights[None]])
            predicted = reading.held_out.where(targets[:, k].isfinite(), controls[:, k])
            means = torch.cat([means, predicted[:, None]], dim=1)
            marks = torch.cat([marks, (torch.arange(len(drilled)) == k)[None]])
    scale = (weights @ people.covariance * weights).sum(1).clamp_min(TINY).rsqrt()
    return weights * scale[:, None], means * scale, marks


def _standardised(weights: Tensor, covariance: Tensor) -> Tensor:
    """Rescale each row of `weights` so that it sums standardised features into a composite of variance 1."""
    weights = weights * covariance.diagonal().rsqrt()
    return weights * (weights @ covariance * weights).sum(1, keepdim=True).clamp_min(TINY).rsqrt()


def _regress_drills(people: People, target: Tensor, composites: Tensor) -> BayesianFit:
    """Regress a subskill's drill results on the subskills' composite metrics and on every feature."""
    inputs = torch.cat([composites, torch.eye(composites.shape[1])])
    kinds = (torch.arange(len(inputs)) >= len(composites)).long()
    scales = torch.tensor([0.3, 0.05], dtype=torch.float64)[kinds]
    fit = regress(people.features @ inputs.T, target, people.weights, kinds, scales)
    return replace(fit, weights=fit.weights @ inputs)


@torch.inference_mode(False)  # so that autograd may keep the tensors
def _cohort_sums(
    people: People,
    variance: Variance,
    indicators: Tensor,
    means: Tensor,
    results: Tensor,
    own: Tensor,
    drilled: Tensor,
) -> CohortSums:
    """Return the cohort's sufficient statistics for the objective.

    `means` [U, Q] and `results` [U, R] are each period's indicators and standardised drill results.
    """
    seen = ~results.isnan()
    patterns = sorted({tuple(row) for row in seen.tolist() if any(row)})
    taken = means.new_tensor(patterns).view(len(patterns), len(drilled))
    members = (seen == taken[:, None]).all(2) * people.weights  # [G, U]
    values, takers = torch.cat([results.nan_to_num(), means], dim=1), members.sum(1)
    error = torch.nn.functional.pad(indicators @ people.error @ indicators.T, (len(drilled), 0) * 2)
    return CohortSums(
        scatter=indicators @ torch.stack([people.covariance, variance.trial]) @ indicators.T,
        freedom=means.new_tensor([float(people.weights.sum()) - 1, people.repeats]),
        taken=taken,
        takers=takers,
        products=values.T * members[:, None] @ values + takers[:, None, None] * error,
        own=own.clone(),
        drilled=drilled.double(),
    )


def _start(sums: CohortSums) -> Parameters:
    """Return the optimiser's initial parameters, at which each slice is the mean of its own indicators."""
    (between, within), own = sums.scatter, sums.own
    composites = _standardised(own.T.double(), between)
    correlation = (0.8 * composites @ between @ composites.T).fill_diagonal_(1)
    loadings = 0.9 * between @ composites.T * own
    loadings[0] = 0.9 * torch.linalg.solve(correlation, composites @ between[0])
    left = torch.stack([1 - (loadings @ correlation * loadings).sum(1), within.diagonal() / 2])
    form = (composites @ within * composites).sum(1).clamp_min(0.05) / 2
    drills = between.new_ones(len(sums.drilled))
    return Parameters(
        loadings=loadings,
        root=torch.linalg.cholesky(correlation),
        log_form=form.log() / 2,
        common_form=between.new_tensor(0.3),
        log_residual=left.clamp_min(0.1).log() / 2,
        spill=torch.zeros_like(left),
        drill_loadings=0.8 * drills,
        log_drill_noise=PRIORS["log drill noise"][0] * drills,
    )


def _bartlett(loadings: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weights [2, K, Q] of Bartlett's factor scores, and the between-person scores' covariance.

    The first weights score the slices between people, and the second score their variation between trials.
    Each score is its own slice plus an error, and no other slice moves it. The caller leaves performance out
    of the indicators, unless it is a subskill's own metric, because it would hide diminishing returns.
    """
    weighted = torch.linalg.solve(covariance, loadings.expand(2, -1, -1)).mT
    spread = torch.linalg.inv(weighted @ loadings)
    return spread @ weighted, spread[0]


def _shape_loadings(people: People, trial: Tensor, read: Tensor, form: Tensor) -> tuple[Tensor, Tensor]:
    """Return every feature's loadings [P, K] on the slices, and the error covariance [K, K] of performance's.

    The regression between people is shrunk toward the regression within people, by scales that minimise
    `trajectory_loss`. `read` and `form` [K, P] are the factor score weights at those two levels. The scales
    are estimated only from as many components as the people and repeats can support, because along the others
    the two regressions agree for lack of data.
    """
    (between, gram), (within, _) = _regression(people.covariance, read), _regression(trial, form)
    dof, free = max(float(people.weights.sum()) - len(read) - 1, 1), len(trial) - len(read)
    sizes, vectors = (
        part.flip(-1) for part in torch.linalg.eigh(_residual_covariance(people.covariance, between, read))
    )
    sizes, noise = sizes.clamp_min(1e-6).sqrt(), _residual_covariance(trial, within, form)
    error = torch.linalg.inv(gram * dof)

    def joint_diagonalise(count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Whiten by the between-person covariance, then diagonalise the within-person covariance.

        The result is the first `count` components' axes, and two arrays for `trajectory_loss`. `apart` is the
        difference, along each component, between the loadings estimated between people and within people.
        `variation` scales the bias that trial noise gives the latter.
        """
        whitening = (vectors / sizes).T[:count]
        variation, turn = torch.linalg.eigh(whitening @ noise @ whitening.T)
        apart = turn.T @ whitening @ (between - within)
        return (vectors * sizes)[:, :count] @ turn, apart, variation.clamp_min(1e-4)[:, None]

    shown = min(int(min(dof, people.repeats) * 2 / 3), free)
    axes, apart, variation = joint_diagonalise(free)
    if shown < MIN_COMPONENTS or not len(read):
        return between, axes[0].square().sum() * error
    with torch.inference_mode(False):
        given = [part.clone() for part in (*joint_diagonalise(shown)[1:], error)]
    start = (given[0].square().mean(0) / given[1].mean()).clamp_min(TINY).log()
    (log_scales,) = minimise(lambda scales: trajectory_loss(scales, *given), [start], [2 * shown**-0.5])
    errors = torch.linalg.inv(gram * dof + (1 / (variation * log_scales.exp())).diag_embed())
    shrunk = (errors @ (apart @ gram * dof)[..., None])[..., 0]
    return between + axes @ (shrunk - apart), torch.tensordot(axes[0] ** 2, errors, dims=1)


def _regression(covariance: Tensor, read: Tensor) -> tuple[Tensor, Tensor]:
    """Regress the features on their factor scores, and return the slopes [P, K] and the scores' covariance.

    `read` [K, P] holds the weights that compute the scores from the features.
    """
    gram = read @ covariance @ read.T + 1e-6 * torch.eye(len(read))
    return torch.linalg.solve(gram, read @ covariance).T, gram


def _residual_covariance(covariance: Tensor, slopes: Tensor, read: Tensor) -> Tensor:
    """Return the features' residual covariance after regression on the factor scores `read` [K, P]."""
    away = torch.eye(len(covariance)) - slopes @ read
    return away @ covariance @ away.T


def _partial_z(target: Tensor, predicted: Tensor, others: Tensor, weights: Tensor) -> Tensor:
    """Return Fisher's z statistic for the partial correlation of `target` and `predicted`, given `others`."""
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
