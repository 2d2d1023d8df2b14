"""How steady the brief's cue is while laps arrive one by one, and how soon it lets go of a cured fault.

Run `python -m benchmarks.brief`. The baseline is the first item of each lap's debrief. The real row needs
SUBSKILL_TEST_DATA.
"""

import argparse
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from assessment.advice.diagnosis import Diagnosis
from assessment.brief import next_cue
from assessment.reference import Others, Trials, select_trials
from benchmarks.evaluation.cache import CACHE, cached
from benchmarks.evaluation.cohorts import real
from benchmarks.evaluation.simulation import Simulating
from sports.layout import Layout
from sports.racing.simulator import LapSimulator
from sports.racing.spec import RACING
from sports.simulator import PlantedFault

SEEDS = (51, 52)
"""Settings are chosen on seeds from 100 up, never on these."""
COHORT, DRIVERS, LAPS, CURED_LAPS = 12, 12, 12, 6

Said = tuple[str, str | None] | None  # a segment and a cause


def lap_by_lap(layout: Layout, laps: Trials, cohort: Sequence[Trials]) -> Iterator[tuple[Said, Said]]:
    """Yield the brief's cue and the debrief's first focus after each lap."""
    others, cue = Others(dict(enumerate(cohort, 1))), None
    for count in range(1, len(laps) + 1):
        now = Diagnosis(RACING, layout, select_trials(RACING, laps[:count], others, None), {})
        cue = next_cue(cue, now)
        first = now.focus[0] if now.focus else None
        yield (cue.segment, cue.cause) if cue else None, (first.segment, first.cause) if first else None


def simulate(seed: int) -> tuple[Layout, list[Trials], list[Trials], list[Trials]]:
    """Return a layout, a cohort, drivers who do not change, and experts who brake early and then stop."""
    simulating, people = Simulating("racing"), LapSimulator().people(COHORT + DRIVERS, seed)
    cohort: list[Trials] = [simulating.record(person, CURED_LAPS, 0).trials for person in people[:COHORT]]
    steady: list[Trials] = [simulating.record(person, LAPS, 0).trials for person in people[COHORT:]]
    cured: list[Trials] = []
    for place, person in enumerate(people[COHORT:]):
        expert = replace(person, skills=dict.fromkeys(person.skills, 1.5))
        faulty = replace(expert, faults=(PlantedFault("early_brake", simulating.home, place % 4, 1.5),))
        before, after = simulating.record(faulty, CURED_LAPS, 0), simulating.record(expert, CURED_LAPS + 3, 0)
        cured.append([*before.trials, *after.trials[CURED_LAPS:]])
    return simulating.domain.contexts[simulating.home].layout, cohort, steady, cured


def report_changes(label: str, runs: list[list[tuple[Said, Said]]]) -> None:
    """Print the share of laps that change or end what was being said."""
    pairs = [pair for run in runs for pair in pairwise(run)]
    cue, focus = (np.mean([old[k] is not None and old[k] != new[k] for old, new in pairs]) for k in (0, 1))
    silent = np.mean([said is None for run in runs for said, _ in run])
    print(f"| {label}: it changes, of {len(pairs)} laps | {cue:.0%} (no cue on {silent:.0%}) | {focus:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=SEEDS)
    parser.add_argument("--cache", type=Path, default=CACHE)
    arguments, steady_runs, cured_runs = parser.parse_args(), [], []
    for seed in arguments.seeds:
        layout, cohort, steady, cured = cached(arguments.cache / "brief" / str(seed), simulate, seed)
        steady_runs += [list(lap_by_lap(layout, laps, cohort)) for laps in steady]
        cured_runs += [list(lap_by_lap(layout, laps, cohort)) for laps in cured]
    print("| | The brief's cue | The debrief's first focus |\n|---|---|---|")
    report_changes("Simulated drivers who do not change", steady_runs)
    if data := os.environ.get("SUBSKILL_TEST_DATA"):
        race = real("barber-gps", Path(data), arguments.cache)
        layout, drivers = race.contexts["barber"].layout, [person.trials for person in race.people]
        runs = [list(lap_by_lap(layout, own, [t for t in drivers if t is not own])) for own in drivers]
        report_changes("A real race at Barber", runs)
    cells = []
    for k in (0, 1):
        told = [[said[k] for said in run[CURED_LAPS - 1 :]] for run in cured_runs]
        told = [run for run in told if run[0] and run[0][1] == "brake_point"]
        cells.append(f"{sum(run[3] != run[0] for run in told)} of {len(told)}")
    print(
        f"| Simulated: an order to brake later is dropped three laps after the cure | {' | '.join(cells)} |"
    )


if __name__ == "__main__":
    main()
