"""Simulated drivers with one fault each. Next day each is seen again: cured, and as they were."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from assessment.debrief.answers import Debrief
from benchmarks.clubs.figure import Figure, covered
from benchmarks.clubs.paddock import SIMULATOR, Paddock
from benchmarks.debrief.asking import ask
from sports.racing.simulator import CAUSES
from sports.racing.spec import RACING
from sports.simulator import Fault
from sports.spec import Conditions

MEMBERS, DRIVERS = 15, 30
NOTICEABLE, PLAIN = 0.1, 0.3
"""Seconds that a fault must cost. Some cost nothing, such as soft braking where there is little braking."""
RIGHT = {
    "early_brake": ({"brake_point"}, "later"),
    "soft_brake": ({"brake_point", "braking_strength"}, "harder"),
    "slow_apex": ({"minimum_speed"}, "more"),
    "late_throttle": ({"throttle_point", "full_throttle"}, "earlier"),
    "coasting": ({"coasting_in"}, "less"),
}
"""The facts that may be named as the cause, and a word that the advice must hold."""
NEXT_DAYS: dict[str, Conditions] = {
    "on a like day": {},
    "with more fuel and worn tyres": {"fuel": 60.0, "tyre_age": 20.0},
    "on a damp track": {"surface": "damp"},
}
"""Taken in turn, and never declared."""


@dataclass(frozen=True)
class Case:
    fault: Fault
    cost: float
    corner: str
    next_day: str
    first: Debrief
    cured: Debrief
    unchanged: Debrief
    alone: Debrief  # with no cohort, after a sound outing
    sound: Debrief  # of that outing

    def found(self, debrief: Debrief) -> bool:
        return any(self.corner == item.segment for item in debrief.focus)

    def explained(self, debrief: Debrief) -> bool:
        facts, words = RIGHT[self.fault.cause]
        return any(i.segment == self.corner and i.cause in facts and words in i.advice for i in debrief.focus)

    @property
    def cure_seen(self) -> bool:
        return self.corner in _cures(self.cured)


def _cures(debrief: Debrief) -> list[str]:
    return [item.segment for item in debrief.follow_up if item.changed and item.gain and item.gain.value > 0]


def cases(paddock: Paddock, circuit: str) -> Iterator[Case]:
    layout, corners = paddock.context(circuit).layout, SIMULATOR.corners(circuit)
    drivers, rng = paddock.drivers(MEMBERS + DRIVERS), np.random.default_rng(paddock.seed)
    cohort = [paddock.outing(driver, circuit, 6) for driver in drivers[:MEMBERS]]
    for number, sound in enumerate(drivers[MEMBERS:]):
        for place in rng.permutation(len(corners)).tolist():
            fault = Fault(CAUSES[number % len(CAUSES)], circuit, place)
            faulty = replace(sound, faults=(fault,))
            # One seed gives both laps the same noise, so their difference is the fault's cost.
            laps = [paddock.outing(driver, circuit, 1) for driver in (faulty, sound)]
            if (cost := laps[0][0].metrics["duration"] - laps[1][0].metrics["duration"]) >= NOTICEABLE:
                break
        first, day = paddock.outing(faulty, circuit, day=1), list(NEXT_DAYS)[number % len(NEXT_DAYS)]
        later = [
            paddock.outing(d, circuit, day=2, conditions=NEXT_DAYS[day], declared=False)
            for d in (sound, faulty)
        ]
        earlier = paddock.outing(sound, circuit, 6)
        yield Case(
            fault,
            cost,
            next(segment.name for segment in layout.segments if segment.end > corners[place].apex),
            day,
            ask(RACING, layout, first, cohort),
            *(ask(RACING, layout, first + outing, cohort) for outing in later),
            ask(RACING, layout, earlier + first),
            ask(RACING, layout, earlier),
        )


def measure(found: list[Case]) -> Iterator[Figure]:
    def share(title: str, hits: list[bool], **target: float) -> Figure:
        return Figure(f"{title}, % of {len(hits)}", 100 * float(np.mean(hits)), decimals=0, **target)

    yield Figure("The fault's median cost, s", float(np.median([case.cost for case in found])))
    yield share("The corner is in focus", [case.found(case.first) for case in found], least=85)
    yield share("It is, with the right cause", [case.explained(case.first) for case in found], least=75)
    for cause in CAUSES:
        yield share(f"… for `{cause}`", [c.explained(c.first) for c in found if c.fault.cause == cause])
    yield share("A cure is seen", [case.cure_seen for case in found], least=80)
    for name in NEXT_DAYS:
        yield share(f"… {name}", [case.cure_seen for case in found if case.next_day == name])
    yield share(
        "… where the corner was in focus", [case.cure_seen for case in found if case.found(case.first)]
    )
    yield share(f"… where the fault cost {PLAIN} s or more", [c.cure_seen for c in found if c.cost >= PLAIN])
    yield share("Any cure is claimed with no change", [bool(_cures(c.unchanged)) for c in found], most=10)
    gains = [item.gain for case in found for item in case.unchanged.follow_up if item.gain]
    yield Figure("With no change, the mean gain, s", float(np.mean([gain.value for gain in gains])))
    yield Figure(
        "With no change, intervals that hold 0, %", 100 * covered(gains, [0] * len(gains)), decimals=0
    )
    yield share("No cohort, and a fault since last time: in focus", [c.found(c.alone) for c in found])
    yield share("… with the right cause", [case.explained(case.alone) for case in found])
    yield Figure(
        "No cohort and no fault: items in focus", float(np.mean([len(c.sound.focus) for c in found]))
    )
