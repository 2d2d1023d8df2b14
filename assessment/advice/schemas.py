"""The debrief, in the shape that clients get. Text is in the units that the spec displays, numbers never."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from assessment.answers import Estimate
from sports.facts import Fact
from sports.spec import Conditions

Against = Literal["expert", "best", "other"]


class Measure(BaseModel):
    """What every value, loss and gain of the debrief is measured in."""

    metric: str
    unit: str
    better: Literal["higher", "lower"]
    additive: bool = Field(
        description="Losses are timed. If not, they are estimated from how the facts go with the measure."
    )


class OutingTrial(BaseModel):
    number: int = Field(description="From 1, in the order of the outing.")
    trial_id: int
    recorded_at: datetime
    value: float | None = Field(
        description="Null for a trial that lacks the measure, as an unrated one does."
    )
    used: bool = Field(
        description="False for one far off the pace, or made in other conditions than the last."
    )


class Best(BaseModel):
    trial_id: int
    value: float
    personal_best: bool = Field(description="No earlier trial in this context was better.")
    previous_best: float | None = Field(description="The best before this outing.")


class Reference(BaseModel):
    value: float | None = Field(description="Its performance.")
    trials: int


class SegmentReview(BaseModel):
    name: str
    start: float
    end: float
    loss: Estimate | None = Field(description="On a usual trial, positive when worse than the reference.")
    clear: bool = Field(description="The loss, or the gain, is beyond noise, allowing for all the segments.")
    spread: float | None = Field(description="Its standard deviation over the trials that are used.")
    facts: dict[str, Fact]
    differences: list[str] = Field(description="What the reference clearly does differently here.")


class Step(BaseModel):
    """What to change next time."""

    fact: str
    change: float = Field(description="Signed, in the fact's unit, and within the step that the spec sets.")
    unit: str
    gain: Estimate = Field(description="That this one step should bring, in the measure's unit.")


class ProvenDrill(BaseModel):
    """A drill that has clearly helped the school's pupils with one cause."""

    drill: str
    gain: Estimate = Field(description="In the taught segment, by the next outing.")
    text: str


class Shown(BaseModel):
    """Where a fault can be seen."""

    segment: str
    subskill: str | None = Field(
        description="The one that most limits the person, of those that can cause it. Null without a model."
    )
    fact: str | None = Field(description="The fact of the segment that shows it.")
    example_trial: int = Field(description="A trial that shows it.")
    reference_trial: int | None = Field(
        description="Against their own best, the trial to set the example against."
    )
    drill: str | None = Field(description="Null where a pattern or an earlier item already gives it.")
    drill_effect: ProvenDrill | None = Field(
        default=None, description="What the drill has gained for others, if it was chosen for that."
    )


class Focus(Shown):
    cause: str | None = Field(
        description="A fact, `overshoot`, `slide` or `inconsistency`. Null if none stands out."
    )
    loss: Estimate = Field(
        description="That it causes: with what it passes on, and without what it inherits."
    )
    step: Step | None = Field(description="Null if the advice has no size.")
    advice: str = Field(description="The step, in words.")
    why: str = Field(description="The evidence, with the whole gap to the reference.")
    cautions: list[str] = Field(description="Show them with the advice.")
    trials: int = Field(description="How many of the person's trials it rests on.")


class Strength(BaseModel):
    segment: str | None
    text: str


class Pattern(Shown):
    cause: str
    segments: list[str] = Field(description="Where it shows in this context. `segment` is the costliest.")
    contexts: list[str] = Field(description="Other contexts in whose latest outing it shows too.")
    text: str


class FollowUp(BaseModel):
    segment: str
    cause: str | None
    advice: str = Field(description="What the outing before was told.")
    gain: Estimate | None = Field(description="Positive when better, beyond the other segments' change.")
    changed: bool = Field(description="Beyond noise, either way, allowing for all the items.")
    text: str


class EarlierOuting(BaseModel):
    started_at: datetime
    ended_at: datetime = Field(description="As `until`, it gives that outing's debrief.")
    trials: int
    conditions: Conditions
    best: float | None
    usual: float | None


class Debrief(BaseModel):
    against: Against
    trials: int
    started_at: datetime
    ended_at: datetime = Field(description="When its last trial was recorded.")
    previous: EarlierOuting | None
    conditions: Conditions = Field(description="Of the trials that are reviewed.")
    measure: Measure
    outing: list[OutingTrial]
    best: Best | None = Field(description="Null if no trial has the measure.")
    ideal: float | None = Field(description="The sum of the outing's best segments, where they add up.")
    spread: float | None = Field(description="The standard deviation of its trials.")
    usual: float | None = Field(description="The winsorised mean of the trials that are used.")
    usual_spread: float | None = Field(description="The standard deviation of those.")
    reference: Reference | None = Field(description="Null when there is nothing to compare with.")
    segments: list[SegmentReview]
    priority: str | None = Field(description="The first of the recommendations. Null without a model.")
    focus: list[Focus] = Field(description="At most three things to fix, the largest loss first.")
    strengths: list[Strength]
    patterns: list[Pattern]
    follow_up: list[FollowUp] = Field(description="One item for each focus of the outing before.")
    measured: dict[str, str] = Field(
        description="For each subskill whose name claims more than the channels show, what was measured."
    )
    summary: str
    notes: list[str]
