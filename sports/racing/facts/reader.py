"""Reads every corner of many laps at once."""

from collections.abc import Collection
from functools import partial

import numpy as np

from sports.facts import Facts, average, segment_times, spans
from sports.layout import Layout
from sports.racing.facts.bends import AROUND, Bends, find_bends
from sports.racing.facts.footwork import BRAKES, footwork
from sports.racing.facts.quantities import QUANTITIES
from sports.racing.facts.stages import attribution
from sports.racing.laps.course import CURVATURE, Course
from sports.signals import Indexes, bridged
from sports.spec import TIME, DomainSpec
from sports.trial import Array, Channels

_BOTTOM = 0.5  # m/s above the minimum: the stretch whose middle is the slowest point
_CRAWL = 2.0  # m/s
_PLAIN_LINE = 2.0  # m


class LapFacts:
    def read(self, spec: DomainSpec, layout: Layout, trials: Channels) -> Facts:
        axis, (starts, ends), speed = np.array(layout.axis.values), spans(layout), trials["speed"]
        step = axis[1] - axis[0]
        usual = np.maximum(bridged(axis, average(speed)), _CRAWL)
        bends = find_bends(usual, step, starts)

        in_bends = _in_bends(layout, trials, bends, step)
        everywhere = np.full((len(in_bends), len(speed), len(starts)), np.nan)
        everywhere[..., bends.segments] = list(in_bends.values())
        found = dict(zip(in_bends, everywhere, strict=True))
        found["arrival_speed"] = speed[:, starts]
        found["mean_speed"] = _sums(speed, starts, ends) / np.maximum(ends - starts, 1)
        found["through_speed"] = found["mean_speed"].copy()
        found["through_speed"][:, bends.segments] = np.nan
        found["time"] = segment_times(layout, trials[TIME])
        minimum = found["minimum_speed"][:, bends.segments]
        laps = speed, trials[TIME]
        return Facts.of(
            QUANTITIES, found, partial(attribution, laps, usual, minimum, bends, starts, step, layout.closed)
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


def _sums(values: Array, starts: Indexes, ends: Indexes) -> Array:
    """[..., T] -> [..., S], from each start to just before its end."""
    sums = np.add.reduceat(values, np.column_stack([starts, ends]).ravel(), axis=-1)[..., ::2]
    return np.where(ends > starts, sums, 0)


def _in_bends(layout: Layout, laps: Channels, bends: Bends, step: float) -> Channels:
    reach = max(round(AROUND / step), 1)
    entry, leaving = np.maximum(bends.apex - reach, bends.top), bends.leaving
    points = bends.apex[:, None] + np.arange(-reach, reach + 1)
    middle = (points >= entry[:, None]) & (points <= leaving[:, None])
    points = points.clip(entry[:, None], leaving[:, None])

    speed = laps["speed"]
    minimum = speed[:, points].min(-1)
    bottom = middle * np.maximum(minimum[..., None] + _BOTTOM - speed[:, points], 0)
    found = footwork(laps, bends, step) | {
        "minimum_speed": minimum,
        "minimum_at": step * (bottom * points).sum(-1) / bottom.sum(-1),
        "exit_speed": speed[:, leaving],
    }
    approach = np.where(bends.between(bends.first, bends.apex), speed[:, bends.points], 0)
    found["entry_speed"] = approach.max(-1)
    if "gaze_yaw" in laps:
        gaze = average(np.where(points <= bends.apex[:, None], laps["gaze_yaw"][:, points], np.nan), -1)
        found["gaze"] = gaze * np.sign(average(gaze))
    if "lateral_offset" in laps:
        offset = laps["lateral_offset"]
        inward = offset[:, bends.apex] - (offset[:, entry] + offset[:, leaving]) / 2
        found["line_width"] = inward * _sides(layout, bends, inward)
    return found


def _sides(layout: Layout, bends: Bends, inward: Array) -> Array:
    """1 where the inside of the bend is toward a higher offset, -1 where not, and NaN if nothing shows it.

    The width of a line is a second difference of its offset, so a receiver's bias does not enter it, and the
    difference between two laps is the same whichever line the offset is measured from.
    """
    if (course := Course.of_layout(layout)).derives_offset:
        return np.asarray(np.sign(course.cells[CURVATURE][bends.apex]))
    usual = average(inward)
    return np.where(np.abs(usual) >= _PLAIN_LINE, np.sign(usual), np.nan)
