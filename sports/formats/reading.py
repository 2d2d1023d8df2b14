"""Reads an upload into a recording, choosing the reader from the file's content.

This is the entry point of `sports.formats`. To add a format, write its reader and list it here.
"""

from dataclasses import replace

import numpy as np

from sports.errors import InputError
from sports.formats import aim_xrk, doves, gps, iracing_ibt, json_trial, motec, vbo, workbooks
from sports.formats.decoding import head, printable, unpack
from sports.formats.log import Log
from sports.formats.recognition import at_stated_rate, recognise
from sports.formats.tables import loggers, plain
from sports.formats.tables.cells import is_frame, is_time
from sports.formats.tables.table import find_table
from sports.formats.vocabulary import Vocabulary
from sports.recording import Recording
from sports.spec import TIME

# Each format is a function that recognises it and a function that reads it. The first match is used.
FILES = (
    (json_trial.matches, json_trial.read),
    (motec.matches, motec.read),
    (aim_xrk.matches, aim_xrk.read),
    (iracing_ibt.matches, iracing_ibt.read),
    (gps.is_fit, gps.read_fit),
)
TEXTS = (
    (vbo.matches, vbo.read),
    (gps.is_gpx, gps.read_gpx),
    (gps.is_laptimer, gps.read_laptimer),
    (gps.is_nmea, gps.read_nmea),
    (doves.matches, doves.read),
)
TABLES = (
    (loggers.is_motec_aim, loggers.read_motec_aim),
    (loggers.is_racechrono, loggers.read_racechrono),
    (loggers.is_trackaddict, loggers.read_trackaddict),
    (loggers.is_racecapture, loggers.read_racecapture),
    (loggers.is_forza, loggers.read_forza),
    (loggers.is_garage61, loggers.read_garage61),
    (loggers.is_alfano, loggers.read_alfano),
    (plain.is_long, plain.read_long),
)


def open_upload(data: bytes) -> tuple[bytes, list[str]]:
    """Return what an upload holds, without its compression and with a workbook as CSV, and notes on that."""
    data = unpack(data)
    return workbooks.samples_as_csv(data) if workbooks.is_workbook(data) else (data, [])


def read_file(data: bytes, vocabulary: Vocabulary) -> Recording:
    """Raises InputError, and nothing else, for data that cannot be read."""
    # A damaged file's numbers may overflow. They come out as NaN or infinity, and are dropped as invalid.
    with np.errstate(all="ignore"):
        data, notes = open_upload(data)
        log = _read_log(data, vocabulary)
        log = replace(log, notes=[*notes, *log.notes])
        if (sidecar := vocabulary.options.sidecar) and log.format == motec.FORMAT:
            log = motec.with_sidecar(log, sidecar)
        elif sidecar is not None:
            cause = "only a MoTeC .ld has one" if sidecar else "it is empty"
            log = replace(log, notes=[*log.notes, f"The .ldx was not used: {cause}."])
        fastest = max((column.time for column in log.columns), key=len, default=np.zeros(0))
        log, _ = at_stated_rate(log, fastest, vocabulary.options.rate)
        return recognise(log, vocabulary)


def column_names(data: bytes) -> list[str] | None:
    """Return the names of an upload's columns, recognised or not, or None if it is not a plain table."""
    try:
        data, _ = open_upload(data)
        if any(matches(data) for matches, _ in FILES) or any(matches(head(data)) for matches, _ in TEXTS):
            return None
        return [printable(name) for name in find_table(data, lambda name: name).names if name]
    except InputError:
        return None


def _read_log(data: bytes, vocabulary: Vocabulary) -> Log:
    if not data or data.isspace():
        raise InputError("The upload is empty. Send a file, or one trial as JSON.")
    if reader := next((read for matches, read in FILES if matches(data)), None):
        return reader(data, vocabulary)
    opening = head(data)
    if reader := next((read for matches, read in TEXTS if matches(opening)), None):
        return reader(data, vocabulary)
    if motec.ROOT in opening:
        raise InputError(
            "The upload is a MoTeC .ldx, which holds no samples. Send its .ld, with this beside it."
        )

    def channel_of(name: str) -> str | None:
        if is_time(name) or is_frame(name) or vocabulary.is_stated(TIME, name):
            return TIME
        return found[0] if (found := vocabulary.lookup(name)) else None

    table = find_table(data, channel_of)
    return next((read for matches, read in TABLES if matches(table)), plain.read_wide)(table, vocabulary)
