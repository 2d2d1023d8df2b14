"""Finds the bends that a set of laps share, and splits each corner's time among its entry, apex and exit.

Bends are found once, on the laps' mean speed, so every lap is read at the same apex. A bend's stretch runs
from the straight before to the straight after, wherever the segment's boundaries lie, so a brake point is
found even if a coach has begun the corner after it. `reader` and `inputs` measure the facts on these.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from sports.facts import average
from sports.signals import Indexes, Mask
from sports.trial import Array

ENTRY, APEX, EXIT = range(3)
AROUND = 80.0  # m on either side of the apex: the corner's entry and its exit
_LEAST_DIP = 0.5  # m/s
_SECOND_DIP = 0.25  # of a segment's deepest dip: a neighbour this deep is part of the same bend
_EARLY = 150.0  # m before the usual top speed, where a timid driver may already have lifted
_REACH = 400.0  # m after the apex, by which anyone is flat out
_FADING = 300.0  # m over which drag and the engine's falling pull wear a lack of energy down by 63%
_EVEN_SHARE = 0.15  # of a general lack of pace that falls on all time alike


@dataclass(frozen=True)
class Bends:
    """Points of the axis, [B] each, for the B segments in which the car slows."""

    segments: Indexes
    first: Indexes
    top: Indexes  # the highest speed before the car first slows
    apex: Indexes  # the bottom of the deepest dip
    apex_top: Indexes  # the highest speed before that dip
    final: Indexes  # the bottom of the last dip, which is the apex unless the car slows again
    leaving: Indexes  # the exit
    last: Indexes
    points: Indexes  # [B, W], from first to last, and then last again
    columns: Indexes  # the same, with -1 for each repeat
    brakes: Indexes  # the top speed before every dip of the lap

    def between(self, start: Indexes, end: Indexes) -> Mask:
        """Return a mask [..., B, W] of the points from `start` to `end`, in which each counts once."""
        return np.asarray((self.columns >= start[..., None]) & (self.columns <= end[..., None]))


def find_bends(speed: Array, step: float, starts: Indexes) -> Bends:
    """Return each segment's bend: its deepest dip in the mean speed, with any deep dip next to it."""
    dips = scipy.signal.find_peaks(-speed, prominence=_LEAST_DIP)[0]
    tops = np.array([a + speed[a : b + 1].argmax() for a, b in pairwise([0, *dips, len(speed) - 1])])
    owners, depths = np.searchsorted(starts, dips, side="right") - 1, speed[tops[:-1]] - speed[dips]
    by_depth = np.argsort(depths)
    deepest = np.array(sorted(dict(zip(owners[by_depth], by_depth, strict=True)).values()), dtype=np.intp)

    def with_neighbour(side: int) -> Indexes:
        other = (deepest + side).clip(0, len(dips) - 1)
        joined = (owners[other] == owners[deepest]) & (depths[other] >= _SECOND_DIP * depths[deepest])
        return np.where(joined, other, deepest)

    opening, closing = with_neighbour(-1), with_neighbour(1)
    after_previous = np.r_[0, (dips + tops[1:]) // 2].astype(np.intp)
    first = np.maximum(tops[:-1] - round(_EARLY / step), after_previous[:-1])[opening]
    last = np.minimum(tops[1:], dips + round(_REACH / step))[closing]
    columns = first[:, None] + np.arange((last - first).max(initial=1) + 1)
    return Bends(
        segments=owners[deepest],
        first=first,
        top=tops[opening],
        apex=dips[deepest],
        apex_top=tops[deepest],
        final=dips[closing],
        leaving=np.minimum(dips[closing] + max(round(AROUND / step), 1), last),
        last=last,
        points=np.minimum(columns, last[:, None]),
        columns=np.where(columns <= last[:, None], columns, -1),
        brakes=tops[:-1],
    )


def territories(speed: Array, bends: Bends, starts: Indexes) -> Indexes:
    """Return the boundaries [S + 1] of the stretch of track that each segment answers for.

    They are the segments' own, moved so that a corner begins before all but the most timid lap has lifted,
    and ends no sooner than its exit.
    """
    end, bent = speed.shape[1] - 1, bends.segments
    earliest, latest = np.zeros_like(starts), np.full_like(starts, end)
    approach = np.where(bends.between(bends.first, bends.apex), speed[:, bends.points], 0)
    tops = bends.first + approach.argmax(-1)
    latest[bent] = np.minimum(np.sort(tops, 0)[len(tops) // 10], bends.top)
    earliest[bent[bent + 1 < len(starts)] + 1] = bends.leaving[bent + 1 < len(starts)]
    edges = np.minimum(np.maximum(starts, np.maximum.accumulate(earliest)), latest)
    return np.asarray(np.r_[np.minimum.accumulate(edges[::-1])[::-1], end])


def attribution(
    laps: tuple[Array, Array],
    usual: Array,
    minimum: Array,
    bends: Bends,
    edges: Indexes,
    step: float,
    closed: bool,
) -> tuple[Array, Array]:
    """Return the seconds [N, S, 3] that each stage causes, and each segment's share [S] of a lack of pace.

    `laps` is the speed and the elapsed time [N, T], and `minimum` the minimum speeds [N, B]. A slow exit goes
    on costing time down the next straight, and a slow apex costs time on both sides of it. Both are a lack of
    kinetic energy, which costs `lack / speed**3` seconds a metre, so that time is moved from where the clock
    shows it to where it began. The seconds are known only up to a constant for each stage.
    """
    (speed, elapsed), bent = laps, bends.segments
    cost = step / usual[:-1] ** 3
    onward = _onward(np.r_[edges, bends.apex], cost, bends.brakes, step, closed)
    passed_on = onward[: len(edges)] * np.nan_to_num(usual[edges] ** 2 - speed[:, edges] ** 2) / 2
    into = np.r_[0, cost.cumsum()]
    before, after = into[bends.apex] - into[bends.apex_top], onward[len(edges) :]
    lack = np.nan_to_num(average(minimum**2) - minimum**2) / 2

    stages = np.zeros((len(speed), len(edges) - 1, 3))
    stages[..., APEX] = np.diff(elapsed[:, edges] + passed_on)
    entry = elapsed[:, bends.apex] - (elapsed[:, edges] + passed_on)[:, bent] - before * lack
    stages[:, bent, EXIT] = stages[:, bent, APEX] - entry - (before + after) * lack
    stages[:, bent, ENTRY], stages[:, bent, APEX] = entry, (before + after) * lack

    sensitivity = _EVEN_SHARE * np.diff(np.r_[0, (step / usual[:-1]).cumsum()][edges])
    sensitivity[bent] += (before + after) * usual[bends.apex] ** 2
    return stages, sensitivity


def _onward(points: Indexes, cost: Array, brakes: Indexes, step: float, closed: bool) -> Array:
    """Return the seconds that a unit of energy saves from each point until the brakes next go on."""
    count = len(cost)
    stops = np.r_[brakes, count + (brakes[0] if closed and len(brakes) else 0)]
    reach = stops[np.searchsorted(stops, points)] - points
    ahead = np.arange(max(reach.max(), 1))
    costs = np.where(ahead < reach[:, None], cost[(points[:, None] + ahead) % count], 0)
    return np.asarray(costs @ np.exp(-step * ahead / _FADING))


def over_spans(reduction: np.ufunc, values: Array, starts: Indexes, ends: Indexes) -> Array:
    """Reduce [..., T] to [..., S], from each start to just before its end. An empty span gives NaN."""
    reduced = reduction.reduceat(values, np.column_stack([starts, ends]).ravel(), axis=-1)[..., ::2]
    return np.where(ends > starts, reduced, np.nan)
