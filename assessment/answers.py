"""Defines the response bodies that the assessment returns for skill, predictions, what-ifs and training.

The schemas in `app` extend these classes with the participant's name and the model's version.
"""

from datetime import datetime
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field, SkipValidation

from sports.facts import DECIMALS, Fact
from sports.layout import Axis
from sports.signals import Channels
from sports.spec import Conditions

Evidence = Literal["observed", "inferred", "unmeasured"]
Traces = SkipValidation[dict[str, list[float | None]]]  # large, and never from a client


def traces(channels: Channels) -> Traces:
    """Convert channel arrays to lists for JSON, with values rounded and None in place of NaN."""
    drawn: Traces = {}
    for name, values in channels.items():
        drawn[name] = values.round(DECIMALS).tolist()
        for gap in np.isnan(values).nonzero()[0].tolist():
            drawn[name][gap] = None
    return drawn


class Estimate(BaseModel):
    """A value with its 90% interval."""

    value: float
    low: float
    high: float


class Percentile(Estimate):
    """Overall skill on a scale from the novice reference (0) to the expert reference (100), clamped to it."""

    position: float = Field(description="The percentile before it is clamped to between 0 and 100.")
    position_low: float
    position_high: float


class SubskillAnswer(BaseModel):
    slice: list[float]
    evidence: Evidence
    score: Estimate | None = Field(description="0 at the cohort's weak end and 100 at its strong end.")
    measured: str | None = Field(None, description="What was really measured, where the name claims more.")


class UnusedDrill(BaseModel):
    """A metric with a stored drill result that the fit ignored, because the model cannot use its value."""

    metric: str
    low: float | None = Field(description="Results from `low` to `high` are used. Null if none can be.")
    high: float | None
    note: str = Field(description="The warning, which is also among `notes`.")


class Skill(BaseModel):
    trials: int = Field(description="How many trials the answer rests on.")
    unused_trials: int = Field(description="Recent trials in contexts that have no bases, or another group.")
    unused_drills: list[UnusedDrill] = Field(default_factory=list)
    group: str | None = Field(
        description="Names the contexts that shared people or drills link. Compare only within one."
    )
    percentile: Percentile | None = Field(description="Null when there is none to give; `notes` says why.")
    cohort_rank: float | None = Field(
        description="The share of the group's training cohort below this person."
    )
    embedding: list[float]
    subskills: dict[str, SubskillAnswer]
    unusual: bool = Field(description="The trials are unlike anyone's in the cohort.")
    notes: list[str]


class Situation(BaseModel):
    conditions: Conditions = Field(
        description="The conditions assumed: those that were asked for, and otherwise the person's latest."
    )


class Prediction(Situation):
    axis: Axis
    channels: Traces
    performance: Estimate = Field(description="The predicted performance of the next trial.")
    notes: list[str]


class SegmentGain(BaseModel):
    name: str
    start: float
    end: float
    gain: float | None = Field(description="Null unless the performance measure is a sum, as lap time is.")
    differences: list[str] = Field(description="What would differ here, as statements and never as orders.")
    facts: dict[str, Fact] = Field(description="`own` is now, and `reference` the what-if.")


class Shift(BaseModel):
    current: float
    counterfactual: float


class Counterfactual(Situation):
    axis: Axis
    current: Traces
    counterfactual: Traces
    gain: Estimate = Field(description="In the performance measure's unit, positive when better.")
    clear: bool = Field(description="The gain, or the loss from a lowered score, stands out from noise.")
    segments: list[SegmentGain]
    metrics: dict[str, Shift] = Field(description="Each metric measured for this person, before and after.")
    scores: dict[str, Shift] = Field(description="Each changed score, after any bounding.")
    notes: list[str]


class Recommendation(BaseModel):
    subskill: str
    evidence: Evidence
    potential: Estimate = Field(
        description="The gain from reaching the expert's level in this subskill. It is 0 at or beyond it."
    )
    expert_score: float = Field(description="The expert's level in this subskill.")
    step: Shift = Field(description="The score now, and after one realistic step.")
    gain: Estimate = Field(
        description="The gain from that step. A what-if of the same step has the same gain."
    )
    clear: bool = Field(description="The step's gain stands out from noise.")
    segments: list[SegmentGain] = Field(description="The three segments where the step changes most.")


class Recommendations(Situation):
    items: list[Recommendation] = Field(description="The largest potential first.")
    notes: list[str]


class HistoryPoint(BaseModel):
    trial: int
    recorded_at: datetime
    trials: int
    group: str | None = Field(description="Points can be compared only within one group.")
    percentile: Percentile | None
    scores: dict[str, Estimate | None]


class Difference(Estimate):
    changed: bool = Field(description="Beyond noise, allowing for all the scores that were compared.")


class ChangeOverTime(BaseModel):
    trials_before: int
    trials_after: int
    changed: bool
    percentile: Difference | None
    scores: dict[str, Difference | None] = Field(description="Null unless observed at both dates.")
    notes: list[str]


class TrialEmbedding(BaseModel):
    trial: int
    recorded_at: datetime
    trials: int = Field(description="How many earlier trials the embedding rests on.")
    group: str | None = Field(description="Embeddings can be compared only within one group.")
    embedding: list[float]


class SubskillReport(BaseModel):
    metrics: list[str] = Field(description="Those of its metrics that the cohort has.")
    reliability: float | None = Field(description="Held-out correlation of scores between halves of trials.")
    drill_agreement: float | None = Field(description="Held-out correlation of trials' score with drills.")
    seen_in_trials: bool


class Report(BaseModel):
    """A model's accuracy on participants who were held out of its training. It names no participant."""

    recipe: str
    participants: int
    rated_participants: int | None = Field(None, description="How many of them have the performance measure.")
    trials: int
    contexts: list[str]
    folds: int
    subskills: dict[str, SubskillReport]
    rmse: dict[str, float] = Field(description="On later trials, by method, in channel standard deviations.")
    rank_correlation: dict[str, float] = Field(description="With performance in later trials, by method.")
    forecast: dict[str, float] = Field(
        default_factory=dict,
        description="Where performance is a rating or an outcome: by method, the rank correlation with "
        "each person's mean, forecast without seeing any of their ratings or outcomes.",
    )
    performance_coverage: float | None = Field(description="Share of later trials inside the 90% interval.")
    notes: list[str]
