"""One trial against the mean of others, by segment. It needs no model."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field, SkipValidation

from assessment.answers import Traces
from assessment.drawing import traces
from assessment.records import TrialRecord
from assessment.reference import sign
from assessment.statistics import Sample
from sports.catalogue import facts_of
from sports.facts import DECIMALS, Fact, average, segment_times, stacked
from sports.layout import Axis, Layout
from sports.phrases import contrast
from sports.spec import DURATION, TIME, DomainSpec
from sports.trial import Array, Channels


class SegmentGap(BaseModel):
    name: str
    start: float
    end: float
    gap: float | None = Field(description="Null unless the performance measure is a sum, as lap time is.")
    facts: dict[str, Fact]
    differences: list[str] = Field(
        description="What the reference does differently here: as an order only where it is the better."
    )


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
    metrics = {
        name: (value, float(Sample.of(np.array(values)).mean))
        for name, value in trial.metrics.items()
        if (values := [other.metrics[name] for other in reference if name in other.metrics])
    }
    channels = stacked([each.aligned for each in (trial, *reference)])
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
    behind = [(gap or 0) > 0 if part is None else part > 0 for part in gaps]
    facts = facts_of(spec).read(spec, layout, channels)
    pair = facts.values[0], Sample.of(facts.values[1:]).mean
    # With no clock, one pair of trials does not show which of their differences made one the better.
    described = contrast(spec, facts.quantities, pair, behind, "the reference", None if timed else ())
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
    means = {name: average(values) for name, values in trials.items() if np.isfinite(values).any()}
    for name, mean in means.items() if spec.display.sequence else ():
        # Peaks come at slightly different moments, so their mean trace is flatter than any of them.
        if name != TIME and (top := np.nanmax(mean)) > 0:
            means[name] = mean * Sample.of(np.fmax.reduce(trials[name], 1)).mean / top
    return means


def _completed(pace: Array, usual: Array, duration: float) -> Array:
    """The total time in a trial's gaps is known, and is shared out as the other side spends it."""
    if (missing := np.isnan(pace)).any():
        left = max(duration - np.nansum(pace), 0.5 * usual[missing].sum())
        pace = np.where(missing, usual * left / usual[missing].sum(), pace)
    return np.asarray(pace * duration / pace.sum())
