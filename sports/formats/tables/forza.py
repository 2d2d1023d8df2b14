"""Forza's "Data Out" packets, as recorders save them: a row a packet, with no units."""

from dataclasses import replace

import numpy as np

from sports.formats.errors import tally
from sports.formats.log import Log
from sports.formats.names import key
from sports.formats.tables import wide
from sports.formats.tables.clock import clock_of
from sports.formats.tables.table import Table
from sports.formats.vocabulary import Vocabulary

RACE_TIME = ("currentracetime", "curracetime")  # unlike the packets' own clock, it stands still in a pause
RACING = "israceon"
_SPELLINGS = {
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
FIELDS = {name: (channel, unit) for channel, (unit, names) in _SPELLINGS.items() for name in names.split()}
NOT_AS_NAMED = ("positiony", "steer", "fuel")  # height, a share of full lock, and a share of the tank
BREAK = 10.0  # seconds put where the race was rewound or restarted, so that no lap spans it


def matches(table: Table) -> bool:
    keys = set(map(key, table.names))
    return not keys.isdisjoint(RACE_TIME) and {"positionz", "speed"} <= keys


def read(table: Table, vocabulary: Vocabulary) -> Log:
    fields = {name: FIELDS[key(name)] for name in table.names if key(name) in FIELDS}
    race_time = next(name for name in table.names if key(name) in RACE_TIME)
    flags = [name for name in table.names if key(name) == RACING]
    table = replace(table, units=[fields.get(name, ("", ""))[1] for name in table.names])
    cells = wide.timed_cells(replace(table, clock=race_time), vocabulary, [race_time, *flags, *fields])
    seconds = cells.numbers(race_time).copy()
    if flags:
        seconds[cells.numbers(flags[0]) == 0] = np.nan  # in a menu every field is zero
    steps = np.diff(seconds[timed := np.isfinite(seconds)])
    seconds[timed] = np.append(0, np.cumsum(np.where(steps < 0, BREAK, steps)))[: timed.sum()]
    clock = clock_of(cells, race_time, seconds, "s")
    log = wide.log_of("Forza CSV", cells, clock, vocabulary, {name: f[0] for name, f in fields.items()})
    stated = vocabulary.options.columns.values()
    return replace(
        log,
        columns=[c for c in log.columns if key(c.name) not in NOT_AS_NAMED or c.name in stated],
        notes=log.notes + tally("Rewinds and restarts were read as gaps", int((steps < 0).sum())),
    )
