"""Whether people who seldom or never share a context are compared as far as they can be, and no further."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from assessment.answers import Estimate
from assessment.records import NotReadyError, Person, RefusedError
from assessment.statistics import spearman
from benchmarks.clubs.club import Club
from benchmarks.clubs.figure import Figure, covered, width
from benchmarks.clubs.paddock import HOME, SIMULATOR, Paddock, raised, true_pace
from sports.simulator import SimulatedPerson
from sports.spec import DURATION

DRIVERS, CIRCUITS, CARS, EACH = 45, 15, ("hatch", "gt"), 3
AWAY = SIMULATOR.contexts[1]
TRIED, FEW = 12, 4


def thin_data(paddock: Paddock) -> Iterator[Figure]:
    """Each driver does four laps in one context of each car. The truth is their pace elsewhere."""
    drivers, random = paddock.drivers(DRIVERS), np.random.default_rng(paddock.seed)
    names = [[f"club-{turn // EACH}.{car}" for turn in random.permutation(CIRCUITS * EACH)] for car in CARS]
    contexts = [paddock.context(name) for name in sorted({*names[0], *names[1]})]
    days = {context.name: day for day, context in enumerate(contexts)}
    outings = [
        [lap for name in own for lap in paddock.outing(driver, name, FEW, days[name])]
        for driver, *own in zip(drivers, *names, strict=True)
    ]
    truth = -np.array([true_pace(driver) for driver in drivers])
    for case, drilled in (("Rank against true pace", None), ("The same, with drills", 0)):
        people = [paddock.person(d, laps, drilled) for d, laps in zip(drivers, outings, strict=True)]
        positions = Club.trained(contexts, people).positions(people)
        yield Figure(case, float(spearman(positions, truth)), least=0.85)


def new_circuit(paddock: Paddock) -> Iterator[Figure]:
    """Each member in turn is the only one ever to have been there."""
    club, home, away = paddock.club, paddock.home, paddock.context(AWAY)
    worth = _points_per_deviation(club, paddock.members)
    counted, moves, gains, at_home, true_gains, laps, next_laps = [], [], [], [], [], [], []
    for driver in paddock.members[:TRIED]:
        known, outing = club.people[driver.name], paddock.outing(driver, AWAY, FEW + 2, day=7)
        person = replace(known, trials=known.trials + outing[:FEW])
        alone = club.after([away], [person])
        counted.append(alone.skill(person).trials == len(person.trials))
        moves.append(abs(alone.position(person).value - club.position(known).value))
        with suppress(NotReadyError):
            first = alone.recommend(person, away).items[0]
            gains.append(first.gain)
            at_home += [i.gain for i in alone.recommend(person, home).items if i.subskill == first.subskill]
            step = (first.step.counterfactual - first.step.current) / worth[first.subskill]
            true_gains.append(
                true_pace(driver, AWAY) - true_pace(raised(driver, step, [first.subskill]), AWAY)
            )
            laps += [alone.next_trial(person, away)] * len(outing[FEW:])
            next_laps += [lap.metrics[DURATION] for lap in outing[FEW:]]
    yield Figure("Share whose laps count", float(np.mean(counted)), least=1)
    yield Figure("Points that those laps move the percentile", float(np.mean(moves)), decimals=1)
    yield Figure("Share given advice", len(gains) / TRIED, least=1)
    if gains:
        yield Figure(
            "The first recommendation's interval holds the true gain", covered(gains, true_gains), least=0.85
        )
        yield Figure("Its width, over that at home", width(gains) / width(at_home))
        yield Figure("`performance` holds the next lap", covered(laps, next_laps), least=0.85)


def two_groups(paddock: Paddock) -> Iterator[Figure]:
    """The weaker half drive only at one circuit, and the stronger only at another. Newcomers try either."""
    by_pace = sorted(paddock.members, key=true_pace)
    places = {driver.name: AWAY if rank < len(by_pace) / 2 else HOME for rank, driver in enumerate(by_pace)}
    contexts = {name: paddock.context(name) for name in (HOME, AWAY)}
    for case, drilled in (("With drills", 0), ("Without", None)):

        def at(driver: SimulatedPerson, name: str, drilled: int | None = drilled) -> Person:
            return paddock.person(driver, paddock.outing(driver, name, FEW), drilled)

        club = Club.trained(list(contexts.values()), [at(d, places[d.name]) for d in paddock.members])
        twins = [(at(driver, HOME), at(driver, AWAY)) for driver in paddock.newcomers[:TRIED]]
        groups = [[club.skill(person).model_dump().get("group") for person in pair] for pair in twins]
        linked = float(np.mean([first == second for first, second in groups]))
        predictions: list[Estimate] = []
        times = []
        for person, twin in (pair for own in twins for pair in (own, own[::-1])):
            with suppress(NotReadyError, RefusedError):
                there = next(c for c in contexts.values() if c.key == twin.trials[0].context)
                predictions.append(club.next_trial(person, there))
                times.append(twin.trials[0].metrics[DURATION])
        if drilled is None:
            yield Figure(f"{case}: share of equals put in one `group`", linked, most=0)
            yield Figure(f"{case}: predictions made across groups", len(predictions), most=0, decimals=0)
        else:
            gap = np.mean([np.diff(club.positions(pair)) for pair in twins])
            yield Figure(f"{case}: share of equals put in one `group`", linked, least=1)
            yield Figure(f"{case}: points that joining the strong group adds", float(gap), decimals=1)
            pairs = [pair for own in twins for pair in (own, own[::-1])]
            holds = covered((club.position(a) for a, _ in pairs), club.positions(b for _, b in pairs))
            yield Figure(f"{case}: the interval holds the equal's position in the other", holds, least=0.85)
            yield Figure(
                f"{case}: predictions across groups that hold", covered(predictions, times), least=0.85
            )


def _points_per_deviation(club: Club, drivers: list[SimulatedPerson]) -> dict[str, float]:
    """What a standard deviation of true skill is worth on each score's scale."""
    answers = [club.skill(club.people[driver.name]).subskills for driver in drivers]
    worth = {}
    for name in answers[0]:
        scores = [score.value if (score := answer[name].score) else np.nan for answer in answers]
        worth[name] = 1 / np.polyfit(scores, [driver.skills[name] for driver in drivers], 1)[0]
    return worth
