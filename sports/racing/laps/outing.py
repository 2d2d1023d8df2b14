"""Where a lap lies in an outing. A stretch holds no samples: those stay in the outing until it is aligned."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sports.errors import InputError
from sports.layout import StartLine
from sports.signals import Points, bridged, median, runs
from sports.trial import Array, Channels
from sports.units import METRES_PER_DEGREE

SHORTEST_LAP = 100.0  # m
LENGTH_TOLERANCE = 0.07  # lines, tyres and GPS make laps of one circuit differ by less than this
SLACK = 15.0  # m: without position, a place is no surer than this
SAME_LINE = 30.0  # m between two lines that count as one
UNSURE = (
    "Unsure lap time: the file's signals disagree on when the car crossed the line, or none of them shows "
    "it. Restore the lap if its time is right."
)

Span = tuple[float, float]
"""A start and an end, in seconds from the start of the file."""


STANDSTILL = 2.0  # m/s
FRACTION = "lap_fraction"
LONGEST_GAP = 3.0  # s
REACTION = 2.0  # s from the signal to start until the car moves
LAUNCH = 8.0  # m from the start of a run within which the car may stand


GATE = 25.0  # m from a point within which a car passes it
FURTHEST_LINE = 60.0  # m from the driven line: a start line may be given at the pit wall
SAME_WAY = np.radians(60)
ALL = slice(0, None)
TRACK_WIDTH = 15.0  # m


@dataclass(frozen=True)
class Placing:
    rows: slice  # of the outing: those of the lap, and a few either side
    place: Array  # metres past the course's line at each
    side: Array | None = None  # metres left of the outline at each


@dataclass(frozen=True)
class Stretch:
    """Its start or end lies outside the recording if the file misses the line by a little."""

    start: float
    end: float
    placing: Placing | None = None  # None for no whole lap
    fault: str | None = None  # why it does not count
    note: str | None = None  # what was repaired or assumed, as the end of a sentence about the lap


def most_missing(length: float, stride: float) -> float:
    """The metres that a whole lap may lack, where `stride` is the metres between samples."""
    return max(min(0.02 * length, 100), SLACK, 2 * stride)


def completed(missing: float) -> str:
    """The note for a file that was not cut just at the line."""
    if missing > 0:
        return f"is {missing:.0f} m short of a whole one, so its time was made up at the speed of its ends"
    return f"is {-missing:.0f} m more than a whole one, so it was timed from line to line"


@dataclass(frozen=True)
class Outing:
    time: Array
    channels: Channels  # NaN in gaps; always holds speed
    odometer: Array  # metres, never missing or falling
    distance_channel: str | None  # the distance or lap fraction that the odometer follows, besides speed
    seen: Array  # the moments at which the car's progress was measured
    position: Points | None  # NaN in gaps
    origin: StartLine | None
    fix_interval: float  # s between positions
    shortest_stop: float  # s
    notes: list[str]

    @cached_property
    def speed(self) -> Array:
        """Never missing."""
        return bridged(self.time, self.channels["speed"])

    @cached_property
    def interval(self) -> float:
        return median(np.diff(self.seen))

    @cached_property
    def long_gaps(self) -> tuple[Array, Array]:
        """When each begins, and when it ends."""
        moments = np.concatenate([self.time[:1], self.seen, self.time[-1:]])
        long = np.flatnonzero(moments[1:] - moments[:-1] > LONGEST_GAP + 1.5 * self.interval)
        return moments[long], moments[long + 1]

    @property
    def ends(self) -> Span:
        return float(self.time[0]), float(self.time[-1])

    def driven(self, moments: Array | Span | float) -> Array:
        """The odometer at any moment, also just outside the recording."""
        early, late = np.minimum(moments - self.time[0], 0), np.maximum(moments - self.time[-1], 0)
        outside = early * self.speed[0] + late * self.speed[-1]
        return np.asarray(np.interp(moments, self.time, self.odometer) + outside)

    def when(self, driven: Array | float) -> Array:
        """The inverse of `driven`."""
        early, late = np.minimum(driven, 0), np.maximum(driven - self.odometer[-1], 0)
        outside = early / max(self.speed[0], STANDSTILL) + late / max(self.speed[-1], STANDSTILL)
        return np.asarray(np.interp(driven, self.odometer, self.time) + outside)

    def metres(self, start: float, end: float) -> float:
        first, last = self.driven((start, end))
        return float(last - first)

    def speed_at(self, moment: float) -> float:
        return max(float(np.interp(moment, self.time, self.speed)), STANDSTILL)

    def stride(self, moment: float) -> float:
        """The metres between two samples."""
        return self.interval * self.speed_at(moment)

    def rows(self, start: float, end: float) -> slice:
        """The rows that span two moments, with the nearest one outside at either end."""
        first = int(self.time.searchsorted(start, "right")) - 1
        return slice(max(first, 0), int(self.time.searchsorted(end)) + 1)

    def with_ends(self, moments: Array) -> Array:
        """The marks between the file's own two ends. A mark within a sample of an end stands for it."""
        first, last = self.ends
        before = [first] if not moments.size or moments[0] > first + 1.5 * self.interval else []
        after = [last] if not moments.size or moments[-1] < last - 1.5 * self.interval else []
        return np.concatenate([before, moments, after])

    def launch(self, start: float) -> float:
        """When the car pulls away, if it stands at the start of a run. Else that start itself."""
        first, last, away = self.odometer.searchsorted(self.driven(start) + LAUNCH * np.array([-1, 1, 5]))
        at_rest = first + np.flatnonzero(self.speed[first:last] < STANDSTILL)
        if not at_rest.size or self.speed[at_rest].min() > STANDSTILL / 2:
            return start
        # Back from two speeds that noise cannot reach, as if the car gained speed evenly.
        after = slice(at_rest[-1], away + 1)
        reached = np.maximum.accumulate(self.speed[after])
        rolling, going = np.interp([STANDSTILL, 2 * STANDSTILL], reached, self.time[after])
        return max(float(rolling - min(going - rolling, 1.5)), self.ends[0])

    def start_of_run(self, start: float, marked: bool) -> float:
        """A logger's own mark stands, unless its clock ran while the car waited."""
        launch = self.launch(start)
        return start if marked and launch - start < REACTION else launch

    def interruption(self, start: float, end: float, flying: bool = True) -> str | None:
        """A long gap or a stop, which need no other lap to be seen. Only a run may start from rest."""
        before, after = self.long_gaps
        # One that the lap only reaches into counts whole, since it hides when the line was crossed.
        overlaps = np.minimum(after, end) - np.maximum(before, start)
        if (inside := np.flatnonzero(overlaps > 1.5 * self.interval)).size:
            seconds, into = after[inside[0]] - before[inside[0]], max(before[inside[0]] - start, 0)
            return (
                f"Long gap: nothing was recorded for {seconds:.1f} s, {into:.0f} s into the "
                f"lap. Gaps of up to {LONGEST_GAP:.0f} s are allowed: check the logger's power and signal."
            )
        rows = self.rows(start, end)
        time, slow = self.time[rows], self.speed[rows] < STANDSTILL
        for stop in runs(slow):
            first, last = stop.start, stop.stop - 1
            if first == 0 and flying:
                return "Out-lap: the car starts from a stop. Only flying laps count."
            if first > 0 and (seconds := time[last] - time[first] + self.interval) >= self.shortest_stop:
                return (
                    f"Pit stop or spin: the car stops for {seconds:.0f} s, {time[first] - start:.0f} s into "
                    "the lap. Only laps without a stop count."
                )
        return None


def passes(
    outing: Outing, point: complex, heading: complex = 0, reach: float = GATE, rows: slice = ALL
) -> tuple[Array, Array]:
    """The moments of closest approach, and how far to the side each is. With a heading, only those that way.

    A file may end a little short of the point: its last heading is then carried on.
    """
    assert outing.position is not None
    seen = rows.start + np.flatnonzero(np.isfinite(outing.position[rows]))
    points, driven = outing.position[seen] - point, outing.odometer[seen]
    beyond = most_missing(driven[-1] - driven[0], outing.stride(outing.time[seen[-1]]))
    onward = points[-1] - np.interp(driven[-1] - 10, driven, points)
    points = np.append(points, points[-1] + beyond * onward / (abs(onward) + 1e-9))
    driven = np.append(driven, driven[-1] + beyond)
    steps = points[1:] - points[:-1]
    share = np.clip(-(points[:-1] * steps.conj()).real / (np.abs(steps) ** 2 + 1e-9), 0, 1)
    gaps = np.abs(points[:-1] + share * steps)
    # A straight line across a long gap passes wherever it likes.
    near = (
        (gaps < reach)
        & (np.abs(np.angle(steps * np.conj(heading) + 1e-12)) < SAME_WAY)
        & (np.diff(driven) < 2 * SHORTEST_LAP)
    )
    best = np.array([run.start + np.argmin(gaps[run]) for run in runs(near)], int)
    return outing.when(driven[best] + share[best] * (driven[best + 1] - driven[best])), gaps[best]


def returns(outing: Outing, moment: float, rows: slice = ALL) -> tuple[Array, Array]:
    """The passes of the place where the car is at that moment, itself among them if it has a position."""
    assert outing.position is not None
    seen = np.isfinite(outing.position[rows])
    driven, here = outing.odometer[rows][seen], float(outing.driven(moment))
    if not seen.any() or np.abs(driven - here).min() > max(GATE, outing.stride(moment)):
        return np.empty(0), np.empty(0)
    nearest = min(max(here, driven[0]), driven[-1] - 10)
    point, ahead = np.interp([nearest, nearest + 10], driven, outing.position[rows][seen])
    moments, gaps = passes(outing, point, ahead - point, rows=rows)
    return outing.when(outing.driven(moments) + here - nearest), gaps


def runs_between(outing: Outing, start: StartLine, finish: StartLine) -> list[Span]:
    """From each pass of the start line to the next pass of the finish line."""
    starts, finishes = _passes_of(outing, start, "start"), _passes_of(outing, finish, "finish")
    latest = np.searchsorted(outing.driven(starts), outing.driven(finishes) - SHORTEST_LAP) - 1
    before, first = np.unique(latest, return_index=True)
    return [(float(starts[i]), float(finishes[j])) for i, j in zip(before, first, strict=True) if i >= 0]


def never_near(name: str) -> InputError:
    return InputError(
        f"The car never comes within {FURTHEST_LINE:.0f} m of this context's {name} line. Check the "
        "line's latitude and longitude, or post the file to its own circuit's context."
    )


def _passes_of(outing: Outing, line: StartLine, name: str) -> Array:
    assert outing.origin is not None
    point = complex(to_metres(line.latitude, line.longitude, outing.origin))
    _, gaps = passes(outing, point, reach=FURTHEST_LINE)
    if not gaps.size:
        raise never_near(name)
    # Another stretch of a small course may come near the line too.
    return passes(outing, point, reach=gaps.min() + TRACK_WIDTH / 2)[0]


def to_metres(latitude: Array | float, longitude: Array | float, origin: StartLine) -> Points:
    east = ((np.asarray(longitude) - origin.longitude + 180) % 360 - 180) * _cos_latitude(origin)
    return np.asarray(METRES_PER_DEGREE * (east + 1j * (np.asarray(latitude) - origin.latitude)))


def to_degrees(point: complex, origin: StartLine) -> StartLine:
    longitude = origin.longitude + point.real / METRES_PER_DEGREE / _cos_latitude(origin)
    latitude = origin.latitude + point.imag / METRES_PER_DEGREE
    return StartLine(latitude=min(max(latitude, -90), 90), longitude=(longitude + 180) % 360 - 180)


def _cos_latitude(origin: StartLine) -> float:
    return float(np.cos(np.radians(origin.latitude)))
