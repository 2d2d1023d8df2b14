"""Racing as a sport: an upload becomes laps."""

from dataclasses import replace

from sports.errors import InputError
from sports.layout import ContextSettings, Layout
from sports.racing.laps.duplicates import same_lap
from sports.racing.laps.survey import agree, lies_on, survey
from sports.racing.laps.trials import read_laps
from sports.racing.metrics import measure
from sports.racing.reading import read_recording
from sports.spec import DURATION, DomainSpec
from sports.trial import Reading, ReadOptions, Trial

TIMING_TOLERANCE = 0.05
"""A stated lap time may be the official one, which differs a little from the logger's."""


class Racing:
    survey = staticmethod(survey)
    agree = staticmethod(agree)
    lies_on = staticmethod(lies_on)
    measure = staticmethod(measure)
    same = staticmethod(same_lap)

    def read(
        self,
        data: bytes,
        spec: DomainSpec,
        settings: ContextSettings,
        layout: Layout | None,
        options: ReadOptions,
    ) -> Reading:
        recording = read_recording(data, spec, options)
        reading = read_laps(recording, spec, settings, layout)
        return replace(reading, trials=[_with_given(trial, recording.metrics) for trial in reading.trials])


def _with_given(trial: Trial, given: dict[str, float]) -> Trial:
    measured = trial.metrics[DURATION]
    if not trial.skipped and abs(given.get(DURATION, measured) - measured) > TIMING_TOLERANCE * measured:
        raise InputError(
            f"The metric duration is {given[DURATION]:g} s, but the lap's own clock says {measured:.3f} s. "
            "Give it in seconds, or leave it out."
        )
    return replace(trial, metrics=trial.metrics | given)
