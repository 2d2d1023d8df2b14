"""The answers of the service, as typed dictionaries. A later server may add fields.

Times are RFC 3339 text. This file is generated from the OpenAPI document by `make types`: do not edit it.
"""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from subskill_client.api import Array, Traces


class Job(TypedDict):
    id: int
    domain: str
    kind: str
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    result: dict[str, Any] | None
    error: str | None
    attempt: int
    request_id: str | None
    created_at: str
    started_at: str | None
    ended_at: str | None


class Key(TypedDict):
    id: int
    name: str
    scope: Literal["read", "write", "admin"]
    domains: list[str] | None
    participants: list[str] | None
    expires_at: str | None
    created_at: str
    revoked_at: str | None


class NewKey(TypedDict):
    id: int
    name: str
    scope: Literal["read", "write", "admin"]
    domains: list[str] | None
    participants: list[str] | None
    expires_at: str | None
    created_at: str
    revoked_at: str | None
    key: str


class Caller(TypedDict):
    id: int | None
    name: str
    scope: Literal["read", "write", "admin"]
    domains: list[str] | None
    participants: list[str] | None
    expires_at: str | None


class Event(TypedDict):
    id: int
    type: Literal[
        "trials.added",
        "trials.changed",
        "trials.removed",
        "drills.added",
        "drills.removed",
        "lessons.added",
        "lessons.removed",
        "skill.updated",
        "model.trained",
        "model.imported",
        "model.activated",
        "job.failed",
        "participant.erased",
    ]
    domain: str
    participant: str | None
    created_at: str
    timestamp: str
    data: dict[str, Any]


class Webhook(TypedDict):
    id: int
    url: str
    types: (
        list[
            Literal[
                "trials.added",
                "trials.changed",
                "trials.removed",
                "drills.added",
                "drills.removed",
                "lessons.added",
                "lessons.removed",
                "skill.updated",
                "model.trained",
                "model.imported",
                "model.activated",
                "job.failed",
                "participant.erased",
            ]
        ]
        | None
    )
    domains: list[str] | None
    created_at: str
    disabled_at: str | None


class NewWebhook(TypedDict):
    id: int
    url: str
    types: (
        list[
            Literal[
                "trials.added",
                "trials.changed",
                "trials.removed",
                "drills.added",
                "drills.removed",
                "lessons.added",
                "lessons.removed",
                "skill.updated",
                "model.trained",
                "model.imported",
                "model.activated",
                "job.failed",
                "participant.erased",
            ]
        ]
        | None
    )
    domains: list[str] | None
    created_at: str
    disabled_at: str | None
    secret: str


class Trial(TypedDict):
    id: int | None
    upload_id: int | None
    file: str | None
    number: int | None
    participant: str
    context: str
    recorded_at: str
    start: float
    duration: float
    channels: list[str]
    metrics: dict[str, float]
    conditions: dict[str, str | float]
    tags: dict[str, str]
    counts: bool
    reason: str | None
    restorable: bool


class Created(TypedDict):
    participant: bool
    context: bool


class RecognisedColumn(TypedDict):
    column: str
    channel: str
    unit: str


class UnusedDrill(TypedDict):
    metric: str
    low: float | None
    high: float | None
    note: str


class Percentile(TypedDict):
    value: float
    low: float
    high: float
    position: float
    position_low: float
    position_high: float


class Axis(TypedDict):
    name: str
    unit: str
    values: Array


class Estimate(TypedDict):
    value: float
    low: float
    high: float


class Shift(TypedDict):
    current: float
    counterfactual: float


class OutingSpan(TypedDict):
    started_at: str
    ended_at: str
    trials: int


class ConditionSet(TypedDict):
    conditions: dict[str, str | float]
    trials: int


class EarlierOuting(TypedDict):
    started_at: str
    ended_at: str
    trials: int
    conditions: dict[str, str | float]
    best: float | None
    usual: float | None


class Measure(TypedDict):
    metric: str
    unit: str
    better: Literal["higher", "lower"]
    additive: bool


class OutingTrial(TypedDict):
    number: int
    trial_id: int
    recorded_at: str
    value: float | None
    used: bool


class Best(TypedDict):
    trial_id: int
    value: float
    personal_best: bool
    previous_best: float | None


class Reference(TypedDict):
    value: float | None
    trials: int


class Strength(TypedDict):
    segment: str | None
    text: str


class FollowUp(TypedDict):
    segment: str
    cause: str | None
    advice: str
    gain: Estimate | None
    changed: bool
    text: str


class BriefSkill(TypedDict):
    percentile: Percentile | None
    subskills: dict[str, Estimate]


class Difference(TypedDict):
    value: float
    low: float
    high: float
    changed: bool


class NamedEffect(TypedDict):
    lessons: int
    participants: int
    effect: Estimate
    clear: bool
    before_and_after: float
    name: str


class Attempt(TypedDict):
    at: str
    status: int | None
    error: str | None
    retry_after: float | None


class Fact(TypedDict):
    label: str
    own: float
    reference: float | None
    unit: str
    place: bool
    channel: str | None
    peak: bool
    spread: float | None
    clear: bool | None


class ProvenDrill(TypedDict):
    drill: str
    gain: Estimate
    text: str


class Step(TypedDict):
    fact: str
    change: float
    unit: str
    gain: Estimate


class Outcome(TypedDict):
    gain: Estimate | None
    changed: bool
    text: str


class Upload(TypedDict):
    upload_id: int | None
    trials: list[Trial]
    added: int
    skipped: list[Trial]
    created: Created
    format: str
    vehicle: str | None
    columns: list[RecognisedColumn]
    ignored: list[str]
    notes: list[str]
    new: bool


class Prediction(TypedDict):
    participant: str
    model: int
    stale: bool
    conditions: dict[str, str | float]
    axis: Axis
    channels: Traces
    performance: Estimate
    notes: list[str]
    context: str


class Brief(TypedDict):
    participant: str
    context: str
    model: int | None
    stale: bool
    cue: str | None
    segment: str | None
    cause: str | None
    summary: str
    cautions: list[str]
    priority: str | None
    skill: BriefSkill | None


class HistoryPoint(TypedDict):
    trial: int
    recorded_at: str
    trials: int
    group: str | None
    percentile: Percentile | None
    scores: dict[str, Estimate | None]
    outing: int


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


class Effects(TypedDict):
    by: str
    unit: str
    items: list[NamedEffect]
    notes: list[str]


class Delivery(TypedDict):
    id: int
    event: int
    type: Literal[
        "trials.added",
        "trials.changed",
        "trials.removed",
        "drills.added",
        "drills.removed",
        "lessons.added",
        "lessons.removed",
        "skill.updated",
        "model.trained",
        "model.imported",
        "model.activated",
        "job.failed",
        "participant.erased",
    ]
    state: Literal["pending", "delivered", "failed"]
    attempts: list[Attempt]
    next_attempt_at: str | None


class Subskill(TypedDict):
    slice: Array
    evidence: Literal["observed", "inferred", "unmeasured"]
    score: Estimate | None
    measured: str | None


class SegmentGain(TypedDict):
    name: str
    start: float
    end: float
    gain: float | None
    differences: list[str]
    facts: dict[str, Fact]


class Recommendation(TypedDict):
    subskill: str
    evidence: Literal["observed", "inferred", "unmeasured"]
    potential: Estimate
    expert_score: float
    step: Shift
    gain: Estimate
    clear: bool
    segments: list[SegmentGain]


class SegmentReview(TypedDict):
    name: str
    start: float
    end: float
    loss: Estimate | None
    clear: bool
    spread: float | None
    facts: dict[str, Fact]
    differences: list[str]


class Focus(TypedDict):
    segment: str
    subskill: str | None
    fact: str | None
    example_trial: int
    reference_trial: int | None
    drill: str | None
    drill_effect: ProvenDrill | None
    cause: str | None
    loss: Estimate
    step: Step | None
    advice: str
    why: str
    cautions: list[str]
    trials: int


class Pattern(TypedDict):
    segment: str
    subskill: str | None
    fact: str | None
    example_trial: int
    reference_trial: int | None
    drill: str | None
    drill_effect: ProvenDrill | None
    cause: str
    segments: list[str]
    contexts: list[str]
    text: str


class LessonItem(TypedDict):
    segment: str
    placed: bool
    cause: str | None
    drill: str | None
    note: str | None
    advice: str | None
    outcome: Outcome | None


class SegmentGap(TypedDict):
    name: str
    start: float
    end: float
    gap: float | None
    facts: dict[str, Fact]
    differences: list[str]


class Skill(TypedDict):
    participant: str
    model: int
    trials: int
    unused_trials: int
    unused_drills: list[UnusedDrill]
    group: str | None
    percentile: Percentile | None
    cohort_rank: float | None
    embedding: Array
    subskills: dict[str, Subskill]
    unusual: bool
    notes: list[str]
    stale: bool


class Counterfactual(TypedDict):
    participant: str
    model: int
    stale: bool
    conditions: dict[str, str | float]
    axis: Axis
    current: Traces
    counterfactual: Traces
    gain: Estimate
    clear: bool
    segments: list[SegmentGain]
    metrics: dict[str, Shift]
    scores: dict[str, Shift]
    notes: list[str]
    context: str


class Recommendations(TypedDict):
    participant: str
    model: int
    stale: bool
    conditions: dict[str, str | float]
    items: list[Recommendation]
    notes: list[str]
    context: str
    next: None


class Debrief(TypedDict):
    participant: str
    context: str
    model: int | None
    outings: list[OutingSpan]
    condition_sets: list[ConditionSet]
    advice_source: Literal["lesson", "debrief", "brief", "reconstructed"] | None
    against: Literal["expert", "best", "other"]
    trials: int
    started_at: str
    ended_at: str
    previous: EarlierOuting | None
    conditions: dict[str, str | float]
    measure: Measure
    outing: list[OutingTrial]
    best: Best | None
    ideal: float | None
    spread: float | None
    usual: float | None
    usual_spread: float | None
    reference: Reference | None
    segments: list[SegmentReview]
    priority: str | None
    focus: list[Focus]
    strengths: list[Strength]
    patterns: list[Pattern]
    follow_up: list[FollowUp]
    measured: dict[str, str]
    summary: str
    notes: list[str]
    stale: bool


class Lesson(TypedDict):
    id: int
    context: str
    given_at: str
    coach: str | None
    items: list[LessonItem]


class Comparison(TypedDict):
    axis: Axis
    trial: Traces
    reference: Traces
    reference_trials: int
    gap: float | None
    running_gap: list[float] | None
    segments: list[SegmentGap]
    metrics: dict[str, tuple[float, float]]
    participant: str
    trial_id: int
    context: str
    against: Literal["usual", "best", "expert", "other", "trial"]
    against_trial: int | None
    model: int | None
