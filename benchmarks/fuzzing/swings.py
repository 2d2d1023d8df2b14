"""Simulated swings with a tracking fault at a random moment: right, explained or wrong."""

from collections import Counter

import numpy as np

from sports import InputError
from tests.sports.baseball import damage
from tests.sports.captures import as_json, read, simulated_markers, swings

LENGTHS = (2, 4, 7, 11, 18, 36)  # frames at 120 Hz
SWINGS = 10


def verdicts(cases: int, seed: int) -> dict[str, Counter[str]]:
    hits = [simulated_markers(100 * (seed + 1) + number) for number in range(SWINGS)]
    truths = [swings(markers)[0].metrics for markers in hits]
    counts: dict[str, Counter[str]] = {harm.__name__: Counter() for harm in damage.DAMAGES}
    for case in range(cases):
        for harm in damage.DAMAGES:
            random = np.random.default_rng([seed, case])
            length = int(random.choice(LENGTHS))
            start = int(random.integers(35, 105)) - length // 2
            markers = damage.damaged(hits[case % SWINGS], harm, slice(start, start + length), random)
            counts[harm.__name__][_verdict(as_json(markers), truths[case % SWINGS])] += 1
    return counts


def _verdict(data: bytes, true: dict[str, float]) -> str:
    try:
        counted = [trial.metrics for trial in read(data).trials if not trial.skipped]
    except InputError:
        return "skipped"
    if not counted:
        return "skipped"
    if len(counted) > 1 or damage.wrong(counted[0], true):
        return "wrong"
    return "right" if counted[0].keys() == true.keys() else "a metric left out"
