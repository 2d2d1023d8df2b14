"""Defines a course's layout: the axis that its trials are aligned to, and its segments.

Each upload gives a `Sketch`, which is that file's own estimate of the course. The sport's survey combines the
sketches into a `Layout`, and every trial on the course is then resampled onto the layout's axis, so that
trials can be compared point by point.
"""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from sports import InputError

SURVEYED = 24
"""The largest number of uploads' sketches that are combined into one layout, chosen by `Sketch.rank`."""


class StartLine(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)


class ContextSettings(BaseModel):
    """A context's start line, finish line and length. Any that is omitted is detected from the uploads."""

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
    """A course's axis, segments and outline, estimated from its uploads. Trials are aligned to this axis."""

    axis: Axis  # evenly spaced, both ends included
    segments: list[Segment]  # in order, covering the axis without gap or overlap
    start_line: StartLine | None = None
    outline: list[tuple[float, float]] | None = None  # metres east and north, one point an axis value
    reference: dict[str, list[float]] = Field(default_factory=dict)  # typical traces to align trials to
    finish_line: StartLine | None = None
    closed: bool = True  # whether a trial ends where it starts
    confirmed: bool = False  # whether lap marks, positions or several uploads show that the axis is one trial
    guessed_line: bool = False  # whether the start line was chosen arbitrarily, since no file showed it
    fixed_segments: bool = True  # whether a user set the segments, so that later layouts must keep them

    @property
    def version(self) -> str:
        """A hash of the axis, start and finish lines and reference traces. Segments do not affect it."""
        geometry = self.model_dump_json(include={"axis", "start_line", "finish_line", "reference"})
        return hashlib.sha256(geometry.encode()).hexdigest()[:12]

    def with_segments(self, starts: Sequence[tuple[str, float]], fixed: bool = True) -> "Layout":
        """Return a copy of the layout whose segments are the given (name, start position) pairs.

        Raises InputError if a name is repeated, or if the starts do not rise within the axis.
        """
        first, last = self.axis.values[0], self.axis.values[-1]
        names, places = [name for name, _ in starts], [place for _, place in starts]
        if len(set(names)) < len(names):
            raise InputError("Two segments have one name. Give each its own.")
        if not places or places != sorted(set(places)) or not first <= places[0] <= places[-1] < last:
            raise InputError(
                f"Segments must start in rising order, from {first:g} to under {last:g} {self.axis.unit}."
            )
        bounds = [first, *places[1:], last]  # the first segment always starts at the axis's start
        segments = [Segment(name=name, start=bounds[i], end=bounds[i + 1]) for i, name in enumerate(names)]
        return self.model_copy(update={"segments": segments, "fixed_segments": fixed})

    def check_distinct(self, starts: Sequence[tuple[str, float]]) -> None:
        """Raise InputError if two segments start at the same axis point, which would leave one empty."""
        for (name, start), (next_name, next_start) in pairwise(sorted(starts, key=lambda pair: pair[1])):
            point, next_point = np.searchsorted(self.axis.values, [start, next_start])
            if point == next_point < len(self.axis.values):
                step = self.axis.values[1] - self.axis.values[0]
                raise InputError(
                    f"The segments {name} and {next_name} start at the same place. Remove one, or put their "
                    f"starts at least {1.01 * step:.3g} {self.axis.unit} apart."
                )

    def with_spaced_segments(self, starts: Sequence[tuple[str, float]]) -> "Layout":
        """Return a copy with these segments, after moving any starts that coincide or lie off the axis."""
        values = self.axis.values
        places = [max(float(start), values[0]) for _, start in starts]
        for index in range(1, len(places)):
            if places[index] <= places[index - 1]:
                places[index] = places[index - 1] + values[1] - values[0]
        end = values[-1]
        for index in reversed(range(len(places))):
            end = places[index] = places[index] if places[index] < end else end - (values[1] - values[0])
        return self.with_segments([(name, place) for (name, _), place in zip(starts, places, strict=True)])

    def as_anchor(self) -> "Layout":
        """Return a coarsely rounded copy of the layout, used to find its segments on a later layout.

        The copy is kept after the uploads behind it are deleted, so rounding removes most of their data.
        """
        reference = {
            name: [float(f"{value:.2g}") for value in trace] for name, trace in self.reference.items()
        }
        outline = self.outline and [(round(east, 0), round(north, 0)) for east, north in self.outline]
        return self.model_copy(update={"reference": reference, "outline": outline})


def stretch_segments(anchor: Layout, layout: Layout) -> Layout:
    """Copy the segments of an older layout, `anchor`, to `layout`, scaled by the ratio of their lengths."""
    scale = layout.axis.values[-1] / anchor.axis.values[-1]
    return layout.with_spaced_segments([(part.name, part.start * scale) for part in anchor.segments])


def stretch_spans(anchor: Layout, layout: Layout, spans: Sequence[tuple[float, float]]) -> list[float]:
    """Convert (start, end) spans on an older layout, `anchor`, to their midpoints on `layout`, by scaling."""
    return [(start + end) / 2 * layout.axis.values[-1] / anchor.axis.values[-1] for start, end in spans]


class Sketch(BaseModel):
    """One uploaded file's estimate of its course. The sport combines several of these into a layout."""

    extent: float  # the length of one trial, in the axis's unit
    trials: int = 1  # how many trials of that length the upload holds
    traces: dict[str, list[float]] = Field(default_factory=dict)  # evenly spaced over the extent
    start_line: StartLine | None = None
    facts: dict[str, float] = Field(default_factory=dict)

    @property
    def rank(self) -> str:
        """A sort key that puts sketches with more traces first, and breaks ties by a hash of the content."""
        digest = hashlib.sha256(self.model_dump_json().encode()).hexdigest()
        return f"{max(9 - len(self.traces), 0)}{digest[:23]}"


def surveyed(sketches: Iterable[Sketch]) -> list[Sketch]:
    """Return the few best-ranked distinct sketches, from which a course's layout is then estimated.

    They are sorted by rank, so the result does not depend on the order of the input.
    """
    by_rank = {sketch.rank: sketch for sketch in sketches}
    return [by_rank[rank] for rank in sorted(by_rank)[:SURVEYED]]
