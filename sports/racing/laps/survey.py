"""Make a context's layout from the best lap of its first upload, and add what later uploads know more."""

from itertools import pairwise

import numpy as np

from sports.errors import InputError
from sports.layout import Axis, ContextSettings, Layout, StartLine
from sports.racing.laps.alignment import CORNERING, SIDEWAYS
from sports.racing.laps.corners import find_corners
from sports.racing.laps.judging import interruption
from sports.racing.laps.lap import LENGTH_TOLERANCE, SHORTEST_LAP, Lap, most_missing
from sports.racing.laps.marks import Marks, usual_length, with_ends
from sports.racing.laps.outing import FRACTION, Outing
from sports.racing.laps.outline import curvature
from sports.racing.laps.position import to_degrees, to_metres
from sports.racing.laps.signals import Points, bridged, cell_means
from sports.spec import DISTANCE
from sports.trial import Array, Channels

CELLS = 300
FURTHEST_LINE = 60.0  # m from the driven line: a start line may be given at the pit wall
QUICKEST_LAP = 8.0  # s
REFERENCE = ("speed", *CORNERING, *SIDEWAYS)


def survey(outing: Outing, marks: Marks, settings: ContextSettings, own_line: StartLine | None) -> Layout:
    start, end = _best_lap(outing, marks, settings.length)
    rows = outing.rows(start, end)
    first, last = outing.driven(np.array([start, end]))
    place, driven = outing.odometer[rows] - first, float(last - first)
    points = line = None
    if outing.position is not None and (missing := _missing(outing, start, end)) is not None:
        points, driven = bridged(place, outing.position[rows]), driven + missing
    grid = np.linspace(0, driven, CELLS + 1)

    shift = 0.0
    if points is not None and outing.origin is not None:
        found = _line_place(place, points, outing.origin, settings.start_line or own_line)
        if found is None and settings.start_line is not None:
            raise InputError(
                f"The car never comes within {FURTHEST_LINE:.0f} m of this context's start line. Check the "
                "line's latitude and longitude, or post the file to its own circuit's context."
            )
        shift, line = found or (0.0, to_degrees(complex(points[0]), outing.origin))
        shift = shift if found else 0.0
        points = points - to_metres(line.latitude, line.longitude, outing.origin)

    reference = {}
    for name in REFERENCE:
        if name in outing.channels:
            means = cell_means(place, outing.channels[name][rows], np.r_[0, grid[1:] - grid[1] / 2, driven])
            if np.isfinite(means).mean() > 0.5:
                rolled = np.where(grid + shift > driven, grid + shift - driven, grid + shift)
                reference[name] = np.interp(rolled, grid, bridged(grid, means))
    loop = None if points is None else _loop(place, points, grid + shift, driven)
    axis = np.linspace(0, settings.length or round(driven, 1), CELLS + 1)
    return Layout(
        axis=Axis(name=DISTANCE, unit="m", values=axis.tolist()),
        segments=find_corners(axis, reference["speed"], None if loop is None else curvature(loop[:-1])),
        start_line=line,
        fixed_segments=False,
        outline=None if loop is None else _pairs(loop),
        reference={name: values.round(3).tolist() for name, values in reference.items()},
    )


def extended(layout: Layout, outing: Outing, lap: Lap, aligned: Channels) -> Layout:
    """The layout, with the outline and the signed channels that it lacked and this lap has."""
    assert lap.place is not None
    axis = np.array(layout.axis.values)
    added = {
        name: bridged(axis, aligned[name]).round(3).tolist()
        for name in REFERENCE
        if name in aligned
        and name not in layout.reference
        and not (name == "lateral_offset" and layout.outline)
    }
    changes: dict[str, object] = {"reference": layout.reference | added} if added else {}
    if (
        layout.outline is None
        and outing.position is not None
        and _missing(outing, lap.start, lap.end) is not None
    ):
        points = bridged(lap.place, outing.position[outing.rows(lap.start, lap.end)])
        loop = _loop(lap.place, points, axis, axis[-1])
        if outing.origin is not None:
            changes["start_line"], loop = to_degrees(complex(loop[0]), outing.origin), loop - loop[0]
        changes["outline"] = _pairs(loop)
    return layout.model_copy(update=changes) if changes else layout


def _best_lap(outing: Outing, marks: Marks, length: float | None) -> tuple[float, float]:
    """The fastest of the laps that have the usual length."""
    bounds = marks.moments if len(marks.moments) > 1 else with_ends(marks.moments, outing)
    driven = dict(zip(pairwise(bounds), np.diff(outing.driven(bounds)), strict=True))
    if len(marks.moments) == 1 and not length and not _one_lap_or_two(np.array(list(driven.values()))):
        driven = {}
    spans = [
        span for span, metres in driven.items() if metres >= SHORTEST_LAP and np.ptp(span) >= QUICKEST_LAP
    ]
    if outing.position is not None and not length:
        spans = [span for span in spans if _closes(outing, *span)]
    if outing.ruler == FRACTION and len(marks.moments) < 2:
        spans = []
    if not spans:
        raise InputError(
            f"The file holds no whole lap: in {np.ptp(outing.time):.0f} s and {outing.odometer[-1]:.0f} m "
            "the car does not go from the start line round to it again. Send a file with at least one whole "
            "lap, or give the context its length if the course does not end where it starts."
        )
    faults = {span: interruption(outing, *span) for span in spans}
    flying = [span for span in spans if faults[span] is None]
    if not flying:
        raise InputError(f"No lap of the file can show this new context's circuit. {faults[spans[0]]}")
    usual = usual_length(np.array([driven[span] for span in flying])) or 0.0
    misses = {span: abs(driven[span] / (length or usual) - 1) for span in flying}
    if min(misses.values()) > LENGTH_TOLERANCE:
        raise InputError(
            f"The file's laps are {usual:.0f} m long, and this context's length is set to {length:.0f} m. "
            "Send whole laps of this circuit, or correct the context's length."
        )
    # A mark that came late makes one lap short, and so the fastest.
    regular = [span for span in flying if misses[span] < min(misses.values()) + 0.005]
    start, end = min(regular, key=lambda span: (span[1] - span[0]) / driven[span])
    return float(start), float(end)


def _one_lap_or_two(lengths: Array) -> bool:
    """Whether the pieces either side of a lone mark are whole: a lap and a stub, or two equal laps."""
    ratio = lengths.min() / lengths.max()
    return bool(len(lengths) == 1 or ratio < 0.03 or ratio > 0.99)


def _ends(outing: Outing, start: float, end: float) -> tuple[complex, float, float]:
    """From a lap's last position to its first, as metres ahead and to the left; the metres driven between
    them; and the share of rows with a position."""
    assert outing.position is not None
    rows = outing.rows(start, end)
    seen = np.isfinite(outing.position[rows])
    points, driven = outing.position[rows][seen], outing.odometer[rows][seen]
    if len(points) < 2:
        return 0j, 0.0, 0.0
    heading = points[-1] - np.interp(driven[-1] - 10, driven, points)
    gap = (points[0] - points[-1]) * np.exp(-1j * np.angle(heading))
    return complex(gap), float(driven[-1] - driven[0]), float(seen.mean())


def _missing(outing: Outing, start: float, end: float) -> float | None:
    """The metres that a lap lacks to close its loop. None if its positions cannot serve as an outline."""
    gap, between, seen = _ends(outing, start, end)
    driven = float(np.ptp(outing.driven(np.array([start, end]))))
    missing = between + gap.real - driven
    reach = most_missing(driven, outing.stride(end))
    return missing if seen > 0.85 and abs(complex(missing, gap.imag)) < reach + 10 else None


def _closes(outing: Outing, start: float, end: float) -> bool:
    gap, between, _ = _ends(outing, start, end)
    driven = float(np.ptp(outing.driven(np.array([start, end]))))
    return abs(gap) < driven - between + FURTHEST_LINE + 0.01 * driven


def _line_place(
    place: Array, points: Points, origin: StartLine, line: StartLine | None
) -> tuple[float, StartLine] | None:
    if line is None:
        return None
    fine = np.linspace(place[0], place[-1], 100 * CELLS)
    gaps = np.abs(np.interp(fine, place, points) - to_metres(line.latitude, line.longitude, origin))
    return (float(fine[np.argmin(gaps)]), line) if gaps.min() < FURTHEST_LINE else None


def _loop(place: Array, points: Points, at: Array, length: float) -> Points:
    # Rows whose position was only carried over from a neighbour would put a kink at the line.
    keep = (place < place[0] + length - 1) & (np.gradient(points) != 0)
    keep[:-1] &= (np.diff(points) != 0) | (place[:-1] > place.mean())
    keep[1:] &= (np.diff(points) != 0) | (place[1:] < place.mean())
    return np.asarray(np.interp(at, place[keep], points[keep], period=length))


def _pairs(loop: Points) -> list[tuple[float, float]]:
    return [(round(point.real, 2), round(point.imag, 2)) for point in loop.tolist()]
