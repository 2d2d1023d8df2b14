"""Measures the debrief's figures in docs/debrief.md."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path

from benchmarks.clubs.figure import Figure
from benchmarks.clubs.paddock import SIMULATOR, Paddock
from benchmarks.debrief import planted, real_laps, strokes
from benchmarks.evaluation.cohorts import CACHE

PUBLISHED = (0, 1, 2, 3)
"""Settings were chosen on the populations 100 to 105. Each population drives one circuit."""


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.debrief", description=__doc__)
    parser.add_argument("--only", choices=("simulated", "real", "swings"))
    parser.add_argument("--seeds", nargs="+", type=int, default=PUBLISHED, help="of populations")
    parser.add_argument("--data", type=Path, default=os.environ.get("SUBSKILL_TEST_DATA"))
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()

    if options.only in (None, "simulated"):
        circuits, found = SIMULATOR.contexts, []
        for seed in options.seeds:
            found += planted.cases(Paddock(seed, options.cache, None), circuits[seed % len(circuits)])
        show("Simulated drivers", planted.measure(found))
    if options.only in (None, "real") and options.data:
        show("Real drivers", real_laps.measure(options.data, options.cache))
    if options.only in (None, "swings"):
        show("Simulated hitters", strokes.hitters(options.seeds[0]))
        if options.data:
            show("Real tennis strokes", strokes.tennis(options.data))


def show(title: str, figures: Iterable[Figure]) -> None:
    print(f"| {title} | Measured | Target |\n|---|---|---|")
    for figure in figures:
        missed = ", missed" if figure.missed else ""
        print(f"| {figure.title} | {figure.value:z.{figure.decimals}f}{missed} | {figure.target} |")
    print(flush=True)


if __name__ == "__main__":
    main()
