"""Reads the facts of every corner of many aligned laps at once.

`corners` finds the bends that the laps share, `inputs` measures the pedals and the wheel in them, and this
module adds the speeds and the line. `quantities` says what each fact means.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from sports.facts import Facts, Quantity, average, segment_times, spans
from sports.layout import Layout
from sports.racing.facts.corners import AROUND, Bends, attribution, find_bends, over_spans, territories
from sports.racing.facts.inputs import BRAKES, hard, pedals, same_way_round, shared_brake, steering
from sports.racing.facts.quantities import BRAKE, QUANTITIES, incidents
from sports.racing.laps.course import CURVATURE, Course
from sports.signals import bridged
from sports.spec import TIME, DomainSpec
from sports.trial import Array, Channels

_BOTTOM = 0.5  # m/s above the minimum: the stretch whose middle is the slowest point
_CRAWL = 2.0  # m/s
_PLAIN_LINE = 2.0  # m
_STILL_TO_SHED = {"braking_speed": 0.75, "turn_in_speed": 0.45, "late_entry_speed": 0.2}
"""Speeds that are read where the usual lap has this share of its slowing for the apex still to do."""
_DRIVING_OUT = 2.5  # m/s that the usual lap gains after an apex, unless it is already slowing for the next
_UNDER_POWER = 20.0  # % of throttle
_NOTABLE_LOCK = 0.12  # of the lock in the lap's tight corners, because steering ratios differ tenfold


class LapFacts:
    """The fact reader of the racing preset."""

    def read(self, spec: DomainSpec, layout: Layout, trials: Channels) -> Facts:
        axis, (starts, ends), speed = np.array(layout.axis.values), spans(layout), trials["speed"]
        step = axis[1] - axis[0]
        usual = np.maximum(bridged(axis, average(speed)), _CRAWL)
        bends = find_bends(usual, step, starts)
        edges = territories(speed, bends, starts)
        sideways = next((name for name in ("lateral_accel", "steering") if name in trials), None)
        turning = same_way_round(trials[sideways]) if sideways else None

        pedal = shared_brake(trials)
        in_bends = pedals(trials, pedal, bends, step, turning) | _speeds_and_line(
            layout, trials, usual, bends, step
        )
        if pedal:  # a driver who is braking for the next corner has not slid
            in_bends["speed_scrubbed"][:, usual[bends.leaving] - usual[bends.final] < _DRIVING_OUT] = np.nan
        everywhere = np.full((len(in_bends), len(speed), len(starts)), np.nan)
        everywhere[..., bends.segments] = list(in_bends.values())
        found = dict(zip(in_bends, everywhere, strict=True))
        found["arrival_speed"] = speed[:, starts]
        found["mean_speed"] = over_spans(np.add, speed, starts, ends) / np.maximum(ends - starts, 1)
        found["time"] = segment_times(layout, trials[TIME])

        no_bend = np.ones(len(starts))
        no_bend[bends.segments] = np.nan
        found["through_speed"] = found["mean_speed"] * no_bend
        driven = np.gradient(speed, axis=1) > 0
        if (throttle := trials.get("throttle")) is not None:
            held_back = np.fmax.reduce(throttle, axis=1)[:, None] - throttle
            lengths = np.maximum(np.diff(edges), 1)
            found["lift"] = over_spans(np.add, held_back, edges[:-1], edges[1:]) / lengths * no_bend
            driven = throttle > _UNDER_POWER
        tight_lock = 0.0
        if turning is not None and "steering" in trials:
            tight_lock = float(f"{hard(average(np.abs(trials['steering']))):.2g}")
            # A driver lifts to catch a slide, so the power counts if it was on just before.
            driven = driven | np.roll(driven, 1, 1) | np.roll(driven, 2, 1)
            wide = np.minimum(starts, edges[:-1]), np.maximum(ends, edges[1:])
            found |= steering(trials, turning, driven, *wide)

        minimum = in_bends["minimum_speed"]
        return replace(
            Facts.of(_quantities(pedal or "speed", throttle is not None, tight_lock), found),
            attribution=partial(
                attribution, (speed, trials[TIME]), usual, minimum, bends, edges, step, layout.closed
            ),
            incidents=incidents("steering" in trials and bool(np.isfinite(trials["steering"]).any(1).all())),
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
    """Return the quantities, fitted to the channel that shows braking and the lock of tight corners."""
    fitted = {name: replace(q, channel=braking) for name, q in QUANTITIES.items() if q.channel == BRAKE}
    least = _NOTABLE_LOCK * tight_lock + 1e-3
    fitted |= {name: replace(q, least=least) for name, q in QUANTITIES.items() if q.channel == "steering"}
    # Speed that is missing with the throttle wide open is down to the car, a tow or the corner before.
    return (
        QUANTITIES | fitted | {"through_speed": replace(QUANTITIES["through_speed"], cause=not has_throttle)}
    )


def _speeds_and_line(layout: Layout, laps: Channels, usual: Array, bends: Bends, step: float) -> Channels:
    """Return the facts [N, B] that are read around the apex which the laps share."""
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
    """Return 1 where a bend's inside is toward a higher offset, -1 where not, and NaN if nothing shows it.

    The width of a line is a second difference of its offset, so a receiver's bias does not enter it, and the
    difference between two laps is the same whichever line the offset is measured from.
    """
    if (course := Course.of_layout(layout)).derives_offset:
        return np.asarray(np.sign(course.cells[CURVATURE][bends.apex]))
    usual = average(inward)
    return np.where(np.abs(usual) >= _PLAIN_LINE, np.sign(usual), np.nan)
