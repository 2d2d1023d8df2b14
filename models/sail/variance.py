"""Fits training's mixed model: variance components, contexts' offsets and people's latent vectors.

`training` calls it once trials are reduced to features. Each feature's variance is split between the person,
the person in one context, and the trial. Given those, the offsets (how hard each context is) and the latent
vectors are crossed random effects. With the people eliminated, the offsets solve one linear system, by
conjugate gradients because it can be too large to invert.
"""

from dataclasses import dataclass

import numpy as np
import scipy
import torch
from torch import Tensor

from models.sail.features import TINY, group_means, positive, regress

PRIOR_ROWS = 4.0
"""The degrees of freedom of a variance's prior guess, which dominates if the data have few repeats."""
TRIAL_SHARE, CONTEXT_SHARE = 0.4, 0.05
"""Prior guesses of the shares of a feature's variance that are trial noise and person-by-context effect."""
OUTLIER = 2.5
"""A trial counts less once its squared distance from the person's others is this many times the usual."""


@dataclass(frozen=True)
class Cells:
    """The mean features of V cells. A cell is one period's trials in one context."""

    period: Tensor  # [V]
    context: Tensor  # [V], an index
    means: Tensor  # [V, P]
    counts: Tensor  # [V, P]


@dataclass(frozen=True)
class Variance:
    """The features' covariance components: between people, person by context, and between trials."""

    person: Tensor  # [P, P]
    context: Tensor  # [P, P]
    trial: Tensor  # [P, P]
    forecast: Tensor  # [P], weights that predict performance from the other features. 0 if it is a time


def downweighted(values: Tensor, deviation: Tensor) -> tuple[Tensor, Tensor]:
    """Return one person's trial features [N, P] with outliers clipped, and a weight [N] for each trial.

    A trial far from the person's median, in units of `deviation` [P], gets a weight below 1.
    """
    low, high = torch.stack([values, -values]).nanmedian(1).values
    median = low.clamp_min(0) - high.clamp_min(0)  # of two middle values, the one nearer 0
    distance = (values - median) / deviation
    # The fourth moment detects a trial that is an outlier in only a few features, as after a spin.
    squares = distance.square().nan_to_num_()
    size = torch.maximum(squares.mean(1), squares.square().mean(1).sqrt_() / 2)
    # The limit grows with the person's own scatter, so an erratic person's trials are not all outliers.
    limit = OUTLIER * max(float(size.median()), 1)
    reach = 2 * limit**0.5
    return median + deviation * distance.clamp_(-reach, reach), (limit / size).clamp_max_(1).square_()


def learn_variance(cells: Cells, values: Tensor, cell: Tensor, weights: Tensor, forecast: Tensor) -> Variance:
    """Estimate the three variance components by the method of moments.

    `values` [N, P] are the trials, and like `cells` are net of contexts' offsets.
    """
    periods, width = int(cells.period.max()) + 1, values.shape[1]
    ones = torch.ones(len(cells.period))
    people, visits = group_means(cells.means, cells.period, periods, ones)
    repeats = torch.zeros_like(cells.means).index_add_(0, cell, (~values.isnan()).double())
    inverse = (1 / cells.counts.clamp_min(1)).where(cells.counts > 0, torch.nan)

    def deviations(parts: Tensor, means: Tensor, counts: Tensor) -> Tensor:
        return ((parts - means) * (counts / (counts - 1)).sqrt()).where(counts > 1, torch.nan)

    def pooled(moments: Tensor, dof: Tensor, guess: Tensor) -> Tensor:
        dof = torch.minimum(dof, dof[:, None])
        return (dof * moments + PRIOR_ROWS * guess) / (dof + PRIOR_ROWS)

    present = (visits > 0).sum(0)
    total = shrunk(_moments(cells.means), present)
    across = _moments(deviations(cells.means, people[cells.period], visits[cells.period]))
    # Each context's offset was fitted to these same cells, which costs a degree of freedom.
    moves = (visits - 1).clamp_min(0).sum(0)
    context_dof = (moves - cells.context.max()).clamp_min(0)
    across = across * moves[0].clamp_min(1) / context_dof[0].clamp_min(1)
    within = _moments(deviations(values, cells.means[cell], repeats[cell]) * weights.sqrt()[:, None])
    dof = (repeats - 1).clamp_min(0).sum(0)
    guess = pooled(shrunk(across, context_dof), context_dof, (TRIAL_SHARE + CONTEXT_SHARE) * total)
    trial = pooled(shrunk(within, dof), dof, guess * TRIAL_SHARE / (TRIAL_SHARE + CONTEXT_SHARE))
    trial = positive(trial, 0) + (trial.diagonal() / 20 + 1e-4).diag()

    root = inverse.nanmean(0).nan_to_num(1).sqrt()
    noise = trial * root.outer(root)
    guess = CONTEXT_SHARE * (total + total.diagonal().diag()) / 2
    context = (
        positive(pooled(shrunk(across - noise, context_dof), context_dof, guess), 0)
        + guess.diagonal().diag() / 10
    )
    root = (1 / visits).where(visits > 0, torch.nan).nanmean(0).nan_to_num(1).sqrt()
    person = _moments(people) - (context + noise) * root.outer(root)
    # Correlations are shrunk toward those of trial noise. Where the two agree, the estimate of one of a
    # person's features borrows nothing from their other features.
    person = positive(shrunk(person, present, trial), 0) + torch.eye(width) / 200
    person, context, trial = (with_forecast(part, forecast) for part in (person, context, trial))
    return Variance(person, context, trial, forecast)


def learn_forecast(values: Tensor, period: Tensor, weights: Tensor, metrics: int) -> Tensor:
    """Return the weights [P] of a regression of trials' performance on their other features.

    The first `metrics` features are metrics. Their mean is an extra input, because better metrics tend to go
    with better performance. Each metric has its own prior variance, because one may matter far more than the
    rest.
    """
    inputs = torch.eye(values.shape[1], dtype=torch.float64)[1:]
    is_metric = torch.arange(1, values.shape[1]) < metrics
    inputs = torch.cat([inputs, (is_metric.double() @ inputs)[None] / max(metrics - 1, 1)])
    kinds = torch.cat([torch.arange(1, values.shape[1]) * is_metric, torch.tensor([-1])])
    scales = torch.where(kinds > 0, 0.15, torch.where(kinds < 0, 0.5, 0.02)).double()
    rated = period[~values[:, 0].isnan()].bincount(minlength=int(period.max()) + 1).clamp_min(1)
    rows = weights / rated[period].sqrt()  # one person's trials share their errors
    return regress(values.nan_to_num() @ inputs.T, values[:, 0], rows, kinds, scales).weights @ inputs


def with_forecast(covariance: Tensor, forecast: Tensor) -> Tensor:
    """Return a feature covariance in which performance is a linear prediction plus independent error.

    `forecast` [P] holds the prediction's weights on the other features. If it is all 0, nothing changes.
    """
    if not forecast.any():
        return covariance
    through = torch.eye(len(forecast), dtype=torch.float64)
    through[0] = forecast
    result = through @ covariance @ through.T
    result[0, 0] += (covariance[0, 0] - result[0, 0]).clamp_min(covariance[0, 0] / 10)
    return result


def _moments(rows: Tensor) -> Tensor:
    """Return the columns' uncentred covariance matrix, computing each pair from the rows that have both."""
    seen, filled = (~rows.isnan()).double(), rows.nan_to_num()
    pairs = seen.T @ seen
    variance = (filled.square().sum(0) / pairs.diagonal().clamp_min(1)).clamp_min(TINY)
    shared = filled.square().T @ seen
    correlation = filled.T @ filled / (shared * shared.T).sqrt().clamp_min(TINY)
    fewest = torch.minimum(pairs.diagonal(), pairs.diagonal()[:, None]).clamp_min(1)
    return correlation * (pairs / fewest).sqrt() * variance.outer(variance).sqrt()


def shrunk(covariance: Tensor, rows: Tensor, target: Tensor | None = None) -> Tensor:
    """Return `covariance` with its correlations shrunk toward those of `target`, or else toward 0.

    `rows` [P] is each feature's sample size, and a smaller one shrinks more. The variances are unchanged.
    """
    kept = (rows.double() / (rows + len(rows) / 2)).sqrt()
    target = torch.eye(len(rows)) if target is None else target
    scale = (covariance.diagonal().clamp_min(0) / target.diagonal()).sqrt()
    mixed = (target * scale.outer(scale)).lerp(covariance, kept.outer(kept))
    return mixed.diagonal_scatter(covariance.diagonal())


FLAT = 1e4
"""A prior variance so large that the prior is uninformative."""
MIN_CONTEXTS = 4
"""The fewest contexts from which the variance between contexts is estimated."""
MAX_ITERATIONS = 60
"""The most iterations of conjugate gradients."""


@dataclass(frozen=True)
class Difficulty:
    """The normal prior of a context's offsets, which are its mean features for an average person.

    It is estimated from the data, because contexts may be alike (ratings of different pieces of music) or
    very different (lap times of different circuits).
    """

    centre: Tensor  # [P]
    variance: Tensor  # [P]
    seen: Tensor  # [P], the variance between the contexts of training, however few they were

    @staticmethod
    def learn(cells: Cells, metrics: int) -> "Difficulty":
        means, counts = _context_means(cells)
        contexts, centre = (counts > 0).sum(0), means.nanmean(0).nan_to_num()
        squares = (means - centre).square().nansum(0)
        sampling = (1 / counts).where(counts > 0, torch.nan).nanmean(0) * (contexts - 1)
        variance = ((squares - sampling).clamp_min(0) + 1) / (contexts - MIN_CONTEXTS + 1)
        # Shapes keep the flat prior, because their amounts are measured from each context's own mean trial.
        known = (contexts >= MIN_CONTEXTS) & (torch.arange(len(centre)) < metrics)
        return Difficulty(centre, variance.where(known, FLAT), squares / contexts.clamp_min(1))

    def variances(self, cells: Cells) -> Tensor:
        """Return the offsets' prior variances [contexts, P], widened for a context that is an outlier."""
        means, counts = _context_means(cells)
        return ((means - self.centre).square() - 9 / counts).nan_to_num().maximum(self.variance)


@dataclass(frozen=True)
class Solution:
    """The mixed model's estimates: each context's offsets, and each period's posterior latent vector."""

    offsets: Tensor  # [contexts, P]
    precision: Tensor  # [contexts], the precision of the performance offset, from the data alone
    mean: Tensor  # [U, L]
    covariance: Tensor  # [U, L, L]


class MixedModel:
    """The linear mixed model: cell mean = context offset + `loadings` @ latent vector + noise.

    `mean` [U, L] and `covariance` are the prior of each period's latent vector.
    """

    def __init__(self, cells: Cells, variance: Variance, loadings: Tensor, mean: Tensor, covariance: Tensor):
        seen, root = cells.counts > 0, cells.counts.clamp_min(1e-3).rsqrt()
        both, identity = seen[:, None] & seen[..., None], torch.eye(seen.shape[1], dtype=torch.float64)
        noise = torch.addcmul(variance.context, variance.trial, root[:, None] * root[..., None])
        self.cells, self.loadings, self.prior_mean = cells, loadings, mean
        self.precision = torch.linalg.inv(noise.where(both, identity)).mT.mul_(both)
        hessian = loadings.T @ _sums(self.precision, cells.period, len(mean)) @ loadings
        self.covariance = torch.linalg.solve(covariance @ hessian + torch.eye(len(hessian[0])), covariance)
        self.residuals = cells.means - (mean @ loadings.T)[cells.period]

    def mean(self, offsets: Tensor | float = 0) -> Tensor:
        """Return [U, L] each period's posterior mean, given these offsets of the cells."""
        weighted = _multiply(self.precision, (self.residuals - offsets).nan_to_num())
        weighted = _sums(weighted, self.cells.period, len(self.prior_mean)) @ self.loadings
        return self.prior_mean + _multiply(self.covariance, weighted)

    def solve(self, difficulty: Difficulty) -> Solution:
        """Solve for the contexts' offsets, and return them with everyone's posterior."""
        cells, precision, prior = self.cells, self.precision, 1 / difficulty.variances(self.cells)
        people = self.loadings @ self.covariance @ self.loadings.T

        def gradient(residuals: Tensor) -> Tensor:
            weighted = _multiply(precision, residuals)
            explained = _multiply(people, _sums(weighted, cells.period, len(people)))[cells.period]
            return _sums(weighted - _multiply(precision, explained), cells.context, len(prior))

        blocks = precision.new_zeros(len(prior), *precision.shape[1:])
        for rows in torch.arange(len(precision)).split(512):
            own = precision[rows]
            blocks.index_add_(0, cells.context[rows], own - own @ people[cells.period[rows]] @ own)
        inverse = torch.linalg.inv(blocks + prior.diag_embed())

        # Conjugate gradients, preconditioned by each context's own block.
        offsets = difficulty.centre.expand_as(prior)
        remainder = gradient((self.residuals - difficulty.centre).nan_to_num())
        direction = _multiply(inverse, remainder)
        size = (remainder * direction).sum()
        for _ in range(MAX_ITERATIONS):
            if size < 1e-5 * len(prior):
                break
            change = gradient(direction[cells.context]) + prior * direction
            step = size / (direction * change).sum()
            offsets, remainder = offsets + step * direction, remainder - step * change
            preconditioned, before = _multiply(inverse, remainder), size
            size = (remainder * preconditioned).sum()
            direction = preconditioned + size / before * direction

        known = 1 / torch.linalg.inv(blocks + torch.eye(len(blocks[0])) / FLAT)[:, 0, 0].clamp_min(TINY)
        mean, unseen = self.mean(offsets[cells.context]), _context_means(cells)[1] == 0
        return Solution(offsets.masked_fill(unseen, torch.nan), known, mean, self.covariance)


def _context_means(cells: Cells) -> tuple[Tensor, Tensor]:
    return group_means(cells.means, cells.context, int(cells.context.max()) + 1, torch.ones(len(cells.means)))


def _sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    return values.new_zeros(groups, *values.shape[1:]).index_add_(0, group, values)


def _multiply(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Multiply each vector by its symmetric matrix, from the left because that is quicker."""
    return (vectors[:, None] @ matrices)[:, 0]


def clubs(cells: Cells, person: Tensor) -> Tensor:
    """Return a label [U] for each period's club: its connected component in the graph of people and contexts.

    Two people are in one club if a chain of shared contexts links them.
    """
    people = int(person.max()) + 1
    nodes = people + int(cells.context.max()) + 1
    edges = person[cells.period].cpu().numpy(), people + cells.context.cpu().numpy()
    graph = scipy.sparse.coo_array((np.ones(len(edges[0])), edges), (nodes, nodes))
    _, labels = scipy.sparse.csgraph.connected_components(graph, directed=False)
    return torch.tensor(labels, dtype=torch.long)[person]
