"""Dynamic time warping of a trial's shape onto a template, and the template that many trials share."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sports.trial import Array, Channels

FINENESS = 4
"""A trial is searched at this many moments for each point of the template, and may go this many times
slower or faster than its own average."""
STIFFNESS = 0.001  # the cost of doubling or halving the pace, as a squared mismatch in shares of the range
ROUNDS = 2


def at_shares(values: Array, shares: Array) -> Array:
    return np.interp(shares, np.linspace(0, 1, len(values)), values)


def warp(shape: Channels, template: Channels) -> Array:
    """The share of the trial's duration at which it reaches each point of the template.

    Both are evenly spaced in time, and have a channel in common. Size and offset do not matter.
    """
    points = len(next(iter(template.values())))
    shares = np.linspace(0, 1, FINENESS * (points - 1) + 1)
    mismatch = np.mean(
        [
            (_normalised(template[name])[:, None] - _normalised(at_shares(shape[name], shares))) ** 2
            for name in sorted(shape.keys() & template.keys())
        ],
        axis=0,
    )
    steps = np.arange(FINENESS**2, 0, -1)
    penalty = STIFFNESS * np.log2(steps / FINENESS) ** 2
    costs = np.full((points, len(steps) + len(shares)), np.inf)
    costs[0, len(steps)] = 0
    earlier = sliding_window_view(costs, len(shares), axis=1)[:, :-1]  # [point, step, moment]
    for point in range(1, points):
        costs[point, len(steps) :] = (earlier[point - 1] + penalty[:, None]).min(0) + mismatch[point]
    path = [len(shares) - 1]
    for point in range(points - 2, -1, -1):
        path.append(path[-1] - int(steps[(earlier[point, :, path[-1]] + penalty).argmin()]))
    return shares[path[::-1]]


def mean_shape(shapes: Sequence[Channels]) -> tuple[Channels, list[Array]]:
    """The mean shape at the mean pace, and each shape's warp onto it. All have equally many points."""
    fullest = max(shapes, key=len)
    even = np.linspace(0, 1, len(next(iter(fullest.values()))))
    # A plain mean would be blurred, so the nearest real shape starts in its place.
    blurred = _mean(shapes, [even] * len(shapes))
    template = min((s for s in shapes if len(s) == len(fullest)), key=lambda s: _distance(s, blurred))
    warps = [even]
    for _ in range(ROUNDS if len(shapes) > 1 else 0):
        warps = [warp(shape, template) if shape.keys() & template.keys() else even for shape in shapes]
        pace = np.mean(warps, axis=0)
        warps = [np.interp(even, pace, shares) for shares in warps]
        template = _mean(shapes, warps)
    return template, warps


def _mean(shapes: Sequence[Channels], warps: Sequence[Array]) -> Channels:
    pairs = list(zip(shapes, warps, strict=True))
    return {
        name: np.mean([at_shares(shape[name], shares) for shape, shares in pairs if name in shape], axis=0)
        for name in sorted({name for shape in shapes for name in shape})
    }


def _distance(shape: Channels, other: Mapping[str, Array]) -> float:
    return float(sum(np.square(_normalised(shape[name]) - _normalised(other[name])).sum() for name in shape))


def _normalised(values: Array) -> Array:
    """By its range, which unlike its mean and spread does not depend on where the time was spent."""
    low, high = np.quantile(values, [0.01, 0.99])
    return np.asarray((values - low) / ((high - low) or 1))
