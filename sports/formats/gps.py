"""Reads the tracks of GPS receivers, watches and phone apps into logs.

These formats all hold fixes: a time, a position and perhaps a speed.
"""

import math
import re
from dataclasses import replace
from datetime import UTC, date, datetime, time
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sports import InputError
from sports.formats.decoding import (
    MAX_FIT_MESSAGES,
    MAX_SECONDS,
    MAX_SENTENCES,
    check_limit,
    checked_xml,
    decode,
    decode_document,
    listing,
    load_library,
    printable,
    tally,
    truncated,
)
from sports.formats.log import Column, Log, Vocabulary, from_unix, key, place
from sports.formats.tables.cells import DAY, unwrap
from sports.layout import StartLine
from sports.signals import Array, convert
from sports.spec import TIME
from sports.trial import RecognisedColumn

CHANNELS = {"latitude": "deg", "longitude": "deg", "speed": "m/s"}


def _log_of_fixes(format: str, fixes: Array, notes: list[str]) -> Log:
    """Build a log from GPS fixes, one a row: the time in seconds (Unix time if known), then `CHANNELS`."""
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

_SPEED = re.compile(r"<speed>[^<]{0,40}</speed>")


def is_gpx(head: str) -> bool:
    return head.lstrip().startswith("<") and "<gpx" in head


def read_gpx(data: bytes, vocabulary: Vocabulary) -> Log:
    gpxpy, text = load_library("gpxpy", "GPX"), checked_xml(decode_document(data, "XML"))
    try:
        # Many writers of 1.1 keep the speed where 1.0 had it, and only that version's reader looks there.
        bare_speed = _SPEED.search(text) and "<extensions" not in text
        gpx = gpxpy.parse(text, version="1.0" if bare_speed else None)
    except (gpxpy.gpx.GPXException, ValueError, ArithmeticError, RecursionError) as error:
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


def _point_speed(point: Any) -> float:
    if point.speed is not None:
        return float(point.speed)
    for element in (element for extension in point.extensions for element in extension.iter()):
        if str(element.tag).rpartition("}")[2].lower() == "speed":
            try:
                return float(element.text)
            except (TypeError, ValueError):
                break
    return math.nan


def _waypoint(gpx: Any, *names: str) -> StartLine | None:
    named = (point for point in gpx.waypoints if key(point.name or "").removesuffix("line") in names)
    return next((place(point.latitude, point.longitude) for point in named), None)


# NMEA 0183 sentences from a GPS receiver, parsed by pynmea2.

# Phones and serial terminals write their own text around each sentence.
_SENTENCE = re.compile(r"\$[A-OQ-Z][A-Z](?:RMC|GGA|GNS|GLL|VTG),[^$*\n]{10,120}(?:\*[0-9A-Fa-f]{2})?")
KNOT = float(convert(np.ones(1), "knots", "m/s")[0])


def is_nmea(head: str) -> bool:
    return _SENTENCE.search(head) is not None


def read_nmea(data: bytes, vocabulary: Vocabulary) -> Log:
    pynmea2, text = load_library("pynmea2", "NMEA"), decode(data)
    check_limit(text.count("$"), MAX_SENTENCES, "sentences")
    checked = "*" in text  # where sentences have checksums, one without was cut short
    rows: list[list[float]] = []  # the time of day, then CHANNELS: one for each moment
    midnights: dict[int, float] = {}  # by row, the Unix time at which its stated day began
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
        if isinstance(day := getattr(sentence, "datestamp", None), date):
            midnights[len(rows) - 1] = datetime.combine(day, time(), UTC).timestamp()
    table = np.array(rows).reshape(-1, 4)
    table[:, 0] = _dated(table[:, 0], midnights) if midnights else unwrap(table[:, 0], DAY)
    notes = tally("Damaged sentences were left out", damaged)
    return _log_of_fixes("NMEA", table, notes + tally("Sentences without a fix were left out", unfixed))


def _dated(times_of_day: Array, midnights: dict[int, float]) -> Array:
    """Convert each row's time of day to Unix time, using the date of the nearest row that has one.

    `midnights` maps the index of each dated row to the Unix time at which its day began. A row is assumed to
    lie within half a day of that dated row, which handles a recording that passes midnight.
    """
    dated = np.array(list(midnights))
    nearest = np.rint(np.interp(np.arange(len(times_of_day)), dated, np.arange(len(dated)))).astype(int)
    days_apart = np.rint((times_of_day[dated[nearest]] - times_of_day) / DAY)
    return np.asarray(np.array(list(midnights.values()))[nearest] + days_apart * DAY + times_of_day)


def _has_fix(sentence: Any) -> bool:
    if sentence.sentence_type == "GNS":
        valid = sentence.mode_indicator.strip("N")
    else:
        valid = sentence.gps_qual if sentence.sentence_type == "GGA" else sentence.status == "A"
    return bool(valid and sentence.lat and sentence.lon)


def _seconds(clock: object) -> float:
    if not isinstance(clock, time):  # pynmea2 hands back the text of a field that it cannot convert
        raise TypeError(clock)
    return round(clock.hour * 3600 + clock.minute * 60 + clock.second + clock.microsecond / 1e6, 4)


def _sentence_speed(sentence: Any) -> float:
    knots = getattr(sentence, "spd_over_grnd", getattr(sentence, "spd_over_grnd_kts", None))
    return math.nan if knots is None else float(knots) * KNOT


# Garmin's .fit, which watches, cycle computers and cameras write, parsed by fitdecode.

FIT = "Garmin .fit"
DEGREES_PER_SEMICIRCLE = 180 / 2**31


def is_fit(data: bytes) -> bool:
    return data[8:12] == b".FIT"


def read_fit(data: bytes, vocabulary: Vocabulary) -> Log:
    """Read a .fit file into a log, with a column for every numeric field of its records.

    The device's own laps are not used, because a watch ends one at each kilometre or press of a button, and
    not at the start line.
    """
    fitdecode = load_library("fitdecode", FIT)
    samples: dict[str, dict[float, float]] = {}  # by field, the value at each Unix time
    units: dict[str, str] = {}
    try:
        for count, frame in enumerate(
            fitdecode.FitReader(
                data, check_crc=fitdecode.CrcCheck.RAISE, error_handling=fitdecode.ErrorHandling.IGNORE
            )
        ):
            check_limit(count, MAX_FIT_MESSAGES, "messages")
            if frame.frame_type != fitdecode.FIT_FRAME_DATA or frame.name not in ("record", "gps_metadata"):
                continue
            if not isinstance(stamp := frame.get_value("timestamp", fallback=None), datetime):
                continue
            moment = stamp.timestamp() + (frame.get_value("timestamp_ms", fallback=0) or 0) / 1000
            for field in frame.fields:
                if isinstance(field.value, int | float) and not field.name.startswith("timestamp"):
                    name = printable(field.name).removeprefix("enhanced_")
                    is_angle = field.units == "semicircles"
                    units[name] = "deg" if is_angle else printable(field.units or "")
                    value = field.value * (DEGREES_PER_SEMICIRCLE if is_angle else 1)
                    samples.setdefault(name, {})[moment] = value
    except InputError:
        raise
    except Exception as error:  # a damaged file can make the library raise any kind of error
        raise truncated(f"its messages cannot be decoded ({printable(str(error))})") from None
    if not samples:
        raise InputError(
            "The .fit file holds no records. Send a recorded activity, not a workout or settings."
        )
    origin = min(map(min, samples.values()))
    columns = []
    for name in filter(vocabulary.wants, samples):
        moments, values = np.array(sorted(samples[name].items()), dtype=np.float64).T
        columns.append(Column(name, units[name], np.round(moments - origin, 6), values))
    clock = RecognisedColumn(column="timestamp", channel=TIME, unit="s")
    return Log(FIT, columns, list(samples), clock, recorded_at=from_unix(origin))


# The .hlptr of Harry's LapTimer: XML that lists laps, each with its lap time and its own fixes.

LAPTIMER = "Harry's LapTimer .hlptr"
_UNTIMED_LAPS = ("1", "3")  # lapRecordingType, where a button and not the line began or ended the lap
_LAPTIMER_ROUNDING = 0.02  # seconds: its times are written in hundredths
_SAME_CROSSING = 1.0  # seconds within which one lap's end is the next lap's start
_LAPTIMER_DATE = "%d-%b-%y,%H:%M:%S.%f"


def is_laptimer(head: str) -> bool:
    return head.lstrip().startswith("<") and "<LapTimerDB" in head


def read_laptimer(data: bytes, vocabulary: Vocabulary) -> Log:
    try:
        root = ElementTree.fromstring(checked_xml(decode_document(data, "XML")))
        laps = [lap for lap in root.iterfind("lap") if lap.find("recording/fix") is not None]
        parts = sorted(map(_laptimer_lap, laps), key=lambda part: part[0][0, 0])
    except InputError:
        raise
    except (ElementTree.ParseError, ValueError) as error:
        raise truncated(f"its laps cannot be parsed ({printable(str(error))})") from None
    for tag in ("track", "vehicle"):
        if len(names := sorted({lap.findtext(tag, "").strip() for lap in laps} - {""})) > 1:
            raise InputError(f"The export holds laps of several {tag}s: {listing(names)}. Export each alone.")
    fixes = np.vstack([np.empty((0, 4)), *(lap_fixes for lap_fixes, _ in parts)])
    if len(fixes) and not np.ptp(fixes[:, 0]) <= MAX_SECONDS:
        raise InputError("The export holds laps of several days. Export each day alone.")
    fixes = fixes[np.unique(fixes[:, 0], return_index=True)[1]]  # laps share the fix on the line
    beacons: list[float] = []
    for start, duration in (timing for _, timing in parts if timing):
        if not beacons or start - beacons[-1] > _SAME_CROSSING:
            beacons.append(start)
        if duration:
            beacons.append(beacons[-1] + duration)
    fixes, notes = _extended_to(fixes, beacons)
    contradicted = sum(timing[1] is None for _, timing in parts if timing)
    notes += tally("Lap times that contradict their laps' own fixes were not used", contradicted)
    log = _log_of_fixes(LAPTIMER, fixes, notes)
    beacons = [round(beacon - float(fixes[0, 0]), 6) for beacon in beacons]
    return replace(log, beacons=beacons, vehicle=laps[0].findtext("vehicle"))


def _laptimer_lap(lap: ElementTree.Element) -> tuple[Array, tuple[float, float | None] | None]:
    """Parse one lap of a Harry's LapTimer file. Return its GPS fixes, and its (start, duration) or None.

    The second value is None unless the lap was timed from line to line. The duration in it is None if the
    fixes end more than a sample away from the stated lap time.
    """
    rows = []
    for fix in lap.iterfind("recording/fix"):
        stamp = fix.findtext("date", "").strip()
        moment = datetime.strptime(stamp if "." in stamp else f"{stamp}.0", _LAPTIMER_DATE).replace(
            tzinfo=UTC
        )
        latitude, longitude, *_ = map(float, fix.findtext("coordinate", "").split(","))
        rows.append((moment.timestamp(), latitude, longitude, float(fix.findtext("speed", "nan")) / 3.6))
    since_line = _minutes_and_seconds(lap.findtext("recording/fix/relativeToStart", "").partition(",")[2])
    duration = _minutes_and_seconds(lap.findtext("lapTime", ""))
    is_timed = duration > 0 and lap.findtext("lapRecordingType", "").strip() not in _UNTIMED_LAPS
    fixes, start = np.array(rows), rows[0][0] - since_line
    step = np.diff(fixes[-5:, 0]).max(initial=0)
    agrees = abs(fixes[:, 0].max() - start - duration) <= step + _LAPTIMER_ROUNDING
    return fixes, (start, duration if agrees else None) if is_timed else None


def _minutes_and_seconds(text: str) -> float:
    seconds = sum(
        float(part or 0) * 60.0**power for power, part in enumerate(text.strip().split(":")[:3][::-1])
    )
    if not 0 <= seconds <= MAX_SECONDS:
        raise ValueError(f"{text!r} is not a lap time")
    return seconds


def _extended_to(fixes: Array, beacons: list[float]) -> tuple[Array, list[str]]:
    """Return the GPS fixes extrapolated to each line crossing that they stop just short of, and a note.

    `beacons` holds the times of the crossings. An export may stop at the last fix before the line, which
    would leave that lap without an end. A fix is extrapolated by at most one sample interval.
    """
    added = []
    for beacon in beacons:
        last = int(np.searchsorted(fixes[:, 0], beacon, "right")) - 1
        if last < 1 or (last + 1 < len(fixes) and fixes[last + 1, 0] - beacon < 2 * _SAME_CROSSING):
            continue
        step = fixes[last] - fixes[last - 1]
        if 0.01 < (share := (beacon - fixes[last, 0]) / step[0]) <= 1:
            added.append(fixes[last] + share * step)
    extended = np.vstack([fixes, *added])
    note = "Laps whose fixes stop just before the line were extended to it"
    return extended[np.argsort(extended[:, 0], kind="stable")], tally(note, len(added))
