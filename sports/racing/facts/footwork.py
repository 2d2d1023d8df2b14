"""What the feet do in each bend. Arrays are [laps, bends, points of the bend], and places are in metres."""

import numpy as np

from sports.facts import average
from sports.racing.facts.bends import Bends, highest, last_rise, rise, taken
from sports.signals import Indexes
from sports.trial import Array, Channels

BRAKES = ("brake_pressure", "brake", "brake_on")
_ON = 0.3  # of the bend's hardest braking
_LIGHTEST = 0.12  # of the lap's hardest braking: anything lighter is a lift
_DRAG = 1.0  # m/s^2 of slowing that needs no brakes
_FIRM_STOP = 8.0  # m/s^2, which stands for the hardest braking on a lap that has none so hard
_OPEN, _FULL = 20.0, 85.0  # % of throttle
_LIFTING = 40.0  # m before the usual top speed, from where a lift is for the next bend


def footwork(laps: Channels, bends: Bends, step: float) -> Channels:
    slowing = -np.gradient(laps["speed"] ** 2 / 2, step, axis=1)
    braking = _braking(laps, slowing)[:, bends.points]
    approach = bends.between(bends.first, bends.apex)
    hardest = highest(braking, approach)
    peak = taken(braking, hardest)
    braked = np.where(peak >= _LIGHTEST, 1.0, np.nan)
    level = np.maximum(_ON * peak, _LIGHTEST / 2)
    on, off = last_rise(braking, level, hardest) * braked, rise(-braking, -level, hardest) * braked

    # Weighted by itself, so that it is the firm part of the stop, and no single sample decides it.
    slowing = np.where(approach, np.fmax(slowing, 0)[:, bends.points], 0)
    weights = np.square(np.square(slowing))
    columns = {"brake_point": on, "brake_release": off}
    found = {"braking_strength": (slowing * weights).sum(-1) / (weights.sum(-1) + 1e-9) + 0 * on}
    if "throttle" in laps:
        # A blip for a downshift is not getting back on the throttle.
        pressed = np.clip(braking / level[..., None], 0, 1)
        throttle = laps["throttle"][:, bends.points]
        throttle = np.where(
            (pressed == 1) & (np.arange(pressed.shape[-1]) >= on[..., None]), 0 * throttle, throttle
        )
        columns |= _back_on(throttle, bends, np.where(np.isnan(off), 0, off - 2).astype(np.intp))
        coasting = (1 - np.clip(throttle / _OPEN, 0, 1)) * (1 - pressed)
        coasting = step * np.where(bends.between(bends.first, bends.last), coasting, 0)
        found["coasting"] = coasting.sum(-1)
        rolling = np.arange(coasting.shape[-1]) < np.fmin(on, bends.apex - bends.first)[..., None]
        found["coasting_in"] = np.where(rolling, coasting, 0).sum(-1)
        flat_out = bends.first + np.nan_to_num(np.ceil(columns["full_throttle"]), nan=1e6).astype(np.intp)
        straight = bends.between(flat_out, bends.last - round(_LIFTING / step))
        most = np.fmax.reduce(laps["throttle"], axis=1)[:, None]
        found["throttle_lift"] = most - average(np.where(straight, throttle, np.nan), -1)
    return found | {name: step * (bends.first + column) for name, column in columns.items()}


def _braking(laps: Channels, slowing: Array) -> Array:
    """As a share of each lap's hardest: from a pedal if every lap has it, so that all are read alike."""
    for name in BRAKES:
        if name in laps and ((hardest := np.fmax.reduce(laps[name], axis=1)) > 0).all():
            return np.asarray(laps[name] / hardest[:, None])
    braking = np.maximum(slowing - _DRAG, 0)
    return np.asarray(braking / np.fmax(np.fmax.reduce(braking, axis=1), _FIRM_STOP)[:, None])


def _back_on(throttle: Array, bends: Bends, released: Indexes) -> Channels:
    lightest = np.maximum(highest(-throttle, bends.between(bends.top, bends.apex)), released)
    opened = rise(throttle, _OPEN, lightest)
    return {"throttle_point": opened, "full_throttle": rise(throttle, _FULL, lightest)}
