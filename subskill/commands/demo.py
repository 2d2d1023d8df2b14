import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from subskill import debriefs, output, reports
from subskill.commands.assessing import latest_context
from subskill.commands.serving import DEFAULT_PORT
from subskill.commands.simulating import simulated_domain
from subskill_client import Client, Domain

_TRIALS = {"racing": 8, "baseball": 12}  # over two outings; one swing shows less than one lap
_PEOPLE = 20
_SHOWN = "sim-07"
_STEP = 25


def demo(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help=f"Default: {DEFAULT_PORT}, or else any free one.")
    ] = None,
) -> None:
    """Serve and assess simulated drivers and hitters."""
    from subskill.local.demo_server import demo_server
    from subskill.local.settings import load_settings

    settings = load_settings()
    output.say("Starting the demo. All its people, laps and swings are simulated.")
    with demo_server(settings, [port] if port else [DEFAULT_PORT, 0]) as (client, is_ours):
        for sport in _TRIALS:
            _assess(_trained(client, sport))
            output.say("")
        output.say(f"The coach's page: {client.url}", style="bold")
        output.say(
            f"The API: {client.url}/docs",
            # Not the key itself: it is this machine's admin key, and output ends up in logs and screenshots.
            f"To print the key for both: {_program()} keys admin",
            f"The simulated people are in the domains {' and '.join(map(simulated_domain, _TRIALS))}.",
            f"The domains {' and '.join(_TRIALS)} are for your own.",
            "The server stays up until you press Ctrl-C." if is_ours else "That server was running already.",
        )


def _program() -> str:
    """After `make demo` the command is not on PATH."""
    return (
        "subskill"
        if shutil.which("subskill")
        else shlex.quote(str(Path(sys.executable).with_name("subskill")))
    )


def _trained(client: Client, sport: str) -> Domain:
    name = simulated_domain(sport)
    if any(each["id"] == name and each["current_model"] for each in client.items("/v1/domains")):
        return client.domain(name)
    from subskill.simulation import Simulation

    cohort = Simulation(sport, _PEOPLE, contexts=1, trials=_TRIALS[sport], seed=0, outings=2, faults=True)
    domain = cohort.send(client, name)
    with output.job_bar(f"Training {name}") as progress:
        domain.train(progress=progress)
    return domain


def _assess(domain: Domain) -> None:
    spec, names = domain.describe(), [person["id"] for person in domain.participants()]
    person = domain.participant(_SHOWN if _SHOWN in names else names[0])
    context = latest_context(person)
    debriefs.show(spec, person.debrief(context))
    reports.skill(spec, person.skill())
    for best in person.recommendations(context)["items"][:1]:
        reports.what_if(spec, person.what_if(context, {best["subskill"]: {"by": _STEP}}))
