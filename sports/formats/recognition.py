"""From a log, under the file's own names, to a recording under the domain's."""

from dataclasses import replace

import numpy as np

from sports.errors import InputError
from sports.formats.channels import read_channels
from sports.formats.errors import listing, printable
from sports.formats.limits import MAX_SAMPLES, MAX_SECONDS, check_limit
from sports.formats.log import Log
from sports.formats.names import key, split_unit
from sports.formats.statements import stated_in
from sports.formats.vocabulary import Vocabulary
from sports.recording import Recording
from sports.spec import TIME

MAX_BEACONS = 10_000  # more are a flickering channel


def recognise(log: Log, vocabulary: Vocabulary) -> Recording:
    _check_options(log, vocabulary)
    check_limit(sum(len(column.values) for column in log.columns), MAX_SAMPLES, "samples in its channels")
    end = max((float(np.abs(column.time).max(initial=0)) for column in log.columns), default=0.0)
    check_limit(end, MAX_SECONDS, "seconds of recording")
    channels, recognised, notes = read_channels(log, vocabulary)
    stated = stated_in(log, vocabulary)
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
