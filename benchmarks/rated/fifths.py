"""Whether the debrief of an unrated person picks the fifth of the star that evaluators marked lowest.

python -m benchmarks.rated.fifths FOLDER
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from assessment.reference import Trials
from benchmarks.debrief.asking import ask
from benchmarks.rated.cohort import SPEC, Rated, read_cohort, unrated
from sports.signals import Array


def picks(rated: Rated, trials: Trials, cohort: list[Trials]) -> Iterator[tuple[str, Array]]:
    """Each method's chance of picking each fifth."""
    layout, one = rated.context.layout, np.eye(5)
    debrief, names = ask(SPEC, layout, trials, cohort), [segment.name for segment in layout.segments]
    if debrief.focus:
        yield "The debrief's first focus", one[names.index(debrief.focus[0].segment)]
    yield (
        "Its largest loss",
        one[np.argmax([each.loss.value if each.loss else -np.inf for each in debrief.segments])],
    )
    offsets = [
        [part.mean() for part in np.array_split(np.abs(rated.samples[t.id]["offset"]), 5)] for t in trials
    ]
    yield "The largest mean offset", one[np.argmax(np.nanmean(offsets, 0))]
    yield (
        "The fifth that is lowest for the others",
        one[np.argmin(np.mean([rated.marks[t.id] for own in cohort for t in own], 0))],
    )
    yield "Chance", one.mean(0)


def main() -> None:
    rated = read_cohort(Path(sys.argv[1]))
    hits: dict[tuple[str, str], list[float]] = defaultdict(list)
    for person in rated.people:
        cohort: list[Trials] = [other.trials for other in rated.people if other is not person]
        own = unrated(person).trials
        for unit, trials in (("five trials", own), *(("one trial", [trial]) for trial in own)):
            marks = np.mean([rated.marks[trial.id] for trial in trials], 0)
            for method, chances in picks(rated, trials, cohort) if np.ptp(marks) else ():
                hits[method, unit].append(float(chances @ np.isclose(marks, marks.min())))
    print("A pick is right if no fifth was marked lower. Those with five equal marks are left out.\n")
    print("| Pick | From five trials | From one trial |\n|---|---|---|")
    for method in dict.fromkeys(method for method, _ in hits):
        cells = (
            f"{np.mean(each):.0%} of {len(each)}"
            for each in (hits[method, "five trials"], hits[method, "one trial"])
        )
        print(f"| {method} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
