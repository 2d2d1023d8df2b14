"""The processor time of a debrief and of a what-if, beside that of another checkout if one is given.

Each checkout runs an embedded service with the same laps, and they answer in turn. The time is the whole API
process's, so it includes the database and whatever is stored after the answer has been sent.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from statistics import median
from tempfile import TemporaryDirectory
from unittest import mock

import httpx

from benchmarks.importing import Upload, uploads_of
from benchmarks.speed.figure import Figure
from benchmarks.speed.service import Services
from tests.harness import deployment as harness
from tests.harness.cohorts import AWAY, HOME, Cohort, day, lap, ok
from tests.harness.deployment import embedded, eventually

HEADING = "| Work | Now | Baseline | Ratio | |\n|---|---|---|---|---|"
PEOPLE = 20
OUTINGS = ((AWAY, 4), (HOME, 8), (HOME, 9))
AFTERWARDS = 0.05  # seconds that are left for the work that follows an answer

Question = Callable[[Cohort, str, str], httpx.Response]
QUESTIONS: dict[str, Question] = {
    "debrief": lambda cohort, who, context: cohort.get(f"participants/{who}/debrief", context=context),
    "what-if": lambda cohort, who, context: cohort.post(
        f"participants/{who}/counterfactuals", {"context": context, "changes": {"control_inputs": {"to": 95}}}
    ),
}


def measure(services: Services) -> Iterator[Figure]:
    people = max(services.scaled(PEOPLE), 8)
    cohorts = {"Simulated": {f"p{driver}": _simulated(driver) for driver in range(people)}}
    if "SUBSKILL_TEST_DATA" in os.environ:
        cohorts["`melbourne`"] = dict(list(uploads_of("melbourne").items())[:people])
    with ExitStack() as stack:
        deployments = []
        for checkout in filter(None, (harness.ROOT, services.baseline)):
            paths = filter(None, (str(checkout.resolve() / "client"), os.environ.get("PYTHONPATH")))
            own_client = mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths))
            with mock.patch.object(harness, "ROOT", checkout), own_client:
                folder = stack.enter_context(TemporaryDirectory())
                deployments.append(stack.enter_context(embedded(folder, forked=False)))
        for name, uploads in cohorts.items():
            in_order = {who: sorted(own, key=lambda upload: upload[2]) for who, own in uploads.items()}
            yield from _compare(name, [Cohort(each) for each in deployments], in_order)


def _simulated(driver: int) -> list[Upload]:
    """One outing at another circuit and two at this one, so that a debrief has all its parts to work out."""
    start = datetime.fromisoformat(day(0))
    return [
        (lap(driver, context, 10 * outing + n), context, (start + timedelta(outing, 120 * n)).isoformat())
        for outing, (context, laps) in enumerate(OUTINGS)
        for n in range(laps)
    ]


def _compare(name: str, sides: list[Cohort], uploads: dict[str, list[Upload]]) -> Iterator[Figure]:
    """Each person's last lap is held back at first, to be the change that precedes the later questions."""

    def send(who: str, files: list[Upload]) -> None:
        for side in sides:
            for body, context, date in files:
                side.upload(who, body, context, recorded_at=date)

    def ask(question: Question, who: str) -> list[float]:
        return [_milliseconds(question, side, who, uploads[who][-1][1]) for side in sides]

    for who, files in uploads.items():
        send(who, files[:-1])
    for side in sides:
        side.train()
        eventually(side.is_idle)
    first = {work: [ask(question, who) for who in uploads] for work, question in QUESTIONS.items()}
    again = [ask(QUESTIONS["debrief"], who) for who in uploads]
    changed: dict[str, list[list[float]]] = {work: [] for work in QUESTIONS}
    for who, files in uploads.items():
        send(who, files[-1:])
        for side in sides:
            eventually(side.is_idle)
        for work, question in QUESTIONS.items():
            changed[work].append(ask(question, who))
    for work in QUESTIONS:
        yield _figure(f"{name}: a person's first {work}", first[work][1:], 0.5)
        yield _figure(f"{name}: the {work} straight after their upload", changed[work], 0.5)
        yield _figure(f"{name}: anyone's first {work} after training", first[work][:1])
    yield _figure(f"{name}: a debrief that is asked for again", again)


def _milliseconds(question: Question, side: Cohort, who: str, context: str) -> float:
    clock = ~side.deployment.api.pid << 3 | 2  # Linux's id for the processor clock of that process
    before = time.clock_gettime(clock)
    ok(question(side, who, context))
    time.sleep(AFTERWARDS)
    return 1000 * (time.clock_gettime(clock) - before)


def _figure(work: str, turns: list[list[float]], target: float | None = None) -> Figure:
    now, *baseline = (median(side) for side in zip(*turns, strict=True))
    if not baseline:
        return Figure(work, f"{now:.1f} ms | ")
    ratio = now / baseline[0]
    met = None if target is None else ratio <= target
    return Figure(work, f"{now:.1f} ms | {baseline[0]:.1f} ms", f"{ratio:.2f}", met)
