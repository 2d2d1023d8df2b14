"""The queries and answers of the skill, prediction and progress endpoints."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from app.http.messages import (
    MAX_PAGE,
    Input,
    Label,
    Last,
    Number,
    Page,
    RowId,
    Slug,
    Time,
    Version,
    Wait,
    by_name,
)
from assessment.answers import (
    ChangeOverTime,
    Counterfactual,
    HistoryPoint,
    Prediction,
    Recommendations,
    Skill,
)
from assessment.segments import Comparison
from sports.spec import Conditions, Name


class FitQuery(Input):
    model: Version | None = Field(None, description="The current model, unless given.")
    last: Last | None = Field(None, description="The domain's window, unless given.")
    until: Time | None = Field(None, description="Use nothing that was recorded or measured later.")


class SkillQuery(FitQuery):
    context: Slug | None = Field(None, description="Use only trials in this context.")
    wait: Wait = 0


class Heading(BaseModel):
    participant: str = Field(examples=["sim-07"])
    model: int = Field(description="Embeddings and scores compare only within one version.", examples=[1])


class SkillAnswer(Skill, Heading):
    stale: bool = Field(description="Pending work could change this answer. `wait` waits for it.")


Points = Annotated[float, Field(ge=-1e6, le=1e6, strict=True)]
ConditionPair = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}=[^\x00-\x1f]{1,64}$")]


class ContextQuery(FitQuery):
    context: Slug = Field(description="Where to predict. The person need have no trial there.")
    wait: Wait = 0


class SituationQuery(ContextQuery):
    condition: list[ConditionPair] = Field(
        default_factory=list,
        max_length=16,
        description="CONDITION=VALUE. The others are those of the person's latest trial.",
        examples=[["surface=wet"]],
    )

    @property
    def conditions(self) -> Conditions:
        return dict(sorted(by_name("condition", self.condition).items()))


class ToScore(Input):
    to: Points


class ByPoints(Input):
    by: Points


class FromDonor(Input):
    donor: Slug


class CounterfactualRequest(ContextQuery):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"context": "cota", "changes": {"control_inputs": {"to": 90}}}]}
    )

    changes: dict[Name, ToScore | ByPoints | FromDonor] = Field(max_length=16)
    conditions: dict[Name, Label | Number] = Field(
        default_factory=dict, max_length=16, description="The others are those of the person's latest trial."
    )


class FreshHeading(Heading):
    stale: bool = Field(description="Work is pending that may change this answer. `wait` waits for it.")


class PredictionAnswer(Prediction, FreshHeading):
    context: str


class CounterfactualAnswer(Counterfactual, FreshHeading):
    context: str


class RecommendationsAnswer(Recommendations, FreshHeading):
    context: str
    next: None = None


class HistoryQuery(Input):
    model: Version | None = None
    last: Last | None = None
    wait: Wait = 0
    limit: int = Field(200, ge=1, le=MAX_PAGE)
    cursor: str = Field("0", pattern=r"^[0-9]{1,9}$", description="The `next` of the page before.")


class ChangeQuery(Input):
    before: Time = Field(description="The earlier date.")
    after: Time = Field(description="The later date.")
    model: Version | None = None
    last: Last | None = None
    wait: Wait = 0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.before >= self.after:
            raise ValueError("make `before` earlier than `after`")
        return self


Against = Literal["usual", "best", "expert", "other", "trial"]


class ComparisonQuery(Input):
    against: Against | None = Field(None, description="`usual`, unless `other` or `against_trial` is given.")
    other: Slug | None = Field(None, description="The participant to compare with.")
    against_trial: RowId | None = Field(None, description="Any trial of the same context to compare with.")
    until: Time | None = Field(None, description="Choose the reference from trials recorded by this time.")
    model: Version | None = Field(None, description="Whose experts to use. The current model, unless given.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.against = self.against or ("other" if self.other else "trial" if self.against_trial else "usual")
        if (self.against == "other") != bool(self.other) or (self.against == "trial") != bool(
            self.against_trial
        ):
            raise ValueError(
                "give one of against=usual, best or expert, other=PARTICIPANT and against_trial=ID"
            )
        return self


class OutingPoint(HistoryPoint):
    outing: int = Field(description="Numbers the person's outings from 1, over all contexts.")


class HistoryAnswer(Page[OutingPoint], FreshHeading):
    pass


class ChangeAnswer(ChangeOverTime, FreshHeading):
    pass


class ComparisonAnswer(Comparison):
    participant: str
    trial_id: int
    context: str
    against: Against
    against_trial: int | None = Field(description="The reference, where it is the best or a chosen trial.")
    model: int | None = Field(description="The model whose expert reference was used, if one was.")
