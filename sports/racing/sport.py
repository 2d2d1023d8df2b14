"""Implements `Sport` for racing: `reading` turns an upload into a recording, and `laps` cuts it
into trials.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from sports import InputError
from sports.layout import ContextSettings, Layout
from sports.racing.laps.survey import agree, carry_segments, lies_on, locate_spans, survey
from sports.racing.laps.trials import read_laps
from sports.racing.laps.validate import same_lap
from sports.racing.metrics import measure
from sports.racing.reading import read_recording
from sports.signals import Channels
from sports.spec import DURATION, TIME, DomainSpec
from sports.trial import Reading, ReadOptions, Recording, Trial, seen

TIMING_TOLERANCE = 0.05
"""The fraction by which a stated lap time, which may be the official one, may differ from the logger's."""
SAME_DURATION = 2e-4  # s: stored samples are rounded


class Racing:
    survey = staticmethod(survey)
    agree = staticmethod(agree)
    lies_on = staticmethod(lies_on)
    carry_segments = staticmethod(carry_segments)
    locate_spans = staticmethod(locate_spans)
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
        return replace(
            reading, trials=[_with_stated_metrics(trial, recording.metrics) for trial in reading.trials]
        )

    def realign(
        self, trials: Sequence[Trial], recorded: Collection[str], spec: DomainSpec, layout: Layout
    ) -> list[Channels] | None:
        """Realign a stored lap that was a whole file, or return None so that the file is cut again.

        Laps of a longer outing are cut at the layout's start line, which needs the rows on both sides of it.
        """
        lap, *others = trials
        duration = lap.samples[TIME][-1]
        if others or abs(lap.metrics[DURATION] - duration) > SAME_DURATION:
            return None
        channels = {name: series for name in {*recorded} - {TIME} if (series := seen(lap.samples, name))}
        recording = Recording("stored", channels, end=duration, single_trial=True)
        again, *others = read_laps(recording, spec, ContextSettings(), layout).trials
        is_same = again.skipped == lap.skipped and abs(again.metrics[DURATION] - duration) < SAME_DURATION
        return [again.aligned] if is_same and not others else None


def _with_stated_metrics(trial: Trial, given: dict[str, float]) -> Trial:
    """Add the upload's own metrics to a lap. Raises InputError if its stated duration contradicts
    the clock.
    """
    measured = trial.metrics[DURATION]
    if not trial.skipped and abs(given.get(DURATION, measured) - measured) > TIMING_TOLERANCE * measured:
        raise InputError(
            f"The metric duration is {given[DURATION]:g} s, but the lap's own clock says {measured:.3f} s. "
            "Give it in seconds, or leave it out."
        )
    return replace(trial, metrics=trial.metrics | given)
