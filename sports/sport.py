"""Defines `Sport`, the interface through which the service reads uploads and surveys courses.

`racing`, `baseball` and `declared` each implement it, and `catalogue` picks one for a domain.
"""

from collections.abc import Collection, Sequence
from typing import Protocol

from sports.layout import ContextSettings, Layout, Sketch
from sports.spec import DomainSpec
from sports.trial import Channels, Reading, ReadOptions, Trial


class Sport(Protocol):
    def read(
        self,
        data: bytes,
        spec: DomainSpec,
        settings: ContextSettings,
        layout: Layout | None,
        options: ReadOptions,
    ) -> Reading:
        """Cut an upload into trials and align them to `layout`. Raises InputError.

        With no layout, one is surveyed from this upload alone. The upload's sketch never depends on `layout`,
        and may be left out to save time when a layout is given.
        """

    def survey(
        self, sketches: Sequence[Sketch], spec: DomainSpec, settings: ContextSettings, previous: Layout | None
    ) -> Layout:
        """Combine uploads' sketches into the layout that most of them support. Their order does not matter.

        The `previous` layout breaks a tie between two courses, and keeps its start line if the sketches only
        guess at one.
        """

    def agree(self, held: Layout, later: Layout) -> bool:
        """Whether the layout in use, `held`, is close enough to a later survey that it need not
        be replaced.
        """

    def locate_spans(
        self, anchor: Layout, layout: Layout, spans: Sequence[tuple[float, float]]
    ) -> list[float] | None:
        """Return where the main part of each span of `anchor` is on `layout`. None on another course."""

    def carry_segments(self, anchor: Layout, layout: Layout) -> Layout | None:
        """Return `layout` with the segments of `anchor` at the same places. None if it is another course."""

    def realign(
        self, trials: Sequence[Trial], recorded: Collection[str], spec: DomainSpec, layout: Layout
    ) -> list[Channels] | None:
        """Return the aligned channels of all of one file's stored trials on a new layout of their course.

        `recorded` names the channels that the file itself held. The result must be what cutting the file
        again would give. Where the sport cannot be sure of that, it returns None or raises InputError.
        """

    def lies_on(self, sketch: Sketch, layout: Layout) -> bool:
        """Whether the upload that gave this sketch was certainly recorded on the layout's course."""

    def measure(self, samples: Channels) -> dict[str, float]:
        """Compute a trial's metrics from its samples."""

    def same(self, first: Channels, second: Channels) -> bool:
        """Whether two aligned trials are two exports of the same trial."""
