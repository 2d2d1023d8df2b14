"""Reduces a trial to P features: its performance, its metrics, and the amounts of a few shapes per channel.

This is the first step of both training and a fit. A shape is a principal component of how people's traces
differ on one channel, and its amount is a trial's coefficient on it. Noise is correlated along a trial, so
the model compares trials by these features and not point by point.

The module opens with means, smoothing and regressions that ignore NaN. Three parts follow:

- `Transform` makes each metric's distribution symmetric, with a similar spread in every context.
- `ContextEncoder` describes each point of a context's grid by the mean trial around it, such as braking or
  turning in, so that what was learned about such points carries over to a context with few participants.
- `learn_shapes`, `read` and `Features` find the shapes and measure their amounts. A shape means the same in
  every context, and each channel has its own, so a logger that lacks a channel lacks only those shapes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

TINY = 1e-12
ITERATIONS = 8
"""The number of MacKay's evidence-maximising updates that estimate a regression's prior variances."""
MAD = 1.4826
"""The factor that converts a median absolute deviation to a normal distribution's standard deviation."""


def average(values: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean over the first dimension, ignoring NaN. It is NaN where every value is."""
    flat, weights = values.reshape(len(values), -1), weights.to(values.dtype)
    return (weights @ flat.nan_to_num() / (weights @ (~flat.isnan()).to(flat.dtype))).view(values.shape[1:])


def group_means(values: Tensor, group: Tensor, groups: int, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return each group's weighted mean over the first dimension, ignoring NaN, and its sum of weights."""
    seen = ~values.isnan() * weights.to(values.dtype).view(-1, *[1] * (values.ndim - 1))
    zeros = values.new_zeros(groups, *values.shape[1:])
    counts = zeros.index_add(0, group, seen)
    return zeros.index_add_(0, group, values.nan_to_num().mul_(seen)) / counts, counts


def winsorised(values: Tensor, reach: float = 5.0) -> Tensor:
    """Clip each column to about `reach` robust standard deviations from its median."""
    median = values.nanmedian(0).values
    distance = (values - median).abs()
    # The scale is a capped mean absolute deviation. A median fails if a column is skewed or mostly one value.
    most = reach**2 * distance.nanquantile(0.75, dim=0, interpolation="lower")
    limit = reach * 1.25 * distance.minimum(most.where(most > 0, torch.inf)).nanmean(0)
    return values.clamp(median - limit, median + limit)


def smooth(values: Tensor, width: float) -> Tensor:
    """Smooth `values` [..., T, D] along the grid with a Gaussian kernel, leaving NaN where it is.

    `width` is the kernel's standard deviation, in grid steps.
    """
    kernel, missing = _kernel(values.shape[-2], width, values.device), values.isnan()
    rows = values.float().mT  # in single precision, because reading the kernel takes most of the time
    if not missing.any():
        return (rows @ kernel).mT.to(values.dtype)
    sums, cover = torch.stack([rows.nan_to_num(), (~missing).float().mT]) @ kernel
    smoothed: Tensor = (sums / cover).mT.to(values.dtype).masked_fill(missing, torch.nan)
    return smoothed


@lru_cache(maxsize=32)
def _kernel(count: int, width: float, device: torch.device) -> Tensor:
    points = torch.arange(count, dtype=torch.float32, device=device)
    bell = torch.exp(-0.5 * ((points[:, None] - points) / width).clamp(-8, 8) ** 2)
    return bell / bell.sum(0)


def positive(covariance: Tensor, floor: float) -> Tensor:
    """Return `covariance` with its eigenvalues raised to at least `floor`.

    A covariance that is estimated pair by pair from incomplete data can have negative eigenvalues.
    """
    values, vectors = torch.linalg.eigh(covariance)
    repaired: Tensor = vectors * values.clamp_min(floor) @ vectors.T
    return repaired


@dataclass(frozen=True)
class BayesianFit:
    """The result of `regress`."""

    weights: Tensor  # [C]
    held_out: Tensor  # each row's leave-one-out prediction of the centred target
    residual: float  # the residual variance


def regress(inputs: Tensor, target: Tensor, rows: Tensor, kinds: Tensor, scales: Tensor) -> BayesianFit:
    """Fit a Bayesian linear regression whose prior variances are estimated by maximising the evidence.

    `rows` are the rows' weights. Inputs with the same label in `kinds` [C] share a prior variance. `scales`
    [C] are the initial prior standard deviations, which also count as one observed coefficient.
    """
    rows = rows * ~target.isnan()
    centred = (inputs - average(inputs, rows)).nan_to_num()
    target = (target - average(target, rows)).nan_to_num()
    gram, moment = centred.T @ (rows[:, None] * centred), centred.T @ (rows * target)
    same, guess = (kinds == kinds[:, None]).double(), rows @ target**2 / rows.sum() / 2 + TINY
    variances, noise = scales**2, guess
    for _ in range(2 * ITERATIONS):
        covariance = torch.linalg.inv(gram / noise + (1 / variances).diag())
        weights = covariance @ moment / noise
        used = 1 - covariance.diagonal() / variances
        variances = (same @ weights**2 + scales**2) / (same @ used + 1)
        errors = target - centred @ weights
        noise = (rows @ errors**2 + guess) / ((rows.sum() - 1 - used.sum()).clamp_min(0) + 1)
    leverage = ((centred @ covariance) * centred).sum(1)
    held_out = target - errors / (1 - (rows * leverage / noise).clamp_max(0.9))
    return BayesianFit(weights, held_out, float(noise))


@dataclass(frozen=True)
class Moments:
    """The sufficient statistics for regressing each channel's T values on that channel's C covariates."""

    gram: Tensor  # [D, C, C]
    products: Tensor  # [D, C, T]
    squares: Tensor  # [D]
    rows: Tensor  # [D], degrees of freedom

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def solve(self, expected: Tensor) -> Tensor:
        """Return the regression's slopes [D, C, T], shrunk toward the prior mean `expected`.

        Each covariate has its own ridge penalty, estimated by maximising the evidence. So a subskill with no
        effect on a channel keeps its prior slope there, and a few people move the slopes only a little.
        """
        products = self.products - self.gram @ expected
        squares = self.squares - (expected * (self.products + products)).sum((1, 2))
        outer, rows = products @ products.mT, self.rows[:, None]
        # With few rows per covariate the evidence cannot tell slopes from noise, so the penalty has a floor.
        least = 2 * self.gram.shape[1] / (rows + 1)
        ridge = least.expand(-1, self.gram.shape[1]).clamp_min(1)
        for _ in range(ITERATIONS):
            inverse = torch.linalg.inv(self.gram + ridge.diag_embed())
            sizes = ((inverse @ outer) * inverse).sum(2)
            left = squares[:, None] - ((inverse * outer).sum(2) + ridge * sizes).sum(1, keepdim=True)
            used = (1 - inverse.diagonal(dim1=1, dim2=2) * ridge).clamp_min(TINY)
            noise = left.clamp_min(0) / (rows - used.sum(1, keepdim=True)).clamp_min(1)
            ridge = (noise * used / sizes.clamp_min(TINY**2)).clamp_max(1e6).maximum(least)
        slopes: Tensor = expected + torch.linalg.solve(self.gram + ridge.diag_embed(), products)
        return slopes


@dataclass(frozen=True)
class Transform:
    """A transform that makes each metric roughly normal: asinh(metric / knee), then Yeo-Johnson.

    The asinh is linear below the knee and logarithmic above it. Its result is standardised before the
    Yeo-Johnson power transform.
    """

    knee: Tensor  # [M]
    centre: Tensor
    scale: Tensor
    power: Tensor  # 1 changes nothing

    @staticmethod
    def learn(metrics: Sequence[Tensor], powers: bool) -> "Transform":
        """Return the transform with each metric's most likely knee and power, given each context's `metrics`.

        Near ties favour the logarithm, because times spread further on a longer course. Without `powers` the
        power is 1. Powers suit only contexts whose metrics are of similar size.
        """
        clipped = [winsorised(values) for values in metrics]
        pooled = torch.cat(clipped)
        size, ones = pooled.abs().nanmean(0).nan_to_num().clamp_min(TINY), torch.ones_like(pooled[0])
        knees = torch.tensor([0.1, 0.5, 50.0], dtype=torch.float64)[:, None, None] * size
        knee = _most_likely(Transform(knees, 0 * ones, ones, ones), knees, clipped, 2 * torch.arange(3.0))
        logs = (pooled / knee).asinh()
        centre = logs.nanmean(0).nan_to_num()
        scale = (logs - centre).square().nanmean(0).sqrt().nan_to_num()
        scale = scale.where(scale > 1e-9, 1)
        if not powers:
            return Transform(knee, centre, scale, ones)
        choices = torch.linspace(-1.1, 3.1, 15, dtype=torch.float64)
        options = choices[:, None, None] * ones
        power = _most_likely(Transform(knee, centre, scale, options), options, clipped, (choices - 1) ** 2)
        return Transform(knee, centre, scale, power)

    def __len__(self) -> int:
        return len(self.knee)

    def __call__(self, metrics: Tensor) -> Tensor:
        values = ((metrics / self.knee).asinh() - self.centre) / self.scale
        power = torch.where(values >= 0, self.power, 2 - self.power)
        return (((values.abs() + 1) ** power - 1) / power).copysign(values)

    def inverse(self, values: Tensor) -> Tensor:
        power = torch.where(values >= 0, self.power, 2 - self.power)
        straight = ((values.abs() * power + 1).clamp_min(0.1) ** (1 / power) - 1).copysign(values)
        return (self.centre + self.scale * straight).clamp(-30, 30).sinh() * self.knee


def _most_likely(
    transforms: Transform, options: Tensor, metrics: Sequence[Tensor], penalty: Tensor
) -> Tensor:
    """Return, for each metric [M], the candidate parameter with the highest penalised normal likelihood.

    `transforms` applies all H candidate `options` [H, 1, M] at once. Each context has its own mean.
    """
    parts, pooled = [transforms(values) for values in metrics], torch.cat(list(metrics))
    squares = torch.cat([part - part.nanmean(1, keepdim=True) for part in parts], dim=1).square().nanmean(1)
    step = 1e-6 * pooled.abs().nanmean(0)
    slope = ((transforms(pooled + step) - transforms(pooled)) / step).log().nanmean(1)
    dof = torch.stack([((~values.isnan()).sum(0) - 1).clamp_min(0) for values in metrics]).sum(0)
    likelihood = (dof * (slope - squares.clamp_min(TINY).log() / 2)).nan_to_num(posinf=0, neginf=0)
    return options[:, 0].gather(0, (likelihood - penalty[:, None]).argmax(0)[None])[0]


HIDDEN = 160
WIDTHS = (1.0, 3.0, 8.0)
"""The smoothing widths, in grid steps, at which the encoder reads the mean trial around each point."""
RIDGE = 0.1


@dataclass(frozen=True)
class Encoding:
    """The context encoder's output for one context: F basis functions over its grid."""

    points: Tensor  # [T, F]
    amplitude: Tensor  # [D], each channel's typical size here. Effects transfer as shares of it

    def encode(self, values: Tensor) -> Tensor:
        """Project traces on this context's grid [D, C, T] to context-independent coefficients [D, C, F]."""
        return (values / self.amplitude[:, None, None]).float().matmul(self.points).double()

    def decode(self, output: Tensor) -> Tensor:
        """Turn context-independent coefficients [D, C, F] into traces on this context's grid [D, C, T]."""
        return (output.float() @ self.points.T).double() * len(self.points) * self.amplitude[:, None, None]


@dataclass(frozen=True)
class ContextEncoder:
    """A layer of random ReLUs that describes each point of a context by the mean trial around it."""

    layer: Tensor  # random, and never trained
    whitening: Tensor  # [F, F]

    @staticmethod
    def learn(trials: Iterable[tuple[Tensor, Tensor, float]], channels: int, seed: int) -> "ContextEncoder":
        """Return an encoder with a new random layer, whose outputs are whitened over the training contexts.

        Each item of `trials` is one context's mean trial, its variance between people [D] and its weight.
        """
        inputs, generator = 2 * len(WIDTHS) * channels, torch.Generator().manual_seed(seed)
        layer = torch.randn(inputs + 1, HIDDEN, generator=generator, dtype=torch.float64, device="cpu")
        layer = (layer / inputs**0.5).to(torch.get_default_device())
        gram, total = torch.zeros(()), 0.0
        for mean, scatter, weight in trials:
            points, _ = _describe(mean, scatter, layer)
            gram, total = gram + weight * points.T @ points / len(points), total + weight
        values, vectors = torch.linalg.eigh(gram / total)
        return ContextEncoder(layer, vectors * (values + RIDGE).rsqrt() @ vectors.T)

    def __call__(self, mean: Tensor, scatter: Tensor) -> Encoding:
        points, amplitude = _describe(mean, scatter, self.layer)
        # Sums over points become means, so that grids of any length weigh alike.
        return Encoding((points @ self.whitening / len(points)).float(), amplitude)


def _describe(mean: Tensor, scatter: Tensor, layer: Tensor) -> tuple[Tensor, Tensor]:
    """Return the encoder's unwhitened outputs [T, F] for a mean trial, and each channel's amplitude [D]."""
    level = mean.nanmean(0)
    amplitude = ((mean - level).square().nanmean(0) + scatter + (level / 100) ** 2).nan_to_num().sqrt()
    amplitude, views = amplitude.clamp_min(TINY), []
    for width in WIDTHS:
        view = smooth((mean - level) / amplitude, width).nan_to_num()
        views += [view, 2 * width * torch.gradient(view, dim=0)[0]]
    inputs = torch.cat([*views, torch.ones_like(mean[:, :1])], dim=1)
    return torch.cat([inputs / 2, (inputs @ layer).relu()], dim=1), amplitude


SHAPES = 64
"""The budget of shapes, which is divided between the cohort's channels. Each channel gets 2 to 8."""
MIN_PEOPLE = 4
"""The fewest periods that must have a feature for it to be used, and the people needed for each shape."""
MIN_COVERAGE = 0.6
"""The weighted share of a channel's points that a trial must have, or its shapes' amounts are NaN."""


@dataclass(frozen=True)
class Summary:
    """The mean trial of each of the U' periods that have trials in a context, and their mean and variance."""

    periods: Tensor  # [U']
    means: Tensor  # [U', T, D]
    counts: Tensor  # [U'], of trials
    weights: Tensor  # [U'], in regressions
    mean: Tensor  # [T, D]
    scatter: Tensor  # [T, D], the variance of the means

    @staticmethod
    def of(trajectories: Tensor, period: Tensor, people: Tensor, weights: Tensor) -> "Summary":
        periods, row = period.unique(return_inverse=True)
        means, _ = group_means(trajectories, row, len(periods), weights)
        counts = row.bincount(weights.double())
        shares = people[periods] * counts / (counts + 1)
        mean = average(means.double(), shares)
        return Summary(periods, means, counts, shares, mean, average((means - mean) ** 2, shares))

    def centred(self) -> Tensor:
        """Return each period's mean trial minus the context's [D, U', T], with 0 for missing values."""
        return (self.means - self.mean).nan_to_num().permute(2, 0, 1)


def learn_shapes(summaries: Sequence[Summary], encodings: Sequence[Encoding], people: int) -> Tensor:
    """Return each channel's A shapes [D, A, F]: the principal components of people's mean trials.

    The shapes are coefficients on the context encoder's outputs, so they apply to any context.
    """
    rows = [
        e.encode(s.centred()) * s.weights.sqrt()[:, None] for s, e in zip(summaries, encodings, strict=True)
    ]
    stack = torch.cat(rows, dim=1)
    channels = int(stack.any(2).any(1).sum().clamp_min(1))
    count = min(max(min(SHAPES // channels, people // MIN_PEOPLE), 2), 8)
    stack = torch.linalg.qr(stack, mode="r").R  # no more rows than there are people, or outputs
    sizes, vectors = (part[..., -count:] for part in torch.linalg.eigh(stack @ stack.mT))
    shapes: Tensor = (vectors.mT @ stack) * (sizes > 1e-6 * sizes[:, -1:])[..., None] / people**0.5
    # An eigenvector's sign is arbitrary, and would differ between processors.
    return shapes * shapes.gather(2, shapes.abs().argmax(2, keepdim=True)).sign()


def reader_for(shapes: Tensor, summary: Summary, encoding: Encoding) -> Tensor:
    """Return the weighted least squares matrix [D, T, A + 1] that measures the shapes' amounts in a context.

    `read` applies it to trials. Its last column holds the weight of each grid point.
    """
    # Points are weighted by inverse variance. The variance has a floor, because it is near 0 where everyone
    # does the same, such as full throttle on a straight.
    scatter = smooth(summary.scatter, 2.0) + summary.scatter.nanmean(0) / 3 + (encoding.amplitude / 1000) ** 2
    precision = (1 / scatter).nan_to_num().T
    precision = precision / precision.sum(1, keepdim=True).clamp_min(TINY)
    loadings = encoding.decode(shapes)
    weighted = loadings * precision[:, None]
    gram = weighted @ loadings.mT
    ridge = gram.diagonal(dim1=1, dim2=2) / 50 + TINY**2
    return torch.cat(
        [torch.linalg.solve(gram + ridge.diag_embed(), weighted).mT, precision[..., None]], dim=2
    )


def read(residuals: Tensor, reader: Tensor) -> Tensor:
    """Return each trial's coefficients on the shapes [N, D * A], by weighted least squares.

    `residuals` [N, T, D] are the trials minus the context's mean trial, and `reader` is from `reader_for`.
    """
    channels = residuals.permute(2, 0, 1).contiguous()
    seen = (channels == channels).float() @ reader[..., -1:]
    amounts = channels.nan_to_num_() @ reader[..., :-1] / seen.masked_fill_(seen < MIN_COVERAGE, torch.nan)
    return amounts.transpose(0, 1).flatten(1)


@dataclass(frozen=True)
class Features:
    """Selects and scales the metrics and shape amounts that are the model's P features."""

    transform: Transform
    used: Tensor  # [P], indices into the M metrics followed by the D * A amounts. Performance is first
    spread: Tensor  # [P], each feature's standard deviation within a context

    @staticmethod
    def learn(transform: Transform, raw: Sequence[Tensor], periods: Sequence[Tensor]) -> "Features":
        """Choose and scale the features, from each context's metrics and amounts `raw` [N, M + D * A]."""
        clipped = [winsorised(values) for values in raw]
        pooled, owners = torch.cat(clipped), torch.cat(list(periods))
        dof = torch.stack([((~values.isnan()).sum(0) - 1).clamp_min(0) for values in raw]).sum(0)
        within = torch.cat([values - values.nanmean(0) for values in clipped]).square().nansum(0) / dof
        variance = within.where(dof >= MIN_PEOPLE - 1, (pooled - pooled.nanmean(0)).square().nanmean(0))
        _, counts = group_means(pooled, owners, int(owners.max()) + 1, torch.ones(len(owners)))
        usable = (counts.count_nonzero(dim=0) >= MIN_PEOPLE) & (variance > TINY)
        performance = len(transform) - 1
        usable[performance] = False
        used = torch.cat([torch.tensor([performance]), usable.nonzero()[:, 0]])
        return Features(transform, used, variance.nan_to_num(1).clamp_min(TINY).sqrt()[used])

    @cached_property
    def metrics(self) -> Tensor:
        """The indices of the metrics that are used as features. These features come before the shapes."""
        return self.used[self.used < len(self.transform)]

    def __call__(self, transformed: Tensor, amounts: Tensor) -> Tensor:
        return torch.cat([transformed, amounts], dim=1)[:, self.used] / self.spread

    def in_units(self, values: Tensor) -> Tensor:
        """Convert the metric features `values` back to metrics [..., M] in natural units, NaN if unused."""
        every = values.new_full((*values.shape[:-1], len(self.transform)), torch.nan)
        return self.transform.inverse(
            every.index_copy_(-1, self.metrics, values * self.spread[: len(self.metrics)])
        )

    def units(self, values: Tensor) -> Tensor:
        """Return each metric's change [M], in natural units, per unit of its feature near `values`."""
        return (self.in_units(values + 1 / 20) - self.in_units(values - 1 / 20)) * 10

    def on_channels(self, channels: int, shapes: int) -> Tensor:
        """Return a 0/1 matrix [D, A + 1, P] that selects, for each channel, its A shapes and performance."""
        picks = torch.eye(len(self.transform) + channels * shapes, dtype=torch.float64)[:, self.used]
        own = picks[len(self.transform) :].unflatten(0, (channels, shapes))
        return torch.cat([own, picks[len(self.transform) - 1].expand(channels, 1, -1)], dim=1)
