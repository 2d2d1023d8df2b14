"""Reads an upload into a recording. This is the entry point of `sports.formats`.

It first picks a reader from the file's content, which gives a log. It then matches the log's columns to the
domain's channels, conditions and metrics, converts their units and drops invalid values. The sport cuts the
resulting recording into trials. To add a format, write its reader and list it here.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from sports import InputError
from sports.formats import binary, gps, json_trial, sheets
from sports.formats.decoding import (
    MAX_MAGNITUDE,
    MAX_SAMPLES,
    MAX_SECONDS,
    check_limit,
    head,
    listing,
    printable,
    tally,
    unpack,
)
from sports.formats.log import (
    FRAMES,
    JSON,
    LONG_TABLE,
    NO_UNIT,
    TABLE,
    Column,
    Log,
    Term,
    Vocabulary,
    key,
    split_unit,
    without_device,
)
from sports.formats.tables import loggers, plain
from sports.formats.tables.cells import is_frame, is_time
from sports.formats.tables.table import find_table
from sports.signals import Array, Series, compatible, convert
from sports.spec import TIME, ConditionSpec
from sports.trial import Condition, RecognisedColumn, Recording

# Each format is a function that recognises it and a function that reads it. The first match is used.
FILES = (
    (json_trial.matches, json_trial.read),
    (binary.is_ld, binary.read_ld),
    (binary.is_xrk, binary.read_xrk),
    (binary.is_ibt, binary.read_ibt),
    (gps.is_fit, gps.read_fit),
)
TEXTS = (
    (loggers.is_vbo, loggers.read_vbo),
    (gps.is_gpx, gps.read_gpx),
    (gps.is_laptimer, gps.read_laptimer),
    (gps.is_nmea, gps.read_nmea),
    (loggers.is_doves, loggers.read_doves),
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
    """Decompress an upload, and convert it to CSV if it is a workbook. Return the bytes and any notes."""
    data = unpack(data)
    return sheets.samples_as_csv(data) if sheets.is_workbook(data) else (data, [])


def read_file(data: bytes, vocabulary: Vocabulary) -> Recording:
    """Read an upload of any supported format into a recording. Unreadable data raises only InputError."""
    # A damaged file's numbers may overflow. They come out as NaN or infinity, and are dropped as invalid.
    with np.errstate(all="ignore"):
        data, notes = open_upload(data)
        log = _read_log(data, vocabulary)
        log = replace(log, notes=[*notes, *log.notes])
        if (sidecar := vocabulary.options.sidecar) and log.format == binary.LD_FORMAT:
            log = binary.with_sidecar(log, sidecar)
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
    if binary.LDX_ROOT in opening:
        raise InputError(
            "The upload is a MoTeC .ldx, which holds no samples. Send its .ld, with this beside it."
        )

    def channel_of(name: str) -> str | None:
        if is_time(name) or is_frame(name) or vocabulary.is_stated(TIME, name):
            return TIME
        return found[0] if (found := vocabulary.lookup(name)) else None

    table = find_table(data, channel_of)
    return next((read for matches, read in TABLES if matches(table)), plain.read_wide)(table, vocabulary)


MAX_BEACONS = 10_000  # a file with more has a faulty beacon channel


AnyLog = TypeVar("AnyLog", bound=Log)


def at_stated_rate(log: AnyLog, time: Array, rate: float | None) -> tuple[AnyLog, float]:
    """Stretch a log's clock so that the samples at `time` come at the rate that the caller stated.

    Returns the log and the factor. Gaps keep their length in samples, and slower channels stay in step.
    """
    if rate is None or (log.clock and log.clock.unit == FRAMES) or not len(steps := np.diff(np.unique(time))):
        return log, 1.0
    own_rate = float(np.maximum(np.round(steps / np.median(steps)), 1).sum() / steps.sum())
    if abs((stretch := own_rate / rate) - 1) < 1e-4:
        return log, 1.0
    return replace(
        log,
        columns=[replace(column, time=column.time * stretch) for column in log.columns],
        beacons=[beacon * stretch for beacon in log.beacons],
        notes=[*log.notes, f"The file's {own_rate:.4g} samples a second were read as {rate:g}, as stated."],
    ), stretch


def recognise(log: Log, vocabulary: Vocabulary) -> Recording:
    """Turn a log into a recording, by matching its columns to the domain's and converting their units."""
    _check_options(log, vocabulary)
    check_limit(sum(len(column.values) for column in log.columns), MAX_SAMPLES, "samples in its channels")
    end = max((float(np.abs(column.time).max(initial=0)) for column in log.columns), default=0.0)
    check_limit(end, MAX_SECONDS, "seconds of recording")
    channels, recognised, notes = read_channels(log, vocabulary)
    stated = _read_conditions_and_metrics(log, vocabulary)
    recognised = [*([log.clock] if log.clock else []), *recognised, *stated.columns]
    if len(log.beacons) > MAX_BEACONS:
        notes.append(
            f"The file's {len(log.beacons):,} beacons were left out: they come from a faulty channel."
        )
    used = {column.column for column in recognised}
    checked = replace(
        log,
        beacons=log.beacons if len(log.beacons) <= MAX_BEACONS else [],
        conditions=stated.conditions,
        notes=[*log.notes, *notes, *stated.notes],
        vehicle=printable(log.vehicle or "") or None,
    )
    ignored = [name for name in log.names if name and name not in used]
    return Recording(log.format, channels, recognised, ignored, end, stated.metrics, **checked.statements())


def _check_options(log: Log, vocabulary: Vocabulary) -> None:
    for channel, stated in vocabulary.options.columns.items():
        if stated and channel != TIME and not any(vocabulary.is_stated(channel, name) for name in log.names):
            raise InputError(
                f"The file has no column {printable(stated)!r}, stated for {channel}. "
                f"Use one of: {listing(log.names)}."
            )
    if not vocabulary.options.units:
        return
    names = (TIME, *vocabulary.terms, *vocabulary.spec.conditions, *vocabulary.spec.metrics, *log.names)
    known = {k for name in names for k in (key(name), split_unit(name)[0])}
    if unknown := [name for name in vocabulary.options.units if key(name) not in known]:
        raise InputError(
            f"A unit is stated for {listing(unknown)}, which is neither a channel nor a column. "
            f"Use one of: {listing(log.names)}."
        )


# What loggers write in place of a reading: the ends of integer types, and rows of nines.
INVALID_MARKERS = (-99999, -9999, -999.9, -999, 999, 999.9, 9999, 99999, -32768, -32767, 32767, 32768, 65535)
LEAST_MARKER = min(map(abs, INVALID_MARKERS))
FLOAT_MARKER = 1e30
MAX_OWN_MARKERS = 3  # this few different values out of range are markers, however often they come
MAX_INVALID_SHARE = 0.05  # more than this out of range is a wrong unit, not a glitch


def read_channels(
    log: Log, vocabulary: Vocabulary
) -> tuple[dict[str, Series], list[RecognisedColumn], list[str]]:
    """Pick the best column for each channel and convert it. Return the channels, their columns and notes."""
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
    """Return each usable column as (channel, cleaned column, original column), each channel's best first."""
    ranked: dict[str, list[tuple[tuple[bool, int], Column, Column]]] = defaultdict(list)
    for raw in log.columns:
        if (found := vocabulary.channel_of(raw)) is None:
            continue
        channel, rank = found
        unit = _written_unit(channel, raw, vocabulary)
        written = raw if unit == raw.unit else replace(raw, unit=unit)
        column = _without_invalid_samples(written)
        if len(column.values) > 1 and (refined := vocabulary.refine(channel, column)):
            channel, column = refined
            ranked[channel].append(((bool(np.ptp(column.values) == 0), rank), column, written))
    return [
        (channel, column, written)
        for channel in vocabulary.terms
        for _, column, written in sorted(ranked[channel], key=lambda entry: entry[0])
    ]


def _written_unit(channel: str, column: Column, vocabulary: Vocabulary) -> str:
    """Return the unit that the caller gave for a column, or else the one in the file, or else ""."""
    if stated := vocabulary.stated_unit(channel, column.name):
        return printable(stated)
    in_name = vocabulary.parts(column.name)[1] or vocabulary.parts(without_device(column.name))[1]
    units = [unit for unit in (column.unit, in_name) if unit.casefold() not in NO_UNIT]
    if len(units) > 1 and compatible(*units) and convert(np.ones(1), *units)[0] != 1:
        raise InputError(
            f"The column {column.name!r} is also said to be in {column.unit}. State its true unit."
        )
    return units[0] if units else ""


def _without_invalid_samples(column: Column) -> Column:
    """Return a column without missing samples, sentinel values such as -9999, and repeated timestamps."""
    size = np.abs(column.values)
    keep = size < FLOAT_MARKER
    if (size >= LEAST_MARKER).any() and (marked := np.isin(column.values, INVALID_MARKERS)).any():
        if len(rest := column.values[keep & ~marked]):
            # A real distance may pass 9999, so a value is a sentinel only if it is far from all others.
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


MAX_STRAY = 0.05  # the share of a condition's values that may be invalid, and take the previous value
_QUANTITY = re.compile(r"([-+]?\d+(?:\.\d+|,(?!\d{3}\b)\d+)?)\s*([^\d\s,.:]\S*)?")


@dataclass
class ConditionsAndMetrics:
    conditions: dict[str, Condition] = field(default_factory=dict)
    metrics: dict[str, Series] = field(default_factory=dict)
    columns: list[RecognisedColumn] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _read_conditions_and_metrics(log: Log, vocabulary: Vocabulary) -> ConditionsAndMetrics:
    """Read the conditions and metrics that a log's columns and header hold.

    An unreadable condition only adds a note, because conditions are optional. An unreadable metric raises
    InputError.
    """
    stated = ConditionsAndMetrics(dict(log.conditions))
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


def _add_condition(
    stated: ConditionsAndMetrics, name: str, column: Column, vocabulary: Vocabulary, plain: bool
) -> None:
    spec, term = vocabulary.spec.conditions[name], vocabulary.condition_term(name)
    unit = "" if spec.values else _unit(name, column, vocabulary)
    if term.needs_unit and not plain and not column.values.any():
        return  # a sensor that is not fitted
    # A plain table's column with the domain's own name is in the domain's unit. A logger's may be in any.
    if term.needs_unit and not unit and not (plain and key(column.name) == key(name)):
        raise InputError(f"{column.name!r} states no unit.")
    unit = unit or spec.unit
    if spec.values:
        values = _label_indexes(column, spec)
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


def _label_indexes(column: Column, spec: ConditionSpec) -> Array:
    """Return each row's index among the condition's declared values, or NaN for a rare unknown word."""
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
    """Return a numeric condition's values in its declared unit, with NaN for a rare value out of range."""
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
