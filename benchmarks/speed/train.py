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


def _timed(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started
