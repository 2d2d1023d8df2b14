"""Defines the `Outing` that `clean` makes and every later step reads, and the stretches that `cut` divides it
into.

An outing knows how far the car has driven at each moment, and when it passes a point on the map. This module
also finds the breaks in a recording, such as pauses, rewinds and jumps, that invalidate a lap. Positions are
complex numbers: metres east, plus 1j times metres north.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sports import InputError
from sports.layout import StartLine
from sports.signals import (
    METRES_PER_DEGREE,
    Array,
    Channels,
    Mask,
    Points,
    Series,
    bridged,
    integral,
    median,
    quantile,
    runs,
)
from sports.trial import Recording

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

JITTER_SDS = 2.7  # robust standard deviations of a lap timer's steps, by which it may move on its own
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
    """An interruption, such as a pause or a rewind. A lap that overlaps it does not count."""

    start: float
    end: float
    reason: str  # with `{into}` for the seconds into the lap
    delay: float = 0.0  # s for which it may linger into the next lap, which it then does not spoil


@dataclass(frozen=True)
class Placing:
    """The distance along the course, and the lateral offset from it, at each of a lap's rows."""

    rows: slice  # of the outing: those of the lap, and a few either side
    place: Array  # metres past the course's line at each
    side: Array | None = None  # metres left of the outline at each: NaN if unseen, and infinite far off it
    residual: Array | None = None  # metres by which position alone puts the car ahead of `place`
    shows_line: bool = False  # whether `side` is precise enough to show the driver's line


@dataclass(frozen=True)
class Stretch:
    """A time interval of an outing: a whole lap, or a part before, between or after the laps.

    An end lies outside the recording if the file starts or stops just short of the start line.
    """

    start: float
    end: float
    placing: Placing | None = None  # None for no whole lap
    fault: str | None = None  # why it does not count
    note: str | None = None  # what was repaired or assumed, as the end of a sentence about the lap


def max_missing_length(length: float, stride: float) -> float:
    """Return how many metres a recording may fall short of a lap of `length` and still be a whole lap.

    `stride` is the metres between two samples.
    """
    return max(min(0.02 * length, 100), SLACK, 2 * stride)


def completion_note(missing: float) -> str:
    """Return the note for a lap that was extended or trimmed by `missing` metres to make one full lap."""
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
    travelled: Array | None  # metres from row to row by position, or else by distance; NaN where unseen
    timer: Series | None  # the lap timer, if it runs with the clock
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
        """The start times and the end times of the long gaps in the speed channel, as two arrays."""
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
        """Return the times at which the odometer has these readings: the inverse of `driven`."""
        early, late = np.minimum(driven, 0), np.maximum(driven - self.odometer[-1], 0)
        outside = early / max(self.speed[0], STANDSTILL) + late / max(self.speed[-1], STANDSTILL)
        return np.asarray(np.interp(driven, self.odometer, self.time) + outside)

    def metres(self, start: float, end: float) -> float:
        first, last = self.driven((start, end))
        return float(last - first)

    def rolled_between(self, start: float, end: float) -> float:
        """Return the metres driven between two moments, by integrating speed alone.

        A game's lap distance follows the track, and so does not show how far the car really drove.
        """
        first, last = np.interp((start, end), self.time, self.rolled)
        early, late = max(self.time[0] - start, 0), max(end - self.time[-1], 0)
        return float(last - first + early * self.speed[0] + late * self.speed[-1])

    def speed_at(self, moment: float) -> float:
        return max(float(np.interp(moment, self.time, self.speed)), STANDSTILL)

    def stride(self, moment: float) -> float:
        """Return the metres that the car travels between two consecutive samples, at the time `moment`."""
        return self.interval * self.speed_at(moment)

    def rows(self, start: float, end: float) -> slice:
        """Return the slice of rows from the last at or before `start` to the first at or after `end`."""
        first = int(self.time.searchsorted(start, "right")) - 1
        return slice(max(first, 0), int(self.time.searchsorted(end)) + 1)

    def with_ends(self, moments: Array) -> Array:
        """Return the line-crossing times in `moments`, with the recording's start and end times added.

        An end is not added if a crossing is within about one sample of it.
        """
        first, last = self.ends
        before = [first] if not moments.size or moments[0] > first + 1.5 * self.interval else []
        after = [last] if not moments.size or moments[-1] < last - 1.5 * self.interval else []
        return np.concatenate([before, moments, after])

    def launch(self, start: float) -> float:
        """Return when the car pulls away from a standing start, or `start` if it is already moving."""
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
        """Return the time from which a point-to-point run is timed.

        That is `start` if the logger `marked` it and the car moved off promptly, and otherwise the time at
        which the car pulls away.
        """
        launch = self.launch(start)
        return start if marked and launch - start < REACTION else launch

    def unbroken(self, moments: Array) -> Mask:
        """Return a mask of the intervals between consecutive times that have no pause, rewind or jump."""
        starts = np.sort([one.start for one in self.breaks])
        return np.asarray(np.diff(starts.searchsorted(moments)) == 0)

    def interruption(self, start: float, end: float, flying: bool = True) -> str | None:
        """Return why driving between two moments was interrupted, as by a break, gap or stop, or else None.

        A standing start is allowed only if `flying` is false, as on a point-to-point run.
        """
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
    """Return the times at which the car passes closest to a map point, and its distance from it at each.

    Only passes within `reach` metres count and, with a `heading`, only those in that direction. A file may
    end a little short of the point, so the path is extrapolated in a straight line.
    """
    assert outing.position is not None
    seen = rows.start + np.flatnonzero(np.isfinite(outing.position[rows]))
    points, driven = outing.position[seen] - point, outing.odometer[seen]
    beyond = max_missing_length(driven[-1] - driven[0], outing.stride(outing.time[seen[-1]]))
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
    """Return the times at which the car passes the spot where it is at `moment`, and each pass's offset.

    Passes on another section of track that runs alongside are left out. Such a section diverges within a few
    hundred metres both before and after the spot, whereas the pit lane or a short cut diverges on one side at
    most.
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
    """Return the start and end time of each run, from a pass of the start line to the next of the finish."""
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


COMPARISON_STEP = 0.2  # s between the samples that are compared
MAX_ACCELERATION = 25.0  # m/s²: a harder change of velocity is examined
MAX_SPEED_STEP = 6.0  # m/s by which speed may change across the line, besides braking
MIN_SLIP = 4.0  # m
MIN_SLIP_TIME = 0.2  # s at the car's speed
NOISE_MULTIPLE = 4.0  # times the signal's usual error in one step
RECOVERY_TIME = 15.0  # s within which a signal that was merely late comes back
FAULTY_INTERVAL = 120.0  # s: a signal that slips each way more often than this is not believed
FLAG_DELAY = 2.0  # s for which a game's verdict on one lap may linger into the next
ONLY_CONTINUOUS = "Only laps driven in one go count."
REWIND = "Rewind or restart: {what}, {{into}} s into the lap. " + ONLY_CONTINUOUS


def stated_rewinds(recording: Recording) -> list[Break]:
    """Return a `Break` at each time at which the file's clock steps back, as in a game's rewind."""
    reason = REWIND.format(what="the clock is set back")
    return [Break(moment - 0.01, moment + 0.01, reason) for moment in recording.rewinds]


def invalid_stretches(recording: Recording) -> list[Break]:
    """Return the stretches in which a game flags the current lap as invalid."""
    reason = "Invalid lap: the game rules it out {into} s into the lap, as it does for leaving the track."
    return [
        Break(flag.time[run.start], flag.time[run.stop - 1], reason, FLAG_DELAY)
        for name, invalid in (("lap_valid", 0), ("lap_invalid", 1))
        if (flag := recording.channels.get(name))
        for run in runs(flag.values == invalid)
    ]


def measured_breaks(time: Array, progress: NDArray[Any], speed: Series | None) -> list[Break]:
    """Find the pauses, rewinds and jumps in a position or distance channel, and return each as a `Break`.

    `progress` holds either positions, as metres east + 1j * north, or distances in metres.
    """
    return _breaks(time, progress, speed, None if speed is None else _driven(speed, time))


def running_timer(timer: Series) -> Series | None:
    """Return a lap timer channel without samples that repeat the last value, or None if it is not running.

    A running timer advances by about one second each second, unlike one that shows the last lap's time.
    """
    fresh = np.append(True, np.diff(timer.values) != 0)
    time, seconds = timer.time[fresh], timer.values[fresh]
    is_running = len(time) > 1 and abs(median(np.diff(seconds) / np.diff(time)) - 1) < 0.1
    return Series(time, seconds) if is_running else None


def timer_breaks(timer: Series, speed: Series) -> list[Break]:
    """Return the pauses, rewinds and jumps in a running lap timer.

    The timer is scaled to a distance driven at constant speed, so that `_breaks` can examine it.
    """
    pace = float(speed.values.mean())
    return _breaks(timer.time, pace * timer.values, speed, pace * timer.time)


def _driven(speed: Series, time: Array) -> Array:
    return np.interp(time, speed.time, integral(speed.time, speed.values))


def _breaks(time: Array, progress: NDArray[Any], speed: Series | None, due: Array | None) -> list[Break]:
    """Find pauses, rewinds and jumps, by examining each abrupt change in a position's or distance's velocity.

    `due` is the distance that the speed channel implies, if there is one.
    """
    kept = np.append(True, np.diff(np.floor((time + 1e-3) / COMPARISON_STEP)) > 0)
    time, progress, due = time[kept], progress[kept], None if due is None else due[kept]
    if len(time) < 10:
        return []
    steps = np.diff(time)
    velocity, shorter = np.diff(progress) / steps, np.minimum(steps[1:], steps[:-1])
    jolts = np.abs(np.diff(velocity)) * shorter
    noise = NOISE_MULTIPLE * quantile(jolts, 0.9)
    is_abrupt = jolts > np.maximum(MAX_ACCELERATION * shorter**2, 0.75 * noise) + 1
    # A pause leaves one long step, since its repeated values have been dropped.
    abrupt = 1 + np.flatnonzero(is_abrupt | (np.maximum(steps[1:], steps[:-1]) > 2.2 * median(steps)))
    events = np.split(abrupt, np.flatnonzero(np.diff(abrupt) > 2) + 1) if abrupt.size else []
    found = (_slip(time, progress, speed, due, slice(one[0] - 1, one[-1] + 2), noise) for one in events)
    slips = [slip for slip in found if slip]
    # Rewinds only lose ground and lost rows only gain it. A signal that keeps doing both is faulty itself.
    gains = [metres > 0 for metres, one in slips if one.reason]
    if min(gains.count(True), gains.count(False)) > max(1, (time[-1] - time[0]) / FAULTY_INTERVAL):
        return []
    # It takes more to condemn a lap than to suspect a signal, and more again with no speed to confirm it.
    least = noise * (4 if due is None else 2)
    lasting: list[tuple[float, Break]] = []
    for metres, one in slips:
        recent = lasting and one.start - lasting[-1][1].end < RECOVERY_TIME
        undoes = recent and metres * lasting[-1][0] < 0
        if undoes and abs(metres + lasting[-1][0]) < max(abs(metres) / 3, least):
            lasting.pop()
        else:
            lasting.append((metres, one))
    return [one for metres, one in lasting if one.reason and abs(metres) > least]


def _slip(
    time: Array, progress: NDArray[Any], speed: Series | None, due: Array | None, rows: slice, noise: float
) -> tuple[float, Break] | None:
    """Check `rows` of a position or distance channel for a pause, rewind or jump. Return None if none.

    Otherwise return the metres by which the car is ahead of its expected progress, and the `Break`. A
    distance that merely resets at the start line gives a break with an empty reason.
    """
    first, last = rows.start, rows.stop - 1
    before, after = max(first - 2, 0), min(last + 2, len(time) - 1)
    velocities = [
        (progress[j] - progress[i]) / (time[j] - time[i])
        for i, j in ((before, first), (last, after))
        if j > i
    ]
    if not velocities or (pace := float(np.abs(velocities).mean())) < STANDSTILL:
        return None
    seconds, moved = time[last] - time[first], progress[last] - progress[first]
    heading = np.mean([one / (abs(one) + 1e-9) for one in velocities])  # shorter in a bend, as the chord is
    forward = abs(moved) * (1 if (moved * np.conj(heading)).real >= 0 else -1)
    # A wheel that locks or spins misleads the speed, so the signal must also depart from its own pace.
    expected = [pace * seconds] if due is None else [pace * seconds, due[last] - due[first]]
    allowed = max(MIN_SLIP, MIN_SLIP_TIME * pace, noise)
    start, end = time[first + 1], time[last - 1]

    def slip(metres: float, reason: str) -> tuple[float, Break]:
        return metres, Break(float(start), float(max(end, start + 0.01)), reason)

    if not np.iscomplexobj(progress) and forward < -MIN_LAP_LENGTH and progress[last] < progress[first] / 2:
        speeds = np.interp([start, end], speed.time, speed.values) if speed else np.zeros(2)
        restarts = np.ptp(speeds) > MAX_SPEED_STEP + MAX_ACCELERATION * (end - start)
        return slip(forward, REWIND.format(what="the car is put back at the line") if restarts else "")
    if seconds > MAX_GAP + 1:
        # Over so long a time the car may have gone anywhere, unless its speed stood still as well.
        longest = first + int(np.argmax(np.diff(time[rows])))
        start, end = time[longest : longest + 2]
        held = np.empty(0) if speed is None else speed.values[(speed.time > start) & (speed.time < end - 0.5)]
        if len(held) < 2 or np.ptp(held[len(held) // 10 :]) > 0 or abs(moved) > min(expected) / 3:
            return None
    reverses = abs(heading) < 0.5 and abs(velocities[0] - velocities[-1]) > MAX_ACCELERATION * (seconds + 0.4)
    shortest = 0.95 * abs(heading) * min(expected) - allowed
    if reverses or forward < min(shortest, 0):
        # A rewind leads back onto the path just driven, and a restart is a leap.
        recent = progress[time.searchsorted(time[first] - RECOVERY_TIME) : first + 1]
        retraces = np.abs(recent - progress[after]).min() < max(MIN_SLIP, pace * (time[1] - time[0]))
        if np.iscomplexobj(progress) and not retraces and abs(moved) < max(expected) + allowed:
            reason = "Off course: the car turns off its path more sharply than it can be driven, as in a cut"
            return slip(forward - expected[-1], f"{reason}, {{into}} s into the lap.")
        return slip(forward - expected[-1], REWIND.format(what="the car is put back"))
    if forward < shortest:
        lost = expected[-1] - forward
        reason = f"Pause or rewind: the clock runs {lost / pace:.1f} s in which the car does not advance"
        return slip(-lost, f"{reason}, {{into}} s into the lap. {ONLY_CONTINUOUS}")
    if forward > 1.05 * max(expected) + allowed:
        gained = forward - expected[-1]
        reason = f"Jump: the car moves {gained:.0f} m further than its speed allows, {{into}} s into the lap"
        return slip(gained, f"{reason}, as in a cut or a restart, or when rows are lost. {ONLY_CONTINUOUS}")
    return None
