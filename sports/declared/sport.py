"""Implements `Sport` for a domain that only its spec describes.

`reading` reads the recording and cuts it into repetitions, and `alignment` surveys a layout and puts each
trial on it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

import numpy as np

from sports import InputError
from sports.declared.alignment import agree, align, merged, realign, sketch_of, survey
from sports.declared.reading import Cut, cut, read_recording
from sports.formats.decoding import MAX_SAMPLES, check_limit
from sports.layout import ContextSettings, Layout, Sketch, stretch_segments, stretch_spans
from sports.signals import Channels
from sports.spec import DURATION, TIME, DomainSpec
from sports.trial import Reading, ReadOptions, Recording, Trial

MIN_SAMPLES = 5
COPY_TOLERANCE = 1e-4  # of a channel's range: rounding on export, far below what anyone can repeat


class Declared:
    survey = staticmethod(survey)
    agree = staticmethod(agree)
    carry_segments = staticmethod(stretch_segments)
    locate_spans = staticmethod(stretch_spans)
    realign = staticmethod(realign)

    def read(
        self,
        data: bytes,
        spec: DomainSpec,
        settings: ContextSettings,
        layout: Layout | None,
        options: ReadOptions,
    ) -> Reading:
        recording = read_recording(data, spec, options)
        trials, sketches = _trials(recording, spec), []
        for index, trial in enumerate(trials):
            with _skipping(trials, index, spec):
                if not trial.skipped:
                    _check(trial)
                    sketches.append(sketch_of(trial.samples, spec))
        if not sketches:
            return recording.reading(trials, layout)
        sketch = merged(sketches, spec)
        layout = layout or self.survey([sketch], spec, settings, None)
        for index, trial in enumerate(trials):
            with _skipping(trials, index, spec):
                if not trial.skipped:
                    trials[index] = replace(trial, aligned=align(trial, spec, layout))
        stated = [*recording.metrics, *recording.metric_columns]
        return replace(recording.reading(trials, layout), sketch=sketch, stated_metrics=stated)

    def lies_on(self, sketch: Sketch, layout: Layout) -> bool:
        return False

    def measure(self, samples: Channels) -> dict[str, float]:
        return {DURATION: float(samples[TIME][-1])}

    def same(self, first: Channels, second: Channels) -> bool:
        """Return whether every channel that both trials hold agrees at every point that both saw."""
        agreeing = set()
        for name in first.keys() & second.keys():
            if (seen := np.isfinite(first[name] + second[name])).any():
                one, other = first[name][seen], second[name][seen]
                if not np.allclose(one, other, rtol=1e-6, atol=COPY_TOLERANCE * np.ptp(one)):
                    return False
                agreeing.add(name)
        return bool(agreeing - {TIME})


@contextmanager
def _skipping(trials: list[Trial], index: int, spec: DomainSpec) -> Iterator[None]:
    """Skip the repetition in which an InputError arises. If the upload is one trial, refuse it."""
    try:
        yield
    except InputError as error:
        if not spec.repetitions:
            raise
        trials[index] = replace(trials[index], skipped=str(error))


def _check(trial: Trial) -> None:
    if (count := len(trial.samples[TIME])) < MIN_SAMPLES:
        raise InputError(f"The trial has {count} samples. Send a whole trial.")
    if trial.metrics[DURATION] <= 0:
        raise InputError("The metric duration is not above 0. Correct it, or leave it out to use the time.")


def _trials(recording: Recording, spec: DomainSpec) -> list[Trial]:
    """Cut the recording into trials, which are not yet aligned."""
    samples = _samples(recording)
    time, cuts = samples[TIME], [Cut(0.0, samples[TIME][-1])]
    if spec.repetitions:
        cuts = cut(recording.channels, spec.repetitions, spec)
    if len(cuts) > 1 and DURATION in recording.metrics:
        raise InputError(f"The upload holds {len(cuts)} repetitions, and one duration. Leave that out.")
    trials = []
    for part, stated in zip(cuts, _column_metrics(recording, cuts), strict=True):
        rows = slice(np.searchsorted(time, part.start), np.searchsorted(time, part.end, "right"))
        own = {name: values[rows] for name, values in samples.items()} | {TIME: time[rows] - time[rows][0]}
        metrics = {DURATION: float(own[TIME][-1])} | stated | recording.metrics
        trials.append(Trial(own, {}, metrics, float(time[rows][0]), part.skipped, metrics[DURATION]))
    return trials


def _samples(recording: Recording) -> Channels:
    """Put all channels on the union of their times, with NaN where a channel has no sample."""
    times = [series.time for series in recording.channels.values()]
    time = np.unique(np.concatenate([[0, recording.end], *times]))
    check_limit(len(time) * len(recording.channels), MAX_SAMPLES, "samples in its channels")
    samples = {TIME: time}
    for name, series in recording.channels.items():
        samples[name] = np.full(len(time), np.nan)
        samples[name][np.searchsorted(time, series.time)] = series.values
    return samples


def _column_metrics(recording: Recording, cuts: list[Cut]) -> list[dict[str, float]]:
    """Return each trial's metrics: the median of the cells nearest to it, or the file's only cell."""
    between = [(first.end + second.start) / 2 for first, second in pairwise(cuts)]
    metrics: list[dict[str, float]] = [{} for _ in cuts]
    for name, series in recording.metric_columns.items():
        cells = np.split(series.values, np.searchsorted(series.time, between))
        if len(series.values) == 1:
            cells = [series.values] * len(cuts)
        for own, values in zip(metrics, cells, strict=True):
            if len(values):
                own[name] = float(np.median(values))
    return metrics
