"""The conditions and metrics that a file states beside its channels, in columns or in its header."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from sports.errors import InputError
from sports.formats.errors import listing, tally
from sports.formats.limits import MAX_MAGNITUDE
from sports.formats.log import LONG_TABLE, TABLE, Column, Log
from sports.formats.names import NO_UNIT, key, split_unit
from sports.formats.vocabulary import Term, Vocabulary
from sports.recording import Condition, Series
from sports.spec import ConditionSpec
from sports.trial import Array, RecognisedColumn
from sports.units import convert

MAX_STRAY = 0.05  # of a column. More would lend one stretch the condition of another
_QUANTITY = re.compile(r"([-+]?\d+(?:\.\d+|,(?!\d{3}\b)\d+)?)\s*([^\d\s,.:]\S*)?")


@dataclass
class Stated:
    conditions: dict[str, Condition] = field(default_factory=dict)
    metrics: dict[str, Series] = field(default_factory=dict)
    columns: list[RecognisedColumn] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def stated_in(log: Log, vocabulary: Vocabulary) -> Stated:
    """A condition is optional, so one that cannot be read is noted. A metric that cannot is refused."""
    stated = Stated(dict(log.conditions))
    for column in log.columns:
        metric = vocabulary.metric_of(column.name)
        if metric and metric not in stated.metrics and len((column := _filled(column)).values):
            ours = vocabulary.spec.metrics[metric].unit
            unit = _unit(metric, column, vocabulary) or ours
            stated.metrics[metric] = Series(column.time, _converted(column, unit, ours))
            stated.columns.append(RecognisedColumn(column=column.name, channel=metric, unit=unit))
    header = [
        _as_column(label, text, vocabulary) for label, text in log.header if vocabulary.condition_of(label)
    ]
    faults: dict[str, str] = {}
    for columns in (log.columns, header):
        named = [(found, column) for column in columns if (found := vocabulary.condition_of(column.name))]
        for (name, _), column in sorted(named, key=lambda entry: entry[0][1]):
            if name not in stated.conditions and len((column := _filled(column)).values):
                try:
                    _add_condition(stated, name, column, vocabulary, log.format in (TABLE, LONG_TABLE))
                except InputError as fault:
                    faults.setdefault(name, f"The condition {name} was not read. {fault}")
    stated.notes += [fault for name, fault in faults.items() if name not in stated.conditions]
    return stated


def _add_condition(stated: Stated, name: str, column: Column, vocabulary: Vocabulary, plain: bool) -> None:
    spec, term = vocabulary.spec.conditions[name], vocabulary.condition_term(name)
    unit = "" if spec.values else _unit(name, column, vocabulary)
    if term.needs_unit and not plain and not column.values.any():
        return  # a sensor that is not fitted
    # What a person named as we do is in our unit. A logger's own channel may be in any.
    if term.needs_unit and not unit and not (plain and key(column.name) == key(name)):
        raise InputError(f"{column.name!r} states no unit.")
    unit = unit or spec.unit
    if spec.values:
        values = _positions(column, spec)
    else:
        values = _numbers(vocabulary.in_unit_of(name, replace(column, unit=unit)), spec, term)
    valid = np.isfinite(values)
    stated.notes += tally(
        f"Values that {name} cannot take were left out of {column.name!r}", int((~valid).sum())
    )
    time, values = column.time[valid], values[valid]
    changed = np.diff(values, prepend=np.nan) != 0
    # A lone value holds for the whole file, whichever row it is on.
    time = time[changed] if changed.sum() > 1 else np.array([-np.inf])
    stated.conditions[name] = Condition(time, values[changed], spec.values or ())
    stated.columns.append(RecognisedColumn(column=column.name, channel=name, unit=unit))


def _positions(column: Column, spec: ConditionSpec) -> Array:
    """Among the condition's own values. NaN for a stray word."""
    allowed = spec.values or []
    read = [spec.read(label) for label in column.labels]
    positions = np.array([np.nan if value is None else allowed.index(str(value)) for value in read], float)
    values = positions[column.values.astype(int)] if read else column.values * np.nan
    if np.isnan(values).mean() > MAX_STRAY:
        unknown = [label for label, value in zip(column.labels, read, strict=True) if value is None]
        raise InputError(
            f"{column.name!r} holds {listing(unknown, 3) or 'numbers'}. Use: {listing(allowed)}."
        )
    return values


def _numbers(column: Column, spec: ConditionSpec, term: Term) -> Array:
    """In the condition's own unit. NaN for a stray value."""
    if column.labels:
        raise InputError(f"{column.name!r} holds {listing(list(column.labels))}, which is not a number.")
    values = _converted(column, column.unit, spec.unit)
    valid = (values >= term.low) & (values <= term.high) & spec.allows(values)
    if 1 - valid.mean() > MAX_STRAY:
        worst = max(values[~valid], key=abs)
        raise InputError(f"{column.name!r} reaches {worst:g} {spec.unit}, which cannot be.")
    return np.where(valid, values, np.nan)


def _as_column(label: str, text: str, vocabulary: Vocabulary) -> Column:
    zero = np.zeros(1)
    if not vocabulary.holds_words(label) and (found := _QUANTITY.fullmatch(text)):
        return Column(label, found[2] or "", zero, zero + float(found[1].replace(",", ".")))
    return Column(label, "", zero, zero, [text])


def _filled(column: Column) -> Column:
    rows = np.flatnonzero(np.abs(column.values) <= MAX_MAGNITUDE)
    rows = rows[np.diff(column.time[rows], prepend=-np.inf) > 0]
    return replace(column, time=column.time[rows], values=column.values[rows])


def _unit(name: str, column: Column, vocabulary: Vocabulary) -> str:
    in_name = "" if key(column.name) == key(name) and "%" not in column.name else split_unit(column.name)[1]
    units = (vocabulary.stated_unit(name, column.name) or "", column.unit, in_name)
    return next((unit for unit in units if unit.casefold() not in NO_UNIT), "")


def _converted(column: Column, unit: str, ours: str) -> Array:
    try:
        return convert(column.values, unit, ours) if ours else column.values
    except InputError as error:
        raise InputError(f"{column.name!r} is in another unit. {error}") from None
