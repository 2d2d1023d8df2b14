from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from subskill import output
from subskill.connection import connected
from subskill.options import AsJson, Url, pairs
from subskill_client import UsageError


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
    from subskill.simulation import Simulation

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
