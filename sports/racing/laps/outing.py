"""Defines the outing, which `clean` makes and every later step reads, and the stretches that `cut` divides it
into.

An outing knows how far the car has driven at each moment, whether it was interrupted, and when it passes a
point on the map. Positions are complex numbers: metres east, plus 1j times metres north.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sports.errors import InputError
from sports.layout import StartLine
from sports.signals import Mask, Points, bridged, median, runs
from sports.trial import Array, Channels
from sports.units import METRES_PER_DEGREE

MIN_LAP_LENGTH = 100.0  # m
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
MAX_BRAKING = 60.0  # m/s²
FRACTION = "lap_fraction"
MAX_GAP = 3.0  # s
REACTION = 2.0  # s from the signal to start until the car moves
LAUNCH = 8.0  # m from the start of a run within which the car may stand

GATE = 25.0  # m from a point within which a car passes it
FURTHEST_LINE = 60.0  # m from the driven line: a start line may be given at the pit wall
SAME_WAY = np.radians(60)
SAME_PATH_STEPS = np.arange(50, 401, 50)  # m before and after a place, at which two passes are compared
ALL = slice(0, None)
TRACK_WIDTH = 15.0  # m


@dataclass(frozen=True)
class Break:
    """Seconds of a recording that no lap may overlap and still count."""

    start: float
    end: float
    reason: str  # with `{into}` for the seconds into the lap
    delay: float = 0.0  # s for which it may linger into the next lap, which it then does not spoil


@dataclass(frozen=True)
class Placing:
    """Where a lap's rows lie on the course."""

    rows: slice  # of the outing: those of the lap, and a few either side
    place: Array  # metres past the course's line at each
    side: Array | None = None  # metres left of the outline at each: NaN if unseen, and infinite far off it
    residual: Array | None = None  # metres by which position alone puts the car ahead of `place`
    shows_line: bool = False  # whether `side` is precise enough to show the driver's line


@dataclass(frozen=True)
class Stretch:
    """A part of an outing. An end lies outside the recording if the file misses the line by a little."""

    start: float
    end: float
    placing: Placing | None = None  # None for no whole lap
    fault: str | None = None  # why it does not count
    note: str | None = None  # what was repaired or assumed, as the end of a sentence about the lap


def most_missing(length: float, stride: float) -> float:
    """Return the metres that a whole lap may lack, where `stride` is the metres between samples."""
    return max(min(0.02 * length, 100), SLACK, 2 * stride)


def completed(missing: float) -> str:
    """Return the note for a file that was not cut just at the line."""
    if missing > 0:
        return f"is {missing:.0f} m short of a whole one, so its time was made up at the speed of its ends"
    return f"is {-missing:.0f} m more than a whole one, so it was timed from line to line"


@dataclass(frozen=True)
class Outing:
    """A recording on one timeline, with its faults masked and the distance driven known throughout."""

    time: Array
    channels: Channels  # NaN in gaps; always holds speed
    odometer: Array  # metres, never missing or falling
    rolled: Array  # metres by speed alone
    distance_channel: str | None  # the distance or lap fraction that the odometer follows, besides speed
    seen: Array  # the moments at which the car's progress was measured
    position: Points | None  # NaN in gaps
    doubtful: Array  # the moments at which position moves otherwise than speed says
    origin: StartLine | None
    fix_interval: float  # s between positions
    shortest_stop: float  # s
    breaks: list[Break]  # where time, speed and progress part: pauses, rewinds and jumps
    invalid: list[Break]  # where a game rules the lap out
    undersampled: list[str]  # the channels that are too slow for their metric of quick movements
    notes: list[str]

    @cached_property
    def speed(self) -> Array:
        """The speed with its gaps bridged, so that it is never missing."""
        return bridged(self.time, self.channels["speed"])

    @cached_property
    def interval(self) -> float:
        return median(np.diff(self.seen))

    @cached_property
    def long_gaps(self) -> tuple[Array, Array]:
        """When each long gap in the car's progress begins, and when each ends."""
        moments = np.concatenate([self.time[:1], self.seen, self.time[-1:]])
        long = np.flatnonzero(moments[1:] - moments[:-1] > MAX_GAP + 1.5 * self.interval)
        return moments[long], moments[long + 1]

    @property
    def ends(self) -> Span:
        return float(self.time[0]), float(self.time[-1])

    def driven(self, moments: Array | Span | float) -> Array:
        """Return the odometer's reading at any moment, also just outside the recording."""
        early, late = np.minimum(moments - self.time[0], 0), np.maximum(moments - self.time[-1], 0)
        outside = early * self.speed[0] + late * self.speed[-1]
        return np.asarray(np.interp(moments, self.time, self.odometer) + outside)

    def when(self, driven: Array | float) -> Array:
        """Return the moments at which the odometer reads so much: the inverse of `driven`."""
        early, late = np.minimum(driven, 0), np.maximum(driven - self.odometer[-1], 0)
        outside = early / max(self.speed[0], STANDSTILL) + late / max(self.speed[-1], STANDSTILL)
        return np.asarray(np.interp(driven, self.odometer, self.time) + outside)

    def metres(self, start: float, end: float) -> float:
        first, last = self.driven((start, end))
        return float(last - first)

    def rolled_between(self, start: float, end: float) -> float:
        """Return the metres between two moments by speed alone, which a game's lap distance does not show."""
        first, last = np.interp((start, end), self.time, self.rolled)
        early, late = max(self.time[0] - start, 0), max(end - self.time[-1], 0)
        return float(last - first + early * self.speed[0] + late * self.speed[-1])

    def speed_at(self, moment: float) -> float:
        return max(float(np.interp(moment, self.time, self.speed)), STANDSTILL)

    def stride(self, moment: float) -> float:
        """Return the metres between two samples at that moment."""
        return self.interval * self.speed_at(moment)

    def rows(self, start: float, end: float) -> slice:
        """Return the rows that span two moments, with the nearest one outside at either end."""
        first = int(self.time.searchsorted(start, "right")) - 1
        return slice(max(first, 0), int(self.time.searchsorted(end)) + 1)

    def with_ends(self, moments: Array) -> Array:
        """Return the marks with the file's two ends added. A mark within a sample of an end stands for it."""
        first, last = self.ends
        before = [first] if not moments.size or moments[0] > first + 1.5 * self.interval else []
        after = [last] if not moments.size or moments[-1] < last - 1.5 * self.interval else []
        return np.concatenate([before, moments, after])

    def launch(self, start: float) -> float:
        """Return when the car pulls away if it stands at the start of a run, and otherwise that start."""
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
        """Return when a run's time starts: at the logger's mark, unless the car waited after it."""
        launch = self.launch(start)
        return start if marked and launch - start < REACTION else launch

    def unbroken(self, moments: Array) -> Mask:
        """Return whether the odometer carries from each moment to the next, with no break between them."""
        starts = np.sort([one.start for one in self.breaks])
        return np.asarray(np.diff(starts.searchsorted(moments)) == 0)

    def interruption(self, start: float, end: float, flying: bool = True) -> str | None:
        """Return why the car was not driven in one go between two moments. Only a run may start from rest."""
        found = [
            one
            for one in (*self.breaks, *self.invalid)
            if one.end > start + one.delay and one.start < end - one.delay / 4
        ]
        halt = self._gap(start, end) or self._stop(start, end, flying)
        # A pause or a restart may show as a gap or a stop too, and is then its cause.
        if halt and not any(one.start - 1 < halt.end and halt.start < one.end + 1 for one in found):
            found = [halt]
        return found[0].reason.format(into=f"{max(found[0].start - start, 0):.0f}") if found else None

    def _gap(self, start: float, end: float) -> Break | None:
        # One that the lap only reaches into counts whole, since it hides when the line was crossed.
        for before, after in zip(*self.long_gaps, strict=True):
            if min(after, end) - max(before, start) > 1.5 * self.interval:
                reason = (
                    f"Long gap: nothing was recorded for {after - before:.1f} s, {{into}} s into the lap. "
                    f"Gaps of up to {MAX_GAP:.0f} s are allowed: check the logger's power and signal."
                )
                return Break(before, after, reason)
        return None

    def _stop(self, start: float, end: float, flying: bool) -> Break | None:
        rows = self.rows(start, end)
        time, speed = self.time[rows], self.speed[rows]
        for stop in runs(speed < STANDSTILL):
            first, last = time[stop][[0, -1]]
            if stop.start == 0 and flying:
                return Break(first, last, "Out-lap: the car starts from a stop. Only flying laps count.")
            if stop.start > 0 and (seconds := last - first + self.interval) >= self.shortest_stop:
                at_once = speed[stop.start - 1] > STANDSTILL + MAX_BRAKING * (first - time[stop.start - 1])
                cause = "Pause: the car stops dead" if at_once else "Pit stop or spin: the car stops"
                reason = (
                    f"{cause} for {seconds:.0f} s, {{into}} s into the lap. Only laps without a stop count."
                )
                return Break(first, last, reason)
        return None


def passes(
    outing: Outing, point: complex, heading: complex = 0, reach: float = GATE, rows: slice = ALL
) -> tuple[Array, Array]:
    """Return the moments of closest approach to a point, and how far to the side each is.

    With a heading, only passes in that direction count. A file may end a little short of the point, so its
    last heading is carried on.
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
        & (np.diff(driven) < 2 * MIN_LAP_LENGTH)
    )
    best = np.array([run.start + np.argmin(gaps[run]) for run in runs(near)], int)
    return outing.when(driven[best] + share[best] * (driven[best + 1] - driven[best])), gaps[best]


def returns(outing: Outing, moment: float, rows: slice = ALL) -> tuple[Array, Array]:
    """Return the passes of the place where the car is at that moment, and how far to the side each is.

    Another stretch of track may run beside that place. It parts from this one within a few hundred metres in
    both directions, whereas the pit lane or a cut parts from it in one direction at most.
    """
    assert outing.position is not None
    seen = np.isfinite(outing.position[rows])
    driven, here = outing.odometer[rows][seen], float(outing.driven(moment))
    if not seen.any() or np.abs(driven - here).min() > max(GATE, outing.stride(moment)):
        return np.empty(0), np.empty(0)
    nearest = min(max(here, driven[0]), driven[-1] - 10)
    point, ahead = np.interp([nearest, nearest + 10], driven, outing.position[rows][seen])
    moments, gaps = passes(outing, point, ahead - point, rows=rows)
    found = outing.driven(moments) + here - nearest
    around = np.append(here, found)[:, None, None] + np.outer([-1, 1], SAME_PATH_STEPS)
    paths = np.interp(around, outing.odometer, outing.position, left=np.nan, right=np.nan)
    # The odometer does not carry across a long gap or a break.
    cuts = np.sort(outing.driven(np.append(outing.long_gaps[0], [one.start for one in outing.breaks])))
    paths[cuts.searchsorted(around) != cuts.searchsorted(np.append(here, found))[:, None, None]] = np.nan
    apart = np.fmax.reduce(np.abs(paths[1:] - paths[0]), axis=2)
    kept = ~(np.fmin.reduce(apart, axis=1) > FURTHEST_LINE * (1 + outing.fix_interval))
    return outing.when(found[kept]), gaps[kept]


def runs_between(outing: Outing, start: StartLine, finish: StartLine) -> list[Span]:
    """Return the span from each pass of the start line to the next pass of the finish line."""
    starts, finishes = _passes_of(outing, start, "start"), _passes_of(outing, finish, "finish")
    latest = np.searchsorted(outing.driven(starts), outing.driven(finishes) - MIN_LAP_LENGTH) - 1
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
    return math.cos(math.radians(origin.latitude))
