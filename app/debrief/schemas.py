"""The query and response schemas of the debrief and the brief.

The debrief's main body is defined in `assessment.advice.schemas`. This module adds its heading fields.
"""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from app.http.messages import Input, Slug, Time, Version, Wait
from app.skill.schemas import ConditionPair
from assessment.advice.schemas import Debrief
from assessment.answers import Estimate, Percentile
from assessment.reference import Against
from sports.spec import Conditions

MAX_BRIEF_BYTES = 2500


class DebriefQuery(Input):
    context: Slug
    until: Time | None = Field(None, description="Use no trial that anyone recorded later.")
    against: Against | None = Field(None, description="`expert` where there is one, else `best`.")
    other: Slug | None = Field(None, description="The participant to compare with.")
    condition: list[ConditionPair] = Field(
        default_factory=list,
        max_length=16,
        description="CONDITION=VALUE. Review the trials that have it, and not the largest comparable set.",
        examples=[["surface=wet"]],
    )
    model: Version | None = Field(None, description="The current model, unless given.")
    wait: Wait = 0

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.against = self.against or ("other" if self.other else None)
        if (self.against == "other") != bool(self.other):
            raise ValueError("give either against=expert, against=best or other=PARTICIPANT")
        return self


class OutingSpan(BaseModel):
    started_at: datetime
    ended_at: datetime = Field(description="As `until`, it gives that outing's debrief.")
    trials: int


class ConditionSet(BaseModel):
    conditions: Conditions = Field(description="Those in which the sets differ. Send them as `condition`.")
    trials: int


class DebriefHeading(BaseModel):
    participant: str = Field(examples=["sim-07"])
    context: str
    model: int | None = Field(description="The model that ranked the subskills, if there is one.")
    outings: list[OutingSpan] = Field(description="The person's outings here up to `until`, oldest first.")
    condition_sets: list[ConditionSet] = Field(description="The outing's comparable sets, the largest first.")
    advice_source: Literal["lesson", "debrief", "brief", "reconstructed"] | None = Field(
        description="What `follow_up` reports on: a recorded lesson, or the debrief or brief that was served "
        "for the previous outing. With none, it is `reconstructed` from the trials up to then."
    )


class DebriefAnswer(Debrief, DebriefHeading):
    stale: bool = Field(description="Work is pending that may change this answer. `wait` waits for it.")


class BriefQuery(Input):
    context: Slug
    wait: Wait = 0


class BriefSkill(BaseModel):
    percentile: Percentile | None
    subskills: dict[str, Estimate] = Field(description="Each measured subskill's score.")


class BriefAnswer(BaseModel):
    participant: str = Field(examples=["sim-07"])
    context: str
    model: int | None
    stale: bool = Field(description="Work is pending that may change this answer. `wait` waits for it.")
    cue: str | None = Field(description="The one thing to do next. It holds steady from trial to trial.")
    segment: str | None = Field(description="Where to do it.")
    cause: str | None
    summary: str
    cautions: list[str] = Field(description="Give them with the cue.")
    priority: str | None = Field(description="The subskill with the most potential. Null without a model.")
    skill: BriefSkill | None = Field(description="Null without a model.")
