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
    + trajectory_loss              -log p(shapes | metrics)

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

ADHERENCE = 60.0
"""The weight, in people, of the belief that habits and noise are uncorrelated between metrics."""
SWAP, SWAP_TAIL = 0.14, 3.0
"""The scale and degrees of freedom of the Student prior on a slice's effect on another subskill's metric."""
PRIORS = {  # of a standardised metric or drill: the mean and standard deviation of a normal prior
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
    """What the objective is minimised over. Q indicators are performance and the subskills' metrics."""

    loadings: Tensor  # [Q, K]
    root: Tensor  # [K, K], whose normalised rows multiply to the slices' correlation
    log_form: Tensor  # [K], standard deviations
    common_form: Tensor  # [], how much of that all subskills share
    log_residual: Tensor  # [2, Q], standard deviations of habits and of noise
    spill: Tensor  # [2, Q], how far each metric's habit and noise also move performance
    drill_loadings: Tensor  # [R]
    log_drill_noise: Tensor  # [R]


@dataclass(frozen=True)
class CohortSums:
    """The cohort as the objective reads it. Indicators are in standard deviations between people."""

    scatter: Tensor  # [2, Q, Q], of people's means, and of their trials about those
    freedom: Tensor  # [2], the degrees of freedom of each
    # People are grouped by which of the R drills they took, and their means' errors are in the products.
    taken: Tensor  # [G, R], 1 for a drill that the group took
    takers: Tensor  # [G], how many people it has
    products: Tensor  # [G, R + Q, R + Q], the summed products of their standardised results and their means
    own: Tensor  # [Q, K], marks each subskill's indicators
    drilled: Tensor  # [R, K], and its drills


class Implied(NamedTuple):
    """The moments that the equations give for some parameters."""

    loadings: Tensor  # [Q, K]
    correlation: Tensor  # [K, K]
    covariance: Tensor  # [2, Q, Q], of people's true means, and of their trials about those
    reading: Tensor  # [K, Q], which takes a person's means to their expected slices
    doubt: Tensor  # [K, K], the covariance of the slices about that


def implied(parameters: Parameters, sums: CohortSums) -> Implied:
    """Return what the generative model says of the indicators. A slice with none of its own moves none."""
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
    """Return -log p(the indicators' scatter between people and within them).

    The true covariance is inverse Wishart about the model's, and is integrated out. So a habit that two
    metrics share costs little, and thousands of trials cannot outvote the people.
    """
    prior, freedom = ADHERENCE * model.covariance, sums.freedom
    before, after = torch.stack([prior, prior + freedom[:, None, None] * sums.scatter]).logdet() / 2
    degrees = ADHERENCE + len(sums.own) + 1
    loss: Tensor = ((degrees + freedom) * after - degrees * before).sum()
    return loss


def drill_loss(parameters: Parameters, model: Implied, sums: CohortSums) -> Tensor:
    """Return -log p(drill results | indicators). Drills share no habit or noise with trials."""
    loadings = _positive(parameters.drill_loadings)[:, None] * sums.drilled
    covariance = loadings @ model.doubt @ loadings.T + ((2 * parameters.log_drill_noise).exp() + FLOOR).diag()
    one, both = torch.eye(len(loadings)), sums.taken[:, None] * sums.taken[..., None]
    misses = torch.cat([one, -loadings @ model.reading], dim=1)
    squares = misses @ sums.products @ misses.T * both
    return _normal_loss(squares, covariance.where(both > 0, one), sums.takers)


def swap_loss(model: Implied, sums: CohortSums) -> Tensor:
    """Return the penalty on a swapped slice for moving another subskill's metrics.

    The model is linear, so the mean over all donors depends on the loadings alone. The penalty has heavy
    tails: most such loadings are near 0, and a few are real, as when gaze limits the grip that a driver uses.
    """
    others = sums.own.any(1, keepdim=True) & ~sums.own
    return (SWAP_TAIL + 1) / 2 * ((model.loadings[others] / SWAP) ** 2 / SWAP_TAIL).log1p().sum()


def prior_loss(parameters: Parameters, model: Implied, sums: CohortSums) -> Tensor:
    """Return -log p(the other parameters), whose terms are those of `PRIORS` in order."""
    metrics, below = sums.own.any(1), torch.ones_like(model.correlation).tril(-1).bool()
    habit, noise = parameters.log_residual[:, metrics]
    correlations, form = model.correlation[below], parameters.log_form
    worth = model.loadings[0, sums.own.any(0)]
    terms = (
        worth,
        worth - worth.mean(),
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
    """Return the sum of the terms that define the slices."""
    model = implied(parameters, sums)
    loss = metric_loss(model, sums) + swap_loss(model, sums) + prior_loss(parameters, model, sums)
    return loss + drill_loss(parameters, model, sums) if len(sums.takers) else loss


def trajectory_loss(log_scales: Tensor, apart: Tensor, variation: Tensor, error: Tensor) -> Tensor:
    """Return -log p(the shapes' regression between people), with their loadings integrated out.

    In any cohort some habit goes with some subskill by chance, so that regression has an `error` [K, K] along
    each of J components of the habits. Form varies from trial to trial while habits stay put, so the
    regression within people is free of that error, and is the loadings' prior. Noise biases it instead, with
    a variance of `variation` [J, 1] times each slice's scale. The two lie `apart` [J, K]. The scales have a
    flat prior, as in James and Stein's J - 2, or a few distances that are small by chance would make them 0.
    """
    covariance = error + (variation * log_scales.exp()).diag_embed()
    return _normal_loss(apart[:, None] * apart[..., None], covariance, 1.0) - log_scales.sum()


def _positive(loadings: Tensor) -> Tensor:
    """Keep loadings above 0, because the spec says which way a subskill's own metric is better."""
    return torch.nn.functional.softplus(loadings, beta=10)


def _normal_loss(squares: Tensor, covariance: Tensor, count: Tensor | float) -> Tensor:
    """Return minus the log density, less a constant, of groups of `count` vectors with summed `squares`."""
    distance = (torch.linalg.inv(covariance) * squares).sum()
    loss: Tensor = (distance + (count * covariance.logdet()).sum()) / 2
    return loss


MAX_STEPS, TOLERANCE, LIMIT = 60, 0.1, 40.0
"""In standard errors: the gradient at which L-BFGS stops, and how far it may move a parameter."""
STANDARD_ERRORS = (0.06, 0.15, 0.2, 0.25, 0.2, 0.2, 0.1, 0.13)
"""Roughly, of each of the `Parameters`. They only scale the search."""


def minimise(loss: Callable[..., Tensor], start: Sequence[Tensor], errors: Sequence[float]) -> list[Tensor]:
    """Return the tensors that minimise `loss`, by L-BFGS. `errors` are about the standard error of each."""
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
"""Standard deviations from the cohort's mean within which a result is used."""
BIAS = 0.25
"""The share of a drill's noise which repeating the drill does not remove."""


@dataclass(frozen=True)
class Drills:
    """The norms of drill results, and how each observes the latent vector."""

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
        norms = Drills(centre, spread, torch.zeros(len(centre), 0), torch.ones_like(centre))
        return norms, (results - centre) / spread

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
        pulls = precision * results.nan_to_num() @ self.loadings
        return (covariance @ pulls[..., None])[..., 0], covariance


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


@dataclass(frozen=True)
class Slices:
    """The prior of a latent vector [z, u, h]: K slices, the part of each that no trial shows, and P habits.

    A person's features are `loadings @ (z - u) + h`, and drills observe z itself.
    """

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


MIN_REPEATABILITY = 0.1
"""The share of a metric's variance that must be the person's own for it to show a subskill."""
TRACE = 2.5
"""Standard errors by which the features must predict a subskill's drills, beyond what the composites do."""
MIN_COMPONENTS = 3
"""The fewest components of habits from which the scales of `trajectory_loss` can be estimated."""


def learn_slices(
    people: People, variance: Variance, own: Tensor, drills: Drills, results: Tensor, drilled: Tensor
) -> tuple[Slices, Drills]:
    """Minimise the objective, given people's features and their standardised drill `results` [U, M].

    `own` [K, P] and `drilled` [K, M] mark each subskill's features and drills.
    """
    total = (variance.person + variance.context + variance.trial).diagonal()
    shown_by = own & (variance.person.diagonal() / total > MIN_REPEATABILITY)
    # Failing those, one that repeats within each context does, as pausing does within one kind of stroke.
    locally = (variance.person + variance.context).diagonal() / total > 2 * MIN_REPEATABILITY
    shown_by |= own & locally & ~shown_by.any(1, keepdim=True)
    indicators, means, marks = _indicators(people, shown_by, results, drilled)
    visible, taken = marks.any(0), drilled.any(0)
    known = visible | drilled.any(1)
    sums = _summed(
        people, variance, indicators, means, results[:, taken], marks[:, known], drilled[known][:, taken].T
    )
    found = minimise(lambda *parts: objective(Parameters(*parts), sums), _start(sums), STANDARD_ERRORS)
    parameters = Parameters(*found)
    model, seen = implied(parameters, sums), visible[known]

    owned, direct = marks.any(1), model.loadings[:, seen]
    scores, covariance = _bartlett(direct[owned], model.covariance[:, owned][..., owned])
    # What trials show of a slice is its score, shrunk by the score's reliability. The rest is unshown.
    every = torch.eye(len(own), dtype=torch.float64)
    to_all, from_known, reliability = every[visible], every[known], 1 / covariance.diagonal()
    read, form = reliability[:, None] * scores @ indicators[owned]
    loadings, worth = _shape_loadings(people, variance.trial, read, form)
    (metrics,) = shown_by.any(0).index_fill(0, torch.tensor(0), True).nonzero(as_tuple=True)
    direct = (direct / reliability).where(owned[:, None], direct)[: len(metrics)]
    loadings[metrics] = direct / indicators[: len(metrics), metrics].diagonal()[:, None]
    habits = _left(variance.person, loadings, read) + torch.eye(len(loadings)) / 1000
    shown = from_known.T @ model.correlation @ from_known + (~known).double().diag()
    shown[visible[:, None] & visible] = covariance.flatten()
    share = 1 - (1 - reliability) @ to_all

    slices = Slices(
        shown=shown * share.outer(share),
        unshown=1 - share + FLOOR,
        misread=model.doubt.diagonal() @ from_known,
        habits=with_forecast(habits, variance.forecast),
        loadings=loadings @ to_all,
        worth=to_all.T @ worth @ to_all,
        measured=own.any(1) | drilled.any(1),
        visible=visible,
        shown_by=shown_by,
    )
    sizes, noise = torch.zeros_like(drills.noise), torch.ones_like(drills.noise)
    sizes[taken] = _positive(parameters.drill_loadings)
    noise[taken] = (2 * parameters.log_drill_noise).exp() + FLOOR
    return slices, replace(drills, loadings=drilled.T * sizes[:, None] @ slices.parts[0], noise=noise)


def _indicators(people: People, shown_by: Tensor, results: Tensor, drilled: Tensor) -> tuple[Tensor, ...]:
    """Return the indicators' weights [Q, P] on the features, each period's values [U, Q], and marks [Q, K].

    They are performance, the metrics that repeat, and a regression of a subskill's drills on the features
    where that says more than the metrics do. Its value for a person leaves out their own result.
    """
    chosen = shown_by.any(0).index_fill(0, torch.tensor(0), True)
    weights, marks = torch.eye(len(chosen), dtype=torch.float64)[chosen], shown_by[:, chosen].T
    centred = people.features - average(people.features, people.weights)
    means, composites = centred @ weights.T, _standardised(shown_by.double(), people.covariance)
    targets = torch.stack([results[:, row].nanmean(1) for row in drilled], dim=1)  # [U, K]
    readings = {k: _read(people, targets[:, k], composites) for k in drilled.any(1).nonzero()[:, 0].tolist()}
    rivals = torch.where(shown_by.any(1), centred @ composites.T, targets)
    for k in sorted(readings, key=lambda k: readings[k].residual):
        reading, others = readings[k], (torch.arange(len(drilled)) != k) | shown_by.any(1)
        if _partial_t(targets[:, k], reading.held_out, rivals[:, others], people.weights) > TRACE:
            rivals[:, k] = centred @ reading.weights
            weights = torch.cat([weights, reading.weights[None]])
            predicted = reading.held_out.where(targets[:, k].isfinite(), rivals[:, k])
            means = torch.cat([means, predicted[:, None]], dim=1)
            marks = torch.cat([marks, (torch.arange(len(drilled)) == k)[None]])
    scale = (weights @ people.covariance * weights).sum(1).clamp_min(TINY).rsqrt()
    return weights * scale[:, None], means * scale, marks


def _standardised(weights: Tensor, covariance: Tensor) -> Tensor:
    """Return rows of `weights` that give each feature an equal say, and sums of unit variance."""
    weights = weights * covariance.diagonal().rsqrt()
    return weights * (weights @ covariance * weights).sum(1, keepdim=True).clamp_min(TINY).rsqrt()


def _read(people: People, target: Tensor, composites: Tensor) -> BayesianFit:
    """Regress a subskill's drill results on the subskills' composite metrics and on every feature."""
    inputs = torch.cat([composites, torch.eye(composites.shape[1])])
    kinds = (torch.arange(len(inputs)) >= len(composites)).long()
    scales = torch.tensor([0.3, 0.05], dtype=torch.float64)[kinds]
    fit = regress(people.features @ inputs.T, target, people.weights, kinds, scales)
    return replace(fit, weights=fit.weights @ inputs)


@torch.inference_mode(False)  # so that autograd may keep the tensors
def _summed(
    people: People,
    variance: Variance,
    indicators: Tensor,
    means: Tensor,
    results: Tensor,
    own: Tensor,
    drilled: Tensor,
) -> CohortSums:
    """Reduce the cohort to the sums that the objective reads. `means` and `results` are each period's."""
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
    """Return the closed-form start, at which each slice is the mean of its own indicators."""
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
    """Return the weights [2, K, Q] that read the slices and the form, and the covariance of the first.

    Each of Bartlett's scores is its own slice plus an error, and no other slice moves it. Performance is not
    among the metrics that they read, because it would hide diminishing returns.
    """
    weighted = torch.linalg.solve(covariance, loadings.expand(2, -1, -1)).mT
    spread = torch.linalg.inv(weighted @ loadings)
    return spread @ weighted, spread[0]


def _shape_loadings(people: People, trial: Tensor, read: Tensor, form: Tensor) -> tuple[Tensor, Tensor]:
    """Return the loadings' posterior means [P, K] and performance's error [K, K], by `trajectory_loss`.

    `read` and `form` [K, P] read the slices between people and within them. Only the components that this
    many people and repeats can show are evidence for the scales: along the others, the two regressions agree
    for want of data.
    """
    (between, gram), (within, _) = _regression(people.covariance, read), _regression(trial, form)
    spare, free = max(float(people.weights.sum()) - len(read) - 1, 1), len(trial) - len(read)
    sizes, vectors = (part.flip(-1) for part in torch.linalg.eigh(_left(people.covariance, between, read)))
    sizes, noise = sizes.clamp_min(1e-6).sqrt(), _left(trial, within, form)
    error = torch.linalg.inv(gram * spare)

    def joint_diagonalise(count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Whiten by the between-person covariance, then diagonalise the within-person covariance."""
        whitening = (vectors / sizes).T[:count]
        variation, turn = torch.linalg.eigh(whitening @ noise @ whitening.T)
        apart = turn.T @ whitening @ (between - within)
        return (vectors * sizes)[:, :count] @ turn, apart, variation.clamp_min(1e-4)[:, None]

    shown = min(int(min(spare, people.repeats) * 2 / 3), free)
    axes, apart, variation = joint_diagonalise(free)
    if shown < MIN_COMPONENTS or not len(read):
        return between, axes[0].square().sum() * error
    with torch.inference_mode(False):
        given = [part.clone() for part in (*joint_diagonalise(shown)[1:], error)]
    start = (given[0].square().mean(0) / given[1].mean()).clamp_min(TINY).log()
    (log_scales,) = minimise(lambda scales: trajectory_loss(scales, *given), [start], [2 * shown**-0.5])
    errors = torch.linalg.inv(gram * spare + (1 / (variation * log_scales.exp())).diag_embed())
    believed = (errors @ (apart @ gram * spare)[..., None])[..., 0]
    return between + axes @ (believed - apart), torch.tensordot(axes[0] ** 2, errors, dims=1)


def _regression(covariance: Tensor, read: Tensor) -> tuple[Tensor, Tensor]:
    """Return the slopes [P, K] of features on the slices `read` [K, P] from them, and their covariance."""
    gram = read @ covariance @ read.T + 1e-6 * torch.eye(len(read))
    return torch.linalg.solve(gram, read @ covariance).T, gram


def _left(covariance: Tensor, slopes: Tensor, read: Tensor) -> Tensor:
    away = torch.eye(len(covariance)) - slopes @ read
    return away @ covariance @ away.T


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
