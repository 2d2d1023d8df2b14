"""Ten times the paper's cohort against the paper's, each in a deployment of its own."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.speed import freshness
from benchmarks.speed.figure import Figure
from benchmarks.speed.load import side_by_side
from benchmarks.speed.reads import CONNECTIONS, skill_load
from benchmarks.speed.service import Service, Services, peak_memory, refit

REPEATS, UPLOADS = 3, 40


def measure(services: Services) -> Iterator[Figure]:
    small, large = both = services.paper, services.tenfold
    laps = f"{large.trials:,} laps against {small.trials:,}"
    yield _growth(f"Ten times: import of {laps}", small.import_seconds, large.import_seconds)
    yield _growth("Ten times: training", small.train_seconds, large.train_seconds)
    memory = f"{large.train_memory:.2f} GB against {small.train_memory:.2f} GB"
    yield Figure("Ten times: the training worker's memory", memory, "under 4 GB", large.train_memory < 4)
    yield _growth("Ten times: refitting", median(refit(small) for _ in range(REPEATS)), refit(large))

    few, many = side_by_side(*(skill_load(service, CONNECTIONS) for service in both))
    yield Figure(
        "Ten times: `GET skill`",
        f"{many.rate:,.0f} requests/s against {few.rate:,.0f}: {few.rate / many.rate:.2f} times as slow",
        "at most 1.2 times, no errors",
        few.rate <= 1.2 * many.rate and not few.errors + many.errors,
    )
    yield _storage(large)
    yield freshness.figure(
        "Ten times: a lap's upload to its fresh brief", freshness.laps_to_briefs(large, UPLOADS)
    )
    large.settle()
    processes = large.deployment.api.pid, large.deployment.worker_pids("fit")[0]
    memory = " and ".join(f"{peak_memory(pid):.2f} GB" for pid in processes)
    yield Figure("Ten times: the memory of the API process and of the fit worker", memory)
    yield _growth(
        "Ten times: erasing a person", *(median(_erase(each) for _ in range(REPEATS)) for each in both)
    )


def _erase(service: Service) -> float:
    started = time.perf_counter()
    assert service.domain.delete(f"participants/{service.drivers.pop().name}").is_success
    seconds = time.perf_counter() - started
    service.settle()
    return seconds


def _growth(work: str, small: float, large: float) -> Figure:
    unit, factor = ("ms", 1000) if large < 1 else ("s", 1)
    measured = f"{large * factor:.1f} {unit} against {small * factor:.1f} {unit}: {large / small:.1f} times"
    return Figure(work, measured, "at most 11 times", large <= 11 * small)


def _storage(service: Service) -> Figure:
    query = "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables"
    size = dict(service.deployment.sql(query))
    of_laps = sum(size[table] for table in ("uploads", "files", "parts", "trials"))
    [(fit, model)] = service.deployment.sql(
        "SELECT (SELECT avg(pg_column_size(fit) + pg_column_size(skill)) FROM fits),"
        " (SELECT max(pg_column_size(weights)) FROM models)"
    )
    measured = (
        f"{of_laps / service.trials / 1e3:.0f} kB a lap, {fit / 1000:.0f} kB a fit; "
        f"a model {model / 1e6:.1f} MB and {size['model_trials'] / service.trials / 1e3:.1f} kB a lap"
    )
    return Figure("Storage in PostgreSQL, with indexes", measured)
