"""Reads one trial that a client posts as JSON into a log.

The body is {"channels": {...}, "units": {...}, "metrics": {...}, "conditions": {...}}. Unlike a logger's
file, it is refused if it holds an unknown name.
"""

import hashlib
import re
from array import array
from contextlib import suppress
from typing import Annotated, TypeVar

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError
from pydantic_core import PydanticCustomError

from sports import InputError
from sports.formats.decoding import (
    MAX_COLUMNS,
    MAX_JSON_VALUES,
    MAX_MAGNITUDE,
    check_limit,
    decode_document,
    listing,
    printable,
)
from sports.formats.log import JSON, Column, Log, Vocabulary, key
from sports.signals import Array, convert
from sports.spec import DURATION, TIME, DomainSpec, Unit
from sports.trial import Condition, RecognisedColumn

SHAPE = '{"channels": {"time": [0, 0.1], "speed": [42, null]}, "units": {"speed": "m/s"}, "metrics": {}}'
_OPENING = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*(\{|\[[\s\0]*[\[\]{\"\d])")
_SAMPLE_TYPES = {float, int, bool, type(None)}


def _samples(values: object) -> Array:
    """Validate a list of samples and return it as an array. This is much faster than pydantic's
    item checks.
    """
    if not isinstance(values, list):
        raise PydanticCustomError("samples", "Input should be a list of numbers")
    with suppress(TypeError):
        return np.frombuffer(array("d", values))  # takes nothing but numbers, which is the usual case
    if not set(map(type, values)) <= _SAMPLE_TYPES:
        index = next(i for i, value in enumerate(values) if type(value) not in _SAMPLE_TYPES)
        raise PydanticCustomError("samples", "sample {index} is not a number", {"index": index})
    return np.array(values, dtype=np.float64)


Key = Annotated[str, Field(max_length=100, pattern=r"^[^\x00-\x1f]*$")]
Number = Annotated[float, Field(allow_inf_nan=False, ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Samples = Annotated[Array, PlainValidator(_samples)]


class JsonBody(BaseModel):
    """The fields that every JSON upload may have besides its samples."""

    model_config = ConfigDict(extra="forbid", strict=True)

    units: dict[Key, Unit] = Field(default_factory=dict)
    metrics: dict[Key, Number | None] = Field(default_factory=dict)
    conditions: dict[Key, Key | Number | None] = Field(default_factory=dict)

    def given_metrics(self, spec: DomainSpec) -> dict[str, float]:
        known = [*spec.metrics, DURATION]
        if unknown := [name for name in self.metrics if name not in known]:
            raise InputError(
                f"Unknown metric: {listing(unknown)}. Declare it in the domain, or use: {listing(known)}."
            )
        return {name: value for name, value in self.metrics.items() if value is not None}

    def given_conditions(self, spec: DomainSpec) -> dict[str, Condition]:
        given = {name: value for name, value in self.conditions.items() if value is not None}
        return {name: Condition.constant(value) for name, value in spec.read_conditions(given).items()}


class JsonTrial(JsonBody):
    channels: dict[Key, Samples]


M = TypeVar("M", bound=JsonBody)


def matches(data: bytes) -> bool:
    return _OPENING.match(data) is not None


def read(data: bytes, vocabulary: Vocabulary) -> Log:
    trial, identity = parse(data, JsonTrial, SHAPE)
    arrays = dict(trial.channels)
    clock = next(
        (name for name in arrays if key(name) == key(vocabulary.options.columns.get(TIME, TIME))), None
    )
    if clock is None:
        if (rate := vocabulary.options.rate) is None:
            raise InputError("The trial has no channel time. Add it, in seconds, or state rate=HZ.")
        clock, arrays[TIME] = TIME, np.arange(max(map(len, arrays.values()), default=0)) / rate
    _check_names(trial, clock, vocabulary)
    for name, values in arrays.items():
        if len(values) != len(arrays[clock]):
            raise InputError(
                f"The channel {name} has {len(values)} samples and time has {len(arrays[clock])}. "
                "Make all channels the same length, with null for a missing sample."
            )
        if name != clock and (np.abs(values) > MAX_MAGNITUDE).any():
            raise InputError(
                f"The channel {name} holds {values[np.nanargmax(np.abs(values))]:g}, which is too large for "
                "a measurement. Send null for a missing sample."
            )
    unit = vocabulary.stated_unit(TIME, clock) or trial.units.get(clock) or trial.units.get(TIME, "s")
    time = _elapsed(arrays.pop(clock), unit)
    return Log(
        JSON,
        [Column(name, _unit(trial, name, vocabulary), time, values) for name, values in arrays.items()],
        list(trial.channels),
        clock=RecognisedColumn(column=clock, channel=TIME, unit=unit),
        single_trial=True,
        metrics=trial.given_metrics(vocabulary.spec),
        conditions=trial.given_conditions(vocabulary.spec),
        identity=identity,
    )


def parse(data: bytes, model: type[M], shape: str) -> tuple[M, str]:
    """Validate JSON against `model`, and return the body and the hash that identifies duplicates of it.

    Raises InputError, with `shape` as the example of a valid body.
    """
    text = decode_document(data, "JSON")
    check_limit(data.count(b":"), MAX_COLUMNS, "keys in its JSON")
    check_limit(data.count(b",") + data.count(b"["), MAX_JSON_VALUES, "values in its JSON")
    try:
        content = orjson.loads(text)
        return model.model_validate(content), _identity(content)
    except orjson.JSONDecodeError as error:
        fault = f": {error}"
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = printable(".".join(map(str, first["loc"][:3])))
        fault = f"{f' at {place}' if place else ''}: {first['msg']}"
    raise InputError(
        f"The JSON trial is not valid{fault}. Send {shape}, with null, not NaN, for a missing sample."
    )


def _identity(content: dict[str, object]) -> str:
    """Hash a body without its units and conditions, so that a resend with corrected ones is the
    same trial.
    """
    kept = {"metrics": {}} | {k: v for k, v in content.items() if k not in ("units", "conditions")}
    return hashlib.sha256(orjson.dumps(kept, option=orjson.OPT_SORT_KEYS)).hexdigest()


def _check_names(trial: JsonTrial, clock: str, vocabulary: Vocabulary) -> None:
    left_out = vocabulary.options.columns
    if unknown := [
        n for n in trial.channels if n != clock and n not in left_out and not vocabulary.lookup(n)
    ]:
        raise InputError(
            f"Unknown channel: {listing(unknown)}. Leave it out, declare it in the domain, "
            f"or use: {listing([TIME, *vocabulary.terms])}."
        )
    channels = {TIME, *trial.channels, *vocabulary.terms}
    if unknown := [name for name in trial.units if name not in channels]:
        raise InputError(f"The units name {listing(unknown)}, which is not among the channels. Correct it.")


def _unit(trial: JsonTrial, name: str, vocabulary: Vocabulary) -> str:
    """Return the unit that the body gives for a channel, under its posted name or the domain's name
    for it.
    """
    channel, _ = vocabulary.lookup(name) or (name, 0)
    return trial.units.get(name) or trial.units.get(channel, "")


def _elapsed(time: Array, unit: str) -> Array:
    if len(time) < 2:
        raise InputError("The trial has fewer than two samples. Send a whole trial.")
    if not (np.abs(time) < np.iinfo(np.int64).max).all():
        raise InputError("The channel time holds null or too large a number. Give every sample its time.")
    if len(back := np.flatnonzero(np.diff(time) < 0)):
        raise InputError(
            f"The channel time runs backwards at sample {back[0] + 1}, from {time[back[0]]:g} to "
            f"{time[back[0] + 1]:g}. Send the samples in time order."
        )
    return convert(time - time[0], unit, "s")
