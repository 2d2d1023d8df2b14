"""The requests and answers of the lesson and effect endpoints."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from app.http.messages import Input, Label, PageQuery, Slug, Time
from assessment.answers import Estimate
from assessment.effects import Effect

MAX_ITEMS = 20

Line = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]+$", max_length=300)]
Note = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$", max_length=2000)]


class ItemRequest(Input):
    segment: Label = Field(description="The name of one of the context's segments.")
    cause: Label | None = Field(
        None, description="A fact, `overshoot`, `slide`, `inconsistency` or your own."
    )
    drill: Line | None = Field(None, description="Any short name for what they were to practise.")
    note: Note | None = None
    advice: Note | None = Field(
        None, description="What they were told. By default, the follow-up quotes `note`."
    )


class LessonRequest(Input):
    model_config = ConfigDict(json_schema_extra={"examples": [{"context": "cota", "coach": "head coach"}]})

    context: Slug
    given_at: Time | None = Field(None, description="Now, unless given.")
    coach: Label | None = None
    items: list[ItemRequest] | None = Field(
        None,
        min_length=1,
        max_length=MAX_ITEMS,
        description="By default, the focus of the debrief as of then.",
    )


class LessonQuery(PageQuery):
    context: Slug | None = None


class Outcome(BaseModel):
    """The change in a taught segment at the participant's first outing after the lesson."""

    gain: Estimate | None = Field(description="Positive when better, beyond the other segments' change.")
    changed: bool = Field(description="Whether the change exceeds noise, allowing for multiple comparisons.")
    text: str


class LessonItemAnswer(BaseModel):
    segment: str = Field(description="Its present name, or its last one if it is not `placed`.")
    placed: bool = Field(description="False while the context has no layout of the course it was given on.")
    cause: str | None = None
    drill: str | None = None
    note: str | None = None
    advice: str | None = None
    outcome: Outcome | None = Field(
        None, description="Null until there is an outing before it and one after."
    )


class Lesson(BaseModel):
    id: int
    context: str = Field(examples=["cota"])
    given_at: datetime
    coach: str | None
    items: list[LessonItemAnswer]


class EffectsQuery(Input):
    by: Literal["drill", "coach", "cause"] = "drill"
    context: Slug | None = Field(None, description="Only the lessons that were given in this context.")
    until: Time | None = Field(None, description="Use no lesson or trial from later.")


class NamedEffect(Effect):
    name: str = Field(examples=["brake markers"])


class EffectsAnswer(BaseModel):
    by: str
    unit: str = Field(description="The unit of the performance measure.")
    items: list[NamedEffect] = Field(description="The largest effect first.")
    notes: list[str] = Field(description="Show them with the effects.")
