"""The requests and answers of the trial and upload endpoints."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    field_validator,
)

from app.errors import ProblemError
from app.http.messages import Input, Label, Number, PageQuery, Slug, Time, by_name
from assessment.answers import Traces
from sports.spec import Conditions, Name
from sports.trial import ReadOptions, RecognisedColumn

Pair = Annotated[str, StringConstraints(pattern=r"^[^=\x00-\x1f]+=[^\x00-\x1f]*$", max_length=200)]
FileName = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]+$", max_length=255)]
_MAX_PAIRS = 100
_NUMBER = TypeAdapter(Number)

_ANY_VEHICLE = "Move it to the context even if its file names another vehicle."


class Trial(BaseModel):
    id: int | None = Field(description="Null in a dry run.")
    upload_id: int | None
    file: str | None = Field(description="The label of its upload.")
    number: int | None = Field(
        description="Its place among its file's whole trials, from 1. Null if not whole."
    )
    participant: str
    context: str
    recorded_at: datetime
    start: float = Field(description="Seconds into the upload.")
    duration: float = Field(examples=[148.62])
    channels: list[str] = Field(examples=[["distance", "speed", "time"]])
    metrics: dict[str, float]
    conditions: Conditions
    tags: dict[str, str]
    counts: bool = Field(description="It counts toward skill.")
    reason: str | None = Field(description="Why it does not count.")
    restorable: bool = Field(description="It is whole, so a caller can make it count.")


class TrialWithSamples(Trial):
    samples: Traces = Field(description="By channel, in the domain's units, with null for a missing sample.")


class TrialsQuery(PageQuery):
    context: Slug | None = None
    status: Literal["counted", "skipped", "all"] = "counted"


class TrialChange(Input):
    """The changes to make to a trial. A field that is left out keeps its value."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"excluded": True}, {"participant": "sim-08"}]})

    excluded: StrictBool | None = Field(
        None, description="True excludes it. False restores it, even if skipped."
    )
    participant: Slug | None = Field(None, description="Move it to this person.")
    context: Slug | None = Field(None, description="Move it to this context, aligning it anew.")
    any_vehicle: StrictBool = Field(False, description=_ANY_VEHICLE)
    recorded_at: Time | None = None
    metrics: dict[Name, Number | None] = Field(
        default_factory=dict, description="Ratings or outcomes to attach. Null removes one."
    )
    conditions: dict[Name, Label | Number | None] = Field(
        default_factory=dict, description="Null removes one."
    )


class UploadQuery(Input):
    context: Slug
    recorded_at: Time | None = Field(
        None, description="When the file starts. Else its own date, else it ends now."
    )
    column: list[Pair] = Field(
        default_factory=list,
        max_length=_MAX_PAIRS,
        description="CHANNEL=COLUMN, for an unrecognised column or marker. `CHANNEL=` leaves one out.",
        examples=[["speed=Vel"]],
    )
    unit: list[Pair] = Field(
        default_factory=list,
        max_length=_MAX_PAIRS,
        description="CHANNEL=UNIT, for a unit that the file does not state.",
        examples=[["speed=mph"]],
    )
    rate: float | None = Field(
        None,
        ge=0.01,
        le=100_000,
        description="Samples a second, for a file with no time column. It overrules the file's own rate.",
        examples=[60],
    )
    condition: list[Pair] = Field(
        default_factory=list,
        max_length=_MAX_PAIRS,
        description="CONDITION=VALUE, for every trial of the file.",
        examples=[["surface=wet"]],
    )
    metric: list[Pair] = Field(
        default_factory=list,
        max_length=_MAX_PAIRS,
        description="METRIC=VALUE, a rating or an outcome, for a file of one trial.",
        examples=[["rating=3.5"]],
    )
    label: FileName | None = Field(None, description="A name to know the file by.")
    any_vehicle: bool = Field(False, description="Take the file even if it names another vehicle.")
    dry_run: bool = Field(False, description="Show what was recognised, and store nothing.")

    def options(self, sidecar: str | None) -> ReadOptions:
        return ReadOptions(
            columns=by_name("column of", self.column),
            units=by_name("unit of", self.unit),
            rate=self.rate,
            sidecar=sidecar,
        )

    def metrics(self) -> dict[str, float]:
        return {name: _number(name, text) for name, text in by_name("metric", self.metric).items()}

    def conditions(self) -> dict[str, str]:
        return by_name("condition", self.condition)


def _number(name: str, text: str) -> float:
    try:
        return _NUMBER.validate_python(float(text))
    except (ValueError, ValidationError):
        raise ProblemError(f"The metric {name} cannot be {text!r}: give a number, such as 3.5.") from None


class UploadChange(Input):
    """The changes to make to an upload. A field that is left out keeps its value."""

    participant: Slug | None = Field(None, description="Move it and its trials to this person.")
    context: Slug | None = Field(None, description="Move it to this context, cutting it anew.")
    any_vehicle: StrictBool = Field(False, description=_ANY_VEHICLE)
    recorded_at: Time | None = Field(None, description="When the file starts.")
    label: FileName | None = None
    conditions: dict[Name, Label | Number | None] = Field(
        default_factory=dict, description="For all its trials. Null removes one."
    )


class Created(BaseModel):
    participant: bool = False
    context: bool = False


class UploadAnswer(BaseModel):
    upload_id: int | None = Field(description="Null in a dry run, and if all its trials were here already.")
    trials: list[Trial] = Field(description="Those that count toward skill.")
    added: int = Field(description="How many of those were not here before.")
    skipped: list[Trial] = Field(description="The others, each with its `reason`.")
    created: Created
    format: str = Field(examples=["MoTeC CSV"])
    vehicle: str | None
    columns: list[RecognisedColumn]
    ignored: list[str] = Field(description="Columns that were not used.")
    notes: list[str]


class StatedOptions(BaseModel):
    columns: dict[str, str] = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)
    rate: float | None = Field(None, description="The samples a second that the caller stated.")
    sidecar: bool = Field(False, description="A second file, such as an .ldx, is kept with it.")

    @field_validator("sidecar", mode="before")
    @classmethod
    def _is_kept(cls, text: object) -> bool:
        return bool(text)


class SharedTrials(BaseModel):
    upload_id: int
    trials: int = Field(description="How many of the trials that count both files hold.")


class Upload(BaseModel):
    id: int
    label: str | None
    context: str
    trials: int = Field(description="Those that it holds and that count, for this person in this context.")
    shared: list[SharedTrials] = Field(
        default_factory=list,
        description="The person's other files with some of the same trials. A move takes those trials along.",
    )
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
