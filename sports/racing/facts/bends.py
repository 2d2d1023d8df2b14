"""Where the car slows in each segment, and the stretch of track that belongs to that bend.

A stretch runs from the straight before to the straight after, wherever the segment's boundaries lie, so a
brake point is found even if a coach has begun the corner after it.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from sports.signals import Indexes, Mask
from sports.trial import Array

AROUND = 80.0  # m on either side of the apex: the corner's entry and its exit
_LEAST_DIP = 0.5  # m/s
_EARLY = 150.0  # m before the usual top speed, where a timid driver may already have lifted
_REACH = 400.0  # m after the apex, by which anyone is flat out


@dataclass(frozen=True)
class Bends:
    """Points of the axis, [B] each, for the B segments in which the car slows."""

    segments: Indexes
    first: Indexes
    top: Indexes  # the highest speed before the apex
    apex: Indexes
    leaving: Indexes  # its exit
    last: Indexes
    points: Indexes  # [B, W], from first to last, and then last again
    columns: Indexes  # the same, with -1 for each repeat
    brakes: Indexes  # the top speed before every dip, of which a segment may have several

    def between(self, start: Indexes, end: Indexes) -> Mask:
        """[..., B, W]. Each point counts once."""
        return np.asarray((self.columns >= start[..., None]) & (self.columns <= end[..., None]))


def find_bends(speed: Array, step: float, starts: Indexes) -> Bends:
    """From the laps' mean speed. A segment in which it dips twice is read at the deeper dip."""
    apexes = scipy.signal.find_peaks(-speed, prominence=_LEAST_DIP)[0]
    tops = np.array([a + speed[a : b + 1].argmax() for a, b in pairwise([0, *apexes, len(speed) - 1])])
    owners = np.searchsorted(starts, apexes, side="right") - 1
    by_depth = np.argsort(speed[tops[:-1]] - speed[apexes])
    deepest = np.array(sorted(dict(zip(owners[by_depth], by_depth, strict=True)).values()), dtype=np.intp)

    before = np.r_[0, (apexes + tops[1:]) // 2].astype(np.intp)
    first = np.maximum(tops[:-1] - round(_EARLY / step), before[:-1])[deepest]
    last = np.minimum(tops[1:], apexes + round(_REACH / step))[deepest]
    columns = first[:, None] + np.arange((last - first).max(initial=1) + 1)
    points, columns = np.minimum(columns, last[:, None]), np.where(columns <= last[:, None], columns, -1)
    leaving = np.minimum(apexes[deepest] + max(round(AROUND / step), 1), last)
    return Bends(
        owners[deepest], first, tops[deepest], apexes[deepest], leaving, last, points, columns, tops[:-1]
    )


def rise(values: Array, level: Array | float, after: Indexes) -> Array:
    """Where rows [..., W] first reach a level from below, past the column `after`, in fractional columns.

    NaN if they never do, or if a gap in the data comes first.
    """
    excess = values - np.asarray(level)[..., None]
    reached = ~(excess[..., 1:] < 0) & ~(excess[..., :-1] >= 0)
    reached &= np.arange(reached.shape[-1]) >= after[..., None]
    column = reached.argmax(-1)
    low, high = taken(excess, column), taken(excess, column + 1)
    return np.asarray(column + low / np.where(reached.any(-1), low - high, np.nan))


def last_rise(values: Array, level: Array | float, before: Indexes) -> Array:
    """As `rise`, but the last such place up to the column `before`."""
    end = values.shape[-1] - 1
    return np.asarray(end - rise(-values[..., ::-1], -level, end - before))


def taken(values: Array, columns: Indexes) -> Array:
    """[..., W] -> [...], one column of each row."""
    rows = values.reshape(-1, values.shape[-1])
    return np.asarray(rows[np.arange(len(rows)), columns.ravel()].reshape(columns.shape))


def highest(values: Array, where: Mask) -> Indexes:
    """The column of each row's highest known value among those allowed."""
    return np.asarray(np.where(where & (values == values), values, -np.inf).argmax(-1))
