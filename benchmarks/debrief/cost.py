"""A debrief against GET skill, one request at a time: python -m benchmarks.debrief.cost"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from benchmarks.speed.cohort import HOME, START
from benchmarks.speed.figure import Figure
from benchmarks.speed.load import side_by_side
from benchmarks.speed.reads import skill_load
from benchmarks.speed.service import Services

ASKINGS = 20
"""Different questions a person, so that the server cannot have kept the answers."""


def measure(services: Services) -> Iterator[Figure]:
    service = services.paper
    reads, again = skill_load(service), [f"GET {path}?context={HOME}" for path in service.paths("debrief")]
    moments = (START + timedelta(days=2 + number) for number in range(ASKINGS))
    first = [f"{request}&until={moment:%Y-%m-%dT%H:%M:%SZ}" for moment in moments for request in again]
    for title, requests in (("A debrief, read again", again), ("A debrief, worked out", first)):
        for request in again:
            service.deployment.http.get(request.removeprefix("GET "))
        debrief, skill = side_by_side(replace(reads, requests=requests), reads)
        assert debrief.errors == skill.errors == 0
        ratio = debrief.median / skill.median
        measured = f"{debrief.median:.2f} ms against {skill.median:.2f} ms for `GET skill`: {ratio:.1f} times"
        yield Figure(title, measured, "at most 10 times", ratio <= 10)


if __name__ == "__main__":
    with Services() as started:
        print(*measure(started), sep="\n")
