"""Whether answers describe a learner as they are now, and hold still for people who do not improve."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import numpy as np

from assessment.records import Person
from assessment.training import TrainingSettings, train
from benchmarks.clubs.club import Club
from benchmarks.clubs.figure import Figure, covered
from benchmarks.clubs.paddock import Paddock, date, raised
from benchmarks.evaluation.cohorts import DECLARED, Domain, declared
from sports.simulator import SimulatedPerson
from sports.spec import DURATION

OUTINGS, LAPS, DAYS_APART = 3, 6, 2
MONTHS_AN_OUTING = 9
"""Each outing teaches a pupil as much as this many months of the simulator's ordinary practice."""
FOLDS = 4


def pupils(paddock: Paddock) -> Iterator[Figure]:
    """Newcomers improve over three outings. Each has a twin, who drives other laps at their final level."""

    def course(driver: SimulatedPerson, first_day: int) -> tuple[Person, SimulatedPerson]:
        levels = [raised(driver, -1).after(MONTHS_AN_OUTING * outing) for outing in range(OUTINGS)]
        days = (paddock.outing(d, laps=LAPS, day=first_day + DAYS_APART * n) for n, d in enumerate(levels))
        return paddock.person(driver, [lap for laps in days for lap in laps]), levels[-1]

    learners = [course(driver, 0)[0] for driver in paddock.members]
    clubs = {"Steady cohort": paddock.club, "Learning cohort": Club.trained([paddock.home], learners)}
    people, finals = zip(*(course(driver, 10) for driver in paddock.newcomers), strict=True)
    later = [paddock.outing(driver, laps=LAPS, day=20) for driver in finals]
    twins = [paddock.person(driver, laps) for driver, laps in zip(finals, later, strict=True)]
    next_laps = np.array([[lap.metrics[DURATION] for lap in laps[:4]] for laps in later])
    recent = np.array([np.mean([lap.metrics[DURATION] for lap in person.trials[-4:]]) for person in people])
    plain = float(np.abs(next_laps - recent[:, None]).mean())
    for case, trained in clubs.items():
        club = trained.after([paddock.home], people)
        found, truth = [club.position(person) for person in people], trained.positions(twins)
        gap = float(np.mean([position.value for position in found] - truth))
        yield Figure(f"{case}: points above the twin", gap, -5, 5, 1)
        yield Figure(f"{case}: the interval holds the twin's position", covered(found, truth), 0.85, 0.95)
        predicted = [club.next_trial(person, paddock.home) for person in people]
        error = np.abs(next_laps - np.array([lap.value for lap in predicted])[:, None]).mean()
        yield Figure(f"{case}: error in the next lap, in seconds", float(error), most=round(plain, 2))
        holds = np.mean([covered(predicted, laps) for laps in next_laps.T])
        yield Figure(f"{case}: `performance` holds the next lap", float(holds), 0.85, 0.95)
        changes = [club.change(person, date(11)).changed for person in people]
        yield Figure(f"{case}: share whose change is reported", float(np.mean(changes)))
    yield Figure("Error of the mean of the last four laps, in seconds", plain)

    steady = [
        paddock.person(d, paddock.outing(d, laps=4) + paddock.outing(d, laps=4, day=14))
        for d in paddock.newcomers
    ]
    alarms = [clubs["Learning cohort"].change(person, date(1)).changed for person in steady]
    yield Figure(
        "Learning cohort: false alarms in people who do not improve", float(np.mean(alarms)), most=0.07
    )


def real_learners(paddock: Paddock) -> Iterator[Figure]:
    """Thirteen novices practise a two-handed cursor in seven parts over four days."""
    domain, measure = declared("bimanual", paddock.data, paddock.cache), "movement_time_ms"
    (context,) = domain.contexts.values()
    improved, worse, errors, repeats, predictions, sixths = 0, 0, [], [], [], []
    for club, person in _held_out("bimanual", domain):
        moved = club.change(person, person.trials[0].recorded_at + timedelta(hours=1)).percentile
        improved += bool(moved and moved.changed and moved.value > 0)
        worse += bool(moved and moved.value < 0)
        fifth, sixth = (trial.metrics[measure] for trial in person.trials[4:6])
        predictions.append(club.next_trial(replace(person, trials=person.trials[:5]), context))
        errors.append(abs(predictions[-1].value / sixth - 1))
        repeats.append(abs(fifth / sixth - 1))
        sixths.append(sixth)
    yield Figure("Improvement found from day 1 to day 4, of 13", improved, least=10, decimals=0)
    yield Figure("Estimated to be worse", worse, most=0, decimals=0)
    yield Figure("Error in the sixth part, in percent", 100 * float(np.mean(errors)), most=15, decimals=1)
    yield Figure("The same, by repeating the fifth", 100 * float(np.mean(repeats)), decimals=1)
    yield Figure("`performance` holds the sixth part", covered(predictions, sixths))


def real_veterans(paddock: Paddock) -> Iterator[Figure]:
    """Elite speed climbers, who hardly improve. Each date's median is predicted from the dates before it."""
    domain = declared("speed-climbing", paddock.data, paddock.cache)
    (context,) = domain.contexts.values()
    errors, changes = [], []
    for club, person in _held_out("speed-climbing", domain):
        dates = sorted({trial.recorded_at.date() for trial in person.trials})
        for day in dates[1:]:
            past = [trial for trial in person.trials if trial.recorded_at.date() < day]
            runs = [trial for trial in person.trials if trial.recorded_at.date() == day]
            own = np.median([trial.metrics[DURATION] for trial in past])
            guesses = np.array([club.next_trial(replace(person, trials=past), context).value, own])
            errors.append(np.abs(guesses - np.median([trial.metrics[DURATION] for trial in runs])))
            changes.append(club.change(replace(person, trials=past + runs), past[-1].recorded_at).changed)
    ours, plain = np.mean(errors, axis=0)
    yield Figure("Error in the next date's median, in seconds", ours, most=round(1.1 * plain, 3), decimals=3)
    yield Figure("The same, by the climber's own median", plain, decimals=3)
    error = np.diff(errors).std(ddof=1) / len(errors) ** 0.5
    yield Figure("The standard error of their difference", float(error), decimals=3)
    yield Figure("Share of dates called a change", float(np.mean(changes)))


def _held_out(name: str, domain: Domain) -> Iterator[tuple[Club, Person]]:
    """Yield each person with a model that did not train on them."""
    contexts = list(domain.contexts.values())
    for fold in range(FOLDS):
        others = [person for index, person in enumerate(domain.people) if index % FOLDS != fold]
        club = Club(train(DECLARED[name].spec, contexts, others, TrainingSettings()).model, {}, contexts)
        yield from ((club, person) for person in domain.people[fold::FOLDS])
