"""Turns a recording into an `Outing`: the first step from a file to its laps.

Spikes and held values are dropped, the channels are put on one timeline with their gaps masked, and speed,
distance, position and the accelerometers are checked against each other. Whatever fails is noted.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpbsv
from scipy.ndimage import gaussian_filter1d, median_filter

from sports import InputError
from sports.layout import StartLine
from sports.racing.laps.outing import (
    FRACTION,
    MAX_BRAKING,
    STANDSTILL,
    Break,
    Outing,
    invalid_stretches,
    measured_breaks,
    running_timer,
    stated_rewinds,
    timer_breaks,
    to_metres,
)
from sports.racing.metrics import undersampled
from sports.signals import (
    Array,
    Channels,
    Mask,
    Points,
    Series,
    bridged,
    integral,
    median,
    quantile,
    rising,
    robust_sd,
    running_sum,
)
from sports.spec import DISTANCE, TIME, DomainSpec
from sports.trial import Recording

MIN_SAMPLES = 10
MAX_SPEED = 150.0  # m/s: a derived speed above this is a jump in position or distance
MAX_HOLD = 1.5  # s for which a logger repeats a speed that it has not measured again
MAX_COAST = 60.0  # s of a gap for which the car is taken to go on: a clock may jump by years
MIN_STOP = 0.5  # s at a standstill
MIN_GAP = 0.7  # s; anything shorter is interpolated
MAX_INTERVAL = 2.0  # s between the samples of the slowest logger

WRONG_UNIT = 1.5  # the least ratio of two units of speed is 1.6, of miles to kilometres
MAX_DISAGREEING = 0.12  # of the time in motion, in which position may disagree with speed
EXACT_DISTANCE = 0.05  # m between distance and speed in any one step, which leaves no noise to smooth
MIN_AGREEMENT = 0.6  # correlation of an accelerometer with the motion that it should show
MAX_GAIN_ERROR = 1.5  # the factor by which it may read too high or too low
MAX_BIAS = {"lateral_accel": 0.5, "longitudinal_accel": 1.5}  # m/s² that camber and slope explain
MIN_ACCELERATION = 0.5  # m/s² by which the motion must vary to show that
AGREEMENT_STEP = 0.5  # s between the points at which the two are compared
BIAS_TIME = 60.0  # s over which camber and slope even out
JOLT_TIME = 15.0  # s: a bias that comes and goes within about that time can be seen, but not followed
JOLT_MULTIPLE = 5.0  # times MAX_BIAS, and times the usual error, by which such a bias stands out

DRIFT = 0.05  # m²/s³: how freely a distance or a place departs from the integral of speed
JERK = 3.0  # m²/s⁵: how freely a car changes its acceleration
SPARSE_FIXES = 0.25  # s between fixes, beyond which much of what looks like noise is cornering
SPIKE = 60.0  # m from the neighbouring fixes, beyond what the car's own movement explains

KNOT_STEPS = (0.1, 0.25)  # s: a spline has a knot for each sample, within these bounds
MAX_BRIDGE = 12.0  # s; longer gaps are shortened, so that cost follows the samples and not the clock
MIN_OUTLIER = 3.0  # m
NOISE_STEP = 0.25  # s; closer samples are often interpolated, and hide their noise
MAX_NOISE = 5.0  # m
ROBUST_ROUNDS = 3


@dataclass(frozen=True)
class Curve:
    """A smoothed signal, which is linear between its knots."""

    time: Array
    values: NDArray[Any]

    def at(self, time: Array) -> NDArray[Any]:
        return np.asarray(np.interp(time, self.time, self.values))

    def slope(self) -> "Curve":
        return Curve((self.time[1:] + self.time[:-1]) / 2, np.diff(self.values) / np.diff(self.time))


@dataclass(frozen=True)
class Path:
    """The car's position through a recording, in metres on a local map."""

    curve: Curve
    fixes: Array  # when the position was really seen
    speed: Array  # at the fixes
    origin: StartLine | None  # None for x and y, whose map is unknown
    breaks: list[Break]


def clean(recording: Recording, spec: DomainSpec) -> Outing:
    """Remove a recording's faulty samples, put its channels on one timeline, and return it as an `Outing`.

    Raises InputError if the car never moves, or if a unit is wrong.
    """
    notes: list[str] = []
    series = dict(recording.channels)
    if sparse := [name for name, one in series.items() if len(one.time) < MIN_SAMPLES]:
        notes.append(f"Not used, for having under {MIN_SAMPLES} samples: {', '.join(sparse)}.")
        series = {name: one for name, one in series.items() if name not in sparse}
    if "speed" in series and series["speed"].values.max() < STANDSTILL:
        del series["speed"]
    speed_notes: list[str] = []
    measured = _measured_speed(series["speed"], speed_notes) if "speed" in series else None
    path = _find_path(series, measured, notes)
    if measured is None:
        speed_notes.append(f"Speed was derived from {DISTANCE if path is None else 'position'}.")
    elif path is not None:
        _check_unit(measured, path.fixes, path.speed, "position")
    speed = series["speed"] = measured or _derived_speed(series, path)
    notes += speed_notes

    kept = {name: series[name] for name in series if name in spec.channels and name not in (TIME, DISTANCE)}
    ends = [np.array([0, recording.end])] if recording.single_trial and recording.end else []
    time = _timeline([one.time for one in kept.values()] + ends)
    channels = {
        name: _on_timeline(one, time, hold=spec.channels[name].interpolation == "hold")
        for name, one in kept.items()
    }
    clock = running_sum(np.minimum(np.diff(time), MAX_COAST))
    odometer = rolled = integral(clock, np.interp(time, speed.time, speed.values))
    followed = next(
        (one for one in (FRACTION, DISTANCE) if one in series and np.ptp(series[one].values)), None
    )
    distance = None
    if followed and (distance := _in_metres(series[followed], followed, time, rolled, speed)):
        odometer = _corrected(time, rolled, distance)

    position, doubtful = (
        (None, time[:0]) if path is None else _checked_position(path, time, channels["speed"])
    )
    if path is not None and position is None:
        notes.append("Position often disagrees with speed, so it was not used to cut or place laps.")
        path = None
    # Only the most direct signal of progress is asked for breaks, as the others have faults of their own.
    breaks = stated_rewinds(recording) + (path.breaks if path else [])
    if path is None and distance:
        breaks += measured_breaks(distance.time, distance.values, measured)
    timer = running_timer(series["lap_timer"]) if "lap_timer" in series else None
    if path is None and timer:
        breaks += timer_breaks(timer, speed)
    progress = position if position is not None else odometer if distance else None

    fix_interval = median(np.diff(path.fixes)) if path else 0.0
    outing = Outing(
        time=time,
        channels=channels,
        odometer=rising(odometer - odometer[0]),
        rolled=rolled,
        travelled=np.abs(np.diff(progress)) if measured and progress is not None else None,
        timer=timer,
        distance_channel=followed,
        seen=speed.time,
        position=position,
        doubtful=doubtful,
        origin=path.origin if path else None,
        fix_interval=fix_interval,
        # From position, a hairpin between two fixes looks like a moment at rest.
        shortest_stop=MIN_STOP if measured else max(MIN_STOP, 3 * fix_interval),
        breaks=breaks,
        invalid=invalid_stretches(recording),
        undersampled=[name for name, one in kept.items() if undersampled(name, one.time, one.values)],
        notes=notes,
    )
    return replace(outing, channels=_without_false_accelerations(outing, notes))


# Speed and distance


def _measured_speed(speed: Series, notes: list[str]) -> Series:
    """Return the speed channel without spikes, dropouts and samples that only repeat the last reading.

    Such repeats arise when a logger writes rows more often than its sensor updates.
    """
    time, values = speed.time, np.maximum(speed.values, 0)
    fresh = np.append(True, values[1:] != values[:-1])
    if np.count_nonzero(fresh) < len(fresh) / 2:
        holds = np.diff(np.append(time[fresh], time[-1]))
        usual = min(2 * median(holds), MAX_HOLD)
        keep = fresh | (holds[np.cumsum(fresh) - 1] > usual)
        keep[-1] = True
        # Inside a long run the logger's own rate would hide how seldom speed is measured.
        keep &= fresh | np.append(np.diff(time // max(usual / 2, 0.05)) > 0, True)
        time, values = time[keep], values[keep]
    if (np.abs(np.diff(values)) < MAX_BRAKING / 2 * np.diff(time) + 1).all():
        return Series(time, values)
    step = np.gradient(time)
    possible = np.abs(values - median_filter(values, 7, mode="nearest")) < 3 + MAX_BRAKING / 2 * step
    if possible.all():
        return Series(time, values)
    notes.append(f"Dropped {np.count_nonzero(~possible)} of the values of speed as spikes.")
    return Series(time[possible], values[possible])


def _derived_speed(series: dict[str, Series], path: Path | None) -> Series:
    """Return the speed that position or distance implies, for a file that records none."""
    if path is not None:
        return Series(path.fixes, np.minimum(path.speed, MAX_SPEED))
    if DISTANCE not in series or np.ptp(series[DISTANCE].values) == 0:
        raise InputError(
            "Nothing in the file shows a car moving, so it holds no lap. Send at least "
            f"{MIN_SAMPLES} samples of speed, position or distance, or state which columns hold them."
        )
    time, steps = series[DISTANCE].time, np.diff(series[DISTANCE].values)
    rate = steps / np.diff(time)
    rate[(rate < 0) | (steps > 50 + MAX_SPEED * np.diff(time))] = np.nan
    driven = running_sum(np.nan_to_num(bridged(time[1:], rate)) * np.diff(time))
    return Series(time, np.maximum(smoothing_spline(time, driven, 3, 10.0, 0.05).slope().at(time), 0))


def _check_unit(speed: Series, time: Array, implied: Array, source: str) -> None:
    """Raise InputError if the speed channel differs from `implied` by a factor that suggests a wrong unit.

    `implied` is the speed at each `time` according to the channel named by `source`, such as position.
    """
    stated = np.interp(time, speed.time, speed.values)
    moving = (stated > STANDSTILL) & (implied > STANDSTILL / 4)
    ratio = median(stated[moving] / implied[moving]) if moving.any() else 1.0
    if not 1 / WRONG_UNIT < ratio < WRONG_UNIT:
        raise InputError(
            f"Speed is {ratio:.2f} times what {source} and time imply, so a unit is wrong. "
            f"State the units of speed, {source} and time."
        )


def _in_metres(distance: Series, name: str, time: Array, rolled: Array, speed: Series) -> Series | None:
    """Convert a distance or lap fraction channel to metres, dropping samples that repeat the last value.

    Returns None if the channel hardly advances. `rolled` is the integral of speed at each `time`.
    """
    ticks = np.flatnonzero(np.append(True, np.diff(distance.time // 2) > 0))
    moments, counted = distance.time[ticks], np.diff(distance.values[ticks])
    driven = np.diff(np.interp(moments, time, rolled))
    if name == DISTANCE:
        _check_unit(speed, (moments[1:] + moments[:-1]) / 2, counted / np.diff(moments), DISTANCE)
    onward = (counted > 0) & (driven > STANDSTILL)
    fresh = np.append(True, distance.values[1:] != distance.values[:-1])
    if not onward.any() or np.count_nonzero(fresh) < MIN_SAMPLES:
        return None
    scale = 1.0 if name == DISTANCE else median(driven[onward] / counted[onward])
    return Series(distance.time[fresh], scale * distance.values[fresh])


def _corrected(time: Array, rolled: Array, distance: Series) -> Array:
    """Return the odometer: the integral of speed, corrected by the file's distance channel.

    Resets and jumps in that channel are ignored, and its rounding is smoothed.
    """
    steps = np.diff(np.interp(distance.time, time, rolled))
    gains = np.diff(distance.values) - steps
    gains[np.abs(gains) > 30 + steps / 2] = 0
    if np.abs(gains).max() < EXACT_DISTANCE:
        return np.asarray(rolled + np.interp(time, distance.time, running_sum(gains)))
    return np.asarray(rolled + smoothing_spline(distance.time, running_sum(gains), 2, DRIFT, 0.005).at(time))


# Position


def _find_path(channels: dict[str, Series], speed: Series | None, notes: list[str]) -> Path | None:
    """Return the smoothed position. None if the recording has no position, or one that never moves."""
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
    if len(time) >= MIN_SAMPLES:
        time, points = _fresh(time, points, speed)
    if len(time) < MIN_SAMPLES:
        return None
    step = median(np.diff(time))
    inliers = _inliers(points, step)
    time, points = time[inliers], points[inliers]
    if len(time) < MIN_SAMPLES or np.abs(points - points[0]).max() < SPIKE / 2:
        return None
    if spikes := len(inliers) - len(time):
        notes.append(f"Dropped {spikes} of the positions as spikes.")
    breaks = measured_breaks(time, points, speed)
    curve = smoothing_spline(time, points, 3, JERK * max(1, step / SPARSE_FIXES), 0.05, breaks)
    path_speed = np.abs(curve.slope().at(time))
    for one in breaks:
        path_speed[time.searchsorted(one.start) : time.searchsorted(one.end, "right")] = np.nan
    return Path(curve, time, np.nan_to_num(bridged(time, path_speed)), origin, breaks)


def _paired(first: Series, second: Series) -> tuple[Array, Array, Array]:
    """Resample the second coordinate at the first one's times, and return those times and both coordinates.

    Times that fall in a gap of the second coordinate are dropped.
    """
    if _same(first.time, second.time):
        return first.time, first.values, second.values
    after = np.clip(np.searchsorted(second.time, first.time), 1, len(second.time) - 1)
    since, until = first.time - second.time[after - 1], second.time[after] - first.time
    usual = median(np.diff(second.time))
    near = (since == 0) | (until == 0) | ((since > 0) & (until > 0) & (since + until < 4 * usual))
    return first.time[near], first.values[near], np.interp(first.time[near], second.time, second.values)


def _fresh(time: Array, points: Points, speed: Series | None) -> tuple[Array, Points]:
    """Return the times and positions of GPS fixes, without stale ones that repeat while the car is moving."""
    if (fresh := np.append(True, points[1:] != points[:-1])).all():
        return time, points
    latest = np.cumsum(fresh) - 1
    moved = np.abs(np.diff(points[fresh])) / np.diff(time[fresh])
    # No car stops dead, so a hold is no standstill if the car arrives at speed, or is far off when it ends.
    moving = (np.append(0, moved) > 3 * STANDSTILL) | np.append(moved > STANDSTILL / 2, False)
    moving = moving[latest] | (time - time[fresh][latest] < 1)
    if speed is not None:
        moving |= np.interp(time, speed.time, speed.values) > STANDSTILL
    return time[fresh | ~moving], points[fresh | ~moving]


def _inliers(points: Points, step: float) -> Mask:
    """Return a mask of the positions to keep: False for spikes so large that they would distort smoothing."""
    if np.abs(np.diff(points)).max() < SPIKE:
        return np.ones(len(points), bool)
    width = 2 * max(3, round(1 / max(step, 0.01))) + 1
    east, north = (median_filter(part, width, mode="mirror") for part in (points.real, points.imag))
    stride = median_filter(np.abs(np.gradient(points)), 3 * width, mode="mirror")
    return np.asarray(np.abs(points - east - 1j * north) < SPIKE + stride * width / 3)


def _checked_position(path: Path, time: Array, speed: Array) -> tuple[Points | None, Array]:
    """Return the position on the timeline, and the times at which it disagrees with the speed channel.

    The position is None if the two disagree too often.
    """
    seen = _covered(path.fixes, time) & (time >= path.fixes[0]) & (time <= path.fixes[-1])
    moving = seen & (speed > STANDSTILL)
    doubtful = time[moving & (np.abs(np.interp(time, path.fixes, path.speed) - speed) > 5 + speed / 5)]
    if len(doubtful) >= MAX_DISAGREEING * np.count_nonzero(moving):
        return None, doubtful
    return np.where(seen, path.curve.at(time), np.nan), doubtful


# Accelerometers


def _without_false_accelerations(outing: Outing, notes: list[str]) -> Channels:
    """Return the outing's channels, with each acceleration channel checked against the speed and path.

    An acceleration that contradicts them is dropped, as when the logger is mounted askew or leans with a
    motorcycle. One that only has a bias, as when a tilted logger measures part of gravity, has the bias
    subtracted. Either change is added to `notes`.
    """
    names = [name for name in MAX_BIAS if name in outing.channels]
    # Long gaps are shortened, so that cost follows the samples and not the clock.
    time = running_sum(np.minimum(np.diff(outing.time), MAX_INTERVAL))
    grid = np.arange(0, time[-1], AGREEMENT_STEP)
    if not names or len(grid) < 3 * MIN_SAMPLES:
        return outing.channels

    speed, sideways = np.interp(grid, time, outing.speed), np.zeros(len(grid) - 2)
    if outing.position is not None:
        steps = np.diff(np.interp(grid, time, outing.position))
        sideways = (
            np.angle(steps[1:] * steps[:-1].conj())
            * speed[1:-1]
            * (speed[1:-1] > STANDSTILL)
            / AGREEMENT_STEP
        )
    # A reading is averaged over two steps, as the change in speed is.
    sums = [
        speed,
        *(np.interp(grid, time, integral(time, bridged(time, outing.channels[name]))) for name in names),
    ]
    traces = [sideways, *((one[2:] - one[:-2]) / (2 * AGREEMENT_STEP) for one in sums)]
    blur = 0.5 + outing.fix_interval / AGREEMENT_STEP
    sideways, forward, *readings = gaussian_filter1d(traces, blur, mode="nearest")
    channels = dict(outing.channels)
    for name, felt in zip(names, readings, strict=True):
        is_lateral = name == "lateral_accel"
        motion, source = (
            (sideways, "path") if is_lateral and outing.position is not None else (forward, "speed")
        )
        both = np.isfinite(motion + np.interp(grid[1:-1], time, channels[name]))
        if np.count_nonzero(both) < 3 * MIN_SAMPLES:
            continue
        (spread, shared), (_, own) = np.cov(motion[both], felt[both])
        if spread < MIN_ACCELERATION**2:
            continue
        agreement, gain = abs(shared) / math.sqrt(spread * own + 1e-9), math.sqrt(own / spread)
        if is_lateral and source == "speed":
            # Without a path, a sideways reading is known to be false only if it shows the braking.
            is_false = agreement > (1 + MIN_AGREEMENT) / 2
        else:
            # A noisy path overstates the motion, so only the part that both share shows too low a gain.
            is_false = agreement < MIN_AGREEMENT or not agreement / MAX_GAIN_ERROR < gain < MAX_GAIN_ERROR
        if is_false:
            del channels[name]
            notes.append(
                f"{name} was left out: it disagrees with the car's {source}, as when the logger's axes are "
                "swapped or it leans with a motorcycle."
            )
        elif not is_lateral or source == "path":
            moving = both & (speed[1:-1] > STANDSTILL)
            errors = (felt - shared / spread * motion)[moving]
            bias = _bias(errors, motion[moving], MAX_BIAS[name])
            if bias is None:
                del channels[name]
                notes.append(f"{name} was left out: its zero comes and goes, as when the logger is loose.")
            elif bias.any():
                channels[name] = channels[name] - np.interp(time, grid[1:-1][moving], bias)
                amount = f"{bias.min():.1f} to {bias.max():.1f}" if np.ptp(bias) else f"{bias[0]:.1f}"
                notes.append(
                    f"{name} reads {amount} m/s² where the car's {source} shows none, as when the logger "
                    f"{'shifts' if np.ptp(bias) else 'is tilted'}. That was subtracted."
                )
    return channels


def _bias(errors: Array, motion: Array, allowed: float) -> Array | None:
    """Estimate an accelerometer's bias at each sample from its errors. None if the bias changes too often.

    The bias is one constant, unless no constant keeps the whole outing within what is `allowed`. It is then a
    running median, which follows a sudden shift as well as a slow drift.
    """
    if len(errors) < 3 * MIN_SAMPLES:
        return np.zeros(len(errors))

    def running(values: Array, seconds: float) -> Array:
        width = min(round(seconds / AGREEMENT_STEP), len(values) // 2) | 1
        return np.asarray(median_filter(values, width, mode="mirror"))

    bias = running(errors, BIAS_TIME)
    if np.ptp(bias) <= 2 * allowed:
        constant = median(errors[np.abs(motion) <= quantile(np.abs(motion), 1 / 3)])
        bias = np.full(len(errors), constant if abs(constant) > allowed else 0.0)
    limit = JOLT_MULTIPLE * max(allowed, median(np.abs(errors - bias)))
    return None if np.abs(running(errors - bias, JOLT_TIME)).max() > limit else bias


def bias_differs(laps: list[Channels]) -> bool:
    """Whether the zero of lateral acceleration changes among these aligned laps.

    Without position the true zero is unknown. But the track's curvature at a given place is the same in every
    lap, so the laps can be checked against each other.
    """
    laps = [lap for lap in laps if "lateral_accel" in lap and "speed" in lap]
    if len(laps) < 2:
        return False
    felt = np.array([lap["lateral_accel"] for lap in laps])
    squared = np.maximum([lap["speed"] for lap in laps], STANDSTILL) ** 2
    seen = np.isfinite(felt / squared).any(axis=0)
    errors = (felt[:, seen] - squared[:, seen] * np.nanmedian((felt / squared)[:, seen], axis=0)).ravel()
    errors = errors[np.isfinite(errors)]
    bias = median_filter(errors, felt.shape[1] // 2 | 1, mode="mirror")
    return bool(errors.size and np.ptp(bias) > 2 * MAX_BIAS["lateral_accel"])


# The timeline


def _timeline(clocks: list[Array]) -> Array:
    """Return the outing's common sample times, based on those of the channel with the most samples.

    Other channels' times are added in that channel's gaps and beyond its ends. One more time is inserted in
    each remaining gap, so that channels can be NaN there.
    """
    time, *others = sorted(clocks, key=len, reverse=True)
    for before, other in pairwise([time, *others]):
        if not _same(other, before):
            extra = other[~_covered(time, other) | (other < time[0]) | (other > time[-1])]
            time = np.union1d(time, extra) if extra.size else time
    steps = time[1:] - time[:-1]
    (gaps,) = (steps > _longest_step(steps)).nonzero()
    return np.insert(time, gaps + 1, (time[gaps] + time[gaps + 1]) / 2) if gaps.size else time


def _on_timeline(series: Series, time: Array, hold: bool) -> Array:
    """Return a channel's values on the timeline, with NaN in its gaps."""
    if _same(series.time, time):
        return series.values
    if hold:
        values = series.values[np.maximum(np.searchsorted(series.time, time, "right") - 1, 0)]
    else:
        values = np.interp(time, series.time, series.values)
    return np.where(_covered(series.time, time), values, np.nan)


def _covered(samples: Array, time: Array) -> Mask:
    """Return a mask of the times in `time` at which a channel sampled at the times `samples` has data.

    It is False inside the channel's gaps, and more than about a sample interval beyond either of its ends.
    """
    covered = np.ones(len(time), bool)
    steps = samples[1:] - samples[:-1]
    if _same(samples, time) or max(steps.max(), samples[0] - time[0], time[-1] - samples[-1]) <= MIN_GAP:
        return covered
    longest = _longest_step(steps)
    (gaps,) = (steps > longest).nonzero()
    firsts = time.searchsorted([-np.inf, *samples[gaps], samples[-1] + longest], "right")
    lasts = time.searchsorted([samples[0] - longest, *samples[gaps + 1], np.inf])
    for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
        covered[first:last] = False
    return covered


def _same(first: Array, second: Array) -> bool:
    return first is second or (len(first) == len(second) and bool((first == second).all()))


def _longest_step(steps: Array) -> float:
    """Return the threshold in seconds above which an interval between a channel's samples is a gap.

    `steps` holds all of the channel's sample intervals.
    """
    return max(MIN_GAP, 1.9 * min(quantile(steps, 0.9), MAX_INTERVAL))


# Smoothing


def smoothing_spline(
    time: Array,
    metres: NDArray[Any],
    order: int,
    process_noise: float,
    min_noise: float,
    breaks: Sequence[Break] = (),
) -> Curve:
    """Smooth positions or distances with a robust penalised spline, whose stiffness depends on their noise.

    `process_noise` is the spectral density of the derivative of that `order`, as in a Kalman smoother. The
    parts between `breaks` are fitted separately, so that a jump does not distort the laps beside it.
    """
    cuts = time.searchsorted(sorted(edge for one in breaks for edge in (one.start + 1e-6, one.end - 1e-6)))
    pieces = [
        _fit(time[rows], metres[rows], order, process_noise, min_noise)
        for rows in map(slice, [0, *cuts], [*cuts, None])
    ]
    return Curve(np.concatenate([one.time for one in pieces]), np.concatenate([one.values for one in pieces]))


def _fit(time: Array, metres: NDArray[Any], order: int, process_noise: float, min_noise: float) -> Curve:
    """Fit a penalised smoothing spline to samples with no break among them, and return the curve.

    Outliers are downweighted by iteratively reweighted least squares, on a banded system.
    """
    if len(time) < MIN_SAMPLES:
        return Curve(time, metres)
    steps = np.minimum(time[1:] - time[:-1], MAX_BRIDGE)
    clock, usual = running_sum(steps), median(steps)
    count = max(order + 1, int(clock[-1] / min(max(usual, KNOT_STEPS[0]), KNOT_STEPS[1]) + 0.5) + 1)
    step = clock[-1] / (count - 1)
    left = np.minimum((clock / step).astype(int), count - 2)
    share, right = clock / step - left, left + 1

    stencil = np.array([(-1) ** i * math.comb(order, i) for i in range(order + 1)], float)
    penalty = np.zeros((order + 1, count), order="F")
    ones = np.full(count - order, 1 / (process_noise * step ** (2 * order - 1)))
    for band in range(order + 1):
        penalty[band, : count - band] = np.convolve(ones, stencil[band:] * stencil[: order + 1 - band])

    def gather(on_left: Array, on_right: Array) -> Array:
        return np.asarray(np.bincount(left, on_left, count) + np.bincount(right, on_right, count))

    centre = metres.mean()
    centred = metres - centre
    parts = [centred.real, centred.imag] if np.iscomplexobj(metres) else [centred]
    noise, spiky = _noise(time, centred, usual)
    noise, weight = max(noise, min_noise), np.ones(len(time))
    # Only a stiff curve shows the spikes, so it loosens as they lose their weight.
    for remaining in range(ROBUST_ROUNDS if spiky else 1)[::-1]:
        stiffness = noise * max(MIN_OUTLIER / noise, 1) ** (remaining / (ROBUST_ROUNDS - 1))
        upper = weight * share
        lower = weight - upper
        bands = penalty * stiffness**2
        bands[0] += gather(lower * (1 - share), upper * share) + 1e-12 * bands[0, order]
        bands[1] += np.bincount(left, lower * share, count)
        targets = np.array([gather(lower * part, upper * part) for part in parts]).T
        solved = dpbsv(bands, targets, lower=True, overwrite_ab=True, overwrite_b=True)[1]
        fitted = solved[:, 0] + 1j * solved[:, 1] if len(parts) > 1 else solved[:, 0]
        if remaining:
            error = np.abs(centred - fitted[left] - share * (fitted[right] - fitted[left]))
            weight = np.maximum(1 / (1 + (error / max(4 * robust_sd(error), MIN_OUTLIER)) ** 2) ** 2, 1e-9)
    return Curve(np.interp(step * np.arange(count), clock, time), fitted + centre)


def _noise(time: Array, metres: NDArray[Any], step: float) -> tuple[float, bool]:
    """Estimate the noise in metres from fourth differences. Also return whether any sample is an outlier."""
    apart = int(min(max(NOISE_STEP / step, 1), len(time) // 5))
    windows = [slice(k * apart, len(time) - (4 - k) * apart) for k in range(5)]
    times = np.array([time[rows] for rows in windows])
    # The weights of a fourth divided difference, which is zero for any cubic.
    weights = 1 / reduce(np.multiply, (times - times[np.arange(5) - shift] for shift in range(1, 5)))
    misses = np.abs(sum(weight * metres[rows] for weight, rows in zip(weights, windows, strict=True)))
    misses /= np.sqrt((weights**2).sum(axis=0))
    noise = 1.5 * median(misses)
    return min(noise, MAX_NOISE), bool(misses.max() > max(MIN_OUTLIER, 6 * noise))
