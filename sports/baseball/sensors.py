"""Body-worn sensors: segment angles or angular speeds, as a JSON trial or a table."""

from collections.abc import Mapping

import numpy as np

from sports.baseball.filtering import TimeGrid
from sports.baseball.motion import Motion
from sports.baseball.repair import FROZEN, LEAST_MOVING, LEAST_TURNING, Repairs
from sports.baseball.tracking import stalled
from sports.errors import InputError
from sports.formats.log import Column
from sports.formats.vocabulary import Term, Vocabulary
from sports.recording import Recording, Series
from sports.signals import Mask, median, runs
from sports.spec import DomainSpec
from sports.trial import Array, ReadOptions
from sports.units import compatible

SEGMENTS = {
    "pelvis": "pelvis hips hip",
    "torso": "torso thorax trunk chest shoulders ribcage",
    "thigh": "leadthigh frontthigh thigh",
    "arm": "leadarm leadupperarm upperarm arm",
}
SPEED_WORDS = "speed angularspeed angularvelocity angvel rotationspeed rotationvelocity velocity vel omega"
ANGLE_WORDS = "angle rotation yaw turn"
MAX_ANGULAR_SPEED = 5000.0  # deg/s
HIGH = 3.0  # times the least speed that can stop dead
LONGEST_HOLD = 0.035  # s between two readings of the slowest sensor that is read
NEEDED = ("pelvis", "torso")
LINEAR = ("hand_speed", "bat_speed")


def _names(segment: str, words: str) -> str:
    return " ".join(name + word for word in words.split() for name in SEGMENTS[segment].split())


TERMS = {
    "hand_speed": Term("m/s", "handvelocity wristspeed wristvelocity", -50, 50),
    "bat_speed": Term("m/s", "batvelocity barrelspeed batheadspeed", -100, 100),
    **{
        f"{segment}_speed": Term("deg/s", _names(segment, SPEED_WORDS), -MAX_ANGULAR_SPEED, MAX_ANGULAR_SPEED)
        for segment in SEGMENTS
    },
    **{f"{segment}_angle": Term("deg", _names(segment, ANGLE_WORDS)) for segment in SEGMENTS},
}
CONDITION_TERMS = {"pitch_speed": Term("m/s", "pitchvelocity", 0, 50, needs_unit=True)}


class SensorVocabulary(Vocabulary):
    condition_terms = CONDITION_TERMS
    reads_metrics = False

    def __init__(self, spec: DomainSpec, options: ReadOptions):
        super().__init__(spec, options, TERMS)

    def certain_unit(
        self, channel: str, column: Column, known: Mapping[str, Series], default: str | None
    ) -> str | None:
        """Radians taken for degrees give no swing, but miles an hour would pass for metres a second."""
        return default if channel in LINEAR else self.terms[channel].unit

    def refine(self, channel: str, column: Column) -> tuple[str, Column] | None:
        """A sensor on the hand or the bat may give how fast it turns, which is not how fast it travels."""
        return None if channel in LINEAR and compatible(column.unit, "deg/s") else (channel, column)


def sensor_motion(recording: Recording) -> Motion:
    given = {name: series for name, series in recording.channels.items() if name in TERMS}
    for segment in NEEDED:
        if f"{segment}_speed" not in given and f"{segment}_angle" not in given:
            raise InputError(
                f"The upload holds no markers, and neither {segment}_speed nor {segment}_angle. "
                "Send motion capture, or state which column holds one of them."
            )
    grid = TimeGrid.covering((given.get("torso_speed") or given["torso_angle"]).time)
    channels, repairs = {}, Repairs()
    for name, series in given.items():
        segment, kind = name.split("_")
        if kind == "angle" and f"{segment}_speed" in given:
            continue
        time, values = series.time, np.unwrap(series.values, period=360) if kind == "angle" else series.values
        frozen = _frozen(name, time, values)
        repairs.add(FROZEN, name, time[frozen])
        repairs.add_short_gaps(name, time[~frozen], median(np.diff(time)))
        smooth = grid.low_passed(time, {segment: np.where(frozen, np.nan, values)})[segment]
        channels[f"{segment}_speed"] = grid.slope(smooth) if kind == "angle" else smooth
    # As from markers, only the pelvis and the torso turn one way or the other.
    channels = {name: v if name.startswith(NEEDED) else np.abs(v) for name, v in channels.items()}
    return Motion(grid, channels, channels, repairs.notes())


def _frozen(name: str, time: Array, values: Array) -> Mask:
    """Where a sensor stops dead, or holds one high speed, as it does at the end of its range."""
    if name.endswith("angle"):
        return stalled(time, np.diff(values), LEAST_TURNING)
    least = LEAST_MOVING if name in LINEAR else LEAST_TURNING
    frozen = stalled(time, values[1:] * np.diff(time), least)
    for run in runs((np.diff(values) == 0) & (np.abs(values[1:]) > HIGH * least)):
        if run.stop - run.start > 2 and time[run.stop] - time[run.start] > LONGEST_HOLD:
            frozen[run.start + 1 : run.stop + 1] = True
    return frozen
