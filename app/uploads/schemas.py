from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field, field_validator

from sports.spec import Conditions


class StatedOptions(BaseModel):
    columns: dict[str, str] = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)
    rate: float | None = Field(None, description="The samples a second that the caller stated.")
    sidecar: bool = Field(False, description="A second file, such as an .ldx, is kept with it.")

    @field_validator("sidecar", mode="before")
    @classmethod
    def _is_kept(cls, text: object) -> bool:
        return bool(text)


class Upload(BaseModel):
    id: int
    label: str | None
    context: str
    trials: int = Field(description="Those that it holds and that count.")
    conditions: Conditions = Field(description="Those that a caller gave the whole file.")
    created_at: datetime
    recorded_at: datetime
    format: str
    size: int = Field(description="In bytes, as received.")
    digest: str = Field(description="SHA-256 of the bytes as received.")
    options: StatedOptions

    @field_validator("conditions", mode="before")
    @classmethod
    def _without_removed(cls, conditions: dict[str, Any]) -> Conditions:
        return {name: value for name, value in conditions.items() if value is not None}
