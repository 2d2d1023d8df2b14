from pydantic import BaseModel, Field


class Erasure(BaseModel):
    participant: str
    models: list[int] = Field(description="Versions whose bases hold the person's movement.")
    trained_on: list[int] = Field(description="Versions that learned from their trials in any way.")
    contexts: list[str] = Field(description="Contexts whose layout was made from the person's upload.")
    notes: list[str]
