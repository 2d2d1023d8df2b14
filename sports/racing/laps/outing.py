"""A recording on one timeline, with its faults masked and the distance driven known throughout."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sports.layout import StartLine
from sports.racing.laps.position import STANDSTILL
from sports.racing.laps.stretch import Span
from sports.signals import Points, bridged, median, runs
from sports.trial import Array, Channels

FRACTION = "lap_fraction"
LONGEST_GAP = 3.0  # s
REACTION = 2.0  # s from the signal to start until the car moves
LAUNCH = 8.0  # m from the start of a run within which the car may stand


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
