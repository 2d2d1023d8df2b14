"""RaceChrono's CSV, versions 2 and 3."""

from dataclasses import replace

import numpy as np

from sports.formats.log import Log
from sports.formats.names import key
from sports.formats.tables import wide
from sports.formats.tables.table import Table
from sports.formats.vocabulary import Vocabulary

LAP_NAMES = ("lap", "lapnumber")
MAX_STEP = 1.5  # seconds: a counter that changes over a pause says nothing of when the line was passed


def matches(table: Table) -> bool:
    return any("usingracechrono" in key("".join(row)) for row in table.preamble)


def read(table: Table, vocabulary: Vocabulary) -> Log:
    counters = [name for name in table.names if key(name) in LAP_NAMES][:1]
    cells, clock = wide.read_timed(table, vocabulary, also=counters)
    log = wide.log_of("RaceChrono CSV", cells, clock, vocabulary)
    if not counters:
        return log
    # The counter is empty before the first timed lap and after the last, so those edges are crossings too.
    laps = np.nan_to_num(cells.numbers(counters[0])[clock.rows], nan=-1)
    crossed = (np.diff(laps) != 0) & (np.diff(clock.time) < MAX_STEP)
    changes = clock.time[1:][crossed]
    apart = np.diff(changes, prepend=-np.inf, append=np.inf) > MAX_STEP  # unlike the edges of one empty cell
    return replace(log, beacons=changes[apart[:-1] & apart[1:]].tolist())
