"""The requests and answers of the context endpoints."""

from datetime import datetime

from pydantic import BaseModel, Field

from app.http.messages import Input, Label, Slug
from sports.layout import Axis, ContextSettings, Segment, StartLine

_SEND_BACK = "As the context gave it. The request is refused if the layout has changed since."


class SegmentStart(Input):
    name: Label
    start: float = Field(description="On the axis. A segment ends where the next one starts.")
    end: float | None = Field(None, description="Ignored, so that an answer's segments can be sent back.")
    layout_version: Label | None = Field(None, description=_SEND_BACK)


class ContextRequest(ContextSettings):
    """The settings with which to create or change a context. A field that is left out keeps its value."""

    vehicle: Label | None = Field(None, description="Files that name another vehicle are refused.")
    course: Slug | None = Field(None, description="Contexts on one course share its line, axis and segments.")
    segments: list[SegmentStart] | None = Field(None, min_length=1, max_length=100)
    segment_names: dict[Label, Label] = Field(
        default_factory=dict, description="New names, by present name.", examples=[{"T11": "Hairpin"}]
    )
    layout_version: Label | None = Field(None, description=_SEND_BACK)


class ContextSegment(Segment):
    layout_version: str | None = Field(description="The context's, so that it comes back with the segment.")


class ContextSummary(BaseModel):
    id: str = Field(examples=["cota"])
    created_at: datetime
    vehicle: str | None
    course: str = Field(description="Its own id, unless it shares another's course.", examples=["cota"])
    settings: ContextSettings = Field(description="What a caller has stated.")
    start_line: StartLine | None = Field(description="As stated, or else as found.")
    finish_line: StartLine | None
    length: float | None = Field(description="In metres: as stated, or else as found.")
    layout_version: str | None = Field(
        description="Changes with the line or the axis. Null without a layout."
    )
    segments: list[ContextSegment]
    fixed_segments: bool = Field(
        description="A caller has set or named them, so every later layout has them."
    )
    unplaced_segments: list[str] = Field(
        description="Saved segments that are kept, but have no place until a file of their course arrives."
    )
    settled: bool = Field(description="No queued or running job may change its layout or trials.")
    participants: int = Field(description="Those with a trial here that counts.")
    trials: int = Field(description="Those that count.")
    modelled: bool = Field(description="The current model has bases for it, so it can predict here.")


class ContextAnswer(ContextSummary):
    axis: Axis | None = Field(description="Null until the first upload.")
    outline: list[tuple[float, float]] | None = Field(
        description="Metres east and north at each axis value, if an upload had position."
    )
