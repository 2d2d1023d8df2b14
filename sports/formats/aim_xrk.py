"""AiM's .xrk, decoded by libxrk."""

from functools import partial

import numpy as np

from sports.formats.decoding import MAX_COLUMNS, MAX_SAMPLES, check_limit, load_library, printable, truncated
from sports.formats.isolation import run_isolated
from sports.formats.log import Column, Log, parse_date, unique_names
from sports.formats.vocabulary import Vocabulary

MESSAGE_ENDS = (b")", b">")
PATIENCE = 30.0  # seconds, and one more for each megabyte
END_OF_FILE = 1.0  # seconds from the last sample within which a lap ends by switching off, not at the line


def matches(data: bytes) -> bool:
    return data.startswith(b"<hCNF")


def read(data: bytes, vocabulary: Vocabulary) -> Log:
    if not data.rstrip(b"\x00\xff").endswith(MESSAGE_ENDS):
        raise truncated("its last message stops part way")
    return run_isolated(partial(_decode, vocabulary=vocabulary), data, PATIENCE + len(data) / 1e6)


def _decode(data: bytes, vocabulary: Vocabulary) -> Log:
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
