"""What 100,000 people in one domain add to the requests of one of them.

The paper's cohort is padded with people who each have a stored fit and a few trials in another context.
Their rows lack the arrays, which no request here reads, so this times the queries that grow with a domain.
"""

import time
from collections.abc import Callable, Iterator
from statistics import median

from app.storage.tables import trials
from benchmarks.speed import freshness
from benchmarks.speed.cohort import HOME
from benchmarks.speed.figure import Figure
from benchmarks.speed.service import Service, Services
from tests.harness.cohorts import ok

PEOPLE, TRIALS, REPEATS, UPLOADS = 100_000, 2, 5, 20

_READS: dict[str, Callable[[Service, str], object]] = {
    "`GET skill`": lambda service, who: service.domain.skill(who),
    "a first debrief": lambda service, who: ok(
        service.domain.get(f"participants/{who}/debrief", context=HOME)
    ),
    "a page of participants": lambda service, _: ok(service.domain.get("participants")),
    "the domain's state": lambda service, _: ok(service.domain.get()),
}


def measure(services: Services) -> Iterator[Figure]:
    service, people = services.paper, services.scaled(PEOPLE)
    before = _medians(service)
    _pad(service, people)
    for work, seconds in _medians(service).items():
        measured = f"{seconds * 1000:.0f} ms, against {before[work] * 1000:.0f} ms among {services.drivers}"
        yield Figure(f"Among {people:,} people: {work}", measured)


def _medians(service: Service) -> dict[str, float]:
    found = {"a lap's upload to its fresh brief": median(freshness.laps_to_briefs(service, UPLOADS))}
    service.settle()
    for work, read in _READS.items():
        seconds = []
        for driver in service.drivers[:REPEATS]:
            started = time.perf_counter()
            read(service, driver.name)
            seconds.append(time.perf_counter() - started)
        found[work] = median(seconds)
    return found


def _pad(service: Service, people: int) -> None:
    sql, name = service.deployment.sql, service.domain.name
    ok(service.domain.put("contexts/elsewhere", {}), 201)
    [(domain, context, model, original)] = sql(
        "SELECT d.id, c.id, m.id, (SELECT min(id) FROM trials) FROM domains d, contexts c, models m WHERE"
        " d.name = :name AND c.domain_id = d.id AND c.name = 'elsewhere' AND m.domain_id = d.id",
        name=name,
    )
    changes = {"participant_id": "p.id", "context_id": str(context)}
    changes |= dict.fromkeys(("aligned", "samples", "fingerprint"), "''")
    columns = [column.name for column in trials.c if column.name != "id"]
    values = ", ".join(changes.get(column, f"t.{column}") for column in columns)
    sql(
        "WITH p AS (INSERT INTO participants (created_at, domain_id, name, revision, changed_at)"
        f" SELECT now(), {domain}, 'crowd-' || n, 0, 0 FROM generate_series(1, {people}) AS n RETURNING id),"
        f" f AS (INSERT INTO fits (participant_id, model_id, revision) SELECT id, {model}, 0 FROM p)"
        f" INSERT INTO trials ({', '.join(columns)}) SELECT {values}"
        f" FROM p, generate_series(1, {TRIALS}), trials AS t WHERE t.id = {original}"
    )
    sql("ANALYZE")
