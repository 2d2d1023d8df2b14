"""Defines the options that several commands share, and connects to the server that `--url` selects."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated

import typer

from sports import InputError
from sports.formats.sheets import parse_time
from subskill import output
from subskill_client import Client, UsageError

DEFAULT_DOMAIN = "racing"


def time_option(text: str) -> datetime:
    """Parse an option's value as a date or a time."""
    try:
        return parse_time(text)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


DomainName = Annotated[str, typer.Option("--domain", "-d", envvar="SUBSKILL_DOMAIN")]
Url = Annotated[
    str | None,
    typer.Option(envvar="SUBSKILL_URL", help="A server elsewhere. Its key goes in SUBSKILL_API_KEY."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Until = Annotated[
    datetime | None,
    typer.Option(parser=time_option, metavar="TIME", help="Use nothing that was recorded later."),
]
Condition = Annotated[
    list[str] | None, typer.Option(metavar="CONDITION=VALUE", help="Such as surface=wet. Repeatable.")
]


def pairs(option: str, values: list[str] | None) -> dict[str, str]:
    """Parse the values of a repeatable NAME=VALUE option into a dictionary."""
    found: dict[str, str] = {}
    for text in values or []:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise UsageError(f"{option} {text} cannot be read: write it as NAME=VALUE.")
        if found.setdefault(name, value) != value:
            raise UsageError(f"{option} gives {name} twice: give it once.")
    return found


@contextmanager
def connected(url: str | None) -> Iterator[Client]:
    """Yield a client for the server that a command should use.

    That is `url` if one is given. Otherwise it is the server that is running with this machine's settings or,
    if there is none, a private server that lasts as long as the block.
    """
    if url:
        with Client(url) as client:
            yield client
        return

    from subskill.local_server import find_server, load_settings, private_server

    settings = load_settings()
    if running := find_server(settings):
        with running:
            yield running
        return

    # A user who forgot --url must see where their files are really going.
    store = "SUBSKILL_DATABASE_URL" if settings.database_url else settings.data_dir
    output.say(f"No server of these settings is ready, so this works directly on {store}.", stderr=True)
    with private_server(settings) as client:
        yield client
