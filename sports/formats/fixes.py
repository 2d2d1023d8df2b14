"""What the formats of GPS receivers share: a time, a place and perhaps a speed for each fix."""

import numpy as np

from sports.errors import InputError
from sports.formats.dates import from_unix
from sports.formats.errors import tally
from sports.formats.log import Column, Log
from sports.spec import TIME
from sports.trial import Array, RecognisedColumn

CHANNELS = {"latitude": "deg", "longitude": "deg", "speed": "m/s"}


def log_of(format: str, fixes: Array, notes: list[str]) -> Log:
    """Each row of `fixes` is seconds, Unix time if the date is known, and then CHANNELS."""
    if len(fixes) < 2:
        raise InputError(
            f"The {format} file holds fewer than two fixes with a time. Send a recorded track, not a route."
        )
    notes = notes + tally("Fixes out of time order were put in order", int((np.diff(fixes[:, 0]) < 0).sum()))
    fixes = fixes[np.argsort(fixes[:, 0], kind="stable")]
    time = np.round(fixes[:, 0] - fixes[0, 0], 6)
    columns = [
        Column(name, unit, time, values)
        for (name, unit), values in zip(CHANNELS.items(), fixes.T[1:], strict=True)
        if np.isfinite(values).any()
    ]
    return Log(
        format,
        columns,
        [column.name for column in columns],
        RecognisedColumn(column=TIME, channel=TIME, unit="s"),
        recorded_at=from_unix(float(fixes[0, 0])),
        notes=notes,
    )
