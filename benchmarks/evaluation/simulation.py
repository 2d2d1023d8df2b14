"""The simulated cohorts, whose true skills are known."""

from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count

from assessment.records import Context, Drill, Person, TrialRecord
from benchmarks.evaluation.cohorts import START, Domain, Reader
from sports.catalogue import PRESETS
from sports.layout import SURVEYED
from sports.signals import Channels
from sports.simulator import SimulatedPerson
from sports.trial import ParsedTrial

SIMULATED = {"simulated-racing": "racing", "simulated-baseball": "baseball"}
POPULATION_SEED = 50
"""Settings are chosen on populations with seeds from 100 up, never on this one."""
GROUPS, GROUP_SIZE, TRIALS = 3, 134, 17
TRAINING_PEOPLE, TRAINING_TRIALS, NEW_CONTEXT_TRIALS = 70, 12, 4
STUDIED_PEOPLE, STUDIED_TRIALS = 16, 12
STUDIED = range(TRAINING_PEOPLE, TRAINING_PEOPLE + STUDIED_PEOPLE)
"""They are simulated again, in the new context and with each subskill raised. Nothing trains on them."""
RAISE = 1.0  # standard deviations of the population


@dataclass(frozen=True)
class Simulation:
    domain: Domain  # its people are those to train on
    tested: list[Person]
    truth: list[SimulatedPerson]  # of the tested
    second_drills: list[dict[str, float]]  # of the tested
    samples: list[Channels]  # of each studied person's first trial
    raised: dict[str, list[Person]]  # the studied people again, by the subskill that was raised

    def turn(self, number: int) -> "Simulation":
        """Tests the studied people and one group of the population, and trains on part of the next."""
        group = range(number * GROUP_SIZE, (number + 1) * GROUP_SIZE)
        tested = list(dict.fromkeys([*STUDIED, *group]))
        following = (number + 1) % GROUPS * GROUP_SIZE
        training = [
            replace(person, trials=person.trials[:TRAINING_TRIALS] + person.trials[TRIALS:])
            for person in self.tested[following : following + TRAINING_PEOPLE]
        ]
        return replace(
            self,
            domain=replace(self.domain, people=training),
            tested=[self.tested[index] for index in tested],
            truth=[self.truth[index] for index in tested],
            second_drills=[self.second_drills[index] for index in tested],
        )


class Simulating:
    def __init__(self, preset: str) -> None:
        self.subskills, self.simulator = PRESETS[preset].spec.subskills, PRESETS[preset].simulator()
        self.domain, self.reader, self.ids = Domain(preset), Reader(PRESETS[preset].spec), count(1)
        self.home, self.away = self.simulator.contexts[:2]
        surveyors = self.simulator.people(SURVEYED, POPULATION_SEED)
        for key, context in enumerate((self.home, self.away)):
            layout = self.reader.survey(self.simulator.trial(person, context, 0) for person in surveyors)
            self.domain.contexts[context] = Context(key, context, layout)

    def population(self) -> Simulation:
        truth = self.simulator.people(GROUPS * GROUP_SIZE, POPULATION_SEED)
        people = []
        for index, person in enumerate(truth):
            may_train = index % GROUP_SIZE < TRAINING_PEOPLE
            elsewhere = STUDIED_TRIALS if index in STUDIED else NEW_CONTEXT_TRIALS * may_train
            people.append(self.record(person, TRIALS, elsewhere))
        studied = [truth[index] for index in STUDIED]
        return Simulation(
            domain=self.domain,
            tested=people,
            truth=truth,
            second_drills=[self.simulator.drills(person, 1) for person in truth],
            samples=[self.trial(person, self.home, 0).samples for person in studied],
            raised={
                name: [self.record(_raised(person, name), STUDIED_TRIALS, 0) for person in studied]
                for name in self.subskills
                if name not in self.simulator.traceless
            },
        )

    def record(self, person: SimulatedPerson, at_home: int, elsewhere: int) -> Person:
        records: list[TrialRecord] = []
        for context, number in ((self.home, at_home), (self.away, elsewhere)):
            for trial in (self.trial(person, context, n) for n in range(number)):
                moment, key = START + timedelta(minutes=len(records)), self.domain.contexts[context].key
                records.append(TrialRecord(next(self.ids), key, moment, trial.aligned, trial.metrics))
        results = self.simulator.drills(person, 0)
        return Person(person.name, records, [Drill(START, results)] if results else [])

    def trial(self, person: SimulatedPerson, context: str, number: int) -> ParsedTrial:
        """One that the reader skips is made up for with a seed that no other trial uses."""
        layout = self.domain.contexts[context].layout
        for seed in range(number, TRIALS**2, TRIALS):
            if found := self.reader.trials(self.simulator.trial(person, context, seed), layout):
                return found[0]
        raise SystemExit(f"The reader takes no trial of {person.name} in {context}.")


def _raised(person: SimulatedPerson, subskill: str) -> SimulatedPerson:
    return replace(person, skills=person.skills | {subskill: person.skills[subskill] + RAISE})
