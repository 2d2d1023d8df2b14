"""Measures the facts of every corner of many aligned laps at once, for the debrief and the comparisons.

It finds the bends that the laps share, splits each corner's time among entry, apex and exit, and measures the
pedals, the wheel, the speeds and the line. `quantities` says what each fact means. `brief_movements` runs
earlier, on a recording's own samples, while its laps are being aligned.

Arrays are over N laps, T points of the axis, S segments, B bends and the W points of a bend's window. A bend
is a segment in which the car slows, and a column is a position within its window. The usual lap is the mean
of the laps, and `step` is the distance between two points in metres.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np
import scipy
from scipy.ndimage import grey_closing, maximum_filter1d, median_filter, minimum_filter1d, uniform_filter1d

from sports.facts import Facts, Quantity, segment_times, spans
from sports.layout import Layout
from sports.racing.facts.quantities import APEX, BRAKE, ENTRY, EXIT, QUANTITIES, incidents
from sports.racing.laps.course import CURVATURE, Course
from sports.signals import Array, Channels, Indexes, Mask, average, bridged
from sports.spec import TIME, DomainSpec

AROUND = 80.0  # m on either side of the apex: the corner's entry and its exit
_LEAST_DIP = 0.5  # m/s
_SECOND_DIP = 0.25  # of a segment's deepest dip: a neighbour this deep is part of the same bend
_EARLY = 150.0  # m before the usual top speed, where a timid driver may already have lifted
_REACH = 400.0  # m after the apex, by which anyone is flat out
_FADING = 300.0  # m over which drag and the engine's falling pull wear a lack of energy down by 63%
_EVEN_SHARE = 0.15  # of a general lack of pace that falls on all time alike


@dataclass(frozen=True)
class Bends:
    """The landmarks of the B segments in which the car slows, each as an array [B] of indexes on the axis."""

    segments: Indexes  # the number of each bend's segment
    first: Indexes  # the start of the bend's window
    top: Indexes  # the highest speed before the car first slows
    apex: Indexes  # the bottom of the deepest dip
    apex_top: Indexes  # the highest speed before that dip
    final: Indexes  # the bottom of the last dip, which is the apex unless the car slows again
    leaving: Indexes  # the exit
    last: Indexes  # the end of the window
    points: Indexes  # [B, W]: the window's points, padded to one width by repeating the last
    columns: Indexes  # the same, with -1 for each repeat
    brakes: Indexes  # the top speed before every dip of the lap

    def between(self, start: Indexes, end: Indexes) -> Mask:
        """Return a mask [..., B, W] of each window's points from `start` to `end`, without its padding."""
        return np.asarray((self.columns >= start[..., None]) & (self.columns <= end[..., None]))


def find_bends(speed: Array, step: float, starts: Indexes) -> Bends:
    """Return the bends of a mean speed trace [T], for segments that begin at the points `starts`.

    A segment's bend is its deepest dip in speed, together with the dip on either side if that is in the same
    segment and at least a quarter as deep.
    """
    dips = scipy.signal.find_peaks(-speed, prominence=_LEAST_DIP)[0]
    tops = np.array([a + speed[a : b + 1].argmax() for a, b in pairwise([0, *dips, len(speed) - 1])])
    owners, depths = np.searchsorted(starts, dips, side="right") - 1, speed[tops[:-1]] - speed[dips]
    by_depth = np.argsort(depths)
    deepest = np.array(sorted(dict(zip(owners[by_depth], by_depth, strict=True)).values()), dtype=np.intp)

    def with_neighbour(side: int) -> Indexes:
        other = (deepest + side).clip(0, len(dips) - 1)
        joined = (owners[other] == owners[deepest]) & (depths[other] >= _SECOND_DIP * depths[deepest])
        return np.where(joined, other, deepest)

    opening, closing = with_neighbour(-1), with_neighbour(1)
    after_previous = np.r_[0, (dips + tops[1:]) // 2].astype(np.intp)
    first = np.maximum(tops[:-1] - round(_EARLY / step), after_previous[:-1])[opening]
    last = np.minimum(tops[1:], dips + round(_REACH / step))[closing]
    columns = first[:, None] + np.arange((last - first).max(initial=1) + 1)
    return Bends(
        segments=owners[deepest],
        first=first,
        top=tops[opening],
        apex=dips[deepest],
        apex_top=tops[deepest],
        final=dips[closing],
        leaving=np.minimum(dips[closing] + max(round(AROUND / step), 1), last),
        last=last,
        points=np.minimum(columns, last[:, None]),
        columns=np.where(columns <= last[:, None], columns, -1),
        brakes=tops[:-1],
    )


def linked_corners(bends: Bends, starts: Indexes, ends: Indexes, step: float) -> list[tuple[int, int]]:
    """Return the pairs of neighbouring segments in which the car has no room to settle between the two.

    That is so if the usual lap starts to slow for the second within the exit of the first. A segment in which
    the car does not slow is taken to turn at its middle.
    """
    turning, slowing = (starts + ends) // 2, (starts + ends) // 2
    turning[bends.segments], slowing[bends.segments] = bends.final, bends.top
    return [(n, n + 1) for n in np.flatnonzero(step * (slowing[1:] - turning[:-1]) <= AROUND).tolist()]


def territories(speed: Array, bends: Bends, starts: Indexes) -> Indexes:
    """Return the boundaries [S + 1] of the stretches of track whose time is attributed to each segment.

    They are the segments' boundaries, moved where needed so that a corner's stretch starts before 90% of the
    laps begin to slow for it, and ends after its exit.
    """
    end, bent = speed.shape[1] - 1, bends.segments
    earliest, latest = np.zeros_like(starts), np.full_like(starts, end)
    approach = np.where(bends.between(bends.first, bends.apex), speed.take(bends.points, 1), 0)
    tops = bends.first + approach.argmax(-1)
    latest[bent] = np.minimum(np.sort(tops, 0)[len(tops) // 10], bends.top)
    earliest[bent[bent + 1 < len(starts)] + 1] = bends.leaving[bent + 1 < len(starts)]
    edges = np.minimum(np.maximum(starts, np.maximum.accumulate(earliest)), latest)
    return np.asarray(np.r_[np.minimum.accumulate(edges[::-1])[::-1], end])


def attribution(
    laps: tuple[Array, Array],
    usual: Array,
    minimum: Array,
    bends: Bends,
    edges: Indexes,
    step: float,
    closed: bool,
) -> tuple[Array, Array]:
    """Return the seconds [N, S, 3] caused by each entry, apex and exit, and each segment's sensitivity [S].

    `laps` is the speed and the elapsed time [N, T], `usual` the mean speed, `minimum` the minimum speeds
    [N, B] and `edges` the `territories`. A slow exit goes on costing time down the next straight, and a slow
    apex costs time on both sides of it. Both are a lack of kinetic energy, which costs `lack / speed**3`
    seconds a metre, so that time is moved from where it elapses to where it was caused. The seconds are known
    only up to a constant for each stage. The sensitivity is proportional to what a driver who is slower
    everywhere would lose in the segment.
    """
    (speed, elapsed), bent = laps, bends.segments
    cost = step / usual[:-1] ** 3
    onward = _onward(np.r_[edges, bends.apex], cost, bends.brakes, step, closed)
    passed_on = onward[: len(edges)] * np.nan_to_num(usual[edges] ** 2 - speed[:, edges] ** 2) / 2
    into = np.r_[0, cost.cumsum()]
    before, after = into[bends.apex] - into[bends.apex_top], onward[len(edges) :]
    lack = np.nan_to_num(average(minimum**2) - minimum**2) / 2

    stages = np.zeros((len(speed), len(edges) - 1, 3))
    stages[..., APEX] = np.diff(elapsed[:, edges] + passed_on)
    entry = elapsed[:, bends.apex] - (elapsed[:, edges] + passed_on)[:, bent] - before * lack
    stages[:, bent, EXIT] = stages[:, bent, APEX] - entry - (before + after) * lack
    stages[:, bent, ENTRY], stages[:, bent, APEX] = entry, (before + after) * lack

    sensitivity = _EVEN_SHARE * np.diff(np.r_[0, (step / usual[:-1]).cumsum()][edges])
    sensitivity[bent] += (before + after) * usual[bends.apex] ** 2
    return stages, sensitivity


def _onward(points: Indexes, cost: Array, brakes: Indexes, step: float, closed: bool) -> Array:
    """Return the seconds that one more unit of kinetic energy at each point saves before the next braking."""
    count = len(cost)
    stops = np.r_[brakes, count + (brakes[0] if closed and len(brakes) else 0)]
    reach = stops[np.searchsorted(stops, points)] - points
    ahead = np.arange(max(reach.max(), 1))
    costs = np.where(ahead < reach[:, None], cost[(points[:, None] + ahead) % count], 0)
    return np.asarray(costs @ np.exp(-step * ahead / _FADING))


def over_spans(reduction: np.ufunc, values: Array, starts: Indexes, ends: Indexes) -> Array:
    """Reduce [..., T] to [..., S], from each start to just before its end. An empty span gives NaN."""
    reduced = reduction.reduceat(values, np.column_stack([starts, ends]).ravel(), axis=-1)[..., ::2]
    return np.where(ends > starts, reduced, np.nan)


BRAKES = ("brake_pressure", "brake", "brake_on")
_ON = 0.3  # of the bend's hardest braking
_LIGHTEST = 0.12  # of the lap's hardest braking: anything lighter is a lift
_DRAG = 1.0  # m/s^2 of slowing that needs no brakes
_FIRM_STOP = 8.0  # m/s^2, which stands for the hardest braking on a lap that has none so hard
_TWICE = 0.1  # of the laps must brake twice in a bend for it to have a second braking zone
_APART = 30.0  # m between the usual starts of two braking zones
_AT_APEX = 20.0  # m after the usual apex, and half of that before it
_OPEN = 20.0  # % of throttle
_FULL = 0.85  # of the most throttle that the usual lap takes out of the bend
_LIFTING = 40.0  # m before the usual top speed, from where a lift is for the next bend
_WAY_OUT = 250.0  # m after the apex, beyond which a lift is for a kink or to save fuel
_DRIVING = 0.4  # of the usual acceleration out of the bend: the car is being driven out
_STEADY_POINTS = 5  # a movement of the wheel that is over in fewer than half of these is a correction


def shared_brake(laps: Channels) -> str | None:
    """Return the brake channel that every lap has, so that all are read alike."""
    return next((name for name in BRAKES if name in laps and (np.fmax.reduce(laps[name], 1) > 0).all()), None)


def pedals(laps: Channels, pedal: str | None, bends: Bends, step: float, turning: Array | None) -> Channels:
    """Return the facts [N, B] of the brake and the throttle in each bend, such as the brake point.

    Without a pedal's channel, the facts that the speed trace can show are estimated from that.
    """
    gaining = np.gradient(laps["speed"] ** 2 / 2, step, axis=1)
    effort = laps[pedal] if pedal else np.maximum(-gaining - _DRAG, 0)
    hardest = np.fmax(np.fmax.reduce(effort, axis=1), 0 if pedal else _FIRM_STOP)
    braking = (effort / hardest[:, None]).take(bends.points, 1)
    approach = bends.between(bends.first, bends.final)
    peak = np.where(approach, braking, 0).max(-1)  # NaN if the approach has a gap
    level = np.maximum(_ON * peak, _LIGHTEST / 2)[..., None]

    onsets = _rises(braking, level, approach[:, :-1] & (peak >= _LIGHTEST)[..., None])
    first, second, second_zone = _match_zones(onsets, _APART / step)
    release = _first_rise(-braking, -level, np.fmax(first, second))
    columns = {
        "brake_point": first,
        "second_brake_point": second,
        "brake_release": np.where(release < second_zone, np.nan, release),
    }

    # Weighted by itself, so that it is the firm part of the stop, and no single sample decides it.
    slowing = np.where(approach, np.fmax(-gaining, 0).take(bends.points, 1), 0)
    weights = np.square(np.square(slowing))
    firm = (slowing * weights).sum(-1) / (weights.sum(-1) + 1e-9)
    found = {"braking_strength": np.where(np.isnan(release), np.nan, firm)}
    linking = laps["speed"][:, bends.first + np.nan_to_num(second_zone).astype(np.intp)]
    found["linking_speed"] = linking + 0 * second_zone
    pressed = np.clip(braking / level, 0, 1)
    if pedal:
        presses = np.isfinite(onsets).sum(-1)  # a lap that only lifts does not brake in fewer stages
        found["brake_applications"] = np.where(np.isnan(peak) | (presses == 0), np.nan, presses)
    if _STAB in laps and pedal != "brake_on":  # a switch does not tell a stab from a touch
        near = bends.final + np.array([[-_AT_APEX / 2], [_AT_APEX]]) / step
        at_apex = bends.between(np.rint(near[0]), np.minimum(np.rint(near[1]), bends.leaving))
        found["braking_again"] = np.where(at_apex, laps[_STAB].take(bends.points, 1), 0).max(-1)
    if turning is not None:
        load = np.where(bends.between(bends.first, bends.leaving), np.abs(turning.take(bends.points, 1)), 0)
        turned_in = np.clip(4 * load / (load.max(-1, keepdims=True) + 1e-9) - 1.5, 0, 1)
        found["trail_braking"] = step * (pressed * turned_in).sum(-1) + 0 * release

    # The drive out of the bend comes after its last braking, so a stab between two applications is not it.
    released = np.fmax(release - 2, second_zone)
    if "throttle" in laps:
        # Nor is a blip for a downshift.
        on_brake = (pressed == 1) & (np.arange(pressed.shape[-1]) >= np.fmin(first, second)[..., None])
        throttle = np.where(on_brake, 0, laps["throttle"].take(bends.points, 1))
        lightest = np.where(bends.between(bends.top, bends.final), throttle, np.inf).argmin(-1)
        # Between two close corners nobody gets to the floor, so full is as far as the usual lap goes.
        furthest = np.fmax.reduce(np.where(bends.between(bends.final, bends.last), average(throttle), 0), -1)
        full = _FULL * np.maximum(furthest, 2 * _OPEN)[:, None]
        for name, opening in (("throttle_point", _OPEN), ("full_throttle", full)):
            columns[name] = _first_rise(throttle, opening, np.fmax(lightest, released))
        if "braking_again" in found:
            # A lap that slowed too soon, drove on and had to brake again was never near the limit.
            drove_on = columns["throttle_point"] < _usual(columns["throttle_point"]) - _AT_APEX / step
            found["braking_again"] *= ~drove_on
        coasting = (1 - np.clip(throttle / _OPEN, 0, 1)) * (1 - pressed)
        coasting = step * np.where(bends.between(bends.first, bends.last), coasting, 0)
        found["coasting"] = coasting.sum(-1)
        on = np.fmin(np.fmin.reduce(onsets, -1), bends.apex - bends.first)
        found["coasting_in"] = np.where(np.arange(coasting.shape[-1]) < on[..., None], coasting, 0).sum(-1)
        picked_up = bends.first + np.nan_to_num(np.ceil(columns["throttle_point"]), nan=1e6).astype(np.intp)
        # A lift before the apex belongs to a lap that slowed too soon and drove on.
        picked_up = np.maximum(picked_up, bends.final)
        away = np.minimum(bends.last - round(_LIFTING / step), bends.final + round(_WAY_OUT / step))
        way_out = np.where(bends.between(picked_up, away), laps["throttle"].take(bends.points, 1), np.nan)
        lifts = np.fmax.accumulate(way_out, -1) - way_out
        if _all_have(laps, _LIFT):
            lifts = np.maximum(lifts, laps[_LIFT].take(bends.points, 1))
        found["throttle_lift"] = np.fmax.reduce(lifts, -1)
    else:
        gaining = gaining.take(bends.points, 1)
        usual = np.fmax.reduce(np.where(bends.between(bends.final, bends.leaving), average(gaining), 0), -1)
        columns["acceleration_point"] = _first_rise(gaining, _DRIVING * usual[:, None], released)
    for name, column in columns.items():
        # A lap that skips one of two stages may show no sign of it but an event far from everyone else's.
        matched = step * np.abs(column - _usual(column)) <= QUANTITIES[name].plausible
        found[name] = np.where(matched, step * (bends.first + column), np.nan)
    return found


def _match_zones(onsets: Array, apart: float) -> tuple[Array, Array, Array]:
    """Match each lap's brake applications [N, B, R] to the bend's one or two braking zones.

    Returns the column [N, B] at which each lap starts braking in the first zone and in the second, and the
    column [B] at which the second usually starts. Each is NaN where there is no such application or zone.
    """
    twice = np.isfinite(onsets).sum(-1) > 1
    first_zone = _usual(np.fmin.reduce(onsets, -1))
    second_zone = _usual(np.where(twice, np.fmax.reduce(onsets, -1), np.nan))
    for zone in (first_zone, second_zone):
        zone[np.isinf(zone)] = np.nan  # a gap hides it in every lap that has it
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
    """Return, for each lap and bend [N, B], whichever of `columns` [N, B, R] is nearest to `target` [B]."""
    choice = np.fmin(np.abs(columns - target[:, None]), np.inf).argmin(-1)
    return np.asarray(np.take_along_axis(columns, choice[..., None], -1)[..., 0])


def _rises(values: Array, level: Array | float, where: Mask) -> Array:
    """Return [N, B, R]: the fractional columns at which the values [N, B, W] rise through a level, in order.

    Only rises that start where the mask `where` [N, B, W - 1] is true count. Entry 0 is always NaN, the first
    rise is entry 1, and unused entries are NaN. A rise that a gap in the data may hide is infinite, so that
    no later one is mistaken for it.
    """
    below, (laps, bends, width) = values < level, values.shape
    rows, columns = np.divmod(np.flatnonzero(below[..., :-1] & ~below[..., 1:] & where), width - 1)
    lap, bend = np.divmod(rows, bends)
    at = np.broadcast_to(level, (laps, bends, 1))[lap, bend, 0]
    low, high = values[lap, bend, columns] - at, values[lap, bend, columns + 1] - at
    ranks = 1 + np.arange(len(rows)) - rows.searchsorted(rows)
    found = np.full((laps, bends, ranks.max(initial=1) + 1), np.nan)
    found[lap, bend, ranks] = np.fmin(columns + low / (low - high), np.inf)
    return found


def _first_rise(values: Array, level: Array | float, start: Array) -> Array:
    """Return the first rise [N, B] at or after the column `start`. It is NaN if a gap comes first."""
    found = _rises(values, level, np.arange(values.shape[-1] - 1) >= np.floor(start)[..., None])[..., 1]
    return np.where(np.isfinite(found), found, np.nan)


# Named so that no channel of a domain can collide with them.
_LOCK, _OPPOSITE_LOCK, _CORRECTION, _STAB, _LIFT = " lock", " opposite lock", " correction", " stab", " lift"

_LOADED = 0.4  # of the lap's hard cornering: the car is well into a turn
_STRAIGHT = 0.15  # of the same: it is going straight
_SMOOTHING = 0.5  # s
_HELD = 1.1  # s for which the load must stay on one side, because the wheel leads a change of direction
_STEADY = 1.5  # s: a movement of the wheel that is over in less than half of this is a correction
_GLITCH = 3  # samples, of which one alone is not believed


def _all_have(laps: Channels, name: str) -> bool:
    """Return whether every lap has the named trace, so that all of them can be measured in the same way."""
    return name in laps and bool(np.isfinite(laps[name]).any(1).all())


def _hard(trace: Array) -> float:
    """Return how much steering or lateral acceleration the lap's hardest turns take.

    It is the 95th percentile of the trace's absolute value, so that one spike does not decide it.
    """
    return float(np.sort(np.abs(np.nan_to_num(trace)))[len(trace) * 19 // 20])


def brief_movements(time: Array, channels: Channels) -> Channels:
    """Return traces of stabs at the brake and lifts (%), and of lock, opposite lock and corrections (deg).

    A trace is left out if its channel was not recorded. These movements can be over within one cell of the
    course's axis, whose mean would hide them, so alignment keeps each cell's largest value. All but the stabs
    are 0 unless the car is well into a turn, and none depends on the logger's sign convention.
    """
    interval, found = float(np.median(np.diff(time))), {}

    def samples(seconds: float) -> int:
        return 2 * round(seconds / interval / 2) + 1

    off_the_brake = np.ones(len(time), bool)
    if pedal := shared_brake({name: channels[name][None] for name in BRAKES if name in channels}):
        pressed, width = median_filter(np.nan_to_num(channels[pedal]), _GLITCH), samples(_SMOOTHING)
        pressed /= max(pressed.max(), 1e-9)
        just_before = minimum_filter1d(pressed, width, origin=width // 2)
        found[_STAB] = 100 * (pressed - just_before) * (just_before < _LIGHTEST)
        off_the_brake = pressed < _LIGHTEST / 2
    if "steering" not in channels or not (seen := np.isfinite(channels["steering"])).any():
        return found
    wheel = median_filter(np.nan_to_num(channels["steering"]), _GLITCH)
    steady = median_filter(wheel, samples(_STEADY))
    load = uniform_filter1d(np.nan_to_num(channels.get("lateral_accel", steady)), samples(_SMOOTHING))
    most = _hard(load)
    straight = seen & (np.abs(load) <= _STRAIGHT * most)
    centre = wheel[straight].mean() if straight.any() else 0
    side = (minimum_filter1d(load, samples(_HELD)) > _STRAIGHT * most).astype(float)
    side -= maximum_filter1d(load, samples(_HELD)) < -_STRAIGHT * most
    side *= seen & (np.abs(load) > _LOADED * most)
    side *= np.sign((wheel - centre) @ side)
    if "throttle" in channels:
        # A blip under braking is not power, so the gap that follows it is no lift.
        power = median_filter(np.nan_to_num(channels["throttle"]), _GLITCH) * off_the_brake
        found[_LIFT] = (grey_closing(power, samples(_HELD)) - power) * np.abs(side) * off_the_brake
    return found | {
        _LOCK: np.maximum((wheel - centre) * side, 0),
        _OPPOSITE_LOCK: np.maximum((centre - wheel) * side, 0),
        _CORRECTION: np.maximum((steady - wheel) * side, 0),
    }


def same_way_round(channel: Array) -> Array:
    """Return a sideways channel [N, T] with one sign convention for all laps, as loggers differ in theirs."""
    known = np.nan_to_num(channel)
    model = known[np.isfinite(channel).sum(1).argmax()]
    return np.asarray(channel * np.where(known @ (model - model.mean()) < 0, -1, 1)[:, None])


def steering(laps: Channels, turning: Array, driven: Mask, starts: Indexes, ends: Indexes) -> Channels:
    """Return the facts [N, S] of the steering wheel, measured wherever the car is well into a turn.

    `turning` [N, T] is the sideways acceleration, or else the steering, and `driven` [N, T] is True where the
    car is under power. Changes of direction are left out, because the wheel moves before the car does.
    Peak lock, corrections and opposite lock come from `brief_movements`. For a lap without those traces, such
    as one that a model drew, the last two are estimated from the aligned steering.
    """
    usual = np.nan_to_num(average(turning))
    most = _hard(usual)
    wheel = same_way_round(laps["steering"])
    wheel = wheel - np.nan_to_num(average(wheel[:, np.abs(usual) <= _STRAIGHT * most], 1))[:, None]
    wheel *= np.sign(np.nan_to_num(average(wheel)) @ usual)
    side = np.where(np.abs(usual) > _LOADED * most, np.sign(usual), 0)
    side = np.where((side == np.roll(side, 1)) & (side == np.roll(side, -1)) & (side != 0), side, np.nan)
    lock = wheel * side
    opposite, correction = (
        laps.get(name, np.full_like(lock, np.nan)) for name in (_OPPOSITE_LOCK, _CORRECTION)
    )
    if (unsampled := np.isnan(opposite).all(1, keepdims=True)).any():
        steady = median_filter(np.nan_to_num(wheel), size=_STEADY_POINTS, axes=1)
        opposite = np.where(unsampled, np.maximum(-lock, 0), opposite)
        correction = np.where(unsampled, np.maximum(steady * side - lock, 0), correction)
    traces = {
        "steering_lock": lock,
        "steering_corrections": correction,
        "opposite_lock": opposite,
        "opposite_lock_in": opposite * ~driven,
    }
    if _all_have(laps, _LOCK):
        traces["peak_lock"] = laps[_LOCK] + 0 * side
    return {name: over_spans(np.fmax, trace, starts, ends) for name, trace in traces.items()}


_BOTTOM = 0.5  # m/s above the minimum: the stretch whose middle is the slowest point
_CRAWL = 2.0  # m/s
_PLAIN_LINE = 2.0  # m
_STILL_TO_SHED = {"braking_speed": 0.75, "turn_in_speed": 0.45, "late_entry_speed": 0.2}
"""Speeds that are read where the usual lap has this share of its slowing for the apex still to do."""
_DRIVING_OUT = 2.5  # m/s that the usual lap gains after an apex, unless it is already slowing for the next
_UNDER_POWER = 20.0  # % of throttle
_NOTABLE_LOCK = 0.12  # of the lock in the lap's tight corners, because steering ratios differ tenfold


class LapFacts:
    """Measures the facts of each corner of aligned laps, such as the brake point and the minimum speed."""

    def read(self, spec: DomainSpec, layout: Layout, trials: Channels, *, times_only: bool = False) -> Facts:
        axis, (starts, ends), speed = np.array(layout.axis.values), spans(layout), trials["speed"]
        step = axis[1] - axis[0]
        usual = np.maximum(bridged(axis, average(speed)), _CRAWL)
        bends = find_bends(usual, step, starts)
        edges = territories(speed, bends, starts)
        speeds, times = (
            _speeds_and_line(layout, trials, usual, bends, step),
            segment_times(layout, trials[TIME]),
        )
        laps, minimum = (speed, trials[TIME]), speeds["minimum_speed"]
        attribute = partial(attribution, laps, usual, minimum, bends, edges, step, layout.closed)
        if times_only:
            return Facts({TIME: QUANTITIES[TIME]}, times[..., None], attribute)
        sideways = next((name for name in ("lateral_accel", "steering") if name in trials), None)
        turning = same_way_round(trials[sideways]) if sideways else None

        pedal = shared_brake(trials)
        in_bends = pedals(trials, pedal, bends, step, turning) | speeds
        # A late brake point is no nearer the limit if the driver arrives slowly, as after coasting.
        at = np.nan_to_num(in_bends["brake_point"] / step).astype(np.intp)
        to_shed = np.take_along_axis(speed, at, 1) ** 2 - usual[bends.apex] ** 2
        in_bends["braking_needed"] = (
            to_shed / 2 / np.maximum(step * bends.apex - in_bends["brake_point"], step)
        )
        if pedal:  # a driver who is braking for the next corner has not slid
            in_bends["speed_scrubbed"][:, usual[bends.leaving] - usual[bends.final] < _DRIVING_OUT] = np.nan
        everywhere = np.full((len(in_bends), len(speed), len(starts)), np.nan)
        everywhere[..., bends.segments] = list(in_bends.values())
        found = dict(zip(in_bends, everywhere, strict=True))
        found["arrival_speed"] = speed[:, starts]
        found["mean_speed"] = over_spans(np.add, speed, starts, ends) / np.maximum(ends - starts, 1)
        found[TIME] = times

        no_bend = np.ones(len(starts))
        no_bend[bends.segments] = np.nan
        found["through_speed"] = found["mean_speed"] * no_bend
        driven = np.gradient(speed, axis=1) > 0
        if (throttle := trials.get("throttle")) is not None:
            held_back = np.fmax.reduce(throttle, axis=1)[:, None] - throttle
            lengths = np.maximum(np.diff(edges), 1)
            found["lift"] = over_spans(np.add, held_back, edges[:-1], edges[1:]) / lengths * no_bend
            driven = throttle > _UNDER_POWER
        if pedal:  # a blip for a downshift does not drive the car
            driven &= trials[pedal] < _LIGHTEST / 2 * np.fmax.reduce(trials[pedal], axis=1)[:, None]
        tight_lock = 0.0
        if turning is not None and "steering" in trials:
            tight_lock = float(f"{_hard(average(np.abs(trials['steering']))):.2g}")
            # A driver lifts to catch a slide, so the power counts if it was on just before.
            driven = driven | np.roll(driven, 1, 1)
            found |= steering(trials, turning, driven, starts, np.maximum(ends, edges[1:]))

        return replace(
            Facts.of(_quantities(pedal or "speed", throttle is not None, tight_lock), found),
            attribution=attribute,
            linked=linked_corners(bends, starts, ends, step),
            incidents=incidents(_all_have(trials, "steering")),
        )

    def measured(self, channels: Collection[str]) -> dict[str, str]:
        has = set(channels).intersection
        source = "the speed trace" if has(BRAKES) else "the speed trace, with no brake channel"
        said = {
            "perceptual_ability": f"How late and hard the car slows, from {source}. "
            "Only drills measure perception itself."
        }
        if not has(("lateral_accel",)):
            turning = (
                "Grip used, from speed and the path"
                if has(("lateral_offset", "x", "latitude"))
                else "Corner speed"
            )
            said["vehicle_handling"] = f"{turning}: no sensor shows how the car is balanced."
        if not has(("throttle",)) and has(("lateral_offset", "lateral_accel", "x", "latitude")):
            said["know_how"] = "The shape of the driven line: no pedal shows the technique."
        if len(has(("throttle", "steering"))) == 1:
            said["control_inputs"] = f"Smoothness of the {has(('throttle', 'steering')).pop()} alone."
        return said if "speed" in channels else {}


@lru_cache(maxsize=256)
def _quantities(braking: str, has_throttle: bool, tight_lock: float) -> dict[str, Quantity]:
    """Return the descriptions of the facts, adapted to the recorded channels and the car's steering range."""
    fitted = {name: replace(q, channel=braking) for name, q in QUANTITIES.items() if q.channel == BRAKE}
    min_difference = _NOTABLE_LOCK * tight_lock + 1e-3
    fitted |= {
        name: replace(q, min_reported_difference=min_difference)
        for name, q in QUANTITIES.items()
        if q.channel == "steering"
    }
    # Speed that is missing with the throttle wide open is down to the car, a tow or the corner before.
    return (
        QUANTITIES | fitted | {"through_speed": replace(QUANTITIES["through_speed"], cause=not has_throttle)}
    )


def _speeds_and_line(layout: Layout, laps: Channels, usual: Array, bends: Bends, step: float) -> Channels:
    """Return the facts [N, B] of speed, gear, gaze and line, measured around each bend's usual apex."""
    reach = max(round(AROUND / step), 1)
    entry, leaving = (
        np.maximum(bends.apex - reach, bends.apex_top),
        np.minimum(bends.apex + reach, bends.leaving),
    )
    points = bends.apex[:, None] + np.arange(-reach, reach + 1)
    middle = (points >= entry[:, None]) & (points <= leaving[:, None])
    points = points.clip(entry[:, None], leaving[:, None])

    speed = laps["speed"]
    minimum = speed[:, points].min(-1)
    bottom = middle * np.maximum(minimum[..., None] + _BOTTOM - speed[:, points], 0)
    after_apex = speed[:, np.minimum(bends.final[:, None] + np.arange(reach + 1), bends.leaving[:, None])]
    scrubbed = (np.maximum.accumulate(after_apex, -1) - after_apex).max(-1)
    found = {
        "entry_speed": np.where(bends.between(bends.first, bends.apex), speed[:, bends.points], 0).max(-1),
        "minimum_speed": minimum,
        "minimum_at": step * (bottom * points).sum(-1) / bottom.sum(-1),
        "speed_scrubbed": scrubbed,
        "exit_speed": speed[:, bends.leaving],
    }
    for name, share in _STILL_TO_SHED.items():
        level = usual[bends.apex] + share * (usual[bends.apex_top] - usual[bends.apex])
        faster = bends.between(bends.apex_top, bends.apex) & (usual[bends.points] > level[:, None])
        before = np.minimum(bends.apex_top + faster.sum(-1), bends.apex) - 1
        past = np.clip((usual[before] - level) / np.maximum(usual[before] - usual[before + 1], 1e-9), 0, 1)
        found[name] = (1 - past) * speed[:, before] + past * speed[:, before + 1]
    if "gear" in laps:
        found["gear"] = np.fmin.reduce(np.where(laps["gear"] >= 1, laps["gear"], np.nan)[:, points], -1)
    if "gaze_yaw" in laps:
        gaze = average(np.where(points <= bends.apex[:, None], laps["gaze_yaw"][:, points], np.nan), -1)
        found["gaze"] = gaze * np.sign(average(gaze))
    if "lateral_offset" in laps:
        offset = laps["lateral_offset"]
        inward = offset[:, bends.apex] - (offset[:, entry] + offset[:, leaving]) / 2
        found["line_width"] = inward * _sides(layout, bends, inward)
    return found


def _sides(layout: Layout, bends: Bends, inward: Array) -> Array:
    """Return each bend's side [B]: 1 if its inside has the higher lateral offset, -1 if not, NaN if unknown.

    The side comes from the course's curvature if the offset was derived from position. Otherwise it is the
    way in which the laps move at the apex, `inward` [N, B], provided that they move at least 2 m.
    """
    if (course := Course.of_layout(layout)).derives_offset:
        return np.asarray(np.sign(course.cells[CURVATURE][bends.apex]))
    usual = average(inward)
    return np.where(np.abs(usual) >= _PLAIN_LINE, np.sign(usual), np.nan)
