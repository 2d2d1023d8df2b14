"""How hard each context is, allowing for who happened to take part in it.

Offsets and people's latent vectors are crossed random effects. With the people eliminated the offsets solve
one linear system, which chains of three people a context make too large to invert.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from models.sail.statistics import TINY, group_means
from models.sail.variance import Cells, Variance

FLAT = 1e4
"""A prior variance that says nothing."""
MIN_CONTEXTS = 4
"""To tell how much contexts differ."""
STEPS = 60


@dataclass(frozen=True)
class Difficulty:
    """The prior of a context's offsets.

    Ratings may differ little between pieces, and lap times differ hugely.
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
        # A shape is read about its context's own mean trial.
        known = (contexts >= MIN_CONTEXTS) & (torch.arange(len(centre)) < metrics)
        return Difficulty(centre, variance.where(known, FLAT), squares / contexts.clamp_min(1))

    def variances(self, cells: Cells) -> Tensor:
        """[contexts, P] The tail is heavy: a context far from all others is not drawn toward them."""
        means, counts = _context_means(cells)
        return ((means - self.centre).square() - 9 / counts).nan_to_num().maximum(self.variance)


@dataclass(frozen=True)
class Solution:
    offsets: Tensor  # [contexts, P]
    precision: Tensor  # [contexts], that the people there give to the offset of performance
    mean: Tensor  # [U, L]
    covariance: Tensor  # [U, L, L]


class Mixed:
    """The people in some cells, given the `mean` and `covariance` known of each period apart from those."""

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
        """[U, L] Each period's latent vector, were these the cells' offsets."""
        pulls = _times(self.precision, (self.residuals - offsets).nan_to_num())
        pulls = _sums(pulls, self.cells.period, len(self.prior_mean)) @ self.loadings
        return self.prior_mean + _times(self.covariance, pulls)

    def solve(self, difficulty: Difficulty) -> Solution:
        cells, precision, prior = self.cells, self.precision, 1 / difficulty.variances(self.cells)
        people = self.loadings @ self.covariance @ self.loadings.T

        def gradient(residuals: Tensor) -> Tensor:
            pulls = _times(precision, residuals)
            explained = _times(people, _sums(pulls, cells.period, len(people)))[cells.period]
            return _sums(pulls - _times(precision, explained), cells.context, len(prior))

        blocks = precision.new_zeros(len(prior), *precision.shape[1:])
        for rows in torch.arange(len(precision)).split(512):
            own = precision[rows]
            blocks.index_add_(0, cells.context[rows], own - own @ people[cells.period[rows]] @ own)
        inverse = torch.linalg.inv(blocks + prior.diag_embed())

        # Conjugate gradients, preconditioned by each context's own block.
        offsets = difficulty.centre.expand_as(prior)
        left = gradient((self.residuals - difficulty.centre).nan_to_num())
        direction = _times(inverse, left)
        size = (left * direction).sum()
        for _ in range(STEPS):
            if size < 1e-5 * len(prior):
                break
            change = gradient(direction[cells.context]) + prior * direction
            step = size / (direction * change).sum()
            offsets, left = offsets + step * direction, left - step * change
            turned, before = _times(inverse, left), size
            size = (left * turned).sum()
            direction = turned + size / before * direction

        known = 1 / torch.linalg.inv(blocks + torch.eye(len(blocks[0])) / FLAT)[:, 0, 0].clamp_min(TINY)
        mean, unseen = self.mean(offsets[cells.context]), _context_means(cells)[1] == 0
        return Solution(offsets.masked_fill(unseen, torch.nan), known, mean, self.covariance)


def _context_means(cells: Cells) -> tuple[Tensor, Tensor]:
    return group_means(cells.means, cells.context, int(cells.context.max()) + 1, torch.ones(len(cells.means)))


def _sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    return values.new_zeros(groups, *values.shape[1:]).index_add_(0, group, values)


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Of symmetric matrices, which are quicker to multiply from the left."""
    return (vectors[:, None] @ matrices)[:, 0]


def clubs(cells: Cells, person: Tensor) -> Tensor:
    """[U] A label for each set of periods that shared contexts link."""
    label, owner = torch.arange(int(person.max()) + 1), person[cells.period]
    while True:
        by_context = label.new_full((int(cells.context.max()) + 1,), len(label))
        by_context.scatter_reduce_(0, cells.context, label[owner], "amin")
        spread = label.scatter_reduce(0, owner, by_context[cells.context], "amin")
        if spread.equal(label):
            return label[person]
        label = spread
