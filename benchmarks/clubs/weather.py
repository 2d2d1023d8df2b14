"""Whether skill holds still when conditions change, and moves when it is skill that changed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from assessment.records import Person, TrialRecord
from assessment.statistics import spearman
from benchmarks.clubs.club import Club
from benchmarks.clubs.figure import Figure, covered, width
from benchmarks.clubs.paddock import LAPS, Paddock, raised, true_pace
from benchmarks.evaluation.cohorts import real
from sports.spec import Conditions

DRY: Conditions = {"surface": "dry"}
WET: Conditions = {"surface": "wet"}
CLASS, LESSON = 12, 0.75  # people, and standard deviations that each of their subskills rises by


def real_rain(paddock: Paddock) -> Iterator[Figure]:
    """Trained on Melbourne's dry laps. Then the wet laps of the race arrive, or the whole drying race.

    Figures are the worst of those two, each with the usual window and with the last 8 laps.
    """
    domain = real("melbourne", paddock.data, paddock.cache)
    contexts = list(domain.contexts.values())
    for declared, how in ((True, "Declared"), (False, "Undeclared")):

        def on(*surfaces: str, declared: bool = declared) -> list[Person]:
            people = []
            for person in domain.people:
                trials = [trial for trial in person.trials if trial.conditions["surface"] in surfaces]
                people.append(
                    Person(person.name, [t if declared else replace(t, conditions={}) for t in trials])
                )
            return people

        dry = Club.trained(contexts, on("dry"))
        moves, ranks = [], []
        for surfaces in (("dry", "wet"), ("dry", "wet", "damp")):
            raced = [p for p in on(*surfaces) if len(p.trials) > len(dry.people[p.name].trials)]
            before, club = dry.positions(dry.people[p.name] for p in raced), dry.after(contexts, raced)
            for after in (club.positions(raced, last) for last in (8, None)):
                moves.append(np.median(after) - np.median(before))
                ranks.append(float(spearman(before, after)))
        yield Figure(f"{how}: the median moves", max(moves, key=abs), -10, 10, 1)
        yield Figure(f"{how}: rank with the dry", min(ranks))


def wet_newcomer(paddock: Paddock) -> Iterator[Figure]:
    """Members drive a dry day and a wet one. A newcomer's twin has the same noise, in the dry."""
    home, members = paddock.home, paddock.members
    dry = [paddock.person(d, paddock.outing(d, conditions=DRY), drilled=0) for d in members]
    both = [
        replace(person, trials=person.trials + paddock.outing(driver, laps=4, day=7, conditions=WET))
        for person, driver in zip(dry, members, strict=True)
    ]
    clubs = {
        "Trained on both days": Club.trained([home], both),
        "Trained before the wet day": Club.trained([home], dry).after([home], both),
    }
    truth = -np.array([true_pace(driver) for driver in paddock.newcomers])
    for case, club in clubs.items():
        wet, twin = (
            np.array([_alone(club, paddock, person).position(person).value for person in people])
            for people in (
                [paddock.person(d, paddock.outing(d, day=14, conditions=c)) for d in paddock.newcomers]
                for c in (WET, DRY)
            )
        )
        yield Figure(
            f"{case}: mean distance from the dry twin", np.abs(wet - twin).mean(), most=8, decimals=1
        )
        yield Figure(f"{case}: rank against true pace", float(spearman(wet, truth)), least=0.85)


def lone_stranger(paddock: Paddock) -> Iterator[Figure]:
    """Each newcomer is the only person out that day, and declares nothing."""
    wet, dry = (
        [
            _alone(paddock.club, paddock, person).position(person)
            for driver in paddock.newcomers
            for person in [
                paddock.person(driver, paddock.outing(driver, day=14, conditions=c, declared=False))
            ]
        ]
        for c in (WET, DRY)
    )
    twins = [position.value for position in dry]
    yield Figure("The interval in the wet holds the dry twin's position", covered(wet, twins), least=0.85)
    yield Figure("Its width in points", width(wet), decimals=0)
    yield Figure("The dry twin's width", width(dry), decimals=0)
    truth = -np.array([true_pace(driver) for driver in paddock.newcomers])
    yield Figure("The dry twin's rank against true pace", float(spearman(np.array(twins), truth)), least=0.85)


def improving_class(paddock: Paddock) -> Iterator[Figure]:
    """The full rise is what the same laps give a stranger who drove them on the day of training."""
    club, drivers = paddock.club, paddock.members[:CLASS]
    before = [club.people[driver.name] for driver in drivers]
    lessons = [paddock.outing(raised(driver, LESSON), day=7) for driver in drivers]

    def as_stranger(person: Person, trials: list[TrialRecord]) -> Person:
        pairs = zip(trials, person.trials, strict=False)
        return Person("stranger", [replace(new, recorded_at=old.recorded_at) for new, old in pairs])

    full = np.mean(
        club.positions(map(as_stranger, before, lessons))
        - club.positions(as_stranger(person, person.trials) for person in before)
    )
    after = [replace(p, trials=p.trials + laps) for p, laps in zip(before, lessons, strict=True)]
    later = club.after([paddock.home], after)
    for last, target in ((LAPS, 0.7), (None, -np.inf)):
        rise = np.mean(later.positions(after, last) - club.positions(before))
        yield Figure("Share of the rise kept" + f", `last={last}`" * bool(last), rise / full, least=target)
    seen = [
        later.change(new, old.trials[-1].recorded_at).changed for old, new in zip(before, after, strict=True)
    ]
    yield Figure("Share whose change is reported", float(np.mean(seen)))


def _alone(club: Club, paddock: Paddock, person: Person) -> Club:
    return club.after([paddock.home], [person])
