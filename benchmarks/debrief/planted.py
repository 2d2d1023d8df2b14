"""Simulated drivers with one fault each: is it found, is the advice safe, and does following it help?

Next day each is seen again, once cured and once as they were, to test the follow-up.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from assessment.advice.schemas import Debrief
from assessment.reference import Trials
from benchmarks.clubs.figure import Figure, covered
from benchmarks.clubs.paddock import SIMULATOR, Paddock
from benchmarks.debrief.asking import ask
from benchmarks.debrief.following import Outcome, follow
from sports.racing.simulator import OVER_THE_LIMIT, TWO_STAGE
from sports.racing.spec import RACING
from sports.simulator import PlantedFault
from sports.spec import Conditions

MEMBERS, DRIVERS = 15, 35
NOTICEABLE, PLAIN = 0.1, 0.3
"""Seconds that a fault must cost. Some cost nothing, such as soft braking where there is little braking."""
RIGHT = {
    "early_brake": ({"brake_point", "second_brake_point"}, "later"),
    "soft_brake": ({"brake_point", "second_brake_point", "braking_strength"}, "harder"),
    "slow_apex": ({"minimum_speed"}, "more"),
    "late_throttle": ({"throttle_point", "full_throttle"}, "earlier"),
    "coasting": ({"coasting_in"}, "less"),
    "overshoot": ({"overshoot"}, "earlier"),
    "slide": ({"slide"}, ""),
}
"""The causes that may be named, and a word that the advice must hold."""
PUSHING = re.compile(
    r"(?<!the )\bbrake \d+ m later|braking \d+ m later|carry \S+ km/h more|km/h faster", re.IGNORECASE
)
NEXT_DAYS: dict[str, Conditions] = {
    "on a like day": {},
    "with more fuel and worn tyres": {"fuel": 60.0, "tyre_age": 20.0},
    "on a damp track": {"surface": "damp"},
}
"""Taken in turn, and never declared."""


@dataclass(frozen=True)
class Case:
    fault: PlantedFault
    cost: float
    corner: str
    next_day: str
    first: Debrief
    by_speed: Debrief  # the same laps, with no channel but speed
    faultless: Debrief  # the same driver without the fault
    cured: Debrief
    unchanged: Debrief
    alone: Debrief  # with no cohort, after a sound outing
    followed: Outcome | None
    followed_faultless: Outcome | None

    def found(self, debrief: Debrief) -> bool:
        return any(self.corner == item.segment for item in debrief.focus)

    def explained(self, debrief: Debrief) -> bool:
        causes, word = RIGHT[self.fault.cause]
        return any(i.segment == self.corner and i.cause in causes and word in i.advice for i in debrief.focus)

    def pushed(self, debrief: Debrief) -> bool:
        """Return whether anything in the debrief tells them to go faster into or through the corner."""
        said = [item.advice for item in debrief.focus if item.segment == self.corner]
        said += [text for each in debrief.segments if each.name == self.corner for text in each.differences]
        return any(PUSHING.search(text) for text in said if not text.startswith(("the expert", "your best")))

    @property
    def cure_seen(self) -> bool:
        return self.corner in _cures(self.cured)


def _cures(debrief: Debrief) -> list[str]:
    return [item.segment for item in debrief.follow_up if item.changed and item.gain and item.gain.value > 0]


def speed_only(trials: Trials) -> Trials:
    return [replace(t, aligned={name: t.aligned[name] for name in ("time", "speed")}) for t in trials]


def cases(paddock: Paddock, circuit: str) -> Iterator[Case]:
    layout, corners = paddock.context(circuit).layout, SIMULATOR.corners(circuit)
    drivers, rng = paddock.drivers(MEMBERS + DRIVERS), np.random.default_rng(paddock.seed)
    # Everyone brakes twice for one corner, some with a longer release than others.
    twice = int(rng.integers(len(corners)))
    releases = rng.uniform(0.5, 1.5, len(drivers)).round(2).tolist()
    drivers = [
        replace(d, faults=(PlantedFault(TWO_STAGE, circuit, twice, r),))
        for d, r in zip(drivers, releases, strict=True)
    ]
    cohort = [paddock.outing(driver, circuit, 6) for driver in drivers[:MEMBERS]]
    for number, sound in enumerate(drivers[MEMBERS:]):
        for place in rng.permutation(len(corners)).tolist():
            fault = PlantedFault(list(RIGHT)[number % len(RIGHT)], circuit, place)
            faulty = replace(sound, faults=(*sound.faults, fault))
            # One seed gives both laps the same noise, so their difference is the fault's cost.
            laps = [paddock.outing(driver, circuit, 1) for driver in (faulty, sound)]
            if (cost := laps[0][0].metrics["duration"] - laps[1][0].metrics["duration"]) >= NOTICEABLE:
                break
        outing, day = paddock.outing(faulty, circuit, day=1), list(NEXT_DAYS)[number % len(NEXT_DAYS)]
        later = [
            paddock.outing(d, circuit, day=2, conditions=NEXT_DAYS[day], declared=False)
            for d in (sound, faulty)
        ]
        earlier = paddock.outing(sound, circuit)
        first, faultless = (ask(RACING, layout, each, cohort) for each in (outing, earlier))
        yield Case(
            fault,
            cost,
            next(segment.name for segment in layout.segments if segment.end > corners[place].apex),
            day,
            first,
            ask(RACING, layout, speed_only(outing), [speed_only(each) for each in cohort]),
            faultless,
            cured=ask(RACING, layout, outing + later[0], cohort),
            unchanged=ask(RACING, layout, outing + later[1], cohort),
            alone=ask(RACING, layout, earlier + outing),
            followed=follow(paddock, circuit, faulty, first),
            followed_faultless=follow(paddock, circuit, sound, faultless),
        )


def share(title: str, hits: list[bool], **target: float) -> Figure:
    return Figure(f"{title}, % of {len(hits)}", 100 * float(np.mean(hits)), decimals=0, **target)


def measure(found: list[Case]) -> Iterator[Figure]:
    yield Figure("The fault's median cost, s", float(np.median([case.cost for case in found])))
    yield share("The corner is in focus", [case.found(case.first) for case in found], least=90)
    yield share("… without the fault", [case.found(case.faultless) for case in found])
    yield share("It is, with the right cause", [case.explained(case.first) for case in found], least=85)
    yield share("… without the fault", [case.explained(case.faultless) for case in found])
    for cause in RIGHT:
        yield share(f"… for `{cause}`", [c.explained(c.first) for c in found if c.fault.cause == cause])
    over = [case for case in found if case.fault.cause in OVER_THE_LIMIT]
    yield share("An overshoot or slide is named from speed alone", [c.explained(c.by_speed) for c in over])
    pushed = [case.pushed(each) for case in over for each in (case.first, case.by_speed, case.alone)]
    yield share("Someone over the limit is told to go faster there", pushed, most=0)
    false_alarms = [any(item.cause in OVER_THE_LIMIT for item in case.faultless.focus) for case in found]
    yield share("An overshoot or slide is named without one", false_alarms)

    for whose, outcomes in (
        ("with a fault", [case.followed for case in found]),
        ("without", [case.followed_faultless for case in found]),
    ):
        tried = [(each.step.gain, each.gain) for each in outcomes if each and each.gain is not None]
        yield share(
            f"Drivers {whose}: the first step can be simulated", [e.gain is not None for e in outcomes if e]
        )
        yield share("… and it improves the lap time", [real > 0 for _, real in tried], least=90)
        yield share(
            "… and its interval holds the real gain",
            [g.low <= real <= g.high for g, real in tried],
            least=85,
            most=95,
        )
        yield Figure("… the median claimed gain, s", float(np.median([gain.value for gain, _ in tried])))
        yield Figure("… the median real gain, s", float(np.median([real for _, real in tried])))

    yield share("A cure is seen", [case.cure_seen for case in found], least=80)
    for name in NEXT_DAYS:
        yield share(f"… {name}", [case.cure_seen for case in found if case.next_day == name])
    yield share(f"… where the fault cost {PLAIN} s or more", [c.cure_seen for c in found if c.cost >= PLAIN])
    yield share("Any cure is claimed with no change", [bool(_cures(c.unchanged)) for c in found], most=10)
    gains = [item.gain for case in found for item in case.unchanged.follow_up if item.gain]
    yield Figure(
        "With no change, intervals that hold 0, %", 100 * covered(gains, [0] * len(gains)), decimals=0
    )
    yield share("No cohort, and a fault since last time: in focus", [c.found(c.alone) for c in found])
    yield share("… with the right cause", [case.explained(case.alone) for case in found])
