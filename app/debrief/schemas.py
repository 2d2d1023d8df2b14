from typing import Self

from pydantic import Field, model_validator

from app.http.fields import Input, Slug, Time
from assessment.debrief.answers import Against, Debrief


class DebriefQuery(Input):
    context: Slug
    until: Time | None = Field(None, description="Review the person's last outing up to this time.")
    against: Against | None = Field(None, description="`expert` where there is one, else `best`.")
    other: Slug | None = Field(None, description="The participant to compare with.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.against = self.against or ("other" if self.other else None)
        if (self.against == "other") != bool(self.other):
            raise ValueError("give either against=expert, against=best or other=PARTICIPANT")
        return self


class DebriefAnswer(Debrief):
    participant: str = Field(examples=["sim-07"])
    context: str
    model: int | None = Field(description="The current model, if there is one.")
