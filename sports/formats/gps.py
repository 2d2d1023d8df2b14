"""Reads the tracks of GPS receivers, watches and phone apps into logs.

These formats all hold fixes: a time, a position and perhaps a speed.
"""

import math
import re
from dataclasses import replace
from datetime import UTC, date, datetime, time

import gpxpy
import numpy as np
import pynmea2
from gpxpy.gpx import GPX, GPXException, GPXTrackPoint

from sports.errors import InputError
from sports.formats.decoding import MAX_SENTENCES, check_limit, check_xml, decode, printable, tally, truncated
from sports.formats.log import Column, Log, from_unix, place
from sports.formats.tables.cells import DAY, unwrap
from sports.formats.vocabulary import Vocabulary, key
from sports.layout import StartLine
from sports.spec import TIME
from sports.trial import Array, RecognisedColumn
from sports.units import convert

CHANNELS = {"latitude": "deg", "longitude": "deg", "speed": "m/s"}


def _log_of_fixes(format: str, fixes: Array, notes: list[str]) -> Log:
    """Each row of `fixes` is seconds, Unix time if the date is known, and then CHANNELS."""
    if len(fixes) < 2:
        raise InputError(
            f"The {format} file holds fewer than two fixes with a time. Send a recorded track, not a route."
        )
    notes = notes + tally("Fixes out of time order were put in order", int((np.diff(fixes[:, 0]) < 0).sum()))
    fixes = fixes[np.argsort(fixes[:, 0], kind="stable")]
    time = np.round(fixes[:, 0] - fixes[0, 0], 6)
    columns = [
        Column(name, unit, time, values)
        for (name, unit), values in zip(CHANNELS.items(), fixes.T[1:], strict=True)
        if np.isfinite(values).any()
    ]
    return Log(
        format,
        columns,
        [column.name for column in columns],
        RecognisedColumn(column=TIME, channel=TIME, unit="s"),
        recorded_at=from_unix(float(fixes[0, 0])),
        notes=notes,
    )


# GPX 1.0 and 1.1 tracks, parsed by gpxpy.

_DECLARATION = re.compile(r"^\s*<\?xml[^>]{0,200}>")  # its encoding no longer holds once the text is decoded
_SPEED = re.compile(r"<speed>[^<]{0,40}</speed>")


def is_gpx(head: str) -> bool:
    return head.lstrip().startswith("<") and "<gpx" in head


def read_gpx(data: bytes, vocabulary: Vocabulary) -> Log:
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
        (
            time.replace(tzinfo=time.tzinfo or UTC).timestamp(),
            point.latitude,
            point.longitude,
            _point_speed(point),
        )
        for point in points
        if (time := point.time) and abs(time.year - 2000) < 1000
    ]
    notes = tally("Points without a time were left out", len(points) - len(rows))
    start, finish = _waypoint(gpx, "start", "startfinish"), _waypoint(gpx, "finish")
    log = _log_of_fixes("GPX", np.array(rows, dtype=np.float64), notes)
    return replace(
        log, start_line=start or finish, finish_line=finish if start not in (None, finish) else None
    )


def _point_speed(point: GPXTrackPoint) -> float:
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


# NMEA 0183 sentences from a GPS receiver, parsed by pynmea2.

# Phones and serial terminals write their own text around each sentence.
_SENTENCE = re.compile(r"\$[A-OQ-Z][A-Z](?:RMC|GGA|GNS|GLL|VTG),[^$*\n]{10,120}(?:\*[0-9A-Fa-f]{2})?")
KNOT = float(convert(np.ones(1), "knots", "m/s")[0])


def is_nmea(head: str) -> bool:
    return _SENTENCE.search(head) is not None


def read_nmea(data: bytes, vocabulary: Vocabulary) -> Log:
    text = decode(data)
    check_limit(text.count("$"), MAX_SENTENCES, "sentences")
    checked = "*" in text  # where sentences have checksums, one without was cut short
    rows: list[list[float]] = []  # the time of day, then CHANNELS: one for each moment
    first_day: tuple[int, date] | None = None
    damaged = unfixed = 0
    for found in _SENTENCE.finditer(text):
        try:
            sentence = pynmea2.parse(found[0].rstrip('", \t'), check=checked)
            if sentence.sentence_type != "VTG":
                if not _has_fix(sentence):
                    unfixed += 1
                    continue
                fix = [_seconds(sentence.timestamp), sentence.latitude, sentence.longitude, math.nan]
                if not rows or rows[-1][0] != fix[0]:
                    rows.append(fix)
            if rows and math.isnan(rows[-1][3]):
                rows[-1][3] = _sentence_speed(sentence)
        except (ValueError, TypeError, ArithmeticError):
            damaged += 1
            continue
        if not first_day and isinstance(day := getattr(sentence, "datestamp", None), date):
            first_day = len(rows) - 1, day
    table = np.array(rows).reshape(-1, 4)
    table[:, 0] = unwrap(table[:, 0], DAY)
    if first_day:
        row, day = first_day
        table[:, 0] += datetime.combine(day, time(), UTC).timestamp() - table[row, 0] // DAY * DAY
    notes = tally("Damaged sentences were left out", damaged)
    return _log_of_fixes("NMEA", table, notes + tally("Sentences without a fix were left out", unfixed))


def _has_fix(sentence: pynmea2.TalkerSentence) -> bool:
    if sentence.sentence_type == "GNS":
        valid = sentence.mode_indicator.strip("N")
    else:
        valid = sentence.gps_qual if sentence.sentence_type == "GGA" else sentence.status == "A"
    return bool(valid and sentence.lat and sentence.lon)


def _seconds(clock: object) -> float:
    if not isinstance(clock, time):  # pynmea2 hands back the text of a field that it cannot convert
        raise TypeError(clock)
    return round(clock.hour * 3600 + clock.minute * 60 + clock.second + clock.microsecond / 1e6, 4)


def _sentence_speed(sentence: pynmea2.TalkerSentence) -> float:
    knots = getattr(sentence, "spd_over_grnd", getattr(sentence, "spd_over_grnd_kts", None))
    return math.nan if knots is None else float(knots) * KNOT
