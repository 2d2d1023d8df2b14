import sys
from contextlib import suppress
from typing import Annotated

import typer

from subskill import output
from subskill.connection import connected
from subskill.options import Url


def events(
    after: Annotated[int | None, typer.Option(min=0, help="The id of the last event that you have.")] = None,
    domain: Annotated[str | None, typer.Option("--domain", "-d")] = None,
    participant: str | None = None,
    types: Annotated[list[str] | None, typer.Option("--type", help="Only these. Repeatable.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C.")] = False,
    url: Url = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """List what has happened, oldest first."""
    with connected(url) as client, suppress(KeyboardInterrupt):
        for event in client.events(after, domain=domain, participant=participant, types=types, follow=follow):
            if as_json:
                output.print_json(event)
            else:
                words = [event["id"], event["created_at"][:19], event["type"], event["domain"]]
                words += [event["participant"], *(f"{name}={value}" for name, value in event["data"].items())]
                output.say("  ".join(str(word) for word in words if word))
            sys.stdout.flush()
