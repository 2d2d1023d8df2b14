"""The request and response bodies of the model and evaluation endpoints."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from app.http.messages import Input, Label, Number, Slug, Time, Version
from assessment.answers import Report
from assessment.evaluation.results import EvaluationSettings

Recipe = Literal["default", "paper"]


class TrainingRequest(Input):
    seed: int = Field(0, ge=0, lt=2**31)
    until: Time | None = Field(None, description="Use nothing that was recorded or measured later.")
    experts: list[Slug] = Field(default_factory=list, max_length=1000)
    novices: list[Slug] = Field(default_factory=list, max_length=1000)
    reanchor: bool = Field(False, description="Choose references anew, not the current model's.")
    recipe: Recipe = "default"
    augment: bool | None = Field(
        None, description="Add synthetic people to a small cohort of swings. By default only `paper` does."
    )


class CurrentModel(Input):
    model: Version


class References(BaseModel):
    experts: list[str]
    novices: list[str]
    gap: dict[str, float] = Field(
        description="The experts' lead over the novices, by context. Empty for a personal key."
    )


class ModelSettings(BaseModel):
    recipe: Recipe
    augment: bool | None
    seed: int
    until: datetime | None
    reanchor: bool


class ModelAnswer(ModelSettings):
    model: int = Field(description="The version.", examples=[1])
    current: bool
    created_at: datetime = Field(description="When it was added to this domain.")
    trained_at: datetime | None = Field(description="Null if it was imported from a file that does not say.")
    imported: bool
    contexts: list[str] = Field(
        description="The contexts that it can predict, including those added after training."
    )
    references: References
    report: Report


class EvaluationRequest(EvaluationSettings):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"methods": ["default", "paper", "linear_regression"], "folds": 5}]}
    )

    groups: dict[Slug, Label] = Field({}, description="By participant. Else thirds by performance.")
    ratings: dict[Slug, Number] = Field({}, description="By participant; higher is better.")
