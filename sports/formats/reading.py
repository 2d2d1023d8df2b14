"""Telling a file's format from its content. A new format is one module and one entry here."""

from dataclasses import replace
from typing import Protocol, TypeVar

import numpy as np

from sports.errors import InputError
from sports.formats import aim_xrk, doves, gpx, iracing_ibt, json_trial, motec_ld, motec_ldx, nmea, vbo
from sports.formats.log import Log
from sports.formats.recognition import recognise
from sports.formats.tables import forza, garage61, long, motec_aim, racecapture, racechrono, trackaddict, wide
from sports.formats.tables.clock import is_time
from sports.formats.tables.header import find_table
from sports.formats.tables.table import Table
from sports.formats.text import head, unpack
from sports.formats.vocabulary import Vocabulary
from sports.recording import Recording
from sports.spec import TIME

Source_contra = TypeVar("Source_contra", contravariant=True)


class Format(Protocol[Source_contra]):
    def matches(self, source: Source_contra, /) -> bool: ...

    def read(self, source: Source_contra, vocabulary: Vocabulary, /) -> Log: ...


class TextFormat(Protocol):
    def matches(self, head: str, /) -> bool: ...

    def read(self, data: bytes, vocabulary: Vocabulary, /) -> Log: ...


FILES: tuple[Format[bytes], ...] = (json_trial, motec_ld, aim_xrk, iracing_ibt)
TEXTS: tuple[TextFormat, ...] = (vbo, gpx, nmea, doves)
TABLES: tuple[Format[Table], ...] = (motec_aim, racechrono, trackaddict, racecapture, forza, garage61, long)


def read_file(data: bytes, vocabulary: Vocabulary) -> Recording:
    """Raises InputError, and nothing else, for data that cannot be read."""
    # A damaged file's numbers may overflow. They come out as NaN or infinity, and are dropped as invalid.
    with np.errstate(all="ignore"):
        log = _read_log(unpack(data), vocabulary)
        if (sidecar := vocabulary.options.sidecar) and log.format == motec_ld.FORMAT:
            log = motec_ldx.with_sidecar(log, sidecar)
        elif sidecar is not None:
            cause = "only a MoTeC .ld has one" if sidecar else "it is empty"
            log = replace(log, notes=[*log.notes, f"The .ldx was not used: {cause}."])
        return recognise(log, vocabulary)


def _read_log(data: bytes, vocabulary: Vocabulary) -> Log:
    if not data or data.isspace():
        raise InputError("The upload is empty. Send a file, or one trial as JSON.")
    if file_format := next((entry for entry in FILES if entry.matches(data)), None):
        return file_format.read(data, vocabulary)
    opening = head(data)
    if text_format := next((entry for entry in TEXTS if entry.matches(opening)), None):
        return text_format.read(data, vocabulary)
    if motec_ldx.ROOT in opening:
        raise InputError(
            "The upload is a MoTeC .ldx, which holds no samples. Send its .ld, with this beside it."
        )

    def channel_of(name: str) -> str | None:
        if is_time(name) or vocabulary.is_stated(TIME, name):
            return TIME
        return found[0] if (found := vocabulary.lookup(name)) else None

    table = find_table(data, channel_of)
    read = next((entry.read for entry in TABLES if entry.matches(table)), wide.read)
    return read(table, vocabulary)
