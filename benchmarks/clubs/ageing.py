"""Whether the past fades, and whether a change is claimed only when there is one."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import numpy as np

from benchmarks.clubs.club import Club
from benchmarks.clubs.figure import Figure
from benchmarks.clubs.paddock import HOME, LAPS, Paddock, date, raised
from benchmarks.evaluation.cohorts import real
from sports.simulator import PlantedFault
from sports.spec import DURATION

YEAR = 365
TRIED = 10
SPIN = PlantedFault("slow_apex", HOME, place=1, size=8.0)  # about six seconds, all at one corner
SMALL_CLUB, FASTEST = 16, 4


def a_year_later(paddock: Paddock) -> Iterator[Figure]:
    """A weak driver is a standard deviation below a newcomer in everything, and a strong one is one above."""
    moves = []
    for driver in paddock.newcomers[:TRIED]:
        weak, strong = raised(driver, -1), raised(driver, 1)
        past, now = paddock.outing(weak, laps=16), paddock.outing(strong, laps=4, day=YEAR)
        usual = paddock.outing(driver)
        spun = paddock.outing(replace(driver, faults=(SPIN,)), laps=1, day=1)
        spun = [replace(lap, recorded_at=usual[-1].recorded_at + timedelta(minutes=2)) for lap in spun]
        cases = [
            paddock.person(weak, trials, drilled)
            for trials, drilled in (
                (now, None),
                (past + now, None),
                (now, 0),
                (past + now, 0),
                (usual, None),
                (usual + spun, None),
            )
        ]
        fresh, *with_past, plain, spoiled = (
            paddock.club.after([paddock.home], [person]).position(person).value for person in cases
        )
        moves.append([*(position - fresh for position in with_past), spoiled - plain])
    laps, drills, both, spin = np.abs(moves).mean(0)
    yield Figure("Points from having no past, with 16 weak laps a year before", laps, most=20, decimals=1)
    yield Figure("The same, with weak drill results instead", drills, most=20, decimals=1)
    yield Figure("The same, with both", both, most=20, decimals=1)
    yield Figure(f"Points that one spin moves, after {LAPS} laps", spin, most=5, decimals=1)


def real_change(paddock: Paddock) -> Iterator[Figure]:
    """Each lap of the race's middle half in turn is dated a week after the rest. Nobody changed."""
    domain = real("barber-gps", paddock.data, paddock.cache)
    contexts = list(domain.contexts.values())
    club = Club.trained(contexts, domain.people)
    by_pace = sorted(domain.people, key=lambda p: np.median([trial.metrics[DURATION] for trial in p.trials]))
    changes = []
    for person in by_pace[:FASTEST]:
        quarter, end = len(person.trials) // 4, person.trials[-1].recorded_at
        for lap in person.trials[quarter:-quarter]:
            rest = [trial for trial in person.trials if trial is not lap]
            redated = replace(person, trials=[*rest, replace(lap, recorded_at=end + timedelta(days=7))])
            changes.append(club.after(contexts, [redated]).change(redated, end))
    points = [change.percentile.value if change.percentile else np.nan for change in changes]
    yield Figure("Median change of the four fastest, in points", float(np.median(points)), -6, 6, 1)
    yield Figure("Share called a change", float(np.mean([change.changed for change in changes])))


def false_alarms(paddock: Paddock) -> Iterator[Figure]:
    """Two clubs of 16 each assess the newcomers, who come back a week later, or after a year's practice."""
    home, members = paddock.home, list(paddock.club.people.values())
    clubs = [Club.trained([home], members[first::2]) for first in range(2)]

    def reported(laps: tuple[int, int], day: int, months: float) -> float:
        people = [
            paddock.person(
                d, paddock.outing(d, laps=laps[0]) + paddock.outing(d.after(months), laps=laps[1], day=day)
            )
            for d in paddock.newcomers
        ]
        return float(
            np.mean([c.after([home], [p]).change(p, date(1)).changed for c in clubs for p in people])
        )

    for laps in ((4, 4), (8, 8), (8, 1)):
        yield Figure(f"False alarms, {laps[0]} laps against {laps[1]}", reported(laps, 14, 0), most=0.07)
    yield Figure("A year's practice is reported, 4 laps against 4", reported((4, 4), YEAR, 12))
