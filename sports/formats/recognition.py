"""From a file's own columns to a domain's channels, in its units and without invalid values."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sports.errors import InputError
from sports.formats.errors import listing, printable
from sports.formats.limits import MAX_SAMPLES, MAX_SECONDS, check_limit
from sports.formats.log import JSON, LONG_TABLE, TABLE, Column, Log
from sports.formats.vocabulary import NO_UNIT, Vocabulary, key, split_unit
from sports.recording import Recording, Series
from sports.spec import TIME
from sports.trial import RecognisedColumn
from sports.units import compatible, convert

# What loggers write in place of a reading: the ends of integer types, and rows of nines.
INVALID_MARKERS = (-99999, -9999, -999.9, -999, 999, 999.9, 9999, 99999, -32768, -32767, 32767, 32768, 65535)
FLOAT_MARKER = 1e30
MAX_OWN_MARKERS = 3  # this few different values out of range are markers, however often they come
MAX_INVALID_SHARE = 0.05  # more than this out of range is a wrong unit, not a glitch
MAX_BEACONS = 10_000  # more are a flickering channel


def recognise(log: Log, vocabulary: Vocabulary) -> Recording:
    _check_options(log, vocabulary)
    check_limit(sum(len(column.values) for column in log.columns), MAX_SAMPLES, "samples in its channels")
    end = max((float(np.abs(column.time).max(initial=0)) for column in log.columns), default=0.0)
    check_limit(end, MAX_SECONDS, "seconds of recording")
    channels: dict[str, Series] = {}
    recognised = [log.clock] if log.clock else []
    doubts: dict[str, InputError] = {}
    candidates = _candidates(log, vocabulary)
    # Twice, because a column without a unit may be settled by one that is recognised after it.
    for channel, column in candidates * 2:
        if channel in channels:
            continue
        try:
            unit = column.unit or _unstated_unit(log, channel, column, vocabulary, channels)
            channels[channel] = _series(channel, replace(column, unit=unit), vocabulary)
            recognised.append(RecognisedColumn(column=column.name, channel=channel, unit=unit))
        except InputError as doubt:
            if _must_be_read(log, channel, column, vocabulary):
                doubts.setdefault(channel, doubt)
    if unsettled := [str(doubt) for channel, doubt in doubts.items() if channel not in channels]:
        raise InputError(" ".join(unsettled))
    if not channels:
        raise InputError(
            f"No channel with data was recognised among: {listing(log.names)}. "
            f"State which columns hold: {listing(list(vocabulary.terms))}."
        )
    used = {column.column for column in recognised}
    return Recording(
        format=log.format,
        channels=channels,
        columns=recognised,
        ignored=[name for name in log.names if name and name not in used],
        end=end,
        beacons=log.beacons if len(log.beacons) <= MAX_BEACONS else [],
        best_lap_time=log.best_lap_time,
        start_line=log.start_line,
        single_trial=log.single_trial,
        metrics=log.metrics,
        conditions=log.conditions,
        notes=log.notes,
        identity=log.identity,
        recorded_at=log.recorded_at,
        vehicle=printable(log.vehicle or "") or None,
    )


def _check_options(log: Log, vocabulary: Vocabulary) -> None:
    for channel, stated in vocabulary.options.columns.items():
        if stated and channel != TIME and not any(vocabulary.is_stated(channel, name) for name in log.names):
            raise InputError(
                f"The file has no column {printable(stated)!r}, stated for {channel}. "
                f"Use one of: {listing(log.names)}."
            )
    known = {k for name in (TIME, *vocabulary.terms, *log.names) for k in (key(name), split_unit(name)[0])}
    if unknown := [name for name in vocabulary.options.units if key(name) not in known]:
        raise InputError(
            f"A unit is stated for {listing(unknown)}, which is neither a channel nor a column. "
            f"Use one of: {listing(log.names)}."
        )


def _candidates(log: Log, vocabulary: Vocabulary) -> list[tuple[str, Column]]:
    """Columns that hold data, each with its channel and stated unit, best first within each channel."""
    ranked: dict[str, list[tuple[tuple[bool, int], Column]]] = defaultdict(list)
    for raw in log.columns:
        if (found := vocabulary.lookup(raw.name)) is None:
            continue
        channel, rank = found
        column = _measured(replace(raw, unit=_written_unit(channel, raw, vocabulary)))
        if len(column.values) > 1 and (refined := vocabulary.refine(channel, column)):
            channel, column = refined
            ranked[channel].append(((bool(np.ptp(column.values) == 0), rank), column))
    return [
        (channel, column)
        for channel in vocabulary.terms
        for _, column in sorted(ranked[channel], key=lambda entry: entry[0])
    ]


def _written_unit(channel: str, column: Column, vocabulary: Vocabulary) -> str:
    """The caller's, else the one beside the column or in its name, else none."""
    if stated := vocabulary.stated_unit(channel, column.name):
        return printable(stated)
    units = [
        unit for unit in (column.unit, vocabulary.parts(column.name)[1]) if unit.casefold() not in NO_UNIT
    ]
    if len(units) > 1 and compatible(*units) and convert(np.ones(1), *units)[0] != 1:
        raise InputError(
            f"The column {column.name!r} is also said to be in {column.unit}. State its true unit."
        )
    return units[0] if units else ""


def _measured(column: Column) -> Column:
    """Without missing samples, invalid-value markers and repeats of a timestamp."""
    keep = np.abs(column.values) < FLOAT_MARKER
    marked = np.isin(column.values, INVALID_MARKERS)
    if len(rest := column.values[keep & ~marked]):
        # A distance may well pass 9999: a marker is one only far from the other values.
        margin = np.ptp(rest)
        marked &= (column.values < rest.min() - margin) | (column.values > rest.max() + margin)
    time, values = column.time[keep & ~marked], column.values[keep & ~marked]
    first = np.diff(time, prepend=-np.inf) > 0
    return replace(column, time=time[first], values=values[first])


def _unstated_unit(
    log: Log, channel: str, column: Column, vocabulary: Vocabulary, known: Mapping[str, Series]
) -> str:
    ours = vocabulary.terms[channel].unit
    if (
        unit := vocabulary.certain_unit(channel, column, known, ours if log.format == JSON else None)
    ) is None:
        raise InputError(
            f"The column {column.name!r} states no unit, and its values do not settle it. "
            f"State the unit of {channel}: {vocabulary.choices(channel)}."
        )
    return unit


def _series(channel: str, column: Column, vocabulary: Vocabulary) -> Series:
    term = vocabulary.terms[channel]
    try:
        values = convert(column.values, column.unit, term.unit)
    except InputError as error:
        raise InputError(f"The column {column.name!r} is read as {channel}. {error}") from None
    valid = (values >= term.low) & (values <= term.high)
    outside = np.unique(column.values[~valid])
    if valid.sum() < 2 or (len(outside) > MAX_OWN_MARKERS and 1 - valid.mean() > MAX_INVALID_SHARE):
        raise InputError(
            f"The column {column.name!r} reaches {max(outside, key=abs):g} {column.unit}, but {channel} lies "
            f"between {term.low:g} and {term.high:g} {term.unit}. "
            f"State its true unit: {vocabulary.choices(channel)}."
        )
    return Series(column.time[valid], values[valid])


def _must_be_read(log: Log, channel: str, column: Column, vocabulary: Vocabulary) -> bool:
    stated = vocabulary.stated_unit(channel, column.name) or vocabulary.is_stated(channel, column.name)
    if stated or log.format == JSON:
        return True
    return vocabulary.insists(channel, column, plain=log.format in (TABLE, LONG_TABLE))
