"""Makes a model's trajectories physically possible, and puts them in the form that clients get."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from assessment.answers import Traces
from sports.signals import Array, Channels
from sports.spec import DISTANCE, DURATION, TIME, DomainSpec

LEAST_SHARE = 0.25
"""No step's time or speed is drawn under this share of what it was."""
DETAIL = 3.0
"""Steps of the grid within which a rate knows the time better than the clock does."""
DECIMALS = 4


def bounded(spec: DomainSpec, channels: Channels) -> Channels:
    """Channels within their declared ranges, and time that never runs backwards."""
    drawn = {}
    for name, values in channels.items():
        if name == TIME:
            pace = np.diff(values)
            drawn[name] = _elapsed(np.maximum(pace, 1e-3 * np.abs(pace).mean()))
        else:
            low, high = spec.channels[name].minimum, spec.channels[name].maximum
            values = values if low is None else np.maximum(values, low)
            drawn[name] = values if high is None else np.minimum(values, high)
    return drawn


def performance(spec: DomainSpec, channels: Channels) -> float | None:
    """The performance measure as the trial itself shows it, where it does."""
    if spec.performance.metric == DURATION:
        return float(channels[TIME][-1]) if TIME in channels else None
    return float(np.nanmax(channels[spec.peak_of])) if spec.peak_of in channels else None


def scaled_to(spec: DomainSpec, channels: Channels, value: float) -> Channels:
    """The same trial, with that performance."""
    if not (drawn := performance(spec, channels)) or value / drawn <= 0:
        return channels
    name = spec.peak_of or TIME
    return channels | {name: channels[name] * (value / drawn)}


def coherent(spec: DomainSpec, axis: Array, current: Channels, changed: Channels) -> Channels:
    """`changed`, with channels that agree as well as those of `current` do. It takes as long as it did."""
    changed = dict(changed)
    related = {name: channel for name, channel in spec.channels.items() if name in current}
    rates = {name: channel.rate_of for name, channel in related.items() if channel.rate_of in related}
    for name, of in rates.items():
        # Two measurements of one change: its detail is the rate's.
        added = np.nan_to_num((changed[name] - current[name]) * np.gradient(current.get(TIME, axis)))
        apart = np.nan_to_num(added.cumsum() - added / 2 - changed[of] + current[of])
        if not np.isnan(changed[name]).any():
            changed[of] = changed[of] + apart - gaussian_filter1d(apart, DETAIL / 2)
    for name in (name for name, channel in related.items() if channel.rate_of == spec.axis == DISTANCE):
        if TIME in current:
            changed[name], changed[TIME] = _in_step(
                current[name], changed[name], current[TIME], changed[TIME]
            )
    for name, of in rates.items():
        before, after = (_rate(trial, of, axis) for trial in (current, changed))
        apart = np.nan_to_num(after - before - changed[name] + current[name])
        changed[name] = changed[name] + gaussian_filter1d(apart, DETAIL / 2)
    for name, channel in related.items():
        if (other := channel.opposes) in related:
            changed[name], changed[other] = _apart(
                current[name], current[other], changed[name], changed[other]
            )
    return bounded(spec, changed)


def _in_step(speed: Array, new_speed: Array, time: Array, new_time: Array) -> tuple[Array, Array]:
    """Two measurements of one thing: the detail is the speed's, and the sums are the clock's."""
    with np.errstate(all="ignore"):
        faster = np.where(speed > 0, np.fmax(new_speed / speed, LEAST_SHARE), 1)
    faster[np.isnan(new_speed)] = 1
    by_speed = np.diff(time) * 2 / (faster[1:] + faster[:-1])
    pace = np.maximum(
        by_speed + gaussian_filter1d(np.diff(new_time) - by_speed, DETAIL), LEAST_SHARE * by_speed
    )
    stretch = pace / by_speed
    edges = np.concatenate([stretch[:1], stretch, stretch[-1:]])
    return speed * faster * 2 / (edges[1:] + edges[:-1]), _elapsed(pace)


def _rate(trial: Channels, name: str, axis: Array) -> Array:
    return np.asarray(np.gradient(trial[name]) / np.gradient(trial.get(TIME, axis)))


def _apart(first: Array, second: Array, new_first: Array, new_second: Array) -> tuple[Array, Array]:
    """Two channels that work against each other, with any rise in their total overlap taken from both."""
    first_size, second_size = (max(float(np.fmax.reduce(values)), 1e-9) for values in (first, second))
    overlap = np.minimum(new_first / first_size, new_second / second_size)
    rise = np.nan_to_num(overlap - np.minimum(first / first_size, second / second_size))
    excess = rise.clip(min=0) * max(rise.sum(), 0) / max(rise.clip(min=0).sum(), 1e-9)
    return new_first - excess * first_size, new_second - excess * second_size


def traces(channels: Channels) -> Traces:
    drawn: Traces = {}
    for name, values in channels.items():
        drawn[name] = values.round(DECIMALS).tolist()
        for gap in np.isnan(values).nonzero()[0].tolist():
            drawn[name][gap] = None
    return drawn


def _elapsed(pace: Array) -> Array:
    return np.concatenate([[0.0], pace.cumsum()])
