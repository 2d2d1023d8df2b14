"""iRacing's .ibt: pyirsdk reads the headers, and each channel is a strided view of the records."""

import re
import struct
from dataclasses import replace
from typing import Any

import numpy as np

from sports.formats.decoding import (
    MAX_COLUMNS,
    MAX_DOCUMENT_BYTES,
    MAX_ROWS,
    MAX_SAMPLES,
    check_limit,
    load_library,
    printable,
    truncated,
)
from sports.formats.log import Column, Log, from_unix, unique_names
from sports.formats.vocabulary import Vocabulary
from sports.spec import TIME
from sports.trial import Array, RecognisedColumn

FORMAT = "iRacing .ibt"
DISK_HEADER_AT = 112
HEADERS_END = 144
VARIABLE_BYTES = 144
TYPES = dict(enumerate(("u1", "u1", "<i4", "<u4", "<f4", "<f8")))
CLOCK = "SessionTime"
# From "dry" and "mostly dry", through two grades of "lightly wet", to "extremely wet".
WETNESS = dict(enumerate(("dry", "dry", "damp", "damp", "wet", "wet", "wet"), 1))
_UTF8 = re.compile(rb"Encoding: UTF-?8")
_OPENING = struct.Struct("<i4xi20xi")  # version, rows a second, buffers


def matches(data: bytes) -> bool:
    if len(data) < _OPENING.size:
        return False
    version, rate, buffers = _OPENING.unpack_from(data)
    return version in (1, 2) and 0 < rate <= 1000 and 0 < buffers <= 4


def read(data: bytes, vocabulary: Vocabulary) -> Log:
    if len(data) < HEADERS_END:
        raise truncated("it ends within its header")
    irsdk = load_library("irsdk", FORMAT)
    header, disk = irsdk.Header(data), irsdk.DiskSubHeader(data, DISK_HEADER_AT)
    variables = _variables(data, header)
    wanted = [name for name, variable in variables.items() if variable.count == 1 and vocabulary.wants(name)]
    records = _records(data, header, disk.session_record_count)
    check_limit(len(records) * len(wanted), MAX_SAMPLES, "samples in its channels")
    if CLOCK not in variables:
        raise truncated(f"it has no channel {CLOCK}")
    # The clock starts again when practice gives way to qualifying.
    steps = np.diff(_values(records, variables[CLOCK]))
    time = np.append(0, np.cumsum(np.where(steps >= 0, steps, 1 / header.tick_rate)))
    session = _session_text(
        data[header.session_info_offset : header.var_buf[0].buf_offset][:MAX_DOCUMENT_BYTES]
    )
    columns = (
        Column(name, _unit(variables[name]), time, _values(records, variables[name])) for name in wanted
    )
    return Log(
        FORMAT,
        [_in_words(column, session) for column in columns],
        list(variables),
        clock=RecognisedColumn(column=CLOCK, channel=TIME, unit="s"),
        recorded_at=from_unix(disk.session_start_date),
        vehicle=_vehicle(session),
    )


def _session_text(session: bytes) -> str:
    """Decode the session's YAML, which is Windows-1252 unless its first lines declare UTF-8."""
    return session.decode("utf-8" if _UTF8.search(session, 0, 2**10) else "cp1252", errors="replace")


def _variables(data: bytes, header: Any) -> dict[str, Any]:
    start, end = header.var_header_offset, header.var_header_offset + header.num_vars * VARIABLE_BYTES
    if not HEADERS_END <= start < end <= len(data):
        raise truncated("it ends within its list of channels")
    check_limit(header.num_vars, MAX_COLUMNS, "channels")
    irsdk = load_library("irsdk", FORMAT)
    variables = [irsdk.VarHeader(data, offset) for offset in range(start, end, VARIABLE_BYTES)]
    return dict(zip(unique_names(variable.name for variable in variables), variables, strict=True))


def _records(data: bytes, header: Any, stated: int) -> np.ndarray:
    start, size = header.var_buf[0].buf_offset, header.buf_len
    if size <= 0 or not HEADERS_END <= start <= len(data) - size:
        raise truncated("it holds no samples")
    count, rest = divmod(len(data) - start, size)
    # The count is written last, so it stays 0 when the simulator does not close the file.
    if count < stated or (stated <= 0 and rest):
        raise truncated(f"it stops part way, after {count:,} samples")
    count = stated if stated > 0 else count
    check_limit(count, MAX_ROWS, "rows")
    return np.frombuffer(data, np.uint8, count * size, start).reshape(count, size)


def _values(records: np.ndarray, variable: Any) -> Array:
    kind = np.dtype(TYPES.get(variable.type, "u1"))
    if variable.type not in TYPES or not 0 <= variable.offset <= records.shape[1] - kind.itemsize:
        raise truncated(f"the channel {printable(variable.name)} lies outside its records")
    cells = np.ascontiguousarray(records[:, variable.offset : variable.offset + kind.itemsize])
    return cells.view(kind)[:, 0].astype(np.float64)


def _unit(variable: Any) -> str:
    return "fraction" if variable.unit == "%" else printable(variable.unit)  # iRacing's percent is 0 to 1


def _in_words(column: Column, session: str) -> Column:
    """The surface and the tyres are numbered. The session's text names each car's own tyres."""
    tyres = re.findall(r'TireIndex: (\d{1,2})\s+TireCompoundType: "?(\w{1,20})', session)
    names = {"TrackWetness": WETNESS, "PlayerTireCompound": {int(number): name for number, name in tyres}}
    if (words := names.get(column.name)) is None:
        return column
    positions = np.full(len(column.values), np.nan)
    for position, number in enumerate(words):
        positions[column.values == number] = position
    return replace(column, values=positions, labels=list(words.values()))


def _vehicle(session: str) -> str | None:
    """Picked out by pattern: drivers' names are not escaped, so the text is often not valid YAML."""
    own = re.search(r"DriverCarIdx: (\d{1,3})\b", session)
    entry = own and re.search(rf"- CarIdx: {own[1]}\s+UserName:", session)
    car = entry and re.search(r"CarScreenName: (.*)", session[entry.end() :])
    return car[1] if car else None
