"""Markers as JSON: a list of positions for each, or a channel for each coordinate."""

import re
from typing import Annotated

import numpy as np
from pydantic import Field

from sports.errors import InputError
from sports.formats import json_trial
from sports.formats.decoding import MAX_DOCUMENT_BYTES, check_limit
from sports.formats.log import JSON
from sports.formats.markers.capture import Capture, by_marker, frame_times, stamped_times, triplets
from sports.spec import TIME, DomainSpec
from sports.units import convert

SHAPE = '{"rate": 120, "markers": {"LHip": [[0.1, 0.9, 0.2], null]}, "units": {"markers": "m"}}'
UNSEEN = (None, None, None)

Point = Annotated[list[float | None], Field(min_length=3, max_length=3)]
Path = Annotated[list[Point | None], Field(fail_fast=True)]


class JsonCapture(json_trial.JsonBody):
    rate: float | None = None
    time: json_trial.Samples | None = None
    markers: dict[str, Path] = Field(default_factory=dict)
    channels: dict[str, json_trial.Samples] = Field(default_factory=dict)


def matches(data: bytes) -> bool:
    check_limit(len(data), MAX_DOCUMENT_BYTES, "bytes of JSON")
    return re.search(rb'"markers"|[_.: ][xX]"', data.replace(b"\0", b"")) is not None


def read(data: bytes, spec: DomainSpec) -> Capture:
    body, identity = json_trial.parse(data, JsonCapture, SHAPE)
    columns = list(body.channels.values())
    paths = {name: [point or UNSEEN for point in path] for name, path in body.markers.items()}
    coordinates = triplets(list(body.channels))
    stamps = body.channels.get(TIME, body.time)
    lengths = {*map(len, paths.values()), *map(len, columns if stamps is None else [*columns, stamps])}
    if len(lengths) != 1 or not (paths or coordinates):
        raise InputError(f"Every marker needs one position for each frame, or null. Send {SHAPE}.")
    if stamps is not None:
        time = stamped_times(convert(stamps, body.units.get(TIME, "s"), "s"))
    elif body.rate is not None:
        time = frame_times(np.arange(lengths.pop(), dtype=np.float64), body.rate)
    else:
        raise InputError("The markers have no clock. Add rate, in frames a second, or time, in seconds.")
    units = {unit for name, unit in body.units.items() if name != TIME}
    if len(units) > 1:
        raise InputError("The markers are in several units. Send them all in one.")
    arrays = [np.array(path, dtype=np.float64) for path in paths.values()]
    arrays += [np.array([columns[i] for i in axes], dtype=np.float64).T for axes in coordinates.values()]
    return Capture(
        JSON,
        time,
        by_marker([*paths, *coordinates], np.hstack(arrays)),
        units.pop() if units else None,
        metrics=body.given_metrics(spec),
        conditions=body.given_conditions(spec),
        identity=identity,
    )
