"""The queries and answers of histories, changes and trial comparisons."""

from typing import Literal, Self

from pydantic import Field, model_validator

from app.http.fields import Input, Last, RowId, Slug, Time, Version, Wait
from app.http.limits import MAX_PAGE
from app.http.pages import Page
from app.predictions.schemas import FreshHeading
from assessment.answers import ChangeOverTime, HistoryPoint
from assessment.comparison import Comparison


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
