import sys
from datetime import datetime
from typing import Annotated, Literal

import typer

from subskill import output
from subskill.connection import connected
from subskill.options import DEFAULT_DOMAIN, DomainName, Url, time_option
from subskill_client import Client
from subskill_client.participant import WAIT


def table(
    rows: Annotated[
        Literal["cohort", "trials"], typer.Argument(help="Scores by person, or metrics by trial.")
    ],
    domain: DomainName = DEFAULT_DOMAIN,
    since: Annotated[
        datetime | None,
        typer.Option(parser=time_option, metavar="TIME", help="Only what changed from then on."),
    ] = None,
    url: Url = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of CSV.")] = False,
) -> None:
    """Print the cohort or its trials as CSV."""
    with connected(url) as client:
        cohort = client.domain(domain)
        if as_json:
            read = cohort.cohort_table if rows == "cohort" else cohort.trial_table
            return output.print_json(read(since=since))
        return _print_csv(client, f"{cohort.path}/{rows}", since, WAIT if rows == "cohort" else None)


def _print_csv(client: Client, path: str, since: datetime | None, wait: float | None) -> None:
    page = client.request("GET", path, params={"format": "csv", "since": since, "wait": wait})
    sys.stdout.buffer.write(page.content)
    output.say(f"For what changes next: --since {page.headers['X-As-Of']}", stderr=True)
    while "next" in page.links:
        page = client.request("GET", path + page.links["next"]["url"])
        sys.stdout.buffer.write(page.content.partition(b"\n")[2])
