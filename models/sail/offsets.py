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


def solve(
    cells: Cells,
    variance: Variance,
    difficulty: Difficulty | None,
    loadings: Tensor,
    mean: Tensor,
    covariance: Tensor,
) -> Solution:
    """`mean` and `covariance` are what is known of each period apart from these cells.

    With no `difficulty`, the cells are already net of their offsets.
    """
    seen, root = cells.counts > 0, cells.counts.clamp_min(1e-3).rsqrt()
    both = seen[:, None] & seen[..., None]
    identity = torch.eye(seen.shape[1], dtype=torch.float64)
    precision = torch.addcmul(variance.context, variance.trial, root[:, None] * root[..., None])
    precision = torch.linalg.inv(precision.where(both, identity)).mul_(both)
    hessian = loadings.T @ _sums(precision, cells.period, len(mean)) @ loadings
    covariance = torch.linalg.solve(covariance @ hessian + torch.eye(len(hessian[0])), covariance)
    people = loadings @ covariance @ loadings.T
    centre = difficulty.centre if difficulty else torch.zeros(())
    prior = 1 / difficulty.variances(cells) if difficulty else FLAT**3 + _context_means(cells)[1]

    def pulls(residuals: Tensor) -> Tensor:
        return _sums(_times(precision, residuals), cells.period, len(mean))

    def gradient(residuals: Tensor) -> Tensor:
        left = residuals - _times(people, pulls(residuals))[cells.period]
        return _sums(_times(precision, left), cells.context, len(prior))

    blocks = torch.zeros(len(prior), *identity.shape, dtype=torch.float64)
    for rows in torch.arange(len(seen)).split(512):
        own = precision[rows]
        blocks.index_add_(0, cells.context[rows], own - own @ people[cells.period[rows]] @ own)
    inverse = torch.linalg.inv(blocks + prior.diag_embed())

    # Conjugate gradients, preconditioned by each context's own block.
    data = (cells.means - centre - (mean @ loadings.T)[cells.period]).nan_to_num()
    offsets, left = torch.zeros_like(prior), gradient(data)
    direction = _times(inverse, left)
    size = (left * direction).sum()
    for _ in range(STEPS):
        if size < 1e-8:
            break
        change = gradient(direction[cells.context]) + prior * direction
        step = size / (direction * change).sum()
        offsets, left = offsets + step * direction, left - step * change
        turned, before = _times(inverse, left), size
        size = (left * turned).sum()
        direction = turned + size / before * direction

    mean = mean + _times(covariance, pulls(data - offsets[cells.context]) @ loadings)
    known = 1 / torch.linalg.inv(blocks + identity / FLAT)[:, 0, 0].clamp_min(TINY)
    unseen = _context_means(cells)[1] == 0
    return Solution((centre + offsets).masked_fill(unseen, torch.nan), known, mean, covariance)


def _context_means(cells: Cells) -> tuple[Tensor, Tensor]:
    return group_means(cells.means, cells.context, int(cells.context.max()) + 1, torch.ones(len(cells.means)))


def _sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    return values.new_zeros(groups, *values.shape[1:]).index_add_(0, group, values)


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices @ vectors[..., None])[..., 0]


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
