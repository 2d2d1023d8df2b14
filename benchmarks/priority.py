"""How well the first recommendation, which is also the debrief's priority, names what to work on.

Run `python -m benchmarks.priority [SEED ...]`. Each seed is a simulated racing club with its own model, and
everyone who is scored is new to that model. The trivial rules are printed beside ours. The real rows
need SUBSKILL_TEST_DATA, and their drivers are those whom the model trained on.
"""

import argparse
import json
import os
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from assessment.answers import Recommendation
from assessment.fitting import fit
from assessment.records import Context, Person
from assessment.training import TrainingSettings, train
from assessment.what_if import recommend
from benchmarks.evaluation.cache import CACHE, cached
from benchmarks.evaluation.cohorts import real
from benchmarks.evaluation.simulation import Simulating
from sports.racing.simulator import LapSimulator
from sports.racing.spec import RACING
from sports.simulator import SimulatedPerson

SEEDS = (51, 52, 53)
"""Settings are chosen on seeds from 100 up, never on these."""
TRAINING_PEOPLE, SPECIALISTS, ORDINARY_PEOPLE, LAPS = 40, 6, 16, 6
EXPERT_LEVEL = 1.2
"""The mean true skill, in standard deviations, of the population's fastest 15%."""
SUBSKILLS = [name for name in RACING.subskills if name not in LapSimulator.traceless]


@dataclass(frozen=True)
class Population:
    context: Context
    training: list[Person]
    specialists: list[tuple[Person, str]]  # each with their one weak subskill
    ordinary: list[tuple[Person, dict[str, float]]]  # each with their true potentials, in seconds


def simulate(seed: int) -> Population:
    simulating, simulator = Simulating("racing"), LapSimulator()
    people = iter(simulator.people(TRAINING_PEOPLE + SPECIALISTS * len(SUBSKILLS) + ORDINARY_PEOPLE, seed))

    def record(person: SimulatedPerson) -> Person:
        return simulating.record(person, LAPS, 0)

    def lap_time(person: SimulatedPerson) -> float:
        laps = (json.loads(simulator.trial(person, simulating.home, number)) for number in range(2))
        return float(np.mean([lap["channels"]["time"][-1] for lap in laps]))

    def true_potentials(person: SimulatedPerson) -> dict[str, float]:
        now = lap_time(person)
        return {
            name: now - lap_time(replace(person, skills=person.skills | {name: EXPERT_LEVEL}))
            if person.skills[name] < EXPERT_LEVEL
            else 0.0
            for name in SUBSKILLS
        }

    return Population(
        simulating.domain.contexts[simulating.home],
        [record(next(people)) for _ in range(TRAINING_PEOPLE)],
        [(record(simulator.specialist(next(people), weak)), weak) for weak in SUBSKILLS * SPECIALISTS],
        [(record(person), true_potentials(person)) for person in people],
    )


def picks(items: list[Recommendation]) -> dict[str, str]:
    """Return the subskill that each rule puts first."""
    return {
        "potential": items[0].subskill,
        "lowest score": min(items, key=lambda item: item.step.current).subskill,
    }


def score(population: Population) -> dict[str, dict[str, float]]:
    """Return each measure by rule. The constant answer is the best one for each measure, in hindsight."""
    model = train(RACING, [population.context], population.training, TrainingSettings()).model

    def advise(person: Person, with_drills: bool = False) -> dict[str, str]:
        known = person if with_drills else replace(person, drills=[])
        chosen = picks(recommend(model, fit(model, known), population.context).items)
        return chosen | {name: name for name in SUBSKILLS}

    def by_rule(earned: list[dict[str, float]]) -> dict[str, float]:
        means = {rule: float(np.mean([each[rule] for each in earned])) for rule in earned[0]}
        constant = max(means.pop(name) for name in SUBSKILLS)
        return means | {"constant": constant}

    scores = {
        f"The one weak subskill comes first, {label}": by_rule(
            [
                {rule: name == weak for rule, name in advise(person, with_drills).items()}
                for person, weak in population.specialists
            ]
        )
        for label, with_drills in (("from laps alone", False), ("with drill results", True))
    }
    advised = [(advise(person), truth) for person, truth in population.ordinary]
    best = np.mean([max(truth.values()) for _, truth in advised])
    scores["Ordinary drivers: share of the best true potential"] = by_rule(
        [{rule: truth.get(name, 0) / best for rule, name in chosen.items()} for chosen, truth in advised]
    )
    commonest = {
        rule: Counter(chosen[rule] for chosen, _ in advised).most_common(1) for rule in advised[0][0]
    }
    scores["Ordinary drivers: share who get the commonest answer"] = by_rule(
        [{rule: count / len(advised) for rule, [(_, count)] in commonest.items()}]
    )
    return scores


def commonest_first(name: str, data: Path, cache: Path) -> str:
    """Return a table row with how many of a real cohort get each rule's commonest answer."""
    domain = real(name, data, cache)
    contexts = list(domain.contexts.values())
    model = train(RACING, contexts, domain.people, TrainingSettings()).model
    chosen = [picks(recommend(model, fit(model, person), contexts[0]).items) for person in domain.people]
    counts = [Counter(each[rule] for each in chosen).most_common(1)[0][1] for rule in chosen[0]]
    cells = " | ".join(f"{count} of {len(chosen)}" for count in (*counts, len(chosen)))
    return f"| Real, {name}: drivers who get the commonest answer | {cells} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=SEEDS)
    parser.add_argument("--cache", type=Path, default=CACHE)
    arguments = parser.parse_args()
    runs = [
        score(cached(arguments.cache / "priority" / str(seed), simulate, seed)) for seed in arguments.seeds
    ]
    rules = list(next(iter(runs[0].values())))
    print(f"| First by | {' | '.join(rules)} |\n|{'---|' * (len(rules) + 1)}")
    for measure in runs[0]:
        means = (np.mean([run[measure][rule] for run in runs]) for rule in rules)
        print(f"| Simulated. {measure} | {' | '.join(f'{mean:.0%}' for mean in means)} |")
    if data := os.environ.get("SUBSKILL_TEST_DATA"):
        print(
            *(commonest_first(name, Path(data), arguments.cache) for name in ("gr-cup", "barber-gps")),
            sep="\n",
        )


if __name__ == "__main__":
    main()
