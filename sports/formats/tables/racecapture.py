"""RaceCapture's .log: each channel at its own rate, under a heading like "Speed"|"MPH"|0|150|10."""

from dataclasses import replace

import numpy as np

from sports.formats.dates import from_unix
from sports.formats.log import Log
from sports.formats.names import split_unit
from sports.formats.tables import wide
from sports.formats.tables.table import Table
from sports.formats.vocabulary import Vocabulary

LAST_LAP_TIME, RUNNING_LAP_TIME = "laptime", "elapsedtime"


def matches(table: Table) -> bool:
    return {"interval", "utc"} <= {split_unit(name)[0] for name in table.names}


def read(table: Table, vocabulary: Vocabulary) -> Log:
    names = {split_unit(name)[0]: name for name in reversed(table.names)}
    # UTC is 0 until the first fix, and then steps back and forth.
    interval, utc = names["interval"], names["utc"]
    timers = [name for name in table.names if split_unit(name)[0] == RUNNING_LAP_TIME]
    cells, clock = wide.read_timed(replace(table, clock=interval), vocabulary, also=[utc, *timers])
    log = wide.log_of("RaceCapture log", cells, clock, vocabulary, dict.fromkeys(timers, "lap_timer"))
    starts = cells.numbers(utc)[clock.rows] / 1000 - clock.time
    known = starts[starts > 0]
    return replace(
        log,
        columns=[column for column in log.columns if split_unit(column.name)[0] != LAST_LAP_TIME],
        recorded_at=from_unix(float(np.median(known))) if len(known) else None,
    )
