"""What one lap shows of a driver's subskills.

Each metric is a weighted mean over the lap, so that it moves smoothly and no single sample decides it.
"""

import math

import numpy as np

from sports.racing.filters import STEP, at_10_hz, band_passed, blurred, lead, mean, rate
from sports.trial import Array, Channels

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
