"""Mask a recording's faults, and check speed, distance and position against each other."""

import numpy as np
from scipy.ndimage import median_filter

from sports.errors import InputError
from sports.racing.laps.outing import FRACTION, Outing
from sports.racing.laps.position import STANDSTILL, Path, find_path
from sports.racing.laps.smoothing import smoothing_spline
from sports.racing.laps.timeline import covered, on_timeline, timeline
from sports.recording import Recording, Series
from sports.signals import Points, bridged, integral, median, rising, running_sum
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
