"""The kinds of value that callers send, each refused before it can reach the database."""

import re
import unicodedata
from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from app.errors import ProblemError
from app.http.limits import MAX_WAIT_SECONDS

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d(:\d\d(\.\d+)?)?([Zz]|[+\- ]\d\d:?\d\d)")
FIRST_YEAR, LAST_YEAR = 1900, 2199


def _with_offset(text: object) -> str:
    match = _RFC_3339.fullmatch(text) if isinstance(text, str) else None
    if not match:
        raise ValueError("write a time with its offset, such as 2026-03-01T14:30:00Z")
    # A plus sign that is typed into a URL arrives as a space.
    return match.string[: match.start(3)] + match[3].replace(" ", "+")


def _in_utc(moment: datetime) -> datetime:
    if not FIRST_YEAR <= moment.year <= LAST_YEAR:
        raise ValueError(f"give a year from {FIRST_YEAR} to {LAST_YEAR}")
    return moment.astimezone(UTC)


def _composed(text: str) -> str:
    """macOS spells an accented letter in two characters and Windows in one. Both name the same person."""
    return unicodedata.normalize("NFC", text)


Slug = Annotated[
    str,
    StringConstraints(
        pattern=r"^[^\x00-\x20\x7f/\\.]([^\x00-\x1f\x7f/\\]*[^\x00-\x20\x7f/\\])?$", max_length=64
    ),
    AfterValidator(_composed),
    Field(description="Up to 64 characters: no slash, no space at either end, no leading dot."),
]
Label = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]+$", max_length=100)]
Time = Annotated[datetime, BeforeValidator(_with_offset), AfterValidator(_in_utc)]
RowId = Annotated[int, Field(ge=1, le=2**53)]
Version = Annotated[int, Field(ge=1, le=2**31 - 1, description="A model's version.")]
Last = Annotated[int, Field(ge=1, le=1000, description="How many recent trials to use.")]
Wait = Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to hold the request at most.")]
Number = Annotated[float, Field(ge=-1e12, le=1e12, strict=True)]


def by_name(kind: str, pairs: list[str]) -> dict[str, str]:
    """The values of a repeatable NAME=VALUE parameter."""
    values: dict[str, str] = {}
    for name, value in (pair.split("=", 1) for pair in pairs):
        if values.setdefault(name, value) != value:
            raise ProblemError(f"The {kind} {name} is given two values: give it one.")
    return values


class Input(BaseModel):
    """A misspelt field is refused, since ignoring it would answer another question."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
