"""Where a lap lies in an outing. A stretch holds no samples: those stay in the outing until it is aligned."""

from dataclasses import dataclass

from sports.trial import Array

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
