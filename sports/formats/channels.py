"""Choosing a column for each channel, in the domain's unit and without invalid values."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sports.errors import InputError
from sports.formats.errors import listing, printable, tally
from sports.formats.log import JSON, LONG_TABLE, TABLE, Column, Log
from sports.formats.names import NO_UNIT, without_device
from sports.formats.vocabulary import Vocabulary
from sports.recording import Series
from sports.trial import RecognisedColumn
from sports.units import compatible, convert

# What loggers write in place of a reading: the ends of integer types, and rows of nines.
INVALID_MARKERS = (-99999, -9999, -999.9, -999, 999, 999.9, 9999, 99999, -32768, -32767, 32767, 32768, 65535)
LEAST_MARKER = min(map(abs, INVALID_MARKERS))
FLOAT_MARKER = 1e30
MAX_OWN_MARKERS = 3  # this few different values out of range are markers, however often they come
MAX_INVALID_SHARE = 0.05  # more than this out of range is a wrong unit, not a glitch


def read_channels(
    log: Log, vocabulary: Vocabulary
) -> tuple[dict[str, Series], list[RecognisedColumn], list[str]]:
    channels: dict[str, Series] = {}
    recognised, notes, repeats = [], [], 0
    refusals: dict[str, InputError] = {}
    omissions: dict[str, InputError] = {}
    # Twice, because a column without a unit may be settled by one that is recognised after it.
    for channel, column, raw in _candidates(log, vocabulary) * 2:
        if channel in channels:
            continue
        try:
            unit = column.unit or _unstated_unit(log, channel, column, vocabulary, channels)
            channels[channel] = _series(channel, column, unit, vocabulary)
        except InputError as fault:
            faults = refusals if _must_be_read(log, channel, column, vocabulary) else omissions
            faults.setdefault(channel, fault)
            continue
        recognised.append(RecognisedColumn(column=column.name, channel=channel, unit=unit))
        if raw.unit and unit and unit != raw.unit:
            notes.append(f"The column {raw.name!r} is labelled {raw.unit}, but was read as {unit}.")
        if len(raw.time) == len(channels[channel].time):
            continue
        time = raw.time[~np.isnan(raw.values)]
        moments = int(np.count_nonzero(time[1:] > time[:-1])) + 1
        repeats = max(repeats, len(time) - moments)
        invalid = moments - len(channels[channel].time)
        notes += tally(f"Values that cannot be measurements were left out of {raw.name!r}", invalid)
    if unsettled := [str(fault) for channel, fault in refusals.items() if channel not in channels]:
        raise InputError(" ".join(unsettled))
    if not channels:
        raise InputError(
            f"No channel with data was recognised among: {listing(log.names)}. "
            f"State which columns hold: {listing(list(vocabulary.terms))}."
        )
    notes += tally("Samples with the same time as the one before were left out", repeats)
    notes += [f"{name} was not read. {fault}" for name, fault in omissions.items() if name not in channels]
    return channels, recognised, notes


def _candidates(log: Log, vocabulary: Vocabulary) -> list[tuple[str, Column, Column]]:
    """Columns that hold data, best first within each channel: the channel, as refined, and as written."""
    ranked: dict[str, list[tuple[tuple[bool, int], Column, Column]]] = defaultdict(list)
    for raw in log.columns:
        if (found := vocabulary.channel_of(raw)) is None:
            continue
        channel, rank = found
        unit = _written_unit(channel, raw, vocabulary)
        written = raw if unit == raw.unit else replace(raw, unit=unit)
        column = _measured(written)
        if len(column.values) > 1 and (refined := vocabulary.refine(channel, column)):
            channel, column = refined
            ranked[channel].append(((bool(np.ptp(column.values) == 0), rank), column, written))
    return [
        (channel, column, written)
        for channel in vocabulary.terms
        for _, column, written in sorted(ranked[channel], key=lambda entry: entry[0])
    ]


def _written_unit(channel: str, column: Column, vocabulary: Vocabulary) -> str:
    """The caller's, else the one beside the column or in its name, else none."""
    if stated := vocabulary.stated_unit(channel, column.name):
        return printable(stated)
    in_name = vocabulary.parts(column.name)[1] or vocabulary.parts(without_device(column.name))[1]
    units = [unit for unit in (column.unit, in_name) if unit.casefold() not in NO_UNIT]
    if len(units) > 1 and compatible(*units) and convert(np.ones(1), *units)[0] != 1:
        raise InputError(
            f"The column {column.name!r} is also said to be in {column.unit}. State its true unit."
        )
    return units[0] if units else ""


def _measured(column: Column) -> Column:
    """Without missing samples, invalid-value markers and repeats of a timestamp."""
    size = np.abs(column.values)
    keep = size < FLOAT_MARKER
    if (size >= LEAST_MARKER).any() and (marked := np.isin(column.values, INVALID_MARKERS)).any():
        if len(rest := column.values[keep & ~marked]):
            # A distance may well pass 9999: a marker is one only far from the other values.
            margin = np.ptp(rest)
            marked &= (column.values < rest.min() - margin) | (column.values > rest.max() + margin)
        keep &= ~marked
    if keep.all() and (column.time[1:] > column.time[:-1]).all():
        return column
    time, values = column.time[keep], column.values[keep]
    first = np.ones(len(time), bool)
    first[1:] = time[1:] > time[:-1]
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


def _series(channel: str, column: Column, unit: str, vocabulary: Vocabulary) -> Series:
    term = vocabulary.terms[channel]
    try:
        values = convert(column.values, unit, term.unit) if term.unit else column.values
    except InputError as error:
        raise InputError(f"The column {column.name!r} is read as {channel}. {error}") from None
    valid = (values >= term.low) & (values <= term.high)
    if valid.all():
        return Series(column.time, values)
    outside = np.unique(column.values[~valid])
    if valid.sum() < 2 or (len(outside) > MAX_OWN_MARKERS and 1 - valid.mean() > MAX_INVALID_SHARE):
        raise InputError(
            f"The column {column.name!r} reaches {max(outside, key=abs):g} {unit}, but {channel} lies "
            f"between {term.low:g} and {term.high:g} {term.unit}. "
            f"State its true unit: {vocabulary.choices(channel)}."
        )
    return Series(column.time[valid], values[valid])


def _must_be_read(log: Log, channel: str, column: Column, vocabulary: Vocabulary) -> bool:
    stated = vocabulary.stated_unit(channel, column.name) or vocabulary.is_stated(channel, column.name)
    if stated or log.format == JSON:
        return True
    return vocabulary.insists(channel, column, plain=log.format in (TABLE, LONG_TABLE))
