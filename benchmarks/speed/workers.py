"""What a second fit worker buys. A domain has one `fit` job at a time, so two domains are refitted."""

from collections.abc import Iterator
from statistics import median

from benchmarks.speed.figure import Figure
from benchmarks.speed.service import Service, Services, refit
from tests.harness.cohorts import ok
from tests.harness.deployment import eventually

REPEATS = 2


def measure(services: Services) -> Iterator[Figure]:
    first, deployment = services.paper, services.paper.deployment
    second = Service(deployment, services.drivers)

    def rates() -> list[float]:
        refit(first, second)  # so that every worker has loaded the models
        return [
            median(sum(len(each.drivers) for each in busy) / refit(*busy) for _ in range(REPEATS))
            for busy in ((first, second), (first,))
        ]

    alone, added = rates(), deployment.start_workers("fit")
    eventually(lambda: len(deployment.worker_pids("fit")) == 2)
    together = rates()
    deployment.stop(added)
    ok(second.domain.delete(), 204)
    for busy, one, two in zip(("two domains", "one domain"), alone, together, strict=True):
        measured = f"{two:.0f} fits/s against one worker's {one:.0f}: {two / one:.2f} times"
        yield Figure(f"Two fit workers, refitting {busy}", measured)
