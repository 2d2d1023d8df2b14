"""Tells whether two aligned laps are one lap that was exported twice. Storage asks before it counts a lap.

Exports differ by rounding, resampling, a shifted cut and filtering. The first two vanish under a blur, and
the last two are a sum of the trace's own derivatives. What is left is next to nothing for one lap, whereas of
two laps, however alike, one is a little faster through some corner.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sports.signals import median
from sports.spec import TIME
from sports.trial import Array, Channels

OFFSET = "lateral_offset"
STEP = 0.25  # s between the points that are compared
BLUR = 1.5  # s
DERIVATIVES = 4  # that stand for a filter, delay included
MAX_TIME_APART = 1.0  # s, in the median
SPEED_TOLERANCES = ((0.025, 0.55), (0.12, 0.12))
"""What may be left of the difference in speed, in m/s and as a share of it. A heavy filter leaves more."""
CHANNEL_TOLERANCE = 0.06  # of a channel's standard deviation, in the median
OTHER_SENSOR = 0.05  # m/s by which a speed that is derived from position differs from a measured one
NEGLIGIBLE = 1e-4  # m/s
SAME_PATH = 0.05  # m, in the median: six decimals of a degree are 0.1 m
SAME_TIME = 0.01  # s, in the median


def same_lap(first: Channels, second: Channels) -> bool:
    """Return whether the laps are one. They are compared by time, as place depends on their channels."""
    if not all("speed" in lap and TIME in lap for lap in (first, second)):
        return False
    if len(first[TIME]) != len(second[TIME]) or (apart := _size(first[TIME] - second[TIME])) > MAX_TIME_APART:
        return False
    before, left = _difference(first, second, "speed")
    same_speed = any(left <= min(limit, share * before + NEGLIGIBLE) for limit, share in SPEED_TOLERANCES)
    if not same_speed and not (apart < SAME_TIME and _same_fixes(first, second, before)):
        return False
    return all(
        _difference(first, second, name)[1] <= CHANNEL_TOLERANCE * np.nanstd(first[name]) + NEGLIGIBLE
        for name in first.keys() & second.keys() - {TIME, "speed", OFFSET, "gear"}
    )


def _same_fixes(first: Channels, second: Channels, speed_difference: float) -> bool:
    """Whether both laps hold the same positions, from which an export without speed has derived its own."""
    if OFFSET not in first or OFFSET not in second:
        return False
    # Laps that lie on the outline itself share a path without being one lap.
    is_telling = speed_difference > OTHER_SENSOR or _size(first[OFFSET]) > 2 * SAME_PATH
    return is_telling and _size(first[OFFSET] - second[OFFSET]) < SAME_PATH


def _size(gap: Array) -> float:
    seen = np.abs(gap[np.isfinite(gap)])
    return median(seen) if seen.size else 0.0


def _difference(first: Channels, second: Channels, name: str) -> tuple[float, float]:
    """Return the mean difference in a channel, and the median of the part that no export explains."""
    seen = np.isfinite(first[TIME] + second[TIME] + first[name] + second[name])
    seen[[0, -1]] = False  # half cells, whose means are off their points
    if np.count_nonzero(seen) < len(seen) / 2:
        return (np.inf, np.inf) if name == "speed" else (0.0, 0.0)
    time = np.arange(first[TIME][seen][0], first[TIME][seen][-1], STEP)
    ours, theirs = (np.interp(time, lap[TIME][seen], lap[name][seen]) for lap in (first, second))
    gap, *terms = gaussian_filter1d([ours - theirs, ours + theirs], BLUR / STEP, mode="nearest")
    for _ in range(DERIVATIVES):
        terms.append(np.gradient(terms[-1]))
    # Exports that are cut a sample apart at either end also run at slightly different rates.
    design = np.column_stack([*terms[1:], terms[1] * time / time[-1]])
    left = gap - design @ np.linalg.lstsq(design, gap)[0]
    return float(np.abs(first[name] - second[name])[seen].mean()), _size(left)
