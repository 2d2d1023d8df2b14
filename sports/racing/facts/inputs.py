"""Measures what the driver's feet and hands do in each corner, for `reader`.

A place such as a brake point means something only if it is the same event on every lap. So each lap's
applications of a pedal are all listed first, and then matched to those that the laps have in common. A lap
that lacks the event gets NaN, never the place of another one.

Arrays of the pedals are [laps, bends, points of the bend], and a `column` is a fractional index of those.
"""

import numpy as np
from scipy.ndimage import median_filter

from sports.facts import average
from sports.racing.facts.corners import Bends, over_spans
from sports.racing.facts.quantities import QUANTITIES
from sports.signals import Indexes, Mask
from sports.trial import Array, Channels

BRAKES = ("brake_pressure", "brake", "brake_on")
_ON = 0.3  # of the bend's hardest braking
_LIGHTEST = 0.12  # of the lap's hardest braking: anything lighter is a lift
_DRAG = 1.0  # m/s^2 of slowing that needs no brakes
_FIRM_STOP = 8.0  # m/s^2, which stands for the hardest braking on a lap that has none so hard
_TWICE = 0.1  # of the laps must brake twice in a bend for it to have a second braking zone
_APART = 30.0  # m between the usual starts of two braking zones
_OPEN = 20.0  # % of throttle
_FULL = 0.85  # of the most throttle that the usual lap takes out of the bend
_LIFTING = 40.0  # m before the usual top speed, from where a lift is for the next bend
_DRIVING = 0.4  # of the usual acceleration out of the bend: the car is being driven out
_LOADED = 0.4  # of the lap's hard cornering: the car is well into a turn
_STRAIGHT = 0.15  # of the same: it is going straight
_STEADY_POINTS = 5  # a movement of the wheel that is over in fewer than half of these is a correction


def shared_brake(laps: Channels) -> str | None:
    """Return the brake channel that every lap has, so that all are read alike."""
    return next((name for name in BRAKES if name in laps and (np.fmax.reduce(laps[name], 1) > 0).all()), None)


def pedals(laps: Channels, pedal: str | None, bends: Bends, step: float, turning: Array | None) -> Channels:
    """Return the facts [N, B] of the brake and the throttle. Without pedals, the speed shows what it can."""
    gaining = np.gradient(laps["speed"] ** 2 / 2, step, axis=1)
    effort = laps[pedal] if pedal else np.maximum(-gaining - _DRAG, 0)
    hardest = np.fmax(np.fmax.reduce(effort, axis=1), 0 if pedal else _FIRM_STOP)
    braking = (effort / hardest[:, None])[:, bends.points]
    approach = bends.between(bends.first, bends.final)
    peak = np.where(approach, braking, 0).max(-1)  # NaN if the approach has a gap
    level = np.maximum(_ON * peak, _LIGHTEST / 2)[..., None]

    onsets = np.where(approach[:, :-1] & (peak >= _LIGHTEST)[..., None], _rises(braking, level), np.nan)
    first, second, second_zone = _match_zones(onsets, _APART / step)
    release = _first_after(_rises(-braking, -level), np.fmax(first, second))
    columns = {
        "brake_point": first,
        "second_brake_point": second,
        "brake_release": np.where(release < second_zone, np.nan, release),
    }

    # Weighted by itself, so that it is the firm part of the stop, and no single sample decides it.
    slowing = np.where(approach, np.fmax(-gaining, 0)[:, bends.points], 0)
    weights = np.square(np.square(slowing))
    firm = (slowing * weights).sum(-1) / (weights.sum(-1) + 1e-9)
    found = {"braking_strength": np.where(np.isnan(release), np.nan, firm)}
    linking = laps["speed"][:, bends.first + np.nan_to_num(second_zone).astype(np.intp)]
    found["linking_speed"] = linking + 0 * second_zone
    pressed = np.clip(braking / level, 0, 1)
    if pedal:
        found["brake_applications"] = np.where(np.isnan(peak), np.nan, np.isfinite(onsets).sum(-1))
    if turning is not None:
        load = np.where(bends.between(bends.first, bends.leaving), np.abs(turning[:, bends.points]), 0)
        turned_in = np.clip(4 * load / (load.max(-1, keepdims=True) + 1e-9) - 1.5, 0, 1)
        found["trail_braking"] = step * (pressed * turned_in).sum(-1) + 0 * release

    # The drive out of the bend comes after its last braking, so a stab between two applications is not it.
    released = np.fmax(release - 2, second_zone)
    if "throttle" in laps:
        # Nor is a blip for a downshift.
        on_brake = (pressed == 1) & (np.arange(pressed.shape[-1]) >= np.fmin(first, second)[..., None])
        throttle = np.where(on_brake, 0, laps["throttle"][:, bends.points])
        lightest = np.where(bends.between(bends.top, bends.final), throttle, np.inf).argmin(-1)
        # Between two close corners nobody gets to the floor, so full is as far as the usual lap goes.
        furthest = np.fmax.reduce(np.where(bends.between(bends.final, bends.last), average(throttle), 0), -1)
        full = _FULL * np.maximum(furthest, 2 * _OPEN)[:, None]
        for name, opening in (("throttle_point", _OPEN), ("full_throttle", full)):
            columns[name] = _first_after(_rises(throttle, opening), np.fmax(lightest, released))
        coasting = (1 - np.clip(throttle / _OPEN, 0, 1)) * (1 - pressed)
        coasting = step * np.where(bends.between(bends.first, bends.last), coasting, 0)
        found["coasting"] = coasting.sum(-1)
        on = np.fmin(np.fmin.reduce(onsets, -1), bends.apex - bends.first)
        found["coasting_in"] = np.where(np.arange(coasting.shape[-1]) < on[..., None], coasting, 0).sum(-1)
        flat_out = bends.first + np.nan_to_num(np.ceil(columns["full_throttle"]), nan=1e6).astype(np.intp)
        straight = bends.between(flat_out, bends.last - round(_LIFTING / step))
        most = np.fmax.reduce(laps["throttle"], axis=1)[:, None]
        found["throttle_lift"] = most - average(np.where(straight, throttle, np.nan), -1)
    else:
        gaining = gaining[:, bends.points]
        usual = np.fmax.reduce(np.where(bends.between(bends.final, bends.leaving), average(gaining), 0), -1)
        columns["acceleration_point"] = _first_after(_rises(gaining, _DRIVING * usual[:, None]), released)
    for name, column in columns.items():
        # A lap that skips one of two stages may show no sign of it but an event far from everyone else's.
        matched = step * np.abs(column - _usual(column)) <= QUANTITIES[name].plausible
        found[name] = np.where(matched, step * (bends.first + column), np.nan)
    return found


def _match_zones(onsets: Array, apart: float) -> tuple[Array, Array, Array]:
    """Match each lap's brake applications [N, B, W] to the bend's one or two braking zones.

    Returns the column [N, B] at which each lap starts braking in the first zone and in the second, and the
    column [B] at which the second usually starts. Each is NaN where there is no such application or zone.
    """
    twice = np.isfinite(onsets).sum(-1) > 1
    first_zone = _usual(np.fmin.reduce(onsets, -1))
    second_zone = _usual(np.where(twice, np.fmax.reduce(onsets, -1), np.nan))
    second_zone[
        (twice.sum(0) < _TWICE * np.isfinite(onsets).any(-1).sum(0)) | ~(second_zone - first_zone >= apart)
    ] = np.nan
    in_second = onsets > ((first_zone + second_zone) / 2)[:, None]
    return (
        _nearest(np.where(in_second, np.nan, onsets), first_zone),
        _nearest(np.where(in_second, onsets, np.nan), second_zone),
        second_zone,
    )


def _usual(columns: Array) -> Array:
    """Return the lower median over the laps. Unlike a mean, it is a place where some lap has the event."""
    rank = np.maximum(np.isfinite(columns).sum(0) - 1, 0) // 2
    return np.asarray(np.take_along_axis(np.sort(columns, 0), rank[None], 0)[0])


def _nearest(columns: Array, target: Array) -> Array:
    """Return the one of each lap's columns [N, B, W] that is nearest to the bend's target [B]."""
    choice = np.fmin(np.abs(columns - target[:, None]), np.inf).argmin(-1)
    return np.asarray(np.take_along_axis(columns, choice[..., None], -1)[..., 0])


def _rises(values: Array, level: Array | float) -> Array:
    """Return [..., W - 1]: the column at which the values rise through a level, and NaN where they do not.

    A rise that a gap in the data may hide is infinite, so that no later one is taken for it.
    """
    low, high = (values - level)[..., :-1], (values - level)[..., 1:]
    columns = np.arange(low.shape[-1]) + low / np.where((low < 0) & (high >= 0), low - high, np.nan)
    return np.where((low < 0) & np.isnan(high), np.inf, columns)


def _first_after(rises: Array, start: Array) -> Array:
    """Return the first rise at or after the column `start`. It is NaN if a gap comes first."""
    later = ~np.isnan(rises) & (np.arange(rises.shape[-1]) >= np.floor(start)[..., None])
    found = np.take_along_axis(rises, later.argmax(-1)[..., None], -1)[..., 0]
    return np.where(later.any(-1) & np.isfinite(found), found, np.nan)


def same_way_round(channel: Array) -> Array:
    """Return a sideways channel [N, T] with one sign convention for all laps, as loggers differ in theirs."""
    known = np.nan_to_num(channel)
    model = known[np.isfinite(channel).sum(1).argmax()]
    return np.asarray(channel * np.where(known @ (model - model.mean()) < 0, -1, 1)[:, None])


def hard(trace: Array) -> float:
    """Return the size that a sideways trace reaches in the lap's hardest turns: its 95th percentile."""
    return float(np.sort(np.abs(np.nan_to_num(trace)))[len(trace) * 19 // 20])


def steering(laps: Channels, turning: Array, driven: Mask, starts: Indexes, ends: Indexes) -> Channels:
    """Return the facts [N, S] of the steering wheel, measured wherever the car is well into a turn.

    `turning` [N, T] is the sideways acceleration, or else the steering, and `driven` [N, T] is True where the
    car is under power. Changes of direction are left out, because the wheel leads the car through them.
    """
    usual = np.nan_to_num(average(turning))
    most = hard(usual)
    wheel = same_way_round(laps["steering"])
    wheel = wheel - np.nan_to_num(average(wheel[:, np.abs(usual) <= _STRAIGHT * most], 1))[:, None]
    wheel *= np.sign(np.nan_to_num(average(wheel)) @ usual)
    side = np.where(np.abs(usual) > _LOADED * most, np.sign(usual), 0)
    side = np.where((side == np.roll(side, 1)) & (side == np.roll(side, -1)) & (side != 0), side, np.nan)
    lock = wheel * side
    steady = median_filter(np.nan_to_num(wheel), size=_STEADY_POINTS, axes=1)
    traces = {
        "steering_lock": lock,
        "steering_corrections": np.maximum(steady * side - lock, 0),
        "opposite_lock": np.maximum(-lock, 0),
        "opposite_lock_in": np.maximum(-lock, 0) * ~driven,
    }
    return {name: over_spans(np.fmax, trace, starts, ends) for name, trace in traces.items()}
