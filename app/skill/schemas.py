from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from app.http.fields import Input, Label, Last, Number, Slug, Time, Version, Wait, by_name
from assessment.answers import Counterfactual, Prediction, Recommendations, Skill
from sports.spec import Conditions, Name

Points = Annotated[float, Field(ge=-1e6, le=1e6, strict=True)]
ConditionPair = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}=[^\x00-\x1f]{1,64}$")]


class FitQuery(Input):
    model: Version | None = Field(None, description="The current model, unless given.")
    last: Last | None = Field(None, description="The domain's window, unless given.")
    until: Time | None = Field(None, description="Use nothing that was recorded or measured later.")


class SkillQuery(FitQuery):
    context: Slug | None = Field(None, description="Use only trials in this context.")
    wait: Wait = 0


class ContextQuery(FitQuery):
    context: Slug = Field(description="Where to predict. The person need have no trial there.")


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


class Heading(BaseModel):
    participant: str = Field(examples=["sim-07"])
    model: int = Field(description="Embeddings and scores compare only within one version.", examples=[1])


class SkillAnswer(Skill, Heading):
    stale: bool = Field(description="A newer change waits for its fit.")


class PredictionAnswer(Prediction, Heading):
    context: str


class CounterfactualAnswer(Counterfactual, Heading):
    context: str


class RecommendationsAnswer(Recommendations, Heading):
    context: str
    next: None = None
