"""The manifest of an exported model."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from app.http.fields import Slug
from app.models.schemas import ModelSettings
from assessment.answers import Report
from sports.layout import ContextSettings, Layout


class ExportedContext(BaseModel):
    """A context of the model. The weights know it by its position in the manifest."""

    name: Slug
    course: Slug
    settings: ContextSettings
    layout: Layout


class Manifest(BaseModel):
    format: Literal[1] = 1
    settings: ModelSettings
    trained_at: AwareDatetime | None = None  # releases up to 0.2.0 did not write it
    report: Report
    reference_gap: dict[Slug, float]
    contexts: list[ExportedContext] = Field(min_length=1, max_length=10_000)
