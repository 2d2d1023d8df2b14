"""Reads DovesDataLogger's .dovex into a log.

The file has a small table about the outing, its lap times, padding, and then the samples. The lap times do
not say when the first lap began, so they are placed where they bring the car back to the same spot.
"""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from sports.formats.decoding import truncated
from sports.formats.log import Log, unique_names
from sports.formats.tables.plain import log_of, read_timed
from sports.formats.tables.table import Table, head_lines, split_line
from sports.formats.vocabulary import Vocabulary
from sports.trial import Array
from sports.units import METRES_PER_DEGREE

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
MAX_TRIALS = 5_000_000
MAX_SCATTER = 3.0  # m along the track
MIN_SPEED = 2.0  # m/s


def place_laps(lap_times: list[float], time: Array, latitude: Array, longitude: Array) -> list[float]:
    """The moments, so far apart, at which the car is at one place. Empty if there are no such moments."""
    fixed = (np.abs(latitude) <= 90) & (np.abs(longitude) <= 180) & (latitude != 0)
    time, latitude, longitude = time[fixed], latitude[fixed], longitude[fixed]
    since_first = np.append(0, np.cumsum(lap_times))
    slack = np.ptp(time) - since_first[-1] if len(time) else 0
    if len(lap_times) < MIN_LAPS or slack <= 0:
        return []
    step = max(STEP, slack * len(since_first) / MAX_TRIALS)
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
