"""The shapes of answers: the server's own JSON, with arrays for traces and embeddings. A later server may
add fields. Times are RFC 3339 text, and a missing sample is NaN."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Traces = dict[str, Array]
Json = dict[str, Any]
Conditions = Mapping[str, str | float]
Evidence = Literal["observed", "inferred", "unmeasured"]


class Job(TypedDict):
    id: int
    domain: str
    kind: str
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    result: Json | None
    error: str | None
    request_id: str | None


class Trial(TypedDict):
    id: int | None
    upload_id: int | None
    context: str
    recorded_at: str
    start: float
    duration: float
    channels: list[str]
    metrics: dict[str, float]
    conditions: Conditions
    reason: str | None


class Upload(TypedDict):
    new: bool  # False if the server had it all already, and in a dry run
    upload_id: int | None
    added: int  # how many of the trials that count are new
    format: str
    trials: list[Trial]
    skipped: list[Trial]
    created: dict[str, bool]
    columns: list[dict[str, str]]
    ignored: list[str]
    notes: list[str]


class Estimate(TypedDict):
    value: float
    low: float
    high: float


class Percentile(Estimate):
    position: float  # the same three, unclamped
    position_low: float
    position_high: float


class Subskill(TypedDict):
    slice: Array
    evidence: Evidence
    score: Estimate | None
    measured: str | None  # what was really measured, where the channels cannot support the name


class _Assessed(TypedDict):
    participant: str
    model: int
    stale: bool  # pending work may change the answer
    notes: list[str]


class Skill(_Assessed):
    trials: int
    unused_trials: int
    unusual: bool
    percentile: Percentile | None
    group: str | None  # percentiles and ranks compare only within one
    cohort_rank: float | None
    embedding: Array
    subskills: dict[str, Subskill]


class Axis(TypedDict):
    name: str
    unit: str
    values: Array


class Prediction(_Assessed):
    context: str
    axis: Axis
    channels: Traces
    performance: Estimate


class Shift(TypedDict):
    current: float
    counterfactual: float


class Fact(TypedDict):
    label: str
    own: float
    reference: float | None
    unit: str


class SegmentGain(TypedDict):
    name: str
    start: float
    end: float
    gain: float | None
    facts: dict[str, Fact]
    differences: list[str]


class Counterfactual(_Assessed):
    context: str
    axis: Axis
    current: Traces
    counterfactual: Traces
    gain: Estimate
    clear: bool
    segments: list[SegmentGain]
    metrics: dict[str, Shift]
    scores: dict[str, Shift]


class Recommendation(TypedDict):
    subskill: str
    evidence: Evidence
    potential: Estimate
    expert_score: float
    step: Shift
    gain: Estimate
    clear: bool
    segments: list[SegmentGain]


class Recommendations(_Assessed):
    context: str
    items: list[Recommendation]


class SegmentReview(TypedDict):
    name: str
    start: float
    end: float
    loss: Estimate | None
    clear: bool
    spread: float | None
    facts: dict[str, Fact]
    differences: list[str]


class Step(TypedDict):
    fact: str
    change: float
    unit: str
    gain: Estimate


class Focus(TypedDict):
    segment: str
    subskill: str | None
    loss: Estimate
    cause: str | None
    advice: str
    why: str
    step: Step | None
    cautions: list[str]
    trials: int
    fact: str | None
    example_trial: int
    reference_trial: int | None
    drill: str | None


class FollowUp(TypedDict):
    segment: str
    gain: Estimate
    changed: bool
    text: str


class Debrief(TypedDict):
    participant: str
    context: str
    model: int | None
    stale: bool
    outings: list[Json]
    condition_sets: list[Json]
    advice_source: Literal["lesson", "debrief", "brief", "reconstructed"] | None
    against: Literal["expert", "best", "other"]
    trials: int
    started_at: str
    ended_at: str
    conditions: Conditions
    measure: Json
    outing: list[Json]
    best: Json | None
    ideal: float | None
    spread: float | None
    usual_spread: float | None
    segments: list[SegmentReview]
    priority: str | None
    focus: list[Focus]
    strengths: list[Json]
    patterns: list[Json]
    follow_up: list[FollowUp]
    measured: dict[str, str]
    summary: str
    notes: list[str]


class Table(TypedDict):
    as_of: str  # pass it as `since` to get what changes next
    items: list[Json]


class HistoryPoint(TypedDict):
    trial: int
    recorded_at: str
    trials: int
    outing: int
    group: str | None  # points compare only within one
    percentile: Percentile | None
    scores: dict[str, Estimate | None]


class Difference(Estimate):
    changed: bool  # beyond noise


class Change(TypedDict):
    participant: str
    model: int
    stale: bool
    trials_before: int
    trials_after: int
    changed: bool
    percentile: Difference | None
    scores: dict[str, Difference | None]
    notes: list[str]


class Embeddings(TypedDict):
    """Columns of equal length. `embedding` is a matrix, and `dimensions` names its columns."""

    model: int
    dimensions: NDArray[np.str_]
    participant: NDArray[np.str_]
    trials: NDArray[np.int64]
    group: NDArray[np.str_]  # embeddings compare only within one
    embedding: Array


class TrialEmbeddings(Embeddings):
    trial: NDArray[np.int64]
    context: NDArray[np.str_]
    recorded_at: NDArray[np.datetime64]  # UTC
    seen_in_training: NDArray[np.bool_]
