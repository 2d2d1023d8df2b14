"""Whether a what-if knows where a person, and not just the field, loses time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from assessment.records import Context, Person, TrialRecord
from assessment.what_if import By, Change, To
from benchmarks.clubs.club import Club
from benchmarks.clubs.figure import Figure
from benchmarks.clubs.paddock import HOME, SIMULATOR, Paddock
from benchmarks.evaluation.cohorts import real
from sports.racing.simulator import WEAK_CORNER
from sports.signals import Array
from sports.simulator import PlantedFault, SimulatedPerson
from sports.spec import TIME

STEP = 25.0  # points
FOLDS = 3


def weak_corner(paddock: Paddock) -> Iterator[Figure]:
    """The segment that gains most is right if it holds at least half as much of the loss as any other."""
    random, home = np.random.default_rng(paddock.seed), paddock.home

    def weakened(driver: SimulatedPerson) -> SimulatedPerson:
        place = int(random.integers(len(SIMULATOR.corners(HOME))))
        return replace(driver, faults=(PlantedFault(WEAK_CORNER, HOME, place),))

    members, newcomers = ([weakened(d) for d in group] for group in (paddock.members, paddock.newcomers))
    club = Club.trained([home], [paddock.person(d, paddock.outing(d), drilled=0) for d in members])
    people = [paddock.person(driver, paddock.outing(driver)) for driver in newcomers]
    cured = [paddock.outing(driver) for driver in paddock.newcomers]
    losses = np.array([_times(home, p.trials) - _times(home, c) for p, c in zip(people, cured, strict=True)])
    right = losses >= losses.max(1, keepdims=True) / 2

    def found(gains: Array) -> float:
        return float(right[np.arange(len(right)), gains.argmax(1)].mean())

    to_expert, by_step = (np.array([_gains(club, p, home, step) for p in people]) for step in (None, STEP))
    yield Figure("Gains most there, with every score raised to 100", found(to_expert), least=0.8)
    yield Figure(f"The same, raised by {STEP:g} points", found(by_step), least=0.8)
    yield Figure(
        "The same, in a model trained on drivers with no weak corner",
        found(np.array([_gains(paddock.club, person, home, STEP) for person in people])),
    )
    field = np.array([_times(home, person.trials) for person in club.people.values()])
    own = np.array([_times(home, person.trials) for person in people])
    yield Figure("By the stopwatch: loses most there against the field", found(own - np.median(field, 0)))


def real_corners(paddock: Paddock) -> Iterator[Figure]:
    """Each driver is held out, and assessed from the first half of their race."""
    domain = real("barber-gps", paddock.data, paddock.cache)
    (context,) = domain.contexts.values()
    early = [replace(p, trials=p.trials[: len(p.trials) // 2]) for p in domain.people]
    turns = np.random.default_rng(paddock.seed).permutation(len(early)) % FOLDS
    clubs = [
        Club.trained([context], [p for p, own in zip(early, turns, strict=True) if own != turn])
        for turn in range(FOLDS)
    ]
    before = np.array([_times(context, person.trials) for person in early])
    later = np.array([_times(context, p.trials[len(p.trials) // 2 :]) for p in domain.people])

    lost = _beyond_pace(later, later.sum(1), turns)

    def foretells(values: Array) -> float:
        return float(np.corrcoef(_beyond_pace(values, before.sum(1), turns).ravel(), lost.ravel())[0, 1])

    yield Figure("Baseline: correlation of earlier with later loss, beyond overall pace", foretells(before))
    for case, step in (("Scores to 100", None), (f"Scores up by {STEP:g}", STEP)):
        gains = np.array([_gains(clubs[t], p, context, step) for p, t in zip(early, turns, strict=True)])
        size = _beyond_pace(gains, before.sum(1), turns).std() / lost.std()
        advice = {frozenset(row.argsort()[-3:]) for row in gains}
        lead = foretells(gains) - foretells(before)
        yield Figure(
            f"{case}: correlation of predicted gain with later loss, minus the baseline's", lead, -0.1
        )
        yield Figure(f"{case}: spread of the predicted gains over that of the losses", size, least=0.4)
        yield Figure(f"{case}: different sets of three top corners", len(advice), decimals=0)


def _gains(club: Club, person: Person, context: Context, step: float | None) -> Array:
    """By segment, with every score raised by `step`, or else to 100 if it is below."""
    changes: dict[str, Change] = {
        name: By(step) if step else To(max(part.score.value, 100))
        for name, part in club.skill(person).subskills.items()
        if part.score
    }
    return np.array([segment.gain for segment in club.what_if(person, context, changes).segments])


def _times(context: Context, trials: Sequence[TrialRecord]) -> Array:
    """The median in each segment."""
    layout = context.layout
    edges = [layout.segments[0].start, *(segment.end for segment in layout.segments)]
    times = [np.diff(np.interp(edges, layout.axis.values, trial.aligned[TIME])) for trial in trials]
    return np.asarray(np.nanmedian(times, 0))


def _beyond_pace(values: Array, pace: Array, turns: Array) -> Array:
    """Residuals of each segment's regression on lap time. Each fold's model has an expert of its own."""
    design = np.column_stack([pace - pace.mean(), turns[:, None] == np.unique(turns)])
    return np.asarray(values - design @ np.linalg.lstsq(design, values)[0])
