"""The query and the answer of a school's effects."""

from typing import Literal

from pydantic import BaseModel, Field

from app.http.messages import Input, Slug, Time
from assessment.effects import Effect


class EffectsQuery(Input):
    by: Literal["drill", "coach", "cause"] = "drill"
    context: Slug | None = Field(None, description="Only the lessons that were given there.")
    until: Time | None = Field(None, description="Use no lesson or trial from later.")


class NamedEffect(Effect):
    name: str = Field(examples=["brake markers"])


class EffectsAnswer(BaseModel):
    by: str
    unit: str = Field(description="That of the performance measure.")
    items: list[NamedEffect] = Field(description="The largest effect first.")
    notes: list[str] = Field(description="Show them with the effects.")
