"""Register several laps of one course to each other, and average them place by place."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sports.layout import StartLine
from sports.racing.laps.course import CONFIRMING, SURELY_WHOLE, TRACES, Course, flipped
from sports.racing.laps.locate import match
from sports.racing.laps.outing import FURTHEST_LINE, LENGTH_TOLERANCE, SAME_LINE, SLACK, to_degrees, to_metres
from sports.signals import Points, bridged, median
from sports.trial import Array, Channels

SAME_EXTENT = 0.005  # of a lap, within which two are both whole or both cut short
ON_OUTLINE = 0.9  # the least share of a lap that lies on the outline of its course


@dataclass(frozen=True)
class Registered:
    lap: Course
    place: Array  # of each of its points, along the lap that it was registered to
    points: Points | None  # on that lap's map, less `bias`
    bias: complex = 0
    on_outline: float = 0.0

    @classmethod
    def itself(cls, lap: Course) -> "Registered":
        return cls(lap, lap.axis, lap.points, on_outline=1.0)

    @property
    def covered(self) -> float:
        return float(self.place[-1] - self.place[0])


def register(lap: Course, onto: Course) -> Registered | None:
    """None if the two are not of one course."""
    if abs(lap.length / onto.length - 1) > LENGTH_TOLERANCE:
        return None
    shares = lap.axis / lap.length
    if lap.points is None or onto.points is None:
        found = match(lap.cells, lap.length, onto)
        return Registered(lap, found.at(shares), None) if found.fits else None
    outline, points = onto.outline, lap.points
    if lap.line is not None and onto.line is not None:
        points = points + to_metres(lap.line.latitude, lap.line.longitude, onto.line)
    else:
        points = outline.mapping(points, np.gradient(points), points[:-1])(points)
    seen = outline.project(points, np.gradient(points))
    if lap.closed != onto.closed or seen.on.mean() < ON_OUTLINE:
        return None
    ahead = (seen.unbiased_along() - shares * onto.length)[seen.on]
    ahead = np.interp(shares, shares[seen.on], np.unwrap(ahead, period=onto.length) if onto.closed else ahead)
    if onto.closed:
        ahead = gaussian_filter1d(ahead[:-1], 2, mode="wrap")[np.arange(len(ahead)) % (len(ahead) - 1)]
    elif np.abs(ahead[[0, -1]]).max() > FURTHEST_LINE:
        return None
    place = np.maximum.accumulate(shares * onto.length + ahead)
    return Registered(lap, place, points - seen.bias(), seen.bias(), float(seen.on.mean()))


def mean_lap(laps: list[Registered], line: StartLine | None) -> Course:
    """The first lap is the one that the rest were registered to. The result starts at `line`, if it can."""
    first = laps[0].lap
    whole = [one for one in laps if abs(one.covered - first.length) < max(SAME_EXTENT * first.length, SLACK)]
    # Of two that differ, the shorter is more likely cut short than the longer is to overlap itself.
    covered = sorted(one.covered for one in whole if one.points is not None or first.points is None)
    period = covered[len(covered) // 2]
    start, guessed = _usual_start(whole, period)
    shares = first.axis / first.length

    def along(one: Registered, values: Array) -> Array:
        places, margin = start + shares * period, period / len(shares)
        if first.closed:
            outside = (places < one.place[0] - 1e-6) | (places > one.place[-1] + 1e-6)
            places = np.where(outside, one.place[0] + (places - one.place[0]) % period, places)
        inside = (places > one.place[0] - margin) & (places < one.place[-1] + margin)
        return np.where(inside, np.interp(places, one.place, values), np.nan)

    def outline() -> Points:
        mapped = [(along(one, one.points), one.bias) for one in laps if one.points is not None]  # type: ignore[arg-type]
        tracks = np.array([points for points, _ in mapped])
        north = np.where(np.isnan(tracks), np.nan, tracks.imag)
        mean = _trimmed_mean(tracks.real) + 1j * _trimmed_mean(north)
        return np.asarray(mean + np.mean([bias for _, bias in mapped]))

    points, origin = None if first.points is None else outline(), first.line
    if points is not None and origin is not None:
        if line is not None and (past := place_of(line, points, origin)) is not None:
            start, guessed = start + past * period * first.closed, False
            points = outline()
        else:
            line = to_degrees(complex(points[0]), origin)
        points, origin = points - to_metres(line.latitude, line.longitude, origin), line
    traces = _mean_traces(
        [{name: along(one, values) for name, values in one.lap.traces.items()} for one in laps]
    )
    scale = median(np.array([one.lap.length / one.covered for one in whole]))
    wholeness = SURELY_WHOLE if len(whole) >= CONFIRMING else max(one.lap.wholeness for one in whole)
    return replace(
        first,
        length=period * scale,
        traces=traces,
        points=points,
        line=origin,
        wholeness=wholeness,
        guessed_line=guessed,
    )


def place_of(line: StartLine, points: Points, origin: StartLine) -> float | None:
    """The share of the way along an outline at which it passes a line. None if it does not."""
    fine = np.linspace(0, 1, 100 * len(points))
    track = np.interp(fine, np.linspace(0, 1, len(points)), points)
    gaps = np.abs(track - to_metres(line.latitude, line.longitude, origin))
    return float(fine[np.argmin(gaps)]) if gaps.min() < FURTHEST_LINE else None


def _usual_start(laps: list[Registered], period: float) -> tuple[float, bool]:
    """Where most laps start, and whether that is a guess. One known line outweighs all guesses."""
    known = [one for one in laps if not one.lap.guessed_line]
    starts = np.array([one.place[0] for one in known or laps])
    apart = (starts - starts[:, None] + period / 2) % period - period / 2
    near = np.abs(apart) < SAME_LINE
    best = int(np.argmax(near.sum(axis=1)))
    return float(starts[best]) + median(apart[best, near[best]]), not known


def _mean_traces(laps: list[Channels]) -> Channels:
    """Left and right are as most of the laps have them. What only one of several shows is left out."""
    reference = {name: values for lap in reversed(laps) for name, values in lap.items()}
    flips = [flipped(lap, reference) for lap in laps]
    means = {}
    for name in TRACES:
        having = [
            (lap[name], -1 if name in flip else 1)
            for lap, flip in zip(laps, flips, strict=True)
            if name in lap
        ]
        if len(having) >= min(len(laps), 2) and (name != "lateral_offset" or 2 * len(having) >= len(laps)):
            usual = -1 if sum(sign for _, sign in having) < 0 else 1
            means[name] = usual * _trimmed_mean(np.array([sign * values for values, sign in having]))
    return means


def _trimmed_mean(rows: Array) -> Array:
    """Of the middle half at each point. Unlike a median, it is no one lap's value."""
    ordered, counts = np.sort(rows, axis=0), np.isfinite(rows).sum(axis=0)
    ranks = np.arange(len(rows))[:, None]
    middle = (ranks >= counts // 4) & (ranks < counts - counts // 4)
    means = ordered.sum(axis=0, where=middle) / np.where(counts, middle.sum(axis=0), np.nan)
    return bridged(np.arange(len(means), dtype=float), means)
