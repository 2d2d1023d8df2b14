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
        with_sketch: bool = False,
    ) -> Reading:
        """Cut an uploaded file into trials, and align them to `layout`. Raises InputError for a bad file.

        If `layout` is None, a layout is surveyed from this file alone. The result also holds the file's
        sketch (its own estimate of the course), which never depends on `layout` and may be omitted when one
        is given, unless `with_sketch` asks for it.
        """

    def survey(
        self, sketches: Sequence[Sketch], spec: DomainSpec, settings: ContextSettings, previous: Layout | None
    ) -> Layout:
        """Combine several uploads' estimates of a course into the layout that most of them support.

        The order of the sketches does not matter. The `previous` layout breaks a tie between two courses, and
        its start line is kept if no sketch knows where the line is.
        """

    def agree(self, held: Layout, later: Layout) -> bool:
        """Return whether the layout in use, `held`, is so close to a `later` survey that it can be kept."""

    def locate_spans(
        self, anchor: Layout, layout: Layout, spans: Sequence[tuple[float, float]]
    ) -> list[float] | None:
        """Return the position on `layout` that matches each (start, end) span on an older layout, `anchor`.

        The result is None if the two layouts describe different courses.
        """

    def carry_segments(self, anchor: Layout, layout: Layout) -> Layout | None:
        """Copy the segments of an older layout, `anchor`, to the same physical places on `layout`.

        The result is None if the two layouts describe different courses.
        """

    def realign(
        self, trials: Sequence[ParsedTrial], recorded: Collection[str], spec: DomainSpec, layout: Layout
    ) -> list[Channels] | None:
        """Align one file's stored trials to a new layout of their course, without parsing the file again.

        `recorded` names the channels that the file itself held. The result must equal what cutting the file
        again would give. If the sport cannot guarantee that, it returns None or raises InputError.
        """

    def lies_on(self, sketch: Sketch, layout: Layout) -> bool:
        """Return whether the upload that gave this sketch was certainly recorded on the layout's course."""

    def measure(self, samples: Channels) -> dict[str, float]:
        """Compute a trial's metrics from its samples."""

    def same(self, first: Channels, second: Channels) -> bool:
        """Return whether two aligned trials are duplicates: two exports of one lap, swing or repetition."""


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
    """Return a built-in sport's spec with the fields that a user `stated` merged over it.

    Raises InputError if there is no preset of that name.
    """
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
