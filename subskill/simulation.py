"""The commands that work with simulated people: `simulate` and `demo`.

A sport's simulator generates the trials, which are uploaded through the API like real files, or written to a
folder. The same arguments always give the same data, so running a command twice adds nothing.
"""

import csv
import itertools
import random
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sports import InputError
from subskill import output
from subskill.assessing import latest_context
from subskill.importing import INDEX
from subskill.operating import DEFAULT_PORT
from subskill.options import AsJson, Url, connected, pairs
from subskill_client import ApiError, Client, Domain, Participant, UsageError

if TYPE_CHECKING:
    from sports.simulator import PlantedFault, SimulatedPerson
    from sports.spec import Conditions

_START = datetime(2025, 1, 6, 10, tzinfo=UTC)
_MONTH, _BETWEEN_TRIALS = timedelta(days=30), timedelta(minutes=2)
_PREFIX = "sim-"


@dataclass(frozen=True)
class _PlannedTrial:
    person: "SimulatedPerson"
    context: str
    number: int
    recorded_at: datetime
    conditions: "Conditions"


class Simulation:
    """A simulated cohort and the schedule of its trials.

    Without `outings`, a person's trials in a context are a day apart. With `outings`, the trials are split
    into that many outings, and people improve during the month between one and the next. `conditions` apply
    to the last outing only.

    With `faults`, each person has one technique fault in each context. If there are several outings, every
    second person has corrected their faults by the last. `beginners` holds the people as they are at the
    first outing, and `people` as they are at the last.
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
        from sports.catalogue import PRESETS  # imports every sport, which is slow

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
        # Each seed gives different people, so the seed is part of their ids.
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
            self._simulator.trial(self.people[0], places[0], 0, stated)  # fails before any upload
        except InputError as error:
            raise UsageError(str(error)) from error
        self.trials = []
        for number, (hour, context) in itertools.product(range(trials), enumerate(places)):
            outing = number * (last + 1) // trials
            later = outing * _MONTH + number * _BETWEEN_TRIALS if outings else timedelta(days=number)
            moment = _START + timedelta(hours=hour) + later
            present = self.people if outing == last else [p.after(outing) for p in self.beginners]
            self.trials += [
                _PlannedTrial(p, context, number, moment, stated if outing == last else {}) for p in present
            ]

    def _faults(self, person: "SimulatedPerson", contexts: Sequence[str]) -> tuple["PlantedFault", ...]:
        """Choose one fault for each context. The same person always gets the same faults."""
        choose = random.Random(person.habits).choice
        return tuple(choose(self._simulator.faults(context)) for context in contexts)

    def send(self, client: Client, name: str) -> Domain:
        """Upload the cohort's trials and drill results to the domain `name`, and return that domain."""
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
        """Write each trial as a JSON file in an empty folder, with an index.csv for `subskill import`."""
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

    def _simulated(self) -> Iterator[tuple[_PlannedTrial, bytes]]:
        with output.progress_bar(f"Simulating {self.sport}") as show:
            for done, trial in enumerate(self.trials):
                show(done / len(self.trials), "")
                yield (
                    trial,
                    self._simulator.trial(trial.person, trial.context, trial.number, trial.conditions),
                )

    def _domain(self, client: Client, name: str) -> Domain:
        """Return the domain `name`, creating it if needed. Refuse one with real people or another sport."""
        domain = client.domain(name)
        try:
            preset = domain.describe()["preset"]
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return client.put_domain(name, {"preset": self.sport})
        if preset != self.sport:
            raise UsageError(f"The domain {name} is not for {self.sport}: name its sport, or another domain.")
        if not all(person["id"].startswith(_PREFIX) for person in domain.participants()):
            raise UsageError(
                f"Simulated people would change the scores of those in {name}: use a new domain."
            )
        return domain


def simulated_domain(sport: str) -> str:
    return f"simulated-{sport}"


def simulate(
    sport: Annotated[str, typer.Argument(help="racing or baseball.")] = "racing",
    domain: Annotated[str | None, typer.Option("--domain", "-d", help="Default: simulated-SPORT.")] = None,
    people: Annotated[int, typer.Option(min=1)] = 24,
    contexts: Annotated[int, typer.Option(min=1)] = 2,
    trials: Annotated[int, typer.Option(min=1, help="Of each person in each context.")] = 4,
    outings: Annotated[
        int | None,
        typer.Option(min=1, help="Group the trials into outings, with a month's practice between."),
    ] = None,
    faults: Annotated[
        bool, typer.Option("--faults", help="Give everyone a fault, which half cure for the last outing.")
    ] = False,
    condition: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Of the last outing, such as surface=wet.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    out: Annotated[
        Path | None, typer.Option(file_okay=False, help="Write trials and an index.csv here instead.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Fill a domain with simulated people."""
    if out and domain:
        raise UsageError("--out writes files and fills no domain: give either --out or --domain.")
    simulation = Simulation(
        sport, people, contexts, trials, seed, outings, faults, pairs("--condition", condition)
    )
    if out:
        simulation.write(out)
    else:
        domain = domain or simulated_domain(sport)
        with connected(url) as client:
            simulation.send(client, domain)
    if as_json:
        truth = {person.name: person.skills for person in simulation.people}
        planted = {
            first.name: [asdict(fault) | {"cured": not last.faults} for fault in first.faults]
            for first, last in zip(simulation.beginners, simulation.people, strict=True)
            if first.faults
        }
        sent = len(simulation.trials)
        output.print_json({"domain": domain, "trials": sent, "true_skills": truth, "faults": planted})
    else:
        made = f"{output.counted(len(simulation.trials), 'trial')} of {output.counted(people, 'participant')}"
        output.say(f"Simulated {made} in {out or f'the domain {domain}'}.")


_DEMO_TRIALS = {"racing": 8, "baseball": 12}  # over two outings; a swing tells less than a lap
_DEMO_PEOPLE = 20
_DEMO_PARTICIPANT = "sim-07"
_DEMO_PUPIL = "sim-08"
# These are given in turn, because every second simulated person loses their fault between their two outings.
_DEMO_DRILLS = ("Simulated drill that does nothing", "Simulated drill that cures")
_DEMO_WHAT_IF_POINTS = 25


def demo(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help=f"Default: {DEFAULT_PORT}, or else any free one.")
    ] = None,
) -> None:
    """Start a server with simulated drivers and hitters, and print an example assessment of each sport."""
    from subskill.local_server import demo_server, load_settings

    settings = load_settings()
    output.say("Starting the demo. All its people, laps and swings are simulated.")
    with demo_server(settings, [port] if port else [DEFAULT_PORT, 0]) as (client, is_ours):
        for sport in _DEMO_TRIALS:
            _print_assessment(_trained_domain(client, sport))
            output.say("")
        _print_lessons(client.domain(simulated_domain("racing")))
        output.say(f"The coach's page: {client.url}", style="bold")
        output.say(
            f"The API: {client.url}/docs",
            # The admin key itself is not printed, because output ends up in logs and screenshots.
            f"To print the key for both: {_program_name()} keys admin",
            f"The simulated people are in the domains {' and '.join(map(simulated_domain, _DEMO_TRIALS))}.",
            f"The domains {' and '.join(_DEMO_TRIALS)} are for your own.",
            "The server stays up until you press Ctrl-C." if is_ours else "That server was running already.",
        )


def _program_name() -> str:
    """Return how to invoke `subskill`: by name, or by its full path if it is not on PATH."""
    return (
        "subskill"
        if shutil.which("subskill")
        else shlex.quote(str(Path(sys.executable).with_name("subskill")))
    )


def _trained_domain(client: Client, sport: str) -> Domain:
    """Return the demo's domain for a sport, first simulating and training it if it has no model."""
    name = simulated_domain(sport)
    if any(each["id"] == name and each["current_model"] for each in client.items("/v1/domains")):
        return client.domain(name)
    cohort = Simulation(
        sport, _DEMO_PEOPLE, contexts=1, trials=_DEMO_TRIALS[sport], seed=0, outings=2, faults=True
    )
    domain = cohort.send(client, name)
    with output.job_bar(f"Training {name}") as progress:
        domain.train(progress=progress)
    if sport == "racing":
        for number, person in enumerate(cohort.people):
            _teach(domain.participant(person.name), _DEMO_DRILLS[number % 2])
    return domain


def _teach(person: Participant, drill: str) -> None:
    """Record a demo lesson with this drill, on the top item in the debrief of a person's first outing."""
    context = latest_context(person)
    ended = person.debrief(context)["outings"][0]["ended_at"]
    for item in person.debrief(context, until=ended)["focus"][:1]:
        said = {"segment": item["segment"], "cause": item["cause"], "advice": item["advice"], "drill": drill}
        person.add_lesson(context, [said], coach="simulated coach", given_at=ended)


def _print_lessons(domain: Domain) -> None:
    """Print one pupil's lesson with its outcome, and the effects of everyone's."""
    if (effects := domain.effects())["items"]:
        output.heading(f"A lesson and its outcome: {_DEMO_PUPIL} in {domain.name}")
        output.print_lessons(list(domain.participant(_DEMO_PUPIL).lessons()))
        output.heading(f"What the lessons in {domain.name} gained")
        output.print_effects(domain.describe(), effects)
        output.say("")


def _print_assessment(domain: Domain) -> None:
    """Print one participant's debrief and skill, and a what-if for their first recommendation."""
    spec, names = domain.describe(), [person["id"] for person in domain.participants()]
    person = domain.participant(_DEMO_PARTICIPANT if _DEMO_PARTICIPANT in names else names[0])
    context = latest_context(person)
    output.print_debrief(spec, person.debrief(context))
    output.print_skill(spec, person.skill())
    for best in person.recommendations(context)["items"][:1]:
        output.print_what_if(spec, person.what_if(context, {best["subskill"]: {"by": _DEMO_WHAT_IF_POINTS}}))
