"""The jobs that follow a change once there is a model: on a 1,000-person day, and over a year of bad days.

The jobs run in this process, on SQLite, so that their processor time includes the database's. A few hundred
laps are simulated and uploaded. The rest are copies of them, which cost the jobs what new ones would.
"""

import itertools
import random
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from sqlalchemy import bindparam, func, literal, select

from app.domains.service import ensure_participant, find_domain, trials_changed
from app.settings import Settings
from app.storage.tables import Id, Moment, events, trials
from benchmarks.speed.figure import Figure
from benchmarks.speed.service import Services
from tests.harness.cohorts import DRIVERS, HOME, SIMULATOR, START, Cohort, day, lap, ok
from tests.harness.in_process import InProcess, in_process
from worker.runner import Runner

TRAINED, CROWD, REGULARS, DAYS, LAPS = 20, 1000, 5, 365, 4
DAMP_LAPS = 6  # simulated for each regular, of which each day draws LAPS
MINUTE = 1 / 1440

Copy = tuple[str, int, float]  # a participant, the id of the trial to copy, and the day to date it


@dataclass(frozen=True)
class Work:
    seconds: float  # of processor time
    fits: int
    events: int

    def __str__(self) -> str:
        return f"{self.fits:,} fits and {self.events:,} events in {self.seconds:.2f} s"


def measure(services: Services) -> Iterator[Figure]:
    crowd, days = max(services.scaled(CROWD), TRAINED), max(services.scaled(DAYS), 15)
    for scenario, size in ((crowded_day, crowd), (year_of_bad_days, days)):
        with TemporaryDirectory() as folder:
            settings = Settings(data_dir=Path(folder), database_url=None, broker_url=None)
            with in_process(settings) as service:
                yield from scenario(Club(service), size)


class Club(Cohort):
    """Simulated drivers p0, p1 and so on, with model 1 trained on their first laps."""

    def __init__(self, service: InProcess) -> None:
        super().__init__(service)
        self._worker = Runner(service.settings, service.database, "fit")
        self.fill(TRAINED, LAPS).train()
        self.dry = [[trial["id"] for trial in self.trials(f"p{driver}")] for driver in range(TRAINED)]

    def copy(self, wanted: Iterable[Copy]) -> None:
        """Store copies of trials, and record the change as an upload does."""
        replaced = {
            "participant_id": bindparam("person", type_=Id),
            "recorded_at": bindparam("moment", type_=Moment),
            "samples": literal(b""),
            "counts": literal(True),
        }
        columns = {
            column.name: replaced.get(column.name, column) for column in trials.c if column.name != "id"
        }
        original = select(*columns.values()).where(trials.c.id == bindparam("original"))
        with self.deployment.database.writing() as connection:
            domain, copies = find_domain(connection, self.name, lock=True), list(wanted)
            ids = {name: ensure_participant(connection, domain, name)[0] for name, _, _ in copies}
            rows = [
                {"person": ids[name], "original": trial, "moment": START + timedelta(days=when)}
                for name, trial, when in copies
            ]
            connection.execute(trials.insert().from_select(list(columns), original), rows)
            trials_changed(connection, domain, ids.values(), min(row["moment"] for row in rows))

    def work(self) -> Work:
        """Run `fit` jobs until none is left."""
        last_job = max(job["id"] for job in self.jobs() if job["ended_at"])
        events_before, started = self._events(), time.process_time()
        self._worker.drain()
        seconds = time.process_time() - started
        ran = [job for job in self.jobs(kind="fit") if job["id"] > last_job]
        assert {job["state"] for job in ran} == {"succeeded"}, ran
        return Work(seconds, sum(job["result"]["fits"] for job in ran), self._events() - events_before)

    def mean_position(self, **params: object) -> float:
        answers = [self.skill(f"p{driver}", **params) for driver in range(REGULARS)]
        return float(mean(answer["percentile"]["position"] for answer in answers))

    def _events(self) -> int:
        with self.deployment.database.reading() as connection:
            count: int = connection.scalar(select(func.count()).where(events.c.type == "skill.updated"))
        return count


def crowded_day(club: Club, crowd: int) -> Iterator[Figure]:
    """A thousand people drive four laps each between nine and five, and then three of them drive another."""
    club.copy(
        (f"p{person}", club.dry[person % TRAINED][number], 10 + (540 + person * 0.48 + 2 * number) * MINUTE)
        for person, number in itertools.product(range(crowd), range(LAPS))
    )
    yield Figure(f"{crowd:,} people upload {LAPS} laps on one day", str(club.work()))
    for driver in range(3):
        ok(club.upload(f"p{driver}", lap(driver), recorded_at=day(10 + (1080 + driver) * MINUTE)), 201)
    work = club.work()
    yield Figure("Three of them upload one more", str(work), "3 fits", work.fits == 3)

    ok(club.post("models", {"until": day(9), "seed": 1}), 202)
    Runner(club.deployment.settings, club.deployment.database, "train").drain()
    ok(club.put("models/current", {"model": 2}))
    work = club.work()
    assert work.fits == crowd
    yield Figure("They switch to a model that saw none of that day", str(work), "10 s", work.seconds <= 10)


def year_of_bad_days(club: Club, days: int) -> Iterator[Figure]:
    """Five known drivers meet a damp track every day, and nobody declares it."""
    damp: list[list[int]] = [[] for _ in range(REGULARS)]
    for driver, seed in itertools.product(range(REGULARS), range(DAMP_LAPS)):
        body = SIMULATOR.trial(DRIVERS[driver], HOME, 100 + seed, {"surface": "damp"})
        (trial,) = ok(club.upload(f"p{driver}", body, recorded_at=day(5)), 201)["trials"]
        assert not trial["conditions"]
        ok(club.patch(f"participants/p{driver}/trials/{trial['id']}", {"excluded": True}))
        damp[driver].append(trial["id"])
    club.work()
    rng, usual = random.Random(0), club.mean_position()

    def drive(numbers: Iterable[int]) -> Work:
        club.copy(
            (f"p{driver}", trial, 10 + number + (540 + 2 * turn + driver / 10) * MINUTE)
            for number, driver in itertools.product(numbers, range(REGULARS))
            for turn, trial in enumerate(rng.sample(damp[driver], LAPS))
        )
        return club.work()

    drive([0])
    first = club.mean_position(until=day(11))
    yield Figure("Mean percentile after one damp day", f"{first:.1f}, from {usual:.1f}")
    drive(range(1, 12))
    early, year, late = drive([12]), drive(range(13, days - 1)), drive([days - 1])
    yield Figure(f"The jobs for {days - 14} damp days, uploaded at once", str(year))
    ratio = late.seconds / early.seconds
    measured = f"{late}, against {early.seconds:.2f} s for day 13"
    yield Figure(f"The jobs for day {days} alone", measured, "at most 2 times", ratio <= 2)
    again, now = club.mean_position(until=day(11)), club.mean_position()
    yield Figure("The first damp day, read a year later", f"{again:.1f}", "unchanged", again == first)
    yield Figure(
        "Present skill after that year", f"{now:.1f}", f"within 10 of {usual:.1f}", abs(now - usual) <= 10
    )
