"""An upload's racing channels, whatever the file's format."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sports.errors import InputError
from sports.formats.decoding import listing, tally
from sports.formats.log import JSON, Column
from sports.formats.reading import read_file
from sports.formats.vocabulary import Vocabulary
from sports.racing.pedals import with_real_travel
from sports.racing.unstated_units import FULL_FRACTION, certain_unit, is_in_g, is_path
from sports.racing.vocabulary import CONDITION_TERMS, TERMS
from sports.recording import Recording, Series
from sports.spec import DomainSpec
from sports.trial import Array, ReadOptions
from sports.units import alternatives, compatible, convert, is_unit

MAX_STEP_IN_SECONDS = 2.0  # no logger is slower, so a longer step is in some smaller unit
MIN_PEAK_FRACTION = 0.3  # a pedal labelled % that peaks between this and 1 is a fraction
MOTION = ({"speed"}, {"latitude", "longitude"}, {"x", "y"}, {"distance"})
ACCELERATIONS = ("lateral_accel", "longitudinal_accel")
NULL_ISLAND = 1e-6  # degrees: a receiver without a fix reports 0, 0
PETROL = 0.75  # kg a litre


class RacingVocabulary(Vocabulary):
    condition_terms = CONDITION_TERMS
    reads_metrics = False

    def in_unit_of(self, condition: str, column: Column) -> Column:
        if condition == "fuel" and compatible(column.unit, "l"):
            return replace(column, unit="kg", values=convert(column.values, column.unit, "l") * PETROL)
        return column

    def refine(self, channel: str, column: Column) -> tuple[str, Column] | None:
        if channel == "lap":
            return channel, replace(column, unit="")
        if channel not in TERMS or channel == "speed":
            return channel, column
        if not column.values.any() or column.unit == "calculated":
            return None  # a sensor that is not fitted, or a phone's guess at one
        if channel in ("brake", "brake_pressure") and compatible(column.unit, "bar"):
            return "brake_pressure", column
        if channel == "brake_pressure" and compatible(column.unit, "%"):
            channel = "brake"
        if channel == "brake" and _is_switch(column.values):
            channel = "brake_on"
        mislabelled = column.unit == "%" and MIN_PEAK_FRACTION < column.values.max() <= FULL_FRACTION
        if mislabelled and not self.stated_unit(channel, column.name):
            return channel, replace(column, unit="fraction")  # as iRacing and its exporters write it
        return channel, column

    def certain_unit(
        self, channel: str, column: Column, known: Mapping[str, Series], default: str | None
    ) -> str | None:
        return certain_unit(channel, column, known, default) if channel in TERMS else self.terms[channel].unit

    def is_in_seconds(self, step: float) -> bool:
        return step <= MAX_STEP_IN_SECONDS

    def insists(self, channel: str, column: Column, plain: bool) -> bool:
        # X and Y may be anything, and steering in percent is no angle: asking for a unit would not help.
        other_quantity = is_unit(column.unit) and not compatible(column.unit, self.terms[channel].unit)
        return channel == "speed" or (plain and not other_quantity and channel not in ("x", "y", "lap_timer"))

    def choices(self, channel: str) -> str:
        if channel == "brake":
            return f"{alternatives('%')} for pedal travel, or {alternatives('bar')} for pressure"
        return super().choices(channel)


def read_recording(data: bytes, spec: DomainSpec, options: ReadOptions) -> Recording:
    recording = read_file(data, RacingVocabulary(spec, options, TERMS))
    if _has_g_labelled_as_si(recording):
        in_g = {column.column: "g" for column in recording.columns if column.channel in ACCELERATIONS}
        restated = options.model_copy(update={"units": in_g | options.units})
        recording = read_file(data, RacingVocabulary(spec, restated, TERMS))
        recording.notes.append("The accelerations are labelled m/s^2, but the change in speed shows g.")
    recording = with_real_travel(recording)
    channels, notes = _with_valid_position(recording)
    lost = [column for column in recording.columns if column.channel in recording.channels.keys() - channels]
    ignored = recording.ignored + [column.column for column in lost]
    if lost:
        names = listing([column.column for column in lost])
        notes.append(f"No position was read from {names}: it is not a path that matches the car's speed.")
    if not any(needed <= channels.keys() for needed in MOTION):
        raise InputError(
            "The upload has no speed, position or distance, so it shows no lap. Add one, or state which "
            f"column holds speed. Columns not read: {listing(ignored) or 'none'}."
        )
    return replace(
        recording,
        channels=channels,
        columns=[column for column in recording.columns if column not in lost],
        ignored=ignored,
        notes=recording.notes + notes,
    )


def _is_switch(values: Array) -> bool:
    return any(((values == 0) | (values == on)).all() for on in (1, 100))


def _has_g_labelled_as_si(recording: Recording) -> bool:
    """Some simulators' MoTeC files do this, which shows against the change in speed."""
    speed, acceleration = (recording.channels.get(name) for name in ("speed", "longitudinal_accel"))
    return bool(
        recording.format.startswith("MoTeC") and speed and acceleration and is_in_g(acceleration, speed)
    )


def _with_valid_position(recording: Recording) -> tuple[dict[str, Series], list[str]]:
    """Without the fixes of a receiver that has none, and without coordinates that are not a place."""
    channels, unfixed = dict(recording.channels), 0
    for name in channels.keys() & {"latitude", "longitude"}:
        time, values = channels[name].time, channels[name].values
        valid = np.abs(values) > NULL_ISLAND
        unfixed = max(unfixed, int((~valid).sum()))
        channels[name] = Series(time[valid], np.where(values > 180, values - 360, values)[valid])
    for pair in (("latitude", "longitude"), ("x", "y")):
        whole = all(name in channels and len(channels[name].time) > 1 for name in pair)
        # In a file, X and Y may be an accelerometer's axes, or Y may be height.
        if not whole or ("x" in pair and recording.format != JSON and not is_path(channels)):
            channels = {name: series for name, series in channels.items() if name not in pair}
    return channels, tally("Positions of 0, 0 mean no fix, and were left out", unfixed)
