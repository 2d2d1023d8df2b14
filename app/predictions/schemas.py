"""The queries and answers of predictions, what-ifs and recommendations."""

from typing import Annotated

from pydantic import ConfigDict, Field, StringConstraints

from app.http.fields import Input, Label, Number, Slug, Wait, by_name
from app.skill.schemas import FitQuery, Heading
from assessment.answers import Counterfactual, Prediction, Recommendations
from sports.spec import Conditions, Name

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
