"""What a sport must do for the rest of the product."""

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
        """Cut an upload into trials aligned to `layout`, or else to the survey of its own sketch.

        The sketch does not depend on `layout`, and may be deferred if that is given. Raises InputError.
        """

    def survey(
        self, sketches: Sequence[Sketch], spec: DomainSpec, settings: ContextSettings, previous: Layout | None
    ) -> Layout:
        """The layout that most of the evidence shows, in whatever order it is given.

        `previous` breaks a tie between two courses, and keeps its line where the sketches only guess one.
        """

    def agree(self, held: Layout, later: Layout) -> bool:
        """Whether a layout that is in use is near enough to a later survey to stay in use."""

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
        """Whether an upload is certainly from that layout's course."""

    def measure(self, samples: Channels) -> dict[str, float]:
        """The metrics that a trial's samples show."""

    def same(self, first: Channels, second: Channels) -> bool:
        """Whether two aligned trials are one trial, exported twice."""
