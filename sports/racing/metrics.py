"""What one lap shows of a driver's subskills.

Each metric is a weighted mean over the lap, so that it moves smoothly and no single sample decides it.
"""

import math
from collections import defaultdict
from functools import cache

import numpy as np

from sports.signals import parabolic_peak
from sports.trial import Array, Channels
from sports.units import METRES_PER_DEGREE

_GRAVITY = 9.81  # rounded, as it is in the metrics that release 0.1.0 stored
_SHORTEST_LAP = 5.0  # s
_LONGEST_LAP = 7200.0  # s: the work grows with the clock, however few the samples
_CRAWL = 2.0  # m/s; a path's curvature means nothing below this
_CHASSIS = 0.4  # s: blurs away kerbs, gear changes and vibration
_FOOT = 0.2  # s: blurs away a pedal sensor's noise
_TREND = 1.0  # s: blurs away a brief lift
_POSITION = 0.5  # s: blurs away a position's jitter
_POSITION_SLACK = 1.3  # the factor by which position and speed may disagree on how fast the car goes
_LEAST_SOUND = 0.95  # the share of a lap on which they must agree
_BRAKING = (2.0, 4.0)  # m/s^2: slowing goes from drag alone to certainly the brakes
_ROLLING = (1.5, 2.5)  # m/s^2: slowing goes from drag alone to perhaps a light brake
_EXITING = (0.0, 2.0)  # m/s^2: the car goes from holding its speed to leaving a corner
_GAINING = (0.0, 1.0)  # m/s^2: the car goes from holding its speed to certainly gaining
_DRIVING = (5.0, 20.0)  # %: the throttle goes from shut to driving the car
_LOAD_DISCOUNT = 4.0  # steering counts e^-4 as much under a typical corner's load as on a straight


STEP = 0.1  # s
_LONGEST_BRIDGE = 2.0  # s; a longer hole stays unknown
_LEAST_SEEN = 0.8  # the share of a lap that a mean must cover
_QUICK = 0.3  # s
_LEADS = np.arange(-10, 41)  # ticks
_LEAST_MATCH = 0.3  # a correlation


def measure(samples: Channels) -> dict[str, float]:
    """The metrics that these channels show. One that they cannot show is left out."""
    if not _SHORTEST_LAP <= np.ptp(samples["time"]) <= _LONGEST_LAP:
        return {}
    lap = at_10_hz(samples)
    if "speed" not in lap:
        return {}
    speed = np.maximum(blurred(lap["speed"], _CHASSIS), _CRAWL)
    gaining = rate(lap["speed"], _CHASSIS)
    slowing = np.maximum(-gaining, 0)
    lateral = _lateral_accel(lap, speed)

    found = {"braking_g": mean(slowing, slowing**2) / _GRAVITY}
    if lateral is None:
        # Corner speed mixes grip with line, so it stands in only where neither can be seen.
        found["apex_speed"] = mean(speed, speed**-4)
    else:
        found |= _cornering(np.abs(lateral), slowing, speed)
    if "lateral_offset" in lap:
        offset = blurred(lap["lateral_offset"], _CHASSIS)
        found["track_use"] = 2 * mean(np.abs(offset - mean(offset, speed)), speed)
    if "throttle" in lap:
        found |= _footwork(lap, gaining)
    if "steering" in lap:
        load = lap["steering"] * speed**2 if lateral is None else lateral
        found["steering_roughness"] = _steering_roughness(lap["steering"], load)
    if "gaze_yaw" in lap:
        found["gaze_scatter"] = mean(np.abs(band_passed(lap["gaze_yaw"])))
        curvature = lap.get("steering") if lateral is None else lateral / speed**2
        if curvature is not None:
            found["gaze_lead"] = lead(blurred(lap["gaze_yaw"], _CHASSIS), curvature)
    return {name: value for name, value in found.items() if math.isfinite(value)}


def _lateral_accel(lap: Channels, speed: Array) -> Array | None:
    """From the accelerometer, else from how fast the path turns."""
    if "lateral_accel" in lap:
        return blurred(lap["lateral_accel"], _CHASSIS)
    if "x" not in lap or "y" not in lap:
        return None
    velocity = rate(lap["x"], _POSITION) + 1j * rate(lap["y"], _POSITION)
    turning = np.gradient(np.unwrap(np.nan_to_num(np.angle(velocity))), STEP)
    # A fix that freezes or jumps reads as a violent turn. One that does so often is out of step all lap.
    sound = (np.abs(velocity) < _POSITION_SLACK * speed) & (speed < _POSITION_SLACK * np.abs(velocity))
    if not mean(sound.astype(float), np.isfinite(velocity * speed).astype(float)) >= _LEAST_SOUND:
        return np.full_like(speed, np.nan)
    return blurred(np.where(sound, turning, np.nan), _CHASSIS / 2) * speed


def _cornering(lateral: Array, slowing: Array, speed: Array) -> dict[str, float]:
    turning = lateral / speed  # rad/s: as a weight, it counts every degree of every corner alike
    return {
        "cornering_g": mean(lateral, turning * lateral**2) / _GRAVITY,
        "entry_g": mean(np.hypot(lateral, slowing), slowing) / _GRAVITY,
        "corner_radius": 1 / mean(turning / speed, turning),
    }


def _footwork(lap: Channels, gaining: Array) -> dict[str, float]:
    slowing = -gaining
    # Braking is told from the speed, since brake sensors differ. A blip for a downshift is no fault.
    off_brake = 1 - _ramp(slowing, _BRAKING)
    throttle = blurred(lap["throttle"], _FOOT)
    pressed = throttle / 100 * off_brake
    lifting = np.maximum(-rate(pressed, STEP), 0)
    rolling = (1 - _ramp(throttle, _DRIVING)) * (1 - _ramp(slowing, _ROLLING))
    # Rolling on the way into a corner is a misjudged brake point, so only the wait for the exit counts.
    exiting = _ramp(np.roll(gaining, -round(_TREND / STEP)), _EXITING)
    return {
        "coasting": 100 * mean(rolling * exiting),
        "throttle_roughness": 100 * mean(lifting * _ramp(rate(lap["speed"], _TREND), _GAINING)),
        "part_throttle": 100 * mean(4 * pressed * (1 - pressed)),
    }


def _steering_roughness(steering: Array, load: Array) -> float:
    """Fast drivers correct more at the limit than slow ones do, so movements there hardly count."""
    load = np.abs(blurred(load, _CHASSIS))
    return mean(np.abs(band_passed(steering)), np.exp(-_LOAD_DISCOUNT * load / mean(load, load)))


def _ramp(values: Array, ends: tuple[float, float]) -> Array:
    return np.interp(values, ends, (0.0, 1.0))


def at_10_hz(samples: Channels) -> Channels:
    """Each channel's mean over every tick, NaN inside gaps. Latitude and longitude become x and y.

    A channel that never changes is a dead sensor, and is left out.
    """
    time = samples["time"]
    edges = np.arange(time[0], time[-1], STEP)
    alike: dict[bytes, list[str]] = defaultdict(list)  # channels that were sampled at the same moments
    for name, values in samples.items():
        if np.fmax.reduce(values) > np.fmin.reduce(values):
            alike[np.isfinite(values).tobytes()].append(name)
    lap: Channels = {}
    for pattern, names in alike.items():
        seen = np.frombuffer(pattern, bool)
        means = _tick_means(time[seen], np.array([samples[name][seen] for name in names]), edges)
        lap.update(zip(names, means, strict=True))
    if "latitude" in lap and "longitude" in lap and not ("x" in lap and "y" in lap):
        lap["x"] = METRES_PER_DEGREE * np.cos(np.radians(np.nanmean(samples["latitude"]))) * lap["longitude"]
        lap["y"] = METRES_PER_DEGREE * lap["latitude"]
    return lap


def _tick_means(time: Array, values: Array, edges: Array) -> Array:
    # Averaging, where picking samples would fold a fast logger's vibration into slow wobbles.
    spans = np.diff(time)
    areas = np.zeros_like(values)
    np.cumsum(spans * (values[:, 1:] + values[:, :-1]) / 2, axis=1, out=areas[:, 1:])
    at = np.clip(np.searchsorted(time, edges, side="right") - 1, 0, len(spans) - 1)
    past, first = edges - time[at], values[:, at]
    integral = areas[:, at] + past * (first + (values[:, at + 1] - first) * (past / spans[at] / 2))
    integral[:, (spans[at] > _LONGEST_BRIDGE) | (edges < time[0]) | (edges > time[-1])] = np.nan
    return np.asarray(np.diff(integral) / STEP)


def blurred(values: Array, seconds: float) -> Array:
    """A Gaussian blur with that standard deviation."""
    kernel = _gaussian(seconds)
    reach = len(kernel) // 2
    return np.convolve(values.take(np.arange(-reach, len(values) + reach), mode="clip"), kernel, "valid")


@cache
def _gaussian(seconds: float) -> Array:
    reach = int(3 * seconds / STEP + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * STEP / seconds) ** 2)
    return np.asarray(kernel / kernel.sum())


def rate(values: Array, seconds: float) -> Array:
    """The change a second, blurred."""
    return blurred(np.gradient(values, STEP), seconds)


def band_passed(values: Array) -> Array:
    """The movements of about 0.7 to 2.5 a second: faster than any corner, slower than a sensor's noise."""
    rest = values - blurred(values, _QUICK)
    return blurred(rest - blurred(rest, _QUICK), STEP)


def mean(values: Array, weights: Array | None = None) -> float:
    """NaN where too little of the lap was seen, or nothing in it has any weight."""
    weights = np.ones(len(values)) if weights is None else weights
    if math.isfinite(weighted := values @ weights):
        return float(weighted / total) if (total := weights.sum()) > 0 else math.nan
    seen = np.isfinite(values) & np.isfinite(weights)
    total = weights[seen].sum()
    if seen.mean() < _LEAST_SEEN or total <= 0:
        return math.nan
    return float(values[seen] @ weights[seen] / total)


def lead(first: Array, second: Array) -> float:
    """Seconds by which `second` follows `first`, whichever way each is signed. NaN if it does not follow."""
    first, second = (np.nan_to_num(values - mean(values)) for values in (first, second))
    around = second.take(np.arange(_LEADS[0], len(second) + _LEADS[-1]), mode="wrap")
    match = np.abs(np.correlate(around, first))
    best = int(match.argmax())
    perfect = np.linalg.norm(first) * np.linalg.norm(second)
    if not 0 < best < len(match) - 1 or match[best] <= _LEAST_MATCH * perfect:
        return math.nan
    return float(STEP * (_LEADS[0] + parabolic_peak(match, best)))
