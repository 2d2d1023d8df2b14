"""What an upload costs someone who has thousands of laps already."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.speed import cohort
from benchmarks.speed.figure import Figure
from benchmarks.speed.service import Services
from tests.harness.cohorts import Cohort, ok, outing
from tests.harness.deployment import embedded

STORED, OUTING, REPEATS = 5000, 40, 5
_DRIVER = cohort.drivers(1)[0]


def measure(services: Services) -> Iterator[Figure]:
    yield from at_many_laps(services.scaled(STORED))


def at_many_laps(stored: int = STORED) -> Iterator[Figure]:
    """On SQLite, where a slow upload would hold up every other write."""
    laps = _laps()
    with TemporaryDirectory() as folder, embedded(folder) as deployment:
        domain = Cohort(deployment)

        def send(who: str, body: bytes) -> float:
            started = time.perf_counter()
            ok(domain.upload(who, body, cohort.HOME), 201)
            return time.perf_counter() - started

        with ThreadPoolExecutor(2) as pool:
            outings = (outing([next(laps) for _ in range(OUTING)]) for _ in range(stored // OUTING))
            list(pool.map(lambda body: send("veteran", body), outings))
        ok(domain.get(f"contexts/{cohort.HOME}", wait=60))
        held = ok(domain.get("participants/veteran"))["trials"]
        for count, repeats in ((OUTING, REPEATS), (1, 4 * REPEATS)):
            turns = [
                [
                    send(who, outing([next(laps) for _ in range(count)]))
                    for who in ("veteran", f"new-{count}-{turn}")
                ]
                for turn in range(repeats)
            ]
            old, new = (median(seconds) for seconds in zip(*turns, strict=True))
            yield Figure(
                f"An upload of {count} lap{'s' * (count > 1)} by someone with {held:,}",
                f"{old * 1000:.0f} ms against a newcomer's {new * 1000:.0f} ms: {old / new:.2f} times",
                "at most 2 times",
                old <= 2 * new,
            )


def _laps() -> Iterator[bytes]:
    """One driver's, very alike: a few simulated laps, each driven at a pace that wanders by about 1%."""
    rng = np.random.default_rng(0)
    bases = [json.loads(cohort.SIMULATOR.trial(_DRIVER, cohort.HOME, seed))["channels"] for seed in range(20)]
    while True:
        base = bases[rng.integers(len(bases))]
        clock = np.array(base["time"])
        pace = 1 + np.interp(clock, np.linspace(0, clock[-1], 30), np.r_[0, rng.normal(0, 0.01, 28), 0])
        changed = {"time": np.r_[0, np.cumsum(np.diff(clock) / pace[1:])], "speed": base["speed"] * pace}
        kept = {name: base[name] for name in ("distance", "throttle")}
        yield json.dumps({"channels": kept | {name: one.tolist() for name, one in changed.items()}}).encode()
