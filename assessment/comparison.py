"""Compares one trial with the mean of others: their traces, the running gap, and each segment's facts.

It needs no model. The reference comes from `assessment.reference`, and the facts from `assessment.segments`.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field, SkipValidation

from assessment.answers import Traces, traces
from assessment.records import TrialRecord
from assessment.reference import sign
from assessment.segments import compare_segments
from assessment.statistics import Sample
from sports.facts import DECIMALS, Fact, segment_times, stacked
from sports.layout import Axis, Layout
from sports.signals import Array, Channels, average
from sports.spec import DURATION, TIME, DomainSpec


class SegmentGap(BaseModel):
    name: str
    start: float
    end: float
    gap: float | None = Field(description="Null unless the performance measure is a sum, as lap time is.")
    facts: dict[str, Fact]
    differences: list[str] = Field(description="What the reference does differently here.")


class Comparison(BaseModel):
    axis: Axis
    trial: Traces
    reference: Traces
    reference_trials: int
    gap: float | None = Field(
        description="In the performance measure's unit, positive when the trial is worse."
    )
    running_gap: SkipValidation[list[float] | None] = Field(
        description="The gap so far at each place on the axis. Null unless the measure is a sum."
    )
    segments: list[SegmentGap]
    metrics: dict[str, tuple[float, float]] = Field(description="The trial's value, then the reference's.")


def compare(
    spec: DomainSpec, layout: Layout, trial: TrialRecord, reference: Sequence[TrialRecord]
) -> Comparison:
    """Return a trial against the mean of the reference's trials."""
    metrics = {
        name: (value, float(Sample.of(np.array(values)).mean))
        for name, value in trial.metrics.items()
        if (values := [other.metrics[name] for other in reference if name in other.metrics])
    }
    aligned = stacked([each.aligned for each in (trial, *reference)])
    channels = {name: values for name, values in aligned.items() if name == TIME or name in spec.channels}
    mine = {name: values[0] for name, values in channels.items() if np.isfinite(values[0]).any()}
    theirs = _typical(spec, {name: values[1:] for name, values in channels.items()})
    if TIME in channels:
        paces = np.diff(channels[TIME])
        usual = _completed(
            average(paces[1:]), np.nan_to_num(paces[0], nan=float(np.nanmean(paces))), metrics[DURATION][1]
        )
        own = _completed(paces[0], usual, metrics[DURATION][0])
        mine[TIME], theirs[TIME] = np.r_[0, own.cumsum()], np.r_[0, usual.cumsum()]

    measure, count = spec.performance.metric, len(layout.segments)
    gap = sign(spec) * (metrics[measure][1] - metrics[measure][0]) if measure in metrics else None
    timed = measure == DURATION and TIME in channels
    running = sign(spec) * (theirs[TIME] - mine[TIME]) if timed else None
    gaps = (
        [None] * count
        if running is None
        else (segment_times(layout, running[None])[0].round(8) + 0.0).tolist()
    )
    compared = compare_segments(spec, layout, [trial.aligned], [each.aligned for each in reference])
    described = compared.describe("the reference")
    return Comparison(
        axis=layout.axis,
        trial=traces(mine),
        reference=traces(theirs),
        reference_trials=len(reference),
        gap=gap,
        running_gap=None if running is None else (running.round(DECIMALS) + 0.0).tolist(),
        segments=[
            SegmentGap(**dict(segment), gap=part, facts=found, differences=phrases)
            for segment, part, (found, phrases) in zip(layout.segments, gaps, described, strict=True)
        ],
        metrics=metrics,
    )


def _typical(spec: DomainSpec, trials: Channels) -> Channels:
    """Return the mean trace of each channel, from the stacked trials."""
    means = {name: average(values) for name, values in trials.items() if np.isfinite(values).any()}
    for name, mean in means.items() if spec.display.sequence else ():
        # Peaks come at slightly different moments, so their mean trace is flatter than any of them.
        if name != TIME and (top := np.nanmax(mean)) > 0:
            means[name] = mean * Sample.of(np.fmax.reduce(trials[name], 1)).mean / top
    return means


def _completed(pace: Array, usual: Array, duration: float) -> Array:
    """Return the pace with its gaps filled: their total time is shared out as the other side spends it."""
    if (missing := np.isnan(pace)).any():
        left = max(duration - np.nansum(pace), 0.5 * usual[missing].sum())
        pace = np.where(missing, usual * left / usual[missing].sum(), pace)
    return np.asarray(pace * duration / pace.sum())
