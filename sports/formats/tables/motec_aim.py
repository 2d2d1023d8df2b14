"""The CSV of MoTeC i2 and of AiM Race Studio 2 and 3, which share one layout of labelled rows."""

import re
from dataclasses import replace
from datetime import timedelta

import numpy as np

from sports.formats.dates import parse_date
from sports.formats.errors import truncated
from sports.formats.limits import MAX_SECONDS
from sports.formats.log import Log
from sports.formats.names import key
from sports.formats.tables import wide
from sports.formats.tables.cells import read_cells
from sports.formats.tables.clock import clock_at_rate, time_columns
from sports.formats.tables.table import Table
from sports.formats.vocabulary import Vocabulary

AIM = "AiM CSV"
FORMATS = {"moteccsvfile": "MoTeC CSV", "aimcsvfile": AIM}
SLACK = 1.5  # seconds between the last row and the header's duration, which AiM rounds
EDGE = 0.1  # seconds by which a lap's own marker may lie outside its rows
_WHOLE_LAPS = re.compile(r"laps? ?\d+(?P<several>\s*(-|,|to)\s*(lap ?)?\d+\b(?!:))?", re.IGNORECASE)


def matches(table: Table) -> bool:
    return key(table.value("Format")) in FORMATS


def read(table: Table, vocabulary: Vocabulary) -> Log:
    rate = _numbers(table.value("Sample Rate"))
    if not time_columns(table, vocabulary) and rate and "hz" in map(key, table.field("Sample Rate")):
        cells = read_cells(table, wide.wanted_columns(table, vocabulary))
        clock = clock_at_rate(cells, rate[0])
    else:
        cells, clock = wide.read_timed(table, vocabulary)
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
        beacons = [0.0, *between, end]
    elif name == AIM:
        beacons = between  # it lists the end of the export as a marker
    day, time = (table.value(f"Log {label}") or table.value(label) for label in ("Date", "Time"))
    date = parse_date(f"{day} {time}")
    return replace(
        wide.log_of(name, cells, clock, vocabulary),
        beacons=beacons,
        single_trial=bool(whole_laps and not whole_laps["several"] and not between),
        recorded_at=date + timedelta(seconds=start) if date and 0 <= start < MAX_SECONDS else date,
        vehicle=table.value("Vehicle"),
    )


def _beacons(table: Table, start: float, end: float) -> list[float]:
    """Markers count from the start of the outing or of the export, whichever puts more inside it."""
    markers = np.unique(_numbers(" ".join(table.field("Beacon Markers"))))
    readings = (times[(times > -EDGE) & (times < end + EDGE)] for times in (markers - start, markers))
    return sorted(max(readings, key=len).clip(0, end).tolist())


def _numbers(text: str) -> list[float]:
    mark = r"\." if "." in text else ","
    return [float(number.replace(",", ".")) for number in re.findall(rf"\d{{1,9}}(?:{mark}\d+)?", text)]


def _seconds(text: str) -> float:
    """From "194.983" or "0:03:14.983"."""
    return sum(part * 60.0**power for power, part in enumerate(_numbers(text)[:3][::-1]))
