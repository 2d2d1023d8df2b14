"""Interprets a table's cells as numbers, words and times.

`table` supplies the text of the wanted columns. The time column may hold seconds, Unix time, clock times or
timestamps, and becomes the clock that the readers in `plain` and `loggers` put their columns on.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property, lru_cache, reduce
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sports import InputError
from sports.formats.decoding import listing, open_text, printable, tally, truncated
from sports.formats.log import FRAMES, NO_UNIT, Vocabulary, from_unix, key, parse_date, split_unit
from sports.formats.tables.table import TextTable, parse_rows
from sports.signals import Array, Indexes, Mask, alternatives, compatible, convert, median
from sports.spec import TIME
from sports.trial import RecognisedColumn

MISSING = r"(?i)^(|-+|\?|-?nan(\(ind\))?|na|n/a|null|none|nat|[-+]?inf(inity)?|#.*)$"
TRUE, FALSE = r"(?i)^(true|on|yes)$", r"(?i)^(false|off|no)$"
MAX_LABELS = 100
MAX_BLIND_CAST = 5000  # rows
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# 1,234 may be a thousand or a fraction. 0,234 and 1,23 and 1.234,5 can only have a decimal comma.
DECIMAL = r"^[-+]?(0?|\d{{4,}}|.*{other}\d{{3}}){mark}\d|{mark}(\d{{1,2}}|\d{{4,}})([eE].*)?$"


@dataclass(frozen=True)
class TableCells:
    """The text of a table's wanted columns by name, with one row for each line and null for an empty cell."""

    table: TextTable
    text: dict[str, pa.ChunkedArray]
    converted: dict[str, Array] = field(default_factory=dict)  # columns already known to be plain numbers

    @cached_property
    def plain(self) -> dict[str, Array]:
        """The parsed values of the columns that hold only plain numbers, which need no cleaning."""
        others = {name: _cast(text) for name, text in self.text.items() if name not in self.converted}
        return self.converted | {name: values for name, values in others.items() if values is not None}

    def numbers(self, name: str) -> Array:
        text = self.text[name]
        grouping = "," if self._decimal_mark(name) == "." else "."
        if grouping == "," and name in self.plain:
            return self.plain[name]
        for pattern, replacement in (
            (TRUE, "1"),
            (FALSE, "0"),
            ("\N{MINUS SIGN}", "-"),
            (r"[ '\x{a0}\x{202f}\x{2019}](\d{3})", r"\1"),
            (r"\s*%$", ""),
        ):
            text = pc.replace_substring_regex(text, pattern, replacement)
        text = pc.replace_substring_regex(text, rf"\{grouping}(\d{{3}})\b", r"\1")
        if grouping == ".":
            text = pc.replace_substring(text, ",", ".")
        self.require(name, pc.match_substring_regex(text, NUMBER), "a number")
        return floats(text)

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers or booleans, as opposed to words or clock times."""
        return name in self.plain or holds(self.text[name], rf"^\PL?[.,]?\d[^:]*$|{TRUE}|{FALSE}")

    def words(self, name: str) -> tuple[Array, list[str]]:
        """Encode a column of words: return each row's index among the distinct words, and those words."""
        labels = pc.unique(self.text[name]).drop_null()[:MAX_LABELS]
        return floats(pc.index_in(self.text[name], labels)), list(map(printable, labels.to_pylist()))

    def only(self, rows: pa.ChunkedArray) -> "TableCells":
        """Return a copy in which the cells of all rows outside the mask are null."""
        return TableCells(
            self.table, {name: pc.if_else(rows, text, None) for name, text in self.text.items()}
        )

    def require(self, name: str, valid: pa.ChunkedArray, expected: str) -> None:
        if (row := pc.index(valid, False).as_py()) >= 0:
            raise InputError(
                f"Line {self.line(row)} has {printable(self.text[name][row].as_py(), 40)!r} in the column "
                f"{name!r}, which is not {expected}. Correct it or leave the cell empty."
            )

    def line(self, row: int) -> int:
        return self.table.start + row + 1

    def _decimal_mark(self, name: str) -> str:
        """Return a column's decimal mark, from its own values or else the other columns'.

        Raises InputError if a comma could be either a decimal mark or a thousands separator.
        """
        if not self._has_commas:
            return "."
        text = self.text[name]
        mark = (_certain_mark(text) or self._common_mark) if holds(text, "[.,]") else "."
        if mark is None and holds(text, ","):
            raise InputError(
                f"In the column {name!r} a comma may mark either decimals or thousands. "
                "Save the file with decimal points and no thousands separators."
            )
        return mark or "."

    @cached_property
    def _has_commas(self) -> bool:
        return any(holds(text, ",") for name, text in self.text.items() if name not in self.plain)

    @cached_property
    def _common_mark(self) -> str | None:
        marks = set(map(_certain_mark, self.text.values())) - {None}
        return marks.pop() if len(marks) == 1 else None


def _certain_mark(text: pa.ChunkedArray) -> str | None:
    for mark, other in (".,", ",."):
        if holds(text, DECIMAL.format(mark=re.escape(mark), other=re.escape(other))):
            return mark
    return None


def holds(text: pa.ChunkedArray, pattern: str) -> bool:
    return any(pc.any(pc.match_substring_regex(chunk, pattern)).as_py() for chunk in text.chunks)


def floats(values: pa.ChunkedArray) -> Array:
    return np.asarray(pc.cast(values, pa.float64(), safe=False).to_numpy(), dtype=np.float64)


def _cast(text: pa.Array | pa.ChunkedArray) -> Array | None:
    try:
        if len(text) > MAX_BLIND_CAST:
            pc.cast(text[:100], pa.float64())  # a cast that fails is slow, so words should fail early
        values = pc.cast(text, pa.float64())
    except pa.ArrowInvalid:
        return None
    numbers = np.asarray(values.to_numpy(zero_copy_only=False), dtype=np.float64)
    return numbers if np.count_nonzero(np.isfinite(numbers)) == len(text) - text.null_count else None


def _tidied(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.match_substring_regex(cells, MISSING), None, cells)


def read_cells(table: TextTable, names: list[str]) -> TableCells:
    names = list(dict.fromkeys(names))
    chunks: dict[str, list[pa.Array]] = {name: [] for name in names}
    for block in parse_rows(table, [table.names.index(name) for name in names]):
        for name, cells in zip(names, block, strict=True):
            chunks[name].append(cells)
    text = {name: pa.chunked_array(chunks.pop(name), pa.string()) for name in names}
    converted = {name: values for name in names if (values := _cast(text[name])) is not None}
    for name in text.keys() - converted.keys():
        text[name] = _tidied(text[name])
    return TableCells(table, text, converted)


TIME_NAMES = (
    "time sessiontime totaltime elapsedtime timeelapsed elapsed timestamp t seconds secs sec timems times "
    "millis datetime utctime timeutc utc gpstime unixtime epoch timeofday clock clocktime logtime runtime "
    "interval currentracetime curracetime racetime timestampms zeit tiempo temps tempo date laptime "
    "currentlaptime"
)
DATE_NAMES = ("date", "utcdate", "dateutc", "gpsdate", "logdate", "sessiondate", "datum", "fecha")
FRAME_NAMES = "frame frames framenumber framenum frameno frameid frameidx frameindex fnum"
_RANKS = {name: rank for rank, name in enumerate(TIME_NAMES.split())}
STAMP = (
    r"^(?:(?P<date>\d+[-/.]\d+[-/.]\d+|\d+[- ]\pL+[- ]\d+)[Tt ,]+|(?P<days>\d+) days?,? )?"
    r"(?:(?P<h>\d+):)?(?P<m>\d+):(?P<s>\d+(?:[.,]\d+)?)\s*(?P<half>[AaPp][Mm])?\s*(?:[Zz]|UTC|[-+][\d:]+)?$"
)
HOUR, DAY = 3600, 86_400
MAX_JITTER = 0.5  # seconds by which a logger may write a row late
MAX_JITTER_SHARE = 0.05
FINER = 1.5  # times as many different values, for which a later column is preferred


@dataclass(frozen=True)
class TableClock:
    """The time of each of a table's rows."""

    column: RecognisedColumn | None
    rows: Indexes  # those that have a time, in time order
    time: Array  # of those rows, in seconds from the first
    origin: float = 0.0  # the first row's time as the file gives it, in seconds
    recorded_at: datetime | None = None
    notes: Sequence[str] = ()
    rewinds: Sequence[float] = ()  # when a game's clock was set back; `time` runs on there


def is_time(name: str) -> bool:
    return _rank(name) < len(_RANKS)


def is_frame(name: str) -> bool:
    return key(name) in FRAME_NAMES.split()


def clock_columns(table: TextTable, vocabulary: Vocabulary) -> list[str]:
    """Return the columns that `read_clock` needs. Raises InputError if nothing gives the table a time."""
    times = time_columns(table, vocabulary)
    if vocabulary.options.rate:
        return [*times, *filter(is_frame, table.names)]
    if not times:
        raise InputError(
            f"No time column was found among: {listing(table.names)}. "
            "State which column holds time, or state how many samples there are a second with rate=HZ."
        )
    return times


def time_columns(table: TextTable, vocabulary: Vocabulary) -> list[str]:
    """Return the names of the columns that may hold the time, the most likely first."""
    if TIME in vocabulary.options.columns:
        return [name for name in table.names if vocabulary.is_stated(TIME, name)]
    if table.clock:
        return [table.clock]
    return sorted(
        (name for name in table.names if is_time(name) and not vocabulary.declares(name)), key=_rank
    )


def read_clock(cells: TableCells, vocabulary: Vocabulary, ordered: bool = True) -> TableClock:
    """Return the time of each of a table's rows.

    The times come from the time column. If that is missing, faulty or too coarse, and the caller stated a
    sample rate, they are computed from that rate instead.
    """
    if (rate := vocabulary.options.rate) is None:
        return _stated_clock(cells, vocabulary, ordered)
    with suppress(InputError):
        clock = _stated_clock(cells, vocabulary, ordered) if time_columns(cells.table, vocabulary) else None
        if clock and (not ordered or (np.diff(clock.time) == 0).mean() <= MAX_JITTER_SHARE):
            return clock
    if frame := next(filter(is_frame, cells.text), None):
        return clock_of(cells, frame, cells.numbers(frame) / rate, FRAMES, ordered)
    if not ordered:
        raise InputError("A long table needs a column of times or of frame numbers. Export it with one.")
    # A row of empty cells is a sample that was lost, and takes its time. A blank line is no sample.
    rows = clock_at_rate(cells, rate).rows
    lines = islice(open_text(cells.table.data), cells.table.start, None)
    samples = np.cumsum([line.strip()[:1] not in ("", "#") or line[0] == "\t" for line in lines])[rows]
    return TableClock(
        RecognisedColumn(column="row", channel=TIME, unit=FRAMES), rows, (samples - samples[0]) / rate
    )


def _stated_clock(cells: TableCells, vocabulary: Vocabulary, ordered: bool) -> TableClock:
    """Return the rows' times from the best valid time column, with a start date if any column gives one."""
    clocks, faults = [], []
    for name in time_columns(cells.table, vocabulary):
        try:
            clocks.append(_clock(cells, name, vocabulary, ordered))
        except InputError as fault:
            faults.append(fault)
    if not clocks:
        raise faults[0]
    clocks.sort(key=lambda clock: bool(clock.rewinds))
    moments = [np.count_nonzero(np.diff(clock.time)) for clock in clocks]
    best = next(clock for clock, count in zip(clocks, moments, strict=True) if count * FINER >= max(moments))
    stamped = next((clock.recorded_at for clock in clocks if clock.recorded_at), None)
    recorded_at, notes = (stamped, []) if stamped else _separate_date(cells, clocks)
    notes += best.notes
    untimed = _filled(cells)
    untimed[best.rows] = False
    if len(lines := np.flatnonzero(untimed)):
        notes.append(f"Rows without a time were left out: {len(lines):,}, from line {cells.line(lines[0])}.")
    return replace(best, recorded_at=recorded_at, notes=notes)


def date_columns(table: TextTable) -> list[str]:
    return [name for name in table.names if split_unit(name)[0] in DATE_NAMES]


def _separate_date(cells: TableCells, clocks: list[TableClock]) -> tuple[datetime | None, list[str]]:
    """Return when the recording began, from a column of dates and one of times of day, and notes on that."""
    columns = (cells.text[name].drop_null() for name in date_columns(cells.table) if name in cells.text)
    text = next((column[0].as_py() for column in columns if len(column)), None)
    if text is None:
        return None, []
    # Six bare digits could be in any order.
    day = None if text.isdecimal() and len(text) != 8 else parse_date(text)
    if day is None:
        return None, [f"The date {printable(text, 40)!r} is unclear, and was not used. State recorded_at."]
    for clock in clocks:
        if clock.column and clock.origin >= 1 and holds(cells.text[clock.column.column], ":.*:"):
            midnight = day.replace(hour=0, minute=0, second=0, microsecond=0)
            return midnight + timedelta(seconds=clock.origin % DAY), []
    return day, [] if ":" in text else [
        "The file gives a date but no time of day, so it is dated at midnight."
    ]


def _filled(cells: TableCells) -> Mask:
    plain = (np.isfinite(values) for values in cells.plain.values())
    other = (pc.is_valid(text).to_numpy() for name, text in cells.text.items() if name not in cells.plain)
    return np.array(reduce(np.logical_or, chain(plain, other)))


def clock_at_rate(cells: TableCells, rate: float) -> TableClock:
    """Return a clock for a table with no time column, taking each non-blank row as the next sample."""
    rows = np.flatnonzero(_filled(cells) if cells.text else [])
    if len(rows) < 2 or rate <= 0:
        raise truncated("it holds no samples")
    return TableClock(None, rows, np.arange(len(rows)) / rate)


def clock_of(cells: TableCells, name: str, seconds: Array, unit: str, ordered: bool = True) -> TableClock:
    rows = np.flatnonzero(np.isfinite(seconds))
    seconds = seconds[rows]
    if len(rows) < 2 or np.ptp(seconds) == 0:
        raise InputError(f"The column {name!r} holds fewer than two times. Send a whole trial.")
    lag = np.maximum.accumulate(seconds) - seconds
    allowed = MAX_JITTER if (lag > 0).mean() <= MAX_JITTER_SHARE else 0
    if ordered and lag.max() > allowed:
        raise InputError(
            f"Time runs backwards at line {cells.line(int(rows[np.argmax(lag > allowed)]))}, in the column "
            f"{name!r}. Put the rows in time order, with one outing a file and a time that never restarts."
        )
    order = np.argsort(seconds, kind="stable")
    origin = float(seconds[order[0]])
    column = RecognisedColumn(column=name, channel=TIME, unit=unit)
    notes = tally("Rows out of time order were put in order", int((lag > 0).sum())) if ordered else []
    # Rounded, because a float holds Unix time only to a quarter of a microsecond.
    return TableClock(
        column, rows[order], np.round(seconds[order] - origin, 6), origin, from_unix(origin), notes
    )


def game_clock(cells: TableCells, name: str, seconds: Array, unit: str) -> TableClock:
    """Return a clock from a game's time column, with each backward step (a rewind) set to the median step."""
    timed = np.flatnonzero(np.isfinite(seconds))
    steps = np.diff(seconds[timed])
    if not (back := steps < 0).any() or not (steps > 0).any():
        return clock_of(cells, name, seconds, unit)
    seconds = seconds.copy()
    seconds[timed[1:]] += np.cumsum(np.where(back, np.median(steps[steps > 0]) - steps, 0))
    clock = clock_of(cells, name, seconds, unit)
    return replace(clock, rewinds=clock.time[1:][back].tolist())


def _is_rewound(seconds: Array) -> bool:
    """Whether a time column occasionally steps back, as it does when a player rewinds a game.

    It is False if the time ever returns to its start, which shows that several files were joined.
    """
    seconds = seconds[np.isfinite(seconds)]
    late = np.maximum.accumulate(seconds) - seconds > MAX_JITTER
    seldom = np.count_nonzero(np.diff(seconds) < 0) <= MAX_JITTER_SHARE * len(seconds)
    return bool(late.any() and seldom and seconds[late].min() > seconds[0] + 2 * MAX_JITTER)


def unwrap(seconds: Array, period: float) -> Array:
    """Add `period` to the times after each wrap-around, such as midnight, so that they keep rising."""
    known = np.isfinite(seconds)
    seconds = seconds.copy()
    seconds[known] += period * np.cumsum(np.diff(seconds[known], prepend=0) < -0.9 * period)
    return seconds


@lru_cache(maxsize=1024)
def _rank(name: str) -> int:
    return _RANKS.get(split_unit(name)[0], _RANKS.get(key(name), len(_RANKS)))


def _clock(cells: TableCells, name: str, vocabulary: Vocabulary, ordered: bool) -> TableClock:
    if name not in cells.plain and holds(cells.text[name], ":"):
        seconds, unit = _stamps(cells, name), "s"
    else:
        numbers = cells.numbers(name)
        unit = _unit(cells.table, name, numbers[np.isfinite(numbers)], vocabulary)
        seconds = convert(numbers, unit, "s")
    if ordered and vocabulary.allows_rewinds and _is_rewound(seconds):
        return game_clock(cells, name, seconds, unit)
    return clock_of(cells, name, seconds, unit, ordered)


def _unit(table: TextTable, name: str, moments: Array, vocabulary: Vocabulary) -> str:
    if stated := vocabulary.stated_unit(TIME, name):
        return stated
    places = (table.units[table.names.index(name)], split_unit(name)[1])
    written = next((unit for unit in places if unit.casefold() not in NO_UNIT), "")
    for unit in (written, key(name), key(name).removeprefix(TIME)):
        if compatible(unit, "s"):
            return unit
    if len(moments := np.unique(moments)) < 2:
        return "s"
    for unit in ("s", "ms", "us", "ns"):
        if from_unix(convert(moments[:1], unit, "s")[0]):
            return unit
    if not written and vocabulary.is_in_seconds(median(np.diff(moments))):
        return "s"
    cause = (
        f"has the unknown unit {written!r}" if written else "states no unit, and its values do not settle it"
    )
    raise InputError(f"The column {name!r} {cause}. State the unit of time: {alternatives('s')}.")


def _stamps(cells: TableCells, name: str) -> Array:
    """Parse timestamps into Unix time if the date is unambiguous, or else into seconds since the first
    midnight.
    """
    text = cells.text[name]
    with suppress(pa.ArrowInvalid):
        return floats(pc.cast(pc.cast(text, pa.timestamp("ns", "UTC")), pa.int64())) / 1e9
    cells.require(name, pc.match_substring_regex(text, STAMP), "a time")
    parts = pc.extract_regex(text, STAMP)

    def number(part: str) -> Array:
        return floats(pc.utf8_lpad(pc.replace_substring(pc.struct_field(parts, part), ",", "."), 1, "0"))

    hours, half = number("h"), pc.utf8_lower(pc.struct_field(parts, "half"))
    if holds(half, "m"):
        hours = hours % 12 + 12 * floats(pc.equal(half, "pm"))
    seconds = number("days") * DAY + hours * HOUR + number("m") * 60 + number("s")
    dates = pc.struct_field(parts, "date")
    with suppress(pa.ArrowInvalid):
        return seconds + floats(pc.cast(pc.cast(dates, pa.timestamp("s")), pa.int64()))
    first = parse_date(dates.drop_null()[0].as_py())
    # A spreadsheet shows 59:59.9 and then 00:00.0 on the hour.
    return unwrap(seconds, DAY if holds(text, ":.*:") else HOUR) + (first.timestamp() if first else 0)
