"""Garage 61's CSV: one iRacing lap at 60 Hz, with no time column and no units."""

from dataclasses import replace

import numpy as np

from sports.formats.errors import truncated
from sports.formats.log import Log
from sports.formats.names import key
from sports.formats.tables import wide
from sports.formats.tables.cells import read_cells
from sports.formats.tables.clock import clock_at_rate, is_time
from sports.formats.tables.table import Table
from sports.formats.vocabulary import Vocabulary

RATE = 60.0
UNITS = {
    "speed": "m/s",
    "lapdistpct": "fraction",
    "throttle": "fraction",
    "brake": "fraction",
    "steeringwheelangle": "rad",
    "lataccel": "m/s^2",
    "longaccel": "m/s^2",
}
MIN_COVERED = 0.995  # of the lap


def matches(table: Table) -> bool:
    return {"speed", "lapdistpct"} <= set(map(key, table.names)) and not any(map(is_time, table.names))


def read(table: Table, vocabulary: Vocabulary) -> Log:
    table = replace(table, units=[UNITS.get(key(name), "") for name in table.names])
    progress = next(name for name in table.names if key(name) == "lapdistpct")
    cells = read_cells(table, [progress, *wide.wanted_columns(table, vocabulary)])
    clock = clock_at_rate(cells, RATE)
    fraction = cells.numbers(progress)
    covered = np.diff(np.unwrap(fraction[np.isfinite(fraction)], period=1)).sum()
    if not covered >= MIN_COVERED:
        raise truncated(f"a Garage 61 export is one whole lap, and this covers {covered:.0%} of one")
    log = wide.log_of("Garage 61 CSV", cells, clock, vocabulary)
    return replace(log, single_trial=bool(np.rint(covered) == 1))
