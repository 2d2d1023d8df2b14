"""Simulated drivers' outings, read as the service reads uploads. Each reading is cached."""

import hashlib
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np
import orjson

from assessment.records import Context, Drill, Person, TrialRecord
from benchmarks.clubs.club import Club
from benchmarks.evaluation.cache import cached
from benchmarks.evaluation.cohorts import START, Reader
from sports.layout import Layout
from sports.racing.simulator import LapSimulator
from sports.racing.spec import RACING
from sports.signals import Channels
from sports.simulator import SimulatedPerson
from sports.spec import Conditions

SIMULATOR = LapSimulator()
HOME = SIMULATOR.contexts[0]
MEMBERS, NEWCOMERS, LAPS = 32, 24, 8
LAP_SEEDS = 1000
"""A day's laps have the seeds from this many times the day's number."""
READER, SURVEYORS = Reader(RACING), 3


@dataclass
class Paddock:
    """One population. `members` are those whom a model trains on, and `newcomers` those it never sees."""

    seed: int
    cache: Path
    data: Path | None
    _contexts: dict[str, Context] = field(default_factory=dict)
    _ids: "count[int]" = field(default_factory=count)

    def drivers(self, number: int) -> list[SimulatedPerson]:
        return SIMULATOR.people(number, self.seed)

    @property
    def members(self) -> list[SimulatedPerson]:
        return self.drivers(MEMBERS)

    @property
    def newcomers(self) -> list[SimulatedPerson]:
        return self.drivers(MEMBERS + NEWCOMERS)[MEMBERS:]

    @property
    def home(self) -> Context:
        return self.context(HOME)

    @cached_property
    def club(self) -> Club:
        """The members, after one dry day at home and one result of each drill."""
        return Club.trained([self.home], [self.person(d, self.outing(d), drilled=0) for d in self.members])

    def context(self, name: str) -> Context:
        """Cars on one circuit share a course."""
        if name not in self._contexts:
            circuit = name.partition(".")[0]

            def survey() -> str:
                laps = (SIMULATOR.trial(driver, circuit, 0) for driver in SIMULATOR.people(SURVEYORS, 0))
                return READER.survey(laps).model_dump_json()

            layout = Layout.model_validate_json(cached(self.cache / "layouts" / circuit, survey))
            self._contexts[name] = Context(len(self._contexts), name, layout, zlib.crc32(circuit.encode()))
        return self._contexts[name]

    def outing(
        self,
        driver: SimulatedPerson,
        context: str = HOME,
        laps: int = LAPS,
        day: int = 0,
        conditions: Conditions | None = None,
        declared: bool = True,
    ) -> list[TrialRecord]:
        """The same driver, context and day have the same noise, whatever their skills or the conditions."""
        records = []
        for number in range(laps):
            seed = LAP_SEEDS * day + number
            name = hashlib.sha256(repr((driver, context, seed, conditions or {})).encode()).hexdigest()[:24]
            found = cached(self.cache / "laps" / name, self._lap, driver, context, seed, conditions)
            moment, key = date(day) + timedelta(minutes=2 * number), self.context(context).key
            stated = dict(conditions or {}) if declared else {}
            records += [TrialRecord(next(self._ids), key, moment, *lap, stated) for lap in found]
        return records

    def person(
        self, driver: SimulatedPerson, trials: Iterable[TrialRecord], drilled: int | None = None
    ) -> Person:
        """`drilled` is the day on which they did the drills."""
        drills = [] if drilled is None else [Drill(date(drilled), SIMULATOR.drills(driver, drilled))]
        return Person(driver.name, sorted(trials, key=lambda trial: trial.recorded_at), drills)

    def _lap(
        self, driver: SimulatedPerson, context: str, seed: int, conditions: Conditions | None
    ) -> list[tuple[Channels, dict[str, float]]]:
        body = SIMULATOR.trial(driver, context, seed, conditions)
        return [(trial.aligned, trial.metrics) for trial in READER.trials(body, self.context(context).layout)]


def date(day: int) -> datetime:
    return START + timedelta(days=day, hours=10)


def raised(
    driver: SimulatedPerson, by: float, subskills: Sequence[str] = tuple(RACING.subskills)
) -> SimulatedPerson:
    return replace(driver, skills=driver.skills | {name: driver.skills[name] + by for name in subskills})


def true_pace(driver: SimulatedPerson, context: str = HOME, laps: int = 2) -> float:
    """The mean time of laps that no outing holds."""
    bodies = (SIMULATOR.trial(driver, context, LAP_SEEDS - 1 - number) for number in range(laps))
    return float(np.mean([orjson.loads(body)["channels"]["time"][-1] for body in bodies]))
