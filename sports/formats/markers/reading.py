"""Reads an upload of markers or keypoints into a capture, choosing the reader from the file's content.

This is the entry point of `sports.formats.markers`. It also holds the readers for what pose estimators and
people's own scripts write: tables with a column for each coordinate, DeepLabCut's layout, and JSON.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from sports import InputError
from sports.formats import json_trial
from sports.formats.decoding import MAX_COLUMNS, MAX_DOCUMENT_BYTES, MAX_SAMPLES, check_limit, head, listing
from sports.formats.log import JSON, Column, Vocabulary, key, split_unit, unique_names
from sports.formats.markers import laboratory
from sports.formats.markers.capture import MARKERS, SIDES, Capture, by_marker, frame_times, stamped_times
from sports.formats.reading import at_stated_rate
from sports.formats.tables.cells import is_frame, is_time
from sports.formats.tables.plain import log_of, read_plain
from sports.formats.tables.table import TextTable, find_table
from sports.signals import Array, compatible, convert
from sports.spec import TIME

TEXT_FORMATS = (
    (laboratory.is_trc, laboratory.read_trc),
    (laboratory.is_qualisys, laboratory.read_qualisys),
    (laboratory.is_nexus, laboratory.read_nexus),
    (laboratory.is_bvh, laboratory.read_bvh),
)
JSON_SHAPE = '{"rate": 120, "markers": {"LHip": [[0.1, 0.9, 0.2], null]}, "units": {"markers": "m"}}'
MIN_CONFIDENCE = 0.3  # below this, a pose estimator is guessing where a hidden joint is
# MediaPipe's 33 pose landmarks, in the order of their numbers.
MEDIAPIPE_LANDMARKS = (
    "nose",
    *(f"{side}_eye{part}" for side in SIDES for part in ("_inner", "", "_outer")),
    *("left_ear", "right_ear", "mouth_left", "mouth_right"),
    *(
        f"{side}_{part}"
        for part in ("shoulder", "elbow", "wrist", "pinky", "index", "thumb")
        for side in SIDES
    ),
    *(f"{side}_{part}" for part in ("hip", "knee", "ankle", "heel", "foot_index") for side in SIDES),
)
_PART = "likelihood|visibility|confidence|score|conf|vis|[xyzv]"
_UNIT = r"(?:\s*[(\[]\D*[)\]]|[ _](?:mm|cm|m|px))?"
_COORDINATE_NAMES = (
    re.compile(rf"(?i)(?P<part>{_PART})(?:[ _.]|(?=\d))(?P<marker>.+?){_UNIT}"),  # x11, x_left_hip
    re.compile(rf"(?i)(?P<marker>.+?)[ _.:]?(?P<part>{_PART}|\[[012]\]){_UNIT}"),  # LHip_X, LHip[0]
)
_AXES = {"x": "x", "y": "y", "z": "z", "[0]": "x", "[1]": "y", "[2]": "z"}
_DEEPLABCUT = re.compile(r"(?ims)^\W{0,2}bodyparts\W.*?^\W{0,2}coords\W")
_LANDMARK_COLUMNS = ("landmark", "landmarkid", "landmarkindex", "landmarkname", "keypoint", "joint", "marker")

Point = Annotated[list[float | None], Field(min_length=2, max_length=3)]
Path = Annotated[list[Point | None], Field(fail_fast=True)]


class JsonCapture(json_trial.JsonBody):
    rate: float | None = None
    time: json_trial.Samples | None = None
    markers: dict[str, Path] = Field(default_factory=dict)
    channels: dict[str, json_trial.Samples] = Field(default_factory=dict)


@np.errstate(all="ignore")  # a damaged file's numbers may overflow, and are then dropped as unseen
def read_capture(data: bytes, vocabulary: Vocabulary, min_markers: int = 1) -> Capture | None:
    """Return the upload's markers, or None if it has none. Raises InputError for a damaged file.

    A table counts only if it has `min_markers` markers. `vocabulary` chooses which other columns are kept.
    """
    if (capture := _read(data, vocabulary, min_markers)) is None:
        return None
    capture, stretch = at_stated_rate(capture, capture.time, vocabulary.options.rate)
    return replace(capture, time=capture.time * stretch, markers=_name_mediapipe_landmarks(capture.markers))


def _read(data: bytes, vocabulary: Vocabulary, min_markers: int) -> Capture | None:
    if laboratory.is_c3d(data):
        return laboratory.read_c3d(data)
    if json_trial.matches(data):
        check_limit(len(data), MAX_DOCUMENT_BYTES, "bytes of JSON")
        has_markers = re.search(rb'"markers"|[_.: ][xX]"', data.replace(b"\0", b"")) is not None
        return _read_json(data, vocabulary) if has_markers else None
    opening = head(data)
    if reader := next((read for matches, read in TEXT_FORMATS if matches(opening)), None):
        return reader(data)
    if _DEEPLABCUT.search(opening):
        return _read_table("DeepLabCut CSV", _deeplabcut_table(data), vocabulary)
    if not re.search(r"[xX][\W_\d]|\[0\]", opening):
        return None

    def channel_of(name: str) -> str | None:
        is_known = is_frame(name) or key(name) in _AXES or _split_coordinate(name) or vocabulary.lookup(name)
        return TIME if is_time(name) else name if is_known else None

    table = find_table(data, channel_of)
    keys = {split_unit(name)[0]: name for name in table.names}
    if {"x", "y"} <= keys.keys() and (landmark := next(filter(keys.get, _LANDMARK_COLUMNS), None)):
        return _read_long_table(table, keys[landmark], vocabulary)
    has_markers = len(_marker_columns(table.names)) >= min_markers
    return _read_table("marker table", table, vocabulary) if has_markers else None


def _split_coordinate(column: str) -> tuple[str, str] | None:
    """Split a column name such as `LHip_X` into its marker and its part: x, y, z or confidence."""
    match = next(filter(None, (pattern.fullmatch(column[:100]) for pattern in _COORDINATE_NAMES)), None)
    return (match["marker"], _AXES.get(match["part"].lower(), "confidence")) if match else None


def _marker_columns(columns: Sequence[str]) -> dict[str, dict[str, str]]:
    """Group a table's column names by marker and by coordinate. 2D markers are dropped if others are 3D."""
    found: dict[str, dict[str, str]] = {}
    for column in columns:
        if named := _split_coordinate(column):
            found.setdefault(named[0], {})[named[1]] = column
    in_space = {marker: parts for marker, parts in found.items() if parts.keys() >= set("xyz")}
    return in_space or {marker: parts for marker, parts in found.items() if parts.keys() >= set("xy")}


def _paths(markers: dict[str, dict[str, Array]]) -> dict[str, Array]:
    """Join each marker's coordinates into a path, with gaps where the estimator was not confident."""
    paths = []
    for parts in markers.values():
        path = np.column_stack([parts[axis] for axis in "xyz" if axis in parts])
        # A column such as LHip_v that goes outside 0 to 1 holds something else, such as a velocity.
        if "confidence" in parts and not (np.abs(parts["confidence"] - 0.5) > 0.51).any():
            path[parts["confidence"] < MIN_CONFIDENCE] = np.nan
        paths.append(path)
    return by_marker(list(markers), np.hstack(paths), paths[0].shape[1])


def _coordinate_unit(written: Sequence[str]) -> str | None:
    units = sorted({unit for unit in written if compatible(unit, "m") or compatible(unit, "px")})
    if len(units) > 1:
        raise InputError(f"The markers are in several units: {listing(units)}. Use one.")
    return units[0] if units else None


def _table_unit(table: TextTable, columns: Sequence[str]) -> str | None:
    return _coordinate_unit([table.units[table.names.index(c)] or split_unit(c)[1] for c in columns])


def _read_table(format: str, table: TextTable, vocabulary: Vocabulary) -> Capture:
    """Read a table with a row for each frame and a column for each coordinate."""
    if not (markers := _marker_columns(table.names)):
        raise InputError(f"No keypoint has both x and y among: {listing(table.names)}. Export it again.")
    coordinates = [column for parts in markers.values() for column in parts.values()]
    cells, clock = read_plain(table, vocabulary, also=coordinates)
    if not np.diff(clock.time).all():
        raise InputError("Several rows have one time. Export times with more decimals, or state rate=HZ.")
    log = log_of(format, cells, clock, vocabulary)
    values = {
        marker: {part: cells.numbers(column)[clock.rows] for part, column in parts.items()}
        for marker, parts in markers.items()
    }
    time, read = stamped_times(clock.time), {*coordinates} - {column.name for column in log.columns}
    columns = [replace(column, time=time) for column in log.columns]
    log = replace(log, columns=columns, names=[name for name in table.names if name not in read])
    return Capture(**vars(log), time=time, markers=_paths(values), unit=_table_unit(table, coordinates))


def _read_long_table(table: TextTable, landmark: str, vocabulary: Vocabulary) -> Capture:
    """Read a table with a row for each landmark of each frame, as many MediaPipe scripts write it."""
    named_parts = [name for name in table.names if re.fullmatch(_PART, split_unit(name)[0])]
    parts = {_AXES.get(split_unit(name)[0], "confidence"): name for name in named_parts}
    cells, clock = read_plain(table, vocabulary, also=[landmark, *parts.values()], ordered=False)
    positions, names = cells.words(landmark)
    named = np.isfinite(positions[clock.rows])
    rows, (time, frames) = clock.rows[named], np.unique(clock.time[named], return_inverse=True)
    check_limit(len(time) * len(names) * len(parts), MAX_SAMPLES, "samples in its markers")
    values = np.full((len(names), len(parts), len(time)), np.nan)
    places = positions[rows].astype(int)
    if len(np.unique(frames * len(names) + places)) < len(rows) or not names:
        raise InputError("A frame must have one row for each landmark. Export one person's landmarks alone.")
    values[places, :, frames] = np.column_stack([cells.numbers(column)[rows] for column in parts.values()])
    markers = {name: dict(zip(parts, own, strict=True)) for name, own in zip(names, values, strict=True)}
    return Capture(
        "long marker table",
        clock=clock.column,
        time=stamped_times(time),
        markers=_paths(markers),
        unit=_table_unit(table, list(parts.values())),
    )


def _deeplabcut_table(data: bytes) -> TextTable:
    """Open a DeepLabCut CSV file as a table, joining its header rows into one name for each column."""
    text = laboratory.HeadedText.of(data, "bodyparts")
    rows = [row for row in text.head if row and key(row[0]) in ("individuals", "bodyparts", "coords")]
    names = [".".join(cells) for cells in zip(*rows, strict=False) if any(cells)][1:]
    check_limit(len(names), MAX_COLUMNS, "columns")
    # One camera's coordinates are pixels. Triangulated ones are in the unit of the calibration board.
    unit = "" if any(name.endswith(".z") for name in names) else "px"
    start = text.first_frame(text.find("coords"))
    return TextTable(
        data, text.delimiter, [], unique_names(["frame", *names]), ["", *[unit] * len(names)], start
    )


def _read_json(data: bytes, vocabulary: Vocabulary) -> Capture | None:
    """Read JSON with a list of positions for each marker, or with a channel for each coordinate."""
    body, identity = json_trial.parse(data, JsonCapture, JSON_SHAPE)
    named = _marker_columns(list(body.channels))
    markers = {m: {part: body.channels[name] for part, name in parts.items()} for m, parts in named.items()}
    axes = {len(point) for path in body.markers.values() for point in path if point}
    if len(axes | {len(parts.keys() & set("xyz")) for parts in named.values()}) > 1:
        raise InputError(f"Every position needs the same number of coordinates. Send {JSON_SHAPE}.")
    unseen = [None] * max(axes, default=3)
    for name, path in body.markers.items():
        points = np.array([point or unseen for point in path], dtype=np.float64).reshape(-1, len(unseen))
        markers[name] = dict(zip("xyz", points.T, strict=False))
    if not markers:
        return None
    stamps, rate = body.channels.get(TIME, body.time), vocabulary.options.rate or body.rate
    lengths = {*map(len, body.markers.values()), *map(len, body.channels.values())}
    if len(lengths if stamps is None else lengths | {len(stamps)}) != 1:
        raise InputError(f"Every marker needs one position for each frame, or null. Send {JSON_SHAPE}.")
    if stamps is not None:
        time = stamped_times(convert(stamps, body.units.get(TIME, "s"), "s"))
    elif rate is not None:
        time = frame_times(np.arange(lengths.pop(), dtype=np.float64), rate)
    else:
        raise InputError("The markers have no clock. Add rate, in frames a second, or time, in seconds.")
    wanted = [name for name in body.channels if vocabulary.lookup(name)]
    return Capture(
        JSON,
        [Column(name, body.units.get(name, ""), time, body.channels[name]) for name in wanted],
        wanted,
        time=time,
        markers=_paths(markers),
        unit=body.units.get(MARKERS)
        or _coordinate_unit([u for n, u in body.units.items() if n not in wanted]),
        metrics=body.given_metrics(vocabulary.spec),
        conditions=body.given_conditions(vocabulary.spec),
        identity=identity,
    )


def _name_mediapipe_landmarks(markers: dict[str, Array]) -> dict[str, Array]:
    """Rename markers to MediaPipe's landmark names, if there are exactly 33 and they have only numbers."""
    pattern = r"(?i)(?:pose|world|landmarks?|lm|kp|keypoint|point|joint|[ _.])*(\d{1,2})(?:\.0)?"
    numbered = {int(match[1]): name for name in markers if (match := re.fullmatch(pattern, name))}
    first = min(numbered, default=0)
    if first > 1 or sorted(numbered) != list(range(first, first + len(MEDIAPIPE_LANDMARKS))):
        return markers
    return {name: markers[numbered[number]] for number, name in enumerate(MEDIAPIPE_LANDMARKS, first)}
