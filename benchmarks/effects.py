"""Whether a school learns which of its drills works, when its coach always picks the worst corner.

Run `python -m benchmarks.effects`. Each population is a pool of simulated pupils on one circuit, whose laps
are simulated once. Schools of 40 are drawn from the pool, so they share pupils.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np
import scipy

from assessment.advice.diagnosis import Diagnosis
from assessment.answers import Estimate
from assessment.effects import Change, Pair, Taught, find_effects
from assessment.reference import Others, Trials, select_trials, values
from assessment.statistics import ALPHA, MeanDifference
from benchmarks.clubs.paddock import SIMULATOR, Paddock
from benchmarks.evaluation.cache import CACHE
from sports.racing.simulator import CAUSES
from sports.racing.spec import RACING
from sports.simulator import PlantedFault
from sports.spec import Conditions

PUBLISHED = (0, 1, 2, 3, 4, 5)
"""Settings are chosen on the populations from 100 up, never on these."""
POOL, PUPILS, SCHOOLS, LAPS, MONTHS = 80, 40, 100, 5, 2
CURE, PLACEBO = "Cures the fault", "Does nothing"
HEAVY: Conditions = {"fuel": 60.0, "tyre_age": 20.0}
NEXT_DAYS: list[Conditions] = [{}, {}, {}, {}, {}, {}, HEAVY, HEAVY, HEAVY, {"surface": "damp"}]
"""Taken in turn, and never declared."""


@dataclass(frozen=True)
class Pupil:
    before: Trials
    worst: int  # the segment that the coach picks
    unhelped: Trials  # the next outing, after ordinary learning alone
    cured: Trials  # the same laps without any fault in the worst segment


def simulate(paddock: Paddock, circuit: str) -> list[Pupil]:
    """Return a pool of pupils, who each have up to two faults of random kinds, places and sizes."""
    layout, corners = paddock.context(circuit).layout, SIMULATOR.corners(circuit)
    segments = [next(s for s, each in enumerate(layout.segments) if each.end > c.apex) for c in corners]
    rng, drivers, pool = np.random.default_rng(paddock.seed), [], []
    for sound in paddock.drivers(POOL):
        places = rng.permutation(len(corners))[: rng.choice(3, p=(0.1, 0.5, 0.4))].tolist()
        faults = [
            PlantedFault(str(rng.choice(CAUSES)), circuit, p, round(rng.uniform(0.7, 1.7), 2)) for p in places
        ]
        drivers.append(replace(sound, faults=tuple(faults)))
    first = {number: paddock.outing(driver, circuit, LAPS) for number, driver in enumerate(drivers)}
    for number, driver in enumerate(drivers):
        before, others = first[number], Others({n: laps for n, laps in first.items() if n != number})
        losses = Diagnosis(RACING, layout, select_trials(RACING, before, others, "expert"), {}).losses
        worst = int(np.nanargmax(losses.excess))
        left = tuple(fault for fault in driver.faults if segments[fault.place] != worst)
        day = NEXT_DAYS[number % len(NEXT_DAYS)]
        unhelped, cured = (
            paddock.outing(replace(driver.after(MONTHS), faults=kept), circuit, LAPS, 1, day, declared=False)
            for kept in (driver.faults, left)
        )
        pool.append(Pupil(before, worst, unhelped, cured))
    return pool


@dataclass(frozen=True)
class Record:
    """One pupil's change under each drill, and what that drill truly gains them, in seconds a lap."""

    worst: int
    changes: dict[str, Change]
    truths: dict[str, tuple[float, float]]  # in the taught segment, and over the whole lap


def read(seed: int, cache: Path) -> list[Record]:
    """Read a population's pool. Both next outings have the same noise, so they differ by the true effect."""
    paddock, circuit = Paddock(seed, cache, None), SIMULATOR.contexts[seed % len(SIMULATOR.contexts)]
    pool, layout, records = simulate(paddock, circuit), paddock.context(circuit).layout, []
    for pupil in pool:
        later = {CURE: pupil.cured, PLACEBO: pupil.unhelped}
        changes = {d: Change.between(RACING, layout, (pupil.before, later[d]), pool[0].before) for d in later}
        in_segment = changes[CURE].gain[pupil.worst] - changes[PLACEBO].gain[pupil.worst]
        in_lap = np.mean(values(RACING, pupil.unhelped)) - np.mean(values(RACING, pupil.cured))
        records.append(Record(pupil.worst, changes, {CURE: (in_segment, float(in_lap)), PLACEBO: (0, 0)}))
    return records


def school(pool: list[Record], rng: np.random.Generator) -> Iterator[tuple[str, str, Estimate, bool]]:
    """Draw a school, teach each drill to half of it, and yield each method's verdict on each drill."""
    pairs = []
    for number, index in enumerate(rng.permutation(len(pool))[:PUPILS].tolist()):
        drill, record = (CURE, PLACEBO)[number % 2], pool[index]
        pairs.append(Pair(number, 0, record.changes[drill], [Taught(number, record.worst, drill=drill)]))
    for drill, found in find_effects(pairs, lambda item: item.drill).items():
        yield "Effects", drill, found.effect, found.clear
        gains = np.array([p.change.gain[p.taught[0].segment] for p in pairs if p.taught[0].drill == drill])
        naive = MeanDifference(gains.mean(), scipy.stats.sem(gains), np.array(len(gains) - 1))
        estimate = Estimate(
            value=naive.value, low=naive.value - naive.margin(), high=naive.value + naive.margin()
        )
        yield "Before and after", drill, estimate, bool(2 * naive.p_value() < ALPHA)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=PUBLISHED)
    parser.add_argument("--cache", type=Path, default=CACHE)
    arguments, results, like_days = parser.parse_args(), defaultdict(list), []
    for seed in arguments.seeds:
        pool, rng = read(seed, arguments.cache), np.random.default_rng(seed)
        truths = {drill: np.mean([record.truths[drill] for record in pool], 0) for drill in (CURE, PLACEBO)}
        alike = (record for record, day in zip(pool, cycle(NEXT_DAYS)) if not day)
        like_days += [record.changes[PLACEBO].gain[record.worst] for record in alike]
        for _ in range(SCHOOLS):
            for method, drill, found, clear in school(pool, rng):
                covered = (found.low <= truths[drill]) & (truths[drill] <= found.high)
                results[drill, method].append((found.value, clear, *truths[drill], *covered))
    print("| Drill | Method | Mean estimate, s | Called clear | True effect, s | Interval holds it |")
    print("|---|---|---|---|---|---|")
    for (drill, method), rows in sorted(results.items()):
        value, clear, in_segment, in_lap, holds, holds_lap = np.mean(rows, 0)
        truth = f"{in_segment:.2f} ({in_lap:.2f}) | {holds:.0%} ({holds_lap:.0%})"
        print(f"| {drill} | {method} | {value:z.2f} | {clear:.0%} | {truth} |")
    print("\nThe figures in brackets are for the whole lap, and the others for the taught segment.")
    print(f"In unchanged conditions, before and after credits doing nothing with {np.mean(like_days):.2f} s.")


if __name__ == "__main__":
    main()
