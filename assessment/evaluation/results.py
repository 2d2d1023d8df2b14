"""What an evaluation is asked for and what it gives."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from assessment.answers import Estimate

MethodName = Literal[
    "default",
    "paper",
    "paper_without_swaps",
    "paper_without_bases",
    "simclr",
    "beta_vae",
    "ae",
    "ae_lc",
    "median_performance",
    "context_mean",
    "shrunk_mean",
    "linear_regression",
]
METHOD_NAMES: tuple[MethodName, ...] = get_args(MethodName)


class EvaluationSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    methods: list[MethodName] = Field(list(METHOD_NAMES), min_length=1, max_length=len(METHOD_NAMES))
    folds: int = Field(5, ge=2, le=20, description="Each participant is held out in one of them.")
    seed: int = Field(0, ge=0, lt=2**31)
    given: int = Field(4, ge=1, le=200, description="How many of a held-out person's trials a method sees.")
    groups: dict[str, str] = Field({}, description="Skill groups by participant. Else thirds by performance.")
    ratings: dict[str, FiniteFloat] = Field({}, description="By participant; higher is better.")


class Measure(BaseModel):
    """The mean over folds."""

    value: float
    standard_error: float | None = Field(description="Null when only one fold gave a value.")


class Agreement(BaseModel):
    """Spearman correlation between a method's overall skill and the ratings, with 90% bootstrap intervals."""

    participants: int
    spearman: Estimate
    over_median_performance: Estimate = Field(description="The difference, on the same resamples.")


class MethodResult(BaseModel):
    """Null marks what a method cannot give, or what the data cannot show."""

    measures: dict[str, Measure | None]
    composites: dict[str, float | None]
    agreement: Agreement | None


class Evaluation(BaseModel):
    """The result of an evaluation. It names no participant."""

    participants: int
    trials: int
    folds: int
    seed: int
    given: int
    untrained_context: str | None = Field(description="Left out of training, to predict out of context.")
    methods: dict[MethodName, MethodResult]
    notes: list[str]
