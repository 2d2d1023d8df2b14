"""GPX 1.0 and 1.1 tracks, parsed by gpxpy."""

import math
import re
from dataclasses import replace
from datetime import UTC

import gpxpy
import numpy as np
from gpxpy.gpx import GPX, GPXException, GPXTrackPoint

from sports.formats import fixes
from sports.formats.errors import printable, tally, truncated
from sports.formats.limits import check_xml
from sports.formats.log import Log, place
from sports.formats.names import key
from sports.formats.text import decode
from sports.formats.vocabulary import Vocabulary
from sports.layout import StartLine

_DECLARATION = re.compile(r"^\s*<\?xml[^>]{0,200}>")  # its encoding no longer holds once the text is decoded
_SPEED = re.compile(r"<speed>[^<]{0,40}</speed>")


def matches(head: str) -> bool:
    return head.lstrip().startswith("<") and "<gpx" in head


def read(data: bytes, vocabulary: Vocabulary) -> Log:
    text = _DECLARATION.sub("", decode(data))
    check_xml(text)
    try:
        # Many writers of 1.1 keep the speed where 1.0 had it, and only that version's reader looks there.
        bare_speed = _SPEED.search(text) and "<extensions" not in text
        gpx = gpxpy.parse(text, version="1.0" if bare_speed else None)
    except (GPXException, ValueError, ArithmeticError, RecursionError) as error:
        raise truncated(f"its GPX cannot be parsed ({printable(str(error))})") from None
    points = [point for track in gpx.tracks for segment in track.segments for point in segment.points]
    rows = [
        (time.replace(tzinfo=time.tzinfo or UTC).timestamp(), point.latitude, point.longitude, _speed(point))
        for point in points
        if (time := point.time) and abs(time.year - 2000) < 1000
    ]
    notes = tally("Points without a time were left out", len(points) - len(rows))
    start, finish = _waypoint(gpx, "start", "startfinish"), _waypoint(gpx, "finish")
    log = fixes.log_of("GPX", np.array(rows, dtype=np.float64), notes)
    return replace(
        log, start_line=start or finish, finish_line=finish if start not in (None, finish) else None
    )


def _speed(point: GPXTrackPoint) -> float:
    if point.speed is not None:
        return point.speed
    for element in (element for extension in point.extensions for element in extension.iter()):
        if str(element.tag).rpartition("}")[2].lower() == "speed":
            try:
                return float(element.text)
            except (TypeError, ValueError):
                break
    return math.nan


def _waypoint(gpx: GPX, *names: str) -> StartLine | None:
    named = (point for point in gpx.waypoints if key(point.name or "").removesuffix("line") in names)
    return next((place(point.latitude, point.longitude) for point in named), None)
