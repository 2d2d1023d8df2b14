"""Simulated cohorts, sent to a domain or written as files. The same arguments always give the same data, so
sending it again adds nothing."""

import csv
import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sports.catalogue import PRESETS
from sports.errors import InputError
from sports.simulator import Fault, SimulatedPerson
from sports.spec import Conditions
from subskill import output
from subskill.folders import INDEX
from subskill_client import ApiError, Client, Domain, UsageError

_START = datetime(2025, 1, 6, 10, tzinfo=UTC)
_MONTH, _BETWEEN_TRIALS = timedelta(days=30), timedelta(minutes=2)
_PREFIX = "sim-"
_NOT_FOUND = 404


@dataclass(frozen=True)
class _Trial:
    person: SimulatedPerson
    context: str
    number: int
    recorded_at: datetime
    conditions: Conditions


class Simulation:
    """Without `outings`, each trial is on a day of its own. With them, people practise for a month between.

    With `faults`, each person has one in each context, which every second person cures for the last of
    several outings. `conditions` are those of the last outing.
    """

    def __init__(
        self,
        sport: str,
        people: int,
        contexts: int,
        trials: int,
        seed: int,
        outings: int | None = None,
        faults: bool = False,
        conditions: Mapping[str, str] | None = None,
    ) -> None:
        if sport not in PRESETS:
            raise UsageError(f"There is no simulator for {sport}: choose {' or '.join(PRESETS)}.")
        self.sport, self._simulator = sport, PRESETS[sport].simulator()
        if contexts > len(self._simulator.contexts):
            raise UsageError(
                f"The {sport} simulator has {len(self._simulator.contexts)} contexts: ask for fewer."
            )
        if outings and outings > trials:
            raise UsageError(f"{trials} trials cannot fill {outings} outings: ask for more trials.")
        places, last = self._simulator.contexts[:contexts], (outings or 1) - 1
        # Another seed gives other people, who must not take the ids of the first.
        suffix = f"-{seed}" if seed else ""
        self.beginners = [
            replace(each, name=each.name + suffix, faults=self._faults(each, places) if faults else ())
            for each in self._simulator.people(people, seed)
        ]
        self.people = [
            replace(person.after(last), faults=() if last and index % 2 else person.faults)
            for index, person in enumerate(self.beginners)
        ]
        try:
            stated = PRESETS[sport].spec.read_conditions(conditions or {})
            self._simulator.trial(self.people[0], places[0], 0, stated)  # refused now, and not half-way
        except InputError as error:
            raise UsageError(str(error)) from error
        self.trials = []
        for number, (hour, context) in itertools.product(range(trials), enumerate(places)):
            outing = number * (last + 1) // trials
            later = outing * _MONTH + number * _BETWEEN_TRIALS if outings else timedelta(days=number)
            moment = _START + timedelta(hours=hour) + later
            present = self.people if outing == last else [p.after(outing) for p in self.beginners]
            self.trials += [
                _Trial(p, context, number, moment, stated if outing == last else {}) for p in present
            ]

    def _faults(self, person: SimulatedPerson, contexts: Sequence[str]) -> tuple[Fault, ...]:
        choose = random.Random(person.habits).choice
        return tuple(choose(self._simulator.faults(context)) for context in contexts)

    def send(self, client: Client, name: str) -> Domain:
        domain = self._domain(client, name)
        for trial, body in self._simulated():
            domain.participant(trial.person.name).upload(
                body, trial.context, recorded_at=trial.recorded_at, conditions=trial.conditions
            )
        for person in self.beginners:
            if drills := self._simulator.drills(person, 0):
                domain.participant(person.name).add_drills(drills, measured_at=_START)
        return domain

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty: choose a new folder.")
        with (folder / INDEX).open("w", newline="") as index:
            rows, stated = csv.writer(index), list(self.trials[-1].conditions)
            rows.writerow(["file", "participant", "context", "recorded_at", *stated])
            for trial, body in self._simulated():
                name = f"{trial.person.name}-{trial.context}-{trial.number + 1}.json"
                (folder / name).write_bytes(body)
                moment, conditions = trial.recorded_at.isoformat(), map(trial.conditions.get, stated)
                rows.writerow([name, trial.person.name, trial.context, moment, *conditions])

    def _simulated(self) -> Iterator[tuple[_Trial, bytes]]:
        with output.progress_bar(f"Simulating {self.sport}") as show:
            for done, trial in enumerate(self.trials):
                show(done / len(self.trials), "")
                yield (
                    trial,
                    self._simulator.trial(trial.person, trial.context, trial.number, trial.conditions),
                )

    def _domain(self, client: Client, name: str) -> Domain:
        domain = client.domain(name)
        try:
            preset = domain.describe()["preset"]
        except ApiError as error:
            if error.status != _NOT_FOUND:
                raise
            return client.put_domain(name, {"preset": self.sport})
        if preset != self.sport:
            raise UsageError(f"The domain {name} is not for {self.sport}: name its sport, or another domain.")
        if not all(person["id"].startswith(_PREFIX) for person in domain.participants()):
            raise UsageError(
                f"Simulated people would change the scores of those in {name}: use a new domain."
            )
        return domain
