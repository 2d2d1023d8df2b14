"""The built-in sports. A new one is a folder and a line here."""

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
    """The preset's spec, with whatever is `stated` added to it or put in its place."""
    if name not in PRESETS:
        raise InputError(f"There is no preset {name}: choose {' or '.join(PRESETS)}, or give a full spec.")
    preset = PRESETS[name].spec.model_dump()
    merged = preset | stated | {"display": preset["display"] | stated.get("display", {})}
    for part in ("channels", "metrics", "subskills", "conditions", "facts"):
        # A stored spec states null for what the preset of its day left open.
        added = {
            key: {k: v for k, v in value.items() if v is not None}
            for key, value in stated.get(part, {}).items()
        }
        merged[part] = preset[part] | {key: preset[part].get(key, {}) | value for key, value in added.items()}
    for key, subskill in preset["subskills"].items():
        both = [*subskill["metrics"], *merged["subskills"][key]["metrics"]]
        merged["subskills"][key]["metrics"] = list(dict.fromkeys(both))
        drills = merged["subskills"][key]["drills"]
        if drills and drills == subskill["drills"][: len(drills)]:  # the preset has gained drills since
            merged["subskills"][key]["drills"] = subskill["drills"]
    return merged
