"""Whether players get advice of their own, which holds from one half of their strokes to the other.

Real tennis strokes stand in for swings. Simulated hitters show whether a planted fault is named.
"""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import count, permutations
from pathlib import Path

import numpy as np

from assessment.advice.schemas import Debrief
from assessment.records import TrialRecord
from benchmarks.clubs.figure import Figure
from benchmarks.debrief.asking import ask
from benchmarks.evaluation.cohorts import START
from sports.baseball.simulator import SwingSimulator
from sports.baseball.spec import BASEBALL
from sports.baseball.sport import LAYOUT, Baseball
from sports.layout import ContextSettings
from sports.trial import ReadOptions

FEWEST = 6  # strokes, so that each half has three
MEMBERS, HITTERS, SWINGS = 20, 20, 8
RIGHT = {
    "early_shoulders": {"separation", "pelvis_start", "hand_start"},
    "spinning_hips": {"pelvis_stop"},
    "soft_leg": {"thigh_brace"},
    "casting": {"hand_start"},
}
_ids = count(1)


def swings(files: Iterable[bytes]) -> list[TrialRecord]:
    readings = (Baseball().read(file, BASEBALL, ContextSettings(), LAYOUT, ReadOptions()) for file in files)
    found = [trial for reading in readings for trial in reading.trials if not trial.skipped]
    return [
        TrialRecord(next(_ids), 0, START + timedelta(seconds=10 * number), trial.aligned, trial.metrics)
        for number, trial in enumerate(found)
    ]


def named(debrief: Debrief) -> list[str]:
    """What it tells them to change, the most pressing first."""
    return [item.cause for item in (*debrief.focus, *debrief.patterns) if item.cause]


def tennis(data: Path) -> Iterator[Figure]:
    folder = data / "swings/tennis"
    with (folder / "index.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    wholes, same, different = [], [], []
    for context in sorted({row["context"] for row in rows}):
        files = defaultdict(list)
        for row in (row for row in rows if row["context"] == context):
            files[row["participant"]].append((folder / row["file"]).read_bytes())
        players = [swings(own) for own in files.values()]
        halves = []
        for own in players:
            cohort, middle = [other for other in players if other is not own], len(own) // 2
            wholes.append(named(ask(BASEBALL, LAYOUT, own, cohort)))
            if len(own) >= FEWEST:
                halves.append(
                    [named(ask(BASEBALL, LAYOUT, part, cohort)) for part in (own[:middle], own[middle:])]
                )
        same += halves
        different += [[one[0], other[1]] for one, other in permutations(halves, 2)]

    firsts = Counter(each[0] if each else None for each in wholes)
    yield Figure("Debriefs", len(wholes), decimals=0)
    yield Figure("With something to change", len(wholes) - firsts.pop(None, 0), decimals=0)
    yield Figure("Kinds of first advice", len(firsts), decimals=0)
    yield Figure("Debriefs with the commonest", max(firsts.values()), decimals=0)
    for whose, pairs in (("one player's halves", same), ("two players' halves", different)):
        pairs = [(one, other) for one, other in pairs if one and other]
        agree = 100 * float(np.mean([one[0] == other[0] for one, other in pairs]))
        overlap = float(np.mean([len({*one} & {*other}) / len({*one, *other}) for one, other in pairs]))
        yield Figure(f"The first advice agrees between {whose}, % of {len(pairs)}", agree, decimals=0)
        yield Figure(f"Overlap (Jaccard) of all the advice between {whose}", overlap)


def hitters(seed: int) -> Iterator[Figure]:
    simulator = SwingSimulator()
    context, people = simulator.contexts[0], simulator.people(MEMBERS + HITTERS, seed)
    faults = simulator.faults(context)
    cohort = [swings(simulator.trial(person, context, n) for n in range(6)) for person in people[:MEMBERS]]
    with_fault, without = [], []
    for number, sound in enumerate(people[MEMBERS:]):
        fault = faults[number % len(faults)]
        for person, hits in ((replace(sound, faults=(fault,)), with_fault), (sound, without)):
            debrief = ask(
                BASEBALL, LAYOUT, swings(simulator.trial(person, context, n) for n in range(SWINGS)), cohort
            )
            hits.append(bool(RIGHT[fault.cause].intersection(named(debrief))))
    yield Figure(
        f"A simulated hitter's planted fault is named, % of {HITTERS}",
        100 * float(np.mean(with_fault)),
        decimals=0,
    )
    yield Figure("The same is named without the fault, %", 100 * float(np.mean(without)), decimals=0)
