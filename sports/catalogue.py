"""Defines the `Sport` interface, lists the built-in sports, and picks the implementation for a domain's spec.

The service reads uploads and surveys courses only through this interface. To add a sport, write its folder
and add a line to `PRESETS`. A domain with no preset uses `declared`.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from sports import InputError
from sports.baseball.facts import SwingFacts
from sports.baseball.simulator import SwingSimulator
from sports.baseball.spec import BASEBALL
from sports.baseball.sport import Baseball
from sports.declared.facts import DeclaredFacts
from sports.declared.sport import Declared
from sports.facts import FactReader
from sports.layout import ContextSettings, Layout, Sketch
from sports.racing.facts.reader import LapFacts
from sports.racing.simulator import LapSimulator
from sports.racing.spec import RACING
from sports.racing.sport import Racing
from sports.signals import Channels
from sports.simulator import Simulator
from sports.spec import DomainSpec
from sports.trial import ParsedTrial, Reading, ReadOptions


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
        self, trials: Sequence[ParsedTrial], recorded: Collection[str], spec: DomainSpec, layout: Layout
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


@dataclass(frozen=True)
class Preset:
    """A built-in sport: its default spec, and the code that reads, describes and simulates its trials."""

    spec: DomainSpec
    sport: Sport
    facts: FactReader
    simulator: Callable[[], Simulator]


PRESETS: dict[str, Preset] = {
    "racing": Preset(RACING, Racing(), LapFacts(), LapSimulator),
    "baseball": Preset(BASEBALL, Baseball(), SwingFacts(), SwingSimulator),
}


def sport_of(spec: DomainSpec) -> Sport:
    return PRESETS[spec.preset].sport if spec.preset else Declared()


def facts_of(spec: DomainSpec) -> FactReader:
    return PRESETS[spec.preset].facts if spec.preset else DeclaredFacts()


def onto_preset(name: str, stated: dict[str, Any]) -> dict[str, Any]:
    """Return the named preset's spec with the user's `stated` fields merged over it. Raises InputError."""
    if name not in PRESETS:
        raise InputError(f"There is no preset {name}: choose {' or '.join(PRESETS)}, or give a full spec.")
    preset = PRESETS[name].spec.model_dump()
    merged = preset | stated | {"display": preset["display"] | stated.get("display", {})}
    for part in ("channels", "metrics", "subskills", "conditions", "facts"):
        # A stored spec has null where an older preset had no value. That must not hide today's value.
        added = {
            key: {k: v for k, v in value.items() if v is not None}
            for key, value in stated.get(part, {}).items()
        }
        merged[part] = preset[part] | {key: preset[part].get(key, {}) | value for key, value in added.items()}
    for key, subskill in preset["subskills"].items():
        both = [*subskill["metrics"], *merged["subskills"][key]["metrics"]]
        merged["subskills"][key]["metrics"] = list(dict.fromkeys(both))
        drills = merged["subskills"][key]["drills"]
        if drills and drills == subskill["drills"][: len(drills)]:  # stored before the preset gained drills
            merged["subskills"][key]["drills"] = subskill["drills"]
    return merged
