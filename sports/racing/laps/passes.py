"""When a car passes a point on the map: a line that a user gave, or a place that it has been before."""

import numpy as np

from sports.errors import InputError
from sports.layout import StartLine
from sports.racing.laps.outing import Outing
from sports.racing.laps.position import to_metres
from sports.racing.laps.stretch import SHORTEST_LAP, Span, most_missing
from sports.signals import runs
from sports.trial import Array

GATE = 25.0  # m from a point within which a car passes it
FURTHEST_LINE = 60.0  # m from the driven line: a start line may be given at the pit wall
SAME_WAY = np.radians(60)
ALL = slice(0, None)
TRACK_WIDTH = 15.0  # m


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
