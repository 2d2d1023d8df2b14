"""Reads MoTeC's binary .ld into a log, and adds the beacons from the .ldx file that was saved beside it."""

import re
import struct
from dataclasses import replace
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from sports.errors import InputError
from sports.formats.decoding import (
    MAX_COLUMNS,
    MAX_SAMPLES,
    check_limit,
    checked_xml,
    printable,
    tally,
    truncated,
)
from sports.formats.log import Column, Log, parse_date, unique_names
from sports.formats.vocabulary import Vocabulary, key
from sports.units import is_unit

# MoTeC's .ld, as its loggers and simulators' plug-ins write it: a linked list of channels.

FORMAT = "MoTeC .ld"
MAGIC = b"\x40\x00\x00\x00"
_HEADER = struct.Struct("<8xI8xI70x16s16x16s80x64s")  # first channel, lap summary, date, time, vehicle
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


def matches(data: bytes) -> bool:
    return data.startswith(MAGIC)


def read(data: bytes, vocabulary: Vocabulary) -> Log:
    if len(data) < _HEADER.size:
        raise truncated("it ends within its header")
    first, summary, date, time, vehicle = _HEADER.unpack_from(data)
    listed = _channels(data, first)
    channels = dict(zip(unique_names(_text(channel.name) for channel in listed), listed, strict=True))
    wanted = [name for name in channels if vocabulary.wants(name) or key(name) in BEACON_NAMES]
    check_limit(sum(channels[name].samples for name in wanted), MAX_SAMPLES, "samples in its channels")
    columns = [_column(data, name, channels[name]) for name in wanted if _is_numeric(channels[name])]
    return Log(
        FORMAT,
        columns,
        list(channels),
        beacons=max((_beacons(c) for c in columns if key(c.name) in BEACON_NAMES), key=len, default=[]),
        best_lap_time=_best_lap_time(data, summary, max((c.time[-1] for c in columns), default=0)),
        recorded_at=parse_date(f"{_text(date)} {_text(time)}", day_first=True),
        vehicle=_text(vehicle),
    )


def _channels(data: bytes, address: int) -> list[_Channel]:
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


def _column(data: bytes, name: str, channel: _Channel) -> Column:
    kind = f"<{'f' if channel.kind in FLOAT_KINDS else 'i'}{channel.size}"
    raw = np.frombuffer(data, kind, channel.samples, channel.start).astype(np.float64)
    scaled = raw / (channel.divisor or 1) / np.power(10.0, channel.decimals)
    unit, short_name = _text(channel.unit).replace("angle%", "%"), _text(channel.short_name)
    if not unit and is_unit(short_name):
        unit = short_name  # where Assetto Corsa Competizione puts it
    time = np.arange(channel.samples) / channel.rate
    return Column(name, unit, time, (scaled + channel.shift) * (channel.multiplier or 1))


def _beacons(column: Column) -> list[float]:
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

ROOT = "<LDXFile"
OVERHANG = 0.5  # seconds past the last sample, since a simulator closes the file on the line
_LAP_TIME = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}(?:[.,]\d+)?)")


def with_sidecar(log: Log, text: str) -> Log:
    """Its beacons replace the log's own, because i2 keeps a user's corrections there."""
    root = _parse(text)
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


def _parse(text: str) -> ElementTree.Element:
    text = checked_xml(text)
    if ROOT not in text:
        raise InputError(
            "The file sent beside the recording is not a MoTeC .ldx. Send that, or leave it out."
        )
    try:
        return ElementTree.fromstring(text[text.index(ROOT) :])
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(
            f"The .ldx is truncated or damaged: {printable(str(error))}. Copy it again, or leave it out."
        ) from None
