"""Telling an empty cell that means "unchanged" from one that means "not measured"."""

import numpy as np

from sports.resampling import GAP_STEPS
from sports.trial import Array

MAX_REPEATS = 0.02  # of the values: a change may be too small to show once it is rounded
MIN_WAITS = 3
MIN_AGREEING = 0.8  # of the waits


def is_written_on_change(time: Array, values: Array) -> bool:
    """Such a column repeats no value. After each wait it goes on from where it was, or leaves a stop."""
    written = np.isfinite(values)
    if written.all() or written.sum() <= MIN_WAITS:
        return False
    values, waits, empty_cells = values[written], np.diff(time[written]), np.diff(np.flatnonzero(written)) > 1
    if ((jumps := np.abs(np.diff(values))) == 0).mean() > MAX_REPEATS:
        return False
    at_stop = (values[:-1] == values.min()) | (values[:-1] == values.max())
    if at_stop.all():
        return True  # a switch
    long = empty_cells & (waits > GAP_STEPS * np.quantile(waits, 0.1))
    if long.sum() < MIN_WAITS:
        return False
    return bool((at_stop | (jumps <= np.quantile(jumps[~long], 0.99)))[long].mean() >= MIN_AGREEING)


def carried_forward(values: Array) -> Array:
    return values[np.maximum.accumulate(np.where(np.isfinite(values), np.arange(len(values)), 0))]
