"""Reads the text tables that particular loggers and games export into logs.

Each format has a function that recognises its table, and one that reads it as a wide table and then adds
what that format states: units, beacons, the vehicle and the date.
"""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import accumulate, pairwise

import numpy as np

from sports.formats.decoding import MAX_COLUMNS, MAX_SECONDS, check_limit, open_text, printable, truncated
from sports.formats.log import (
    Column,
    Log,
    Vocabulary,
    from_unix,
    key,
    parse_date,
    place,
    split_unit,
    unique_names,
    without_device,
)
from sports.formats.tables.cells import (
    DAY,
    clock_at_rate,
    clock_of,
    game_clock,
    is_time,
    read_cells,
    time_columns,
    unwrap,
)
from sports.formats.tables.plain import log_of, read_timed, timed_cells, wanted_columns
from sports.formats.tables.table import TextTable, head_lines, labelled_line, split_line
from sports.layout import StartLine
from sports.signals import METRES_PER_DEGREE, Array, compatible, is_unit

# Forza's "Data Out" packets, as recorders save them: a row a packet, with no units.

RACE_TIME = ("currentracetime", "curracetime")  # unlike the packets' own clock, it stands still in a pause
RACING = "israceon"
_FORZA_SPELLINGS = {
    "speed": ("m/s", "speed"),
    "x": ("m", "positionx"),
    "y": ("m", "positionz"),  # Y is height
    "distance": ("m", "distance distancetraveled disttraveled"),
    "throttle": ("0-255", "accelerator accel throttle"),
    "brake": ("0-255", "brake"),
    "lateral_accel": ("m/s^2", "accelerationx"),
    "longitudinal_accel": ("m/s^2", "accelerationz"),
    "lap": ("", "lap lapnumber lapno"),
    "lap_timer": ("s", "currentlaptime curlaptime currentlap"),
}
FORZA_FIELDS = {
    name: (channel, unit) for channel, (unit, names) in _FORZA_SPELLINGS.items() for name in names.split()
}
NOT_AS_NAMED = ("positiony", "steer", "fuel")  # height, a share of full lock, and a share of the tank


def is_forza(table: TextTable) -> bool:
    keys = set(map(key, table.names))
    return not keys.isdisjoint(RACE_TIME) and {"positionz", "speed"} <= keys


def read_forza(table: TextTable, vocabulary: Vocabulary) -> Log:
    fields = {name: FORZA_FIELDS[key(name)] for name in table.names if key(name) in FORZA_FIELDS}
    race_time = next(name for name in table.names if key(name) in RACE_TIME)
    flags = [name for name in table.names if key(name) == RACING]
    table = replace(table, units=[fields.get(name, ("", ""))[1] for name in table.names])
    cells = timed_cells(replace(table, clock=race_time), vocabulary, [race_time, *flags, *fields])
    seconds = cells.numbers(race_time).copy()
    if flags:
        seconds[cells.numbers(flags[0]) == 0] = np.nan  # in a menu every field is zero
    clock = game_clock(cells, race_time, seconds, "s")
    log = log_of("Forza CSV", cells, clock, vocabulary, {name: f[0] for name, f in fields.items()})
    stated = vocabulary.options.columns.values()
    return replace(
        log, columns=[c for c in log.columns if key(c.name) not in NOT_AS_NAMED or c.name in stated]
    )


# Garage 61's CSV: one iRacing lap at 60 Hz, with no time column and no units.

GARAGE61_RATE = 60.0
GARAGE61_UNITS = {
    "speed": "m/s",
    "lapdistpct": "fraction",
    "throttle": "fraction",
    "brake": "fraction",
    "steeringwheelangle": "rad",
    "lataccel": "m/s^2",
    "longaccel": "m/s^2",
}
MIN_COVERED = 0.995  # of the lap


def is_garage61(table: TextTable) -> bool:
    return {"speed", "lapdistpct"} <= set(map(key, table.names)) and not any(map(is_time, table.names))


def read_garage61(table: TextTable, vocabulary: Vocabulary) -> Log:
    table = replace(table, units=[GARAGE61_UNITS.get(key(name), "") for name in table.names])
    progress = next(name for name in table.names if key(name) == "lapdistpct")
    cells = read_cells(table, [progress, *wanted_columns(table, vocabulary)])
    clock = clock_at_rate(cells, GARAGE61_RATE)
    fraction = cells.numbers(progress)
    covered = np.diff(np.unwrap(fraction[np.isfinite(fraction)], period=1)).sum()
    if not covered >= MIN_COVERED:
        raise truncated(f"a Garage 61 export is one whole lap, and this covers {covered:.0%} of one")
    log = log_of("Garage 61 CSV", cells, clock, vocabulary)
    return replace(log, single_trial=bool(np.rint(covered) == 1))


# Alfano 6: one lap a file, with no time column, and with whole numbers in place of decimals.

ALFANO_RATE = 10.0
ALFANO_FIELDS = {"speedgps": ("km/h", 10), "lat": ("deg", 1e6), "lon": ("deg", 1e6)}  # unit and divisor


def is_alfano(table: TextTable) -> bool:
    return {"partiel", *ALFANO_FIELDS} <= set(map(key, table.names)) and not any(map(is_time, table.names))


def read_alfano(table: TextTable, vocabulary: Vocabulary) -> Log:
    cells = read_cells(table, wanted_columns(table, vocabulary))
    log = log_of("Alfano CSV", cells, clock_at_rate(cells, ALFANO_RATE), vocabulary)
    fields = [(column, *ALFANO_FIELDS.get(key(column.name), ("", 1))) for column in log.columns]
    columns = [replace(column, unit=unit, values=column.values / divisor) for column, unit, divisor in fields]
    return replace(log, columns=columns, single_trial=True)


# The CSV of MoTeC i2 and of AiM Race Studio 2 and 3, which share one layout of labelled rows.

AIM = "AiM CSV"
FORMATS = {"moteccsvfile": "MoTeC CSV", "aimcsvfile": AIM}
SLACK = 1.5  # seconds between the last row and the header's duration, which AiM rounds
EDGE = 0.1  # seconds by which a lap's own marker may lie outside its rows
_WHOLE_LAPS = re.compile(r"laps? ?\d+(?P<several>\s*(-|,|to)\s*(lap ?)?\d+\b(?!:))?", re.IGNORECASE)


def is_motec_aim(table: TextTable) -> bool:
    return key(table.value("Format")) in FORMATS


def read_motec_aim(table: TextTable, vocabulary: Vocabulary) -> Log:
    rate = _numbers(table.value("Sample Rate"))
    if not time_columns(table, vocabulary) and rate and "hz" in map(key, table.field("Sample Rate")):
        cells = read_cells(table, wanted_columns(table, vocabulary))
        clock = clock_at_rate(cells, rate[0])
    else:
        cells, clock = read_timed(table, vocabulary)
    end = float(clock.time[-1])
    if end < (duration := _seconds(table.value("Duration"))) - SLACK:
        raise truncated(
            f"its header promises {duration:.0f} s, but its rows stop at {end:.0f} s, so no lap is read"
        )
    name = FORMATS[key(table.value("Format"))]
    start = clock.origin or _seconds(table.value("Start Time"))  # within the outing
    beacons = _beacons(table, start, end)
    between = [beacon for beacon in beacons if SLACK < beacon < end - SLACK]
    whole_laps = _WHOLE_LAPS.match(table.value("Range") or table.value("Segment"))
    if whole_laps:
        # The rows stop up to a sample before the lap does, and the header times the lap itself.
        exact = 0 < duration - end < 1.5 * end / (len(clock.time) - 1)
        beacons = [0.0, *between, duration if exact else end]
    elif name == AIM:
        beacons = between  # it lists the end of the export as a marker
    day, time = (table.value(f"Log {label}") or table.value(label) for label in ("Date", "Time"))
    date = parse_date(f"{day} {time}")
    return replace(
        log_of(name, cells, clock, vocabulary),
        beacons=beacons,
        single_trial=bool(whole_laps and not whole_laps["several"] and not between),
        recorded_at=date + timedelta(seconds=start) if date and 0 <= start < MAX_SECONDS else date,
        vehicle=table.value("Vehicle"),
    )


def _beacons(table: TextTable, start: float, end: float) -> list[float]:
    """Return the times of line crossings from the "Beacon Markers" row, in seconds from the export's start.

    The row's times may count from the start of the outing or of the export. Both are tried, and the one that
    puts more crossings inside the export is used.
    """
    markers = np.unique(_numbers(" ".join(table.field("Beacon Markers"))))
    readings = (times[(times > -EDGE) & (times < end + EDGE)] for times in (markers - start, markers))
    return sorted(max(readings, key=len).clip(0, end).tolist())


def _numbers(text: str) -> list[float]:
    mark = r"\." if "." in text else ","
    return [float(number.replace(",", ".")) for number in re.findall(rf"\d{{1,9}}(?:{mark}\d+)?", text)]


def _seconds(text: str) -> float:
    """Parse a duration such as "194.983" or "0:03:14.983" into seconds."""
    return sum(part * 60.0**power for power, part in enumerate(_numbers(text)[:3][::-1]))


# RaceCapture's .log: each channel at its own rate, under a heading like "Speed"|"MPH"|0|150|10.

LAST_LAP_TIME, RUNNING_LAP_TIME = "laptime", "elapsedtime"


def is_racecapture(table: TextTable) -> bool:
    return {"interval", "utc"} <= {split_unit(name)[0] for name in table.names}


def read_racecapture(table: TextTable, vocabulary: Vocabulary) -> Log:
    names = {split_unit(name)[0]: name for name in reversed(table.names)}
    # UTC is 0 until the first fix, and then steps back and forth.
    interval, utc = names["interval"], names["utc"]
    timers = [name for name in table.names if split_unit(name)[0] == RUNNING_LAP_TIME]
    cells, clock = read_timed(replace(table, clock=interval), vocabulary, also=[utc, *timers])
    log = log_of("RaceCapture log", cells, clock, vocabulary, dict.fromkeys(timers, "lap_timer"))
    starts = cells.numbers(utc)[clock.rows] / 1000 - clock.time
    known = starts[starts > 0]
    return replace(
        log,
        columns=[column for column in log.columns if split_unit(column.name)[0] != LAST_LAP_TIME],
        recorded_at=from_unix(float(np.median(known))) if len(known) else None,
    )


# RaceChrono's CSV, versions 2 and 3.

LAP_NAMES = ("lap", "lapnumber")
MAX_STEP = 1.5  # seconds: a counter that changes over a pause says nothing of when the line was passed


def is_racechrono(table: TextTable) -> bool:
    return any("usingracechrono" in key("".join(row)) for row in table.preamble)


def read_racechrono(table: TextTable, vocabulary: Vocabulary) -> Log:
    counters = [name for name in table.names if key(name) in LAP_NAMES][:1]
    cells, clock = read_timed(table, vocabulary, also=counters)
    log = log_of("RaceChrono CSV", cells, clock, vocabulary)
    if not counters:
        return log
    # The counter is empty before the first timed lap and after the last, so those edges are crossings too.
    laps = np.nan_to_num(cells.numbers(counters[0])[clock.rows], nan=-1)
    crossed = (np.diff(laps) != 0) & (np.diff(clock.time) < MAX_STEP)
    changes = clock.time[1:][crossed]
    apart = np.diff(changes, prepend=-np.inf, append=np.inf) > MAX_STEP  # unlike the edges of one empty cell
    return replace(log, beacons=changes[apart[:-1] & apart[1:]].tolist())


# TrackAddict's CSV: lap times in comments, and GPS and OBD values held between flagged updates.

FLAGS = ("gpsupdate", "obdupdate", "gpsdelay")
FROM_GPS = ("latitude", "longitude", "speed")
_LAP = re.compile(r'"?# Lap (\d{1,4}): (\d\d):(\d\d):(\d\d[.,]\d+)')
_POINT = re.compile(r"(-?\d{1,2}\.\d+)[, ]+(-?\d{1,3}\.\d+)")


def is_trackaddict(table: TextTable) -> bool:
    return "gpsupdate" in map(key, table.names)


def read_trackaddict(table: TextTable, vocabulary: Vocabulary) -> Log:
    flagged = [name for name in table.names if key(name) in FLAGS]
    cells, clock = read_timed(table, vocabulary, also=flagged)
    flags = {key(name): np.nan_to_num(cells.numbers(name)[clock.rows]) for name in flagged}
    log = log_of("TrackAddict CSV", cells, clock, vocabulary)
    start, end = (_point(dict(log.header).get(label, "")) for label in ("Start Point", "End Point"))
    return replace(
        log,
        columns=[_fresh_samples(column, flags) for column in log.columns],
        beacons=[time - clock.origin for time in _crossings(table.data) if time > clock.origin],
        start_line=start or end,  # a circuit has only an end point
        finish_line=end if start not in (None, end) else None,
        vehicle=dict(log.header).get("Vehicle"),
    )


def _fresh_samples(column: Column, flags: dict[str, Array]) -> Column:
    """Keep only the rows of a GPS or OBD column that TrackAddict flags as updates, and undo the GPS delay."""
    if "*obd" in column.name.lower() and "obdupdate" in flags:
        fresh, time = flags["obdupdate"] != 0, column.time
    elif split_unit(column.name)[0] in FROM_GPS:
        fresh, time = flags["gpsupdate"] != 0, np.maximum(column.time - flags.get("gpsdelay", 0), 0)
    else:
        return column
    return replace(column, time=np.maximum.accumulate(time[fresh]), values=column.values[fresh])


def _crossings(data: bytes) -> list[float]:
    """Return the times of line crossings by summing the lap times in comments. Empty if any lap
    is missing.
    """
    laps = [match for match in map(_LAP.match, open_text(data)) if match]
    if [int(lap[1]) for lap in laps] != list(range(len(laps))):
        return []
    return list(
        accumulate(int(lap[2]) * 3600 + int(lap[3]) * 60 + float(lap[4].replace(",", ".")) for lap in laps)
    )


def _point(text: str) -> StartLine | None:
    found = _POINT.match(text)
    return place(float(found[1]), float(found[2])) if found else None


# Racelogic's .vbo, which RaceBox, RaceChrono and others also write: named sections, and then a table.

VBO_HEAD_LENGTH = 2**21  # [circuit details] may hold an outline of the circuit
STANDARD_UNITS = {"velocity": "km/h", "latacc": "g", "longacc": "g"}
DEGREES_PER_MINUTE = {"lat": 1 / 60, "long": -1 / 60, "lng": -1 / 60, "lon": -1 / 60}  # west is positive
DEGREES_PER_MINUTE |= {"latitude": 1 / 60, "longitude": -1 / 60}
MAX_LINE_OFFSET = 0.002  # degrees from the nearest fix, about 200 m
_SECTION = re.compile(r"^\[(header|column names)\]", re.IGNORECASE | re.MULTILINE)


def is_vbo(head: str) -> bool:
    return _SECTION.search(head, 0, 2**12) is not None


def read_vbo(data: bytes, vocabulary: Vocabulary) -> Log:
    sections, first_row = _sections(data)
    table = _vbo_table(data, sections, first_row, vocabulary)
    clock_name = next((name for name in table.names if key(name) == "time"), None)
    if clock_name is None:
        raise truncated("it names no column time")
    cells = read_cells(table, [clock_name, *wanted_columns(table, vocabulary)])
    digits = cells.numbers(clock_name)  # hhmmss.ss
    seconds = digits // 10_000 * 3600 + digits // 100 % 100 * 60 + digits % 100
    clock = clock_of(cells, clock_name, unwrap(seconds, DAY), "s")
    log = log_of("Racelogic .vbo", cells, clock, vocabulary)
    columns = [_in_degrees(column) for column in log.columns]
    start, finish = (_gate(kind, sections["laptiming"], columns) for kind in ("start", "finish"))
    return replace(
        log,
        columns=columns,
        start_line=start,
        finish_line=finish if start and finish != start else None,
        header=[said for line in sections["comments"] if (said := labelled_line(printable(line)))],
        recorded_at=_vbo_date(" ".join(sections[""]), clock.origin),
    )


def _sections(data: bytes) -> tuple[dict[str, list[str]], int]:
    """Return a .vbo's lines by section, up to the first row of data, and the line index of that row."""
    sections: dict[str, list[str]] = defaultdict(list)
    section = ""
    for number, line in enumerate(map(str.strip, open_text(data).read(VBO_HEAD_LENGTH).split("\n"))):
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1].lower()
        elif line or section == "channel units":
            sections[section].append(line)
            if section == "data":
                return sections, number
    raise truncated("it has no rows of data")


def _vbo_table(data: bytes, sections: dict[str, list[str]], start: int, vocabulary: Vocabulary) -> TextTable:
    header = sections["header"]
    names = " ".join(sections["column names"]).replace(",", " ").split() or header
    check_limit(len(names), MAX_COLUMNS, "columns")
    titles = header if len(header) == len(names) else [title for title in header if "velocity" in title][:1]
    listed = _listed_units(sections["channel units"], names, vocabulary)
    units = []
    for index, name in enumerate(names):
        title = titles[index] if titles is header else "".join(titles) * (key(name) == "velocity")
        units.append(
            split_unit(printable(title))[1]
            or STANDARD_UNITS.get(key(without_device(name)))
            or printable(listed[index])
        )
    delimiter = next((mark for mark in "\t " if mark in sections["data"][0]), ",")
    return TextTable(data, delimiter, [], unique_names(names), units, start)


def _listed_units(lines: list[str], names: list[str], vocabulary: Vocabulary) -> list[str]:
    """Return the unit of each column of a .vbo file, from the `lines` of its [channel units] section.

    A column with no unit gets "". The section leaves out the standard channels, which come first, so lines
    are matched to columns from the end. Trailing blank lines are ambiguous: one usually closes the section,
    and another number is assumed only if the units then suit their channels better.
    """
    blanks = next((count for count, line in enumerate(reversed(lines)) if line), 0)
    channels = [found[0] if (found := vocabulary.lookup(name)) else None for name in names]

    def matched(closing: int) -> list[str]:
        return ([""] * len(names) + lines[: len(lines) - closing])[-len(names) :]

    def fitting(units: list[str]) -> int:
        pairs = zip(channels, units, strict=True)
        known = [(vocabulary.terms[name].unit, unit) for name, unit in pairs if name and is_unit(unit)]
        return sum(1 if compatible(*pair) else -1 for pair in known)

    return max(map(matched, [min(blanks, 1), *range(min(blanks, len(names)) + 1)]), key=fitting)


def _in_degrees(column: Column) -> Column:
    factor = DEGREES_PER_MINUTE.get(key(column.name))
    return replace(column, unit="deg", values=column.values * factor) if factor else column


def _gate(kind: str, gates: list[str], columns: list[Column]) -> StartLine | None:
    """Return the midpoint of a .vbo's start or finish gate, or None if it is missing or far from the path.

    Writers disagree on whether latitude or longitude comes first, so both orders are tried.
    """
    gate = next((line for line in gates if line.lower().startswith(kind)), "")
    numbers = [float(number) for number in re.findall(r"[-+]?\d{1,6}\.\d+", gate[:200])[:4]]
    fixes = {
        DEGREES_PER_MINUTE[key(c.name)] > 0: c.values
        for c in columns[::-1]
        if key(c.name) in DEGREES_PER_MINUTE
    }
    if len(numbers) < 4 or len(fixes) < 2:
        return None
    middle = np.reshape(numbers, (2, 2)).mean(axis=0) / 60
    for north, west in (middle, middle[::-1]):
        near = np.hypot(fixes[True] - north, fixes[False] + west) < MAX_LINE_OFFSET
        if near.any():
            return place(north, -west)
    return None


def _vbo_date(opening: str, time_of_day: float) -> datetime | None:
    """Combine the day in "File created on 31/07/2026 @ 09:55" with the first row's time of day."""
    found = re.search(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}", opening)
    day = parse_date(found[0], day_first=True) if found else None
    return day + timedelta(seconds=time_of_day % DAY) if day else None


# DovesDataLogger's .dovex: a header that lists lap times, and then a table of GPS fixes.

FIRST_COLUMNS = ["timestamp", "sats", "hdop", "lat", "lng", "speed_mph"]  # the same in every version
LAP_TIMES = ("laps_ms", "lap_times_ms")
_DOVES_HEADER = re.compile(r'(?i)"?datetime"?([,;\t]).{0,200}best_lap_ms')
_UNIX_TIME = re.compile(r"\d{10}(\d{3}|[.,]\d+)?")
_MILLISECONDS = re.compile(r"[0-9]{4,8}")


def is_doves(head: str) -> bool:
    return _DOVES_HEADER.search(head, 0, 2**10) is not None


def read_doves(data: bytes, vocabulary: Vocabulary) -> Log:
    lines = head_lines(data)
    delimiter = next((found[1] for found in map(_DOVES_HEADER.match, lines.values()) if found), ",")
    rows = {at: split_line(line, delimiter) or [""] for at, line in lines.items()}
    start = next((at for at, row in rows.items() if any(map(_UNIX_TIME.fullmatch, row))), None)
    if start is None:
        raise truncated("it has no rows of samples")
    preamble = [row for at, row in rows.items() if at < start]
    names = next((row for row in preamble if FIRST_COLUMNS[0] in map(str.casefold, row)), FIRST_COLUMNS)
    table = TextTable(data, delimiter, preamble, unique_names(names), [""] * len(names), start, uneven=True)
    cells = next((below for row, below in pairwise(preamble) if row[0].casefold() in LAP_TIMES), [])
    lap_times = [int(cell) / 1000 for cell in cells if _MILLISECONDS.fullmatch(cell)]
    log = log_of("Doves .dovex", *read_timed(table, vocabulary), vocabulary)
    fixes = [column for column in log.columns if column.name.casefold() in ("lat", "lng")]
    beacons = (
        place_laps(lap_times, fixes[0].time, fixes[0].values, fixes[1].values) if len(fixes) == 2 else []
    )
    if lap_times and not beacons:
        log.notes.append("The header's lap times were not used: they cannot be placed on the path.")
    return replace(log, beacons=beacons, best_lap_time=min(lap_times, default=None))


MIN_LAPS = 3  # fewer fit almost anywhere
STEP = 0.02  # s
MAX_SEARCH_POINTS = 5_000_000
MAX_SCATTER = 3.0  # m along the track
MIN_SPEED = 2.0  # m/s


def place_laps(lap_times: list[float], time: Array, latitude: Array, longitude: Array) -> list[float]:
    """Find the times of line crossings from a list of lap times and a GPS path. Empty if none fit.

    It searches for the first crossing at which all the later ones fall at the same place on the track.
    """
    fixed = (np.abs(latitude) <= 90) & (np.abs(longitude) <= 180) & (latitude != 0)
    time, latitude, longitude = time[fixed], latitude[fixed], longitude[fixed]
    since_first = np.append(0, np.cumsum(lap_times))
    slack = np.ptp(time) - since_first[-1] if len(time) else 0
    if len(lap_times) < MIN_LAPS or slack <= 0:
        return []
    step = max(STEP, slack * len(since_first) / MAX_SEARCH_POINTS)
    moments = np.arange(time[0], time[0] + slack, step)[:, None] + since_first
    path = METRES_PER_DEGREE * (longitude * np.cos(np.radians(latitude[0])) + 1j * latitude)
    here, ahead, behind = (np.interp(moments + shift, time, path) for shift in (0, 0.5, -0.5))
    heading = (ahead - behind).mean(axis=1, keepdims=True)
    speed = np.maximum(np.abs(heading), 1e-9)
    # Lines differ sideways from lap to lap, so only the scatter along the track counts.
    scatter = (here * np.conj(heading) / speed).real.std(axis=1)
    scatter[speed[:, 0] < MIN_SPEED] = np.inf
    best = int((scatter / speed[:, 0]).argmin())
    return moments[best].tolist() if scatter[best] < MAX_SCATTER else []
