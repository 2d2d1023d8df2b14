"""Reads a trial as P features: its performance, its metrics, and the amounts of a few shapes on each channel.

This is the first step of both training and a fit. Noise is correlated along a trial, so a reconstruction
error is weighed by its features and not point by point. Means, smoothing and regression
that pass over NaN come first. Three parts follow:

- `Transform` makes each metric symmetric, and alike in spread from one context to the next.
- `ContextEncoder` describes each point of a context's grid by what goes on around it, such as braking or
  turning in, so that what was learned about such points carries over to a context that few people have tried.
- `Features` reads the shapes. A shape means the same in every context, and each channel has its own, so a
  logger that lacks a channel lacks only its shapes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

TINY = 1e-12
ITERATIONS = 8
"""Of MacKay's updates, by which the evidence sets a regression's prior variances."""
MAD = 1.4826
"""Standard deviations of a normal distribution in its median absolute deviation."""


def average(values: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean over the first dimension, or NaN where nothing was seen."""
    flat, weights = values.reshape(len(values), -1), weights.to(values.dtype)
    return (weights @ flat.nan_to_num() / (weights @ (~flat.isnan()).to(flat.dtype))).view(values.shape[1:])


def group_means(values: Tensor, group: Tensor, groups: int, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return each group's weighted mean along the first dimension, and the weight behind each element."""
    seen = ~values.isnan() * weights.to(values.dtype).view(-1, *[1] * (values.ndim - 1))
    zeros = values.new_zeros(groups, *values.shape[1:])
    counts = zeros.index_add(0, group, seen)
    return zeros.index_add_(0, group, values.nan_to_num().mul_(seen)) / counts, counts


def winsorised(values: Tensor, reach: float = 5.0) -> Tensor:
    """Clip each column to about `reach` robust standard deviations from its median."""
    median = values.nanmedian(0).values
    distance = (values - median).abs()
    # The mean distance suits a skewed column, or one that is mostly a single value.
    most = reach**2 * distance.nanquantile(0.75, dim=0, interpolation="lower")
    limit = reach * 1.25 * distance.minimum(most.where(most > 0, torch.inf)).nanmean(0)
    return values.clamp(median - limit, median + limit)


def smooth(values: Tensor, width: float) -> Tensor:
    """Return a Gaussian average along the grid of [..., T, D], `width` steps wide."""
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
    """Return the nearest matrix with no eigenvalue under `floor`, as pairwise moments may have one."""
    values, vectors = torch.linalg.eigh(covariance)
    repaired: Tensor = vectors * values.clamp_min(floor) @ vectors.T
    return repaired


@dataclass(frozen=True)
class BayesianFit:
    weights: Tensor  # [C]
    held_out: Tensor  # each row's prediction with itself left out
    residual: float  # variance
    error: float  # the variance that error in the weights adds to a prediction


def regress(inputs: Tensor, target: Tensor, rows: Tensor, kinds: Tensor, scales: Tensor) -> BayesianFit:
    """Bayesian regression, with one prior variance for each kind of input [C]. `rows` are weights.

    `scales` [C] are the prior standard deviations that the evidence starts from. They count as one weight.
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
    return BayesianFit(weights, held_out, float(noise), float(leverage.mean()))


@dataclass(frozen=True)
class Moments:
    """The sums that regress each channel's T values on that channel's C covariates."""

    gram: Tensor  # [D, C, C]
    products: Tensor  # [D, C, T]
    squares: Tensor  # [D]
    rows: Tensor  # [D], degrees of freedom

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def solve(self, expected: Tensor) -> Tensor:
        """Slopes [D, C, T], shrunk toward `expected` as far as the evidence asks, covariate by covariate.

        So a subskill that does nothing to a channel gets no slope there, and three people move little.
        """
        products = self.products - self.gram @ expected
        squares = self.squares - (expected * (self.products + products)).sum((1, 2))
        outer, rows = products @ products.mT, self.rows[:, None]
        # With few rows for each covariate the evidence cannot tell slopes from noise, so some is fixed.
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
    """asinh(metric / knee), a logarithm beyond the knee, and then Yeo and Johnson's power transform."""

    knee: Tensor  # [M]
    centre: Tensor
    scale: Tensor
    power: Tensor  # 1 changes nothing

    @staticmethod
    def learn(metrics: Sequence[Tensor], powers: bool) -> "Transform":
        """Choose each metric's transform by likelihood.

        A tie goes to the logarithm, because a longer course spreads its times further. `powers` suit only
        contexts whose metrics are of similar size.
        """
        tamed = [winsorised(values) for values in metrics]
        pooled = torch.cat(tamed)
        size, ones = pooled.abs().nanmean(0).nan_to_num().clamp_min(TINY), torch.ones_like(pooled[0])
        knees = torch.tensor([0.1, 0.5, 50.0], dtype=torch.float64)[:, None, None] * size
        knee = _likeliest(Transform(knees, 0 * ones, ones, ones), knees, tamed, 2 * torch.arange(3.0))
        logs = (pooled / knee).asinh()
        centre = logs.nanmean(0).nan_to_num()
        scale = (logs - centre).square().nanmean(0).sqrt().nan_to_num()
        scale = scale.where(scale > 1e-9, 1)
        if not powers:
            return Transform(knee, centre, scale, ones)
        choices = torch.linspace(-1.1, 3.1, 15, dtype=torch.float64)
        options = choices[:, None, None] * ones
        power = _likeliest(Transform(knee, centre, scale, options), options, tamed, (choices - 1) ** 2)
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


def _likeliest(transforms: Transform, options: Tensor, metrics: Sequence[Tensor], penalty: Tensor) -> Tensor:
    """Return [M] the most likely of the `options` [H, 1, M], giving each context its own mean."""
    parts, pooled = [transforms(values) for values in metrics], torch.cat(list(metrics))
    squares = torch.cat([part - part.nanmean(1, keepdim=True) for part in parts], dim=1).square().nanmean(1)
    step = 1e-6 * pooled.abs().nanmean(0)
    slope = ((transforms(pooled + step) - transforms(pooled)) / step).log().nanmean(1)
    spare = torch.stack([((~values.isnan()).sum(0) - 1).clamp_min(0) for values in metrics]).sum(0)
    likelihood = (spare * (slope - squares.clamp_min(TINY).log() / 2)).nan_to_num(posinf=0, neginf=0)
    return options[:, 0].gather(0, (likelihood - penalty[:, None]).argmax(0)[None])[0]


HIDDEN = 160
WIDTHS = (1.0, 3.0, 8.0)
"""Of the neighbourhoods that describe a point, in steps of the grid."""
RIDGE = 0.1


@dataclass(frozen=True)
class Encoding:
    points: Tensor  # [T, F]
    amplitude: Tensor  # [D], of each channel in this context: effects carry over as shares of it

    def encode(self, values: Tensor) -> Tensor:
        """Express values along the grid [D, C, T] in the encoder's terms [D, C, F]."""
        return (values / self.amplitude[:, None, None]).float().matmul(self.points).double()

    def decode(self, output: Tensor) -> Tensor:
        """Draw values in the encoder's terms [D, C, F] along this context's grid [D, C, T]."""
        return (output.float() @ self.points.T).double() * len(self.points) * self.amplitude[:, None, None]


@dataclass(frozen=True)
class ContextEncoder:
    layer: Tensor  # random, and never trained
    whitening: Tensor  # [F, F]

    @staticmethod
    def learn(trials: Iterable[tuple[Tensor, Tensor, float]], channels: int, seed: int) -> "ContextEncoder":
        """Draw the random layer and whiten it over each context's mean trial, variance [D] and weight."""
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
    level = mean.nanmean(0)
    amplitude = ((mean - level).square().nanmean(0) + scatter + (level / 100) ** 2).nan_to_num().sqrt()
    amplitude, views = amplitude.clamp_min(TINY), []
    for width in WIDTHS:
        view = smooth((mean - level) / amplitude, width).nan_to_num()
        views += [view, 2 * width * torch.gradient(view, dim=0)[0]]
    inputs = torch.cat([*views, torch.ones_like(mean[:, :1])], dim=1)
    return torch.cat([inputs / 2, (inputs @ layer).relu()], dim=1), amplitude


SHAPES = 64
"""In all, shared between the channels that the cohort has."""
MIN_PEOPLE = 4
"""For a metric to be used, and for each shape."""
MIN_COVERAGE = 0.6
"""The share of a channel that must be seen for its shapes to be read."""


@dataclass(frozen=True)
class Summary:
    """One context's trials, by period."""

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
        """Return the periods' mean trials less the context's [D, U', T], with 0 for what was not seen."""
        return (self.means - self.mean).nan_to_num().permute(2, 0, 1)


def learn_shapes(summaries: Sequence[Summary], encodings: Sequence[Encoding], people: int) -> Tensor:
    """Return the shapes [D, A, F]: principal components of how people differ, in the encoder's terms."""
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
    """Return [D, T, A + 1] the weighted least squares matrix that reads each shape's amount from a trial.

    The last column weighs the points.
    """
    # Flat out on a straight everyone agrees, but no point is trusted far beyond its channel's average.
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
    """Return the amounts [N, D * A] of the shapes in residual trajectories [N, T, D]."""
    channels = residuals.permute(2, 0, 1).contiguous()
    seen = (channels == channels).float() @ reader[..., -1:]
    amounts = channels.nan_to_num_() @ reader[..., :-1] / seen.masked_fill_(seen < MIN_COVERAGE, torch.nan)
    return amounts.transpose(0, 1).flatten(1)


@dataclass(frozen=True)
class Features:
    transform: Transform
    used: Tensor  # [P], places among the M metrics and then the D * A amounts. Performance comes first
    spread: Tensor  # [P], within a context

    @staticmethod
    def learn(transform: Transform, raw: Sequence[Tensor], periods: Sequence[Tensor]) -> "Features":
        """Choose and scale the features, from each context's metrics and amounts `raw` [N, M + D * A]."""
        tamed = [winsorised(values) for values in raw]
        pooled, owners = torch.cat(tamed), torch.cat(list(periods))
        spare = torch.stack([((~values.isnan()).sum(0) - 1).clamp_min(0) for values in raw]).sum(0)
        within = torch.cat([values - values.nanmean(0) for values in tamed]).square().nansum(0) / spare
        variance = within.where(spare >= MIN_PEOPLE - 1, (pooled - pooled.nanmean(0)).square().nanmean(0))
        _, counts = group_means(pooled, owners, int(owners.max()) + 1, torch.ones(len(owners)))
        usable = (counts.count_nonzero(dim=0) >= MIN_PEOPLE) & (variance > TINY)
        performance = len(transform) - 1
        usable[performance] = False
        used = torch.cat([torch.tensor([performance]), usable.nonzero()[:, 0]])
        return Features(transform, used, variance.nan_to_num(1).clamp_min(TINY).sqrt()[used])

    @cached_property
    def metrics(self) -> Tensor:
        """The metrics that the first features are."""
        return self.used[self.used < len(self.transform)]

    def __call__(self, transformed: Tensor, amounts: Tensor) -> Tensor:
        return torch.cat([transformed, amounts], dim=1)[:, self.used] / self.spread

    def in_units(self, values: Tensor) -> Tensor:
        """Return the metrics [..., M] that these leading features stand for, with NaN for unused ones."""
        every = values.new_full((*values.shape[:-1], len(self.transform)), torch.nan)
        return self.transform.inverse(
            every.index_copy_(-1, self.metrics, values * self.spread[: len(self.metrics)])
        )

    def units(self, values: Tensor) -> Tensor:
        """Return [M] the size of one unit of each metric's feature, at these values."""
        return (self.in_units(values + 1 / 20) - self.in_units(values - 1 / 20)) * 10

    def on_channels(self, channels: int, shapes: int) -> Tensor:
        """Return [D, A + 1, P] a selector of each channel's features: its shapes and performance."""
        picks = torch.eye(len(self.transform) + channels * shapes, dtype=torch.float64)[:, self.used]
        own = picks[len(self.transform) :].unflatten(0, (channels, shapes))
        return torch.cat([own, picks[len(self.transform) - 1].expand(channels, 1, -1)], dim=1)
