"""Runs the chosen cases. --publish uses the populations of docs/evaluation.md, and rewrites its table."""

import argparse
import json
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from assessment.evaluation.results import table
from assessment.records import NotReadyError
from benchmarks.clubs import ageing, learning, places, scattered, weather
from benchmarks.clubs.figure import Figure
from benchmarks.clubs.paddock import Paddock
from benchmarks.evaluation.cache import CACHE
from benchmarks.evaluation.page import rewrite

CASES: dict[str, Callable[[Paddock], Iterator[Figure]]] = {
    "weak-corner": places.weak_corner,
    "real-corners": places.real_corners,
    "real-rain": weather.real_rain,
    "wet-newcomer": weather.wet_newcomer,
    "improving-class": weather.improving_class,
    "lone-stranger": weather.lone_stranger,
    "a-year-later": ageing.a_year_later,
    "real-change": ageing.real_change,
    "false-alarms": ageing.false_alarms,
    "pupils": learning.pupils,
    "real-learners": learning.real_learners,
    "real-veterans": learning.real_veterans,
    "thin-data": scattered.thin_data,
    "new-circuit": scattered.new_circuit,
    "two-groups": scattered.two_groups,
}
PUBLISHED, FOR_SETTINGS = (51,), (100,)
"""Seeds of populations. Settings are chosen on those from 100 up."""


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.clubs", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=FOR_SETTINGS, help="of populations")
    parser.add_argument("--publish", action="store_true")
    parser.add_argument("--data", type=Path, default=os.environ.get("SUBSKILL_TEST_DATA"))
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    torch.set_num_threads(1)

    seeds = PUBLISHED if options.publish else options.seeds
    paddocks = [Paddock(seed, options.cache, options.data) for seed in seeds]
    kept = options.cache / "clubs.json"
    published = json.loads(kept.read_text()) if kept.exists() else {}
    for case in options.cases or CASES:
        started = time.process_time()
        figures = averaged([measured(case, paddock) for paddock in paddocks])
        print(f"{case} ({time.process_time() - started:.0f} s)")
        for figure in figures:
            title, value, target = cells(figure)
            print(f"  {value:>18}  {target:<10} {title}", flush=True)
        if options.publish:
            published[case] = [asdict(figure) for figure in figures]
            kept.write_text(json.dumps(published, default=float))
    if options.publish:
        rows = (
            ["" if index else f"`{case}`", *cells(Figure(**figure))]
            for case in CASES
            for index, figure in enumerate(published.get(case, ()))
        )
        rewrite({"clubs": table(["Case", "Figure", "Measured", "Target"], rows)})


def measured(case: str, paddock: Paddock) -> list[Figure]:
    try:
        return list(CASES[case](paddock))
    except NotReadyError as error:
        return [Figure(f"Refused: {error}", 1, most=0, decimals=0)]


def averaged(runs: list[list[Figure]]) -> list[Figure]:
    by_title: dict[str, list[Figure]] = {}
    for figure in (figure for run in runs for figure in run):
        by_title.setdefault(figure.title, []).append(figure)
    return [replace(same[0], value=float(np.mean([f.value for f in same]))) for same in by_title.values()]


def cells(figure: Figure) -> list[str]:
    value = f"{round(figure.value, figure.decimals) + 0.0:.{figure.decimals}f}"
    return [figure.title, f"**{value}, missed**" if figure.missed else value, figure.target]


if __name__ == "__main__":
    main()
