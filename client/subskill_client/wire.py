"""Python values to and from what travels."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from subskill_client.arrays import Json
from subskill_client.errors import UsageError

Moment = datetime | str
"""A datetime with a time zone, or RFC 3339 text. The server refuses a time with no offset."""


def segment(name: str) -> str:
    """An id as one part of a path. One that could lead to another path is refused."""
    if not name or name.startswith(".") or "/" in name:
        raise UsageError(f"The id {name!r} is empty, starts with a dot or has a slash: choose another.")
    return quote(name, safe="")


def given(values: Mapping[str, Any]) -> Json:
    """Without what is None, and with times as text."""
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in values.items()
        if value is not None
    }


@dataclass(frozen=True)
class Parts:
    """Files that travel in one request, by the name of their part."""

    files: Mapping[str, Path]


def with_sidecar(file: Path) -> Path | Parts:
    """MoTeC keeps a log's lap marks in a second file."""
    if file.suffix.lower() == ".ld":
        for sidecar in filter(Path.is_file, map(file.with_suffix, (".ldx", ".LDX"))):
            return Parts({"file": file, "sidecar": sidecar})
    return file


def pairs(values: Mapping[str, object] | None) -> list[str]:
    """For a repeatable NAME=VALUE parameter."""
    return [f"{name}={value}" for name, value in (values or {}).items()]


def encode(body: object) -> bytes:
    return json.dumps(body, separators=(",", ":"), default=_plain).encode()


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")


def with_nulls(values: ArrayLike) -> object:
    """NaN and masked values become null."""
    numbers = np.ma.asarray(values, dtype=np.float64).filled(np.nan)
    return np.ma.masked_array(numbers, np.isnan(numbers)).tolist()


def with_arrays(answer: Json, *traces: str) -> Any:
    """The answer with its axis and the named groups of traces as arrays."""
    for name in traces:
        answer[name] = {channel: np.array(values, np.float64) for channel, values in answer[name].items()}
    if "axis" in answer:
        answer["axis"]["values"] = np.array(answer["axis"]["values"], np.float64)
    return answer
