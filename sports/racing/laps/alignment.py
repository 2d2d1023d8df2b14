"""A lap's channels on the course's axis."""

import numpy as np

from sports.racing.laps.course import Course
from sports.racing.laps.outing import Outing
from sports.racing.laps.position import STANDSTILL
from sports.racing.laps.stretch import SLACK, Stretch, most_missing
from sports.signals import cell_means
from sports.spec import TIME
from sports.trial import Array, Channels


def align(outing: Outing, lap: Stretch, channels: Channels, course: Course) -> Channels:
    """The channels, given at the rows of the lap's placing, as means over each cell of the axis."""
    assert lap.placing is not None
    rows, place, axis, length = lap.placing.rows, lap.placing.place, course.axis, course.length
    time, speed, duration = outing.time[rows], np.maximum(outing.speed[rows], STANDSTILL), lap.end - lap.start
    slack = max(SLACK, 2 * outing.interval * speed[-1])
    channels = channels | {TIME: outing.channels["speed"][rows]}
    if course.closed and max(place[0], length - place[-1]) > most_missing(length, slack / 2):
        # A whole lap that begins elsewhere on the circuit: its end goes before its beginning.
        first = np.interp(lap.start, time, place)
        inside = np.flatnonzero((place >= first) & (place < first + length) & (time <= lap.end))
        order = inside[np.argsort(place[inside] % length)]
        order, beyond = np.r_[order[-1], order, order[0]], np.r_[-1, np.zeros(len(order)), 1]
        turns = beyond - place[order] // length
        time, place, speed = time[order] + turns * duration, place[order] + turns * length, speed[order]
        channels = {name: values[order] for name, values in channels.items()}

    aligned = cell_means(place, channels, np.concatenate([[0], (axis[1:] + axis[:-1]) / 2, [length]]))
    inside_lap = np.minimum(np.maximum(axis, place[0]), place[-1])
    elapsed = _moments(place, time, speed, inside_lap)
    elapsed += (axis - inside_lap) / np.where(axis < length / 2, speed[0], speed[-1])
    if not course.closed:
        # A car may wait at the start for any time, and its run begins when it pulls away.
        elapsed[0] = min(lap.start, elapsed[1] - 1e-3)
    elapsed = (elapsed - elapsed[0]) * duration / (elapsed[-1] - elapsed[0])
    unseen = np.where(axis == inside_lap, np.isnan(aligned[TIME]), np.abs(axis - inside_lap) > slack)
    aligned[TIME] = np.where(unseen, np.nan, elapsed)
    return {name: one for name, one in aligned.items() if np.isfinite(one).any()}


def _moments(place: Array, time: Array, speed: Array, at: Array) -> Array:
    """When the car is at these places, as if it gains speed evenly between two rows."""
    row = np.minimum(np.maximum(np.searchsorted(place, at) - 1, 0), len(place) - 2)
    share = (at - place[row]) / np.maximum(place[row + 1] - place[row], 1e-9)
    before, after = speed[row], speed[row + 1]
    there = np.sqrt(before**2 + share * (after**2 - before**2))
    return np.asarray(time[row] + (time[row + 1] - time[row]) * share * (before + after) / (before + there))
