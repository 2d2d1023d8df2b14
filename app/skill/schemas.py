from pydantic import BaseModel, Field

from app.http.fields import Input, Last, Slug, Time, Version, Wait
from assessment.answers import Skill


class FitQuery(Input):
    model: Version | None = Field(None, description="The current model, unless given.")
    last: Last | None = Field(None, description="The domain's window, unless given.")
    until: Time | None = Field(None, description="Use nothing that was recorded or measured later.")


class SkillQuery(FitQuery):
    context: Slug | None = Field(None, description="Use only trials in this context.")
    wait: Wait = 0


class Heading(BaseModel):
    participant: str = Field(examples=["sim-07"])
    model: int = Field(description="Embeddings and scores compare only within one version.", examples=[1])


class SkillAnswer(Skill, Heading):
    stale: bool = Field(description="Pending work could change this answer. `wait` waits for it.")
