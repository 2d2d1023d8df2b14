"""Mask a recording's faults, and check speed, distance and position against each other."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solveh_banded
from scipy.ndimage import median_filter

from sports.errors import InputError
from sports.layout import StartLine
from sports.racing.laps.outing import FRACTION, STANDSTILL, Outing, to_metres
from sports.recording import Recording, Series
from sports.signals import Mask, Points, bridged, integral, median, rising, running_sum
from sports.spec import DISTANCE, TIME, DomainSpec
from sports.trial import Array

FASTEST = 150.0  # m/s: a derived speed above this is a jump in position or distance
DISTANCE_CHANNELS = (FRACTION, DISTANCE)
FEWEST_SAMPLES = 10
LONGEST_HOLD = 1.5  # s for which a logger repeats a speed that it has not measured again
LONGEST_COAST = 60.0  # s of a gap for which the car is taken to go on: a clock may jump by years
STOP = 0.5  # s at a standstill
HARDEST_BRAKING = 60.0  # m/s²
WRONG_UNIT = 1.5  # the least ratio of two units of speed is 1.6, of miles to kilometres
MOST_DISAGREEING = 0.12  # of the time in motion
EXACT = 0.05  # m between distance and speed in any one step, which leaves no noise to smooth
DRIFT = 0.05  # m²/s³: how freely a distance or a place departs from the integral of speed


JERK = 3.0  # m²/s⁵: how freely a car changes its acceleration
SPARSE = 0.25  # s between fixes, beyond which much of what looks like noise is cornering
SPIKE = 60.0  # m from the neighbouring fixes, beyond what the car's own movement explains
FEWEST_FIXES = 10


SHORTEST_GAP = 0.7  # s; anything shorter is interpolated
SLOWEST_RATE = 2.0  # s between samples


KNOT_STEP = 0.1  # s
LONGEST_BRIDGE = 12.0  # s; longer gaps are shortened, so that cost follows the samples and not the clock
LEAST_OUTLIER = 3.0  # m
NOISE_STEP = 0.25  # s; closer samples are often interpolated, and hide their noise
MOST_NOISE = 5.0  # m
ROUNDS = 5
_OTHERS = np.array([np.delete(np.arange(5), index) for index in range(5)])


@dataclass(frozen=True)
class Curve:
    time: Array
    values: NDArray[Any]

    def at(self, time: Array) -> NDArray[Any]:
        return np.asarray(np.interp(time, self.time, self.values))

    def slope(self) -> "Curve":
        return Curve(self.time, np.gradient(self.values) / np.gradient(self.time))


@dataclass(frozen=True)
class Path:
    curve: Curve
    fixes: Array  # when the position was really seen
    speed: Array  # at the fixes
    origin: StartLine | None  # None for x and y, whose map is unknown
    spikes: int  # how many fixes were dropped as impossible


def clean(recording: Recording, spec: DomainSpec) -> Outing:
    notes: list[str] = []
    series = dict(recording.channels)
    if sparse := [name for name, one in series.items() if len(one.time) < FEWEST_SAMPLES]:
        notes.append(f"Not used, for having under {FEWEST_SAMPLES} samples: {', '.join(sparse)}.")
        series = {name: one for name, one in series.items() if name not in sparse}
    if "speed" in series and series["speed"].values.max() < STANDSTILL:
        del series["speed"]
    path = find_path(series)
    if path is not None and path.spikes:
        notes.append(f"Dropped {path.spikes} of the positions as spikes.")
    followed = next(
        (name for name in DISTANCE_CHANNELS if name in series and np.ptp(series[name].values) > 0), None
    )
    if "speed" in series:
        speed = _measured_speed(series["speed"], notes)
        if path is not None:
            _check_unit(speed, path.fixes, path.speed, "position")
    else:
        speed = _derived_speed(series, path)
        notes.append(f"Speed was derived from {DISTANCE if path is None else 'position'}.")
    series["speed"] = speed

    kept = {
        name: one for name, one in series.items() if name in spec.channels and name not in (TIME, DISTANCE)
    }
    ends = [np.array([0, recording.end])] if recording.single_trial and recording.end else []
    time = timeline([one.time for one in kept.values()] + ends)
    channels = {
        name: on_timeline(one, time, hold=spec.channels[name].interpolation == "hold")
        for name, one in kept.items()
    }
    odometer = integral(
        running_sum(np.minimum(np.diff(time), LONGEST_COAST)), np.interp(time, speed.time, speed.values)
    )
    if followed is not None:
        odometer = _corrected(time, odometer, speed, series[followed], in_metres=followed == DISTANCE)
    position, origin, fix_interval = None, None, 0.0
    if path is not None and (position := _trusted_position(path, time, channels["speed"])) is not None:
        origin, fix_interval = path.origin, median(np.diff(path.fixes))
    elif path is not None:
        notes.append("Position often disagrees with speed, so it was not used to cut or place laps.")
    # From position, a hairpin between two fixes looks like a moment at rest.
    stop = STOP if "speed" in recording.channels else max(STOP, 3 * fix_interval)
    odometer = rising(odometer - odometer[0])
    return Outing(time, channels, odometer, followed, speed.time, position, origin, fix_interval, stop, notes)


def _measured_speed(speed: Series, notes: list[str]) -> Series:
    """Without repeats of a held value, and without spikes and dropouts."""
    time, values = speed.time, np.maximum(speed.values, 0)
    fresh = np.append(True, values[1:] != values[:-1])
    if np.count_nonzero(fresh) < len(fresh) / 2:
        holds = np.diff(np.append(time[fresh], time[-1]))
        usual = min(2 * median(holds), LONGEST_HOLD)
        keep = fresh | (holds[np.cumsum(fresh) - 1] > usual)
        keep[-1] = True
        # Inside a long run the logger's own rate would hide how seldom speed is measured.
        keep &= fresh | np.append(np.diff(time // max(usual / 2, 0.05)) > 0, True)
        time, values = time[keep], values[keep]
    step = np.gradient(time)
    possible = np.abs(values - median_filter(values, 7, mode="nearest")) < 3 + HARDEST_BRAKING / 2 * step
    if possible.all():
        return Series(time, values)
    notes.append(f"Dropped {np.count_nonzero(~possible)} of the values of speed as spikes.")
    return Series(time[possible], values[possible])


def _derived_speed(series: dict[str, Series], path: Path | None) -> Series:
    if path is not None:
        return Series(path.fixes, np.minimum(path.speed, FASTEST))
    if DISTANCE not in series or np.ptp(series[DISTANCE].values) == 0:
        raise InputError(
            "Nothing in the file shows a car moving, so it holds no lap. Send at least "
            f"{FEWEST_SAMPLES} samples of speed, position or distance, or state which columns hold them."
        )
    time, steps = series[DISTANCE].time, np.diff(series[DISTANCE].values)
    rate = steps / np.diff(time)
    rate[(rate < 0) | (steps > 50 + FASTEST * np.diff(time))] = np.nan
    driven = running_sum(np.nan_to_num(bridged(time[1:], rate)) * np.diff(time))
    return Series(time, np.maximum(smoothing_spline(time, driven, 3, 10.0, 0.05).slope().at(time), 0))


def _check_unit(speed: Series, time: Array, implied: Array, source: str) -> None:
    stated = np.interp(time, speed.time, speed.values)
    moving = (stated > STANDSTILL) & (implied > STANDSTILL / 4)
    ratio = median(stated[moving] / implied[moving]) if moving.any() else 1.0
    if not 1 / WRONG_UNIT < ratio < WRONG_UNIT:
        raise InputError(
            f"Speed is {ratio:.2f} times what {source} and time imply, so a unit is wrong. "
            f"State the units of speed, {source} and time."
        )


def _corrected(time: Array, odometer: Array, speed: Series, distance: Series, in_metres: bool) -> Array:
    """The integral of speed, led by a distance channel that may reset, jump or count whole metres."""
    expected = np.interp(distance.time, time, odometer)
    ticks = np.flatnonzero(np.append(True, np.diff(distance.time // 2) > 0))
    moments, driven, counted = distance.time[ticks], np.diff(expected[ticks]), np.diff(distance.values[ticks])
    if in_metres:
        _check_unit(speed, (moments[1:] + moments[:-1]) / 2, counted / np.diff(moments), DISTANCE)
    onward = (counted > 0) & (driven > STANDSTILL)
    fresh = np.append(True, distance.values[1:] != distance.values[:-1])
    if not onward.any() or np.count_nonzero(fresh) < FEWEST_SAMPLES:
        return odometer
    scale = 1.0 if in_metres else median(driven[onward] / counted[onward])
    steps = np.diff(expected[fresh])
    gains = scale * np.diff(distance.values[fresh]) - steps
    gains[np.abs(gains) > 30 + steps / 2] = 0
    if np.abs(gains).max() < EXACT:
        return np.asarray(odometer + np.interp(time, distance.time[fresh], running_sum(gains)))
    return np.asarray(
        odometer + smoothing_spline(distance.time[fresh], running_sum(gains), 2, DRIFT, 0.005).at(time)
    )


def _trusted_position(path: Path, time: Array, speed: Array) -> Points | None:
    """None where positions often move otherwise than the car does."""
    seen = covered(path.fixes, time) & (time >= path.fixes[0]) & (time <= path.fixes[-1])
    moving = seen & (speed > STANDSTILL)
    disagreeing = np.abs(np.interp(time, path.fixes, path.speed) - speed) > 5 + speed / 5
    if np.count_nonzero(disagreeing & moving) >= MOST_DISAGREEING * np.count_nonzero(moving):
        return None
    return np.where(seen, path.curve.at(time), np.nan)


def find_path(channels: dict[str, Series]) -> Path | None:
    """None if the recording has no position, or one that never moves."""
    origin = None
    if "latitude" in channels and "longitude" in channels:
        time, north, east = _paired(channels["latitude"], channels["longitude"])
        if not len(time):
            return None
        origin = StartLine(latitude=median(north), longitude=median(east))
        points = to_metres(north, east, origin)
    elif "x" in channels and "y" in channels:
        time, east, north = _paired(channels["x"], channels["y"])
        points = east + 1j * north
    else:
        return None
    if len(time) >= FEWEST_FIXES:
        time, points = _fresh(time, points, channels.get("speed"))
    if len(time) < FEWEST_FIXES:
        return None
    step = median(np.diff(time))
    inliers = _inliers(points, step)
    time, points = time[inliers], points[inliers]
    if len(time) < FEWEST_FIXES or np.abs(points - points[0]).max() < SPIKE / 2:
        return None
    curve = smoothing_spline(time, points, 3, JERK * max(1, step / SPARSE), least_noise=0.05)
    return Path(curve, time, np.abs(curve.slope().at(time)), origin, len(inliers) - len(time))


def _paired(first: Series, second: Series) -> tuple[Array, Array, Array]:
    """Both coordinates at the first one's moments, where the second was seen about then."""
    if np.array_equal(first.time, second.time):
        return first.time, first.values, second.values
    after = np.clip(np.searchsorted(second.time, first.time), 1, len(second.time) - 1)
    since, until = first.time - second.time[after - 1], second.time[after] - first.time
    usual = np.median(np.diff(second.time))
    near = (since == 0) | (until == 0) | ((since > 0) & (until > 0) & (since + until < 4 * usual))
    return first.time[near], first.values[near], np.interp(first.time[near], second.time, second.values)


def _fresh(time: Array, points: Points, speed: Series | None) -> tuple[Array, Points]:
    """Without the fixes that a logger repeats while the car moves on."""
    if (fresh := np.append(True, points[1:] != points[:-1])).all():
        return time, points
    moved = np.abs(np.diff(points[fresh])) / np.diff(time[fresh])
    moving = np.r_[moved > STANDSTILL / 2, False][np.cumsum(fresh) - 1]
    moving |= time - time[fresh][np.cumsum(fresh) - 1] < 1
    if speed is not None:
        moving |= np.interp(time, speed.time, speed.values) > STANDSTILL
    return time[fresh | ~moving], points[fresh | ~moving]


def _inliers(points: Points, step: float) -> Mask:
    """False for the spikes that are so far out that they would drag a smoother along."""
    reach = max(3, round(1 / max(step, 0.01)))
    strides = np.abs(np.diff(points))
    if strides.max() < SPIKE / 3:
        return np.ones(len(points), bool)
    width = 2 * reach + 1
    east, north = (median_filter(part, width, mode="mirror") for part in (points.real, points.imag))
    stride = median_filter(np.abs(np.gradient(points)), 3 * width, mode="mirror")
    return np.asarray(np.abs(points - east - 1j * north) < SPIKE + stride * width / 3)


def timeline(clocks: list[Array]) -> Array:
    """The fastest channel's moments, the others' where it is silent, and one moment inside each gap."""
    time, *others = sorted(clocks, key=len, reverse=True)
    for other in others:
        if not _same(other, time):
            extra = other[~covered(time, other) | (other < time[0]) | (other > time[-1])]
            time = np.union1d(time, extra) if extra.size else time
    gaps = np.flatnonzero(np.diff(time) > _longest_step(time))
    return np.insert(time, gaps + 1, (time[gaps] + time[gaps + 1]) / 2) if gaps.size else time


def on_timeline(series: Series, time: Array, hold: bool) -> Array:
    """NaN in the channel's gaps."""
    if _same(series.time, time):
        return series.values
    if hold:
        values = series.values[np.maximum(np.searchsorted(series.time, time, "right") - 1, 0)]
    else:
        values = np.interp(time, series.time, series.values)
    return np.where(covered(series.time, time), values, np.nan)


def covered(samples: Array, time: Array) -> Mask:
    """Which moments lie outside the gaps between samples, and no more than a step beyond their ends."""
    if _same(samples, time):
        return np.ones(len(time), bool)
    longest = _longest_step(samples)
    bounds = np.concatenate([[-np.inf], samples, [np.inf]])
    after = np.searchsorted(bounds, time)
    inside = (bounds[after] - bounds[after - 1] <= longest) | (bounds[after] == time)
    beyond = np.maximum(samples[0] - time, time - samples[-1])
    return np.asarray(inside | ((beyond > 0) & (beyond <= longest)))


def _same(first: Array, second: Array) -> bool:
    return first is second or (len(first) == len(second) and bool((first == second).all()))


def _longest_step(time: Array) -> float:
    """The longest time between two samples that is not a gap."""
    steps = np.sort(time[1:] - time[:-1])
    return max(SHORTEST_GAP, 1.9 * min(float(steps[int(0.9 * len(steps))]), SLOWEST_RATE))


def smoothing_spline(
    time: Array, metres: NDArray[Any], order: int, process_noise: float, least_noise: float
) -> Curve:
    """A penalised spline that ignores outliers, and smooths only as much as the samples' own noise asks.

    `process_noise` is the spectral density of its derivative of that `order`, as in a Kalman smoother.
    """
    steps = np.minimum(time[1:] - time[:-1], LONGEST_BRIDGE)
    clock, usual = running_sum(steps), median(steps)
    count = max(order + 1, int(clock[-1] / max(KNOT_STEP, usual / 4)) + 1)
    step = clock[-1] / (count - 1)
    knots = step * np.arange(count)
    left = np.minimum((clock / step).astype(int), count - 2)
    share = clock / step - left

    stencil = np.array([(-1) ** i * math.comb(order, i) for i in range(order + 1)], float)
    penalty, ones = (
        np.zeros((order + 1, count)),
        np.ones(count - order) / (process_noise * step ** (2 * order - 1)),
    )
    for band in range(order + 1):
        penalty[band, : count - band] = np.convolve(ones, stencil[band:] * stencil[: order + 1 - band])

    def gather(on_left: Array, on_right: Array) -> Array:
        return np.asarray(np.bincount(left, on_left, count) + np.bincount(left + 1, on_right, count))

    centre = metres.mean()
    parts = [(metres - centre).real, (metres - centre).imag] if np.iscomplexobj(metres) else [metres - centre]
    noise, spiky = _noise(time, metres, usual)
    noise, weight = max(noise, least_noise), np.ones(len(time))
    # Only a stiff curve shows the spikes, so it loosens as they lose their weight.
    for stiffness in np.geomspace(max(noise, LEAST_OUTLIER), noise, ROUNDS) if spiky else [noise]:
        lower, upper = weight * (1 - share), weight * share
        bands = penalty * stiffness**2
        bands[0] += gather(lower * (1 - share), upper * share) + 1e-12 * bands[0].max()
        bands[1] += np.bincount(left, lower * share, count)
        targets = np.array([gather(lower * part, upper * part) for part in parts]).T
        solved = solveh_banded(bands, targets, lower=True, check_finite=False)
        fitted = (solved[:, 0] + 1j * solved[:, 1] if len(parts) > 1 else solved[:, 0]) + centre
        if spiky:
            error = np.abs(metres - np.interp(clock, knots, fitted))
            weight = np.maximum((1 + (error / max(6 * median(error), LEAST_OUTLIER)) ** 2) ** -2, 1e-9)
    return Curve(np.interp(knots, clock, time), fitted)


def _noise(time: Array, metres: NDArray[Any], step: float) -> tuple[float, bool]:
    """How far samples lie from a cubic through their neighbours, and whether any is a spike."""
    apart = int(min(max(NOISE_STEP / step, 1), len(time) // 5))
    rows = np.arange(len(time) - 4 * apart) + apart * np.arange(5)[:, None]
    times = time[rows]
    weights = 1 / (times[:, None] - times[_OTHERS]).prod(axis=1)
    misses = np.abs((weights * metres[rows]).sum(axis=0)) / np.sqrt((weights**2).sum(axis=0))
    noise = 1.5 * median(misses)
    return min(noise, MOST_NOISE), bool(misses.max() > max(LEAST_OUTLIER, 6 * noise))
