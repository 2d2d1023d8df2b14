"""Training with its held-out report, against one training by the paper's recipe until it stops improving."""

import time
from collections.abc import Callable, Iterator

from assessment.arrays import Columns
from assessment.training import TrainingSettings, train
from benchmarks.speed.figure import Figure
from benchmarks.speed.service import Services
from models.paper.model import PAPER
from sports.racing.spec import RACING


def measure(services: Services) -> Iterator[Figure]:
    service = services.paper
    contexts, people = service.records()
    ours = _timed(lambda: train(RACING, contexts, people, TrainingSettings()))
    paper = _timed(lambda: PAPER.train(Columns(RACING).cohort(people), 0, "cpu", lambda _: None))
    yield Figure(
        f"Train on {len(people)} drivers and {service.trials:,} laps, with the report",
        f"{ours:.1f} s against the paper's {paper:.1f} s: {ours / paper:.2f} times",
        "no slower",
        ours <= paper,
    )
    seconds, memory = service.train_seconds, service.train_memory
    yield Figure(
        "The same training as a job, from request to model", f"{seconds:.1f} s", "a minute", seconds <= 60
    )
    yield Figure("The training worker's memory", f"{memory:.2f} GB", "under 1.5 GB", memory < 1.5)


def _timed(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started
