"""DovesDataLogger's .dovex: a small table about the outing, its lap times, padding, then the samples."""

import re
from dataclasses import replace
from itertools import pairwise

from sports.formats.errors import truncated
from sports.formats.log import Log, unique_names
from sports.formats.stated_laps import place_laps
from sports.formats.tables import wide
from sports.formats.tables.table import Table, head_lines, split_line
from sports.formats.vocabulary import Vocabulary

FIRST_COLUMNS = ["timestamp", "sats", "hdop", "lat", "lng", "speed_mph"]  # the same in every version
LAP_TIMES = ("laps_ms", "lap_times_ms")
_OPENING = re.compile(r'(?i)"?datetime"?([,;\t]).{0,200}best_lap_ms')
_UNIX_TIME = re.compile(r"\d{10}(\d{3}|[.,]\d+)?")
_MILLISECONDS = re.compile(r"[0-9]{4,8}")


def matches(head: str) -> bool:
    return _OPENING.search(head, 0, 2**10) is not None


def read(data: bytes, vocabulary: Vocabulary) -> Log:
    lines = head_lines(data)
    delimiter = next((found[1] for found in map(_OPENING.match, lines.values()) if found), ",")
    rows = {at: split_line(line, delimiter) or [""] for at, line in lines.items()}
    start = next((at for at, row in rows.items() if any(map(_UNIX_TIME.fullmatch, row))), None)
    if start is None:
        raise truncated("it has no rows of samples")
    preamble = [row for at, row in rows.items() if at < start]
    names = next((row for row in preamble if FIRST_COLUMNS[0] in map(str.casefold, row)), FIRST_COLUMNS)
    table = Table(data, delimiter, preamble, unique_names(names), [""] * len(names), start, uneven=True)
    cells = next((below for row, below in pairwise(preamble) if row[0].casefold() in LAP_TIMES), [])
    lap_times = [int(cell) / 1000 for cell in cells if _MILLISECONDS.fullmatch(cell)]
    log = wide.log_of("Doves .dovex", *wide.read_timed(table, vocabulary), vocabulary)
    fixes = [column for column in log.columns if column.name.casefold() in ("lat", "lng")]
    beacons = (
        place_laps(lap_times, fixes[0].time, fixes[0].values, fixes[1].values) if len(fixes) == 2 else []
    )
    if lap_times and not beacons:
        log.notes.append("The header's lap times were not used: they cannot be placed on the path.")
    return replace(log, beacons=beacons, best_lap_time=min(lap_times, default=None))
