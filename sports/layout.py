"""A course's layout: the common grid that its trials are aligned to, and its segments."""

import hashlib
from collections.abc import Iterable, Sequence

from pydantic import BaseModel, ConfigDict, Field

from sports.errors import InputError

SURVEYED = 24
"""How many sketches a layout is made from, at most: those that are first by `rank`."""


class StartLine(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)


class ContextSettings(BaseModel):
    """What a user states about a context. Whatever is left out is found from its uploads."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    start_line: StartLine | None = None
    finish_line: StartLine | None = Field(None, description="For a run that ends elsewhere than it starts.")
    length: float | None = Field(None, gt=0, le=100_000, description="Of one trial, in metres.")


class Axis(BaseModel):
    name: str
    unit: str
    values: list[float]


class Segment(BaseModel):
    name: str
    start: float
    end: float


class Layout(BaseModel):
    """Surveyed from the sketches of a course's uploads."""

    axis: Axis  # evenly spaced, both ends included
    segments: list[Segment]  # in order, covering the axis without gap or overlap
    start_line: StartLine | None = None
    outline: list[tuple[float, float]] | None = None  # metres east and north, one point an axis value
    reference: dict[str, list[float]] = Field(default_factory=dict)  # what the sport aligns against
    finish_line: StartLine | None = None
    closed: bool = True  # whether a trial ends where it starts
    confirmed: bool = False  # marks, position or several uploads show that the axis is one whole trial
    guessed_line: bool = False  # nothing showed where a trial starts, so the sport chose a place
    fixed_segments: bool = True  # a user knows them, by setting or naming them, so surveys keep them

    def with_segments(self, starts: Sequence[tuple[str, float]], fixed: bool = True) -> "Layout":
        """With segments of these names that begin at these places. Raises InputError."""
        first, last = self.axis.values[0], self.axis.values[-1]
        names, places = [name for name, _ in starts], [place for _, place in starts]
        if len(set(names)) < len(names):
            raise InputError("Two segments have one name. Give each its own.")
        if not places or places != sorted(set(places)) or not first <= places[0] <= places[-1] < last:
            raise InputError(
                f"Segments must start in rising order, from {first:g} to under {last:g} {self.axis.unit}."
            )
        bounds = [first, *places[1:], last]  # the first holds all that comes before the second
        segments = [Segment(name=name, start=bounds[i], end=bounds[i + 1]) for i, name in enumerate(names)]
        return self.model_copy(update={"segments": segments, "fixed_segments": fixed})


class Sketch(BaseModel):
    """What one upload shows of its course, whatever other uploads show. Only its sport reads the fields."""

    extent: float  # of a trial, along the axis
    trials: int = 1  # how many of that extent the upload holds
    traces: dict[str, list[float]] = Field(default_factory=dict)  # evenly spaced over the extent
    start_line: StartLine | None = None
    facts: dict[str, float] = Field(default_factory=dict)

    @property
    def rank(self) -> str:
        """Sorts those that show more first, and the rest in an order that only their content decides."""
        digest = hashlib.sha256(self.model_dump_json().encode()).hexdigest()
        return f"{max(9 - len(self.traces), 0)}{digest[:23]}"


def surveyed(sketches: Iterable[Sketch]) -> list[Sketch]:
    """Those that a layout is made from, each once, in an order that does not depend on the one given."""
    by_rank = {sketch.rank: sketch for sketch in sketches}
    return [by_rank[rank] for rank in sorted(by_rank)[:SURVEYED]]
