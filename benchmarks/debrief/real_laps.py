"""What real drivers are told. There is no truth to score it against, so this counts what must never happen.

Each driver's last outing in each context is debriefed against the other drivers, with no model.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from assessment.advice.schemas import Focus
from assessment.reference import Others, Trials, all_trials, select_trials
from assessment.segments import compare
from benchmarks.clubs.figure import Figure
from benchmarks.debrief.asking import ask
from benchmarks.debrief.planted import share
from benchmarks.evaluation.cohorts import real
from sports.layout import Layout
from sports.racing.simulator import OVER_THE_LIMIT
from sports.racing.spec import RACING

COHORTS = ("gr-cup", "barber-gps", "melbourne", "bahrain")
ONLY_A_SPEED = ("carry", "leave")
"""Advice that begins with one of these verbs names no input that was seen to differ."""


def measure(data: Path, cache: Path) -> Iterator[Figure]:
    items: list[Focus] = []
    shown, debriefs = [], 0
    for domain in (real(name, data, cache) for name in COHORTS):
        for context in domain.contexts.values():
            here = (
                [trial for trial in person.trials if trial.context == context.key] for person in domain.people
            )
            drivers: list[Trials] = [sorted(own, key=lambda t: t.recorded_at) for own in here if own]
            for own in drivers:
                cohort = [other for other in drivers if other is not own]
                focus = ask(RACING, context.layout, own, cohort).focus
                shown += [_example_shows(item, context.layout, own, cohort) for item in focus if item.fact]
                items, debriefs = items + focus, debriefs + 1

    yield Figure("Debriefs", debriefs, decimals=0)
    speeds = [item.advice.lower().removeprefix("try to ").startswith(ONLY_A_SPEED) for item in items]
    yield share("Items that name only a speed", speeds)
    yield share("Items that are an overshoot or a slide", [item.cause in OVER_THE_LIMIT for item in items])
    steps = [item.step for item in items if item.step]
    yield share(
        "Steps larger than the spec's",
        [abs(s.change) > (RACING.facts[s.fact].step or 0) for s in steps],
        most=0,
    )
    yield share("The example, in its own comparison, differs the same way", shown)
    drills = Counter(item.drill for item in items if item.drill)
    yield Figure(
        f"The commonest drill, % of {drills.total()}", 100 * max(drills.values()) / drills.total(), decimals=0
    )


def _example_shows(item: Focus, layout: Layout, own: Trials, cohort: list[Trials]) -> bool:
    """Return whether the comparison that the page opens shows the item's fact on the side that it claims."""
    reference = all_trials(select_trials(RACING, own, Others(dict(enumerate(cohort, 1))), None).reference)
    reference = [trial for trial in reference if item.reference_trial in (None, trial.id)]
    example = next(trial for trial in own if trial.id == item.example_trial)
    answers = ask(RACING, layout, own, cohort).segments, compare(RACING, layout, example, reference).segments
    claimed, seen = (
        next(s for s in each if s.name == item.segment).facts.get(item.fact or "") for each in answers
    )
    if not (claimed and seen) or claimed.reference is None or seen.reference is None:
        return False
    return (claimed.own - claimed.reference) * (seen.own - seen.reference) > 0
