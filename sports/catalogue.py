"""Lists the built-in sports, and gives the rest of the product the implementation for a domain's spec.

To add a sport, write its folder and add a line to `PRESETS`. A domain with no preset uses `declared`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sports.baseball.facts import SwingFacts
from sports.baseball.simulator import SwingSimulator
from sports.baseball.spec import BASEBALL
from sports.baseball.sport import Baseball
from sports.declared.facts import DeclaredFacts
from sports.declared.sport import Declared
from sports.errors import InputError
from sports.facts import FactReader
from sports.racing.facts.reader import LapFacts
from sports.racing.simulator import LapSimulator
from sports.racing.spec import RACING
from sports.racing.sport import Racing
from sports.simulator import Simulator
from sports.spec import DomainSpec
from sports.sport import Sport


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
