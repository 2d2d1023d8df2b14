"""TrackAddict's CSV: lap times in comments, and GPS and OBD values held between flagged updates."""

import re
from dataclasses import replace
from itertools import accumulate

import numpy as np

from sports.formats.log import Column, Log, place
from sports.formats.names import key, split_unit
from sports.formats.tables import wide
from sports.formats.tables.table import Table
from sports.formats.text import open_text
from sports.formats.vocabulary import Vocabulary
from sports.layout import StartLine
from sports.trial import Array

FLAGS = ("gpsupdate", "obdupdate", "gpsdelay")
FROM_GPS = ("latitude", "longitude", "speed")
_LAP = re.compile(r'"?# Lap (\d{1,4}): (\d\d):(\d\d):(\d\d[.,]\d+)')
_POINT = re.compile(r"(-?\d{1,2}\.\d+)[, ]+(-?\d{1,3}\.\d+)")


def matches(table: Table) -> bool:
    return "gpsupdate" in map(key, table.names)


def read(table: Table, vocabulary: Vocabulary) -> Log:
    flagged = [name for name in table.names if key(name) in FLAGS]
    cells, clock = wide.read_timed(table, vocabulary, also=flagged)
    flags = {key(name): np.nan_to_num(cells.numbers(name)[clock.rows]) for name in flagged}
    log = wide.log_of("TrackAddict CSV", cells, clock, vocabulary)
    start, end = (_point(dict(log.header).get(label, "")) for label in ("Start Point", "End Point"))
    return replace(
        log,
        columns=[_updates(column, flags) for column in log.columns],
        beacons=[time - clock.origin for time in _crossings(table.data) if time > clock.origin],
        start_line=start or end,  # a circuit has only an end point
        finish_line=end if start not in (None, end) else None,
        vehicle=dict(log.header).get("Vehicle"),
    )


def _updates(column: Column, flags: dict[str, Array]) -> Column:
    if "*obd" in column.name.lower() and "obdupdate" in flags:
        fresh, time = flags["obdupdate"] != 0, column.time
    elif split_unit(column.name)[0] in FROM_GPS:
        fresh, time = flags["gpsupdate"] != 0, np.maximum(column.time - flags.get("gpsdelay", 0), 0)
    else:
        return column
    return replace(column, time=np.maximum.accumulate(time[fresh]), values=column.values[fresh])


def _crossings(data: bytes) -> list[float]:
    """Lap 0 runs from the start of the recording, so the times add up only if none is missing."""
    laps = [match for match in map(_LAP.match, open_text(data)) if match]
    if [int(lap[1]) for lap in laps] != list(range(len(laps))):
        return []
    return list(
        accumulate(int(lap[2]) * 3600 + int(lap[3]) * 60 + float(lap[4].replace(",", ".")) for lap in laps)
    )


def _point(text: str) -> StartLine | None:
    found = _POINT.match(text)
    return place(float(found[1]), float(found[2])) if found else None
