"""Compares two sets of trials segment by segment: measures facts, tests the differences, and words them.

The debrief (`assessment.advice`), the what-if and the comparison of one trial with a reference (`compare`,
below) all get their facts and phrases from here. The phrases are descriptions, such as "the reference brakes
14 m later". Only `assessment.advice.diagnosis` gives instructions, because only it checks that one is safe.
In array shapes, S is the number of segments and Q the number of kinds of fact.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, isnan

import numpy as np
from pydantic import BaseModel, Field, SkipValidation

from assessment.answers import Traces, traces
from assessment.records import TrialRecord
from assessment.reference import sign
from assessment.statistics import ALPHA, MeanDifference, Sample
from sports.catalogue import facts_of
from sports.facts import DECIMALS, Fact, Facts, Quantity, segment_times, stacked
from sports.layout import Axis, Layout
from sports.signals import Array, Channels, Mask, average
from sports.spec import DURATION, TIME, DomainSpec, FactSpec

_MAX_PHRASES = 3
_LIKELY = 0.2  # the one-sided p-value below which a difference counts as probably real


@dataclass(frozen=True)
class SegmentComparison:
    """The per-segment facts of a participant's trials and a reference's, with tests of their differences."""

    spec: DomainSpec
    facts: Facts
    own_trials: Array  # [N, S, Q]
    reference_trials: Array  # [M, S, Q]
    alpha: float = ALPHA  # the one-sided p-value below which a fact differs

    @property
    def quantities(self) -> Mapping[str, Quantity]:
        return self.facts.quantities

    @cached_property
    def columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.quantities)}

    @cached_property
    def min_reported_difference(self) -> Array:
        return np.array([quantity.min_reported_difference for quantity in self.quantities.values()])

    @cached_property
    def own(self) -> Sample:
        return Sample.of(self.own_trials)

    @cached_property
    def reference(self) -> Sample:
        return Sample.of(self.reference_trials)

    @cached_property
    def difference(self) -> MeanDifference:
        """[S, Q]: the participant's mean of each fact minus the reference's, with its standard error."""
        return MeanDifference.between(self.own, self.reference)

    @cached_property
    def _p_values(self) -> Array:
        """[S, Q]: the one-sided p-value of each fact's difference between the participant and the reference.

        It is 0 if the noise cannot be estimated, and infinite if the difference is too small to report or too
        large to be plausible.
        """
        size = np.abs(self.difference.value)
        actionable = (size >= self.min_reported_difference) & (
            size <= [q.plausible for q in self.quantities.values()]
        )
        return np.where(actionable, np.nan_to_num(self.difference.p_value()), inf)

    @cached_property
    def differs(self) -> Mask:
        """[S, Q]: True where a fact's difference is significant at `alpha`, and of a reportable size."""
        return self._p_values < self.alpha

    @cached_property
    def likely(self) -> Mask:
        """[S, Q]: True where a fact's difference passes the lenient significance level `_LIKELY`.

        That is enough evidence to name the fact as the cause of a loss that is itself significant.
        """
        return self._p_values < max(self.alpha, _LIKELY)

    @property
    def at_face_value(self) -> Mask:
        """[S, Q]: True where a fact's difference is of a reportable size, whether significant or not."""
        return self._p_values < 1

    @cached_property
    def shortfall(self) -> Array:
        """[S, Q]: how much better the reference's fact is, in multiples of `min_reported_difference`.

        It is negative where the participant is better, and 0 where the difference is not significant.
        """
        return np.where(self.differs, self.improvement / self.min_reported_difference, 0)

    @cached_property
    def improvement(self) -> Array:
        """[S, Q]: how much better the reference's fact is than the participant's, in the fact's own unit.

        It is 0 for a fact that has no known better direction.
        """
        near = np.array([np.nan if q.near is None else q.near for q in self.quantities.values()])
        toward = np.abs(self.own.mean - near) - np.abs(self.reference.mean - near)
        return np.where(
            np.isnan(near), -self.difference.value * [q.better for q in self.quantities.values()], toward
        )

    def gap(self, segment: int, fact: str) -> float:
        """Return the reference's mean of a fact in a segment minus the participant's, or NaN if missing."""
        return -float(self.difference.value[segment, self.columns[fact]]) if fact in self.columns else np.nan

    def likely_gap(self, segment: int, fact: str) -> float:
        """Return the reference's mean of a fact minus the participant's, or 0 unless it is probably real."""
        return (
            self.gap(segment, fact)
            if fact in self.columns and self.likely[segment, self.columns[fact]]
            else 0.0
        )

    def max_step(self, fact: str) -> float:
        """Return the largest change in a fact, in its own unit, that one piece of advice may ask for.

        This is the spec's `step`. Without one, it is 0 if the spec words the advice as a cue with no amount,
        and otherwise infinite.
        """
        wording = self.spec.facts.get(fact, FactSpec())
        return wording.step or (0 if wording.cue else inf)

    def describe(self, subject: str, raised: Collection[str] = ()) -> list[tuple[dict[str, Fact], list[str]]]:
        """Return, for each segment, its facts and a few phrases that state how the reference differs.

        `subject` names the reference in the phrases. They describe facts that can cause a loss, first those
        in which the reference is better, or else the one largest other difference. `raised` lists the
        subskills that a what-if raised. If one of their own facts got worse, that is prediction noise and
        gets no phrase.
        """
        kinds, described = list(self.quantities.items()), []
        own, reference = (side.mean.round(DECIMALS).tolist() for side in (self.own, self.reference))
        for segment in range(len(own)):
            facts = {
                name: Fact(
                    q.label, mine, None if isnan(theirs) else theirs, q.unit, q.place, q.channel, q.peak
                )
                for (name, q), mine, theirs in zip(kinds, own[segment], reference[segment], strict=True)
                if not isnan(mine)
            }
            found = []
            for column in np.flatnonzero(self.differs[segment]).tolist():
                (name, quantity), shortfall = kinds[column], self.shortfall[segment, column]
                unsaid = shortfall < 0 and any(each in raised for each in quantity.subskills[:1])
                # Leave out the segment's time, which does not explain how the time was gained.
                if not unsaid and (quantity.cause or name != TIME):
                    size = abs(self.gap(segment, name)) / quantity.min_reported_difference
                    found.append((quantity.cause, bool(shortfall > 0), size, name))
            found.sort(reverse=True)
            names = [name for cause, *_, name in found if cause][:_MAX_PHRASES] or [f[-1] for f in found[:1]]
            orders = (self.quantities[name].order(self.spec, self.gap(segment, name)) for name in names)
            described.append((facts, [as_statement(subject, order) for order in orders]))
        return described


def compare_segments(
    spec: DomainSpec, layout: Layout, own: Sequence[Channels], reference: Sequence[Channels]
) -> SegmentComparison:
    """Measure the per-segment facts of two sets of aligned trials, and return their comparison.

    Both sets are read in one pass, so that events such as braking zones are matched between them. No
    significance test is applied: every difference of a reportable size counts.
    """
    facts = facts_of(spec).read(spec, layout, stacked([*own, *reference]))
    return SegmentComparison(spec, facts, facts.values[: len(own)], facts.values[len(own) :], alpha=1)


def as_statement(subject: str, order: str) -> str:
    """Turn an instruction such as "brake 14 m later" into "the reference brakes 14 m later"."""
    verb, rest = order.split(" ", 1)
    ending = "es" if verb.endswith(("ch", "sh", "s")) else "s"
    return f"{subject} {verb[:-1] + 'ies' if verb.endswith('ry') else verb + ending} {rest}"


# One trial against a reference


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
    """Compare one trial with the mean of the reference trials: traces, metrics and each segment's gap."""
    metrics = {
        name: (value, float(Sample.of(np.array(values)).mean))
        for name, value in trial.metrics.items()
        if (values := [other.metrics[name] for other in reference if name in other.metrics])
    }
    aligned = stacked([each.aligned for each in (trial, *reference)])
    channels = {name: values for name, values in aligned.items() if name == TIME or name in spec.channels}
    mine = {name: values[0] for name, values in channels.items() if np.isfinite(values[0]).any()}
    theirs = _mean_traces(spec, {name: values[1:] for name, values in channels.items()})
    if TIME in channels:
        paces = np.diff(channels[TIME])
        usual = _fill_step_times(
            average(paces[1:]), np.nan_to_num(paces[0], nan=float(np.nanmean(paces))), metrics[DURATION][1]
        )
        own = _fill_step_times(paces[0], usual, metrics[DURATION][0])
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


def _mean_traces(spec: DomainSpec, trials: Channels) -> Channels:
    """Return the mean trace of each channel over the stacked trials.

    In a sport whose channels form a kinematic sequence, each trace is rescaled to the mean of the peaks.
    """
    means = {name: average(values) for name, values in trials.items() if np.isfinite(values).any()}
    for name, mean in means.items() if spec.display.sequence else ():
        # Peaks come at slightly different moments, so their mean trace is flatter than any of them.
        if name != TIME and (top := np.nanmax(mean)) > 0:
            means[name] = mean * Sample.of(np.fmax.reduce(trials[name], 1)).mean / top
    return means


def _fill_step_times(pace: Array, usual: Array, duration: float) -> Array:
    """Return the seconds spent on each grid step (`pace`), with NaNs filled in, scaled to sum to `duration`.

    The time that the known steps leave over is divided among the missing steps in proportion to `usual`.
    """
    if (missing := np.isnan(pace)).any():
        left = max(duration - np.nansum(pace), 0.5 * usual[missing].sum())
        pace = np.where(missing, usual * left / usual[missing].sum(), pace)
    return np.asarray(pace * duration / pace.sum())
