"""Reads the binary files of racing loggers into logs: MoTeC .ld and .ldx, AiM .xrk and iRacing .ibt.

Each format has a function that recognises it and one that reads it. The module `reading` chooses among them.
"""

import re
import struct
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from sports import InputError
from sports.formats.decoding import (
    MAX_COLUMNS,
    MAX_DOCUMENT_BYTES,
    MAX_ROWS,
    MAX_SAMPLES,
    check_limit,
    checked_xml,
    load_library,
    printable,
    tally,
    truncated,
)
from sports.formats.isolation import run_isolated
from sports.formats.log import Column, Log, Vocabulary, from_unix, key, parse_date, unique_names
from sports.signals import Array, is_unit
from sports.spec import TIME
from sports.trial import RecognisedColumn

# MoTeC's .ld, as its loggers and simulators' plug-ins write it: a linked list of channels.

LD_FORMAT = "MoTeC .ld"
LD_MAGIC = b"\x40\x00\x00\x00"
_LD_HEADER = struct.Struct("<8xI8xI70x16s16x16s80x64s")  # first channel, lap summary, date, time, vehicle
_LAP_SUMMARY = struct.Struct("<12xI")  # milliseconds of the best lap
_CHANNEL = struct.Struct("<4xIII2xHHHhhhh32s8s12s")
INTEGER_KINDS, FLOAT_KINDS = (0, 3, 5, 6), (7, 8)
MIN_LAP_TIME = 10.0
BEACON_NAMES = ("beacon", "beaconinternal", "lapbeacon")
# A logger writes a crossing as a negative sample, data words, then the beacon's kind.
DATA_WORD = 2**14
LINE_KINDS = (2, 100)


class _Channel(NamedTuple):
    following: int
    start: int
    samples: int
    kind: int
    size: int
    rate: int
    shift: int
    multiplier: int
    divisor: int
    decimals: int
    name: bytes
    short_name: bytes
    unit: bytes


def is_ld(data: bytes) -> bool:
    return data.startswith(LD_MAGIC)


def read_ld(data: bytes, vocabulary: Vocabulary) -> Log:
    if len(data) < _LD_HEADER.size:
        raise truncated("it ends within its header")
    first, summary, date, time, vehicle = _LD_HEADER.unpack_from(data)
    listed = _ld_channels(data, first)
    channels = dict(zip(unique_names(_text(channel.name) for channel in listed), listed, strict=True))
    wanted = [name for name in channels if vocabulary.wants(name) or key(name) in BEACON_NAMES]
    check_limit(sum(channels[name].samples for name in wanted), MAX_SAMPLES, "samples in its channels")
    columns = [_ld_column(data, name, channels[name]) for name in wanted if _is_numeric(channels[name])]
    return Log(
        LD_FORMAT,
        columns,
        list(channels),
        beacons=max((_ld_beacons(c) for c in columns if key(c.name) in BEACON_NAMES), key=len, default=[]),
        best_lap_time=_best_lap_time(data, summary, max((c.time[-1] for c in columns), default=0)),
        recorded_at=parse_date(f"{_text(date)} {_text(time)}", day_first=True),
        vehicle=_text(vehicle),
    )


def _ld_channels(data: bytes, address: int) -> list[_Channel]:
    channels: dict[int, _Channel] = {}
    while address:
        if address in channels or address + _CHANNEL.size > len(data):
            raise truncated("its list of channels is broken")
        channel = channels[address] = _Channel(*_CHANNEL.unpack_from(data, address))
        if channel.samples and channel.start + channel.samples * channel.size > len(data):
            raise truncated(f"it ends within the channel {_text(channel.name)}")
        check_limit(len(channels), MAX_COLUMNS, "channels")
        address = channel.following
    return list(channels.values())


def _best_lap_time(data: bytes, address: int, duration: float) -> float | None:
    if not 0 < address <= len(data) - _LAP_SUMMARY.size:
        return None
    seconds: float = _LAP_SUMMARY.unpack_from(data, address)[0] / 1000
    return seconds if MIN_LAP_TIME < seconds <= duration else None


def _is_numeric(channel: _Channel) -> bool:
    known = channel.kind in INTEGER_KINDS + FLOAT_KINDS and channel.size in (2, 4, 8)
    return known and channel.samples > 0 and channel.rate > 0


def _ld_column(data: bytes, name: str, channel: _Channel) -> Column:
    kind = f"<{'f' if channel.kind in FLOAT_KINDS else 'i'}{channel.size}"
    raw = np.frombuffer(data, kind, channel.samples, channel.start).astype(np.float64)
    scaled = raw / (channel.divisor or 1) / np.power(10.0, channel.decimals)
    unit, short_name = _text(channel.unit).replace("angle%", "%"), _text(channel.short_name)
    if not unit and is_unit(short_name):
        unit = short_name  # where Assetto Corsa Competizione puts it
    time = np.arange(channel.samples) / channel.rate
    return Column(name, unit, time, (scaled + channel.shift) * (channel.multiplier or 1))


def _ld_beacons(column: Column) -> list[float]:
    """Return the times of line crossings from a beacon channel, which is a 0/1 flag or MoTeC's
    coded words.
    """
    time, values = column.time, column.values
    if np.isin(values, (0, 1)).all():
        return sorted(time[1:][np.diff(values) > 0].tolist())
    plain = np.flatnonzero((values >= 0) & (values < DATA_WORD))
    first, kind = plain[:-1][np.diff(plain) > 2] + 1, plain[1:][np.diff(plain) > 2]
    at_line = (values[first] < 0) & (values[kind - 1] >= DATA_WORD) & np.isin(values[kind], LINE_KINDS)
    # The last word holds, in 14 signed bits, the milliseconds from a second before the negative sample.
    milliseconds = (values[kind - 1] + DATA_WORD / 2) % DATA_WORD - DATA_WORD / 2
    return sorted((time[first] - 1 + milliseconds / 1000)[at_line].tolist())


def _text(field: bytes) -> str:
    return printable(field.partition(b"\0")[0].decode("cp1252", errors="replace"))


# MoTeC's .ldx, the XML beside an .ld. It holds the beacons that the .ld itself often lacks.

LDX_ROOT = "<LDXFile"
OVERHANG = 0.5  # seconds past the last sample, since a simulator closes the file on the line
_LAP_TIME = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}(?:[.,]\d+)?)")


def with_sidecar(log: Log, text: str) -> Log:
    """Return the log with the beacons, best lap time and header details of its .ldx file.

    The .ldx's beacons replace the log's own, because MoTeC i2 saves a user's corrections there.
    """
    root = _parse_ldx(text)
    end = max((column.time[-1] for column in log.columns if len(column.time)), default=0.0)
    try:
        stated = {
            float(marker.attrib["Time"].replace(",", ".")) / 1e6
            for marker in root.iter("Marker")
            if marker.get("ClassName", "BCN") == "BCN"
        }
    except (KeyError, ValueError):
        raise InputError(
            "A beacon in the .ldx has no time. Send it as it was saved, or leave it out."
        ) from None
    beacons = sorted(time for time in stated if 0 <= time <= end + OVERHANG)
    notes = tally(
        "Beacons in the .ldx that lie outside the recording were left out", len(stated) - len(beacons)
    )
    details = {entry.get("Id"): entry.get("Value", "") for entry in root.iterfind(".//Details/*")}
    best = _LAP_TIME.fullmatch(details.get("Fastest Time", ""))
    seconds = 60 * int(best[1] or 0) + float(best[2].replace(",", ".")) if best else 0
    return replace(
        log,
        beacons=beacons or log.beacons,
        best_lap_time=seconds if 0 < seconds <= end else log.best_lap_time,
        header=[
            *log.header,
            *((printable(label), printable(v)) for label, v in details.items() if label and v),
        ],
        notes=log.notes + notes,
    )


def _parse_ldx(text: str) -> ElementTree.Element:
    text = checked_xml(text)
    if LDX_ROOT not in text:
        raise InputError(
            "The file sent beside the recording is not a MoTeC .ldx. Send that, or leave it out."
        )
    try:
        return ElementTree.fromstring(text[text.index(LDX_ROOT) :])
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(
            f"The .ldx is truncated or damaged: {printable(str(error))}. Copy it again, or leave it out."
        ) from None


# AiM's .xrk, decoded by libxrk in a separate process.

MESSAGE_ENDS = (b")", b">")
XRK_TIMEOUT = 30.0  # seconds, and one more for each megabyte
END_OF_FILE = 1.0  # seconds from the last sample within which a lap ends by switching off, not at the line


def is_xrk(data: bytes) -> bool:
    return data.startswith(b"<hCNF")


def read_xrk(data: bytes, vocabulary: Vocabulary) -> Log:
    if not data.rstrip(b"\x00\xff").endswith(MESSAGE_ENDS):
        raise truncated("its last message stops part way")
    return run_isolated(partial(_decode_xrk, vocabulary=vocabulary), data, XRK_TIMEOUT + len(data) / 1e6)


def _decode_xrk(data: bytes, vocabulary: Vocabulary) -> Log:
    libxrk = load_library("libxrk", "AiM .xrk")
    outing = libxrk.aim_xrk(data)
    check_limit(len(outing.channels), MAX_COLUMNS, "channels")
    names = unique_names(outing.channels)
    columns = []
    for name, table in zip(names, outing.channels.values(), strict=True):
        if vocabulary.wants(name) and table.num_rows:
            time, values = (np.asarray(column.to_numpy(), dtype=np.float64) for column in table.columns)
            unit = printable(libxrk.ChannelMetadata.from_channel_table(table).units)
            order = np.argsort(time, kind="stable")
            columns.append(Column(name, unit, time[order] / 1000, values[order]))
    check_limit(sum(len(column.time) for column in columns), MAX_SAMPLES, "samples in its channels")
    end = max((column.time[-1] for column in columns), default=0)
    crossings = outing.laps["end_time"].to_pylist()
    if b"<hLAP" not in data:
        # Laps that libxrk found by GPS begin at the line. The logger's own begin with the out-lap.
        crossings = outing.laps["start_time"].to_pylist()
    details = outing.metadata
    return Log(
        "AiM .xrk",
        columns,
        names,
        beacons=sorted(time / 1000 for time in crossings if 0 < time / 1000 < end - END_OF_FILE),
        recorded_at=parse_date(
            f"{details.get('Log Date', '')} {details.get('Log Time', '')}", day_first=False
        ),
        vehicle=details.get("Vehicle"),
    )


# iRacing's .ibt. pyirsdk reads the headers, and each channel is a strided view of the records.

IBT_FORMAT = "iRacing .ibt"
DISK_HEADER_AT = 112
HEADERS_END = 144
VARIABLE_BYTES = 144
IBT_TYPES = dict(enumerate(("u1", "u1", "<i4", "<u4", "<f4", "<f8")))
IBT_CLOCK = "SessionTime"
# From "dry" and "mostly dry", through two grades of "lightly wet", to "extremely wet".
WETNESS = dict(enumerate(("dry", "dry", "damp", "damp", "wet", "wet", "wet"), 1))
_UTF8 = re.compile(rb"Encoding: UTF-?8")
_IBT_HEADER = struct.Struct("<i4xi20xi")  # version, rows a second, buffers


def is_ibt(data: bytes) -> bool:
    if len(data) < _IBT_HEADER.size:
        return False
    version, rate, buffers = _IBT_HEADER.unpack_from(data)
    return version in (1, 2) and 0 < rate <= 1000 and 0 < buffers <= 4


def read_ibt(data: bytes, vocabulary: Vocabulary) -> Log:
    if len(data) < HEADERS_END:
        raise truncated("it ends within its header")
    irsdk = load_library("irsdk", IBT_FORMAT)
    header, disk = irsdk.Header(data), irsdk.DiskSubHeader(data, DISK_HEADER_AT)
    variables = _variables(data, header)
    wanted = [name for name, variable in variables.items() if variable.count == 1 and vocabulary.wants(name)]
    records = _records(data, header, disk.session_record_count)
    check_limit(len(records) * len(wanted), MAX_SAMPLES, "samples in its channels")
    if IBT_CLOCK not in variables:
        raise truncated(f"it has no channel {IBT_CLOCK}")
    # The clock starts again when practice gives way to qualifying.
    steps = np.diff(_values(records, variables[IBT_CLOCK]))
    time = np.append(0, np.cumsum(np.where(steps >= 0, steps, 1 / header.tick_rate)))
    session = _session_text(
        data[header.session_info_offset : header.var_buf[0].buf_offset][:MAX_DOCUMENT_BYTES]
    )
    columns = (
        Column(name, _unit(variables[name]), time, _values(records, variables[name])) for name in wanted
    )
    return Log(
        IBT_FORMAT,
        [_with_labels(column, session) for column in columns],
        list(variables),
        clock=RecognisedColumn(column=IBT_CLOCK, channel=TIME, unit="s"),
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
    irsdk = load_library("irsdk", IBT_FORMAT)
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
    kind = np.dtype(IBT_TYPES.get(variable.type, "u1"))
    if variable.type not in IBT_TYPES or not 0 <= variable.offset <= records.shape[1] - kind.itemsize:
        raise truncated(f"the channel {printable(variable.name)} lies outside its records")
    cells = np.ascontiguousarray(records[:, variable.offset : variable.offset + kind.itemsize])
    return cells.view(kind)[:, 0].astype(np.float64)


def _unit(variable: Any) -> str:
    return "fraction" if variable.unit == "%" else printable(variable.unit)  # iRacing's percent is 0 to 1


def _with_labels(column: Column, session: str) -> Column:
    """Replace iRacing's codes for track wetness and tyre compound with labels. Other columns
    pass unchanged.
    """
    tyres = re.findall(r'TireIndex: (\d{1,2})\s+TireCompoundType: "?(\w{1,20})', session)
    names = {"TrackWetness": WETNESS, "PlayerTireCompound": {int(number): name for number, name in tyres}}
    if (words := names.get(column.name)) is None:
        return column
    positions = np.full(len(column.values), np.nan)
    for position, number in enumerate(words):
        positions[column.values == number] = position
    return replace(column, values=positions, labels=list(words.values()))


def _vehicle(session: str) -> str | None:
    """Return the name of the player's car. A regex finds it, because iRacing's YAML is often invalid."""
    own = re.search(r"DriverCarIdx: (\d{1,3})\b", session)
    entry = own and re.search(rf"- CarIdx: {own[1]}\s+UserName:", session)
    car = entry and re.search(r"CarScreenName: (.*)", session[entry.end() :])
    return car[1] if car else None
