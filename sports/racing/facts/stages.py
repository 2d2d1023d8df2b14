"""The time that each corner causes to be lost, split among its entry, its apex and its exit.

A slow exit goes on costing time down the next straight, and a slow apex costs time on both sides of it. Both
are a lack of kinetic energy, which costs `lack / speed**3` seconds a metre. So that time can be moved from
where the clock shows it to where it began.
"""

import numpy as np

from sports.facts import average
from sports.racing.facts.bends import Bends
from sports.signals import Indexes
from sports.trial import Array

ENTRY, APEX, EXIT = range(3)
_FADING = 300.0  # m over which drag and the engine's falling pull wear a lack of energy down by 63%
_EVEN_SHARE = 0.15  # of a general lack of pace that falls on all time alike


def attribution(
    laps: tuple[Array, Array],
    usual: Array,
    minimum: Array,
    bends: Bends,
    starts: Indexes,
    step: float,
    closed: bool,
) -> tuple[Array, Array]:
    """From the laps' speed and elapsed time [N, T] and minimum speeds [N, B].

    Returns seconds [N, S, 3], up to a constant, and what a general lack of pace costs in each segment [S].
    """
    (speed, elapsed), end, bent = laps, len(usual) - 1, bends.segments
    # A corner begins before all but the most timid lap has lifted, and ends no sooner than its exit.
    earliest, latest = np.zeros_like(starts), np.full_like(starts, end)
    approach = np.where(bends.between(bends.first, bends.apex), speed[:, bends.points], 0)
    tops = bends.first + approach.argmax(-1)
    latest[bent] = np.minimum(np.sort(tops, 0)[len(tops) // 10], bends.top)
    earliest[bent[bent + 1 < len(starts)] + 1] = bends.leaving[bent + 1 < len(starts)]
    edges = np.maximum(starts, np.maximum.accumulate(earliest))
    edges = np.r_[np.minimum.accumulate(np.minimum(edges, latest)[::-1])[::-1], end]

    cost = step / usual[:-1] ** 3
    onward = _onward(np.r_[edges, bends.apex], cost, bends.brakes, step, closed)
    passed_on = onward[: len(edges)] * np.nan_to_num(usual[edges] ** 2 - speed[:, edges] ** 2) / 2
    into = np.r_[0, cost.cumsum()]
    before, after = into[bends.apex] - into[bends.top], onward[len(edges) :]
    lack = np.nan_to_num(average(minimum**2) - minimum**2) / 2

    stages = np.zeros((len(speed), len(starts), 3))
    stages[..., APEX] = np.diff(elapsed[:, edges] + passed_on)
    entry = elapsed[:, bends.apex] - (elapsed[:, edges] + passed_on)[:, bent] - before * lack
    stages[:, bent, EXIT] = stages[:, bent, APEX] - entry - (before + after) * lack
    stages[:, bent, ENTRY], stages[:, bent, APEX] = entry, (before + after) * lack

    sensitivity = _EVEN_SHARE * np.diff(np.r_[0, (step / usual[:-1]).cumsum()][edges])
    sensitivity[bent] += (before + after) * usual[bends.apex] ** 2
    return stages, sensitivity


def _onward(points: Indexes, cost: Array, brakes: Indexes, step: float, closed: bool) -> Array:
    """Seconds that a unit of energy is worth at each point, from there until the brakes next go on."""
    count = len(cost)
    stops = np.r_[brakes, count + (brakes[0] if closed and len(brakes) else 0)]
    reach = stops[np.searchsorted(stops, points)] - points
    ahead = np.arange(max(reach.max(), 1))
    costs = np.where(ahead < reach[:, None], cost[(points[:, None] + ahead) % count], 0)
    return np.asarray(costs @ np.exp(-step * ahead / _FADING))
