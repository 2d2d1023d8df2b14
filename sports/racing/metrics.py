"""Measures what each lap shows of a driver's subskills: the last step from a file to its trials.

Channels are averaged to 10 Hz and then smoothed, so that no metric depends on a faster logger's rate. Each
metric is a weighted mean over the lap, so that it moves smoothly and no single sample decides it. All the
laps of an outing are measured at once, laid end to end in one array.
"""

import math
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sports.signals import METRES_PER_DEGREE, Array, Channels, integral, parabolic_peak, quantile
from sports.spec import TIME

TICK = 0.1  # s
GRAVITY = 9.81  # rounded, as it is in the metrics that release 0.1.0 stored
MIN_LAP_TIME = 5.0  # s
MAX_LAP_TIME = 7200.0  # s: the work grows with the clock, however few the samples
MAX_BRIDGE = 2.0  # s; a longer hole stays unknown
MIN_SEEN = 0.8  # the share of a lap that a mean must cover
CRAWL = 2.0  # m/s; a path's curvature means nothing below this

QUICK_MOVEMENTS = {
    "steering": ("steering_roughness", 0.112),
    "gaze_yaw": ("gaze_scatter", 0.112),
    "throttle": ("throttle_roughness", 0.3),
}
"""For each channel, the metric of its quick movements, and the most seconds a sample that show them."""

# The standard deviations of Gaussian blurs, in seconds, and what each one removes.
FOOT = 0.2  # a pedal sensor's noise
QUICK = 0.3  # corrections of the wheel and darts of the eye
CHASSIS = 0.4  # kerbs, gear changes and vibration
POSITION = 0.5  # a position's jitter
TREND = 1.0  # a brief lift
MARGIN = round(3 * TREND / TICK)  # ticks around each lap, which keep the widest blur from its neighbours

POSITION_SLACK = 1.3  # the factor by which position and speed may disagree on how fast the car goes
MIN_SOUND = 0.95  # the share of a lap on which they must agree
BRAKING = (2.0, 4.0)  # m/s^2: slowing goes from drag alone to certainly the brakes
ROLLING = (1.5, 2.5)  # m/s^2: slowing goes from drag alone to perhaps a light brake
EXITING = (0.0, 2.0)  # m/s^2: the car goes from holding its speed to leaving a corner
GAINING = (0.0, 1.0)  # m/s^2: the car goes from holding its speed to certainly gaining
DRIVING = (5.0, 20.0)  # %: the throttle goes from shut to driving the car
LOAD_DISCOUNT = 4.0  # steering counts e^-4 as much under a typical corner's load as on a straight
LEADS = np.arange(-10, 41)  # ticks by which the eyes may lead the car
MIN_GAZE_MATCH = 0.3  # a correlation


def measure(samples: Channels) -> dict[str, float]:
    """Compute one lap's metrics from its samples, omitting any metric whose channels are missing."""
    time = samples[TIME]
    slow = [name for name, values in samples.items() if undersampled(name, time, values)]
    return measure_laps(time, samples, [slice(0, len(time))], slow)[0]


def undersampled(name: str, time: Array, values: Array) -> bool:
    """Whether a channel is logged too slowly to show quick movements, so that its metric would read low."""
    if name not in QUICK_MOVEMENTS:
        return False
    seen = np.isfinite(values)
    waits = np.diff(time[seen][1:][np.diff(values[seen]) != 0])
    # Long waits are those of a control that is held still, and say nothing of the logger.
    return bool(waits.size and waits[waits < 1.9 * quantile(waits, 0.25)].mean() > QUICK_MOVEMENTS[name][1])


def measure_laps(
    time: Array, channels: Channels, laps: Sequence[slice], slow_channels: Collection[str]
) -> list[dict[str, float]]:
    """Return the metrics of each lap, given as rows of the channels. `slow_channels` are undersampled."""
    metrics: list[dict[str, float]] = [{} for _ in laps]
    # A channel that never changes in a lap is a dead sensor. Laps with the same live channels go together.
    groups: dict[tuple[str, ...], list[int]] = {}
    names = [name for name in _MEASURED if name in channels]
    values = np.array([channels[name] for name in names]).reshape(len(names), len(time))
    for index, rows in enumerate(laps):
        if MIN_LAP_TIME <= time[rows.stop - 1] - time[rows.start] <= MAX_LAP_TIME:
            alive = np.fmax.reduce(values[:, rows], axis=1) > np.fmin.reduce(values[:, rows], axis=1)
            groups.setdefault(tuple(name for name, on in zip(names, alive, strict=True) if on), []).append(
                index
            )
    left_out = {QUICK_MOVEMENTS[name][0] for name in slow_channels}
    for live, indexes in groups.items():
        if "speed" in live:
            ticks = _Ticks(time, [laps[index] for index in indexes])
            with np.errstate(divide="ignore", invalid="ignore"):
                found = _metrics(ticks, ticks.resampled(_sources({name: channels[name] for name in live})))
            for name, by_lap in found.items():
                for index, value in zip(indexes, by_lap.tolist(), strict=True):
                    if math.isfinite(value) and name not in left_out:
                        metrics[index][name] = value
    return metrics


_POSITIONS = ("x", "y", "latitude", "longitude")
_MEASURED = ("speed", "throttle", "steering", "lateral_accel", "lateral_offset", "gaze_yaw", *_POSITIONS)


def _sources(channels: Channels) -> Channels:
    """Return the channels that the metrics read. Position, as x and y, stands in for lateral_accel."""
    sources = {name: values for name, values in channels.items() if name not in _POSITIONS}
    if "lateral_accel" in channels:
        return sources
    if "x" in channels and "y" in channels:
        return sources | {"x": channels["x"], "y": channels["y"]}
    if "latitude" in channels and "longitude" in channels:
        north, east = (channels[name] - np.fmax.reduce(channels[name]) for name in ("latitude", "longitude"))
        east *= math.cos(math.radians(np.fmax.reduce(channels["latitude"])))
        return sources | {"x": METRES_PER_DEGREE * east, "y": METRES_PER_DEGREE * north}
    return sources


class _Ticks:
    """The 10 Hz sample times (ticks) of several laps, laid end to end in one array.

    Each lap has a margin on either side that repeats its end values, so that filters do not mix laps.
    """

    def __init__(self, time: Array, laps: list[slice]) -> None:
        self.time = time
        firsts, lasts = time[np.array([(rows.start, rows.stop - 1) for rows in laps])].T
        self.counts = np.ceil((lasts - firsts) / TICK).astype(int) - 1
        self.sizes = self.counts + 2 * MARGIN
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.origins = self.each(self.starts + MARGIN)
        self.elapsed = np.arange(len(self.origins)) - self.origins
        within = np.minimum(np.maximum(self.elapsed, 0), self.each(self.counts - 1))
        self.inside = within == self.elapsed
        self.margins = np.flatnonzero(~self.inside)
        self.nearest = (self.origins + within)[self.margins]
        self.edges = self.each(firsts) + TICK * self.elapsed

    def each(self, by_lap: NDArray[Any]) -> NDArray[Any]:
        """Expand an array with one value for each lap to one with that value at each of the lap's samples."""
        return np.asarray(np.repeat(by_lap, self.sizes))

    def padded(self, values: Array) -> Array:
        values[self.margins] = values[self.nearest]
        return values

    def resampled(self, channels: Channels) -> Channels:
        """Resample each channel to 10 Hz by averaging each interval, so that vibration is not aliased."""
        means, pattern = {}, None
        for name, values in channels.items():
            seen = np.isfinite(values)
            if pattern is None or (seen != pattern).any():
                pattern, time = seen, self.time[seen]
                spans = np.diff(time)
                row = np.interp(self.edges, time[:-1], np.arange(len(spans))).astype(int)
                past, span = self.edges - time[row], spans[row]
                past[(span > MAX_BRIDGE) | (past < -1e-6) | (past > span + 1e-6)] = np.nan
                late = past * past / (2 * span)
                early, after = past - late, row + 1
            values = values[seen]
            area = integral(time, values)[row] + early * values[row] + late * values[after]
            means[name] = self.padded(np.append(area[1:] - area[:-1], 0) / TICK)
        return means

    def blurred(self, values: Array, seconds: float) -> Array:
        """Smooth the values with a Gaussian kernel whose standard deviation is `seconds`."""
        return self.padded(np.convolve(values, _gaussian(seconds), "same"))

    def slope(self, values: Array) -> Array:
        """Return the derivative per second, as `np.gradient` would give it for each lap alone."""
        slope = np.convolve(values, (0.5 / TICK, 0, -0.5 / TICK), "same")
        slope[self.starts + MARGIN] *= 2
        slope[self.starts + MARGIN + self.counts - 1] *= 2
        return self.padded(slope)

    def rate(self, values: Array, seconds: float) -> Array:
        return self.blurred(self.slope(values), seconds)

    def band_passed(self, values: Array) -> Array:
        """Return the values band-pass filtered to about 0.7 to 2.5 Hz.

        That band is faster than any corner and slower than sensor noise, so it holds the driver's
        corrections.
        """
        rest = values - self.blurred(values, QUICK)
        return self.blurred(rest - self.blurred(rest, QUICK), TICK)

    def later(self, values: Array, seconds: float) -> Array:
        """Return at each tick the value from `seconds` later in the same lap, wrapping at the lap's end."""
        return np.asarray(
            values[self.origins + (self.elapsed + round(seconds / TICK)) % self.each(self.counts)]
        )

    def mean(self, values: Array, weights: Array | None = None) -> Array:
        """Return each lap's weighted mean of `values`, or NaN if too many are missing or none has weight."""
        weights = self.inside * (1.0 if weights is None else weights)
        weighted = values * weights
        if not (seen := np.isfinite(weighted)).all():
            enough = np.add.reduceat(seen & self.inside, self.starts) >= MIN_SEEN * self.counts
            weighted, weights = np.where(seen, weighted, 0), np.where(seen, weights, 0) * self.each(enough)
            weighted *= self.each(enough)
        return np.asarray(np.add.reduceat(weighted, self.starts) / np.add.reduceat(weights, self.starts))


@cache
def _gaussian(seconds: float) -> Array:
    reach = int(3 * seconds / TICK + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * TICK / seconds) ** 2)
    return np.asarray(kernel / kernel.sum())


def _metrics(ticks: _Ticks, laps: Channels) -> Channels:
    """Compute every metric that the available channels allow, as an array with one value for each lap."""
    speed = np.maximum(ticks.blurred(laps["speed"], CHASSIS), CRAWL)
    gaining = ticks.rate(laps["speed"], CHASSIS)
    slowing = np.maximum(-gaining, 0)
    lateral = _lateral_accel(ticks, laps, speed)

    found = {"braking_g": ticks.mean(slowing, slowing**2) / GRAVITY}
    if lateral is None:
        # Corner speed mixes grip with line, so it stands in only where neither can be seen.
        found["apex_speed"] = ticks.mean(speed, 1 / np.square(speed**2))
    else:
        grip = np.abs(lateral)
        turning = grip / speed  # rad/s: as a weight, it counts every degree of every corner alike
        found["cornering_g"] = ticks.mean(grip, turning * grip**2) / GRAVITY
        found["entry_g"] = ticks.mean(np.sqrt(grip**2 + slowing**2), slowing) / GRAVITY
        found["corner_radius"] = 1 / ticks.mean(turning / speed, turning)
    if "lateral_offset" in laps:
        offset = ticks.blurred(laps["lateral_offset"], CHASSIS)
        found["track_use"] = 2 * ticks.mean(np.abs(offset - ticks.each(ticks.mean(offset, speed))), speed)
    if "throttle" in laps:
        found |= _footwork(ticks, laps, gaining)
    if "steering" in laps:
        # Fast drivers correct more at the limit than slow ones do, so movements there hardly count.
        load = np.abs(ticks.blurred(laps["steering"] * speed**2 if lateral is None else lateral, CHASSIS))
        weights = np.exp(-LOAD_DISCOUNT * load / ticks.each(ticks.mean(load, load)))
        found["steering_roughness"] = ticks.mean(np.abs(ticks.band_passed(laps["steering"])), weights)
    if "gaze_yaw" in laps:
        found["gaze_scatter"] = ticks.mean(np.abs(ticks.band_passed(laps["gaze_yaw"])))
        curvature = laps.get("steering") if lateral is None else lateral / speed**2
        if curvature is not None:
            found["gaze_lead"] = _lead(ticks, ticks.blurred(laps["gaze_yaw"], CHASSIS), curvature)
    return found


def _lateral_accel(ticks: _Ticks, laps: Channels, speed: Array) -> Array | None:
    """Return the sideways acceleration from the accelerometer, or else from how fast the path turns."""
    if "lateral_accel" in laps:
        return ticks.blurred(laps["lateral_accel"], CHASSIS)
    if "x" not in laps:
        return None
    east, north = ticks.rate(laps["x"], POSITION), ticks.rate(laps["y"], POSITION)
    turns = np.arctan2(
        east[:-1] * north[1:] - north[:-1] * east[1:], east[:-1] * east[1:] + north[:-1] * north[1:]
    )
    turning = ticks.slope(np.append(0, np.cumsum(np.where(np.isnan(turns), 0, turns))))
    # A fix that freezes or jumps reads as a violent turn. One that does so often is out of step all lap.
    ratio = np.sqrt(east**2 + north**2) / speed
    sound = (ratio < POSITION_SLACK) & (ratio > 1 / POSITION_SLACK)
    sound &= ticks.each(ticks.mean(sound.astype(float), np.isfinite(ratio).astype(float)) >= MIN_SOUND)
    return ticks.blurred(np.where(sound, turning, np.nan), CHASSIS / 2) * speed


def _footwork(ticks: _Ticks, laps: Channels, gaining: Array) -> Channels:
    """Return the throttle metrics. Braking is inferred from the speed, because brake sensors differ."""
    throttle = ticks.blurred(laps["throttle"], FOOT)
    pressed = throttle / 100 * (1 - _ramp(-gaining, BRAKING))  # a blip for a downshift is no fault
    lifting = np.maximum(-ticks.rate(pressed, TICK), 0)
    rolling = (1 - _ramp(throttle, DRIVING)) * (1 - _ramp(-gaining, ROLLING))
    # Rolling on the way into a corner is a misjudged brake point, so only the wait for the exit counts.
    exiting = _ramp(ticks.later(gaining, TREND), EXITING)
    return {
        "coasting": 100 * ticks.mean(rolling * exiting),
        "throttle_roughness": 100 * ticks.mean(lifting * _ramp(ticks.rate(laps["speed"], TREND), GAINING)),
        "part_throttle": 100 * ticks.mean(4 * pressed * (1 - pressed)),
    }


def _lead(ticks: _Ticks, first: Array, second: Array) -> Array:
    """Return, for each lap, the lag in seconds of the signal `second` behind `first`, or NaN if unclear.

    The lag is at the peak of their absolute cross-correlation, so neither signal's sign matters.
    """
    first, second = (np.nan_to_num(values - ticks.each(ticks.mean(values))) for values in (first, second))
    leads = np.full(len(ticks.starts), np.nan)
    for lap, (start, count) in enumerate(zip(ticks.starts + MARGIN, ticks.counts, strict=True)):
        ours, theirs = first[start : start + count], second[start : start + count]
        match = np.abs(np.correlate(theirs.take(np.arange(LEADS[0], count + LEADS[-1]), mode="wrap"), ours))
        best = int(match.argmax())
        follows = match[best] > MIN_GAZE_MATCH * math.sqrt((ours @ ours) * (theirs @ theirs))
        if follows and 0 < best < len(match) - 1:
            leads[lap] = TICK * (LEADS[0] + parabolic_peak(match, best))
    return leads


def _ramp(values: Array, ends: tuple[float, float]) -> Array:
    """Map values to 0 below `ends[0]` and to 1 above `ends[1]`, rising linearly between the two."""
    return np.minimum(np.maximum((values - ends[0]) / (ends[1] - ends[0]), 0), 1)
