"""Training at sizes that no cohort on disk has. Laps are copied, which costs what new ones would."""

import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from tempfile import TemporaryDirectory

from app.storage.tables import participants, trials
from assessment.records import Person
from assessment.training import TrainingSettings, train
from benchmarks.clubs.paddock import Paddock
from benchmarks.evaluation.cache import CACHE
from benchmarks.speed.figure import Figure
from benchmarks.speed.service import Services, peak_memory
from sports.racing.spec import RACING
from tests.harness.cohorts import Cohort, ok
from tests.harness.deployment import Deployment, embedded, eventually

PEOPLE, ORIGINALS, LAPS = 10_000, 20, 8
CONTEXTS, VISITORS = 300, 4


def measure(services: Services) -> Iterator[Figure]:
    count = services.scaled(CONTEXTS)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        seconds, memory = pool.submit(many_contexts, count).result()
    measured, met = f"{seconds:.0f} s and {memory:.2f} GB", seconds <= 67 and memory < 1.5
    yield Figure(f"Train on {count} contexts of {VISITORS} laps", measured, "67 s and 1.5 GB", met)
    yield many_people(services.scaled(PEOPLE))


def many_contexts(count: int) -> tuple[float, float]:
    """Processor seconds and peak GB, in a process of its own. Each lap is a different driver's."""
    paddock = Paddock(100, CACHE, None)
    laps = [paddock.outing(driver) for driver in paddock.members]
    contexts = [replace(paddock.home, key=key, name=f"c{key}", course=None) for key in range(count)]
    people = [Person(f"p{number}", []) for number in range(3 * len(laps))]
    for seat in range(count * VISITORS):
        number = (seat + seat // len(people)) % len(people)
        lap = laps[number % len(laps)][seat // len(people) % LAPS]
        aligned = {name: values.copy() for name, values in lap.aligned.items()}
        people[number].trials.append(replace(lap, id=seat, context=seat // VISITORS, aligned=aligned))
    for person in people:
        person.trials.sort(key=lambda trial: trial.recorded_at)
    started = time.process_time()
    train(RACING, contexts, people, TrainingSettings()).model.to_bytes()
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def many_people(people: int) -> Figure:
    with TemporaryDirectory() as folder, embedded(folder, forked=False) as deployment:
        cohort = Cohort(deployment).fill(ORIGINALS, LAPS)
        cohort.train()  # the first training may cut the files again, which would drop the copies
        eventually(cohort.is_idle)
        _multiply(deployment, people // ORIGINALS - 1)
        job = ok(cohort.post("models"), 202)
        while job["state"] in ("queued", "running"):
            job = ok(deployment.http.get(f"/v1/jobs/{job['id']}", params={"wait": 30}))
        assert job["state"] == "succeeded", job
        memory, count = peak_memory(deployment.worker_pids("train")[0]), ok(cohort.get())["trials"]
    assert count == people // ORIGINALS * ORIGINALS * LAPS, f"only {count} laps were left to train on"
    work = f"The training worker's memory with {people:,} people and {count:,} laps"
    return Figure(work, f"{memory:.2f} GB", "under 2 GB", memory < 2)


def _multiply(deployment: Deployment, copies: int) -> None:
    """Each original gets copies named `original-number`. Training never reads a trial's own samples."""
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < {copies})"
    people = "participants AS p, participants AS t ON p.name = substr(t.name, 1, instr(t.name, '-') - 1)"
    for table, source, changes in (
        (participants, "participants AS o, n", {"name": "o.name || '-' || i"}),
        (
            trials,
            f"{people} JOIN trials AS o ON o.participant_id = p.id",
            {"participant_id": "t.id", "samples": "x''"},
        ),
    ):
        names = [column.name for column in table.c if column.name != "id"]
        values = ", ".join(changes.get(name, f"o.{name}") for name in names)
        deployment.sql(
            f"INSERT INTO {table.name} ({', '.join(names)}) {numbers} SELECT {values} FROM {source}"
        )
