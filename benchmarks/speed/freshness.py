"""From the start of a lap's upload until the brief answers with that lap counted in its cue and skill."""

import itertools
import time
from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from benchmarks.speed.cohort import HOME, SIMULATOR, START
from benchmarks.speed.figure import Figure
from benchmarks.speed.service import Service, Services
from tests.harness.cohorts import ok
from tests.harness.deployment import eventually

UPLOADS = 60
TARGET = 0.25
PAUSE = 0.05  # so that each lap finds the worker asleep, and Celery has to wake it
TRACK_DAY = START + timedelta(days=30)
AT_THE_TRACK = 10  # drivers, who lap in turn, so that each has an outing and the day has an effect to learn

_seeds = itertools.count(1000)


def measure(services: Services) -> Iterator[Figure]:
    service, count = services.paper, services.scaled(UPLOADS)
    yield figure("A lap's upload to its fresh brief", laps_to_briefs(service, count))

    def trains() -> bool:
        return bool(service.domain.jobs(kind="train", state="running"))

    seconds: list[float] = []
    while len(seconds) < count:
        ok(service.domain.post("models", {}), 202)
        eventually(trains)
        while (took := _lap_to_brief(service)) and trains():
            seconds.append(took)
    yield figure("The same while a model trains", seconds)
    service.settle()
    for model in ok(service.domain.get("models"))["items"]:
        if not model["current"]:  # or later rows would pay for its upkeep
            ok(service.domain.delete(f"models/{model['model']}"), 204)


def laps_to_briefs(service: Service, count: int) -> list[float]:
    return [_lap_to_brief(service) for _ in range(count)]


def _lap_to_brief(service: Service) -> float:
    domain, driven = service.domain, service.track_day
    driver = min(service.drivers[:AT_THE_TRACK], key=lambda each: driven[each.name])
    driven[driver.name] += 1
    lap, moment = SIMULATOR.trial(driver, HOME, next(_seeds)), TRACK_DAY + timedelta(0, 12 * driven.total())
    time.sleep(PAUSE)
    started = time.perf_counter()
    ok(domain.upload(driver.name, lap, HOME, recorded_at=moment.isoformat()), 201)
    brief = ok(domain.get(f"participants/{driver.name}/brief", context=HOME, wait=30))
    seconds = time.perf_counter() - started
    assert not brief["stale"]
    assert brief["skill"]
    assert brief["summary"].startswith(f"{driven[driver.name]} lap"), brief["summary"]
    return seconds


def figure(work: str, seconds: list[float]) -> Figure:
    middle, high = np.percentile(seconds, [50, 95])
    measured = f"p95 {high:.2f} s, median {middle:.2f} s, of {len(seconds)}"
    return Figure(work, measured, f"p95 under {TARGET:g} s", bool(high < TARGET))
