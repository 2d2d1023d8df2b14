"""Marker paths as a file holds them, before any marker is given a meaning."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sports.errors import InputError
from sports.formats.decoding import check_limit, printable, truncated
from sports.recording import Statements
from sports.trial import Array

MAX_MARKERS = 600
MAX_COORDINATE = 1e7  # some systems write a huge number where a marker was not seen
_COORDINATE = re.compile(
    r"(.+?)(?:[ _.:]?([XYZ])|\[([012])\])(?:\s*[(\[]\D*[)\]]|[ _](?:mm|cm|m))?", re.IGNORECASE
)


@dataclass(frozen=True)
class Capture(Statements):
    format: str
    time: Array  # strictly rising seconds from the first frame
    markers: dict[str, Array]  # (frames, 3), NaN where the marker was not seen
    unit: str | None  # of length, where the file states it


def by_marker(names: Sequence[str], coordinates: Array) -> dict[str, Array]:
    """Rows of X, Y and Z for each name in turn, as paths. A triplet of zeros is a gap."""
    check_limit(len(names), MAX_MARKERS, "markers")
    paths = coordinates.reshape(len(coordinates), len(names), 3)
    seen = (np.abs(paths) < MAX_COORDINATE).all(axis=2) & paths.any(axis=2)
    paths = np.where(np.expand_dims(seen, 2), paths, np.nan)
    markers: dict[str, Array] = {}
    for number, name in enumerate(map(printable, names)):
        # A marker that was lost and found again can be exported as two paths of one name.
        earlier = markers.get(name, paths[:, number])
        markers[name] = np.where(np.isnan(earlier), paths[:, number], earlier)
    return markers


def coordinate(column: str) -> tuple[str, str] | None:
    """The marker and the axis of a column named like `LHip_X`, `LHip X (mm)` or `LHip[0]`."""
    match = _COORDINATE.fullmatch(column[:100])
    return (match[1], match[2].upper() if match[2] else "XYZ"[int(match[3])]) if match else None


def triplets(columns: Sequence[str]) -> dict[str, list[int]]:
    """The positions of each marker's columns."""
    found: dict[str, dict[str, int]] = {}
    for position, column in enumerate(columns):
        if named := coordinate(column):
            found.setdefault(named[0], {})[named[1]] = position
    return {name: [axes[axis] for axis in "XYZ"] for name, axes in found.items() if len(axes) == 3}


def frame_times(frames: Array, rate: float) -> Array:
    if not 1 <= rate <= 100_000:
        raise InputError(f"The file gives {rate:g} as its frame rate. Export it again with its true rate.")
    return stamped_times(frames / rate)


def stamped_times(stamps: Array) -> Array:
    """Times from the first frame, evened out where only the rounding of the stamps made them uneven."""
    if len(stamps) < 2:
        raise InputError("The file holds no movement: it has fewer than two frames. Export a whole swing.")
    if not is_rising(stamps):
        raise InputError(
            "The frames' times or numbers are missing or do not rise. Upload one recording a file, in order."
        )
    time = stamps - stamps[0]
    even = np.linspace(0, time[-1], len(time))
    return even if np.abs(time - even).max() < 0.45 * even[1] and _no_dropped_frame(time) else time


def is_rising(stamps: Array) -> bool:
    return bool((np.abs(stamps) < 1e15).all() and (np.diff(stamps) > 1e-6).all())


def _no_dropped_frame(time: Array) -> bool:
    return bool(np.diff(time).max() < 1.75 * time[-1] / (len(time) - 1))


def check_complete(claimed: float, found: int) -> None:
    if found < claimed:
        raise truncated(f"its header says {claimed:.0f} frames and it holds {found}")
