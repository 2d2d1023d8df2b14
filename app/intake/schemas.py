from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints, TypeAdapter, ValidationError

from app.errors import ProblemError
from app.http.fields import Input, Label, Number, Slug, Time, by_name
from app.trials.attached import Attached, checked
from app.trials.schemas import Trial
from sports.spec import DomainSpec, Name
from sports.trial import ReadOptions, RecognisedColumn

Pair = Annotated[str, StringConstraints(pattern=r"^[^=\x00-\x1f]+=[^\x00-\x1f]*$", max_length=200)]
FileName = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]+$", max_length=255)]
_MAX_PAIRS = 100
_NUMBER = TypeAdapter(Number)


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

    def attached(self, spec: DomainSpec) -> Attached:
        metrics = {name: _number(name, text) for name, text in by_name("metric", self.metric).items()}
        return checked(spec, metrics, by_name("condition", self.condition))


def _number(name: str, text: str) -> float:
    try:
        return _NUMBER.validate_python(float(text))
    except (ValueError, ValidationError):
        raise ProblemError(f"The metric {name} cannot be {text!r}: give a number, such as 3.5.") from None


class UploadChange(Input):
    """Whatever is left out stays as it is."""

    participant: Slug | None = Field(None, description="Move it and its trials to this person.")
    context: Slug | None = Field(None, description="Move it to this context, cutting it anew.")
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
